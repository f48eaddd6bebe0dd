"""From tests to a verdict whose false-alarm rate holds for the whole batch."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from driftsplit._tables.vectors import owner
from driftsplit.result import DriftResult, FeatureResult

_LEAST_RESAMPLED_LEVEL = 0.0001


class Verdict(TypedDict):
    """The fields of a result that one test gives."""

    drift: bool
    statistic: float
    threshold: float
    effect: float
    pvalue: float


@dataclass
class Evidence:
    """The outcome of one test on one column. A column may have several.

    Attributes
    ----------
    column : name or position
    statistic, pvalue : float
    effect : float
        The size of the change, which is compared with `min_effect`.
    test : str
        A name for the test.
    threshold : callable, optional
        Maps (significance level, min_effect) to the value that `statistic` must pass.
        Without it, the result reports `min_effect`.
    tail_pvalue : float
        A p-value to use instead at corrected levels, where `pvalue` is an approximation
        that is too small far out in its tail.
    is_limit : bool
        Whether the test is a limit of the user's own.
    """

    column: Hashable
    statistic: float
    pvalue: float
    effect: float
    test: str = "test"
    threshold: Callable[[float, float], float] | None = None
    tail_pvalue: float = 0.0
    is_limit: bool = False


def holm(pvalues: np.ndarray) -> np.ndarray:
    """Holm's adjusted p-values, valid whatever the dependence between the tests."""
    order = np.argsort(pvalues)
    adjusted = np.empty(len(pvalues))
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(pvalues), 0, -1))
    return np.minimum(adjusted, 1.0)


def n_resamples(level: float) -> int:
    """Enough resamples that ten of them are expected beyond the level."""
    if level < _LEAST_RESAMPLED_LEVEL:
        raise ValueError(
            f"This detector resamples, so alpha must be at least {_LEAST_RESAMPLED_LEVEL}, not "
            f"{level}. In a stream, lower run_length or raise window."
        )
    return max(199, math.ceil(10 / level) - 1)


def upper_limit(null: np.ndarray, level: float) -> np.ndarray:
    """The value that a new draw exceeds exactly when (k + 1) / (B + 1) is within the level.

    With too few draws on the first axis to reach the level, it is the largest of them.
    """
    rank = math.ceil((1 - level) * (len(null) + 1) - 1e-9)
    return np.sort(null, axis=0)[min(rank, len(null)) - 1]


def judge_resampled(
    statistic: float, null: np.ndarray, effect: float, alpha: float, min_effect: float
) -> Verdict:
    """The fields of a result, from draws of the statistic under no drift."""
    # Rounding must not turn a tie into a win.
    pvalue = (np.count_nonzero(null >= statistic - 1e-7) + 1) / (len(null) + 1)
    return judge_test(statistic, float(upper_limit(null, alpha)), pvalue, effect, alpha, min_effect)


def judge_test(
    statistic: float, limit: float, pvalue: float, effect: float, alpha: float, min_effect: float
) -> Verdict:
    """The fields of a result, for one test whose statistic is significant beyond `limit`."""
    drift = bool(pvalue <= alpha and effect >= min_effect)
    return {
        "drift": drift,
        "statistic": statistic,
        "threshold": agreeing_threshold(limit, statistic, drift),
        "effect": effect,
        "pvalue": pvalue,
    }


def judge_columns(evidence: Sequence[Evidence], alpha: float, min_effect: float) -> DriftResult:
    """Alarm if any test is significant after Holm's correction and its effect is large enough.

    Parameters
    ----------
    evidence : sequence of Evidence
    alpha : float
        The chance of a false alarm from all tests together.
    min_effect : float

    Returns
    -------
    DriftResult
        With the worst test of each column in `features`.
    """
    if any(math.isnan(test.statistic + test.pvalue + test.effect) for test in evidence):
        raise ValueError("A column's test gave NaN, so there is no verdict.")
    pvalues = np.array([test.pvalue for test in evidence], dtype=float)
    effects = np.array([test.effect for test in evidence], dtype=float)
    if len(evidence) > 1:
        adjusted = holm(np.maximum(pvalues, [test.tail_pvalue for test in evidence]))
    else:
        adjusted = pvalues
    is_alarm = (adjusted <= alpha) & (effects >= min_effect)
    worst_first = np.lexsort((np.where(is_alarm, -effects, pvalues), ~is_alarm)).tolist()
    worst_of_column = {owner(evidence[i].column): i for i in reversed(worst_first)}
    features = {}
    for column in dict.fromkeys(owner(test.column) for test in evidence):
        i = worst_of_column[column]
        test = evidence[i]
        figures = float(test.statistic), float(test.pvalue), float(test.effect)
        alarm = bool(is_alarm[i])
        features[column] = FeatureResult(alarm, *figures, test.test, alarm and test.is_limit)

    worst = evidence[worst_first[0]]
    drift = bool(is_alarm.any())
    level = alpha / len(evidence)
    threshold = worst.threshold(level, min_effect) if worst.threshold else min_effect
    n_drifted = sum(feature.drift for feature in features.values())
    reason = f"{n_drifted} of {len(features)} columns changed."
    if not drift:
        reason = (
            f"None of {len(features)} columns changed by more than chance and min_effect allow."
        )
    return DriftResult(
        drift=drift,
        statistic=worst.statistic,
        threshold=agreeing_threshold(threshold, worst.statistic, drift),
        effect=worst.effect,
        pvalue=adjusted.min(),
        features=features,
        reason=reason,
        columnwise=True,
    )


def agreeing_threshold(threshold: float, statistic: float, drift: bool) -> float:
    """Keep a large-sample threshold on the side of the statistic that the exact test found."""
    return min(threshold, statistic) if drift else max(threshold, statistic)


def name_columns(
    names: Sequence[Hashable],
    effects: np.ndarray,
    pvalues: np.ndarray | None,
    test: str,
    *,
    drift: bool,
    alpha: float,
    has_moved: bool = True,
) -> dict[Hashable, FeatureResult]:
    """The columns' records for a whole-row verdict.

    Behind an alarm are those that are significant and at least a fifth as strong as the
    strongest. If the alarm shows that something `has_moved`, but so thinly that none is, the
    strongest stands for it.
    """
    effects = np.maximum(effects, 0)
    is_clear = effects > 0
    if pvalues is not None:
        is_clear &= holm(pvalues) <= alpha
    if is_clear.any():
        is_named = is_clear & (effects >= effects[is_clear].max() / 5)
    else:
        is_named = (effects == effects.max()) & (effects > 0) & has_moved
    shown = [None] * len(names) if pvalues is None else pvalues.tolist()
    records = zip(names, is_named.tolist(), effects.tolist(), shown, strict=True)
    return {
        name: FeatureResult(bool(drift) and named, effect, pvalue, effect, test)
        for name, named, effect, pvalue in records
    }
