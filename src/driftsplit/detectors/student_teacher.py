"""Student-Teacher: watch how well simple models imitate the deployed one."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.utils import Tags

from driftsplit.core.base import BaseDriftDetector, draw_seed
from driftsplit.core.calibration import name_columns
from driftsplit.core.counts import share_pvalues
from driftsplit.core.encoding import RowEncoder, sum_by_column
from driftsplit.core.labels import Labels
from driftsplit.core.learners import Forest
from driftsplit.core.means import Signal
from driftsplit.core.model import deployed_model, predicted_classes, unseen_answers
from driftsplit.core.ranks import ks_moves, sorted_columns
from driftsplit.core.result import DriftResult
from driftsplit.core.schema import Batch
from driftsplit.core.summary import RowSample, Summary
from driftsplit.core.table import Table

_REFERENCE_ROWS = 15_000
_BATCH_ROWS = 10_000
_STUDENTS = ("forest", "linear")
# In squared probability, or variances of the target: a perfect student still gets this slack.
_LEAST_SPREAD = 0.005
# A missing value puts a column's whole importance in doubt; this is its error in those units.
_BLANK_ERROR = 0.25


class StudentTeacherDetector(BaseDriftDetector):
    """Alarm when students stop imitating a teacher as well as they did.

    The teacher is the deployed model, or a forest fitted on a third of the reference. Students
    learn its predictions on other rows, and their squared disagreement with it is measured on
    the rest. `detect` tests, two-sided, whether that mean has changed.

    The paper's student is a forest. Two forests are both flat outside their training range, and
    agree there, so we add a linear student. Each is tested at half of `alpha`.

    Parameters
    ----------
    estimator : classifier or regressor, optional
        The teacher. In a `FrozenEstimator` it is used as it is; otherwise a clone is fitted.
        Without it, the task is regression if `y` is continuous.
    alpha : float, default=0.05
    min_effect : float, default=0.1
        The least change of the mean disagreement, in deviations of the rows' disagreement.
        It is about what 1,000 rows can show.
    ignore_features, categorical_features
        See `BaseDriftDetector`.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads for fitting the forests.

    References
    ----------
    Cerqueira, Gomes and Bifet (2020), "Unsupervised concept drift detection using a
    student-teacher approach".

    Examples
    --------
    >>> import numpy as np
    >>> from driftsplit import StudentTeacherDetector
    >>> reference, batch = np.random.default_rng(0).normal(size=(2, 2000, 4))
    >>> detector = StudentTeacherDetector(random_state=0).fit(reference, 3 * reference[:, 0])
    >>> detector.detect(batch * [2, 1, 1, 1]).drifted_features
    [0]
    >>> detector.detect(batch * [1, 1, 1, 2]).drift
    False
    """

    min_reference_size = 50

    def __init__(
        self,
        *,
        estimator: Any = None,
        alpha: float = 0.05,
        min_effect: float = 0.1,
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

    def _fit(self, reference: Batch) -> None:
        seed = self.seed_ = draw_seed(self.random_state)
        targets = self._learn_targets(Labels(reference.y))
        if len(reference) < self.min_reference_size:
            return
        rows = np.random.default_rng(seed).permutation(len(reference))[:_REFERENCE_ROWS]
        taught, rows = np.split(rows, [len(rows) // 3])
        self.encoder_ = RowEncoder.learn(self.schema_, reference.take(taught))
        features = self.encoder_.features(self.encoder_.cells(reference, taught))
        self.teacher_ = Forest.of(self._forest(RandomForestRegressor, features, targets[taught]))

        cells = self.encoder_.cells(reference, rows)
        features = self.encoder_.features(cells)
        answers, self.model_ = self.teacher_.predict(features), None
        if self.estimator is not None:

            def error(outputs: np.ndarray) -> np.ndarray:
                return ((outputs - targets[rows]) ** 2).sum(axis=1)

            self.model_ = deployed_model(self.estimator, reference.raw, reference.y, seed)
            sample = reference.take(rows)
            answers = unseen_answers(
                self.estimator, sample, self._answer, error, error(answers), seed
            )

        half = len(rows) // 2
        student = self._forest(ExtraTreesRegressor, features[:half], answers[:half])
        linear = Ridge(alpha=10.0).fit(features[:half], answers[:half])
        self.student_ = Forest.of(student)
        self.slopes_, self.intercepts_ = np.atleast_2d(linear.coef_).T, linear.intercept_
        self.importance_ = sum_by_column(student.feature_importances_, self.encoder_.sources)
        self.margins_, self.n_held_out_ = sorted_columns(cells[half:]), len(rows) - half
        held_out = self._disagreements(np.hstack([cells, answers])[half:])
        self.signals_ = [Signal.learn(values, _LEAST_SPREAD) for values in held_out]

    def _learn_targets(self, labels: Labels) -> np.ndarray:
        """Class indicators, or the standardised quantity, of shape (n_rows, n_outputs)."""
        is_known = hasattr(getattr(self.estimator, "estimator", self.estimator), "__sklearn_tags__")
        is_regression = labels.is_continuous
        if is_known and (is_regressor(self.estimator) or is_classifier(self.estimator)):
            is_regression = is_regressor(self.estimator)
        if is_regression:
            values = labels.numbers()
            self.classes_, self.target_scale_ = None, (values.mean(), values.std() or 1.0)
            return ((values - self.target_scale_[0]) / self.target_scale_[1])[:, None]
        self.classes_, codes = labels.classes()
        return self._indicators(codes)

    def _indicators(self, codes: np.ndarray) -> np.ndarray:
        # With two classes the first indicator only mirrors the second.
        n_classes = len(self.classes_)
        return (codes[:, None] == np.arange(n_classes == 2, n_classes)).astype(np.float32)

    def _answer(self, model: Any, X: Any) -> np.ndarray:
        if self.classes_ is not None:
            return self._indicators(predicted_classes(model, X, self.classes_))
        return (np.reshape(model.predict(X), (-1, 1)) - self.target_scale_[0]) / self.target_scale_[
            1
        ]

    def _forest(self, kind: Any, features: np.ndarray, targets: np.ndarray) -> Any:
        # Extra trees are quick, and need to see every feature in order to pass over noise.
        n_tried = (
            features.shape[1] if kind is ExtraTreesRegressor else max(features.shape[1] // 3, 5)
        )
        forest = kind(
            24,
            max_features=min(n_tried, features.shape[1], 32),
            min_samples_leaf=3,
            max_depth=14,
            random_state=self.seed_,
            n_jobs=self.n_jobs,
        )
        return forest.fit(features, targets.squeeze())

    def _disagreements(self, rows: np.ndarray) -> list[np.ndarray]:
        """Each student's squared error on rows of cells, followed by the model's answers."""
        cells, answers = np.split(rows.astype(np.float32), [len(self.importance_)], axis=1)
        features = self.encoder_.features(cells)
        if self.model_ is None:
            answers = self.teacher_.predict(features)
        # Teacher and students fill a gap alike, and would agree on a row that they cannot judge.
        doubt = _BLANK_ERROR * (np.isnan(cells) @ self.importance_)
        guesses = self.student_.predict(features), features @ self.slopes_ + self.intercepts_
        return [((guess - answers) ** 2).sum(axis=1) + doubt for guess in guesses]

    def _sample(self, batch: Batch, cap: int) -> RowSample:
        def answer(rows: Batch) -> np.ndarray:
            return self._answer(self.model_, rows.raw)

        return self.encoder_.sample(batch, cap, self.seed_, None if self.model_ is None else answer)

    def _summarise(self, batch: Batch) -> RowSample:
        return self._sample(batch, _BATCH_ROWS)

    def disagreement(self, X: Any) -> np.ndarray:
        """The forest student's squared error on each row: a signal for `DriftStream`."""
        batch = self.schema_.read(Table(X))
        return self._disagreements(self._sample(batch, len(batch)).rows)[0]

    def _test(self, summary: Summary) -> DriftResult:
        rows, level = summary.value.rows, self.alpha / len(_STUDENTS)
        pairs = zip(self.signals_, self._disagreements(rows), strict=True)
        verdicts: list[Any] = [signal.compare(new, level, self.min_effect) for signal, new in pairs]
        worst = max(verdicts, key=lambda verdict: (verdict["drift"], verdict["effect"]))
        reason = (
            f"The {_STUDENTS[verdicts.index(worst)]} student's disagreement with the teacher "
            f"changed by {worst['effect']:.2f} deviations."
        )
        worst["pvalue"] = min(1, len(_STUDENTS) * min(verdict["pvalue"] for verdict in verdicts))
        gaps, pvalues = self._column_moves(rows[:, : len(self.importance_)])
        features = name_columns(
            self.schema_.tested_names,
            self.importance_ * gaps,
            pvalues,
            "importance × gap",
            drift=worst["drift"],
            alpha=self.alpha,
        )
        return DriftResult(**worst, features=features, reason=reason)

    def _column_moves(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's change in its values or its missing share, with a p-value."""
        gaps, pvalues = ks_moves(self.margins_, cells)
        n, m = self.n_held_out_, len(cells)
        old, new = n - np.array(list(map(len, self.margins_))), np.isnan(cells).sum(axis=0)
        pvalues = np.minimum(1, 2 * np.minimum(pvalues, share_pvalues(old, n, new, m)))
        return np.maximum(gaps, np.abs(new / m - old / n)), pvalues

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
