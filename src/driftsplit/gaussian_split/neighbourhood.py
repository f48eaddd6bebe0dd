"""How far rows lie from the reference's, in units of the spacing there."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from driftsplit._stats.ranks import mid_ranks
from driftsplit.summary import every_nth

_ANCHORS = 2000
_PROBES = 800
_NEAR = 3
# In deviations. It keeps tied rows, at distance 0, from making ratios meaningless.
_LEAST_DISTANCE = 0.01


@dataclass
class Neighbourhood:
    """Reference rows as anchors, and how held-out reference rows sit among them.

    Distances are over the spacing at the nearest anchor, so that rows selected from a sparse
    region do not look strange.
    """

    inputs: np.ndarray
    weights: np.ndarray
    anchors: np.ndarray
    spacing: np.ndarray
    usual: np.ndarray

    @classmethod
    def learn(
        cls, inputs: np.ndarray, importance: np.ndarray, is_probe: np.ndarray
    ) -> Neighbourhood:
        """The rows must be in random order, and no probe may have a twin among the others."""
        used = np.flatnonzero(importance)
        weights = np.sqrt(importance[used]).astype(np.float32)
        anchors = inputs[~is_probe][:_ANCHORS, used] * weights
        nearest = _nearest(anchors, anchors, min(_NEAR + 1, len(anchors)))[:, 1:]
        spacing = np.linalg.norm(anchors[:, None] - anchors[nearest], axis=2).mean(axis=1)
        neighbourhood = cls(used, weights, anchors, spacing + _LEAST_DISTANCE, np.empty(0))
        neighbourhood.usual = np.sort(neighbourhood._distances(inputs[is_probe][:_PROBES]))
        return neighbourhood

    def _distances(self, inputs: np.ndarray) -> np.ndarray:
        rows = inputs[:, self.inputs] * self.weights
        nearest = _nearest(rows, self.anchors, 1)[:, 0]
        distances = np.linalg.norm(rows - self.anchors[nearest], axis=1) + _LEAST_DISTANCE
        return distances / self.spacing[nearest]

    def strangeness(self, inputs: np.ndarray) -> float:
        """The chance that a row lies further out than a reference row, less a half.

        It is shrunk where it is within its own noise, so that a few rows show little by chance.
        """
        distances = self._distances(inputs[every_nth(len(inputs), _PROBES)])
        excess = float(mid_ranks(self.usual, distances).mean()) - 0.5
        noise = math.sqrt((1 / len(distances) + 1 / len(self.usual)) / 12)
        return excess * excess**2 / (excess**2 + noise**2)


def _nearest(rows: np.ndarray, anchors: np.ndarray, k: int) -> np.ndarray:
    """The positions of the k nearest anchors."""
    closeness = rows @ anchors.T
    closeness -= 0.5 * (anchors**2).sum(axis=1)
    nearest = np.empty((len(rows), k), dtype=int)
    for i in range(k):
        nearest[:, i] = closeness.argmax(axis=1)
        closeness[np.arange(len(rows)), nearest[:, i]] = -np.inf
    return nearest
