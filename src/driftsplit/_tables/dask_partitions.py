"""Rows that stay on Dask's workers. Only samples and summaries travel."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeGuard

import numpy as np

from driftsplit._extras import require
from driftsplit._tables.grouping import By, add_by_key, summarise_part
from driftsplit._tables.rows import Rows, check_count
from driftsplit._typing import AddableT, ColumnLike, TableLike
from driftsplit.summary import sample_positions

if TYPE_CHECKING:
    import pandas as pd
    from dask.array import Array
    from dask.dataframe import DataFrame
    from dask.delayed import Delayed

_SUMMARIES_ADDED_AT_ONCE = 4


def is_dask(X: object) -> TypeGuard[DataFrame | Array]:
    """Whether this is a Dask frame, series or array."""
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "to_delayed")


def _is_frame(X: object) -> bool:
    return is_dask(X) and hasattr(type(X), "map_partitions")


def _delayed_parts(X: DataFrame | Array) -> list[Delayed]:
    if _is_frame(X):
        return list(X.to_delayed())
    whole_rows = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
    return list(whole_rows.to_delayed().ravel())


def local_parts(X: DataFrame | Array) -> Iterator[TableLike]:
    """Fetch the partitions one at a time."""
    for part in _delayed_parts(X):
        yield part.compute()


def _on_workers(function: Callable[..., object]) -> Callable[..., Delayed]:
    """A delayed function that is sent once, with all it holds, rather than with every call."""
    delayed = require("dask").delayed
    return partial(delayed(operator.call), delayed([function], traverse=False)[0])


def _with_column(X: pd.DataFrame, values: pd.Series, name: str) -> pd.DataFrame:
    if len(values) != len(X):
        raise ValueError(f"A part of X has {len(X)} rows, but {len(values)} labels or values.")
    column = values.iloc[:, 0] if values.ndim == 2 else values
    return X.assign(**{name: column.array})


def _number_from(start: int, part: Rows) -> Rows:
    return part.with_values(position=start + np.arange(len(part)))


@dataclass
class DaskPartitions:
    """Each partition as delayed `Rows`."""

    parts: list[Delayed]
    is_repeatable: bool = True

    @classmethod
    def of(cls, X: DataFrame | Array, given: Mapping[str, ColumnLike]) -> DaskPartitions:
        """Pair each partition with its values, which are Dask's, whole or columns of `X`."""
        dask = require("dask")
        given = dict(given)
        for argument, values in given.items():
            if _is_frame(X) and X.ndim == 2 and is_dask(values) and _is_frame(values):
                # Two queries, each optimised alone, may cut and order their rows differently.
                _check_partition_counts(argument, X.npartitions, values.npartitions)
                name = f"__driftsplit_{argument}__"
                X = require("dask.dataframe").map_partitions(
                    _with_column, X, values, name, align_dataframes=False, enforce_metadata=False
                )
                given[argument] = name
        tables = _delayed_parts(X)
        beside: list[dict[str, object]] = [{} for _ in tables]
        for argument, values in given.items():
            for own, piece in zip(beside, _pieces(argument, values, tables), strict=True):
                own[argument] = piece
        return cls(list(map(dask.delayed(Rows.of), tables, beside)))

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *_lengths(self.parts)])

    def __iter__(self) -> Iterator[Rows]:
        for part in self.parts:
            yield part.compute()

    def map(self, change: Callable[[Rows], Rows]) -> DaskPartitions:
        return DaskPartitions(list(map(_on_workers(change), self.parts)))

    def numbered(self) -> DaskPartitions:
        number = require("dask").delayed(_number_from)
        return DaskPartitions(list(map(number, self._starts.tolist(), self.parts)))

    def sample(self, n: int, seed: int) -> Rows:
        """Count the rows, then fetch only those that are drawn."""
        dask = require("dask")
        starts = self._starts
        chosen = sample_positions(starts[-1], n, seed)
        by_part = np.split(chosen, chosen.searchsorted(starts[1:-1]))
        taken = [
            dask.delayed(Rows.take)(part, rows - start)
            for part, rows, start in zip(self.parts, by_part, starts, strict=False)
        ]
        return replace(Rows.join(dask.compute(*taken)), share=len(chosen) / max(starts[-1], 1))

    def summarise(
        self, summarise: Callable[[Rows], AddableT], by: By | None = None
    ) -> dict[Hashable, AddableT]:
        """Summarise each partition where it lies, and add the summaries up in a tree."""
        add = require("dask").delayed(add_by_key)
        sums = list(map(_on_workers(partial(summarise_part, summarise, by)), self.parts))
        step = _SUMMARIES_ADDED_AT_ONCE
        while len(sums) > 1:
            sums = [add(sums[first : first + step]) for first in range(0, len(sums), step)]
        return sums[0].compute()


def _lengths(parts: list[Delayed]) -> tuple[int, ...]:
    dask = require("dask")
    return dask.compute(*map(dask.delayed(len), parts))


def _check_partition_counts(argument: str, n_parts: int, n_pieces: int) -> None:
    if n_parts != n_pieces:
        raise ValueError(f"X has {n_parts} partitions, but {argument} has {n_pieces}.")


def _pieces(argument: str, values: ColumnLike, tables: list[Delayed]) -> list[object]:
    """The values that belong to each partition."""
    if isinstance(values, str):
        return [values] * len(tables)
    if is_dask(values):
        pieces = _delayed_parts(values)
        _check_partition_counts(argument, len(tables), len(pieces))
        return list(pieces)
    ends = np.cumsum(_lengths(tables))
    check_count(ends[-1], argument, values)
    return list(np.split(np.asarray(values), ends[:-1]))
