"""The public face of the Gaussian splits."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from driftsplit.core.base import BaseDriftDetector
from driftsplit.core.labels import Labels
from driftsplit.core.parameters import check_choice, check_share, draw_seed
from driftsplit.core.schema import Batch
from driftsplit.core.summary import Summary
from driftsplit.gaussian_split.feature_splits import FeatureSplits
from driftsplit.gaussian_split.result import GaussianSplitResult, Split
from driftsplit.gaussian_split.score_splits import ScoreSplits
from driftsplit.gaussian_split.vote import Settings

_N_SPLITS = {"scores": 10, "features": 50}
# In deviations: a smaller move shifts under a tenth of the rows across a boundary.
_LEAST_MOVE = 0.25
_MOST_CLASSES = 200


class GaussianSplitDetector(BaseDriftDetector):
    """Alarm on drift that hurts a classifier, with no labels for the batch.

    An ensemble of single Bayesian splits is fitted on the labelled reference. `detect` refits
    each split's two Gaussians on the batch by EM. A split drifts when its change reaches its
    threshold β, and the batch when a share `tau` of the splits do.

    Parameters
    ----------
    split_on : {"scores", "features"}, default="scores"
        "scores" stands each split on a score learnt from random rows and features, and judges
        it by the accuracy that its stale boundary costs. "features" is the paper's form: one
        column a split, judged by how far its boundary moves.
    thresholds : {"calibrated", "paper"}, default="calibrated"
        "calibrated" sets β for the batch's size so that the vote holds `alpha`. "paper" is
        the paper's literal β, which alarms on most drift-free batches.
    estimator : classifier, optional
        The deployed model, which makes the verdict specific to it. In a `FrozenEstimator` it
        is used as it is; otherwise a clone is fitted. Only for splits on scores.
    tolerance : float, default=0.03
        The loss of accuracy to ignore. Only for splits on scores.
    scoring : {"accuracy", "balanced_accuracy"}, default="accuracy"
        What `tolerance` and `estimated_loss` measure. Balanced accuracy makes a rare class
        count as much as a common one.
    tau : float, default=0.25
        The share of drifting splits that raises an alarm.
    n_splits : int, optional
        By default 10 on scores and 50 on features.
    alpha : float, default=0.05
        The chance of a false alarm.
    min_effect : float, optional
        The least change of a split that counts. By default `tolerance` on scores, and a move
        of 0.25 deviations on features (0 with the paper's thresholds).
    ignore_features, categorical_features
        See `BaseDriftDetector`.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads for fitting the scores.

    Attributes
    ----------
    classes_ : ndarray
    splits_ : list of Split
        Each split's column or score, class, Gaussians, boundary and misclassification area.
    boundaries_ : ndarray of shape (n_splits,)
    beta_ : ndarray of shape (n_splits,)
        β for a batch as large as the reference. `beta(n_rows)` gives it for any size.

    References
    ----------
    Fuccellaro, Simon and Zemmari, "Image Drift: Introducing Gaussian Split Detector".

    Examples
    --------
    >>> from driftsplit import GaussianSplitDetector
    >>> from driftsplit.datasets import make_drift
    >>> data = make_drift("real", random_state=0)
    >>> detector = GaussianSplitDetector(random_state=0).fit(data.X_reference, data.y_reference)
    >>> result = detector.detect(data.X_batch)
    >>> result.drift, round(result.estimated_loss, 1)
    (True, 0.2)
    >>> detector.detect(make_drift("virtual", random_state=1).X_batch).drift
    False
    """

    min_batch_size = 20
    min_reference_size = 50
    _needs_labels = True

    def __init__(
        self,
        *,
        split_on: str = "scores",
        thresholds: str = "calibrated",
        estimator: Any = None,
        tolerance: float = 0.03,
        scoring: str = "accuracy",
        tau: float = 0.25,
        n_splits: int | None = None,
        alpha: float = 0.05,
        min_effect: float | None = None,
        ignore_features: Any = None,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.split_on = split_on
        self.thresholds = thresholds
        self.estimator = estimator
        self.tolerance = tolerance
        self.scoring = scoring
        self.tau = tau
        self.n_splits = n_splits
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _settings(self) -> Settings:
        check_choice(self.split_on, "split_on", ("scores", "features"))
        check_choice(self.thresholds, "thresholds", ("calibrated", "paper"))
        check_choice(self.scoring, "scoring", ("accuracy", "balanced_accuracy"))
        check_share(self.tau, "tau", "right")
        check_share(self.tolerance, "tolerance", "left")
        if self.split_on == "features" and self.estimator is not None:
            raise ValueError('Splits on features use no model: estimator needs split_on="scores".')
        n_splits = _N_SPLITS[self.split_on] if self.n_splits is None else self.n_splits
        return Settings(
            n_splits=check_scalar(n_splits, "n_splits", Integral, min_val=1),
            paper_thresholds=self.thresholds == "paper",
            balanced=self.scoring == "balanced_accuracy",
            estimator=self.estimator,
            alpha=self.alpha,
            tau=self.tau,
            tolerance=self.tolerance if self.min_effect is None else self.min_effect,
            seed=draw_seed(self.random_state),
            n_jobs=self.n_jobs,
        )

    def _fit(self, reference: Batch) -> None:
        settings = self._settings()
        self.classes_, y = Labels(reference.y).classes()
        if len(self.classes_) > _MOST_CLASSES:
            raise ValueError(
                f"y has {len(self.classes_)} classes, and the limit is {_MOST_CLASSES}. If it is a "
                "quantity, use StudentTeacherDetector, which takes regression."
            )
        form: Any = ScoreSplits if self.split_on == "scores" else FeatureSplits
        self.ensemble_: ScoreSplits | FeatureSplits | None = None
        if len(y) >= self.min_reference_size:
            self.ensemble_ = form.fit(self.schema_, reference, self.classes_, y, settings)

    @property
    def _ensemble(self) -> Any:
        check_is_fitted(self)
        self._check_size("reference", self.n_reference_, self.min_reference_size)
        if self.ensemble_ is None:
            raise ValueError(
                "In no feature do the classes' weighted Gaussians cross, so there is no boundary "
                'to watch. Use split_on="scores", or TabularDetector.'
            )
        return self.ensemble_

    def _summarise(self, batch: Batch) -> Any:
        return self._ensemble.summarise(batch)

    def _test(self, summary: Summary) -> GaussianSplitResult:
        least = self.min_effect
        if least is None and isinstance(self.ensemble_, ScoreSplits):
            least = self.tolerance
        elif least is None:
            least = 0.0 if self.thresholds == "paper" else _LEAST_MOVE
        return self._ensemble.test(summary.value, least, self.tau)

    def explain(self, X: Any) -> dict[Any, float]:
        """Each column's part in the harm, worst first.

        On scores, the parts are in units of accuracy. On features, a part is the summed move
        of the splits that stand on the column, over the number of splits.
        """
        parts = self._ensemble.explain(self._judgeable(X).value)
        return dict(sorted(parts.items(), key=lambda part: -part[1]))

    def beta(self, n_rows: int) -> np.ndarray:
        """Each split's β for a batch of `n_rows`: in accuracy on scores, deviations on features."""
        return self._ensemble.beta(n_rows)

    @property
    def splits_(self) -> list[Split]:
        return [] if self.ensemble_ is None else self.ensemble_.splits

    @property
    def boundaries_(self) -> np.ndarray:
        return np.array([split.boundary for split in self.splits_])

    @property
    def beta_(self) -> np.ndarray:
        return np.empty(0) if self.ensemble_ is None else self.ensemble_.beta(self.n_reference_)
