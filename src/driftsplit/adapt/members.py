"""The models of a pool, the labelled rows that they learn from, and what every pool offers."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from sklearn.base import BaseEstimator

from driftsplit._models.libraries import boosting_library, last_step, seeded
from driftsplit._tables.containers import join_tables, take_rows
from driftsplit._tables.labels import class_positions
from driftsplit._typing import TableLike


@dataclass(frozen=True)
class Lesson:
    """Labelled rows in the user's own container, oldest first, with their places in the stream."""

    X: TableLike
    y: np.ndarray
    positions: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray | slice) -> Lesson:
        """The rows at these positions. They hold no view of the others, nor of the user's."""
        rows = np.arange(len(self))[rows]
        return Lesson(take_rows(self.X, rows), self.y[rows], self.positions[rows])

    def after(self, earlier: Lesson | None) -> Lesson:
        """These rows, behind some earlier ones."""
        if earlier is None:
            return self
        y, positions = np.append(earlier.y, self.y), np.append(earlier.positions, self.positions)
        return Lesson(join_tables([earlier.X, self.X]), y, positions)


@dataclass(frozen=True)
class Member:
    """A fitted model and its classes. One that has seen a single class needs no model.

    Attributes
    ----------
    is_given : bool
        Whether it is the user's own fitted model, which is never trained further.
    """

    model: BaseEstimator | None
    classes: np.ndarray
    is_given: bool = False

    def chances(self, X: TableLike, n_rows: int, classes: np.ndarray) -> np.ndarray:
        """Of shape (n_rows, n_classes). A model with no chances gives its class all of it."""
        places = class_positions(self.classes.tolist(), classes)
        chances = np.zeros((n_rows, len(classes)))
        if self.model is None:
            chances[:, places[0]] = 1
        elif hasattr(self.model, "predict_proba"):
            chances[:, places] = self.model.predict_proba(X)
        else:
            chances[:, places] = np.asarray(self.model.predict(X)).reshape(-1, 1) == self.classes
        return chances

    def says(self, rows: Lesson, classes: np.ndarray) -> np.ndarray:
        """The position of each row's likeliest class."""
        return self.chances(rows.X, len(rows), classes).argmax(axis=1)

    def continued(self, rows: Lesson) -> Member | None:
        """A copy that has learnt these rows too, if the model can do that."""
        can_go_on = not self.is_given and hasattr(self.model, "partial_fit")
        if not (can_go_on and np.isin(rows.y, self.classes).all()):
            return None
        model: BaseEstimator = copy.deepcopy(self.model)
        return replace(self, model=model.partial_fit(rows.X, rows.y))


@dataclass
class Trainer:
    """Makes members, for a stream that has shown these classes so far."""

    estimator: BaseEstimator
    classes: np.ndarray
    max_rows: int
    rng: np.random.Generator

    def __call__(self, rows: Lesson) -> Member:
        """A member that has learnt the latest `max_rows` of these rows."""
        if len(rows) > self.max_rows:
            rows = rows.take(slice(-self.max_rows, None))
        classes, codes = np.unique(rows.y, return_inverse=True)
        if len(classes) == 1:
            return Member(None, classes)
        model = seeded(self.estimator, int(self.rng.integers(2**31 - 1)))
        # XGBoost takes no labels but 0, 1, 2 and so on, with none left out.
        is_coded = boosting_library(last_step(model)) == "xgboost"
        return Member(model.fit(rows.X, codes if is_coded else rows.y), classes)

    def codes(self, rows: Lesson) -> np.ndarray:
        """Each label's position among the classes."""
        return self.classes.searchsorted(rows.y)


class Pool(Protocol):
    """Members with weights. Learning makes a new pool, so that a failure changes nothing."""

    @classmethod
    def start(cls, given: Member | None) -> Self:
        """With the user's fitted model, or with none."""

    def learn(self, rows: Lesson, train: Trainer) -> Self:
        """The pool after a batch."""

    def weighted(self) -> list[tuple[Member, float]]:
        """Each member and its weight."""

    def chances(self, X: TableLike, n_rows: int, classes: np.ndarray) -> np.ndarray:
        """Of shape (n_rows, n_classes)."""


def mean_chances(
    weighted: list[tuple[Member, float]],
    X: TableLike,
    n_rows: int,
    classes: np.ndarray,
    *,
    by_vote: bool,
) -> np.ndarray:
    """The members' weighted chances, or their weighted votes. With no weight at all, equal ones."""
    total = np.zeros((n_rows, len(classes)))
    for member, weight in [one for one in weighted if one[1] > 0] or [
        (m, 1.0) for m, _ in weighted
    ]:
        chances = member.chances(X, n_rows, classes)
        total += weight * (np.eye(len(classes))[chances.argmax(axis=1)] if by_vote else chances)
    return total / total.sum(axis=1, keepdims=True)
