"""All that watches a table, and how far along it they have come."""

from __future__ import annotations

import sys
import time as clock
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from driftsplit._tables.profile import ColumnProfile
from driftsplit.over_time.arrivals import Arrivals
from driftsplit.over_time.column_watch import ColumnWatch
from driftsplit.over_time.model_watch import ModelWatch
from driftsplit.over_time.watch import Finding, Watch
from driftsplit.over_time.window import Window, time_label
from driftsplit.over_time.windows import Cut, Plan, Progress
from driftsplit.result import FrozenMap
from driftsplit.segments.rules import Segment
from driftsplit.summary import NO_ROWS

_COLUMNS_PROFILED = 12
_QUIET_SECONDS = 3


@dataclass
class Watchlist:
    """The watches by their detectors' names, and the one on the columns.

    Attributes
    ----------
    worst : dict
        For each column that has been behind an alarm or had a fault: its largest PSI in such a
        window, that window's key, and its distribution there.
    harmed : tuple or None
        The key of the latest window in which a model's score fell, and its harmed segments.
    """

    watches: dict[str, Watch]
    columns: ColumnWatch | None
    worst: dict[Hashable, tuple[float, int, ColumnProfile]]
    progress: Progress | None = None
    harmed: tuple[int, list[Segment]] | None = None

    def copy(self, *, keeps_latest: bool) -> Watchlist:
        """One that can go on, and leave this one as it is."""
        columns = self.columns
        if columns is not None:
            columns = replace(columns, latest=columns.latest if keeps_latest else NO_ROWS)
        watches = {name: one.copy(keeps_latest=keeps_latest) for name, one in self.watches.items()}
        return Watchlist(watches, columns, dict(self.worst), self.progress, self.harmed)

    def run(self, plan: Plan, arrivals: Arrivals) -> Iterator[Window]:
        """Judge each window. The first goes on from the latest that was judged."""
        runs = {name: watch.run(plan, arrivals) for name, watch in self.watches.items()}
        columns, summaries = self.columns, {}
        if columns is not None:
            summaries = plan.parts.summarise(columns.summarise, by=plan.cutter)
        for cut in plan.cuts:
            label = time_label(cut.start, plan.time)
            window = Window(cut.start, cut.end, cut.n_rows, None, label)
            window = self.with_findings(window, {name: next(run) for name, run in runs.items()})
            if columns is not None:
                carried = columns.latest if cut is plan.cuts[0] else NO_ROWS
                columns.latest = carried + summaries.pop(cut.key, NO_ROWS)
                window = self._with_columns(window, cut, columns)
            yield window
        self._locate_latest_loss()

    def _locate_latest_loss(self) -> None:
        """Search the latest window in which the first model's score fell, unless it has been."""
        watch = next((one for one in self.watches.values() if isinstance(one, ModelWatch)), None)
        found = None if watch is None else watch.locate_latest_loss()
        if found is not None and (self.harmed is None or found[0] >= self.harmed[0]):
            self.harmed = found

    def segments(self, windows: tuple[Window, ...]) -> tuple[tuple[Window, Segment], ...]:
        """The harmed segments, each with its window."""
        if self.harmed is None or self.progress is None:
            return ()
        window = windows[self.harmed[0] - self.progress.first_key]
        has_fallen = any(one.has_fallen or one.is_confirmed for one in window.assessments.values())
        return tuple((window, segment) for segment in self.harmed[1] if has_fallen)

    def profiles(self, windows: tuple[Window, ...]) -> tuple[tuple[Window, ColumnProfile], ...]:
        """The distributions of the columns that were named most often, each at its worst."""
        first = 0 if self.progress is None else self.progress.first_key
        often = Counter(name for one in windows for name in (*one.faults, *one.drifted_features))
        names = [name for name, _ in often.most_common() if name in self.worst]
        found = [self.worst[name] for name in names[:_COLUMNS_PROFILED]]
        return tuple((windows[key - first], profile) for _, key, profile in found)

    def with_findings(self, window: Window, findings: dict[str, Finding]) -> Window:
        """The window with these verdicts."""
        results = {name: one.result for name, one in findings.items() if one.result is not None}
        assessments = {name: one.assessment for name, one in findings.items() if one.assessment}
        leading = sorted(results, key=lambda name: (not results[name], name not in assessments))
        return replace(
            window,
            result=results[leading[0]] if results else None,
            note="" if results else self._why_unjudged(window.n_rows),
            results=FrozenMap(results),
            assessments=FrozenMap(assessments),
        )

    def _why_unjudged(self, n_rows: int) -> str:
        detector = next(iter(self.watches.values())).detector
        if not n_rows:
            return "no rows"
        if n_rows < detector.min_batch_size:
            return "too few rows"
        return "too few labels or classes" if detector.judges_loss else detector._why_no_verdict

    def _with_columns(self, window: Window, cut: Cut, columns: ColumnWatch) -> Window:
        if window.result is None:
            return window
        psi, faults = columns.psi(columns.latest), columns.faults(columns.latest)
        named = [name for name in dict.fromkeys([*faults, *window.drifted_features]) if name in psi]
        for name in named[:_COLUMNS_PROFILED]:
            largest, key, _ = self.worst.get(name, (-1.0, None, None))
            if psi[name] > largest or key == cut.key:
                self.worst[name] = psi[name], cut.key, columns.profile(name, columns.latest)
        return replace(window, psi=FrozenMap(psi), faults=FrozenMap(faults))


def counted(windows: Iterator[Window], n_windows: int, show: bool) -> tuple[Window, ...]:
    """All windows, which are counted on standard error once that has taken a while."""
    done: list[Window] = []
    next_report, has_shown = clock.monotonic() + _QUIET_SECONDS, False
    for window in windows:
        done.append(window)
        if show and clock.monotonic() > next_report:
            print(
                f"\rscan: {len(done)} of {n_windows} windows", end="", file=sys.stderr, flush=True
            )
            next_report, has_shown = clock.monotonic() + 0.5, True
    if has_shown:
        print(f"\rscan: {n_windows} of {n_windows} windows", file=sys.stderr)
    return tuple(done)
