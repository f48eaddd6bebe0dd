"""A classifier that keeps up with drift, as a pool of any base classifier."""

from __future__ import annotations

import copy
from numbers import Integral
from typing import Self

import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.utils import Tags, check_array, check_scalar, column_or_1d, get_tags
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from driftsplit._models.inputs import documents, reads_text
from driftsplit._models.libraries import fitted_classes, is_fitted, predicts_classes, thawed
from driftsplit._parameters import check_choice, draw_seed
from driftsplit._tables.containers import as_array, count_rows, plain_container
from driftsplit._tables.labels import Labels
from driftsplit._tables.rows import Rows
from driftsplit._tables.table import Table
from driftsplit._typing import ColumnLike, Seed, TableLike
from driftsplit.adapt.aue import AccuracyUpdated
from driftsplit.adapt.blend import Blend
from driftsplit.adapt.dwm import WeightedMajority
from driftsplit.adapt.learn_nse import LearnNSE
from driftsplit.adapt.members import Lesson, Member, Pool, Trainer
from driftsplit.base import all_or_nothing

_POOLS: dict[str, type[Pool]] = {
    "blend": Blend,
    "learn++.nse": LearnNSE,
    "dwm": WeightedMajority,
    "aue": AccuracyUpdated,
}
_ONE_MEMBER_A_BATCH = ("learn++.nse", "aue")
# For those, a batch under half of an earlier one waits for more rows, up to this many. A member of
# a few rows would look flawless on them, and outvote the rest.
_ENOUGH_ROWS = 200


