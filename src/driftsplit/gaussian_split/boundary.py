"""The Bayes boundary between two weighted Gaussians, and the error that it leaves."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr


@dataclass
class Gaussians:
    """Any number of pairs of Gaussians. Each array's first axis is the component: rest, class."""

    weights: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    def __getitem__(self, index: int | np.ndarray) -> Gaussians:
        return Gaussians(self.weights[:, index], self.means[:, index], self.deviations[:, index])

    @classmethod
    def from_sums(
        cls, mass: np.ndarray, total: np.ndarray, squares: np.ndarray, floor: float
    ) -> Gaussians:
        """From each component's sums of 1, x and x². `floor` keeps ties from collapsing one."""
        mass = mass + 10 * np.finfo(float).eps
        means = total / mass
        variances = np.maximum(squares / mass - means**2, 0) + floor**2
        return cls(mass / mass.sum(axis=0), means, np.sqrt(variances))

    def log_densities(self, x: np.ndarray) -> np.ndarray:
        """The weighted log densities at points that run along the last axis of `x`."""
        heights = np.log(self.weights / self.deviations / np.sqrt(2 * np.pi))
        distances = (x - self.means[..., None]) / self.deviations[..., None]
        return heights[..., None] - 0.5 * distances**2


def misclassification_area(gaussians: Gaussians, boundary: np.ndarray) -> np.ndarray:
    """The error when each side of the boundary goes to its heavier class (equation 2)."""
    below = gaussians.weights * ndtr((boundary - gaussians.means) / gaussians.deviations)
    return below.min(axis=0) + (gaussians.weights - below).min(axis=0)


def bayes_boundary(gaussians: Gaussians) -> np.ndarray:
    """The crossing of the weighted densities with the least area, or NaN if they never cross."""
    (p0, p1), (mean0, mean1), (sd0, sd1) = gaussians.weights, gaussians.means, gaussians.deviations
    # The paper's quadratic, in units of the first Gaussian so that no large terms cancel.
    gap, ratio = (mean1 - mean0) / sd0, sd1 / sd0
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        a = 0.5 - 0.5 / ratio**2
        b = gap / ratio**2
        c = -0.5 * (gap / ratio) ** 2 - np.log(p0 * ratio / p1)
        # This form of the roots stays exact as equal variances make the equation linear.
        q = -0.5 * (b + np.copysign(np.sqrt(b**2 - 4 * a * c), b))
        roots = mean0 + sd0 * np.stack([c / q, q / a])
        roots = np.where(np.isfinite(roots), roots, np.nan)
        near, far = (misclassification_area(gaussians, root) for root in roots)
    return np.where((far < near - 1e-12) | np.isnan(near), roots[1], roots[0])
