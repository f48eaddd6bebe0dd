"""Learn++.NSE (Elwell and Polikar 2011): a member for each batch, weighed by its recent errors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from driftsplit._typing import TableLike
from driftsplit.adapt.members import Lesson, Member, Trainer, mean_chances

# The published sigmoid, of a member's age in batches.
_SLOPE, _CENTRE = 0.5, 10.0
# The published pool grows without end. Ours drops its weakest member beyond this.
_MOST_MEMBERS = 50
# A flawless member's weight would be infinite.
_LEAST_ERROR = 1e-9


@dataclass(frozen=True)
class LearnNSE:
    """The members, each with its mean β since it was made, and the batches that it has met."""

    members: list[Member]
    betas: np.ndarray
    ages: np.ndarray

    @classmethod
    def start(cls, given: Member | None) -> LearnNSE:
        members = [] if given is None else [given]
        return cls(members, np.full(len(members), 0.5), np.zeros(len(members), int))

    def weighted(self) -> list[tuple[Member, float]]:
        return list(zip(self.members, (-np.log(self.betas)).tolist(), strict=True))

    def chances(self, X: TableLike, n_rows: int, classes: np.ndarray) -> np.ndarray:
        return mean_chances(self.weighted(), X, n_rows, classes, by_vote=True)

    def learn(self, rows: Lesson, train: Trainer) -> LearnNSE:
        truth, classes = train.codes(rows), train.classes
        said = [member.says(rows, classes) for member in self.members]
        votes = np.zeros((len(rows), len(classes)))
        for own, beta in zip(said, self.betas, strict=True):
            votes[np.arange(len(rows)), own] += _LEAST_ERROR - np.log(beta)
        is_wrong = (votes.argmax(axis=1) != truth) | (not self.members)
        # Rows that the pool gets wrong count most.
        row_weights = np.where(is_wrong, 1, max(is_wrong.mean(), _LEAST_ERROR))
        members = [*self.members, train(rows)]
        said.append(members[-1].says(rows, classes))
        errors = np.average(np.array(said) != truth, axis=1, weights=row_weights)
        errors = errors.clip(_LEAST_ERROR, 0.5)
        betas, ages = np.append(self.betas, [1]), np.append(self.ages, [0])
        # The published weighted mean over a member's life, kept as a running one.
        recency = expit(_SLOPE * (np.arange(ages.max() + 1) - _CENTRE))
        betas += (recency / recency.cumsum())[ages] * (errors / (1 - errors) - betas)
        if len(members) > _MOST_MEMBERS:
            weakest = int(betas[:-1].argmax())
            del members[weakest]
            betas, ages = np.delete(betas, weakest), np.delete(ages, weakest)
        return LearnNSE(members, betas, ages + 1)
