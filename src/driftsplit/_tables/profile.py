"""One column's shape in the reference and in a batch, small enough to keep and draw."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from driftsplit._tables.levels import Levels
from driftsplit._tables.schema import Schema
from driftsplit._tables.table import Table
from driftsplit._typing import TableLike

_BINS = 30
_LEVELS = 10


@dataclass(frozen=True)
class ColumnProfile:
    """Shares of the rows: in each bin between `edges`, or else in each of `levels`.

    The end bins also hold what lies beyond them. `missing` has the two missing shares.
    """

    name: Hashable
    reference: tuple[float, ...]
    batch: tuple[float, ...]
    missing: tuple[float, float]
    edges: tuple[float, ...] = ()
    levels: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, reference: TableLike, batch: TableLike, name: Hashable, is_categorical: bool = False
    ) -> ColumnProfile:
        """From two tables that hold the column."""
        tables = Table.of(reference), Table.of(batch)
        if name not in tables[0].names:
            raise ValueError(f"There is no column {name!r}; the columns are {tables[0].names}.")
        others = [other for other in tables[0].names if other != name]
        schema = Schema.learn(tables[0], others, [name] if is_categorical else None)
        if schema.vectors:
            raise ValueError(f"Column {name!r} holds vectors, which have no one distribution.")
        if name in schema.skipped:
            raise ValueError(f"Column {name!r} has no distribution: {schema.skipped[name]}.")
        old, new = map(schema.read, tables)
        if schema.numeric:
            return cls.of_numbers(name, old.numbers[:, 0], new.numbers[:, 0])
        unseen = new.unseen.get(name, Counter())
        return cls.of_levels(schema.categorical[0], old.codes[:, 0], new.codes[:, 0], unseen)

    @classmethod
    def of_levels(
        cls, column: Levels, old: np.ndarray, new: np.ndarray, unseen: Counter[str]
    ) -> ColumnProfile:
        """From a column's codes. `unseen` shares out the rows whose level is new."""
        before, after = (np.bincount(codes, minlength=column.n_codes) for codes in (old, new))
        new_counts = np.array([*unseen.values()]) * after[-2] / max(unseen.total(), 1)
        counts = (
            np.append(before[:-2], [0] * len(unseen)),
            np.append(after[:-2], new_counts),
        )
        shares = np.array(counts, dtype=float) / [[len(old)], [len(new)]]
        order = np.argsort(-shares.max(axis=0), kind="stable")
        names = [*column.levels, *unseen]
        levels, shown = [names[i] for i in order[:_LEVELS]], shares[:, order[:_LEVELS]]
        rest = len(order[_LEVELS:])
        if rest:
            levels.append(f"({rest:,} others)")
            shown = np.column_stack([shown, shares[:, order[_LEVELS:]].sum(axis=1)])
        missing = float(before[-1] / len(old)), float(after[-1] / len(new))
        return cls(
            column.name, tuple(shown[0].tolist()), tuple(shown[1].tolist()), missing, (), (*levels,)
        )

    @classmethod
    def of_numbers(cls, name: Hashable, old: np.ndarray, new: np.ndarray) -> ColumnProfile:
        """From a column's values."""
        finite = [known for values in (old, new) if (known := values[np.isfinite(values)]).size]
        ends = [np.quantile(known, [0.01, 0.99], method="nearest") for known in finite]
        ends = ends or [np.zeros(2)]
        low, high = float(np.min(ends)), float(np.max(ends))
        if all((known % 1 == 0).all() for known in finite):
            # Bins of whole width, or some would hold more whole numbers than others.
            width = np.ceil((high - low + 1) / _BINS)
            edges = low - 0.5 + width * np.arange(np.ceil((high - low + 1) / width) + 1)
        else:
            edges = np.histogram_bin_edges([low, high], _BINS)
        before, after = (
            tuple((np.histogram(v[~np.isnan(v)].clip(low, high), edges)[0] / len(v)).tolist())
            for v in (old, new)
        )
        missing = float(np.isnan(old).mean()), float(np.isnan(new).mean())
        return cls(name, before, after, missing, tuple(edges.tolist()))
