"""Drift detectors in the style of scikit-learn, for models whose labels come late, few or never."""

from driftsplit._models.logged import LoggedPredictions
from driftsplit._stats.calibration import Evidence, judge_columns
from driftsplit._tables.batch import Batch
from driftsplit.adapt.classifier import AdaptiveClassifier
from driftsplit.base import BaseDriftDetector
from driftsplit.compose.autoencoder import VariationalAutoencoder
from driftsplit.compose.monitor import DriftError, DriftMonitor, DriftWarning
from driftsplit.compose.pipeline import detect
from driftsplit.compose.time_calibrated import TimeCalibratedDetector
from driftsplit.compose.transformed import TransformedDetector
from driftsplit.detectors.chi_squared import ChiSquaredDetector
from driftsplit.detectors.concept_shift import ConceptShiftDetector
from driftsplit.detectors.d3 import D3Detector
from driftsplit.detectors.enclosing_ball import EnclosingBallDetector
from driftsplit.detectors.ks import KSDetector
from driftsplit.detectors.mmd import MMDDetector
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
from driftsplit.over_time.history import DriftHistory
from driftsplit.over_time.scan import scan
from driftsplit.over_time.window import Assessment, Window
from driftsplit.performance.audit import Audit
from driftsplit.performance.compare import Comparison, ComparisonResult, Gain, compare
from driftsplit.performance.detector import PerformanceDetector
from driftsplit.performance.result import PerformanceResult, Score
from driftsplit.result import DriftResult, FeatureResult
from driftsplit.segments.detector import SegmentedDetector
from driftsplit.segments.result import SegmentedResult
from driftsplit.segments.rules import Segment
from driftsplit.streams.stream import DriftStream
from driftsplit.summary import RowSample, Summary

__version__ = "0.2.0"

__all__ = [
    "AdaptiveClassifier",
    "Assessment",
    "Audit",
    "BaseDriftDetector",
    "Batch",
    "ChiSquaredDetector",
    "ColumnDisplay",
    "Comparison",
    "ComparisonResult",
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
    "Gain",
    "GaussianSplitDetector",
    "GaussianSplitResult",
    "HeatmapDisplay",
    "KSDetector",
    "LoggedPredictions",
    "MMDDetector",
    "PSIDetector",
    "PerformanceDetector",
    "PerformanceResult",
    "PredictionDriftDetector",
    "QuantTreeDetector",
    "RankingDisplay",
    "ReconstructionErrorDetector",
    "RowSample",
    "Score",
    "Segment",
    "SegmentedDetector",
    "SegmentedResult",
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
    "Window",
    "compare",
    "detect",
    "judge_columns",
    "load",
    "save",
    "scan",
]
