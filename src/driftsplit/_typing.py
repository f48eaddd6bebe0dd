"""The kinds of thing that users pass."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from os import PathLike
from typing import Literal, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from narwhals.stable.v2.typing import IntoDataFrame, IntoLazyFrame, IntoSeries
from scipy.sparse import sparray
from sklearn.base import BaseEstimator


class Predictor(Protocol):
    """A model that is no scikit-learn estimator, such as a native booster."""

    def predict(self, X: TableLike) -> np.ndarray:
        """One answer a row."""


class Addable(Protocol):
    """What can be gathered from parts of a table."""

    def __add__(self, other: Self, /) -> Self: ...


#: One value a row, whole or in parts; or the name of a column of the table.
ColumnLike: TypeAlias = np.ndarray | IntoSeries | Iterable[object] | sparray
#: Rows, whole or in parts.
TableLike: TypeAlias = (
    np.ndarray
    | IntoDataFrame
    | IntoSeries
    | IntoLazyFrame
    | Sequence[object]
    | Iterator[object]
    | sparray
)
#: One name, several names or positions, a boolean mask, or none.
Columns: TypeAlias = Hashable | Iterable[Hashable]
Seed: TypeAlias = int | np.random.RandomState | None
Model: TypeAlias = BaseEstimator | Predictor
FilePath: TypeAlias = str | PathLike[str]
Backend: TypeAlias = Literal["pandas", "polars", "pyarrow"]
#: A number, or one for each of several columns.
Numeric: TypeAlias = float | np.ndarray
AddableT = TypeVar("AddableT", bound=Addable)
