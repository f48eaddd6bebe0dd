"""Which columns tell the classes apart, or decide a model's answers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc

from driftsplit._models.learners import Forest, grow_trees
from driftsplit.gaussian_split.embedding import Embedding

_MOST_COLUMNS = 256
# Shuffled copies of some inputs show how much importance noise gets. Among many idle columns, some
# would beat a few copies by luck, so a wide table gets one for every so many.
_SHADOWS, _INPUTS_PER_SHADOW = 8, 32
_ABOVE_NOISE = 1.25
_TREES = 12
_ROWS = 6000


@dataclass
class Survey:
    """A quick forest, and each column's share of its importance.

    A column gets none unless it beats shuffled columns, or its class means clearly differ. A
    learner that is fed noise reacts when that noise drifts, though no harm is done.
    """

    embedding: Embedding
    forest: Forest
    importance: np.ndarray

    @classmethod
    def run(
        cls, embedding: Embedding, inputs: np.ndarray, y: np.ndarray, n_classes: int, seed: int
    ) -> Survey:
        """The rows must be in random order."""
        rng = np.random.default_rng(seed)
        inputs, y, width = inputs[:_ROWS], y[:_ROWS], inputs.shape[1]
        n_shadows = max(_SHADOWS, width // _INPUTS_PER_SHADOW)
        shadows = rng.permuted(inputs[:, rng.integers(width, size=n_shadows)], axis=0)
        n_tried = min(max(_SHADOWS, (width + _SHADOWS) // 2), 64)
        both = np.empty((len(y), width + n_shadows), np.float32, order="F")
        both[:, :width], both[:, width:] = inputs, shadows
        trees = grow_trees(both, y, _TREES, n_tried, 3, rng, extra=True)
        del both
        found = np.mean([tree.feature_importances_ for tree in trees], axis=0)
        gains, noise = found[:width], found[width:]
        is_useful = gains > _ABOVE_NOISE * noise.max()
        is_useful |= _mean_pvalues(inputs, y) < 0.005 / width
        sources = embedding.sources
        importance = np.bincount(sources, np.maximum(gains - noise.mean(), 0.05 * gains) + 1e-9)
        if is_useful.any():
            importance *= np.bincount(sources, is_useful) > 0
        importance[np.argsort(-importance, kind="stable")[_MOST_COLUMNS:]] = 0
        return cls(embedding, Forest.of(trees, n_classes), importance / importance.sum())

    def chances(self, inputs: np.ndarray) -> np.ndarray:
        """The forest's class chances, with its shuffled columns held at their centre."""
        n_shadows = max(self.forest.feature.max() + 1 - inputs.shape[1], 0)
        return self.forest.predict(np.pad(inputs, ((0, 0), (0, n_shadows))))


def _mean_pvalues(inputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """One-way analysis of variance, which unlike scikit-learn's is quiet on constant columns."""
    members = (y == np.unique(y)[:, None]).astype(np.float32)
    centred = inputs - inputs.mean(axis=0)
    between = ((members @ centred) ** 2 / members.sum(axis=1, keepdims=True)).sum(axis=0)
    within = np.maximum(np.einsum("ij,ij->j", centred, centred) - between, 1e-6)
    k = max(len(members), 2)
    freedom = max(len(y) - k, 1)
    return fdtrc(k - 1, freedom, between / (k - 1) / within * freedom)
