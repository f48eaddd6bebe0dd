"""A numeric column, with what it takes to compare float32 and float64 copies of it.

Rank tests see a repeated value that moved by its last bit as all of those rows moving.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

# Ties rarer than one row in this many are too light for float32 rounding to show.
_ROWS_SEARCHED_FOR_TIES = 20_000
_ROWS_PROBED = 300


def single_precision(values: Any) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.asarray(values, dtype=float).astype(np.float32).astype(float)


def _was_widened(values: np.ndarray) -> bool:
    """Whether there are float32 values in a float64 column, and not just short ones like 2.5."""
    values = values[:: 1 + len(values) // _ROWS_PROBED]
    # A float32 leaves the last 29 bits of a float64 empty; a short value, the 8 before them too.
    bits = np.ascontiguousarray(values[np.floor(values) < values]).view(np.int64)
    return bool(((bits % 2**29 == 0) & (bits % 2**37 != 0)).any())


@dataclass
class Numbers:
    """A numeric column of the reference, and its repeated values if float32 would round them."""

    name: Any
    is_float32: bool
    ties: np.ndarray

    @classmethod
    def learn(cls, name: Any, storage: str, values: np.ndarray) -> Numbers:
        step = -(-len(values) // _ROWS_SEARCHED_FOR_TIES)
        distinct, counts = np.unique(values[::step], return_counts=True)
        ties = distinct[(counts > 1) & np.isfinite(distinct)]
        is_float32 = storage == "float32" or (
            _was_widened(ties) and np.array_equal(single_precision(values), values, equal_nan=True)
        )
        return cls(name, is_float32, ties[:0] if (single_precision(ties) == ties).all() else ties)

    def matched(self, values: np.ndarray, storage: str) -> np.ndarray | None:
        """Round to a float32 reference, or restore the ties that a float32 batch rounded.

        None if the values need neither.
        """
        if self.is_float32:
            return None if storage == "float32" else single_precision(values)
        if not (self.ties.size and (storage == "float32" or _was_widened(values))):
            return None
        copies = single_precision(self.ties)
        nearest = copies.searchsorted(values).clip(max=len(copies) - 1)
        return np.where(copies[nearest] == values, self.ties[nearest], values)
