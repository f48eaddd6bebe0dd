"""Our objects to a file's tree, and from plain data back to objects."""

from __future__ import annotations

import datetime as dt
import inspect
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass

import numpy as np
from narwhals.stable.v2.dependencies import (
    get_pandas,
    is_pandas_dataframe,
    is_polars_dataframe,
    is_pyarrow_table,
)
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from driftsplit._extras import require
from driftsplit._stats.slots import Ranked
from driftsplit.base import BaseDriftDetector
from driftsplit.compose.monitor import Buffer
from driftsplit.files.frames import build_frame, frame_state
from driftsplit.files.names import class_named, name_of
from driftsplit.files.plain import MAPPINGS, OURS, SEQUENCES, SUBCLASS, Record, mapped
from driftsplit.streams.river_methods import build_method, method_spec

_CLOCKS = {dt.datetime: "datetime", dt.date: "date", dt.time: "time"}


class Encoder:
    """Collects the arrays and foreign objects that the tree points to, each once."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.foreign: list[object] = []
        self._places: dict[int, int] = {}

    def _array(self, array: np.ndarray) -> int:
        if id(array) not in self._places:
            self._places[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._places[id(array)]

    def _foreign(self, value: object) -> int:
        if id(value) not in self._places:
            self._places[id(value)] = len(self.foreign)
            self.foreign.append(value)
        return self._places[id(value)]

    def encode(self, value: object) -> object:
        """A JSON scalar, or a pair of a tag and its content."""
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if isinstance(value, list | tuple | set) and kind in SEQUENCES.values():
            return [kind.__name__, list(map(self.encode, value))]
        if isinstance(value, Mapping) and kind in MAPPINGS.values():
            return [kind.__name__, [list(map(self.encode, item)) for item in value.items()]]
        if kind is np.ndarray or isinstance(value, np.generic):
            return self._encode_array(value)
        if isinstance(value, sparse.csr_array):
            parts = value.data, value.indices, value.indptr
            return ["sparse", [list(map(self._array, parts)), list(value.shape)]]
        if isinstance(value, dt.date | dt.time) and kind in _CLOCKS and _has_no_zone(value):
            return [_CLOCKS[kind], value.isoformat()]
        if get_pandas() and kind is get_pandas().Timestamp:
            stamp = get_pandas().Timestamp(value)
            return ["timestamp", self.encode([stamp.isoformat(), stamp.tz and str(stamp.tz)])]
        return self._encode_object(value)

    def _encode_array(self, value: object) -> object:
        array = np.asarray(value)
        if isinstance(value, np.generic):
            return ["scalar", self._array(array[None])]
        if not array.dtype.hasobject:
            return ["array", self._array(array)]
        if array.ndim == 1:
            return ["objects", list(map(self.encode, array))]
        return ["foreign", self._foreign(value)]

    def _encode_object(self, value: object) -> object:
        kind = type(value)
        if kind is Buffer:
            return ["buffer", None]
        if kind.__module__.startswith("river.drift"):
            return ["river", self.encode(method_spec(value))]  # type: ignore[arg-type]
        if is_pandas_dataframe(value) or is_polars_dataframe(value) or is_pyarrow_table(value):
            return ["frame", self.encode(frame_state(value))]
        if isinstance(value, FrozenEstimator):
            return ["frozen", self.encode(value.estimator)]
        if isinstance(value, Pipeline) and kind is Pipeline and _holds_ours(value):
            return ["pipeline", self.encode(value.get_params(deep=False))]
        name = name_of(kind)
        if name is not None:
            return [OURS, [name, self.encode(_state(value))]]
        if isinstance(value, BaseDriftDetector):
            full_name = f"{kind.__module__}.{kind.__qualname__}"
            return [SUBCLASS, [full_name, self.encode(_state(value))]]
        return ["foreign", self._foreign(value)]


def _has_no_zone(value: dt.date | dt.time) -> bool:
    """ISO text keeps an offset, but not the rules of a zone."""
    return isinstance(getattr(value, "tzinfo", None), dt.timezone | None)


def _state(value: object) -> dict[str, object]:
    if isinstance(value, Ranked):
        return value.__getstate__()
    if is_dataclass(value):
        return {part.name: getattr(value, part.name) for part in fields(value)}
    state = dict(vars(value))
    for name in ("ignore_features", "categorical_features"):
        columns = state.get(name)
        if isinstance(columns, Iterable) and not isinstance(
            columns, str | list | tuple | np.ndarray
        ):
            state[name] = list(columns)
    return state


def _holds_ours(pipeline: Pipeline) -> bool:
    parts = pipeline.get_params().values()
    return any(name_of(type(part)) or isinstance(part, BaseDriftDetector) for part in parts)


def build(plain: object, foreign: list[object]) -> object:
    """The objects that plain data describes. Its subclasses must have been checked for trust."""

    def build_one(record: Record) -> object:
        state = record.state
        if record.tag == OURS:
            return _restore(class_named(record.name), state)
        if record.tag == SUBCLASS:
            kind = pkgutil.resolve_name(record.name)
            if not issubclass(kind, BaseDriftDetector):
                raise TypeError(f"{record.name} is not a detector.")
            return _restore(kind, state)
        builders: dict[str, Callable[[], object]] = {
            "buffer": Buffer,
            "river": lambda: build_method(*state),
            "frame": lambda: build_frame(*state),
            "frozen": lambda: FrozenEstimator(state),
            "pipeline": lambda: Pipeline(**state),
            "timestamp": lambda: require("pandas").Timestamp(state[0], tz=state[1]),
            "foreign": lambda: foreign[state],
        }
        return builders[record.tag]()

    return mapped(plain, build_one)


def _restore(kind: type[BaseEstimator], state: dict[str, object]) -> object:
    if is_dataclass(kind):
        return kind(**state)
    estimator = object.__new__(kind)
    for name, parameter in inspect.signature(kind.__init__).parameters.items():
        if parameter.default is not parameter.empty:
            vars(estimator)[name] = parameter.default
    vars(estimator).update(state)
    return estimator
