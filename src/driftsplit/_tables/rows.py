"""Rows in the caller's own container, with what belongs to each of them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from driftsplit._tables.containers import count_rows, join_tables, plain_container, take_rows
from driftsplit._tables.labels import Labels
from driftsplit._tables.numbers import read_numbers
from driftsplit._tables.table import Table
from driftsplit._typing import ColumnLike, TableLike

#: For each argument with one value a row, what its values are called.
_CALLED = {"y": "labels", "sample_weight": "weights", "groups": "group labels"}


def check_count(n_rows: int, argument: str, values: ColumnLike) -> None:
    """Values that belong to rows come one a row."""
    n_values = count_rows(values)
    if n_values != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {argument} has {n_values} {_CALLED[argument]}.")


@dataclass(frozen=True)
class Rows:
    """A table in memory, with its labels, weights and groups.

    Attributes
    ----------
    beside : dict
        "y", "sample_weight" and "groups", as far as they were given, and "position" once the
        rows have been numbered. Each has one value a row.
    not_features : dict
        Columns that only a model may see, such as the time, each with the reason.
    share : float
        The share of a larger table that these rows were drawn from.
    is_calibrated : bool
        Whether the caller allows for rows that are alike, so that a detector need not.
    is_held_out : bool
        Whether the user's model is known not to have been trained on them.
    scarce : Rows or None
        Beside a sample, a denser one of the segments that it has few rows of.
    """

    X: TableLike
    beside: Mapping[str, ColumnLike] = field(default_factory=dict)
    not_features: Mapping[Hashable, str] = field(default_factory=dict)
    share: float = 1.0
    is_calibrated: bool = False
    is_held_out: bool = False
    scarce: Rows | None = None

    @classmethod
    def of(cls, X: TableLike, given: Mapping[str, ColumnLike]) -> Rows:
        """Pair rows with values, or with columns of their own that `given` names."""
        X = plain_container(X)
        beside = {}
        named = {argument: name for argument, name in given.items() if isinstance(name, str)}
        if named:
            table = Table.of(X)
            for argument, name in named.items():
                if name not in table.names:
                    raise ValueError(
                        f"{argument} names {name!r}, but the columns are {table.names}."
                    )
                beside[argument] = table.column(name)
            X = table.without(named.values())
        for argument in given.keys() - named.keys():
            beside[argument] = plain_container(given[argument])
            if not hasattr(beside[argument], "__len__"):
                raise TypeError(f"{argument} is one value a row, or the name of a column of X.")
            check_count(count_rows(X), argument, beside[argument])
            if pandas_index(beside[argument]) is not None:
                check_order(pandas_index(X), argument, beside[argument])
        return cls(X, beside)

    def __len__(self) -> int:
        return count_rows(self.X)

    @property
    def y(self) -> ColumnLike | None:
        return self.beside.get("y")

    @property
    def positions(self) -> np.ndarray:
        """Each row's place in the whole table."""
        return np.asarray(self.beside["position"])

    @property
    def weight(self) -> np.ndarray | None:
        """The sample weights, checked."""
        if "sample_weight" not in self.beside:
            return None
        table = Table.of(self.beside["sample_weight"], one_column=True)
        if len(table.names) != 1:
            raise ValueError("sample_weight must be one number a row.")
        weight = read_numbers(table, table.names)[:, 0].copy()
        if not (np.isfinite(weight) & (weight >= 0)).all():
            raise ValueError("sample_weight must be finite and not negative, with no gaps.")
        return weight

    def with_values(self, **values: ColumnLike) -> Rows:
        """The same rows, with more or other values beside them."""
        return replace(self, beside={**self.beside, **values})

    def take(self, rows: np.ndarray | slice) -> Rows:
        """The rows at these positions."""
        beside = {argument: take_rows(values, rows) for argument, values in self.beside.items()}
        return replace(self, X=take_rows(self.X, rows), beside=beside)

    def labelled(self) -> Rows:
        """The rows that have a label, or all if none was given."""
        if self.y is None:
            return self
        is_known = Labels(self.y, allow_gaps=True).is_known
        return self if is_known.all() else self.take(np.flatnonzero(is_known))

    @staticmethod
    def join(parts: Sequence[Rows]) -> Rows:
        """Parts, end to end."""
        parts = [part for part in parts if len(part)] or parts[:1]
        beside = {
            argument: np.concatenate([np.asarray(part.beside[argument]) for part in parts])
            for argument in parts[0].beside
        }
        return replace(parts[0], X=join_tables([part.X for part in parts]), beside=beside)


def pandas_index(values: object) -> np.ndarray | None:
    """The index of a pandas frame or series."""
    index = getattr(values, "index", None)
    return index.to_numpy() if index is not None and hasattr(index, "to_numpy") else None


def check_order(own: np.ndarray | None, argument: str, values: ColumnLike) -> None:
    """Rows pair by position. With the same pandas index in another order, that may not be meant."""
    other = pandas_index(values)
    if own is None or other is None:
        return
    if own.dtype.kind == "U":
        other = np.array(list(map(str, other)))
    if np.array_equal(own, other):
        return
    names = set(own.tolist())
    if len(names) == len(own) and names == set(other.tolist()):
        raise ValueError(
            f"{argument} has its rows' index in another order. Put it in their order with .loc to "
            "pair them by index, or use .to_numpy() to pair them by position."
        )
