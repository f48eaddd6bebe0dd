"""A test for a change in the mean of a per-row signal, such as an error."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammainc, gammaincc, ndtr, ndtri

from driftsplit.core.calibration import judge_test

_CAPPED_SHARE = 0.01


def shift_pvalues(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Two-sided permutation p-values for the means along the first axis, without permuting."""
    centred = np.concatenate([old, new], dtype=float)
    centred -= centred.mean(axis=0)
    squares = centred * centred
    moments = squares.mean(axis=0), (squares * centred).mean(axis=0)
    pvalues = sum_pvalues(centred[len(old) :].sum(axis=0), len(new), len(centred), *moments)
    return np.where(np.ptp(centred, axis=0) > 0, pvalues, 1.0)


def sum_pvalues(total: Any, m: Any, size: Any, second: Any, third: Any) -> np.ndarray:
    """Two-sided p-values for the `total` of m out of `size` centred values with these moments.

    The first three moments of the permuted sum are known exactly. A shifted gamma with those
    moments follows the long tail of skewed signals, which a normal curve understates.
    """
    factor = m * (size - m) / (size - 1)
    variance = np.maximum(factor * second, 1e-200)
    skew = factor * (size - 2 * m) / (size - 2) * third / variance**1.5
    z = total / np.sqrt(variance) * np.where(skew < 0, -1, 1)
    shape = 4 / np.clip(skew**2, 1e-4, None)
    x = np.maximum(shape + z * np.sqrt(shape), 0)
    # The gamma's short tail ends abruptly, so the normal's stands in where it is longer.
    tail = np.minimum(gammaincc(shape, x), np.maximum(gammainc(shape, x), ndtr(z)))
    return np.minimum(1, 2 * tail)


@dataclass
class Signal:
    """Held-out reference values of a signal, capped so that no single row decides a verdict."""

    values: np.ndarray
    cap: float
    deviation: float

    @classmethod
    def learn(cls, values: np.ndarray, least_deviation: float) -> Signal:
        top = float(np.quantile(values, 1 - _CAPPED_SHARE, method="lower"))
        deviation = max(float(np.minimum(values, top).std()), least_deviation)
        cap = top + 2 * deviation
        return cls(np.minimum(values, cap), cap, deviation)

    def compare(self, values: np.ndarray, alpha: float, min_effect: float) -> dict[str, Any]:
        """The fields of a result, for the mean's change in deviations of the signal."""
        values = np.minimum(values, self.cap)
        effect = abs(values.mean(dtype=float) - self.values.mean(dtype=float)) / self.deviation
        pvalue = float(shift_pvalues(self.values, values))
        chance = -ndtri(alpha / 2) * np.sqrt(1 / len(values) + 1 / len(self.values))
        return judge_test(effect, max(chance, min_effect), pvalue, effect, alpha, min_effect)
