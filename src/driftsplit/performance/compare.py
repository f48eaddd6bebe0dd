"""Which of two models is better on today's rows, from labels bought where the two differ."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
from sklearn.utils import check_scalar

from driftsplit._models.libraries import is_fitted, predicts_classes
from driftsplit._models.logged import LoggedPredictions, check_logged_columns
from driftsplit._models.metrics import Metric, Scorer, Scoring, name_scorers, wants_classes
from driftsplit._models.outputs import Outcomes, Outputs, Target
from driftsplit._models.sources import learn_target, output_source
from driftsplit._parameters import draw_seed
from driftsplit._tables.labels import Labels, class_positions
from driftsplit._tables.partitions import partition
from driftsplit._tables.schema import Schema
from driftsplit._tables.table import Table
from driftsplit._typing import ColumnLike, Model, Seed, TableLike
from driftsplit.performance.reference import CONFIDENCE
from driftsplit.performance.request import LEAST_LABELS, LabelRequest, row_names
from driftsplit.performance.rows import ScoredRows
from driftsplit.performance.sampling import Design
from driftsplit.performance.verdict import build_metrics
from driftsplit.result import NoVerdictError
from driftsplit.summary import sample_positions

_MOST_ROWS = 100_000
# Either model may be quite wrong today, so this share of each belief goes evenly to all classes.
_DOUBT = 0.1
# Unless all rows weigh the same, as for accuracy, most small samples miss the few that weigh most,
# and so understate their own variance.
_LONG_TAIL = 1.35
_ERROR_PLACES = np.array([0.03, 0.2, 0.5, 0.8, 0.97])
_ERROR_CHANCES = np.array([0.08, 0.26, 0.32, 0.26, 0.08])


@dataclass(frozen=True)
class Gain:
    """The new model's score less the old one's, on all rows of the batch.

    Attributes
    ----------
    value : float
        With scikit-learn's sign, so that more is better.
    interval : (float, float)
        Holds the true gain nine times in ten.
    """

    value: float
    interval: tuple[float, float]

    @property
    def verdict(self) -> str:
        """Whether the interval shows the new model "better", "worse" or "equal", or is "open"."""
        low, high = self.interval
        if low == high == 0:
            return "equal"
        if low > 0:
            return "better"
        return "worse" if high < 0 else "open"


@dataclass(frozen=True, repr=False)
class ComparisonResult(Gain):
    """The `Gain` in the first metric.

    Attributes
    ----------
    gains : mapping
        From each metric's name to its `Gain`.
    n_labels : int
    positive : class or None
        The class whose chance was taken to be given, where the models do not name theirs.
    """

    gains: Mapping[str, Gain]
    n_labels: int
    positive: Hashable = None

    def __repr__(self) -> str:
        lines = [f"The new model against the old, by {self.n_labels:,} labels:"]
        for name, gain in self.gains.items():
            low, high = gain.interval
            lines.append(f"{name}: {gain.value:+.3g} ({low:+.3g} to {high:+.3g}), {gain.verdict}")
        if self.positive is not None:
            lines.append(f"The chances were read as those of {self.positive!r}.")
        return "\n  ".join(lines)


class _Difference(Metric):
    """A metric of the new model's answers, less the same of those that it is given."""

    def __init__(self, metric: Metric, new: Outputs) -> None:
        self.name, self.metric, self.new = metric.name, metric, new

    def linearise(
        self, outputs: Outputs, outcomes: Outcomes, weight: np.ndarray | None, values: np.ndarray
    ) -> tuple[float, np.ndarray]:
        old_score, old_influence = self.metric.linearise(outputs, outcomes, weight, values)
        new_score, new_influence = self.metric.linearise(self.new, outcomes, weight, values)
        return new_score - old_score, new_influence - old_influence


