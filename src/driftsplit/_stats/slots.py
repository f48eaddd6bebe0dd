"""A batch's numbers, placed on and between the reference's values: all that a rank test needs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from driftsplit._stats.ranks import observed

#: SciPy's own limit for the exact distribution. Up to here a batch's values are kept.
LARGEST_EXACT = 10_000
_MOST_PIECES = 32


@dataclass(frozen=True, eq=False)
class Ranked:
    """A batch's values while they are few; after that, their counts in each slot.

    Slot 2i + 1 holds the values equal to the ith sorted reference value (the first of its ties),
    and slot 2i those just below it. Either way the statistic is exact.

    Attributes
    ----------
    reference : list of ndarray
        Needed only to count `pieces`. A copy or a file holds the counts instead of both.
    counts : sparse array of shape (n_columns, n_slots) or None
    """

    reference: list[np.ndarray]
    pieces: tuple[np.ndarray, ...]
    counts: sparse.csr_array | None = None

    @classmethod
    def of(cls, reference: list[np.ndarray], numbers: np.ndarray) -> Ranked:
        """From a batch's numbers, of which no view is kept."""
        if not reference:
            return cls([], ())
        ranked = cls(reference, (numbers,))._bounded()
        return cls(reference, (numbers.copy("K"),)) if ranked.pieces else ranked

    def __add__(self, other: Ranked) -> Ranked:
        pieces = self.pieces + other.pieces
        if len(pieces) > _MOST_PIECES:
            pieces = (np.concatenate(pieces),)
        counts = _sum_of(self.counts, other.counts)
        return Ranked(self.reference or other.reference, pieces, counts)._bounded()

    def __getstate__(self) -> dict[str, object]:
        return {"reference": [], "pieces": (), "counts": self.all_counts()}

    def _bounded(self) -> Ranked:
        n_rows = sum(map(len, self.pieces))
        if n_rows <= LARGEST_EXACT or n_rows <= 2 * max(map(len, self.reference), default=0):
            return self
        return Ranked([], (), self.all_counts())

    def columns(self) -> Iterator[np.ndarray]:
        """The values in `pieces`, sorted one column at a time to save memory."""
        if self.pieces:
            rows = np.concatenate(self.pieces) if self.pieces[1:] else self.pieces[0]
            for column in rows.T:
                yield observed(np.sort(column))

    def all_counts(self) -> sparse.csr_array | None:
        """The counts of all rows."""
        if not self.pieces:
            return self.counts
        found = list(map(slot_counts, self.reference, self.columns()))
        slots, counts = (np.concatenate(part) for part in zip(*found, strict=True))
        starts = np.cumsum([0, *(len(column) for column, _ in found)])
        shape = len(found), 2 * max(map(len, self.reference)) + 1
        return _sum_of(self.counts, sparse.csr_array((counts, slots, starts), shape=shape))


def _sum_of(
    left: sparse.csr_array | None, right: sparse.csr_array | None
) -> sparse.csr_array | None:
    if left is None or right is None:
        return right if left is None else left
    return left + right


def slots_of(reference: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The slot of each value."""
    below = reference.searchsorted(values)
    if not reference.size:
        return below
    return 2 * below + (reference[np.minimum(below, len(reference) - 1)] == values)


def slot_counts(reference: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slots that sorted values fill, and how many are in each."""
    if len(values) <= len(reference):
        slots = slots_of(reference, values)
        firsts = np.flatnonzero(np.diff(slots, prepend=-1))
        return slots[firsts], np.diff(firsts, append=len(slots))
    firsts = np.flatnonzero(np.append([True], reference[1:] != reference[:-1])[: len(reference)])
    edges = [values.searchsorted(reference[firsts], side) for side in ("left", "right")]
    counts = np.diff(np.column_stack(edges).ravel(), prepend=0, append=len(values))
    slots = np.append(np.column_stack([2 * firsts, 2 * firsts + 1]).ravel(), [2 * len(reference)])
    return slots[counts > 0], counts[counts > 0]


def reference_below(reference: np.ndarray, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of reference values below each slot, and the number in it."""
    below = slots // 2
    through = reference.searchsorted(reference[np.minimum(below, len(reference) - 1)], "right")
    return below, np.where(slots % 2 == 1, through - below, 0)
