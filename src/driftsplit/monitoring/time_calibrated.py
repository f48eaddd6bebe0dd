"""Thresholds from how much a time-ordered reference ordinarily moves."""

from __future__ import annotations

import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import check_scalar

from driftsplit.core.base import all_or_nothing
from driftsplit.core.calibration import agreeing_threshold
from driftsplit.core.lazy import in_memory
from driftsplit.core.parameters import check_share
from driftsplit.core.result import DriftResult
from driftsplit.core.rows import count_rows, take_rows
from driftsplit.core.summary import Summary
from driftsplit.monitoring.limits import LEAST_EFFECT, ordinary_limits
from driftsplit.monitoring.strays import Strays
from driftsplit.monitoring.wrapper import WrappedDetector, fresh, verdict_if_any

_FOLDS = 5
_WINDOWS_PER_FOLD = 12
_SMALLEST_WINDOW = 25
_MOST_SIZES = 7
# Not a whole number, so that the sizes cannot all be whole seasons.
_SIZE_RATIO = 2.3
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
        self._compare_with(X, y)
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
        is_share = np.array([kind != "effect" for _, kind in names])
        limits = np.array([ordinary_limits(table, is_share, self.alpha) for table in tables])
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

    def _compare_with(self, X: Any, y: Any) -> None:
        self._adopt(fresh(self.detector).fit(X, y))
        schema = getattr(self.detector_, "schema_", None)
        self.strays_ = None if schema is None else Strays.learn(schema, X)

    def with_reference(self, X: Any, y: Any = None) -> Self:
        """A copy that compares batches with other rows, and keeps these limits."""
        moved = copy.copy(self)
        moved._compare_with(X, y)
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
        judge = self.with_reference(take_rows(X, others), labels)
        effects = []
        for size in self.sizes_:
            n_windows = min(len(stretch) // size, _WINDOWS_PER_FOLD)
            starts = stretch[0] + np.arange(n_windows) * (len(stretch) // n_windows)
            windows = [slice(start, start + size) for start in starts.tolist()]
            found = []
            for rows in windows:
                summary = judge._summarise_chunk(take_rows(X, rows), take_rows(y, rows))
                result = verdict_if_any(judge.detector_, _inner_summary(summary))
                if result is not None:
                    found.append(judge._effects(result, summary, clear_only=False))
            effects.append(found)
        return effects

    def _summarise_chunk(self, X: Any, y: Any) -> Summary:
        summary = self.detector_.summarise(X, y)
        tally = self.strays_.tally(X) if self.strays_ and summary.n_rows else 0
        return replace(summary, value=(summary.value, tally))

    def _effects(
        self, result: DriftResult, summary: Summary, *, clear_only: bool
    ) -> dict[Any, float]:
        parts = result.features if result.columnwise else {None: result}
        effects = {(name, "effect"): part.effect for name, part in parts.items()}
        if self.strays_ is None:
            return effects
        strays = self.strays_.changes(summary.value[1], summary.n_rows, clear_only=clear_only)
        return effects | {key: share for key, share in strays.items() if key[0] in result.features}

    def _limit(self, key: tuple[Any, str], n_rows: int) -> float:
        if key not in self.limits_:
            return LEAST_EFFECT
        limit = np.interp(np.log(n_rows), np.log(self.sizes_), self.limits_[key])
        return float(limit * np.sqrt(max(self.sizes_[0] / n_rows, 1)))

    def _test(self, summary: Summary) -> DriftResult:
        result = self.detector_.detect(_inner_summary(summary))
        effects = self._effects(result, summary, clear_only=True)
        limits = {key: self._limit(key, result.n_batch) for key in effects}

        def alarms(key: tuple[Any, str]) -> bool:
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
        least = (worst[1] == "effect" and getattr(self.detector_, "min_effect", None)) or 0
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

    def _is_blind(self, name: Any, result: DriftResult) -> bool:
        """Whether, at the usual batch size, no effect of this column could pass its limit."""
        key = (name if result.columnwise else None, "effect")
        return self._limit(key, max(result.n_batch, self.window or 0)) >= self.largest_effect


def _inner_summary(summary: Summary) -> Summary:
    return replace(summary, value=summary.value[0])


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
