"""One verdict on all segments of a batch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from driftsplit.result import DriftResult, FrozenMap, abridge

NEW, VANISHED = "new", "vanished"


def segment_name(by: Sequence[Hashable], segment: Hashable) -> str:
    """A segment in words, such as "region is north & plan is missing"."""
    levels = segment if isinstance(segment, tuple) and len(by) > 1 else (segment,)
    pairs = zip(by, levels, strict=False)
    words = [f"{name} is {'missing' if level is None else level}" for name, level in pairs]
    return " & ".join(words) or str(segment)


@dataclass(frozen=True, kw_only=True, repr=False)
class SegmentedResult(DriftResult):
    """A `DriftResult` whose `statistic` and `threshold` are those of the worst segment.

    Attributes
    ----------
    by : tuple
        The columns that make the segments.
    segments : mapping
        From each segment that was judged to its result. A segment is a level (None for missing),
        a bin such as "(30, 50]", or with several columns a tuple of those.
    untested_segments : mapping
        From each other segment to the reason: "new", "vanished", or why it has no own verdict.
    drifted_segments : tuple
        Those behind the alarm, worst first.
    """

    by: tuple[Hashable, ...]
    segments: Mapping[Hashable, DriftResult]
    untested_segments: Mapping[Hashable, str]
    drifted_segments: tuple[Hashable, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("segments", "untested_segments"):
            object.__setattr__(self, name, FrozenMap(getattr(self, name)))

    def _details(self) -> list[str]:
        by_reason = defaultdict(list)
        for segment, why in self.untested_segments.items():
            by_reason[why].append(segment)
        lines = [
            f"No verdict of their own: {abridge(found)} ({why})" for why, found in by_reason.items()
        ]
        return super()._details() + lines
