"""How good is the model now, from whatever labels there are?"""

from __future__ import annotations

import zlib
from dataclasses import replace
from numbers import Integral
from typing import Self, cast

import numpy as np
from sklearn.utils import check_scalar

from driftsplit._models.encoding import RowEncoder
from driftsplit._models.libraries import fitted_classes, thawed
from driftsplit._models.metrics import Scoring, name_scorers, wants_classes
from driftsplit._models.outputs import Target
from driftsplit._stats.marginals import Marginals
from driftsplit._tables.batch import Batch
from driftsplit._tables.labels import MOST_CLASSES, class_positions
from driftsplit._tables.partitions import partition, reference_rows
from driftsplit._tables.rows import Rows, pandas_index
from driftsplit._tables.table import Table
from driftsplit._typing import ColumnLike, Columns, Model, Seed, TableLike
from driftsplit.detectors._watching import ModelDetector
from driftsplit.performance.audit import LEAST_LABELS, Audit
from driftsplit.performance.estimator import Expectation, ScoreEstimator
from driftsplit.performance.label_free import LabelFree
from driftsplit.performance.memory import MOST_ROWS, Memory
from driftsplit.performance.residuals import ClassResiduals, QuantityResiduals
from driftsplit.performance.result import (
    ALL_LABELS,
    LATE_LABELS,
    NO_LABELS,
    SOME_LABELS,
    PerformanceResult,
)
from driftsplit.performance.rows import KeptRows, ScoredRows
from driftsplit.performance.sampling import Design
from driftsplit.performance.verdict import Baseline, Judge, with_new_labels
from driftsplit.summary import NO_ROWS, RowSample, Summary, every_nth, named_rows, sample_positions

