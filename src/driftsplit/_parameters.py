"""Parameters that mean the same in every estimator."""

from __future__ import annotations

from numbers import Real

import numpy as np
from sklearn.utils import check_random_state, check_scalar

from driftsplit._typing import Seed


def check_share(value: float, name: str, ends: str = "neither") -> None:
    """Check a parameter that lies between 0 and 1."""
    check_scalar(value, name, Real, min_val=0, max_val=1, include_boundaries=ends)
    if np.isnan(value):
        raise ValueError(f"{name} is NaN, must be between 0 and 1.")


def check_choice(value: object, name: str, choices: tuple[object, ...]) -> None:
    """Check a parameter that is one of a few words."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, got {value!r}.")


def draw_seed(random_state: Seed) -> int:
    """One integer, drawn in `fit`, from which all later randomness follows."""
    return int(check_random_state(random_state).randint(2**31 - 1))
