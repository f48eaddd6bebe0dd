"""Two samples of levels, compared for all columns at once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtrc, chdtri, xlogy

from driftsplit._stats.calibration import Evidence
from driftsplit._stats.proportions import share_effect, share_evidence, share_pvalues
from driftsplit._tables.batch import Batch
from driftsplit._tables.schema import Schema
from driftsplit.summary import Summary

# Below this expected count, the chi-squared approximation is unsafe for a level.
_LEAST_EXPECTED = 5
# Rarer levels are pooled when a size is measured, since their differences are mostly noise.
_LEAST_SHARE = 0.005


def level_counts(schema: Schema, batch: Batch) -> tuple[np.ndarray, ...]:
    """For each categorical column, the count of every code."""
    pairs = zip(schema.categorical, batch.codes.T, strict=True)
    return tuple(np.bincount(codes, minlength=column.n_codes) for column, codes in pairs)


def lone_rows(reference: Batch, schema: Schema) -> np.ndarray:
    """For each categorical column, the rows whose level no other row or group has.

    Their share is the chance that a new row has a level that the reference lacks (Good 1953).
    """
    found = []
    for column, codes in zip(schema.categorical, reference.codes.T, strict=True):
        counts = np.bincount(codes, minlength=column.n_codes)
        is_lone = counts == 1
        if reference.groups is not None:
            one_group = np.zeros(column.n_codes, dtype=int)
            one_group[codes] = reference.groups
            is_lone = np.bincount(codes, one_group[codes] != reference.groups, column.n_codes) == 0
        found.append(counts[: column.unseen_code] @ is_lone[: column.unseen_code])
    return np.array(found, dtype=int)


@dataclass
class LevelTables:
    """Every column's 2 × K table of old and new counts, side by side.

    Attributes
    ----------
    counts : ndarray of shape (2, n_levels)
    owner : ndarray of shape (n_levels,)
        Each level's column.
    is_group : ndarray of shape (n_levels,)
        Marks each column's count of the new levels that are too rare to have been named.
    sizes : ndarray of shape (2, 1)
    n_binned : int
        The first this many columns were cut at the reference's quantiles.
    n_unseen, design_effects : ndarray of shape (n_columns,)
        Each column's rows with a new level, and how many rows are worth an independent one.
    """

    names: Sequence[Hashable]
    counts: np.ndarray
    owner: np.ndarray
    is_group: np.ndarray
    sizes: np.ndarray
    n_binned: int
    n_unseen: np.ndarray
    design_effects: np.ndarray

    @classmethod
    def of(
        cls,
        names: Sequence[Hashable],
        old: Sequence[np.ndarray],
        new: Sequence[np.ndarray],
        summary: Summary,
        design_effects: np.ndarray,
        n_binned: int = 0,
    ) -> LevelTables:
        """From `level_counts`. Every named new level gets a count of its own."""
        widths = list(map(len, old))
        named = [
            (j, count)
            for j, name in enumerate(names)
            for count in summary.unseen.get(name, Counter()).values()
        ]
        extra_owner, extra = np.array(named, dtype=int).reshape(-1, 2).T
        counts = np.array([np.concatenate([*old, 0 * extra]), np.concatenate([*new, extra])])
        groups = np.cumsum(widths) - 2
        n_unseen = counts[1, groups]
        np.subtract.at(counts[1], groups[extra_owner], extra)
        is_group = np.zeros(counts.shape[1], dtype=bool)
        is_group[groups] = True
        owner = np.append(np.repeat(np.arange(len(names)), widths), extra_owner)
        sizes = np.array([[old[0].sum()], [summary.n_rows]])
        return cls(names, counts, owner, is_group, sizes, n_binned, n_unseen, design_effects)

    def total(self, owner: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """Add up by column."""
        return np.bincount(owner, values, len(self.names))

    def _sums(self, is_chosen: np.ndarray) -> np.ndarray:
        return np.array([self.total(self.owner, row * is_chosen) for row in self.counts])

    def _with_pools(self, is_rare: np.ndarray, pools: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The counts and owners of the other levels, and of each pool that is not empty."""
        columns = np.flatnonzero(pools.any(axis=0))
        counts = np.hstack([self.counts[:, ~is_rare], pools[:, columns]])
        return counts, np.append(self.owner[~is_rare], columns)

    def without_small_shares(self) -> tuple[np.ndarray, np.ndarray]:
        """The counts and owners of the levels, with the rarest of each column as one."""
        is_small = (self.counts < _LEAST_SHARE * self.sizes).all(axis=0)
        return self._with_pools(is_small, self._sums(is_small))

    def homogeneity(self) -> tuple[np.ndarray, ...]:
        """Pearson's statistics, their degrees of freedom, p-values, and those for the far tail.

        Rare levels are pooled, and each also gets an exact test, so that a small batch which
        piles into one of them is still seen.
        """
        n, m = self.sizes[:, 0].tolist()
        totals = self.counts.sum(axis=0)
        least_total = _LEAST_EXPECTED * self.design_effects * (n + m) / min(n, m) - 1e-9
        # A quantile bin's old count is fixed, so its total would single out the batch's low counts.
        usual = np.where(self.owner < self.n_binned, self.counts[0] * (n + m) / n, totals)
        is_rare = (usual < least_total[self.owner]) | self.is_group
        rare = self._sums(is_rare)
        is_thin = (rare.sum(axis=0) < least_total) & (self.total(self.owner, ~is_rare) > 0)
        dense, owner = self._with_pools(is_rare, rare * ~is_thin)
        if rare[:, is_thin].any():
            # A pool that is itself rare joins its column's smallest level.
            heights = np.append(usual[~is_rare], np.zeros(len(owner) - np.sum(~is_rare)))
            order = np.lexsort((heights, owner))
            dense[:, order[np.diff(owner[order], prepend=-1) > 0]] += rare * is_thin
        expected = self.sizes * dense.sum(axis=0) / (n + m)
        statistic = self.total(owner, ((dense - expected) ** 2 / expected).sum(axis=0))
        # Far out, Pearson's p-value is too small for an excess, the likelihood ratio's for a lack.
        ratio = 2 * self.total(owner, xlogy(dense, dense / expected).sum(axis=0))
        statistic, ratio = statistic / self.design_effects, ratio / self.design_effects
        freedom = self.total(owner) - 1
        pvalues = np.where(freedom > 0, chdtrc(freedom, np.maximum([statistic, ratio], 0)), 1.0)
        if rare.any():
            # A level with a single row says nothing by itself.
            tested, owner = self._with_pools(~is_rare | self.is_group | (totals <= 1), rare)
            by_level = share_pvalues(tested[0], n, tested[1], m, self.design_effects[owner])
            exact = np.full(len(self.names), np.inf)
            np.minimum.at(exact, owner, by_level * self.total(owner)[owner])
            n_tests = 1 + (rare.any(axis=0) & (freedom > 0))
            pvalues = np.minimum(1, n_tests * np.minimum(pvalues, exact))
        return statistic, freedom, *pvalues


