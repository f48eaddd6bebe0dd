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
from driftsplit.gaussian_split.detector import GaussianSplitDetector
from driftsplit.gaussian_split.result import GaussianSplitResult

__version__ = "0.1.0"

__all__ = [
    "BaseDriftDetector",
    "ChiSquaredDetector",
    "D3Detector",
    "DriftResult",
    "Evidence",
    "FeatureResult",
    "GaussianSplitDetector",
    "GaussianSplitResult",
    "KSDetector",
    "PSIDetector",
    "ReconstructionErrorDetector",
    "RowSample",
    "StudentTeacherDetector",
    "Summary",
    "TabularDetector",
    "judge_columns",
]
