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

from driftsplit.core.factorize import (
    Factors,
    factorize_array,
    factorize_items,
    factorize_pandas,
    factorize_series,
    is_missing,
)
from driftsplit.core.rows import as_array

_USE_A_TRANSFORMER = "Wrap the detector: TransformedDetector(transformer, detector)."
_SERVED_ROWS = 8
_STORAGE_OF_TYPE: dict[Any, str] = {}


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


class Table:
    """Named columns, each readable as numbers or as codes into its distinct values."""

    def __init__(self, X: Any, *, one_column: bool = False) -> None:
        if sparse.issparse(X):
            raise TypeError(
                f"X is a sparse matrix, not a table. {_USE_A_TRANSFORMER} Or, in a pipeline, "
                "give the encoder sparse_output=False."
            )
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

    def factorize(self, name: Any) -> Factors:
        """A column as codes into its distinct values, with -1 for missing."""
        if self.frame is None:
            return factorize_array(self.array[:, name])
        if self._objects is not None:
            return factorize_items(self._objects[name])
        if self._is_pandas:
            return factorize_pandas(self.frame.to_native()[name])
        return factorize_series(self.frame.get_column(name))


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
