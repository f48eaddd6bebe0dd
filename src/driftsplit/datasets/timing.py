"""Which rows of a sequence have drifted."""

from __future__ import annotations

import numpy as np

from driftsplit._parameters import check_choice, check_share


def drifted_rows(
    n_rows: int, pattern: str, start: float, length: float, rng: np.random.RandomState
) -> np.ndarray:
    """A mask of drifted rows. `start` and `length` are shares of the rows."""
    check_choice(pattern, "pattern", ("abrupt", "gradual", "recurring"))
    check_share(start, "start", "both")
    check_share(length, "length", "right")
    elapsed = (np.arange(n_rows) - round(start * n_rows)) / max(round(length * n_rows), 1)
    if pattern == "gradual":
        return rng.uniform(size=n_rows) < elapsed
    return (elapsed >= 0) & (pattern == "abrupt" or elapsed % 2 < 1)
