"""Trees that learn the residuals from labelled rows, for several lengths of memory at once."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from driftsplit._models.encoding import RowEncoder
from driftsplit._models.learners import Forest, grow_trees
from driftsplit.gaussian_split.embedding import Embedding
from driftsplit.performance.residuals import Residuals
from driftsplit.performance.rows import ScoredRows

_TREES = 20
_LEAF_ROWS = 8
# With a memory, about so many rows shape a tree. All rows then give its leaves their means.
_ROWS_PER_TREE = 1500
_MOST_TARGETS = 12
_MOST_INPUTS_TRIED = 24
# A node's mean is pulled towards its parent's as if by this many fresh rows.
_PRIOR_ROWS = 6.0
# The trees are shaped for all memories, so no row counts for less than this there.
_LEAST_WEIGHT = 0.03
# Bins of the model's answer, for the beliefs that look at no feature.
_BINS = 8


@dataclass
class ResidualModel:
    """Expected residuals: for each memory by the trees, and then by the model's answer alone.

    Attributes
    ----------
    edges, by_bin : ndarray
        The bins of the answer, and their means, of shape (n_bins, n_memories, n_residuals).
    """

    residuals: Residuals
    embedding: Embedding
    forest: Forest
    edges: np.ndarray
    by_bin: np.ndarray

    @classmethod
    def fit(
        cls,
        residuals: Residuals,
        encoder: RowEncoder,
        rows: ScoredRows,
        half_lives: tuple[float, ...],
        seed: int,
    ) -> ResidualModel:
        """From labelled rows, oldest first. A row's age is the number that came after it."""
        targets, ages = residuals.of(rows), np.arange(len(rows))[::-1]
        weights = 0.5 ** (ages[:, None] / np.array(half_lives))
        embedding, features = Embedding.learn(encoder, rows.cells, targets, ages)
        answers = residuals.inputs(rows.outputs)
        has_memory = np.isfinite(half_lives[0])
        age_input = np.log(ages + half_lives[0]) if has_memory else np.zeros(len(rows))
        inputs = np.column_stack([features, answers, age_input]).astype(np.float32)
        n_tried = min(math.ceil(inputs.shape[1] / 2), _MOST_INPUTS_TRIED)
        leading = np.argsort(-targets.std(axis=0), kind="stable")[:_MOST_TARGETS]
        shaping, rng = targets[:, leading].astype(float), np.random.default_rng(seed)
        worth, trees = np.maximum(weights.mean(axis=1), _LEAST_WEIGHT), []
        for _ in range(_TREES):
            # Rows are drawn by their worth, and then weigh that much less.
            chances = np.minimum(worth * _ROWS_PER_TREE / worth.sum(), 1)
            drawn = np.flatnonzero(rng.random(len(rows)) < chances) if has_memory else slice(None)
            weight = worth[drawn] / chances[drawn]
            settings = 1, n_tried, _LEAF_ROWS, rng
            trees += grow_trees(inputs[drawn], shaping[drawn], *settings, extra=True, weight=weight)
        forest = Forest.of(trees)
        leaves = forest.roots[:, None] + np.array([tree.apply(inputs, False) for tree in trees])
        forest = replace(forest, value=_node_means(forest, leaves, weights, targets))

        edges = np.unique(np.quantile(answers[:, 0], np.arange(1, _BINS) / _BINS))
        members = edges.searchsorted(answers[:, 0]) == np.arange(len(edges) + 1)[:, None]
        mass, sums = members @ weights, np.einsum("bn,nm,nr->bmr", members, weights, targets)
        usual = (members @ targets) / np.maximum(members.sum(axis=1, keepdims=True), 1)
        change = (sums - mass[..., None] * usual[:, None]).sum(axis=0) / mass.sum(axis=0)[:, None]
        prior = usual[:, None] + change
        by_bin = (sums + 3 * _PRIOR_ROWS * prior) / (mass[..., None] + 3 * _PRIOR_ROWS)
        return cls(residuals, embedding, forest, edges, by_bin)

    def expected(self, rows: ScoredRows) -> np.ndarray:
        """For the rows that come next, of shape (2 * n_memories, n_rows, n_residuals)."""
        answers = self.residuals.inputs(rows.outputs)
        youngest = np.zeros(len(rows))
        inputs = np.column_stack([self.embedding(rows.cells), answers, youngest]).astype(np.float32)
        by_tree = self.forest.predict(inputs).reshape(len(rows), *self.by_bin.shape[1:])
        return np.concatenate([by_tree, self.by_answer(rows)], axis=1).transpose(1, 0, 2)

    def by_answer(self, rows: ScoredRows) -> np.ndarray:
        """By the model's answer alone, of shape (n_rows, n_memories, n_residuals)."""
        return self.by_bin[self.edges.searchsorted(self.residuals.inputs(rows.outputs)[:, 0])]


def _node_means(
    forest: Forest, leaves: np.ndarray, weights: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Each node's weighted mean residuals, for every memory, shrunk towards its parent's."""
    n_nodes, n_memories = len(forest.feature), weights.shape[1]
    terms = weights[:, :, None] * np.column_stack([np.ones(len(targets)), targets])[:, None]
    terms = np.tile(terms.reshape(len(targets), -1), (len(leaves), 1))
    sums = np.column_stack([np.bincount(leaves.ravel(), term, n_nodes) for term in terms.T])
    children = forest.children.reshape(-1, 2)
    levels, nodes = [], forest.roots
    for _ in range(forest.depth):
        levels.append(nodes[children[nodes, 0] != nodes])
        nodes = children[levels[-1]].ravel()
    for parents in reversed(levels):
        sums[parents] = sums[children[parents]].sum(axis=1)
    sums = sums.reshape(n_nodes, n_memories, -1)
    mass, totals = sums[..., :1], sums[..., 1:]
    means = totals / np.maximum(mass, 1e-12)
    for parents in levels:
        for side in children[parents].T:
            means[side] = (totals[side] + _PRIOR_ROWS * means[parents]) / (mass[side] + _PRIOR_ROWS)
    return means.reshape(n_nodes, -1).astype(np.float32)
