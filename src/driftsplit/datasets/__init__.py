"""Data with known drift: generated from scratch, or injected into a table of your own."""

from driftsplit.datasets.generators import DriftData, make_drift, make_stream
from driftsplit.datasets.injection import inject_drift

__all__ = ["DriftData", "inject_drift", "make_drift", "make_stream"]
