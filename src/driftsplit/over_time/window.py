"""What a scan found in one stretch of rows."""

from __future__ import annotations

import datetime as dt
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

from driftsplit.gaussian_split.result import GaussianSplitResult
from driftsplit.over_time.times import Time
from driftsplit.performance.result import CONFIRMED, PerformanceResult, Score
from driftsplit.result import DriftResult
from driftsplit.segments.result import SegmentedResult, segment_name

#: A window's verdicts, gravest first.
LOSS, SEGMENT_LOSS = "loss", "loss in a segment"
LIKELY_LOSS, NO_ESTIMATE = "likely loss", "no estimate"
DRIFT, USUAL_CHANGE, QUIET = "drift", "usual change", "quiet"


@dataclass(frozen=True)
class Assessment:
    """How good one model was in one window.

    Attributes
    ----------
    known : PerformanceResult
        By all that was known at the window's end.
    estimate : PerformanceResult or None
        Without any of the window's own labels.
    truth : PerformanceResult or None
        By every label that the table holds, be it ever so late.
    subject : str
        "The model", or "Our stand-in".
    score_psi : float
        Of the model's chance of the positive class, its highest chance, or its prediction.
    """

    known: PerformanceResult
    estimate: PerformanceResult | None
    truth: PerformanceResult | None
    subject: str
    score_psi: float

    @property
    def has_fallen(self) -> bool:
        """Whether what was known says that a score fell."""
        return not self.known.out_of_range and any(one.drift for one in self.known.scores.values())

    @property
    def is_confirmed(self) -> bool:
        """Whether labels confirm a loss, then or since."""
        return any(one is not None and one.harm == CONFIRMED for one in (self.known, self.truth))


@dataclass(frozen=True, repr=False)
class Window:
    """One stretch of rows.

    Attributes
    ----------
    start, end : datetime or number
        A period's start and the next one's, on the local clock; or the times (without a time
        column, the positions) of the first and last rows.
    n_rows : int
    result : DriftResult or None
        Of several detectors, the first that alarms, with those that judge a model first. None if
        the window could not be judged, and then `note` says why.
    label : str
        The start, in words.
    results : mapping
        From each detector's name to its result.
    assessments : mapping
        From the name of each detector that judges a model to its `Assessment`.
    psi : mapping
        Each column's population stability index.
    faults : mapping
        The columns that look broken: with "gaps", "new levels", "stuck", or in another "unit".
    """

    start: Time
    end: Time
    n_rows: int
    result: DriftResult | None
    label: str
    note: str = ""
    results: Mapping[str, DriftResult] = field(default_factory=dict)
    assessments: Mapping[str, Assessment] = field(default_factory=dict)
    psi: Mapping[Hashable, float] = field(default_factory=dict)
    faults: Mapping[Hashable, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Window at {self.label}, {self.n_rows:,} rows: {self.verdict}"

    @property
    def drift(self) -> bool | None:
        """Whether any detector alarmed. None if none could judge."""
        return None if self.result is None else self.result.drift

    @property
    def changed(self) -> bool | None:
        """Whether any detector saw a change, be it only a usual one."""
        return None if self.result is None else any(one.changed for one in self.results.values())

    @property
    def verdict(self) -> str:
        """The gravest finding in a word or two; or else the note."""
        if self.result is None:
            return self.note
        fallen = [one.known for one in self.assessments.values() if one.has_fallen]
        if any(one.harm == CONFIRMED for one in fallen):
            return LOSS
        judges = PerformanceResult | GaussianSplitResult
        alarms = [one for found in self.segment_results for one in found.segments.values() if one]
        if any(isinstance(one, PerformanceResult) and one.harm == CONFIRMED for one in alarms):
            return SEGMENT_LOSS
        if fallen or any(isinstance(one, judges) and one.loss_interval for one in alarms):
            return LIKELY_LOSS
        if self.drift and any(one.known.out_of_range for one in self.assessments.values()):
            return NO_ESTIMATE
        if self.drift:
            return DRIFT
        return USUAL_CHANGE if self.changed else QUIET

    @property
    def assessment(self) -> Assessment | None:
        """That of the first detector that judges a model."""
        return next(iter(self.assessments.values()), None)

    @property
    def scores(self) -> Mapping[str, Score]:
        """The first model's scores, by what was known at the time."""
        return {} if self.assessment is None else self.assessment.known.scores

    @property
    def drifted_features(self) -> list[Hashable]:
        """The columns behind any detector's alarm."""
        alarms = filter(None, [self.result, *self.results.values()])
        return list(dict.fromkeys(name for one in alarms for name in one.drifted_features))

    @property
    def segment_results(self) -> list[SegmentedResult]:
        """The results of any `SegmentedDetector`."""
        return [one for one in self.results.values() if isinstance(one, SegmentedResult)]

    @property
    def drifted_segments(self) -> list[str]:
        """The segments behind their alarms, in words."""
        return list(
            dict.fromkeys(
                segment_name(one.by, key)
                for one in self.segment_results
                for key in one.drifted_segments
            )
        )

    def effect(self, column: Hashable) -> float:
        """Look up a column's effect.

        Parameters
        ----------
        column : name or position

        Returns
        -------
        float
            0 unless it is behind an alarm in this window.
        """
        features = [one.features.get(column) for one in self.results.values()]
        return max((one.effect for one in features if one and one.drift), default=0.0)


def time_label(value: Time, name: Hashable) -> str:
    """A window's start as people would say it."""
    if isinstance(value, dt.datetime):
        return f"{value:%Y-%m-%d}" if value.time() == dt.time() else f"{value:%Y-%m-%d %H:%M}"
    return f"row {value:,}" if name is None else f"{name} {value:.10g}"
