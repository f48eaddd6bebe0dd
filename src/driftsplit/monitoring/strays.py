"""Gaps and values of a kind that the reference lacks.

A rank test's effect cannot tell these from a column's ordinary swings, which can be as large.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftsplit.core.encoding import Scale
from driftsplit.core.schema import Batch, Schema
from driftsplit.core.shares import share_pvalues
from driftsplit.core.table import Table

KINDS = ("missing", "out of range", "far out of range")
# In deviations. A wandering column can leave its range, but not by this much.
_FAR_REACH = 15.0
_LEAST_SHARE = 0.05
_LEVEL = 0.001


@dataclass
class Strays:
    """The numeric columns' scale, and the reference's own counts, of shape (n_kinds, n_columns)."""

    schema: Schema
    scale: Scale
    counts: np.ndarray
    n_rows: int

    @classmethod
    def learn(cls, schema: Schema, X: Any) -> Strays:
        reference = schema.read(Table(X))
        strays = cls(schema, Scale.learn(reference.numbers), np.empty(0), len(reference))
        strays.counts = strays._count(reference)
        return strays

    def count(self, X: Any) -> np.ndarray:
        return self._count(self.schema.read(Table(X, one_column=len(self.schema.names) == 1)))

    def _count(self, batch: Batch) -> np.ndarray:
        numbers, levels = self.scale.standardise(batch.numbers), self.schema.categorical
        is_unseen = batch.codes == [column.unseen_code for column in levels]
        marks = (
            (np.isnan(numbers), batch.codes == [column.missing_code for column in levels]),
            (self.scale.is_far(numbers), is_unseen),
            (self.scale.is_far(numbers, _FAR_REACH), is_unseen),
        )
        return np.array([np.hstack(pair).sum(axis=0) for pair in marks])

    def effects(self, counts: np.ndarray, n_rows: int) -> dict[tuple[Any, str], float]:
        """For each column and kind, the change in its share if that is clear, and otherwise 0."""
        changes = np.abs(counts / n_rows - self.counts / self.n_rows)
        is_clear = changes >= _LEAST_SHARE
        pvalues = share_pvalues(self.counts[is_clear], self.n_rows, counts[is_clear], n_rows)
        is_clear[is_clear] = pvalues < _LEVEL
        keys = [(name, kind) for kind in KINDS for name in self.schema.tested_names]
        return dict(zip(keys, (changes * is_clear).ravel().tolist(), strict=True))
