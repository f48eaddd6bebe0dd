"""What would have to have happened to single columns, to turn known rows into a batch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from driftsplit._stats.ranks import ks_gap

# A margin has moved past this many standard errors of Kolmogorov's statistic, squared: p = 0.005.
CLEAR_MOVE = 3.0
_STANDARD_ERRORS = 3.5
_INTACT, _LOST = 0.9, 0.1
_DISCOVERY_RATE = 0.02
# A pile of one value explains a move if the gap shrinks to this share without it.
_GAP_LEFT_BY_A_PILE = 0.4
_LEAST_PILE = 0.02
# The fall in chi-squared that cutting all ties between two sets of columns must bring.
_LEAST_BLOCK_GAIN = 40.0
# A table of the normal quantiles, which are slow to work out.
_NORMAL_STEPS = 2**15
_NORMAL = ndtri((np.arange(_NORMAL_STEPS) + 0.5) / _NORMAL_STEPS).astype(np.float32)


def normal_scores(values: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each column's ranks as standard normal values, with 0 for missing; and its sorted values."""
    columns = np.ascontiguousarray(values.T)
    width, n_rows = columns.shape
    order = np.argsort(columns, axis=1) + n_rows * np.arange(width)[:, None]
    ordered = columns.take(order)
    n_known = n_rows - np.isnan(ordered).sum(axis=1)
    is_start = np.ones(ordered.shape, dtype=bool)
    is_start[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(is_start)
    counts = np.diff(starts, append=ordered.size)
    column, rank = np.divmod(starts, n_rows)
    known = np.maximum(n_known, 1)
    places = ((rank + counts / 2) / known[column] * _NORMAL_STEPS).astype(int)
    normal = _NORMAL.take(places, mode="clip").repeat(counts).reshape(ordered.shape)
    is_known = np.arange(n_rows) < n_known[:, None]
    normal -= (normal.sum(axis=1, where=is_known) / known)[:, None].astype(np.float32)
    normal *= is_known
    deviations = np.sqrt(np.einsum("ij,ij->i", normal, normal) / known)
    normal *= ((deviations > 1e-4) / np.maximum(deviations, 1e-4))[:, None].astype(np.float32)
    scores = np.empty(columns.shape, np.float32)
    scores.put(order, normal)
    return scores.T, [own[:n] for own, n in zip(ordered, n_known.tolist(), strict=True)]


@dataclass
class Sample:
    """Rows, with their margins and the correlations of their ranks.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns)
        The cells, with NaN also for a level that the reference lacks.
    size : float
        The number of independent rows that they are worth.
    """

    values: np.ndarray
    size: float
    margins: list[np.ndarray]
    scores: np.ndarray
    correlation: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, size: float) -> Sample:
        """Work out the rest."""
        (scores, margins), known = normal_scores(values), (~np.isnan(values)).astype(np.float32)
        pairs = np.maximum(known.T @ known, 1)
        correlation = (scores.T @ scores) / pairs * (1 - np.eye(len(pairs)))
        # Rare levels make products of scores far noisier than normal ones.
        squares = scores * scores
        spread = np.maximum((squares.T @ squares) / pairs - correlation**2, 1)
        variances = spread / pairs * len(values) / size
        return cls(values, size, margins, scores, correlation, variances)

    @property
    def blank_shares(self) -> np.ndarray:
        return 1 - np.array(list(map(len, self.margins))) / len(self.values)


