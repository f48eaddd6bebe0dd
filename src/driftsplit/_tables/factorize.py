"""A column as codes into its distinct values, with -1 for missing.

Hashing is nearly all of the time that a categorical column costs, so each value is hashed once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from itertools import count
from typing import TYPE_CHECKING

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_polars_series, is_pyarrow_chunked_array
from narwhals.stable.v2.typing import IntoSeries

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

Factors = tuple[np.ndarray, list[Hashable]]

# Up to about here, a Python dict codes a column faster than a frame library starts to.
_FEW_ROWS = 2000


def is_missing(value: object) -> bool:
    """Whether a Python value is None, NaN, NaT or pandas' NA."""
    # Only missing values differ from themselves; NA answers NA, which is not a bool.
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def factorize_items(items: list[Hashable]) -> Factors:
    """Python values."""
    code_of: dict[Hashable, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(code_of.__getitem__, items), np.intp, len(items))
    return _without_missing(codes, list(code_of))


def factorize_array(values: np.ndarray) -> Factors:
    """A column of a NumPy array."""
    if values.dtype.kind in "fiub":
        distinct, codes = np.unique(values, return_inverse=True)
        return _without_missing(codes, distinct.tolist())
    if values.dtype.kind == "m":
        values = values.astype("m8[us]")
    if values.dtype == object and len(values) > _FEW_ROWS:
        return _factorize_shared(values)
    return factorize_items(values.tolist())


def _factorize_shared(values: np.ndarray) -> Factors:
    """File readers hand out one object for each level, so most rows need no hash of their text."""
    identities = np.frombuffer(values.tobytes(), np.uintp)
    slots = (identities >> np.uintp(4)).astype(np.uint16)
    example = np.zeros(2**16, np.intp)
    example[slots[:_FEW_ROWS]] = np.arange(_FEW_ROWS)
    alike = example.take(slots)
    others = np.flatnonzero(identities.take(alike) != identities)
    codes, distinct = factorize_items([*values[:_FEW_ROWS].tolist(), *values[others].tolist()])
    found = codes.take(alike)
    found[others] = codes[_FEW_ROWS:]
    return found, distinct


def factorize_pandas(series: pd.Series) -> Factors:
    """A column of pandas."""
    # narwhals cannot hash object columns of mixed type.
    try:
        codes, distinct = series.array.factorize()
    except NotImplementedError:  # Arrow hashes only some of its types.
        return factorize_items(series.tolist())
    return _without_missing(codes, distinct.tolist())


def factorize_series(column: nw.Series[IntoSeries]) -> Factors:
    """A column of polars or Arrow."""
    if column.dtype.is_nested():
        raise TypeError(f"Column {column.name!r} holds nested values.")
    if len(column) <= _FEW_ROWS or column.dtype == nw.Object or column.null_count() == len(column):
        return factorize_items(column.to_list())
    native = column.to_native()
    if is_pyarrow_chunked_array(native):
        encoded = native.dictionary_encode().combine_chunks()
        codes = encoded.indices.cast("int64").fill_null(-1).to_numpy()
        return _only_used(codes, encoded.dictionary.to_pylist())
    if not is_polars_series(native):
        return factorize_items(column.to_list())
    if column.dtype == nw.String:
        return _factorize_polars_text(native, nw.get_native_namespace(column).Enum)
    levels = native.unique().drop_nulls()
    if column.dtype in (nw.Categorical, nw.Enum):
        stored = levels.to_physical().to_numpy()
        code_of = np.full(int(stored.max()) + 2, -1)
        code_of[stored] = np.arange(len(levels))
        return code_of[_stored_codes(native)], levels.to_list()
    coded = native.replace_strict(
        levels, range(len(levels)), return_dtype=nw.get_native_namespace(column).Int64
    )
    return _without_missing(_stored_codes(coded), levels.to_list())


def _factorize_polars_text(text: pl.Series, enum: type[pl.Enum]) -> Factors:
    """The first rows usually hold nearly every level, which saves a pass to find them."""
    levels = text.head(_FEW_ROWS).unique().drop_nulls().to_list()
    coded = text.cast(enum(levels), strict=False)
    codes = _stored_codes(coded)
    if coded.null_count() > text.null_count():
        rows = np.flatnonzero(codes < 0)
        rest = text.gather(rows)
        levels += rest.unique().drop_nulls().to_list()
        codes[rows] = _stored_codes(rest.cast(enum(levels)))
    return codes, levels


def _stored_codes(series: pl.Series) -> np.ndarray:
    stored = series.to_physical()
    if stored.null_count():
        stored = stored.cast(int).fill_null(-1)
    return stored.to_numpy().astype(np.intp)


def _only_used(codes: np.ndarray, dictionary: list[Hashable]) -> Factors:
    is_used = np.zeros(len(dictionary) + 1, dtype=bool)
    is_used[codes] = True
    pairs = zip(dictionary, is_used.tolist(), strict=False)
    return _without_missing(codes, [value if used else None for value, used in pairs])


def _without_missing(codes: np.ndarray, distinct: list[Hashable]) -> Factors:
    present = [type(value) is str or not is_missing(value) for value in distinct]
    if all(present):
        return codes, distinct
    renumbered = np.append(np.where(present, np.cumsum(present) - 1, -1), [-1])
    return renumbered[codes], [value for value, kept in zip(distinct, present, strict=True) if kept]
