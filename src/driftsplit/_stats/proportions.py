"""Tests on the share of rows that have some property, in two samples.

`design_effect` is how many rows are worth one independent row.
"""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
from scipy.special import betainc, ndtri
from scipy.stats import hypergeom

from driftsplit._stats.calibration import Evidence, Verdict, judge_test
from driftsplit._typing import Numeric

# Added to both shares, so that a few stray rows in a thousand stay a trifle.
_TRIFLE = 0.005


def share_effect(old: Numeric, new: Numeric) -> np.ndarray:
    """The change of a share on the arcsine scale, on which chance is equal at every share.

    It is the plain change for shares near a half, and larger for rare ones: 0.2% to 5% is 0.15.
    """
    angles = [np.arcsin(np.sqrt((share + _TRIFLE) / (1 + 2 * _TRIFLE))) for share in (old, new)]
    return np.maximum(np.abs(angles[1] - angles[0]), np.abs(new - old))


def share_pvalues(
    old: Numeric, n: Numeric, new: Numeric, m: Numeric, design_effect: Numeric = 1.0
) -> np.ndarray:
    """Two-sided tests that `old` of n and `new` of m are the same share, safe at any count.

    Given their total, the rarer outcome falls in the batch with chance m / (n + m). The binomial
    has slightly heavier tails than Fisher's exact hypergeometric, and costs far less.
    """
    is_common = 2 * (old + new) > n + m
    old = np.where(is_common, n - old, old) / design_effect
    new = np.where(is_common, m - new, new) / design_effect
    chance = m / (n + m)
    # The binomial's tails, in a form that takes fractions of rows.
    at_least = np.where(new > 0, betainc(np.maximum(new, 1e-9), old + 1, chance), 1.0)
    at_most = np.where(old > 0, betainc(np.maximum(old, 1e-9), new + 1, 1 - chance), 1.0)
    return np.minimum(1, 2 * np.minimum(at_least, at_most))


def rise_pvalue(old: float, n: float, new: float, m: float, design_effect: float = 1.0) -> float:
    """Fisher's exact test that a share of the rows has risen."""
    old, n, new, m = (round(count / design_effect) for count in (old, n, new, m))
    return float(hypergeom.sf(new - 1, n + m, old + new, m)) if n and m else 1.0


def judge_rise(
    old: int, n: int, new: int, m: int, design_effect: float, alpha: float, min_effect: float
) -> Verdict:
    """The verdict of `rise_pvalue`."""
    rise = new / m - old / n
    pooled = (old + new) / (n + m)
    chance = -ndtri(alpha) * np.sqrt(design_effect * pooled * (1 - pooled) * (1 / n + 1 / m))
    pvalue = rise_pvalue(old, n, new, m, design_effect)
    return judge_test(rise, max(chance, min_effect), pvalue, max(rise, 0), alpha, min_effect)


def share_evidence(
    column: Hashable, test: str, old: float, n: int, new: float, m: int, design_effect: float
) -> list[Evidence]:
    """A test of the share of some kind of value, if either sample has any."""
    if not (old or new):
        return []
    pvalue = float(share_pvalues(old, n, new, m, design_effect))
    effect = float(share_effect(old / n, new / m))
    return [Evidence(column, effect, pvalue, effect, test)]
