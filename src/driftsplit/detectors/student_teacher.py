"""Student-Teacher: watch how well simple models imitate the deployed one."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge

from driftsplit.core.base import BaseDriftDetector
from driftsplit.core.margins import Margins
from driftsplit.core.means import Signal
from driftsplit.core.parameters import draw_seed
from driftsplit.core.result import DriftResult
from driftsplit.core.schema import Batch
from driftsplit.core.summary import RowSample, Summary
from driftsplit.core.table import Table
from driftsplit.core.teacher import Target, Teacher, grow_forest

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
        The teacher. In a `FrozenEstimator` it is used as it is, unless it was trained on the
        reference. Then, as for any other estimator, a clone is fitted on a third of the reference.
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
    _needs_labels = True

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
        seed, target = draw_seed(self.random_state), Target.learn(reference.y, self.estimator)
        if len(reference) < self.min_reference_size:
            return
        teacher, taught, rows = Teacher.fit(self.schema_, reference, target, seed, self.n_jobs)
        teacher.adopt(self.estimator, taught, lambda m: teacher.has_seen(m, rows, target.answer))
        self.teacher_ = teacher
        cells, answers = teacher.split(teacher.sample(rows, len(rows), target.answer).rows)

        half = len(rows) // 2
        lesson = teacher.encoder.features(cells[:half]), answers[:half]
        self.student_, self.importance_ = grow_forest(
            *lesson, teacher.encoder.sources, seed, self.n_jobs, ExtraTreesRegressor
        )
        linear = Ridge(alpha=10.0).fit(*lesson)
        self.slopes_, self.intercepts_ = np.atleast_2d(linear.coef_).T, linear.intercept_
        self.margins_ = Margins.learn(cells[half:], self.importance_)
        held_out = self._disagreements(cells[half:], answers[half:])
        self.signals_ = [Signal.learn(values, _LEAST_SPREAD) for values in held_out]

    def _disagreements(self, cells: np.ndarray, answers: np.ndarray) -> list[np.ndarray]:
        """Each student's squared error on each row."""
        features = self.teacher_.encoder.features(cells)
        # Teacher and students fill a gap alike, and would agree on a row that they cannot judge.
        doubt = _BLANK_ERROR * (np.isnan(cells) @ self.importance_)
        guesses = self.student_.predict(features), features @ self.slopes_ + self.intercepts_
        return [((guess - answers) ** 2).sum(axis=1) + doubt for guess in guesses]

    def _summarise(self, batch: Batch) -> RowSample:
        return self.teacher_.sample(batch, _BATCH_ROWS, self.teacher_.target.answer)

    def disagreement(self, X: Any = None) -> np.ndarray:
        """The students' summed errors on each row, in deviations: a signal for `DriftStream`.

        Without `X`, the rows are the held-out ones of the reference.
        """
        errors = [signal.values for signal in self.signals_]
        if X is not None:
            batch = self.schema_.read(Table(X))
            sample = self.teacher_.sample(batch, len(batch), self.teacher_.target.answer)
            errors = self._disagreements(*self.teacher_.split(sample.rows))
        pairs = zip(errors, self.signals_, strict=True)
        return np.sum([np.minimum(e, signal.cap) / signal.deviation for e, signal in pairs], axis=0)

    def _test(self, summary: Summary) -> DriftResult:
        cells, answers = self.teacher_.split(summary.value.rows)
        pairs = zip(self.signals_, self._disagreements(cells, answers), strict=True)
        level = self.alpha / len(_STUDENTS)
        verdicts = [signal.compare(new, level, self.min_effect) for signal, new in pairs]
        worst = max(verdicts, key=lambda verdict: (verdict["drift"], verdict["effect"]))
        reason = (
            f"The {_STUDENTS[verdicts.index(worst)]} student's disagreement with the teacher "
            f"changed by {worst['effect']:.2f} deviations."
        )
        worst["pvalue"] = min(1, len(_STUDENTS) * min(verdict["pvalue"] for verdict in verdicts))
        names = self.schema_.tested_names
        features = self.margins_.records(names, cells, worst["drift"], self.alpha)
        return DriftResult(**worst, features=features, reason=reason)
