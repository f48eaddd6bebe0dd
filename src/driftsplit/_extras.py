"""Optional dependencies, imported only when they are needed."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def require(module: str) -> ModuleType:
    """Import a module of an extra, which has the name of its package."""
    extra = module.partition(".")[0]
    if find_spec(extra) is None:
        raise ImportError(
            f'This needs the "{extra}" extra, driftsplit[{extra}]: pip install {extra}'
        )
    return import_module(module)
