"""One view of the containers that users pass: arrays, lists, data frames and Arrow tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series
from scipy import sparse

_USE_A_TRANSFORMER = "Wrap the detector: TransformedDetector(transformer, detector)."
# Up to about here, a Python dict codes a column faster than a frame library starts to.
_FEW_ROWS = 4000
_SERVED_ROWS = 8
_STORAGE_OF_TYPE: dict[Any, str] = {}


def is_missing(value: Any) -> bool:
    """Whether a Python value is None, NaN, NaT or pandas' NA."""
    # Only missing values differ from themselves; NA answers NA, which is not a bool.
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def _as_frame(X: Any) -> nw.DataFrame[Any] | None:
    if isinstance(X, np.ndarray | list):
        return None
    if is_into_dataframe(X):
        names: Any = getattr(X, "column_names", ())
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"X has duplicated columns: {repeated}.")
        try:
            return nw.from_native(X, eager_only=True)
        except nw.exceptions.DuplicateError as error:
            raise ValueError(f"X has duplicated columns. {error}") from None
    if is_into_series(X):
        return nw.from_native(X, series_only=True).to_frame()
    if hasattr(type(X), "schema") and hasattr(X, "__arrow_c_stream__"):
        return nw.from_arrow(X, backend="pyarrow")
    return None


def as_array(X: Any) -> np.ndarray:
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.array(None), X.data)
    array = np.asarray(X)
    # NumPy turns a list of numbers and text into text throughout.
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        return np.asarray(X, dtype=object)
    return array


def count_rows(X: Any) -> int:
    """The length of any container of rows, sparse matrices included."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def check_label_count(n_rows: int, y: Any) -> None:
    """Labels, if there are any, come one a row."""
    if y is not None and count_rows(y) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {count_rows(y)} labels.")


def flatten_images(X: Any) -> Any:
    """One row an image, for an array or a list of them. Anything else is left as it is."""
    if isinstance(X, list | tuple) and len(X) and getattr(X[0], "ndim", 0) > 1:
        X = np.stack(X)
    return np.reshape(X, (len(X), np.prod(X.shape[1:]))) if getattr(X, "ndim", 0) > 2 else X


def take_rows(X: Any, rows: np.ndarray | slice) -> Any:
    """Rows by position, in the caller's own container."""
    if X is None:
        return None
    if is_into_dataframe(X) or is_into_series(X):
        return nw.from_native(X, allow_series=True)[rows].to_native()
    if isinstance(X, list | tuple):
        return X[rows] if isinstance(rows, slice) else [X[row] for row in rows]
    return X.tocsr()[rows] if sparse.issparse(X) else np.asanyarray(X)[rows]


