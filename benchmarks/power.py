"""Stated cases of drift, and the share of batches in which each detector alarms at its defaults."""

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from benchmarks.common import arguments, build, show, spread
from driftsplit.datasets import make_drift

REFERENCE, BATCH = 5_000, 1_000


def normal(rng, width=20):
    """Standard normal columns, of which the first three and some noise decide the label."""
    X = rng.standard_normal((REFERENCE + BATCH, width))
    return X, X[:, :3].sum(axis=1) + 0.55 * rng.standard_normal(len(X)) > 0


def shifted(size, n_moved=1, width=20):
    def case(rng):
        X, y = normal(rng, width)
        X[REFERENCE:, :n_moved] += size
        return X, y

    return case


def levels_moved(rng):
    X = rng.integers(5, size=(REFERENCE + BATCH, 20))
    X[REFERENCE:, 0] = rng.choice(5, BATCH, p=[0.1, 0.3, 0.2, 0.2, 0.2])
    return X, np.zeros(len(X))


def correlation_flipped(rng):
    X, y = normal(rng)
    X[:, 1] = np.where(np.arange(len(X)) < REFERENCE, 0.8, -0.8) * X[:, 0] + 0.6 * X[:, 1]
    return X, y


def deviations_doubled(rng):
    X, y = normal(rng)
    X[REFERENCE:] *= 2
    return X, y


def two_gaussians(kind, noise=0.0):
    def case(rng):
        X, y, batch, y_batch = make_drift(kind, random_state=rng.integers(2**30))
        batch[:, :5] += noise * rng.standard_normal((BATCH, 5))
        return np.vstack([X, batch]), np.append(y, y_batch)

    return case


def accuracy_down(rng):
    X = rng.standard_normal((REFERENCE + BATCH, 20))
    wrong = np.where(np.arange(len(X)) < REFERENCE, 0.10, 0.15)
    return X, (X[:, 0] > 0) ^ (rng.random(len(X)) < wrong)


def region_flipped(rng):
    X, y = normal(rng)
    y[REFERENCE:] ^= X[REFERENCE:, 4] > 1.2816
    return X, y


def columns_moved(shift, scale):
    """A pure change in P(X), under a curved boundary that a forest fits only roughly."""

    def case(rng):
        X = rng.standard_normal((REFERENCE + BATCH, 20))
        X[REFERENCE:, :5] = X[REFERENCE:, :5] * scale + shift
        margin = X[:, 0] * X[:, 1] + X[:, 2] - np.sin(2 * X[:, 3])
        return X, margin + 0.5 * rng.logistic(size=len(X)) > 0

    return case


SPLITS = ["GaussianSplit", "GaussianSplit, features"]
#: For each case: its rows, the detectors that are held to it, and whether they should alarm.
CASES = {
    "5 informative columns move towards one class": (two_gaussians("real"), SPLITS, True),
    "The classes move apart": (two_gaussians("virtual"), SPLITS, False),
    "The other 15 columns move": (two_gaussians("irrelevant"), SPLITS, False),
    "One column moves by 0.3": (shifted(0.3), ["KS", "Tabular", "SummaryStatistic"], True),
    "One column moves by 0.7": (shifted(0.7), ["PSI"], True),
    "A tenth of the rows change level": (levels_moved, ["ChiSquared"], True),
    "A correlation of 0.8 flips": (correlation_flipped, ["ReconstructionError", "D3"], True),
    "All deviations double": (deviations_doubled, ["D3", "EnclosingBall"], True),
    "Noise on the columns in use": (
        two_gaussians("none", 1),
        ["StudentTeacher", "TaskSensitive"],
        True,
    ),
    "5 of 10 columns move by 0.3": (
        shifted(0.3, 5, 10),
        ["MMD", "QuantTree", "PredictionDrift"],
        True,
    ),
    "Accuracy falls from 0.90 to 0.85": (accuracy_down, ["Performance"], True),
    "Labels flip in a tenth of the space": (region_flipped, ["ConceptShift"], True),
    "P(X) alone moves by 0.5": (columns_moved(0.5, 1), ["ConceptShift"], False),
    "P(X) alone moves by 1.5": (columns_moved(1.5, 1), ["ConceptShift"], False),
    "P(X) alone spreads twofold": (columns_moved(0, 2), ["ConceptShift"], False),
}


def alarms(case, name, seed):
    X, y = CASES[case][0](np.random.default_rng(seed))
    detector = build(name, seed)
    if name == "Performance":
        model = LogisticRegression().fit(np.eye(20)[[0, 0]] * [[1], [-1]], [True, False])
        detector.set_params(estimator=FrozenEstimator(model))
    return detector.fit(X[:REFERENCE], y[:REFERENCE]).detect(X[REFERENCE:], y[REFERENCE:]).drift


def main():
    parser = arguments(__doc__, data=False)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--only", default="", help="a part of a detector's name")
    options, rows = parser.parse_args(), {}
    for case, (_, names, should_alarm) in CASES.items():
        for name in [name for name in names if options.only in name]:
            jobs = [(case, name, seed) for seed in range(options.trials)]
            share = np.mean(spread(alarms, jobs, options.jobs))
            rows[f"{case}: {name}"] = {
                "Right": "alarm" if should_alarm else "quiet",
                "Alarms": share,
            }
    show(rows, "{:.2f}")


if __name__ == "__main__":
    main()
