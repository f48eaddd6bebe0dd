"""The route that every detector takes: table, schema, summary, test, result."""

from __future__ import annotations

import copy
import functools
import uuid
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from driftsplit._parameters import check_share
from driftsplit._tables.batch import Batch
from driftsplit._tables.partitions import partition, reference_rows
from driftsplit._tables.rows import Rows
from driftsplit._tables.schema import Schema
from driftsplit._tables.table import Table, select_columns
from driftsplit._tables.twins import study_reference
from driftsplit._tables.vectors import owner
from driftsplit._typing import ColumnLike, Columns, Numeric, TableLike
from driftsplit.result import DriftResult, FeatureResult, FrozenMap
from driftsplit.summary import NO_ROWS, Summary, commonest

if TYPE_CHECKING:
    from driftsplit.performance.detector import PerformanceDetector

_Estimator = TypeVar("_Estimator", bound=BaseEstimator)
_Arguments = ParamSpec("_Arguments")
_UNSEEN_LEVELS_LISTED = 20
# However alike its rows, a batch counts as this many, so that a gross change always shows.
_LEAST_EFFECTIVE_ROWS = 10


def all_or_nothing(
    fit: Callable[Concatenate[_Estimator, _Arguments], _Estimator],
) -> Callable[Concatenate[_Estimator, _Arguments], _Estimator]:
    """Run `fit` on a copy, so that a failure leaves the estimator as it was."""

    @functools.wraps(fit)
    def wrapper(
        self: _Estimator, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Estimator:
        draft = copy.copy(self)
        for name in [name for name in vars(draft) if name.endswith("_")]:
            delattr(draft, name)
        fit(draft, *args, **kwargs)
        self.__dict__ = vars(draft)
        return self

    return wrapper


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
        effect that is a share of the rows. With 0 the test is the textbook one, which takes
        the rows for independent.
    ignore_features : list of names or positions, optional
        Columns to leave out.
    categorical_features : list of names or positions, optional
        Columns to read as levels whatever their type, such as integer codes.

    Attributes
    ----------
    schema_ : Schema
        The reference's columns and their kinds.
    n_reference_ : int
    design_effects_ : ndarray of shape (n_tested_columns,)
        How many of the reference's rows are worth one independent row, where they are copies
        or neighbours of each other. Batches are taken to be no better.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only when the reference's column names are all text.
    """

    alpha: float = 0.05
    min_effect: float = 0.05
    ignore_features: Columns = None
    categorical_features: Columns = None
    #: The fewest rows, in the batch and in the reference, on which a verdict is given.
    min_batch_size = 10
    min_reference_size = 20
    #: Whether `detect` needs the batch's labels.
    needs_batch_labels = False
    #: Whether an alarm means that a model's score fell, which nothing may excuse.
    judges_loss = False
    _needs_labels = False
    _reads_whole_vectors = False
    _why_no_verdict = "too few labels or classes"
    _kinds: tuple[str, ...] = ("numeric", "categorical")

    def __init__(
        self,
        *,
        alpha: float = 0.05,
        min_effect: float = 0.05,
        ignore_features: Columns = None,
        categorical_features: Columns = None,
    ) -> None:
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features

    def _fit(self, reference: Batch) -> None:
        """Learn from the reference, and store the outcome in attributes that end in "_"."""
        raise NotImplementedError

    def _summarise(self, batch: Batch) -> object:
        """Reduce rows to something that adds: an array, a `RowSample`, or a tuple of those."""
        raise NotImplementedError

    def _test(self, summary: Summary) -> DriftResult:
        """Compare `summary.value` with the reference."""
        raise NotImplementedError

    def _check_inputs(self, reference: Batch) -> None:
        """Refuse bad parameters or labels, even with a reference too small to learn from."""

    def fit(
        self,
        X: TableLike | Rows,
        y: ColumnLike | None = None,
        *,
        groups: ColumnLike | None = None,
    ) -> Self:
        """Learn the reference. A failure leaves the detector as it was.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            An array, a list of rows, a data frame or an Arrow table. Of a table that comes in
            parts (see `detect`), an even sample of 200,000 rows is used.
        y : array-like of shape (n_rows,) or column name, optional
            Labels, for the detectors that use them.
        groups : array-like of shape (n_rows,) or column name, optional
            Rows with the same value, such as one patient's visits, are not independent. Copies
            and runs of like rows are found without it.

        Returns
        -------
        self
        """
        return self._fit_whole(reference_rows(X, y=y, groups=groups))

    @all_or_nothing
    def _fit_whole(self, rows: Rows) -> Self:
        self._check_alpha()
        if self.min_effect is not None and not self.min_effect >= 0:
            raise ValueError(f"min_effect must be 0 or more, got {self.min_effect!r}.")
        if rows.y is None and self.__sklearn_tags__().target_tags.required:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Without labels, use TabularDetector."
            )
        self.fit_id_ = uuid.uuid4().hex
        self._fit_rows(rows)
        return self

    def _check_alpha(self) -> None:
        check_share(self.alpha, "alpha")

    def _fit_rows(self, rows: Rows) -> None:
        table = self._reference_table(rows)
        if not (table.n_rows and table.names):
            what = "feature(s)" if table.n_rows else "sample(s)"
            shape = (table.n_rows, len(table.names))
            raise ValueError(f"X has 0 {what} (shape={shape}) while a minimum of 1 is required.")
        self.n_features_in_ = len(table.names)
        if all(isinstance(name, str) for name in table.names):
            self.feature_names_in_ = np.array(table.names, dtype=object)
        schema = self._learn_schema(table, rows.not_features)
        reference = schema.read(table, rows.y, rows.weight)
        schema, reference = schema.without_ids(reference, self._named_columns(table))
        # Twins show in whole rows, whichever columns are tested.
        reference, effects = study_reference(reference, rows.beside.get("groups"))
        self.schema_, reference = schema.of_kinds(reference, self._kinds)
        if not (self.schema_.tested_names or self._works_without_columns):
            raise ValueError(self._no_columns_message())
        effect_of = dict(zip(schema.tested_names, effects.tolist(), strict=True))
        self.design_effects_ = np.array([effect_of[name] for name in self.schema_.tested_names])
        if rows.is_calibrated:
            self.design_effects_ = np.ones_like(self.design_effects_)
        self.n_reference_ = len(reference)
        self._check_inputs(reference)
        # scikit-learn's checks fit on ten rows, so too small a reference fails only when used.
        if len(reference) >= self.min_reference_size:
            numbers = self._own_numbers(reference.numbers)
            reference = replace(reference, numbers=numbers, is_held_out=rows.is_held_out)
            self._fit(replace(reference, positions=np.arange(len(reference))))

    def _own_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """A copy, so that no detector can keep a view of the caller's array."""
        return np.array(numbers, order="F")

    def detect(self, X: TableLike | Summary, y: ColumnLike | None = None) -> DriftResult:
        """Judge a batch against the reference. The detector does not change.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or Summary
            An iterator of tables, a polars LazyFrame, or an Arrow data set or reader is read one
            chunk at a time, in bounded memory. A Dask frame or array is summarised on its workers.
        y : array-like of shape (n_rows,), iterator of them, or column name, optional
            The batch's labels, for the detectors that use them.

        Returns
        -------
        DriftResult
        """
        return self._judge(self._judgeable(X, y))

    def _judge(self, summary: Summary) -> DriftResult:
        return self._completed(self._test(summary), summary)

    def _completed(self, result: DriftResult, summary: Summary) -> DriftResult:
        untested = {}
        if self.schema_.vectors:
            result = replace(result, features=_with_vectors_as_one(result.features))
        if result.features:
            passed_over = [
                name for name in self.schema_.column_names if name not in result.features
            ]
            untested = dict.fromkeys(passed_over, "given no test")
        extra = dict.fromkeys(summary.extra, "not in the reference")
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

    def summarise(self, X: TableLike | Rows, y: ColumnLike | None = None) -> Summary:
        """Reduce rows, however few, to something small that `detect` takes in their place.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            Whole or in parts, as for `detect`.
        y : array-like of shape (n_rows,), iterator of them, or column name, optional

        Returns
        -------
        Summary
            It adds to others from the same fit.
        """
        self._check_ready()
        return partition(X, y=y).summarise(self._summarise_rows).get(None, NO_ROWS)

    def _summarise_rows(self, rows: Rows) -> Summary:
        table = Table.of(rows.X, one_column=self.n_features_in_ == 1)
        if not table.n_rows:
            return NO_ROWS
        if rows.y is None and self.needs_batch_labels:
            raise ValueError(
                f"{type(self).__name__} needs the batch's labels: call detect(X, y). Without "
                "them, use PerformanceDetector or GaussianSplitDetector."
            )
        batch = self.schema_.read(table, rows.y, rows.weight)
        return replace(self._outline(table, batch), value=self._summarise(batch))

    def _outline(self, table: Table, batch: Batch) -> Summary:
        """A summary that has all but its value."""
        unseen = {name: commonest(counts) for name, counts in batch.unseen.items()}
        extra = tuple(self.schema_.extra_columns(table))
        return Summary(None, len(batch), unseen, extra, self.fit_id_)

    def unwrap(self) -> BaseDriftDetector:
        """Find the detector that does the testing.

        Returns
        -------
        BaseDriftDetector
            This one, or for a wrapper the innermost one.
        """
        return self

    def _innermost_rows(self, rows: Rows) -> Rows:
        """Rows as the detector that does the testing gets them."""
        return rows

    def _in_time(self, window: int) -> BaseDriftDetector:
        """This unfitted detector, set up for windows of this many rows in time order."""
        from driftsplit.compose.time_calibrated import TimeCalibratedDetector

        if self.judges_loss:
            return self
        return TimeCalibratedDetector(self, window=window, alpha=self.unwrap().alpha)

    def _within(self, share: float) -> BaseDriftDetector:
        """This unfitted detector, set up for a segment that has this share of the rows."""
        return self

    def _is_reference_new_to_model(self) -> bool:
        """Whether this fit found that the user's fitted model was not trained on its rows."""
        return False

    def _scorer(self) -> PerformanceDetector | None:
        """What scores this fitted detector's model by labels, if it holds such a thing."""
        return None

    def _design_effects(self, n_batch: int) -> np.ndarray:
        """For each column, the factor on the variance of a test of this many rows."""
        if self.min_effect == 0:
            return np.ones_like(self.design_effects_)
        return self._capped(self.design_effects_, n_batch)

    @staticmethod
    def _capped(design_effects: Numeric, n_batch: int) -> np.ndarray:
        return np.minimum(design_effects, max(n_batch / _LEAST_EFFECTIVE_ROWS, 1))

    def _design_effect(self, n_batch: int) -> float:
        """The same for a test of whole rows, which may rest on any column."""
        return float(self._design_effects(n_batch).max(initial=1))

    def _reference_table(self, rows: Rows) -> Table:
        return Table.of(rows.X)

    def _learn_schema(self, table: Table, not_features: Mapping[Hashable, str]) -> Schema:
        return Schema.learn(
            table,
            self.ignore_features,
            self.categorical_features,
            not_features,
            whole_vectors=self._reads_whole_vectors,
        )

    def _named_columns(self, table: Table) -> set[Hashable]:
        """The columns that the parameters ask for, which are tested even if they look like IDs."""
        return select_columns(table.names, self.categorical_features, "categorical_features")

    @property
    def _works_without_columns(self) -> bool:
        return False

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

    def _check_ready(self) -> None:
        check_is_fitted(self)
        self._check_size("reference", self.n_reference_, self.min_reference_size)

    def _judgeable(self, X: TableLike | Rows | Summary, y: ColumnLike | None = None) -> Summary:
        if isinstance(X, Summary):
            self._check_ready()
            X.check_fit(self.fit_id_)
            summary = X
        else:
            summary = self.summarise(X, y)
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


def _with_vectors_as_one(
    features: Mapping[Hashable, FeatureResult],
) -> dict[Hashable, FeatureResult]:
    """Each vector is represented by its worst part."""
    found: dict[Hashable, FeatureResult] = {}
    for name, one in features.items():
        before = found.get(owner(name), one)
        found[owner(name)] = max(before, one, key=lambda part: (part.drift, part.effect))
    return found
