"""Time fit and detect through every interface, beside the peers, all on one thread."""

import json
import os
import subprocess
import sys
import tracemalloc
from functools import partial
from pathlib import Path

import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import driftsplit as ds
from benchmarks.common import DETECTORS, arguments, build, show
from benchmarks.speed.peers import PEERS, applies
from benchmarks.speed.workload import SIZES, as_text, frame, seconds, workload

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "1")
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "NML_DISABLE_USAGE_LOGGING": "1"}
DRIFT = 2.0


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(name, X, y, batch, y_batch, drifted):
    """Milliseconds through each interface, and detect's peak memory."""
    if name == "ChiSquared":
        X, batch, drifted = map(as_text, (X, batch, drifted))
    table, new = frame(X), frame(batch)
    pipeline = make_pipeline(build(name))
    build(name).fit(table[:100], y[:100])  # Late imports are not part of a fit.
    fit_time = seconds(partial(pipeline.fit, table, y), 0.2)[0]
    detector, labels = pipeline[-1], y_batch if name in ("Performance", "ConceptShift") else None
    calls = {
        "array": partial(detector.detect, batch, labels),
        "pandas": partial(detector.detect, new, labels),
        "polars": partial(detector.detect, pl.from_pandas(new), labels),
        "pipeline": partial(ds.detect, pipeline, new, labels),
        "drifted": partial(detector.detect, frame(drifted), labels),
    }
    times = {"fit": fit_time} | {kind: seconds(call, 0.2)[0] for kind, call in calls.items()}
    row = {kind: 1000 * value for kind, value in times.items()}
    return row | {"peak MB": peak_bytes(calls["pandas"]) / 1e6}, detector


def peer_times(folder, size):
    """For each job, each peer's milliseconds."""
    found = {}
    for peer, (_, jobs) in PEERS.items():
        python = sys.executable if peer == "by hand" else folder and folder / peer / "bin/python"
        if python and any(applies(peer, job, size) for job in jobs):
            command = [python, "-m", "benchmarks.speed.peers", peer, size]
            output = subprocess.check_output(command, env=os.environ | NO_TELEMETRY, text=True)
            for job, value in json.loads(output.splitlines()[-1]).items():
                found.setdefault(job, {})[peer] = 1000 * value
    return found


def forest_times(X, y, batch):
    """A default forest's milliseconds. Above 2,000 rows, ten trees stand for the hundred."""
    n_trees = 100 if len(X) <= 2000 else 10
    forest = RandomForestClassifier(n_trees, random_state=0)
    fit, predict = seconds(partial(forest.fit, X, y))[0], seconds(partial(forest.predict, batch))[0]
    return 1000 * fit * 100 / n_trees, 1000 * predict * 100 / n_trees


def mixture_time(detector, batch):
    """GaussianMixture on just the columns that the splits stand on."""
    columns = [batch[[name]].to_numpy() for name in {split.feature for split in detector.splits_}]
    return 1000 * seconds(lambda: list(map(GaussianMixture(2, random_state=0).fit, columns)))[0]


def run(size, names, folder):
    X, y, batch, y_batch = workload(size)
    drifted = workload((1, *SIZES[size][1:]), DRIFT)[2]
    rows, rivals = {}, peer_times(folder, size)
    for name in ["MMD"] if size == "kernel" else names:
        rows[name], detector = measure(name, X, y, batch, y_batch, drifted)
        if name == "GaussianSplit, features":
            rivals[name] = {"GaussianMixture": mixture_time(detector, frame(batch))}
        if name == "GaussianSplit":
            fit, predict = forest_times(X, y, batch)
            rivals[name] = {"forest's predict": predict, "forest's fit": fit}
    print(f"## {size}: {SIZES[size]}, in milliseconds\n")
    show(rows, "{:.1f}")
    ratios = {}
    for name in [name for name in rivals if name in rows]:
        for peer, theirs in rivals[name].items():
            kinds = ["fit"] if peer == "forest's fit" else ["array", "pandas", "polars", "drifted"]
            ratios[name, peer] = {"their ms": theirs} | {k: theirs / rows[name][k] for k in kinds}
    print("Times faster than each peer:\n")
    show(ratios, "{:.1f}")


def on_one_thread(module):
    """Start again with the thread settings, unless they are set."""
    if not ONE_THREAD.items() <= os.environ.items():
        # polars reads its thread count once, on import.
        command = [sys.executable, "-m", module, *sys.argv[1:]]
        sys.exit(subprocess.call(command, env=os.environ | ONE_THREAD))


def main():
    on_one_thread("benchmarks.speed")
    parser = arguments(__doc__, data=False, detectors=DETECTORS)
    parser.add_argument("--peers", type=Path, help="a folder with one environment for each peer")
    parser.add_argument("--sizes", nargs="+", default=[*SIZES], choices=[*SIZES])
    options = parser.parse_args()
    with threadpool_limits(1):
        for size in options.sizes:
            run(size, options.detectors, options.peers)


if __name__ == "__main__":
    main()
