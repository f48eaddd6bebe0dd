"""Choosing rows to label, and a score from them that is right however wrong the beliefs are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from driftsplit._models.metrics import Metric
from driftsplit._models.outputs import Outcomes
from driftsplit._typing import Numeric
from driftsplit.performance.partial import outcome_cells, with_labels
from driftsplit.performance.reference import padded_end
from driftsplit.performance.rows import ScoredRows

# This share of the draws goes where a label could move the score most, and the rest evenly.
_AIMED_SHARE = 0.4
# The share of each error rate that the first look uses. All later ones share the rest.
_FIRST_LOOK = 0.8
# Labels mend the beliefs for a kind of outcome once they outweigh this many rows.
_PRIOR_ROWS = 2.0
# An interval's ends allow for one more row that is this far towards the worst there could be.
_EXTRA_ROW = 0.7
_ROUNDING = 1e-9


@dataclass
class Design:
    """How rows are drawn.

    Attributes
    ----------
    order : ndarray of shape (n_rows,)
        Rows that are alike stand together, and draws are spread evenly along it.
    aim : ndarray of shape (n_rows,)
        Each row's share of the draws. One with none is not in the order.
    """

    order: np.ndarray
    aim: np.ndarray

    @classmethod
    def plan(
        cls,
        rows: ScoredRows,
        beliefs: Outcomes,
        metrics: list[Metric],
        n_labels: int,
        *,
        by_stakes: bool = False,
    ) -> Design:
        """Aim at the rows whose label is least sure and matters most.

        The other draws go evenly; or `by_stakes`, by how far any label could move the scores.
        """
        doubt, stakes, keys = np.zeros(len(rows)), np.zeros(len(rows)), []
        for metric in metrics:
            influence = metric.linearise(rows.outputs, beliefs, rows.weight, beliefs.values)[1]
            expected = (influence * beliefs.chances).sum(axis=1)
            variance = ((influence - expected[:, None]) ** 2 * beliefs.chances).sum(axis=1)
            doubt += variance / (variance.mean() + 1e-300)
            reach = np.ptp(influence, axis=1)
            stakes += reach * (reach > _ROUNDING * reach.max()) / (reach.mean() + 1e-300)
            keys.append(expected)
        deviation = np.sqrt(doubt) + 1e-12
        even = stakes / (stakes.mean() + 1e-300) if by_stakes else np.ones(len(rows))
        aim = _AIMED_SHARE * deviation / deviation.mean() + (1 - _AIMED_SHARE) * even
        aim = (aim * rows.relative_weights + 1e-12) * (even > 0)
        if not aim.any():
            return cls(np.empty(0, dtype=int), aim)
        # A few bands of the answers, each in the rows' own order, which is often that of time.
        n_bands = max(int(np.sqrt(n_labels)), 1)
        key = keys[0]
        if beliefs.chances.shape[1] == 2:
            key = beliefs.chances[:, 1]
        by_key = np.argsort(key, kind="stable")
        bands = np.empty(len(rows), dtype=int)
        bands[by_key] = (aim[by_key].cumsum() - aim[by_key] / 2) / aim.sum() * n_bands
        turning = np.where(bands % 2, -1, 1) * np.arange(len(rows))
        order = np.lexsort((turning, bands))
        return cls(order[aim[order] > 0], aim / aim.sum())

    def chances(self, n_drawn: int) -> np.ndarray:
        """Each row's chance to be among this many. None can pass 1."""
        chances = np.zeros(len(self.aim))
        chances[self.order] = _capped(self.aim[self.order], n_drawn)
        return chances

    def draw(self, taken: np.ndarray, n_more: int, rng: np.random.Generator) -> np.ndarray:
        """Further rows: one from each of as many stretches of the order."""
        free = self.order[~np.isin(self.order, taken)]
        n_more = min(n_more, len(free))
        if not n_more:
            return free[:0]
        before, after = self.chances(len(taken))[free], self.chances(len(taken) + n_more)[free]
        wanted = _capped((after - before) / np.maximum(1 - before, 1e-12) + 1e-12, n_more)
        ends = wanted.cumsum()
        drawn = ends.searchsorted(np.arange(n_more) + rng.random(n_more)).clip(max=len(free) - 1)
        if len(np.unique(drawn)) < n_more:
            # A row that lies across two stretches came up in both. Even steps never do that.
            drawn = ends.searchsorted(np.arange(n_more) + rng.random()).clip(max=len(free) - 1)
        return np.sort(free[np.unique(drawn)])

    def score(
        self, metric: Metric, rows: ScoredRows, beliefs: Outcomes, look: int, *, mends: bool = True
    ) -> SampleScore:
        """A metric from rows of which the drawn ones have their labels."""
        is_known = ~np.isnan(rows.truth)
        known = self.order[is_known[self.order]]
        counts = self.aim > 0
        others = (1 / np.maximum(self.chances(len(known)), 1e-12) - 1) * counts
        weight = rows.relative_weights * counts
        total = others[known] @ weight[known]
        stands_for = others[known] * weight[~is_known].sum() / max(total, 1e-300)
        return SampleScore.measure(
            metric, rows, beliefs, known, stands_for, others[~is_known], look, mends=mends
        )


