"""Small networks that torch trains, and that are then kept and run as plain arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from driftsplit._extras import require
from driftsplit._models.learners import Network

if TYPE_CHECKING:
    from torch import Tensor


def trainable(values: np.ndarray) -> Tensor:
    """A parameter that starts at these values."""
    return require("torch").from_numpy(values.astype(np.float32)).requires_grad_()


class Layers:
    """A perceptron under training. NumPy draws its start, so torch's global seed is left alone."""

    def __init__(self, sizes: Sequence[int], rng: np.random.Generator) -> None:
        self.weights = [trainable(rng.normal(0, a**-0.5, (a, b))) for a, b in pairwise(sizes)]
        self.biases = [trainable(np.zeros(size)) for size in sizes[1:]]
        self.parameters = self.weights + self.biases

    def __call__(self, X: Tensor) -> Tensor:
        for i, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            X = biases.addmm(X.relu() if i else X, weights)
        return X

    def network(self) -> Network:
        """A copy as plain arrays."""
        weights = [layer.detach().numpy() for layer in self.weights]
        biases = [layer.detach().numpy() for layer in self.biases]
        return Network(weights, biases, None, None)


def minimise(
    loss: Callable[..., Tensor],
    parameters: list[Tensor],
    arrays: Sequence[np.ndarray],
    n_steps: int,
    rate: float,
    rng: np.random.Generator,
) -> None:
    """Run Adam on `loss`, which takes the same 128 random rows of each array."""
    torch = require("torch")
    optimiser = torch.optim.Adam(parameters, rate, fused=True)
    with torch.enable_grad():
        for _ in range(n_steps):
            rows = rng.integers(len(arrays[0]), size=128)
            optimiser.zero_grad()
            loss(*(torch.from_numpy(array[rows]) for array in arrays)).backward()
            optimiser.step()
