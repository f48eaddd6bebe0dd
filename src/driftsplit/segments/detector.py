"""Any detector, for each segment of a table."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from sklearn.frozen import FrozenEstimator

from driftsplit._parameters import check_share
from driftsplit._stats.calibration import agreeing_threshold
from driftsplit._tables.grouping import add_by_key
from driftsplit._tables.partitions import SAMPLE_ROWS, partition
from driftsplit._tables.rows import Rows
from driftsplit._tables.schema import Schema
from driftsplit._typing import ColumnLike, TableLike
from driftsplit.base import BaseDriftDetector
from driftsplit.compose.wrapper import Held, WrappedDetector, at_level, fresh, verdict_if_any
from driftsplit.result import DriftResult, FeatureResult, NoVerdictError, abridge
from driftsplit.segments.result import NEW, VANISHED, SegmentedResult, segment_name
from driftsplit.segments.segmenter import MOST_SEGMENTS, SegmentBy, Segmenter
from driftsplit.summary import NO_ROWS, Summary

# The part of alpha for new and vanished segments, and for the whole table in a scan.
_WHOLE_SHARE = 0.2
# A segment with fewer rows than this in a sample of the reference gets a sample of its own.
_STARVED_ROWS = 5000
# A segment's absence is no alarm unless the batch should have had this many of its rows.
_LEAST_MISSED_ROWS = 30
_NEW_SEGMENTS_NAMED = 50


@dataclass(frozen=True, eq=False)
class BySegment:
    """The summaries of the fitted segments, of the other known ones, and of the new ones."""

    known: dict[Hashable, Summary]
    rest: Summary
    new: Summary
    counts: Counter[Hashable]

    def __add__(self, other: BySegment) -> BySegment:
        known = add_by_key([self.known, other.known])
        return BySegment(
            known, self.rest + other.rest, self.new + other.new, self.counts + other.counts
        )


class SegmentedDetector(WrappedDetector):
    """Run a detector on each segment, with one verdict that holds `alpha` over all of them.

    A change in a small segment is lost in the whole table. Here each segment is compared with its
    own reference rows, and rows are split before any are sampled. New segments are judged
    together against the whole reference. One that vanishes alarms, unless a model's loss is what
    is judged. Those with too few reference rows or classes are judged together, and named
    in `untested_segments`.

    Parameters
    ----------
    detector : detector, default=TabularDetector()
        A copy is fitted for each segment. A fitted model in it is shared by all of them.
    by : column, list of columns or dict, optional
        Each level, or combination of levels, is a segment, up to 200. A numeric column with over
        100 values, or over 10 if they have fractions, is cut into quartiles. A dict maps a column
        to a number of bins, to their inner edges, or to None.
    alpha : float, optional
        The chance of a false alarm in any segment. By default the detector's own.

    Attributes
    ----------
    detector_ : detector
        Fitted on the whole reference.
    detectors_ : dict
        For each segment that could be fitted.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from driftsplit import SegmentedDetector
    >>> rng = np.random.default_rng(0)
    >>> shops = rng.choice(["web", "app", "kiosk"], 8000, p=[0.6, 0.37, 0.03])
    >>> frame = pd.DataFrame({"shop": shops, "basket": rng.normal(size=8000)})
    >>> detector = SegmentedDetector(by="shop").fit(frame[:4000])
    >>> frame.loc[frame["shop"] == "kiosk", "basket"] += 1
    >>> detector.detect(frame[4000:]).drifted_segments
    ('kiosk',)
    """

    alpha: float | None  # type: ignore[assignment]

    def __init__(
        self, detector: Held = None, *, by: SegmentBy = None, alpha: float | None = None
    ) -> None:
        self.detector = detector
        self.by = by
        self.alpha = alpha

    def fit(
        self,
        X: TableLike | Rows,
        y: ColumnLike | None = None,
        *,
        groups: ColumnLike | None = None,
    ) -> Self:
        """Learn each segment's reference. A failure leaves the detector as it was.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            A large one that comes in parts is read again for its small segments, unless it is
            an iterator.
        y, groups : array-like of shape (n_rows,) or column name, optional
            See `BaseDriftDetector.fit`.

        Returns
        -------
        self
        """
        parts = partition(X, y=y, groups=groups)
        rows, scarce = parts.sample(SAMPLE_ROWS, 0), None
        if rows.share < 1 and parts.is_repeatable:
            segmenter = Segmenter.learn(self.by, rows)
            plenty = [key for key, found in segmenter(rows).items() if len(found) >= _STARVED_ROWS]
            others = parts.map(partial(_other_segments, segmenter, set(plenty)))
            if others.summarise(len)[None]:
                scarce = others.sample(SAMPLE_ROWS, 0)
        return self._fit_whole(replace(rows, scarce=scarce))

    @property
    def _level(self) -> float:
        return self.alpha_ if self.alpha is None else self.alpha

    def _check_alpha(self) -> None:
        if self.alpha is not None:
            check_share(self.alpha, "alpha")

    def _fit_rows(self, rows: Rows) -> None:
        if isinstance(self.detector, FrozenEstimator):
            raise ValueError("Each segment needs a fit of its own, so do not freeze the detector.")
        blank = fresh(self.detector)
        self.alpha_ = blank.get_params(deep=False).get("alpha") or blank.unwrap().alpha
        self._adopt(at_level(fresh(blank), _WHOLE_SHARE * self._level).fit(rows))
        self.segmenter_ = Segmenter.learn(self.by, rows)
        places = self.segmenter_(rows)
        self._check_count(len(places))
        found = {key: rows.take(own) for key, own in places.items()}
        self.shares_ = {key: len(own) / len(rows) for key, own in places.items()}
        if rows.scarce is not None:
            found |= {
                key: rows.scarce.take(own) for key, own in self.segmenter_(rows.scarce).items()
            }
            self._check_count(len(found))
        self.detectors_: dict[Hashable, BaseDriftDetector] = {}
        self.unfitted_: dict[Hashable, str] = {}
        is_held_out = self.unwrap()._is_reference_new_to_model()
        rows, level = (
            replace(rows, is_held_out=is_held_out, scarce=None),
            self._segment_level(len(found)),
        )
        for key, own in found.items():
            own = replace(own, is_held_out=is_held_out, scarce=None)
            fitted = self._fitted(own, self.shares_.get(key, 0.0), level)
            if isinstance(fitted, str):
                self.unfitted_[key] = fitted
            else:
                self.detectors_[key] = fitted
        rest = _joined([places[key] for key in self.unfitted_ if key in places])
        fitted = self._fitted(rows.take(rest), len(rest) / len(rows), level)
        self.rest_ = None if isinstance(fitted, str) else fitted
        if self.rest_ is None and self.judges_loss and len(rest) >= self.min_reference_size:
            # They have one class, and so were hardly harder than the others.
            self.rest_ = self.detector_

    def _check_count(self, n_segments: int) -> None:
        if n_segments > MOST_SEGMENTS:
            raise ValueError(
                f"by makes {n_segments:,} segments, and the limit is {MOST_SEGMENTS}. Use fewer "
                "columns, or bins."
            )

    def _fitted(self, rows: Rows, share: float, level: float) -> BaseDriftDetector | str:
        """A detector of these rows, or why there can be none."""
        detector = at_level(fresh(self.detector), level)
        if len(rows) < detector.min_reference_size:
            return "too few rows in the reference"
        try:
            return detector._within(share).fit(rows)
        except ValueError as error:  # The whole reference was sound, so these rows lack a class.
            return str(error)

    def _segment_level(self, n_segments: int) -> float:
        return (1 - _WHOLE_SHARE) * self._level / n_segments

    @property
    def min_reference_size(self) -> int:  # type: ignore[override]
        return self._inner.min_reference_size

    def _in_time(self, window: int) -> BaseDriftDetector:
        return copy.copy(self).set_params(detector=self._inner._in_time(window))

    def _by_labels(self) -> Self:
        """A copy in which labels, where there are any, decide each segment's verdict."""

        def scorer(detector: BaseDriftDetector) -> BaseDriftDetector:
            found = detector._scorer()
            return detector if found is None else found._for_windows()

        judge = copy.copy(self)
        judge.detector_ = scorer(self.detector_)
        judge.rest_ = None if self.rest_ is None else scorer(self.rest_)
        judge.detectors_ = {key: scorer(one) for key, one in self.detectors_.items()}
        return judge

    def _summarise_rows(self, rows: Rows) -> Summary:
        if not len(rows):
            return NO_ROWS
        # Reading no more than a row is enough to refuse a table of the wrong columns.
        self.detector_.summarise(rows.take(slice(1)))
        known, rest, new, counts = {}, [], [], Counter[Hashable]()
        for key, places in self.segmenter_(rows).items():
            if key in self.detectors_:
                known[key] = self.detectors_[key].summarise(rows.take(places))
            elif key in self.unfitted_:
                rest.append(places)
            else:
                new.append(places)
                if len(new) > _NEW_SEGMENTS_NAMED:
                    continue
            counts[key] = len(places)
        pooled = [
            detector.summarise(rows.take(_joined(places))) if places and detector else NO_ROWS
            for detector, places in ((self.rest_, rest), (self.detector_, new))
        ]
        value = BySegment(known, pooled[0], pooled[1], counts)
        return Summary(value, len(rows), fit_id=self.fit_id_)

    def _test(self, summary: Summary) -> SegmentedResult:
        found: BySegment = summary.value
        level = self._segment_level(len(self.detectors_) + len(self.unfitted_))
        results, untested = (
            {},
            {key: why for key, why in self.unfitted_.items() if found.counts[key]},
        )
        for key, detector in self.detectors_.items():
            own = found.known.get(key, NO_ROWS)
            result = verdict_if_any(at_level(detector, level), own)
            if result is not None:
                results[key] = result
            elif own.n_rows >= detector.min_batch_size:
                untested[key] = detector._why_no_verdict
            else:
                untested[key] = "too few rows" if own.n_rows else VANISHED
        new = [
            key for key in found.counts if key not in self.detectors_ and key not in self.unfitted_
        ]
        untested |= dict.fromkeys(new, NEW)
        strangers = verdict_if_any(at_level(self.detector_, _WHOLE_SHARE * self._level), found.new)
        rest = (
            None if self.rest_ is None else verdict_if_any(at_level(self.rest_, level), found.rest)
        )
        judged = [one for one in (*results.values(), rest, strangers) if one is not None]
        if not judged:
            raise NoVerdictError(f"No segment can be judged: {abridge([*untested.items()], 3)}.")
        drifted = [
            key for key in sorted(results, key=lambda key: -results[key].effect) if results[key]
        ]
        drifted += [key for key in self.unfitted_ if key in untested] if rest else []
        drifted += new if strangers else []
        drifted += self._missed(untested, summary.n_rows)
        result = _combined(
            results, untested, drifted, judged, len(self.shares_), self.segmenter_.names
        )
        return replace(result, unseen_levels=_new_to_all(self.unwrap().schema_, judged))

    def _missed(self, untested: dict[Hashable, str], n_rows: int) -> list[Hashable]:
        """The vanished segments that alarm."""
        if self.judges_loss:
            return []
        least = _LEAST_MISSED_ROWS * self.unwrap()._design_effect(n_rows)
        gone = [key for key, why in untested.items() if why == VANISHED]
        return [key for key in gone if self.shares_.get(key, 0) * n_rows >= least]

    def _completed(self, result: DriftResult, summary: Summary) -> DriftResult:
        result = replace(result, n_reference=self.n_reference_, n_batch=summary.n_rows)
        return super()._completed(result, summary)

    def _inner_summary(self, summary: Summary) -> Summary:
        raise TypeError("Explain one segment: detector.detectors_[segment].explain(its_rows).")


