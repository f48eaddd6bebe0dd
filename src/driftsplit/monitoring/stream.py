"""Rows as they come."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_pandas_series
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from driftsplit.core.base import all_or_nothing, check_choice
from driftsplit.core.columns import parse_numbers
from driftsplit.core.labels import known_positions
from driftsplit.core.lazy import chunks, in_memory, is_lazy
from driftsplit.core.model import deployed_model, predicted_classes
from driftsplit.core.result import DriftResult, make_frame
from driftsplit.core.summary import NO_ROWS, Summary
from driftsplit.core.table import Table, check_label_count, count_rows, take_rows
from driftsplit.core.teacher import Target
from driftsplit.detectors.quant_tree import QuantTreeDetector
from driftsplit.detectors.student_teacher import StudentTeacherDetector
from driftsplit.monitoring.ewma import LONGEST_RUN, BinWatch
from driftsplit.monitoring.signals import SignalWatch, build_method, method_spec
from driftsplit.monitoring.wrapper import fresh, verdict_if_any

_STEPS_PER_WINDOW = 4
# A change near the detection limit comes and goes. This many quiet windows end it.
_QUIET_WINDOWS = 5


@dataclass(frozen=True)
class StreamAlarm:
    """An alarm, raised when the stream had seen `row` rows."""

    row: int
    result: DriftResult


class DriftStream(BaseEstimator):
    """Watch rows as they come, with false alarms set as a mean run length.

    The latest `window` rows are judged four times a window, at a level that keeps the mean
    distance between false alarms above `run_length`. After an alarm the stream stays silent
    until five windows in a row have been quiet, or another column
    clearly changes, so one change is one alarm.

    With ``method="QT-EWMA"``, every row updates a moving average of `QuantTreeDetector`'s bins,
    whose threshold is simulated to give `run_length`, up to 200,000. With any other `method`,
    one number a row goes to a detector of river's.

    Parameters
    ----------
    detector : detector, optional
        By default `TabularDetector`. Its own `alpha` is replaced. If neighbouring rows are
        alike, wrap it in `TimeCalibratedDetector`.
    run_length : int, default=10_000
        The least mean number of rows between false alarms.
    window : int, default=200
        A longer window sees smaller changes, later.
    method : name or river detector, optional
        "QT-EWMA"; or "ADWIN", "DDM", "EDDM", "KSWIN" or "PageHinkley" (river extra).
    signal : {"error", "disagreement", "proxy"}, default="error"
        What river watches: the errors of `estimator` on rows that come with labels; the
        disagreement in a `StudentTeacherDetector`; or numbers of your own, passed as `X`.
        Rows with no label or value are passed over.
    estimator : estimator, optional
        The deployed model, for the error and as the teacher.

    Attributes
    ----------
    n_rows_ : int
        Rows seen since `fit`.
    alarms_ : list of StreamAlarm
    in_drift_ : bool
        Whether the change behind the last alarm still lasts. With river it is always False,
        since the signal's new level becomes the norm.

    Examples
    --------
    >>> from driftsplit import DriftStream, KSDetector
    >>> from driftsplit.datasets import make_stream
    >>> X, y, is_drifted = make_stream("real", n_rows=6000, start=0.5, random_state=0)
    >>> stream = DriftStream(KSDetector()).fit(X[:2000])
    >>> [alarm.row for row in X[2000:] for alarm in stream.update(row)]
    [1100]
    """

    detector_: Any

    def __init__(
        self,
        detector: Any = None,
        *,
        run_length: int = 10_000,
        window: int = 200,
        method: Any = None,
        signal: str = "error",
        estimator: Any = None,
    ) -> None:
        self.detector = detector
        self.run_length = run_length
        self.window = window
        self.method = method
        self.signal = signal
        self.estimator = estimator

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the reference, and start the stream anew."""
        check_scalar(self.window, "window", Integral, min_val=20)
        check_scalar(self.run_length, "run_length", Integral, min_val=self.window)
        sample = in_memory(X, y)
        X, y = sample.X, sample.y
        self.step_ = self.window // _STEPS_PER_WINDOW
        level = self.step_ / self.run_length
        self.n_rows_, self.in_drift_, self.n_quiet_ = 0, False, 0
        self.alarms_: list[StreamAlarm] = []
        self.known_: list[Any] = []
        self.blocks_: list[Summary] = []
        self.filling_ = NO_ROWS
        self.watch_: SignalWatch | BinWatch | None = None
        if self.method in (None, "QT-EWMA") and self.estimator is not None:
            raise ValueError("estimator is for a river method. Give it to the detector instead.")
        if self.method == "QT-EWMA":
            check_scalar(self.run_length, "run_length", Integral, max_val=LONGEST_RUN)
            self._fit_own_detector(QuantTreeDetector(random_state=0), X, y)
            self.watch_ = BinWatch.start(self.detector_, self.run_length)
            return self
        if self.method is None:
            self.detector_ = _at_level(fresh(self.detector), level).fit(X, y)
            self.detector_.summarise(iter(()))  # Refuses a reference that is too small.
            return self
        check_choice(self.signal, "signal", ("error", "disagreement", "proxy"))
        spec = method_spec(self.method)
        build_method(*spec)
        self.watch_ = SignalWatch(*spec, self.window, self.step_, level, self.signal == "error")
        self.watch_.values = self._fit_signal(X, y).tolist()
        return self

    def _fit_own_detector(self, default: Any, X: Any, y: Any) -> None:
        """Fit the one kind of detector that the method or signal works with."""
        self.detector_ = fresh(default if self.detector is None else self.detector)
        if not isinstance(self.detector_, type(default)):
            raise ValueError(f"This method or signal needs a {type(default).__name__}.")
        self.detector_.fit(X, y).summarise(iter(()))

    def _fit_signal(self, X: Any, y: Any) -> np.ndarray:
        """Prepare the signal, and return its values on the reference."""
        if self.signal == "proxy":
            values = self._signal(X, y)
            return values[~np.isnan(values)]
        if self.signal == "disagreement":
            default = StudentTeacherDetector(estimator=self.estimator, random_state=0)
            self._fit_own_detector(default, X, y)
            return self.detector_.disagreement()
        if self.estimator is None or y is None:
            raise ValueError('signal="error" needs an estimator, and labels.')
        self.classes_ = Target.learn(y, self.estimator).classes
        self.model_ = deployed_model(self.estimator, X, y, seed=0)
        # The model may have been trained on these rows, so the stream's own set the norm.
        return np.empty(0)

    def _signal(self, X: Any, y: Any) -> np.ndarray:
        if self.signal == "disagreement":
            return self.detector_.disagreement(X)
        source = X if self.signal == "proxy" else y
        if source is None:
            return np.full(count_rows(X), np.nan)
        table = Table([source] if np.ndim(source) == 0 else source, one_column=True)
        if len(table.names) != 1:
            raise ValueError(f"A signal is one number a row, got {len(table.names)} columns.")
        if self.signal == "proxy":
            return parse_numbers(table, table.names[0])
        if self.classes_ is None:
            return np.abs(np.ravel(self.model_.predict(X)) - parse_numbers(table, table.names[0]))
        codes, distinct = table.factorize(table.names[0])
        truth = np.append(known_positions(distinct, self.classes_), -1)[codes]
        return np.where(
            truth < 0, np.nan, predicted_classes(self.model_, X, self.classes_) != truth
        )

    def update(self, X: Any, y: Any = None) -> list[StreamAlarm]:
        """Take rows, and return the alarms that they raise. Bad rows change nothing.

        Parameters
        ----------
        X : table, or one row as a dict or a flat sequence
        y : labels, optional
        """
        check_is_fitted(self)
        if is_lazy(X):
            return [alarm for chunk in chunks(X, y) for alarm in self.update(*chunk)]
        n_before = len(self.alarms_)
        if not (isinstance(self.watch_, SignalWatch) and self.signal == "proxy"):
            X, y = self._as_rows(X), [y] if np.isscalar(y) else y
            check_label_count(count_rows(X), y)
        if self.watch_ is None:
            self._update_windows(X, y)
        elif isinstance(self.watch_, BinWatch):
            table = Table(X, one_column=self.detector_.n_features_in_ == 1)
            found = self.watch_.add(self.detector_.schema_.read(table)) if table.n_rows else []
            self.alarms_ += [StreamAlarm(*alarm) for alarm in found]
            self.n_rows_, self.in_drift_ = self.watch_.n_rows, self.watch_.credit > 0
        else:
            for value in self._signal(X, y).tolist():
                self.n_rows_ += 1
                if not np.isnan(value) and (result := self.watch_.add(value)):
                    self.alarms_.append(StreamAlarm(self.n_rows_, result))
        return self.alarms_[n_before:]

    def _as_rows(self, X: Any) -> Any:
        width = getattr(getattr(self, "detector_", None) or self.model_, "n_features_in_", None)
        if isinstance(X, Mapping) or (is_pandas_series(X) and width not in (None, 1)):
            return make_frame({name: [value] for name, value in X.items()}, None)
        if isinstance(X, str):
            return [X]
        if isinstance(X, list) and X and isinstance(X[0], Mapping):
            return make_frame({name: [row.get(name) for row in X] for name in X[0]}, None)
        is_flat = isinstance(X, list | tuple | np.ndarray) and len(X) and np.ndim(X[0]) == 0
        if is_flat and width not in (None, 1):
            return X[None] if isinstance(X, np.ndarray) else [X]
        return X

    def _update_windows(self, X: Any, y: Any) -> None:
        room, n_rows = self.step_ - self.filling_.n_rows, count_rows(X)
        ends = [0, *range(room, n_rows, self.step_), n_rows]
        parts = [slice(start, end) for start, end in pairwise(ends)]
        summaries = [
            self.detector_.summarise(take_rows(X, part), take_rows(y, part)) for part in parts
        ]
        for summary in summaries:
            self.filling_ += summary
            self.n_rows_ += summary.n_rows
            if self.filling_.n_rows == self.step_:
                self.blocks_ = [*self.blocks_, self.filling_][-_STEPS_PER_WINDOW:]
                self.filling_ = NO_ROWS
                self._judge(sum(self.blocks_, NO_ROWS))

    def _judge(self, window: Summary) -> None:
        if (result := verdict_if_any(self.detector_, window)) is None:
            return
        if result.drift and not self.in_drift_:
            self.known_ = []
        if result.drift and (not self.in_drift_ or self._is_another_change(result)):
            self.alarms_.append(StreamAlarm(self.n_rows_, result))
        if result.drift and self.n_rows_ - self.alarms_[-1].row <= self.window:
            self.known_ = list(dict.fromkeys(self.known_ + result.drifted_features))
        self.n_quiet_ = 0 if result.drift else self.n_quiet_ + 1
        lasts = self.in_drift_ and self.n_quiet_ < _QUIET_WINDOWS * _STEPS_PER_WINDOW
        self.in_drift_ = result.drift or lasts

    def _is_another_change(self, result: DriftResult) -> bool:
        """Whether a column that had no part in the last change has moved, far beyond doubt."""
        level = (self.step_ / self.run_length) ** 4
        found = [result.features[n].pvalue for n in result.drifted_features if n not in self.known_]
        is_settled = self.n_rows_ - self.alarms_[-1].row > self.window
        is_clear = any(pvalue is not None and pvalue < level for pvalue in found)
        return result.columnwise and is_settled and is_clear


def _at_level(detector: Any, level: float) -> Any:
    """Set `alpha` on a detector and on those inside it."""
    if hasattr(detector, "detector"):
        detector.set_params(detector=_at_level(fresh(detector.detector), level))
    if "alpha" in detector.get_params(deep=False):
        detector.set_params(alpha=level)
    elif not hasattr(detector, "detector"):
        raise ValueError(
            f"{type(detector).__name__} needs an alpha parameter to hold a run length."
        )
    return detector