class Table:
    """Named columns, each readable as numbers or as codes into its distinct values."""

    def __init__(self, X: Any, *, one_column: bool = False) -> None:
        if sparse.issparse(X):
            raise TypeError(f"X is a sparse matrix, not a table. {_USE_A_TRANSFORMER}")
        self.frame = _as_frame(X)
        if self.frame is None:
            self.array = _checked(as_array(X), type(X).__name__, one_column)
            self.n_rows, width = self.array.shape
            self.names: list[Any] = list(range(width))
        else:
            self.n_rows, self.names = len(self.frame), list(self.frame.columns)
            self._is_pandas = self.frame.implementation.is_pandas_like()

    def native(self, names: Sequence[Any]) -> Any:
        """The caller's own container, cut down to these columns in this order."""
        if self.frame is None:
            return self.array if names == self.names else self.array[:, list(names)]
        return (self.frame if names == self.names else self.frame.select(names)).to_native()

    @cached_property
    def storage(self) -> dict[Any, str]:
        """How each column is stored: float32, number, category, date or other."""
        if self.frame is not None and self._is_pandas:
            # narwhals takes far longer to translate a type than pandas takes to name it.
            dtypes = self.frame.to_native().dtypes.tolist()
            types = [dtype.str if isinstance(dtype, np.dtype) else dtype.name for dtype in dtypes]
            examples = dict(zip(types, self.names, strict=True))
            for key in examples.keys() - _STORAGE_OF_TYPE.keys():
                _STORAGE_OF_TYPE[key] = _frame_storage(self.frame.get_column(examples[key]).dtype)
            return dict(zip(self.names, map(_STORAGE_OF_TYPE.__getitem__, types), strict=True))
        if self.frame is not None:
            return {name: _frame_storage(dtype) for name, dtype in self.frame.schema.items()}
        kinds = {"f": "number", "i": "number", "u": "number", "b": "category", "M": "date"}
        is_single = self.array.dtype == np.float32
        kind = "float32" if is_single else kinds.get(self.array.dtype.kind, "other")
        return dict.fromkeys(self.names, kind)

    @cached_property
    def _objects(self) -> dict[Any, list[Any]] | None:
        """A served row or two as Python values, since pandas is slow to hand out each column."""
        if self.frame is None or not self._is_pandas or self.n_rows > _SERVED_ROWS:
            return None
        columns = self.frame.to_native().to_numpy(dtype=object).T.tolist()
        return dict(zip(self.names, columns, strict=True))

    def numbers(self, names: Sequence[Any]) -> np.ndarray:
        """Columns that are stored as numbers, as float64 with NaN for missing. May be a view."""
        if self._objects is not None and names != self.names:
            columns = [self._objects[name] for name in names]
            return np.array([[np.nan if is_missing(v) else v for v in c] for c in columns], float).T
        native = self.native(names)
        if self.frame is None:
            return native.astype(float, copy=False)
        if self._is_pandas:
            return native.to_numpy(dtype=float, na_value=np.nan)
        return nw.from_native(native).to_numpy().astype(float, copy=False)

    def factorize(self, name: Any) -> tuple[np.ndarray, list[Any]]:
        """A column as codes into its distinct values, with -1 for missing."""
        if self.frame is None:
            return _factorize_array(self.array[:, name])
        if self._objects is not None:
            return _factorize_items(self._objects[name])
        if self._is_pandas:
            # narwhals cannot hash object columns of mixed type.
            codes, distinct = self.frame.to_native()[name].array.factorize()
            return _without_missing(codes, distinct.tolist())
        column = self.frame.get_column(name)
        if column.dtype.is_nested():
            raise TypeError(f"Column {name!r} holds nested values.")
        if (
            len(column) <= _FEW_ROWS
            or column.dtype == nw.Object
            or column.null_count() == len(column)
        ):
            return _factorize_items(column.to_list())
        if column.dtype in (nw.Categorical, nw.Enum):
            column = column.cast(nw.String)
        distinct = column.unique().drop_nulls().to_list()
        if column.dtype == nw.String and column.implementation.is_polars():
            coded = nw.from_native(
                column.cast(nw.Enum(distinct)).to_native().to_physical(), series_only=True
            )
        else:
            coded = column.replace_strict(distinct, range(len(distinct)), return_dtype=nw.Int64)
        return _without_missing(coded.cast(nw.Int64).fill_null(-1).to_numpy(), distinct)


def _checked(array: np.ndarray, container: str, one_column: bool) -> np.ndarray:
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
    return array[:, None] if array.ndim == 1 else array


def _frame_storage(dtype: Any) -> str:
    if dtype == nw.Float32:
        return "float32"
    if dtype.is_integer() or dtype.is_float():
        return "number"
    if dtype in (nw.Categorical, nw.Enum, nw.Boolean):
        return "category"
    return "date" if dtype in (nw.Datetime, nw.Date) else "other"


def _factorize_array(values: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    if values.dtype.kind in "fiub":
        distinct, codes = np.unique(values, return_inverse=True)
        return _without_missing(codes, distinct.tolist())
    return _factorize_items(
        (values.astype("m8[us]") if values.dtype.kind == "m" else values).tolist()
    )


def _factorize_items(items: list[Any]) -> tuple[np.ndarray, list[Any]]:
    code_of = {item: code for code, item in enumerate(dict.fromkeys(items))}
    codes = np.fromiter(map(code_of.__getitem__, items), np.intp, len(items))
    return _without_missing(codes, list(code_of))


def _without_missing(codes: np.ndarray, distinct: list[Any]) -> tuple[np.ndarray, list[Any]]:
    present = [type(value) is str or not is_missing(value) for value in distinct]
    if all(present):
        return codes, distinct
    renumbered = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)
    return renumbered[codes], [value for value, kept in zip(distinct, present, strict=True) if kept]
