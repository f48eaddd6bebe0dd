"""What it takes to ask, and to refit, the models of scikit-learn and of the boosting libraries."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable, Hashable, Iterator
from importlib import import_module

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from driftsplit._typing import Model, TableLike

_BOOSTING_LIBRARIES = ("lightgbm", "xgboost", "catboost")
_WITHOUT_THRESHOLD = (
    "sklearn.ensemble._forest",
    "sklearn.ensemble._gb",
    "sklearn.ensemble._hist_gradient_boosting",
    "sklearn.linear_model._logistic",
    "sklearn.naive_bayes",
    "sklearn.neural_network",
    "sklearn.tree",
    "lightgbm",
    "xgboost",
)
_ROUND_SETTINGS = ("early_stop", "num_iter", "n_iter", "num_boost", "n_estim", "num_tree", "od_")


def thawed(model: Model) -> BaseEstimator:
    """The model itself, be it frozen or not."""
    while isinstance(model, FrozenEstimator):
        model = model.estimator
    return model


def first_step(model: Model) -> BaseEstimator:
    """What takes the rows in."""
    model = thawed(model)
    while isinstance(model, Pipeline):
        model = thawed(model[0])
    return model


def last_step(model: Model) -> BaseEstimator:
    """What gives the answers."""
    model = thawed(model)
    while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        model = thawed(model[-1] if isinstance(model, Pipeline) else model.best_estimator_)
    return model


def boosting_library(model: Model) -> str | None:
    """The library that the model's class, or one that it derives from, belongs to."""
    packages = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    return next((name for name in _BOOSTING_LIBRARIES if name in packages), None)


def has_no_threshold(model: Model) -> bool:
    """Whether a classifier is of a stock kind, which predicts its likeliest class."""
    is_stock = type(thawed(model)).__module__.startswith(("sklearn.", *_BOOSTING_LIBRARIES))
    return is_stock and type(last_step(model)).__module__.startswith(_WITHOUT_THRESHOLD)


def is_fitted(model: BaseEstimator) -> bool:
    """Whether a model is ready to answer. One that cannot be cloned and fitted has to be."""
    if isinstance(model, FrozenEstimator):
        return True
    if not (hasattr(model, "fit") and hasattr(model, "get_params")):
        return True
    if isinstance(model, Pipeline):
        return is_fitted(model[-1])
    if boosting_library(model) == "catboost":
        return bool(model.is_fitted())
    if not hasattr(model, "__sklearn_tags__"):
        return any(name.endswith("_") and not name.startswith("__") for name in vars(model))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def fitted_classes(model: BaseEstimator) -> np.ndarray | None:
    """The classes that a model knows. CatBoost's regressors list none, in an empty array."""
    classes = np.asarray(getattr(model, "classes_", ()))
    return classes if classes.size else None


def predicts_classes(model: Model) -> bool | None:
    """True for a classifier, False for a regressor, and None if the model does not say."""
    final = last_step(model)
    if fitted_classes(final) is not None:
        return True
    kind = getattr(final, "_estimator_type", None)
    if hasattr(final, "__sklearn_tags__"):
        kind = final.__sklearn_tags__().estimator_type
    if kind in ("classifier", "regressor"):
        return kind == "classifier"
    if hasattr(final, "predict_proba") or hasattr(final, "decision_function"):
        return True
    return _booster_predicts_classes(final)


def _booster_predicts_classes(model: BaseEstimator) -> bool | None:
    """A native booster says by its objective."""
    library = None if hasattr(model, "fit") else boosting_library(model)
    objective = ""
    if library == "lightgbm":
        objective = str(model.params.get("objective"))
    elif library == "xgboost":
        objective = json.loads(model.save_config())["learner"]["objective"]["name"]
    return objective.startswith(("binary", "multi")) or None


def fitted_columns(model: BaseEstimator) -> list[Hashable] | None:
    """The names of the columns that a model was fitted on, if they had any."""
    step = first_step(model)
    library = boosting_library(step)
    if library == "lightgbm":
        names = getattr(step, "booster_", step).feature_name()
        return None if names[0] == "Column_0" else list(names)
    if library == "catboost":
        return None if step.feature_names_[0] == "0" else list(step.feature_names_)
    names = getattr(step, "feature_names_in_", getattr(step, "feature_names", None))
    return None if names is None else list(names)


def fitted_width(model: BaseEstimator) -> int | None:
    """The number of columns that a model was fitted on, if it says."""
    step = first_step(model)
    for counter in ("num_feature", "num_features"):
        if boosting_library(step) and hasattr(step, counter):
            return int(getattr(step, counter)())
    return getattr(step, "n_features_in_", None) or None


