"""Whether a batch could be a mere selection of rows like the reference's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from driftsplit.core.ranks import auc

_ANCHORS = 3000
_PROBES = 1000
_NEAR = 3
# In deviations. It keeps tied rows, at distance 0, from making ratios meaningless.
_LEAST_DISTANCE = 0.01
# The least AUC above 0.5, for the distance in local spacings and for the plain distance.
# A selection from a sparse region raises the second, so its limit is higher.
_STRANGE_AREAS = (0.07, 0.15)
# Keeping an eighth of the population crowds it eightfold.
_CROWDED = 8.0
# The edge is where this many anchors lie further out. Rows may pass it this many times as often.
_EDGE_ANCHORS = 5
_OVERRUN = 6.0


def _nearest(rows: np.ndarray, anchors: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the k nearest anchors, and the distances to them."""
    k, index = min(k, len(anchors)), np.arange(len(rows))
    closeness = np.column_stack([rows, np.ones(len(rows), np.float32)]) @ np.vstack(
        [anchors.T, -0.5 * (anchors**2).sum(axis=1)]
    )
    nearest = np.empty((len(rows), k), dtype=int)
    for i in range(k):
        nearest[:, i] = closeness.argmax(axis=1)
        closeness[index, nearest[:, i]] = -np.inf
    return nearest, np.linalg.norm(rows[:, None] - anchors[nearest], axis=2) + _LEAST_DISTANCE


@dataclass
class Neighbours:
    """Reference rows as anchors, and how held-out reference rows sit among them."""

    weights: np.ndarray
    anchors: np.ndarray
    labels: np.ndarray
    spacing: np.ndarray
    usual_strangeness: np.ndarray
    usual_crowding: np.ndarray

    @classmethod
    def learn(cls, features: np.ndarray, y: np.ndarray, importance: np.ndarray) -> Neighbours:
        """The rows must be in random order."""
        weights = np.sqrt(importance).astype(np.float32)
        n_probes = min(_PROBES, -(-len(y) // 3))
        kept = slice(n_probes, n_probes + _ANCHORS)
        anchors, labels = features[kept] * weights, y[kept]
        spacing = _nearest(anchors, anchors, _NEAR + 1)[1][:, -_NEAR:].mean(axis=1)
        neighbours = cls(weights, anchors, labels, spacing, np.empty(0), np.empty(0))
        strangeness, pairs, counts = neighbours._place(features[:n_probes])
        neighbours.usual_strangeness = strangeness
        neighbours.usual_crowding = (pairs + 1) / (counts + 1) ** 2
        return neighbours

    def _place(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's distance, in local spacings and plain; by class, the pairs of rows that
        share an anchor, and the number of rows."""
        nearest, distances = _nearest(features * self.weights, self.anchors, _NEAR)
        hits = np.bincount(nearest.ravel(), minlength=len(self.anchors))
        pairs, counts = (
            np.bincount(self.labels, hits * (hits - 1.0)),
            np.bincount(self.labels, hits),
        )
        return (
            np.stack([distances[:, 0] / self.spacing[nearest[:, 0]], distances[:, 0]]),
            pairs,
            counts,
        )

    def look_altered(self, features: np.ndarray) -> bool:
        """Whether rows lie off the reference, crowd a spot or overrun its edge.

        The last two are counted within classes, so that new class shares do not look like them.
        """
        strangeness, pairs, counts = self._place(features)
        areas, noise = np.transpose(list(map(auc, self.usual_strangeness, strangeness)))
        expected_pairs = (self.usual_crowding * counts**2).sum()
        is_strange = (areas - 0.5 > np.maximum(_STRANGE_AREAS, 2.5 * noise)).any()
        is_crowded = pairs.sum() > _CROWDED * (expected_pairs + 2)
        return bool(is_strange or is_crowded or self._overrun(features * self.weights, counts))

    def _overrun(self, rows: np.ndarray, counts: np.ndarray) -> bool:
        """Whether too many rows lie past the reference's edge, in the direction that they moved."""
        heading = rows.mean(axis=0) - self.anchors.mean(axis=0)
        reach = self.anchors @ heading
        edge = np.argsort(reach)[-_EDGE_ANCHORS:]
        growth = counts / counts.sum() * len(reach) / np.maximum(np.bincount(self.labels), 1)
        expected = np.maximum(growth[self.labels[edge]], 1).sum() / len(reach) * len(rows)
        n_past = np.count_nonzero(rows @ heading > reach[edge[0]] + 1e-4 * np.ptp(reach))
        return n_past > _OVERRUN * expected + 3
