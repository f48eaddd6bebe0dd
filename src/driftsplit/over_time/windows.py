"""The one planner of a reference and windows, for rows in memory or in parts.

It never holds the rows' times, only sums over them, so the rows may stay where they are.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import TypeAlias

import numpy as np

from driftsplit._parameters import check_share
from driftsplit._tables.grouping import positions_by_value
from driftsplit._tables.partitions import Partitions, WholeTable
from driftsplit._tables.rows import Rows
from driftsplit._tables.span import Span, row_times
from driftsplit.over_time.times import PERIODS, Periods, Time, as_datetime, plain_time, with_times

#: A number of rows, a share of them, or the time before which they lie.
ReferenceEnd: TypeAlias = float | str | dt.date | np.datetime64 | None

_MOST_WINDOWS = 100_000
_USUAL_WINDOWS = 60
_USUAL_ROWS = 80
_REFERENCE_SHARE = 0.3
# With more distinct times than this, no ordinary period is too short to be filled.
_MOST_SNAPSHOTS = 1000
_LEAST_FILLED_SHARE = 0.6


@dataclass(frozen=True)
class Outline:
    """The span of a whole table, with its distinct times as long as they are few."""

    span: Span
    snapshots: np.ndarray
    is_zoned: bool

    @classmethod
    def of(cls, rows: Rows) -> Outline:
        """Of one part."""
        return cls(Span.of(rows), _snapshots(row_times(rows)), "instant" in rows.beside)

    def __add__(self, other: Outline) -> Outline:
        if not (self.span.n_rows and other.span.n_rows):
            return self if self.span.n_rows else other
        snapshots = _snapshots(np.append(self.snapshots, other.snapshots))
        return Outline(self.span + other.span, snapshots, self.is_zoned)


def _snapshots(times: np.ndarray) -> np.ndarray:
    return np.unique(times)[: _MOST_SNAPSHOTS + 1]


@dataclass(frozen=True)
class Cut:
    """A window: its key among the summaries, its size, and the times or row numbers it spans."""

    key: int
    n_rows: int
    start: Time
    end: Time


@dataclass(frozen=True)
class Cutter:
    """Gives each row its window.

    Attributes
    ----------
    measure, limit
        A row is in the reference if this value beside it, or its "period", is under the limit.
    periods, window
        Windows are periods, or else runs of this many rows from position `limit` on.
    """

    measure: str
    limit: float | np.datetime64
    periods: Periods | None
    window: int = 0

    def is_reference(self, rows: Rows) -> np.ndarray:
        """Which rows come before the first window."""
        values = self.keys(rows) if self.measure == "period" else rows.beside[self.measure]
        return np.asarray(values) < self.limit

    def keys(self, rows: Rows) -> np.ndarray:
        """Each row's window."""
        if self.periods is None:
            return (rows.positions - self.limit) // self.window
        return self.periods.number(row_times(rows))

    def __call__(self, rows: Rows) -> dict[Hashable, np.ndarray]:
        later = np.flatnonzero(~self.is_reference(rows))
        found = positions_by_value(self.keys(rows)[later])
        return {key: later[places] for key, places in found.items()}

    def only(self, keys: Collection[int], rows: Rows) -> dict[Hashable, np.ndarray]:
        """The positions of the rows of some windows."""
        return {key: places for key, places in self(rows).items() if key in keys}

    def before(self, key: int | None, rows: Rows) -> Rows:
        """The reference's rows, and with a `key` those of all earlier windows."""
        is_earlier = self.is_reference(rows)
        if key is not None:
            is_earlier |= self.keys(rows) < key
        return rows.take(np.flatnonzero(is_earlier))


@dataclass(frozen=True)
class Progress:
    """How far a table has been cut.

    Attributes
    ----------
    first_time : time or position
        Of the first row after the reference.
    latest : Span
        The last window's.
    n_rows : int
        With the reference.
    """

    cutter: Cutter
    first_key: int
    last_key: int
    first_time: float | np.datetime64
    latest: Span
    n_rows: int


