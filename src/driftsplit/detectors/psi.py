"""The population stability index of each column."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from numbers import Integral

import numpy as np
from scipy.special import chdtri
from sklearn.utils import check_scalar

from driftsplit._stats.calibration import Evidence, judge_columns
from driftsplit._stats.counts import LevelTables, level_counts, lone_rows, new_level_evidence
from driftsplit._stats.ranks import sorted_columns
from driftsplit._tables.batch import Batch
from driftsplit._typing import Columns
from driftsplit.base import BaseDriftDetector
from driftsplit.result import DriftResult
from driftsplit.summary import Summary

_PSEUDO_COUNT = 0.5
#: The customary limit of the index, over the default limit of a share of the rows.
PSI_PER_SHARE = 5.0


class PSIDetector(BaseDriftDetector):
    """The population stability index, sum((q - p) * log(q / p)), over each column's bins.

    Numeric columns are cut at the reference's quantiles, with open ends and a bin for missing.
    A value that fills a whole quantile gets a bin to itself. Categorical columns use their
    levels. Every bin that is not empty in both samples gets half a row more.

    With no drift, PSI is about (1/n + 1/m) times a chi-squared variable (Yurdakul 2018).
    That fails on thin bins, so the p-value is `ChiSquaredDetector`'s on the same counts. Levels
    that the reference lacks also get its test of their share, which counts five times.

    Parameters
    ----------
    n_bins : int, default=10
    alpha : float, default=0.05
    min_effect : float, default=0.25
        The least PSI: the customary limit, reached by a shift of half a deviation.
    ignore_features, categorical_features
        See `BaseDriftDetector`.

    Attributes
    ----------
    edges_ : list of ndarray
        For each numeric column, the upper ends of all bins but the last.

    Examples
    --------
    >>> import numpy as np
    >>> from driftsplit import PSIDetector
    >>> reference, batch = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> PSIDetector().fit(reference).detect(batch + [0, 0, 1]).drifted_features
    [2]
    """

    def __init__(
        self,
        *,
        n_bins: int = 10,
        alpha: float = 0.05,
        min_effect: float = 0.25,
        ignore_features: Columns = None,
        categorical_features: Columns = None,
    ) -> None:
        self.n_bins = n_bins
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features

    def _check_inputs(self, reference: Batch) -> None:
        check_scalar(self.n_bins, "n_bins", Integral, min_val=2)

    def _fit(self, reference: Batch) -> None:
        self.lone_rows_ = lone_rows(reference, self.schema_)
        self.edges_ = bin_edges(reference.numbers, self.n_bins)
        self.counts_ = self._summarise(reference)

    def _summarise(self, batch: Batch) -> tuple[np.ndarray, ...]:
        return (*bin_counts(self.edges_, batch.numbers), *level_counts(self.schema_, batch))

    def _test(self, summary: Summary) -> DriftResult:
        names, effects = self.schema_.tested_names, self._design_effects(summary.n_rows)
        tables = LevelTables.of(
            names, self.counts_, summary.value, summary, effects, len(self.edges_)
        )
        evidence = psi_evidence(tables)
        by_index = {test.column: test.effect for test in evidence}
        for test in new_level_evidence(tables, self.lone_rows_):
            effect = PSI_PER_SHARE * test.effect
            if by_index[test.column] < self.min_effect <= effect:
                evidence.append(replace(test, statistic=effect, effect=effect))
        return judge_columns(evidence, self.alpha, self.min_effect)


def bin_edges(numbers: np.ndarray, n_bins: int = 10) -> list[np.ndarray]:
    """For each column, the upper ends of all bins but the last."""
    return [_edges(values, n_bins) for values in sorted_columns(numbers)]


def bin_counts(edges: list[np.ndarray], numbers: np.ndarray) -> list[np.ndarray]:
    """Counts laid out like those of levels: the bins, none unseen, then missing."""
    counts = []
    for ends, values in zip(edges, sorted_columns(numbers), strict=True):
        below = values.searchsorted(ends, "right").tolist()
        cumulative = np.array([0, *below, len(values), len(values), len(numbers)])
        counts.append(cumulative[1:] - cumulative[:-1])
    return counts


def psi_indices(tables: LevelTables) -> tuple[np.ndarray, np.ndarray]:
    """Each column's index, and its number of bins."""
    counts, owner = tables.without_small_shares()
    n_bins = tables.total(owner)
    p, q = (counts + _PSEUDO_COUNT) / (tables.sizes + _PSEUDO_COUNT * n_bins[owner])
    return tables.total(owner, (q - p) * np.log(q / p)), n_bins


def psi_evidence(tables: LevelTables, weight: float = 1.0) -> list[Evidence]:
    """Each column's index, whose effect is `weight` times the index."""
    indices, n_bins = psi_indices(tables)
    noise = (1 / tables.sizes).sum()

    def threshold(k: float, level: float, min_effect: float) -> float:
        return max(noise * chdtri(max(k - 1, 1), level), min_effect / weight)

    found = np.array([indices, n_bins, *tables.homogeneity()[2:]]).T.tolist()
    return [
        Evidence(name, index, pvalue, weight * index, "PSI", partial(threshold, k), tail)
        for name, (index, k, pvalue, tail) in zip(tables.names, found, strict=True)
    ]


def _edges(values: np.ndarray, n_bins: int) -> np.ndarray:
    if not values.size:
        return values
    quantiles = values[(np.arange(1, n_bins) * len(values) - 1) // n_bins]
    edges, repeats = np.unique(quantiles, return_counts=True)
    # Otherwise a constant column could fall without ever leaving its bin.
    return np.union1d(edges, np.nextafter(edges[repeats > 1], -np.inf))
