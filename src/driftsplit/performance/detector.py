"""How good is the model now, from whatever labels there are?"""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Self, cast

import numpy as np
from sklearn.utils import check_scalar

from driftsplit._models.encoding import RowEncoder
from driftsplit._models.ignored import ignored_columns
from driftsplit._models.libraries import fitted_classes, thawed
from driftsplit._models.metrics import Scoring, name_scorers, wants_classes
from driftsplit._models.outputs import Outputs, Target
from driftsplit._models.sources import ModelSource
from driftsplit._stats.marginals import Marginals
from driftsplit._tables.batch import Batch
from driftsplit._tables.labels import MOST_CLASSES, class_positions
from driftsplit._tables.partitions import partition, reference_rows
from driftsplit._tables.rows import Rows
from driftsplit._tables.table import Table
from driftsplit._tables.vectors import owner
from driftsplit._typing import ColumnLike, Columns, Model, Seed, TableLike
from driftsplit.detectors._watching import ModelDetector
from driftsplit.gaussian_split.accounts import KnownRows
from driftsplit.gaussian_split.beliefs import ClassBeliefs, ReferenceReading
from driftsplit.gaussian_split.scores import ScoresSource, mean_answers
from driftsplit.performance.audit import Audit
from driftsplit.performance.estimator import ScoreEstimator
from driftsplit.performance.keeping import (
    LEAST_ROWS_ANSWERED,
    ROWS_DETAILED,
    RowKeeper,
    answered_rows,
)
from driftsplit.performance.label_free import LabelFree
from driftsplit.performance.memory import MOST_ROWS, Memory
from driftsplit.performance.request import LEAST_LABELS, row_names
from driftsplit.performance.residuals import (
    Residuals,
    learn_residuals,
)
from driftsplit.performance.result import (
    PerformanceResult,
)
from driftsplit.performance.rows import KeptRows, ScoredRows
from driftsplit.performance.scorecard import Scorecard
from driftsplit.performance.verdict import Baseline, Judge
from driftsplit.result import DriftResult
from driftsplit.segments.locate import Locator
from driftsplit.segments.rules import Segment
from driftsplit.summary import NO_ROWS, Summary, sample_positions

# The scores that are kept of a reference: rows times classes.
_REFERENCE_ANSWERS = 400_000
_ROWS_BELIEVED = 20_000
# Whole rows of a wide reference are kept only up to this many cells.
_CELLS_KEPT, _LEAST_ROWS_KEPT = 4_000_000, 1000
# This allows for neighbours that are alike. More would excuse a model's bad months as ordinary.
_MOST_DESIGN_EFFECT_OF_A_WINDOW = 1.5
_SHARED_WITH_SPLITS = (
    "schema_",
    "n_reference_",
    "n_features_in_",
    "design_effects_",
    "seed_",
    "target_",
    "source_",
    "stand_in_",
)


