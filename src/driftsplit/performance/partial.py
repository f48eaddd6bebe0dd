"""A batch of which only some rows have their labels yet.

The early ones may be a fair sample of rows like them. Or they may have come because of what
they are, as defaults and complaints do. Which rows have labels tells the two apart: if outcomes
decided that, the labelled rows must be those that were likeliest to have such outcomes.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import expit, xlog1py, xlogy

from driftsplit._models.learners import grow_trees
from driftsplit._models.outputs import Outcomes
from driftsplit.performance.rows import ScoredRows

_BINS = 6
_TREES = 10
_LABELS_PER_LEAF = 15
# What a fair sample's pattern must gain in log-likelihood, for each rate that it is free to set.
_COST_OF_A_RATE = 1.0


def outcome_cells(rows: ScoredRows, beliefs: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """A cell for each believed value, and for each row the place of the one nearest its label."""
    nearest = np.abs(beliefs.values - np.nan_to_num(rows.truth)[:, None]).argmin(axis=1)
    places = np.broadcast_to(np.arange(beliefs.values.shape[1]), beliefs.values.shape)
    if beliefs.values.dtype.kind == "f":
        return places, nearest
    return 2 * places + (beliefs.values == rows.outputs.prediction[:, None]), nearest


def by_outcome(rows: ScoredRows, beliefs: Outcomes, counts: np.ndarray) -> tuple[Outcomes, float]:
    """The beliefs for unlabelled rows if labels came by outcome, and the weight of that account.

    `counts` is how many of the batch's rows each of these stands for.
    """
    is_known = ~np.isnan(rows.truth)
    cells, nearest = outcome_cells(rows, beliefs)
    n_cells = cells.max() + 1
    expected = np.bincount(cells.ravel(), (beliefs.chances * counts[:, None]).ravel(), n_cells)
    arrived = np.bincount(cells[is_known, nearest[is_known]], counts[is_known], n_cells)
    rates = (arrived / (expected + 1e-9)).clip(1e-4, 1 - 1e-4)
    chance_known = (beliefs.chances * rates[cells]).sum(axis=1)
    waiting = beliefs.chances * (1 - rates[cells])

    edges = np.unique(np.quantile(chance_known, np.arange(1, _BINS) / _BINS))
    bins = edges.searchsorted(chance_known)
    free = (np.bincount(bins, counts * is_known) / np.maximum(np.bincount(bins, counts), 1e-9))[
        bins
    ]
    even = np.full(len(rows), np.average(is_known, weights=counts))
    n_read = counts * len(rows) / counts.sum()

    def likelihood(chance: np.ndarray) -> float:
        return float(n_read @ (xlogy(is_known, chance) + xlog1py(~is_known, -chance)))

    fair = max(likelihood(even), likelihood(free) - _COST_OF_A_RATE * _BINS)
    # Where the beliefs cannot tell rows apart, nothing speaks for either account.
    weight = float(expit(likelihood(chance_known.clip(1e-6, 1 - 1e-6)) - fair))
    return Outcomes(beliefs.values, waiting / waiting.sum(axis=1, keepdims=True)), weight


def stand_ins(rows: ScoredRows, inputs: np.ndarray, seed: int) -> tuple[np.ndarray, float]:
    """How many unlabelled rows each labelled one stands for, and the share that none is like.

    Trees sort the rows by whether they have a label. Within a leaf, the labels are a fair sample.
    """
    is_known, weight = ~np.isnan(rows.truth), rows.relative_weights
    leaf_rows = max(math.ceil(_LABELS_PER_LEAF / is_known.mean()), 20)
    inputs, rng = inputs.astype(np.float32), np.random.default_rng(seed)
    trees = grow_trees(inputs, is_known.astype(float), _TREES, 32, leaf_rows, rng, extra=True)
    stands_for = np.zeros(np.count_nonzero(is_known))
    for tree in trees:
        leaves = tree.apply(inputs)
        known, waiting = (
            np.bincount(leaves, weight * is_known),
            np.bincount(leaves, weight * ~is_known),
        )
        stands_for += (waiting / np.maximum(known, 1e-12))[leaves[is_known]] / _TREES
    matched = stands_for @ weight[is_known]
    return stands_for, max(float(weight[~is_known].sum() - matched), 0) / len(rows)


def with_labels(beliefs: Outcomes, truth: np.ndarray) -> Outcomes:
    """Labels where there are any, and the beliefs elsewhere."""
    is_known = ~np.isnan(truth)
    values = np.column_stack([beliefs.values, np.where(is_known, truth, beliefs.values[:, 0])])
    chances = np.column_stack([beliefs.chances * ~is_known[:, None], is_known])
    return Outcomes(values, chances)
