"""Scores learnt from random rows and features, each fitted out of sample."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.neural_network import MLPClassifier

from driftsplit.core.learners import Forest, Network

# Unlike learners fail in unlike ways, and the deployed model may be of either kind.
# Networks stay under a quarter of the vote: alone, they would alarm on any extrapolation.
KINDS = ("forest", "network", "extra trees", "forest", "extra trees")
# Trees also draw their features anew at every node.
_FEATURE_SHARE = 0.95
_MOST_COLUMNS = 256
_SHADOWS = 8
_TREES = 12
_DEPTH = 14
_NETWORK_STEPS = 180


def survey_columns(
    features: np.ndarray, sources: np.ndarray, y: np.ndarray, n_classes: int, seed: int
) -> tuple[Forest, np.ndarray]:
    """A forest that predicts `y`, and each column's share of its importance.

    A column gets none unless it beats shuffled columns, or its class means clearly differ.
    A learner that is fed noise reacts when that noise drifts, though no harm is done.
    """
    rng = np.random.default_rng(seed)
    width = features.shape[1]
    shadows = rng.permuted(features[:, rng.integers(width, size=_SHADOWS)], axis=0)
    forest = ExtraTreesClassifier(
        24,
        max_features=min(width + _SHADOWS, max(_SHADOWS, (width + _SHADOWS) // 2), 64),
        min_samples_leaf=3,
        max_depth=_DEPTH,
        random_state=seed,
    ).fit(np.hstack([features, shadows]), y)
    gains, noise = np.split(forest.feature_importances_, [width])
    is_useful = (gains > 1.25 * noise.max()) | (_mean_pvalues(features, y) < 0.005 / width)
    importance = np.bincount(sources, np.maximum(gains - noise.mean(), 0.05 * gains) + 1e-9)
    if is_useful.any():
        importance *= np.bincount(sources, is_useful) > 0
    importance[np.argsort(-importance, kind="stable")[_MOST_COLUMNS:]] = 0
    return Forest.of(forest, n_classes), importance / importance.sum()


def survey_predict(forest: Forest, features: np.ndarray) -> np.ndarray:
    """Run the survey's forest, with its shuffled columns held at their centre."""
    return forest.predict(np.pad(features, ((0, 0), (0, _SHADOWS))))


def _mean_pvalues(features: np.ndarray, y: np.ndarray) -> np.ndarray:
    """One-way analysis of variance, which unlike scikit-learn's is quiet on constant columns."""
    members = (y == np.unique(y)[:, None]).astype(np.float32)
    centred = features - features.mean(axis=0)
    between = ((members @ centred) ** 2 / members.sum(axis=1, keepdims=True)).sum(axis=0)
    within = np.maximum((centred**2).sum(axis=0) - between, 1e-6)
    k, n = max(len(members), 2), len(y)
    return fdtrc(k - 1, max(n - k, 1), between / (k - 1) / within * max(n - k, 1))


@dataclass
class Score:
    """One learner for each fold. Row i is always scored by learner i modulo their number.

    A batch is dealt out to them as the reference was, so that with no drift the two
    have scores of the same distribution.
    """

    kind: str
    features: np.ndarray
    learners: list[Forest | Network]
    seed: int

    @classmethod
    def fit(
        cls, kind: str, X: np.ndarray, sources: np.ndarray, y: np.ndarray, n_classes: int, seed: int
    ) -> Score:
        columns = np.unique(sources)
        offered = np.random.default_rng(seed).permutation(columns)
        features = np.flatnonzero(np.isin(sources, offered[: round(_FEATURE_SHARE * len(columns))]))
        score = cls(kind, features, [], seed)
        # A small reference cannot spare half of its rows.
        n_folds = 2 if len(y) >= 1000 or len(y) < 40 else 3
        folds = score._folds(len(y), n_folds)
        for fold in range(n_folds):
            rows = folds != fold
            score.learners.append(
                _learn(kind, X[rows][:, features], y[rows], n_classes, seed + fold)
            )
        return score

    def _folds(self, n_rows: int, n_folds: int) -> np.ndarray:
        return np.random.default_rng(self.seed).permutation(n_rows) % n_folds

    def probabilities(self, X: np.ndarray) -> np.ndarray:
        """Of shape (n_classes, n_rows). On the reference itself they are out of sample."""
        folds = self._folds(len(X), len(self.learners))
        chosen = X[:, self.features]
        parts = [learner.predict(chosen[folds == i]) for i, learner in enumerate(self.learners)]
        probabilities = np.empty((parts[0].shape[1], len(X)), np.float32)
        probabilities[:, np.argsort(folds, kind="stable")] = np.concatenate(parts).T
        return probabilities


def _learn(kind: str, X: np.ndarray, y: np.ndarray, n_classes: int, seed: int) -> Forest | Network:
    if kind == "network":
        batch_size = min(200, -(-len(y) // 4))
        network = MLPClassifier(
            hidden_layer_sizes=(64,),
            alpha=0.01,
            batch_size=batch_size,
            learning_rate_init=0.01,
            max_iter=min(15, max(5, _NETWORK_STEPS * batch_size // len(y))),
            random_state=seed,
        )
        return Network.train(network, X, y, n_classes)
    options = {"min_samples_leaf": 2, "max_depth": _DEPTH, "random_state": seed}
    if kind == "forest":
        forest = RandomForestClassifier(_TREES, **options)
    else:
        forest = ExtraTreesClassifier(_TREES, max_features=min(-(-X.shape[1] // 2), 32), **options)
    return Forest.of(forest.fit(X, y), n_classes)
