"""The route that every detector takes: table, schema, summary, test, result."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from driftsplit.core.lazy import (
    chunks,
    in_memory,
    is_dask,
    is_lazy,
    summarise_on_workers,
    whole_labels,
)
from driftsplit.core.parameters import check_share
from driftsplit.core.result import DriftResult, FrozenMap
from driftsplit.core.rows import check_label_count
from driftsplit.core.schema import Batch, Schema
from driftsplit.core.summary import NO_ROWS, Summary, commonest
from driftsplit.core.table import Table

_Fit = TypeVar("_Fit", bound=Callable[..., Any])
_UNSEEN_LEVELS_LISTED = 20


def all_or_nothing(fit: _Fit) -> _Fit:
    """Run `fit` on a copy, so that a failure leaves the estimator as it was."""

    @functools.wraps(fit)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        draft = copy.copy(self)
        for name in [name for name in vars(draft) if name.endswith("_")]:
            delattr(draft, name)
        fit(draft, *args, **kwargs)
        self.__dict__ = vars(draft)
        return self

    return wrapper  # type: ignore[return-value]


class BaseDriftDetector(BaseEstimator):
    """Base class of all detectors.

    A subclass supplies `_fit(batch)`, `_summarise(batch)` and `_test(summary)`. The base
    class reads every kind of table, adds chunks together and completes the result.

    Parameters
    ----------
    alpha : float, default=0.05
        The chance of a false alarm for the whole batch.
    min_effect : float, default=0.05
        The least effect that raises an alarm, however significant. The default suits an
        effect that is a share of the rows.
    ignore_features : list of names or positions, optional
        Columns to leave out, such as integer IDs.
    categorical_features : list of names or positions, optional
        Columns to read as levels whatever their type, such as integer codes.

    Attributes
    ----------
    schema_ : Schema
        The reference's columns and their kinds.
    n_reference_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only when the reference's column names are all text.
    """

    alpha: float = 0.05
    min_effect: Any = 0.05
    ignore_features: Any = None
    categorical_features: Any = None
    #: The fewest rows, in the batch and in the reference, on which a verdict is given.
    min_batch_size = 10
    min_reference_size = 20
    #: Whether `detect` needs the batch's labels.
    needs_batch_labels = False
    #: The most that a result's effect can be. A calibrated limit past it can never alarm.
    largest_effect = np.inf
    _needs_labels = False
    _kinds: tuple[str, ...] = ("numeric", "categorical")

    def __init__(
        self,
        *,
        alpha: float = 0.05,
        min_effect: Any = 0.05,
        ignore_features: Any = None,
        categorical_features: Any = None,
    ) -> None:
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features

    def _fit(self, reference: Batch) -> None:
        """Learn from the reference, and store the outcome in attributes that end in "_"."""
        raise NotImplementedError

    def _summarise(self, batch: Batch) -> Any:
        """Reduce rows to something that adds: an array, a `RowSample`, or a tuple of those."""
        raise NotImplementedError

    def _test(self, summary: Summary) -> DriftResult:
        """Compare `summary.value` with the reference."""
        raise NotImplementedError

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the reference.

        Parameters
        ----------
        X : array, list of rows, data frame or Arrow table of shape (n_rows, n_columns)
            Of a table that comes in parts (see `detect`), an even sample of 200,000 rows is used.
        y : array-like of shape (n_rows,), optional
            Labels, for the detectors that use them.
        """
        check_share(self.alpha, "alpha")
        if self.min_effect is not None and not self.min_effect >= 0:
            raise ValueError(f"min_effect must be 0 or more, got {self.min_effect!r}.")
        sample = in_memory(X, y)
        if sample.y is None and self.__sklearn_tags__().target_tags.required:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Without labels, use TabularDetector."
            )
        table = Table(sample.X)
        if not (table.n_rows and table.names):
            what = "feature(s)" if table.n_rows else "sample(s)"
            shape = (table.n_rows, len(table.names))
            raise ValueError(f"X has 0 {what} (shape={shape}) while a minimum of 1 is required.")
        y = _check_labels(table, sample.y)
        self.schema_ = self._learn_schema(table)
        if not self.schema_.tested_names:
            raise ValueError(self._no_columns_message())
        self.n_reference_, self.n_features_in_ = table.n_rows, len(table.names)
        if all(isinstance(name, str) for name in table.names):
            self.feature_names_in_ = np.array(table.names, dtype=object)
        reference = self.schema_.read(table, y)
        self._fit(replace(reference, numbers=np.array(reference.numbers, order="F")))
        return self

    def detect(self, X: Any, y: Any = None) -> DriftResult:
        """Judge a batch against the reference. The detector does not change.

        Parameters
        ----------
        X : table or Summary
            An iterator of tables, a polars LazyFrame, or an Arrow data set or reader is read one
            chunk at a time, in bounded memory. A Dask frame or array is summarised on its workers.
        y : array-like, or iterator of them, optional
            Only for detectors that need the batch's labels.
        """
        summary = self._judgeable(X, y)
        result = self._test(summary)
        extra = dict.fromkeys(summary.extra, "not in the reference")
        passed_over = [name for name in self.schema_.tested_names if name not in result.features]
        untested = dict.fromkeys(passed_over if result.features else (), "given no test")
        return replace(
            result,
            detector=type(self).__name__,
            n_reference=self.n_reference_,
            n_batch=summary.n_rows,
            skipped={**self.schema_.skipped, **untested, **result.skipped, **extra},
            unseen_levels={
                name: FrozenMap(commonest(counts, _UNSEEN_LEVELS_LISTED))
                for name, counts in summary.unseen.items()
            },
        )

    def summarise(self, X: Any, y: Any = None) -> Summary:
        """Reduce rows, however few, to a `Summary`. Summaries add, and `detect` takes the sum."""
        check_is_fitted(self)
        self._check_size("reference", self.n_reference_, self.min_reference_size)
        if is_dask(X):
            return summarise_on_workers(self._summarise_chunk, X, y)
        return sum((self._summarise_chunk(*chunk) for chunk in chunks(X, y)), NO_ROWS)

    def _summarise_chunk(self, X: Any, y: Any) -> Summary:
        table = Table(X, one_column=self.n_features_in_ == 1)
        if not table.n_rows:
            return NO_ROWS
        if y is None and self.needs_batch_labels:
            raise ValueError(
                f"{type(self).__name__} needs the batch's labels: call detect(X, y). Without "
                "them, use GaussianSplitDetector."
            )
        batch = self.schema_.read(table, _check_labels(table, y))
        unseen = {name: commonest(counts) for name, counts in batch.unseen.items()}
        extra = tuple(self.schema_.extra_columns(table))
        return Summary(self._summarise(batch), len(batch), unseen, extra)

    def _learn_schema(self, table: Table) -> Schema:
        return Schema.learn(table, self.ignore_features, self.categorical_features, self._kinds)

    def _no_columns_message(self) -> str:
        hints: dict[tuple[str, ...], str] = {
            ("numeric",): " For categories, use ChiSquaredDetector or TabularDetector.",
            ("categorical",): " For numbers, use KSDetector or TabularDetector; for integer "
            "codes, set categorical_features.",
        }
        skipped = dict(list(self.schema_.skipped.items())[:5])
        return (
            f"{type(self).__name__} has no column to test. Skipped: {skipped}."
            f"{hints.get(self._kinds, ' For raw text, use TransformedDetector.')}"
        )

    def _judgeable(self, X: Any, y: Any = None) -> Summary:
        summary = X if isinstance(X, Summary) else self.summarise(X, y)
        self._check_size("batch", summary.n_rows, self.min_batch_size)
        return summary

    def _check_size(self, sample: str, size: int, least: int) -> None:
        if size < least:
            raise ValueError(
                f"The {sample} is too small to judge: it has {size} rows, and "
                f"{type(self).__name__} needs at least {least}."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.target_tags.required = self._needs_labels or self.needs_batch_labels
        return tags


def _check_labels(table: Table, y: Any) -> Any:
    if y is None:
        return None
    if isinstance(y, str):
        raise TypeError(f"y is the labels themselves, not a column's name. Pass X.pop({y!r}).")
    if is_lazy(y):
        y = whole_labels(y)
    y = y if hasattr(y, "__len__") else np.asarray(y)
    check_label_count(table.n_rows, y)
    return y