class AdaptiveClassifier(ClassifierMixin, BaseEstimator):
    """A pool of classifiers that learns from each labelled batch, in bounded memory.

    Parameters
    ----------
    estimator : classifier, optional
        Members are clones of it. A pipeline gets raw frames as they are. If it is fitted, it is
        also the first member, as it is. By default a forest of 20 trees.
    method : {"blend", "learn++.nse", "dwm", "aue"}, default="blend"
        "blend" is ours. It weighs the first model, and models of the latest third of a batch,
        batch, three batches and all kept rows, by their recent Brier scores. The others are
        published, and are made for batches of a few hundred rows or more.
    max_rows : int, default=12000
        The most rows that are kept, and that one member learns from.
    random_state : int, RandomState or None
        Also for the members, where their own is None.

    Attributes
    ----------
    classes_ : ndarray
        It grows when a class appears.
    estimators_ : list
        The members. One that has seen a single class is None.
    weights_ : ndarray of shape (n_members,)
    n_rows_seen_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    References
    ----------
    Elwell and Polikar (2011), "Incremental learning of concept drift in nonstationary
    environments".

    Kolter and Maloof (2007), "Dynamic weighted majority".

    Brzezinski and Stefanowski (2014), "Reacting to different types of concept drift".

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LogisticRegression
    >>> from driftsplit import AdaptiveClassifier
    >>> X = np.random.default_rng(0).normal(size=(2000, 2))
    >>> model = AdaptiveClassifier(LogisticRegression()).fit(X[:500], X[:500, 0] > 0)
    >>> for batch in (X[500:1000], X[1000:1500]):
    ...     model = model.partial_fit(batch, batch[:, 1] > 0)
    >>> model.score(X[1500:], X[1500:, 1] > 0) > 0.9
    True
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        method: str = "blend",
        max_rows: int = 12_000,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.max_rows = max_rows
        self.random_state = random_state

    @property
    def _base(self) -> BaseEstimator:
        return RandomForestClassifier(20) if self.estimator is None else thawed(self.estimator)

    def fit(self, X: TableLike, y: ColumnLike) -> Self:
        """Start afresh, with these rows as the first batch. A failure changes nothing.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            In time order.
        y : array-like of shape (n_rows,) or column name

        Returns
        -------
        self
        """
        return self._start(X, y, None)

    @all_or_nothing
    def _start(self, X: TableLike, y: ColumnLike, classes: ColumnLike | None) -> Self:
        check_choice(self.method, "method", tuple(_POOLS))
        check_scalar(self.max_rows, "max_rows", Integral, min_val=10)
        base, given = self._base, None
        if predicts_classes(base) is False or not hasattr(base, "get_params"):
            raise TypeError("estimator must be a classifier with scikit-learn's interface.")
        known = fitted_classes(base) if is_fitted(base) else None
        if known is not None:
            given, self.classes_ = Member(copy.deepcopy(base), known, is_given=True), known
        self.pool_ = _POOLS[self.method].start(given)
        self.waiting_: Lesson | None = None
        self.least_batch_ = 0
        self.seed_, self.n_rows_seen_ = draw_seed(self.random_state), 0
        self._learn(X, y, classes)
        return self

    def partial_fit(self, X: TableLike, y: ColumnLike, classes: ColumnLike | None = None) -> Self:
        """Learn the next labelled batch. A failure changes nothing.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            In time order.
        y : array-like of shape (n_rows,) or column name
            It may hold classes that are new.
        classes : array-like, optional
            Classes to have a column in `predict_proba` before they appear.

        Returns
        -------
        self
        """
        if not hasattr(self, "pool_"):
            return self._start(X, y, classes)
        self._learn(X, y, classes)
        return self

    def _learn(self, X: TableLike, y: ColumnLike, declared: ColumnLike | None) -> None:
        if y is None:
            raise ValueError(
                "AdaptiveClassifier requires y to be passed, but the target y is None."
            )
        if isinstance(y, str):
            named = Rows.of(X, {"y": y})
            X, y = named.X, named.beside["y"]
        table = self._checked(X, reset=not self.n_rows_seen_)
        labels = _read_labels(Rows.of(table, {"y": plain_container(y)}).beside["y"])
        known = [one for one in (vars(self).get("classes_"), declared) if one is not None]
        classes = unique_labels(labels, *map(np.asarray, known))
        positions = self.n_rows_seen_ + np.arange(len(labels))
        rng = np.random.default_rng([self.seed_, self.n_rows_seen_])
        train = Trainer(self._base, classes, self.max_rows, rng)
        lesson = Lesson(table, labels, positions).after(self.waiting_)
        if len(lesson) < self.least_batch_:
            self.waiting_ = lesson.take(slice(None))
        else:
            self.pool_, self.waiting_ = self.pool_.learn(lesson, train), None
            if self.method in _ONE_MEMBER_A_BATCH:
                self.least_batch_ = max(self.least_batch_, min(len(lesson) // 2, _ENOUGH_ROWS))
        self.classes_, self.n_rows_seen_ = classes, self.n_rows_seen_ + len(labels)

    def _checked(self, X: TableLike, *, reset: bool) -> TableLike:
        """A frame with the first batch's columns in their order, or an array."""
        if reads_text(self._base):
            return documents(X)
        X = plain_container(X)
        if is_into_dataframe(X):
            table, names = Table.of(X), list(vars(self).get("feature_names_in_", ()))
            if not table.n_rows:
                raise ValueError("X has no rows.")
            X = table.native(names) if names and set(names) <= set(table.names) else X
        else:
            X = as_array(X) if isinstance(X, list | tuple) else X
            X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Give the pool's chances; for "learn++.nse" and "dwm", its shares of the vote.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        check_is_fitted(self)
        table = self._checked(X, reset=False)
        return self.pool_.chances(table, count_rows(table), self.classes_)

    def predict(self, X: TableLike) -> np.ndarray:
        """Give the likeliest classes.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    @property
    def estimators_(self) -> list[BaseEstimator | None]:
        return [member.model for member, _ in self.pool_.weighted()]

    @property
    def weights_(self) -> np.ndarray:
        return np.array([weight for _, weight in self.pool_.weighted()])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self._base, "__sklearn_tags__"):
            tags.input_tags = get_tags(self._base).input_tags
        return tags


def _read_labels(y: ColumnLike) -> np.ndarray:
    labels = column_or_1d(np.asarray(y), warn=True)
    found = Labels(labels)
    if labels.dtype == object and not all(isinstance(one, str) for one in found.distinct):
        labels = np.array(labels.tolist())
    check_classification_targets(labels)
    return labels
