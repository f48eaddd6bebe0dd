"""The same jobs in other libraries. Run in a peer's own environment, it prints times as JSON.

Each job takes the reference, does whatever can be done before a batch comes, and returns the
function that judges a batch.
"""

import json
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.speed.workload import as_text, frame, seconds, workload


def by_hand(job, X, y):
    from scipy import stats
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if job == "KS":
        columns = np.asfortranarray(X).T
        return lambda batch: list(map(stats.ks_2samp, columns, batch.to_numpy().T))
    if job == "ChiSquared":
        counts = {name: X[name].value_counts() for name in X}
        return lambda batch: [
            stats.chi2_contingency(pd.concat([old, batch[name].value_counts()], axis=1).fillna(0))
            for name, old in counts.items()
        ]
    model = make_pipeline(StandardScaler(), PCA(0.65)).fit(X.to_numpy())

    def error(batch):
        scaled = model[0].transform(batch.to_numpy())
        return ((scaled - model[1].inverse_transform(model[1].transform(scaled))) ** 2).mean()

    return error


def frouros(job, X, y):
    from frouros.callbacks import PermutationTestDistanceBased
    from frouros.detectors import data_drift

    if job == "MMD":
        test = PermutationTestDistanceBased(num_permutations=100, num_jobs=1, random_state=0)
        detector = data_drift.MMD(callbacks=[test])
        detector.fit(X=X.to_numpy())
        return lambda batch: detector.compare(X=batch.to_numpy())
    kinds = {"KS": data_drift.KSTest, "PSI": data_drift.PSI, "ChiSquared": data_drift.ChiSquareTest}
    detectors = {name: kinds[job]() for name in X}
    for name, detector in detectors.items():
        detector.fit(X=X[name].to_numpy())
    return lambda batch: [d.compare(X=batch[name].to_numpy()) for name, d in detectors.items()]


def alibi_detect(job, X, y):
    from alibi_detect import cd
    from sklearn.linear_model import LogisticRegression

    classifier = partial(cd.ClassifierDrift, model=LogisticRegression(), backend="sklearn")
    detector = {"KS": cd.KSDrift, "ChiSquared": cd.ChiSquareDrift, "D3": classifier}[job](
        X.to_numpy()
    )
    return lambda batch: detector.predict(batch.to_numpy())


def nannyml(job, X, y):
    import nannyml as nml

    common = {"column_names": list(X), "chunk_number": 1}
    if job == "ReconstructionError":
        calculator = nml.DataReconstructionDriftCalculator(**common)
    else:
        methods = {"continuous_methods": ["kolmogorov_smirnov"], "categorical_methods": ["chi2"]}
        calculator = nml.UnivariateDriftCalculator(**common, **methods)
    return calculator.fit(X).calculate


def evidently(job, X, y):
    from evidently import Report
    from evidently.metrics import DriftedColumnsCount

    method = {"KS": "ks", "PSI": "psi", "ChiSquared": "chisquare"}[job]
    return lambda batch: Report([DriftedColumnsCount(method=method)]).run(batch, X)


PEERS = {
    "by hand": (by_hand, ["KS", "ChiSquared", "ReconstructionError"]),
    "frouros": (frouros, ["KS", "PSI", "ChiSquared", "MMD"]),
    "alibi-detect": (alibi_detect, ["KS", "ChiSquared", "D3"]),
    "nannyml": (nannyml, ["KS", "ChiSquared", "ReconstructionError"]),
    "evidently": (evidently, ["KS", "PSI", "ChiSquared"]),
}


def applies(peer, job, size):
    """Quadratic jobs, and peers that take minutes a batch, run on the sizes that they can."""
    if job == "MMD" or size == "kernel":
        return job == "MMD" and size in ("small", "kernel")
    is_slow = peer == "evidently" or (job == "ChiSquared" and peer in ("frouros", "alibi-detect"))
    return size == "small" or not (is_slow or (peer, size) == ("nannyml", "wide"))


def main(peer, size):
    warnings.simplefilter("ignore")
    prepare, jobs = PEERS[peer]
    X, y, batch, _ = workload(size)
    times = {}
    for job in jobs:
        if applies(peer, job, size):
            old, new = (
                frame(as_text(rows) if job == "ChiSquared" else rows) for rows in (X, batch)
            )
            times[job] = seconds(partial(prepare(job, old, y), new))[0]
    print(json.dumps(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
