"""From the plain data of each earlier format to that of the next. No object is built here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from driftsplit.files.plain import OURS, SUBCLASS, Record, mapped

FORMAT = 2

#: The attributes of a stored object, whose types only the format knows.
_State: TypeAlias = dict[str, Any]
# Format 1 did not tie summaries to a fit, so all of its fits and summaries share one name.
_FIT_ID = "format 1"
_RENAMED = {"Margins": "Marginals"}


def migrate(plain: object, stored_format: int) -> object:
    """The data as today's format would hold it."""
    for step in _STEPS[stored_format - 1 :]:
        plain = mapped(plain, step)
    return plain


def _ours(kind: str, /, **state: object) -> Record:
    return Record(OURS, kind, state)


def _from_1_to_2(record: Record) -> Record:
    if record.tag not in (OURS, SUBCLASS):
        return record
    if "n_reference_" in record.state:
        _detector(record.state)
    if record.name in _PARTS:
        return _PARTS[record.name](record.state)
    return Record(record.tag, _RENAMED.get(record.name, record.name), record.state)


def _rename(state: _State, **old_names: str) -> None:
    for new, old in old_names.items():
        if old in state:
            state[new] = state.pop(old)


def _detector(state: _State) -> None:
    """A fitted detector is told by its attributes, since it may be a user's subclass of ours."""
    state["fit_id_"] = _FIT_ID
    _rename(state, marginals_="margins_")
    if "strays_" in state:
        _time_calibration(state)
    if "transformer_" in state:
        state["not_features_"] = []
    if "schema_" not in state:
        return
    schema = state["schema_"].state
    n_levels = len(schema["categorical"])
    state["design_effects_"] = np.ones(len(schema["numeric"]) + n_levels)
    if isinstance(state.get("counts_"), tuple) and len(state["counts_"]) >= n_levels:
        by_level = state["counts_"][len(state["counts_"]) - n_levels :]
        state["lone_rows_"] = np.array([np.sum(counts[:-2] == 1) for counts in by_level], int)
    if "classifier" in state and "cells_" in state:
        state.update(has_twins_=False, halves_=np.arange(len(state["cells_"])) % 2)
    if "centroids_" in state:
        state["taught_"] = np.empty(0, np.uint64)
    if "teacher_" in state:
        _model_detector(state)
    if "ensemble_" in state:
        _gaussian_splits(state)


def _time_calibration(state: _State) -> None:
    """Limits by column and kind of stray value become limits on the measures that show those."""
    strays, old, sizes = state.pop("strays_"), state.pop("limits_", None), state.pop("sizes_", None)
    state.update(gauge_=None, limits_=None)
    if old is None:
        return
    inner = state
    while "detector_" in inner:
        inner = inner["detector_"].state
    schema = inner["schema_"].state
    n_numeric = len(schema["numeric"])
    names = [column.state["name"] for column in (*schema["numeric"], *schema["categorical"])]

    def limits(kind: str, least: float) -> np.ndarray:
        found = [old.get((name, kind), np.zeros(len(sizes))) for name in names]
        return np.maximum(np.transpose(found), least)

    def on_shares(kind: str, least: float) -> np.ndarray:
        return -np.log1p(-0.98 * limits(kind, least).clip(max=1))

    effect, never = limits("effect", 0.02), np.full((len(sizes), len(names)), 1e300)
    effect[:, 0] = old.get((None, "effect"), effect[:, 0])
    level = never.copy()
    if strays is not None:
        scale = strays.state["scale"].state
        level[:, :n_numeric] = np.maximum(-scale["low"], scale["high"]) / 2 + 5
        state["gauge_"] = _gauge(strays.state, len(names))
    shares = on_shares("missing", 0.1), on_shares("out of range", 0.1), on_shares("stuck", 0.5)
    values = np.stack([effect, level, never, *shares, never, never], axis=1)
    state["limits_"] = _ours("Limits", sizes=sizes, values=values)