@dataclass
class Plan:
    """A table, and how it falls into a reference of `n_reference` rows and windows."""

    parts: Partitions
    cutter: Cutter
    n_reference: int
    cuts: list[Cut]
    time: Hashable
    progress: Progress | None = None

    def rows_before(self, cut: Cut | None = None) -> Partitions:
        """The reference, and with a `cut` all windows before that one."""
        return self.parts.map(partial(self.cutter.before, None if cut is None else cut.key))

    def rows_of(self, cut: Cut) -> Partitions:
        """One window."""
        return self.parts.map(partial(_window_rows, self.cutter, cut.key))


def _window_rows(cutter: Cutter, key: int, rows: Rows) -> Rows:
    return rows.take(np.flatnonzero((cutter.keys(rows) == key) & ~cutter.is_reference(rows)))


def in_time_order(rows: Rows) -> Rows:
    """Rows that have been timed or numbered, sorted."""
    times = np.asarray(rows.beside.get("instant", row_times(rows)))
    return rows if (times[1:] >= times[:-1]).all() else rows.take(np.argsort(times, kind="stable"))


def _times_alone(rows: Rows) -> Rows:
    return replace(rows, X=row_times(rows))


def _moved_on(first_row: int, rows: Rows) -> Rows:
    return rows.with_values(position=rows.positions + first_row)


def timed(parts: Partitions, time: Hashable, first_row: int) -> Partitions:
    """The rows with their times and, if they can be put in order here, their positions."""
    if time is not None:
        parts = parts.map(partial(with_times, time))
        if not isinstance(parts, WholeTable):
            return parts
        parts = parts.map(in_time_order)
    return parts.numbered().map(partial(_moved_on, first_row))


def plan_windows(
    parts: Partitions,
    time: Hashable,
    period: str | float | None,
    window: int | None,
    reference: ReferenceEnd,
) -> Plan:
    """Cut a table as `scan`'s parameters ask."""
    is_ordered = time is None or isinstance(parts, WholeTable)
    parts = timed(parts, time, 0)
    clock = parts.map(_times_alone)
    outline = clock.summarise(Outline.of).get(None)
    if outline is None or not outline.span.n_rows:
        raise ValueError("X has no rows.")
    n_rows, are_dates = outline.span.n_rows, outline.span.ends.dtype.kind == "M"
    if period is None and window is None and time is not None:
        period = _usual_period(outline, are_dates)
    if period is None and not is_ordered:
        raise ValueError("Rows that come in parts cannot be sorted here. With time, pass period.")
    periods = None if period is None else Periods.of(period, are_dates)
    window = window or _usual_window(n_rows)
    n_windows = n_rows // window if periods is None else np.ptp(periods.number(outline.span.ends))
    if n_windows > _MOST_WINDOWS:
        raise _too_many_windows(n_windows)
    blank = Cutter("position", 0, periods, window)
    cutter = _with_reference(blank, clock, outline, reference, is_ordered)
    spans = _in_order(clock.summarise(Span.of, by=cutter))
    n_reference = n_rows - sum(span.n_rows for span in spans.values())
    if not spans:
        raise ValueError(
            f"A reference of {n_reference:,} rows leaves none of the {n_rows:,} to scan."
        )
    earlier = clock.map(partial(cutter.before, None)).summarise(Span.of)[None]
    first, last, cuts = min(spans), max(spans), cuts_of(spans, periods)
    if periods is not None and earlier.n_rows and periods.number(earlier.ends)[1] == first:
        # The reference took the first part of this period.
        cuts[0] = replace(cuts[0], start=plain_time(spans[first].ends[0]))
    progress = Progress(cutter, first, last, spans[first].ends[0], spans[last], n_rows)
    return Plan(parts, cutter, n_reference, cuts, time, progress)