# The scores that are kept of a reference, and of a batch: rows times classes.
_REFERENCE_ANSWERS, _BATCH_ANSWERS = 400_000, 2_000_000
_LEAST_ROWS_ANSWERED = 20_000
_ROWS_BELIEVED = 20_000
_ROWS_DETAILED = 5000
_ROWS_SPLIT_BY_CAUSE = 2000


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

    _needs_labels = True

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

    def _answered_rows(self, n_answers: int) -> int:
        n_scores = 2 if self.target_.classes is None else len(self.target_.classes)
        return max(n_answers // n_scores, _LEAST_ROWS_ANSWERED)

    def _fit(self, reference: Batch) -> None:
        target = self.target_
        if self.estimator is None:
            batch, _ = self._fit_model(reference, with_scores=True)
            outputs = self.stand_in_.answer(self.encoder_.cells(batch))  # type: ignore[union-attr]
        else:
            batch, outputs = self._fit_source(reference, self._answered_rows(_REFERENCE_ANSWERS))
        rows = ScoredRows(outputs, target.truth(batch.y), batch.weight, np.empty((len(batch), 0)))
        default = "neg_mean_absolute_error" if target.classes is None else "accuracy"
        scorers = name_scorers(default if self.scoring is None else self.scoring)
        groups = batch.groups if self.design_effects_.max(initial=2) > 1 else None
        self.baseline_ = Baseline(scorers, target, rows, groups)
        self.reference_score_ = self.baseline_.references[0].score
        tame = np.flatnonzero(~target.is_wild(rows.truth))[:_ROWS_BELIEVED]
        self._fit_beliefs(batch.take(tame), rows.take(tame))

    def _fit_beliefs(self, batch: Batch, rows: ScoredRows) -> None:
        classes, importance = self.target_.classes, None
        self.estimator_: ScoreEstimator | None = None
        if classes is not None and len(classes) > MOST_CLASSES:
            self.encoder_ = RowEncoder.learn(self.schema_, batch)
        else:
            residuals: ClassResiduals | QuantityResiduals
            if classes is None:
                residuals = QuantityResiduals.learn(rows, self.target_)
            else:
                residuals = ClassResiduals.learn(rows, len(classes))
            settings = self.baseline_.metrics, self.design_effects_, self.seed_, self.n_jobs
            label_free = LabelFree.fit(self.schema_, batch, rows, residuals, *settings)
            self.encoder_, importance = label_free.encoder, label_free.importance
            latest = np.argsort(np.asarray(batch.positions))[-MOST_ROWS:]
            remembered = replace(rows.take(latest), cells=self.encoder_.cells(batch, latest))
            self.estimator_ = ScoreEstimator(residuals, label_free, Memory(remembered), self.seed_)
        some = np.arange(min(len(batch), _ROWS_DETAILED))
        self.marginals_ = Marginals.learn(self.encoder_.cells(batch, some), importance)

    @property
    def n_late_labels_(self) -> int:
        return 0 if self.estimator_ is None else self.estimator_.memory.n_labels

    @property
    def _beliefs(self) -> ScoreEstimator:
        if self.estimator_ is None:
            raise ValueError(
                "This detector can only judge a batch with all its labels. It was saved by a "
                f"release without estimates, so fit it again; or has over {MOST_CLASSES} classes."
            )
        return self.estimator_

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

    def _records(self, batch: Batch, truth: np.ndarray) -> dict[str, np.ndarray]:
        """Each row's truth, weight and answers. Our stand-in answers later, for all chunks."""
        weight = np.ones(len(batch)) if batch.weight is None else batch.weight
        if self.source_ is not None:
            return {"truth": truth, "weight": weight, **self.source_.outputs(batch).fields()}
        inputs = self.stand_in_.encoder.cells(batch)  # type: ignore[union-attr]
        return {"truth": truth, "weight": weight, "inputs": inputs}

    def _scored(self, records: np.ndarray) -> ScoredRows:
        if self.stand_in_ is None:
            return ScoredRows.of(records)
        return ScoredRows.of(records, self.stand_in_.answer(records["inputs"]))

    def _truth_so_far(self, batch: Batch) -> np.ndarray:
        if batch.y is None:
            return np.full(len(batch), np.nan)
        return self.target_.truth(batch.y, allow_gaps=True)

    def _detailed(self, batch: Batch, truth: np.ndarray, rows: np.ndarray) -> np.ndarray:
        chosen = batch if len(rows) == len(batch) else batch.take(rows)
        return named_rows(cells=self.encoder_.cells(chosen), **self._records(chosen, truth[rows]))

    def _summarise(self, batch: Batch) -> KeptRows:
        truth, n_rows, seed = self._truth_so_far(batch), len(batch), self.seed_
        cap = _LEAST_ROWS_ANSWERED if self.source_ is None else self._answered_rows(_BATCH_ANSWERS)
        answered = sample_positions(n_rows, cap, seed)
        records = self._records(batch.sample(cap, seed), truth[answered])

        def in_detail(places: np.ndarray) -> np.ndarray:
            chosen = {name: part[places] for name, part in records.items()}
            return named_rows(cells=self.encoder_.cells(batch, answered[places]), **chosen)

        detailed = in_detail(sample_positions(len(answered), _ROWS_DETAILED, seed))
        known = np.flatnonzero(~np.isnan(truth))
        some_known = known[sample_positions(len(known), _ROWS_DETAILED, seed)]
        if len(known) == n_rows:
            labelled = detailed
        elif n_rows <= cap or not known.size:
            labelled = in_detail(some_known)
        else:
            labelled = self._detailed(batch, truth, some_known)
        return KeptRows(
            RowSample(named_rows(**records), n_rows, cap, seed),
            RowSample(detailed, n_rows, _ROWS_DETAILED, seed),
            RowSample(labelled, len(known), _ROWS_DETAILED, seed),
        )

    def _cells(self, summary: Summary) -> np.ndarray:
        return summary.value.detailed.rows["cells"]

    @property
    def _verdicts(self) -> Judge:
        metrics, references = self.baseline_.metrics, self.baseline_.references
        return Judge(metrics, references, self.alpha, self.min_effect, self._subject)

    def _test(self, summary: Summary) -> PerformanceResult:
        kept, n_rows = summary.value, summary.n_rows
        if kept.labelled.n_seen == n_rows:
            result = self._by_all_labels(kept, n_rows)
        elif kept.labelled.n_seen >= LEAST_LABELS:
            result = self._by_some_labels(kept, n_rows)
        else:
            rows = self._scored(kept.detailed.rows)
            result = self._by_beliefs(self._beliefs.expect(self.baseline_, rows, n_rows))
            if kept.labelled.n_seen:
                unused = f" Its {kept.labelled.n_seen} labels are too few to use."
                result = replace(result, reason=result.reason + unused)
        result = with_new_labels(result, kept.answered.rows["truth"], self.target_)
        return replace(result, features=self._moved_columns(self._cells(summary), result.drift))

    def _by_all_labels(self, kept: KeptRows, n_rows: int) -> PerformanceResult:
        rows, judge, estimates = self._scored(kept.answered.rows), self._verdicts, []
        for metric, reference in zip(judge.metrics, judge.references, strict=True):
            design = self._capped(reference.design_effect, n_rows) if self.min_effect else 1
            estimates.append(reference.compare(metric, rows, self.target_, float(design)))
        from_rows = self._loss_from_rows(kept, judge.falls(estimates))
        return judge.result(estimates, ALL_LABELS, len(rows), judge.harm(estimates), from_rows)

    def _by_some_labels(self, kept: KeptRows, n_rows: int) -> PerformanceResult:
        labelled, n_labels = kept.labelled.rows, kept.labelled.n_seen
        waiting = kept.detailed.rows[np.isnan(kept.detailed.rows["truth"])]
        counts = [n_labels / len(labelled), (n_rows - n_labels) / max(len(waiting), 1)]
        rows, judge = self._scored(np.concatenate([labelled, waiting])), self._verdicts
        estimates = self._beliefs.with_some_labels(
            self.baseline_, rows, np.repeat(counts, [len(labelled), len(waiting)])
        )
        from_rows = self._loss_from_rows(kept, judge.falls(estimates))
        harm = judge.harm(estimates)
        return judge.result(estimates, SOME_LABELS, len(labelled), harm, from_rows)

    def _by_beliefs(self, expectation: Expectation) -> PerformanceResult:
        if expectation.forecasts is not None:
            return self._verdicts.result(expectation.estimates, LATE_LABELS, 0)
        result, accounts = (
            self._verdicts.result(expectation.estimates, NO_LABELS, 0),
            expectation.accounts,
        )
        result = replace(result, account=accounts.likeliest)
        if not accounts.is_out_of_range:
            return result
        reason = "The batch lies too far from the reference for any estimate to be trusted."
        if accounts.are_answers_stuck:
            reason = "The model gives every row the same answer, so no estimate can be trusted."
            result = result.without_estimates()
        return replace(
            result,
            drift=True,
            threshold=min(result.threshold, result.statistic),
            out_of_range=True,
            reason=f"{reason} Label some of its rows: see audit.",
        )

    def _loss_from_rows(self, kept: KeptRows, falls: np.ndarray) -> list[float] | None:
        """Each metric's loss if labels meant what they did, where there is a loss to explain."""
        if self.estimator_ is None or falls.max() < max(self.min_effect, 1e-9):
            return None
        records = kept.detailed.rows
        rows = self._scored(records[every_nth(len(records), _ROWS_SPLIT_BY_CAUSE)])
        return self.estimator_.label_free.selection_losses(self.baseline_.metrics, rows)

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
        estimator = self._beliefs
        if y is None and not isinstance(X, Rows):
            raise ValueError("update needs labels, and y is None.")
        parts = partition(X, y=y, sample_weight=sample_weight)
        rows = parts.numbered().map(Rows.labelled).sample(MOST_ROWS, self.seed_)
        if not len(rows):
            return self
        batch = self._read(rows.take(sample_positions(len(rows), MOST_ROWS, self.seed_)))
        truth = self._truth_so_far(batch)
        tame = np.flatnonzero(~self.target_.is_wild(truth))
        # One wild label is a mistake. If most are wild, that is the news.
        kept = tame if len(tame) > 0.99 * len(batch) - 1 else np.arange(len(batch))
        if kept.size:
            lesson = self._scored(self._detailed(batch, truth, kept))
            self.estimator_ = estimator.taught(self.baseline_, lesson)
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
        estimator, cap = self._beliefs, max(_LEAST_ROWS_ANSWERED, 4 * n_labels)
        found = partition(X, sample_weight=sample_weight).numbered().sample(cap, self.seed_)
        n_rows = round(len(found) / found.share)
        self._check_size("batch", n_rows, self.min_batch_size)
        found = found.take(sample_positions(len(found), cap, self.seed_))
        batch = self._read(found)
        rows = self._scored(self._detailed(batch, self._truth_so_far(batch), np.arange(len(batch))))
        expectation = estimator.expect(self.baseline_, rows, n_rows)
        unlabelled = replace(
            self._by_beliefs(expectation), features=self._moved_columns(rows.cells, True)
        )
        summary = replace(self._outline(Table.of(found.X, one_column=True), batch), n_rows=n_rows)
        metrics = self.baseline_.metrics
        design = Design.plan(rows, expectation.beliefs, metrics, n_labels)
        # Each batch gets draws of its own, or the same places in every window would be chosen.
        seed = int(np.random.default_rng([self.seed_, _checksum(rows)]).integers(2**31))
        drawn = design.draw(np.empty(0, dtype=int), n_labels, np.random.default_rng(seed))
        index = pandas_index(X)
        return Audit(
            batch=replace(rows, cells=rows.cells[:, :0].copy()),
            positions=found.positions,
            index=None if index is None else np.array(list(map(str, index[found.positions]))),
            beliefs=expectation.beliefs,
            design=design,
            drawn=drawn,
            look=1,
            scorers=self.baseline_.scorers,
            target=self.target_,
            references=self.baseline_.references,
            forecasts=expectation.forecasts,
            from_rows=estimator.label_free.selection_losses(
                metrics, rows.take(every_nth(len(rows), _ROWS_SPLIT_BY_CAUSE))
            ),
            unlabelled=cast("PerformanceResult", self._completed(unlabelled, summary)),
            alpha=self.alpha,
            min_effect=self.min_effect,
            subject=self._subject,
            seed=seed,
        )


def _checksum(rows: ScoredRows) -> int:
    return zlib.crc32(rows.outputs.prediction.tobytes())
