"""Any detector on a stream: overlapping windows, and one alarm for one change."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from driftsplit.core.result import DriftResult
from driftsplit.core.rows import count_rows, take_rows
from driftsplit.core.summary import NO_ROWS, Summary
from driftsplit.monitoring.wrapper import fresh, verdict_if_any

STEPS_PER_WINDOW = 4
# A change near the detection limit comes and goes. This many quiet windows end it.
_QUIET_WINDOWS = 5


@dataclass
class WindowWatch:
    """The latest window as summaries of `step` rows each, and the change that still lasts.

    Attributes
    ----------
    level : float
        The chance of a false alarm at each step.
    known : list
        The columns behind the lasting change.
    """

    detector: Any
    window: int
    step: int
    level: float
    blocks: list[Summary] = field(default_factory=list)
    filling: Summary = NO_ROWS
    n_rows: int = 0
    in_drift: bool = False
    known: list[Any] = field(default_factory=list)
    last_alarm_row: int = 0
    n_quiet: int = 0

    @property
    def width(self) -> int | None:
        return getattr(self.detector, "n_features_in_", None)

    def add(self, X: Any, y: Any) -> list[tuple[int, DriftResult]]:
        """Take rows, and return each alarm with the number of rows seen by then."""
        room, n_rows = self.step - self.filling.n_rows, count_rows(X)
        ends = [0, *range(room, n_rows, self.step), n_rows]
        parts = [slice(start, end) for start, end in pairwise(ends)]
        # All rows are read first, so that a bad one changes nothing.
        summaries = [self.detector.summarise(take_rows(X, p), take_rows(y, p)) for p in parts]
        alarms = []
        for summary in summaries:
            self.filling += summary
            self.n_rows += summary.n_rows
            if self.filling.n_rows == self.step:
                self.blocks = [*self.blocks, self.filling][-STEPS_PER_WINDOW:]
                self.filling = NO_ROWS
                result = verdict_if_any(self.detector, sum(self.blocks, NO_ROWS))
                if result is not None and self._follow(result):
                    alarms.append((self.n_rows, result))
        return alarms

    def _follow(self, result: DriftResult) -> bool:
        """Take in a window's verdict, and say whether it starts a change."""
        is_new = result.drift and (not self.in_drift or self._is_another_change(result))
        if is_new:
            self.last_alarm_row = self.n_rows
            self.known = self.known if self.in_drift else []
        if result.drift and not self._is_settled:
            self.known = list(dict.fromkeys(self.known + result.drifted_features))
        self.n_quiet = 0 if result.drift else self.n_quiet + 1
        lasts = self.in_drift and self.n_quiet < _QUIET_WINDOWS * STEPS_PER_WINDOW
        self.in_drift = result.drift or lasts
        return is_new

    @property
    def _is_settled(self) -> bool:
        """Whether the window has no row left from before the last alarm."""
        return self.n_rows - self.last_alarm_row > self.window

    def _is_another_change(self, result: DriftResult) -> bool:
        """Whether a column that had no part in the last change has moved, far beyond doubt."""
        found = [result.features[n].pvalue for n in result.drifted_features if n not in self.known]
        is_clear = any(pvalue is not None and pvalue < self.level**4 for pvalue in found)
        return result.columnwise and self._is_settled and is_clear


def at_level(detector: Any, level: float) -> Any:
    """An unfitted copy, with `alpha` set on it and on the detectors inside it."""
    detector = fresh(detector)
    if hasattr(detector, "detector"):
        detector.set_params(detector=at_level(detector.detector, level))
    if "alpha" in detector.get_params(deep=False):
        detector.set_params(alpha=level)
    elif not hasattr(detector, "detector"):
        raise ValueError(
            f"{type(detector).__name__} needs an alpha parameter to hold a run length."
        )
    return detector
