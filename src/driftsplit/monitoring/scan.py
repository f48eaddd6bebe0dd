"""Judging a long table window by window."""

from __future__ import annotations

import datetime as dt
import sys
import time as clock
from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from driftsplit.core.base import check_choice, check_share
from driftsplit.core.profile import ColumnProfile
from driftsplit.core.schema import select_columns
from driftsplit.core.table import Table, count_rows, take_rows
from driftsplit.monitoring.history import DriftHistory, Window, time_label
from driftsplit.monitoring.time_calibrated import TimeCalibratedDetector
from driftsplit.monitoring.windows import (
    Cut,
    Periods,
    cut_by_rows,
    read_times,
    usual_period,
    usual_window,
)
from driftsplit.monitoring.wrapper import fresh

_REFERENCE_SHARE = 0.3
_COLUMNS_PROFILED = 6
_QUIET_SECONDS = 3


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
        if y is not None and count_rows(y) != len(times):
            raise ValueError(f"X has {len(times)} rows, but y has {count_rows(y)} labels.")
        rows = cls(X, y, times)
        return rows if time is None else rows.take(order)

    def take(self, rows: np.ndarray) -> Rows:
        return Rows(take_rows(self.X, rows), take_rows(self.y, rows), self.times[rows])

    def labelled(self) -> np.ndarray:
        labels = Table(self.y, one_column=True)
        return np.flatnonzero(labels.factorize(labels.names[0])[0] >= 0)


def scan(
    detector: Any,
    X: Any,
    y: Any = None,
    *,
    time: Any = None,
    period: str | float | None = None,
    window: int | None = None,
    reference: Any = None,
    mode: str = "fixed",
    calibrate: bool = True,
    progress: bool = True,
) -> DriftHistory:
    """Judge each window of a table, to learn when it drifted and in which columns.

    Parameters
    ----------
    detector : detector
        It is cloned and fitted on the reference. A fitted one is used as it is, on every row,
        unless `reference` is given.
    X : table
    y : array-like or column name, optional
        Labels, which may be missing for rows that have none yet.
    time : column name, optional
        Dates, ISO text or numbers to sort by. It is not tested. Without it, rows are in order.
    period : str or number, optional
        "hour", "day", "week", "month", "quarter", "year" or a multiple such as "6 hours", on the
        column's own clock; for a numeric time column, a length.
    window : int, optional
        Rows in a window, instead of a period. With neither, a period or round number is chosen.
    reference : int, float or date, default=0.3
        The leading rows that are the reference: their number, their share (extended to a whole
        window), or the date before which they lie.
    mode : {"fixed", "sliding", "expanding"}, default="fixed"
        A sliding reference is as many rows just before each window, and an expanding one is all
        of them. Both refit the detector for every window.
    calibrate : bool, default=True
        Wrap the detector in a `TimeCalibratedDetector`, whose limits come from the first reference.
    progress : bool, default=True
        Count the windows on standard error, once a run has taken three seconds.

    Examples
    --------
    >>> from driftsplit import KSDetector, scan
    >>> from driftsplit.datasets import make_stream
    >>> X, y, is_drifted = make_stream("real", n_rows=10_000, start=0.7, random_state=1)
    >>> history = scan(KSDetector(), X, window=1000, reference=5000)
    >>> history.first_alarm.start, sorted(history.drifted_features)
    (7000, [0, 1, 2, 3, 4])
    """
    check_choice(mode, "mode", ("fixed", "sliding", "expanding"))
    is_ready = reference is None and hasattr(detector, "n_reference_")
    if is_ready and mode != "fixed":
        raise ValueError(f"A {mode} reference refits the detector, so pass reference= too.")
    detector, keep_time = (detector, True) if is_ready else _ignoring(detector, X, time)
    rows = Rows.read(X, y, time, keep_time)
    first, cuts = _plan(rows.times, time, period, window, 0 if is_ready else reference)

    def reference_rows(cut: Cut) -> Rows:
        end = first if mode == "fixed" else int(cut.rows.min())
        chosen = rows.take(np.arange(end))
        if chosen.y is not None and get_tags(detector).target_tags.required:
            chosen = chosen.take(chosen.labelled())
        return chosen.take(np.arange(len(chosen.times))[-first:]) if mode == "sliding" else chosen

    description = f"the {getattr(detector, 'n_reference_', 0):,} rows that fitted the detector"
    if not is_ready:
        if calibrate and not isinstance(detector, TimeCalibratedDetector):
            usual = int(np.median([len(cut.rows) for cut in cuts if cut.rows.size]))
            detector = TimeCalibratedDetector(detector, window=usual, alpha=_alpha(detector))
        start = reference_rows(cuts[0])
        detector.fit(start.X, start.y)
        description = {
            "fixed": f"the first {first:,} rows, before {time_label(cuts[0].start, time)}",
            "sliding": f"the {first:,} rows before each window",
            "expanding": "all rows before each window",
        }[mode]

    def judge(cut: Cut) -> Window:
        result, note = None, "too few rows" if cut.rows.size else "no rows"
        if len(cut.rows) >= detector.min_batch_size:
            current = detector if mode == "fixed" else _refit(detector, reference_rows(cut))
            batch = rows.take(cut.rows)
            result, note = current.detect(batch.X, batch.y), ""
        return Window(cut.start, cut.end, len(cut.rows), result, time_label(cut.start, time), note)

    history = DriftHistory(tuple(map(judge, _counted(cuts, progress))), description, time)
    if not history.results:
        raise ValueError(
            f"No window has the {detector.min_batch_size} rows that a verdict needs. Use longer ones."
        )
    inner = getattr(detector, "detector_", detector)
    if is_ready or not hasattr(inner, "schema_"):
        return history
    profiles = []
    for name in history.drifted_features[:_COLUMNS_PROFILED]:
        i = int(np.argmax([window.effect(name) for window in history]))
        samples = reference_rows(cuts[i]).X, rows.take(cuts[i].rows).X
        profiles.append((history[i], ColumnProfile.of(*samples, name)))
    return replace(history, profiles=tuple(profiles))


