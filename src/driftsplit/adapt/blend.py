"""Our own pool: the first model beside short and long memories, blended by their recent scores.

A weight belongs to a place, such as "the long memory as it was one batch ago", not to the model
that fills it. So a new member starts with the record that its forerunners have earned.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from driftsplit._typing import TableLike
from driftsplit.adapt.members import Lesson, Member, Trainer, mean_chances

# Each memory's length in batches, and how many of its latest fits are kept. Older fits cost
# nothing, and steady the blend.
_MEMORIES = ((0.3, 1), (1.0, 2), (3.0, 3), (np.inf, 3))
_N_PLACES = 1 + sum(n_kept for _, n_kept in _MEMORIES)
# A batch counts as at least this many rows, and at most as this share of all that are kept.
_LEAST_BATCH, _LARGEST_BATCH_SHARE = 300, 1 / 6
# Fewer new rows than this are not worth a refit, unless they double what is known.
_LEAST_NEW_ROWS = 100
# The record of a place halves over this many batches.
_RECORD_HALF_LIFE = 3.0
# A Brier score that is worse than the best by a fifth makes a weight e times smaller.
_SHARPNESS = 5.0
# So does a memory's lack of a class that has a tenth of all rows: it looks flawless until that
# class returns.
_FORGETTING_PENALTY = 10.0
_RARE_SHARE = 0.1


@dataclass(frozen=True)
class Fit:
    """A member, and the share of all rows that are of classes which it has hardly seen."""

    member: Member
    forgotten: float = 0.0


@dataclass(frozen=True)
class Blend:
    """The members, their record, and the rows that they are refitted on.

    Attributes
    ----------
    memories : list of list of Fit
        For each memory, the latest fit first.
    errors, n_scored
        Each place's summed Brier score, and the rows behind it, both discounted.
    luck : ndarray
        A fixed draw for each kept row, which with its age decides when it is forgotten.
    n_waiting : int
        The rows that have come since the last refit.
    """

    first: Member | None
    memories: list[list[Fit]]
    errors: np.ndarray
    n_scored: float
    rows: Lesson | None
    luck: np.ndarray
    n_waiting: int

    @classmethod
    def start(cls, given: Member | None) -> Blend:
        return cls(given, [], np.zeros(_N_PLACES), 0.0, None, np.empty(0), 0)

    def _places(self) -> list[Fit]:
        """Who fills each place. Until a memory has older fits, its oldest stands in."""
        places = [] if self.first is None else [Fit(self.first)]
        for fits, (_, n_kept) in zip(self.memories, _MEMORIES, strict=False):
            places += [fits[min(age, len(fits) - 1)] for age in range(n_kept)]
        return places

    def weighted(self) -> list[tuple[Member, float]]:
        places = self._places()
        brier = self.errors / max(self.n_scored, 1) + 1e-3
        forgotten = np.array([place.forgotten for place in places])
        weights = np.exp(-_SHARPNESS * (brier / brier.min() - 1) - _FORGETTING_PENALTY * forgotten)
        totals: dict[int, tuple[Member, float]] = {}
        for place, weight in zip(places, (weights / weights.sum()).tolist(), strict=True):
            _, before = totals.get(id(place.member), (None, 0.0))
            totals[id(place.member)] = place.member, before + weight
        return list(totals.values())

    def chances(self, X: TableLike, n_rows: int, classes: np.ndarray) -> np.ndarray:
        return mean_chances(self.weighted(), X, n_rows, classes, by_vote=False)

    def learn(self, rows: Lesson, train: Trainer) -> Blend:
        largest = max(_LARGEST_BATCH_SHARE * train.max_rows, 1)
        unit = min(max(len(rows), _LEAST_BATCH), largest)
        blend = self._scored(rows, train, unit) if self.memories else self
        kept, luck = (
            rows.after(self.rows),
            np.append(self.luck, train.rng.exponential(size=len(rows))),
        )
        ages = kept.positions[-1] - kept.positions
        # The latest rows all stay. Of older ones, fewer and fewer do.
        staleness = luck * (ages + largest) * (ages >= train.max_rows // 2)
        stays = np.sort(np.argsort(staleness, kind="stable")[: train.max_rows])
        kept = kept.take(stays)
        blend = replace(blend, rows=kept, luck=luck[stays], n_waiting=self.n_waiting + len(rows))
        if self.memories and blend.n_waiting < min(_LEAST_NEW_ROWS, len(kept) / 2):
            return blend
        return blend._refitted(kept, train, unit)

    def _scored(self, rows: Lesson, train: Trainer, unit: float) -> Blend:
        """Test each place on rows that it has not seen."""
        if len(rows) > train.max_rows:
            rows = rows.take(slice(-train.max_rows, None))
        truth = np.eye(len(train.classes))[train.codes(rows)]
        half_life = _RECORD_HALF_LIFE * unit
        recency = 0.5 ** (np.arange(len(rows))[::-1] / half_life)
        found = {}
        for member, _ in self.weighted():
            misses = member.chances(rows.X, len(rows), train.classes) - truth
            found[id(member)] = recency @ (misses**2).sum(axis=1)
        fading = 0.5 ** (len(rows) / half_life)
        errors = fading * self.errors + [found[id(place.member)] for place in self._places()]
        return replace(self, errors=errors, n_scored=fading * self.n_scored + recency.sum())

    def _refitted(self, kept: Lesson, train: Trainer, unit: float) -> Blend:
        codes, n_classes = train.codes(kept), len(train.classes)
        usual = np.bincount(codes, minlength=n_classes) / len(codes)
        by_length: dict[int, Fit] = {}
        memories = []
        for i, (length, n_kept) in enumerate(_MEMORIES):
            n_rows = int(min(max(length * unit, _LEAST_NEW_ROWS), len(kept)))
            if n_rows not in by_length:
                shares = np.bincount(codes[-n_rows:], minlength=n_classes) / n_rows
                forgotten = float(usual[shares < _RARE_SHARE * usual].sum())
                by_length[n_rows] = Fit(train(kept.take(slice(-n_rows, None))), forgotten)
            memories.append(
                [by_length[n_rows], *(self.memories[i] if self.memories else [])][:n_kept]
            )
        first = self.first or memories[-1][0].member
        return replace(self, first=first, memories=memories, n_waiting=0)
