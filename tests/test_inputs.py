"""The tables that users really hold, through every detector that takes them."""

import datetime as dt
import gc
import io
import json
import tracemalloc
from decimal import Decimal
from functools import cache
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import driftsplit as ds
from tests.support import ALL, CATEGORICAL, LABELLED, NUMERIC, customers, make

X, Y = customers(1500, seed=1)
BATCH, BATCH_Y = customers(1000, seed=3)
NUMBERS = ["income", "visits", "noise"]

every = pytest.mark.parametrize("name", ALL)
numeric = pytest.mark.parametrize("name", NUMERIC)
categorical = pytest.mark.parametrize("name", CATEGORICAL)
labelled = pytest.mark.parametrize("name", LABELLED)


@cache
def fitted(name):
    return make(name).fit(X, Y)


@cache
def on_levels(name):
    """Fitted where the categorical column is the one that matters."""
    return make(name).fit(X.drop(columns="income"), Y)


def judge(name, change, **parameters):
    """The verdict when the same change is made to both samples."""
    return make(name, **parameters).fit(change(X), Y).detect(change(BATCH))


@every
def test_a_mixed_frame_needs_no_set_up(name):
    result = fitted(name).detect(BATCH)
    assert not result.drift
    assert {*result.features, *result.skipped} == set(X)
    levels = {"plan", "region", "active"}
    skipped = {"ks": levels, "summary": levels, "chi2": set(NUMBERS)}.get(name, set())
    assert set(result.skipped) == skipped


@every
def test_every_container_gives_the_same_result(name, container):
    assert fitted(name).detect(container(BATCH)) == fitted(name).detect(BATCH)
    assert judge(name, container) == fitted(name).detect(BATCH)


@every
@pytest.mark.parametrize("convert", [pd.DataFrame.to_numpy, lambda f: f.to_numpy().tolist()])
def test_mixed_arrays_and_lists(name, convert):
    result = judge(name, convert)
    assert result.statistic == fitted(name).detect(BATCH).statistic
    assert set(result.features) <= set(range(6))


@every
def test_a_frame_is_neither_changed_nor_aliased(name):
    reference, batch = X.copy(), BATCH.copy()
    detector = make(name).fit(reference, Y)
    result = detector.detect(batch)
    assert reference.equals(X)
    assert batch.equals(BATCH)
    reference.iloc[:, 0] = 99.0
    assert detector.detect(batch) == result


def test_a_test_for_one_kind_names_the_detector_for_the_other():
    with pytest.raises(ValueError, match="ChiSquaredDetector"):
        ds.KSDetector().fit(X[["plan"]])
    with pytest.raises(ValueError, match="KSDetector"):
        ds.ChiSquaredDetector().fit(X[NUMBERS])


@categorical
def test_categorical_features_overrides_the_guess(name):
    detector = make(name, categorical_features=["visits"]).fit(X, Y)
    assert "visits" in detector.schema_.categorical_names
    assert "99" in detector.detect(BATCH.assign(visits=99)).unseen_levels["visits"]


@every
def test_dates_and_ids_are_skipped_and_named(name):
    def with_keys(frame):
        days = pd.date_range("2020-01-01", periods=len(frame)) + pd.Timedelta(days=len(frame))
        return frame.assign(
            stamp=days.tz_localize("UTC"),
            day=days.date,
            text_day=days.strftime("%Y-%m-01"),
            key=[f"{len(frame)}-{i}" for i in range(len(frame))],
            serial=np.arange(len(frame)) + len(frame) ** 2,
            tags=[["a"]] * len(frame),
        )

    result = judge(name, with_keys, ignore_features=["serial"])
    assert {"stamp", "day", "text_day", "key", "serial", "tags"} <= set(result.skipped)
    assert result.statistic == fitted(name).detect(BATCH).statistic


@every
def test_columns_are_matched_by_name(name):
    expected = fitted(name).detect(BATCH)
    assert fitted(name).detect(BATCH.iloc[:, ::-1]) == expected
    extra = fitted(name).detect(BATCH.assign(new=1))
    assert (extra.statistic, extra.skipped["new"]) == (expected.statistic, "not in the reference")


@every
def test_wrong_columns_are_listed(name):
    with pytest.raises(ValueError, match=r"missing columns.*(income|plan).*wage"):
        fitted(name).detect(BATCH.rename(columns={"income": "wage", "plan": "tier"}))
    with pytest.raises(ValueError, match=r"(?s)duplicated.*plan"):
        fitted(name).detect(pd.concat([BATCH, BATCH[["plan"]]], axis=1))
    with pytest.raises(ValueError, match=r"5 features.* 6"):
        fitted(name).detect(BATCH.to_numpy()[:, :5])


