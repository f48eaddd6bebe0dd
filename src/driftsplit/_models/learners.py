"""Forests and small networks: fitted by scikit-learn, then kept and run as plain arrays.

scikit-learn's own models do not load across its versions, and a saved detector must.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.base import BaseEstimator, is_classifier
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)

# Rows times trees that walk down together: few enough to stay in the processor's cache.
_WALKERS = 32_768
_DEPTH = 14
_CELLS_AT_ONCE = 2_000_000
# By whether they are extra trees, and whether they are regressors.
_TREE_KINDS = {
    (False, False): DecisionTreeClassifier,
    (False, True): DecisionTreeRegressor,
    (True, False): ExtraTreeClassifier,
    (True, True): ExtraTreeRegressor,
}


def grow_trees(
    X: np.ndarray,
    y: np.ndarray,
    n_trees: int,
    n_tried: int,
    leaf_rows: int,
    rng: np.random.Generator,
    *,
    extra: bool,
    weight: np.ndarray | None = None,
) -> list[BaseEstimator]:
    """Extra trees or bagged ones: classifiers for whole numbers, and otherwise regressors.

    On a few thousand rows, scikit-learn's forests spend as long on checks and threads as on this.
    """
    if y.dtype.kind != "f" and y.max() == 1:
        y = y.astype(float)  # The same splits, without a classifier's costly look at its labels.
    kind = _TREE_KINDS[extra, y.dtype.kind == "f"]
    X, state = np.asfortranarray(X, np.float32), np.random.RandomState(rng.integers(2**30))
    settings = {"max_features": min(n_tried, X.shape[1]), "min_samples_leaf": leaf_rows}
    trees = []
    with config_context(skip_parameter_validation=True):
        for _ in range(n_trees):
            draws = weight
            if not extra:
                draws = np.bincount(rng.integers(len(y), size=len(y)), minlength=len(y))
            tree = kind(max_depth=_DEPTH, random_state=state, **settings)
            trees.append(tree.fit(X, y, sample_weight=draws, check_input=False))
    return trees


@dataclass
class Forest:
    """The nodes of all trees in one set of arrays. A leaf leads to itself."""

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    value: np.ndarray
    depth: int

    @classmethod
    def of(cls, members: list[BaseEstimator], n_classes: int | None = None) -> Forest:
        """Copy trees that were fitted on quantities, or on codes below `n_classes`."""
        trees = [member.tree_ for member in members]
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        left, right, feature, threshold, value = (
            np.concatenate([getattr(tree, part) for tree in trees])
            for part in ("children_left", "children_right", "feature", "threshold", "value")
        )
        children = np.column_stack([left, right]) + np.repeat(roots, sizes)[:, None]
        children[left < 0] = np.flatnonzero(left < 0)[:, None]
        # Rounded down, so that comparing float32 values gives the same side as before.
        single = threshold.astype(np.float32)
        single = np.where(single > threshold, np.nextafter(single, np.float32(-np.inf)), single)
        value = value.reshape(len(value), -1).astype(np.float32)
        if n_classes is not None and not is_classifier(members[0]):
            value = np.pad(np.hstack([1 - value, value]), ((0, 0), (0, n_classes - 2)))
        elif n_classes is not None:
            value = value @ np.eye(n_classes, dtype=np.float32)[members[0].classes_.astype(int)]
        depth = max(tree.max_depth for tree in trees)
        return cls(roots, feature.clip(min=0), single, children.ravel(), value, depth)

    @classmethod
    def join(cls, forests: list[Forest], inputs: list[np.ndarray]) -> Forest:
        """Forests that read these columns of one table, to be walked at once. It has no values."""
        firsts = np.cumsum([0, *(len(one.feature) for one in forests)])
        placed = list(zip(forests, firsts, inputs, strict=False))
        return cls(
            np.concatenate([one.roots + first for one, first, _ in placed]),
            np.concatenate([columns[one.feature] for one, _, columns in placed]),
            np.concatenate([one.threshold for one in forests]),
            np.concatenate([one.children + first for one, first, _ in placed]),
            np.empty((0, 0), np.float32),
            max(one.depth for one in forests),
        )

    def leaves(self, X: np.ndarray) -> np.ndarray:
        """Where each row ends in each tree, of shape (n_trees, n_rows)."""
        leaves = np.empty((len(self.roots), len(X)), np.intp)
        # No index is out of range, and this mode is the quickest.
        take = partial(np.ndarray.take, mode="wrap")
        step = max(1, _WALKERS // len(self.roots))
        for first in range(0, len(X), step):
            block = np.ascontiguousarray(X[first : first + step])
            row_starts = np.arange(len(block)) * block.shape[1]
            node = np.repeat(self.roots[:, None], len(block), axis=1)
            for _ in range(self.depth):
                places = take(self.feature, node)
                places += row_starts
                goes_right = take(block, places) > take(self.threshold, node)
                node += node
                node += goes_right
                node = take(self.children, node)
            leaves[:, first : first + step] = node
        return leaves

    def mean_value(self, leaves: np.ndarray) -> np.ndarray:
        """The trees' mean output at these leaves, of shape (n_rows, n_outputs)."""
        total = self.value.take(leaves[0], axis=0)
        for own in leaves[1:]:
            total += self.value.take(own, axis=0)
        return total / np.float32(len(leaves))

    def predict(self, X: np.ndarray) -> np.ndarray:
        """The trees' mean output, of shape (n_rows, n_outputs)."""
        return self.mean_value(self.leaves(X))


@dataclass
class Network:
    """A perceptron with rectified hidden layers."""

    weights: list[np.ndarray]
    biases: list[np.ndarray]
    classes: np.ndarray | None
    n_classes: int | None

    @classmethod
    def train(
        cls, model: BaseEstimator, X: np.ndarray, y: np.ndarray, n_classes: int | None = None
    ) -> Network:
        """Fit an MLPClassifier or MLPRegressor for its set number of passes, and copy it."""
        # Shuffling each small batch costs scikit-learn a third of its time, so it is done here.
        model.set_params(shuffle=False)
        rng = np.random.default_rng(model.random_state)
        classes = {} if n_classes is None else {"classes": np.unique(y)}
        # fit would warn of stopping early, and a warning cannot be silenced safely in threads. Each
        # call of partial_fit is costly, so one makes as many passes as fit into a small array.
        at_once = max(_CELLS_AT_ONCE // X.size, 1)
        for n_calls, n_done in enumerate(range(0, model.max_iter, at_once), 1):
            n_passes = min(at_once, model.max_iter - n_done)
            rows = np.concatenate([rng.permutation(len(y)) for _ in range(n_passes)])
            model.partial_fit(X[rows], y[rows], **classes)
            if len(model.loss_curve_) < n_calls:
                # scikit-learn swallows Ctrl-C, and leaves the pass unfinished.
                raise KeyboardInterrupt
        return cls(model.coefs_, model.intercepts_, getattr(model, "classes_", None), n_classes)

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Class probabilities, or the regression's outputs."""
        for weights, biases in zip(self.weights[:-1], self.biases, strict=False):
            X = np.maximum(X @ weights + biases, 0)
        outputs = X @ self.weights[-1] + self.biases[-1]
        if self.classes is None or self.n_classes is None:
            return outputs
        probabilities = np.zeros((len(X), self.n_classes), np.float32)
        if len(self.classes) == 2:
            probabilities[:, self.classes] = expit(np.hstack([-outputs, outputs]))
        else:
            probabilities[:, self.classes] = softmax(outputs, axis=1)
        return probabilities
