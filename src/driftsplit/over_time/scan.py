"""Judging a long table window by window."""

from __future__ import annotations

import sys
import time as clock
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_scalar, get_tags

from driftsplit._models.libraries import is_fitted
from driftsplit._parameters import check_choice
from driftsplit._tables.partitions import SAMPLE_ROWS, Partitions, WholeTable, partition
from driftsplit._tables.profile import ColumnProfile
from driftsplit._tables.rows import Rows
from driftsplit._typing import ColumnLike, TableLike
from driftsplit.base import BaseDriftDetector
from driftsplit.compose.time_calibrated import TimeCalibratedDetector
from driftsplit.compose.wrapper import Held, WrappedDetector, fresh, held_detector, verdict_if_any
from driftsplit.over_time.history import DriftHistory, Window, time_label
from driftsplit.over_time.windows import Cut, Plan, ReferenceEnd, in_time_order, plan_windows
from driftsplit.result import DriftResult
from driftsplit.summary import NO_ROWS, Summary

_COLUMNS_PROFILED = 6
_QUIET_SECONDS = 3


def scan(
    detector: Held,
    X: TableLike,
    y: ColumnLike | None = None,
    *,
    time: Hashable = None,
    period: str | float | None = None,
    window: int | None = None,
    reference: ReferenceEnd = None,
    mode: str = "fixed",
    calibrate: bool = True,
    progress: bool = True,
) -> DriftHistory:
    """Judge each window of a table, to learn when it drifted and in which columns.

    Parameters
    ----------
    detector : detector
        A copy is fitted on the reference. A fitted one is used as it is, on every row, unless
        `reference` is given. One in a `FrozenEstimator` always is, on the rows after `reference`.
    X : table of shape (n_rows, n_columns)
        A lazy query or an Arrow data set is read in chunks, and a Dask collection on its workers.
        With `time`, these are cut by period only, and a number of reference rows is extended to
        whole periods.
    y : array-like or column name, optional
        Labels, which may be missing for rows that have none yet.
    time : column name, optional
        Dates, ISO text or numbers to sort by, in a column or a pandas index ("index" if that has
        no name). It is not tested. Without it, rows are in order.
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

    Returns
    -------
    DriftHistory

    Examples
    --------
    >>> from driftsplit import KSDetector, scan
    >>> from driftsplit.datasets import make_stream
    >>> X, y, is_drifted = make_stream("real", n_rows=10_000, start=0.7, random_state=1)
    >>> history = scan(KSDetector(), X, window=1000, reference=5000)
    >>> history.first_alarm.start, sorted(history.drifted_features)
    (7000, [0, 1, 2, 3, 4])
    """
    is_frozen = isinstance(detector, FrozenEstimator)
    detector = held_detector(detector)
    is_ready = is_frozen or (reference is None and is_fitted(detector))
    parts = partition(X, y=y)
    _check_options(parts, time, period, window, mode, is_ready)
    plan = plan_windows(parts, time, period, window, reference or 0 if is_ready else reference)
    if is_ready:
        description = f"the {detector.n_reference_:,} rows that fitted the detector"
    else:
        detector = _calibrated(fresh(detector), plan) if calibrate else fresh(detector)
        detector.fit(_reference(detector, plan))
        first = time_label(plan.cuts[0].start, time)
        description = {
            "fixed": f"the first {plan.n_reference:,} rows, before {first}",
            "sliding": f"the {plan.n_reference:,} rows before each window",
            "expanding": "all rows before each window",
        }[mode]
    summaries = {}
    if mode == "fixed":
        summaries = plan.parts.summarise(partial(_summarise, detector), by=plan.cutter)
    windows = []
    for cut in _counted(plan.cuts, progress):
        current, summary = detector, summaries.pop(cut.key, NO_ROWS)
        if mode != "fixed" and cut.n_rows >= detector.min_batch_size:
            current = _refit(detector, _reference(detector, plan, cut, mode))
            summary = plan.rows_of(cut).summarise(partial(_summarise, current))[None]
        windows.append(_window(detector, time, verdict_if_any(current, summary), cut))
    history = DriftHistory(tuple(windows), description, time)
    if not history.results:
        least = detector.min_batch_size
        raise ValueError(f"No window has the {least} rows that a verdict needs. Use longer ones.")
    if is_ready or not isinstance(plan.parts, WholeTable):
        return history
    return replace(history, profiles=tuple(_profiles(history, detector, plan, mode)))


