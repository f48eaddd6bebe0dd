"""Data frames as plain data, for the rows that a pool of models keeps."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe, is_polars_dataframe

from driftsplit._extras import require

if TYPE_CHECKING:
    import pandas as pd

#: A column's name, its values, its type, and any categories, with whether they are ordered.
_Column: TypeAlias = tuple[object, np.ndarray, str, tuple[np.ndarray, bool] | None]


def frame_state(frame: object) -> tuple[str, object]:
    """A pandas, polars or Arrow table's library and content. An index is not kept."""
    if is_pandas_dataframe(frame):
        return "pandas", [_column_state(name, frame[name]) for name in frame.columns]
    buffer = io.BytesIO()
    if is_polars_dataframe(frame):
        frame.write_ipc(buffer)
        return "polars", np.frombuffer(buffer.getvalue(), np.uint8)
    require("pyarrow.feather").write_feather(frame, buffer)
    return "pyarrow", np.frombuffer(buffer.getvalue(), np.uint8)


def _column_state(name: object, column: pd.Series) -> _Column:
    if column.dtype == "category":
        levels = column.cat.categories.to_numpy(), bool(column.cat.ordered)
        return name, column.cat.codes.to_numpy(), "category", levels
    if isinstance(column.dtype, np.dtype):
        return name, column.to_numpy(), str(column.dtype), None
    # Arrow's text shares its name with pandas' own, which is another type.
    is_arrow_text = repr(column.dtype) == "string[pyarrow]" and hasattr(
        column.dtype, "pyarrow_dtype"
    )
    dtype = "utf8[pyarrow]" if is_arrow_text else str(column.dtype)
    return name, column.to_numpy(dtype=object, na_value=None), dtype, None


def build_frame(library: str, content: np.ndarray | list[_Column]) -> object:
    """The way back."""
    if isinstance(content, np.ndarray):
        source = io.BytesIO(content.tobytes())
        if library == "polars":
            return require("polars").read_ipc(source)
        return require("pyarrow.feather").read_table(source)
    pandas, columns = require("pandas"), {}
    for name, values, dtype, levels in content:
        if levels is None:
            columns[name] = pandas.Series(values, dtype=dtype)
        else:
            columns[name] = pandas.Categorical.from_codes(values, levels[0], ordered=levels[1])
    return pandas.DataFrame(columns)
