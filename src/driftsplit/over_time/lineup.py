"""From the detectors that a user names to the watches that go through the windows."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from driftsplit._models.libraries import is_fitted
from driftsplit._tables.rows import Rows
from driftsplit.base import BaseDriftDetector
from driftsplit.compose.time_calibrated import TimeCalibratedDetector
from driftsplit.compose.wrapper import Held, fresh, held_detector
from driftsplit.detectors._watching import ModelDetector
from driftsplit.over_time.column_watch import ColumnWatch
from driftsplit.over_time.model_watch import ModelWatch
from driftsplit.over_time.watch import Watch
from driftsplit.over_time.watchlist import Watchlist
from driftsplit.performance.detector import PerformanceDetector
from driftsplit.segments.detector import SegmentedDetector

#: One detector, or several in a list or under names.
Detectors: TypeAlias = Held | Sequence[Held] | Mapping[str, Held]


@dataclass
class Entrant:
    """A detector, and whether it is to be used as it is."""

    detector: BaseDriftDetector
    is_ready: bool

    @property
    def needs_labels(self) -> bool:
        return get_tags(self.detector).target_tags.required or self.judges_a_model

    @property
    def judges_a_model(self) -> bool:
        inner = self.detector.unwrap()
        return inner.judges_loss or (
            isinstance(inner, ModelDetector) and inner.estimator is not None
        )


def entrants(detectors: Detectors, *, has_reference: bool) -> dict[str, Entrant]:
    """Each detector under its name."""
    if isinstance(detectors, Mapping):
        named = {str(name): one for name, one in detectors.items()}
    else:
        named, seen = {}, Counter[str]()
        for one in detectors if isinstance(detectors, Sequence) else [detectors]:
            name = type(held_detector(one)).__name__
            seen[name] += 1
            named[name if seen[name] == 1 else f"{name} {seen[name]}"] = one
    if not named:
        raise ValueError("scan needs at least one detector.")
    found = {}
    for name, one in named.items():
        detector = held_detector(one)
        is_ready = isinstance(one, FrozenEstimator) or (not has_reference and is_fitted(detector))
        found[name] = Entrant(detector, is_ready)
    return found


def line_up(
    entrants: dict[str, Entrant],
    reference: Rows | None,
    size: int,
    *,
    calibrate: bool,
    has_labels: bool,
    earlier: Watchlist | None = None,
) -> Watchlist:
    """Fit what needs fitting. Limits for time are for windows of `size`, or the `earlier` ones."""
    watches = {}
    for name, entrant in entrants.items():
        detector = entrant.detector
        if not entrant.is_ready and reference is not None:
            rows = reference.labelled() if entrant.needs_labels else reference
            before = None if earlier is None else earlier.watches[name].detector
            if isinstance(before, TimeCalibratedDetector):
                detector = before.with_reference(rows)
            else:
                detector = fresh(detector)
                if calibrate:
                    detector = detector._in_time(size)
                detector.fit(rows)
        detector._check_ready()
        if isinstance(detector, SegmentedDetector):
            watches[name] = Watch(detector._by_labels() if has_labels else detector)
            if not detector.judges_loss:
                continue
            name, detector = f"{name}, all rows", detector.detector_
        scorer = _scorer(detector, reference) if entrant.judges_a_model else None
        watches[name] = Watch(detector) if scorer is None else ModelWatch(detector, scorer=scorer)
    columns = _column_watch(watches, reference, size, earlier)
    worst = {} if earlier is None else earlier.worst
    return Watchlist(watches, columns, worst).copy(keeps_latest=False)


def _scorer(detector: BaseDriftDetector, reference: Rows | None) -> PerformanceDetector | None:
    """The detector's own, or one for its model that is fitted on the reference's labels."""
    inner = detector.unwrap()
    scorer = inner._scorer()
    if scorer is not None or reference is None or reference.y is None:
        return scorer
    rows = detector._innermost_rows(reference.labelled())
    if len(rows) < PerformanceDetector.min_reference_size:
        return None
    settings = inner.get_params(deep=False)
    shared = ("estimator", "scoring", "alpha", "ignore_features", "categorical_features")
    scorer = PerformanceDetector(**{name: settings[name] for name in shared if name in settings})
    return scorer.set_params(random_state=settings.get("random_state")).fit(rows)


def warn_of_unused_labels(entrants: dict[str, Entrant], watchlist: Watchlist) -> None:
    """A detector that came fitted may not know its model's score on the reference."""
    for name, entrant in entrants.items():
        has_scorer = isinstance(watchlist.watches[name], ModelWatch)
        if entrant.judges_a_model and not (
            has_scorer or isinstance(entrant.detector, SegmentedDetector)
        ):
            message = (
                f"The labels are not used: {name} has no score of its model to compare with. Pass "
                "reference= with labelled rows, or add a PerformanceDetector."
            )
            warnings.warn(message, stacklevel=3)


def _column_watch(
    watches: dict[str, Watch], reference: Rows | None, size: int, earlier: Watchlist | None
) -> ColumnWatch | None:
    """On the columns of whichever detector tests the most of the table's own."""

    def reach(detector: BaseDriftDetector) -> tuple[bool, int]:
        schema = detector.unwrap().schema_
        return schema.is_named, len(schema.column_names)

    detector = max((watch.detector for watch in watches.values()), key=reach)
    if reference is None or len(reference) < detector.min_reference_size or not reach(detector)[1]:
        return None
    before = None if earlier is None else earlier.columns
    limits = None
    if before and before.schema.column_names == detector.unwrap().schema_.column_names:
        limits = before.limits
    # The smaller ones are for a short last window.
    sizes = [max(size // 12, 10), max(size // 2, 10), size]
    return ColumnWatch.learn(detector, reference, sizes, limits)