@dataclass
class Damage:
    """What seems to have happened to each column of a batch.

    Attributes
    ----------
    new_blanks : ndarray
        The share of gaps and new levels beyond the known rows', where that is clear.
    gaps, surprise : ndarray
        Each margin's Kolmogorov-Smirnov gap, and its square in standard errors.
    retained : ndarray
        See `retained_signal`.
    decoupling : ndarray
        The evidence that a column has lost its correlations, on the scale of `surprise`.
    misfit : float
        The root mean square of the change in correlations that is left unexplained.
    """

    known: Sample
    batch: Sample
    new_blanks: np.ndarray
    gaps: np.ndarray
    surprise: np.ndarray
    retained: np.ndarray
    decoupling: np.ndarray
    misfit: float

    @classmethod
    def assess(cls, known: Sample, batch: Sample, design_effects: np.ndarray) -> Damage:
        """Compare a batch with rows that are known to be sound."""
        noise = design_effects * (1 / known.size + 1 / batch.size)
        usual = known.blank_shares
        excess = batch.blank_shares - usual
        chance = np.sqrt(2 * usual * (1 - usual) * noise) + design_effects.clip(max=5) / batch.size
        new_blanks = np.where(excess > _STANDARD_ERRORS * chance, excess, 0)

        gaps = np.array(list(map(ks_gap, known.margins, batch.margins)))
        present = np.minimum(1 - usual, 1 - batch.blank_shares)
        surprise = gaps**2 * present / noise
        moved = surprise > CLEAR_MOVE
        pair_effects = np.minimum.outer(design_effects, design_effects)
        deviations = np.sqrt(pair_effects * (known.variances + batch.variances))
        varies = batch.scores.any(axis=0)
        before = known.correlation * np.outer(varies, varies)
        # A correlation that the known rows show by luck is lost in any batch.
        real = before * _is_discovery(before / np.sqrt(pair_effects * known.variances))
        retained = retained_signal(real, batch.correlation, deviations, moved)
        block = _cut_off_block(real, batch.correlation, deviations) & ~moved
        if block.any():
            retained[~moved] = 1
        expected = np.outer(retained, retained) * before * (block[:, None] == block)
        retained[block | (moved & ~varies)] = 0
        change = ((batch.correlation - before) / deviations) ** 2
        left = ((batch.correlation - expected) / deviations) ** 2
        decoupling = np.maximum((change - left).sum(axis=1), 0) * (retained < 1) / 4
        # A column that is turned upside down is lost too, but its correlations only change sign.
        turned = ((np.abs(batch.correlation) - np.abs(before)) / deviations) ** 2
        left = np.where(
            np.minimum.outer(retained, retained) < _LOST, np.minimum(left, turned), left
        )
        misfit = np.sqrt(max(np.mean((left - 2) * deviations**2), 0))
        return cls(known, batch, new_blanks, gaps, surprise, retained, decoupling, float(misfit))

    @property
    def moved(self) -> np.ndarray:
        return self.surprise > CLEAR_MOVE

    @property
    def is_found(self) -> bool:
        return bool(self.moved.any() or (self.retained < 1).any() or self.new_blanks.any())

    def pile_shares(self, j: int, is_categorical: bool) -> np.ndarray | None:
        """For each row, the chance that column j's value is one of a pile that was put there."""
        margin, column = self.known.margins[j], self.batch.values[:, j]
        values, value_of_row, counts = np.unique(column, return_inverse=True, return_counts=True)
        usual = margin.searchsorted(values, "right") - margin.searchsorted(values)
        usual = usual / len(margin)
        shares = counts / max(len(self.batch.margins[j]), 1) * ~np.isnan(values)
        if is_categorical:
            return (1 - np.minimum(usual / np.maximum(shares, 1e-9), 1))[value_of_row]
        top = np.argmax(shares - usual)
        if shares[top] - usual[top] < _LEAST_PILE or shares[top] == 1:
            return None
        n_sound = round(
            usual[top] / (1 - usual[top]) * (1 - shares[top]) / shares[top] * counts[top]
        )
        first = self.batch.margins[j].searchsorted(values[top])
        rest = np.delete(self.batch.margins[j], slice(first + n_sound, first + counts[top]))
        if ks_gap(margin, rest) > _GAP_LEFT_BY_A_PILE * self.gaps[j] + 0.5 / np.sqrt(len(rest)):
            return None
        return (value_of_row == top) * (1 - n_sound / counts[top])


def _is_discovery(z: np.ndarray) -> np.ndarray:
    """Which standard scores pass Benjamini and Hochberg's test."""
    largest_first = -np.sort(-np.abs(z[np.triu_indices(len(z), 1)]))
    needed = -ndtri(
        _DISCOVERY_RATE / 2 * np.arange(1, len(largest_first) + 1) / max(len(largest_first), 1)
    )
    return np.abs(z) >= largest_first[largest_first >= needed].min(initial=np.inf)


def retained_signal(
    before: np.ndarray, after: np.ndarray, noise: np.ndarray, moved: np.ndarray
) -> np.ndarray:
    """The factor r of each column for which after[j, k] is about r[j] * r[k] * before[j, k].

    Noise or shuffling in a column weakens all of its correlations alike. Columns are
    blamed one at a time, and only on clear evidence, so that most keep r = 1. A column
    whose margin `moved` is already suspect, and needs less of it.
    """
    # Partners that go together give the same evidence several times over.
    overlap = np.eye(len(before)) + before
    before = before / noise
    repeats = ((before @ overlap) * before).sum(axis=1) / ((before**2).sum(axis=1) + 1e-9)
    products, squares = before * after / noise, before**2
    retained = np.ones(len(before))
    needed = np.where(moved, 2, _STANDARD_ERRORS) ** 2 * np.sqrt(repeats.clip(min=1))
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


def _cut_off_block(before: np.ndarray, after: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Columns that still go together but no longer with the rest, as after a wrong join."""
    gains = ((after - before) ** 2 - after**2) / noise**2
    block = np.zeros(len(gains), dtype=bool)
    if gains.max() < _LEAST_BLOCK_GAIN / 4:
        return block
    sides = np.where(np.linalg.eigh(gains)[1][:, 0] > 0, 1.0, -1.0)
    for _ in range(len(sides)):
        flips = sides * (gains @ sides)
        if flips.max() <= 0:
            break
        sides[flips.argmax()] *= -1
    across = sides[:, None] != sides
    is_tied_to_its_side = -sides * (gains @ sides) > _LEAST_BLOCK_GAIN / 4
    lost = (gains * across).sum() / 2
    if lost < max(_LEAST_BLOCK_GAIN, 0.6 * (before**2 / noise**2 * across).sum() / 2):
        return block
    halves = [is_tied_to_its_side & (sides == side) for side in (1, -1)]
    return min(halves, key=np.count_nonzero)
