"""Our objects as a tree of JSON values, with arrays and other people's objects set aside.

An object is stored under its class's bare name, so that modules can move.
"""

from __future__ import annotations

import datetime as dt
import pkgutil
from collections import Counter
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from driftsplit.core.base import BaseDriftDetector
from driftsplit.core.result import FrozenMap
from driftsplit.monitoring.monitor import Buffer
from driftsplit.monitoring.river_watch import build_method, method_spec

_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set}
_MAPPINGS: dict[str, Any] = {"dict": dict, "Counter": Counter, "FrozenMap": FrozenMap}


@cache
def our_classes() -> dict[str, type]:
    """The classes that a file may name: our records and estimators, which only hold data."""
    classes = {}
    for package in ("core", "gaussian_split", "detectors", "images", "monitoring"):
        parent = import_module(f"driftsplit.{package}")
        for entry in pkgutil.iter_modules(parent.__path__, f"{parent.__name__}."):
            for name, kind in vars(import_module(entry.name)).items():
                is_ours = isinstance(kind, type) and kind.__module__ == entry.name
                if is_ours and (is_dataclass(kind) or issubclass(kind, BaseEstimator)):
                    classes[name] = kind
    return classes


class Encoder:
    """Collects the arrays and foreign objects that the tree points to, each once."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.foreign: list[Any] = []
        self._places: dict[int, int] = {}

    def _place(self, shelf: list[Any], value: Any) -> int:
        if id(value) not in self._places:
            self._places[id(value)] = len(shelf)
            shelf.append(value)
        return self._places[id(value)]

    def encode(self, value: Any) -> Any:
        """A JSON scalar, or a pair of a tag and its content."""
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if kind in _SEQUENCES.values():
            return [kind.__name__, list(map(self.encode, value))]
        if kind in _MAPPINGS.values():
            return [kind.__name__, [list(map(self.encode, item)) for item in value.items()]]
        if isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1:
            return ["objects", list(map(self.encode, value))]
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            tag = "array" if isinstance(value, np.ndarray) else "scalar"
            return [tag, self._place(self.arrays, value if tag == "array" else np.array([value]))]
        if hasattr(kind, "to_list"):  # Column names, given as a Series or an Index.
            return self.encode(value.to_list())
        if kind is dt.datetime:
            return ["datetime", value.isoformat()]
        if kind is Buffer:
            return ["buffer", None]
        if kind.__module__.startswith("river.drift"):
            return ["river", self.encode(method_spec(value))]
        if kind is FrozenEstimator:
            return ["frozen", self.encode(value.estimator)]
        if kind is Pipeline and _holds_ours(value):
            return ["pipeline", self.encode(value.get_params(deep=False))]
        if our_classes().get(kind.__name__) is kind:
            names = [part.name for part in fields(value)] if is_dataclass(value) else vars(value)
            return ["ours", [kind.__name__, self.encode({n: getattr(value, n) for n in names})]]
        if isinstance(value, BaseDriftDetector):
            return ["subclass", [f"{kind.__module__}.{kind.__name__}", self.encode(vars(value))]]
        return ["foreign", self._place(self.foreign, value)]


def _holds_ours(pipeline: Pipeline) -> bool:
    parts = pipeline.get_params().values()
    return any(
        type(p).__module__.startswith("driftsplit.") or isinstance(p, BaseDriftDetector)
        for p in parts
    )


def decode(node: Any, arrays: list[np.ndarray], foreign: list[Any], trusted: Iterable[str]) -> Any:
    """Rebuild what `Encoder.encode` took apart."""

    def build(node: Any) -> Any:
        if not isinstance(node, list):
            return node
        tag, content = node
        if tag in _SEQUENCES:
            return _SEQUENCES[tag](map(build, content))
        if tag in _MAPPINGS:
            return _MAPPINGS[tag]({build(key): build(value) for key, value in content})
        if tag in ("ours", "subclass"):
            name, state = content
            return _restore(
                our_classes()[name] if tag == "ours" else _subclass(name, trusted), build(state)
            )
        return {
            "array": lambda: arrays[content],
            "scalar": lambda: arrays[content][0],
            "objects": lambda: np.fromiter(map(build, content), object, len(content)),
            "datetime": lambda: dt.datetime.fromisoformat(content),
            "buffer": Buffer,
            "river": lambda: build_method(*build(content)),
            "frozen": lambda: FrozenEstimator(build(content)),
            "pipeline": lambda: Pipeline(**build(content)),
            "foreign": lambda: foreign[content],
        }[tag]()

    return build(node)


def _subclass(name: str, trusted: Iterable[str]) -> type:
    if name not in trusted:
        raise UntrustedTypes([name])
    return pkgutil.resolve_name(name)


def _restore(kind: Any, state: dict[str, Any]) -> Any:
    if is_dataclass(kind):
        return kind(**state)  # type: ignore[operator]
    estimator = kind.__new__(kind)
    vars(estimator).update(state)
    return estimator


class UntrustedTypes(ValueError):
    """The file names classes or functions that the caller has not vouched for."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(
            f"The file holds objects that could run code: {names}. If you trust them, pass "
            f"trusted={names} to load."
        )
