"""Finding a harmed segment of a real table, and the false alarms of many segments."""

import json
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

import driftsplit as ds
from benchmarks.common import arguments, build, labelled_table, show, spread, table_model
from benchmarks.timelines.tables import NOT_FEATURES

TABLES = ["adult", "bank_marketing", "credit_default", "electricity", "magic", "noaa_weather",
          "covertype_20k", "insects_gradual_balanced"]  # fmt: skip
N_ROWS, LOSS, N_CASES, N_SEGMENTS = 5000, 0.15, 6, 30
BREAKS = {
    "blank": lambda column, rng: column * np.nan,
    "zero": lambda column, rng: column * 0,
    "× 100": lambda column, rng: column * 100,
    "shifted": lambda column, rng: column + rng.choice([-3, 3]) * column.std(),
    "shuffled": lambda column, rng: pd.Series(rng.permutation(column), column.index),
}


def setting(folder, name, seed):
    """A model, its reference, and the other rows."""
    X, y = labelled_table(folder, name)
    order = np.random.default_rng(seed).permutation(len(y))
    X = X.drop(columns=[*NOT_FEATURES, "ID"], errors="ignore").iloc[order].reset_index(drop=True)
    y = pd.factorize(y[order], sort=True)[0]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = table_model(X, seed % 3).fit(X[:N_ROWS], y[:N_ROWS])
    return (
        model,
        (X[N_ROWS : 2 * N_ROWS], y[N_ROWS : 2 * N_ROWS]),
        (X[2 * N_ROWS :], y[2 * N_ROWS :]),
    )


def some_segment(X, columns, rng):
    """One or two conditions that hold 5 to 20% of the rows."""
    while True:
        mask = np.ones(len(X), dtype=bool)
        for name in rng.choice(columns, rng.integers(1, 3), replace=False):
            value = X[name].iloc[rng.integers(len(X))]
            if X[name].dtype.kind not in "if":
                mask &= (X[name] == value).fillna(False).to_numpy(bool)
            else:
                mask &= (X[name] > value if rng.random() < 0.5 else X[name] <= value).to_numpy()
        if 0.05 <= mask.mean() <= 0.2:
            return mask


def flipped(model, X, y, rng):
    """Random labels of a segment change class until it has lost enough."""
    is_right = model.predict(X) == y
    while True:
        mask, changed = some_segment(X, list(X), rng), y.copy()
        others = (y + rng.integers(1, y.max() + 1, len(y))) % (y.max() + 1)
        order = rng.permutation(np.flatnonzero(mask))
        losses = (is_right * 1.0 - (model.predict(X) == others))[order].cumsum() / mask.sum()
        if losses.max() >= LOSS:
            rows = order[: np.argmax(losses >= LOSS) + 1]
            changed[rows] = others[rows]
            return X, changed, mask, "labels flipped"


def broken(model, X, y, rng):
    """A numeric column breaks in a segment, which loses enough, and at most twice that."""
    is_right, numeric = model.predict(X) == y, list(X.select_dtypes("number"))
    for _ in range(300):
        name, kind = rng.choice(numeric), rng.choice([*BREAKS])
        mask = some_segment(X, [other for other in X if other != name], rng)
        column = X[name].astype(float)
        changed = X.assign(**{name: column.where(~mask, BREAKS[kind](column, rng))})
        if LOSS <= is_right[mask].mean() - model.score(changed[mask], y[mask]) <= 2 * LOSS:
            return changed, y, mask, kind
    return None


def overlap(found, mask):
    return 0.0 if found is None else (found & mask).sum() / (found | mask).sum()


def sliceline(python, batches):
    """The first slice of each batch's errors, on ten quantile bins, and the median seconds."""
    with tempfile.TemporaryDirectory() as folder:
        for i, (X, errors) in enumerate(batches):
            X.assign(error=errors).to_parquet(Path(folder) / f"{i}.parquet")
        script = Path(__file__).with_name("sliceline_peer.py")
        output = subprocess.check_output([python, script, folder, str(len(batches))], text=True)
    return json.loads(output.splitlines()[-1])


def located(options, name, seed):
    rng = np.random.default_rng(seed)
    model, reference, (X, y) = setting(options.data, name, seed)
    detector = build("Performance", seed, estimator=model).fit(*reference)
    cases = []
    for i in range(N_CASES):
        rows = rng.permutation(len(y))[:N_ROWS]
        batch = X.iloc[rows], y[rows]
        cases.append(
            (*batch, None, "none") if i % 3 == 2 else (flipped, broken)[i % 3](model, *batch, rng)
        )
    cases, records = [case for case in cases if case], []

    def note(method, kind, found, mask, seconds):
        is_hit = found is not None if mask is None else overlap(found, mask) >= 0.7
        case = {"none": "No drift: any segment", "labels flipped": "Labels flipped"}
        records.append((name, method, case.get(kind, "Column broken"), kind, is_hit, seconds))

    for X, y, mask, kind in cases:
        for method, labels in (("locate", y), ("locate, no labels", None)):
            if labels is not None or kind != "labels flipped":
                start = time.perf_counter()
                segments = detector.locate(X, labels)
                seconds = time.perf_counter() - start
                note(method, kind, segments[0].mask(X) if segments else None, mask, seconds)
    if options.peers:
        batches = [(X, model.predict(X) != y) for X, y, _, _ in cases]
        found = sliceline(options.peers / "sliceline/bin/python", batches)
        for (_, _, mask, kind), (rows, seconds) in zip(cases, found, strict=True):
            note("sliceline", kind, np.array(rows, bool) if rows else None, mask, seconds)
    return records


def false_alarms(options, name, seed):
    """Thirty segments of unequal sizes, from a real column and chance."""
    rng = np.random.default_rng(seed)
    model, reference, (X, y) = setting(options.data, name, seed)
    X, y = pd.concat([reference[0], X]), np.append(reference[1], y)
    ranks = X.select_dtypes("number").iloc[:, 0].rank(pct=True).fillna(0).to_numpy()
    X = X.assign(segment=(N_SEGMENTS * ((ranks + rng.random(len(y)) / 2) / 1.5)).astype(int))
    end, records = min(2 * len(y) // 3, 12_000), []
    for kind in ("Tabular", "Performance", "GaussianSplit"):
        inner = build(kind) if kind == "Tabular" else build(kind, seed, estimator=model)
        detector = ds.SegmentedDetector(inner, by="segment").fit(X[:end], y[:end])
        for _ in range(5):
            rows = end + rng.permutation(len(y) - end)[:4000]
            records.append((name, kind, detector.detect(X.iloc[rows], y[rows]).drift))
    return records


def main():
    parser = arguments(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--peers", type=Path, help="a folder with an environment named sliceline")
    options = parser.parse_args()
    jobs = [(options, name, seed) for name in TABLES for seed in options.seeds]
    records = [one for found in spread(located, jobs, options.jobs) for one in found]
    table = pd.DataFrame(records, columns=["table", "method", "case", "kind", "hit", "seconds"])
    found = table.groupby(["method", "case"])["hit"].agg(
        lambda hits: f"{hits.sum()} of {len(hits)}"
    )
    show(found.unstack().assign(Seconds=table.groupby("method")["seconds"].median()), "{:.2f}")
    jobs = [(options, name, options.seeds[0]) for name in TABLES]
    records = [one for found in spread(false_alarms, jobs, options.jobs) for one in found]
    table = pd.DataFrame(records, columns=["table", "detector", "False alarms"])
    show(table.groupby("detector")["False alarms"].agg(["sum", "size"]))


if __name__ == "__main__":
    main()
