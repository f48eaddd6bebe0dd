"""The tests of numeric columns, on a batch's values or on their counts."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import stats
from scipy.special import kolmogi

from driftsplit._stats.calibration import Evidence
from driftsplit._stats.proportions import share_effect, share_evidence, share_pvalues
from driftsplit._stats.ranks import ks_gap, ks_limit_pvalue
from driftsplit._stats.slots import LARGEST_EXACT, Ranked, reference_below, slots_of

_SMALL_SAMPLE = 50
# A value that fills this share of a batch is checked for being a placeholder.
_PILE_SHARE = 0.02
# The part of alpha that goes to all such checks together.
_PILE_ALPHA_SHARE = 0.05


@dataclass
class RankTests:
    """The tests of numeric columns: of their values, their gaps and any pile of one value."""

    n_reference: int
    n_batch: int
    alpha: float
    min_effect: float

    def evidence(
        self,
        names: list[Hashable],
        reference: list[np.ndarray],
        ranked: Ranked,
        design_effects: np.ndarray,
    ) -> list[Evidence]:
        """Every column's tests."""
        evidence = []
        samples = _samples(reference, ranked)
        for name, sample, design in zip(names, samples, design_effects.tolist(), strict=True):
            n, m = len(sample.known), sample.size
            if n and m:
                gap = sample.gap()
                pvalue = self._pvalue(sample, gap, design)
                limit = partial(_threshold, n / design, m / design)
                evidence.append(Evidence(name, gap, pvalue, gap, "KS", limit))
                if self.min_effect and gap >= _PILE_SHARE / 2:
                    evidence += self._pile_evidence(name, sample, gap, design, len(names))
            missing = self.n_reference - n, self.n_reference, self.n_batch - m, self.n_batch
            evidence += share_evidence(name, "missing share", *missing, design)
        return evidence

    def _pvalue(self, sample: _Values | _Counts, gap: float, design_effect: float) -> float:
        n, m = len(sample.known), sample.size
        limit = ks_limit_pvalue(gap, n / design_effect, m / design_effect)
        is_large = min(n, m) > _SMALL_SAMPLE
        if design_effect > 1 or (self.min_effect > 0 and (is_large or limit > 0.05)):
            return limit
        if max(n, m) > LARGEST_EXACT:
            return stats.kstwo.sf(gap, round(n * m / (n + m)))
        # SciPy warns when it falls back on the large-sample formula, which is what we want too.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "ks_2samp", RuntimeWarning)
            return stats.ks_2samp(*sample.in_order()).pvalue

    def _pile_evidence(
        self, name: Hashable, sample: _Values | _Counts, gap: float, design: float, width: int
    ) -> list[Evidence]:
        """A pile of 4% makes a gap of only 0.04, but is as plain as 4% of new gaps."""
        n, m = len(sample.known), sample.size
        step = max(math.ceil(_PILE_SHARE * m), 3)
        old, new = sample.piles(step)
        if not new.size:
            return []
        effects = share_effect(old / n, new / m) * (new / m > old / n)
        j = int(effects.argmax())
        if effects[j] < self.min_effect or gap >= effects[j]:
            return []
        # Every slot of the reference could have been the pile.
        n_tests = min(2 * n + 1, m / step + n / (old[j] + 1))
        pvalue = float(share_pvalues(old[j], n, new[j], m, design)) * n_tests
        if pvalue * width > _PILE_ALPHA_SHARE * self.alpha:
            return []
        return [Evidence(name, gap, pvalue, effects[j], "pile of one value")]


@dataclass
class _Values:
    """A column of the reference, and the batch's sorted values."""

    known: np.ndarray
    values: np.ndarray

    @property
    def size(self) -> int:
        return len(self.values)

    def gap(self) -> float:
        return ks_gap(self.known, self.values)

    def in_order(self) -> tuple[np.ndarray, np.ndarray]:
        return self.known, self.values

    def piles(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        """The old and new counts of the slots that hold over `step` of the batch's values."""
        # Such a slot holds two neighbours among every half-step's value.
        marks = self.values[:: step // 2]
        below = self.known.searchsorted(marks)
        if not (below[1:] == below[:-1]).any():
            return below[:0], below[:0]
        slots = np.unique(slots_of(self.known, marks))
        below, old = reference_below(self.known, slots)
        edges = self.known[below - 1]
        tops = self.known[np.minimum(below, len(self.known) - 1)]
        lows = np.where(below > 0, self.values.searchsorted(edges, "right"), 0)
        middles = np.where(below < len(self.known), self.values.searchsorted(tops), self.size)
        highs = self.values.searchsorted(tops, "right")
        new = np.where(slots % 2 == 1, highs - middles, middles - lows)
        return old[new > step], new[new > step]


@dataclass
class _Counts:
    """A column of the reference, and the batch's counts in the slots that it fills."""

    known: np.ndarray
    slots: np.ndarray
    counts: np.ndarray

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    def gap(self) -> float:
        below, within = reference_below(self.known, self.slots)
        through = self.counts.cumsum()
        above = through / self.size - (below + within) / len(self.known)
        under = below / len(self.known) - (through - self.counts) / self.size
        return float(max(above.max(), under.max()))

    def in_order(self) -> tuple[np.ndarray, np.ndarray]:
        return slots_of(self.known, self.known), self.slots.repeat(self.counts)

    def piles(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        is_pile = self.counts > step
        return reference_below(self.known, self.slots[is_pile])[1], self.counts[is_pile]


def _samples(reference: list[np.ndarray], ranked: Ranked) -> Iterator[_Values | _Counts]:
    table = None if ranked.counts is None else ranked.all_counts()
    if table is None:
        yield from map(_Values, reference, ranked.columns())
        return
    for j, known in enumerate(reference):
        row = slice(table.indptr[j], table.indptr[j + 1])
        yield _Counts(known, table.indices[row], table.data[row])


def _threshold(n: float, m: float, level: float, min_effect: float) -> float:
    return max(kolmogi(level) * math.sqrt(1 / n + 1 / m), min_effect)
