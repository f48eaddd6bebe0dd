"""Whether the reference's own rows, weighted by a few simple conditions, reproduce a batch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from driftsplit.gaussian_split.damage import CLEAR_MOVE

_BINS = 16
_MOST_CONDITIONS = 4
_CANDIDATES = 5
_LEAST_ROWS = 20
# No selection is taken to make a kind of row more than this many times as common.
_LARGEST_WEIGHT = 100.0
# The chi-squared distance between two shapes from which one is no cut of the other.
_UNEVEN = 0.05
# A column that has collapsed looks like a selection of this share of the rows, or less.
_SLIVER = 0.025
# In units of `misfit_cost`: what a condition must explain; and the head start of new class shares,
# since a column's condition has the unfair gift of fitting its own margin exactly.
_LEAST_GAIN, _CLASS_CREDIT = 0.25, 0.5


def misfit_cost(surprise: np.ndarray) -> np.ndarray:
    """What it costs an account to leave columns this surprising. It is about 1 for a clear move.

    It grows slowly, so that one column that moved far is more believable than many that moved.
    """
    return np.log1p((surprise / CLEAR_MOVE) ** 2).sum(axis=-1) / 4


@dataclass
class Selection:
    """Weights for the reference's rows.

    Attributes
    ----------
    n_conditions : int
        The number of columns or scores that the weights depend on.
    uses_classes : bool
        Whether new class shares are the only one.
    bent : ndarray of shape (n_columns,)
        From 0 to 1: how far each column was not cut but reweighted into its new shape. That can
        imitate any damage to the column, so it is no evidence of selection.
    """

    weights: np.ndarray
    n_conditions: int
    uses_classes: bool
    bent: np.ndarray

    @classmethod
    def of_all(cls, n_rows: int, n_columns: int) -> Selection:
        """Equal weights."""
        return cls(np.full(n_rows, 1 / n_rows), 0, False, np.zeros(n_columns))

    @property
    def size(self) -> float:
        """The number of equal rows that the weighted ones are worth."""
        return float(self.weights.sum() ** 2 / (self.weights @ self.weights))

    def rows(self) -> np.ndarray:
        """As many positions as there are rows, each about as often as its weight says."""
        steps = (np.arange(len(self.weights)) + 0.5) / len(self.weights)
        drawn = self.weights.cumsum().searchsorted(steps * self.weights.sum())
        return np.random.default_rng(0).permutation(drawn)


def find_selection(
    known: np.ndarray,
    batch: np.ndarray,
    class_weights: np.ndarray | None,
    design_effects: np.ndarray,
) -> Selection:
    """Add the condition that best explains the columns' moves, for as long as one pays.

    Past the columns, which have `design_effects`, both tables hold scores, as further conditions.
    """
    old_bins, new_bins = _binned(known, batch)
    n_rows, width = known.shape
    n_columns = len(design_effects)
    noise = np.pad(design_effects, (0, width - n_columns), "mean") * (1 / len(batch) + 1 / n_rows)
    offsets = np.arange(width) * (_BINS + 1)
    entries = (old_bins + offsets).ravel()
    layout = np.ones(len(entries)), entries, np.arange(0, len(entries) + 1, width)
    members = sparse.csr_array(layout, shape=(n_rows, width * (_BINS + 1))).T
    wanted = np.bincount((new_bins + offsets).ravel(), minlength=members.shape[0]) / len(batch)
    wanted = wanted.reshape(width, -1)

    def compare(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shares = (members @ weights.T).T.reshape(len(weights), width, -1)
        gaps = np.abs((shares - wanted).cumsum(axis=-1)).max(axis=-1)
        # Weights must not look better for being noisier, so the noise is that of equal weights.
        return shares, gaps**2 / noise

    selection = Selection.of_all(n_rows, n_columns)
    (shares,), (surprise,) = compare(selection.weights[None])
    # A segment leaves whole bins empty, which marks it off exactly.
    is_filled = (wanted > 0)[np.arange(n_columns), old_bins[:, :n_columns]].all(axis=1)
    for _ in range(_MOST_CONDITIONS):
        leading = np.argsort(-surprise[:n_columns], kind="stable")[:_CANDIDATES]
        tried = [j for j in (*leading, *range(n_columns, width)) if surprise[j] > CLEAR_MOVE]
        factors = [(wanted[j] / np.maximum(shares[j], 1e-12))[old_bins[:, j]] for j in tried]
        if not tried:
            break
        if not selection.n_conditions and is_filled.sum() >= _LEAST_ROWS:
            factors.append(is_filled)
        if not selection.n_conditions and class_weights is not None:
            factors.append(class_weights)
        weights = selection.weights * np.array(factors) + 1e-12
        weights = np.minimum(weights, _LARGEST_WEIGHT * weights.mean(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        new_shares, new_surprise = compare(weights)
        costs = misfit_cost(new_surprise[:, :n_columns])
        if factors[-1] is class_weights:
            costs[-1] -= _CLASS_CREDIT
        best = int(costs.argmin())
        if costs[best] > misfit_cost(surprise[:n_columns]) - _LEAST_GAIN:
            break
        uses_classes = factors[best] is class_weights
        bent = selection.bent
        if best < len(tried) and tried[best] < n_columns:
            j = tried[best]
            bent[j] = _unevenness(wanted[j], shares[j], noise[j])
        selection = Selection(weights[best], selection.n_conditions + 1, uses_classes, bent)
        shares, surprise = new_shares[best], new_surprise[best]
    return selection


def _unevenness(wanted: np.ndarray, shares: np.ndarray, noise: float) -> float:
    """From 0 to 1: how far a condition is from keeping a fair part of the rows, all alike."""
    kept = wanted > 0
    known = np.maximum(shares[kept], 1e-12) / max(shares[kept].sum(), 1e-12)
    spread = ((wanted[kept] - known) ** 2 / (wanted[kept] + known)).sum() * 2
    unevenness = (spread - 2 * kept.sum() * noise) / _UNEVEN
    return float(np.clip(max(unevenness, 2 - shares[kept].sum() / _SLIVER), 0, 1))


def _binned(known: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bins at the quantiles of both samples, so that a cut's edge is one of theirs."""
    old, new = np.empty(known.shape, dtype=int), np.empty(batch.shape, dtype=int)
    places = np.linspace(0, 1, _BINS // 2)
    for j in range(known.shape[1]):
        edges = []
        for column, shares in ((known[:, j], places[1:-1]), (batch[:, j], places)):
            values = np.sort(column[~np.isnan(column)])
            edges.append(
                values[(shares * (len(values) - 1)).astype(int)] if values.size else values
            )
        ends = np.unique(np.concatenate([*edges, np.nextafter(edges[1][:1], -np.inf)]))
        for bins, column in ((old, known[:, j]), (new, batch[:, j])):
            bins[:, j] = np.where(np.isnan(column), _BINS, ends.searchsorted(column))
    return old, new
