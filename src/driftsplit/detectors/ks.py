"""The two-sample Kolmogorov-Smirnov test on each numeric column."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import kolmogi

from driftsplit.core.base import BaseDriftDetector
from driftsplit.core.calibration import Evidence, judge_columns
from driftsplit.core.ranks import ks_gap, ks_limit_pvalue, observed, sorted_columns
from driftsplit.core.result import DriftResult
from driftsplit.core.schema import Batch
from driftsplit.core.shares import missing_evidence
from driftsplit.core.summary import Summary

# SciPy's own limit for the exact distribution.
_LARGEST_EXACT = 10_000
_SMALL_SAMPLE = 50
_MOST_PIECES = 32


@dataclass(frozen=True, eq=False)
class Ranked:
    """A batch's values while they are few; after that, counts on and between reference values.

    Either way the statistic is exact, and the summary never much outgrows the reference.
    """

    reference: list[np.ndarray]
    pieces: tuple[np.ndarray, ...]
    counts: list[np.ndarray] | None = None

    def __add__(self, other: Ranked) -> Ranked:
        counts = self.counts or other.counts
        if self.counts and other.counts:
            counts = [a + b for a, b in zip(self.counts, other.counts, strict=True)]
        pieces = self.pieces + other.pieces
        if len(pieces) > _MOST_PIECES:
            pieces = (np.concatenate(pieces),)
        return Ranked(self.reference, pieces, counts).bounded()

    @classmethod
    def of(cls, reference: list[np.ndarray], numbers: np.ndarray) -> Ranked:
        ranked = cls(reference, (numbers,)).bounded()
        return cls(reference, (numbers.copy("K"),)) if ranked.pieces else ranked

    def bounded(self) -> Ranked:
        n_rows = sum(map(len, self.pieces))
        if n_rows <= _LARGEST_EXACT or n_rows <= 2 * max(map(len, self.reference), default=0):
            return self
        return Ranked(self.reference, (), self.all_counts())

    def columns(self) -> Iterator[np.ndarray]:
        """Sorted one at a time, so that only one is in memory twice."""
        if not self.reference:
            return iter(())
        rows = np.concatenate(self.pieces) if self.pieces[1:] else self.pieces[0]
        return (observed(np.sort(column)) for column in rows.T)

    def all_counts(self) -> list[np.ndarray]:
        """Slot 2i + 1 counts the values equal to the ith distinct reference value, slot 2i those
        just below it."""
        if not self.pieces and self.counts:
            return self.counts
        counts = list(map(_slot_counts, self.reference, self.columns()))
        return [a + b for a, b in zip(counts, self.counts, strict=True)] if self.counts else counts


def _slot_counts(reference: np.ndarray, values: np.ndarray) -> np.ndarray:
    distinct = reference[np.append(True, reference[1:] != reference[:-1])[: len(reference)]]
    edges = np.column_stack([values.searchsorted(distinct, side) for side in ("left", "right")])
    return np.diff(edges.ravel(), prepend=0, append=len(values))


class KSDetector(BaseDriftDetector):
    """Compare each numeric column's distribution function with the reference's.

    The statistic is the largest gap between the two, and is exact with ties. A column with
    missing values also gets a test of their share. Holm's method corrects for all the tests.

    Parameters
    ----------
    alpha : float, default=0.05
    min_effect : float, default=0.05
        The least gap. A shift of an eighth of a deviation makes a gap of 0.05. With 0,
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

    largest_effect = 1.0
    _kinds = ("numeric",)

    def _fit(self, reference: Batch) -> None:
        self.sorted_ = sorted_columns(reference.numbers)

    def _summarise(self, batch: Batch) -> Ranked:
        return Ranked.of(self.sorted_, batch.numbers)

    def _test(self, summary: Summary) -> DriftResult:
        names = self.schema_.numeric_names
        evidence = ks_evidence(
            names, summary.value, self.n_reference_, summary.n_rows, self.min_effect
        )
        return judge_columns(evidence, self.alpha, self.min_effect)


def ks_evidence(
    names: list[Any], ranked: Ranked, n_reference: int, n_batch: int, min_effect: float
) -> list[Evidence]:
    """For each column, the test of its values and the test of its missing share."""
    evidence = []
    batch = ranked.all_counts() if ranked.counts else ranked.columns()
    for name, known, column in zip(names, ranked.reference, batch, strict=True):
        n, m = len(known), int(column.sum()) if ranked.counts else len(column)
        if n and m:
            measure = _test_counts if ranked.counts else _test_values
            gap, pvalue = measure(known, column, min_effect)
            evidence.append(Evidence(name, gap, pvalue, gap, "KS", partial(_threshold, n, m)))
        evidence += missing_evidence(name, n_reference - n, n_reference, n_batch - m, n_batch)
    return evidence


def _test_values(known: np.ndarray, values: np.ndarray, min_effect: float) -> tuple[float, float]:
    gap, n, m = ks_gap(known, values), len(known), len(values)
    if _limit_will_do(gap, n, m, min_effect) or max(n, m) > _LARGEST_EXACT:
        return gap, _approximate_pvalue(gap, n, m, min_effect)
    # SciPy warns when it falls back on the large-sample formula, which is what we want too.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "ks_2samp", RuntimeWarning)
        return gap, stats.ks_2samp(known, values).pvalue


def _test_counts(known: np.ndarray, counts: np.ndarray, min_effect: float) -> tuple[float, float]:
    old, n, m = _slot_counts(known, known), len(known), int(counts.sum())
    if m <= _LARGEST_EXACT:
        slots = np.arange(len(counts), dtype=float)
        return _test_values(slots.repeat(old), slots.repeat(counts), min_effect)
    gap = float(np.abs(old.cumsum() / n - counts.cumsum() / m).max())
    return gap, _approximate_pvalue(gap, n, m, min_effect)


def _limit_will_do(gap: float, n: int, m: int, min_effect: float) -> bool:
    return min_effect > 0 and (min(n, m) > _SMALL_SAMPLE or ks_limit_pvalue(gap, n, m) > 0.05)


def _approximate_pvalue(gap: float, n: int, m: int, min_effect: float) -> float:
    if _limit_will_do(gap, n, m, min_effect):
        return ks_limit_pvalue(gap, n, m)
    return stats.kstwo.sf(gap, round(n * m / (n + m)))


def _threshold(n: int, m: int, level: float, min_effect: float) -> float:
    return max(kolmogi(level) * math.sqrt(1 / n + 1 / m), min_effect)
