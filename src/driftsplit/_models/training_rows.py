"""Whether a fitted model was trained on the reference, where its answers would flatter it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from driftsplit._models.outputs import Outputs, Target

FOLDS = 5
# Only a model whose errors are clearly under this share of our own forest's is suspected, so
# that weak ones are never cloned.
_SUSPECT_RATIO = 0.95
# A model has seen the rows if it is this far from a fresh fit's held-out error towards the same
# fit's training error.
_MEMORY_SHARE = 0.7
# Or if it is this far, and leans towards the labels as no amount of data would make it.
_LEAST_MEMORY_SHARE = 0.1
# A model that cannot be refitted is refused below this share of the mistakes that are expected.
_FLAWLESS_RATIO = 0.15
_LEAST_EXPECTED_MISTAKES = 20
# In deviations of a quantity, so that a few wild labels decide nothing.
_LARGEST_ERROR = 5.0
_FLAWLESS = (
    "The model makes almost no errors on the reference, as if it was trained on it, and it could "
    "not be refitted to check. Fit the detector on labelled rows that the model was not trained on."
)

#: Fits a copy of the model on the first rows, and returns its `misses` on the others.
CopyMisses = Callable[[np.ndarray, np.ndarray], np.ndarray]


def misses(target: Target, outputs: Outputs, truth: np.ndarray) -> np.ndarray:
    """Labels less chances or predictions. They show flattery that accuracy can hide."""
    answers = target.answer_columns(Outputs(outputs.prediction, outputs.proba))
    return (target.columns(truth) - answers).clip(-_LARGEST_ERROR, _LARGEST_ERROR).astype(float)


def squared(misses: np.ndarray) -> np.ndarray:
    """Each row's Brier score or squared error."""
    return (misses**2).sum(axis=1)


def is_suspect(errors: np.ndarray, rival_errors: np.ndarray | None) -> bool:
    """Whether the model does so well that it is worth refitting, to check."""
    return rival_errors is None or _margin(errors, _SUSPECT_RATIO * rival_errors) > 2


def has_seen(
    own: np.ndarray, folds: np.ndarray, copy_misses: CopyMisses, labels: np.ndarray | None
) -> bool:
    """Compare a model's misses with those of copies, on rows that they have and have not seen."""
    everyone, is_first = np.arange(len(own)), folds == 0
    held_out = copy_misses(everyone[~is_first], everyone)
    training_error = squared(held_out[~is_first]).mean()
    if _margin(squared(own[is_first]), squared(held_out[is_first])) < 1:
        return False
    for fold in range(1, FOLDS):
        held_out[folds == fold] = copy_misses(everyone[folds != fold], everyone[folds == fold])
    if _margin(squared(own), squared(held_out)) < 2:
        return False
    gain = squared(held_out).mean() - squared(own).mean()
    memory = squared(held_out).mean() - training_error
    if memory < 0.02 * training_error:
        return False  # Such a model could not flatter its training rows by much.
    if gain >= _MEMORY_SHARE * memory:
        return True
    if labels is None or gain < _LEAST_MEMORY_SHARE * memory:
        return False
    # It may have been trained on some of the rows, or on many more than these.
    leans = _margin(np.zeros(len(own)), _lean(own, held_out)) > 3
    return leans and _is_too_modest(own, held_out, labels)


def _is_too_modest(own: np.ndarray, held_out: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the labels lie further from their mean than the model says, unlike its copies."""
    centred = labels - labels.mean(axis=0)
    modesty, of_copies = ((missed * (centred - missed)).sum(axis=1) for missed in (own, held_out))
    usual = max(of_copies.mean(), 0) * squared(own).mean() / squared(held_out).mean()
    return _margin(np.full(len(own), 3 * usual), modesty) > 5


def _lean(better: np.ndarray, worse: np.ndarray) -> np.ndarray:
    """How far the labels lie beyond the better answers, seen from the worse ones.

    A model that only knows more overshoots as often as not. One that remembers a label has moved
    part of the way towards it.
    """
    return (better * (worse - better)).sum(axis=1)


def refuse_if_flawless(
    target: Target, outputs: Outputs, truth: np.ndarray, rival_errors: np.ndarray | None
) -> None:
    """Raise for a model that cannot be refitted, and makes next to no mistakes."""
    if target.classes is None:
        _refuse_exact_answers(outputs.prediction, truth)
        return
    expected = []
    if outputs.proba is not None:
        expected.append((1 - outputs.proba.max(axis=1)).sum())
    if rival_errors is not None:
        expected.append(np.count_nonzero(rival_errors > 0.25 * min(len(target.classes) - 1, 2)))
    mistakes = np.count_nonzero(outputs.prediction != truth)
    least = min(expected, default=0)
    if least >= _LEAST_EXPECTED_MISTAKES and mistakes < _FLAWLESS_RATIO * least:
        raise ValueError(_FLAWLESS)


def _refuse_exact_answers(prediction: np.ndarray, truth: np.ndarray) -> None:
    """A good regressor's errors can be any share of a rival's, but they are not zero."""
    if np.allclose(prediction, truth, rtol=1e-6, atol=0) and np.ptp(truth):
        raise ValueError(_FLAWLESS)


def _margin(errors: np.ndarray, others: np.ndarray) -> float:
    """By how many standard errors the first errors are lower."""
    gain = others - errors
    return float(gain.mean() / (gain.std() / np.sqrt(len(gain)) + 1e-12))
