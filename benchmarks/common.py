"""The detectors under test, the data folder, and tables as Markdown."""

import argparse
import os
from functools import cache
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed, parallel_config
from sklearn.base import clone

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
