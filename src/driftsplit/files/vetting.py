"""Checks of the parts of ordinary scikit-learn models that skops does not trust by itself."""

from __future__ import annotations

import io
import json
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np
from sklearn.base import BaseEstimator

_TREE = "sklearn.tree._tree.Tree"
_PREDICTOR = "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor"
_OPTIMISER = {"learning_rate_init", "learning_rate"}
# Types that are mere holders, with all the attributes that they may have. skops checks the values.
_HOLDERS = {
    "sklearn.compose._column_transformer._RemainderColsList": {
        "data",
        "future_dtype",
        "warning_enabled",
        "warning_was_emitted",
    },
    "sklearn.compose._column_transformer.make_column_selector": {
        "pattern",
        "dtype_include",
        "dtype_exclude",
    },
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer": _OPTIMISER
    | {"beta_1", "beta_2", "epsilon", "t", "ms", "vs"},
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer": _OPTIMISER
    | {"lr_schedule", "momentum", "nesterov", "power_t", "velocities"},
}
# Boosted trees read categories through the last two. A partial's function must be trusted itself.
_HARMLESS = {"numpy.dtype", "functools.partial", "sklearn.utils.validation.check_array"}
CHECKED_TYPES = frozenset([*_HARMLESS, _TREE, _PREDICTOR, *_HOLDERS])


def check_distrusted(model: object, data: bytes, names: Collection[str]) -> None:
    """Check every object of these types in a loaded model, and that none was out of reach."""
    wanted = CHECKED_TYPES.intersection(names) - _HARMLESS
    if not wanted:
        return
    checked: dict[int, str] = {}
    for part, owners in _walk(model, (), set()):
        name = f"{type(part).__module__}.{type(part).__name__}"
        if name not in wanted:
            continue
        checked[id(part)] = name
        if name == _TREE:
            _check_tree(part, owners)
        elif name == _PREDICTOR:
            _check_predictor(part, owners)
        else:
            _require(vars(part).keys() <= _HOLDERS[name], f"A {name} has unknown attributes.")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        stored = dict(_stored_objects(json.loads(archive.read("schema.json"))))
    unreached = Counter(name for name in stored.values() if name in wanted) - Counter(
        checked.values()
    )
    _require(not unreached, f"Some of these lie where they cannot be checked: {list(unreached)}.")


def _stored_objects(node: object) -> Iterator[tuple[object, str]]:
    if isinstance(node, dict) and "__class__" in node and node.get("__loader__") != "TypeNode":
        yield node.get("__id__", id(node)), f"{node.get('__module__')}.{node['__class__']}"
    if isinstance(node, dict | list):
        for part in node.values() if isinstance(node, dict) else node:
            yield from _stored_objects(part)


def _walk(
    value: object, owners: tuple[BaseEstimator, ...], seen: set[tuple[int, ...]]
) -> Iterator[tuple[BaseEstimator, tuple[BaseEstimator, ...]]]:
    """Every object within, with those that hold it, the nearest last."""
    key = id(value), *map(id, owners[-2:])
    if key in seen or isinstance(value, type):
        return
    seen.add(key)
    parts: list[object] = []
    if isinstance(value, dict):
        parts = [*value, *value.values()]
    elif isinstance(value, list | tuple | set):
        parts = list(value)
    elif isinstance(value, np.ndarray) and value.dtype == object:
        parts = list(value.ravel())
    if hasattr(value, "__dict__") or type(value).__name__ == "Tree":
        yield value, owners
        parts += getattr(value, "__dict__", {}).values()
        owners = (*owners, value)
    for part in parts:
        yield from _walk(part, owners, seen)


def _require(condition: object, message: str = "A tree points outside itself.") -> None:
    if not condition:
        raise ValueError(message)


def _check_tree(tree: BaseEstimator, owners: tuple[BaseEstimator, ...]) -> None:
    """Compiled code follows a tree's indices unchecked, so a bad one would crash the process."""
    _require(owners and "n_features_in_" in vars(owners[-1]), "A tree belongs to no estimator.")
    width = owners[-1].n_features_in_
    ensemble = vars(owners[-2]) if len(owners) > 1 else {}
    if "estimators_" in ensemble and type(owners[-2]).__module__.endswith(("._forest", "._gb")):
        # These skip their members' own checks of the input.
        width = min(width, ensemble.get("n_features_in_", 0))
    _require(tree.node_count == len(tree.children_left) == len(tree.value) <= tree.capacity)
    _require(tree.value.shape[1:] >= (1, 1) and tree.n_features <= width)
    is_leaf = tree.children_left == -1
    _check_nodes(is_leaf, tree.children_left, tree.children_right, tree.feature, width)


def _check_predictor(predictor: BaseEstimator, owners: tuple[BaseEstimator, ...]) -> None:
    state = vars(owners[-1]) if owners else {}
    _require(
        "_bin_mapper" in state and "n_features_in_" in state, "A tree belongs to no estimator."
    )
    nodes, is_categorical = predictor.nodes, np.asarray(state["_bin_mapper"].is_categorical_)
    width = min(state["n_features_in_"], len(is_categorical))
    is_leaf = nodes["is_leaf"] > 0
    _check_nodes(is_leaf, nodes["left"], nodes["right"], nodes["feature_idx"], width)
    on_levels = nodes[~is_leaf & (nodes["is_categorical"] > 0)]
    _require(is_categorical[on_levels["feature_idx"]].all())
    for bitsets in (predictor.raw_left_cat_bitsets, predictor.binned_left_cat_bitsets):
        _require(bitsets.shape[1:] == (8,) and (on_levels["bitset_idx"] < len(bitsets)).all())
    for j in np.flatnonzero(is_categorical):
        levels = state["_bin_mapper"].bin_thresholds_[j]
        _require(((levels >= 0) & (levels < 256)).all())


def _check_nodes(
    is_leaf: np.ndarray, left: np.ndarray, right: np.ndarray, feature: np.ndarray, width: int
) -> None:
    position = np.arange(len(is_leaf))
    leads_on = (np.minimum(left, right) > position) & (np.maximum(left, right) < len(position))
    _require(len(position) and (is_leaf | (leads_on & (feature >= 0) & (feature < width))).all())