def _check_options(
    parts: Partitions,
    time: Hashable,
    period: str | float | None,
    window: int | None,
    mode: str,
    is_ready: bool,
) -> None:
    check_choice(mode, "mode", ("fixed", "sliding", "expanding"))
    if is_ready and mode != "fixed":
        raise ValueError(
            f"A {mode} reference refits the detector, so pass reference= and do not freeze it."
        )
    if not isinstance(parts, WholeTable) and mode != "fixed":
        raise ValueError('A table that comes in parts is scanned with mode="fixed" only.')
    if not parts.is_repeatable:
        raise TypeError("scan reads its table several times. Collect it first, or use Dask.")
    if period is not None and (window is not None or time is None):
        raise ValueError("period needs a time column, and excludes window.")
    if isinstance(window, str):
        raise TypeError(f"window is a number of rows. For a period, use period={window!r}.")
    if window is not None:
        check_scalar(window, "window", Integral, min_val=1)


def _calibrated(detector: BaseDriftDetector, plan: Plan) -> BaseDriftDetector:
    if isinstance(detector, TimeCalibratedDetector):
        return detector
    usual = int(np.median([cut.n_rows for cut in plan.cuts if cut.n_rows]))
    return TimeCalibratedDetector(detector, window=usual, alpha=detector.unwrap().alpha)


def _reference(
    detector: BaseDriftDetector, plan: Plan, cut: Cut | None = None, mode: str = "fixed"
) -> Rows:
    """The rows that a window is compared with, in time order."""
    rows = plan.rows_before(None if mode == "fixed" else cut).sample(SAMPLE_ROWS, 0)
    if not isinstance(plan.parts, WholeTable):
        rows = in_time_order(rows)
    if get_tags(detector).target_tags.required:
        rows = rows.labelled()
    return rows.take(slice(-plan.n_reference, None)) if mode == "sliding" else rows


def _summarise(detector: BaseDriftDetector, rows: Rows) -> Summary:
    return detector.summarise(rows.labelled() if detector.needs_batch_labels else rows)


def _window(
    detector: BaseDriftDetector, time: Hashable, result: DriftResult | None, cut: Cut
) -> Window:
    if result is not None:
        note = ""
    elif not cut.n_rows:
        note = "no rows"
    elif cut.n_rows < detector.min_batch_size:
        note = "too few rows"
    else:
        note = detector.unwrap()._why_no_verdict
    return Window(cut.start, cut.end, cut.n_rows, result, time_label(cut.start, time), note)


def _refit(detector: BaseDriftDetector, reference: Rows) -> BaseDriftDetector:
    if isinstance(detector, TimeCalibratedDetector):
        return detector.with_reference(reference)
    return fresh(detector).fit(reference)


def _profiles(
    history: DriftHistory, detector: BaseDriftDetector, plan: Plan, mode: str
) -> Iterator[tuple[Window, ColumnProfile]]:
    """The leading columns' distributions, each in its worst window and as it was tested."""
    levels = detector.unwrap().schema_.categorical_names
    for name in history.drifted_features[:_COLUMNS_PROFILED]:
        worst = int(np.argmax([window.effect(name) for window in history]))
        cut = plan.cuts[worst]
        old, new = _reference(detector, plan, cut, mode), plan.rows_of(cut).sample(SAMPLE_ROWS, 0)
        if isinstance(detector, WrappedDetector):
            old, new = detector._innermost_rows(old), detector._innermost_rows(new)
        yield history[worst], ColumnProfile.of(old.X, new.X, name, name in levels)


def _counted(cuts: list[Cut], show: bool) -> Iterator[Cut]:
    next_report, has_shown = clock.monotonic() + _QUIET_SECONDS, False
    for done, cut in enumerate(cuts):
        if show and clock.monotonic() > next_report:
            print(f"\rscan: {done} of {len(cuts)} windows", end="", file=sys.stderr, flush=True)
            next_report, has_shown = clock.monotonic() + 0.5, True
        yield cut
    if has_shown:
        print(f"\rscan: {len(cuts)} of {len(cuts)} windows", file=sys.stderr)
