"""Text, sparse matrices and images, through any transformer."""

from __future__ import annotations

from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags

from driftsplit.core.base import all_or_nothing
from driftsplit.core.factorize import is_missing
from driftsplit.core.lazy import in_memory
from driftsplit.core.model import seeded
from driftsplit.core.parameters import check_share, draw_seed
from driftsplit.core.rows import check_label_count, count_rows, flatten_images, take_rows
from driftsplit.core.summary import NO_ROWS, Summary
from driftsplit.monitoring.pipeline import overfitting_steps
from driftsplit.monitoring.wrapper import WrappedDetector, fresh

_MOST_DENSE_CELLS = 100_000_000


class TransformedDetector(WrappedDetector):
    """Run a detector on what a transformer makes of the data.

    Rows that fitted a transformer come out of it unlike new rows. So the transformer is fitted
    on one part of the reference, and the detector on the rest.

    Parameters
    ----------
    transformer : transformer, optional
        Cloned and fitted, or used as it is inside a `FrozenEstimator`, which leaves every row to
        the detector. If a frozen scikit-learn transformer turns out to have been fitted on this
        very reference, a clone takes its place. Images are flattened for scikit-learn's own
        transformers, and passed as they are to any other. By default rows are only flattened.
    detector : detector, default=TabularDetector()
    train_size : float, default=0.5
        The share of the reference that fits the transformer.
    random_state : int, RandomState or None

    Attributes
    ----------
    transformer_, detector_

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.decomposition import PCA
    >>> from driftsplit import KSDetector, TransformedDetector
    >>> images = load_digits().images
    >>> detector = TransformedDetector(PCA(8), KSDetector(), random_state=0).fit(images[::2])
    >>> detector.detect(images[1::2]).drift, detector.detect(images[1::2, ::-1]).drift
    (False, True)
    """

    def __init__(
        self,
        transformer: Any = None,
        detector: Any = None,
        *,
        train_size: float = 0.5,
        random_state: Any = None,
    ) -> None:
        self.transformer = transformer
        self.detector = detector
        self.train_size = train_size
        self.random_state = random_state

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the transformer on some rows of the reference, and the detector on the others."""
        check_share(self.train_size, "train_size")
        seed = draw_seed(self.random_state)
        sample = in_memory(X, y)
        X, y = self._prepare(sample.X), sample.y
        check_label_count(count_rows(X), None if y is None else np.asarray(y))
        transformer = self.transformer
        if isinstance(transformer, FrozenEstimator) and _was_fitted_on(transformer, X, y, seed):
            transformer = transformer.estimator
        if not (transformer is None or isinstance(transformer, FrozenEstimator)):
            rows = np.random.default_rng(seed).permutation(count_rows(X))
            train, held_out = np.split(rows, [max(1, int(self.train_size * len(rows)))])
            transformer = seeded(transformer, seed).fit(take_rows(X, train), take_rows(y, train))
            X, y = take_rows(X, np.sort(held_out)), take_rows(y, np.sort(held_out))
        self.transformer_ = transformer
        self._adopt(fresh(self.detector).fit(self._transform(X), y), transformer)
        return self

    def _prepare(self, X: Any) -> Any:
        first = getattr(self.transformer, "estimator", self.transformer)
        while isinstance(first, Pipeline):
            first = first[0]
        if isinstance(first, CountVectorizer | HashingVectorizer):
            return _documents(X)
        needs_table = first is None or (
            _is_sklearns(first) and type(first) is not FunctionTransformer
        )
        X = X if hasattr(X, "__len__") else np.asarray(X)
        return flatten_images(X) if needs_table else X

    def _transform(self, X: Any) -> Any:
        return _dense(X if self.transformer_ is None else self.transformer_.transform(X))

    def _summarise_chunk(self, X: Any, y: Any) -> Summary:
        X = self._prepare(X)
        return self.detector_.summarise(self._transform(X), y) if count_rows(X) else NO_ROWS

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _documents(X: Any) -> list[Any]:
    """One text a row, and an empty one for a gap. A vectoriser would read a frame's header."""
    if not isinstance(X, list | tuple):
        column = np.asarray(X, dtype=object)
        if column.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"A text vectoriser takes one column, and X has shape {column.shape}. Pass the "
                "column of text."
            )
        X = column.ravel()
    return ["" if is_missing(v) else str(v) if isinstance(v, Real) else v for v in X]


def _dense(X: Any) -> Any:
    if not sparse.issparse(X):
        return X
    if X.shape[0] * X.shape[1] > _MOST_DENSE_CELLS:
        raise ValueError(
            f"A sparse matrix of shape {X.shape} is over the limit of {_MOST_DENSE_CELLS:,} cells. "
            "End the transformer with a reduction, such as TruncatedSVD."
        )
    return X.toarray()


def _is_sklearns(transformer: Any) -> bool:
    return type(transformer).__module__.startswith(("sklearn.", "driftsplit."))


def _was_fitted_on(frozen: FrozenEstimator, X: Any, y: Any, seed: int) -> bool:
    """Whether a fresh fit on these rows spreads them just as the frozen transformer does."""
    risky = overfitting_steps(frozen)
    # Anything else may be a pretrained network, which is costly or impossible to refit.
    if not risky or not all(map(_is_sklearns, risky)):
        return False
    try:
        refitted = seeded(frozen.estimator, seed).fit(X, y)
    except (TypeError, ValueError):
        return False  # It could not have been fitted on these rows.
    old, new = (np.asarray(_dense(t.transform(X)), dtype=float) for t in (frozen, refitted))
    return old.shape == new.shape and np.allclose(old.std(axis=0), new.std(axis=0), rtol=0.02)
