"""The one number a row that river's detectors watch. It is NaN where a row has none."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftsplit.core.columns import parse_numbers
from driftsplit.core.labels import known_positions
from driftsplit.core.model import predicted_classes
from driftsplit.core.rows import count_rows
from driftsplit.core.table import Table
from driftsplit.detectors.student_teacher import StudentTeacherDetector


def _one_column(values: Any) -> tuple[Table, Any]:
    table = Table(values, one_column=True)
    if len(table.names) != 1:
        raise ValueError(f"A signal is one number a row, got {len(table.names)} columns.")
    return table, table.names[0]


@dataclass
class ProxySignal:
    """The user's own numbers."""

    width = 1

    def values(self, X: Any, y: Any) -> np.ndarray:
        return parse_numbers(*_one_column(X))


@dataclass
class DisagreementSignal:
    """How far the students are from the teacher."""

    detector: StudentTeacherDetector

    @property
    def width(self) -> int:
        return self.detector.n_features_in_

    def values(self, X: Any, y: Any) -> np.ndarray:
        return self.detector.disagreement(X)


@dataclass
class ErrorSignal:
    """A model's wrong classes, or without `classes` its absolute errors."""

    model: Any
    classes: np.ndarray | None

    @property
    def width(self) -> int | None:
        return getattr(self.model, "n_features_in_", None)

    def values(self, X: Any, y: Any) -> np.ndarray:
        if y is None:
            return np.full(count_rows(X), np.nan)
        table, name = _one_column(y)
        if self.classes is None:
            return np.abs(np.ravel(self.model.predict(X)) - parse_numbers(table, name))
        codes, distinct = table.factorize(name)
        truth = np.append(known_positions(distinct, self.classes), -1)[codes]
        return np.where(truth < 0, np.nan, predicted_classes(self.model, X, self.classes) != truth)
