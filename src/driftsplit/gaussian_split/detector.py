"""The public face of the Gaussian splits."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from driftsplit._models.metrics import Scorer, build_metric, name_scorers
from driftsplit._parameters import check_choice, check_share
from driftsplit._tables.batch import Batch
from driftsplit._tables.vectors import owner
from driftsplit._typing import ColumnLike, Columns, Model, Seed, TableLike
from driftsplit.detectors._watching import ModelDetector
from driftsplit.gaussian_split.accounts import OUT_OF_RANGE
from driftsplit.gaussian_split.feature_splits import FeatureSplits
from driftsplit.gaussian_split.result import GaussianSplitResult, Split
from driftsplit.gaussian_split.score_splits import ScoreSplits
from driftsplit.gaussian_split.vote import Settings
from driftsplit.performance.detector import PerformanceDetector
from driftsplit.result import DriftResult
from driftsplit.segments.rules import Segment
from driftsplit.summary import RowSample, Summary, named_rows

_N_SPLITS = {"scores": 10, "features": 50}
# In deviations: a smaller move shifts under a tenth of the rows across a boundary.
_LEAST_MOVE = 0.25
_REFERENCE_ROWS = 20_000
_LEAST_BATCH_CAP, _MOST_BATCH_CAP = 2_000, 20_000
_USUAL_TOLERANCE = 0.03


class GaussianSplitDetector(ModelDetector):
    """Alarm on drift that hurts a classifier, with no labels for the batch.

    An ensemble of single Bayesian splits is fitted on the labelled reference. A split drifts when
    its change reaches its threshold β, and the batch when a share `tau` of the splits do.

    On features, `detect` refits each split's two Gaussians by EM, and the change is the move of
    the boundary. On scores, the change is what the stale boundary costs, under each account of
    the batch that its columns support. There, EM finds new class shares and how far the classes
    have moved together; a selection of rows and damage to columns need none.

    Parameters
    ----------
    split_on : {"scores", "features"}, default="scores"
        "scores" stands each split on a score learnt from random rows and features. "features" is
        the paper's form: one column a split.
    thresholds : {"calibrated", "paper"}, default="calibrated"
        "calibrated" sets β for the batch's size so that the vote holds `alpha`. "paper" is
        the paper's literal β, which alarms on most drift-free batches. Only on features.
    estimator : classifier or LoggedPredictions, optional
        The deployed model, which makes the verdict specific to it. A fitted one is used as it
        is, and an unfitted one is cloned and fitted. Only on scores.
    tolerance : float, default=0.03
        The fall of the score to ignore. For a negated error, such as "neg_log_loss", it is a share
        of the reference's error. Only on scores.
    scoring : str or scorer, default="accuracy"
        Any of scikit-learn's for classes: what `tolerance` and `estimated_loss` measure. Accuracy
        hardly notices the loss of a rare class, which "recall" or "f1" does. Only on scores.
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
    min_effect: float | None  # type: ignore[assignment]
    _needs_labels = True
    _why_no_verdict = "EM did not converge"

    def __init__(
        self,
        *,
        split_on: str = "scores",
        thresholds: str = "calibrated",
        estimator: Model | None = None,
        tolerance: float = _USUAL_TOLERANCE,
        scoring: Scorer = "accuracy",
        tau: float = 0.25,
        n_splits: int | None = None,
        alpha: float = 0.05,
        min_effect: float | None = None,
        ignore_features: Columns = None,
        categorical_features: Columns = None,
        random_state: Seed = None,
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

    def _check_inputs(self, reference: Batch) -> None:
        check_choice(self.split_on, "split_on", ("scores", "features"))
        check_choice(self.thresholds, "thresholds", ("calibrated", "paper"))
        check_share(self.tau, "tau", "right")
        check_share(self.tolerance, "tolerance", "left")
        if self.n_splits is not None:
            check_scalar(self.n_splits, "n_splits", Integral, min_val=1)
        if self.split_on == "scores" and self.thresholds == "paper":
            raise ValueError('The paper\'s thresholds are for its own form, split_on="features".')
        for_scores = {"estimator": None, "scoring": "accuracy", "tolerance": _USUAL_TOLERANCE}
        for name, default in for_scores.items():
            if self.split_on == "features" and getattr(self, name) != default:
                raise ValueError(
                    f'Splits on features judge no model: {name} needs split_on="scores".'
                )
        if len(name_scorers(self.scoring)) != 1:
            raise ValueError("The splits take one metric. For several, use PerformanceDetector.")
        super()._check_inputs(reference)
        self.classes_ = self.target_.require_classes()
        self.ensemble_: ScoreSplits | FeatureSplits | None = None
        self.scorer_: PerformanceDetector | None = None

    def _fit(self, reference: Batch) -> None:
        settings = Settings(
            n_splits=self.n_splits or _N_SPLITS[self.split_on],
            paper_thresholds=self.thresholds == "paper",
            scoring=next(iter(name_scorers(self.scoring).items())),
            alpha=self.alpha,
            tau=self.tau,
            seed=self.seed_,
            n_jobs=self.n_jobs,
        )
        if self.split_on == "features":
            y = self.target_.truth(reference.y).astype(int)
            self.ensemble_ = FeatureSplits.fit(self.schema_, reference, self.classes_, y, settings)
            return
        metric = build_metric(*settings.scoring, self.classes_)
        rows, outputs = self._fit_source(reference, _REFERENCE_ROWS)
        if outputs is not None:
            metric.check(outputs)
        y = self.target_.truth(rows.y).astype(int)
        self.ensemble_, reading = ScoreSplits.fit(
            self.schema_, rows, self.classes_, y, outputs, self.design_effects_, settings
        )
        self.encoder_ = self.ensemble_.beliefs.known.encoder
        scorer = PerformanceDetector(
            estimator=self.estimator,
            scoring=dict([settings.scoring]),
            alpha=self.alpha,
            min_effect=self._least_change,
        )
        self.scorer_ = scorer._share_fit(self, rows, outputs, self.ensemble_.beliefs, reading)
        # Enough rows to resolve the tolerance. A rare class needs many rows of the others.
        enough = 1.8 / max(self._least_change, 1e-3) ** 2 if self.scoring == "accuracy" else np.inf
        self.batch_rows_ = int(np.clip(enough, _LEAST_BATCH_CAP, _MOST_BATCH_CAP))

    @property
    def judges_loss(self) -> bool:  # type: ignore[override]
        return self.split_on == "scores"

    def _scorer(self) -> PerformanceDetector | None:
        return self.scorer_

    @property
    def _least_change(self) -> float:
        if self.min_effect is not None:
            return self.min_effect
        if self.split_on == "scores":
            return self.tolerance
        return 0.0 if self.thresholds == "paper" else _LEAST_MOVE

    @property
    def _ensemble(self) -> ScoreSplits | FeatureSplits:
        self._check_ready()
        if self.ensemble_ is None:
            raise ValueError(
                "In no feature do the classes' weighted Gaussians cross, so there is no boundary "
                'to watch. Use split_on="scores", or TabularDetector.'
            )
        return self.ensemble_

    def _summarise(self, batch: Batch) -> np.ndarray | RowSample:
        ensemble = self._ensemble
        if isinstance(ensemble, FeatureSplits):
            return ensemble.summarise(batch)
        rows = batch.sample(self.batch_rows_, self.seed_)
        answers = {} if self.source_ is None else self.source_.outputs(rows).fields()
        kept = named_rows(cells=self.encoder_.cells(rows), **answers)
        return RowSample(kept, len(batch), self.batch_rows_, self.seed_)

    def _cells(self, summary: Summary) -> np.ndarray | None:
        return super()._cells(summary) if isinstance(self.ensemble_, ScoreSplits) else None

    def _test(self, summary: Summary) -> GaussianSplitResult:
        ensemble = self._ensemble
        if isinstance(ensemble, ScoreSplits):
            return ensemble.test(summary.value.rows, self._least_change, self.alpha, self.tau)
        return ensemble.test(summary.value, self.beta(summary.n_rows), self._least_change, self.tau)

    def _with_dead_feed(self, result: DriftResult, dead: np.ndarray) -> DriftResult:
        distrusted = {"out_of_range": True, "account": OUT_OF_RANGE}
        return replace(super()._with_dead_feed(result, dead), **distrusted)  # type: ignore[arg-type]

    def explain(self, X: TableLike | Summary) -> dict[Hashable, float]:
        """Find each column's part in the harm.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or Summary

        Returns
        -------
        dict
            From each column to its part, worst first. On scores, the parts add up to about the
            loss. On features, a part is the summed move of the splits that stand on the column,
            over the number of splits.
        """
        ensemble, value = self._ensemble, self._judgeable(X).value
        found = ensemble.explain(value.rows if isinstance(ensemble, ScoreSplits) else value)
        parts = dict.fromkeys(map(owner, found), 0.0)
        for name, part in found.items():
            parts[owner(name)] += part
        return dict(sorted(parts.items(), key=lambda part: -part[1]))

    def locate(self, X: TableLike, y: ColumnLike | None = None) -> list[Segment]:
        """Find the segments in which the score fell by `tolerance`. Only on scores.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,) or column name, optional
            See `PerformanceDetector.locate`.

        Returns
        -------
        list of Segment
            Up to three, worst first.
        """
        return self._require_scorer().locate(X, y)

    def expected_loss(self, X: TableLike) -> np.ndarray:
        """Estimate each row's chance that the model's class for it is wrong. Only on scores.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._require_scorer().expected_loss(X)

    def _require_scorer(self) -> PerformanceDetector:
        self._check_ready()
        if not self.judges_loss:
            raise ValueError('Splits on features judge no model. This needs split_on="scores".')
        if self.scorer_ is None:
            raise ValueError("This detector was saved by a release without segments. Fit it again.")
        return self.scorer_

    def beta(self, n_rows: int) -> np.ndarray:
        """Work out the change that chance explains.

        Parameters
        ----------
        n_rows : int
            The size of a batch.

        Returns
        -------
        ndarray of shape (n_splits,)
            On the scale of `tolerance` on scores, and in deviations on features.
        """
        ensemble = self._ensemble
        if isinstance(ensemble, ScoreSplits):
            return ensemble.beta(min(n_rows, self.batch_rows_), self.alpha, self.tau)
        return ensemble.thresholds.at(n_rows, self.alpha, self._design_effect(n_rows))

    @property
    def splits_(self) -> list[Split]:
        return [] if self.ensemble_ is None else self.ensemble_.splits

    @property
    def boundaries_(self) -> np.ndarray:
        return np.array([split.boundary for split in self.splits_])

    @property
    def beta_(self) -> np.ndarray:
        return np.empty(0) if self.ensemble_ is None else self.beta(self.n_reference_)
