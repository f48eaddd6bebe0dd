"""The marks of a broken source: gaps, one value over and over, and values far out of range.

A rank test's effect cannot tell these from a column's ordinary swings, which can be as large.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from driftsplit._models.encoding import Scale
from driftsplit._stats.proportions import share_pvalues
from driftsplit._tables.batch import Batch
from driftsplit._tables.schema import Schema
from driftsplit._tables.table import Table
from driftsplit._typing import TableLike

KINDS = ("missing", "out of range", "stuck")
# In deviations. A wandering column can leave its range, but not by this much.
_REACH = 10.0
# For each kind, the least change that counts. A sound but coarse sensor also repeats itself.
_LEAST_CHANGES = np.array([[0.1], [0.1], [0.5]])
_LEAST_COMMON_SHARE = 0.005
_LEVEL = 0.001


@dataclass(frozen=True, eq=False)
class Tally:
    """Arrays of shape (2, n_columns) that add, unlike a column's commonest value.

    Attributes
    ----------
    marked : ndarray
        The number of gaps, and of values out of range.
    ends, at_ends : ndarray
        Each numeric column's negated least and its greatest value, and the rows that hold them.
    """

    marked: np.ndarray
    ends: np.ndarray
    at_ends: np.ndarray

    def __add__(self, other: Tally) -> Tally:
        ends = np.fmax(self.ends, other.ends)
        at_ends = self.at_ends * (self.ends == ends) + other.at_ends * (other.ends == ends)
        return Tally(self.marked + other.marked, ends, at_ends)


def _tally(schema: Schema, scale: Scale, batch: Batch) -> Tally:
    numbers, levels = batch.numbers, schema.categorical
    marks = (
        (np.isnan(numbers), batch.codes == [column.missing_code for column in levels]),
        (
            scale.is_far(scale.standardise(numbers), _REACH),
            batch.codes == [column.unseen_code for column in levels],
        ),
    )
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    at_ends = np.array([(numbers == end).sum(axis=0) for end in (low, high)])
    marked = np.array([np.hstack(pair).sum(axis=0) for pair in marks])
    return Tally(marked, np.array([-low, high]), at_ends)


@dataclass
class FeedFaults:
    """The reference's own marks, and the counts of each numeric column's common values."""

    schema: Schema
    scale: Scale
    marked: np.ndarray
    common: list[dict[float, int]]
    n_rows: int

    @classmethod
    def learn(cls, schema: Schema, X: TableLike) -> FeedFaults:
        """From the reference."""
        reference = schema.read(Table.of(X, one_column=len(schema.names) == 1))
        common = []
        for column in reference.numbers.T:
            values, counts = np.unique(column, return_counts=True)
            is_common = counts > _LEAST_COMMON_SHARE * len(column)
            common.append(
                dict(zip(values[is_common].tolist(), counts[is_common].tolist(), strict=True))
            )
        scale = Scale.learn(reference.numbers)
        return cls(schema, scale, _tally(schema, scale, reference).marked, common, len(reference))

    def tally(self, X: TableLike) -> Tally:
        """The marks of some rows."""
        batch = self.schema.read(Table.of(X, one_column=len(self.schema.names) == 1))
        return _tally(self.schema, self.scale, batch)

    def changes(
        self, tally: Tally, n_rows: int, *, clear_only: bool
    ) -> dict[tuple[Hashable, str], float]:
        """For each column and kind, the change in its share of the rows."""
        values = (tally.ends * [[-1], [1]]).tolist()
        usual = np.array(
            [[c.get(v, 0) for c, v in zip(self.common, end, strict=True)] for end in values], int
        )
        rises = tally.at_ends / n_rows - usual / self.n_rows
        worse_end = rises.argmax(axis=0), np.arange(len(self.common))
        stuck = np.array([usual[worse_end], tally.at_ends[worse_end]]) * (rises[worse_end] > 0)
        stuck = np.pad(stuck, ((0, 0), (0, len(self.schema.categorical))))
        old, new = np.vstack([self.marked, stuck[0]]), np.vstack([tally.marked, stuck[1]])
        changes = np.abs(new / n_rows - old / self.n_rows)
        if clear_only:
            is_significant = share_pvalues(old, self.n_rows, new, n_rows) < _LEVEL
            changes *= is_significant & (changes >= _LEAST_CHANGES)
        keys = [(name, kind) for kind in KINDS for name in self.schema.tested_names]
        found = zip(keys, changes.ravel().tolist(), strict=True)
        return {key: change for key, change in found if change or not clear_only}
