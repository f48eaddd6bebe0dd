"""Thresholds from how much a time-ordered reference ordinarily moves."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from dataclasses import replace
from numbers import Integral
from typing import Self

import numpy as np
from sklearn.utils import check_scalar

from driftsplit._stats.calibration import agreeing_threshold
from driftsplit._tables.labels import Labels
from driftsplit._tables.partitions import reference_rows
from driftsplit._tables.rows import Rows
from driftsplit._typing import ColumnLike, TableLike
from driftsplit.compose.feed_faults import FeedFaults
from driftsplit.compose.ordinary_limits import LEAST_EFFECT, ordinary_limits
from driftsplit.compose.wrapper import Held, WrappedDetector, fitted_on, verdict_if_any
from driftsplit.result import DriftResult
from driftsplit.summary import Summary

_FOLDS = 5
_WINDOWS_PER_FOLD = 12
_SMALLEST_WINDOW = 25
_MOST_SIZES = 7
# Not a whole number, so that the sizes cannot all be whole seasons.
_SIZE_RATIO = 2.3
_Effects = dict[tuple[Hashable, str], float]
_RESTLESS = "moves too much in the reference for its test to alarm"


class TimeCalibratedDetector(WrappedDetector):
    """Alarm only on more movement than stretches of the reference show among themselves.

    Neighbouring rows are alike, so on time-ordered data the textbook tests alarm on every window.
    Here the reference is cut into five stretches. Windows of each are judged against the other
    four, and their effects give each column a limit for every batch size. An alarm needs the
    detector's own, and an effect beyond the limit. A column's shares of gaps, of values far out of
    range and of one repeated value have limits of their own, so that its ordinary swings do not
    hide them.

    Parameters
    ----------
    detector : detector, default=TabularDetector()
        One in a `FrozenEstimator` is used as it is, and the rows given to `fit` only show how much
        ordinary windows differ from its own reference.
    window : int, optional
        The usual number of rows in a batch. It makes `fit` quicker and the limits sharper.
    alpha : float, default=0.05
        The share of ordinary windows that may alarm.

    Attributes
    ----------
    detector_ : detector
        Fitted on the whole reference.
    sizes_ : ndarray of shape (n_sizes,)
    limits_ : dict
        For each column and measure, such as ``("age", "missing")``, the limit at each size. The
        detector's own measure is "effect", which for whole rows has the column None.

    Examples
    --------
    >>> import numpy as np
    >>> from driftsplit import KSDetector, TimeCalibratedDetector
    >>> noise = np.random.default_rng(0).normal(size=(10_200, 1))
    >>> X = noise + np.sin(np.arange(10_200) * 2 * np.pi / 1000)[:, None]
    >>> reference, batch = X[:10_000], X[10_000:]
    >>> KSDetector().fit(reference).detect(batch).drift
    True
    >>> detector = TimeCalibratedDetector(KSDetector()).fit(reference)
    >>> detector.detect(batch).drift, detector.detect(batch + 2).drift
    (False, True)
    """

    faults_: FeedFaults | None

    def __init__(
        self, detector: Held = None, *, window: int | None = None, alpha: float = 0.05
    ) -> None:
        self.detector = detector
        self.window = window
        self.alpha = alpha

    def _fit_rows(self, rows: Rows) -> None:
        """Learn the reference, whose rows must be in time order."""
        if self.window is not None:
            check_scalar(self.window, "window", Integral, min_val=1)
        self._compare_with(rows)
        self.n_reference_ = len(rows)
        if len(rows) < self.min_reference_size:
            return
        self.sizes_ = self._sizes(len(rows) // _FOLDS, rows.share)
        effects: list[list[_Effects]] = [[] for _ in self.sizes_]
        for stretch in np.array_split(np.arange(len(rows)), _FOLDS):
            for found, more in zip(effects, self._held_out_effects(rows, stretch), strict=True):
                found += more
        if min(map(len, effects)) < 2:
            raise ValueError("Too few stretches of the reference hold two classes to calibrate on.")
        names = list(dict.fromkeys(name for window in effects[0] for name in window))
        tables = [np.array([[w.get(name, 0) for name in names] for w in e]) for e in effects]
        is_share = np.array([kind != "effect" for _, kind in names])
        limits = np.array([ordinary_limits(table, is_share, self.alpha) for table in tables])
        # A smaller window can only move more.
        limits = np.maximum.accumulate(limits[::-1])[::-1]
        self.limits_ = dict(zip(names, limits.T, strict=True))
        # A window of a thinned reference spans as much time as a larger batch does.
        self.sizes_ = np.round(self.sizes_ / rows.share).astype(int)

    @property
    def min_reference_size(self) -> int:  # type: ignore[override]
        smallest = max(_SMALLEST_WINDOW, self.min_batch_size)
        return max(_FOLDS * smallest, 3 * self._inner.min_reference_size)

    def _compare_with(self, rows: Rows) -> None:
        self._adopt(fitted_on(self.detector, replace(rows, is_calibrated=True)))
        self.faults_ = FeedFaults.learn(self.unwrap().schema_, self._innermost_rows(rows).X)

    def with_reference(self, X: TableLike | Rows, y: ColumnLike | None = None) -> Self:
        """Make a copy that compares batches with other rows, and keeps these limits.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,) or column name, optional

        Returns
        -------
        TimeCalibratedDetector
        """
        moved = copy.copy(self)
        moved._compare_with(reference_rows(X, y=y))
        return moved

    def _sizes(self, largest: int, share: float) -> np.ndarray:
        smallest = max(_SMALLEST_WINDOW, self.min_batch_size)
        if self.window is None:
            sizes = largest / _SIZE_RATIO ** np.arange(_MOST_SIZES)
        else:
            sizes = min(self.window * share, largest) * _SIZE_RATIO ** np.arange(-1.0, 2)
        return np.unique(sizes.clip(smallest, largest).round().astype(int))

    def _held_out_effects(self, rows: Rows, stretch: np.ndarray) -> list[list[_Effects]]:
        """For each size, the effects of disjoint windows of the stretch against all other rows."""
        others = rows.take(np.delete(np.arange(len(rows)), stretch))
        if self.__sklearn_tags__().target_tags.required and len(Labels(others.y).distinct) < 2:
            return [[] for _ in self.sizes_]
        judge = self.with_reference(others)
        effects = []
        for size in self.sizes_:
            n_windows = min(len(stretch) // size, _WINDOWS_PER_FOLD)
            starts = stretch[0] + np.arange(n_windows) * (len(stretch) // n_windows)
            found = []
            for start in starts.tolist():
                summary = judge._summarise_rows(rows.take(slice(start, start + size)))
                result = verdict_if_any(judge.detector_, self._inner_summary(summary))
                if result is not None:
                    found.append(judge._effects(result, summary, clear_only=False))
            effects.append(found)
        return effects

    def _summarise_rows(self, rows: Rows) -> Summary:
        summary = self.detector_.summarise(rows)
        tally = None
        if self.faults_ is not None and summary.n_rows:
            tally = self.faults_.tally(self._innermost_rows(rows).X)
        return replace(summary, value=(summary.value, tally or 0))

    def _inner_summary(self, summary: Summary) -> Summary:
        return replace(summary, value=summary.value[0])

    def _effects(self, result: DriftResult, summary: Summary, *, clear_only: bool) -> _Effects:
        effects: _Effects = {(None, "effect"): result.effect}
        if result.columnwise:
            effects = {(name, "effect"): part.effect for name, part in result.features.items()}
        if self.faults_ is None:
            return effects
        faults = self.faults_.changes(summary.value[1], summary.n_rows, clear_only=clear_only)
        return effects | {key: share for key, share in faults.items() if key[0] in result.features}

    def _limit(self, key: tuple[Hashable, str], n_rows: int) -> float:
        if key not in self.limits_:
            return LEAST_EFFECT
        limit = np.interp(np.log(n_rows), np.log(self.sizes_), self.limits_[key])
        return float(limit * np.sqrt(max(self.sizes_[0] / n_rows, 1)))

    def _test(self, summary: Summary) -> DriftResult:
        result = super()._test(summary)
        effects = self._effects(result, summary, clear_only=True)
        limits = {key: self._limit(key, result.n_batch) for key in effects}

        def alarms(key: tuple[Hashable, str]) -> bool:
            own = result.features[key[0]] if result.columnwise else result
            return own.drift and effects[key] > limits[key]

        found = {key for key in effects if alarms(key)}
        found |= {(name, "effect") for name, one in result.features.items() if one.breaks_limit}
        worst = max(effects, key=lambda key: (key in found, effects[key] / limits[key]))
        named = {name for name, _ in found}
        features = {
            name: replace(feature, drift=name in named or (feature.drift and None in named))
            for name, feature in result.features.items()
        }
        blind = [name for name in features if name not in named and self._is_blind(name, result)]
        least = (self.unwrap().min_effect or 0) if worst[1] == "effect" else 0
        return replace(
            result,
            drift=bool(found),
            statistic=effects[worst],
            threshold=agreeing_threshold(max(limits[worst], least), effects[worst], bool(found)),
            effect=effects[worst],
            pvalue=None,
            features=features,
            skipped={**result.skipped, **dict.fromkeys(blind, _RESTLESS)},
            reason=_reason(result, len(named), len(blind)),
        )

    def _is_blind(self, name: Hashable, result: DriftResult) -> bool:
        """Whether, at the usual batch size, no effect of this column could pass its limit."""
        key = (name if result.columnwise else None, "effect")
        return self._limit(key, max(result.n_batch, self.window or 0)) >= self.largest_effect


def _reason(result: DriftResult, n_named: int, n_blind: int) -> str:
    reason = result.reason
    if result.columnwise:
        n_columns = len(result.features)
        reason = f"{n_named or 'None'} of {n_columns} columns moved more than they ordinarily do."
    elif result.drift and not n_named:
        reason = f"The reference itself ordinarily moves this much. {reason}"
    if n_blind:
        reason += f" For {n_blind}, the reference moves too much for the test to alarm."
    return reason