class PerformanceDetector(ModelDetector):
    """Tell how good a model is on a batch: with all its labels, a few, late ones or none.

    Every answer is a score with an interval, against the score on the reference. Only a fall
    alarms. With every label, accuracy gets Fisher's exact test and any other metric a linearised
    permutation test. The columns that are named are the important ones that moved; none need have.

    Parameters
    ----------
    estimator : model or LoggedPredictions, optional
        A classifier or regressor. A fitted one is used as it is, and an unfitted one is cloned
        and fitted. By default a forest that is fitted on a third of the reference stands in.
    scoring : str or scorer, or a list or dict of them, optional
        Any of scikit-learn's, with its signs. By default accuracy, or for a quantity
        "neg_mean_absolute_error".
    alpha : float, default=0.05
        The chance of a false alarm, for all metrics together.
    min_effect : float, default=0.02
        The least fall of a score, a little under what 1,000 rows can show. For a negated
        error, such as "neg_log_loss", it is a share of the reference's error.
    ignore_features, categorical_features
        See `BaseDriftDetector`.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads for fitting our own learners.

    Attributes
    ----------
    reference_score_ : float
        In the first metric.
    n_late_labels_ : int
        The labels that `update` has learnt from.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from driftsplit import PerformanceDetector
    >>> from driftsplit.datasets import make_drift
    >>> X, y, X_batch, y_batch = make_drift("real", n_reference=2000, random_state=0)
    >>> model = LogisticRegression().fit(X[:1000], y[:1000])
    >>> detector = PerformanceDetector(estimator=model, random_state=0).fit(X[1000:], y[1000:])
    >>> round(detector.detect(X_batch).scores["accuracy"].value, 1)
    0.8
    >>> audit = detector.audit(X_batch, n_labels=50)
    >>> audit.judge(y_batch[audit.rows]).harm
    'confirmed'
    """

    estimator_: ScoreEstimator | None
    judges_loss = True
    _needs_labels = True
    _most_design_effect = np.inf

    def __init__(
        self,
        *,
        estimator: Model | None = None,
        scoring: Scoring = None,
        alpha: float = 0.05,
        min_effect: float = 0.02,
        ignore_features: Columns = None,
        categorical_features: Columns = None,
        random_state: Seed = None,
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

    def fit(
        self,
        X: TableLike | Rows,
        y: ColumnLike | None = None,
        *,
        groups: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
    ) -> Self:
        """Learn the reference, and forget any late labels.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Rows that the model was not trained on are best.
        y : array-like of shape (n_rows,) or column name
        groups : array-like of shape (n_rows,) or column name, optional
            See `BaseDriftDetector.fit`.
        sample_weight : array-like of shape (n_rows,) or column name, optional
            Each row's weight in the scores.

        Returns
        -------
        self
        """
        return self._fit_whole(reference_rows(X, y=y, groups=groups, sample_weight=sample_weight))

    @property
    def _works_without_columns(self) -> bool:
        return self.estimator is not None

    def _wants_classes(self) -> bool | None:
        return wants_classes(name_scorers(self.scoring))

    def _check_inputs(self, reference: Batch) -> None:
        super()._check_inputs(reference)
        if reference.weight is not None and not reference.weight.any():
            raise ValueError("sample_weight is zero in every row.")
        classes, known = self.target_.classes, fitted_classes(thawed(self.estimator))
        if classes is not None and known is not None:
            # The reference may lack a rare class of the model's, which a batch then has.
            is_absent = class_positions(known.tolist(), classes) == len(classes)
            if is_absent.any() and is_absent.sum() + len(classes) == len(known):
                self.target_ = Target(known)

    def _fit(self, reference: Batch) -> None:
        target = self.target_
        if self.estimator is None:
            batch, _ = self._fit_model(reference, with_scores=True)
            outputs = self.stand_in_.answer(self.encoder_.cells(batch))  # type: ignore[union-attr]
        else:
            batch, outputs = self._fit_source(reference, answered_rows(target, _REFERENCE_ANSWERS))
        rows = ScoredRows(outputs, target.truth(batch.y), batch.weight, np.empty((len(batch), 0)))
        self._measure_reference(batch, rows)
        tame = np.flatnonzero(~target.is_wild(rows.truth))[:_ROWS_BELIEVED]
        if len(tame) < len(batch):
            batch, rows = batch.take(tame), rows.take(tame)
        if target.classes is not None and len(target.classes) > MOST_CLASSES:
            self.encoder_, self.estimator_ = RowEncoder.learn(self.schema_, batch), None
            self._keep_marginals(batch, None)
            return
        residuals = learn_residuals(rows, target)
        settings = self.baseline_.metrics, self.design_effects_, partial(self._ignored, batch)
        label_free = LabelFree.fit(
            self.schema_, batch, rows, residuals, *settings, self.seed_, self.n_jobs
        )
        self._keep_beliefs(batch, rows, residuals, label_free)

    def _measure_reference(self, batch: Batch, rows: ScoredRows) -> None:
        default = "neg_mean_absolute_error" if self.target_.classes is None else "accuracy"
        scorers = name_scorers(default if self.scoring is None else self.scoring)
        groups = batch.groups if self.design_effects_.max(initial=2) > 1 else None
        self.baseline_ = Baseline(scorers, self.target_, rows, groups)
        self.reference_score_ = self.baseline_.references[0].score

    def _ignored(self, batch: Batch, known: KnownRows) -> np.ndarray:
        names = list(map(owner, self.schema_.tested_names))
        if not isinstance(self.source_, ModelSource):
            return np.zeros(len(names), dtype=bool)
        columns = dict(zip(known.watched.tolist(), known.cells.T, strict=True))
        return ignored_columns(self.source_, batch, columns, names, known.survey.importance)

    def _keep_beliefs(
        self, batch: Batch, rows: ScoredRows, residuals: Residuals, label_free: LabelFree
    ) -> None:
        self.encoder_ = label_free.encoder
        latest = np.argsort(np.asarray(batch.positions))[-self._rows_kept :]
        remembered = replace(rows.take(latest), cells=self.encoder_.cells(batch, latest))
        self.estimator_ = ScoreEstimator(residuals, label_free, Memory(remembered), self.seed_)
        self._keep_marginals(batch, label_free.importance)
        first = slice(min(label_free.n_rows, self._rows_kept))
        self.known_rows_ = replace(rows.take(first), cells=self.encoder_.cells(batch, first))

    @property
    def _rows_kept(self) -> int:
        return int(np.clip(_CELLS_KEPT // max(self.encoder_.width, 1), _LEAST_ROWS_KEPT, MOST_ROWS))

    def _keep_marginals(self, batch: Batch, importance: np.ndarray | None) -> None:
        self.marginals_ = Marginals.learn(
            self.encoder_.cells(batch, slice(min(ROWS_DETAILED, self._rows_kept))), importance
        )

    def _share_fit(
        self,
        splits: ModelDetector,
        batch: Batch,
        outputs: Outputs | None,
        beliefs: ClassBeliefs,
        reading: ReferenceReading,
    ) -> Self:
        """Take over what the Gaussian splits have learnt. With no model, they stand in."""
        for name in _SHARED_WITH_SPLITS:
            setattr(self, name, getattr(splits, name))
        self.fit_id_ = f"{splits.fit_id_}, with labels"
        if outputs is None:
            self.source_ = ScoresSource(beliefs.known.encoder, beliefs.scores)
            outputs = mean_answers(reading.probabilities)
            batch = batch.take(slice(len(outputs)))
        rows = ScoredRows(outputs, self.target_.truth(batch.y), None, np.empty((len(batch), 0)))
        self._measure_reference(batch, rows)
        settings = self.baseline_.metrics, self.design_effects_, partial(self._ignored, batch)
        label_free = LabelFree.of_splits(beliefs, reading, rows, batch.groups, *settings)
        self._keep_beliefs(batch, rows, learn_residuals(rows, self.target_), label_free)
        return self

    @property
    def n_late_labels_(self) -> int:
        return 0 if self.estimator_ is None else self.estimator_.memory.n_labels

    @property
    def _scorecard(self) -> Scorecard:
        baseline = self.baseline_
        judge = Judge(
            baseline.metrics, baseline.references, self.alpha, self.min_effect, self._subject
        )
        return Scorecard(
            baseline, self.estimator_, judge, self._keeper.scored, self._batch_effect, self.seed_
        )

    def _batch_effect(self, design_effect: float, n_rows: int) -> float:
        design_effect = min(design_effect, self._most_design_effect)
        return float(self._capped(design_effect, n_rows)) if self.min_effect else 1.0

    def _scorer(self) -> Self:
        return self

    def _for_windows(self) -> Self:
        """A copy for a scan, where a window's loss is a fact even if the reference had its like."""
        scorer = copy.copy(self)
        scorer._most_design_effect = _MOST_DESIGN_EFFECT_OF_A_WINDOW
        return scorer

    def detect(
        self,
        X: TableLike | Summary,
        y: ColumnLike | None = None,
        *,
        sample_weight: ColumnLike | None = None,
    ) -> PerformanceResult:
        """Score a batch. The detector does not change.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or Summary
            Whole or in parts, as for any detector.
        y : array-like of shape (n_rows,) or column name, optional
            Its labels, with gaps for those that have not come. Without any, the scores are
            estimated from the reference and from what `update` has taught.
        sample_weight : array-like of shape (n_rows,) or column name, optional

        Returns
        -------
        PerformanceResult
        """
        if not isinstance(X, Summary):
            X = self.summarise(X, y, sample_weight=sample_weight)
        elif y is not None or sample_weight is not None:
            raise ValueError("A summary already holds its labels and weights.")
        return cast("PerformanceResult", super().detect(X))

    def summarise(
        self,
        X: TableLike | Rows,
        y: ColumnLike | None = None,
        *,
        sample_weight: ColumnLike | None = None,
    ) -> Summary:
        """Reduce rows, however few, to something that `detect` takes in their place.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y, sample_weight : array-like of shape (n_rows,) or column name, optional

        Returns
        -------
        Summary
            It adds to others from the same fit.
        """
        self._check_ready()
        parts = partition(X, y=y, sample_weight=sample_weight)
        return parts.summarise(self._summarise_rows).get(None, NO_ROWS)

    @property
    def _keeper(self) -> RowKeeper:
        return RowKeeper(self.source_, self.stand_in_, self.encoder_, self.target_, self.seed_)

    def _summarise(self, batch: Batch) -> KeptRows:
        return self._keeper.keep(batch)

    def _cells(self, summary: Summary) -> np.ndarray:
        return summary.value.detailed.rows["cells"]

    def _test(self, summary: Summary) -> PerformanceResult:
        return self._with_columns(self._scorecard.test(summary.value, summary.n_rows), summary)

    def _with_columns(self, result: PerformanceResult, summary: Summary) -> PerformanceResult:
        # A score can fall while every column stays as it was.
        features = self._moved_columns(self._cells(summary), result.drift, has_moved=False)
        return replace(result, features=features)

    def _finished(self, result: PerformanceResult, summary: Summary) -> PerformanceResult:
        return cast("PerformanceResult", self._vetted(self._with_columns(result, summary), summary))

    def _with_dead_feed(self, result: DriftResult, dead: np.ndarray) -> DriftResult:
        result = cast("PerformanceResult", super()._with_dead_feed(result, dead))
        return replace(result, out_of_range=not result.n_labels)

    def _read(self, rows: Rows) -> Batch:
        table = Table.of(rows.X, one_column=self.n_features_in_ == 1)
        return self.schema_.read(table, rows.y, rows.weight)

    def update(
        self, X: TableLike | Rows, y: ColumnLike | None, *, sample_weight: ColumnLike | None = None
    ) -> Self:
        """Learn from labels that came late. The reference and its score stay as they were.

        Call it in time order. The latest 8,000 labelled rows are remembered, and how well each
        length of memory foretold the updates so far decides how much it counts. Labels are learnt
        from once 25 have come. A failure changes nothing.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Whole or in parts.
        y : array-like of shape (n_rows,) or column name
            It may have gaps.
        sample_weight : array-like of shape (n_rows,) or column name, optional

        Returns
        -------
        self
        """
        self._check_ready()
        scorecard = self._scorecard
        if y is None and not isinstance(X, Rows):
            raise ValueError("update needs labels, and y is None.")
        parts = partition(X, y=y, sample_weight=sample_weight)
        rows = parts.numbered().map(Rows.labelled).sample(MOST_ROWS, self.seed_)
        if not len(rows):
            return self
        batch = self._read(rows.take(sample_positions(len(rows), MOST_ROWS, self.seed_)))
        self.estimator_ = scorecard.taught(self._keeper.in_detail(batch))
        return self

    def audit(
        self, X: TableLike, n_labels: int = 50, *, sample_weight: ColumnLike | None = None
    ) -> Audit:
        """Choose rows to label, spread over the model's answers and over the batch's order.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Whole or in parts. Of a large one, the rows are chosen from an even sample of 20,000,
            or of four times `n_labels`.
        n_labels : int, default=50
            At least 5.
        sample_weight : array-like of shape (n_rows,) or column name, optional

        Returns
        -------
        Audit
            Label its `rows`, and pass the labels to its `judge`.
        """
        self._check_ready()
        check_scalar(n_labels, "n_labels", Integral, min_val=LEAST_LABELS)
        scorecard, cap = self._scorecard, max(LEAST_ROWS_ANSWERED, 4 * n_labels)
        found = partition(X, sample_weight=sample_weight).numbered().sample(cap, self.seed_)
        n_rows = round(len(found) / found.share)
        self._check_size("batch", n_rows, self.min_batch_size)
        found = found.take(sample_positions(len(found), cap, self.seed_))
        batch = self._read(found)
        rows = self._keeper.in_detail(batch)
        expectation = scorecard.expect(rows, n_rows)
        features = self._moved_columns(rows.cells, True, has_moved=False)
        summary = replace(self._outline(Table.of(found.X, one_column=True), batch), n_rows=n_rows)
        unlabelled = self._completed(
            replace(scorecard.by_beliefs(expectation), features=features), summary
        )
        audit = scorecard.audit(rows, expectation, cast("PerformanceResult", unlabelled), n_labels)
        return replace(audit, positions=found.positions, index=row_names(X, found.positions))

    def locate(
        self, X: TableLike, y: ColumnLike | None = None, *, sample_weight: ColumnLike | None = None
    ) -> list[Segment]:
        """Find the segments in which the model got worse, by its first metric.

        A segment that was always hard is not one. With no drift, a batch yields any with a chance
        of at most `alpha`.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Whole or in parts. Of a large one, an even sample of 20,000 rows is searched.
        y : array-like of shape (n_rows,) or column name, optional
            It may have gaps. With under 100 labels, and not all, only the harm of a broken
            column is found, and its size is an estimate.
        sample_weight : array-like of shape (n_rows,) or column name, optional

        Returns
        -------
        list of Segment
            Up to three, worst first.
        """
        self._check_ready()
        parts = partition(X, y=y, sample_weight=sample_weight)
        found = parts.sample(_ROWS_BELIEVED, self.seed_)
        self._check_size("batch", len(found), self.min_batch_size)
        found = found.take(sample_positions(len(found), _ROWS_BELIEVED, self.seed_))
        return self._locator(self._keeper.in_detail(self._read(found))).segments()

    def _locator(self, rows: ScoredRows) -> Locator:
        scorecard = self._scorecard
        label_free = scorecard.beliefs.label_free
        return Locator(self.schema_, label_free, self.known_rows_, scorecard.judge, rows)

    def _row_losses(self, rows: ScoredRows) -> np.ndarray:
        scorecard = self._scorecard
        losses = scorecard.row_losses(rows, scorecard.expect(rows, len(rows)).beliefs)
        # Damage within a segment hardly shows in the whole batch.
        if scorecard.beliefs.label_free.known is not None and len(rows) >= self.min_reference_size:
            for mask, beliefs in self._locator(rows).damaged_beliefs():
                losses[mask] = scorecard.row_losses(rows.take(mask), beliefs)
        return losses

    def expected_loss(self, X: TableLike) -> np.ndarray:
        """Estimate how wrong the model is on each row, to choose which to look at.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Whole or in parts. Rows are read beside their neighbours, 20,000 at a time, since
            damage to a column shows only in many.

        Returns
        -------
        ndarray of shape (n_rows,)
            The chance that the predicted class is wrong, or the expected absolute error. It uses
            what `update` has taught.
        """
        self._check_ready()
        found = [np.empty(0)]
        for part in filter(len, partition(X)):
            for places in np.array_split(
                np.arange(len(part)), math.ceil(len(part) / _ROWS_BELIEVED)
            ):
                rows = self._keeper.in_detail(self._read(part.take(places)))
                found.append(self._row_losses(rows))
        return np.concatenate(found)
