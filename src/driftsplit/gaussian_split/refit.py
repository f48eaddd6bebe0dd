"""Two Gaussians for each score and class: fitted to labels, and refitted to a batch by EM.

Probabilities are shaped (n_scores, n_classes, n_rows), and Gaussians (2, n_scores, n_classes).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from driftsplit.gaussian_split.boundary import Gaussians
from driftsplit.gaussian_split.chances import log_odds
from driftsplit.gaussian_split.mixture import fit_mixtures, m_step, with_one_deviation

_FLOOR = 0.05
_BINS = 48
_END = float(log_odds(np.ones(1))[0])
_CENTRES = (np.arange(_BINS) + 0.5) * 2 * _END / _BINS - _END


def labelled_gaussians(probabilities: np.ndarray, y: np.ndarray) -> Gaussians:
    """One for a class and one for the rest, with one deviation for both.

    Scores are not Gaussian. Unequal deviations would hand the far tail to the wrong class.
    """
    members = y == np.arange(probabilities.shape[1])[:, None]
    each = [m_step(log_odds(score), 1.0, members, _FLOOR) for score in probabilities]
    parts = zip(*((one.weights, one.means, one.deviations) for one in each), strict=True)
    return with_one_deviation(Gaussians(*(np.stack(part, axis=1) for part in parts)))


def gaussian_log_odds(gaussians: Gaussians, probabilities: np.ndarray) -> np.ndarray:
    """How far each row has passed each boundary: the E step, in log-odds."""
    (rest, own), weights = gaussians.means, gaussians.weights
    slope = sharpness(gaussians)
    offset = np.log(weights[1] / weights[0]) - slope * (rest + own) / 2
    return slope[..., None].astype("f") * log_odds(probabilities) + offset[..., None].astype("f")


def sharpness(gaussians: Gaussians) -> np.ndarray:
    """The log-odds that one unit of the score is worth."""
    return (gaussians.means[1] - gaussians.means[0]) / gaussians.deviations[0] ** 2


@dataclass
class Refit:
    """EM's Gaussians, and whether it converged, of shape (n_scores, n_classes)."""

    gaussians: Gaussians
    converged: np.ndarray

    @classmethod
    def run(cls, labelled: Gaussians, probabilities: np.ndarray, shares: np.ndarray) -> Refit:
        """Move the means and the deviation, with the weights held at these class shares.

        With free weights too, EM would fit the scores' shape instead of the classes.
        """
        shape = probabilities.shape[:2]
        n_mixtures = shape[0] * shape[1]
        bins = (
            ((log_odds(probabilities) + _END) * (_BINS / (2 * _END))).astype(int).clip(0, _BINS - 1)
        )
        bins += _BINS * np.arange(n_mixtures).reshape(*shape, 1)
        counts = np.bincount(bins.ravel(), minlength=n_mixtures * _BINS).reshape(-1, _BINS)
        own = np.broadcast_to(shares.clip(1e-6, 1 - 1e-6), shape).ravel()
        start = Gaussians(
            np.stack([1 - own, own]),
            labelled.means.reshape(2, -1),
            labelled.deviations.reshape(2, -1),
        )
        points = np.broadcast_to(_CENTRES, counts.shape)
        fitted, converged = fit_mixtures(points, counts, start, floor=_FLOOR, is_constrained=True)
        parts = fitted.weights, fitted.means, fitted.deviations
        return cls(
            Gaussians(*(part.reshape(2, *shape) for part in parts)), converged.reshape(shape)
        )