def _with_reference(
    cutter: Cutter, clock: Partitions, outline: Outline, reference: ReferenceEnd, is_ordered: bool
) -> Cutter:
    reference = _REFERENCE_SHARE if reference is None else reference
    if isinstance(reference, Integral):
        n_rows, is_exact = int(reference), is_ordered
        if n_rows < 0:
            raise ValueError(f"reference must not be negative, got {n_rows}.")
    elif isinstance(reference, float | np.floating):
        check_share(float(reference), "reference")
        n_rows, is_exact = max(1, int(reference * outline.span.n_rows)), False
    else:
        cutter = _before_date(cutter, outline, reference)
        if cutter.periods is not None:
            return cutter
        n_rows = clock.map(partial(cutter.before, None)).summarise(Span.of)[None].n_rows
        is_exact = True
    if is_exact:
        return replace(cutter, measure="position", limit=n_rows)
    if cutter.periods is None:
        return replace(cutter, limit=n_rows + -n_rows % cutter.window)
    everything = replace(cutter, measure="period", limit=np.iinfo(np.int64).min)
    spans = _in_order(clock.summarise(Span.of, by=everything))
    n_before = np.cumsum([0, *(span.n_rows for span in spans.values())])
    keys = [*spans, max(spans) + 1]
    return replace(everything, limit=keys[min(int(n_before.searchsorted(n_rows)), len(spans))])


def _before_date(cutter: Cutter, outline: Outline, reference: object) -> Cutter:
    is_date = isinstance(reference, str | dt.date | np.datetime64)
    if not (is_date and outline.span.ends.dtype.kind == "M"):
        raise TypeError(
            "reference is a number of rows, a share of them, or a date of the time column. To "
            "compare with another table, fit the detector on it first."
        )
    limit, measure = as_datetime(reference), "time"
    if limit.tzinfo and outline.is_zoned:
        limit, measure = limit.astimezone(dt.UTC), "instant"
    return replace(cutter, measure=measure, limit=np.datetime64(limit.replace(tzinfo=None), "us"))


def _in_order(spans: dict[Hashable, Span]) -> dict[int, Span]:
    return dict(sorted((key, span) for key, span in spans.items() if isinstance(key, int)))


def cuts_of(spans: Mapping[int, Span], periods: Periods | None) -> list[Cut]:
    """Every window from the first of these to the last, empty periods too."""
    keys = range(min(spans), max(spans) + 1)
    if len(keys) > _MOST_WINDOWS:
        raise _too_many_windows(len(keys))
    if periods is None:
        return [Cut(key, spans[key].n_rows, *map(plain_time, spans[key].ends)) for key in keys]
    sizes = {key: span.n_rows for key, span in spans.items()}
    return [Cut(key, sizes.get(key, 0), periods.start(key), periods.start(key + 1)) for key in keys]


def _too_many_windows(n_windows: int) -> ValueError:
    return ValueError(
        f"That makes {n_windows:,} windows, and the limit is {_MOST_WINDOWS:,}. Use longer ones, "
        "or look for a stray time."
    )


def _usual_period(outline: Outline, are_dates: bool) -> str | float | None:
    """The shortest ordinary period whose windows are neither thin, empty nor very many."""
    candidates: list[str | float] = [*PERIODS][1:]  # type: ignore[assignment]
    if not are_dates:
        candidates = [] if (outline.snapshots % 1).any() else [1]
    most = min(outline.span.n_rows / _USUAL_ROWS, 8 * _USUAL_WINDOWS)
    for period in candidates:
        periods = Periods.of(period, are_dates)
        n_periods = np.ptp(periods.number(outline.span.ends)) + 1
        n_filled = len(np.unique(periods.number(outline.snapshots)))
        is_dense = len(outline.snapshots) > _MOST_SNAPSHOTS
        if 5 <= n_periods <= most and (is_dense or n_filled >= _LEAST_FILLED_SHARE * n_periods):
            return period
    return None


def _usual_window(n_rows: int) -> int:
    """A round number of rows that gives some dozens of windows."""
    return max(100, int(float(f"{n_rows / _USUAL_WINDOWS:.1g}")))
