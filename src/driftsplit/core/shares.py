"""Tests on the share of rows that have some property, in two samples."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import bdtr, bdtrc, ndtri
from scipy.stats import hypergeom

from driftsplit.core.calibration import Evidence, judge_test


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
