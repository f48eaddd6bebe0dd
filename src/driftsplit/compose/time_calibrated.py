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
from driftsplit._tables.span import Span
from driftsplit._tables.table import Table
from driftsplit._typing import ColumnLike, TableLike
from driftsplit.base import BaseDriftDetector
from driftsplit.compose import gauge
from driftsplit.compose.gauge import Gauge, column_values
from driftsplit.compose.ordinary_limits import (
    FOLDS,
    SMALLEST_WINDOW,
    Limits,
    stretches,
    window_sizes,
    windows_of,
)
from driftsplit.compose.wrapper import Held, WrappedDetector, fitted_on, verdict_if_any
from driftsplit.result import DriftResult, FeatureResult
from driftsplit.summary import RowSample, Summary, sample_positions

# The detector's own effect comes first. For a test of whole rows, it stands in the first column.
_MEASURES = ("effect", *gauge.MEASURES)
_LEAST = np.array([0.02, *map(gauge.LEAST_MOVES.__getitem__, gauge.MEASURES)])
_IS_FAULT = np.isin(_MEASURES, gauge.FAULTS)
_OUT_OF_STEP = _MEASURES.index(gauge.OUT_OF_STEP)


class TimeCalibratedDetector(WrappedDetector):
    """Alarm only on more movement than stretches of the reference show among themselves.

    Neighbouring rows are alike, so on time-ordered data the textbook tests alarm on every window.
    Here the reference is cut into five stretches. Windows of each are judged against the other
    four, which gives each column a limit for every batch size. Where the detector inside alarms
    and no limit is passed, a result has `changed` but no `drift`.

    Beside the detector's own effect, which a swinging column can take to its end, the limits are
    on a column's level, on its level given the other columns', on its order of magnitude, and on
    its shares of gaps, of new levels and of one repeated value. A result's `effect` is the worst
    of these as a multiple of its limit.

    A model's loss is never excused, and neither is a limit of your own: those alarms stand.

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
    limits_ : Limits or None
        None for a detector that judges a model's loss.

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
    >>> detector.detect(batch).changed, detector.detect(batch).drift
    (True, False)
    >>> detector.detect(batch + 2).drift
    True
    """

    gauge_: Gauge | None
    limits_: Limits | None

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
        self.limits_ = None
        if self.judges_loss or len(rows) < self.min_reference_size:
            return
        usual = self.window and self.window * rows.share
        sizes = window_sizes(len(rows), usual, max(SMALLEST_WINDOW, self.min_batch_size))
        moves: list[list[np.ndarray]] = [[] for _ in sizes]
        needs_classes = self.__sklearn_tags__().target_tags.required
        for stretch, others in stretches(len(rows)):
            if needs_classes and len(Labels(rows.take(others).y).distinct) < 2:
                continue
            judge = self.with_reference(rows.take(others))
            for found, size in zip(moves, sizes, strict=True):
                found += self._moves_by(judge, list(map(rows.take, windows_of(stretch, size))))
        if min(map(len, moves)) < 2:
            raise ValueError("Too few stretches of the reference hold two classes to calibrate on.")
        # A window of a thinned reference spans as much time as a larger batch does.
        sizes = np.round(sizes / rows.share).astype(int)
        self.limits_ = Limits.learn(
            sizes, list(map(np.array, moves)), _LEAST, _IS_FAULT, self.alpha
        )

    @property
    def min_reference_size(self) -> int:  # type: ignore[override]
        if self.judges_loss:
            return self._inner.min_reference_size
        smallest = max(SMALLEST_WINDOW, self.min_batch_size)
        return max(FOLDS * smallest, 3 * self._inner.min_reference_size)

    def _compare_with(self, rows: Rows) -> None:
        self._adopt(fitted_on(self.detector, replace(rows, is_calibrated=not self.judges_loss)))
        self.gauge_ = None
        if not self.judges_loss:
            self.gauge_ = Gauge.learn(self.unwrap().schema_, self._values(rows), rows)

    def _in_time(self, window: int) -> BaseDriftDetector:
        return self

    def _within(self, share: float) -> BaseDriftDetector:
        return self.set_params(window=self.window and max(round(self.window * share), 1))

    def _values(self, rows: Rows) -> np.ndarray:
        schema = self.unwrap().schema_
        table = Table.of(self._innermost_rows(rows).X, one_column=len(schema.names) == 1)
        return column_values(schema, schema.read(table))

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

    def _moves_by(self, judge: TimeCalibratedDetector, windows: list[Rows]) -> list[np.ndarray]:
        """The moves of windows as another fit sees them, laid out for the columns of this one."""
        place = {name: j for j, name in enumerate(judge._names)}
        columns = [place.get(name, -1) for name in self._names]
        found = []
        for window in windows:
            summary = judge._summarise_rows(window)
            result = verdict_if_any(judge.detector_, self._inner_summary(summary))
            if result is None:
                continue
            moves = np.pad(judge._moves(result, summary), ((0, 0), (0, 1)))[:, columns]
            if not result.columnwise:
                moves[0] = 0
                moves[0, 0] = result.effect
            found.append(moves)
        return found

    @property
    def _names(self) -> list[Hashable]:
        """The columns. A log of a model's answers may have none."""
        return self.unwrap().schema_.column_names or [None]

    def _summarise_rows(self, rows: Rows) -> Summary:
        summary = self.detector_.summarise(rows)
        values, cap = np.empty((0, 0)), gauge.WINDOW_ROWS
        if self.gauge_ is not None and summary.n_rows:
            chosen = rows if len(rows) <= cap else rows.take(sample_positions(len(rows), cap, 0))
            values = self._values(chosen)
        sample = RowSample(values, len(rows) * bool(len(values)), cap, 0)
        return replace(summary, value=(summary.value, sample, Span.in_time(rows)))

    def _inner_summary(self, summary: Summary) -> Summary:
        return replace(summary, value=summary.value[0])

    def _moves(self, result: DriftResult, summary: Summary) -> np.ndarray:
        """Of shape (n_measures, n_columns)."""
        moves, values = np.zeros((len(_MEASURES), len(self._names))), summary.value[1].rows
        if result.columnwise:
            found = result.features
            moves[0] = [found[name].effect if name in found else 0 for name in self._names]
        else:
            moves[0, 0] = result.effect
        if self.gauge_ is not None and values.size:
            reading = self.gauge_.read(values, self.gauge_.pace.usual_rows(summary.value[2]))
            moves[1:] = gauge.by_column(self.unwrap().schema_, reading)
        return moves

    def _test(self, summary: Summary) -> DriftResult:
        result = super()._test(summary)
        if self.judges_loss or self.limits_ is None:
            return result
        moves, limits = self._moves(result, summary), self.limits_.at(result.n_batch)
        ratios, names = moves / limits, self._names
        has_changed = np.full(len(names), result.drift)
        if result.columnwise:
            changed = set(result.drifted_features)
            has_changed = np.array([name in changed for name in names])
        _blame_one_for_being_out_of_step(ratios, has_changed)
        is_unusual = (ratios > 1) & has_changed
        features = self._features(result, ratios, is_unusual)
        drift = bool(is_unusual.any()) or any(one.breaks_limit for one in features.values())
        # A column that the detector finds unchanged cannot alarm, however still it used to be.
        judged = np.where(has_changed, ratios, np.minimum(ratios, 1 - is_unusual.any()))
        worst = np.unravel_index(judged.argmax(), judged.shape)
        statistic = float(moves[worst])
        return replace(
            result,
            drift=drift,
            usual_change=result.drift and not drift,
            statistic=statistic,
            threshold=agreeing_threshold(float(limits[worst]), statistic, drift),
            effect=float(judged[worst]),
            pvalue=None,
            features=features,
            reason=_reason(result, features, drift),
        )

    def _features(
        self, result: DriftResult, ratios: np.ndarray, is_unusual: np.ndarray
    ) -> dict[Hashable, FeatureResult]:
        features = dict(result.features)
        first = 0 if result.columnwise else 1
        for j, name in enumerate(self._names):
            own = features.get(name)
            if own is None:
                continue
            is_named = bool(is_unusual[first:, j].any())
            if result.columnwise or is_named:
                worst = first + int(ratios[first:, j].argmax())
                test = _MEASURES[worst] if worst and is_named else own.test
                # A fault says more than the level that it takes along.
                if is_unusual[_IS_FAULT, j].any():
                    test = gauge.fault_name(ratios[_IS_FAULT, j])
                own = replace(own, effect=float(ratios[first:, j].max()), test=test)
            by_rows = not result.columnwise and own.drift and bool(is_unusual[0, 0])
            drift = is_named or by_rows or own.breaks_limit
            features[name] = replace(own, drift=drift, usual_change=own.drift and not drift)
        return features


def _blame_one_for_being_out_of_step(ratios: np.ndarray, has_changed: np.ndarray) -> None:
    """A column that moves puts all its partners out of step with it, through no fault of theirs."""
    in_step = ratios[_OUT_OF_STEP].copy()
    is_unusual = (np.delete(ratios, [0, _OUT_OF_STEP], axis=0) > 1).any(axis=0) & has_changed
    ratios[_OUT_OF_STEP] = 0
    if not is_unusual.any():
        ratios[_OUT_OF_STEP, in_step.argmax()] = in_step.max()


def _reason(result: DriftResult, features: dict[Hashable, FeatureResult], drift: bool) -> str:
    if not result.drift:
        return result.reason
    if not result.columnwise:
        return result.reason if drift else f"The reference itself moves this much. {result.reason}"
    n_unusual = sum(one.drift for one in features.values())
    n_usual = sum(one.usual_change for one in features.values())
    if not drift:
        return f"{n_usual} of {len(features)} columns changed, as they do within the reference."
    reason = f"{n_unusual} of {len(features)} columns changed unusually"
    return f"{reason}, and {n_usual} no more than usual." if n_usual else f"{reason}."
