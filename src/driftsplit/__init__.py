"""Drift detectors in the style of scikit-learn, for models that get no fresh labels."""

from driftsplit.core.base import BaseDriftDetector
from driftsplit.core.calibration import Evidence, judge_columns
from driftsplit.core.result import DriftResult, FeatureResult
from driftsplit.core.summary import RowSample, Summary
from driftsplit.detectors.chi_squared import ChiSquaredDetector
from driftsplit.detectors.concept_shift import ConceptShiftDetector
from driftsplit.detectors.d3 import D3Detector
from driftsplit.detectors.enclosing_ball import EnclosingBallDetector
from driftsplit.detectors.ks import KSDetector
from driftsplit.detectors.mmd import MMDDetector
from driftsplit.detectors.performance import PerformanceDetector
from driftsplit.detectors.prediction import PredictionDriftDetector
from driftsplit.detectors.psi import PSIDetector
from driftsplit.detectors.quant_tree import QuantTreeDetector
from driftsplit.detectors.reconstruction import ReconstructionErrorDetector
from driftsplit.detectors.student_teacher import StudentTeacherDetector
from driftsplit.detectors.summary_statistic import SummaryStatisticDetector
from driftsplit.detectors.tabular import TabularDetector
from driftsplit.detectors.task_sensitive import TaskSensitiveDetector
from driftsplit.display import (
    ColumnDisplay,
    HeatmapDisplay,
    RankingDisplay,
    SplitDisplay,
    TimelineDisplay,
)
from driftsplit.files import load, save
from driftsplit.gaussian_split.detector import GaussianSplitDetector
from driftsplit.gaussian_split.result import GaussianSplitResult
from driftsplit.images.autoencoder import VariationalAutoencoder
from driftsplit.monitoring.history import DriftHistory
from driftsplit.monitoring.monitor import DriftError, DriftMonitor, DriftWarning
from driftsplit.monitoring.pipeline import detect
from driftsplit.monitoring.scan import scan
from driftsplit.monitoring.stream import DriftStream
from driftsplit.monitoring.time_calibrated import TimeCalibratedDetector
from driftsplit.monitoring.transformed import TransformedDetector

__version__ = "0.1.0"

__all__ = [
    "BaseDriftDetector",
    "ChiSquaredDetector",
    "ColumnDisplay",
    "ConceptShiftDetector",
    "D3Detector",
    "DriftError",
    "DriftHistory",
    "DriftMonitor",
    "DriftResult",
    "DriftStream",
    "DriftWarning",
    "EnclosingBallDetector",
    "Evidence",
    "FeatureResult",
    "GaussianSplitDetector",
    "GaussianSplitResult",
    "HeatmapDisplay",
    "KSDetector",
    "MMDDetector",
    "PSIDetector",
    "PerformanceDetector",
    "PredictionDriftDetector",
    "QuantTreeDetector",
    "RankingDisplay",
    "ReconstructionErrorDetector",
    "RowSample",
    "SplitDisplay",
    "StudentTeacherDetector",
    "Summary",
    "SummaryStatisticDetector",
    "TabularDetector",
    "TaskSensitiveDetector",
    "TimeCalibratedDetector",
    "TimelineDisplay",
    "TransformedDetector",
    "VariationalAutoencoder",
    "detect",
    "judge_columns",
    "load",
    "save",
    "scan",
]
