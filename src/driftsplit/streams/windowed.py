"""Any detector on a stream, over windows that overlap."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise

from sklearn.frozen import FrozenEstimator

from driftsplit._tables.rows import Rows
from driftsplit.base import BaseDriftDetector
from driftsplit.compose.wrapper import (
    Held,
    at_level,
    fitted_on,
    fresh,
    held_detector,
    verdict_if_any,
)
from driftsplit.result import DriftResult
from driftsplit.streams.episode import Episode
from driftsplit.summary import NO_ROWS, Summary

STEPS_PER_WINDOW = 4
# A change near the detection limit comes and goes. This many quiet windows end it.
_QUIET_WINDOWS = 5


@dataclass
class WindowedTest:
    """The latest window, as summaries of `step` rows each.

    Attributes
    ----------
    level : float
        The chance of a false alarm at each step.
    """

    detector: BaseDriftDetector
    step: int
    level: float
    episode: Episode
    blocks: list[Summary] = field(default_factory=list)
    filling: Summary = NO_ROWS
    n_rows: int = 0

    @classmethod
    def start(cls, detector: Held, reference: Rows, window: int, level: float) -> WindowedTest:
        """Fit the detector for this level, unless it is frozen."""
        if isinstance(detector, FrozenEstimator):
            fitted = at_level(held_detector(detector), level)
        else:
            fitted = fitted_on(at_level(fresh(detector), level), reference)
        fitted._check_ready()
        step = window // STEPS_PER_WINDOW
        patience = _QUIET_WINDOWS * STEPS_PER_WINDOW * step
        return cls(fitted, step, level, Episode(patience, patience, window))

    @property
    def width(self) -> int | None:
        return vars(self.detector).get("n_features_in_")

    @property
    def in_drift(self) -> bool:
        return self.episode.lasts

    def add(self, rows: Rows) -> list[tuple[int, DriftResult]]:
        """Take rows, and return each alarm with the number of rows seen by then."""
        room = self.step - self.filling.n_rows
        ends = [0, *range(room, len(rows), self.step), len(rows)]
        # All rows are read first, so that a bad one changes nothing.
        summaries = [self.detector.summarise(rows.take(slice(*pair))) for pair in pairwise(ends)]
        alarms = []
        for summary in summaries:
            self.filling += summary
            self.n_rows += summary.n_rows
            if self.filling.n_rows == self.step:
                self.blocks = [*self.blocks, self.filling][-STEPS_PER_WINDOW:]
                self.filling = NO_ROWS
                result = verdict_if_any(self.detector, sum(self.blocks, NO_ROWS))
                if result is not None and self._is_new_alarm(result):
                    alarms.append((self.n_rows, result))
        return alarms

    def _is_new_alarm(self, result: DriftResult) -> bool:
        if not result.drift:
            return self.episode.follow(self.n_rows, -self.step)
        support = self.episode.most_credit
        if not result.columnwise:
            return self.episode.follow(self.n_rows, support, {None: result.effect})
        found = {name: result.features[name] for name in result.drifted_features}
        sizes = {name: feature.effect for name, feature in found.items()}
        pvalues = {name: feature.pvalue for name, feature in found.items()}
        clear = [name for name, p in pvalues.items() if p is not None and p < self.level**4]
        return self.episode.follow(self.n_rows, support, sizes, clear)
