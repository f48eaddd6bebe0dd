"""The file: one skops archive with a format version, written atomically."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Collection
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED

from driftsplit.core.extras import require
from driftsplit.files.codec import Encoder, UntrustedTypes, decode
from driftsplit.files.models import VersionMismatch, dump_model, load_model

FORMAT = 1


def save(detector: Any, path: str | os.PathLike[str]) -> None:
    """Write a detector to a file that runs no code when it is loaded (skops extra).

    It also takes a `DriftStream`, a result, a history, a pipeline, or a dict of these and your
    model. If the write is interrupted, a file that was already at `path` stays whole.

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
    content = {
        "driftsplit_format": FORMAT,
        "tree": json.dumps(encoder.encode(detector)).encode(),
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


def load(path: str | os.PathLike[str], *, trusted: Collection[str] = ()) -> Any:
    """Read what `save` wrote.

    Parameters
    ----------
    path : path
    trusted : collection of str
        The full names of your own classes and functions that the file may import. The error
        lists the ones that it needs.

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
        models = [load_model(stored, trusted) for stored in content["models"]]
        return decode(json.loads(content["tree"]), content["arrays"], models, trusted)
    except (UntrustedTypes, VersionMismatch, ImportError):
        raise
    except Exception as error:
        raise ValueError(
            f"{path} is damaged, or was not written by driftsplit.save "
            f"({type(error).__name__}: {error})."
        ) from error
