"""What a file holds, as plain data: the form that migrations work on.

In the file it is a tree of JSON, in which a list is a tag and its content, and arrays stand apart.
"""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from driftsplit.result import FrozenMap

SEQUENCES: dict[str, type] = {"list": list, "tuple": tuple, "set": set}
MAPPINGS: dict[str, type] = {"dict": dict, "Counter": Counter, "FrozenMap": FrozenMap}
#: The tags of objects. A record of any other tag is named by its tag.
OURS, SUBCLASS = "ours", "subclass"


@dataclass(eq=False)
class Record:
    """An object that has not been built.

    Attributes
    ----------
    tag : str
        "ours", "subclass" (a user's detector), or a kind of foreign object such as "frozen".
    name : str
        The stored name of our class, or the full name of the user's.
    state : object
        For those two, a dict of the attributes.
    """

    tag: str
    name: str
    state: Any


def read_tree(node: object, arrays: list[np.ndarray]) -> object:
    """Plain data from a file's tree. No object of ours or the user's is built."""
    if not isinstance(node, list):
        return node
    tag, content = node
    if tag in SEQUENCES:
        return SEQUENCES[tag](read_tree(item, arrays) for item in content)
    if tag in MAPPINGS:
        items = {read_tree(key, arrays): read_tree(value, arrays) for key, value in content}
        return MAPPINGS[tag](items)
    if tag in (OURS, SUBCLASS):
        return Record(tag, content[0], read_tree(content[1], arrays))
    readers: dict[str, Callable[[], object]] = {
        "array": lambda: arrays[content],
        "scalar": lambda: arrays[content][0],
        "objects": lambda: np.fromiter((read_tree(item, arrays) for item in content), object),
        "datetime": lambda: dt.datetime.fromisoformat(content),
        "date": lambda: dt.date.fromisoformat(content),
        "time": lambda: dt.time.fromisoformat(content),
        "sparse": lambda: _sparse(content, arrays),
    }
    return readers[tag]() if tag in readers else Record(tag, tag, read_tree(content, arrays))


def _sparse(content: list[list[int]], arrays: list[np.ndarray]) -> sparse.csr_array:
    places, shape = content
    matrix = sparse.csr_array(tuple(arrays[place] for place in places), shape=tuple(shape))
    matrix.check_format()
    return matrix


def mapped(value: object, change: Callable[[Record], object]) -> object:
    """The same data, with each record replaced by what `change` makes of it, innermost first."""
    if isinstance(value, Record):
        return change(Record(value.tag, value.name, mapped(value.state, change)))
    if isinstance(value, list | tuple | set):
        return type(value)(mapped(item, change) for item in value)
    if isinstance(value, dict | FrozenMap):
        return type(value)({mapped(k, change): mapped(v, change) for k, v in value.items()})
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.fromiter((mapped(item, change) for item in value), object)
    return value


def records(value: object) -> Iterator[Record]:
    """Every record within plain data."""
    found: list[Record] = []

    def note(record: Record) -> Record:
        found.append(record)
        return record

    mapped(value, note)
    return iter(found)
