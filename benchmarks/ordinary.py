"""Ordinary tables, generated and raw: false alarms, plain catastrophes, and untouched segments."""

import sys
import warnings
from itertools import product

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from benchmarks.common import DETECTORS, arguments, build, cached_table, show, spread, table_model
from benchmarks.false_alarms import holds
from driftsplit.datasets.ordinary import CATASTROPHES, KINDS, OrdinaryTable, befall

RAW = ["adult", "bank_marketing", "airlines_h2o", "hotel_bookings", "diabetes_readmission",
       "credit_default", "spambase", "magic"]  # fmt: skip
NOT_FEATURES = ["time", "domain", "duration"]
HARMFUL = 0.05
SEGMENT_ROWS = 1000


def raw_parts(folder, name, seed, sizes):
    """Disjoint random parts of a raw table, each with its labels."""
    X, y = cached_table(folder, name)
    X = X.drop(columns=NOT_FEATURES, errors="ignore")
    rows = np.split(np.random.default_rng(seed).permutation(len(y)), np.cumsum(sizes))[:-1]
    return [(X.iloc[part], y[part]) for part in rows]


def false_alarm(name, kind, seed, folder=None):
    """Whether a clean batch alarms against a new reference."""
    if kind == "raw":
        sizes = [(500, 1000, 3000)[seed % 3], (100, 500, 1500)[seed // 3 % 3]]
        reference, batch = raw_parts(folder, RAW[seed % len(RAW)], seed, sizes)
    else:
        table = OrdinaryTable.draw(kind, seed)
        reference, batch = ((pd.DataFrame(X), y) for X, y in (table.reference(), table.batch()))
    detector = build(name, seed).fit(*reference)
    return detector.detect(*batch).drift


def false_alarms(options):
    kinds, rows = [*KINDS, "raw"], {}
    for name in options.detectors:
        jobs = [(name, k, seed, options.data) for k in kinds for seed in range(options.trials)]
        if name == "ChiSquared":  # The last two raw tables have no text.
            jobs = [(*job[:2], job[2] * len(RAW), job[3]) for job in jobs]
        alarms = np.reshape(spread(false_alarm, jobs, options.jobs), (len(kinds), -1)).sum(axis=1)
        rows[name] = {
            "False alarms": alarms.sum() / len(jobs),
            "Worst kind": f"{kinds[alarms.argmax()]}: {alarms.max()} of {options.trials}",
            "Holds": "yes" if holds(alarms, options.trials) else "NO",
        }
        print(name, rows[name], file=sys.stderr)
    show(rows)


def _populations(kind, seed, folder):
    """Training rows, a reference and a batch."""
    if kind == "raw":
        return raw_parts(folder, RAW[seed % 5], seed, [3000, 3000, 1000])
    table = OrdinaryTable.draw(kind, seed)
    parts = table.batch(1, 3000), table.reference(), table.batch(0, 1000)
    return [(pd.DataFrame(X), y) for X, y in parts]


def _most_telling(X, y):
    """The numeric and the text column that are most correlated with the label."""
    y = pd.Series(pd.factorize(y)[0], X.index)
    numbers = X.select_dtypes("number")
    numbers = numbers.loc[:, numbers.nunique() > 10]
    levels = X.select_dtypes(exclude="number").drop(columns="key", errors="ignore")
    levels = levels.loc[:, levels.nunique() > 1]
    rates = levels.apply(lambda c: y.groupby(c, dropna=False).transform("mean")).astype(float)
    return [part.corrwith(y).abs().idxmax() for part in (numbers.rank(), rates)]


def catastrophes_of(kind, seed, folder=None):
    """For each catastrophe, its cost and both detectors' verdicts."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    train, reference, (batch, y) = _populations(kind, seed, folder)
    model = table_model(train[0], seed % 3).fit(*train)
    number, level = _most_telling(*train)
    tabular = build("Tabular").fit(reference[0])
    splits = build("GaussianSplit", seed, estimator=model).fit(*reference)
    numeric = batch.select_dtypes("number")
    columns = {
        name: column.to_numpy(float) if name in numeric else column.to_numpy(object, na_value=None)
        for name, column in batch.items()
    }
    found = []
    for catastrophe in CATASTROPHES:
        damaged, changed = befall(columns, catastrophe, number, level, seed)
        damaged = pd.DataFrame(damaged).astype(batch.select_dtypes(exclude="number").dtypes)
        found.append({
            "kind": kind,
            "seed": seed,
            "catastrophe": catastrophe,
            "loss": model.score(batch, y) - model.score(damaged, y),
            "Tabular": tabular.detect(damaged).drift if changed else np.nan,
            "GaussianSplit": splits.detect(damaged).drift,
        })  # fmt: skip
    return found


def catastrophes(options):
    jobs = [(k, seed, options.data) for k, seed in product([*KINDS, "raw"], range(10))]
    runs = spread(catastrophes_of, jobs, options.jobs)
    table = pd.DataFrame([row for rows in runs for row in rows]).astype({"Tabular": float})
    table["GaussianSplit"] = table["GaussianSplit"].astype(float).where(table["loss"] >= HARMFUL)
    rows = {}
    for name, part in [*table.groupby("catastrophe", sort=False), ("all", table)]:
        verdicts = part[["Tabular", "GaussianSplit"]]
        rows[name] = {k: f"{v.sum():.0f} of {v.count()}" for k, v in verdicts.items()}
    show(rows)
    if options.cases:
        table.to_csv(options.cases, index=False)


def segment_errors(name, seed, folder):
    """The error of the estimated loss on levels and on thirds of numeric columns."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    train, reference, (X, y) = raw_parts(folder, name, seed, [4000, 4000, 10_000])
    model = table_model(train[0], seed % 3).fit(*train)
    detector = build("GaussianSplit", seed, estimator=model).fit(*reference)
    is_right, segments = model.predict(X) == y, []
    for _, column in X.items():
        if column.nunique() > 20 and pd.api.types.is_numeric_dtype(column):
            segments += [column <= column.quantile(1 / 3), column > column.quantile(2 / 3)]
        else:
            segments += [column == level for level in column.value_counts().index[:3]]
    segments = [s.to_numpy(bool) for s in segments if SEGMENT_ROWS <= s.sum() <= 0.7 * len(y)]
    errors = []
    for i in np.random.default_rng(seed).permutation(len(segments))[:10]:
        loss = is_right.mean() - is_right[segments[i]].mean()
        errors.append((abs(detector.detect(X[segments[i]]).estimated_loss - loss), abs(loss)))
    return errors


def segments(options):
    jobs = [(name, seed, options.data) for name in RAW if name != "spambase" for seed in range(3)]
    errors = np.concatenate(spread(segment_errors, jobs, options.jobs))
    ours, nothing = errors.mean(axis=0)
    print(f"{len(errors)} segments: mean error {ours:.3f}; by assuming no loss, {nothing:.3f}\n")


def main():
    parts = {"false-alarms": false_alarms, "catastrophes": catastrophes, "segments": segments}
    parser = arguments(__doc__, detectors=DETECTORS)
    parser.add_argument("--parts", nargs="+", default=[*parts], choices=[*parts])
    parser.add_argument("--trials", type=int, default=40, help="for each kind of table")
    parser.add_argument("--cases", help="write every catastrophe to this CSV file")
    options = parser.parse_args()
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    main()