def column_choices(model: BaseEstimator) -> Iterator[object]:
    """Each column, list of columns or selector that an unfitted model's steps ask for."""
    for _, _, columns in getattr(first_step(model), "transformers", ()):
        yield from [columns] if np.ndim(columns) == 0 else columns


def predict_method(model: BaseEstimator) -> Callable[[TableLike], np.ndarray] | None:
    """A model's `predict`, in a form that takes a table."""
    library = boosting_library(model)
    if library == "xgboost" and not hasattr(model, "fit"):
        matrix = import_module("xgboost").DMatrix
        return lambda X: model.predict(matrix(X, enable_categorical=True))
    is_bare_catboost = library == "catboost" and not hasattr(model, "predict_proba")
    if is_bare_catboost and fitted_classes(model) is not None:
        return lambda X: model.predict(X, prediction_type="Probability")
    return getattr(model, "predict", None)


def seeded(estimator: BaseEstimator, seed: int) -> BaseEstimator:
    """A clone whose unset random states are fixed, so that the same rows give the same fit."""
    model = clone(estimator)
    settings = model.get_params()
    unset = [name for name in settings if name.endswith("random_state") and settings[name] is None]
    return model.set_params(**dict.fromkeys(unset, seed))


def fit_copy(model: BaseEstimator, X: TableLike, y: np.ndarray, seed: int) -> BaseEstimator:
    """Fit a model like this one. A booster that stopped early gets the rounds that it kept."""
    library = boosting_library(model)
    if library == "catboost":
        return _fit_catboost(model, X, y)
    if library and not hasattr(model, "fit"):
        codes = y if y.dtype.kind in "iuf" else np.unique(y, return_inverse=True)[1]
        train = _train_lightgbm if library == "lightgbm" else _train_xgboost
        return train(model, X, codes)
    copy = seeded(model, seed)
    old, new = last_step(model), last_step(copy)
    if boosting_library(old) == "xgboost" and is_fitted(old) and old.early_stopping_rounds:
        new.set_params(early_stopping_rounds=None, n_estimators=old.best_iteration + 1)
    if boosting_library(old) == "lightgbm" and is_fitted(old):
        stops = [name for name in new.get_params() if name.startswith("early_stop")]
        rounds = old.best_iteration_ or old.booster_.current_iteration()
        new.set_params(n_estimators=rounds, **dict.fromkeys(stops, 0))
    with warnings.catch_warnings():
        if is_fitted(model):
            # The user has heard this when fitting their own, and never asked for ours.
            warnings.simplefilter("ignore", ConvergenceWarning)
        return copy.fit(X, y)


def _without_rounds(settings: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in settings.items() if not name.startswith(_ROUND_SETTINGS)}


def _train_lightgbm(booster: BaseEstimator, X: TableLike, y: np.ndarray) -> BaseEstimator:
    lightgbm = import_module("lightgbm")
    settings = _without_rounds(booster.params) | {"verbose": -1}
    rounds = booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()
    return lightgbm.train(settings, lightgbm.Dataset(X, y), rounds)


def _train_xgboost(booster: BaseEstimator, X: TableLike, y: np.ndarray) -> BaseEstimator:
    xgboost = import_module("xgboost")
    learner = json.loads(booster.save_config())["learner"]
    settings = learner["gradient_booster"]["tree_train_param"] | {
        "objective": learner["objective"]["name"],
        "num_class": learner["learner_model_param"]["num_class"],
        "verbosity": 0,
    }
    rows = xgboost.DMatrix(X, y, enable_categorical=True)
    return xgboost.train(settings, rows, booster.num_boosted_rounds())


def _fit_catboost(model: BaseEstimator, X: TableLike, y: np.ndarray) -> BaseEstimator:
    copy = model.copy()
    if not model.is_fitted():
        return copy.fit(X, y)
    settings = _without_rounds(model.get_params())
    for name in ("verbose", "silent", "logging_level", "use_best_model", "eta"):
        settings.pop(name, None)
    settings |= {
        "iterations": model.tree_count_,
        "learning_rate": model.learning_rate_,
        "cat_features": model.get_cat_feature_indices(),
        "allow_writing_files": False,
        "logging_level": "Silent",
    }
    is_bare = type(model).__name__ == "CatBoost"
    copy = type(model)(settings) if is_bare else type(model)(**settings)
    return copy.fit(X, y)
