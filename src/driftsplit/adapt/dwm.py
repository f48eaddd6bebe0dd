"""Dynamic weighted majority (Kolter and Maloof 2007).

It is published for experts that learn row by row. One with no `partial_fit` is refitted after each
batch, on the rows since it was made, and has no vote before its first fit.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from driftsplit._typing import TableLike
from driftsplit.adapt.members import Lesson, Member, Trainer, mean_chances

# As published: the rows between two checks, the penalty, and the weight at which an expert goes.
PERIOD, _PENALTY, _LEAST_WEIGHT = 50, 0.5, 0.01
# The published pool has no bound. Ours drops its weakest expert beyond this.
_MOST_EXPERTS = 10


@dataclass(frozen=True)
class Expert:
    """A member that learns from the stream's row `born` on, and has learnt all before `learnt`."""

    member: Member | None
    weight: float
    born: int
    learnt: int

    def caught_up(self, rows: Lesson, end: int, train: Trainer) -> Expert:
        """The expert, once it has learnt the rows before `end`."""
        if self.learnt >= end or (self.member is not None and self.member.is_given):
            return self
        born, learnt, stop = rows.positions.searchsorted([self.born, self.learnt, end])
        member = self.member and self.member.continued(rows.take(slice(learnt, stop)))
        return replace(self, member=member or train(rows.take(slice(born, stop))), learnt=end)


@dataclass(frozen=True)
class WeightedMajority:
    """The experts, and the latest rows to refit them on."""

    experts: list[Expert]
    rows: Lesson | None

    @classmethod
    def start(cls, given: Member | None) -> WeightedMajority:
        return cls([Expert(given, 1.0, 0, 0)], None)

    def weighted(self) -> list[tuple[Member, float]]:
        return [(one.member, one.weight) for one in self.experts if one.member is not None]

    def chances(self, X: TableLike, n_rows: int, classes: np.ndarray) -> np.ndarray:
        return mean_chances(self.weighted(), X, n_rows, classes, by_vote=True)

    def learn(self, rows: Lesson, train: Trainer) -> WeightedMajority:
        experts, kept = self.experts, rows.after(self.rows)
        checks = rows.take((rows.positions + 1) % PERIOD == 0)
        is_online = hasattr(train.estimator, "partial_fit")
        said: dict[int, np.ndarray] = {}
        for i, (position, truth) in enumerate(
            zip(checks.positions, train.codes(checks), strict=True)
        ):
            if is_online:
                experts, said = [one.caught_up(kept, int(position), train) for one in experts], {}
            for one in experts:
                if one.member is not None and one.born not in said:
                    said[one.born] = one.member.says(checks, train.classes)
            votes = [said[one.born][i] if one.born in said else None for one in experts]
            experts = _checked(experts, votes, truth, int(position), len(train.classes))
        end = int(rows.positions[-1]) + 1
        experts = [one.caught_up(kept, end, train) for one in experts]
        return WeightedMajority(experts, kept.take(slice(-train.max_rows, None)))


def _checked(
    experts: list[Expert], votes: list[int | None], truth: int, position: int, n_classes: int
) -> list[Expert]:
    """Halve the wrong experts' weights, drop the weak ones, and add one if the vote was wrong."""
    weights, tally = [], np.zeros(n_classes)
    for expert, vote in zip(experts, votes, strict=True):
        weights.append(expert.weight * (1 if vote in (None, truth) else _PENALTY))
        if vote is not None:
            tally[vote] += weights[-1]
    pairs = zip(experts, (np.array(weights) / max(weights)).tolist(), strict=True)
    experts = [replace(one, weight=weight) for one, weight in pairs if weight >= _LEAST_WEIGHT]
    if tally.any() and tally.argmax() != truth:
        if len(experts) == _MOST_EXPERTS:
            del experts[int(np.argmin([one.weight for one in experts]))]
        experts.append(Expert(None, 1.0, position, position))
    return experts
