"""The β thresholds and the τ vote, shared by both kinds of split."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from driftsplit._models.metrics import Scorer
from driftsplit._stats.calibration import n_resamples, upper_limit
from driftsplit.result import NoVerdictError

#: The paper's share of rows for the labelled boundary; the rest are for EM.
PAPER_SHARE = 0.75
_SMALLEST_SIZE = 6
_TINY = 1e-9
_ROWS_AT_ONCE = 20_000


@dataclass
class Settings:
    """The detector's parameters that shape a fit."""

    n_splits: int
    paper_thresholds: bool
    scoring: tuple[str, Scorer]
    alpha: float
    tau: float
    seed: int
    n_jobs: int | None


def deciding_value(values: np.ndarray, tau: float) -> np.ndarray:
    """The value that a share `tau` of the splits, along the last axis, reach."""
    needed = max(1, math.ceil(tau * values.shape[-1] - _TINY))
    return np.sort(values, axis=-1)[..., -needed]


@dataclass
class Thresholds:
    """Each split's β at a ladder of sample sizes, or one row of β for every size."""

    sizes: np.ndarray
    betas: np.ndarray
    n_reference: int
    alpha: float = 0.05

    @classmethod
    def fixed(cls, beta: np.ndarray) -> Thresholds:
        """The same β for every size."""
        return cls(np.empty(0), beta[None], 0)

    @classmethod
    def calibrate(
        cls,
        changes: Callable[[np.ndarray], np.ndarray],
        n_reference: int,
        largest_size: int,
        settings: Settings,
        rng: np.random.Generator,
    ) -> Thresholds:
        """Set β so that the vote passes on a share `alpha` of resampled reference rows.

        `changes` maps row positions of shape (n_draws, size) to each split's change, of shape
        (n_draws, n_splits). Whole rows are drawn, so the splits keep their correlation.
        """
        top = max(min(n_reference, largest_size), _SMALLEST_SIZE + 1)
        n_sizes = 1 + math.ceil(math.log(top / _SMALLEST_SIZE, 4))
        sizes = np.geomspace(_SMALLEST_SIZE, top, n_sizes).round().astype(int)
        betas = []
        for size in sizes:
            n_draws = n_resamples(settings.alpha)
            blocks = np.array_split(np.arange(n_draws), math.ceil(n_draws * size / _ROWS_AT_ONCE))
            null = np.vstack(
                [changes(rng.integers(n_reference, size=(len(b), size))) for b in blocks]
            )
            scale = np.quantile(np.abs(null), 0.9, axis=0) + _TINY
            factor = upper_limit(deciding_value(null / scale, settings.tau), settings.alpha)
            betas.append(np.maximum(factor * scale, 0) + _TINY)
        return cls(sizes, np.array(betas), n_reference, settings.alpha)

    def at(self, n_batch: int, alpha: float, design_effect: float) -> np.ndarray:
        """Each split's β for a batch of this size."""
        if not self.sizes.size:
            return self.betas[0]
        # One sample of this size is as noisy as the batch and the reference together.
        size = 1 / (1 / n_batch + 1 / self.n_reference) / design_effect
        # Another level than the fitted one, as in a stream, follows the normal curve.
        level = ndtri(alpha / 2) / ndtri(self.alpha / 2)
        steady = level * self.betas * np.sqrt(self.sizes)[:, None]
        ladder = np.log(self.sizes)
        return np.array([np.interp(np.log(size), ladder, b) for b in steady.T]) / np.sqrt(size)


@dataclass
class Vote:
    """The outcome of Algorithm 1, with the change and threshold of the split that decides it."""

    drifting: np.ndarray
    drift: bool
    change: float
    threshold: float
    share: float

    @classmethod
    def hold(cls, changes: np.ndarray, limits: np.ndarray, voting: np.ndarray, tau: float) -> Vote:
        """Count the `voting` splits whose change reaches their limit."""
        if not voting.any():
            raise NoVerdictError("EM converged for none of the splits, so there is no verdict.")
        excess = changes / np.maximum(limits, _TINY)
        drifting = voting & (excess >= 1)
        decider = np.flatnonzero(voting & (excess == deciding_value(excess[voting], tau)))[0]
        share = float(drifting.sum() / voting.sum())
        return cls(drifting, bool(drifting[decider]), changes[decider], limits[decider], share)