def _gauge(strays: _State, width: int) -> Record:
    counts, n_rows = strays["common"], strays["n_rows"]
    common = np.full((max(map(len, counts), default=0) + 1, width), np.nan)
    shares = np.zeros(common.shape)
    for j, found in enumerate(counts):
        values = sorted(found, key=found.get, reverse=True)
        common[: len(values), j] = values
        shares[: len(values), j] = [found[value] / n_rows for value in values]
    n_levels = [len(column.state["levels"]) for column in strays["schema"].state["categorical"]]
    # Format 1 did not count levels, so each is taken to be able to fill a window.
    for j, n in enumerate(n_levels, len(counts)):
        common = np.pad(common, ((0, max(n - len(common), 0)), (0, 0)), constant_values=np.nan)
        shares = np.pad(shares, ((0, len(common) - len(shares)), (0, 0)))
        common[:n, j], shares[:n, j] = np.arange(n), 1
    return _ours(
        "Gauge",
        scale=strays["scale"],
        magnitudes=np.full((3, len(counts)), np.nan),
        gap_shares=strays["marked"][0] / n_rows,
        common=common,
        common_shares=shares,
        holds=np.zeros(width),
        mean_holds=np.zeros(width),
        seen=[np.arange(n + 2) < n for n in n_levels],
        partners=None,
        pace=_ours("Pace", rate=0.0, tick=0.0),
    )


def _source(model: object, schema: _State, target: Record, with_scores: bool) -> Record | None:
    if model is None:
        return None
    names = schema["names"]
    inputs = _ours("ModelInputs", reference_names=names, names=names, is_named=schema["is_named"])
    return _ours(
        "ModelSource", model=model, inputs=inputs, target=target, with_scores=with_scores, seed=0
    )


def _model_detector(state: _State) -> None:
    teacher = state.pop("teacher_").state
    model, target = teacher.pop("model"), teacher["target"]
    with_scores = "outputs_" in state or state.get("scoring_", "accuracy") != "accuracy"
    state.update(seed_=teacher.pop("seed"), target_=target, encoder_=teacher["encoder"])
    state["source_"] = _source(model, state["schema_"].state, target, with_scores)
    state["stand_in_"] = _ours("StandIn", **teacher) if model is None else None
    if "rows_" in state:
        state["rows_"] = _unpacked(state["rows_"], state, "labels")
        state.update(has_twins_=False, halves_=np.arange(len(state["rows_"])) % 2)
    if "outcomes_" in state:
        outcomes, scorer = state.pop("outcomes_"), state.pop("scoring_")
        answers = _answers(outcomes[:, :-1], target.state, with_scores or model is None)
        rows = _ours(
            "ScoredRows",
            outputs=_ours("Outputs", **answers),
            truth=_truth(outcomes[:, -1], target.state),
            weight=None,
            cells=outcomes[:, :0],
        )
        scorers = {scorer if isinstance(scorer, str) else "score": scorer}
        state["baseline_"] = _ours(
            "Baseline", scorers=scorers, target=target, rows=rows, groups=None
        )
        state["estimator_"] = None


def _truth(stored: np.ndarray, target: _State) -> np.ndarray:
    values = stored.astype(float)
    return target["centre"] + target["unit"] * values if target["classes"] is None else values


def _answers(packed: np.ndarray, target: _State, has_scores: bool) -> dict[str, np.ndarray]:
    """Format 1 packed indicators of the prediction, then scores, and left out a mirrored class."""
    said, scores = np.hsplit(packed.astype(float), 2)
    if target["classes"] is None:
        return {"prediction": _truth(said[:, 0], target)}
    are_chances = scores.min(initial=0) >= 0 and scores.max(initial=0) <= 1
    if said.shape[1] == 1:
        said = np.hstack([1 - said, said])
        scores = np.hstack([1 - scores if are_chances else -scores, scores])
    answers = {"prediction": said.argmax(axis=1)}
    if has_scores:
        answers["proba" if are_chances else "decision"] = scores
    return answers


def _named(**parts: np.ndarray) -> np.ndarray:
    layout = np.dtype([(name, one.dtype, one.shape[1:]) for name, one in parts.items()], align=True)
    rows = np.empty(len(next(iter(parts.values()))), layout)
    for name, part in parts.items():
        rows[name] = part
    return rows


def _unpacked(rows: np.ndarray, detector: _State, rest: str) -> np.ndarray:
    """Format 1 packed a row's cells and whatever followed them side by side."""
    width = len(detector["design_effects_"])
    parts = {"cells": rows[:, :width].astype(np.float32)}
    if rest == "prediction" and rows.shape[1] > width:
        parts[rest] = rows[:, width].astype(int)
    elif rows.shape[1] > width:
        parts[rest] = rows[:, width:].astype(np.float32)
    return _named(**parts)


