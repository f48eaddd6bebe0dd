"""A segment where a model got worse, and the rule that marks it off."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from driftsplit._tables.batch import Batch
from driftsplit._tables.partitions import partition
from driftsplit._tables.schema import Schema
from driftsplit._tables.table import Table
from driftsplit._typing import TableLike
from driftsplit.performance.result import NO_LABELS


def _with_slack(end: float) -> float:
    """A value such as 0.1 + 0.2, or 0.3 in single precision, counts as 0.3."""
    if np.isinf(end):
        return end
    return end + abs(end) * (1e-7 if end % 1 else 1e-14)


@dataclass(frozen=True)
class Range:
    """Numbers above `low` and up to `high`; or, with `is_gap`, the missing ones."""

    column: Hashable
    low: float = -np.inf
    high: float = np.inf
    is_gap: bool = False
    is_one_value: bool = False

    def holds(self, schema: Schema, batch: Batch) -> np.ndarray:
        """For each row."""
        values = batch.numbers[:, schema.numeric_names.index(self.column)]
        if self.is_gap:
            return np.isnan(values)
        is_above = (values > _with_slack(self.low)) | (self.low == -np.inf)
        return is_above & (values <= _with_slack(self.high))

    def __str__(self) -> str:
        if self.is_gap:
            return f"{self.column} is missing"
        low, high = (f"{end:.10g}" for end in (self.low, self.high))
        if self.is_one_value:
            return f"{self.column} = {high}"
        if self.low == -np.inf:
            return f"{self.column} is known" if self.high == np.inf else f"{self.column} <= {high}"
        return (
            f"{self.column} > {low}" if self.high == np.inf else f"{low} < {self.column} <= {high}"
        )


@dataclass(frozen=True)
class Among:
    """Some of a categorical column's codes."""

    column: Hashable
    codes: tuple[int, ...]
    words: str

    def holds(self, schema: Schema, batch: Batch) -> np.ndarray:
        """For each row."""
        return np.isin(batch.codes[:, schema.categorical_names.index(self.column)], self.codes)

    def __str__(self) -> str:
        return f"{self.column} {self.words}"


@dataclass(frozen=True, repr=False)
class Segment:
    """Rows on which a model does worse than it did on their like in the reference.

    Attributes
    ----------
    rule : str
        Up to three conditions, or "all rows".
    share : float
        Of the batch.
    loss : float
        The fall of the first metric on these rows.
    interval : (float, float)
        Aims to hold the loss nine times in ten. The search favours rows that were unlucky, so a
        loss that was only just found is overstated.
    source : {"labels", "some labels", "no labels"}
        With no labels, the loss is what we believe the damage to a column costs.
    metric : str
    damaged : column name or None
        The column that has changed in these rows, as a broken one would, if any has.
    """

    share: float
    loss: float
    interval: tuple[float, float]
    source: str
    metric: str
    damaged: Hashable
    conditions: tuple[Range | Among, ...]
    _schema: Schema = field(compare=False)

    @property
    def rule(self) -> str:
        return " and ".join(map(str, self.conditions)) or "all rows"

    def mask(self, X: TableLike) -> np.ndarray:
        """Mark the segment's rows in any table.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Whole or in parts. A frame needs only the rule's columns.

        Returns
        -------
        ndarray of bool of shape (n_rows,)
        """
        found = []
        for part in partition(X):
            batch = self._schema.read(Table.of(part.X, one_column=len(self._schema.names) == 1))
            holds = [condition.holds(self._schema, batch) for condition in self.conditions]
            found.append(np.all([np.ones(len(part), dtype=bool), *holds], axis=0))
        return np.concatenate(found)

    def __repr__(self) -> str:
        low, high = self.interval
        text = (
            f"{self.rule}: {self.share:.1%} of the rows, on which {self.metric} fell by "
            f"{self.loss:.3g} ({low:.3g} to {high:.3g})."
        )
        if self.damaged is not None:
            text += f" The column {self.damaged} has changed there."
        return text + " That is an estimate with no labels." * (self.source == NO_LABELS)
