"""Discriminative drift detection: can a classifier tell new rows from old?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from driftsplit.core.base import BaseDriftDetector, draw_seed
from driftsplit.core.calibration import name_columns
from driftsplit.core.encoding import ODD_VALUE, RowEncoder, sum_by_column
from driftsplit.core.model import seeded
from driftsplit.core.ranks import auc, ks_moves, sorted_columns
from driftsplit.core.result import DriftResult
from driftsplit.core.schema import Batch
from driftsplit.core.summary import RowSample, Summary

Pair = tuple[np.ndarray, np.ndarray]

_ROWS = 4000
# Products of pairs grow with the square of the width, so a wider table gets squares alone.
_WIDEST_FOR_PAIRS = 500


@dataclass
class MomentClassifier:
    """A linear discriminant on the features, their squares and their pairwise products.

    Each term is weighed by its change over its variance, and only terms that changed by more
    than the largest chance change are kept. That takes four matrix products and no iteration.
    """

    linear: np.ndarray
    quadratic: np.ndarray

    @classmethod
    def fit(cls, old: np.ndarray, new: np.ndarray) -> MomentClassifier:
        def products(X: np.ndarray) -> np.ndarray:
            return (X.T @ X if X.shape[1] <= _WIDEST_FOR_PAIRS else (X * X).sum(axis=0)) / len(X)

        def weights(moment: Any, n_terms: int) -> np.ndarray:
            before, after = moment(old), moment(new)
            share = len(new) / (len(old) + len(new))
            mean = before + share * (after - before)
            variance = (1 - share) * moment(old * old) + share * moment(new * new) - mean**2 + 1e-4
            chance = np.sqrt(variance * (1 / len(old) + 1 / len(new)) * 2 * np.log(n_terms + 1))
            change = after - before
            # What is left of the others ranks the rows when no term stands out.
            kept = np.maximum(np.abs(change) - chance, 0.05 * np.abs(change) / np.sqrt(n_terms))
            return (np.sign(change) * kept / variance).astype(np.float32)

        width = old.shape[1]
        return cls(weights(lambda X: X.mean(axis=0), width), weights(products, width**2 // 2 + 1))

    def terms(self, X: np.ndarray) -> np.ndarray:
        """Each feature's part of each row's score."""
        curved = X @ self.quadratic if self.quadratic.ndim == 2 else X * self.quadratic
        return X * (self.linear + 0.5 * curved)


class D3Detector(BaseDriftDetector):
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

    def __init__(
        self,
        classifier: Any = None,
        *,
        alpha: float = 0.05,
        min_effect: float = 0.1,
        ignore_features: Any = None,
        categorical_features: Any = None,
        random_state: Any = None,
    ) -> None:
        self.classifier = classifier
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features
        self.random_state = random_state

    def _fit(self, reference: Batch) -> None:
        self.seed_ = draw_seed(self.random_state)
        rows = np.random.default_rng(self.seed_).permutation(len(reference))[: 5 * _ROWS]
        learnt = rows
        if self.schema_.categorical and len(rows) >= self.min_reference_size:
            # Levels picked for being common in some rows are commoner there than in any batch.
            learnt, rows = np.split(rows, [len(rows) // 4])
        self.encoder_ = RowEncoder.learn(self.schema_, reference.take(learnt))
        self.cells_ = self.encoder_.cells(reference, rows[:_ROWS])

    def _summarise(self, batch: Batch) -> RowSample:
        return self.encoder_.sample(batch, _ROWS, self.seed_)

    def _features(self, new_cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Old rows, new rows, and each feature's column, with a flag for every gappy column."""
        cells = np.concatenate([self.cells_, new_cells])
        is_missing = np.isnan(cells[:, : self.encoder_.n_numeric])
        gappy = np.flatnonzero(is_missing.any(axis=0))
        features = self.encoder_.features(cells)
        if gappy.size:
            features = np.hstack([features, np.float32(ODD_VALUE) * is_missing[:, gappy]])
        features -= features.mean(axis=0)
        old, new = np.split(features, [len(self.cells_)])
        return old, new, np.append(self.encoder_.sources, gappy)

    def _test(self, summary: Summary) -> DriftResult:
        cells = np.random.default_rng(self.seed_).permutation(summary.value.rows)
        old, new, sources = self._features(cells)
        halves = (old[::2], new[::2]), (old[1::2], new[1::2])
        folds = [self._fold(train, test, sources) for train, test in (halves, halves[::-1])]
        area, noise, parts, part_noise = (
            np.mean(values, axis=0) for values in zip(*folds, strict=True)
        )
        threshold = 0.5 + max(-ndtri(self.alpha) * noise, self.min_effect)
        drift, pvalues = area >= threshold, ndtr(-parts / part_noise)
        if drift and pvalues.min() * len(pvalues) > self.alpha and self.classifier is not None:
            # The user's classifier saw something that means and products do not show.
            parts, pvalues = ks_moves(sorted_columns(self.cells_), cells)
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

    def _fold(self, train: Pair, test: Pair, sources: np.ndarray) -> tuple[Any, ...]:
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
