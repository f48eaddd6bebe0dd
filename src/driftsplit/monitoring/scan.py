"""Judging a long table window by window."""

from __future__ import annotations

import sys
import time as clock
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_scalar, get_tags

from driftsplit.core.lazy import Sample, is_dask, is_lazy
from driftsplit.core.parameters import check_choice
from driftsplit.core.profile import ColumnProfile
from driftsplit.core.result import DriftResult
from driftsplit.core.schema import select_columns
from driftsplit.core.summary import Summary
from driftsplit.core.table import Table
from driftsplit.monitoring.dask_layout import DaskLayout
from driftsplit.monitoring.history import DriftHistory, Window, time_label
from driftsplit.monitoring.layout import Rows, plan
from driftsplit.monitoring.time_calibrated import TimeCalibratedDetector
from driftsplit.monitoring.windows import Cut
from driftsplit.monitoring.wrapper import fresh, verdict_if_any

_COLUMNS_PROFILED = 6
_QUIET_SECONDS = 3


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
        A Dask frame or array is judged on its workers, against a fixed reference of whole
        windows. With `time` it is cut by period only.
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
    is_ready = reference is None and hasattr(detector, "n_reference_")
    _check_options(X, time, period, window, mode, is_ready)
    detector, keep_time = (detector, True) if is_ready else _ignoring(detector, X, time)
    cutting = period, window, 0 if is_ready else reference
    if is_dask(X):
        layout = DaskLayout(X, y, time, keep_time, *cutting)
        first, cuts = layout.first, layout.cuts
    else:
        rows = Rows.read(X, y, time, keep_time)
        first, cuts = plan(rows.times, time, *cutting)

    def reference_for(cut: Cut) -> Sample:
        if is_dask(X):
            chosen, share = layout.reference()
        else:
            chosen, share = rows.take(np.arange(first if mode == "fixed" else cut.rows.min())), 1
        if get_tags(detector).target_tags.required:
            chosen = chosen.labelled()
        if mode == "sliding":
            chosen = chosen.take(np.arange(len(chosen.times))[-first:])
        return Sample(chosen.X, chosen.y, share)

    def judge(cut: Cut) -> DriftResult | None:
        if len(cut.rows) < detector.min_batch_size:
            return None
        current = detector if mode == "fixed" else _refit(detector, reference_for(cut))
        return verdict_if_any(current, _summarise(current, rows.take(cut.rows)))

    description = f"the {getattr(detector, 'n_reference_', 0):,} rows that fitted the detector"
    if not is_ready:
        if calibrate and not isinstance(detector, TimeCalibratedDetector):
            usual = int(np.median([len(cut.rows) for cut in cuts if len(cut.rows)]))
            detector = TimeCalibratedDetector(detector, window=usual, alpha=_alpha(detector))
        detector.fit(reference_for(cuts[0]))
        description = {
            "fixed": f"the first {first:,} rows, before {time_label(cuts[0].start, time)}",
            "sliding": f"the {first:,} rows before each window",
            "expanding": "all rows before each window",
        }[mode]
    if is_dask(X):
        results = layout.judge(partial(_summarise, detector), partial(verdict_if_any, detector))
    else:
        results = map(judge, _counted(cuts, progress))
    windows = tuple(map(partial(_window, detector, time), results, cuts))
    history = DriftHistory(windows, description, time)
    if not history.results:
        least = detector.min_batch_size
        raise ValueError(f"No window has the {least} rows that a verdict needs. Use longer ones.")
    if is_ready or is_dask(X) or not hasattr(getattr(detector, "detector_", detector), "schema_"):
        return history
    profiles = []
    for name in history.drifted_features[:_COLUMNS_PROFILED]:
        i = int(np.argmax([window.effect(name) for window in history]))
        samples = reference_for(cuts[i]).X, rows.take(cuts[i].rows).X
        profiles.append((history[i], ColumnProfile.of(*samples, name)))
    return replace(history, profiles=tuple(profiles))


def _check_options(X: Any, time: Any, period: Any, window: Any, mode: str, is_ready: bool) -> None:
    check_choice(mode, "mode", ("fixed", "sliding", "expanding"))
    if is_ready and mode != "fixed":
        raise ValueError(f"A {mode} reference refits the detector, so pass reference= too.")
    if is_dask(X) and mode != "fixed":
        raise ValueError('A Dask collection is scanned with mode="fixed" only.')
    if is_lazy(X) and not is_dask(X):
        raise TypeError("scan reads its table several times. Collect it first, or use Dask.")
    if period is not None and (window is not None or time is None):
        raise ValueError("period needs a time column, and excludes window.")
    if isinstance(window, str):
        raise TypeError(f"window is a number of rows. For a period, use period={window!r}.")
    if window is not None:
        check_scalar(window, "window", Integral, min_val=1)


def _summarise(detector: Any, rows: Rows) -> Summary:
    rows = rows.labelled() if detector.needs_batch_labels else rows
    return detector.summarise(rows.X, rows.y)


def _window(detector: Any, time: Any, result: DriftResult | None, cut: Cut) -> Window:
    n_rows, note = len(cut.rows), ""
    if result is None:
        note = "too few labels or classes" if detector.needs_batch_labels else "EM did not converge"
        if n_rows < detector.min_batch_size:
            note = "too few rows" if n_rows else "no rows"
    return Window(cut.start, cut.end, n_rows, result, time_label(cut.start, time), note)


def _alpha(detector: Any) -> float:
    if hasattr(detector, "detector"):
        return _alpha(detector.detector)
    return getattr(detector, "alpha", 0.05)


def _ignoring(detector: Any, X: Any, time: Any) -> tuple[Any, bool]:
    """A clone that skips the time column, which a model may still need; and whether it can."""
    detector = fresh(detector)
    if isinstance(detector, TimeCalibratedDetector):
        inner, keep_time = _ignoring(detector.detector, X, time)
        return detector.set_params(detector=inner), keep_time
    if time is None or "ignore_features" not in detector.get_params():
        return detector, False
    names = list(getattr(X, "columns", ())) if is_dask(X) else Table(X).names
    ignored = select_columns(names, detector.ignore_features, "ignore_features")
    return detector.set_params(ignore_features=[*ignored, time]), True


def _refit(detector: Any, reference: Sample) -> Any:
    if isinstance(detector, TimeCalibratedDetector):
        return detector.with_reference(reference.X, reference.y)
    return fresh(detector).fit(reference)


def _counted(cuts: list[Cut], show: bool) -> Iterator[Cut]:
    next_report, has_shown = clock.monotonic() + _QUIET_SECONDS, False
    for done, cut in enumerate(cuts):
        if show and clock.monotonic() > next_report:
            print(f"\rscan: {done} of {len(cuts)} windows", end="", file=sys.stderr, flush=True)
            next_report, has_shown = clock.monotonic() + 0.5, True
        yield cut
    if has_shown:
        print(f"\rscan: {len(cuts)} of {len(cuts)} windows", file=sys.stderr)
