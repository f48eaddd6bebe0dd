"""Student-Teacher: watch how well simple models imitate the deployed one."""

from __future__ import annotations

import numpy as np
from sklearn.linear_model import Ridge

from driftsplit._models.stand_in import grow_forest
from driftsplit._stats.marginals import Marginals
from driftsplit._stats.means import Signal
from driftsplit._tables.batch import Batch
from driftsplit._tables.table import Table
from driftsplit._typing import Columns, Model, Seed, TableLike
from driftsplit.detectors._watching import ModelDetector
from driftsplit.result import DriftResult
from driftsplit.summary import Summary

_STUDENTS = ("forest", "linear")
# In squared probability, or variances of the target: a perfect student still gets this slack.
_LEAST_SPREAD = 0.005
# A missing value puts a column's whole importance in doubt; this is its error in those units.
_BLANK_ERROR = 0.25


class StudentTeacherDetector(ModelDetector):
    """Alarm when students stop imitating a teacher as well as they did.

    The teacher is the deployed model, or a forest fitted on a third of the reference. Students
    learn its predictions on other rows, and their squared disagreement with it is measured on
    the rest. `detect` tests, two-sided, whether that mean has changed.

    The paper's student is a forest. Two forests are both flat outside their training range, and
    agree there, so we add a linear student. Each is tested at half of `alpha`.

    Parameters
    ----------
    estimator : model or LoggedPredictions, optional
        The teacher. A fitted model is used as it is, unless it was trained on the reference. Then,
        as for an unfitted one, a copy is fitted on a third of the reference. Without it, the task
        is regression if `y` is continuous.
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

    _needs_labels = True

    def __init__(
        self,
        *,
        estimator: Model | None = None,
        alpha: float = 0.05,
        min_effect: float = 0.1,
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

    def _fit(self, reference: Batch) -> None:
        others, _ = self._fit_model(reference, with_scores=False)
        rows = self._sample(others, len(others)).rows
        cells, answers = rows["cells"], self._answers(rows)
        taught, tested = others.split(0.5, len(others), self.seed_)
        features = self.encoder_.features(cells[taught])
        self.student_, self.importance_ = grow_forest(
            features,
            answers[taught],
            self.encoder_.sources,
            self.seed_,
            self.n_jobs,
            extra_trees=True,
        )
        linear = Ridge(alpha=10.0).fit(features, answers[taught])
        self.slopes_ = np.atleast_2d(linear.coef_).T
        self.intercepts_ = linear.intercept_
        self.marginals_ = Marginals.learn(cells[tested], self.importance_)
        held_out = self._disagreements(cells[tested], answers[tested])
        self.signals_ = [Signal.learn(values, _LEAST_SPREAD) for values in held_out]

    def _disagreements(self, cells: np.ndarray, answers: np.ndarray) -> list[np.ndarray]:
        """Each student's squared error on each row."""
        features = self.encoder_.features(cells)
        # Teacher and students fill a gap alike, and would agree on a row that they cannot judge.
        doubt = _BLANK_ERROR * (np.isnan(cells) @ self.importance_)
        guesses = self.student_.predict(features), features @ self.slopes_ + self.intercepts_
        return [((guess - answers) ** 2).sum(axis=1) + doubt for guess in guesses]

    def disagreement(self, X: TableLike | None = None) -> np.ndarray:
        """Measure how far the students are from the teacher: a signal for `DriftStream`.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), optional
            By default the held-out rows of the reference.

        Returns
        -------
        ndarray of shape (n_rows,)
            The students' summed errors, in deviations.
        """
        self._check_ready()
        errors = [signal.values for signal in self.signals_]
        if X is not None:
            batch = self.schema_.read(Table.of(X))
            rows = self._sample(batch, len(batch)).rows
            errors = self._disagreements(rows["cells"], self._answers(rows))
        pairs = zip(errors, self.signals_, strict=True)
        return np.sum([np.minimum(e, signal.cap) / signal.deviation for e, signal in pairs], axis=0)

    def _test(self, summary: Summary) -> DriftResult:
        cells, answers = summary.value.rows["cells"], self._answers(summary.value.rows)
        design = self._design_effect(summary.n_rows)
        pairs = zip(self.signals_, self._disagreements(cells, answers), strict=True)
        level = self.alpha / len(_STUDENTS)
        verdicts = [signal.compare(new, design, level, self.min_effect) for signal, new in pairs]
        worst = max(verdicts, key=lambda verdict: (verdict["drift"], verdict["effect"]))
        reason = (
            f"The {_STUDENTS[verdicts.index(worst)]} student's disagreement with the teacher "
            f"changed by {worst['effect']:.2f} deviations."
        )
        worst["pvalue"] = min(1, len(_STUDENTS) * min(verdict["pvalue"] for verdict in verdicts))
        return self._row_result(worst, cells, reason)