@numeric
def test_one_nan_does_not_hide_a_move(name):
    moved = BATCH.assign(income=BATCH["income"] + 3 * X["income"].std())
    moved.loc[0, "income"] = np.nan
    assert fitted(name).detect(moved).drifted_features[:1] == ["income"]


@numeric
@pytest.mark.parametrize("share", [0.4, 1.0])
def test_a_column_that_turns_missing(name, share):
    gappy = BATCH.assign(income=BATCH["income"].mask(np.arange(1000) < 1000 * share))
    result = fitted(name).detect(gappy)
    assert result.drifted_features[:1] == ["income"]
    assert set(result.features) == set(fitted(name).detect(BATCH).features)


@categorical
@pytest.mark.parametrize("blank", [None, np.nan])
def test_a_categorical_column_that_turns_missing(name, blank):
    assert on_levels(name).detect(BATCH.assign(plan=blank)).drifted_features[:1] == ["plan"]


@every
def test_every_spelling_of_missing_is_the_same(name):
    results = []
    for blank in (None, np.nan, pd.NA):
        batch = BATCH.astype(object)
        batch.loc[:300, ["income", "plan"]] = blank
        results.append(fitted(name).detect(batch))
    nulls = pl.DataFrame({k: [None if pd.isna(v) else v for v in batch[k]] for k in batch})
    assert results == [fitted(name).detect(nulls)] * 3


@numeric
@pytest.mark.parametrize("wild", [np.inf, -np.inf, 9e9, 1e300])
def test_one_wild_value_is_no_alarm_and_blinds_nothing(name, wild):
    def spoil(frame):
        return frame.assign(income=frame["income"].mask(frame.index == 105, wild))

    assert not fitted(name).detect(spoil(BATCH)[100:200]).drift
    detector = make(name).fit(spoil(X), Y)
    assert not detector.detect(BATCH).drift
    # TSDD sees rows between its centroids. A far shift puts them all on one.
    moved = X["income"].mean() if name == "tsdd" else BATCH["income"] + 5
    assert detector.detect(BATCH.assign(income=moved)).drift


@every
def test_constant_columns_are_no_drift(name):
    assert not judge(name, lambda frame: frame.assign(zero=0.0, kind="a", empty=np.nan)).drift


@pytest.mark.parametrize(
    "name", ["ks", "psi", "tabular", "chi2", "pca", "d3", "summary", "mmd", "quanttree", "ball"]
)
def test_another_constant_is_drift(name):
    def constant(value, strays=0):
        return np.where(np.arange(1000) < strays, 7.0, value)[:, None]

    detector = make(name).fit(constant(3.0))
    same = detector.detect(constant(3.0))
    assert not same.drift
    assert same.pvalue == 1 or name == "d3"
    assert detector.detect(constant(2.0)).drifted_features == [0]
    assert detector.detect(constant(4.0)).drifted_features == [0]
    assert not detector.detect(constant(3.0, strays=2)).drift


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("dtypes", [("f8", "f4"), ("f4", "f8")])
def test_a_float32_copy_is_no_drift(name, dtypes, rng):
    values = rng.choice([0.1, 0.2, 0.3, 0.4, 0.5], size=(2000, 2))
    detector = make(name, min_effect=0, categorical_features=[0, 1] if name == "chi2" else None)
    detector.fit(values.astype(dtypes[0]), values[:, 0] > 0.25)
    same, copy = (detector.detect(values.astype(dtype)) for dtype in dtypes)
    assert not copy.drift
    assert copy.statistic == same.statistic


@pytest.mark.parametrize("name", ["ks", "psi", "summary", "quanttree"])
def test_a_float32_copy_that_was_widened_is_no_drift(name, rng):
    values = rng.choice([0.1, 0.2, 0.3, 0.5, 7, np.nan], size=(2000, 2))
    widened = values.astype("f4").astype("f8")
    for reference, batch in ((values, widened), (widened, values)):
        detector = make(name, min_effect=0).fit(reference)
        assert detector.detect(batch) == detector.detect(reference)
        assert detector.detect(np.vstack([reference[:1], batch[1:]])) == detector.detect(reference)


