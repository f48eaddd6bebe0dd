"""One way to read rows, be they in memory, in chunks, behind a lazy query or on Dask."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe, is_into_series, is_polars_lazyframe

from driftsplit._tables.containers import count_rows
from driftsplit._tables.dask_partitions import DaskPartitions, is_dask, local_parts
from driftsplit._tables.grouping import By, add_by_key, summarise_part
from driftsplit._tables.rows import Rows
from driftsplit._typing import AddableT, ColumnLike, TableLike

#: The most rows that `fit` takes from a table that comes in parts.
SAMPLE_ROWS = 200_000
_CHUNK_ROWS = 100_000
# The steps of a polars plan after which two runs may give the rows in different orders.
_UNORDERED_STEP = re.compile(r"^\s*(\w+ JOIN|AGGREGATE|UNIQUE|SORT BY)\b", re.MULTILINE)


class Partitions(Protocol):
    """Rows, with their labels, that are read one part at a time."""

    #: Whether the rows can be read more than once.
    is_repeatable: bool

    def __iter__(self) -> Iterator[Rows]:
        """The parts in order."""

    def map(self, change: Callable[[Rows], Rows]) -> Partitions:
        """The parts as `change` leaves them."""

    def numbered(self) -> Partitions:
        """The same parts, in which each row knows its position in the whole."""

    def sample(self, n: int, seed: int) -> Rows:
        """An even sample of at most `n` rows in their order; or all, if they are in memory."""

    def summarise(
        self, summarise: Callable[[Rows], AddableT], by: By | None = None
    ) -> dict[Hashable, AddableT]:
        """The sum of `summarise` over the rows of each key of `by`, or under the key None."""


def partition(X: TableLike | Rows, **beside: ColumnLike | None) -> Partitions:
    """Any table, with labels and other values that are whole, in parts or columns of it."""
    if isinstance(X, Rows):
        return WholeTable(X)
    given = {argument: values for argument, values in beside.items() if values is not None}
    if is_dask(X):
        return DaskPartitions.of(X, {name: _gathered(one) for name, one in given.items()})
    read = _reader(X)
    if read is None:
        whole = {name: _gathered(values, dask_too=True) for name, values in given.items()}
        return WholeTable(Rows.of(X, whole))
    for argument, values in given.items():
        _refuse_unordered(X, argument, values)
    is_repeatable = not any(isinstance(source, Iterator) for source in (X, *given.values()))
    return Chunks(partial(_paired, read, given), is_repeatable)


def reference_rows(X: TableLike | Rows, **beside: ColumnLike | None) -> Rows:
    """The rows that a `fit` learns from."""
    return partition(X, **beside).sample(SAMPLE_ROWS, 0)


def comes_in_parts(X: object) -> bool:
    """Whether a table is not yet whole and in memory."""
    return _reader(X) is not None


@dataclass
class WholeTable:
    """A table in memory, which is its own only part."""

    rows: Rows
    is_repeatable: bool = True

    def __iter__(self) -> Iterator[Rows]:
        yield self.rows

    def map(self, change: Callable[[Rows], Rows]) -> WholeTable:
        return WholeTable(change(self.rows))

    def numbered(self) -> WholeTable:
        return WholeTable(self.rows.with_values(position=np.arange(len(self.rows))))

    def sample(self, n: int, seed: int) -> Rows:
        return self.rows

    def summarise(
        self, summarise: Callable[[Rows], AddableT], by: By | None = None
    ) -> dict[Hashable, AddableT]:
        return summarise_part(summarise, by, self.rows)


@dataclass
class Chunks:
    """Parts that this process reads one after another."""

    read: Callable[[], Iterable[Rows]]
    is_repeatable: bool

    def __iter__(self) -> Iterator[Rows]:
        return iter(self.read())

    def map(self, change: Callable[[Rows], Rows]) -> Chunks:
        return Chunks(lambda: map(change, self), self.is_repeatable)

    def numbered(self) -> Chunks:
        def read() -> Iterator[Rows]:
            start = 0
            for part in self:
                yield part.with_values(position=start + np.arange(len(part)))
                start += len(part)

        return Chunks(read, self.is_repeatable)

    def sample(self, n: int, seed: int) -> Rows:
        """Give every row a random key, and keep those with the lowest."""
        rng = np.random.default_rng(seed)
        kept: list[Rows] = []
        keys = np.empty(0)
        limit = 1.0
        n_seen = 0
        for part in self:
            drawn = rng.random(len(part))
            kept.append(part.take(np.flatnonzero(drawn < limit)))
            keys = np.append(keys, drawn[drawn < limit])
            n_seen += len(part)
            if len(keys) > 2 * n:
                lowest = np.sort(np.argsort(keys)[:n])
                kept = [Rows.join(kept).take(lowest)]
                keys = keys[lowest]
                limit = keys.max()
        if not n_seen:
            raise ValueError("X has no rows.")
        chosen = Rows.join(kept).take(np.sort(np.argsort(keys)[:n]))
        return replace(chosen, share=len(chosen) / n_seen)

    def summarise(
        self, summarise: Callable[[Rows], AddableT], by: By | None = None
    ) -> dict[Hashable, AddableT]:
        return add_by_key(summarise_part(summarise, by, part) for part in self)


def _reader(X: object) -> Callable[[], Iterable[TableLike]] | None:
    """What starts reading the parts in order, or None for a table that is whole."""
    if isinstance(X, np.ndarray | str):
        return None
    if isinstance(X, list | tuple):
        is_list_of_frames = len(X) > 0 and (is_into_dataframe(X[0]) or is_into_series(X[0]))
        return (lambda: X) if is_list_of_frames else None
    if isinstance(X, Iterator):
        return lambda: X
    if is_polars_lazyframe(X):
        return partial(X.collect_batches, chunk_size=_CHUNK_ROWS)
    # On the type, since a pandas frame would answer with a column of that name.
    to_batches = getattr(type(X), "to_batches", None)
    if to_batches and hasattr(type(X), "scanner"):
        readahead = {"batch_readahead": 2, "fragment_readahead": 1}
        return partial(to_batches, X, batch_size=_CHUNK_ROWS, **readahead)
    if to_batches and hasattr(type(X), "scan_batches"):
        return partial(to_batches, X)
    if is_dask(X):
        return partial(local_parts, X)
    return None


def _flat_parts(values: ColumnLike) -> Iterator[np.ndarray]:
    read = _reader(values)
    for part in [values] if read is None else read():
        array = np.asarray(part)
        yield array[:, 0] if array.shape[1:] == (1,) else array


def _gathered(values: ColumnLike, *, dask_too: bool = False) -> ColumnLike:
    if not comes_in_parts(values) or (is_dask(values) and not dask_too):
        return values
    return np.concatenate(list(_flat_parts(values)))


def _refuse_unordered(X: object, argument: str, values: ColumnLike) -> None:
    if isinstance(values, str) or not is_polars_lazyframe(X):
        return
    if _UNORDERED_STEP.search(X.explain(optimized=False)):
        raise ValueError(
            f"X is a query whose rows may come in any order, so {argument} cannot be paired with "
            f"them. Keep it as a column of the query, and pass that column's name as {argument}."
        )


class _Supply:
    """Values, whole or in parts of any sizes, handed out as the rows come."""

    def __init__(self, argument: str, values: ColumnLike) -> None:
        self.what = f"{argument} has {'labels' if argument == 'y' else 'values'}"
        self.parts = _flat_parts(values)
        self.waiting = np.empty(0)

    def take(self, n_rows: int) -> np.ndarray:
        while len(self.waiting) < n_rows:
            more = next(self.parts, None)
            if more is None:
                raise ValueError(f"X has more rows than {self.what}.")
            self.waiting = np.concatenate([self.waiting, more]) if len(self.waiting) else more
        taken = self.waiting[:n_rows]
        self.waiting = self.waiting[n_rows:]
        return taken

    def check_used_up(self) -> None:
        if len(self.waiting) or any(map(len, self.parts)):
            raise ValueError(f"X has fewer rows than {self.what}.")


def _paired(
    read: Callable[[], Iterable[TableLike]], given: Mapping[str, ColumnLike]
) -> Iterator[Rows]:
    supplies = {
        argument: _Supply(argument, values)
        for argument, values in given.items()
        if not isinstance(values, str)
    }
    for part in read():
        taken = {argument: supply.take(count_rows(part)) for argument, supply in supplies.items()}
        yield Rows.of(part, {**given, **taken})
    for supply in supplies.values():
        supply.check_used_up()
