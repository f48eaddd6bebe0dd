"""The columns that a model ignores, though its answers can be foretold from them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import cast

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.typing import IntoDataFrame

from driftsplit._models.inputs import ModelInputs
from driftsplit._models.sources import ModelSource
from driftsplit._tables.batch import Batch
from driftsplit._tables.containers import join_tables
from driftsplit._typing import TableLike

_ROWS_PROBED, _ROWS_AT_AN_END = 50, 10
# The most columns, and their least importance. Redrawing even an idle column would seem to move a
# regressor's answers, while a classifier's beliefs shrug it off.
_PROBED_FOR_CLASSES, _PROBED_FOR_QUANTITY = (12, 0.02), (40, 0.0)


def ignored_columns(
    source: ModelSource,
    rows: Batch,
    columns: dict[int, np.ndarray],
    names: list[Hashable],
    importance: np.ndarray,
) -> np.ndarray:
    """Which named columns it is not given, or seem important and yet move none of its scores.

    `columns` has the cells of the first rows, for the positions that may be probed.
    """
    given = source.inputs.names
    is_ignored = np.array([bool(given) and name not in given for name in names])
    is_quantity = source.target.classes is None
    most, least_importance = _PROBED_FOR_QUANTITY if is_quantity else _PROBED_FOR_CLASSES
    leading = np.argsort(-importance * ~is_ignored, kind="stable")[:most].tolist()
    leading = [j for j in leading if j in columns and importance[j] >= least_importance]
    probed = [j for j in leading if names[j] in given]
    if not probed or source.inputs.container not in ("pandas", "polars", "array"):
        return is_ignored
    first = rows.take(slice(_ROWS_PROBED))
    X = source.inputs(first.raw)
    variants = [X]
    for j in probed:
        donors = rows.take(_across_range(columns[j])[: len(first)])
        variants.append(_with_column(X, source.inputs(donors.raw), given.index(names[j])))
    direct = replace(source, inputs=ModelInputs([], [], False), with_scores=True)
    outputs = direct.outputs(replace(first, raw=join_tables(variants)))
    # A class can stay the same on so few rows, where a score would not.
    answers = outputs.prediction if is_quantity else outputs.scores
    if answers is not None:
        usual, *changed = np.split(answers, len(probed) + 1)
        is_ignored[probed] = [np.allclose(one, usual, rtol=1e-9, atol=0) for one in changed]
    return is_ignored


def _across_range(column: np.ndarray) -> np.ndarray:
    """Rows with values from end to end. Trees may use nothing but a tail or a rare flag."""
    rows = np.unique(column, return_index=True)[1]
    # A gap sorts last, and then the greatest value is the one before it.
    ends = np.tile(rows.take([0, -2, -1], mode="wrap"), _ROWS_AT_AN_END)
    between = np.linspace(0, len(rows) - 1, _ROWS_PROBED - len(ends)).round().astype(int)
    return np.append(ends, rows[between])


def _with_column(X: TableLike, donors: TableLike, position: int) -> TableLike:
    if isinstance(X, np.ndarray):
        changed = X.copy()
        changed[:, position] = np.asarray(donors)[:, position]
        return changed
    frame, other = (
        nw.from_native(cast("IntoDataFrame", one), eager_only=True) for one in (X, donors)
    )
    return frame.with_columns(other.get_column(frame.columns[position])).to_native()
