"""The rows and the stopwatch. The peers' environments import this too, so it needs only pandas."""

import time

import numpy as np
import pandas as pd

SIZES = {
    "small": (2_000, 500, 10),
    "medium": (100_000, 10_000, 50),
    "large": (1_000_000, 100_000, 20),
    "wide": (5_000, 1_000, 2_000),
    "kernel": (2_000, 2_000, 32),
}


def rows(n_rows, n_columns, seed, shift=0.0):
    """Correlated columns, of which up to 25 tell two classes apart. `shift` moves the first two."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n_rows)
    X = rng.standard_normal((n_rows, n_columns))
    X[:, 1:] += 0.5 * X[:, :-1]
    informative = min(n_columns // 2, 25)
    X[:, :informative] += y[:, None] * np.linspace(1.5, 0.5, informative)
    X[:, :2] += shift
    return X, y


def workload(size, shift=0.0):
    """Reference rows and labels, then the batch's."""
    n_reference, n_batch, n_columns = SIZES.get(size, size)
    return *rows(n_reference, n_columns, 0), *rows(n_batch, n_columns, 1, shift)


def frame(X):
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])])


def as_text(X):
    """Each number as one of nine words."""
    words = np.array([f"level {k}" for k in range(9)], dtype=object)
    return words[np.clip(np.rint(X) + 4, 0, 8).astype(int)]


def seconds(function, budget=0.5):
    """The quickest of the runs that fit in the budget, and the last one's outcome."""
    times = []
    # A single run can be all garbage collection.
    while (sum(times) < budget and len(times) < 200) or (len(times) < 3 and sum(times) < 2):
        start = time.perf_counter()
        outcome = function()
        times.append(time.perf_counter() - start)
    return min(times), outcome
