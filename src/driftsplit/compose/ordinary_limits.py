"""From the effects of ordinary windows to limits that hold for all columns together."""

from __future__ import annotations

import numpy as np
from scipy.special import stdtrit

from driftsplit._stats.calibration import upper_limit

#: An effect this small is ordinary even where the reference never moved.
LEAST_EFFECT = 0.02
# A column moves in bursts if its median effect is under this share of its largest.
_BURSTY_SHARE = 0.25
_BURST_MARGIN = 1.5


def ordinary_limits(effects: np.ndarray, is_share: np.ndarray, alpha: float) -> np.ndarray:
    """Each column's limit, from effects of shape (n_windows, n_columns).

    A column that moves in bursts gets a margin over its own largest. Among the others, it would
    raise all of their limits. Shares of stray values come in bursts too, and cannot pass 1.
    """
    effects = np.maximum(effects, 0)
    highest = effects.max(axis=0)
    limits = np.maximum(_BURST_MARGIN * highest, LEAST_EFFECT)
    is_steady = ~is_share & (np.median(effects, axis=0) > _BURSTY_SHARE * highest)
    if is_steady.any():
        limits[is_steady] = _joint_limits(effects[:, is_steady], alpha)
    return np.where(is_share, np.minimum(limits, (1 + highest) / 2), limits)


def _joint_limits(effects: np.ndarray, alpha: float) -> np.ndarray:
    """Each column's scale, the mean of its largest effects, times one factor for all.

    Each window is scored by its worst column, against scales that leave that window out, as they
    leave out any new batch.
    """
    n_windows = len(effects)
    n_top = max(1, n_windows // 10)
    top = -np.sort(-effects, axis=0)[: n_top + 1]
    without = (top.sum(axis=0) - np.maximum(effects, top[-1])) / n_top
    scores = (effects / np.maximum(without, LEAST_EFFECT)).max(axis=1)
    if (n_windows + 1) * alpha >= 1:
        factor = upper_limit(scores, alpha)
    else:
        # Too few windows to show the level: reach it with Student's prediction bound.
        spread = stdtrit(n_windows - 1, 1 - alpha) * np.sqrt(1 + 1 / n_windows)
        factor = scores.mean() + spread * scores.std(ddof=1)
    return max(factor, 1) * np.maximum(top[:-1].mean(axis=0), LEAST_EFFECT)
