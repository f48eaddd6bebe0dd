"""One detector's way through the windows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

from driftsplit._tables.rows import Rows
from driftsplit.base import BaseDriftDetector
from driftsplit.compose.wrapper import verdict_if_any
from driftsplit.over_time.arrivals import Arrivals
from driftsplit.over_time.window import Assessment
from driftsplit.over_time.windows import Plan
from driftsplit.result import DriftResult
from driftsplit.summary import NO_ROWS, Summary


class Finding(NamedTuple):
    """What one detector says of one window."""

    result: DriftResult | None
    assessment: Assessment | None = None


@dataclass
class Watch:
    """A fitted detector, with its summary of the latest window, to which more rows may come."""

    detector: BaseDriftDetector
    latest: Summary = NO_ROWS

    def copy(self, *, keeps_latest: bool) -> Self:
        """One that can go on, and leave this one as it is."""
        return replace(self, latest=self.latest if keeps_latest else NO_ROWS)

    def run(self, plan: Plan, arrivals: Arrivals) -> Iterator[Finding]:
        """Judge each window. The first goes on from `latest`."""
        parts = plan.parts.map(_without_labels) if arrivals.is_replay else plan.parts
        summaries = parts.summarise(partial(summarise, self.detector), by=plan.cutter)
        for cut in plan.cuts:
            carried = self.latest if cut is plan.cuts[0] else NO_ROWS
            self.latest = carried + summaries.pop(cut.key, NO_ROWS)
            yield Finding(verdict_if_any(self.detector, self.latest))

    def review(self, plan: Plan, earlier: list[Finding]) -> list[Finding]:
        """Judge windows again, now that labels have come."""
        if not (self.detector.needs_batch_labels or self.detector.judges_loss):
            return earlier
        return list(Watch(self.detector).run(plan, Arrivals.of(plan)))


def _without_labels(rows: Rows) -> Rows:
    return replace(rows, beside={name: one for name, one in rows.beside.items() if name != "y"})


def summarise(detector: BaseDriftDetector, rows: Rows) -> Summary:
    """A detector that needs labels gets the rows that have one."""
    if not detector.needs_batch_labels:
        return detector.summarise(rows)
    return NO_ROWS if rows.y is None else detector.summarise(rows.labelled())
