"""The one number a row that river's detectors watch. It is NaN where a row has none."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

import numpy as np

from driftsplit._models.outputs import Outputs, Target
from driftsplit._models.sources import OutputSource
from driftsplit._tables.batch import Batch
from driftsplit._tables.numbers import read_numbers
from driftsplit._tables.rows import Rows
from driftsplit._tables.table import Table
from driftsplit._typing import Model
from driftsplit.detectors._watching import ModelDetector
from driftsplit.detectors.student_teacher import StudentTeacherDetector

_REFERENCE_ROWS = 10_000


@dataclass
class ProxySignal:
    """The user's own numbers."""

    width = 1

    def values(self, rows: Rows) -> np.ndarray:
        """The signal of each row."""
        table = Table.of(rows.X, one_column=True)
        if len(table.names) != 1:
            raise ValueError(f"A signal is one number a row, got {len(table.names)} columns.")
        return read_numbers(table, table.names)[:, 0]


@dataclass
class DisagreementSignal:
    """How far the students are from the teacher."""

    detector: StudentTeacherDetector

    @property
    def width(self) -> int:
        return self.detector.n_features_in_

    def values(self, rows: Rows) -> np.ndarray:
        """The signal of each row."""
        return self.detector.disagreement(rows.X)


@dataclass
class ErrorSignal:
    """A model's wrong classes, or its absolute errors."""

    source: OutputSource
    width: int | None

    @classmethod
    def learn(cls, estimator: Model, reference: Rows) -> tuple[ErrorSignal, np.ndarray]:
        """The signal, and its values on the reference as if the model had never seen that."""
        fitted = _ReferenceErrors(estimator).fit(reference)
        fitted._check_ready()
        return cls(cast("OutputSource", fitted.source_), fitted.n_features_in_), fitted.errors_

    def values(self, rows: Rows) -> np.ndarray:
        """The signal of each row."""
        if rows.y is None or not len(rows):
            return np.full(len(rows), np.nan)
        truth = self.source.target.truth(rows.y, allow_gaps=True)
        no_columns = np.empty((len(rows), 0))
        prediction = self.source.outputs(Batch(no_columns, no_columns, {}, rows.X)).prediction
        return _errors(self.source.target, prediction, truth)


def _errors(target: Target, prediction: np.ndarray, truth: np.ndarray) -> np.ndarray:
    errors = np.abs(prediction - truth)
    return errors if target.classes is None else np.sign(errors)


class _ReferenceErrors(ModelDetector):
    """Gets a model ready as any detector does, and keeps nothing but its errors."""

    random_state = 0
    n_jobs = None
    min_reference_size = 20
    _works_without_columns = True

    def __init__(self, estimator: Model) -> None:
        self.estimator = estimator

    def _fit(self, reference: Batch) -> None:
        rows, outputs = self._fit_source(reference, _REFERENCE_ROWS)
        truth = self.target_.truth(rows.y)
        self.errors_ = _errors(self.target_, cast("Outputs", outputs).prediction, truth)
