"""What monitoring adds to a program, how time grows, and tables far larger than memory."""

import copy
import pickle
import re
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from joblib.externals.loky import ProcessPoolExecutor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from threadpoolctl import threadpool_limits

import driftsplit as ds
from benchmarks.common import DETECTORS, arguments, build, labelled_table, show
from benchmarks.speed.__main__ import peak_bytes
from benchmarks.speed.workload import as_text, frame, rows, seconds, workload

CHUNK = 100_000


def imports(options):
    """Import the parts of scikit-learn that we need, and then time our own import."""
    command = [sys.executable, "-X", "importtime", "-c", "import driftsplit"]
    shares = []
    for _ in range(7):
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        names = [name for name in re.findall(r"\| +(\S+)\n", log) if name.startswith("sklearn")]
        public = [name for name in names if "._" not in name and name.count(".") < 2]
        code = (
            f"import time; a = time.perf_counter(); import {', '.join(public)}; "
            "b = time.perf_counter(); import driftsplit; print((time.perf_counter() - b) / (b - a))"
        )
        shares.append(float(subprocess.check_output([sys.executable, "-c", code])))
    print(f"Importing adds {np.median(shares):.1%} to the parts of scikit-learn that it needs.\n")


def each(function, items):
    return list(map(function, items))


def monitor(options):
    """The mean time of a one-row transform, checks included, against the pipeline's predict."""
    X, y = rows(5000, 20, 0)
    adult, income = (part[:5000] for part in labelled_table(options.data, "adult"))
    encoder = make_column_transformer(
        (OrdinalEncoder(), make_column_selector(dtype_exclude="number")), remainder="passthrough"
    )
    tables = {
        "array": (X, y, []),
        "pandas": (frame(X), y, []),
        "polars": (pl.from_pandas(frame(X)), y, []),
        "adult, raw pandas": (adult, income, [encoder]),
    }
    found = {}
    for name, (table, labels, steps) in tables.items():
        model = make_pipeline(*steps, RandomForestClassifier(random_state=0)).fit(table, labels)
        watch = ds.DriftMonitor(on_drift=id).fit(table)
        singles = [table[i : i + 1] for i in range(500)]
        alone = seconds(partial(each, model.predict, singles[:50]), 2)[0] / 50
        added = seconds(partial(each, watch.transform, singles), 2)[0] / 500
        found[name] = {
            "predict ms": 1000 * alone,
            "monitor ms": 1000 * added,
            "share": added / alone,
        }
    show(found)


def timed(name, size):
    X, y, batch, y_batch = workload(size)
    X, batch = (frame(as_text(part)) if name == "ChiSquared" else part for part in (X, batch))
    fit, detector = seconds(partial(build(name).fit, X, y), 0.2)
    return np.array([fit, seconds(partial(detector.detect, batch, y_batch), 0.2)[0]])


def growth(options):
    """Log-log slopes over a tenfold range, and detect's extra memory on a million rows."""
    X, y, batch, y_batch = workload((10_000, 1_000_000, 20))
    found = {}
    for name in options.detectors:
        timed(name, (100, 100, 2))  # Late imports are not part of a fit.
        base = timed(name, (10_000, 1_000, 20))
        by_rows, by_columns = (
            np.log10(timed(name, size) / base)
            for size in [(100_000, 10_000, 20), (10_000, 1_000, 200)]
        )
        old, new = (part.round() if name == "ChiSquared" else part for part in (X, batch))
        peak = peak_bytes(partial(build(name).fit(old, y).detect, new, y_batch))
        columns = ["fit, rows", "detect, rows", "fit, columns", "detect, columns", "memory ÷ batch"]
        found[name] = dict(zip(columns, [*by_rows, *by_columns, peak / batch.nbytes], strict=True))
    show(found, "{:.2f}")