def _gaussian_splits(state: _State) -> None:
    ensemble, target = state["ensemble_"], _ours("Target", classes=state["classes_"])
    state.update(target_=target, seed_=0, stand_in_=None, source_=None, scorer_=None)
    if ensemble is None:
        return
    old = ensemble.state
    if ensemble.name == "FeatureSplits":
        old["thresholds"].state["alpha"] = state["alpha"]
        return
    beliefs = _class_beliefs(old, state["design_effects_"])
    state.update(
        seed_=old["seed"], batch_rows_=old["batch_cap"], encoder_=old["panel"].state["encoder"]
    )
    state["source_"] = _source(old["model"], state["schema_"].state, target, with_scores=False)
    thresholds = old["thresholds"].state
    n_rows = min(state["n_reference_"], 20_000)
    # The β of the largest size gives back each split's noise. The paper's was for a quarter.
    size = thresholds["sizes"][-1] if len(thresholds["sizes"]) else n_rows / 4
    deviations = thresholds["betas"][-1] * np.sqrt(size) / -ndtri(0.7 * state["alpha"])
    yardsticks = [
        _ours(
            "Yardstick",
            score=old["accuracy"],
            selected=usual,
            alone=usual,
            stretch=1.0,
            deviation=noise,
        )
        for usual, noise in zip(old["plain_baseline"].tolist(), deviations.tolist(), strict=True)
    ]
    state["ensemble_"] = _ours(
        "ScoreSplits",
        names=old["names"],
        classes=old["classes"],
        scoring=(state["scoring"], state["scoring"]),
        beliefs=beliefs,
        yardsticks=yardsticks,
        n_rows=n_rows,
    )


def _class_beliefs(old: _State, design_effects: np.ndarray) -> Record:
    panel, mixtures = old["panel"].state, old["mixtures"].state
    encoder, neighbours = panel["encoder"].state, panel["neighbours"].state
    scale, used = encoder["scale"].state, np.flatnonzero(panel["used"])
    embedding = _ours(
        "Embedding",
        low=(scale["low"] - 30).astype(np.float32),
        high=(scale["high"] + 30).astype(np.float32),
        tables=[np.diag(heights).astype(np.float32) for heights in encoder["indicator_heights"]],
    )
    scores = [score.state for score in panel["scores"]]
    folds = []
    for i in range(len(scores[0]["learners"])):
        learners = [
            _ours("Learner", inputs=used[score["features"]], model=score["learners"][i])
            for score in scores
        ]
        folds.append(_ours("Fold", embedding=embedding, learners=learners))
    cells = panel["repairer"].state["cells"]
    known = _ours(
        "KnownRows",
        encoder=panel["encoder"],
        survey=_ours(
            "Survey", embedding=embedding, forest=panel["surveyor"], importance=panel["importance"]
        ),
        neighbourhood=_ours(
            "Neighbourhood",
            inputs=used,
            weights=neighbours["weights"],
            anchors=neighbours["anchors"],
            spacing=neighbours["spacing"],
            usual=np.sort(neighbours["usual_strangeness"][0]),
        ),
        watched=panel["watched"],
        cells=cells,
        axes=cells[:, :0],
        usual_far=panel["usual_outside"],
        design_effects=design_effects,
    )
    # Format 1 took the E step as it was, which is the calibration that changes nothing.
    n_classes = len(old["classes"])
    unchanged = _ours(
        "Calibration", weights=np.array([1, 0, 0], "f"), biases=np.zeros(n_classes, "f")
    )
    return _ours(
        "ClassBeliefs",
        scores=_ours("Scores", kinds=[score["kind"] for score in scores], folds=folds),
        known=known,
        labelled=mixtures["own"],
        usual=old["old"],
        pooled=mixtures["peers"],
        alone=unchanged,
        with_model=None,
        shares=mixtures["shares"].mean(axis=0),
        known_labels=None,
        answer_distances=None,
        seed=old["seed"],
    )


def _summary_value(value: Any, detector: _State) -> object:
    """What a stream held of its latest rows, in the form that its detector now makes."""
    if "detector_" in detector:
        inner = detector["detector_"].state
        if "limits_" in detector:
            no_rows = _ours("RowSample", rows=np.empty((0, 0)), n_seen=0, cap=1000, seed=0)
            return _summary_value(value[0], inner), no_rows
        return _summary_value(value, inner)
    if "baseline_" in detector:
        return _kept_rows(value[0], value[1], detector)
    if "target_" in detector and isinstance(value, Record):
        rest = "labels" if "rows_" in detector else "answers"
        rest = "prediction" if "ensemble_" in detector else rest
        value.state["rows"] = _unpacked(value.state["rows"], detector, rest)
    return value


