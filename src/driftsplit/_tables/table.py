"""One view of the containers that users pass: arrays, lists, data frames and Arrow tables."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, cast

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import (
    is_into_dataframe,
    is_into_series,
    is_pandas_dataframe,
    is_pandas_series,
    is_pyarrow_table,
)
from narwhals.stable.v2.typing import IntoDataFrame
from scipy import sparse

from driftsplit._tables.containers import as_array, plain_container
from driftsplit._tables.factorize import (
    Factors,
    factorize_array,
    factorize_items,
    factorize_pandas,
    factorize_series,
    is_missing,
)
from driftsplit._typing import ColumnLike, Columns, TableLike

if TYPE_CHECKING:
    import pandas as pd
    from narwhals.dtypes import DType

#: The kinds of `Table.storage` that can be read as numbers without a look at each value.
STORED_NUMBERS = ("number", "float32")
_USE_A_TRANSFORMER = "Wrap the detector: TransformedDetector(transformer, detector)."
_SERVED_ROWS = 8
_STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_STORAGE_OF_PANDAS_TYPE: dict[str, str] = {}


class Table:
    """Named columns, each readable as numbers or as codes into its distinct values.

    Attributes
    ----------
    names : list
        The columns' names, or for an array their positions.
    is_named : bool
        Whether the container is a data frame or series.
    is_flat : bool
        Whether it is one column with no second axis.
    """

    names: list[Hashable]
    n_rows: int
    is_named: bool
    is_flat: bool

    @staticmethod
    def of(X: TableLike | ColumnLike, *, one_column: bool = False) -> Table:
        """The view of a container. A 1-D array is refused, unless it is `one_column`."""
        if sparse.issparse(X):
            raise TypeError(
                f"X is a sparse matrix, not a table. {_USE_A_TRANSFORMER} Or, in a pipeline, "
                "give the encoder sparse_output=False."
            )
        if isinstance(X, np.ndarray | list):
            return ArrayTable(X, one_column)
        X = plain_container(X)
        if is_pandas_dataframe(X):
            return PandasTable(X, is_flat=False)
        if is_pandas_series(X):
            return PandasTable(X.to_frame(), is_flat=True)
        if is_into_dataframe(X):
            _refuse_duplicates(getattr(X, "column_names", ()))
            return FrameTable(nw.from_native(X, eager_only=True), is_flat=False)
        if is_into_series(X):
            return FrameTable(nw.from_native(X, series_only=True).to_frame(), is_flat=True)
        return ArrayTable(X, one_column)

    @property
    def storage(self) -> dict[Hashable, str]:
        """How each column is stored: float32, number, category, date or other."""
        raise NotImplementedError

    @property
    def index_names(self) -> list[Hashable]:
        """The columns that are a pandas index, stored along with the data."""
        return [name for name in self.names if _STORED_INDEX.fullmatch(str(name))]

    def native(self, names: Sequence[Hashable]) -> TableLike:
        """The caller's own container, cut down to these columns in this order."""
        raise NotImplementedError

    def column(self, name: Hashable) -> ColumnLike:
        """One column, in the caller's own library."""
        raise NotImplementedError

    def numbers(self, names: Sequence[Hashable]) -> np.ndarray:
        """Columns that are stored as numbers, as float64 with NaN for missing. May be a view."""
        raise NotImplementedError

    def factorize(self, name: Hashable) -> Factors:
        """A column as codes into its distinct values, with -1 for missing."""
        raise NotImplementedError

    def without(self, names: Iterable[Hashable]) -> TableLike:
        """The caller's own container, less these columns."""
        dropped = set(names)
        return self.native([name for name in self.names if name not in dropped])


class ArrayTable(Table):
    """An array or a list of rows."""

    def __init__(self, X: object, one_column: bool) -> None:
        array = as_array(X)
        _check_array(array, type(X).__name__, one_column)
        self.is_named = False
        self.is_flat = array.ndim == 1
        self.array = array[:, None] if self.is_flat else array
        self.n_rows = len(array)
        self.names = list(range(self.array.shape[1]))

    @cached_property
    def storage(self) -> dict[Hashable, str]:
        if self.array.dtype == np.float32:
            return dict.fromkeys(self.names, "float32")
        kinds = {"f": "number", "i": "number", "u": "number", "b": "category", "M": "date"}
        return dict.fromkeys(self.names, kinds.get(self.array.dtype.kind, "other"))

    def native(self, names: Sequence[Hashable]) -> np.ndarray:
        if names == self.names:
            return self.array
        return self.array[:, np.array(names, dtype=int)]

    def column(self, name: Hashable) -> np.ndarray:
        return self.array[:, cast("int", name)]

    def numbers(self, names: Sequence[Hashable]) -> np.ndarray:
        return self.native(names).astype(float, copy=False)

    def factorize(self, name: Hashable) -> Factors:
        return factorize_array(self.column(name))


