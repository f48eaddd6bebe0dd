"""The contract that every detector keeps, ours and your own."""

from __future__ import annotations

import json
import math
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec

import joblib
import narwhals.stable.v2 as nw
import numpy as np
from scipy.stats import binom
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from driftsplit._extras import require
from driftsplit._models.libraries import seeded
from driftsplit._tables.containers import make_frame
from driftsplit._typing import Backend, TableLike
from driftsplit.base import BaseDriftDetector
from driftsplit.compose.transformed import TransformedDetector
from driftsplit.datasets.ordinary import KINDS, OrdinaryTable, as_rows, befall
from driftsplit.result import DriftResult

__all__ = ["check_detector"]

# With 13 tables, enough to fail a false-alarm rate of 20% nineteen times in twenty.
_BATCHES_A_TABLE = 8


@dataclass
class _Case:
    unfitted: BaseDriftDetector
    fitted: BaseDriftDetector
    X: np.ndarray
    y: np.ndarray
    batch: np.ndarray
    labels: np.ndarray | None
    result: DriftResult

    def fit(self, X: TableLike) -> BaseDriftDetector:
        return clone(self.unfitted).fit(X, self.y)


def check_detector(detector: BaseDriftDetector) -> None:
    """Raise an AssertionError, naming the check, if a detector breaks the contract.

    `detect` changes nothing and repeats. The result does not depend on how the rows are cut into
    parts, on the container, on the column names or on a wrapper that does nothing. Clones and
    pickles agree. The caller's data is neither changed nor kept. Bad input raises, leaving the
    detector as it was. A gross drift is seen, and so is a dead feed, while ordinary
    tables with no drift seldom alarm. scikit-learn's estimator checks never call `detect`, so run
    both.

    Parameters
    ----------
    detector : BaseDriftDetector
        It is cloned, and stays as it is.

    Raises
    ------
    AssertionError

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


def _expect(condition: object, message: str) -> None:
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
    for ends in ([1, 1, 100, 107], [299], range(7, 300, 7)):
        parts = np.split(case.batch, list(ends))
        _expect_same(case.fitted.detect(iter(parts), case.labels), case, "an iterator of chunks")
    in_parts = clone(case.unfitted).fit(iter(np.split(case.X, [1, 250])), case.y)
    _expect_same(in_parts.detect(case.batch, case.labels), case, "a reference in chunks")


def check_column_names(case: _Case) -> None:
    if find_spec("pandas") is None or _picks_columns(case.unfitted):
        return
    frame = require("pandas").DataFrame
    for names in (["z", "y", "<x>", "w w"], [3, 2, 1, 0], [("a", 1), ("a", 2), ("b", 1), ("b", 2)]):
        X, batch = (frame(rows).set_axis(names, axis=1) for rows in (case.X, case.batch))
        _expect_same(case.fit(X).detect(batch, case.labels), case, f"the column names {names}")


def _picks_columns(detector: BaseDriftDetector) -> bool:
    """Whether its parameters name columns, or hold a transformer with rules for their names."""
    settings = detector.get_params()
    naming = ("overrides", "limits", "ignore_features", "categorical_features", "transformer")
    return any(name.endswith(naming) and value is not None for name, value in settings.items())


def check_wrapper(case: _Case) -> None:
    for inner in (case.unfitted, FrozenEstimator(case.fitted)):
        wrapped = TransformedDetector(None, inner).fit(case.X, case.y)
        _expect_same(wrapped.detect(case.batch, case.labels), case, "a wrapper that does nothing")


def check_summary_belongs_to_its_fit(case: _Case) -> None:
    stale = case.fitted.summarise(case.batch, case.labels)
    with _raises(ValueError, "a summary of another fit"):
        case.fit(case.X + 1).detect(stale)


def _on_ordinary_tables(case: _Case) -> Iterator[tuple[OrdinaryTable, BaseDriftDetector]]:
    if _picks_columns(case.unfitted) or any(
        map(_is_for_numbers, case.unfitted.get_params().values())
    ):
        return
    for kind in KINDS:
        table = OrdinaryTable.draw(kind, 0)
        columns, y = table.reference(min(table.n_reference, 500))
        detector = clone(case.unfitted).fit(as_rows(columns), y)
        if len(y) >= detector.min_reference_size:
            yield table, detector


def _is_for_numbers(value: object) -> bool:
    """A user's model may not take text and gaps."""
    return isinstance(value, BaseEstimator) and not isinstance(value, BaseDriftDetector)


def check_ordinary_tables(case: _Case) -> None:
    """The quick form of the benchmarks of false alarms and of catastrophes."""
    alarms, missed = [], []
    for table, detector in _on_ordinary_tables(case):
        for number in range(_BATCHES_A_TABLE):
            columns, y = table.batch(number, 200)
            labels = y if detector.needs_batch_labels else None
            alarms.append(detector.detect(as_rows(columns), labels).drift)
        dead = befall(columns, "dead feed", "x0", "k0")[0]
        missed.append(not detector.detect(as_rows(dead), labels).drift)
    innermost = case.unfitted.unwrap()
    if getattr(innermost, "thresholds", None) != "paper":
        most = binom.isf(0.002, len(alarms), innermost.alpha)
        _expect(sum(alarms) <= most, f"{sum(alarms)} of {len(alarms)} batches with no drift alarm")
    # A test of one property of the rows, such as their signs, need not see a dead feed.
    if type(innermost).__module__.startswith("driftsplit."):
        _expect(sum(missed) <= 1, f"{sum(missed)} of {len(missed)} dead feeds raise no alarm")


def check_frames(case: _Case) -> None:
    backends: tuple[Backend, ...] = ("pandas", "polars", "pyarrow")
    for backend in [name for name in backends if find_spec(name)]:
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
    check_column_names,
    check_wrapper,
    check_summary_belongs_to_its_fit,
    check_frames,
    check_clone_and_pickle,
    check_data_is_left_alone,
    check_errors,
    check_ordinary_tables,
)