def test_fractions_as_levels_in_any_precision():
    frame = pd.DataFrame({"c": [0.1, 0.2, 0.3, 0.7] * 50})
    single = frame.astype("f4")
    forms = [frame, single, single.astype("f8"), single.astype("category")]
    for reference in forms:
        detector = ds.TabularDetector(categorical_features="c").fit(reference)
        assert [detector.detect(batch).effect for batch in forms] == [0] * 4


def read_csv(levels, **options):
    return pd.read_csv(io.StringIO("\n".join(["c", *levels])), **options)


@pytest.mark.parametrize("levels", [["01234", "02139"], ["1.10", "2.50"], [" 1", " 2"]])
def test_levels_that_a_reader_parses_stay_the_same_levels(levels):
    detector = ds.TabularDetector().fit(pd.DataFrame({"c": levels * 100}))
    assert detector.detect(read_csv(levels * 50)).effect == 0
    assert detector.detect(read_csv(levels[:1] * 100)).effect >= 0.5


def test_booleans_that_a_reader_parses_among_other_levels():
    detector = ds.TabularDetector().fit([["TRUE"], ["FALSE"]] * 500 + [["maybe"]])
    assert not detector.detect(read_csv(["TRUE", "FALSE"] * 100)).drift


def test_a_reader_that_parses_only_some_chunks():
    levels = ["01", "02"] * 50 + ["01", "2A"] * 50
    for fit_options, detect_options in permutations([{}, {"chunksize": 100}]):
        detector = ds.TabularDetector().fit(read_csv(levels, **fit_options))
        assert detector.detect(read_csv(levels, **detect_options)).drift is False


def test_text_in_a_new_spelling_is_a_new_level():
    assert ds.TabularDetector().fit([["7"], ["8"]] * 50).detect([["007"], ["8"]] * 50).drift


def test_a_number_that_two_levels_spell():
    detector = ds.TabularDetector().fit(pd.DataFrame({"c": ["1.1", "1.10"] * 100}))
    with pytest.raises(ValueError, match=r"'c'.*any of \['1.1', '1.10'\]"):
        detector.detect(read_csv(["1.1", "1.10"] * 50))


