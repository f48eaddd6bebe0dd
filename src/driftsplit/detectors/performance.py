"""With labels that arrive late: has the model's score fallen?"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, log_loss

from driftsplit.core.base import BaseDriftDetector
from driftsplit.core.calibration import judge_resampled, n_resamples
from driftsplit.core.labels import Labels
from driftsplit.core.margins import Margins
from driftsplit.core.model import deployed_model, unseen_answers
from driftsplit.core.parameters import draw_seed
from driftsplit.core.result import DriftResult, NoVerdictError
from driftsplit.core.schema import Batch
from driftsplit.core.shares import judge_rise
from driftsplit.core.summary import RowSample, Summary
from driftsplit.core.teacher import Target, Teacher

_BATCH_ROWS = 20_000


def _all_classes(columns: np.ndarray) -> np.ndarray:
    return np.hstack([1 - columns, columns]) if columns.shape[1] == 1 else columns


class _ReplayedClassifier(ClassifierMixin, BaseEstimator):
    """Hands recorded answers to a scorer: rows of predictions followed by scores."""

    def __init__(self, classes: Any) -> None:
        self.classes = self.classes_ = classes

    def predict(self, answers: np.ndarray) -> np.ndarray:
        return self.classes_[_all_classes(np.hsplit(answers, 2)[0]).argmax(axis=1)]

    def predict_proba(self, answers: np.ndarray) -> np.ndarray:
        scores = _all_classes(np.hsplit(answers, 2)[1])
        if (scores >= 0).all():  # Not decision values. A class may have been left out.
            scores = (scores + 1e-15) / (scores + 1e-15).sum(axis=1, keepdims=True)
        return np.pad(scores, ((0, 0), (0, len(self.classes_) - scores.shape[1])))


class _ReplayedRegressor(RegressorMixin, BaseEstimator):
    def predict(self, answers: np.ndarray) -> np.ndarray:
        return answers[:, 0]


class PerformanceDetector(BaseDriftDetector):
    """Compare the model's score on a labelled batch with its score on held-out reference rows.

    Only a fall alarms. Accuracy gets Fisher's exact test, and any other metric permutations.
    The columns that are named are the important ones that moved; none need have.

    Parameters
    ----------
    estimator : classifier or regressor, optional
        In a `FrozenEstimator` it is used as it is; otherwise a clone is fitted. By default a
        forest is fitted on a third of the reference.
    scoring : str or scorer, optional
        Any of scikit-learn's. By default accuracy, or the mean absolute error of a regression.
    alpha : float, default=0.05
    min_effect : float, default=0.02
        The least fall of the score, a little under what 1,000 rows can show. For a negated
        error, such as "neg_log_loss", it is a share of the reference's error.
    ignore_features, categorical_features
        See `BaseDriftDetector`.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads for fitting the forest.

    Attributes
    ----------
    reference_score_ : float

    Examples
    --------
    >>> from driftsplit import PerformanceDetector
    >>> from driftsplit.datasets import make_drift
    >>> X, y, X_batch, y_batch = make_drift("none", n_reference=1000, random_state=0)
    >>> detector = PerformanceDetector(random_state=0).fit(X, y)
    >>> detector.detect(X_batch, y_batch).drift, detector.detect(X_batch, 1 - y_batch).drift
    (False, True)
    """

    min_reference_size = 50
    needs_batch_labels = True

    def __init__(
        self,
        *,
        estimator: Any = None,
        scoring: Any = None,
        alpha: float = 0.05,
        min_effect: float = 0.02,
        ignore_features: Any = None,
        categorical_features: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.scoring = scoring
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, reference: Batch) -> None:
        seed, target = draw_seed(self.random_state), Target.learn(reference.y, self.estimator)
        default = "neg_mean_absolute_error" if target.classes is None else "accuracy"
        self.scoring_ = default if self.scoring is None else self.scoring
        if self.scoring_ != "accuracy":
            n_resamples(self.alpha)  # Refuses one that is too small.
        if len(reference) < self.min_reference_size:
            return
        teacher, _, rows = Teacher.fit(self.schema_, reference, target, seed, self.n_jobs)
        self.teacher_, cells = teacher, teacher.encoder.cells(rows)
        if self.estimator is None:
            answers = np.tile(teacher.guess(cells), 2)
        else:
            kept = target.tame_rows(reference.y)
            tame = reference if len(kept) == len(reference) else reference.take(kept)
            teacher.model = deployed_model(self.estimator, tame.raw, tame.y, seed)
            answers = unseen_answers(
                self.estimator, rows, self._answer, *teacher.errors(rows), seed
            )
        self.outcomes_ = np.column_stack([answers.astype(np.float32), self._truth(rows)])
        self.margins_ = Margins.learn(cells, teacher.importance)
        self.reference_score_ = self._defined(self._score(self.outcomes_), "reference")

    def _answer(self, model: Any, X: Any) -> np.ndarray:
        target = self.teacher_.target
        answers = target.answer(model, X)
        needs_scores = target.classes is not None and self.scoring_ != "accuracy"
        return np.hstack([answers, target.scores(model, X) if needs_scores else answers])

    def _truth(self, batch: Batch) -> np.ndarray:
        target = self.teacher_.target
        if target.classes is None:
            return target.encode(batch.y)[:, 0]
        return Labels(batch.y).positions(target.classes)

    def _summarise(self, batch: Batch) -> tuple[RowSample, RowSample]:
        # Samples of as many rows, with one seed, keep the same rows.
        truth = RowSample.of(self._truth(batch), _BATCH_ROWS, self.teacher_.seed)
        return self.teacher_.sample(batch, _BATCH_ROWS, self._answer), truth

    def _score(self, outcomes: np.ndarray) -> float:
        """From rows of answers that end in the truth."""
        target, answers, truth = self.teacher_.target, outcomes[:, :-1], outcomes[:, -1]
        if self.scoring_ == "accuracy" and target.classes is not None:
            return (_all_classes(np.hsplit(answers, 2)[0]).argmax(axis=1) == truth).mean()
        scorer = get_scorer(self.scoring_)
        if target.classes is None:
            values = target.centre + target.unit * outcomes
            return scorer(_ReplayedRegressor(), values, values[:, -1])
        classes = target.classes
        if (truth == len(classes)).any():
            # Labels that the reference lacks are one more class, which is never predicted.
            classes = np.append(
                classes, "other" if classes.dtype.kind in "UO" else classes.max() + 1
            )
        if self.scoring_ == "neg_log_loss":
            # Its scorer would take the classes from these rows, which may lack a rare one.
            chances = _ReplayedClassifier(classes).predict_proba(answers)
            return -log_loss(truth, chances, labels=np.arange(len(classes)))
        with warnings.catch_warnings():
            # A resample may lack a class. The filter is narrow, since threads can make it stick.
            warnings.filterwarnings("ignore", "Only one class|.* is ill-defined|y_pred contains")
            return scorer(_ReplayedClassifier(classes), answers, classes[truth.astype(int)])

    def _score_if_any(self, outcomes: np.ndarray) -> float:
        """NaN if the metric, which worked on the reference, fails for lack of a class."""
        try:
            return self._score(outcomes)
        except ValueError:
            return np.nan

    def _defined(self, score: float, sample: str) -> float:
        if not np.isfinite(score):
            raise NoVerdictError(f"{self.scoring_} is not defined on the classes in the {sample}.")
        return float(score)

    def _test(self, summary: Summary) -> DriftResult:
        sample, truth = summary.value
        cells, answers = self.teacher_.split(sample.rows)
        answers = np.tile(answers, 2) if self.teacher_.model is None else answers
        outcomes = np.column_stack([answers, truth.rows])
        old, new = self.reference_score_, self._defined(self._score_if_any(outcomes), "batch")
        n, m = len(self.outcomes_), len(outcomes)
        if self.scoring_ == "accuracy":
            errors = round(n * (1 - old)), n, round(m * (1 - new)), m
            verdict = judge_rise(*errors, self.alpha, self.min_effect)
        else:
            pooled = np.concatenate([self.outcomes_, outcomes])
            rng = np.random.default_rng(self.teacher_.seed)
            orders = (rng.permutation(n + m) for _ in range(n_resamples(self.alpha)))
            falls = np.array(
                [
                    self._score_if_any(pooled[o[:n]]) - self._score_if_any(pooled[o[n:]])
                    for o in orders
                ]
            )
            # In the score's own units, rounding could not be told from a difference.
            unit = -old if old < 0 else 1.0
            fall, falls = (old - new) / unit, np.nan_to_num(falls / unit, nan=np.inf)
            verdict = judge_resampled(fall, falls, max(fall, 0), self.alpha, self.min_effect)
        names = self.schema_.tested_names
        metric = self.scoring_ if isinstance(self.scoring_, str) else "score"
        return DriftResult(
            **verdict,
            features=self.margins_.records(names, cells, verdict["drift"], self.alpha),
            reason=f"The model's {metric} went from {old:.3g} to {new:.3g}.",
        )
