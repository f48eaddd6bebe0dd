"""Metrics that are a mean of each row's loss, and R²."""

from __future__ import annotations

import numpy as np

from driftsplit._models.metrics.base import Metric
from driftsplit._models.outputs import Outcomes, Outputs

_TINY = np.finfo(float).eps


def _chance_of(outputs: Outputs, values: np.ndarray) -> np.ndarray:
    """The model's chance of each class in `values`, which is 0 for one that it does not know."""
    padded = np.pad(np.asarray(outputs.proba), ((0, 0), (0, 1)))
    return np.take_along_axis(padded, values.astype(int), axis=1)


def _log_loss(outputs: Outputs, values: np.ndarray) -> np.ndarray:
    return -np.log(_chance_of(outputs, values).clip(_TINY, 1 - _TINY))


def _brier(outputs: Outputs, values: np.ndarray) -> np.ndarray:
    proba = np.asarray(outputs.proba)
    distance = (proba**2).sum(axis=1, keepdims=True) - 2 * _chance_of(outputs, values) + 1
    return distance / 2 if proba.shape[1] == 2 else distance


def _absolute_error(outputs: Outputs, values: np.ndarray) -> np.ndarray:
    return np.abs(values - outputs.prediction[:, None])


def _squared_error(outputs: Outputs, values: np.ndarray) -> np.ndarray:
    return (values - outputs.prediction[:, None]) ** 2


def _relative_error(outputs: Outputs, values: np.ndarray) -> np.ndarray:
    return _absolute_error(outputs, values) / np.maximum(np.abs(values), _TINY)


CHANCE_LOSSES = {"neg_log_loss": _log_loss, "neg_brier_score": _brier}
QUANTITY_LOSSES = {
    "neg_mean_absolute_error": _absolute_error,
    "neg_mean_squared_error": _squared_error,
    "neg_root_mean_squared_error": _squared_error,
    "neg_mean_absolute_percentage_error": _relative_error,
}


class MeanLoss(Metric):
    """The negated mean of a loss, or of its root."""

    is_error = True
    bounds = (-np.inf, 0.0)

    def __init__(self, name: str, kind: str) -> None:
        self.name = name
        self.loss = (CHANCE_LOSSES | QUANTITY_LOSSES)[kind]
        self.needs = "proba" if kind in CHANCE_LOSSES else "prediction"
        self.is_root = kind == "neg_root_mean_squared_error"

    def linearise(
        self, outputs: Outputs, outcomes: Outcomes, weight: np.ndarray | None, values: np.ndarray
    ) -> tuple[float, np.ndarray]:
        losses = self.loss(outputs, outcomes.values)
        mean = float((outcomes.mass(weight) * losses).sum())
        influence = mean - (losses if values is outcomes.values else self.loss(outputs, values))
        if not self.is_root:
            return -mean, influence
        root = mean**0.5
        return -root, influence / max(2 * root, _TINY)


class RSquared(Metric):
    """The share of the labels' variance that the model explains."""

    bounds = (-np.inf, 1.0)

    def __init__(self, name: str) -> None:
        self.name = name

    def linearise(
        self, outputs: Outputs, outcomes: Outcomes, weight: np.ndarray | None, values: np.ndarray
    ) -> tuple[float, np.ndarray]:
        mass = outcomes.mass(weight)
        centre = (mass * outcomes.values).sum()
        variance = float((mass * (outcomes.values - centre) ** 2).sum())
        error = float((mass * _squared_error(outputs, outcomes.values)).sum())
        if variance <= (_TINY * centre) ** 2 * 100:
            return float(error == 0), np.zeros(values.shape)
        unexplained = error / variance
        influence = unexplained * (values - centre) ** 2 - _squared_error(outputs, values)
        return 1 - unexplained, influence / variance
