"""Comparisons of two samples through their order alone."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import kolmogorov

from driftsplit._typing import Numeric

_LEAST_ROWS_PRUNED = 2500
_REFINEMENT = 5


def observed(sorted_values: np.ndarray) -> np.ndarray:
    """A sorted column without its NaNs, which sort last."""
    if sorted_values.size and np.isnan(sorted_values[-1]):
        return sorted_values[: np.searchsorted(sorted_values, np.nan)]
    return sorted_values


def sorted_columns(numbers: np.ndarray) -> list[np.ndarray]:
    """Each column's observed values, in order."""
    columns = np.array(numbers.T, order="C")
    columns.sort(axis=1)
    return [observed(column) for column in columns]


def ks_gap(reference: np.ndarray, batch: np.ndarray) -> float:
    """The largest gap between the distribution functions of two sorted samples."""
    n, m = len(reference), len(batch)
    if not (n and m):
        return 0.0
    if _LEAST_ROWS_PRUNED <= m < n:
        # The gap is symmetric, and searches are quicker in the sample that fits the cache.
        return ks_gap(batch, reference)

    def gaps(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = batch[positions]
        below = reference.searchsorted(values)
        # Only a value that the reference has too needs a second search.
        through, tied = below.copy(), np.flatnonzero(reference.take(below, mode="clip") == values)
        through[tied] = reference.searchsorted(values[tied], "right")
        return (positions + 1) / m - through / n, below / n - positions / m

    if m < _LEAST_ROWS_PRUNED:
        return float(max(side.max() for side in gaps(np.arange(m))))
    # Within `step` rows of a coarse point, a gap exceeds that point's by under step / m.
    # So only the neighbourhoods of the nearly largest coarse gaps need a closer look.
    step = m // (_REFINEMENT * math.isqrt(n))
    points, best = np.append(np.arange(0, m - 1, step), [m - 1])[None], 0.0
    while True:
        above, below = (side.reshape(points.shape) for side in gaps(points.ravel()))
        best = max(best, above.max(initial=0), below.max(initial=0))
        if step == 1:
            return float(best)
        is_promising = np.maximum(above[:, :-1], below[:, 1:]) + step / m > best
        finer = max(step // _REFINEMENT, 1)
        offsets = np.append(np.arange(0, step, finer), [step])
        points, step = (points[:, :-1][is_promising][:, None] + offsets).clip(max=m - 1), finer


def ks_limit_pvalue(gap: float, n: float, m: float) -> float:
    """Kolmogorov's large-sample p-value, which errs on the high side."""
    return float(kolmogorov(gap * math.sqrt(n * m / (n + m)))) if n and m else 1.0


def ks_moves(
    reference: list[np.ndarray], cells: np.ndarray, design_effect: Numeric = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's gap from its sorted reference values, and the large-sample p-value."""
    batch = sorted_columns(cells)
    gaps = np.array([ks_gap(*pair) for pair in zip(reference, batch, strict=True)])
    n = np.array(list(map(len, reference)))
    m = np.array(list(map(len, batch)))
    return gaps, kolmogorov(gaps * np.sqrt(n * m / np.maximum(n + m, 1) / design_effect))


def mid_ranks(reference: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of a sorted reference below each value, with ties counting half."""
    below = reference.searchsorted(values, "left") + reference.searchsorted(values, "right")
    return below / (2 * len(reference))


def auc(old: np.ndarray, new: np.ndarray) -> tuple[float, float]:
    """The chance that a new score tops an old one, and its deviation when nothing changed."""
    n, m = len(old), len(new)
    area = float(mid_ranks(np.sort(old), np.sort(new)).mean())
    return area, math.sqrt((n + m + 1) / (12 * n * m))
