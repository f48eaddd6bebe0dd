"""The model that a detector watches, for classes or a quantity: the user's, or our own forest."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.frozen import FrozenEstimator

from driftsplit.core.encoding import RowEncoder, Scale, sum_by_column
from driftsplit.core.labels import Labels, class_positions
from driftsplit.core.learners import Forest
from driftsplit.core.model import answers_if_seen, deployed_model, predicted_classes
from driftsplit.core.rows import count_rows
from driftsplit.core.schema import Batch, Schema
from driftsplit.core.summary import RowSample

_REFERENCE_ROWS = 15_000
# In deviations beyond the usual range. One such label would outweigh all other errors.
_WILD_REACH = 50.0


def _is_tame(values: np.ndarray) -> np.ndarray:
    scale = Scale.learn(values[:, None])
    return ~scale.is_far(scale.standardise(values[:, None]), _WILD_REACH)[:, 0]


@dataclass
class Target:
    """Labels and answers as columns of numbers: class indicators, or the standardised quantity.

    Two classes make one column, since the first indicator only mirrors the second.
    """

    classes: np.ndarray | None
    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def learn(cls, y: Any, estimator: Any = None) -> Target:
        labels = Labels(y)
        is_regression = labels.is_continuous
        is_known = hasattr(getattr(estimator, "estimator", estimator), "__sklearn_tags__")
        if is_known and (is_regressor(estimator) or is_classifier(estimator)):
            is_regression = is_regressor(estimator)
        if not is_regression:
            return cls(labels.classes()[0])
        values = labels.numbers()
        values = values[_is_tame(values)]
        return cls(None, float(values.mean()), float(values.std() or 1.0))

    def tame_rows(self, y: Any) -> np.ndarray:
        """The positions of the reference's rows, but for those with a wild quantity."""
        if self.classes is not None:
            return np.arange(count_rows(y))
        return np.flatnonzero(_is_tame(Labels(y).numbers()))

    def _columns(self, values: np.ndarray) -> np.ndarray:
        if self.classes is None:
            return (np.reshape(values, (-1, 1)) - self.centre) / self.unit
        n_classes = len(self.classes)
        return (values[:, None] == np.arange(n_classes == 2, n_classes)).astype(np.float32)

    def encode(self, y: Any) -> np.ndarray:
        labels = Labels(y)
        return self._columns(
            labels.numbers() if self.classes is None else labels.positions(self.classes)
        )

    def answer(self, model: Any, X: Any) -> np.ndarray:
        """The model's predictions."""
        if self.classes is None:
            return self._columns(model.predict(X))
        return self._columns(predicted_classes(model, X, self.classes))

    def scores(self, model: Any, X: Any) -> np.ndarray:
        """The model's probabilities, or else its decision values, or else its predictions."""
        methods = [name for name in ("predict_proba", "decision_function") if hasattr(model, name)]
        if self.classes is None or not methods:
            return self.answer(model, X)
        scores = np.asarray(getattr(model, methods[0])(X))
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        own = np.asarray(getattr(model, "classes_", self.classes))
        return scores @ self._columns(class_positions(own, self.classes))


def grow_forest(
    features: np.ndarray,
    targets: np.ndarray,
    sources: np.ndarray,
    seed: int,
    n_jobs: int | None = None,
    kind: Any = RandomForestRegressor,
) -> tuple[Forest, np.ndarray]:
    """A small regression forest, and each column's importance in it."""
    width = features.shape[1]
    # Extra trees are quick, and need to see every feature in order to pass over noise.
    n_tried = width if kind is ExtraTreesRegressor else max(width // 3, 5)
    forest = kind(
        24,
        max_features=min(n_tried, width, 32),
        min_samples_leaf=3,
        max_depth=14,
        random_state=seed,
        n_jobs=n_jobs,
    ).fit(features, targets if targets.shape[1] > 1 else targets[:, 0])
    return Forest.of(forest), sum_by_column(forest.feature_importances_, sources)


@dataclass
class Teacher:
    """Our forest, fitted on part of the reference. It answers unless `model` is set."""

    target: Target
    encoder: RowEncoder
    forest: Forest
    importance: np.ndarray
    seed: int
    model: Any = None

    @classmethod
    def fit(
        cls, schema: Schema, reference: Batch, target: Target, seed: int, n_jobs: int | None
    ) -> tuple[Teacher, Batch, Batch]:
        """The teacher, the third of the rows that taught it, and the other rows."""
        rows = target.tame_rows(reference.y)
        rows = np.random.default_rng(seed).permutation(rows)[:_REFERENCE_ROWS]
        taught, others = map(reference.take, np.split(rows, [len(rows) // 3]))
        encoder = RowEncoder.learn(schema, taught)
        features = encoder.features(encoder.cells(taught))
        grown = grow_forest(features, target.encode(taught.y), encoder.sources, seed, n_jobs)
        return cls(target, encoder, *grown, seed), taught, others

    def has_seen(self, model: Any, rows: Batch, answer: Callable[[Any, Any], np.ndarray]) -> bool:
        """Whether a fitted model's answers show that it was trained on these rows."""
        own = answer(model, rows.raw)
        return answers_if_seen(model, rows, own, answer, *self.errors(rows), self.seed) is not None

    def adopt(self, estimator: Any, taught: Batch, has_seen: Callable[[Any], bool]) -> None:
        """Let one model, to which the other rows are new, answer for them and for every batch.

        That is a frozen one unless it `has_seen` them, and otherwise a clone fitted on `taught`.
        """
        if isinstance(estimator, FrozenEstimator) and has_seen(estimator.estimator):
            estimator = estimator.estimator
        if estimator is not None:
            self.model = deployed_model(estimator, taught.raw, taught.y, self.seed)

    def guess(self, cells: np.ndarray) -> np.ndarray:
        """The forest's answers."""
        return self.forest.predict(self.encoder.features(cells))

    def errors(self, rows: Batch) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
        """A function from answers on these rows to squared errors, and the forest's errors."""
        truth = self.target.encode(rows.y)

        def error(answers: np.ndarray) -> np.ndarray:
            return ((answers[:, : truth.shape[1]] - truth) ** 2).sum(axis=1)

        return error, error(self.guess(self.encoder.cells(rows)))

    def sample(self, batch: Batch, cap: int, answer: Callable[[Any, Any], np.ndarray]) -> RowSample:
        """Cells, followed by the model's answers if there is a model."""
        if self.model is None:
            return self.encoder.sample(batch, cap, self.seed)
        return self.encoder.sample(batch, cap, self.seed, lambda rows: answer(self.model, rows.raw))

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A sample's cells and answers."""
        cells, answers = np.split(rows.astype(np.float32), [len(self.importance)], axis=1)
        return cells, self.guess(cells) if self.model is None else answers
