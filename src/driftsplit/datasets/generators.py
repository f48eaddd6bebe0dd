"""Two Gaussian classes, with a boundary that moves or stays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from driftsplit._parameters import check_choice
from driftsplit._typing import Seed
from driftsplit.datasets.timing import drifted_rows


class DriftData(NamedTuple):
    """A labelled reference, and a batch with the labels that a detector never sees."""

    X_reference: np.ndarray
    y_reference: np.ndarray
    X_batch: np.ndarray
    y_batch: np.ndarray


def _two_gaussians(
    kind: str,
    is_drifted: np.ndarray,
    n_features: int,
    n_informative: int,
    separation: float,
    size: float,
    rng: np.random.RandomState,
) -> tuple[np.ndarray, np.ndarray]:
    check_choice(kind, "kind", ("real", "virtual", "irrelevant", "none"))
    if not 0 < n_informative <= n_features:
        raise ValueError(f"n_informative must be from 1 to {n_features}, got {n_informative}.")
    y = rng.randint(2, size=len(is_drifted))
    X = rng.standard_normal((len(y), n_features))
    side, move = 2.0 * y[:, None] - 1, size * is_drifted[:, None]
    X[:, :n_informative] += side * separation / 2
    if kind == "irrelevant":
        X[:, n_informative:] += move
    elif kind != "none":
        X[:, :n_informative] += move * (side if kind == "virtual" else 1)
    return X, y


def make_drift(
    kind: str = "real",
    *,
    n_reference: int = 5000,
    n_batch: int = 1000,
    n_features: int = 20,
    n_informative: int = 5,
    separation: float = 2.0,
    size: float = 1.0,
    random_state: Seed = None,
) -> DriftData:
    """A reference and a batch of two Gaussian classes.

    Parameters
    ----------
    kind : {"real", "virtual", "irrelevant", "none"}, default="real"
        "real" moves the informative features towards class 1, and the boundary with them.
        "virtual" moves the classes apart, and the boundary stays. "irrelevant" moves only
        the other features.
    n_reference, n_batch, n_features : int
    n_informative : int, default=5
        The first this many features tell the classes apart.
    separation : float, default=2.0
        The distance between the class means on each of them, in deviations.
    size : float, default=1.0
        How far the features move, in deviations.
    random_state : int, RandomState or None

    Returns
    -------
    DriftData
        `X_reference` of shape (n_reference, n_features), `y_reference`, and the same for the batch.

    Examples
    --------
    >>> data = make_drift("real", random_state=0)
    >>> round(data.X_batch[:, 0].mean() - data.X_reference[:, 0].mean())
    1
    """
    is_drifted = np.arange(n_reference + n_batch) >= n_reference
    rng = check_random_state(random_state)
    X, y = _two_gaussians(kind, is_drifted, n_features, n_informative, separation, size, rng)
    return DriftData(X[~is_drifted], y[~is_drifted], X[is_drifted], y[is_drifted])


def make_stream(
    kind: str = "real",
    pattern: str = "abrupt",
    *,
    n_rows: int = 10_000,
    start: float = 0.5,
    length: float = 0.1,
    n_features: int = 20,
    n_informative: int = 5,
    separation: float = 2.0,
    size: float = 1.0,
    random_state: Seed = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows in time order that drift as in `make_drift`, whose other parameters these are.

    Parameters
    ----------
    pattern : {"abrupt", "gradual", "recurring"}, default="abrupt"
        From `start`: every row has drifted; or a share that grows to all of them over
        `length`; or stretches of `length` have, turn and turn about.
    start, length : float
        As shares of the rows.

    Returns
    -------
    X, y, is_drifted : ndarray

    Examples
    --------
    >>> X, y, is_drifted = make_stream(pattern="recurring", n_rows=10, start=0.2, length=0.2)
    >>> is_drifted.astype(int).tolist()
    [0, 0, 1, 1, 0, 0, 1, 1, 0, 0]
    """
    rng = check_random_state(random_state)
    is_drifted = drifted_rows(n_rows, pattern, start, length, rng)
    X, y = _two_gaussians(kind, is_drifted, n_features, n_informative, separation, size, rng)
    return X, y, is_drifted