def _capped(aim: np.ndarray, total: int) -> np.ndarray:
    chances, is_certain = np.zeros(len(aim)), np.zeros(len(aim), dtype=bool)
    while not is_certain.all():
        chances = np.where(is_certain, 1, aim * (total - is_certain.sum()) / aim[~is_certain].sum())
        if chances.max() <= 1 + 1e-12:
            break
        is_certain = chances >= 1
    return chances.clip(max=1)


@dataclass
class SampleScore:
    """A metric from the drawn rows.

    Attributes
    ----------
    worst, best : float
        How far one more row could move it down or up.
    look : int
        How many times rows have been drawn.
    """

    value: float
    variance: float
    worst: float
    best: float
    n_labels: int
    look: int

    @classmethod
    def measure(
        cls,
        metric: Metric,
        rows: ScoredRows,
        beliefs: Outcomes,
        known: np.ndarray,
        stands_for: np.ndarray,
        would_stand_for: Numeric,
        look: int,
        *,
        mends: bool = True,
    ) -> SampleScore:
        """The score under the beliefs, plus the residuals of the `known` rows.

        Each residual counts once more for every unlabelled row that its own `stands_for`. With
        `mends`, the labels first correct the beliefs.
        """
        is_known = ~np.isnan(rows.truth)
        if mends:
            beliefs = _mended(rows, beliefs, known, stands_for + 1)
        outcomes = with_labels(beliefs, rows.truth)
        value, influence = metric.linearise(rows.outputs, outcomes, rows.weight, outcomes.values)
        influence = influence * (rows.relative_weights / len(rows))[:, None]
        surprises = influence - (influence[:, :-1] * beliefs.chances).sum(axis=1, keepdims=True)
        moves = surprises[known, -1] * stands_for
        # Neighbours in the order are alike, so their differences show the noise that is left.
        scaled = surprises[known, -1] * np.sqrt(stands_for * (stands_for + 1))
        variance = (np.diff(scaled) ** 2).sum() / 2 * len(known) / max(len(known) - 1, 1)
        worst = best = 0.0
        would_stand_for = np.broadcast_to(would_stand_for, int(np.sum(~is_known)))
        if would_stand_for.any():
            possible = (surprises[~is_known, :-1] * would_stand_for[:, None])[would_stand_for > 0]
            worst = float(np.quantile(possible.min(axis=1), 0.2))
            best = float(np.quantile(possible.max(axis=1), 0.8))
        return cls(value + float(moves.sum()), float(variance), worst, best, len(known), look)

    @property
    def share(self) -> float:
        """This look's part of each error rate. The parts of all looks add up to 1."""
        if self.look == 1:
            return _FIRST_LOOK
        return (1 - _FIRST_LOOK) / (self.look * (self.look - 1))

    def interval(self, confidence: float) -> tuple[float, float]:
        """Its ends hold at all looks together."""
        z = -float(stdtrit(max(self.n_labels - 1, 1), self.share * (1 - confidence) / 2))
        return (
            self.value + padded_end(self.variance, _EXTRA_ROW * self.worst, -z),
            self.value + padded_end(self.variance, _EXTRA_ROW * self.best, z),
        )

    def pvalue(self, reference: float, other_variance: float) -> float:
        """The chance, at any look, of a score so far below the reference's with no drift."""
        variance = self.variance + (_EXTRA_ROW * self.best) ** 2
        z = (reference - self.value) / np.sqrt(variance + other_variance + 1e-300)
        return min(float(stdtr(max(self.n_labels - 1, 1), -z)) / self.share, 1.0)


def _tempered(rows: ScoredRows, beliefs: Outcomes, known: np.ndarray) -> Outcomes:
    """Among rows with one prediction, keep what the labels bear out of the beliefs' variety."""
    prediction, n_classes = rows.outputs.prediction.astype(int), beliefs.chances.shape[1]
    observed = rows.truth[known, None] == np.arange(n_classes)
    variety = _less_group_means(beliefs.chances, prediction)
    believed = _less_group_means(beliefs.chances[known], prediction[known])
    kept = (believed * observed).sum() / ((believed**2).sum() + 1e-12)
    return Outcomes(beliefs.values, beliefs.chances - (1 - np.clip(kept, 0, 1)) * variety)


def _less_group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sums = np.column_stack([np.bincount(groups, column) for column in values.T])
    return values - sums[groups] / np.bincount(groups)[groups, None]


def _mended(rows: ScoredRows, beliefs: Outcomes, known: np.ndarray, counts: np.ndarray) -> Outcomes:
    """Class beliefs that agree with the labels in the large, where a metric is near to linear."""
    if beliefs.values.dtype.kind == "f":
        return beliefs
    beliefs = _tempered(rows, beliefs, known)
    cells, nearest = outcome_cells(rows, beliefs)
    counts, n_cells = counts / counts.mean(), cells.max() + 1
    seen = np.bincount(cells[known, nearest[known]], counts, n_cells)
    expected = np.bincount(
        cells[known].ravel(), (beliefs.chances[known].T * counts).T.ravel(), n_cells
    )
    chances = beliefs.chances * ((seen + _PRIOR_ROWS) / (expected + _PRIOR_ROWS))[cells]
    return Outcomes(beliefs.values, chances / chances.sum(axis=1, keepdims=True))
