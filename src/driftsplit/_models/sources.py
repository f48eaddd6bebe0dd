"""One way to get a model's answers: from the model, from a log, or from our own stand-in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from sklearn.base import BaseEstimator

from driftsplit._models import libraries, training_rows
from driftsplit._models.inputs import ModelInputs
from driftsplit._models.logged import LoggedPredictions, LoggedSource
from driftsplit._models.outputs import Outputs, Target
from driftsplit._stats.ranks import ks_moves, sorted_columns
from driftsplit._tables.batch import Batch, deal_folds
from driftsplit._tables.labels import Labels, class_positions
from driftsplit._tables.schema import Schema
from driftsplit._tables.table import Table
from driftsplit._typing import Model, TableLike

_ROWS_REFITTED = 20_000
_ROWS_PROBED = 200
# With fewer rows than this to a column, even a plain linear model flatters its training rows.
_ROWS_PER_COLUMN = 30


class Answerer(Protocol):
    """Whatever is ready to answer for rows."""

    def outputs(self, batch: Batch) -> Outputs:
        """The answers for new rows."""


class OutputSource(Answerer, Protocol):
    """Where a detector gets the answers of the model that it watches.

    `others` are some of the reference's rows, and `rival_errors` the squared errors on them of
    a model of our own that has not seen them.
    """

    target: Target

    def fit(
        self, reference: Batch, others: Batch, rival_errors: np.ndarray | None, cap: int
    ) -> tuple[Batch, Outputs]:
        """Get ready, and answer for up to `cap` rows of the reference as if they were new."""

    def fit_apart(
        self, reference: Batch, taught: Batch, others: Batch, rival_errors: np.ndarray | None
    ) -> None:
        """Get ready, such that one model, to which `others` are new, gives all answers."""


def output_source(
    estimator: Model, target: Target, schema: Schema, reference: Batch, with_scores: bool, seed: int
) -> OutputSource:
    """The source for a user's `estimator`. Without `with_scores` it gives predictions alone."""
    if isinstance(estimator, LoggedPredictions):
        return LoggedSource(estimator, target, with_scores, seed)
    model, is_fitted = libraries.thawed(estimator), libraries.is_fitted(estimator)
    inputs = ModelInputs.learn(model, is_fitted, schema, reference.raw)
    source = ModelSource(model, inputs, target, with_scores, seed, is_fitted)
    if is_fitted and target.classes is not None:
        answers = _probe(model, inputs, reference)
        source.predicts_chances = answers is not None and _are_chances(answers)
        source.check_likeliest(reference)
    return source


def learn_target(
    estimator: Model | None, schema: Schema, reference: Batch, wants_classes: bool | None = None
) -> Target:
    """Classes or a quantity: as the model says, or else the metric, or else the labels."""
    if isinstance(estimator, LoggedPredictions):
        return _logged_target(estimator, reference, wants_classes)
    says = None if estimator is None else libraries.predicts_classes(estimator)
    answers = None
    if estimator is not None and libraries.is_fitted(estimator):
        model = libraries.thawed(estimator)
        answers = _probe(model, ModelInputs.learn(model, True, schema, reference.raw), reference)
    if reference.y is None:
        return _unlabelled_target(libraries.thawed(estimator), says, answers)
    labels = Labels(reference.y)
    if says is None and answers is not None and Labels(answers.ravel()).is_continuous:
        says = _are_chances(answers) and not labels.is_continuous
    return _labelled_target(labels, wants_classes if says is None else says)


def _labelled_target(labels: Labels, has_classes: bool | None) -> Target:
    if has_classes is False or (has_classes is None and labels.is_continuous):
        return Target.of_quantity(labels.numbers())
    if labels.is_continuous and (labels.numbers() % 1).any():
        raise ValueError(
            "y is continuous, and this needs classes. For regression, use PerformanceDetector or "
            "StudentTeacherDetector."
        )
    return Target(labels.classes())


def _unlabelled_target(
    model: BaseEstimator, has_classes: bool | None, answers: np.ndarray | None
) -> Target:
    classes = libraries.fitted_classes(model)
    if classes is not None or answers is None:
        return Target(np.arange(2) if classes is None else classes)
    if answers.ndim == 2:
        return Target(np.arange(answers.shape[1]))
    if has_classes and _are_chances(answers):
        return Target(np.arange(2))
    return _labelled_target(Labels(answers), has_classes)


def _logged_target(log: LoggedPredictions, reference: Batch, wants_classes: bool | None) -> Target:
    table = Table.of(reference.raw, one_column=True)
    predicted = None
    if log.prediction is not None:
        predicted = Labels(table.column(log.prediction), allow_gaps=True)
    has_classes = True if log.proba is not None else wants_classes
    if reference.y is not None:
        labels = Labels(reference.y)
        is_regression = predicted is not None and predicted.is_continuous
        if has_classes is None and is_regression and len(labels.distinct) > 2:
            has_classes = False
        return _labelled_target(labels, has_classes)
    if isinstance(log.proba, Mapping) and len(log.proba) > 1:
        return Target(np.unique(list(log.proba)))
    return Target(np.arange(2)) if predicted is None else _labelled_target(predicted, has_classes)


