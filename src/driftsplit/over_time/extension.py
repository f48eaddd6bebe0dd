"""Going on with a scan: later rows, and labels for rows that were judged without them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from driftsplit._tables.partitions import Partitions
from driftsplit._tables.rows import Rows
from driftsplit._tables.span import Span
from driftsplit.over_time.arrivals import Arrivals
from driftsplit.over_time.watch import Finding
from driftsplit.over_time.watchlist import Watchlist
from driftsplit.over_time.window import Window
from driftsplit.over_time.windows import Cut, Cutter, Plan, Progress, cuts_of, timed
from driftsplit.performance.result import ALL_LABELS


def extended(
    watchlist: Watchlist,
    progress: Progress,
    windows: tuple[Window, ...],
    parts: Partitions,
    time: Hashable,
    first_row: int | None,
) -> tuple[Watchlist, tuple[Window, ...]]:
    """The watchlist and all windows, after these rows."""
    parts, cutter = _placed(progress, parts, time, first_row)
    spans = parts.summarise(Span.of, by=cutter)
    last = progress.last_key
    repeated = parts.map(partial(_judged_before, progress, cutter)).summarise(Span.of, by=cutter)
    if not spans:
        raise ValueError("X has no rows after the reference.")
    old = dict(enumerate(windows, progress.first_key))
    whole = [
        key for key in sorted(old.keys() & repeated.keys()) if _is_whole(old[key], repeated[key])
    ]
    if last in repeated and last not in whole:
        raise _partial_window(old[last], repeated[last])
    keeps_latest = last not in repeated
    watchlist = watchlist.copy(keeps_latest=keeps_latest)

    reviewed = [Cut(key, spans[key].n_rows, old[key].start, old[key].end) for key in whole]
    reviewed = [cut for cut in reviewed if cut.key != last]
    if reviewed:
        own = parts.map(partial(_of_windows, cutter, [cut.key for cut in reviewed]))
        old |= _reviewed(watchlist, Plan(own, cutter, 0, reviewed, time), old)

    later = {key: span for key, span in spans.items() if isinstance(key, int) and key >= last}
    if keeps_latest:
        later[last] = progress.latest + later[last] if last in later else progress.latest
    cuts = cuts_of(later, cutter.periods)
    cuts[0] = replace(cuts[0], start=old[last].start)
    plan = Plan(parts.map(partial(_of_windows, cutter, list(later))), cutter, 0, cuts, time)
    old |= dict(enumerate(watchlist.run(plan, Arrivals.of(plan)), last))
    n_rows = progress.n_rows + sum(cut.n_rows for cut in cuts) - progress.latest.n_rows
    watchlist.progress = replace(
        progress, last_key=max(later), latest=later[max(later)], n_rows=n_rows
    )
    return watchlist, tuple(old.values())


def _placed(
    progress: Progress, parts: Partitions, time: Hashable, first_row: int | None
) -> tuple[Partitions, Cutter]:
    """The rows with their times and positions, and what cuts them as the earlier ones were."""
    if not parts.is_repeatable:
        raise TypeError("extend reads its table several times. Collect it first, or use Dask.")
    cutter = progress.cutter
    if cutter.periods is not None:
        if first_row is not None:
            raise ValueError(
                "Windows are periods, so the time column places the rows, not first_row."
            )
        return timed(parts, time, 0), replace(cutter, measure="time", limit=progress.first_time)
    if first_row is not None:
        check_scalar(first_row, "first_row", Integral, min_val=0, max_val=progress.n_rows)
    parts = timed(parts, time, progress.n_rows if first_row is None else first_row)
    if time is not None and first_row is None:
        span = parts.summarise(Span.of)[None]
        if span.n_rows and span.ends[0] < progress.latest.ends[1]:
            raise ValueError(
                "Some of these rows are older than the latest that was judged, and windows are "
                "counts of rows. Pass first_row, the place of X's first row in the whole table."
            )
    return parts, cutter


def _judged_before(progress: Progress, cutter: Cutter, rows: Rows) -> Rows:
    if cutter.periods is None:
        return rows.take(np.flatnonzero(rows.positions < progress.n_rows))
    return rows.take(np.flatnonzero(np.asarray(rows.beside["time"]) <= progress.latest.ends[1]))


def _of_windows(cutter: Cutter, keys: list[int], rows: Rows) -> Rows:
    return rows.take(np.flatnonzero(np.isin(cutter.keys(rows), keys)))


def _is_whole(window: Window, given: Span) -> bool:
    """Part of a window is of no use, but does no harm where no labels are awaited."""
    if given.n_rows >= window.n_rows:
        return True
    if any(one.known.source != ALL_LABELS for one in window.assessments.values()):
        raise _partial_window(window, given)
    return False


def _partial_window(window: Window, given: Span) -> ValueError:
    return ValueError(
        f"X has {given.n_rows:,} rows from the time of the {window.n_rows:,} that were judged in "
        f"the window at {window.label}. Pass all rows of such a window, with gaps for the labels "
        "that have not come, or only later rows."
    )


def _reviewed(watchlist: Watchlist, plan: Plan, old: dict[int, Window]) -> dict[int, Window]:
    windows = [replace(old[cut.key], n_rows=cut.n_rows) for cut in plan.cuts]
    findings = {}
    for name, watch in watchlist.watches.items():
        earlier = [Finding(one.results.get(name), one.assessments.get(name)) for one in windows]
        findings[name] = watch.review(plan, earlier)
    return {
        cut.key: watchlist.with_findings(window, {name: one[i] for name, one in findings.items()})
        for i, (cut, window) in enumerate(zip(plan.cuts, windows, strict=True))
    }
