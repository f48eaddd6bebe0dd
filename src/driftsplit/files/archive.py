"""The file: one skops archive with a format version, written atomically."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Collection
from pathlib import Path
from pkgutil import resolve_name
from typing import Any
from zipfile import ZIP_DEFLATED

from driftsplit._extras import require
from driftsplit._typing import FilePath
from driftsplit.files.codec import Encoder, build
from driftsplit.files.foreign import VersionMismatch, dump_model, load_model, names_to_trust
from driftsplit.files.migrations import FORMAT, migrate
from driftsplit.files.plain import SUBCLASS, read_tree, records


class UntrustedTypes(ValueError):
    """The file names classes or functions that the caller has not vouched for."""


def save(detector: object, path: FilePath) -> None:
    """Write a detector to a file that runs no code when it is loaded (skops extra).

    A file that was already at `path` stays whole if the write is interrupted or refused.

    Parameters
    ----------
    detector : object
        A detector, a stream, an audit, a result, a history, a pipeline, or a dict of these and
        your model.
    path : path

    Raises
    ------
    TypeError
        If it holds something that `load` could not give back as it is, such as a lambda.

    Examples
    --------
    >>> import tempfile
    >>> from driftsplit import KSDetector, load, save
    >>> detector = KSDetector().fit([[value] for value in range(100)])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(detector, f"{folder}/detector.skops")
    ...     load(f"{folder}/detector.skops").n_reference_
    100
    """
    encoder = Encoder()
    tree = json.dumps(encoder.encode(detector))
    _check_subclasses(read_tree(json.loads(tree), encoder.arrays))
    content = {
        "driftsplit_format": FORMAT,
        "tree": tree.encode(),
        "arrays": encoder.arrays,
        "models": list(map(dump_model, encoder.foreign)),
    }
    data = require("skops.io").dumps(content, compression=ZIP_DEFLATED, compresslevel=1)
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _subclass_names(plain: object) -> list[str]:
    return [record.name for record in records(plain) if record.tag == SUBCLASS]


def _check_subclasses(plain: object) -> None:
    for name in _subclass_names(plain):
        try:
            resolve_name(name)
        except (AttributeError, ImportError, ValueError) as error:
            raise TypeError(
                f"{name} cannot be saved, since it could not be found again by name. Define the "
                "class at the top of a module."
            ) from error


def load(path: FilePath, *, trusted: Collection[str] = ()) -> Any:
    """Read what `save` wrote.

    Parameters
    ----------
    path : path
    trusted : collection of str
        The full names of your own classes and functions that the file may import. The error
        lists all that it needs.

    Returns
    -------
    object
        What was saved. That of an earlier release is brought up to date.

    Raises
    ------
    ValueError
        If the file is damaged, foreign or newer than this release, names untrusted code, or
        holds a model from another version of scikit-learn.
    """
    skops, data = require("skops.io"), Path(path).read_bytes()
    try:
        content = skops.loads(data, trusted=[])
        if content["driftsplit_format"] > FORMAT:
            raise VersionMismatch(
                f"{path} has format {content['driftsplit_format']}, from a newer driftsplit; this "
                f"one reads up to format {FORMAT}. Upgrade driftsplit."
            )
        plain = read_tree(json.loads(content["tree"]), content["arrays"])
        needed = [name for stored in content["models"] for name in names_to_trust(stored)]
        needed = sorted({*needed, *_subclass_names(plain)})
        if not set(needed) <= set(trusted):
            raise UntrustedTypes(
                f"The file's objects could run code: {sorted(set(needed) - set(trusted))}. "
                f"If you trust them, pass trusted={needed} to load."
            )
        plain = migrate(plain, content["driftsplit_format"])
        return build(plain, [load_model(stored, trusted) for stored in content["models"]])
    except (UntrustedTypes, VersionMismatch, ImportError):
        raise
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, or was not written by driftsplit.save "
            f"({type(error).__name__}: {error})."
        ) from error
