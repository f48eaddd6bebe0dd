"""Audits in simulation, where the beliefs are wrong, and beside ppi-python on one batch."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score

from benchmarks.common import arguments, build, show, spread
from driftsplit import LoggedPredictions

METRICS = {
    "accuracy": lambda y, p: accuracy_score(y, p > 0.5),
    "recall": lambda y, p: recall_score(y, p > 0.5),
    "roc_auc": roc_auc_score,
}
# The scores' mean log-odds, the batch's true log-odds, the metric, the labels and the looks.
CASES = {
    "right beliefs": (0, lambda z: z, "accuracy", 50, 1),
    "reversed beliefs": (0, lambda z: -z, "accuracy", 50, 1),
    "wrong where surest": (0, lambda z: np.where(abs(z) > 3.5, -z, z), "accuracy", 50, 1),
    "wrong where surest, ROC AUC": (0, lambda z: np.where(abs(z) > 3.5, -z, z), "roc_auc", 50, 1),
    "a 1% class": (-6.4, lambda z: z, "accuracy", 50, 1),
    "a 1% class, wrong beliefs": (-6.4, lambda z: z * 0 - 4.6, "accuracy", 50, 1),
    "a 1% class, recall": (-6.4, lambda z: z, "recall", 200, 1),
    "20 looks": (0, lambda z: z / 2, "accuracy", 20, 20),
}
PPI = """
import json, sys, numpy as np, ppi_py
right, believed, draws = map(np.array, json.load(sys.stdin))
estimate = ppi_py.ppi_mean_pointestimate
found = [estimate(right[d], believed[d], np.delete(believed, d)) for d in draws]
print(json.dumps(np.ravel(found).tolist()))
"""


def logged_rows(n_rows, centre, log_odds, rng):
    z = rng.normal(centre, 2, n_rows)
    return pd.DataFrame({"score": expit(z)}), (rng.random(n_rows) < expit(log_odds(z))).astype(int)


def fitted(centre, scoring, rng):
    source = LoggedPredictions(proba="score")
    detector = build("Performance", estimator=source, scoring=scoring)
    return detector.fit(*logged_rows(10_000, centre, lambda z: z, rng))


def coverage(case, n_trials):
    """The share of audits whose intervals, at every look, hold the batch's true score."""
    centre, log_odds, scoring, n_labels, n_looks = CASES[case]
    rng = np.random.default_rng(0)
    detector, covered = fitted(centre, scoring, rng), []
    for _ in range(n_trials):
        X, y = logged_rows(3000, centre, log_odds, rng)
        true, audit, holds = METRICS[scoring](y, X["score"]), detector.audit(X, n_labels), True
        for look in range(n_looks):
            if look:
                audit.more(n_labels)
            low, high = audit.judge(y[audit.rows]).scores[scoring].interval
            holds &= low <= true <= high
        covered.append(holds)
    return np.mean(covered)


def squared_errors(case, n_trials, python):
    """Of an accuracy from 50 labels, times 1,000. Each trial has the batch in another order."""
    rng = np.random.default_rng(0)
    detector, (X, y) = fitted(0, "accuracy", rng), logged_rows(3000, *CASES[case][:2], rng)
    right = ((X["score"] > 0.5) == y).to_numpy(float)
    orders = [rng.permutation(len(y)) for _ in range(n_trials)]
    found = {"driftsplit": [], "Random rows": [right[order[:50]].mean() for order in orders]}
    for order in orders:
        audit = detector.audit(X.iloc[order], 50)
        found["driftsplit"].append(audit.judge(y[order][audit.rows]).scores["accuracy"].value)
    if python:
        believed = np.maximum(X["score"], 1 - X["score"]).tolist()
        job = json.dumps([right.tolist(), believed, [order[:50].tolist() for order in orders]])
        output = subprocess.check_output([python, "-c", PPI], input=job, text=True)
        found["ppi-python"] = json.loads(output)
    return {name: 1000 * np.mean((one - right.mean()) ** 2) for name, one in found.items()}


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--peers", type=Path, help="a folder with an environment named ppi")
    options = parser.parse_args()
    covered = spread(coverage, [(case, options.trials) for case in CASES], options.jobs)
    show(pd.DataFrame({"Covered": covered}, index=[*CASES]))
    python, cases = options.peers and options.peers / "ppi/bin/python", [*CASES][:3]
    errors = spread(
        squared_errors, [(case, options.trials, python) for case in cases], options.jobs
    )
    show(dict(zip(cases, errors, strict=True)), "{:.2f}")


if __name__ == "__main__":
    main()
