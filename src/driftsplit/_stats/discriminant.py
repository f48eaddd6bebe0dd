"""A classifier that tells two samples apart without any iteration."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# Products of pairs grow with the square of the width, so a wider table gets squares alone.
_WIDEST_FOR_PAIRS = 500


@dataclass
class MomentClassifier:
    """A linear discriminant on the features, their squares and their pairwise products.

    Each term is weighed by its change over its variance, and only terms that changed by more
    than the largest chance change are kept. That takes four matrix products and no iteration.
    """

    linear: np.ndarray
    quadratic: np.ndarray

    @classmethod
    def fit(cls, old: np.ndarray, new: np.ndarray) -> MomentClassifier:
        """From the features of the two samples."""

        def products(X: np.ndarray) -> np.ndarray:
            return (X.T @ X if X.shape[1] <= _WIDEST_FOR_PAIRS else (X * X).sum(axis=0)) / len(X)

        def weights(moment: Callable[[np.ndarray], np.ndarray], n_terms: int) -> np.ndarray:
            before, after = moment(old), moment(new)
            share = len(new) / (len(old) + len(new))
            mean = before + share * (after - before)
            variance = (1 - share) * moment(old * old) + share * moment(new * new) - mean**2 + 1e-4
            chance = np.sqrt(variance * (1 / len(old) + 1 / len(new)) * 2 * np.log(n_terms + 1))
            change = after - before
            # What is left of the others ranks the rows when no term stands out.
            kept = np.maximum(np.abs(change) - chance, 0.05 * np.abs(change) / np.sqrt(n_terms))
            return (np.sign(change) * kept / variance).astype(np.float32)

        width = old.shape[1]
        return cls(weights(lambda X: X.mean(axis=0), width), weights(products, width**2 // 2 + 1))

    def curvature(self, X: np.ndarray) -> np.ndarray:
        """What each feature is multiplied by in the quadratic terms."""
        return X @ self.quadratic if self.quadratic.ndim == 2 else X * self.quadratic

    def terms(self, X: np.ndarray) -> np.ndarray:
        """Each feature's part of each row's score."""
        return X * (self.linear + 0.5 * self.curvature(X))
