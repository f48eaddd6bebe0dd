"""Each method yields, for every window, each metric's (estimate, low, high, alarm)."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import build
from benchmarks.timelines.tables import MAE

DELAYS = {"1 late": 1, "3 late": 3}
AUDITED = "50 a window"
MODES = ["none", *DELAYS, AUDITED]
BUDGET = 50


def fitted(line):
    settings = {"estimator": line.model, "scoring": line.scorings, "min_effect": line.losses[1]}
    return build("Performance", **settings).fit(*line.reference)


def answers(result):
    return {name: (s.value, *s.interval, s.drift) for name, s in result.scores.items()}


def driftsplit(line, mode):
    detector = fitted(line)
    for t, (X, y) in enumerate(line.windows):
        if t >= DELAYS.get(mode, np.inf):
            detector.update(*line.windows[t - DELAYS[mode]])
        if mode == AUDITED:
            audit = detector.audit(X, n_labels=BUDGET)
            yield answers(audit.judge(y[audit.rows]))
            detector.update(X.iloc[audit.rows], y[audit.rows])
        else:
            yield answers(detector.detect(X))


def _plain(line, before, values):
    """Estimates with no test of their own alarm at our `min_effect`."""
    found = {}
    for name, old in before.items():
        value, low, high = values.get(name, (old, np.nan, np.nan))
        value = old if np.isnan(value) else value
        found[name] = (
            value,
            low,
            high,
            (old - value) / (-old if name == MAE else 1) > line.losses[1],
        )
    return found


def labels_alone(line, mode):
    """The score of the last window that is labelled, or of as many random rows as an audit's."""
    rng, before = np.random.default_rng(0), line.scores(*line.reference, rarest_class=1)
    for t, (X, y) in enumerate(line.windows):
        if mode == AUDITED:
            rows = rng.permutation(len(y))[:BUDGET]
            known = X.iloc[rows], y[rows]
        else:
            known = line.windows[t - DELAYS[mode]] if t >= DELAYS[mode] else line.reference
        scores = line.scores(*known, rarest_class=1)
        yield _plain(line, before, {name: (s, np.nan, np.nan) for name, s in scores.items()})


def nannyml(line, python, seconds):
    """CBPE or DLE, with no labels. Its times are put into `seconds`."""
    parts = [line.reference, *line.windows]
    X = pd.concat([X for X, _ in parts], ignore_index=True)
    rows = X.assign(target=np.concatenate([y for _, y in parts]), prediction=line.model.predict(X))
    classes = [] if line.is_regression else line.model.classes_.tolist()
    if classes:
        rows[[f"p{k}" for k in classes]] = line.model.predict_proba(X)
    names = {name: "mae" if name == MAE else name for name in line.scorings}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "rows.parquet"
        rows.to_parquet(file)
        job = {"file": str(file), "n_reference": len(parts[0][1]), "size": len(parts[1][1])}
        job |= {"classes": classes, "features": list(X), "metrics": list(names.values())}
        output = subprocess.check_output(
            [python, Path(__file__).with_name("nannyml_peer.py")],
            input=json.dumps(job),
            env=os.environ | {"NML_DISABLE_USAGE_LOGGING": "1"},
            text=True,
        )
    found = json.loads(output.splitlines()[-1])
    seconds.update(found["seconds"])
    before = line.scores(*line.reference, rarest_class=1)
    for t in range(len(line.windows)):
        values = {name: np.array(found["estimates"][its][t], float) for name, its in names.items()}
        if line.is_regression:
            values[MAE] = -values[MAE][[0, 2, 1]]
        yield _plain(line, before, values)
