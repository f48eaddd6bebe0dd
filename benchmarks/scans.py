"""Scans of real tables in their own order: losses that labels show, and broken columns."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import driftsplit as ds
from benchmarks.common import arguments, build, show, spread, table_model
from benchmarks.timelines.tables import CLASSIFICATION, MAE, NOT_FEATURES, REGRESSION, timeline

IN_TIME_ORDER = [*CLASSIFICATION, *REGRESSION[:-1], "ozone_8hr"]
REPORTED = {
    "hotel_bookings": {"time": "time", "period": "month"},
    "electricity": {"window": 1344},
    "bank_marketing": {"window": 1500},
    "gas_turbine_nox": {"window": 1000},
}
FAULTS = {
    "× 1,000": lambda column, last: column * 1000.0,
    "÷ 100": lambda column, last: column / 100,
    "× 10": lambda column, last: column * 10.0,
    "stuck at its last value": lambda column, last: last,
    "stuck at 0": lambda column, last: 0.0,
    "stuck at -999": lambda column, last: -999.0,
    "lost": lambda column, last: np.nan,
}
MOST_COLUMNS, N_WINDOWS = 12, 10
# A sensor has more distinct values than this. Codes and counts of a few things have no unit.
LEAST_VALUES = 32


def with_every_label(line):
    """For each window and metric: the true loss, and whether a scan alarms."""
    X = pd.concat([line.reference[0], *(X for X, _ in line.windows)])
    y = np.concatenate([line.reference[1], *(y for _, y in line.windows)])
    harmless, tolerance, harmful = line.losses
    detector = build("Performance", estimator=line.model, scoring=line.scorings)
    options = {"window": len(line.windows[0][1]), "reference": len(line.reference[1])}
    history = ds.scan(detector.set_params(min_effect=tolerance), X, y, progress=False, **options)
    before, records = line.scores(*line.reference, rarest_class=1), []
    for window, rows in zip(history, line.windows, strict=True):
        for name, score in line.scores(*rows).items():
            loss = (before[name] - score) / (-before[name] if name == MAE else 1)
            if not harmless < loss < harmful:
                kind = "harmful" if loss >= harmful else "harmless"
                records.append((line.name, name, kind, window.scores[name].drift, window.drift))
    return records


def labelled_scan(folder, name, seed):
    return with_every_label(timeline(folder, name, seed))


def broken_columns(folder, name):
    """For each fault, column and later window that it changes: whether the column is named."""
    X = pd.read_parquet(folder / f"{name}.parquet").drop(columns=NOT_FEATURES, errors="ignore")
    end = min(len(X) // 2, 15_000)
    size = min(500, end // 20)
    detector = ds.TimeCalibratedDetector(window=size).fit(X[:end])
    starts = np.linspace(end, len(X) - size, N_WINDOWS).astype(int)
    windows = [X[start : start + size] for start in starts]
    records = [(name, "none", None, detector.detect(window).drift) for window in windows]
    for column in np.random.default_rng(0).permutation(list(X))[:MOST_COLUMNS]:
        is_sensor = X[column].dtype.kind in "if" and X[column][:end].nunique() > LEAST_VALUES
        for fault in FAULTS if is_sensor else ["lost"]:
            for window in windows:
                old = window[column]
                broken = window.assign(**{column: FAULTS[fault](old, X[column].iloc[end - 1])})
                if ((broken[column] != old) & old.notna()).mean() > 0.5:
                    is_named = column in detector.detect(broken).drifted_features
                    records.append((name, fault, column, is_named))
    return records


def report(folder, name, reports):
    """The first 6,000 rows train a model, and the next are the reference."""
    frame = pd.read_parquet(folder / f"{name}.parquet")
    options, is_regression = REPORTED[name], name in REGRESSION
    X, y = frame.drop(columns=NOT_FEATURES, errors="ignore"), frame["target"]
    model = table_model(X, 1, is_regression).fit(X[:6000], y[:6000])
    if "time" in options:
        X = X.assign(time=frame["time"])
    scoring = [MAE, "r2"] if is_regression else ["accuracy", "roc_auc"]
    detectors = [build("Performance", estimator=model, scoring=scoring), build("Tabular")]
    labels = y.where(np.arange(len(y)) < 0.85 * len(y))
    history = ds.scan(detectors, X[6000:], labels[6000:], reference=8000, **options)
    history.to_html(reports / f"{name}.html")
    figure = Figure(figsize=(10.5, 6), layout="constrained")
    above, below = figure.subplots(2, height_ratios=[3, 2])
    ds.TimelineDisplay.from_history(history, ax=above)
    ds.HeatmapDisplay.from_history(history, top=8, ax=below)
    figure.savefig(reports / f"{name}.png", dpi=100)
    return history


def main():
    parser = arguments(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--reports", type=Path, help="only write four reports and pictures there")
    options = parser.parse_args()
    if options.reports:
        for name in REPORTED:
            print(name, report(options.data, name, options.reports))
        return
    jobs = [(options.data, name, options.seed) for name in CLASSIFICATION + REGRESSION]
    records = [one for found in spread(labelled_scan, jobs, options.jobs) for one in found]
    table = pd.DataFrame(records, columns=["table", "metric", "kind", "Metric alarms", "window"])
    show(table.groupby("kind")["Metric alarms"].agg(["mean", "size"]))
    jobs = [(options.data, name) for name in IN_TIME_ORDER]
    records = [one for found in spread(broken_columns, jobs, options.jobs) for one in found]
    table = pd.DataFrame(records, columns=["table", "fault", "column", "named"])
    show(table.groupby("fault", sort=False)["named"].agg(["mean", "size"]))


if __name__ == "__main__":
    main()
