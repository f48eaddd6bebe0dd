"""Text, sparse matrices and images, through any transformer."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags

from driftsplit._models.inputs import documents, reads_text
from driftsplit._models.libraries import first_step, seeded, thawed
from driftsplit._parameters import check_share, draw_seed
from driftsplit._tables.batch import split_rows
from driftsplit._tables.containers import flatten_images
from driftsplit._tables.labels import Labels
from driftsplit._tables.rows import Rows
from driftsplit._tables.table import Table
from driftsplit._tables.twins import twin_groups
from driftsplit._typing import Seed, TableLike
from driftsplit.compose.pipeline import overfitting_steps
from driftsplit.compose.wrapper import Held, WrappedDetector, fitted_on
from driftsplit.summary import NO_ROWS, Summary, every_nth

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
        One in a `FrozenEstimator` is used as it is, and needs a frozen transformer.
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
        transformer: BaseEstimator | None = None,
        detector: Held = None,
        *,
        train_size: float = 0.5,
        random_state: Seed = None,
    ) -> None:
        self.transformer = transformer
        self.detector = detector
        self.train_size = train_size
        self.random_state = random_state

    def _fit_rows(self, rows: Rows) -> None:
        """Fit the transformer on some rows of the reference, and the detector on the others."""
        check_share(self.train_size, "train_size")
        seed = draw_seed(self.random_state)
        self.not_features_ = [] if self.transformer is None else list(rows.not_features)
        rows, transformer = self._prepared(rows), self.transformer
        is_frozen = isinstance(transformer, FrozenEstimator)
        if isinstance(self.detector, FrozenEstimator):
            if not (is_frozen or transformer is None):
                raise ValueError("A frozen detector needs the frozen transformer that it knows.")
        elif transformer is not None and (not is_frozen or _was_fitted_on(transformer, rows, seed)):
            train, held_out = _split(rows, self.train_size, seed)
            transformer = seeded(thawed(transformer), seed).fit(train.X, train.y)
            rows = replace(held_out, share=rows.share * len(held_out) / len(rows))
        self.transformer_ = transformer
        self._adopt(fitted_on(self.detector, self._transformed(rows)), transformer)

    def _prepared(self, rows: Rows) -> Rows:
        """Rows as the transformer takes them."""
        X, first = rows.X, first_step(self.transformer)
        if self.not_features_:
            X = Table.of(X).without(self.not_features_)
            rows = replace(rows, not_features={})
        if reads_text(first):
            X = documents(X)
        elif first is None or (_is_sklearns(first) and type(first) is not FunctionTransformer):
            X = flatten_images(X)
        return replace(rows, X=X)

    def _transformed(self, rows: Rows) -> Rows:
        X = rows.X if self.transformer_ is None else self.transformer_.transform(rows.X)
        return replace(rows, X=_dense(X))

    def _inner_rows(self, rows: Rows) -> Rows:
        return self._transformed(self._prepared(rows))

    def _summarise_rows(self, rows: Rows) -> Summary:
        return self.detector_.summarise(self._inner_rows(rows)) if len(rows) else NO_ROWS

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _split(rows: Rows, train_size: float, seed: int) -> tuple[Rows, Rows]:
    """Copies of a row, and rows of a group, go to one side, or the transformer would know them."""
    groups = None
    if "groups" in rows.beside:
        groups = Labels(rows.beside["groups"], allow_gaps=True).codes
    elif isinstance(rows.X, np.ndarray) and rows.X.dtype.kind in "fiu" and rows.X.ndim == 2:
        columns = rows.X[:, every_nth(rows.X.shape[1], 256)].astype(float)
        groups = twin_groups(columns, np.empty((len(rows), 0), dtype=int))
    train, held_out = split_rows(groups, len(rows), train_size, len(rows), seed)
    return rows.take(train), rows.take(np.sort(held_out))


def _dense(X: TableLike) -> TableLike:
    if not sparse.issparse(X):
        return X
    matrix = sparse.csr_matrix(X)
    if matrix.shape[0] * matrix.shape[1] > _MOST_DENSE_CELLS:
        raise ValueError(
            f"A sparse {matrix.shape} matrix is over the limit of {_MOST_DENSE_CELLS:,} cells. "
            "End the transformer with a reduction, such as TruncatedSVD."
        )
    return matrix.toarray()


def _is_sklearns(transformer: BaseEstimator) -> bool:
    return type(transformer).__module__.startswith(("sklearn.", "driftsplit."))


def _was_fitted_on(frozen: FrozenEstimator, rows: Rows, seed: int) -> bool:
    """Whether a fresh fit on these rows spreads them just as the frozen transformer does."""
    risky = overfitting_steps(frozen)
    # Anything else may be a pretrained network, which is costly or impossible to refit.
    if not risky or not all(map(_is_sklearns, risky)):
        return False
    try:
        refitted = seeded(frozen.estimator, seed).fit(rows.X, rows.y)
    except (TypeError, ValueError):
        return False  # It could not have been fitted on these rows.
    old, new = (np.asarray(_dense(t.transform(rows.X)), dtype=float) for t in (frozen, refitted))
    return old.shape == new.shape and np.allclose(old.std(axis=0), new.std(axis=0), rtol=0.02)
