"""Any other scikit-learn scorer. A belief counts as several weighted rows."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import accuracy_score, r2_score

from driftsplit._models.metrics.base import Metric
from driftsplit._models.outputs import Outcomes, Outputs

# Influence is measured for groups of like rows, by giving each this share more of all weight.
_NUDGE = 0.01
_BINS = 12
_MOST_CLASSES_APART = 4
_LEAST_RESAMPLED_ROWS = 5000


def is_for_classes(scorer: Callable[..., float]) -> bool | None:
    """Whether a scorer is for classes or a quantity, if it is one of scikit-learn's own."""
    module = getattr(getattr(scorer, "_score_func", None), "__module__", "")
    if not module.startswith("sklearn.metrics"):
        return None
    return not module.endswith("_regression")


@dataclass
class _Answers:
    """What a scorer that is a plain function gets as its estimator. Its `X` is row numbers."""

    outputs: Outputs
    classes_: np.ndarray | None

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return _labels(self.outputs.prediction[rows], self.classes_)

    def predict_proba(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.outputs.scores)[rows]

    def score(self, rows: np.ndarray, y: np.ndarray, **weights: np.ndarray) -> float:
        usual = r2_score if self.classes_ is None else accuracy_score
        return usual(y, self.predict(rows), **weights)


def _labels(values: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    if classes is None:
        return values
    if (values == len(classes)).any():
        # Labels that the reference lacks are one more class.
        other = "other" if classes.dtype.kind in "UO" else classes.max() + 1
        classes = np.append(classes, [other])
    return classes[values.astype(int)]


class ScorerMetric(Metric):
    """Calls the function inside a scorer on the answers themselves.

    scikit-learn has no public way to read what `make_scorer` was given, so its attributes are
    read here and nowhere else.
    """

    def __init__(self, name: str, scorer: Callable[..., float], classes: np.ndarray | None) -> None:
        self.name = name
        self.classes = classes
        self.is_plain = not hasattr(scorer, "_score_func")
        self.function = getattr(scorer, "_score_func", scorer)
        self.settings = dict(getattr(scorer, "_kwargs", {}))
        self.sign = getattr(scorer, "_sign", 1)
        self.is_error = self.sign < 0
        self.bounds = (-np.inf, 0.0 if self.is_error else np.inf)
        methods = getattr(scorer, "_response_method", "predict")
        if methods != "predict" and classes is not None:
            self.needs = "proba" if methods == "predict_proba" else "scores"
        self.parameters = inspect.signature(self.function).parameters

    def __call__(
        self, outputs: Outputs, outcomes: Outcomes, weight: np.ndarray | None = None
    ) -> float:
        is_even = weight is None and outcomes.values.shape[1] == 1
        return self._score(outputs, outcomes, None if is_even else outcomes.mass(weight))

    def _score(self, outputs: Outputs, outcomes: Outcomes, mass: np.ndarray | None) -> float:
        rows, truth, settings = np.arange(len(outputs)), outcomes.values[:, 0], dict(self.settings)
        if mass is not None:
            rows, places = np.nonzero(mass > 0)
            weight = mass[rows, places] * len(outputs)
            if "sample_weight" in self.parameters:
                settings["sample_weight"] = weight
            else:
                n_drawn = max(len(rows), _LEAST_RESAMPLED_ROWS)
                steps = (np.arange(n_drawn) + 0.5) / n_drawn * weight.sum()
                drawn = weight.cumsum().searchsorted(steps)
                rows, places = rows[drawn], places[drawn]
            truth = outcomes.values[rows, places]
        labels = _labels(truth, self.classes)
        with warnings.catch_warnings():
            # A batch may lack a class. The filters are narrow, since threads can make them stick.
            warnings.filterwarnings("ignore", category=UndefinedMetricWarning)
            warnings.filterwarnings("ignore", "y_pred contains|A single label|The y_prob values")
            if self.is_plain:
                return float(
                    self.function(_Answers(outputs, self.classes), rows, labels, **settings)
                )
            answers = self._answers(outputs.take(rows), settings)
            return self.sign * float(self.function(labels, answers, **settings))

    def _answers(self, outputs: Outputs, settings: dict[str, object]) -> np.ndarray:
        if self.needs == "prediction" or self.classes is None:
            return _labels(outputs.prediction, self.classes)
        scores, classes = np.asarray(outputs.scores), self.classes.tolist()
        if "labels" in self.parameters:
            settings.setdefault("labels", self.classes)
        if len(classes) > 2:
            return scores
        default = self.parameters.get("pos_label")
        positive = settings.get("pos_label", default.default if default else None)
        if positive not in classes:
            positive = classes[1]
        if default:
            settings["pos_label"] = positive
        return scores[:, classes.index(positive)]

    def linearise(
        self, outputs: Outputs, outcomes: Outcomes, weight: np.ndarray | None, values: np.ndarray
    ) -> tuple[float, np.ndarray]:
        score = self(outputs, outcomes, weight)
        if not np.isfinite(score):
            return np.nan, np.zeros(values.shape)
        # The rows as they are and as they might be, of which the second have no weight yet.
        both = np.hstack([outcomes.values, values])
        mass = np.hstack([outcomes.mass(weight), np.zeros(values.shape)])
        possible = Outcomes(both, mass)
        start = self._score(outputs, possible, mass)
        groups = self._groups(outputs, values)
        influence = np.zeros(values.shape)
        for group in np.unique(groups):
            is_member = groups == group
            nudged = mass.copy()
            nudged[:, outcomes.values.shape[1] :] = _NUDGE * is_member / is_member.sum()
            change = self._score(outputs, possible, nudged / (1 + _NUDGE)) - start
            influence[is_member] = change * (1 + _NUDGE) / _NUDGE
        return score, np.nan_to_num(influence)

    def _groups(self, outputs: Outputs, values: np.ndarray) -> np.ndarray:
        """A number that rows with much the same answer and outcome share."""
        said = outputs.prediction[:, None]
        if self.classes is None:
            residuals = values - said
            return 3 * _bins(residuals, 2 * _BINS) + _bins(values, 3)
        kind = (values == said).astype(int)
        if len(self.classes) <= _MOST_CLASSES_APART:
            kind = (values * (_MOST_CLASSES_APART + 1) + said).astype(int)
        if self.needs == "prediction" or outputs.scores is None:
            return kind
        known = values.astype(int).clip(max=len(self.classes) - 1)
        return kind * _BINS + _bins(np.take_along_axis(outputs.scores, known, axis=1), _BINS)


def _bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Bins that narrow towards both ends, where the influence of a row changes fastest."""
    if not values.size:
        return values.astype(int)
    shares = (1 - np.cos(np.pi * np.arange(1, n_bins) / n_bins)) / 2
    return np.quantile(values, shares).searchsorted(values)
