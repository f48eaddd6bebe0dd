"""Generated and injected drift is the drift that was asked for."""

import narwhals as nw
import numpy as np
import pytest

import driftsplit as ds
from driftsplit.datasets import inject_drift, make_drift, make_stream
from tests.support import customers


@pytest.mark.parametrize(
    ("kind", "moves"),
    [("real", [1, 1, 0]), ("virtual", [-1, 1, 0]), ("irrelevant", [0, 0, 1]), ("none", [0, 0, 0])],
)
def test_what_each_kind_moves(kind, moves):
    X, y = make_drift(kind, n_batch=10_000, random_state=0)[2:]
    found = X[y == 0, :5].mean() + 1, X[y == 1, :5].mean() - 1, X[:, 5:].mean()
    assert found == pytest.approx(moves, abs=0.03)


@pytest.mark.parametrize(
    ("pattern", "shares"),
    [("abrupt", [0, 1, 1, 1]), ("gradual", [0, 0.5, 1, 1]), ("recurring", [0, 1, 0, 1])],
)
def test_when_a_stream_drifts(pattern, shares):
    X, _, is_drifted = make_stream("irrelevant", pattern, start=0.25, length=0.25, random_state=0)
    assert is_drifted.reshape(4, -1).mean(axis=1) == pytest.approx(shares, abs=0.03)
    assert X[:, 5:].reshape(4, -1).mean(axis=1) == pytest.approx(shares, abs=0.03)


@pytest.mark.parametrize("kind", ["shift", "scale", "noise", "missing", "stuck"])
def test_injection_changes_a_copy_in_the_chosen_columns(kind, container):
    frame = customers(1000, seed=0)[0]
    table, columns = container(frame), ["income"] + ["plan"] * (kind in ("missing", "stuck"))
    drifted = inject_drift(table, kind, columns=columns, random_state=0)
    assert type(drifted) is type(table)
    assert nw.from_native(drifted).columns == list(frame)
    detector = ds.TabularDetector().fit(frame)
    assert sorted(detector.detect(drifted).drifted_features) == columns
    assert detector.detect(table).statistic == 0


def test_shuffling_keeps_the_values(rng):
    X = rng.normal(size=(100, 2))
    shuffled = inject_drift(X, "shuffle", columns=[0], start=0.5, random_state=0)
    assert (shuffled[:50] == X[:50]).all()
    assert (shuffled[50:, 0] != X[50:, 0]).mean() > 0.9
    assert (np.sort(shuffled, axis=0) == np.sort(X, axis=0)).all()


def test_a_shift_of_text_is_refused():
    with pytest.raises(ValueError, match=r"does not apply to .*plan"):
        inject_drift(customers(50, seed=0)[0], "shift", columns=["plan"])
