"""Pools of 20-tree forests on the classification timelines, with labels one window late."""

import time

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier

import driftsplit as ds
from benchmarks.common import arguments, show, spread, table_model
from benchmarks.timelines.tables import CLASSIFICATION, MOST_ROWS, MOST_TRAINING_ROWS, NOT_FEATURES

WINDOW = 1000


class Deployed:
    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        self.model.fit(X, y)

    def partial_fit(self, X, y):
        pass

    def predict(self, X):
        return self.model.predict(X)


class Refitted(Deployed):
    def fit(self, X, y):
        self.X, self.y = X, y
        super().fit(X, y)

    def partial_fit(self, X, y):
        self.fit(pd.concat([self.X, X]), np.append(self.y, y))


class AdaptiveForest(Deployed):
    """river's, with its default ten trees, behind the pipeline's first step."""

    def fit(self, X, y):
        from river.forest import ARFClassifier

        self.prepare, self.forest = self.model[0].fit(X), ARFClassifier(seed=0)
        self.partial_fit(X, y)

    def _rows(self, X):
        return [dict(enumerate(row)) for row in self.prepare.transform(X).tolist()]

    def partial_fit(self, X, y):
        for row, label in zip(self._rows(X), y.tolist(), strict=True):
            self.forest.learn_one(row, label)

    def predict(self, X):
        return np.array(list(map(self.forest.predict_one, self._rows(X))))


def pool(method):
    return lambda model: ds.AdaptiveClassifier(model, method=method, random_state=0)


METHODS = {
    "the deployed model": Deployed,
    "refitted on everything": Refitted,
    **{method: pool(method) for method in ("blend", "learn++.nse", "dwm", "aue")},
    "river's adaptive forest": AdaptiveForest,
}


def replay(folder, name, method, seed):
    """The mean error over the windows, and the seconds that learning and predicting took."""
    frame = pd.read_parquet(folder / f"{name}.parquet")
    frame = frame.iloc[np.sort(np.random.default_rng(seed).permutation(len(frame))[:MOST_ROWS])]
    X, y = frame.drop(columns=NOT_FEATURES, errors="ignore"), pd.factorize(frame["target"], True)[0]
    n, base = min(MOST_TRAINING_ROWS, len(y) // 5), table_model(X, 0)
    base.steps[-1] = "forest", RandomForestClassifier(20, random_state=seed)
    start, model, errors = time.perf_counter(), METHODS[method](clone(base)), []
    model.fit(X[:n], y[:n])
    model.partial_fit(X[n : 2 * n], y[n : 2 * n])
    for first in range(2 * n, len(y) - WINDOW + 1, WINDOW):
        rows = slice(first, first + WINDOW)
        errors.append(np.mean(model.predict(X[rows]) != y[rows]))
        model.partial_fit(X[rows], y[rows])
    return name, method, np.mean(errors), time.perf_counter() - start


def main():
    parser = arguments(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--methods", nargs="+", choices=[*METHODS], default=[*METHODS])
    options = parser.parse_args()
    jobs = [
        (options.data, name, one, options.seed)
        for one in options.methods
        for name in CLASSIFICATION
    ]
    table = pd.DataFrame(
        spread(replay, jobs, options.jobs), columns=["table", "method", "error", "time"]
    )
    errors = table.pivot(index="method", columns="table", values="error").loc[options.methods]
    found = {"Mean error": errors.mean(axis=1)}
    if "the deployed model" in options.methods:
        found["Most above the deployed model"] = (errors - errors.loc["the deployed model"]).max(
            axis=1
        )
    found["Seconds"] = table.groupby("method")["time"].sum().round().astype(int)
    show(pd.DataFrame(found).loc[options.methods])
    show(errors.T)


if __name__ == "__main__":
    main()
