"""What the Gaussian Split Detector shows of its splits."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from driftsplit._typing import Numeric
from driftsplit.gaussian_split.boundary import Gaussians
from driftsplit.result import DriftResult


@dataclass(frozen=True)
class Mixture:
    """Two weighted Gaussians: first the other classes, then the split's own class."""

    weights: tuple[float, float]
    means: tuple[float, float]
    deviations: tuple[float, float]

    @classmethod
    def each(
        cls, gaussians: Gaussians, centre: Numeric = 0.0, unit: Numeric = 1.0
    ) -> list[Mixture]:
        """One for every pair, taken from standard units back to the data's own."""
        parts = gaussians.weights, centre + unit * gaussians.means, unit * gaussians.deviations
        pairs = [zip(*part.tolist(), strict=True) for part in parts]
        return [cls(*values) for values in zip(*pairs, strict=True)]


@dataclass(frozen=True)
class Split:
    """A single Bayesian split, as fitted on the labelled reference.

    Attributes
    ----------
    feature : name or position
        The column that it stands on, or the name of its learnt score.
    label : class
        The class that it tells from the rest.
    boundary : float
    area : float
        The misclassification area.
    gaussians : Mixture
    """

    feature: Hashable
    label: Hashable
    boundary: float
    area: float
    gaussians: Mixture


@dataclass(frozen=True)
class SplitResult:
    """One split, before and after EM on the batch.

    Attributes
    ----------
    feature, label
        As in `Split`.
    old_boundary, new_boundary : float
    old, new : Mixture
    change : float
        On a feature, the boundary's move in deviations. On a score, what the stale boundary
        costs in the metric, on the scale of `tolerance`.
    beta : float
        The change that chance explains at this batch size.
    drift : bool
        Whether the change reached both `beta` and the least effect.
    converged : bool
        A split whose EM did not converge does not vote.
    """

    feature: Hashable
    label: Hashable
    old_boundary: float
    new_boundary: float
    old: Mixture
    new: Mixture
    change: float
    beta: float
    drift: bool
    converged: bool


@dataclass(frozen=True, kw_only=True, repr=False)
class GaussianSplitResult(DriftResult):
    """A `DriftResult` whose `statistic` and `threshold` are those of the deciding split.

    Attributes
    ----------
    splits : tuple of SplitResult
    vote : float
        The share of splits that drifted, to compare with `tau`.
    estimated_loss : float or None
        The fall of the score, where 0.05 of accuracy is five points. None for splits on features.
    loss_interval : (float, float) or None
        A range meant to hold the true loss nine times in ten.
    out_of_range : bool
        The batch lies so far from the reference that no estimate can be trusted.
    account : {"selection", "damage", "moved classes", "out of range"} or None
        How the batch most likely came about. None for splits on features.
    account_weights : mapping
        The weight of each account in the estimate.
    """

    splits: tuple[SplitResult, ...]
    vote: float
    estimated_loss: float | None = None
    loss_interval: tuple[float, float] | None = None
    out_of_range: bool = False
    account: str | None = None
    account_weights: Mapping[str, float] = field(default_factory=dict)