@pytest.mark.parametrize("form", [None, "%Y-%m", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y %H:%M"])
def test_periods_and_spelt_dates_are_skipped(form):
    days = pd.date_range("2024-01-01", periods=200).repeat(2)
    frame = pd.DataFrame({"when": days.strftime(form) if form else days.to_period("D"), "x": 1})
    assert ds.TabularDetector().fit(frame[:200]).detect(frame[200:]).skipped == {"when": "dates"}


@pytest.mark.parametrize("build", [pd.DataFrame, pl.DataFrame, pa.table])
def test_fit_on_chunks_whose_types_were_guessed_apart(build):
    first = {"text": [None] * 50, "number": [1] * 50, "code": [7] * 50}
    second = {"text": ["a"] * 50, "number": [1.5] * 50, "code": ["X"] * 50}
    chunks = [build(first), build(second)]
    if build is pd.DataFrame:
        chunks[0]["text"] = np.nan
    whole = {name: first[name] + second[name] for name in first}
    result = ds.TabularDetector().fit(iter(chunks)).detect(pd.DataFrame(whole))
    assert [feature.effect for feature in result.features.values()] == [0, 0, 0]


def test_float64_differences_are_kept_unless_they_are_rounding(rng):
    reference = np.repeat([0.1, 0.2], 100)[:, None]
    assert not ds.KSDetector().fit(reference).detect(reference + 1e-12).drift
    fine = 0.1 + 1e-12 * rng.normal(size=(500, 1))
    assert ds.KSDetector().fit(fine).detect(fine + 1e-12).drift


@every
def test_the_same_values_in_other_types(name):
    batch = BATCH.assign(
        income=[Decimal(value) for value in BATCH["income"]],
        visits=BATCH["visits"].astype(float),
        plan=pd.Categorical(BATCH["plan"], ["pro", "plus", "free", "basic", "unused"]),
        active=BATCH["active"].astype(int),
    )
    assert fitted(name).detect(batch) == fitted(name).detect(BATCH)


def test_distinct_float_levels_stay_distinct():
    levels = np.repeat([1.00000001, 1.00000002], 100)[:, None]
    detector = ds.ChiSquaredDetector(categorical_features=[0]).fit(levels)
    assert detector.detect(levels[:100]).drift


def test_durations_are_numbers(container):
    waits = pd.DataFrame({"wait": [dt.timedelta(seconds=s) for s in range(200)]})
    result = ds.KSDetector().fit(waits).detect(container(waits + dt.timedelta(seconds=100)))
    assert result.statistic == pytest.approx(0.5)


@numeric
def test_numbers_as_text_are_refused(name):
    with pytest.raises(ValueError, match=r"'income'.*'1,5'"):
        fitted(name).detect(BATCH.assign(income="1,5"))
    with pytest.raises(ValueError, match=r"'income'.*'\?'"):
        make(name).fit(X.assign(income=X["income"].astype(object).mask(X.index == 3, "?")), Y)


@categorical
def test_a_new_level(name):
    one, many = (BATCH.assign(plan=BATCH["plan"].mask(BATCH.index < n, "gold")) for n in (1, 300))
    result = on_levels(name).detect(one)
    assert (result.drift, result.unseen_levels) == (False, {"plan": {"gold": 1}})
    assert on_levels(name).detect(many).drifted_features[:1] == ["plan"]


@categorical
def test_levels_of_mixed_type(name):
    result = judge(name, lambda f: f.assign(region=f["region"].astype(object).replace("east", 123)))
    assert not result.drift
    assert "region" in result.features


@categorical
def test_fifty_thousand_levels(name, rng):
    frame, y = customers(70_000, seed=4)
    frame["shop"] = rng.integers(50_000, size=len(y)).astype(str)
    tracemalloc.start()
    detector = make(name).fit(frame[:60_000], y[:60_000])
    result = detector.detect(frame[60_000:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not result.drift
    assert len(result.unseen_levels["shop"]) == 20
    assert peak < 250e6
    if name in ("chi2", "tabular", "psi"):
        batch = frame[60_000:].assign(shop=lambda f: f["shop"].mask(f.index < 63_000, "new"))
        assert detector.detect(batch).drifted_features == ["shop"]


@pytest.mark.parametrize("name", ["chi2", "psi", "tabular"])
def test_the_same_shares_at_another_size(name):
    detector = make(name, min_effect=0).fit([["a"]] * 100 + [["b"]] * 500)
    assert detector.detect([["a"]] * 50 + [["b"]] * 250).pvalue == pytest.approx(1)


@numeric
@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_units_do_not_matter(name, factor, offset):
    def rescale(frame, shift=0):
        return frame.assign(income=(frame["income"] + shift) * factor + offset)

    detector = make(name).fit(rescale(X), Y)
    assert not detector.detect(rescale(BATCH)).drift
    assert detector.detect(rescale(BATCH, shift=4)).drift


@labelled
@pytest.mark.parametrize(
    "labels",
    [np.array(["no", "yes"])[Y], Y == 1, Y * 10 - 3, pl.Series(Y), pd.Series(Y, dtype="category"),
     pa.array(Y), pd.DataFrame({"y": Y}), Y.tolist(), Y.astype(float)],
    ids=lambda labels: type(labels).__name__,
)  # fmt: skip
def test_labels_of_any_type(name, labels):
    statistic = make(name).fit(X, labels).detect(BATCH).statistic
    assert statistic == fitted(name).detect(BATCH).statistic


@labelled
@pytest.mark.parametrize("case", ["sorted", "rare", "single"])
def test_awkward_classes(name, case):
    rows, y, batch = np.argsort(Y), Y.copy(), BATCH
    if case == "rare":
        rows, batch = rows[: np.sum(Y == 0) + 8], BATCH[BATCH_Y == 0]
    if case == "single":
        y[0] = 2
    assert not make(name).fit(X.iloc[rows], y[rows]).detect(batch).drift


@labelled
def test_unusable_labels(name):
    with pytest.raises(ValueError, match="only one class"):
        make(name).fit(X, np.zeros(len(X)))
    with pytest.raises(ValueError, match="1 missing labels"):
        make(name).fit(X, [None, *Y[1:]])
    with pytest.raises(ValueError, match="requires y"):
        make(name).fit(X)
    with pytest.raises(ValueError, match="1500 rows, but y has 10"):
        make(name).fit(X, Y[:10])
    if name not in ("student", "prediction"):
        for target in (X["income"], (X["income"] * 1000).round()):
            with pytest.raises(ValueError, match="StudentTeacherDetector"):
                make(name).fit(X, target)


@every
def test_a_batch_of_one_class(name):
    assert np.isfinite(fitted(name).detect(BATCH[BATCH_Y == 1]).statistic)


@every
def test_too_few_rows(name):
    least = fitted(name).min_batch_size
    for batch in (BATCH[:0], BATCH[: least - 1], iter([])):
        with pytest.raises(ValueError, match=f"batch is too small.*at least {least}"):
            fitted(name).detect(batch)
    assert fitted(name).detect(BATCH[:least]).n_batch == least
    with pytest.raises(ValueError, match=r"reference is too small.*at least \d+"):
        make(name).fit(X[:12], Y[:12]).detect(BATCH)
    least = fitted(name).min_reference_size
    assert make(name).fit(X[:least], Y[:least]).detect(BATCH).n_reference == least


@numeric
def test_a_single_column(name):
    detector = make(name).fit(X["income"], Y)
    assert not detector.detect(BATCH["income"]).drift
    assert detector.detect(BATCH["income"].to_numpy() + 5).drifted_features == ["income"]
    with pytest.raises(ValueError, match=r"reshape\(-1, 1\)"):
        make(name).fit(X["income"].to_numpy(), Y)


@every
@pytest.mark.parametrize("data", [sparse.eye(30, format="csr"), np.zeros((30, 8, 8))], ids=type)
def test_sparse_matrices_and_images_point_to_the_wrapper(name, data):
    with pytest.raises((TypeError, ValueError), match="TransformedDetector"):
        make(name).fit(data, Y[:30])


@every
def test_more_columns_than_rows(name, rng):
    wide = (rng.normal(size=(160, 600)) + Y[:160, None]).round()
    # On so few rows, one noisy split of four would carry the vote. The default has ten.
    detector = make(name, **{"n_splits": None} if name == "scores" else {}).fit(wide[:100], Y[:100])
    assert not detector.detect(wide[100:]).drift
    assert detector.detect(wide[100:] + 9).drift


@every
def test_odd_names_stay_text(name):
    odd = {"income": '<script>alert("$x$")</script>', "plan": "тариф '計画'"}
    detector = make(name).fit(X.rename(columns=odd), Y)
    result = detector.detect(BATCH.assign(income=99.0, plan="<b>").rename(columns=odd))
    assert set(odd.values()) & set(json.loads(json.dumps(result.to_dict()))["drifted_features"])
    assert "<script>" not in result._repr_html_()
    assert "&lt;" in result._repr_html_()


@every
def test_chunks_are_read_in_bounded_memory(name):
    detector, chunk, held = fitted(name), pd.concat([BATCH] * 10), []

    def chunks():
        for i in range(31):
            if i in (10, 30):
                gc.collect()
                held.append(tracemalloc.get_traced_memory()[0])
            yield chunk.copy()

    tracemalloc.start()
    summary = detector.summarise(chunks())
    tracemalloc.stop()
    assert detector.detect(summary).n_batch == 310_000
    # Twenty more chunks leave less behind than one column of two of them.
    assert held[1] - held[0] < 2 * 8 * len(chunk)


def test_chunks_from_a_file_and_from_arrow(tmp_path):
    BATCH.to_csv(tmp_path / "batch.csv", index=False)
    expected = fitted("tabular").detect(BATCH)
    with pd.read_csv(tmp_path / "batch.csv", chunksize=3) as chunks:
        assert fitted("tabular").detect(chunks) == expected
    batches = pa.Table.from_pandas(BATCH).to_batches(max_chunksize=300)
    assert fitted("tabular").detect(iter(batches)) == expected


@every
@pytest.mark.parametrize(
    "bad", [{"alpha": 0}, {"alpha": np.nan}, {"min_effect": -1}, {"ignore_features": ["nope"]}]
)
def test_a_failed_fit_keeps_the_earlier_one(name, bad):
    detector = make(name).fit(X[:200], Y[:200])
    before, good = detector.detect(BATCH), detector.get_params()
    with pytest.raises(ValueError, match=next(iter(bad))):
        detector.set_params(**bad).fit(X, Y)
    assert detector.set_params(**good).detect(BATCH) == before


@pytest.mark.parametrize(
    ("name", "columns"),
    [(name, ["plan", "region"]) for name in CATEGORICAL] + [(name, NUMBERS) for name in NUMERIC],
)
def test_a_large_batch_with_one_kind_of_column(name, columns):
    detector, batch = make(name).fit(X[columns][:300], Y[:300]), X[columns][:300]
    for rows in (pd.concat([batch] * 70), iter([pd.concat([batch] * 35)] * 2)):
        result = detector.detect(rows)
        assert (result.drift, result.n_batch) == (False, 21_000)
