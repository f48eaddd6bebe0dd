"""A metric on the reference, and the test of a labelled batch against it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from driftsplit._models.metrics import Metric
from driftsplit._models.outputs import Target
from driftsplit._stats.means import design_effect, shift_pvalues
from driftsplit._stats.proportions import rise_pvalue
from driftsplit.performance.rows import Estimate, ScoredRows
from driftsplit.summary import every_nth

#: Intervals hold the truth with this chance.
CONFIDENCE = 0.9
NORMAL_END = float(ndtri((1 + CONFIDENCE) / 2))
_ROWS_KEPT = 5000
# Wild labels count only once they are this surely more common than they were.
_WILD_LEVEL = 0.001


def score_and_influence(metric: Metric, rows: ScoredRows) -> tuple[float, np.ndarray]:
    """The score by the labels, and each row's weighted influence on it."""
    labels = rows.labels
    score, influence = metric.linearise(rows.outputs, labels, rows.weight, labels.values)
    return score, influence[:, 0] * rows.relative_weights


@dataclass
class ReferenceScore:
    """One metric on the reference.

    Attributes
    ----------
    score, tame_score : float
        On all rows, and without those whose label is wild.
    influence : ndarray
        Of some of the tame rows: the shape of the score's noise.
    design_effect : float
        How many rows are worth an independent one.
    """

    score: float
    tame_score: float
    influence: np.ndarray
    n_rows: int
    n_wild: int
    design_effect: float

    @classmethod
    def measure(
        cls, metric: Metric, rows: ScoredRows, target: Target, groups: np.ndarray | None
    ) -> ReferenceScore:
        """From rows in random order."""
        score, influence = score_and_influence(metric, rows)
        tame_score, tame = score, np.flatnonzero(~target.is_wild(rows.truth))
        if len(tame) < len(rows):
            tame_score, influence = score_and_influence(metric, rows.take(tame))
        design = design_effect(influence, None if groups is None else groups[tame])
        kept = influence[:_ROWS_KEPT]
        return cls(score, tame_score, kept, len(tame), len(rows) - len(tame), design)

    @property
    def variance(self) -> float:
        """Of the score on one independent row."""
        return float(self.influence.var())

    def noise(self, n_batch: float, design_effect: float = 1.0) -> float:
        """The standard error of the fall on this many rows, with no drift."""
        return float(np.sqrt(design_effect * self.variance * (1 / n_batch + 1 / self.n_rows)))

    def estimate(self, value: float, spread: float, noise: float) -> Estimate:
        """An estimate with this half-width, whose fall has this standard error with no drift."""
        fall = self.tame_score - value
        pvalue = float(ndtr(-fall / max(noise, 1e-12)))
        return Estimate(value, value - spread, value + spread, pvalue, noise, fall)

    def compare(self, metric: Metric, rows: ScoredRows, target: Target, design: float) -> Estimate:
        """The true score of a labelled batch. A few wild labels do not decide its verdict."""
        try:
            value, influence = score_and_influence(metric, rows)
        except ValueError:  # The metric worked on the reference, so it lacks a class here.
            value, influence = np.nan, np.empty(0)
        if not np.isfinite(value):
            return Estimate(np.nan, *metric.bounds, 1.0, 0.0, 0.0)
        low, high = self._interval(value, influence, design)
        is_wild, judged = target.is_wild(rows.truth), value
        n_wild = int(is_wild.sum())
        wild_pvalue = 1.0
        if n_wild > 1:
            wild_pvalue = rise_pvalue(self.n_wild, self.n_rows + self.n_wild, n_wild, len(rows))
        if n_wild and wild_pvalue > _WILD_LEVEL:
            judged, influence = score_and_influence(metric, rows.take(np.flatnonzero(~is_wild)))
        fall = self.tame_score - judged
        pvalue = min(self._pvalue(metric, fall, influence, rows, design), wild_pvalue / _WILD_LEVEL)
        return Estimate(value, low, high, pvalue, self.noise(len(rows), design), fall)

    def _pvalue(
        self, metric: Metric, fall: float, influence: np.ndarray, rows: ScoredRows, design: float
    ) -> float:
        n, m = self.n_rows, len(influence)
        if metric.is_accuracy and rows.weight is None and len(np.unique(self.influence)) <= 2:
            old_errors = n * (1 - self.tame_score)
            return rise_pvalue(old_errors, n, m * (1 - self.tame_score + fall), m, design)
        # The influences stand in for the rows, in a permutation test that needs no permuting.
        old = self.influence - self.influence.mean()
        new = influence[every_nth(m, 20 * _ROWS_KEPT)]
        new = new - new.mean() - fall
        fewer_kept = (1 / n + 1 / m) / (1 / len(old) + 1 / len(new))
        two_sided = float(shift_pvalues(old, new, design * fewer_kept))
        return two_sided / 2 if fall > 0 else 1 - two_sided / 2

    def _interval(self, value: float, influence: np.ndarray, design: float) -> tuple[float, float]:
        """A batch may lack the rare, costly rows, so each end allows for one from the reference."""
        n_rows = len(influence)
        worst, best = np.quantile(self.influence, [0.002, 0.998])
        return (
            value + padded_end(influence.var() * design / n_rows, worst / n_rows, -NORMAL_END),
            value + padded_end(influence.var() * design / n_rows, best / n_rows, NORMAL_END),
        )


def padded_end(variance: float, extra_row: float, z: float) -> float:
    """An interval's end from the estimate, had there been a row more that moved it this far."""
    return float(extra_row / 2 + z * np.sqrt(variance + extra_row**2))
