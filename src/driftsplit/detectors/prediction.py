"""Drift in what the model says: black-box shift detection."""

from __future__ import annotations

import numpy as np
from scipy.special import kolmogi

from driftsplit._models.libraries import is_fitted
from driftsplit._stats.calibration import judge_test
from driftsplit._stats.marginals import Marginals
from driftsplit._stats.ranks import ks_moves, sorted_columns
from driftsplit._tables.batch import Batch
from driftsplit._typing import Columns, Model, Seed
from driftsplit.detectors._watching import ModelDetector
from driftsplit.result import DriftResult
from driftsplit.summary import Summary


class PredictionDriftDetector(ModelDetector):
    """A Kolmogorov-Smirnov test on each of the model's outputs.

    The outputs are class probabilities, decision values or a regression's predictions. They are
    compared with those on reference rows that the model was not trained on.

    Parameters
    ----------
    estimator : model or LoggedPredictions, optional
        A fitted model is used as it is, and `y` is then optional; if it seems to have been trained
        on the reference, a copy stands in for it. `y` makes that check surer. An unfitted one is
        cloned. A copy, like the default forest, is fitted on a third of the reference.
    alpha : float, default=0.05
    min_effect : float, default=0.05
        The least gap, as in `KSDetector`.
    ignore_features, categorical_features
        See `BaseDriftDetector`.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads for fitting the forest.

    References
    ----------
    Rabanser, Günnemann and Lipton (2019), "Failing loudly".

    Examples
    --------
    >>> from driftsplit import PredictionDriftDetector
    >>> from driftsplit.datasets import make_drift
    >>> data = make_drift("real", n_reference=1000, random_state=0)
    >>> detector = PredictionDriftDetector(random_state=0).fit(data.X_reference, data.y_reference)
    >>> detector.detect(data.X_batch).drift
    True
    """

    def __init__(
        self,
        *,
        estimator: Model | None = None,
        alpha: float = 0.05,
        min_effect: float = 0.05,
        ignore_features: Columns = None,
        categorical_features: Columns = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def _needs_labels(self) -> bool:  # type: ignore[override]
        return self.estimator is None or not is_fitted(self.estimator)

    @property
    def _works_without_columns(self) -> bool:
        return self.estimator is not None

    def _fit(self, reference: Batch) -> None:
        others, importance = self._fit_model(reference, with_scores=True)
        rows = self._sample(others, self._batch_rows).rows
        self.outputs_ = sorted_columns(self._answers(rows))
        self.marginals_ = Marginals.learn(rows["cells"], importance)

    def _test(self, summary: Summary) -> DriftResult:
        rows, design = summary.value.rows, self._design_effect(summary.n_rows)
        gaps, pvalues = ks_moves(self.outputs_, self._answers(rows), design)
        gap = gaps.max()
        pvalue = min(1, pvalues.min() * len(gaps))
        noise = np.sqrt(design * (1 / len(rows) + 1 / self.marginals_.n_rows))
        limit = max(kolmogi(self.alpha / len(gaps)) * noise, self.min_effect)
        verdict = judge_test(gap, limit, pvalue, gap, self.alpha, self.min_effect)
        what = "predictions"
        if self.target_.classes is not None:
            what = f"scores for class {self.target_.classes[gaps.argmax() - len(gaps)]}"
        reason = f"{self._subject}'s {what} moved by a gap of {gap:.2f}."
        return self._row_result(verdict, rows["cells"], reason)
