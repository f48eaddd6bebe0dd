"""Metrics of how well a score ranks the rows of two classes."""

from __future__ import annotations

import numpy as np

from driftsplit._models.metrics.base import Metric, positive_class, ratio
from driftsplit._models.outputs import Outcomes, Outputs


class _RankingMetric(Metric):
    needs = "scores"

    def __init__(self, name: str, classes: np.ndarray) -> None:
        self.name = name
        self.positive = positive_class(name, classes)

    def _by_rank(
        self, positives: np.ndarray, negatives: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """From the mass at each score, lowest first: the metric, and both classes' influence."""
        raise NotImplementedError

    def linearise(
        self, outputs: Outputs, outcomes: Outcomes, weight: np.ndarray | None, values: np.ndarray
    ) -> tuple[float, np.ndarray]:
        scores = np.asarray(outputs.scores)[:, self.positive]
        rank = np.unique(scores, return_inverse=True)[1]
        mass, is_positive = outcomes.mass(weight), outcomes.values == self.positive
        positives = np.bincount(rank, (mass * is_positive).sum(axis=1))
        negatives = np.bincount(rank, (mass * ~is_positive).sum(axis=1))
        if not (positives.any() and negatives.any()):
            return np.nan, np.zeros(values.shape)
        score, if_positive, if_negative = self._by_rank(positives, negatives)
        return score, np.where(
            values == self.positive, if_positive[rank, None], if_negative[rank, None]
        )


class RocAuc(_RankingMetric):
    """The chance that a positive row scores above a negative one."""

    def _by_rank(
        self, positives: np.ndarray, negatives: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        n_positive, n_negative = positives.sum(), negatives.sum()
        negatives_below = (negatives.cumsum() - negatives / 2) / n_negative
        positives_above = 1 - (positives.cumsum() - positives / 2) / n_positive
        area = float(positives @ negatives_below / n_positive)
        return area, (negatives_below - area) / n_positive, (positives_above - area) / n_negative


class AveragePrecision(_RankingMetric):
    """The mean, over the positive rows, of the precision at their score."""

    def _by_rank(
        self, positives: np.ndarray, negatives: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        n_positive = positives.sum()
        flagged = (positives + negatives)[::-1].cumsum()[::-1]
        precision = ratio(positives[::-1].cumsum()[::-1], flagged)
        score = float(positives @ precision / n_positive)
        # A row is among the flagged ones at every threshold up to its own score.
        pull = ratio(positives, flagged)
        if_negative = -(pull * precision).cumsum()
        if_positive = precision - score + pull.cumsum() + if_negative
        return score, if_positive / n_positive, if_negative / n_positive
