"""A numeric column, with what it takes to undo the rounding that values meet on their way.

Rank tests see a repeated value that moved by its last digit as all of those rows moving.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from driftsplit._tables.factorize import Factors
from driftsplit._tables.table import STORED_NUMBERS, Table
from driftsplit._tables.values import as_number

# Ties rarer than one row in this many are too light for any rounding to show.
_ROWS_SEARCHED_FOR_TIES = 20_000
_ROWS_PROBED = 300
# A move is rounding if it is under these shares of the column's spread, and of the distance to
# the next value of the reference.
_SHARE_OF_SPREAD = 0.01
_SHARE_OF_GAP = 0.1
# A constant has no spread, so it may move in its sixth decimal.
_CONSTANT_SLACK = 1e-6


def single_precision(values: ArrayLike) -> np.ndarray:
    """The values as they come back from float32."""
    with np.errstate(over="ignore"):
        return np.asarray(values, dtype=float).astype(np.float32).astype(float)


def factorize_flat(table: Table, source: Hashable) -> Factors:
    """A column's codes and distinct values, or an error if its cells are nested."""
    try:
        return table.factorize(source)
    except (TypeError, NotImplementedError) as error:
        raise ValueError(f"Column {source!r} holds lists or other nested values.") from error


def read_numbers(table: Table, sources: list[Hashable]) -> np.ndarray:
    """Columns that should hold numbers, however they are stored."""
    stored = [j for j, source in enumerate(sources) if table.storage[source] in STORED_NUMBERS]
    if sources and len(stored) == len(sources):
        return table.numbers(sources)
    numbers = np.empty((table.n_rows, len(sources)), order="F")
    if stored:
        numbers[:, stored] = table.numbers([sources[j] for j in stored])
    for j in sorted(set(range(len(sources))).difference(stored)):
        numbers[:, j] = _parse_numbers(table, sources[j])
    return numbers


def _parse_numbers(table: Table, source: Hashable) -> np.ndarray:
    codes, distinct = factorize_flat(table, source)
    numbers = [as_number(value) for value in distinct]
    if None in numbers:
        value = distinct[numbers.index(None)]
        raise ValueError(
            f"Column {source!r} is numeric in the reference, but holds {value!r} "
            f"({type(value).__name__}). Convert it to numbers first."
        )
    return np.array([*numbers, np.nan])[codes]


def _probe(values: np.ndarray, n_rows: int) -> np.ndarray:
    return values[:: 1 + len(values) // n_rows]


def _was_widened(values: np.ndarray) -> bool:
    """Whether there are float32 values in a float64 column, and not just short ones like 2.5."""
    values = _probe(values, _ROWS_PROBED)
    # A float32 leaves the last 29 bits of a float64 empty; a short value, the 8 before them too.
    bits = np.ascontiguousarray(values[np.floor(values) < values]).view(np.int64)
    return bool(((bits % 2**29 == 0) & (bits % 2**37 != 0)).any())


@dataclass
class Numbers:
    """A numeric column of the reference.

    Attributes
    ----------
    ties : ndarray
        The values that repeat, in order.
    slack : ndarray
        How far from each of them a value still counts as that one.
    """

    name: Hashable
    is_float32: bool
    ties: np.ndarray
    slack: np.ndarray

    @classmethod
    def learn(cls, name: Hashable, storage: str, values: np.ndarray) -> Numbers:
        """From the column's values, and how they are stored."""
        known = np.sort(_probe(values, _ROWS_SEARCHED_FOR_TIES))
        repeats = known[1:][known[1:] == known[:-1]]
        if not repeats.size:
            return cls(name, storage == "float32", repeats, repeats)
        ties = np.unique(repeats[np.isfinite(repeats)])
        is_float32 = storage == "float32"
        if not is_float32 and _was_widened(ties):
            is_float32 = np.array_equal(single_precision(values), values, equal_nan=True)
        return cls(name, is_float32, ties, _slack(ties, known[np.isfinite(known)]))

    def matched(self, values: np.ndarray, storage: str) -> np.ndarray | None:
        """The values with their rounding undone, or None if they show none."""
        if self.is_float32 and storage != "float32":
            values = single_precision(values)
            restored = self._with_ties_restored(values)
            return values if restored is None else restored
        return self._with_ties_restored(values)

    def _with_ties_restored(self, values: np.ndarray) -> np.ndarray | None:
        if not self.ties.size:
            return None
        probe = _probe(values, _ROWS_PROBED)
        nearest = self._nearest(probe)
        moved = self.ties[nearest] != probe
        if not (moved.any() and self._is_rounded(probe[moved], nearest[moved]).any()):
            return None
        nearest = self._nearest(values)
        return np.where(self._is_rounded(values, nearest), self.ties[nearest], values)

    def _nearest(self, values: np.ndarray) -> np.ndarray:
        return (self.ties[1:] / 2 + self.ties[:-1] / 2).searchsorted(values)

    def _is_rounded(self, values: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        ties = self.ties[nearest]
        is_near = np.abs(values - ties) <= self.slack[nearest]
        return is_near | (values == single_precision(ties))


def _slack(ties: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    distinct = np.unique(ordered)
    if len(distinct) < 2:
        return _CONSTANT_SLACK * np.minimum(np.abs(ties), 1) + 1e-14 * np.abs(ties)
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    position = distinct.searchsorted(ties)
    nearest_gap = np.minimum(gaps[position], gaps[position + 1])
    # Quartiles of the distinct values, which neither a wild value nor a heavy tie can move.
    spread = distinct[3 * len(distinct) // 4] - distinct[len(distinct) // 4]
    return np.minimum(_SHARE_OF_GAP * nearest_gap, _SHARE_OF_SPREAD * spread)
