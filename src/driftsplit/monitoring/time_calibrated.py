"""Thresholds from how much a time-ordered reference ordinarily moves."""

from __future__ import annotations

import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.special import stdtrit
from sklearn.utils import check_scalar

from driftsplit.core.base import all_or_nothing
from driftsplit.core.calibration import agreeing_threshold, upper_limit
from driftsplit.core.lazy import in_memory
from driftsplit.core.parameters import check_share
from driftsplit.core.result import DriftResult
from driftsplit.core.rows import count_rows, take_rows
from driftsplit.core.summary import Summary
from driftsplit.monitoring.wrapper import WrappedDetector, fresh, verdict_if_any

_FOLDS = 5
_WINDOWS_PER_FOLD = 12
_SMALLEST_WINDOW = 25
_MOST_SIZES = 7
# Not a whole number, so that the sizes cannot all be whole seasons.
_SIZE_RATIO = 2.3
# An effect this small is ordinary even where the reference never moved.
_LEAST_EFFECT = 0.02


class TimeCalibratedDetector(WrappedDetector):
    """Alarm only on more movement than stretches of the reference show among themselves.

    Neighbouring rows are alike, so on time-ordered data the textbook tests alarm on every window.
    Here the reference is cut into five stretches. Windows of each are judged against the other
    four, and their effects give each column a limit for every batch size. An alarm needs the
    detector's own, and an effect beyond the limit.

    Parameters
    ----------
    detector : detector, default=TabularDetector()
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
        For each column, the limit at each size. A whole-row detector has one entry, under None.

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

    def __init__(
        self, detector: Any = None, *, window: int | None = None, alpha: float = 0.05
    ) -> None:
        self.detector = detector
        self.window = window
        self.alpha = alpha

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the reference, whose rows must be in time order."""
        check_share(self.alpha, "alpha")
        if self.window is not None:
            check_scalar(self.window, "window", Integral, min_val=1)
        sample = in_memory(X, y)
        X, y = sample.X, sample.y
        self._adopt(fresh(self.detector).fit(X, y))
        self.n_reference_ = n_rows = count_rows(X if hasattr(X, "__len__") else np.asarray(X))
        if n_rows < self.min_reference_size:
            return self
        self.sizes_ = self._sizes(n_rows // _FOLDS, sample.share)
        effects: list[list[dict[Any, float]]] = [[] for _ in self.sizes_]
        for stretch in np.array_split(np.arange(n_rows), _FOLDS):
            for found, more in zip(effects, self._held_out_effects(X, y, stretch), strict=True):
                found += more
        if min(map(len, effects)) < 2:
            raise ValueError("Too few stretches of the reference hold two classes to calibrate on.")
        names = list(dict.fromkeys(name for window in effects[0] for name in window))
        tables = [np.array([[w.get(name, 0) for name in names] for w in e]) for e in effects]
        limits = np.array([_limits(table, self.alpha) for table in tables])
        # A smaller window can only move more.
        limits = np.maximum.accumulate(limits[::-1])[::-1]
        self.limits_ = dict(zip(names, limits.T, strict=True))
        # A window of a thinned reference spans as much time as a larger batch does.
        self.sizes_ = np.round(self.sizes_ / sample.share).astype(int)
        return self

    @property
    def min_reference_size(self) -> int:  # type: ignore[override]
        smallest = max(_SMALLEST_WINDOW, self.min_batch_size)
        return max(_FOLDS * smallest, 3 * self._inner.min_reference_size)

    def with_reference(self, X: Any, y: Any = None) -> Self:
        """A copy that compares batches with other rows, and keeps these limits."""
        moved = copy.copy(self)
        moved._adopt(fresh(self.detector).fit(X, y))
        return moved

    def _sizes(self, largest: int, share: float) -> np.ndarray:
        smallest = max(_SMALLEST_WINDOW, self.min_batch_size)
        if self.window is None:
            sizes = largest / _SIZE_RATIO ** np.arange(_MOST_SIZES)
        else:
            sizes = min(self.window * share, largest) * _SIZE_RATIO ** np.arange(-1.0, 2)
        return np.unique(sizes.clip(smallest, largest).round().astype(int))

    def _held_out_effects(
        self, X: Any, y: Any, stretch: np.ndarray
    ) -> list[list[dict[Any, float]]]:
        """For each size, the effects of disjoint windows of the stretch against all other rows."""
        others = np.delete(np.arange(self.n_reference_), stretch)
        labels = take_rows(y, others)
        if self.__sklearn_tags__().target_tags.required and len(set(np.ravel(labels))) < 2:
            return [[] for _ in self.sizes_]
        detector = fresh(self.detector).fit(take_rows(X, others), labels)
        effects = []
        for size in self.sizes_:
            n_windows = min(len(stretch) // size, _WINDOWS_PER_FOLD)
            starts = stretch[0] + np.arange(n_windows) * (len(stretch) // n_windows)
            windows = [slice(start, start + size) for start in starts.tolist()]
            summaries = (detector.summarise(take_rows(X, w), take_rows(y, w)) for w in windows)
            results = (verdict_if_any(detector, summary) for summary in summaries)
            effects.append([_effects(result) for result in results if result is not None])
        return effects

    def _summarise_chunk(self, X: Any, y: Any) -> Summary:
        return self.detector_.summarise(X, y)

    def _limit(self, name: Any, n_rows: int) -> float:
        if name not in self.limits_:
            return _LEAST_EFFECT
        limit = np.interp(np.log(n_rows), np.log(self.sizes_), self.limits_[name])
        return float(limit * np.sqrt(max(self.sizes_[0] / n_rows, 1)))

    def _revise(self, result: DriftResult) -> DriftResult:
        effects = _effects(result)
        limits = {name: self._limit(name, result.n_batch) for name in effects}
        alarms = {
            name: effect > limits[name]
            and (result if name is None else result.features[name]).drift
            for name, effect in effects.items()
        }
        alarms |= {name: True for name, one in result.features.items() if one.breaks_limit}
        worst = max(effects, key=lambda name: (alarms[name], effects[name] / limits[name]))
        drift = alarms[worst]
        features = {
            name: replace(feature, drift=feature.drift and alarms.get(name, drift))
            for name, feature in result.features.items()
        }
        reason = result.reason
        if result.columnwise:
            reason = (
                f"{sum(alarms.values()) or 'None'} of {len(alarms)} columns moved more than they "
                "ordinarily do."
            )
        elif result.drift and not drift:
            reason = f"The reference itself ordinarily moves this much. {reason}"
        least = getattr(self.detector_, "min_effect", None) or 0
        return replace(
            result,
            drift=drift,
            statistic=effects[worst],
            threshold=agreeing_threshold(max(limits[worst], least), effects[worst], drift),
            effect=effects[worst],
            pvalue=None,
            features=features,
            reason=reason,
        )


def _effects(result: DriftResult) -> dict[Any, float]:
    if result.columnwise:
        return {name: feature.effect for name, feature in result.features.items()}
    return {None: result.effect}


def _limits(effects: np.ndarray, alpha: float) -> np.ndarray:
    """From effects of shape (n_windows, n_columns), limits that hold for all columns together.

    A column's scale is the mean of its largest effects. Each window is scored by its worst
    column, against scales that leave that window out, as they leave out any new batch.
    """
    n_windows, effects = len(effects), np.maximum(effects, 0)
    n_top = max(1, n_windows // 10)
    top = -np.sort(-effects, axis=0)[: n_top + 1]
    without = (top.sum(axis=0) - np.maximum(effects, top[-1])) / n_top
    scores = (effects / np.maximum(without, _LEAST_EFFECT)).max(axis=1)
    if (n_windows + 1) * alpha >= 1:
        factor = upper_limit(scores, alpha)
    else:
        # Too few windows to show the level: reach it with Student's prediction bound.
        spread = stdtrit(n_windows - 1, 1 - alpha) * np.sqrt(1 + 1 / n_windows)
        factor = scores.mean() + spread * scores.std(ddof=1)
    return max(factor, 1) * np.maximum(top[:-1].mean(axis=0), _LEAST_EFFECT)
