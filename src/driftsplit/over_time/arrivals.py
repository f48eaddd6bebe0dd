"""When a row's label would have come, and how many labels there would have been."""

from __future__ import annotations

import datetime as dt
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TypeAlias, cast

import numpy as np
from sklearn.utils import check_scalar

from driftsplit._tables.grouping import positions_by_value
from driftsplit._tables.rows import Rows
from driftsplit.over_time.times import Periods
from driftsplit.over_time.windows import Cutter, Plan
from driftsplit.performance.request import LEAST_LABELS

#: A number of windows, or a duration.
Delay: TypeAlias = int | float | str | dt.timedelta | np.timedelta64


@dataclass
class Arrivals:
    """Gives each row its window, and the window by whose end its label has come.

    Attributes
    ----------
    n_windows, duration
        The delay, as one or the other.
    ends : ndarray
        The last time of each window, where those are no periods.
    """

    cutter: Cutter
    keys: range
    n_windows: int = 0
    duration: Periods | None = None
    ends: np.ndarray | None = None
    n_labels: int | None = None

    @classmethod
    def of(cls, plan: Plan, delay: Delay = 0, n_labels: int | None = None) -> Arrivals:
        """From `scan`'s parameters."""
        if n_labels is not None:
            check_scalar(n_labels, "n_labels", Integral, min_val=LEAST_LABELS)
        keys = range(plan.cuts[0].key, plan.cuts[-1].key + 1)
        if isinstance(delay, Integral) and not isinstance(delay, np.timedelta64):
            check_scalar(delay, "label_delay", Integral, min_val=0)
            return cls(plan.cutter, keys, int(delay), n_labels=n_labels)
        if plan.time is None:
            raise ValueError("Without a time column, label_delay is a whole number of windows.")
        are_dates = isinstance(plan.cuts[0].start, dt.datetime)
        ends = np.array([cut.end for cut in plan.cuts], "M8[us]" if are_dates else float)
        return cls(plan.cutter, keys, 0, _duration(delay, are_dates), ends, n_labels)

    @property
    def is_replay(self) -> bool:
        """Whether any labels are held back."""
        return bool(self.n_windows or self.duration or self.n_labels)

    def of_rows(self, rows: Rows) -> np.ndarray:
        """Each row's window of arrival."""
        keys = self.cutter.keys(rows)
        if self.duration is None or self.ends is None:
            return keys + self.n_windows
        times = self.duration.after(np.asarray(rows.beside["time"]))
        if self.cutter.periods is not None:
            return self.cutter.periods.number(times).clip(max=self.keys.stop)
        return np.maximum(self.keys.start + self.ends.searchsorted(times), keys)

    def __call__(self, rows: Rows) -> dict[Hashable, np.ndarray]:
        """The positions of the rows of each pair of window and arrival."""
        arrivals = self.of_rows(rows)
        return {
            (key, arrival): places[within]
            for key, places in self.cutter(rows).items()
            for arrival, within in positions_by_value(arrivals[places]).items()
        }


def _duration(delay: Delay, are_dates: bool) -> Periods:
    if are_dates and isinstance(delay, dt.timedelta | np.timedelta64):
        length = int(np.timedelta64(delay, "us").astype(np.int64))
        if length < 0:
            raise ValueError(f"label_delay must not be negative, got {delay!r}.")
        return Periods(length, "us")
    if are_dates == isinstance(delay, Real):
        example = '"30 days"' if are_dates else "1.0, in the time column's own units"
        raise ValueError(
            f"label_delay is a whole number of windows, or a duration such as {example}: {delay!r}."
        )
    return Periods.of(cast("str | float", delay), are_dates, "label_delay, unless it is an int,")
