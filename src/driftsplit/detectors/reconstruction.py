"""How well a compressed model of the reference rebuilds new rows."""

from __future__ import annotations

from numbers import Integral

import numpy as np
from scipy.linalg import svd
from sklearn.neural_network import MLPRegressor

from driftsplit._models.encoding import ODD_VALUE, RowEncoder, sum_by_column
from driftsplit._models.learners import Network
from driftsplit._parameters import check_choice, check_share
from driftsplit._stats.calibration import name_columns
from driftsplit._stats.means import Signal, shift_pvalues
from driftsplit._tables.batch import Batch
from driftsplit._typing import Columns, Seed
from driftsplit.detectors._sampling import SamplingDetector
from driftsplit.result import DriftResult
from driftsplit.summary import Summary, every_nth

_ROWS = 10_000
# Enough to measure the default min_effect seven times over.
_BATCH_ROWS = 5_000
_ROWS_BY_COLUMN = 500
# In squared deviations. Where rows are rebuilt perfectly, rounding must not count as drift.
_LEAST_SPREAD = 0.01


class ReconstructionErrorDetector(SamplingDetector):
    """See changes in how the columns go together, which no column test can.

    Half of the reference fits a PCA or an autoencoder on standardised columns. The batch's mean
    squared error is compared, two-sided, with that of the other half. A missing number counts as
    an error of three deviations. A move along the kept components alone is invisible.

    Parameters
    ----------
    method : {"pca", "autoencoder"}, default="pca"
        The autoencoder is scikit-learn's perceptron with a narrow middle layer.
    n_components : int or float, default=0.65
        The size of the compressed row, or the share of variance that PCA would keep in it.
    alpha : float, default=0.05
    min_effect : float, default=0.1
        The least change of the mean error, in deviations of the rows' errors. It is small
        because a change in one column is diluted by all the others.
    ignore_features, categorical_features
        See `BaseDriftDetector`.
    random_state : int, RandomState or None

    Examples
    --------
    >>> import numpy as np
    >>> from driftsplit import ReconstructionErrorDetector
    >>> reference, batch = np.random.default_rng(0).normal(size=(2, 1000, 5))
    >>> reference[:, 1] += reference[:, 0]
    >>> batch[:, 1] -= batch[:, 0]
    >>> detector = ReconstructionErrorDetector(random_state=0).fit(reference)
    >>> sorted(detector.detect(batch).drifted_features)
    [0, 1]
    """

    _batch_rows = _BATCH_ROWS

    def __init__(
        self,
        *,
        method: str = "pca",
        n_components: float = 0.65,
        alpha: float = 0.05,
        min_effect: float = 0.1,
        ignore_features: Columns = None,
        categorical_features: Columns = None,
        random_state: Seed = None,
    ) -> None:
        self.method = method
        self.n_components = n_components
        self.alpha = alpha
        self.min_effect = min_effect
        self.ignore_features = ignore_features
        self.categorical_features = categorical_features
        self.random_state = random_state

    def _fit(self, reference: Batch) -> None:
        check_choice(self.method, "method", ("pca", "autoencoder"))
        train, held_out = reference.halves(_ROWS, self.seed_)
        self.encoder_ = RowEncoder.learn(self.schema_, train)
        features = self.encoder_.features(self.encoder_.cells(train))
        self.mean_ = features.mean(axis=0)
        self.components_ = self._principal_axes(features - self.mean_)
        self.network_ = None
        if self.method == "autoencoder":
            wide = max(32, min(2 * features.shape[1], 256))
            layers = (wide, max(1, len(self.components_)) + 1, wide)
            model = MLPRegressor(
                hidden_layer_sizes=layers,
                learning_rate_init=0.005,
                max_iter=60,
                random_state=self.seed_,
            )
            self.network_ = Network.train(model, features, features.squeeze())
        errors = self._errors(self.encoder_.cells(held_out))
        self.signal_ = Signal.learn(errors.sum(axis=1), _LEAST_SPREAD)
        self.column_errors_ = self._by_column(errors)

    def _principal_axes(self, centred: np.ndarray) -> np.ndarray:
        is_tall = len(centred) > centred.shape[1]
        _, values, axes = svd(centred.T @ centred if is_tall else centred, full_matrices=False)
        variances = values if is_tall else values**2
        most = len(axes) - 1
        if isinstance(self.n_components, Integral):
            if not 0 < self.n_components <= max(most, 1):
                raise ValueError(f"n_components must be from 1 to {most}, got {self.n_components}.")
            return axes[: min(self.n_components, most)]
        check_share(self.n_components, "n_components")
        needed = np.searchsorted(variances.cumsum(), self.n_components * variances.sum()) + 1
        return axes[: min(needed, most)]

    def _errors(self, cells: np.ndarray) -> np.ndarray:
        """Squared errors, of shape (n_rows, n_features)."""
        features = self.encoder_.features(cells)
        if self.network_ is None:
            features -= self.mean_
            features -= features @ self.components_.T @ self.components_
        else:
            features -= self.network_.predict(features)
        features *= features
        numeric = slice(self.encoder_.n_numeric)
        features[:, numeric][np.isnan(cells[:, numeric])] = ODD_VALUE**2
        return features

    def _by_column(self, errors: np.ndarray) -> np.ndarray:
        rows = errors[every_nth(len(errors), _ROWS_BY_COLUMN)]
        return sum_by_column(rows, self.encoder_.sources)

    def _test(self, summary: Summary) -> DriftResult:
        errors = self._errors(summary.value.rows)
        totals = errors.sum(axis=1)
        design = self._design_effect(summary.n_rows)
        verdict = self.signal_.compare(totals, design, self.alpha, self.min_effect)
        old, new = self.column_errors_, self._by_column(errors)
        changes = np.abs(new.mean(axis=0) - old.mean(axis=0)) / self.signal_.deviation
        features = name_columns(
            self.schema_.tested_names,
            changes,
            shift_pvalues(old, new, design),
            "reconstruction error",
            drift=verdict["drift"],
            alpha=self.alpha,
        )
        reason = (
            f"The mean error went from {self.signal_.values.mean():.3g} to {totals.mean():.3g}."
        )
        return DriftResult(**verdict, features=features, reason=reason)
