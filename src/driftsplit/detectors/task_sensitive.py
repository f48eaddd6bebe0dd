"""TSDD: distances in an embedding that was trained to gather each class."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from driftsplit.core.base import BaseDriftDetector
from driftsplit.core.encoding import RowEncoder, sum_by_column
from driftsplit.core.extras import require
from driftsplit.core.labels import Labels
from driftsplit.core.margins import Margins
from driftsplit.core.means import Signal
from driftsplit.core.parameters import draw_seed
from driftsplit.core.result import DriftResult
from driftsplit.core.schema import Batch
from driftsplit.core.summary import RowSample, Summary
from driftsplit.core.training import Layers, minimise, trainable

_REFERENCE_ROWS = 25_000
_BATCH_ROWS = 10_000
_LAYERS = (100, 50, 20, 3)
_VALIDATION_SHARE = 0.2
_LEAST_SPREAD = 0.01


class TaskSensitiveDetector(BaseDriftDetector):
    """Watch how far rows fall from the nearest class centroid, in a learnt embedding.

    A network with layers of 100, 50 and 20 units maps rows to three dimensions. It is trained on
    cross-entropy, plus terms that pull rows to their class's centroid and push centroids apart.
    The batch's mean distance is compared, two-sided, with that of a fifth of the reference that
    was held out. A change that carries rows right onto another centroid can go unseen.
    `fit` needs the torch extra; `detect` does not.

    Parameters
    ----------
    alpha : float, default=0.05
    min_effect : float, default=0.1
        The least change of the mean distance, in deviations of the rows' distances. It is about
        what 1,000 rows can show.
    ignore_features, categorical_features
        See `BaseDriftDetector`.
    random_state : int, RandomState or None

    References
    ----------
    Castellani, Schmitt and Hammer (2021), "Task-sensitive concept drift detector with constraint
    embedding".

    Examples
    --------
    >>> from driftsplit import TaskSensitiveDetector
    >>> from driftsplit.datasets import make_drift
    >>> data = make_drift("real", random_state=0)
    >>> detector = TaskSensitiveDetector(random_state=0).fit(data.X_reference, data.y_reference)
    >>> detector.detect(data.X_batch).drift
    True
    """

    min_reference_size = 50
    _needs_labels = True

    def __init__(
        self,
        *,
        alpha: float = 0.05,
        min_effect: float = 0.1,
        ignore_features: Any = None,
        categorical_features: Any = None,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features
        self.random_state = random_state

    def _fit(self, reference: Batch) -> None:
        self.seed_ = draw_seed(self.random_state)
        classes, y = Labels(reference.y).classes()
        if len(y) < self.min_reference_size:
            return
        rng = np.random.default_rng(self.seed_)
        rows = rng.permutation(len(y))[:_REFERENCE_ROWS]
        validation, train = np.split(rows, [int(_VALIDATION_SHARE * len(rows))])
        self.encoder_ = RowEncoder.learn(self.schema_, reference.take(train))
        features = self.encoder_.features(self.encoder_.cells(reference, train))
        self._train(features, y[train], len(classes), rng)
        reach = sum_by_column((self.network_.weights[0] ** 2).sum(axis=1), self.encoder_.sources)
        cells = self.encoder_.cells(reference, validation)
        self.margins_ = Margins.learn(cells, reach / reach.sum())
        self.signal_ = Signal.learn(self._distances(cells), _LEAST_SPREAD)

    def _train(
        self, X: np.ndarray, y: np.ndarray, n_classes: int, rng: np.random.Generator
    ) -> None:
        torch = require("torch")
        embed, classify = Layers([X.shape[1], *_LAYERS], rng), Layers([_LAYERS[-1], n_classes], rng)
        centroids = trainable(rng.normal(size=(n_classes, _LAYERS[-1])))

        def loss(rows: Any, labels: Any) -> Any:
            points = embed(rows)
            pull = (points - centroids[labels]).square().sum(dim=1).mean()
            push = (-torch.pdist(centroids)).exp().mean()
            return torch.nn.functional.cross_entropy(classify(points), labels) + 0.5 * pull + push

        parameters = [*embed.parameters, *classify.parameters, centroids]
        minimise(loss, parameters, (X, y), min(60 + len(y) // 10, 600), 0.005, rng)
        self.network_, self.centroids_ = embed.network(), centroids.detach().numpy()

    def _distances(self, cells: np.ndarray) -> np.ndarray:
        points = self.network_.predict(self.encoder_.features(cells))
        return cdist(points, self.centroids_).min(axis=1)

    def _summarise(self, batch: Batch) -> RowSample:
        return self.encoder_.sample(batch, _BATCH_ROWS, self.seed_)

    def _test(self, summary: Summary) -> DriftResult:
        cells = summary.value.rows
        distances = self._distances(cells)
        verdict = self.signal_.compare(distances, self.alpha, self.min_effect)
        names = self.schema_.tested_names
        return DriftResult(
            **verdict,
            features=self.margins_.records(names, cells, verdict["drift"], self.alpha),
            reason=f"The mean distance to a centroid went from {self.signal_.values.mean():.3g} "
            f"to {distances.mean():.3g}.",
        )
