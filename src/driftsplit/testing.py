"""The contract that every detector keeps, ours and your own."""

from __future__ import annotations

import json
import math
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import joblib
import narwhals as nw
import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

from driftsplit.core.model import seeded
from driftsplit.core.result import DriftResult, make_frame

__all__ = ["check_detector"]


@dataclass
class _Case:
    unfitted: Any
    fitted: Any
    X: np.ndarray
    y: np.ndarray
    batch: np.ndarray
    labels: np.ndarray | None
    result: DriftResult

    def fit(self, X: Any) -> Any:
        return clone(self.unfitted).fit(X, self.y)


def check_detector(detector: Any) -> None:
    """Raise an AssertionError, naming the check, if a detector breaks the contract.

    `detect` changes nothing and repeats; chunks agree with the whole batch; arrays and every
    installed frame library agree; clones and pickles agree; the caller's data is neither changed
    nor kept; a gross drift is seen; and bad input raises, leaving the detector as it was.
    scikit-learn's estimator checks never call `detect`, so run both.

    Examples
    --------
    >>> from driftsplit import KSDetector
    >>> check_detector(KSDetector())
    """
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=900)
    X = rng.normal(size=(900, 4)) + np.outer(2 * y, [1, 1, 0, 0])
    X[:, 3] += X[:, 2]
    batch, labels = X[600:] * [4, 4, 4, -4] + [-9, 6, 3, 3], None
    if detector.needs_batch_labels:
        batch, labels = X[600:], 1 - y[600:]
    X, y = X[:600], y[:600]
    if get_tags(detector).input_tags.categorical:
        X, batch = X.round(), batch.round()
    unfitted = seeded(detector, 0)
    fitted = clone(unfitted)
    _expect(fitted.fit(X.copy(), y) is fitted, "fit must return self")
    case = _Case(unfitted, fitted, X, y, batch, labels, fitted.detect(batch.copy(), labels))
    for check in _CHECKS:
        try:
            check(case)
        except Exception as error:
            raise AssertionError(
                f"{type(detector).__name__} fails {check.__name__}: {error}"
            ) from error


def _expect(condition: Any, message: str) -> None:
    # Not an assert statement, which python -O would remove.
    if not condition:
        raise AssertionError(message)


@contextmanager
def _raises(kind: type[Exception], what: str) -> Iterator[None]:
    try:
        yield
    except kind:
        return
    raise AssertionError(f"{what} must raise {kind.__name__}")


def _expect_same(result: DriftResult, case: _Case, what: str) -> None:
    def figures(one: DriftResult) -> list[float]:
        columns = [feature.statistic for feature in one.features.values()]
        return [one.drift, one.n_batch, one.statistic, one.threshold, one.pvalue or 0, *columns]

    new, old = figures(result), figures(case.result)
    _expect(len(new) == len(old) and np.allclose(new, old), f"{what} gives {new}, not {old}")


def check_result(case: _Case) -> None:
    result = case.result
    _expect(isinstance(result, DriftResult), "detect must return a DriftResult")
    _expect(result.drift is True, "a gross drift must raise an alarm")
    _expect(math.isfinite(result.statistic), "the statistic must be finite")
    _expect(result.pvalue is None or 0 <= result.pvalue <= 1, "a p-value lies between 0 and 1")
    _expect(result.n_batch == len(case.batch), "n_batch must count the batch's rows")
    json.dumps(result.to_dict(), allow_nan=False)


def check_detect_changes_nothing(case: _Case) -> None:
    detector = case.fit(case.X)
    before = joblib.hash(detector)
    detector.detect(case.batch, case.labels)
    _expect(joblib.hash(detector) == before, "detect changed the detector")


def check_repeats(case: _Case) -> None:
    case.fitted.detect(case.X, case.y)
    _expect(
        case.fitted.detect(case.batch, case.labels) == case.result,
        "a second call gives another result",
    )


def check_chunks(case: _Case) -> None:
    parts = np.split(case.batch, [1, 1, 100, 107])
    _expect_same(case.fitted.detect(iter(parts), case.labels), case, "an iterator of chunks")


def check_frames(case: _Case) -> None:
    for backend in filter(find_spec, ("pandas", "polars", "pyarrow")):
        X, batch = (
            make_frame(dict(zip("abcd", rows.T, strict=True)), backend)
            for rows in (case.X, case.batch)
        )
        detector = case.fit(X)
        _expect_same(detector.detect(batch, case.labels), case, backend)
        with _raises(ValueError, "a missing column"):
            detector.detect(nw.from_native(batch).drop("a").to_native(), case.labels)
    _expect_same(case.fitted.detect(case.batch.tolist(), case.labels), case, "a list of rows")


def check_clone_and_pickle(case: _Case) -> None:
    _expect_same(
        clone(case.fitted).fit(case.X, case.y).detect(case.batch, case.labels), case, "a clone"
    )
    _expect_same(
        pickle.loads(pickle.dumps(case.fitted)).detect(case.batch, case.labels), case, "a pickle"
    )
    _expect(pickle.loads(pickle.dumps(case.result)) == case.result, "a result must pickle")


def check_data_is_left_alone(case: _Case) -> None:
    X, batch = case.X.copy(), case.batch.copy()
    detector = case.fit(X)
    summary = detector.summarise(batch, case.labels)
    _expect((X == case.X).all() and (batch == case.batch).all(), "the caller's data was changed")
    X[:], batch[:] = 0, 0
    _expect_same(detector.detect(summary), case, "overwriting the caller's arrays")


def check_errors(case: _Case) -> None:
    with _raises(NotFittedError, "detect before fit"):
        clone(case.unfitted).detect(case.batch, case.labels)
    bad = {"no rows": case.batch[:0], "one row": case.batch[:1], "another width": case.batch[:, :3]}
    for what, batch in bad.items():
        with _raises(ValueError, what):
            case.fitted.detect(batch, case.y[: len(batch)])
    with _raises(ValueError, "an empty reference"):
        case.fitted.fit(case.X[:0], case.y[:0])
    _expect_same(case.fitted.detect(case.batch, case.labels), case, "a failed fit")


_CHECKS: tuple[Callable[[_Case], None], ...] = (
    check_result,
    check_detect_changes_nothing,
    check_repeats,
    check_chunks,
    check_frames,
    check_clone_and_pickle,
    check_data_is_left_alone,
    check_errors,
)
