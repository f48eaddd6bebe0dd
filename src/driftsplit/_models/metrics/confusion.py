"""Metrics of the confusion matrix: accuracy, precision, recall and F1."""

from __future__ import annotations

import numpy as np

from driftsplit._models.metrics.base import Metric, positive_class, ratio
from driftsplit._models.outputs import Outcomes, Outputs

# A class's score is its hits over a mix of its predicted and its actual rows. This is the part
# of the predicted ones.
_PREDICTED_PART = {"precision": 1.0, "recall": 0.0, "f1": 0.5}
CONFUSION_METRICS = {
    "accuracy": (0.0, "weighted"),
    "balanced_accuracy": (0.0, "present"),
    **{name: (part, "binary") for name, part in _PREDICTED_PART.items()},
    **{f"{name}_micro": (0.0, "weighted") for name in _PREDICTED_PART},
    **{f"{name}_macro": (part, "macro") for name, part in _PREDICTED_PART.items()},
    **{f"{name}_weighted": (part, "weighted") for name, part in _PREDICTED_PART.items()},
}


class ConfusionMetric(Metric):
    """A mean, over the classes, of their precision, recall or F1."""

    def __init__(self, name: str, kind: str, classes: np.ndarray) -> None:
        self.name = name
        self.part, self.average = CONFUSION_METRICS[kind]
        self.is_accuracy = (self.part, self.average) == CONFUSION_METRICS["accuracy"]
        # One more, for any class that the reference lacks.
        self.n_classes = len(classes) + 1
        self.positive = positive_class(kind, classes) if self.average == "binary" else 0

    def linearise(
        self, outputs: Outputs, outcomes: Outcomes, weight: np.ndarray | None, values: np.ndarray
    ) -> tuple[float, np.ndarray]:
        mass = outcomes.mass(weight)
        said = outputs.prediction.astype(int)
        right = (mass * (outcomes.values == said[:, None])).sum(axis=1)
        if self.is_accuracy:
            score = min(float(right.sum()), 1.0)
            return score, (values == said[:, None]) - score
        hits = np.bincount(said, right, self.n_classes)
        predicted = np.bincount(said, mass.sum(axis=1), self.n_classes)
        actual = np.bincount(outcomes.values.astype(int).ravel(), mass.ravel(), self.n_classes)
        mix = self.part * predicted + (1 - self.part) * actual
        scores = ratio(hits, mix)
        shares = self._class_weights(predicted, actual)
        score = float(shares @ scores)

        by_hit = ratio(shares, mix)
        by_predicted = -self.part * by_hit * scores
        by_actual = -(1 - self.part) * by_hit * scores
        if self.average == "weighted":
            by_actual += scores - score
        labels = values.astype(int)
        is_hit = labels == said[:, None]
        return score, is_hit * by_hit[labels] + by_predicted[said, None] + by_actual[labels]

    def _class_weights(self, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
        if self.average == "binary":
            return np.eye(self.n_classes)[self.positive]
        if self.average == "weighted":
            return actual
        counts = actual > 0 if self.average == "present" else actual + predicted > 0
        return counts / counts.sum()
