"""EM on the scores, and the accuracy that stale boundaries have under its outcome.

Arrays are shaped (n_scores, n_classes, n_rows), with any further axes in front.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from driftsplit.gaussian_split.boundary import Gaussians
from driftsplit.gaussian_split.mixture import e_step, m_step

# Forests give many probabilities of exactly 0 and 1, which would have no log-odds.
_SMOOTHING = 0.05
_FLOOR = 0.05
SHARE_STEPS = 10


def log_odds(probabilities: np.ndarray) -> np.ndarray:
    """The score that a split stands on."""
    return np.log((probabilities + _SMOOTHING) / (1 + _SMOOTHING - probabilities))


def fit_gaussians(scores: np.ndarray, membership: np.ndarray) -> Gaussians:
    """The M step, with one deviation for both components.

    Scores are not Gaussian. Unequal deviations would hand the far tail to the wrong class.
    """
    gaussians = m_step(scores, 1.0, np.broadcast_to(membership, scores.shape), _FLOOR)
    gaussians.deviations[:] = np.sqrt((gaussians.weights * gaussians.deviations**2).sum(axis=0))
    return gaussians


def _peer_scores(probabilities: np.ndarray) -> np.ndarray:
    """For each score, the mean of the others: judged by itself, a score is never wrong."""
    if len(probabilities) == 1:
        return log_odds(probabilities)
    return log_odds((probabilities.sum(axis=0) - probabilities) / (len(probabilities) - 1))


@dataclass
class ScoreMixtures:
    """The labelled Gaussians of every score and class: on the score itself, and on its peers."""

    own: Gaussians
    peers: Gaussians
    shares: np.ndarray
    balanced: bool

    @classmethod
    def learn(cls, probabilities: np.ndarray, y: np.ndarray, balanced: bool) -> ScoreMixtures:
        members = y == np.arange(probabilities.shape[1])[:, None]
        own = fit_gaussians(log_odds(probabilities), members)
        if balanced:
            own.weights[:] = 0.5
        mixtures = cls(
            own, fit_gaussians(_peer_scores(probabilities), members), np.empty(0), balanced
        )
        mixtures.shares = mixtures.memberships(probabilities).mean(axis=-1)
        return mixtures

    def decisions(self, probabilities: np.ndarray) -> np.ndarray:
        """For each score and row, the class whose boundary the row has passed furthest."""
        rest, own = self.own.log_densities(log_odds(probabilities))
        return (own - rest).argmax(axis=1)

    def memberships(self, probabilities: np.ndarray) -> np.ndarray:
        """The E step from the labelled Gaussians: each row's chance of each class."""
        chances = e_step(self.peers, _peer_scores(probabilities)).astype(np.float32) + 1e-6
        return chances / chances.sum(axis=1, keepdims=True)

    def refit_shares(self, memberships: np.ndarray) -> np.ndarray:
        """Further EM steps that move the weights alone, and the memberships that follow.

        Left free, the means and deviations wander off to fit the scores' shape, not the classes.
        """
        ratios = np.ones_like(memberships[..., :1])
        expected = (memberships.shape[-1] * self.shares[..., None]).astype(np.float32)
        for _ in range(SHARE_STEPS):
            totals = ratios.swapaxes(-1, -2) @ memberships
            ratios = ratios * (memberships @ (1 / totals).swapaxes(-1, -2)) / expected + 1e-12
        weighted = memberships * ratios
        return weighted / weighted.sum(axis=-2, keepdims=True)

    def accuracy(self, memberships: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        """For each score, the share of the mixture that the decisions get right."""
        chosen = decisions[..., None, :] == np.arange(memberships.shape[-2])[:, None]
        right, mass = (memberships * chosen).sum(axis=-1), memberships.sum(axis=-1)
        return (right / mass).mean(axis=-1) if self.balanced else right.sum(-1) / mass.sum(-1)
