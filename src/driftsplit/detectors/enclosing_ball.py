"""The share of rows outside the reference's minimum enclosing ball."""

from __future__ import annotations

import numpy as np

from driftsplit._models.encoding import ODD_VALUE, RowEncoder
from driftsplit._stats.marginals import Marginals
from driftsplit._stats.proportions import judge_rise
from driftsplit._tables.batch import Batch
from driftsplit._typing import Columns, Seed
from driftsplit.detectors._sampling import SamplingDetector
from driftsplit.result import DriftResult
from driftsplit.summary import Summary

_ROWS = 10_000
_STEPS = 300


def enclosing_centre(rows: np.ndarray) -> np.ndarray:
    """Bădoiu and Clarkson's walk: ever smaller steps towards the furthest row."""
    centre, norms = rows.mean(axis=0), (rows * rows).sum(axis=1)
    for step in range(_STEPS):
        centre += (rows[(norms - 2 * (rows @ centre)).argmax()] - centre) / (step + 2)
    return centre


class EnclosingBallDetector(SamplingDetector):
    """Alarm when more rows lie outside everything that the reference has shown.

    Half of the reference sets the smallest ball around its standardised rows, and the other half
    shows how often a row falls outside by chance. A gap or a level where the first half had none
    is outside too. Any change within the ball is invisible.

    Parameters
    ----------
    alpha : float, default=0.05
    min_effect : float, default=0.02
        The least rise in the share of rows outside. It is small because few ever are.
    ignore_features, categorical_features
        See `BaseDriftDetector`.
    random_state : int, RandomState or None

    Attributes
    ----------
    radius_ : float
        In deviations.

    References
    ----------
    Heusinger and Schleif (2020), "Reactive concept drift detection using coresets over sliding
    windows".

    Examples
    --------
    >>> import numpy as np
    >>> from driftsplit import EnclosingBallDetector
    >>> reference, batch = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> detector = EnclosingBallDetector(random_state=0).fit(reference)
    >>> detector.detect(batch * [1, 1, 3]).drifted_features
    [2]
    """

    def __init__(
        self,
        *,
        alpha: float = 0.05,
        min_effect: float = 0.02,
        ignore_features: Columns = None,
        categorical_features: Columns = None,
        random_state: Seed = None,
    ) -> None:
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features
        self.random_state = random_state

    def _fit(self, reference: Batch) -> None:
        train, held_out = reference.halves(_ROWS, self.seed_)
        self.encoder_ = RowEncoder.learn(self.schema_, train)
        features = self._features(self.encoder_.cells(train))
        self.is_constant_ = np.ptp(features, axis=0) == 0
        self.centre_ = enclosing_centre(features)
        self.radius_ = float(np.linalg.norm(features - self.centre_, axis=1).max())
        cells = self.encoder_.cells(held_out)
        self.marginals_ = Marginals.learn(cells)
        self.n_outside_ = self._count_outside(cells)

    def _features(self, cells: np.ndarray) -> np.ndarray:
        gaps = np.float32(ODD_VALUE) * np.isnan(cells[:, : self.encoder_.n_numeric])
        return np.hstack([self.encoder_.features(cells), gaps])

    def _count_outside(self, cells: np.ndarray) -> int:
        offsets = self._features(cells) - self.centre_
        is_far = np.einsum("ij,ij->i", offsets, offsets) > (1.0001 * self.radius_) ** 2 + 1e-6
        is_new = (np.abs(offsets[:, self.is_constant_]) > 1e-3).any(axis=1)
        return int(np.count_nonzero(is_far | is_new))

    def _test(self, summary: Summary) -> DriftResult:
        cells = summary.value.rows
        old, n = self.n_outside_, self.marginals_.n_rows
        new, m = self._count_outside(cells), len(cells)
        verdict = judge_rise(old, n, new, m, self._design_effect(m), self.alpha, self.min_effect)
        reason = f"{new / m:.1%} of the rows lie outside the ball, against {old / n:.1%} before."
        return self._row_result(verdict, cells, reason)
