"""Sorting rows into the segments that a user names: levels of columns, or bins."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import TypeAlias

import numpy as np

from driftsplit._tables.grouping import positions_by_value
from driftsplit._tables.levels import Levels
from driftsplit._tables.numbers import factorize_flat, read_numbers
from driftsplit._tables.rows import Rows
from driftsplit._tables.table import STORED_NUMBERS, Table, select_columns

#: Columns; or for each, a number of quantile bins, their inner edges, or None for the default.
SegmentBy: TypeAlias = (
    Hashable | Iterable[Hashable] | Mapping[Hashable, int | Sequence[float] | None]
)

MOST_SEGMENTS = 200
#: The one segment of a table that is not divided.
ALL_ROWS = "all rows"
_USUAL_BINS = 4
# A numeric column with more values than this, or with fractions and over ten, is a quantity.
_MOST_CODES, _MOST_FRACTIONS = 100, 10


@dataclass
class LevelAxis:
    """A column's levels, with the value that the reference had for each."""

    levels: Levels
    values: list[Hashable]

    @classmethod
    def learn(cls, name: Hashable, distinct: list[Hashable]) -> LevelAxis:
        """From the column's distinct values."""
        levels = Levels.learn(name, distinct)
        values: list[Hashable] = list(levels.levels)
        for code, value in zip(levels.codes_of(distinct), distinct, strict=True):
            values[code] = _plain(value)
        return cls(levels, values)

    def read(self, table: Table) -> tuple[np.ndarray, list[Hashable]]:
        """Each row's position among some levels, of which None is for a gap."""
        codes, distinct = factorize_flat(table, self.levels.name)
        known = self.levels.codes_of(distinct)
        found = [
            self.values[code] if code < len(self.values) else _plain(value)
            for code, value in zip(known, distinct, strict=True)
        ]
        places = {level: i for i, level in enumerate(dict.fromkeys([*found, None]))}
        return np.array([places[level] for level in [*found, None]])[codes], list(places)


def _plain(value: Hashable) -> Hashable:
    return value.item() if isinstance(value, np.generic) else value


@dataclass
class BinAxis:
    """A numeric column, cut at these edges."""

    name: Hashable
    edges: np.ndarray

    @classmethod
    def learn(cls, name: Hashable, values: np.ndarray, bins: int | Sequence[float]) -> BinAxis:
        """At given edges, or at quantiles rounded to four digits."""
        if not isinstance(bins, Integral):
            edges = np.asarray(bins, dtype=float)
            if edges.ndim != 1 or not edges.size or not (np.diff(edges) > 0).all():
                raise ValueError(f"by[{name!r}] is a number of bins, or rising edges: {bins!r}.")
            return cls(name, edges[np.isfinite(edges)])
        if not 2 <= int(bins) <= MOST_SEGMENTS:
            raise ValueError(f"by[{name!r}] must be 2 to {MOST_SEGMENTS} bins, got {bins}.")
        known = values[np.isfinite(values)]
        edges = np.quantile(known, np.arange(1, int(bins)) / int(bins), method="lower")
        for digits in range(4, 18):
            rounded = np.unique([float(f"{edge:.{digits}g}") for edge in edges])
            if len(rounded) == len(np.unique(edges)):
                break
        return cls(name, rounded)

    def read(self, table: Table) -> tuple[np.ndarray, list[Hashable]]:
        """Each row's position among the bins, of which None is for a gap."""
        values = read_numbers(table, [self.name])[:, 0]
        ends = [f"{end:.15g}" for end in (-np.inf, *self.edges, np.inf)]
        names = [f"({low}, {high}]" for low, high in pairwise(ends)]
        codes = np.where(np.isnan(values), len(names), self.edges.searchsorted(values))
        return codes, [*names, None]


@dataclass
class Segmenter:
    """Gives each row its segment: a level or a bin, or with several columns a tuple of them."""

    names: list[Hashable]
    axes: list[LevelAxis | BinAxis]

    @classmethod
    def learn(cls, by: SegmentBy, rows: Rows) -> Segmenter:
        """From the reference."""
        if by is None:
            return cls([], [])
        table = Table.of(rows.X, one_column=True)
        wanted: Mapping[Hashable, int | Sequence[float] | None]
        if isinstance(by, Mapping):
            wanted = by
        elif isinstance(by, str) or not isinstance(by, Iterable):
            wanted = {by: None}
        else:
            wanted = dict.fromkeys(by)
        names = [select_columns(table.names, [name], "by").pop() for name in wanted]
        axes = [_axis(table, *pair) for pair in zip(names, wanted.values(), strict=True)]
        return cls(names, axes)

    def __call__(self, rows: Rows) -> dict[Hashable, np.ndarray]:
        """The positions of each segment's rows."""
        if not self.axes:
            return {ALL_ROWS: np.arange(len(rows))}
        table = Table.of(rows.X, one_column=True)
        if missing := [name for name in self.names if name not in table.names]:
            raise ValueError(f"X is missing the columns that by names: {missing}.")
        codes, levels = zip(*(axis.read(table) for axis in self.axes), strict=True)
        joint = np.ravel_multi_index(codes, [len(found) for found in levels])
        segments = {}
        for places in positions_by_value(np.asarray(joint)).values():
            key = tuple(found[own[places[0]]] for own, found in zip(codes, levels, strict=True))
            segments[key[0] if len(key) == 1 else key] = places
        return segments


def _axis(table: Table, name: Hashable, bins: int | Sequence[float] | None) -> LevelAxis | BinAxis:
    if bins is None:
        distinct = factorize_flat(table, name)[1]
        is_quantity = table.storage[name] in STORED_NUMBERS and len(distinct) > (
            _MOST_FRACTIONS if (np.array(distinct) % 1).any() else _MOST_CODES
        )
        if not is_quantity:
            return LevelAxis.learn(name, distinct)
    values = read_numbers(table, [name])[:, 0]
    return BinAxis.learn(name, values, _USUAL_BINS if bins is None else bins)
