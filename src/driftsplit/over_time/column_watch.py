"""What became of each column, whichever detectors judge it: its PSI, its faults and its shape."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from driftsplit._stats.counts import LevelTables, level_counts
from driftsplit._tables.batch import Batch
from driftsplit._tables.profile import ColumnProfile
from driftsplit._tables.rows import Rows
from driftsplit._tables.schema import Schema
from driftsplit._tables.span import Span
from driftsplit._tables.table import Table
from driftsplit._tables.vectors import owner
from driftsplit.base import BaseDriftDetector
from driftsplit.compose import gauge
from driftsplit.compose.gauge import Gauge, column_values
from driftsplit.compose.ordinary_limits import FOLDS, Limits, stretches, windows_of
from driftsplit.detectors.psi import bin_counts, bin_edges, psi_indices
from driftsplit.summary import NO_ROWS, RowSample, Summary, commonest, every_nth

_FAULTS = [gauge.MEASURES.index(name) for name in gauge.FAULTS]
_ROWS_DRAWN = 2000


@dataclass
class ColumnWatch:
    """The reference's columns, as the innermost of a fitted `detector` reads them.

    Attributes
    ----------
    sample : ndarray
        Some of the reference's `column_values`, to draw.
    latest : Summary
        Of the latest window.
    """

    detector: BaseDriftDetector
    schema: Schema
    edges: list[np.ndarray]
    counts: tuple[np.ndarray, ...]
    gauge: Gauge
    limits: Limits
    sample: np.ndarray
    latest: Summary = NO_ROWS

    @classmethod
    def learn(
        cls, detector: BaseDriftDetector, reference: Rows, sizes: list[int], limits: Limits | None
    ) -> ColumnWatch:
        """From rows in time order, for windows of these sizes, unless there are `limits`."""
        table = _table(detector, reference)
        schema = detector.unwrap().schema_.with_vectors_in_brief(table)
        batch = schema.read(table)
        values, edges = column_values(schema, batch), bin_edges(batch.numbers)
        known = Gauge.learn(schema, values, reference)
        if limits is None:
            limits = _fault_limits(schema, known, values, np.array(sizes), reference.share)
        sample = values[every_nth(len(values), _ROWS_DRAWN)].copy()
        return cls(detector, schema, edges, _counts(schema, edges, batch), known, limits, sample)

    def summarise(self, rows: Rows) -> Summary:
        """Counts for the indices, and a sample for the rest."""
        batch = replace(self.schema.read(_table(self.detector, rows)), raw=np.empty((len(rows), 0)))
        values = column_values(self.schema, batch.sample(gauge.WINDOW_ROWS, 0))
        sample = RowSample(values, len(batch), gauge.WINDOW_ROWS, 0)
        unseen = {name: commonest(counts) for name, counts in batch.unseen.items()}
        counts = _counts(self.schema, self.edges, batch)
        return Summary((sample, Span.in_time(rows), *counts), len(batch), unseen)

    def psi(self, summary: Summary) -> dict[Hashable, float]:
        """As `PSIDetector` has it."""
        names = self.schema.tested_names
        tables = LevelTables.of(
            names, self.counts, summary.value[2:], summary, np.ones(len(names)), len(self.edges)
        )
        indices = self.schema.by_column(psi_indices(tables)[0]).tolist()
        return dict(zip(self.schema.column_names, indices, strict=True))

    def faults(self, summary: Summary) -> dict[Hashable, str]:
        """The columns that show more of a fault than windows of the reference do."""
        sample, span = summary.value[:2]
        moves = _fault_moves(self.schema, self.gauge, sample.rows, self.gauge.pace.usual_rows(span))
        ratios = moves / self.limits.at(summary.n_rows)
        return {
            name: gauge.fault_name(column)
            for name, column in zip(self.schema.column_names, ratios.T, strict=True)
            if column.max() > 1
        }

    def profile(self, name: Hashable, summary: Summary) -> ColumnProfile:
        """A column's distribution then and now. A vector's is that of its first part."""
        j = list(map(owner, self.schema.tested_names)).index(name)
        old, new = self.sample[:, j], summary.value[0].rows[:, j]
        if j < len(self.edges):
            return ColumnProfile.of_numbers(name, old, new)
        column = self.schema.categorical[j - len(self.edges)]
        old, new = (np.nan_to_num(one, nan=column.missing_code).astype(int) for one in (old, new))
        return ColumnProfile.of_levels(column, old, new, summary.unseen.get(name, Counter()))


def _table(detector: BaseDriftDetector, rows: Rows) -> Table:
    return Table.of(
        detector._innermost_rows(rows).X, one_column=len(detector.unwrap().schema_.names) == 1
    )


def _fault_moves(schema: Schema, known: Gauge, values: np.ndarray, n_rows: float) -> np.ndarray:
    return gauge.by_column(schema, known.read(values, n_rows))[_FAULTS]


def _counts(schema: Schema, edges: list[np.ndarray], batch: Batch) -> tuple[np.ndarray, ...]:
    return *bin_counts(edges, batch.numbers), *level_counts(schema, batch)


def _fault_limits(
    schema: Schema, known: Gauge, values: np.ndarray, sizes: np.ndarray, share: float
) -> Limits:
    sizes = np.unique((sizes * share).clip(1, len(values) // FOLDS).astype(int))
    moves = []
    for size in sizes:
        windows = [
            one for stretch, _ in stretches(len(values)) for one in windows_of(stretch, size)
        ]
        step = every_nth(size, gauge.WINDOW_ROWS)
        found = [_fault_moves(schema, known, values[one][step], size / share) for one in windows]
        moves.append(np.array(found))
    least = np.array([gauge.LEAST_MOVES[name] for name in gauge.FAULTS])
    return Limits.learn(np.round(sizes / share), moves, least, np.ones(len(least), bool), 0.05)
