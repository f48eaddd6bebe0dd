"""With labels that arrive late: has the relation between the columns and the label changed?"""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr, ndtri
from sklearn.linear_model import RidgeClassifier

from driftsplit._models.stand_in import grow_forest
from driftsplit._stats.calibration import judge_test, name_columns
from driftsplit._stats.discriminant import MomentClassifier
from driftsplit._tables.batch import Batch, deal_folds
from driftsplit._tables.twins import batch_halves
from driftsplit._typing import Columns, Seed
from driftsplit.detectors._watching import ModelDetector
from driftsplit.result import DriftResult
from driftsplit.summary import RowSample, Summary, named_rows, sample_positions

_ROWS = 5000
_STRATUM_ROWS = 6
# In deviations of a regression's target, so that one wild label decides nothing.
_LARGEST_RESIDUAL = 5.0


class ConceptShiftDetector(ModelDetector):
    """Does knowing that a row is new help to predict its label?

    A forest fitted on a third of the reference predicts the label. On half of the batch, a
    second forest learns where and which way the labels now depart from that. On the other half,
    new rows are tested for departing that way more than old rows do; then the halves swap.

    A model that is imperfect also errs differently when only the columns move. So rows are
    compared only within small groups that are alike in the two forests' outputs and in how new
    they look. New rows that resemble no old row cannot be judged, and the result says how many do.

    Parameters
    ----------
    alpha : float, default=0.05
    min_effect : float, default=0.05
        The least root-mean-square change of the label's probability, or of a regression's
        target in deviations: a fifth of a percent of the rows changing class for certain.
    ignore_features, categorical_features
        See `BaseDriftDetector`.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads for fitting the forest.

    References
    ----------
    Black and Hickey (2004), "Learning classification rules for telecom customer call data under
    concept drift", for the question. The test is ours.

    Examples
    --------
    >>> import numpy as np
    >>> from driftsplit import ConceptShiftDetector
    >>> X, batch = np.random.default_rng(0).normal(size=(2, 1500, 3))
    >>> detector = ConceptShiftDetector(random_state=0).fit(X, X[:, 0] > 0)
    >>> detector.detect(batch + 0.5, batch[:, 0] + 0.5 > 0).drift
    False
    >>> detector.detect(batch, batch[:, 0] > 0.5).drift
    True
    """

    min_batch_size = 20
    needs_batch_labels = True

    def __init__(
        self,
        *,
        alpha: float = 0.05,
        min_effect: float = 0.05,
        ignore_features: Columns = None,
        categorical_features: Columns = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, reference: Batch) -> None:
        others, _ = self._fit_model(reference, with_scores=False)
        others = others.sample(_ROWS, self.seed_)
        self.rows_ = self._summarise(others).rows
        self.has_twins_ = others.groups is not None
        self.halves_ = deal_folds(others.groups, len(others), 2, self.seed_)

    def _summarise(self, batch: Batch) -> RowSample:
        truth = self.target_.truth(batch.y)
        rows = sample_positions(len(batch), _ROWS, self.seed_)
        labels = self.target_.columns(truth[rows]).astype(np.float32)
        kept = named_rows(cells=self.encoder_.cells(batch, rows), labels=labels)
        return RowSample(kept, len(batch), _ROWS, self.seed_)

    def _test(self, summary: Summary) -> DriftResult:
        old, new = self.rows_, summary.value.rows
        rows = np.concatenate([old, new])
        cells, guesses = rows["cells"], self._answers(rows)
        residuals = (rows["labels"] - guesses).clip(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
        *parts, sources = self.encoder_.pooled_features(old["cells"], new["cells"])
        features = np.concatenate(parts)
        is_new = np.arange(len(rows)) >= len(old)
        # The first forest's guesses are one more column for the second.
        inputs = np.hstack([features, guesses])
        sources = np.append(sources, [cells.shape[1]] * guesses.shape[1])
        halves = batch_halves(new["cells"], self.encoder_.n_numeric, self.has_twins_, self.seed_)
        is_first = np.append(self.halves_, halves) == 0
        folds = []
        for train, test in ((is_first, ~is_first), (~is_first, is_first)):
            lesson = inputs[train & is_new], residuals[train & is_new]
            forest, importance = grow_forest(
                *lesson, sources, self.seed_, self.n_jobs, extra_trees=True
            )
            change = forest.predict(inputs[test])
            size = np.linalg.norm(change, axis=1) + 1e-9
            newness = _newness(features, is_new, train)[test]
            lean = (change * guesses[test]).sum(axis=1) / size
            strata = _strata([newness, size, newness, lean, newness])
            signal = (change * residuals[test]).sum(axis=1)
            z, excess, judged = _compare_within(strata, signal, is_new[test])
            folds.append(
                (z, excess / np.sqrt(np.mean(size[is_new[test]] ** 2)), judged, importance)
            )
        # The mean of two z values has at most unit variance, however they are correlated.
        z, effect, judged, importance = (np.mean(part, axis=0) for part in zip(*folds, strict=True))
        z /= np.sqrt(self._design_effect(summary.n_rows))
        effect = max(effect, 0)
        verdict = judge_test(z, -ndtri(self.alpha), ndtr(-z), effect, self.alpha, self.min_effect)
        names = self.schema_.tested_names
        shares = importance[:-1] * effect
        return DriftResult(
            **verdict,
            features=name_columns(
                names, shares, None, "place of the change", drift=verdict["drift"], alpha=self.alpha
            ),
            reason=f"The label changed by {effect:.2f} for given columns, on the {judged:.0%} of "
            "the rows that have old rows like them.",
        )


def _newness(features: np.ndarray, is_new: np.ndarray, train: np.ndarray) -> np.ndarray:
    """A score of how new each row looks. The better it is, the more alike a group's rows."""
    moments = MomentClassifier.fit(features[train & ~is_new], features[train & is_new])
    curve = (features * moments.curvature(features)).sum(axis=1, keepdims=True)
    inputs = np.hstack([features, curve / (curve.std() + 1e-9)])
    # A wide table could be separated by chance, so the penalty grows with the width.
    model = RidgeClassifier(alpha=2.0 * inputs.shape[1])
    return model.fit(inputs[train], is_new[train]).decision_function(inputs)


def _strata(keys: list[np.ndarray]) -> np.ndarray:
    """Halve the rows by each key in turn, until the groups are small."""
    n_rows = len(keys[0])
    strata = np.zeros(n_rows, dtype=int)
    for depth in range(int(np.log2(n_rows / _STRATUM_ROWS))):
        order = np.lexsort((keys[depth % len(keys)], strata))
        strata[order] = np.arange(n_rows) * 2 ** (depth + 1) // n_rows
    return strata


def _compare_within(
    strata: np.ndarray, signal: np.ndarray, is_new: np.ndarray
) -> tuple[float, ...]:
    """The new rows' stratified permutation z, their mean excess, and the share of them judged."""
    size, n_new = np.bincount(strata), np.bincount(strata, is_new)
    centred = signal - (np.bincount(strata, signal) / size)[strata]
    weights = n_new * (size - n_new) / size
    variance = (weights * np.bincount(strata, centred**2) / (size - 1)).sum()
    total = centred[is_new].sum()
    z = total / np.sqrt(variance) if variance > 1e-12 else 0.0
    return z, total / max(weights.sum(), 1e-12), n_new[weights > 0].sum() / n_new.sum()
