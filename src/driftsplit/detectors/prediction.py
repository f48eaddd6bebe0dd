"""Drift in what the model says: black-box shift detection."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import kolmogi
from sklearn.frozen import FrozenEstimator

from driftsplit.core.base import BaseDriftDetector
from driftsplit.core.calibration import judge_test
from driftsplit.core.margins import Margins
from driftsplit.core.model import CANNOT_REFIT, deployed_model
from driftsplit.core.parameters import draw_seed
from driftsplit.core.ranks import ks_moves, sorted_columns
from driftsplit.core.result import DriftResult
from driftsplit.core.schema import Batch
from driftsplit.core.summary import RowSample, Summary
from driftsplit.core.teacher import Target, Teacher

_BATCH_ROWS = 10_000


class PredictionDriftDetector(BaseDriftDetector):
    """A Kolmogorov-Smirnov test on each of the model's outputs.

    The outputs are class probabilities, decision values or a regression's predictions. They are
    compared with those on reference rows that the model was not trained on.

    Parameters
    ----------
    estimator : classifier or regressor, optional
        In a `FrozenEstimator` it is used as it is, and `y` is optional; if it seems to have been
        trained on the reference, a clone stands in for it. `y` makes that check surer. A clone,
        like the default forest, is fitted on a third of the reference.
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

    min_reference_size = 50
    largest_effect = 1.0

    def __init__(
        self,
        *,
        estimator: Any = None,
        alpha: float = 0.05,
        min_effect: float = 0.05,
        ignore_features: Any = None,
        categorical_features: Any = None,
        random_state: Any = None,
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
        return not isinstance(self.estimator, FrozenEstimator)

    def _fit(self, reference: Batch) -> None:
        seed, has_labels = draw_seed(self.random_state), reference.y is not None
        if not has_labels:
            reference = replace(reference, y=self.estimator.predict(reference.raw))
        if hasattr(self.estimator, "classes_") and not self._needs_labels:
            target = Target(np.asarray(self.estimator.classes_))
        else:
            target = Target.learn(reference.y, self.estimator)
        if len(reference) < self.min_reference_size:
            return
        teacher, taught, rows = Teacher.fit(self.schema_, reference, target, seed, self.n_jobs)
        self.teacher_ = teacher
        teacher.adopt(self.estimator, taught, lambda m: self._has_seen(m, taught, rows, has_labels))
        cells, outputs = teacher.split(self._summarise(rows).rows)
        self.outputs_ = sorted_columns(outputs)
        self.margins_ = Margins.learn(cells, teacher.importance)

    def _has_seen(self, model: Any, taught: Batch, rows: Batch, has_labels: bool) -> bool:
        teacher = self.teacher_
        answer = teacher.target.scores if hasattr(model, "predict_proba") else teacher.target.answer
        if not (has_labels or (hasattr(model, "predict_proba") and hasattr(model, "get_params"))):
            # Against its own predictions such a model is flawless, wherever it was trained.
            return teacher.target.classes is None and self._is_noisier_than_a_clone(taught, rows)
        return teacher.has_seen(model, rows, answer)

    def _is_noisier_than_a_clone(self, taught: Batch, rows: Batch) -> bool:
        """On its training rows, a regressor repeats noise that no imitation of it can."""
        try:
            clone = deployed_model(
                self.estimator.estimator, taught.raw, taught.y, self.teacher_.seed
            )
        except CANNOT_REFIT:
            return False
        target = self.teacher_.target
        own, imitated = target.encode(rows.y), target.answer(clone, rows.raw)
        return bool(
            imitated.std() < own.std() and ks_moves(sorted_columns(own), imitated)[1][0] < 0.1
        )

    def _summarise(self, batch: Batch) -> RowSample:
        return self.teacher_.sample(batch, _BATCH_ROWS, self.teacher_.target.scores)

    def _test(self, summary: Summary) -> DriftResult:
        cells, outputs = self.teacher_.split(summary.value.rows)
        gaps, pvalues = ks_moves(self.outputs_, outputs)
        gap, pvalue = gaps.max(), min(1, pvalues.min() * len(gaps))
        chance = kolmogi(self.alpha / len(gaps)) * np.sqrt(
            1 / len(cells) + 1 / self.margins_.n_rows
        )
        limit = max(chance, self.min_effect)
        verdict = judge_test(gap, limit, pvalue, gap, self.alpha, self.min_effect)
        classes, what = self.teacher_.target.classes, "predictions"
        if classes is not None:
            what = f"scores for class {classes[gaps.argmax() - len(gaps)]}"
        names = self.schema_.tested_names
        return DriftResult(
            **verdict,
            features=self.margins_.records(names, cells, verdict["drift"], self.alpha),
            reason=f"The model's {what} moved by a gap of {gap:.2f}.",
        )
