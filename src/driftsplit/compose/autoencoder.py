"""A variational autoencoder as a scikit-learn transformer."""

from __future__ import annotations

import math
from numbers import Integral
from typing import TYPE_CHECKING, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from driftsplit._extras import require
from driftsplit._models.training import Layers, minimise
from driftsplit._parameters import draw_seed
from driftsplit._tables.containers import flatten_images
from driftsplit._typing import ColumnLike, Seed, TableLike
from driftsplit.base import all_or_nothing

if TYPE_CHECKING:
    from torch import Tensor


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
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.n_hidden = n_hidden
        self.n_epochs = n_epochs
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: TableLike, y: ColumnLike | None = None) -> Self:
        """Train the encoder and decoder.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_columns) or (n_images, height, width, ...)
        y : ignored

        Returns
        -------
        self
        """
        for name in ("n_components", "n_hidden", "n_epochs"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        torch, rng = require("torch"), np.random.default_rng(draw_seed(self.random_state))
        rows = validate_data(self, flatten_images(X), dtype=[np.float32, np.float64])
        self.mean_, self.range_ = rows.mean(axis=0), float(np.ptp(rows)) or 1.0
        encode = Layers([rows.shape[1], self.n_hidden, 2 * self.n_components], rng)
        decode = Layers([self.n_components, self.n_hidden, rows.shape[1]], rng)

        def loss(drawn: Tensor) -> Tensor:
            mean, log_variance = encode(drawn).chunk(2, dim=1)
            variance = log_variance.clamp(max=10).exp()
            noise = torch.from_numpy(rng.standard_normal(mean.shape, dtype=np.float32))
            error = (decode(mean + noise * variance.sqrt()) - drawn).square().sum()
            # The pixels' noise is taken to be a tenth of their range.
            return (100 * error + (mean.square() + variance - log_variance).sum()) / len(drawn)

        n_steps = self.n_epochs * math.ceil(len(rows) / 128)
        minimise(
            loss, encode.parameters + decode.parameters, [self._scaled(rows)], n_steps, 0.002, rng
        )
        self.encoder_ = encode.network()
        return self

    def _scaled(self, X: np.ndarray) -> np.ndarray:
        return ((X - self.mean_) / self.range_).astype(np.float32, copy=False)

    def transform(self, X: TableLike) -> np.ndarray:
        """Compress rows or images.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_columns) or (n_images, height, width, ...)

        Returns
        -------
        ndarray of shape (n_rows, n_components)
            The latent means.
        """
        check_is_fitted(self)
        rows = validate_data(self, flatten_images(X), dtype=[np.float32, np.float64], reset=False)
        return self.encoder_.predict(self._scaled(rows))[:, : self._n_features_out].astype(float)

    @property
    def _n_features_out(self) -> int:
        return len(self.encoder_.biases[-1]) // 2
