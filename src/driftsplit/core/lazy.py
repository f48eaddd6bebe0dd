"""Tables that come in parts: iterators, polars LazyFrames, Arrow data sets and Dask collections."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series, is_polars_lazyframe

from driftsplit.core.extras import require
from driftsplit.core.rows import check_label_count, count_rows, take_rows
from driftsplit.core.summary import NO_ROWS, Summary, sample_positions
from driftsplit.core.table import Table

#: The most rows that `fit` takes from a table that comes in parts.
SAMPLE_ROWS = 200_000
_CHUNK_ROWS = 100_000
_SUMMARIES_ADDED_AT_ONCE = 4


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "to_delayed")


def _reader(X: Any) -> Callable[[], Iterable[Any]] | None:
    """What starts reading the parts in order, or None for a table that is whole."""
    if isinstance(X, np.ndarray):
        return None
    is_list_of_frames = (
        isinstance(X, list | tuple) and X and (is_into_dataframe(X[0]) or is_into_series(X[0]))
    )
    if isinstance(X, Iterator) or is_list_of_frames:
        return lambda: X
    if is_polars_lazyframe(X):
        return partial(X.collect_batches, chunk_size=_CHUNK_ROWS)
    if hasattr(type(X), "scanner"):
        return partial(
            X.to_batches, batch_size=_CHUNK_ROWS, batch_readahead=2, fragment_readahead=1
        )
    if hasattr(type(X), "scan_batches"):
        return X.to_batches
    return (lambda: (part.compute() for part in _partitions(X))) if is_dask(X) else None


def is_lazy(X: Any) -> bool:
    return _reader(X) is not None


def _parts(X: Any) -> Iterator[Any]:
    """The parts in order. A whole table is its only part."""
    read = _reader(X)
    return iter([X] if read is None else read())


def _partitions(X: Any) -> list[Any]:
    if hasattr(type(X), "rechunk"):
        return list(X.rechunk(dict.fromkeys(range(1, X.ndim), -1)).to_delayed().ravel())
    return X.to_delayed()


def chunks(X: Any, y: Any) -> Iterator[tuple[Any, Any]]:
    """Pairs of rows and labels. The labels may be whole, or in parts of any sizes."""
    if not is_lazy(X):
        yield X, y
        return
    supply = _parts(y)
    waiting, labels = np.empty(0), None
    for rows in _parts(X):
        if y is not None:
            while len(waiting) < count_rows(rows):
                if (more := next(supply, None)) is None:
                    raise ValueError("X has more rows than y has labels.")
                waiting = np.append(waiting, more) if len(waiting) else np.ravel(np.asarray(more))
            labels, waiting = np.split(waiting, [count_rows(rows)])
        yield rows, labels
    if y is not None and (len(waiting) or any(map(count_rows, supply))):
        raise ValueError("y has more labels than X has rows.")


def whole_labels(y: Any) -> np.ndarray:
    return np.concatenate([np.ravel(np.asarray(part)) for part in _parts(y)])


def dask_chunks(X: Any, y: Any) -> list[tuple[Any, Any]]:
    """As `chunks`, but not yet computed."""
    parts = _partitions(X)
    if y is None:
        return [(part, None) for part in parts]
    if is_dask(y):
        if len(labels := _partitions(y)) != len(parts):
            raise ValueError(f"X has {len(parts)} partitions, but y has {len(labels)}.")
        return list(zip(parts, labels, strict=True))
    ends = np.cumsum(_lengths(parts))
    check_label_count(ends[-1], y)
    return list(zip(parts, np.split(np.asarray(y), ends[:-1]), strict=True))


def _lengths(parts: list[Any]) -> tuple[int, ...]:
    dask = require("dask")
    return dask.compute(*map(dask.delayed(len), parts))


def on_workers(function: Callable[..., Any]) -> Callable[..., Any]:
    """A delayed function that is sent once, with all it holds, rather than with every call."""
    delayed = require("dask").delayed
    return partial(delayed(operator.call), delayed([function], traverse=False)[0])


def summarise_on_workers(summarise: Callable[[Any, Any], Summary], X: Any, y: Any) -> Summary:
    """Summarise each Dask partition where it lies, and add the summaries up in a tree."""
    delayed, step = require("dask").delayed, _SUMMARIES_ADDED_AT_ONCE
    remote = on_workers(summarise)
    sums = [remote(*chunk) for chunk in dask_chunks(X, y)]
    while len(sums) > 1:
        sums = [delayed(sum)(sums[i : i + step], NO_ROWS) for i in range(0, len(sums), step)]
    return sums[0].compute()


@dataclass
class Sample:
    """Rows in memory, in their original order, and the share of all rows that they are."""

    X: Any
    y: Any
    share: float = 1.0


def in_memory(X: Any, y: Any) -> Sample:
    """A whole table as it is; of one in parts, an even sample of at most `SAMPLE_ROWS` rows."""
    if isinstance(X, Sample):
        return X
    if is_dask(X):
        return sample_partitions(dask_chunks(X, y))
    return _sample_stream(chunks(X, y)) if is_lazy(X) else Sample(X, y)


def sample_partitions(pairs: list[tuple[Any, Any]]) -> Sample:
    """Count the rows of Dask chunks, then fetch only those that are drawn."""
    dask, starts = require("dask"), [0, *accumulate(_lengths([rows for rows, _ in pairs]))]
    chosen = sample_positions(starts[-1], SAMPLE_ROWS, 0)
    positions = np.split(chosen, chosen.searchsorted(starts[1:-1]))
    taken = [
        dask.delayed(take_pair)(*pair, rows - start)
        for pair, rows, start in zip(pairs, positions, starts, strict=False)
    ]
    return Sample(*join(list(dask.compute(*taken))), len(chosen) / max(starts[-1], 1))


def _sample_stream(pairs: Iterator[tuple[Any, Any]]) -> Sample:
    """Give every row a random key, and keep those with the lowest."""
    rng, limit, n_seen, n_kept = np.random.default_rng(0), 1.0, 0, 0
    kept: list[tuple[Any, Any]] = []
    keys: list[np.ndarray] = []

    def lowest() -> tuple[tuple[Any, Any], np.ndarray]:
        rows = np.sort(np.argsort(found := np.concatenate(keys))[:SAMPLE_ROWS])
        return take_pair(*join(kept), rows), found[rows]

    for pair in pairs:
        drawn = rng.random(count_rows(pair[0]))
        kept.append(take_pair(*pair, np.flatnonzero(drawn < limit)))
        keys.append(drawn[drawn < limit])
        n_seen, n_kept = n_seen + len(drawn), n_kept + len(keys[-1])
        if n_kept > 2 * SAMPLE_ROWS:
            pair, found = lowest()
            kept, keys, limit, n_kept = [pair], [found], found.max(), len(found)
    if not n_seen:
        raise ValueError("X has no rows.")
    return Sample(*lowest()[0], min(SAMPLE_ROWS / n_seen, 1))


def take_pair(X: Any, y: Any, rows: np.ndarray) -> tuple[Any, Any]:
    """A chunk's rows and labels at these positions."""
    if y is not None and count_rows(y) != count_rows(X):
        raise ValueError(f"A part of X has {count_rows(X)} rows, but y's has {count_rows(y)}.")
    if hasattr(type(X), "schema"):
        table = Table(X)  # Turns an Arrow batch into a table, which can be joined.
        X = table.native(table.names)
    return take_rows(X, rows), None if y is None else np.asarray(y)[rows]


