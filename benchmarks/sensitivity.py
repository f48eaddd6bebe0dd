"""The smallest drift of each kind that a detector catches 90% of the time, at its defaults."""

import numpy as np
import pandas as pd

from benchmarks.common import DETECTORS, arguments, build, show, spread

REFERENCE, BATCH = 5_000, 1_000
N_REFERENCES, N_BATCHES = 5, 8
SHARES = [0.02, 0.05, 0.1, 0.2, 0.3, 0.5]
LADDERS = {
    "Mean": [0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3],
    "Spread": [1.2, 1.3, 1.5, 2, 3],
    "Tails": SHARES,
    "Correlation": [0.1, 0.2, 0.4, 0.8, 1.6],
    "Categories": SHARES,
    "Missing": SHARES,
    "Class shares": [0.05, 0.1, 0.15, 0.2, 0.3, 0.4],
}


def rows(n_rows, rng, kind=None, size=0.0):
    """Nine numbers and a category. x0 and x1, correlated 0.8, x2 and the category matter."""
    change = {kind: size}.get
    y = rng.random(n_rows) < 0.5 + change("Class shares", 0)
    X = rng.standard_normal((n_rows, 9))
    correlation = 0.8 - change("Correlation", 0)
    X[:, 1] = correlation * X[:, 0] + np.sqrt(1 - correlation**2) * X[:, 1]
    X[:, :3] += (y[:, None] - 0.5) * [1.5, 0.5, 1]
    deviation = np.hypot(1, 0.75)
    X[:, 0] = X[:, 0] * change("Spread", 1) + deviation * change("Mean", 0)
    is_hit = rng.random(n_rows) < size
    if kind == "Tails":
        X[is_hit, 0] *= 4
    if kind == "Missing":
        X[is_hit, 0] = np.nan
    level = np.where(rng.random(n_rows) < 0.3, 4 * y, rng.integers(5, size=n_rows))
    if kind == "Categories":
        level[is_hit] = 4
    frame = pd.DataFrame(X).add_prefix("x")
    return frame.assign(level=np.array([*"abcde"])[level]), y


def smallest(name):
    rng = np.random.default_rng(0)
    detectors = [build(name, seed).fit(*rows(REFERENCE, rng)) for seed in range(N_REFERENCES)]

    def is_caught(kind, size):
        misses = 0
        for detector in detectors * N_BATCHES:
            misses += not detector.detect(*rows(BATCH, rng, kind, size)).drift
            if misses > 0.1 * N_REFERENCES * N_BATCHES:
                return False
        return True

    return {
        kind: next((f"{size:g}" for size in ladder if is_caught(kind, size)), None)
        for kind, ladder in LADDERS.items()
    }


def main():
    options = arguments(__doc__, data=False, detectors=DETECTORS).parse_args()
    found = spread(smallest, [(name,) for name in options.detectors], options.jobs)
    show(dict(zip(options.detectors, found, strict=True)))


if __name__ == "__main__":
    main()
