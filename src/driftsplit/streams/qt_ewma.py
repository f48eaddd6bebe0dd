"""QT-EWMA (Frittoli, Carrera and Boracchi 2021): a moving average of QuantTree's bins."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from driftsplit._tables.batch import Batch
from driftsplit._tables.rows import Rows
from driftsplit._tables.table import Table
from driftsplit.detectors.quant_tree import QuantTreeDetector, draw_bin_shares
from driftsplit.result import DriftResult
from driftsplit.streams.episode import Episode

LONGEST_RUN = 200_000
_WEIGHT = 0.03
_CHAINS = 500
_CHECKPOINTS = 200
# In rows spent at the threshold: how long a fresh alarm and a lasting one outlive quiet rows.
_FIRST_CREDIT, _MOST_CREDIT = 30, 500
# The average has all but forgotten the rows before this many.
_SETTLING = 200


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
    stride = math.ceil(2 * run_length / _CHECKPOINTS)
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
class MovingBins:
    """The moving average of the share of rows in each bin."""

    tree: QuantTreeDetector
    threshold: float
    average: np.ndarray
    episode: Episode
    n_rows: int = 0

    @classmethod
    def start(cls, tree: QuantTreeDetector, run_length: int) -> MovingBins:
        """Start from the reference's own shares."""
        threshold = _threshold(tuple(tree.sizes_.tolist()), run_length)
        episode = Episode(_FIRST_CREDIT, _MOST_CREDIT, _SETTLING)
        return cls(tree, threshold, tree.sizes_ / tree.sizes_.sum(), episode)

    @property
    def width(self) -> int:
        return self.tree.n_features_in_

    @property
    def in_drift(self) -> bool:
        return self.episode.lasts

    def add(self, rows: Rows) -> list[tuple[int, DriftResult]]:
        """Take rows, and return each alarm with the number of rows seen by then."""
        from scipy.signal import lfilter  # Slow to import, and needed nowhere else.

        table = Table.of(rows.X, one_column=self.width == 1)
        if not table.n_rows:
            return []
        expected = self.tree.sizes_ / self.tree.sizes_.sum()
        usual = (len(expected) - 1) * _WEIGHT / (2 - _WEIGHT)
        margin = abs(self.threshold - usual) / 2
        alarms = []
        for block in self.tree.schema_.read(table).blocks(len(expected)):
            state = (1 - _WEIGHT) * self.average[:, None]
            averages = lfilter([_WEIGHT], [1, _WEIGHT - 1], self._hits(block), zi=state)[0].T
            self.average = averages[-1].copy()
            for i, value in enumerate(((averages - expected) ** 2 @ (1 / expected)).tolist()):
                self.n_rows += 1
                sizes: dict[Hashable, float] | None = None
                if value > self.threshold:
                    sizes = {None: math.sqrt(value)}
                elif not self.episode.lasts:
                    continue
                if self.episode.follow(self.n_rows, (value - usual) / margin - 1, sizes):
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
