"""Our own small forest, which stands in where the user gives no model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from driftsplit._models.encoding import RowEncoder, sum_by_column
from driftsplit._models.learners import Forest
from driftsplit._models.outputs import Outputs, Target
from driftsplit._tables.batch import Batch


def grow_forest(
    features: np.ndarray,
    targets: np.ndarray,
    sources: np.ndarray,
    seed: int,
    n_jobs: int | None = None,
    *,
    extra_trees: bool = False,
) -> tuple[Forest, np.ndarray]:
    """A small regression forest, and each column's importance in it."""
    width = features.shape[1]
    kind = ExtraTreesRegressor if extra_trees else RandomForestRegressor
    # Extra trees are quick, and need to see every feature in order to pass over noise.
    n_tried = width if extra_trees else max(width // 3, 5)
    forest = kind(
        24,
        max_features=min(n_tried, width, 32),
        min_samples_leaf=3,
        max_depth=14,
        random_state=seed,
        n_jobs=n_jobs,
    )
    forest.fit(features, targets if targets.shape[1] > 1 else targets[:, 0])
    return Forest.of(forest.estimators_), sum_by_column(forest.feature_importances_, sources)


@dataclass
class StandIn:
    """A forest that was fitted on part of the reference, and answers from cells alone."""

    target: Target
    encoder: RowEncoder
    forest: Forest
    importance: np.ndarray

    @classmethod
    def learn(
        cls,
        target: Target,
        encoder: RowEncoder,
        taught: Batch,
        truth: np.ndarray,
        seed: int,
        n_jobs: int | None,
    ) -> StandIn:
        """Fit the forest, on all but the rows with a wild label."""
        tame = np.flatnonzero(~target.is_wild(truth))
        features = encoder.features(encoder.cells(taught, tame))
        columns = target.columns(truth[tame])
        forest, importance = grow_forest(features, columns, encoder.sources, seed, n_jobs)
        return cls(target, encoder, forest, importance)

    def guess(self, cells: np.ndarray) -> np.ndarray:
        """The forest's answers, laid out as `Target.columns`."""
        return self.forest.predict(self.encoder.features(cells))

    def answer(self, cells: np.ndarray) -> Outputs:
        """The forest's answers, as a model would give them."""
        return self.target.outputs_of(self.guess(cells))
