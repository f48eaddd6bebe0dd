"""A Dask collection cut into a reference and windows, whose rows stay on the workers."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from driftsplit.core.extras import require
from driftsplit.core.lazy import dask_chunks, on_workers, sample_partitions, take_pair
from driftsplit.core.summary import NO_ROWS, Summary
from driftsplit.core.table import Table
from driftsplit.monitoring.layout import Rows
from driftsplit.monitoring.windows import (
    Cut,
    Periods,
    check_count,
    check_split,
    read_reference,
    read_times,
    usual_period,
    usual_window,
)


def _times(time: Any, part: Any, offset: int = 0) -> np.ndarray:
    if time is None or not len(part):
        return np.arange(offset, offset + len(part))
    return read_times(Table(part), time)[0]


def _outline(time: Any, part: Any) -> tuple[int, np.ndarray]:
    times = _times(time, part)
    return len(times), times[[times.argmin(), times.argmax()]] if len(times) else times


def _numbers(periods: Periods, time: Any, part: Any, offset: int) -> np.ndarray:
    return periods.number(_times(time, part, offset))


def _census(numbers: np.ndarray) -> Counter[int]:
    distinct, counts = np.unique(numbers, return_counts=True)
    return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


def _before(first: int, X: Any, y: Any, numbers: np.ndarray) -> tuple[Any, Any]:
    return take_pair(X, y, np.flatnonzero(numbers < first))


def _read(label: str | None, time: Any, keep_time: bool, X: Any, y: Any) -> Rows:
    return Rows.read(X, y if label is None else label, time, keep_time)


def _summaries(
    summarise: Callable[[Rows], Summary], read: Any, first: int, X: Any, y: Any, numbers: np.ndarray
) -> dict[int, Summary]:
    order = np.argsort(numbers, kind="stable")
    distinct, starts = np.unique(numbers[order], return_index=True)
    groups = zip(distinct.tolist(), np.split(order, starts[1:]), strict=True)
    return {n: summarise(read(*take_pair(X, y, rows))) for n, rows in groups if n >= first}


class DaskLayout:
    """Numbers every row by its window. Only counts, summaries and verdicts leave the workers."""

    def __init__(
        self, X: Any, y: Any, time: Any, keep_time: bool, period: Any, window: Any, reference: Any
    ) -> None:
        if time is not None and window is not None:
            raise ValueError("Dask rows cannot be sorted here. With time, pass period, not window.")
        dask, label = require("dask"), y if isinstance(y, str) else None
        self.read = partial(_read, label, time, keep_time)
        self.pairs = dask_chunks(X, y if label is None else None)
        parts = [part for part, _ in self.pairs]
        outlines = dask.compute(*(dask.delayed(_outline)(time, part) for part in parts))
        *offsets, n_rows = accumulate((length for length, _ in outlines), initial=0)
        if not n_rows:
            raise ValueError("X has no rows.")
        ends = np.concatenate([ends for length, ends in outlines if length])
        end, is_share = read_reference(reference, n_rows, ends)
        if time is None:
            periods = Periods(window or usual_window(n_rows), ends)
            periods.offset = 0 if is_share else -end % periods.length
        elif (period := period or usual_period(ends, n_rows)) is None:
            raise ValueError(f"No ordinary period suits {time!r}. Pass period.")
        else:
            periods = Periods(period, ends)
        number = dask.delayed(partial(_numbers, periods, time))
        self.numbers = list(map(number, parts, offsets))
        self.censuses = dask.compute(*map(dask.delayed(_census), self.numbers))
        totals: Counter[int] = Counter()
        for census in self.censuses:
            totals.update(census)
        known = np.array(sorted(totals))
        before = np.cumsum([0, *(totals[n] for n in known)])
        if isinstance(end, np.datetime64):
            end = before[known.searchsorted(periods.number(np.array([end - 1]))[0], "right")]
        position = min(before.searchsorted(end), len(known))
        self.first = check_split(min(end, 0) or before[position], n_rows)
        self.windows = range(known[position], known[-1] + 1)
        check_count(len(self.windows))
        self.cuts = []
        for n in self.windows:
            start = periods.start(n)
            end = start + totals[n] - 1 if time is None else periods.start(n + 1)
            self.cuts.append(Cut(range(totals[n]), start, end))

    def reference(self) -> tuple[Rows, float]:
        """A bounded sample of the reference in time order, and the share of it that this is."""
        cut = require("dask").delayed(partial(_before, self.windows.start), nout=2)
        pairs = [
            tuple(cut(*pair, numbers))
            for pair, numbers, census in zip(self.pairs, self.numbers, self.censuses, strict=True)
            if census and min(census) < self.windows.start
        ]
        if not pairs:
            raise ValueError("The reference has no rows.")
        sample = sample_partitions(pairs)
        return self.read(sample.X, sample.y), sample.share

    def judge(self, summarise: Callable[[Rows], Summary], test: Callable[[Summary], Any]) -> Any:
        """`test` of each window's summary."""
        dask, pieces = require("dask"), defaultdict(list)
        split = on_workers(partial(_summaries, summarise, self.read, self.windows.start))
        for pair, numbers, census in zip(self.pairs, self.numbers, self.censuses, strict=True):
            found = split(*pair, numbers)
            for n in census:
                pieces[n].append(found[n])
        remote = on_workers(test)
        return dask.compute(*(remote(dask.delayed(sum)(pieces[n], NO_ROWS)) for n in self.windows))
