"""Judging a long table window by window."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from driftsplit._parameters import check_choice
from driftsplit._tables.partitions import SAMPLE_ROWS, Partitions, WholeTable, partition
from driftsplit._tables.rows import Rows
from driftsplit._typing import ColumnLike, TableLike
from driftsplit.over_time.arrivals import Arrivals, Delay
from driftsplit.over_time.history import DriftHistory
from driftsplit.over_time.lineup import Detectors, Entrant, entrants, line_up, warn_of_unused_labels
from driftsplit.over_time.watchlist import Watchlist, counted
from driftsplit.over_time.window import Window, time_label
from driftsplit.over_time.windows import Cut, Plan, ReferenceEnd, in_time_order, plan_windows


def scan(
    detector: Detectors,
    X: TableLike,
    y: ColumnLike | None = None,
    *,
    time: Hashable = None,
    period: str | float | None = None,
    window: int | None = None,
    reference: ReferenceEnd = None,
    mode: str = "fixed",
    label_delay: Delay = 0,
    n_labels: int | None = None,
    calibrate: bool = True,
    progress: bool = True,
) -> DriftHistory:
    """Judge each window of a table, to learn how good the model was, and what changed when.

    Parameters
    ----------
    detector : detector, or a list or dict of them
        A copy is fitted on the reference. A fitted one is used as it is, on every row, unless
        `reference` is given. One in a `FrozenEstimator` always is, on the rows after `reference`.
    X : table of shape (n_rows, n_columns)
        A lazy query or an Arrow data set is read in chunks, and a Dask collection on its workers.
        With `time`, these are cut by period only, and a number of reference rows is extended to
        whole periods.
    y : array-like or column name, optional
        Labels, which may be missing for rows that have none yet. Where a detector judges a model,
        a window's labels decide its verdict, and those of earlier windows teach its estimates.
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
    label_delay : int or duration, default=0
        Replay what would have been known if labels came this many windows late, or after a time
        such as "30 days". With 2, the labels of the window before last have just come.
    n_labels : int, optional
        Replay an audit of this many rows a window, in place of all the labels.
    calibrate : bool, default=True
        Wrap each detector in a `TimeCalibratedDetector`, whose limits come from the first
        reference. That never excuses a model's loss.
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
    chosen = entrants(detector, has_reference=reference is not None)
    are_ready = [one.is_ready for one in chosen.values()]
    parts = partition(X, y=y)
    _check_options(parts, time, period, window, mode, any(are_ready))
    plan = plan_windows(
        parts, time, period, window, reference or 0 if all(are_ready) else reference
    )
    arrivals = Arrivals.of(plan, label_delay, n_labels)
    if arrivals.is_replay:
        _check_replay(
            chosen, has_labels=y is not None, refits_on_audits=bool(n_labels) and mode != "fixed"
        )
    rows = _reference(plan)
    size = _usual_size(plan, rows)
    watchlist = line_up(chosen, rows, size, calibrate=calibrate, has_labels=y is not None)
    if y is not None:
        warn_of_unused_labels(chosen, watchlist)
    if mode == "fixed":
        judged = watchlist.run(plan, arrivals)
    else:
        judged = _refitted_windows(chosen, watchlist, plan, arrivals, mode, calibrate)
    windows = counted(judged, len(plan.cuts), progress)
    if all(one.result is None for one in windows):
        why = max(windows, key=lambda one: one.n_rows).note
        raise ValueError(f"No window can be judged: the longest has {why}. Use longer ones.")
    watchlist.progress = plan.progress
    return DriftHistory(
        windows,
        _describe_reference(chosen, plan, mode),
        time,
        watchlist.profiles(windows),
        watchlist.segments(windows),
        _describe_replay(label_delay, n_labels),
        watchlist if mode == "fixed" and not arrivals.is_replay else None,
    )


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


def _check_replay(chosen: dict[str, Entrant], *, has_labels: bool, refits_on_audits: bool) -> None:
    if not (has_labels and any(one.judges_a_model for one in chosen.values())):
        raise ValueError(
            "label_delay and n_labels need y, and a detector that judges a model, such as "
            "PerformanceDetector."
        )
    if refits_on_audits:
        raise ValueError('A few labels cannot refit a detector, so n_labels needs mode="fixed".')
    for name, one in chosen.items():
        if one.detector.needs_batch_labels:
            raise ValueError(f"{name} needs each window's own labels, which a replay holds back.")


def _reference(plan: Plan) -> Rows | None:
    """The first rows, in time order."""
    if not plan.n_reference:
        return None
    return in_time_order(plan.rows_before().sample(SAMPLE_ROWS, 0))


def _usual_size(plan: Plan, reference: Rows | None) -> int:
    """The rows of a window, by the reference alone, so that no verdict depends on later ones."""
    if reference is None or plan.cutter.periods is None:
        return plan.cutter.window
    counts = np.unique(plan.cutter.keys(reference), return_counts=True)[1]
    return round(np.median(counts) / reference.share)


def _refitted_windows(
    chosen: dict[str, Entrant],
    first: Watchlist,
    plan: Plan,
    arrivals: Arrivals,
    mode: str,
    calibrate: bool,
) -> Iterator[Window]:
    needs_labels = any(one.needs_labels for one in chosen.values())
    least = min(one.detector.min_batch_size for one in chosen.values())
    for cut in plan.cuts:
        watchlist = first.copy(keeps_latest=False)
        if cut.n_rows >= least:
            reference = _moving_reference(plan, cut, arrivals, mode, needs_labels)
            watchlist = line_up(
                chosen, reference, cut.n_rows, calibrate=calibrate, has_labels=True, earlier=first
            )
        yield from watchlist.run(replace(plan, parts=plan.rows_of(cut), cuts=[cut]), arrivals)
        first.worst, first.harmed = watchlist.worst, watchlist.harmed or first.harmed


def _moving_reference(
    plan: Plan, cut: Cut, arrivals: Arrivals, mode: str, needs_labels: bool
) -> Rows:
    """The rows before a window, up to the first whose label has not come."""
    rows = plan.rows_before(cut).sample(SAMPLE_ROWS, 0)
    has_come = plan.cutter.is_reference(rows) | (arrivals.of_rows(rows) <= cut.key)
    rows = rows.take(np.flatnonzero(has_come))
    if mode == "expanding":
        return rows
    return (rows.labelled() if needs_labels else rows).take(slice(-plan.n_reference, None))


def _describe_reference(chosen: dict[str, Entrant], plan: Plan, mode: str) -> str:
    first = time_label(plan.cuts[0].start, plan.time)
    leading = {
        "fixed": f"the first {plan.n_reference:,} rows, before {first}",
        "sliding": f"the {plan.n_reference:,} rows before each window",
        "expanding": "all rows before each window",
    }[mode]
    found = [
        f"the {one.detector.n_reference_:,} rows that fitted the detector"
        if one.is_ready
        else leading
        for one in chosen.values()
    ]
    return ", or ".join(dict.fromkeys(found))


def _describe_replay(delay: Delay, n_labels: int | None) -> str:
    how = []
    if n_labels:
        how.append(f"{n_labels:,} labels a window")
    if isinstance(delay, Integral) and not isinstance(delay, np.timedelta64):
        delay = f"{delay} window{'s' * (delay != 1)}" if delay else ""
    if delay:
        how.append(f"labels that come {delay} late")
    return " and ".join(how)
