"""Users' own models inside a file, each stored by skops on its own."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import sklearn
from sklearn.exceptions import InconsistentVersionWarning

from driftsplit.core.extras import require
from driftsplit.files.codec import UntrustedTypes

# Parts of ordinary scikit-learn models that hold only data, but that skops does not list.
_DATA_TYPES = (
    "numpy.dtype",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
)


def dump_model(model: Any) -> dict[str, Any]:
    """The model's bytes, with what an error about them would need to say."""
    skops, name = require("skops.io"), getattr(model, "__qualname__", type(model).__name__)
    is_anonymous = "<" in name
    is_bound = hasattr(model, "__self__") and callable(model)
    if is_anonymous or is_bound:
        raise TypeError(
            f"{name} cannot be saved, since it could not be found again by name. Use a function "
            "defined at the top of a module, or set the callback after loading."
        )
    return {"name": name, "sklearn": sklearn.__version__, "data": skops.dumps(model)}


def load_model(stored: dict[str, Any], trusted: Collection[str]) -> Any:
    skops = require("skops.io")
    unlisted = skops.get_untrusted_types(data=stored["data"])
    if unknown := [name for name in unlisted if name not in (*_DATA_TYPES, *trusted)]:
        raise UntrustedTypes(unknown)
    try:
        with warnings.catch_warnings(action="error", category=InconsistentVersionWarning):
            model = skops.loads(stored["data"], trusted=unlisted)
    except Exception as error:
        if stored["sklearn"] == sklearn.__version__:
            raise
        raise VersionMismatch(
            f"The {stored['name']} in this file was saved with scikit-learn {stored['sklearn']}, "
            f"whose models do not load in {sklearn.__version__}. Install that version, or fit the "
            "detector again."
        ) from error
    _check_trees(model, np.inf, set())
    return model


class VersionMismatch(ValueError):
    """The file is sound, but needs other versions than those installed."""


def _check_trees(value: Any, width: float, seen: set[int]) -> None:
    """Compiled code follows a tree's indices unchecked, so a bad one would crash the process."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if type(value).__name__ == "Tree":
        _check_nodes(
            value.children_left == -1,
            value.children_left,
            value.children_right,
            value.feature,
            width,
        )
    elif type(value).__name__ == "TreePredictor":
        nodes = value.nodes
        _check_nodes(
            nodes["is_leaf"] > 0, nodes["left"], nodes["right"], nodes["feature_idx"], width
        )
    elif isinstance(value, list | tuple) or (
        isinstance(value, np.ndarray) and value.dtype == object
    ):
        for part in value:
            _check_trees(part, width, seen)
    elif isinstance(value, dict) or hasattr(value, "get_params"):
        state = value if isinstance(value, dict) else vars(value)
        for part in state.values():
            _check_trees(part, state.get("n_features_in_", width), seen)


def _check_nodes(is_leaf: Any, left: Any, right: Any, feature: Any, width: float) -> None:
    position = np.arange(len(is_leaf))
    leads_on = (np.minimum(left, right) > position) & (np.maximum(left, right) < len(position))
    if not (len(position) and (is_leaf | (leads_on & (feature >= 0) & (feature < width))).all()):
        raise ValueError("A tree points outside itself.")
