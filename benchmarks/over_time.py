"""False alarms and delays on rows that come in time order."""

import numpy as np
from scipy.signal import lfilter

import driftsplit as ds
from benchmarks.common import arguments, show, spread

REFERENCE, WINDOW, N_WINDOWS, WIDTH = 20_000, 500, 20, 10


def autocorrelated(n_rows, rng):
    noise = rng.standard_normal((n_rows + 100, WIDTH)) * np.sqrt(1 - 0.9**2)
    return lfilter([1], [1, -0.9], noise, axis=0)[100:]


def seasonal(n_rows, rng):
    phase = 2 * np.pi * (np.arange(n_rows)[:, None] / 3650 + rng.random(WIDTH))
    return rng.standard_normal((n_rows, WIDTH)) + 2 * np.sin(phase)


def window_alarms(series, seed, textbook=False):
    """The share of windows that alarm before, and after, one column moves by a deviation."""
    X = series(REFERENCE + 2 * N_WINDOWS * WINDOW, np.random.default_rng(seed))
    X[-N_WINDOWS * WINDOW :, 0] += X[:, 0].std()
    options = {"window": WINDOW, "reference": REFERENCE, "progress": False}
    if textbook:
        X[:REFERENCE] = np.random.default_rng(seed).permutation(X[:REFERENCE])
    history = ds.scan(ds.TabularDetector(), X, calibrate=not textbook, **options)
    return np.reshape([window.drift for window in history], (2, -1)).mean(axis=1)


def first_alarm(method, run_length, shift, seed):
    """Rows until a new stream's first alarm, with one of the columns moved by `shift`."""
    rng = np.random.default_rng(seed)
    stream = ds.DriftStream(method=method, run_length=run_length)
    stream.fit(rng.standard_normal((5000, WIDTH)))
    if shift:
        stream.update(rng.standard_normal((300, WIDTH)))
    start, n_before = stream.n_rows_, len(stream.alarms_)
    while len(stream.alarms_) == n_before and stream.n_rows_ < 20 * run_length:
        stream.update(rng.standard_normal((1000, WIDTH)) + shift * np.eye(WIDTH)[0])
    return stream.alarms_[n_before].row - start if stream.alarms_[n_before:] else stream.n_rows_


def main():
    options = arguments(__doc__, data=False).parse_args()
    found = {}
    for series in (autocorrelated, seasonal):
        for textbook in (False, True):
            jobs = [(series, seed, textbook) for seed in range(30)]
            before, after = np.mean(spread(window_alarms, jobs, options.jobs), axis=0)
            name = f"{series.__name__}, {'textbook' if textbook else 'calibrated'}"
            found[name] = {"No drift": before, "After the shift": after}
    show(found)
    found = {}
    for method, run_length, n in [
        (None, 10_000, 100),
        ("QT-EWMA", 1000, 400),
        ("QT-EWMA", 10_000, 400),
    ]:
        quiet, moved = (
            spread(first_alarm, [(method, run_length, shift, s) for s in range(n)], options.jobs)
            for shift in (0, 1)
        )
        figures = {"Mean run length": np.mean(quiet), "Median delay": np.median(moved)}
        found[f"{method or 'Windows'}, set to {run_length:,}"] = figures
    show(found, "{:,.0f}")


if __name__ == "__main__":
    main()
