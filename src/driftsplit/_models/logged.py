"""A model that lives elsewhere, and whose answers are columns of the table."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator

from driftsplit._models.outputs import Outputs, Target
from driftsplit._models.training_rows import refuse_if_flawless
from driftsplit._stats.ranks import auc
from driftsplit._tables.batch import Batch
from driftsplit._tables.labels import Labels, class_positions
from driftsplit._tables.numbers import read_numbers
from driftsplit._tables.table import Table

# Logs round their chances, so a row's may add up to a little more or less than one.
_ROUNDING = 0.05


class LoggedPredictions(BaseEstimator):
    """Names the columns that hold a model's answers. It stands wherever `estimator=` does.

    These columns are never features. The reference and every batch must have them.

    Parameters
    ----------
    prediction : column name, optional
        The predicted class or quantity. Without it, the class with the highest chance.
    proba : column name or dict, optional
        With two classes, the column with the chance of the positive one: the greater, as in
        scikit-learn. Otherwise a dict from each class to its column. One class may be left out.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from driftsplit import LoggedPredictions, PerformanceDetector
    >>> rng = np.random.default_rng(0)
    >>> log = pd.DataFrame({"score": rng.random(4000)})
    >>> log["paid"] = rng.random(4000) < log["score"]
    >>> detector = PerformanceDetector(estimator=LoggedPredictions(proba="score"))
    >>> detector.fit(log[:3000], "paid").detect(log[3000:], "paid").drift
    False
    """

    def __init__(
        self,
        prediction: Hashable = None,
        proba: Hashable | Mapping[Hashable, Hashable] = None,
    ) -> None:
        self.prediction = prediction
        self.proba = proba

    @property
    def columns(self) -> list[Hashable]:
        """Every column that is named."""
        if isinstance(self.proba, list):
            raise TypeError("proba is one column's name, or a dict from each class to its column.")
        chances = list(self.proba.values()) if isinstance(self.proba, Mapping) else [self.proba]
        return [name for name in (self.prediction, *chances) if name is not None]


@dataclass
class LoggedSource:
    """Reads the logged columns of a batch."""

    log: LoggedPredictions
    target: Target
    with_scores: bool
    seed: int

    def fit(
        self, reference: Batch, others: Batch, rival_errors: np.ndarray | None, cap: int
    ) -> tuple[Batch, Outputs]:
        """The log as it is, since nothing can be refitted."""
        self.fit_apart(reference, reference, others, rival_errors)
        rows = reference.sample(cap, self.seed)
        return rows, self.outputs(rows)

    def fit_apart(
        self, reference: Batch, taught: Batch, others: Batch, rival_errors: np.ndarray | None
    ) -> None:
        """Refuse a log that was plainly made on the model's training rows."""
        if others.y is not None and not reference.is_held_out:
            truth = self.target.truth(others.y)
            outputs = self._read(others)
            refuse_if_flawless(self.target, outputs, truth, rival_errors)
            if outputs.proba is not None and not isinstance(self.log.proba, Mapping):
                self._refuse_other_class(outputs.proba[:, 1], truth)

    def _refuse_other_class(self, chances: np.ndarray, truth: np.ndarray) -> None:
        if not (truth == 0).any() or not (truth == 1).any():
            return
        area, deviation = auc(chances[truth == 0], chances[truth == 1])
        if area < min(0.5 - 5 * deviation, 0.3):
            first, second = np.asarray(self.target.classes).tolist()
            raise ValueError(
                f"Column {self.log.proba!r} is read as the chance of {second!r}, but looks like "
                f"that of {first!r}. Say which: proba={{{first!r}: {self.log.proba!r}}}."
            )

    def outputs(self, batch: Batch) -> Outputs:
        """The answers that are wanted."""
        outputs = self._read(batch)
        return outputs if self.with_scores else Outputs(outputs.prediction)

    def _read(self, batch: Batch) -> Outputs:
        table = Table.of(batch.raw, one_column=True)
        check_logged_columns(self.log, table)
        classes = self.target.classes
        if classes is None:
            if self.log.proba is not None:
                raise ValueError("y is a quantity, so LoggedPredictions takes prediction alone.")
            return Outputs(_finite(table, [self.log.prediction])[:, 0].copy())
        proba = None if self.log.proba is None else self._chances(table, classes)
        if self.log.prediction is None and proba is not None:
            return Outputs(proba.argmax(axis=1), proba)
        predicted = Labels(table.column(self.log.prediction), allow_gaps=True)
        if not predicted.is_known.all():
            raise _gaps_error([self.log.prediction], np.count_nonzero(~predicted.is_known))
        positions = class_positions(predicted.distinct, classes)
        if predicted.is_continuous and (positions == len(classes)).any():
            raise ValueError(
                f"Column {self.log.prediction!r} holds numbers that are none of y's classes. If "
                "they are chances, name it as proba."
            )
        return Outputs(positions[predicted.codes], proba)

    def _chances(self, table: Table, classes: np.ndarray) -> np.ndarray:
        columns = self.log.proba
        if not isinstance(columns, Mapping):
            if len(classes) != 2:
                raise ValueError(
                    f"y has {len(classes)} classes, so proba must be a dict of class to column."
                )
            columns = {classes.tolist()[1]: columns}
        given = _finite(table, list(columns.values()))
        if given.min(initial=0) < -1e-6 or given.max(initial=0) > 1 + 1e-6:
            raise ValueError(
                f"The chances in {list(columns.values())} must lie between 0 and 1, and run "
                f"from {given.min():.3g} to {given.max():.3g}."
            )
        positions = class_positions(list(columns), classes)
        chances = np.zeros((len(given), len(classes) + 1))
        chances[:, positions] = given.clip(0, 1)
        left_out = np.setdiff1d(np.arange(len(classes)), positions)
        if len(left_out) > 1:
            raise ValueError(f"proba names no column for the classes {classes[left_out].tolist()}.")
        rest = 1 - given.sum(axis=1)
        if (rest < -_ROUNDING).any() or (not left_out.size and (rest > _ROUNDING).any()):
            raise ValueError(f"The chances in {list(columns.values())} do not add up to 1.")
        chances[:, left_out] = rest.clip(min=0)[:, None]
        return chances[:, :-1]


def check_logged_columns(log: LoggedPredictions, table: Table) -> None:
    """Refuse a table that lacks one of the columns."""
    if not log.columns:
        raise ValueError("LoggedPredictions needs prediction, proba or both.")
    missing = [name for name in log.columns if name not in table.names]
    if missing:
        raise ValueError(f"X is missing the columns that LoggedPredictions names: {missing}.")


def _finite(table: Table, names: list[Hashable]) -> np.ndarray:
    numbers = read_numbers(table, names)
    n_gaps = np.count_nonzero(~np.isfinite(numbers).all(axis=1))
    if n_gaps:
        raise _gaps_error(names, n_gaps)
    return numbers


def _gaps_error(names: list[Hashable], n_gaps: int | np.integer) -> ValueError:
    return ValueError(
        f"The logged answers in {names} are missing or infinite in {n_gaps} rows. Drop the rows "
        "that the model did not answer."
    )
