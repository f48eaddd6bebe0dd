"""A pipeline step that watches the rows which pass through it."""

from __future__ import annotations

import copy
import threading
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

from narwhals.dependencies import is_pandas_dataframe
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from driftsplit.core.base import all_or_nothing
from driftsplit.core.parameters import check_choice
from driftsplit.core.result import DriftResult
from driftsplit.core.rows import as_array
from driftsplit.core.summary import NO_ROWS, Summary
from driftsplit.monitoring.wrapper import fresh, inherit_tags


class DriftWarning(UserWarning):
    """A monitor found drift, or could not check some rows (then `result` is None)."""

    def __init__(self, message: str, result: DriftResult | None = None) -> None:
        super().__init__(message)
        self.result = result


class DriftError(RuntimeError):
    """A monitor with ``on_drift="raise"`` found drift. The verdict is in `result`."""

    def __init__(self, message: str, result: DriftResult | None = None) -> None:
        super().__init__(message)
        self.result = result


class Buffer:
    """Rows that wait for a check. A copy or a pickle starts empty, with a lock of its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.pending = NO_ROWS
        self.n_seen = 0
        self.last_result: DriftResult | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Buffer, ()

    def add(self, summary: Summary, enough: int) -> Summary | None:
        """Add rows, and hand over all that wait once there are enough."""
        with self._lock:
            self.pending += summary
            self.n_seen += summary.n_rows
            if self.pending.n_rows < enough:
                return None
            ready, self.pending = self.pending, NO_ROWS
            return ready


class DriftMonitor(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A pass-through step that checks the data on its way to the model.

    `fit` makes the training rows the reference. `transform` returns its input unchanged, and
    gathers it, safely across threads, until there are enough rows for a verdict. Put the monitor
    first: after a step such as PCA, the training rows are unlike all others.

    Parameters
    ----------
    detector : detector, default=TabularDetector()
    on_drift : {"warn", "raise"} or callable, default="warn"
        Issue a `DriftWarning`, raise a `DriftError`, or call this with the result. Unless it is
        "raise", rows that the detector refuses are passed on with a `DriftWarning`.
    min_rows : int, default=500
        The fewest rows in one check. Each check can be a false alarm, with chance `alpha`.
    on_check : callable, optional
        Called with every result, drift or not.

    Attributes
    ----------
    detector_ : detector

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from driftsplit import DriftMonitor, KSDetector
    >>> from driftsplit.datasets import make_drift
    >>> data, alarms = make_drift("real", random_state=0), []
    >>> monitor = DriftMonitor(KSDetector(), on_drift=alarms.append)
    >>> model = make_pipeline(monitor, LogisticRegression()).fit(*data[:2])
    >>> predictions = model.predict(data.X_batch)
    >>> sorted(alarms[0].drifted_features)
    [0, 1, 2, 3, 4]
    """

    def __init__(
        self,
        detector: Any = None,
        *,
        on_drift: str | Callable[[DriftResult], Any] = "warn",
        min_rows: int = 500,
        on_check: Callable[[DriftResult], Any] | None = None,
    ) -> None:
        self.detector = detector
        self.on_drift = on_drift
        self.min_rows = min_rows
        self.on_check = on_check

    def __sklearn_clone__(self) -> Self:
        # clone deep-copies callable objects, which would leave the user's own log empty.
        blank = copy.copy(self).set_params(on_drift="warn", on_check=None)
        twin = BaseEstimator.__sklearn_clone__(blank)
        return twin.set_params(on_drift=self.on_drift, on_check=self.on_check)

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit a clone of the detector on the reference."""
        if not callable(self.on_drift):
            check_choice(self.on_drift, "on_drift", ("warn", "raise"))
        self.detector_ = fresh(self.detector).fit(X, y)
        if self.detector_.needs_batch_labels:
            raise ValueError(f"A monitor sees no labels, and {self.detector} needs them.")
        check_scalar(self.min_rows, "min_rows", Integral, min_val=self.detector_.min_batch_size)
        validate_data(self, X, skip_check_array=True)
        self._buffer = Buffer()
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit and pass `X` on, without testing the reference against itself."""
        self.fit(X, y)
        return _shallow_copy(X)

    def transform(self, X: Any) -> Any:
        """Pass `X` on, and give a verdict if enough rows have now come."""
        detector = self.fitted_detector()
        if getattr(X, "ndim", 2) == 1 and hasattr(self, "n_features_in_"):
            raise ValueError("X is 1D. Reshape your data with X.reshape(1, -1) if it is one row.")
        validate_data(self, X, reset=False, skip_check_array=True)
        try:
            ready = self._buffer.add(detector.summarise(X), self.min_rows)
            result = None if ready is None else detector.detect(ready)
        except ValueError as error:
            if self.on_drift == "raise":
                raise
            warnings.warn(DriftWarning(f"Rows were not checked for drift. {error}"), stacklevel=2)
        else:
            self._report(result)
        return _shallow_copy(X)

    def flush(self) -> DriftResult | None:
        """Check the waiting rows now. If they are too few to judge, they go on waiting."""
        ready = self._buffer.add(NO_ROWS, self.fitted_detector().min_batch_size)
        return self._report(None if ready is None else self.detector_.detect(ready))

    def _report(self, result: DriftResult | None) -> DriftResult | None:
        if result is None:
            return None
        self._buffer.last_result = result
        if self.on_check is not None:
            self.on_check(result)
        if result.drift and callable(self.on_drift):
            self.on_drift(result)
        elif result.drift and self.on_drift == "raise":
            raise DriftError(str(result), result)
        elif result.drift:
            warnings.warn(DriftWarning(str(result), result), stacklevel=3)
        return result

    def fitted_detector(self) -> Any:
        """The detector inside, or a NotFittedError."""
        check_is_fitted(self)
        return self.detector_

    @property
    def last_result(self) -> DriftResult | None:
        """The latest verdict, if there has been one."""
        return self._buffer.last_result

    @property
    def n_rows_seen(self) -> int:
        """Rows taken in since `fit`."""
        return self._buffer.n_seen

    @property
    def n_rows_waiting(self) -> int:
        """Rows that no verdict has covered yet."""
        return self._buffer.pending.n_rows

    def __sklearn_tags__(self) -> Tags:
        tags = inherit_tags(super().__sklearn_tags__(), self.detector)
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _shallow_copy(X: Any) -> Any:
    # set_output renames the columns of the frame that it is handed, in place.
    if is_pandas_dataframe(X):
        return X.copy(deep=False)
    return X if hasattr(X, "shape") else as_array(X)
