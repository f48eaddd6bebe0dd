"""Tests on counts: two shares, and two samples of levels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc, chdtrc, chdtri, ndtri, xlogy
from scipy.stats import hypergeom

from driftsplit.core.calibration import Evidence, judge_test
from driftsplit.core.schema import Batch, Schema
from driftsplit.core.summary import Summary

# Below this expected count, the chi-squared approximation is unsafe for a level.
_LEAST_EXPECTED = 5
# Rarer levels are pooled when a size is measured, since their differences are mostly noise.
_LEAST_SHARE = 0.005


def level_counts(schema: Schema, batch: Batch) -> tuple[np.ndarray, ...]:
    """For each categorical column, the count of every code."""
    pairs = zip(schema.categorical, batch.codes.T, strict=True)
    return tuple(np.bincount(codes, minlength=column.n_codes) for column, codes in pairs)


def level_tables(
    names: Sequence[Any], old: Sequence[np.ndarray], new: Sequence[np.ndarray], summary: Summary
) -> Iterator[tuple[Any, np.ndarray]]:
    """For each column, a 2 × K table in which every named new level has its own count.

    The last count is that of the new levels too rare to have been named.
    """
    for name, before, after in zip(names, old, new, strict=True):
        named = list(summary.unseen.get(name, {}).values())
        table = np.zeros((2, len(before) + len(named)), dtype=np.int64)
        known = len(before) - 2
        table[:, : known + 1] = before[:-1], after[:-1]
        table[:, known] = before[-1], after[-1]
        table[1, known + 1 :] = [*named, after[-2] - sum(named)]
        yield name, table


def share_pvalues(old: Any, n: Any, new: Any, m: Any) -> np.ndarray:
    """Two-sided tests that `old` of n and `new` of m are the same share, safe at any count.

    Given their total, the rarer outcome falls in the batch with chance m / (n + m). The binomial
    has slightly heavier tails than Fisher's exact hypergeometric, and costs far less.
    """
    is_common = 2 * (old + new) > n + m
    old, new = np.where(is_common, n - old, old), np.where(is_common, m - new, new)
    total, chance = old + new, m / (n + m)
    return np.minimum(1, 2 * np.minimum(bdtr(new, total, chance), bdtrc(new - 1, total, chance)))


def judge_rise(old: int, n: int, new: int, m: int, alpha: float, least: float) -> dict[str, Any]:
    """The fields of a result, for Fisher's exact test that a share of the rows has risen."""
    rise, pooled = new / m - old / n, (old + new) / (n + m)
    pvalue = hypergeom.sf(new - 1, n + m, old + new, m)
    chance = -ndtri(alpha) * np.sqrt(pooled * (1 - pooled) * (1 / n + 1 / m))
    return judge_test(rise, max(chance, least), pvalue, max(rise, 0), alpha, least)


def missing_evidence(column: Any, old: int, n: int, new: int, m: int) -> list[Evidence]:
    """A test of the share of missing values, if either sample has any."""
    if not (old or new):
        return []
    change = abs(new / m - old / n)
    return [Evidence(column, change, float(share_pvalues(old, n, new, m)), change, "missing share")]


def pool(table: np.ndarray, is_rare: np.ndarray) -> np.ndarray:
    """Merge the rare columns into a last one, and drop the empty ones."""
    pooled = np.column_stack([table[:, ~is_rare], table[:, is_rare].sum(axis=1)])
    return pooled[:, pooled.any(axis=0)]


def pool_small_shares(table: np.ndarray) -> np.ndarray:
    return pool(table, (table < _LEAST_SHARE * table.sum(axis=1, keepdims=True)).all(axis=0))


def homogeneity(table: np.ndarray) -> tuple[float, int, float, float]:
    """Pearson's statistic, its degrees of freedom, a p-value, and one for the far tail.

    Rare levels are pooled, and each also gets an exact test, so that a small batch which piles
    into one of them is still seen. The table's last column is never tested alone.
    """
    n, m = table.sum(axis=1).tolist()
    totals = table.sum(axis=0)
    least_total = _LEAST_EXPECTED * (n + m) / min(n, m) - 1e-9
    is_rare = totals < least_total
    is_rare[-1] = True
    dense, rare = pool(table, is_rare), table[:, is_rare].sum(axis=1)
    if 0 < rare.sum() < least_total and dense.shape[1] > 1:
        dense = dense[:, :-1]
        dense[:, dense.sum(axis=0).argmin()] += rare
    expected = np.outer([n, m], dense.sum(axis=0)) / (n + m)
    statistic, freedom = float(((dense - expected) ** 2 / expected).sum()), dense.shape[1] - 1
    # Far out, Pearson's p-value is too small for an excess and the likelihood ratio's for a lack.
    ratio = max(2 * xlogy(dense, dense / expected).sum(), 0)
    pvalues = chdtrc(freedom, [statistic, ratio]) if freedom else np.ones(2)
    if rare.any():
        # A level with a single row says nothing by itself.
        alone = table[:, :-1][:, (is_rare & (totals > 1))[:-1]]
        old, new = np.column_stack([alone, rare])
        exact = share_pvalues(old, n, new, m).min() * len(old)
        pvalues = np.minimum(1, (2 if freedom else 1) * np.minimum(pvalues, exact))
    return statistic, freedom, float(pvalues[0]), float(pvalues[1])


def chi_squared_evidence(column: Any, table: np.ndarray) -> Evidence:
    """The homogeneity test, whose effect is the share of rows that would have to change level."""
    statistic, freedom, pvalue, tail_pvalue = homogeneity(table)
    pooled = pool_small_shares(table)
    old, new = pooled / pooled.sum(axis=1, keepdims=True)
    moved = float(np.abs(new - old).sum() / 2)

    def threshold(level: float, min_effect: float) -> float:
        large_enough = statistic * (min_effect / moved) ** 2 if moved else 0.0
        return max(chdtri(max(freedom, 1), level), large_enough)

    return Evidence(column, statistic, pvalue, moved, "chi-squared", threshold, tail_pvalue)
