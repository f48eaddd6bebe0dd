"""The maximum mean discrepancy between two samples of whole rows."""

from __future__ import annotations

from numbers import Real

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.utils import check_scalar, gen_batches

from driftsplit._models.encoding import RowEncoder
from driftsplit._stats.calibration import judge_resampled, n_resamples
from driftsplit._stats.marginals import Marginals
from driftsplit._tables.batch import Batch
from driftsplit._typing import Columns, Seed
from driftsplit.detectors._sampling import SamplingDetector
from driftsplit.result import DriftResult
from driftsplit.summary import Summary, every_nth

_ROWS = 2000
_ROWS_FOR_BANDWIDTH = 500
_BLOCK = 256


class MMDDetector(SamplingDetector):
    """Gretton's kernel two-sample test, on standardised columns.

    The statistic is the unbiased squared discrepancy under a Gaussian kernel, and its p-value
    comes from permutations. The cost is quadratic, so each side is sampled down to 2,000 rows.

    Parameters
    ----------
    bandwidth : float, optional
        The kernel's deviation. By default the median distance between reference rows.
    alpha : float, default=0.05
    min_effect : float, default=0.05
        The least square root of the statistic: among ten columns, a shift of 0.3 deviations
        in one of them.
    ignore_features, categorical_features
        See `BaseDriftDetector`.
    random_state : int, RandomState or None

    References
    ----------
    Gretton, Borgwardt, Rasch, Schölkopf and Smola (2012), "A kernel two-sample test".

    Examples
    --------
    >>> import numpy as np
    >>> from driftsplit import MMDDetector
    >>> reference, batch = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> MMDDetector(random_state=0).fit(reference).detect(batch + [0.5, 0, 0]).drifted_features
    [0]
    """

    _batch_rows = _ROWS

    def __init__(
        self,
        *,
        bandwidth: float | None = None,
        alpha: float = 0.05,
        min_effect: float = 0.05,
        ignore_features: Columns = None,
        categorical_features: Columns = None,
        random_state: Seed = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features
        self.random_state = random_state

    def _fit(self, reference: Batch) -> None:
        n_resamples(self.alpha)  # Refuses one that is too small.
        self.encoder_, rows = RowEncoder.learn_apart(self.schema_, reference, _ROWS, self.seed_)
        self.cells_ = self.encoder_.cells(reference, rows)
        self.marginals_ = Marginals.learn(self.cells_)
        if self.bandwidth is None:
            distances = pdist(self.encoder_.features(self.cells_[:_ROWS_FOR_BANDWIDTH]))
            self.bandwidth_ = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        else:
            self.bandwidth_ = check_scalar(
                self.bandwidth, "bandwidth", Real, min_val=0, include_boundaries="neither"
            )

    def _test(self, summary: Summary) -> DriftResult:
        cells = summary.value.rows
        old, new, _ = self.encoder_.pooled_features(self.cells_, cells)
        rows = np.concatenate([old, new]) / np.float32(self.bandwidth_)
        rng = np.random.default_rng(self.seed_)
        # The scale and bandwidth come from the old rows, which are thus not quite exchangeable.
        # A tenth more permutations, with no more allowed past the statistic, leave room for that.
        is_new = np.zeros((int(1.1 * n_resamples(self.alpha)), len(rows)), dtype=bool)
        is_new[0, len(old) :] = True
        for labelling in is_new[1:]:
            labelling[rng.choice(len(rows), len(new), replace=False, shuffle=False)] = True
        blocks = gen_batches(len(is_new), 2 * _BLOCK)
        values = np.concatenate([_discrepancies(rows, is_new[block]) for block in blocks])
        statistic, null = values[0], values[1:]
        design = self._design_effect(summary.n_rows)
        if design > 1:
            # Pairs of twins are what the unbiased statistic leaves out for a row and itself.
            bias = (1 - _mean_kernel(rows)) * (1 / len(old) + 1 / len(new))
            null = design * (null + bias) - bias
        effect = np.sqrt(max(statistic, 0))
        verdict = judge_resampled(statistic, null, effect, self.alpha, self.min_effect)
        reason = f"The discrepancy between old rows and new is {effect:.3f}."
        return self._row_result(verdict, cells, reason)


def _mean_kernel(rows: np.ndarray) -> float:
    return float(np.exp(-0.5 * pdist(rows[every_nth(len(rows), _BLOCK)], "sqeuclidean")).mean())


def _discrepancies(rows: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """The statistic for each labelling of the rows, from the kernel's upper triangle in strips."""
    m = int(is_new[0].sum())
    n, halves = len(rows) - m, -0.5 * (rows * rows).sum(axis=1, keepdims=True)
    ones = np.ones_like(halves)
    left, right = np.hstack([rows, halves, ones]), np.hstack([rows, ones, halves])
    # No constant changes the statistic, and this one keeps the float32 sums small.
    usual = np.exp(left[:_BLOCK] @ right[:_BLOCK].T).mean()
    marks = np.hstack([is_new.T, ones])
    new_pairs, row_sums = np.zeros(len(is_new)), np.zeros(len(rows))
    for strip in gen_batches(len(rows), _BLOCK):
        kernel = np.exp(left[strip] @ right[strip.start :].T)
        kernel -= usual
        square = kernel[:, : len(kernel)]
        square[:] = np.triu(square, 1)
        sums = kernel @ marks[strip.start :]
        new_pairs += (sums[:, :-1] * marks[strip, :-1]).sum(axis=0, dtype=float)
        row_sums[strip] += sums[:, -1]
        row_sums[strip.start :] += kernel.sum(axis=0)
    mixed_pairs = is_new @ row_sums - 2 * new_pairs
    old_pairs = row_sums.sum() / 2 - mixed_pairs - new_pairs
    return 2 * (old_pairs / (n * (n - 1)) + new_pairs / (m * (m - 1)) - mixed_pairs / (n * m))