@dataclass(repr=False)
class Comparison(LabelRequest):
    """The rows to label, and the new model's gain once they are. `compare` makes one.

    It holds no model, and can be saved while the labelling is done.

    Attributes
    ----------
    rows : ndarray of int
        The positions in `X` of all rows to label, those of `more` after the earlier ones.
    """

    old: ScoredRows
    new: Outputs
    scorers: dict[str, Scorer]
    target: Target
    knows_classes: bool
    positive: Hashable

    def __repr__(self) -> str:
        return f"Comparison of two models on {len(self.drawn):,} of {len(self.old):,} rows"

    def judge(self, labels: ColumnLike) -> ComparisonResult:
        """Estimate how much better the new model is on the whole batch.

        Parameters
        ----------
        labels : array-like of shape (len(rows),)
            In the order of `rows`. One that could not be had may be missing, as long as that does
            not depend on what it would have been.

        Returns
        -------
        ComparisonResult
        """
        self._check_labels(labels)
        truth = np.full(len(self.old), np.nan)
        if len(self.drawn):
            truth[self.drawn] = self._truth(labels)
        n_labels = int(np.count_nonzero(~np.isnan(truth)))
        if n_labels < min(LEAST_LABELS, len(self.design.order)):
            raise ValueError(f"It takes at least {LEAST_LABELS} labels, and there are {n_labels}.")
        rows, gains = replace(self.old, truth=truth), {}
        beliefs = _beliefs(self.target, rows, self.new, self.design.chances(n_labels))
        for metric in build_metrics(self.scorers, self.target):
            if not n_labels:
                gains[metric.name] = Gain(0.0, (0.0, 0.0))
                continue
            # The labels crowd where the models differ, and say little of the beliefs elsewhere.
            found = self.design.score(
                _Difference(metric, self.new), rows, beliefs, self.look, mends=False
            )
            if not np.isfinite(found.value):
                raise NoVerdictError(f"{metric.name} is not defined on these labels' classes.")
            if not metric.is_accuracy:
                found = replace(found, variance=found.variance * _LONG_TAIL)
            gains[metric.name] = Gain(found.value, found.interval(CONFIDENCE))
        first = next(iter(gains.values()))
        positive = self._positive(labels) if n_labels else None
        return ComparisonResult(first.value, first.interval, gains, n_labels, positive)

    def _truth(self, labels: ColumnLike) -> np.ndarray:
        found, positive = Labels(labels, allow_gaps=True), self._positive(labels)
        if positive is None:
            return self.target.truth(labels, allow_gaps=True)
        is_positive = class_positions(found.distinct, np.array([positive])) == 0
        return np.append(is_positive, [np.nan])[found.codes]

    def _positive(self, labels: ColumnLike) -> Hashable:
        """Chances alone do not name their classes. Of two, the greater is the positive one."""
        if self.positive is not None or self.knows_classes:
            return self.positive
        found, classes = Labels(labels, allow_gaps=True), np.asarray(self.target.classes)
        if (class_positions(found.distinct, classes) < len(classes)).all():
            return None
        if len(found.distinct) != 2 or len(classes) != 2:
            raise ValueError(
                f"The labels hold {found.distinct[:5]}, and the chances do not say which class "
                "they are of. Give LoggedPredictions a dict of class to column as proba."
            )
        return found.classes().tolist()[1]


def compare(
    old: Model,
    new: Model,
    X: TableLike,
    n_labels: int = 50,
    *,
    scoring: Scoring = None,
    sample_weight: ColumnLike | None = None,
    random_state: Seed = None,
) -> Comparison:
    """Choose the rows whose labels best tell whether a new model beats the old one.

    A row whose label could not change the difference, as one on which two classifiers agree for
    accuracy, is never asked for. So `rows` may be shorter than `n_labels`.

    Parameters
    ----------
    old, new : fitted model or LoggedPredictions
        Neither may have been trained on these rows.
    X : table of shape (n_rows, n_columns)
        Whole or in parts. Of a large one, an even sample of 100,000 rows is compared.
    n_labels : int, default=50
        At least 5.
    scoring : str or scorer, or a list or dict of them, optional
        By default accuracy, or for a quantity "neg_mean_absolute_error".
    sample_weight : array-like of shape (n_rows,) or column name, optional
    random_state : int, RandomState or None

    Returns
    -------
    Comparison
        Label its `rows`, and pass the labels to its `judge`.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from driftsplit import compare
    >>> from driftsplit.datasets import make_drift
    >>> X, y, X_now, y_now = make_drift("real", random_state=0)
    >>> old = LogisticRegression().fit(X, y)
    >>> new = LogisticRegression().fit(X_now[:500], y_now[:500])
    >>> comparison = compare(old, new, X_now[500:], n_labels=30, random_state=0)
    >>> comparison.judge(y_now[500:][comparison.rows]).verdict
    'better'
    """
    check_scalar(n_labels, "n_labels", Integral, min_val=LEAST_LABELS)
    if not all(isinstance(model, LoggedPredictions) or is_fitted(model) for model in (old, new)):
        raise ValueError("compare takes fitted models, or LoggedPredictions.")
    seed = draw_seed(random_state)
    found = partition(X, sample_weight=sample_weight).numbered().sample(_MOST_ROWS, seed)
    if not len(found):
        raise ValueError("X has no rows.")
    found = found.take(sample_positions(len(found), _MOST_ROWS, seed))
    table = Table.of(found.X, one_column=True)
    logs = [model for model in (old, new) if isinstance(model, LoggedPredictions)]
    for log in logs:
        check_logged_columns(log, table)
    logged = {name: "a model's logged answers" for log in logs for name in log.columns}
    schema = Schema.learn(table, not_features=logged)
    old, new, positive = _with_one_class_named(old, new)
    batch, scorers = schema.read(table), name_scorers(scoring)
    targets = [learn_target(model, schema, batch, wants_classes(scorers)) for model in (old, new)]
    named = [one for one, model in zip(targets, (old, new), strict=True) if _names_classes(model)]
    target = _common_target(named or targets)
    if not scorers:
        scorers = name_scorers("neg_mean_absolute_error" if target.classes is None else "accuracy")
    before, after = (
        output_source(model, target, schema, batch, True, seed).outputs(batch)
        for model in (old, new)
    )
    metrics = build_metrics(scorers, target)
    for metric in metrics:
        metric.check(before)
        metric.check(after)
    rows = ScoredRows(before, np.full(len(batch), np.nan), found.weight, np.empty((len(batch), 0)))
    differences: list[Metric] = [_Difference(metric, after) for metric in metrics]
    beliefs = _beliefs(target, rows, after, np.ones(len(batch)))
    design = Design.plan(rows, beliefs, differences, n_labels, by_stakes=True)
    drawn = design.draw(np.empty(0, dtype=int), n_labels, np.random.default_rng(seed))
    request = found.positions, row_names(X, found.positions), design, drawn, 1, seed
    return Comparison(*request, rows, after, scorers, target, bool(named), positive)