def _other_segments(segmenter: Segmenter, keys: Collection[Hashable], rows: Rows) -> Rows:
    return rows.take(_joined([found for key, found in segmenter(rows).items() if key not in keys]))


def _joined(places: list[np.ndarray]) -> np.ndarray:
    return np.sort(np.concatenate([np.empty(0, int), *places]))


def _new_to_all(schema: Schema, results: list[DriftResult]) -> dict[Hashable, dict[str, int]]:
    """The segments' unseen levels, but for those that another part of the reference has."""
    found = {}
    for column in schema.categorical:
        counts = Counter[str]()
        for result in results:
            counts.update(result.unseen_levels.get(column.name, {}))
        pairs = zip(counts.items(), column.codes_of([*counts]), strict=True)
        if unseen := dict(pair for pair, code in pairs if code == column.unseen_code):
            found[column.name] = unseen
    return found


def _combined(
    results: dict[Hashable, DriftResult],
    untested: dict[Hashable, str],
    drifted: list[Hashable],
    judged: list[DriftResult],
    n_segments: int,
    by: list[Hashable],
) -> SegmentedResult:
    ranked = sorted(judged, key=lambda one: (one.drift, one.statistic - one.threshold, one.effect))
    worst = results[drifted[0]] if drifted and drifted[0] in results else ranked[-1]
    features: dict[Hashable, FeatureResult] = {}
    for result in (*ranked, worst):
        for name, feature in result.features.items():
            if feature.drift or name not in features or not features[name].drift:
                features[name] = feature
    reason = f"None of {len(results)} segments drifted."
    if drifted:
        marks = {key: f" ({why})" for key, why in untested.items() if why in (NEW, VANISHED)}
        named = [segment_name(by, key) + marks.get(key, "") for key in drifted]
        reason = f"Where {abridge(named, 5)}."
        reason += f" In the worst: {worst.reason}" if worst.drift else ""
    pvalues = [one.pvalue for one in judged if one.pvalue is not None]
    return SegmentedResult(
        drift=bool(drifted),
        usual_change=not drifted and any(one.usual_change for one in judged),
        statistic=worst.statistic,
        threshold=agreeing_threshold(worst.threshold, worst.statistic, bool(drifted)),
        effect=worst.effect,
        pvalue=min(min(pvalues) * n_segments, 1) if pvalues else None,
        features=features,
        skipped={n: why for one in judged for n, why in one.skipped.items() if n not in features},
        reason=reason,
        columnwise=worst.columnwise,
        detector=worst.detector,
        by=tuple(by),
        segments=results,
        untested_segments=untested,
        drifted_segments=tuple(drifted),
    )
