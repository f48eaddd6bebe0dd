"""With no labels, tell a regressor's error that rose by a quarter from one that hardly rose."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from benchmarks.arena.__main__ import balanced
from benchmarks.arena.cases import CHANGES
from benchmarks.common import arguments, build, learner, show, spread, table_model
from benchmarks.timelines.tables import NOT_FEATURES, REGRESSION

HARMLESS, MIN_EFFECT, HARMFUL = 0.05, 0.15, 0.25


def corruptions(X, y, pool, rng):
    """The arena's, on the most, the least and a random quarter of the numeric columns."""
    numbers = X.select_dtypes("number").astype(float)
    forest = learner(0, regression=True).fit(numbers, y)
    order = numbers.columns[np.argsort(-forest.feature_importances_)]
    k = max(1, len(order) // 4)
    for change in CHANGES.values():
        for names in (order[:k], order[-k:], order[rng.permutation(len(order))[:k]]):
            known, values = numbers[names], pool[names].fillna(numbers.median()).to_numpy(float)
            changed = change(values, known.mean().to_numpy(), known.std().to_numpy(), rng)
            yield pool.assign(**dict(zip(names, changed.T, strict=True)))


def verdicts(folder, name, seed):
    warnings.simplefilter("ignore", ConvergenceWarning)
    frame = pd.read_parquet(folder / f"{name}.parquet").sample(frac=1, random_state=seed)
    X, y = frame.drop(columns=NOT_FEATURES, errors="ignore"), frame["target"].to_numpy(float)
    model = table_model(X, seed % 3, regression=True).fit(X[:5000], y[:5000])
    reference, pool, labels = (X[5000:10_000], y[5000:10_000]), X[10_000:13_000], y[10_000:13_000]
    detectors = {
        "Performance": build("Performance", estimator=model, min_effect=MIN_EFFECT),
        "StudentTeacher": build("StudentTeacher", estimator=model),
    }
    for detector in detectors.values():
        detector.fit(*reference)
    before, rows = np.abs(model.predict(pool) - labels).mean(), []
    for batch in corruptions(*reference, pool, np.random.default_rng(seed)):
        rise = np.abs(model.predict(batch) - labels).mean() / before - 1
        truth = "harmful" if rise >= HARMFUL else "harmless" if rise < HARMLESS else "unscored"
        for entrant, detector in detectors.items():
            rows.append((entrant, truth, detector.detect(batch[:1000]).drift))
    return rows


def main():
    parser = arguments(__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    runs = spread(verdicts, product([options.data], REGRESSION, options.seeds), options.jobs)
    table = pd.DataFrame([row for run in runs for row in run], columns=["name", "truth", "drift"])
    rows = {}
    for name, part in table.groupby("name"):
        alarms = part.groupby("truth")["drift"].mean()
        rows[name] = {**alarms[["harmful", "harmless"]], "Balanced accuracy": balanced(part)}
    show(rows)


if __name__ == "__main__":
    main()