def chi_squared_evidence(tables: LevelTables) -> list[Evidence]:
    """The homogeneity tests.

    Their effect is the share of rows that would have to change level or, if that is larger, the
    `share_effect` of a single level.
    """
    counts, owner = tables.without_small_shares()
    old, new = counts / tables.sizes
    effects = tables.total(owner, np.abs(new - old)) / 2
    np.maximum.at(effects, owner, share_effect(old, new))
    evidence = []
    found = np.array([*tables.homogeneity(), effects]).T.tolist()
    for name, (statistic, freedom, pvalue, tail, effect) in zip(tables.names, found, strict=True):
        limit = partial(_limit, statistic, freedom, effect)
        evidence.append(Evidence(name, statistic, pvalue, effect, "chi-squared", limit, tail))
    return evidence


def new_level_evidence(tables: LevelTables, lone: np.ndarray) -> list[Evidence]:
    """Tests for more new levels than `lone_rows` foretells. Pooled as rare, they would cancel."""
    n, m = tables.sizes[:, 0].tolist()
    evidence = []
    for j, n_lone in enumerate(lone.tolist(), tables.n_binned):
        n_new = int(tables.n_unseen[j])
        if n_new / m > n_lone / n:
            # The count of lone rows has up to twice the variance of a binomial one.
            noise = tables.design_effects[j] * (1 + (n_lone > 0))
            evidence += share_evidence(tables.names[j], "new levels", n_lone, n, n_new, m, noise)
    return evidence


def _limit(statistic: float, freedom: float, moved: float, level: float, least: float) -> float:
    large_enough = statistic * (least / moved) ** 2 if moved else 0.0
    return max(chdtri(max(freedom, 1), level), large_enough)
