"""Rows as they come."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_pandas_series
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from driftsplit.core.base import all_or_nothing
from driftsplit.core.lazy import chunks, in_memory, is_lazy
from driftsplit.core.model import deployed_model
from driftsplit.core.parameters import check_choice
from driftsplit.core.result import DriftResult, make_frame
from driftsplit.core.rows import check_label_count, count_rows
from driftsplit.core.teacher import Target
from driftsplit.detectors.quant_tree import QuantTreeDetector
from driftsplit.detectors.student_teacher import StudentTeacherDetector
from driftsplit.monitoring.ewma import LONGEST_RUN, BinWatch
from driftsplit.monitoring.river_watch import RiverWatch, build_method, method_spec
from driftsplit.monitoring.signals import DisagreementSignal, ErrorSignal, ProxySignal
from driftsplit.monitoring.window_watch import STEPS_PER_WINDOW, WindowWatch, at_level
from driftsplit.monitoring.wrapper import fresh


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

    watch_: WindowWatch | BinWatch | RiverWatch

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
        if self.method in (None, "QT-EWMA") and self.estimator is not None:
            raise ValueError("estimator is for a river method. Give it to the detector instead.")
        sample = in_memory(X, y)
        X, y, step = sample.X, sample.y, self.window // STEPS_PER_WINDOW
        level = step / self.run_length
        if self.method is None:
            detector = _ready(at_level(self.detector, level), X, y)
            self.watch_ = WindowWatch(detector, self.window, step, level)
        elif self.method == "QT-EWMA":
            check_scalar(self.run_length, "run_length", Integral, max_val=LONGEST_RUN)
            tree = _ready(self._detector_like(QuantTreeDetector(random_state=0)), X, y)
            self.watch_ = BinWatch.start(tree, self.run_length)
        else:
            spec = method_spec(self.method)
            build_method(*spec)  # Refuses now if river is missing.
            self.watch_ = RiverWatch(*spec, *self._fit_signal(X, y), self.window, step, level)
        self.alarms_: list[StreamAlarm] = []
        return self

    def _detector_like(self, default: Any) -> Any:
        """The one kind of detector that the method or signal works with."""
        detector = fresh(default if self.detector is None else self.detector)
        if not isinstance(detector, type(default)):
            raise ValueError(f"This method or signal needs a {type(default).__name__}.")
        return detector

    def _fit_signal(self, X: Any, y: Any) -> tuple[Any, list[float]]:
        """The signal, and its values on the reference."""
        check_choice(self.signal, "signal", ("error", "disagreement", "proxy"))
        if self.signal == "proxy":
            values = ProxySignal().values(X, y)
            return ProxySignal(), values[~np.isnan(values)].tolist()
        if self.signal == "disagreement":
            default = StudentTeacherDetector(estimator=self.estimator, random_state=0)
            detector = _ready(self._detector_like(default), X, y)
            return DisagreementSignal(detector), detector.disagreement().tolist()
        if self.estimator is None or y is None:
            raise ValueError('signal="error" needs an estimator, and labels.')
        classes = Target.learn(y, self.estimator).classes
        # The model may have been trained on these rows, so the stream's own set the norm.
        return ErrorSignal(deployed_model(self.estimator, X, y, seed=0), classes), []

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
        X, y = _as_rows(X, self.watch_.width), [y] if y is not None and _is_single(y) else y
        check_label_count(count_rows(X), y)
        alarms = [StreamAlarm(*alarm) for alarm in self.watch_.add(X, y)]
        self.alarms_ += alarms
        return alarms

    @property
    def n_rows_(self) -> int:
        return self.watch_.n_rows

    @property
    def in_drift_(self) -> bool:
        return self.watch_.in_drift


def _ready(detector: Any, X: Any, y: Any) -> Any:
    """Fit, and refuse a reference that is too small now rather than at the first rows."""
    detector.fit(X, y).summarise(iter(()))
    return detector


def _is_single(value: Any) -> bool:
    return isinstance(value, str) or getattr(value, "ndim", hasattr(value, "__len__")) == 0


def _as_rows(X: Any, width: int | None) -> Any:
    """One value, one row or a list of records as a table. A table is left as it is."""
    is_wide = width not in (None, 1)
    if isinstance(X, Mapping) or (is_pandas_series(X) and is_wide):
        return make_frame({name: [value] for name, value in X.items()}, None)
    if _is_single(X):
        return [X]
    if isinstance(X, list) and X and isinstance(X[0], Mapping):
        return make_frame({name: [row.get(name) for row in X] for name in X[0]}, None)
    if is_wide and isinstance(X, list | tuple | np.ndarray) and len(X) and _is_single(X[0]):
        return X[None] if isinstance(X, np.ndarray) else [X]
    return X