class PandasTable(Table):
    """A pandas frame. narwhals takes only text as names, and is too slow for one served row."""

    def __init__(self, frame: pd.DataFrame, *, is_flat: bool) -> None:
        self.frame = frame
        self.is_named = True
        self.is_flat = is_flat
        self.n_rows = len(frame)
        self.names = frame.columns.tolist()
        if not frame.columns.is_unique:
            _refuse_duplicates(self.names)

    @cached_property
    def storage(self) -> dict[Hashable, str]:
        storage = {}
        for name, dtype in zip(self.names, self.frame.dtypes.tolist(), strict=True):
            key = dtype.str if isinstance(dtype, np.dtype) else dtype.name
            if key not in _STORAGE_OF_PANDAS_TYPE:
                column = nw.from_native(self.frame[name].rename("column"), series_only=True)
                _STORAGE_OF_PANDAS_TYPE[key] = _storage_of(column.dtype)
            storage[name] = _STORAGE_OF_PANDAS_TYPE[key]
        return storage

    @cached_property
    def _served(self) -> dict[Hashable, list[Hashable]]:
        """A row or two as Python values, since pandas is slow to hand out each column."""
        columns = self.frame.to_numpy(dtype=object).T.tolist()
        return dict(zip(self.names, columns, strict=True))

    def native(self, names: Sequence[Hashable]) -> pd.DataFrame:
        if names == self.names:
            return self.frame
        position = {name: j for j, name in enumerate(self.names)}
        return self.frame.take([position[name] for name in names], axis=1)

    def column(self, name: Hashable) -> pd.Series:
        return self.frame[name]

    def numbers(self, names: Sequence[Hashable]) -> np.ndarray:
        if self.n_rows > _SERVED_ROWS or names == self.names:
            return self.native(names).to_numpy(dtype=float, na_value=np.nan)
        cells = [value for name in names for value in self._served[name]]
        known = [np.nan if is_missing(value) else value for value in cells]
        return np.array(known, dtype=float).reshape(len(names), self.n_rows).T

    def factorize(self, name: Hashable) -> Factors:
        if self.n_rows <= _SERVED_ROWS:
            return factorize_items(self._served[name])
        return factorize_pandas(self.frame[name])


class FrameTable(Table):
    """A polars frame or an Arrow table."""

    def __init__(self, frame: nw.DataFrame[IntoDataFrame], *, is_flat: bool) -> None:
        self.frame = frame
        self.is_named = True
        self.is_flat = is_flat
        self.n_rows = len(frame)
        self.names = list(frame.columns)

    @cached_property
    def _dtypes(self) -> dict[Hashable, DType]:
        return dict(zip(self.names, self.frame.schema.dtypes(), strict=True))

    @cached_property
    def storage(self) -> dict[Hashable, str]:
        return {name: _storage_of(dtype) for name, dtype in self._dtypes.items()}

    @property
    def index_names(self) -> list[Hashable]:
        native = self.frame.to_native()
        if is_pyarrow_table(native) and native.schema.pandas_metadata:
            stored = native.schema.pandas_metadata["index_columns"]
            return [name for name in self.names if name in stored]
        return super().index_names

    def _select(self, names: Sequence[Hashable]) -> nw.DataFrame[IntoDataFrame]:
        if names == self.names:
            return self.frame
        return self.frame[:, [str(name) for name in names]]

    def native(self, names: Sequence[Hashable]) -> IntoDataFrame:
        return self._select(names).to_native()

    def column(self, name: Hashable) -> ColumnLike:
        return self.frame.get_column(str(name)).to_native()

    def numbers(self, names: Sequence[Hashable]) -> np.ndarray:
        frame = self._select(names)
        # NumPy has no integers this wide.
        kinds = nw.Int128, nw.UInt128
        wide = [str(name) for name in names if isinstance(self._dtypes[name], kinds)]
        if wide:
            frame = frame.with_columns(frame.get_column(name).cast(nw.Float64) for name in wide)
        return frame.to_numpy().astype(float, copy=False)

    def factorize(self, name: Hashable) -> Factors:
        return factorize_series(self.frame.get_column(str(name)))


def select_columns(names: list[Hashable], chosen: Columns, parameter: str) -> set[Hashable]:
    """Resolve one name, several names or positions, or a boolean mask."""
    if chosen is None:
        return set()
    known = set(names)
    is_one_name = isinstance(chosen, str) or (isinstance(chosen, tuple) and chosen in known)
    items: list[Hashable]
    if isinstance(chosen, Iterable) and not is_one_name:
        items = list(chosen)
    else:
        items = [cast("Hashable", chosen)]
    if len(items) == len(names) and all(isinstance(item, bool | np.bool_) for item in items):
        return {name for name, item in zip(names, items, strict=True) if item}
    selected = set()
    for item in items:
        if item in known:
            selected.add(item)
        elif isinstance(item, int | np.integer) and -len(names) <= item < len(names):
            selected.add(names[item])
        else:
            raise ValueError(f"{parameter} names {item!r}, but the columns are {names}.")
    return selected


def _refuse_duplicates(names: Iterable[Hashable]) -> None:
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"X has duplicated columns: {repeated}.")


def _check_array(array: np.ndarray, container: str, one_column: bool) -> None:
    if array.ndim == 0:
        raise TypeError(
            f"X is a {container}. Pass an array, a list of rows, a data frame, or an iterator "
            "of those."
        )
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if array.ndim > 2:
        raise ValueError(f"X has shape {array.shape}, like a stack of images. {_USE_A_TRANSFORMER}")
    if array.ndim == 1 and not one_column and array.size:
        raise ValueError(
            "Expected a 2D table, got a 1D array. Reshape your data with X.reshape(-1, 1) if it "
            "is one column, or X.reshape(1, -1) if it is one row. For raw text, use "
            "TransformedDetector."
        )


def _storage_of(dtype: DType) -> str:
    if isinstance(dtype, nw.Float32):
        return "float32"
    if dtype.is_float() or dtype.is_integer():
        return "number"
    if dtype in (nw.Categorical, nw.Enum, nw.Boolean):
        return "category"
    if dtype in (nw.Datetime, nw.Date):
        return "date"
    return "other"
