"""The accuracy updated ensemble, AUE2 (Brzezinski and Stefanowski 2014)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from driftsplit._typing import TableLike
from driftsplit.adapt.members import Lesson, Member, Trainer, mean_chances

_MOST_MEMBERS = 10
# A batch of one class would give infinite weights.
_LEAST_ERROR = 1e-9


@dataclass(frozen=True)
class AccuracyUpdated:
    """Members, weighed by their squared error on the latest batch."""

    members: list[Member]
    weights: list[float]

    @classmethod
    def start(cls, given: Member | None) -> AccuracyUpdated:
        return cls([], []) if given is None else cls([given], [1.0])

    def weighted(self) -> list[tuple[Member, float]]:
        return list(zip(self.members, self.weights, strict=True))

    def chances(self, X: TableLike, n_rows: int, classes: np.ndarray) -> np.ndarray:
        return mean_chances(self.weighted(), X, n_rows, classes, by_vote=False)

    def learn(self, rows: Lesson, train: Trainer) -> AccuracyUpdated:
        truth = train.codes(rows)
        shares = np.bincount(truth) / len(truth)
        by_chance = float(shares @ (1 - shares) ** 2) + _LEAST_ERROR
        members, weights = list(self.members), []
        for member in members:
            chances = member.chances(rows.X, len(rows), train.classes)[np.arange(len(rows)), truth]
            weights.append(1 / (by_chance + float(np.mean((1 - chances) ** 2))))
        if len(members) == _MOST_MEMBERS:
            weakest = int(np.argmin(weights))
            del members[weakest], weights[weakest]
        # The published members go on learning. One with no partial_fit stays as it is.
        members = [member.continued(rows) or member for member in members]
        return AccuracyUpdated([*members, train(rows)], [*weights, 1 / by_chance])
