"""A table in memory, put in time order and cut into a reference and windows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from driftsplit.core.rows import check_label_count, count_rows, take_rows
from driftsplit.core.schema import select_columns
from driftsplit.core.table import Table
from driftsplit.monitoring.windows import (
    Cut,
    Periods,
    check_split,
    cut_by_rows,
    read_reference,
    read_times,
    usual_period,
    usual_window,
)


@dataclass
class Rows:
    """A table and its labels, in time order."""

    X: Any
    y: Any
    times: np.ndarray

    @classmethod
    def read(cls, X: Any, y: Any, time: Any, keep_time: bool) -> Rows:
        times, dropped = np.arange(count_rows(X)), [] if keep_time or time is None else [time]
        if isinstance(y, str) or time is not None:
            table = Table(X)
            if isinstance(y, str):
                dropped += select_columns(table.names, y, "y")
                y = table.native([y])
            if time is not None:
                times, order = read_times(table, time)
            X = table.native([name for name in table.names if name not in dropped])
        check_label_count(len(times), y)
        rows = cls(X, y, times)
        return rows if time is None else rows.take(order)

    def take(self, rows: np.ndarray) -> Rows:
        return Rows(take_rows(self.X, rows), take_rows(self.y, rows), self.times[rows])

    def labelled(self) -> Rows:
        """The rows that have a label."""
        if self.y is None:
            return self
        labels = Table(self.y, one_column=True)
        return self.take(np.flatnonzero(labels.factorize(labels.names[0])[0] >= 0))


def plan(
    times: np.ndarray, time: Any, period: Any, window: Any, reference: Any
) -> tuple[int, list[Cut]]:
    """The number of reference rows, and the windows after them."""
    if not len(times):
        raise ValueError("X has no rows.")
    if period is None and window is None and time is not None:
        period = usual_period(times, len(times))
    periods = None if period is None else Periods(period, times)
    window = usual_window(len(times)) if window is None else window
    first, is_share = read_reference(reference, len(times), times)
    if isinstance(first, np.datetime64):
        first = np.count_nonzero(times < first)
    elif is_share and periods is None:
        first += -first % window
    elif is_share and periods is not None:
        numbers = periods.number(times)
        first = np.count_nonzero(numbers <= numbers[first - 1])
    first = check_split(first, len(times))
    cuts = cut_by_rows(times, first, window) if periods is None else periods.cut(times, first)
    return first, cuts
