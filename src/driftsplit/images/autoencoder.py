"""A variational autoencoder as a scikit-learn transformer."""

from __future__ import annotations

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from driftsplit.core.base import all_or_nothing
from driftsplit.core.extras import require
from driftsplit.core.parameters import draw_seed
from driftsplit.core.rows import flatten_images
from driftsplit.core.training import Layers, minimise


class VariationalAutoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Compress images, or any rows of numbers, to the means of a few latent variables.

    The encoder and decoder each have one hidden layer. `fit` needs the torch extra; `transform`
    does not. Put it in front of a detector with `TransformedDetector`.

    Parameters
    ----------
    n_components : int, default=4
    n_hidden : int, default=128
    n_epochs : int, default=15
    random_state : int, RandomState or None

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from driftsplit import VariationalAutoencoder
    >>> VariationalAutoencoder(random_state=0).fit_transform(load_digits().images).shape
    (1797, 4)
    """

    def __init__(
        self,
        n_components: int = 4,
        *,
        n_hidden: int = 128,
        n_epochs: int = 15,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.n_hidden = n_hidden
        self.n_epochs = n_epochs
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on rows, or on a stack of images of shape (n_images, height, width, ...)."""
        for name in ("n_components", "n_hidden", "n_epochs"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        torch, rng = require("torch"), np.random.default_rng(draw_seed(self.random_state))
        X = validate_data(self, flatten_images(X), dtype=[np.float32, np.float64])
        self.mean_, self.range_ = X.mean(axis=0), float(np.ptp(X)) or 1.0
        encode = Layers([X.shape[1], self.n_hidden, 2 * self.n_components], rng)
        decode = Layers([self.n_components, self.n_hidden, X.shape[1]], rng)

        def loss(rows: Any) -> Any:
            mean, log_variance = encode(rows).chunk(2, dim=1)
            variance = log_variance.clamp(max=10).exp()
            noise = torch.from_numpy(rng.standard_normal(mean.shape, dtype=np.float32))
            error = (decode(mean + noise * variance.sqrt()) - rows).square().sum()
            # The pixels' noise is taken to be a tenth of their range.
            return (100 * error + (mean.square() + variance - log_variance).sum()) / len(rows)

        n_steps = self.n_epochs * -(-len(X) // 128)
        minimise(
            loss, encode.parameters + decode.parameters, [self._scaled(X)], n_steps, 0.002, rng
        )
        self.encoder_ = encode.network()
        return self

    def _scaled(self, X: np.ndarray) -> np.ndarray:
        return ((X - self.mean_) / self.range_).astype(np.float32, copy=False)

    def transform(self, X: Any) -> np.ndarray:
        """The latent means, of shape (n_images, n_components)."""
        check_is_fitted(self)
        X = validate_data(self, flatten_images(X), dtype=[np.float32, np.float64], reset=False)
        return self.encoder_.predict(self._scaled(X))[:, : self._n_features_out].astype(float)

    @property
    def _n_features_out(self) -> int:
        return len(self.encoder_.biases[-1]) // 2
