"""Summaries of rows that add, so that chunks, windows and single rows share one route."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from heapq import nsmallest
from typing import Any

import numpy as np

# Per column. Rarer unseen levels are still counted, as one group without a name.
_UNSEEN_LEVELS_KEPT = 1000


def commonest(counts: Counter[str], limit: int = _UNSEEN_LEVELS_KEPT) -> Counter[str]:
    """The most frequent levels, in an order that does not depend on the order of the rows."""
    return Counter(dict(nsmallest(limit, counts.items(), key=lambda item: (-item[1], item[0]))))


@dataclass(frozen=True, eq=False)
class Summary:
    """What a detector keeps of some rows. Two summaries from one fitted detector add.

    Attributes
    ----------
    value : object
        What the detector's ``_summarise`` returned: anything with ``+``, or a tuple of such.
    n_rows : int
    unseen : dict
        For each column that has any, the counts of the commonest levels that the reference lacks.
    extra : tuple
        Columns that the reference lacks.
    """

    value: Any
    n_rows: int
    unseen: dict[Any, Counter[str]] = field(default_factory=dict)
    extra: tuple[Any, ...] = ()

    def __add__(self, other: Summary) -> Summary:
        if not (self.n_rows and other.n_rows):
            return self if self.n_rows else other
        unseen = self.unseen | {
            name: commonest(self.unseen.get(name, Counter()) + counts)
            for name, counts in other.unseen.items()
        }
        extra = tuple(dict.fromkeys(self.extra + other.extra))
        return Summary(_add(self.value, other.value), self.n_rows + other.n_rows, unseen, extra)


NO_ROWS = Summary(None, 0)


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return tuple(_add(a, b) for a, b in zip(left, right, strict=True))
    return left + right


def sample_positions(n_rows: int, cap: int, seed: int) -> np.ndarray:
    """The positions of at most `cap` rows, drawn evenly and in their original order."""
    if n_rows <= cap:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng([seed, n_rows]).choice(n_rows, cap, replace=False))


@dataclass(frozen=True, eq=False)
class RowSample:
    """At most `cap` rows, drawn evenly from the `n_seen` that went in. Exact below the cap."""

    rows: np.ndarray
    n_seen: int
    cap: int
    seed: int

    @classmethod
    def of(cls, rows: np.ndarray, cap: int, seed: int) -> RowSample:
        """Sample from an array of rows, without keeping a view of it."""
        return cls(rows[sample_positions(len(rows), cap, seed)], len(rows), cap, seed)

    def __add__(self, other: RowSample) -> RowSample:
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
