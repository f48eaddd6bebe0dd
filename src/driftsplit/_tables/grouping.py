"""Summaries by key: of windows, of segments, or of everything under the key None."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeAlias

import numpy as np

from driftsplit._tables.rows import Rows
from driftsplit._typing import AddableT

#: Maps a part to the positions in it of each key's rows. Rows may be left out.
By: TypeAlias = Callable[[Rows], Mapping[Hashable, np.ndarray]]


def positions_by_value(values: np.ndarray) -> dict[Hashable, np.ndarray]:
    """Where each distinct value stands, in order."""
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))


def summarise_part(
    summarise: Callable[[Rows], AddableT], by: By | None, part: Rows
) -> dict[Hashable, AddableT]:
    """One part's summary for each of its keys."""
    if by is None:
        return {None: summarise(part)}
    return {key: summarise(part.take(rows)) for key, rows in by(part).items()}


def add_by_key(parts: Iterable[Mapping[Hashable, AddableT]]) -> dict[Hashable, AddableT]:
    """The sum for each key, in the order of the parts."""
    totals: dict[Hashable, AddableT] = {}
    for part in parts:
        for key, summary in part.items():
            totals[key] = totals[key] + summary if key in totals else summary
    return totals