def _kept_rows(sample: Record, labels: Record, detector: _State) -> Record:
    width, target = len(detector["design_effects_"]), detector["target_"].state
    packed, source = sample.state["rows"], detector["source_"]
    cells = packed[:, :width].astype(np.float32)
    parts = {"truth": _truth(labels.state["rows"], target), "weight": np.ones(len(cells))}
    if source is None:
        parts["inputs"] = cells
    else:
        parts |= _answers(packed[:, width:], target, source.state["with_scores"])
    answered = _ours("RowSample", **sample.state | {"rows": _named(**parts)})
    detailed = _ours("RowSample", **sample.state | {"rows": _named(cells=cells, **parts)})
    return _ours("KeptRows", answered=answered, detailed=detailed, labelled=detailed)


def _episode(first: float, most: float, settling: int, credit: float, **rest: object) -> Record:
    return _ours(
        "Episode", first_credit=first, most_credit=most, settling=settling, credit=credit, **rest
    )


def _window_watch(state: _State) -> Record:
    for summary in (*state["blocks"], state["filling"]):
        if summary.state["n_rows"]:
            summary.state["value"] = _summary_value(summary.state["value"], state["detector"].state)
    patience, n_quiet = 20 * state["step"], state.pop("n_quiet")
    credit = (patience - n_quiet * state["step"]) * state.pop("in_drift")
    # The size of a lasting change was not kept, so none that is known counts as worse.
    sizes = dict.fromkeys([None, *state.pop("known")], np.inf)
    rest = {"last_alarm_row": state.pop("last_alarm_row"), "sizes": sizes}
    episode = _episode(patience, patience, state.pop("window"), credit, **rest)
    return _ours("WindowedTest", episode=episode, **state)


def _bin_watch(state: _State) -> Record:
    episode = _episode(30, 500, 200, state.pop("credit"), sizes={None: np.inf})
    return _ours("MovingBins", episode=episode, **state)


def _river_watch(state: _State) -> Record:
    window = state["window"]
    episode = _episode(window, window, window, state.pop("n_to_skip"))
    return _ours("RiverMethod", episode=episode, **state)


def _stream(state: _State) -> Record:
    _rename(state, method_="watch_")
    return _ours("DriftStream", **state)


def _error_signal(state: _State) -> Record:
    target = _ours("Target", classes=state["classes"])
    source = _source(state["model"], {"names": [], "is_named": False}, target, with_scores=False)
    return _ours("ErrorSignal", source=source, width=None)


def _window(state: _State) -> Record:
    result = state["result"]
    results = {} if result is None else {result.state["detector"]: result}
    return _ours("Window", results=results, **state)


def _numbers(state: _State) -> Record:
    return _ours("Numbers", slack=np.zeros(len(state["ties"])), **state)


def _summary(state: _State) -> Record:
    return _ours("Summary", fit_id=_FIT_ID, **state)


def _feature_result(state: _State) -> Record:
    breaks_limit = state["drift"] and state["test"].endswith(" limit")
    return _ours("FeatureResult", breaks_limit=breaks_limit, **state)


def _ranked(state: _State) -> Record:
    """Format 1 numbered the slots by distinct reference values, and kept the empty ones."""
    if state["counts"]:
        counts = np.zeros((len(state["counts"]), 2 * max(map(len, state["reference"])) + 1), int)
        for row, known, old in zip(counts, state["reference"], state["counts"], strict=True):
            firsts = np.unique(known, return_index=True)[1]
            row[np.append(np.column_stack([2 * firsts, 2 * firsts + 1]), [2 * len(known)])] = old
        state["counts"] = sparse.csr_array(counts)
    return _ours(
        "Ranked",
        **state | {"counts": state["counts"] if sparse.issparse(state["counts"]) else None},
    )


_PARTS: dict[str, Callable[[_State], Record]] = {
    "BinWatch": _bin_watch,
    "DriftStream": _stream,
    "ErrorSignal": _error_signal,
    "FeatureResult": _feature_result,
    "Numbers": _numbers,
    "Ranked": _ranked,
    "RiverWatch": _river_watch,
    "Summary": _summary,
    "Window": _window,
    "WindowWatch": _window_watch,
}
_STEPS = (_from_1_to_2,)
