"""Drift of a known kind, put into a user's own table."""

from __future__ import annotations

from collections.abc import Hashable
from typing import cast

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_random_state

from driftsplit._models.encoding import Scale
from driftsplit._parameters import check_choice, check_share
from driftsplit._tables.schema import Schema
from driftsplit._tables.table import ArrayTable, FrameTable, PandasTable, Table, select_columns
from driftsplit._typing import Columns, Seed, TableLike
from driftsplit.datasets.timing import drifted_rows

_NUMERIC_KINDS = ("shift", "scale", "noise")


def inject_drift(
    X: TableLike,
    kind: str = "shift",
    *,
    columns: Columns = None,
    size: float = 1.0,
    pattern: str = "abrupt",
    start: float = 0.0,
    length: float = 0.25,
    random_state: Seed = None,
) -> TableLike:
    """A copy of a table, in the same container, with drift in some of its columns.

    Parameters
    ----------
    X : array, list of rows, data frame or Arrow table
    kind : {"shift", "scale", "noise", "missing", "stuck", "shuffle"}, default="shift"
        "shift" adds `size` deviations, "scale" multiplies the spread by 1 + `size`, and "noise"
        adds noise of `size` deviations. The others take any column, and hit a share `size` of
        the rows: they blank it, set it to its commonest value, or shuffle it.
    columns : names or positions, optional
        By default, every column that `kind` applies to.
    size : float, default=1.0
    pattern, start, length
        Which rows drift, as in `make_stream`. By default all do.
    random_state : int, RandomState or None

    Returns
    -------
    table of the shape of X

    Examples
    --------
    >>> inject_drift([[0.0, 0.0], [2.0, 2.0]], "shift", columns=[1], size=3).tolist()
    [[0.0, 3.0], [2.0, 5.0]]
    """
    check_choice(kind, "kind", (*_NUMERIC_KINDS, "missing", "stuck", "shuffle"))
    table, rng = Table.of(X), check_random_state(random_state)
    schema = Schema.learn(table)
    allowed = schema.numeric_names if kind in _NUMERIC_KINDS else schema.tested_names
    chosen = set(allowed) if columns is None else select_columns(table.names, columns, "columns")
    if unfit := chosen - set(allowed):
        raise ValueError(f"{kind!r} does not apply to {unfit}; it applies to {allowed}.")
    names = [name for name in allowed if name in chosen]
    is_hit = drifted_rows(table.n_rows, pattern, start, length, rng)
    if kind in _NUMERIC_KINDS:
        numbers = dict(zip(schema.numeric_names, schema.read(table).numbers.T, strict=True))
        moved = {name: _moved(numbers[name], kind, size, is_hit, rng) for name in names}
        return _with_numbers(table, moved)
    check_share(size, "size", "both")
    is_hit &= rng.uniform(size=table.n_rows) < size
    return _with_rows(table, {name: _source_rows(table, name, kind, is_hit, rng) for name in names})


def _moved(
    values: np.ndarray, kind: str, size: float, is_hit: np.ndarray, rng: np.random.RandomState
) -> np.ndarray:
    scale = Scale.learn(values[:, None])
    if kind == "scale":
        change = values - scale.centre
    else:
        change = scale.deviation * (rng.standard_normal(len(values)) if kind == "noise" else 1)
    return np.where(is_hit, values + size * change, values)


def _source_rows(
    table: Table, name: Hashable, kind: str, is_hit: np.ndarray, rng: np.random.RandomState
) -> np.ndarray:
    """For each row, the row whose value it takes, or -1 for none."""
    rows = np.arange(table.n_rows)
    if kind == "shuffle":
        rows[is_hit] = rng.permutation(rows[is_hit])
    elif kind == "stuck":
        codes = table.factorize(name)[0]
        rows[is_hit] = np.argmax(codes == np.bincount(codes[codes >= 0], minlength=1).argmax())
    else:
        rows[is_hit] = -1
    return rows


def _with_numbers(table: Table, columns: dict[Hashable, np.ndarray]) -> TableLike:
    if isinstance(table, ArrayTable):
        array = table.array.astype(np.result_type(table.array, np.float32))
        for name, values in columns.items():
            array[:, cast("int", name)] = values
        return array
    if isinstance(table, PandasTable):
        frame = table.frame.copy()
        for name, values in columns.items():
            frame[name] = values
        return frame
    old = cast("FrameTable", table).frame
    series = [
        nw.new_series(str(name), values, backend=old.implementation)
        for name, values in columns.items()
    ]
    return old.with_columns([column.fill_nan(None) for column in series]).to_native()


def _with_rows(table: Table, sources: dict[Hashable, np.ndarray]) -> TableLike:
    if isinstance(table, ArrayTable):
        is_number = table.array.dtype.kind in "fiu"
        array = table.array.astype(np.result_type(table.array, np.float32) if is_number else object)
        for name, rows in sources.items():
            array[:, cast("int", name)] = np.where(rows < 0, np.nan, table.column(name)[rows])
        return array
    if isinstance(table, PandasTable):
        copy = table.frame.copy()
        for name, rows in sources.items():
            copy[name] = copy[name].array.take(rows, allow_fill=True)
        return copy
    frame = cast("FrameTable", table).frame
    for source, rows in sources.items():
        name = str(source)
        frame = frame.with_columns(frame.get_column(name)[rows.clip(min=0)])
        if (rows < 0).any():
            is_kept = nw.new_series(name, rows >= 0, backend=frame.implementation)
            frame = frame.with_columns(nw.when(is_kept).then(frame.get_column(name)).alias(name))
    return frame.to_native()
