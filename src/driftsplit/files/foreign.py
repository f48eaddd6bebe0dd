"""Users' own models inside a file, each stored by skops on its own."""

from __future__ import annotations

import io
import pickle
import types
import warnings
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from typing import TypedDict

import numpy as np
import sklearn
from narwhals.stable.v2.dependencies import is_pandas_index
from sklearn.exceptions import InconsistentVersionWarning

from driftsplit._extras import require
from driftsplit.files.vetting import CHECKED_TYPES, check_distrusted

_BY_NAME = type | types.FunctionType | types.BuiltinFunctionType | np.ufunc


class StoredModel(TypedDict):
    """A foreign object's bytes, with what an error about them would need to say."""

    name: str
    sklearn: str
    data: bytes


class VersionMismatch(ValueError):
    """The file is sound, but needs other versions than those installed."""


class _IndexAsList(pickle.Pickler):
    """Columns are often given to a step as a pandas Index, which skops cannot store."""

    def reducer_override(self, value: object) -> tuple[type, tuple[object]]:
        if is_pandas_index(value) and all(isinstance(name, str | int) for name in value):
            return list, (value.tolist(),)
        return NotImplemented


def dump_model(model: object) -> StoredModel:
    """Store an object, or refuse if it would not come back the same."""
    name = getattr(model, "__qualname__", type(model).__name__)
    if isinstance(model, types.MethodType) or isinstance(
        getattr(model, "__self__", None), Collection
    ):
        raise TypeError(
            f"{name} cannot be saved, since it could not be found again by name. Use a function "
            "defined at the top of a module, or set the callback after loading."
        )
    try:
        storable = _storable_copy(model)
        stored = StoredModel(
            name=name, sklearn=sklearn.__version__, data=require("skops.io").dumps(storable)
        )
        is_same = _is_same(storable, load_model(stored, trusted=()), set())
    except ImportError:
        raise
    except Exception as error:  # pickle, skops and the object's own code each have their errors.
        raise TypeError(
            f"{name} cannot be saved, since it could not be loaded again. A function must be "
            f"defined at the top of a module, to be found by name. ({error})"
        ) from error
    if not is_same:
        raise TypeError(f"{name} cannot be saved, since it would not come back as it is.")
    return stored


def _storable_copy(model: object) -> object:
    # These bytes never leave this function, so nothing foreign is unpickled.
    buffer = io.BytesIO()
    pickler = _IndexAsList if hasattr(model, "get_params") else pickle.Pickler
    pickler(buffer).dump(model)
    return pickle.loads(buffer.getvalue())


def names_to_trust(stored: StoredModel) -> list[str]:
    """What skops distrusts in an object, and we cannot check."""
    unlisted = require("skops.io").get_untrusted_types(data=stored["data"])
    return [name for name in unlisted if name not in CHECKED_TYPES]


def load_model(stored: StoredModel, trusted: Collection[str]) -> object:
    """Load an object whose `names_to_trust` the caller has vouched for."""
    skops = require("skops.io")
    unlisted = skops.get_untrusted_types(data=stored["data"])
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
    check_distrusted(model, stored["data"], set(unlisted).difference(trusted))
    return model


def _is_same(old: object, new: object, seen: set[tuple[int, int]]) -> bool:
    """Whether two objects would pickle to the same thing."""
    if old is new or (id(old), id(new)) in seen:
        return True
    if type(old) is not type(new):
        # skops turns a few of NumPy's scalars into Python's.
        return isinstance(old, np.generic) and bool(old == new)
    if isinstance(old, str | bytes | bytearray | int | float | complex | np.generic | np.dtype):
        return bool(old == new or old != old)
    if isinstance(old, _BY_NAME | set | frozenset):
        return old == new
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray) and not old.dtype.hasobject:
        names = old.dtype.names or [slice(None)] * bool(old.ndim) or [()]
        is_alike = (old.shape, old.dtype.names) == (new.shape, new.dtype.names)
        return is_alike and all(old[name].tobytes() == new[name].tobytes() for name in names)
    if hasattr(old, "__dict__"):
        seen.add((id(old), id(new)))
    left, right = list(_parts(old)), list(_parts(new))
    return len(left) == len(right) and all(
        _is_same(a, b, seen) for a, b in zip(left, right, strict=True)
    )


def _parts(value: object) -> Iterator[object]:
    if isinstance(value, np.ndarray):
        yield from (value.shape, *value.ravel())
    elif isinstance(value, list | tuple):
        yield from value
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords, vars(value))
    elif isinstance(value, Mapping):
        yield from (part for item in value.items() for part in item)
    elif type(value).__module__.startswith(("lightgbm.basic", "xgboost.core", "catboost")):
        return  # These store themselves, as text or bytes that differ from one dump to the next.
    else:
        reduced = value.__reduce_ex__(4)
        yield from [reduced] if isinstance(reduced, str) else reduced[1:3]
