"""Summaries of rows that add, so that chunks, windows and single rows share one route."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import Any

import numpy as np

from driftsplit._typing import Addable

# Per column. Rarer unseen levels are still counted, as one group without a name.
_UNSEEN_LEVELS_KEPT = 1000


def commonest(counts: Counter[str], limit: int = _UNSEEN_LEVELS_KEPT) -> Counter[str]:
    """The most frequent levels, in an order that does not depend on the order of the rows."""
    return Counter(dict(nsmallest(limit, counts.items(), key=lambda item: (-item[1], item[0]))))


@dataclass(frozen=True, eq=False)
class Summary:
    """What a detector keeps of some rows. Two summaries from one fit add.

    Attributes
    ----------
    value : object
        What the detector's ``_summarise`` returned: anything with ``+``, or a tuple of such.
    n_rows : int
    unseen : dict
        For each column that has any, the counts of the commonest levels that the reference lacks.
    extra : tuple
        Columns that the reference lacks.
    fit_id : str
        Names the fit that made it. Any other fit refuses it.
    """

    value: Any
    n_rows: int
    unseen: dict[Hashable, Counter[str]] = field(default_factory=dict)
    extra: tuple[Hashable, ...] = ()
    fit_id: str = ""

    def __add__(self, other: Summary) -> Summary:
        if not other.n_rows:
            return self
        if not self.n_rows:
            return other
        other.check_fit(self.fit_id)
        unseen = dict(self.unseen)
        for name, counts in other.unseen.items():
            unseen[name] = commonest(unseen.get(name, Counter()) + counts)
        extra = tuple(dict.fromkeys(self.extra + other.extra))
        n_rows = self.n_rows + other.n_rows
        return Summary(_add(self.value, other.value), n_rows, unseen, extra, self.fit_id)

    def check_fit(self, fit_id: str) -> None:
        """Refuse to be used with a fit other than its own.

        Parameters
        ----------
        fit_id : str

        Raises
        ------
        ValueError
        """
        if self.n_rows and self.fit_id != fit_id:
            raise ValueError(
                "This summary was made by another detector, or before the last fit. A summary "
                "belongs to one fit, so summarise the rows again."
            )


NO_ROWS = Summary(None, 0)


def _add(left: Addable | tuple[Addable, ...], right: Addable | tuple[Addable, ...]) -> object:
    if isinstance(left, tuple) and isinstance(right, tuple):
        return tuple(_add(a, b) for a, b in zip(left, right, strict=True))
    return operator.add(left, right)


def sample_positions(n_rows: int, cap: int, seed: int) -> np.ndarray:
    """The positions of at most `cap` rows, drawn evenly and in their original order."""
    if n_rows <= cap:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng([seed, n_rows]).choice(n_rows, cap, replace=False))


def every_nth(n_rows: int, cap: int) -> slice:
    """At most `cap` rows at even steps."""
    return slice(None, None, max(1, int(np.ceil(n_rows / cap))))


def named_rows(**parts: np.ndarray | None) -> np.ndarray:
    """Arrays with one entry a row, as the named fields of one array. None is left out."""
    arrays = {name: part for name, part in parts.items() if part is not None}
    layout = [(name, part.dtype, part.shape[1:]) for name, part in arrays.items()]
    rows = np.empty(len(next(iter(arrays.values()))), dtype=np.dtype(layout, align=True))
    for name, part in arrays.items():
        rows[name] = part
    return rows


def part_of(rows: np.ndarray, name: str) -> np.ndarray | None:
    """A field of `named_rows`, or None if it was left out."""
    return rows[name] if name in (rows.dtype.names or ()) else None


@dataclass(frozen=True, eq=False)
class RowSample:
    """At most `cap` rows, drawn evenly from all that went in. Exact below the cap.

    Attributes
    ----------
    rows : ndarray of shape (n_kept, ...)
    n_seen : int
        The number of rows that went in.
    cap, seed : int
    """

    rows: np.ndarray
    n_seen: int
    cap: int
    seed: int

    @classmethod
    def of(cls, rows: np.ndarray, cap: int, seed: int) -> RowSample:
        """Sample from an array of rows, without keeping a view of it.

        Parameters
        ----------
        rows : ndarray of shape (n_rows, ...)
        cap : int
            The most rows to keep.
        seed : int

        Returns
        -------
        RowSample
        """
        return cls(rows[sample_positions(len(rows), cap, seed)], len(rows), cap, seed)

    def __add__(self, other: RowSample) -> RowSample:
        if not other.n_seen:
            return self
        if not self.n_seen:
            return other
        n_seen = self.n_seen + other.n_seen
        left, right = self.rows, other.rows
        if n_seen > self.cap:
            rng = np.random.default_rng([self.seed, self.n_seen, other.n_seen])
            # NumPy's draw takes under a billion rows, and beyond that only their ratio matters.
            shrink = 1 + n_seen // 10**9
            n_left = rng.hypergeometric(self.n_seen // shrink, other.n_seen // shrink, self.cap)
            left = rng.choice(left, n_left, replace=False)
            right = rng.choice(right, self.cap - n_left, replace=False)
        return RowSample(np.concatenate([left, right]), n_seen, self.cap, self.seed)
