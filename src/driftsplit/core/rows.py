"""Counting and picking rows in any container, be it a table or not."""

from __future__ import annotations

from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series
from scipy import sparse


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