def _with_one_class_named(old: Model, new: Model) -> tuple[Model, Model, Hashable]:
    """Two logs that hold only the chance of the same class, as plain columns; and that class."""
    named = [
        dict(model.proba)
        for model in (old, new)
        if isinstance(model, LoggedPredictions) and model.prediction is None
        if isinstance(model.proba, Mapping) and len(model.proba) == 1
    ]
    if len(named) < 2:
        return old, new, None
    if named[0].keys() != named[1].keys():
        raise ValueError("The two logs name the chances of different classes. Name both in one.")
    (positive,) = named[0]
    before, after = (LoggedPredictions(proba=one[positive]) for one in named)
    return before, after, positive


def _names_classes(model: Model) -> bool:
    if isinstance(model, LoggedPredictions):
        return model.prediction is not None or (
            isinstance(model.proba, Mapping) and len(model.proba) > 1
        )
    return hasattr(model, "fit") or not predicts_classes(model)


def _common_target(targets: list[Target]) -> Target:
    found = [target.classes for target in targets if target.classes is not None]
    if not found:
        return targets[0]
    if len(found) < len(targets):
        raise ValueError("One model predicts classes, and the other a quantity.")
    is_extra = class_positions(found[-1].tolist(), found[0]) == len(found[0])
    if is_extra.all():
        raise ValueError(
            f"The models share no class: {found[0].tolist()} and {found[-1].tolist()}."
        )
    return Target(np.union1d(found[0], found[-1][is_extra]) if is_extra.any() else found[0])


def _beliefs(target: Target, old: ScoredRows, new: Outputs, chances: np.ndarray) -> Outcomes:
    """Halfway between the models. They only steer the draws and steady the estimate."""
    if target.classes is not None:
        places = np.arange(len(target.classes))
        said = [
            one.prediction[:, None] == places if one.proba is None else one.proba
            for one in (old.outputs, new)
        ]
        return Outcomes.of_classes((1 - _DOUBT) * np.mean(said, axis=0) + _DOUBT / len(places))
    middle = (old.outputs.prediction + new.prediction) / 2
    known = np.flatnonzero(~np.isnan(old.truth))
    if known.size:
        misses = np.sort(old.truth[known] - middle[known])
        weights = 1 / chances[known][np.argsort(old.truth[known] - middle[known])]
        errors = np.interp(_ERROR_PLACES, (weights.cumsum() - weights / 2) / weights.sum(), misses)
    else:
        # Models differ by less than they err.
        gap = np.abs(old.outputs.prediction - new.prediction).mean()
        errors = max(2 * gap, middle.std() / 4) * np.array([-2, -0.8, 0, 0.8, 2])
    values = middle[:, None] + errors
    if middle.min() > 0:
        values = np.maximum(values, middle[:, None] / 10)
    return Outcomes(values, np.broadcast_to(_ERROR_CHANCES, values.shape))
