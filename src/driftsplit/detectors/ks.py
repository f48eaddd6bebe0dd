"""The two-sample Kolmogorov-Smirnov test on each numeric column."""

from __future__ import annotations

from driftsplit._stats.calibration import judge_columns
from driftsplit._stats.rank_tests import RankTests
from driftsplit._stats.ranks import sorted_columns
from driftsplit._stats.slots import Ranked
from driftsplit._tables.batch import Batch
from driftsplit.base import BaseDriftDetector
from driftsplit.result import DriftResult
from driftsplit.summary import Summary


class KSDetector(BaseDriftDetector):
    """Compare each numeric column's distribution function with the reference's.

    The statistic is the largest gap between the two, and is exact with ties. A column with
    missing values also gets a test of their share, and so does a value on which rows pile up,
    such as -999. Holm's method corrects for all the tests.

    Parameters
    ----------
    alpha : float, default=0.05
    min_effect : float, default=0.05
        The least gap. A shift of an eighth of a deviation makes a gap of 0.05. Shares
        are compared on the arcsine scale, where none to 1% of the rows is 0.05. With 0,
        p-values are those of ``scipy.stats.ks_2samp``. Otherwise they are Kolmogorov's
        large-sample ones, which are slightly higher and far quicker, except that a p-value
        under 0.05 on up to 50 rows is again SciPy's.
    ignore_features, categorical_features
        See `BaseDriftDetector`.

    Examples
    --------
    >>> import numpy as np
    >>> from driftsplit import KSDetector
    >>> reference, batch = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> KSDetector().fit(reference).detect(batch + [0, 0.5, 0]).drifted_features
    [1]
    """

    _kinds = ("numeric",)

    def _fit(self, reference: Batch) -> None:
        self.sorted_ = sorted_columns(reference.numbers)

    def _summarise(self, batch: Batch) -> Ranked:
        return Ranked.of(self.sorted_, batch.numbers)

    def _test(self, summary: Summary) -> DriftResult:
        tests = RankTests(self.n_reference_, summary.n_rows, self.alpha, self.min_effect)
        effects = self._design_effects(summary.n_rows)
        evidence = tests.evidence(self.schema_.numeric_names, self.sorted_, summary.value, effects)
        return judge_columns(evidence, self.alpha, self.min_effect)