def _casts(frames: list[Any]) -> list[Any]:
    """A reader guesses types chunk by chunk, so a column's may differ between the frames."""
    casts, schemas = [], [frame.schema for frame in frames]
    for name, first in schemas[0].items():
        if any(schema[name] != first for schema in schemas):
            filled = [f[name].dtype for f in frames if f[name].null_count() < len(f)] or [first]
            widest = [dtype for dtype in (nw.String, nw.Float64) if dtype in filled]
            casts.append(nw.col(name).cast([*widest, *filled][0]))
    return casts


def join(pairs: list[tuple[Any, Any]]) -> tuple[Any, Any]:
    """Chunks, end to end."""
    tables, labels = zip(*([pair for pair in pairs if len(pair[0])] or pairs[:1]), strict=True)
    if is_into_dataframe(tables[0]):
        frames = [nw.from_native(table) for table in tables]
        # pandas finds the common types by itself.
        casts = [] if frames[0].implementation.is_pandas_like() else _casts(frames)
        X = nw.concat([f.select(frames[0].columns).with_columns(casts) for f in frames]).to_native()
    elif isinstance(tables[0], list):
        X = [row for table in tables for row in table]
    else:
        X = np.concatenate(tables)
    return X, None if labels[0] is None else np.concatenate(labels)