def stream(name, n_rows):
    """Runs in a process of its own, so that the peak memory is this job's alone."""
    detector, producing = build(name).fit(*rows(100_000, 20, 0)), 0.0

    def chunks():
        nonlocal producing
        for seed in range(1, n_rows // CHUNK + 1):
            start = time.perf_counter()
            chunk = rows(CHUNK, 20, seed)[0]
            producing += time.perf_counter() - start
            yield chunk

    elapsed, result = seconds(partial(detector.detect, chunks()), 1e-9)
    return {
        "Rows": f"{result.n_batch:,}",
        "Million rows a second": result.n_batch / elapsed / 1e6,
        "Share spent producing rows": producing / elapsed,
        "Peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }


def huge(options):
    found = {}
    for name in ("Tabular", "GaussianSplit", "GaussianSplit, features"):
        with ProcessPoolExecutor(1, env={"OMP_NUM_THREADS": "1"}) as process:
            found[name] = process.submit(stream, name, options.rows).result()
    show(found, "{:.2f}")


def demanding_fit(kind, name):
    """Runs in a process of its own. The peak includes Python, the libraries and the table."""
    rng = np.random.default_rng(0)
    if kind == "200 classes":
        y = rng.integers(200, size=20_000)
        X = rng.normal(size=(200, 20))[y] + rng.normal(size=(len(y), 20))
    elif kind == "500 categorical columns":
        y = rng.integers(2, size=10_000)
        codes = (rng.integers(12, size=len(y)) + y * (j < 10) for j in range(500))
        X = pd.DataFrame(dict(enumerate(map(pd.Categorical, codes))))
    else:
        X, y = rows(2000, 5000, 0)
    build(name).fit(X, y)
    status = Path("/proc/self/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1000


def memory(options):
    found = {}
    for kind in ("200 classes", "500 categorical columns", "5,000 numeric columns"):
        for name in ("GaussianSplit", "Performance", "Tabular"):
            with ProcessPoolExecutor(1, env={"OMP_NUM_THREADS": "1"}) as process:
                found.setdefault(kind, {})[name] = process.submit(
                    demanding_fit, kind, name
                ).result()
    show(found, "{:.0f}")
    detector, sizes = build("Performance").fit(*rows(2000, 10, 0)), {}
    for n_done in range(1, 1001):
        detector.update(*rows(100, 10, n_done))
        if n_done in (100, 1000):
            sizes[f"{n_done:,} updates"] = {"MB": len(pickle.dumps(detector)) / 1e6}
    show(sizes, "{:.2f}")


def later_jobs(n_rows):
    """Seconds for what follows a fit, on a reference and a batch of this many rows."""
    (X, y), (batch, labels) = rows(n_rows, 20, 0), rows(n_rows, 20, 1)
    X[:, -1], batch[:, -1] = np.arange(n_rows) % 5, np.arange(n_rows) % 5
    old, new = (LogisticRegression().fit(*rows(n, 20, 2)) for n in (100, 2000))
    detector, segmented = build("Performance", estimator=new).fit(X, y), ds.SegmentedDetector(by=19)
    vectors = [pd.DataFrame({"vector": list(np.tile(one, 5))}) for one in (X, batch)]
    both = np.vstack([X, batch]), np.append(y, labels)
    pool = ds.AdaptiveClassifier(LogisticRegression())
    jobs = {
        "update": lambda: copy.copy(detector).update(batch, labels),
        "audit": lambda: detector.audit(batch),
        "locate": lambda: detector.locate(batch, labels),
        "expected_loss": lambda: detector.expected_loss(batch),
        "compare": lambda: ds.compare(old, new, batch),
        "segments": lambda: segmented.fit(X).detect(batch),
        "vectors": lambda: build("Tabular").fit(vectors[0]).detect(vectors[1]),
        "AdaptiveClassifier": lambda: pool.fit(X, y).partial_fit(batch, labels),
        "scan with labels": lambda: ds.scan(detector, *both, window=1000, progress=False),
    }
    return pd.Series({name: seconds(job, 0.2)[0] for name, job in jobs.items()})


def tenfold(options):
    usual = later_jobs(5000)
    show(
        pd.DataFrame({"Seconds": usual, "At ten times the rows": later_jobs(50_000) / usual}),
        "{:.2f}",
    )


def main():
    parts = {part.__name__: part for part in (huge, imports, monitor, growth, memory, tenfold)}
    parser = arguments(__doc__, detectors=DETECTORS)
    parser.add_argument("--parts", nargs="+", default=[*parts], choices=[*parts])
    parser.add_argument("--rows", type=int, default=100_000_000)
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.parts:
            parts[name](options)


if __name__ == "__main__":
    main()
