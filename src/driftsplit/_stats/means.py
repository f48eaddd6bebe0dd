"""A test for a change in the mean of a per-row signal, such as an error."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc, gammaincc, ndtr, ndtri

from driftsplit._stats.calibration import Verdict, judge_test
from driftsplit._typing import Numeric

_CAPPED_SHARE = 0.01


def shift_pvalues(old: np.ndarray, new: np.ndarray, design_effect: Numeric = 1.0) -> np.ndarray:
    """Two-sided permutation p-values for the means along the first axis, without permuting."""
    centred = np.concatenate([old, new], dtype=float)
    centred -= centred.mean(axis=0)
    squares = centred * centred
    moments = squares.mean(axis=0), (squares * centred).mean(axis=0)
    total = centred[len(old) :].sum(axis=0)
    pvalues = sum_pvalues(total, len(new), len(centred), *moments, design_effect)
    return np.where(np.ptp(centred, axis=0) > 0, pvalues, 1.0)


def sum_pvalues(
    total: Numeric,
    m: Numeric,
    size: Numeric,
    second: Numeric,
    third: Numeric,
    design_effect: Numeric = 1.0,
) -> np.ndarray:
    """Two-sided p-values for the `total` of m out of `size` centred values with these moments.

    The first three moments of the permuted sum are known exactly. A shifted gamma with those
    moments follows the long tail of skewed signals, which a normal curve understates.
    """
    factor = m * (size - m) / (size - 1)
    variance = np.maximum(factor * second, 1e-200)
    skew = factor * (size - 2 * m) / (size - 2) * third / variance**1.5
    z = total / np.sqrt(design_effect * variance) * np.where(skew < 0, -1, 1)
    shape = 4 / np.clip(design_effect * skew**2, 1e-4, None)
    x = np.maximum(shape + z * np.sqrt(shape), 0)
    # The gamma's short tail ends abruptly, so the normal's stands in where it is longer.
    tail = np.minimum(gammaincc(shape, x), np.maximum(gammainc(shape, x), ndtr(z)))
    return np.minimum(1, 2 * tail)


def design_effect(values: np.ndarray, groups: np.ndarray | None) -> float:
    """How many times the variance of the mean is that of independent values."""
    centred = values - values.mean()
    if groups is None or not centred.any():
        return 1.0
    sums = np.bincount(groups, centred)
    return max(float(sums @ sums / (centred @ centred)), 1.0)


@dataclass
class Signal:
    """Held-out reference values of a signal, capped so that no single row decides a verdict."""

    values: np.ndarray
    cap: float
    deviation: float

    @classmethod
    def learn(cls, values: np.ndarray, least_deviation: float) -> Signal:
        """From the signal on held-out rows."""
        top = float(np.quantile(values, 1 - _CAPPED_SHARE, method="lower"))
        deviation = max(float(np.minimum(values, top).std()), least_deviation)
        cap = top + 2 * deviation
        return cls(np.minimum(values, cap), cap, deviation)

    def compare(
        self, values: np.ndarray, design_effect: float, alpha: float, min_effect: float
    ) -> Verdict:
        """The fields of a result, for the mean's change in deviations of the signal."""
        values = np.minimum(values, self.cap)
        effect = abs(values.mean(dtype=float) - self.values.mean(dtype=float)) / self.deviation
        pvalue = float(shift_pvalues(self.values, values, design_effect))
        chance = -ndtri(alpha / 2) * np.sqrt(
            design_effect * (1 / len(values) + 1 / len(self.values))
        )
        return judge_test(effect, max(chance, min_effect), pvalue, effect, alpha, min_effect)
