"""The share of drift-free batches that alarm, with a new reference for every trial."""

import sys
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import binom

from benchmarks.common import DETECTORS, arguments, build, cached_table, show, spread

SYNTHETIC = ["gaussian", "skewed", "tied", "200 columns"]
REAL = ["adult", "magic", "spambase"]
BATCHES = [50, 1_000, 20_000]
REFERENCE = 1_000
ALPHA = 0.05


def draw(source, n_rows, rng, folder=None):
    if source in REAL:
        X, y = cached_table(folder, source)
        rows = rng.integers(len(y), size=n_rows)
        return X.iloc[rows], y[rows]
    y = rng.integers(2, size=n_rows)
    X = rng.standard_normal((n_rows, 200 if source == "200 columns" else 10))
    X[:, :3] += 1.5 * y[:, None]
    if source == "skewed":
        X = np.exp(X)
    if source == "tied":
        # Five distinct values, and 95% zeros.
        X = np.hstack([X[:, :5].round().clip(-2, 2), X[:, 5:] * (X[:, 5:] > 1.645)])
    return X, y


def as_levels(X):
    """Numbers cut into levels, for the test that takes nothing else."""
    is_mixed = isinstance(X, pd.DataFrame) and X.select_dtypes("number").shape != X.shape
    return X if is_mixed else np.round(4 * np.arcsinh(np.asarray(X)))


def trial(name, source, n_batch, seed, folder=None):
    """Whether one batch alarms at the defaults, and with min_effect=0."""
    rng = np.random.default_rng([seed, n_batch, (SYNTHETIC + REAL).index(source)])
    (X, y), (batch, y_batch) = (draw(source, n, rng, folder) for n in (REFERENCE, n_batch))
    if name == "ChiSquared":
        X, batch = as_levels(X), as_levels(batch)
    detector = build(name, rng.integers(2**30)).fit(X, y)
    summary = detector.summarise(batch, y_batch)
    return detector.detect(summary).drift, detector.set_params(min_effect=0).detect(summary).drift


def holds(alarms, n_trials):
    """Neither the pooled rate nor any cell's is above 5% by a binomial test at 5%."""
    pooled = binom.sf(alarms.sum() - 1, n_trials * alarms.size, ALPHA)
    return pooled > 0.05 and binom.sf(alarms.max() - 1, n_trials, ALPHA) > 0.05 / alarms.size


def main():
    parser = arguments(__doc__, detectors=DETECTORS)
    parser.add_argument("--trials", type=int, default=48, help="for each of the 21 cells")
    options, rows = parser.parse_args(), {}
    cells = list(product(SYNTHETIC + REAL, BATCHES))
    for name in options.detectors:
        jobs = [(name, *c, seed, options.data) for c in cells for seed in range(options.trials)]
        alarms = np.reshape(spread(trial, jobs, options.jobs), (len(cells), -1, 2)).sum(axis=1)
        default, textbook = alarms.T / options.trials
        is_wide = np.array([source == "200 columns" for source, _ in cells])
        rows[name] = {
            "Defaults": default.mean(),
            "`min_effect=0`": textbook.mean(),
            "The same, 200 columns": textbook[is_wide].mean(),
            "Worst cell": f"{alarms.max()} of {options.trials}",
            "Holds": "yes" if all(holds(counts, options.trials) for counts in alarms.T) else "NO",
        }
        print(name, "is done", file=sys.stderr)
    show(rows)


if __name__ == "__main__":
    main()
