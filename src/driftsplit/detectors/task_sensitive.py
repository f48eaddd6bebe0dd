"""TSDD: distances in an embedding that was trained to gather each class."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.spatial.distance import cdist

from driftsplit._extras import require
from driftsplit._models.encoding import RowEncoder, sum_by_column
from driftsplit._models.sources import learn_target
from driftsplit._models.training import Layers, minimise, trainable
from driftsplit._stats.marginals import Marginals
from driftsplit._stats.means import Signal
from driftsplit._tables.batch import Batch, row_hashes
from driftsplit._typing import Columns, Seed
from driftsplit.detectors._sampling import SamplingDetector
from driftsplit.result import DriftResult
from driftsplit.summary import Summary

if TYPE_CHECKING:
    from torch import Tensor

_REFERENCE_ROWS = 25_000
_LAYERS = (100, 50, 20, 3)
_VALIDATION_SHARE = 0.2
_LEAST_SPREAD = 0.01


class TaskSensitiveDetector(SamplingDetector):
    """Watch how far rows fall from the nearest class centroid, in a learnt embedding.

    A network with layers of 100, 50 and 20 units maps rows to three dimensions. It is trained on
    cross-entropy, plus terms that pull rows to their class's centroid and push centroids apart.
    The batch's mean distance is compared, two-sided, with that of a fifth of the reference that
    was held out. Rows that the network was trained on lie closer, so a fall must show without
    them too. A change that carries rows right onto another centroid can go unseen.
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
        ignore_features: Columns = None,
        categorical_features: Columns = None,
        random_state: Seed = None,
    ) -> None:
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features
        self.random_state = random_state

    def _check_inputs(self, reference: Batch) -> None:
        super()._check_inputs(reference)
        self.target_ = learn_target(None, self.schema_, reference, wants_classes=True)
        self.target_.require_classes()

    def _fit(self, reference: Batch) -> None:
        y = self.target_.truth(reference.y).astype(int)
        rng = np.random.default_rng(self.seed_)
        train, validation = reference.split(1 - _VALIDATION_SHARE, _REFERENCE_ROWS, self.seed_)
        self.encoder_ = RowEncoder.learn(self.schema_, reference.take(train))
        taught = self.encoder_.cells(reference, train)
        self.taught_ = np.unique(_hashes(taught))
        self._train(self.encoder_.features(taught), y[train], y.max() + 1, rng)
        reach = sum_by_column((self.network_.weights[0] ** 2).sum(axis=1), self.encoder_.sources)
        cells = self.encoder_.cells(reference, validation)
        self.marginals_ = Marginals.learn(cells, reach / reach.sum())
        self.signal_ = Signal.learn(self._distances(cells), _LEAST_SPREAD)

    def _train(
        self, X: np.ndarray, y: np.ndarray, n_classes: int, rng: np.random.Generator
    ) -> None:
        torch = require("torch")
        embed, classify = Layers([X.shape[1], *_LAYERS], rng), Layers([_LAYERS[-1], n_classes], rng)
        centroids = trainable(rng.normal(size=(n_classes, _LAYERS[-1])))

        def loss(rows: Tensor, labels: Tensor) -> Tensor:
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

    def _test(self, summary: Summary) -> DriftResult:
        cells = summary.value.rows
        distances = self._distances(cells)
        design = self._design_effect(summary.n_rows)
        verdict = self.signal_.compare(distances, design, self.alpha, self.min_effect)
        old, new = self.signal_.values.mean(), distances.mean()
        if verdict["drift"] and new < old:
            fresh = distances[~np.isin(_hashes(cells), self.taught_)]
            if self.min_batch_size <= len(fresh) < len(distances):
                without = self.signal_.compare(fresh, design, self.alpha, self.min_effect)
                if not without["drift"]:
                    verdict, new = without, fresh.mean()
        reason = f"The mean distance to a centroid went from {old:.3g} to {new:.3g}."
        return self._row_result(verdict, cells, reason)


def _hashes(cells: np.ndarray) -> np.ndarray:
    return row_hashes(cells, cells[:, :0])
