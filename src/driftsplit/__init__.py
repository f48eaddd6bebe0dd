"""Drift detectors in the style of scikit-learn, for models that get no fresh labels."""

from driftsplit.core.base import BaseDriftDetector
from driftsplit.core.calibration import Evidence, judge_columns
from driftsplit.core.result import DriftResult, FeatureResult
from driftsplit.core.summary import RowSample, Summary
from driftsplit.detectors.chi_squared import ChiSquaredDetector
from driftsplit.detectors.d3 import D3Detector
from driftsplit.detectors.ks import KSDetector
from driftsplit.detectors.psi import PSIDetector
from driftsplit.detectors.reconstruction import ReconstructionErrorDetector
from driftsplit.detectors.student_teacher import StudentTeacherDetector
from driftsplit.detectors.tabular import TabularDetector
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
    "D3Detector",
    "DriftError",
    "DriftHistory",
    "DriftMonitor",
    "DriftResult",
    "DriftStream",
    "DriftWarning",
    "Evidence",
    "FeatureResult",
    "GaussianSplitDetector",
    "GaussianSplitResult",
    "HeatmapDisplay",
    "KSDetector",
    "PSIDetector",
    "RankingDisplay",
    "ReconstructionErrorDetector",
    "RowSample",
    "SplitDisplay",
    "StudentTeacherDetector",
    "Summary",
    "TabularDetector",
    "TimeCalibratedDetector",
    "TimelineDisplay",
    "TransformedDetector",
    "detect",
    "judge_columns",
    "load",
    "save",
    "scan",
]
