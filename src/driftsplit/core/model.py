"""The user's model: fitting it, and getting its answers on rows that it has not seen."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from driftsplit.core.labels import class_positions
from driftsplit.core.schema import Batch

_FOLDS = 5
# A model has seen the rows if it is this far from a fresh fit's held-out error
# towards the same fit's training error.
_MEMORY_SHARE = 0.7
# Shares of our own model's error.
_SUSPECT_RATIO = 0.85
_FLAWLESS_RATIO = 0.1

#: What a model raises that cannot be cloned, or fitted on these rows.
CANNOT_REFIT = (AttributeError, TypeError, ValueError, RuntimeError)

Answer = Callable[[Any, Any], np.ndarray]


def predicted_classes(model: Any, X: Any, classes: np.ndarray) -> np.ndarray:
    """Each prediction's position in `classes`; one past the end for a class not among them."""
    if hasattr(model, "predict"):
        predictions = np.ravel(model.predict(X))
    else:
        method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
        scores = np.asarray(getattr(model, method)(X))
        best = scores.argmax(axis=1) if scores.ndim == 2 else (scores > 0).astype(int)
        predictions = np.asarray(getattr(model, "classes_", classes))[best]
    distinct, codes = np.unique(predictions, return_inverse=True)
    return class_positions(distinct, classes)[codes]


def seeded(estimator: Any, seed: int) -> Any:
    """A clone whose unset random states are fixed, so that the same rows give the same fit."""
    model = clone(estimator)
    unset = [k for k, v in model.get_params().items() if k.endswith("random_state") and v is None]
    return model.set_params(**dict.fromkeys(unset, seed))


def deployed_model(estimator: Any, X: Any, y: Any, seed: int) -> Any:
    """The model inside a FrozenEstimator as it is; of anything else, a fitted clone."""
    if isinstance(estimator, FrozenEstimator):
        return estimator.estimator
    return seeded(estimator, seed).fit(X, y)


def unseen_answers(
    estimator: Any,
    reference: Batch,
    answer: Answer,
    error: Callable[[np.ndarray], np.ndarray],
    rival_errors: np.ndarray,
    seed: int,
) -> np.ndarray:
    """The model's answers on the reference, as if it had never seen those rows.

    A plain estimator is cross-fitted. A frozen one answers for itself, unless it was
    trained on these very rows: then cross-fitted clones answer in its place.

    Parameters
    ----------
    answer : callable
        Maps (model, raw rows) to the model's answers.
    error : callable
        Maps answers on the reference to each row's error.
    rival_errors : ndarray
        Out-of-sample errors of a model of our own. Only a frozen model that clearly beats
        them is suspected, so that most are never cloned.
    """
    if not isinstance(estimator, FrozenEstimator):
        return _cross_fitted(estimator, reference, answer, seed)
    answers = answer(estimator.estimator, reference.raw)
    fair = answers_if_seen(
        estimator.estimator, reference, answers, answer, error, rival_errors, seed
    )
    return answers if fair is None else fair


def answers_if_seen(
    model: Any,
    reference: Batch,
    answers: np.ndarray,
    answer: Answer,
    error: Callable[[np.ndarray], np.ndarray],
    rival_errors: np.ndarray,
    seed: int,
) -> np.ndarray | None:
    """Cross-fitted answers if a fitted model's own show that it was trained on these rows."""
    errors = error(answers)
    if not _clearly_lower(errors, _SUSPECT_RATIO * rival_errors):
        return None
    try:
        held_out = _cross_fitted(model, reference, answer, seed)
        training_error = error(
            answer(deployed_model(model, reference.raw, reference.y, seed), reference.raw)
        ).mean()
    except CANNOT_REFIT as failure:
        if errors.mean() >= _FLAWLESS_RATIO * rival_errors.mean():
            return None
        raise ValueError(
            "The frozen model makes almost no errors on the reference, as if it was trained on "
            "it, and it could not be refitted to check. Fit the detector on labelled rows that "
            "the model was not trained on."
        ) from failure
    held_out_errors = error(held_out)
    gain, most = (held_out_errors.mean() - lower for lower in (errors.mean(), training_error))
    has_seen_them = _clearly_lower(errors, held_out_errors) and gain >= _MEMORY_SHARE * most
    return held_out if has_seen_them else None


def _clearly_lower(errors: np.ndarray, others: np.ndarray) -> bool:
    gain = others.astype(float) - errors
    return bool(gain.mean() > 2 * gain.std() / np.sqrt(len(gain)))


def _cross_fitted(estimator: Any, reference: Batch, answer: Answer, seed: int) -> np.ndarray:
    order = np.random.default_rng(seed).permutation(len(reference))
    folds = np.array_split(order, min(_FOLDS, len(order)))
    answers = []
    for fold in folds:
        others = reference.take(np.setdiff1d(order, fold))
        model = deployed_model(estimator, others.raw, others.y, seed)
        answers.append(answer(model, reference.take(fold).raw))
    return np.concatenate(answers)[np.argsort(order)]
