"""A pipeline step that watches the rows which pass through it."""

from __future__ import annotations

import copy
import threading
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Self

import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe, is_pandas_dataframe
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from driftsplit._parameters import check_choice
from driftsplit._tables.containers import as_array
from driftsplit._tables.partitions import reference_rows
from driftsplit._tables.table import Table
from driftsplit._typing import ColumnLike, TableLike
from driftsplit.base import BaseDriftDetector, all_or_nothing
from driftsplit.compose.wrapper import Held, fitted_on, inherit_tags
from driftsplit.result import DriftResult
from driftsplit.summary import NO_ROWS, Summary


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
        One in a `FrozenEstimator` keeps the reference that it has.
    on_drift : {"warn", "raise"} or callable, default="warn"
        Issue a `DriftWarning`, raise a `DriftError`, or call this with the result. Unless it is
        "raise", rows that the detector refuses are passed on with a `DriftWarning`. So are those
        on which one of your functions fails, unless it raises a `DriftError`.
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
        detector: Held = None,
        *,
        on_drift: str | Callable[[DriftResult], object] = "warn",
        min_rows: int = 500,
        on_check: Callable[[DriftResult], object] | None = None,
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
    def fit(self, X: TableLike, y: ColumnLike | None = None) -> Self:
        """Fit a copy of the detector on the reference.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,), optional

        Returns
        -------
        self
        """
        if not callable(self.on_drift):
            check_choice(self.on_drift, "on_drift", ("warn", "raise"))
        self.detector_ = fitted_on(self.detector, reference_rows(X, y=y))
        if self.detector_.needs_batch_labels:
            raise ValueError(f"A monitor sees no labels, and {self.detector} needs them.")
        check_scalar(self.min_rows, "min_rows", Integral, min_val=self.detector_.min_batch_size)
        validate_data(self, _with_text_names(X), skip_check_array=True)
        self._buffer = Buffer()
        return self

    def fit_transform(self, X: TableLike, y: ColumnLike | None = None) -> TableLike:
        """Fit and pass `X` on, without testing the reference against itself.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,), optional

        Returns
        -------
        table
            `X`.
        """
        self.fit(X, y)
        return self._passed_on(X)

    def transform(self, X: TableLike) -> TableLike:
        """Pass `X` on, and give a verdict if enough rows have now come.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            A frame may have its columns in any order, and further ones.

        Returns
        -------
        table
            `X`.
        """
        detector = self.fitted_detector()
        if getattr(X, "ndim", 2) == 1 and hasattr(self, "n_features_in_"):
            raise ValueError("X is 1D. Reshape your data with X.reshape(1, -1) if it is one row.")
        if isinstance(X, np.ndarray) and not hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        try:
            ready = self._buffer.add(detector.summarise(X), self.min_rows)
            result = None if ready is None else detector.detect(ready)
        except Exception as error:  # Watching must not stop the serving.
            if self.on_drift == "raise":
                raise
            warnings.warn(DriftWarning(f"Rows were not checked for drift. {error}"), stacklevel=2)
        else:
            self._report(result)
        return self._passed_on(X)

    def _passed_on(self, X: TableLike) -> TableLike:
        if not is_into_dataframe(X):
            return X if hasattr(X, "shape") else as_array(X)
        own_setting = getattr(self, "_sklearn_output_config", {}).get("transform")
        if (own_setting or get_config()["transform_output"]) != "default":
            # set_output renames the columns of the frame that it is handed, in place.
            table = Table.of(X)
            X = table.native(list(getattr(self, "feature_names_in_", table.names)))
        return X.copy(deep=False) if is_pandas_dataframe(X) else X

    def flush(self) -> DriftResult | None:
        """Check the waiting rows now.

        Returns
        -------
        DriftResult or None
            None if they are too few to judge. They then go on waiting.
        """
        ready = self._buffer.add(NO_ROWS, self.fitted_detector().min_batch_size)
        return self._report(None if ready is None else self.detector_.detect(ready))

    def _report(self, result: DriftResult | None) -> DriftResult | None:
        if result is None:
            return None
        self._buffer.last_result = result
        if self.on_check is not None:
            _call_back(self.on_check, result)
        if result.drift and callable(self.on_drift):
            _call_back(self.on_drift, result)
        elif result.drift and self.on_drift == "raise":
            raise DriftError(str(result), result)
        elif result.drift:
            warnings.warn(DriftWarning(str(result), result), stacklevel=3)
        return result

    def fitted_detector(self) -> BaseDriftDetector:
        """Get the detector inside.

        Returns
        -------
        BaseDriftDetector

        Raises
        ------
        NotFittedError
        """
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


def _call_back(function: Callable[[DriftResult], object], result: DriftResult) -> None:
    try:
        function(result)
    except DriftError:
        raise
    except Exception as error:  # A log that is down must not stop the serving.
        message = f"The monitor's callback failed with {error!r}. The verdict was: {result}"
        warnings.warn(DriftWarning(message, result), stacklevel=4)


def _with_text_names(X: TableLike) -> TableLike:
    """scikit-learn refuses names of mixed types, and records only text ones."""
    if is_pandas_dataframe(X) and not all(isinstance(name, str) for name in X.columns):
        return np.empty((0, X.shape[1]))
    return X