def _alpha(detector: Any) -> float:
    return (
        _alpha(detector.detector)
        if hasattr(detector, "detector")
        else getattr(detector, "alpha", 0.05)
    )


def _ignoring(detector: Any, X: Any, time: Any) -> tuple[Any, bool]:
    """A clone that skips the time column, which a user's model may still need; and whether it can."""
    detector = fresh(detector)
    if isinstance(detector, TimeCalibratedDetector):
        inner, keep_time = _ignoring(detector.detector, X, time)
        return detector.set_params(detector=inner), keep_time
    if time is None or "ignore_features" not in detector.get_params():
        return detector, False
    ignored = select_columns(Table(X).names, detector.ignore_features, "ignore_features")
    return detector.set_params(ignore_features=[*ignored, time]), True


def _plan(
    times: np.ndarray, time: Any, period: Any, window: Any, reference: Any
) -> tuple[int, list[Cut]]:
    """The number of reference rows, and the windows after them."""
    if period is not None and (window is not None or time is None):
        raise ValueError("period needs a time column, and excludes window.")
    if isinstance(window, str):
        raise TypeError(
            f"window is a number of rows. For a calendar period, use period={window!r}."
        )
    if not len(times):
        raise ValueError("X has no rows.")
    if period is None and window is None and time is not None:
        period = usual_period(times)
    periods = None if period is None else Periods(period, times)
    window = usual_window(len(times)) if window is None else window
    reference = _REFERENCE_SHARE if reference is None else reference
    if isinstance(reference, Integral):
        first = int(reference)
    elif isinstance(reference, Real):
        check_share(reference, "reference")
        first = max(1, int(reference * len(times)))
        if periods is None:
            first += -first % max(window, 1)
        else:
            numbers = periods.number(times)
            first = int(np.count_nonzero(numbers <= numbers[first - 1]))
    elif isinstance(reference, str | dt.date | np.datetime64) and times.dtype.kind == "M":
        limit = dt.datetime.fromisoformat(str(reference)).replace(tzinfo=None)
        first = int(np.count_nonzero(times < np.datetime64(limit)))
    else:
        raise TypeError(
            "reference is a number of rows, a share of them, or a date of the time column. To "
            "compare with another table, fit the detector on it first."
        )
    if not 0 <= first < len(times):
        raise ValueError(
            f"A reference of {first:,} rows leaves none of the {len(times):,} to scan."
        )
    return first, cut_by_rows(times, first, window) if periods is None else periods.cut(
        times, first
    )


def _refit(detector: Any, rows: Rows) -> Any:
    if isinstance(detector, TimeCalibratedDetector):
        return detector.with_reference(rows.X, rows.y)
    return fresh(detector).fit(rows.X, rows.y)


def _counted(cuts: list[Cut], show: bool) -> Iterator[Cut]:
    next_report, has_shown = clock.monotonic() + _QUIET_SECONDS, False
    for done, cut in enumerate(cuts):
        if show and clock.monotonic() > next_report:
            print(f"\rscan: {done} of {len(cuts)} windows", end="", file=sys.stderr, flush=True)
            next_report, has_shown = clock.monotonic() + 0.5, True
        yield cut
    if has_shown:
        print(f"\rscan: {len(cuts)} of {len(cuts)} windows", file=sys.stderr)
