"""The detectors under test, the data folder, and tables as Markdown."""

import argparse
import os
from functools import cache
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed, parallel_config
from sklearn import ensemble
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import driftsplit as ds

DETECTORS = {
    "GaussianSplit": ds.GaussianSplitDetector(),
    "GaussianSplit, features": ds.GaussianSplitDetector(split_on="features"),
    "KS": ds.KSDetector(),
    "PSI": ds.PSIDetector(),
    "ChiSquared": ds.ChiSquaredDetector(),
    "Tabular": ds.TabularDetector(),
    "SummaryStatistic": ds.SummaryStatisticDetector(),
    "ReconstructionError": ds.ReconstructionErrorDetector(),
    "D3": ds.D3Detector(),
    "MMD": ds.MMDDetector(),
    "QuantTree": ds.QuantTreeDetector(),
    "EnclosingBall": ds.EnclosingBallDetector(),
    "StudentTeacher": ds.StudentTeacherDetector(),
    "TaskSensitive": ds.TaskSensitiveDetector(),
    "PredictionDrift": ds.PredictionDriftDetector(),
    "Performance": ds.PerformanceDetector(),
    "ConceptShift": ds.ConceptShiftDetector(),
}


def build(name, seed=0, **parameters):
    detector = clone(DETECTORS[name]).set_params(**parameters)
    return detector.set_params(random_state=seed) if hasattr(detector, "random_state") else detector


def learner(kind, regression=False):
    """A forest (0), boosted trees (1) or a network (2)."""
    if kind == 0:
        settings = {"n_estimators": 60, "min_samples_leaf": 2, "random_state": 0}
        if regression:
            return ensemble.RandomForestRegressor(max_features=0.5, **settings)
        return ensemble.RandomForestClassifier(**settings)
    if kind == 1:
        settings = {"max_iter": 50, "l2_regularization": 1.0, "random_state": 0}
        if regression:
            return ensemble.HistGradientBoostingRegressor(**settings)
        return ensemble.HistGradientBoostingClassifier(**settings)
    settings = {"hidden_layer_sizes": (64,), "alpha": 0.01, "max_iter": 60, "random_state": 0}
    if regression:
        return TransformedTargetRegressor(MLPRegressor(**settings), transformer=StandardScaler())
    return MLPClassifier(**settings)


def table_model(X, kind, regression=False):
    """One of the learners, behind what it needs to take this frame with its text and gaps."""
    numeric = [name for name in X if pd.api.types.is_numeric_dtype(X[name])]
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", max_categories=20, sparse_output=False)
    columns = make_column_transformer((numbers, numeric), remainder=levels)
    return make_pipeline(columns, learner(kind, regression))


def arguments(description, *, data=True, detectors=None):
    """A parser with the options that the benchmarks share."""
    parser = argparse.ArgumentParser(description=description)
    if data:
        parser.add_argument("data", type=Path, help="the folder of data sets")
    if detectors:
        parser.add_argument("--detectors", nargs="+", default=[*detectors], choices=[*detectors])
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes")
    return parser


def spread(function, jobs, n_jobs):
    """`function(*job)` for each job, in processes of one thread each."""
    with parallel_config("loky", inner_max_num_threads=1):
        return Parallel(n_jobs, max_nbytes=None)(delayed(function)(*job) for job in jobs)


def labelled_table(folder, name):
    frame = pd.read_parquet(folder / f"{name}.parquet")
    return frame.drop(columns="target"), frame["target"].to_numpy()


@cache
def cached_table(folder, name):
    """For callers that change nothing. Workers could not unpickle a cache made in a script."""
    return labelled_table(folder, name)


def show(table, form="{:.3f}"):
    """Print a frame, or a dict of rows, as a Markdown table."""
    table = pd.DataFrame.from_dict(table, orient="index") if isinstance(table, dict) else table

    def text(value):
        if isinstance(value, tuple):
            return ", ".join(map(str, value))
        return "–" if pd.isna(value) else form.format(value) if isinstance(value, float) else value

    lines = [["", *table.columns], ["---", *["--:"] * table.shape[1]], *table.itertuples()]
    print("\n".join(f"| {' | '.join(str(text(v)) for v in line)} |" for line in lines), flush=True)
    print()
