"""From scores to each row's class chances, and EM for what a batch may have changed in them.

Chances are shaped (n_classes, n_rows), with any further axes in front.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from driftsplit._models.outputs import Outputs

# Forests give many probabilities of exactly 0 and 1, which would have no log-odds.
_SMOOTHING = 0.05
# The calibration also gets an axis that reaches further, to tell a sure row from a likely one.
_FINE_SMOOTHING = 0.002
_ROWS_CALIBRATED = 6000
_PRIOR = 0.1
_SHARE_STEPS = 200
_SHARE_TOLERANCE = 3e-4


def log_odds(probabilities: np.ndarray, smoothing: float = _SMOOTHING) -> np.ndarray:
    """The axis that a split stands on."""
    return np.log((probabilities + smoothing) / (1 + smoothing - probabilities))


def normalised(log_chances: np.ndarray) -> np.ndarray:
    """Chances that add up to one over the classes."""
    chances = np.exp(log_chances - log_chances.max(axis=-2, keepdims=True))
    return chances / chances.sum(axis=-2, keepdims=True)


def score_terms(probabilities: np.ndarray) -> list[np.ndarray]:
    """What the chances may depend on: the log-odds, and a term that can bend them."""
    return [log_odds(probabilities, _FINE_SMOOTHING), probabilities]


def model_terms(outputs: Outputs, n_classes: int) -> list[np.ndarray]:
    """The same for a model's answers."""
    terms = [(outputs.prediction == np.arange(n_classes)[:, None]).astype(np.float32)]
    if outputs.proba is not None:
        terms += score_terms(outputs.proba.T.astype(np.float32))
    elif outputs.decision is not None:
        terms.append(np.arcsinh(outputs.decision.T).astype(np.float32))
    return terms


@dataclass
class Calibration:
    """A weight for each term, and a bias for each class."""

    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def fit(cls, terms: list[np.ndarray], y: np.ndarray) -> Calibration:
        """By greatest likelihood, under a weak prior that keeps separable classes finite."""
        y = y[:_ROWS_CALIBRATED]
        stacked = np.array([term.reshape(term.shape[-2:])[:, : len(y)] for term in terms], float)
        n_terms, n_classes, n_rows = stacked.shape
        members = y == np.arange(n_classes)[:, None]
        flat = stacked.reshape(n_terms, -1)

        def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            total = (parameters[:n_terms] @ flat).reshape(n_classes, n_rows)
            chances = normalised(total + parameters[n_terms:, None])
            errors = chances - members
            slope = np.append(flat @ errors.ravel(), errors.sum(axis=1)) + _PRIOR * parameters
            loss = _PRIOR / 2 * parameters @ parameters - np.log(chances[members] + 1e-300).sum()
            return loss / n_rows, slope / n_rows

        start = np.zeros(n_terms + n_classes)
        found = minimize(cost, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-7}).x
        return cls(found[:n_terms].astype(np.float32), found[n_terms:].astype(np.float32))

    def __call__(self, terms: list[np.ndarray]) -> np.ndarray:
        total = self.biases[:, None]
        for weight, term in zip(self.weights, terms, strict=True):
            total = total + weight * term
        return normalised(total)


def with_shares(chances: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """The chances once each class is `ratios` times as common."""
    weighted = chances * ratios[:, None].astype(chances.dtype)
    return weighted / weighted.sum(axis=-2, keepdims=True)


def refit_shares(chances: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, bool]:
    """EM for the mixture's weights alone (Saerens et al. 2002): their ratios, and convergence."""
    ratios = np.ones(len(shares), np.float32)
    shares = shares + 1e-9
    for _ in range(_SHARE_STEPS):
        new = ratios * (chances @ (1 / (ratios @ chances))) / (chances.shape[1] * shares) + 1e-9
        step = np.abs(new - ratios) @ shares
        ratios = new.astype(np.float32)
        if step < _SHARE_TOLERANCE:
            return ratios, True
    return ratios, False


def held_to_shares(chances: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The ratios for `with_shares` that make the mean chances equal to `shares`."""
    ratios = np.ones(len(shares), np.float32)
    for _ in range(30):
        ratios = (chances.shape[1] * shares / (chances @ (1 / (ratios @ chances)) + 1e-9)).astype(
            "f"
        )
        ratios = ratios.clip(1e-6 * ratios.max())
    return ratios
