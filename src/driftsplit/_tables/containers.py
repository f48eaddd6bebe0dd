"""Counting, picking and joining rows in any container, be it a table or not."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar, cast

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import (
    get_pandas,
    get_pyarrow,
    is_into_dataframe,
    is_into_series,
    is_pandas_dataframe,
    is_pandas_series,
    is_pyarrow_table,
)
from narwhals.stable.v2.typing import IntoDataFrame
from scipy import sparse

from driftsplit._typing import Backend, TableLike

if TYPE_CHECKING:
    import pyarrow as pa

_Container = TypeVar("_Container")


def as_array(X: object) -> np.ndarray:
    """An array in which numbers stay numbers, and masked cells are None."""
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.array(None), X.data)
    array = np.asarray(X)
    # NumPy turns a list of numbers and text into text throughout.
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        return np.asarray(X, dtype=object)
    return array


def plain_container(X: TableLike) -> TableLike:
    """The same rows, in a container that can be measured and cut."""
    if isinstance(X, np.ndarray | list):
        return X
    arrow = get_pyarrow()
    if arrow is not None and isinstance(X, arrow.RecordBatch):
        X = arrow.table(X)
    if is_pyarrow_table(X):
        return _with_plain_arrow_types(X)
    if hasattr(X, "__array__") and not hasattr(X, "__len__"):
        return np.asarray(X)
    return X


def _with_plain_arrow_types(table: pa.Table) -> pa.Table:
    """Arrow can neither hash nor pick the rows of run-end columns and narrow decimals."""
    arrow = get_pyarrow()
    for position, field in enumerate(table.schema):
        if arrow.types.is_run_end_encoded(field.type):
            column = import_module("pyarrow.compute").run_end_decode(table.column(position))
        elif arrow.types.is_decimal(field.type) and field.type.bit_width < 128:
            column = table.column(position).cast(arrow.decimal128(38, field.type.scale))
        else:
            continue
        table = table.set_column(position, field.name, column)
    return table


def count_rows(X: object) -> int:
    """The length of any container of rows, sparse matrices included."""
    if hasattr(X, "shape"):
        return int(X.shape[0])
    return len(cast("Sequence[object]", X))


def flatten_images(X: TableLike) -> TableLike:
    """One row an image, for an array or a list of them. Anything else is left as it is."""
    if isinstance(X, list | tuple) and len(X) and getattr(X[0], "ndim", 0) > 1:
        X = np.stack(X)
    if getattr(X, "ndim", 0) <= 2:
        return X
    images = np.asarray(X)
    return images.reshape(len(images), np.prod(images.shape[1:]))


def take_rows(X: _Container, rows: np.ndarray | slice) -> _Container:
    """Rows by position, in the caller's own container."""
    taken: object
    if X is None:
        taken = None
    elif is_pandas_dataframe(X) or is_pandas_series(X):
        taken = X.iloc[rows]
    elif isinstance(X, list | tuple) and isinstance(rows, slice):
        taken = X[rows]
    elif isinstance(X, list | tuple):
        taken = [X[row] for row in np.asarray(rows)]
    elif is_into_dataframe(X) or is_into_series(X):
        taken = nw.from_native(X, allow_series=True)[rows].to_native()
    elif sparse.issparse(X):
        taken = sparse.csr_matrix(X)[rows]
    else:
        taken = np.asanyarray(X)[rows]
    return cast("_Container", taken)


def join_tables(tables: Sequence[TableLike]) -> TableLike:
    """Chunks, end to end. A reader guesses types chunk by chunk, so theirs may differ."""
    first = tables[0]
    if len(tables) == 1:
        return first
    if is_pandas_dataframe(first):
        return _join_pandas(tables, list(first.columns))
    if is_pandas_series(first):
        return get_pandas().concat(tables)
    if is_into_dataframe(first):
        frames = [nw.from_native(cast("IntoDataFrame", table)) for table in tables]
        casts = _common_types(frames)
        aligned = [frame.select(frames[0].columns).with_columns(casts) for frame in frames]
        return nw.concat(aligned).to_native()
    if isinstance(first, list):
        return [row for table in tables for row in cast("list[object]", table)]
    if sparse.issparse(first):
        return sparse.vstack(tables)
    return np.concatenate([np.asarray(table) for table in tables])


def _join_pandas(tables: Sequence[TableLike], names: list[Hashable]) -> TableLike:
    pandas = get_pandas()
    frames = [pandas.DataFrame(table) for table in tables]
    joined = pandas.concat([frame[names] for frame in frames])
    for name in names:
        # pandas drops the categorical type when the chunks list different levels.
        is_categorical = any(frame[name].dtype == "category" for frame in frames)
        if is_categorical and joined[name].dtype != "category":
            joined[name] = joined[name].astype("category")
    return joined


def _common_types(frames: list[nw.DataFrame[IntoDataFrame]]) -> list[nw.Expr]:
    casts = []
    schemas = [frame.schema for frame in frames]
    for name, first in schemas[0].items():
        if all(schema[name] == first for schema in schemas):
            continue
        filled = [frame[name].dtype for frame in frames if frame[name].null_count() < len(frame)]
        widest = [dtype for dtype in (nw.String(), nw.Float64()) if dtype in filled]
        if any(dtype in (nw.Enum, nw.Categorical) for dtype in filled):
            widest = [nw.String()]
        casts.append(nw.col(name).cast([*widest, *filled, first][0]))
    return casts


def make_frame(
    columns: Mapping[str, Sequence[object] | np.ndarray], backend: Backend | None
) -> IntoDataFrame:
    """A data frame of the given library, or of the first that is installed."""
    libraries: tuple[Backend, ...] = ("pandas", "polars", "pyarrow")
    chosen = backend or next((name for name in libraries if find_spec(name)), None)
    if chosen is None:
        raise ImportError("A table needs pandas, polars or pyarrow. to_dict() needs none of them.")
    return nw.from_dict(columns, backend=chosen).to_native()
