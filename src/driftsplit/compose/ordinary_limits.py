"""From the moves of ordinary windows to limits that hold for all columns together."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from driftsplit._stats.calibration import upper_limit

#: The reference is cut into this many stretches, and each is judged against the others.
FOLDS = 5
SMALLEST_WINDOW = 25
_WINDOWS_PER_FOLD = 12
_MOST_SIZES = 7
# Not a whole number, so that the sizes cannot all be whole seasons.
_SIZE_RATIO = 2.3
# Around a usual size, as powers of that ratio. The small ones are for a short last window.
_SIZE_STEPS = np.array([1.0, 0, -1, -3])
# A column moves in bursts if its median move is under this share of its largest.
_BURSTY_SHARE = 0.25
_BURST_MARGIN = 1.5


def window_sizes(n_rows: int, usual: float | None, smallest: int) -> np.ndarray:
    """The sizes of window for which a reference of this many rows gives limits."""
    largest = n_rows // FOLDS
    if usual is None:
        sizes = largest / _SIZE_RATIO ** np.arange(_MOST_SIZES)
    else:
        sizes = min(usual, largest) * _SIZE_RATIO**_SIZE_STEPS
    return np.unique(sizes.clip(smallest, largest).round().astype(int))


def stretches(n_rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The positions of each stretch, and of all other rows."""
    for stretch in np.array_split(np.arange(n_rows), FOLDS):
        yield stretch, np.delete(np.arange(n_rows), stretch)


def windows_of(stretch: np.ndarray, size: int) -> list[slice]:
    """Disjoint windows, spread over a stretch."""
    n_windows = min(len(stretch) // size, _WINDOWS_PER_FOLD)
    starts = stretch[0] + np.arange(n_windows) * (len(stretch) // n_windows)
    return [slice(start, start + size) for start in starts.tolist()]


@dataclass
class Limits:
    """How far ordinary windows move.

    Attributes
    ----------
    sizes : ndarray of shape (n_sizes,)
    values : ndarray of shape (n_sizes, n_measures, n_columns)
    """

    sizes: np.ndarray
    values: np.ndarray

    @classmethod
    def learn(
        cls,
        sizes: np.ndarray,
        moves: list[np.ndarray],
        least: np.ndarray,
        is_fault: np.ndarray,
        alpha: float,
    ) -> Limits:
        """From each size's moves, of shape (n_windows, n_measures, n_columns).

        For each measure, `least` is the move that is ordinary even where the reference never moved.
        """
        values = np.array([_limits(one, least[:, None], is_fault[:, None], alpha) for one in moves])
        # A smaller window can only move more.
        return cls(sizes, np.maximum.accumulate(values[::-1])[::-1])

    def at(self, n_rows: int) -> np.ndarray:
        """The limits for a window of this many rows."""
        place = float(np.interp(np.log(n_rows), np.log(self.sizes), np.arange(len(self.sizes))))
        limits = self.values[int(place)]
        if place % 1:
            limits = (1 - place % 1) * limits + place % 1 * self.values[int(place) + 1]
        return limits * np.sqrt(max(self.sizes[0] / n_rows, 1))


def _limits(moves: np.ndarray, least: np.ndarray, is_fault: np.ndarray, alpha: float) -> np.ndarray:
    """Faults and bursts get a margin over their own largest, or they would raise all limits."""
    moves = np.maximum(moves, 0)
    highest = moves.max(axis=0)
    least = np.broadcast_to(least, highest.shape)
    limits = np.maximum(_BURST_MARGIN * highest, least)
    is_steady = ~is_fault & (np.median(moves, axis=0) > _BURSTY_SHARE * highest)
    if is_steady.any():
        limits[is_steady] = _joint_limits(moves[:, is_steady], least[is_steady], alpha)
    return limits


def _joint_limits(moves: np.ndarray, least: np.ndarray, alpha: float) -> np.ndarray:
    """Each column's scale, the mean of its largest moves, times one factor for all.

    Each window is scored by its worst column, against scales that leave that window out, as they
    leave out any new batch.
    """
    n_windows = len(moves)
    n_top = max(1, n_windows // 10)
    top = -np.sort(-moves, axis=0)[: n_top + 1]
    without = (top.sum(axis=0) - np.maximum(moves, top[-1])) / n_top
    scores = (moves / np.maximum(without, least)).max(axis=1)
    if (n_windows + 1) * alpha >= 1:
        factor = upper_limit(scores, alpha)
    else:
        # Too few windows to show the level: reach it with Student's prediction bound.
        spread = stdtrit(n_windows - 1, 1 - alpha) * np.sqrt(1 + 1 / n_windows)
        factor = scores.mean() + spread * scores.std(ddof=1)
    return max(factor, 1) * np.maximum(top[:-1].mean(axis=0), least)
