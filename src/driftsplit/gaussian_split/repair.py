"""A guess at what the rows of a damaged batch were before the damage.

The model sees the rows as they came, but their classes follow the rows as they were.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from driftsplit.core.ranks import ks_moves, mid_ranks, sorted_columns

_LEVEL = 0.005
_STANDARD_ERRORS = 3.5
_INTACT = 0.9
_LEAST_GAP = 0.05
_MISFIT = 0.1
_DONORS = 2000
_ROWS_AT_ONCE = 500


def normal_scores(cells: np.ndarray) -> np.ndarray:
    """Each column's ranks as standard normal values, with 0 for missing."""
    scores = np.zeros(cells.shape, np.float32, order="F")
    for j, column in enumerate(cells.T):
        order = np.argsort(column)[: np.count_nonzero(~np.isnan(column))]
        values = column[order]
        if len(order) and values[0] < values[-1]:
            normal = ndtri(mid_ranks(values, values))
            scores[order, j] = (normal - normal.mean()) / normal.std()
    return scores


def correlations(scores: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between different columns, over the rows where both are known, and those rows' number."""
    present = known.astype(np.float32)
    pairs = np.maximum(present.T @ present, 1)
    return (scores.T @ scores) / pairs * (1 - np.eye(len(pairs))), pairs


def retained_signal(
    before: np.ndarray, after: np.ndarray, noise: np.ndarray, moved: np.ndarray
) -> np.ndarray:
    """The factor r of each column for which after[j, k] is about r[j] * r[k] * before[j, k].

    Noise or shuffling in a column weakens all of its correlations alike. Columns are
    blamed one at a time, and only on clear evidence, so that most keep r = 1. A column
    whose margin `moved` is already suspect, and needs less of it.
    """
    before = np.where(np.abs(before) > 1.5 * noise, before / noise, 0)
    products, squares = before * after / noise, before**2
    retained, needed = np.ones(len(before)), np.where(moved, 2, _STANDARD_ERRORS) ** 2
    for _ in range(3 * len(before)):
        weight = squares @ retained**2 + 1e-9
        best = products @ retained / weight
        proposal = best.clip(0, 1)
        is_clear = (proposal < _INTACT) & ((1 - proposal) ** 2 * weight > needed)
        proposal = np.where(is_clear, proposal, 1)
        gain = weight * ((retained - best) ** 2 - (proposal - best) ** 2)
        gain += needed * ((retained < 1).astype(float) - is_clear)
        if gain.max() < 0.1:
            break
        retained[gain.argmax()] = proposal[gain.argmax()]
    return retained


@dataclass
class Damage:
    """What seems to have happened to each column of a batch.

    Attributes
    ----------
    blank : ndarray of shape (n_rows, n_columns)
        Cells that are missing or of an unknown level.
    new_blanks : ndarray
        The share of blanks beyond the reference's, where that is clear.
    gaps, moved : ndarray
        Each margin's Kolmogorov-Smirnov gap from the reference, and whether it is clear.
    retained : ndarray
        See `retained_signal`.
    is_columnwise : bool
        Whether damage to single columns is a believable account. It is not when every column
        moved and their correlations changed too: that is another population.
    """

    blank: np.ndarray
    new_blanks: np.ndarray
    scores: np.ndarray
    gaps: np.ndarray
    moved: np.ndarray
    retained: np.ndarray
    is_columnwise: bool


@dataclass
class Repairer:
    """Reference rows, and what repair needs to know of them.

    Attributes
    ----------
    other_level : ndarray
        For a categorical column, the cell value of rare and unseen levels; otherwise NaN.
    """

    cells: np.ndarray
    scores: np.ndarray
    other_level: np.ndarray
    margins: list[np.ndarray]
    blank_shares: np.ndarray
    correlation: np.ndarray
    pairs: np.ndarray

    @classmethod
    def learn(cls, cells: np.ndarray, other_level: np.ndarray) -> Repairer:
        """The rows must be in random order."""
        values = np.where(cells == other_level, np.nan, cells)
        scores, known = normal_scores(values), ~np.isnan(values)
        donors = cells[:_DONORS].copy(), scores[:_DONORS].copy()
        margins, blank_shares = sorted_columns(values), 1 - known.mean(axis=0)
        return cls(*donors, other_level, margins, blank_shares, *correlations(scores, known))

    def assess(self, cells: np.ndarray) -> Damage:
        blank = np.isnan(cells) | (cells == self.other_level)
        usual, excess = self.blank_shares, blank.mean(axis=0) - self.blank_shares
        chance = np.sqrt(usual * (1 - usual) * (1 / len(cells) + 1 / len(self.cells)))
        new_blanks = np.where(excess > _STANDARD_ERRORS * (chance + 1 / len(cells)), excess, 0)

        values = np.where(blank, np.nan, cells)
        gaps, pvalues = ks_moves(self.margins, values)
        moved, scores = pvalues < _LEVEL, normal_scores(values)
        correlation, pairs = correlations(scores, ~blank)
        noise = np.sqrt(1 / pairs + 1 / self.pairs)
        retained = retained_signal(self.correlation, correlation, noise, moved)
        retained[moved & ~scores.any(axis=0)] = 0
        misfit = correlation - np.outer(retained, retained) * self.correlation
        keeps_structure = np.mean(misfit**2 - 2 * noise**2) < _MISFIT**2
        is_columnwise = bool(keeps_structure or not (moved & (gaps > _LEAST_GAP)).all())
        return Damage(blank, new_blanks, scores, gaps, moved, retained, is_columnwise)

    def repair(
        self, cells: np.ndarray, damage: Damage, *, blanks_only: bool, seed: int
    ) -> np.ndarray:
        """Fill new blanks, map moved margins back rank for rank, and redraw scrambled columns."""
        rng, blank, repaired = np.random.default_rng(seed), damage.blank, cells.copy()
        retained = np.ones(cells.shape[1]) if blanks_only else damage.retained
        for j in [] if blanks_only else np.flatnonzero(damage.moved):
            rows, margin = rng.permutation(np.flatnonzero(~blank[:, j])), self.margins[j]
            positions = (np.arange(len(rows)) + 0.5) * len(margin) / len(rows)
            repaired[rows[np.argsort(cells[rows, j], kind="stable")], j] = margin[
                positions.astype(int)
            ]
        lost = blank & (rng.random(cells.shape) * blank.mean(axis=0) < damage.new_blanks)
        redrawn = lost | (retained < 1)
        rows = np.flatnonzero(redrawn.any(axis=1))
        donors = self._donors(damage.scores[rows], ~blank[rows], retained, rng)
        repaired[rows] = np.where(redrawn[rows], self.cells[donors], repaired[rows])
        return repaired

    def _donors(
        self, scores: np.ndarray, known: np.ndarray, retained: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """For each row, a reference row drawn by its chance of having turned into that row."""
        precision = 1 / np.maximum(1 - retained**2, 0.1)
        rows = np.hstack([scores * precision * retained, -0.5 * known * precision * retained**2])
        columns = np.hstack([self.scores, self.scores**2]).T
        donors = np.empty(len(rows), dtype=int)
        # The largest log-likelihood plus Gumbel noise is a draw. Rows slide along one strip
        # of noise, which costs far less than fresh noise for every pair.
        strip = rng.gumbel(size=len(self.cells) + len(rows)).astype(np.float32)
        noise = np.lib.stride_tricks.sliding_window_view(strip, len(self.cells))[:-1]
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            block = slice(first, first + _ROWS_AT_ONCE)
            donors[block] = (rows[block].astype(np.float32) @ columns + noise[block]).argmax(axis=1)
        return donors
