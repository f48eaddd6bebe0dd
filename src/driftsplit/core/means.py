"""A test for a change in the mean of a per-row signal, such as an error."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc, gammaincc, ndtr, ndtri

from driftsplit.core.calibration import agreeing_threshold

_CAPPED_SHARE = 0.01


def shift_pvalues(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Two-sided permutation p-values for the means along the first axis, without permuting.

    The first three moments of the permuted sum are known exactly. A shifted gamma with those
    moments follows the long tail of skewed signals, which a normal curve understates.
    """
    m, size = len(new), len(old) + len(new)
    centred = np.concatenate([old, new]).astype(float)
    centred -= centred.mean(axis=0)
    squares = centred * centred
    factor = m * (size - m) / (size - 1)
    variance = np.maximum(factor * squares.mean(axis=0), 1e-200)
    skew = factor * (size - 2 * m) / (size - 2) * (squares * centred).mean(axis=0) / variance**1.5
    z = centred[-m:].sum(axis=0) / np.sqrt(variance) * np.where(skew < 0, -1, 1)
    shape = 4 / np.clip(skew**2, 1e-4, None)
    x = np.maximum(shape + z * np.sqrt(shape), 0)
    # The gamma's short tail ends abruptly, so the normal's stands in where it is longer.
    tail = np.minimum(gammaincc(shape, x), np.maximum(gammainc(shape, x), ndtr(z)))
    return np.where(np.ptp(centred, axis=0) > 0, np.minimum(1, 2 * tail), 1.0)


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

    def compare(self, values: np.ndarray, alpha: float, min_effect: float) -> dict[str, float]:
        """The fields of a result, for the mean's change in deviations of the signal."""
        values = np.minimum(values, self.cap)
        effect = abs(values.mean(dtype=float) - self.values.mean(dtype=float)) / self.deviation
        pvalue = float(shift_pvalues(self.values, values))
        drift = pvalue <= alpha and effect >= min_effect
        chance = -ndtri(alpha / 2) * np.sqrt(1 / len(values) + 1 / len(self.values))
        threshold = agreeing_threshold(max(chance, min_effect), effect, drift)
        return {
            "drift": drift,
            "statistic": effect,
            "threshold": threshold,
            "effect": effect,
            "pvalue": pvalue,
        }
