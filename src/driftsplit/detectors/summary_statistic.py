"""Means, deviations, quantiles, extremes and missing shares, each against a limit."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from driftsplit._models.encoding import Scale
from driftsplit._parameters import check_choice
from driftsplit._stats.calibration import Evidence, judge_columns
from driftsplit._stats.means import sum_pvalues
from driftsplit._stats.proportions import share_effect, share_evidence, share_pvalues
from driftsplit._stats.ranks import sorted_columns
from driftsplit._tables.batch import Batch
from driftsplit._tables.table import Table
from driftsplit._typing import Columns
from driftsplit.base import BaseDriftDetector
from driftsplit.result import DriftResult
from driftsplit.summary import Summary

_QUANTILES = {"min": 0.0, "q05": 0.05, "median": 0.5, "q95": 0.95, "max": 1.0}
# The share of a normal column's rows that one deviation of change in the statistic moves.
_MOMENTS = {"mean": 0.4, "std": 0.24}
_EXTREMES = ("min", "max")
_N_POWERS = 7


@dataclass
class Limit:
    """A user's range for one statistic of one column."""

    column: int
    statistic: str
    low: float
    high: float

    def tally(self, numbers: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """What it takes to check the limit, as sums that add."""
        values = numbers[:, self.column]
        known = values[~np.isnan(values)]
        offsets = known[np.isfinite(known)] - centre[self.column]
        beyond = (known < self.low).sum(), (known > self.high).sum()
        with np.errstate(over="ignore"):
            return np.array([len(known), *beyond, offsets.sum(), offsets @ offsets])

    def is_broken(self, tally: np.ndarray, n_rows: int, centre: np.ndarray) -> bool:
        """Whether the rows behind a tally are outside the range."""
        n_known, below, above, total, squares = tally.tolist()
        if self.statistic == "missing":
            return not self.low <= 1 - n_known / n_rows <= self.high
        if not n_known:
            return False
        if self.statistic in _QUANTILES:
            rank = int(_QUANTILES[self.statistic] * (n_known - 1))
            return below > rank or above >= n_known - rank
        mean = total / n_known
        spread = max(squares / n_known - mean * mean, 0) ** 0.5
        value = centre[self.column] + mean if self.statistic == "mean" else spread
        return not self.low <= value <= self.high


class SummaryStatisticDetector(BaseDriftDetector):
    """Watch a few plain statistics of each numeric column.

    They are "mean", "std", "min", "q05", "median", "q95", "max" and "missing", and a result's
    `test` names the one that moved most. A quantile or an extreme is judged by the share of rows
    that crossed the reference's, so that one wild value is no alarm. For the mean and deviation,
    values are cut off one deviation outside the column's usual range.

    Parameters
    ----------
    limits : dict, optional
        Your own ranges, such as ``{"age": {"mean": (30, 50), "max": (None, 120)}}``. Each replaces
        that statistic's test, and alarms whenever it is broken, whatever `alpha` is.
    alpha : float, default=0.05
    min_effect : float, default=0.05
        The least share of rows that moved. For a normal column that is an eighth of a deviation
        in the mean, or a fifth in the deviation. Shares of gaps and of rows past an extreme are
        compared on the arcsine scale, as in `KSDetector`.
    ignore_features, categorical_features
        See `BaseDriftDetector`.

    Examples
    --------
    >>> import numpy as np
    >>> from driftsplit import SummaryStatisticDetector
    >>> reference, batch = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> result = SummaryStatisticDetector().fit(reference).detect(batch * [1, 0.5, 1])
    >>> result.drifted_features, result.features[1].test
    ([1], 'std')
    """

    _kinds = ("numeric",)

    def __init__(
        self,
        *,
        limits: Mapping[Hashable, Mapping[str, tuple[float | None, float | None]]] | None = None,
        alpha: float = 0.05,
        min_effect: float = 0.05,
        ignore_features: Columns = None,
        categorical_features: Columns = None,
    ) -> None:
        self.limits = limits
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features

    def _named_columns(self, table: Table) -> set[Hashable]:
        return super()._named_columns(table) | set(self.limits or {})

    def _check_inputs(self, reference: Batch) -> None:
        names = self.schema_.numeric_names
        self.limits_ = []
        for name, ranges in (self.limits or {}).items():
            check_choice(name, "A column in limits", tuple(names))
            for statistic, (low, high) in ranges.items():
                check_choice(statistic, "A limit's statistic", (*_MOMENTS, *_QUANTILES, "missing"))
                ends = -np.inf if low is None else low, np.inf if high is None else high
                if not ends[0] <= ends[1]:
                    raise ValueError(
                        f"The limit on {name!r}'s {statistic} is empty: {low} to {high}."
                    )
                self.limits_.append(Limit(names.index(name), statistic, *ends))

    def _fit(self, reference: Batch) -> None:
        self.scale_ = Scale.learn(reference.numbers)
        shares = np.array(list(_QUANTILES.values()))
        self.quantiles_ = np.zeros((len(shares), reference.numbers.shape[1]))
        for j, values in enumerate(sorted_columns(reference.numbers)):
            if values.size:
                self.quantiles_[:, j] = values[(shares * (len(values) - 1)).astype(int)]
        self.sums_ = self._summarise(reference)[0]

    def _sums(self, numbers: np.ndarray) -> np.ndarray:
        """For each column, the sums of powers 0 to 6, then the counts past each quantile."""
        values, scale = np.ascontiguousarray(numbers.T), self.scale_
        z = np.clip(scale.standardise(values.T), scale.low - 1, scale.high + 1).T
        is_missing = np.isnan(z)
        z[is_missing] = 0
        square = z * z
        cube = square * z
        pairs = (square, square), (square, cube), (cube, cube)
        sums = [len(numbers) - np.count_nonzero(is_missing, axis=1)]
        sums += [power.sum(axis=1) for power in (z, square, cube)]
        sums += [np.einsum("ij,ij->i", *pair) for pair in pairs]
        for share, limit in zip(_QUANTILES.values(), self.quantiles_[..., None], strict=True):
            sums.append(np.count_nonzero(values < limit if share < 0.5 else values > limit, axis=1))
        return np.array(sums, dtype=float)

    def _summarise(self, batch: Batch) -> tuple[np.ndarray, ...]:
        tallies = [limit.tally(batch.numbers, self.scale_.centre) for limit in self.limits_]
        blocks = batch.blocks(batch.numbers.shape[1])
        return np.sum([self._sums(block.numbers) for block in blocks], axis=0), *tallies

    def _test(self, summary: Summary) -> DriftResult:
        sums, *tallies = summary.value
        names, n, m = self.schema_.numeric_names, self.n_reference_, summary.n_rows
        replaced = {(limit.column, limit.statistic) for limit in self.limits_}
        design = self._design_effects(m)
        evidence = []
        for limit, tally in zip(self.limits_, tallies, strict=True):
            broken = float(limit.is_broken(tally, m, self.scale_.centre))
            test = f"{limit.statistic} limit"
            evidence.append(
                Evidence(names[limit.column], broken, 1 - broken, broken, test, is_limit=True)
            )
        columns = np.flatnonzero((self.sums_[0] > 1) & (sums[0] > 0))
        for test, found in _compare(
            self.sums_[:, columns], sums[:, columns], design[columns]
        ).items():
            for j, effect, pvalue in zip(columns.tolist(), *np.array(found).tolist(), strict=True):
                if (j, test) not in replaced:
                    evidence.append(Evidence(names[j], effect, pvalue, effect, test))
        for j, (old, new) in enumerate(zip(self.sums_[0].tolist(), sums[0].tolist(), strict=True)):
            if (j, "missing") not in replaced:
                evidence += share_evidence(
                    names[j], "missing share", n - old, n, m - new, m, design[j]
                )
        return judge_columns(evidence, self.alpha, self.min_effect)


def _compare(
    old: np.ndarray, new: np.ndarray, design_effects: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each statistic's effects and p-values, from the two samples' sums."""
    n, m = old[0], new[0]
    pooled, found = (old + new) / (n + m), {}
    spreads = [np.sqrt(np.maximum(s[2] / s[0] - (s[1] / s[0]) ** 2, 0)) for s in (old, new)]
    changes = new[1] / m - old[1] / n, spreads[1] - spreads[0]
    for power, (test, weight) in enumerate(_MOMENTS.items(), 1):
        mean, second, third = pooled[power], pooled[2 * power], pooled[3 * power]
        variance, skew = second - mean**2, third - 3 * mean * second + 2 * mean**3
        pvalues = sum_pvalues(
            new[power] - m * mean, m, n + m, np.maximum(variance, 1e-9), skew, design_effects
        )
        effects = np.minimum(weight * np.abs(changes[power - 1]), 1)
        found[test] = effects, np.where(variance > 1e-9, pvalues, 1)
    for test, before, after in zip(_QUANTILES, old[_N_POWERS:], new[_N_POWERS:], strict=True):
        pvalues = share_pvalues(before, n, after, m, design_effects)
        moved = np.abs(after / m - before / n)
        found[test] = share_effect(before / n, after / m) if test in _EXTREMES else moved, pvalues
    return found
