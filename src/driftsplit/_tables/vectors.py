"""A column that holds a vector in each cell, such as an embedding, as a few numeric parts."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import orthogonal_procrustes
from sklearn.utils import gen_batches
from sklearn.utils.extmath import randomized_svd

from driftsplit._tables.factorize import is_missing
from driftsplit._tables.table import Table
from driftsplit.summary import every_nth

_DIRECTIONS = 6
_ROWS_LEARNT, _ANCHORS = 6000, 1500
# This share of the reference's own rows counts as far from all others.
_FAR_SHARE = 0.02
# Slabs of this many deviations along a random direction go to the two halves in turn.
_SLAB = 0.125
_ROWS_AT_ONCE = 2000
# Shorter lists in text may well be levels.
_WRITTEN = re.compile(r"\[\s*([-+.\deE]+[,\s]+){6,}[-+.\deE]+\s*\]")


@dataclass(frozen=True)
class Part:
    """One of the numbers that a vector column is read as."""

    column: Hashable
    index: int

    def __str__(self) -> str:
        return f"{self.column}[{self.index}]"


def owner(name: Hashable) -> Hashable:
    """The user's column that a tested one belongs to."""
    return name.column if isinstance(name, Part) else name


def is_written_vector(value: object) -> bool:
    """Whether this is text such as "[0.1 0.2 ...]", which Dask and CSV files make of vectors."""
    return isinstance(value, str) and _WRITTEN.fullmatch(value) is not None


def read_vectors(table: Table, source: Hashable) -> np.ndarray:
    """Of shape (n_rows, length), with NaN for a missing or empty cell.

    Raises
    ------
    ValueError
        If the cells are not numeric vectors of one length.
    """
    cells = np.asarray(table.column(source))
    if cells.ndim == 2 and cells.dtype.kind in "fiu":
        return cells.astype(np.float32)
    found = {row: _entries(cell, row) for row, cell in enumerate(cells)}
    found = {row: entries for row, entries in found.items() if entries.size}
    lengths = sorted({len(entries) for entries in found.values()})
    if len(lengths) > 1:
        raise ValueError(f"its vectors have from {lengths[0]} to {lengths[-1]} numbers")
    vectors = np.full((len(cells), max(lengths, default=0)), np.nan, np.float32)
    if found:
        vectors[list(found)] = list(found.values())
    return vectors


def _entries(cell: object, row: int) -> np.ndarray:
    if isinstance(cell, str) and cell.startswith("["):
        cell = cell.strip("[]").replace(",", " ").split()
    elif not isinstance(cell, np.ndarray | list | tuple) and is_missing(cell):
        cell = []
    try:
        entries = np.asarray(cell, np.float32)
    except (TypeError, ValueError):
        entries = np.empty((), np.float32)
    if entries.ndim != 1:
        raise ValueError(f"row {row} holds {str(cell)[:40]!r}")
    return entries


@dataclass
class Half:
    """Some rows of the reference, and the directions in which they spread most."""

    anchors: np.ndarray
    directions: np.ndarray

    def measure(self, centred: np.ndarray) -> np.ndarray:
        """Each row's distance from the nearest anchor, and its place along each direction."""
        closeness = centred @ self.anchors.T - 0.5 * (self.anchors**2).sum(axis=1)
        gaps = centred - self.anchors[closeness.argmax(axis=1)]
        return np.column_stack([np.linalg.norm(gaps, axis=1), centred @ self.directions])


@dataclass
class Vectors:
    """A vector column of the reference.

    Rows that chose a direction, or serve as neighbours, come out unlike new rows. So every row, old
    or new, belongs to one of two halves by its own values, and is measured against the other half.

    Attributes
    ----------
    halves : list of Half
        Empty if the parts are the vector's own entries. Otherwise they are the distance from the
        nearest row of the reference, the leading directions, and whether that distance is far.
    """

    name: Hashable
    centre: np.ndarray
    divider: np.ndarray
    halves: list[Half]
    far: float = np.inf

    @classmethod
    def learn(cls, name: Hashable, vectors: np.ndarray, *, whole: bool) -> Vectors:
        """From the reference's vectors."""
        vectors = vectors[np.isfinite(vectors).all(axis=1)]
        vectors, length = vectors[every_nth(len(vectors), _ROWS_LEARNT)], vectors.shape[1]
        divider = np.random.default_rng(0).normal(size=length).astype(np.float32)
        if whole or length <= _DIRECTIONS or len(vectors) < 8 * _DIRECTIONS:
            return cls(name, np.zeros(length, np.float32), divider, [])
        centred = vectors - vectors.mean(axis=0)
        divider /= _SLAB * (centred @ divider).std() + 1e-30
        column = cls(name, vectors.mean(axis=0), divider, [])
        sides = [centred[column._sides(centred) == side] for side in (0, 1)]
        if min(map(len, sides)) <= _DIRECTIONS:
            return column
        first, second = (randomized_svd(rows, _DIRECTIONS, random_state=0)[2].T for rows in sides)
        second = second @ orthogonal_procrustes(second, first)[0]
        for rows, directions in zip(sides, (first, second), strict=True):
            column.halves.append(Half(rows[every_nth(len(rows), _ANCHORS)].copy(), directions))
        column.far = float(np.quantile(column._parts(vectors)[:, 0], 1 - _FAR_SHARE))
        return column

    @property
    def n_parts(self) -> int:
        return _DIRECTIONS + 2 if self.halves else len(self.centre)

    def read(self, table: Table, source: Hashable) -> np.ndarray:
        """The parts, of shape (n_rows, n_parts)."""
        known = f"Column {source!r} holds vectors of {len(self.centre)} numbers in the reference"
        try:
            vectors = read_vectors(table, source)
        except ValueError as error:
            raise ValueError(f"{known}, but here {error}.") from None
        if not vectors.shape[1]:
            return np.full((table.n_rows, self.n_parts), np.nan)
        if vectors.shape[1] != len(self.centre):
            raise ValueError(f"{known}, but here vectors of {vectors.shape[1]}.")
        return self._parts(vectors) if self.halves else vectors

    def _sides(self, centred: np.ndarray) -> np.ndarray:
        return np.floor(centred @ self.divider) % 2

    def _parts(self, vectors: np.ndarray) -> np.ndarray:
        parts = np.full((len(vectors), self.n_parts), np.nan)
        known = np.flatnonzero(np.isfinite(vectors).all(axis=1))
        for block in gen_batches(len(known), _ROWS_AT_ONCE) if known.size else ():
            centred = (vectors[known[block]] - self.centre).clip(-1e15, 1e15)
            sides = self._sides(centred)
            for side, half in enumerate(self.halves):
                parts[known[block][sides != side], :-1] = half.measure(centred[sides != side])
        parts[known, -1] = parts[known, 0] > self.far
        return parts
