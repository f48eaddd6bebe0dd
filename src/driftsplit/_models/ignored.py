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

ROWS_PROBED = 50
# The most columns, and their least importance. Redrawing even an idle column would seem to move a
# regressor's answers, while a classifier's beliefs shrug it off.
_PROBED_FOR_CLASSES, _PROBED_FOR_QUANTITY = (12, 0.02), (40, 0.0)


def ignored_columns(
    source: ModelSource,
    rows: Batch,
    cells: np.ndarray,
    names: list[Hashable],
    importance: np.ndarray,
) -> np.ndarray:
    """Which named columns it is not given, or seem important and yet move none of its scores.

    `cells` are those of the first `ROWS_PROBED` rows.
    """
    given = source.inputs.names
    is_ignored = np.array([bool(given) and name not in given for name in names])
    is_quantity = source.target.classes is None
    most, least_importance = _PROBED_FOR_QUANTITY if is_quantity else _PROBED_FOR_CLASSES
    leading = np.argsort(-importance * ~is_ignored, kind="stable")[:most].tolist()
    # A rare flag may be the same in all of these rows, and then reversing it shows nothing.
    is_changed = ~np.isclose(cells, cells[::-1], equal_nan=True).all(axis=0)
    is_probed = is_changed & (importance >= least_importance)
    probed = [j for j in leading if is_probed[j] and names[j] in given]
    if not probed or source.inputs.container not in ("pandas", "polars", "array"):
        return is_ignored
    rows = rows.take(slice(ROWS_PROBED))
    X = source.inputs(rows.raw)
    variants = join_tables([X, *(_with_reversed(X, given.index(names[j])) for j in probed)])
    direct = replace(source, inputs=ModelInputs([], [], False), with_scores=True)
    outputs = direct.outputs(replace(rows, raw=variants))
    # A class can stay the same on so few rows, where a score would not.
    answers = outputs.prediction if is_quantity else outputs.scores
    if answers is not None:
        usual, *changed = np.split(answers, len(probed) + 1)
        is_ignored[probed] = [np.allclose(one, usual, rtol=1e-9, atol=0) for one in changed]
    return is_ignored


def _with_reversed(X: TableLike, position: int) -> TableLike:
    if isinstance(X, np.ndarray):
        changed = X.copy()
        changed[:, position] = X[::-1, position]
        return changed
    frame = nw.from_native(cast("IntoDataFrame", X), eager_only=True)
    return frame.with_columns(frame[::-1].get_column(frame.columns[position])).to_native()
