"""Two-component EM on weighted points, for many splits at once."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from driftsplit.gaussian_split.boundary import Gaussians


def with_one_deviation(gaussians: Gaussians) -> Gaussians:
    """Both components with their pooled deviation."""
    pooled = np.sqrt((gaussians.weights * gaussians.deviations**2).sum(axis=0))
    return Gaussians(gaussians.weights, gaussians.means, np.stack([pooled, pooled]))


def m_step(
    points: np.ndarray, counts: np.ndarray | float, membership: np.ndarray, floor: float
) -> Gaussians:
    """The two Gaussians that fit points with these memberships, be they chances or labels."""
    mass = np.stack([counts * (1 - membership), counts * membership])
    moment = mass * points
    return Gaussians.from_sums(mass.sum(-1), moment.sum(-1), (moment * points).sum(-1), floor)


def fit_mixtures(
    points: np.ndarray,
    counts: np.ndarray,
    start: Gaussians,
    *,
    floor: float,
    tolerance: float = 1e-3,
    max_steps: int = 100,
    is_constrained: bool = False,
) -> tuple[Gaussians, np.ndarray]:
    """Run EM on each row of `points`, and say for which rows it converged.

    A row stops, as in scikit-learn's GaussianMixture, when its mean log-likelihood
    gains less than `tolerance`.

    Parameters
    ----------
    points, counts : ndarray of shape (n_mixtures, n_points)
        A histogram's bin centres and counts.
    is_constrained : bool
        Whether the weights stay as they start, and the components share one deviation.
    """
    fitted = start[np.arange(len(points))]
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    likelihood = np.full(len(points), -np.inf)
    converged = np.zeros(len(points), dtype=bool)
    for _ in range(max_steps):
        active = np.flatnonzero(~converged)
        if not active.size:
            break
        x, weights = points[active], shares[active]
        rest, own = fitted[active].log_densities(x)
        membership = expit(own - rest)
        log_density = np.maximum(rest, own) - np.log(np.maximum(membership, 1 - membership))
        new_likelihood = (weights * log_density).sum(axis=1)
        updated = m_step(x, counts[active], membership, floor)
        if is_constrained:
            updated = with_one_deviation(updated)
        else:
            fitted.weights[:, active] = updated.weights
        fitted.means[:, active] = updated.means
        fitted.deviations[:, active] = updated.deviations
        converged[active] = np.abs(new_likelihood - likelihood[active]) < tolerance
        likelihood[active] = new_likelihood
    return fitted, converged