def _probe(model: BaseEstimator, inputs: ModelInputs, reference: Batch) -> np.ndarray | None:
    """What `predict` gives for some rows, unless it is known to give classes."""
    predict = libraries.predict_method(model)
    if predict is None or hasattr(model, "predict_proba") or hasattr(model, "decision_function"):
        return None
    some = reference.sample(_ROWS_PROBED, 0)
    return _squeezed(predict(inputs(some.raw)))


def _squeezed(answers: np.ndarray) -> np.ndarray:
    answers = np.asarray(answers)
    return answers[:, 0] if answers.shape[1:] == (1,) else answers


def _are_chances(answers: np.ndarray) -> bool:
    if answers.dtype.kind != "f" or answers.min() < 0 or answers.max() > 1:
        return False
    return answers.ndim == 2 or bool((answers % 1).any())


@dataclass
class ModelSource:
    """A user's model: as it is if it came fitted, and otherwise a fitted clone.

    Attributes
    ----------
    predicts_chances : bool
        Whether its `predict` gives class chances, as a native booster's does.
    was_refitted : bool
        Whether copies had to answer for the reference.
    predicts_likeliest : bool
        Whether its `predict` only picks the highest chance, and so need not be called.
    """

    model: BaseEstimator
    inputs: ModelInputs
    target: Target
    with_scores: bool
    seed: int
    is_fitted: bool = True
    predicts_chances: bool = False
    was_refitted: bool = False
    predicts_likeliest: bool = False

    def fit(
        self, reference: Batch, others: Batch, rival_errors: np.ndarray | None, cap: int
    ) -> tuple[Batch, Outputs]:
        """The model's own answers, or those of cross-fitted copies if it has seen the rows."""
        if self.is_fitted and not self._has_seen(reference, others, rival_errors):
            rows = reference.sample(cap, self.seed)
            return rows, self.outputs(rows)
        self.was_refitted = True
        rows = reference.sample(min(cap, _ROWS_REFITTED), self.seed)
        folds = deal_folds(rows.groups, len(rows), training_rows.FOLDS, self.seed)
        answers = []
        for fold in np.unique(folds):
            copy = self._fitted_on(rows.take(np.flatnonzero(folds != fold)))
            answers.append(copy.outputs(rows.take(np.flatnonzero(folds == fold))))
        if not self.is_fitted:
            self._become(self._fitted_on(reference))
            self.check_likeliest(reference)
        places = np.argsort(np.argsort(folds, kind="stable"))
        return rows, Outputs.join(answers).take(places)

    def fit_apart(
        self, reference: Batch, taught: Batch, others: Batch, rival_errors: np.ndarray | None
    ) -> None:
        """Keep the model unless it has seen `others`. Then a copy that `taught` fits answers."""
        if not self.is_fitted or self._has_seen(reference, others, rival_errors):
            self._become(self._fitted_on(taught))

    def check_likeliest(self, reference: Batch) -> None:
        """Learn whether one call of the model gives both its chances and its predictions."""
        own, classes = libraries.fitted_classes(self.model), self.target.classes
        if own is None or classes is None or own.tolist() != classes.tolist():
            return
        if self.with_scores and libraries.has_no_threshold(self.model):
            found = self.outputs(reference.sample(_ROWS_PROBED, 0))
            if found.proba is not None:
                self.predicts_likeliest = bool(
                    (found.proba.argmax(axis=1) == found.prediction).all()
                )

    def _become(self, copy: ModelSource) -> None:
        self.model, self.predicts_likeliest = copy.model, False
        self.is_fitted = self.was_refitted = True

    def _truth(self, rows: Batch) -> np.ndarray:
        """The labels; or, where there are none, the model's own predictions."""
        return self.outputs(rows).prediction if rows.y is None else self.target.truth(rows.y)

    def _fitted_on(self, rows: Batch) -> ModelSource:
        truth = self._truth(rows)
        is_wild = self.target.is_wild(truth)
        if is_wild.any():
            rows, truth = rows.take(np.flatnonzero(~is_wild)), truth[~is_wild]
        labels = self.target.labels(truth)
        model = libraries.fit_copy(self.model, self.inputs(rows.raw), labels, self.seed)
        return replace(self, model=model, is_fitted=True, predicts_likeliest=False)

    def _has_seen(self, reference: Batch, others: Batch, rival_errors: np.ndarray | None) -> bool:
        if reference.is_held_out:
            return False
        scored = replace(self, with_scores=True)
        outputs, truth = scored.outputs(others), self._truth(others)
        errors = training_rows.squared(training_rows.misses(self.target, outputs, truth))
        is_wide = len(reference) < _ROWS_PER_COLUMN * len(self.inputs.names)
        if not (is_wide or training_rows.is_suspect(errors, rival_errors)):
            return False
        try:
            if others.y is None and outputs.proba is None:
                # Against its own predictions such a model is flawless, wherever it was trained.
                return self.target.classes is None and self._is_noisier_than_a_copy(others, truth)
            return scored._is_better_than_copies(reference.sample(_ROWS_REFITTED, self.seed))
        except Exception:  # Each library has its own way to say that it cannot refit a model.
            if others.y is not None:
                training_rows.refuse_if_flawless(self.target, outputs, truth, rival_errors)
            return False

    def _is_better_than_copies(self, rows: Batch) -> bool:
        truth = self._truth(rows)

        def copy_misses(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            answers = self._fitted_on(rows.take(train)).outputs(rows.take(test))
            return training_rows.misses(self.target, answers, truth[test])

        own = training_rows.misses(self.target, self.outputs(rows), truth)
        folds = deal_folds(rows.groups, len(rows), training_rows.FOLDS, self.seed)
        labels = None if rows.y is None else self.target.columns(truth)
        return training_rows.has_seen(own, folds, copy_misses, labels)

    def _is_noisier_than_a_copy(self, rows: Batch, predictions: np.ndarray) -> bool:
        """On its training rows, a regressor repeats noise that no imitation of it can."""
        taught, others = rows.split(1 / 3, len(rows), self.seed)
        imitated = self._fitted_on(rows.take(taught)).outputs(rows.take(others)).prediction
        own = predictions[others]
        pvalue = ks_moves(sorted_columns(own[:, None]), imitated[:, None])[1][0]
        return bool(imitated.std() < own.std() and pvalue < 0.1)

    def outputs(self, batch: Batch) -> Outputs:
        """The model's answers, with one column of scores for each of the target's classes."""
        X, classes = self.inputs(batch.raw), self.target.classes
        predict = libraries.predict_method(self.model)
        if classes is None:
            return Outputs(_quantities(predict(X) if predict else None))
        proba = decision = None
        if predict and self.predicts_chances:
            proba = self._by_class(_squeezed(predict(X)), classes, are_chances=True)
        elif self.with_scores or predict is None:
            proba, decision = self._scores(X, classes)
        if predict and not (
            self.predicts_chances or (self.predicts_likeliest and proba is not None)
        ):
            # A classifier with a threshold of its own does not predict its likeliest class.
            predicted = Labels(_squeezed(predict(X)))
            prediction = class_positions(predicted.distinct, classes)[predicted.codes]
        elif proba is not None or decision is not None:
            prediction = np.argmax(decision if proba is None else proba, axis=1)  # type: ignore[arg-type]
        else:
            raise TypeError("estimator needs predict, predict_proba or decision_function.")
        return Outputs(prediction, proba, decision) if self.with_scores else Outputs(prediction)

    def _scores(
        self, X: TableLike, classes: np.ndarray
    ) -> tuple[np.ndarray | None, np.ndarray | None]:
        if hasattr(self.model, "predict_proba"):
            return self._by_class(self.model.predict_proba(X), classes, are_chances=True), None
        # One against one gives a value for each pair of classes, not for each class.
        shape = getattr(libraries.last_step(self.model), "decision_function_shape", None)
        if hasattr(self.model, "decision_function") and (shape != "ovo" or len(classes) == 2):
            return None, self._by_class(self.model.decision_function(X), classes, are_chances=False)
        return None, None

    def _by_class(self, scores: np.ndarray, classes: np.ndarray, are_chances: bool) -> np.ndarray:
        scores = np.asarray(scores, dtype=float)
        own = libraries.fitted_classes(self.model)
        if not np.isfinite(scores).all():
            raise ValueError("The model's scores hold NaN or infinity.")
        if own is None or len(own) > 1:
            scores = _squeezed(scores)
        if scores.ndim == 1:
            scores = np.column_stack([1 - scores if are_chances else -scores, scores])
        if own is None:
            own = classes if len(classes) == scores.shape[1] else np.arange(scores.shape[1])
        aligned = np.full((len(scores), len(classes) + 1), 0.0 if are_chances else scores.min())
        aligned[:, class_positions(own.tolist(), classes)] = scores
        return aligned[:, :-1]


def _quantities(answers: np.ndarray | None) -> np.ndarray:
    if answers is None:
        raise TypeError("y is a quantity, so estimator needs a predict method.")
    predictions = _squeezed(answers).astype(float)
    if predictions.ndim != 1 or not np.isfinite(predictions).all():
        raise ValueError("The model must predict one finite number a row.")
    return predictions
