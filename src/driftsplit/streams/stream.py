"""Rows as they come."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Self, TypeVar

import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_series
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from driftsplit._parameters import check_choice
from driftsplit._tables.containers import count_rows, make_frame
from driftsplit._tables.partitions import comes_in_parts, partition, reference_rows
from driftsplit._tables.rows import Rows
from driftsplit._tables.table import Table
from driftsplit._typing import ColumnLike, Model, TableLike
from driftsplit.base import BaseDriftDetector, all_or_nothing
from driftsplit.compose.wrapper import Held, fitted_on
from driftsplit.detectors.quant_tree import QuantTreeDetector
from driftsplit.detectors.student_teacher import StudentTeacherDetector
from driftsplit.result import DriftResult
from driftsplit.streams.episode import Episode
from driftsplit.streams.qt_ewma import LONGEST_RUN, MovingBins
from driftsplit.streams.river_methods import RiverMethod, build_method, method_spec
from driftsplit.streams.signals import DisagreementSignal, ErrorSignal, ProxySignal
from driftsplit.streams.windowed import STEPS_PER_WINDOW, WindowedTest

if TYPE_CHECKING:
    from driftsplit.streams.river_methods import DriftDetector

_Detector = TypeVar("_Detector", bound=BaseDriftDetector)


@dataclass(frozen=True)
class StreamAlarm:
    """An alarm, raised when the stream had seen `row` rows."""

    row: int
    result: DriftResult


class DriftStream(BaseEstimator):
    """Watch rows as they come, with false alarms set as a mean run length.

    The latest `window` rows are judged four times a window, at a level that keeps the mean
    distance between false alarms above `run_length`. After an alarm the stream stays silent
    until five windows in a row have been quiet, another column clearly changes, or the change
    grows much worse. So one change is one alarm.

    With ``method="QT-EWMA"``, every row updates a moving average of `QuantTreeDetector`'s bins,
    whose threshold is simulated to give `run_length`, up to 200,000. With any other `method`,
    one number a row goes to a detector of river's.

    Parameters
    ----------
    detector : detector, optional
        By default `TabularDetector`. Its own `alpha` is replaced. If neighbouring rows are
        alike, wrap it in `TimeCalibratedDetector`. A frozen one keeps its reference.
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
    estimator : model or LoggedPredictions, optional
        The deployed model, for the error and as the teacher. A fitted one is used as it is.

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

    method_: WindowedTest | MovingBins | RiverMethod

    def __init__(
        self,
        detector: Held = None,
        *,
        run_length: int = 10_000,
        window: int = 200,
        method: str | DriftDetector | None = None,
        signal: str = "error",
        estimator: Model | None = None,
    ) -> None:
        self.detector = detector
        self.run_length = run_length
        self.window = window
        self.method = method
        self.signal = signal
        self.estimator = estimator

    @all_or_nothing
    def fit(self, X: TableLike, y: ColumnLike | None = None) -> Self:
        """Learn the reference, and start the stream anew.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,) or column name, optional

        Returns
        -------
        self
        """
        self._check_parameters()
        rows, step = reference_rows(X, y=y), self.window // STEPS_PER_WINDOW
        level = step / self.run_length
        if self.method is None:
            self.method_ = WindowedTest.start(self.detector, rows, self.window, level)
        elif self.method == "QT-EWMA":
            check_scalar(self.run_length, "run_length", Integral, max_val=LONGEST_RUN)
            tree = self._fitted_like(QuantTreeDetector(random_state=0), rows)
            self.method_ = MovingBins.start(tree, self.run_length)
        else:
            name, settings = method_spec(self.method)
            build_method(name, settings)  # Refuses now if river is missing.
            signal, values = self._fit_signal(rows)
            usual = values[~np.isnan(values)].tolist()
            episode = Episode(self.window, self.window, self.window)
            self.method_ = RiverMethod(
                name, settings, signal, usual, self.window, step, level, episode
            )
        self.alarms_: list[StreamAlarm] = []
        return self

    def _check_parameters(self) -> None:
        check_scalar(self.window, "window", Integral, min_val=20)
        check_scalar(self.run_length, "run_length", Integral, min_val=self.window)
        check_choice(self.signal, "signal", ("error", "disagreement", "proxy"))
        uses_river = self.method not in (None, "QT-EWMA")
        if not uses_river and self.estimator is not None:
            raise ValueError("estimator is for a river method. Give it to the detector instead.")
        if not uses_river and self.signal != "error":
            raise ValueError('signal is for a river method, such as method="ADWIN".')
        if uses_river and self.signal != "disagreement" and self.detector is not None:
            raise ValueError('With a river method, detector is for signal="disagreement".')
        if self.estimator is not None and (self.signal == "proxy" or self.detector is not None):
            raise ValueError("estimator has no use beside a proxy or a detector of your own.")

    def _fitted_like(self, default: _Detector, rows: Rows) -> _Detector:
        """The one kind of detector that the method or signal works with."""
        detector = fitted_on(default if self.detector is None else self.detector, rows)
        if not isinstance(detector, type(default)):
            raise ValueError(f"This method or signal needs a {type(default).__name__}.")
        detector._check_ready()
        return detector

    def _fit_signal(
        self, rows: Rows
    ) -> tuple[ProxySignal | DisagreementSignal | ErrorSignal, np.ndarray]:
        """The signal, and its values on the reference."""
        if self.signal == "proxy":
            return ProxySignal(), ProxySignal().values(rows)
        if self.signal == "disagreement":
            default = StudentTeacherDetector(estimator=self.estimator, random_state=0)
            detector = self._fitted_like(default, rows)
            return DisagreementSignal(detector), detector.disagreement()
        if self.estimator is None or rows.y is None:
            raise ValueError('signal="error" needs an estimator, and labels.')
        return ErrorSignal.learn(self.estimator, rows.labelled())

    def update(self, X: TableLike | Mapping[str, object], y: object = None) -> list[StreamAlarm]:
        """Take rows. Bad ones change nothing.

        Parameters
        ----------
        X : table, or one row as a dict or a flat sequence
        y : labels, one label, or column name, optional

        Returns
        -------
        list of StreamAlarm
            The alarms that these rows raise.
        """
        check_is_fitted(self)
        table = _as_rows(X, self.method_.width)
        if y is not None and _is_single(y) and not _names_a_column(y, table):
            y = [y]
        alarms = []
        for rows in partition(table, y=y):
            found = [StreamAlarm(*alarm) for alarm in self.method_.add(rows)]
            self.alarms_ += found
            alarms += found
        return alarms

    @property
    def n_rows_(self) -> int:
        return self.method_.n_rows

    @property
    def in_drift_(self) -> bool:
        return self.method_.in_drift


def _names_a_column(y: object, X: TableLike) -> bool:
    if not isinstance(y, str):
        return False
    return comes_in_parts(X) or count_rows(X) != 1 or y in Table.of(X, one_column=True).names


def _is_single(value: object) -> bool:
    if isinstance(value, str):
        return True
    has_length = hasattr(value, "__len__") or comes_in_parts(value)
    return not has_length or getattr(value, "ndim", 1) == 0


def _as_rows(X: TableLike | Mapping[str, object], width: int | None) -> TableLike:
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
