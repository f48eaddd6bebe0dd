"""Rows as plain arrays, the form in which a detector sees them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from driftsplit._tables.containers import take_rows
from driftsplit._typing import ColumnLike, TableLike
from driftsplit.summary import sample_positions

_BLOCK_CELLS = 2**16


@dataclass(frozen=True)
class Batch:
    """Rows as a detector sees them.

    Attributes
    ----------
    numbers : ndarray of shape (n_rows, n_numeric)
        Read-only float64, with NaN for missing.
    codes : ndarray of shape (n_rows, n_categorical)
        Each column's levels from 0, then one code for unseen and one for missing.
    unseen : dict
        For each column that has any, the counts of levels that the reference lacks.
    raw : table
        The caller's own container, with the reference's columns, for a user's model.
    y : array-like of shape (n_rows,) or None
        The labels as they were passed.
    weight : ndarray of shape (n_rows,) or None
        The sample weights.
    groups : ndarray of shape (n_rows,) or None
        In a reference, a number that copies and neighbours of a row share. None if every row
        stands alone.
    positions : ndarray of shape (n_rows,) or None
        In a reference, each row's place in it.
    is_held_out : bool
        In a reference, whether the user's model is known not to have been trained on it.
    """

    numbers: np.ndarray
    codes: np.ndarray
    unseen: dict[Hashable, Counter[str]]
    raw: TableLike
    y: ColumnLike | None = None
    weight: np.ndarray | None = None
    groups: np.ndarray | None = None
    positions: np.ndarray | None = None
    is_held_out: bool = False

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray | slice) -> Batch:
        """Pick rows.

        Parameters
        ----------
        rows : ndarray of int, or slice
            Their positions.

        Returns
        -------
        Batch
            With no counts of unseen levels.
        """
        return Batch(
            self.numbers[rows],
            self.codes[rows],
            {},
            take_rows(self.raw, rows),
            take_rows(self.y, rows),
            take_rows(self.weight, rows),
            take_rows(self.groups, rows),
            take_rows(self.positions, rows),
        )

    def sample(self, cap: int, seed: int) -> Batch:
        """Draw rows evenly.

        Parameters
        ----------
        cap : int
            The most rows to keep.
        seed : int

        Returns
        -------
        Batch
            In the original order. This one, if it is small enough.
        """
        return self if len(self) <= cap else self.take(sample_positions(len(self), cap, seed))

    def split(self, share: float, cap: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Draw rows to learn from and rows to hold out, with each group wholly on one side.

        Parameters
        ----------
        share : float
            The share of the drawn rows to learn from.
        cap : int
            The most rows to draw in all.
        seed : int

        Returns
        -------
        learnt, held_out : ndarray of int
            Positions, each in random order.
        """
        return split_rows(self.groups, len(self), share, cap, seed)

    def halves(self, cap: int, seed: int) -> list[Batch]:
        """Draw two halves that share no row and no group.

        Parameters
        ----------
        cap : int
            About the most rows in each.
        seed : int

        Returns
        -------
        list of two Batch
        """
        return [self.take(half) for half in self.split(0.5, 2 * cap, seed)]

    def blocks(self, width: int) -> Iterator[Batch]:
        """Go through the arrays alone, in runs of rows that stay in the processor's cache.

        Parameters
        ----------
        width : int
            The number of values that the caller makes of each row.

        Yields
        ------
        Batch
        """
        for rows in gen_batches(len(self), max(_BLOCK_CELLS // width, 64)):
            yield Batch(self.numbers[rows], self.codes[rows], {}, ())


def row_hashes(numbers: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """One 64-bit number a row, the same for equal rows."""
    hashes = np.zeros(len(numbers), dtype=np.uint64)
    multiplier = np.uint64(0x9E3779B97F4A7C15)
    for column in (*numbers.T, *codes.T):
        # Adding zero makes -0.0 equal to 0.0.
        bits = np.where(np.isnan(column), np.nan, column + 0.0).astype(float).view(np.uint64)
        hashes = (hashes ^ bits ^ (bits >> np.uint64(32))) * multiplier
        hashes ^= hashes >> np.uint64(29)
    return hashes


def split_rows(
    groups: np.ndarray | None, n_rows: int, share: float, cap: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `Batch.split`."""
    rows = np.random.default_rng(seed).permutation(n_rows)[:cap]
    n_learnt = max(int(share * len(rows)), 1)
    if groups is None:
        return rows[:n_learnt], rows[n_learnt:]
    _, first, group = np.unique(groups[rows], return_index=True, return_inverse=True)
    arrival = first[group]
    is_learnt = arrival < max(np.sort(arrival)[n_learnt], 1)
    return rows[is_learnt], rows[~is_learnt]


def deal_folds(groups: np.ndarray | None, n_rows: int, n_folds: int, seed: int) -> np.ndarray:
    """Each row's fold, such that a group shares one and the folds are of about equal size."""
    rng = np.random.default_rng(seed)
    if groups is None:
        return rng.permutation(n_rows) % n_folds
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    order = rng.permutation(len(sizes))
    largest_first = order[np.argsort(-sizes[order], kind="stable")]
    fold_of_group = np.empty(len(sizes), dtype=int)
    fold_of_group[largest_first] = np.arange(len(sizes)) % n_folds
    return fold_of_group[group]
