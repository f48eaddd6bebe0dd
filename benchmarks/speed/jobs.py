"""Whole jobs on raw real tables, through each interface, beside a forest or NannyML.

Every time is the best of its repeats on one thread. A ratio is ours over the yardstick's.
"""

import copy
import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline

import driftsplit as ds
from benchmarks.common import arguments, build, labelled_table, show, table_model
from benchmarks.speed.__main__ import on_one_thread
from benchmarks.speed.workload import seconds
from benchmarks.timelines import methods
from benchmarks.timelines.tables import NOT_FEATURES, Timeline

# The table, and the rows of its reference and of a batch.
CASES = {
    "small": ("magic", 2000, 1000),
    "small, mixed": ("adult", 2000, 1000),
    "large": ("diabetes_readmission", 30_000, 20_000),
}
SCANNED = ["hotel_bookings", "diabetes_readmission"]
METRICS = ["accuracy", "roc_auc", "f1", "neg_log_loss"]


def table(folder, name, shuffled=True):
    X, y = labelled_table(folder, name)
    order = np.random.default_rng(0).permutation(len(y)) if shuffled else np.arange(len(y))
    X = X.drop(columns=NOT_FEATURES, errors="ignore").iloc[order].reset_index(drop=True)
    return X, pd.factorize(y, sort=True)[0][order]


def forest(X):
    """scikit-learn's default, behind what it needs to take this frame."""
    model = RandomForestClassifier(random_state=0)
    is_plain = X.select_dtypes("number").shape == X.shape
    return model if is_plain else make_pipeline(table_model(X, 0)[0], model)


def ms(function, *arguments):
    return 1000 * seconds(partial(function, *arguments), 0.3)[0]


def as_array(X):
    return X.to_numpy() if X.select_dtypes("number").shape == X.shape else X.to_numpy(object)


def calls(folder, name, n_reference, n_batch):
    """For each job: its yardstick, and the milliseconds of that and of each interface."""
    X, y = table(folder, name)
    ends = np.cumsum([0, n_reference, n_reference, n_batch])
    (X_train, y_train), (X_old, y_old), (X_new, y_new) = (
        (X[start:end], y[start:end]) for start, end in pairwise(ends)
    )
    model = forest(X)
    train, predict = ms(model.fit, X_train, y_train), ms(model.predict, X_new)
    train_batch, found = ms(forest(X).fit, X_new, y_new), {}

    def time(job, yardstick, theirs, function, rows, *labels):
        forms = {"array": as_array(rows), "pandas": rows, "polars": pl.from_pandas(rows)}
        times = {form: ms(function, one, *labels) for form, one in forms.items()}
        found[job] = {"Against": yardstick, "Its ms": theirs}
        found[job] |= {form: ours / theirs for form, ours in times.items()}

    splits = build("GaussianSplit")
    time("splits: fit", "training", train, splits.fit, X_old, y_old)
    time("splits: detect", "predicting", predict, splits.fit(X_old, y_old).detect, X_new)
    pipeline = make_pipeline(build("GaussianSplit")).fit(X_old, y_old)
    found["splits: detect"]["pipeline"] = ms(ds.detect, pipeline, X_new) / predict
    for metric in METRICS:
        detector = build("Performance", estimator=model, scoring=metric).fit(X_old, y_old)
        theirs = ms(get_scorer(metric), model, X_new, y_new)
        time(f"verdict by labels: {metric}", "scoring", theirs, detector.detect, X_new, y_new)
    detector = build("Performance", estimator=model)
    found["performance: fit"] = {"Against": "training", "Its ms": train}
    found["performance: fit"]["pandas"] = ms(detector.fit, X_old, y_old) / train
    time("estimate", "predicting", predict, detector.detect, X_new)
    time("audit", "predicting", predict, detector.audit, X_new)
    time("locate", "training on the batch", train_batch, detector.locate, X_new, y_new)
    detector.update(X_new, y_new)
    time("estimate after update", "predicting", predict, detector.detect, X_new)
    time("update", "training on the batch", train_batch, partial(updated, detector), X_new, y_new)
    return found


def updated(detector, X, y):
    return copy.copy(detector).update(X, y)


def scans(folder, name):
    """A default scan of the whole table in its own order, then its report and its file."""
    X, y = table(folder, name, shuffled=False)
    end = int(0.3 * len(y))
    train, found = ms(forest(X).fit, X[:end], y[:end]), {}
    for kind in ("GaussianSplit", "Tabular"):
        run = partial(ds.scan, build(kind), y=y, progress=False)
        taken, history = seconds(partial(run, X), 0)
        found[f"scan: {kind}"] = {"pandas": 1000 * taken, "polars": ms(run, pl.from_pandas(X))}
        if kind == "GaussianSplit":
            run = partial(run, y=np.where(np.arange(len(y)) < end, y, np.nan))
            times = {"pandas": ms(run, X), "polars": ms(run, pl.from_pandas(X))}
            found["scan: GaussianSplit, no later labels"] = times
            with tempfile.TemporaryDirectory() as place:
                file = Path(place) / "history"
                found["its report"] = {"pandas": ms(history.to_html)}
                found["save it"] = {"pandas": ms(ds.save, history, file)}
                found["load it"] = {"pandas": ms(ds.load, file)}
    return {
        job: {"Against": "training", "Its ms": train} | {k: v / train for k, v in times.items()}
        for job, times in found.items()
    }


def logged(folder, peers):
    """Scores with no features, beside CBPE."""
    X, y = table(folder, "adult")
    model, scorings = table_model(X, 1).fit(X[:5000], y[:5000]), ["roc_auc"]
    windows = [
        (X[start : start + 1000], y[start : start + 1000]) for start in range(15_000, 35_000, 1000)
    ]
    line, theirs = Timeline("adult", model, (X[5000:15_000], y[5000:15_000]), windows, scorings), {}
    list(methods.nannyml(line, peers / "nannyml/bin/python", theirs))
    log = pd.DataFrame({"score": model.predict_proba(X[5000:16_000])[:, 1]})
    detector = build("Performance", estimator=ds.LoggedPredictions(proba="score"), scoring=scorings)
    found = {}
    for job, key in (("logged scores: fit", "fit"), ("logged scores: estimate", "window")):
        found[job] = {"Against": "NannyML", "Its ms": 1000 * theirs[key]}
        for form, rows in (("pandas", log), ("polars", pl.from_pandas(log))):
            ours = ms(detector.fit, rows[:10_000], y[5000:15_000])
            if key == "window":
                ours = ms(detector.detect, rows[10_000:])
            found[job][form] = ours / found[job]["Its ms"]
    return found


def main():
    on_one_thread("benchmarks.speed.jobs")
    parser = arguments(__doc__)
    parser.add_argument("--peers", type=Path, help="a folder with an environment named nannyml")
    parser.add_argument(
        "--cases", nargs="*", default=[*CASES, *SCANNED], choices=[*CASES, *SCANNED]
    )
    options = parser.parse_args()
    for case in options.cases:
        print(f"## {case}\n")
        found = calls(options.data, *CASES[case]) if case in CASES else scans(options.data, case)
        show(found, "{:.2f}")
    if options.peers:
        show(logged(options.data, options.peers), "{:.2f}")


if __name__ == "__main__":
    main()
