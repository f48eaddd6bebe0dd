"""Detectors and data that many tests share."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import driftsplit as ds

_DETECTORS = {
    "ks": ds.KSDetector(),
    "psi": ds.PSIDetector(),
    "chi2": ds.ChiSquaredDetector(),
    "tabular": ds.TabularDetector(),
    "pca": ds.ReconstructionErrorDetector(random_state=0),
    "d3": ds.D3Detector(random_state=0),
    "student": ds.StudentTeacherDetector(random_state=1),
    "scores": ds.GaussianSplitDetector(n_splits=4, random_state=0),
    "features": ds.GaussianSplitDetector(split_on="features", random_state=0),
    "summary": ds.SummaryStatisticDetector(),
    "mmd": ds.MMDDetector(random_state=0),
    "quanttree": ds.QuantTreeDetector(random_state=0),
    "ball": ds.EnclosingBallDetector(random_state=0),
    "prediction": ds.PredictionDriftDetector(random_state=0),
    "tsdd": ds.TaskSensitiveDetector(random_state=0),
    "performance": ds.PerformanceDetector(random_state=0),
    "concept": ds.ConceptShiftDetector(random_state=0),
}
LATE = ["performance", "concept"]
EVERY = list(_DETECTORS)
ALL = [name for name in EVERY if name not in LATE]
NUMERIC = [name for name in ALL if name != "chi2"]
CATEGORICAL = [name for name in ALL if name not in ("ks", "summary")]
LABELLED = ["student", "scores", "features", "prediction", "tsdd"]

CONTAINERS = {
    "pandas": lambda frame: frame.set_axis([f"r{i % 7}" for i in range(len(frame))]),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda frame: frame.astype(object),
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}


def make(name, **parameters):
    if name == "tsdd":
        pytest.importorskip("torch")
    return clone(_DETECTORS[name]).set_params(**parameters)


def customers(n_rows, seed):
    """A mixed table with gaps. `income` and `plan` tell the classes apart; the rest is noise."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    plan = np.where(rng.random(n_rows) < 0.85, y, 1 - y) * 2 + rng.integers(2, size=n_rows)
    frame = pd.DataFrame(
        {
            "income": rng.normal(size=n_rows) + 2.5 * y,
            "visits": rng.poisson(5, n_rows),
            "noise": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "plan": np.array(["free", "basic", "plus", "pro"])[plan],
            "region": rng.choice(np.array(["north", "south", "east", None]), n_rows),
            "active": rng.random(n_rows) < 0.7,
        }
    )
    return frame, y


def raw_frame_model(classifier=None):
    """A model that takes a mixed pandas frame as it is."""
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["plan", "region"]),
    )
    return make_pipeline(columns, LogisticRegression() if classifier is None else classifier)
