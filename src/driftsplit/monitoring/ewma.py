"""QT-EWMA (Frittoli, Carrera and Boracchi 2021): a moving average of QuantTree's bins."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from driftsplit.core.result import DriftResult
from driftsplit.core.schema import Batch
from driftsplit.core.table import Table
from driftsplit.detectors.quant_tree import QuantTreeDetector, draw_bin_shares

LONGEST_RUN = 200_000
_WEIGHT = 0.03
_CHAINS = 500
_CHECKPOINTS = 200
# In rows spent at the threshold: how long a fresh alarm and a lasting one outlive quiet rows.
_FIRST_CREDIT, _MOST_CREDIT = 30, 500


@lru_cache(maxsize=32)
def _threshold(sizes: tuple[int, ...], run_length: int) -> float:
    """The level that simulated drift-free streams first pass after `run_length` rows, on average.

    The authors' threshold varies with time. The statistic settles within a hundred rows, so one
    level does.
    """
    rng = np.random.default_rng(0)
    ends = draw_bin_shares(sizes, _CHAINS, rng).cumsum(axis=1)
    # A table of quantiles for each chain turns the draw of a bin into one look-up.
    grid = (np.arange(4096) + 0.5) / 4096
    tables = np.array([np.searchsorted(chain[:-1], grid) for chain in ends])
    tables += np.arange(_CHAINS)[:, None] * len(sizes)
    expected = np.tile(np.array(sizes) / sum(sizes), _CHAINS)
    # Each average is held over its expected share; `squares` is the statistic plus one.
    ratios, jumps, squares = np.ones(len(expected)), _WEIGHT / expected, np.ones(_CHAINS)
    stride = -(-2 * run_length // _CHECKPOINTS)
    peaks, peak = np.empty((_CHECKPOINTS, _CHAINS)), np.zeros(_CHAINS)
    for checkpoint in peaks:
        draws = rng.integers(len(grid), size=(stride, _CHAINS))
        decay = 1.0
        for bins in tables[np.arange(_CHAINS), draws]:
            decay *= 1 - _WEIGHT
            before, jump = decay * ratios[bins], jumps[bins]
            squares = (1 - _WEIGHT) ** 2 * squares + _WEIGHT * (2 * before + jump)
            ratios[bins] = (before + jump) / decay
            np.maximum(peak, squares, out=peak)
        ratios *= decay
        checkpoint[:] = peak - 1
    levels = np.sort(peaks[-1])[:-1]
    n_alarms = _CHAINS - 1 - np.arange(len(levels))
    quiet_rows = stride * (np.sort(peaks, axis=None).searchsorted(levels, "right") + n_alarms / 2)
    return float(np.interp(run_length, quiet_rows / n_alarms, levels))


@dataclass
class BinWatch:
    """The moving average, and the credit that keeps one change to one alarm."""

    tree: QuantTreeDetector
    threshold: float
    average: np.ndarray
    n_rows: int = 0
    credit: float = 0.0

    @classmethod
    def start(cls, tree: QuantTreeDetector, run_length: int) -> BinWatch:
        threshold = _threshold(tuple(tree.sizes_.tolist()), run_length)
        return cls(tree, threshold, tree.sizes_ / tree.sizes_.sum())

    @property
    def width(self) -> int:
        return self.tree.n_features_in_

    @property
    def in_drift(self) -> bool:
        return self.credit > 0

    def add(self, X: Any, y: Any) -> list[tuple[int, DriftResult]]:
        """Take rows, and return each alarm with the number of rows seen by then."""
        from scipy.signal import lfilter  # Slow to import, and needed nowhere else.

        if not (table := Table(X, one_column=self.width == 1)).n_rows:
            return []
        expected = self.tree.sizes_ / self.tree.sizes_.sum()
        usual = (len(expected) - 1) * _WEIGHT / (2 - _WEIGHT)
        margin, alarms = abs(self.threshold - usual) / 2, []
        for block in self.tree.schema_.read(table).blocks(len(expected)):
            state = (1 - _WEIGHT) * self.average[:, None]
            averages = lfilter([_WEIGHT], [1, _WEIGHT - 1], self._hits(block), zi=state)[0].T
            self.average = averages[-1].copy()
            for i, value in enumerate(((averages - expected) ** 2 @ (1 / expected)).tolist()):
                self.n_rows += 1
                if self.in_drift:
                    self.credit = min(self.credit + (value - usual) / margin - 1, _MOST_CREDIT)
                elif value > self.threshold:
                    self.credit = _FIRST_CREDIT
                    alarms.append((self.n_rows, self._result(averages[i], expected, value)))
        return alarms

    def _hits(self, block: Batch) -> np.ndarray:
        """One bin a row. A tie is settled by the row's number, however the rows are grouped."""
        bits = np.random.PCG64(self.tree.seed_).advance(self.n_rows)
        draws = np.random.Generator(bits).random(len(block))
        ends = self.tree.memberships(block).cumsum(axis=0)
        return np.arange(len(ends))[:, None] == (ends[:-1] <= draws).sum(axis=0)

    def _result(self, average: np.ndarray, expected: np.ndarray, value: float) -> DriftResult:
        n_recent, effect = round(2 / _WEIGHT), np.abs(average - expected).sum() / 2
        return DriftResult(
            drift=True,
            statistic=value,
            threshold=self.threshold,
            effect=effect,
            n_reference=self.tree.n_reference_,
            n_batch=n_recent,
            features=self.tree.records(n_recent * average, drift=True),
            reason="The latest rows crowd into a few of the reference's bins.",
            detector="QT-EWMA",
        )
