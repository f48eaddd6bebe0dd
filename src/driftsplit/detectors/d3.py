"""Discriminative drift detection: can a classifier tell new rows from old?"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr, ndtri
from sklearn.base import BaseEstimator

from driftsplit._models.encoding import RowEncoder, sum_by_column
from driftsplit._models.libraries import seeded
from driftsplit._stats.calibration import name_columns
from driftsplit._stats.discriminant import MomentClassifier
from driftsplit._stats.marginals import Marginals
from driftsplit._stats.ranks import auc
from driftsplit._tables.batch import Batch, deal_folds
from driftsplit._tables.containers import take_rows
from driftsplit._tables.twins import batch_halves
from driftsplit._typing import Columns, Seed
from driftsplit.detectors._sampling import SamplingDetector
from driftsplit.result import DriftResult
from driftsplit.summary import Summary

Pair = tuple[np.ndarray, np.ndarray]

_ROWS = 4000


class D3Detector(SamplingDetector):
    """Train a classifier to tell the batch from the reference, and watch its held-out AUC.

    The two samples are halved. Each half is scored by a classifier fitted on the other, and the
    statistic is the mean of the two AUCs. Its p-value is Mann and Whitney's for one half,
    which holds however the halves are correlated.

    Parameters
    ----------
    classifier : classifier, optional
        Any scikit-learn classifier; it gets standardised numbers and no missing values. The
        default is a quadratic discriminant, which sees means, spreads and correlations.
        The authors' setting is ``D3Detector(LogisticRegression(), min_effect=0.2)``.
    alpha : float, default=0.05
    min_effect : float, default=0.1
        The least AUC above 0.5. A shift of 0.36 deviations in one column gives an AUC of 0.6.
    ignore_features, categorical_features
        See `BaseDriftDetector`.
    random_state : int, RandomState or None

    References
    ----------
    Gözüaçık, Büyükçakır, Bonab and Can (2019), "Unsupervised concept drift detection with a
    discriminative classifier".

    Examples
    --------
    >>> import numpy as np
    >>> from driftsplit import D3Detector
    >>> reference, batch = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> D3Detector(random_state=0).fit(reference).detect(batch * [1, 3, 1]).drifted_features
    [1]
    """

    _batch_rows = _ROWS

    def __init__(
        self,
        classifier: BaseEstimator | None = None,
        *,
        alpha: float = 0.05,
        min_effect: float = 0.1,
        ignore_features: Columns = None,
        categorical_features: Columns = None,
        random_state: Seed = None,
    ) -> None:
        self.classifier = classifier
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features
        self.random_state = random_state

    def _fit(self, reference: Batch) -> None:
        self.encoder_, rows = RowEncoder.learn_apart(self.schema_, reference, _ROWS, self.seed_)
        self.cells_ = self.encoder_.cells(reference, rows)
        self.has_twins_ = reference.groups is not None
        self.halves_ = deal_folds(take_rows(reference.groups, rows), len(rows), 2, self.seed_)

    def _test(self, summary: Summary) -> DriftResult:
        cells, design = summary.value.rows, self._design_effect(summary.n_rows)
        samples = [self.cells_, cells]
        if self.classifier is None:
            samples = [self._far_as_gaps(sample) for sample in samples]
        old, new, sources = self.encoder_.pooled_features(*samples)
        new_halves = batch_halves(cells, self.encoder_.n_numeric, self.has_twins_, self.seed_)
        first, second = ((old[self.halves_ == half], new[new_halves == half]) for half in (0, 1))
        one, other = self._fold(first, second, sources), self._fold(second, first, sources)
        area, noise = (one[0] + other[0]) / 2, (one[1] + other[1]) / 2
        parts, part_noise = (one[2] + other[2]) / 2, (one[3] + other[3]) / 2
        noise, part_noise = noise * np.sqrt(design), part_noise * np.sqrt(design)
        threshold = 0.5 + max(-ndtri(self.alpha) * noise, self.min_effect)
        drift, pvalues = area >= threshold, ndtr(-parts / part_noise)
        if drift and pvalues.min() * len(pvalues) > self.alpha and self.classifier is not None:
            # The user's classifier saw something that means and products do not show.
            parts, pvalues = Marginals.learn(self.cells_).moves(cells, design)
        names = self.schema_.tested_names
        return DriftResult(
            drift=drift,
            statistic=area,
            threshold=threshold,
            effect=max(area - 0.5, 0),
            pvalue=ndtr((0.5 - area) / noise),
            features=name_columns(
                names, parts, pvalues, "separation", drift=drift, alpha=self.alpha
            ),
            reason=f"A classifier tells new rows from old with an AUC of {area:.2f}.",
        )

    def _far_as_gaps(self, cells: np.ndarray) -> np.ndarray:
        """A code such as -999 would set the discriminant's weights, and misrank the other rows."""
        is_far = self.encoder_.scale.is_far(cells[:, : self.encoder_.n_numeric])
        if is_far.any():
            cells = cells.copy()
            cells[:, : self.encoder_.n_numeric][is_far] = np.nan
        return cells

    def _fold(
        self, train: Pair, test: Pair, sources: np.ndarray
    ) -> tuple[float, float, np.ndarray, np.ndarray]:
        """The AUC and each column's part of the gap in scores, each with its chance deviation."""
        discriminant = MomentClassifier.fit(*train)
        old, new = map(discriminant.terms, test)
        if self.classifier is None:
            ones = np.ones(len(sources), np.float32)
            area, noise = auc(old @ ones, new @ ones)
        else:
            area, noise = auc(*self._classifier_scores(train, test))
        if len(sources) > len(self.schema_.tested_names):
            old, new = (sum_by_column(terms, sources) for terms in (old, new))
        deviation = np.concatenate([old, new]).std(axis=0) + 1e-12
        parts = new.mean(axis=0) - old.mean(axis=0)
        return area, noise, parts, deviation * np.sqrt(1 / len(old) + 1 / len(new))

    def _classifier_scores(self, train: Pair, test: Pair) -> list[np.ndarray]:
        model = seeded(self.classifier, self.seed_)
        model.fit(np.concatenate(train), np.repeat([0, 1], [len(rows) for rows in train]))
        if hasattr(model, "predict_proba"):
            return [model.predict_proba(rows)[:, 1] for rows in test]
        return list(map(getattr(model, "decision_function", model.predict), test))
