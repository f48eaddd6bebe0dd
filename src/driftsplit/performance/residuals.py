"""What the labels leave over once the model has answered, as numbers that can be averaged."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from driftsplit._models.outputs import Outcomes, Outputs, Target
from driftsplit.gaussian_split.chances import Calibration, model_terms
from driftsplit.performance.rows import ScoredRows

# In the reference's mean absolute errors. Larger ones are mistakes, or too rare to learn.
_LARGEST_ERROR = 100.0
# Squared errors have long tails, and should hardly steer a tree.
_SQUARES_WEIGHT = 0.02
# No class is ever ruled out.
_LEAST_CHANCE = 1e-3


@dataclass
class ClassResiduals:
    """Each class's indicator, less its chance by the model's own answers, calibrated."""

    calibration: Calibration

    @classmethod
    def learn(cls, rows: ScoredRows, n_classes: int) -> ClassResiduals:
        """From reference rows in random order."""
        terms = model_terms(rows.outputs, n_classes)
        return cls(Calibration.fit(terms, rows.truth.astype(int)))

    def chances(self, outputs: Outputs) -> np.ndarray:
        """Of shape (n_rows, n_classes)."""
        return self.calibration(model_terms(outputs, len(self.calibration.biases))).T

    def inputs(self, outputs: Outputs) -> np.ndarray:
        """The model's answers as inputs of a learner."""
        chances = self.chances(outputs)
        if chances.shape[1] == 2:
            return chances[:, 1:]
        leading = np.argsort(-self.calibration.biases, kind="stable")[:10]
        return np.column_stack([chances.max(axis=1), outputs.prediction, chances[:, leading]])

    def of(self, rows: ScoredRows) -> np.ndarray:
        """The residuals, of shape (n_rows, n_classes). Of two classes, only the second's."""
        chances = self.chances(rows.outputs)
        residuals = (rows.truth[:, None] == np.arange(chances.shape[1])) - chances
        return residuals[:, 1:] if chances.shape[1] == 2 else residuals

    def outcomes(self, outputs: Outputs, residuals: np.ndarray) -> Outcomes:
        """The beliefs for rows with these expected residuals."""
        chances = self.chances(outputs)
        if chances.shape[1] == 2:
            residuals = residuals * [-1, 1]
        mended = np.maximum(chances + residuals, _LEAST_CHANCE * chances + 1e-9)
        return Outcomes.of_classes(mended / mended.sum(axis=1, keepdims=True))


@dataclass
class QuantityResiduals:
    """The error, its size and its square, in units of the reference's mean absolute error."""

    unit: float
    scale: Target
    lowest: float

    @classmethod
    def learn(cls, rows: ScoredRows, target: Target) -> QuantityResiduals:
        """From the reference."""
        tame = rows.take(np.flatnonzero(~target.is_wild(rows.truth)))
        unit = float(np.abs(tame.truth - tame.outputs.prediction).mean()) or 1e-9 * target.unit
        # A quantity that was never negative, or never zero, stays so. Some metrics need that.
        lowest = float(tame.truth.min())
        return cls(unit, target, lowest / 2 if lowest >= 0 else -np.inf)

    def inputs(self, outputs: Outputs) -> np.ndarray:
        """The model's answers as inputs of a learner."""
        return self.scale.columns(outputs.prediction)

    def of(self, rows: ScoredRows) -> np.ndarray:
        """The residuals, of shape (n_rows, 3)."""
        errors = (rows.truth - rows.outputs.prediction) / self.unit
        errors = errors.clip(-_LARGEST_ERROR, _LARGEST_ERROR)
        return np.column_stack([errors, np.abs(errors), _SQUARES_WEIGHT * errors**2])

    def outcomes(self, outputs: Outputs, residuals: np.ndarray) -> Outcomes:
        """Four values a row that have these moments: a small and a large error, of either sign."""
        size = np.maximum(residuals[:, 1], 1e-6)
        positive = ((1 + residuals[:, 0] / size) / 2).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        variance = np.maximum(residuals[:, 2] / _SQUARES_WEIGHT / size**2 - 1, 0.1)
        # Half the mean size, and a larger one with just the chance that gives this variance.
        large = 1 + 2 * variance
        chance_large = 0.25 / (0.25 + variance)
        sizes = np.column_stack([np.full(len(size), 0.5), large]) * (size * self.unit)[:, None]
        by_size = np.column_stack([1 - chance_large, chance_large])
        values = outputs.prediction[:, None] + np.hstack([sizes, -sizes])
        chances = np.hstack([by_size * positive[:, None], by_size * (1 - positive[:, None])])
        return Outcomes(values.clip(self.lowest), chances)


Residuals: TypeAlias = ClassResiduals | QuantityResiduals


def learn_residuals(rows: ScoredRows, target: Target) -> Residuals:
    """The kind that suits the target, from reference rows in random order."""
    if target.classes is None:
        return QuantityResiduals.learn(rows, target)
    return ClassResiduals.learn(rows, len(target.classes))
