"""Tables I-III of Fuccellaro, Simon and Zemmari, beside their printed figures."""

from itertools import product

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from benchmarks.arena.cases import HARMFUL, HARMLESS, IMAGE_CHANGES, picture_set
from benchmarks.common import arguments, build, show, spread
from driftsplit import VariationalAutoencoder

DATA_SETS = ["cifar10", "cifar100", "fashion", "mnist"]
TRAIN, REFERENCE, POOL, BATCH = 4_000, 4_000, 2_000, 1_000
CHANGES = ["noise100", "noise10", "noise1", "warp-large", "warp-medium", "warp-small"]
PRINTED_REAL = [
    [0, 0, 1, 0.67], [0, 0, 0, 0], [0, 0, 0, 0],
    [1, 0.33, 1, 0], [0.33, 0.17, 0.83, 1], [0, 0, 0.67, 0.67],
]  # fmt: skip
# True-negative rates, then true-positive rates, in the order of DATA_SETS.
PRINTED = {
    ("PCA", "paper's GSD"): ([0.33, 0.33, 0.67, 0.73], [0, None, 0.8, 0.4]),
    ("PCA", "D3"): ([0.45, 0.86, 0.48, 0.64], [0.1, None, 0.33, 0.2]),
    ("PCA", "ST"): ([0.47, 0.83, 0.28, 0.55], [0, None, 0, 0]),
    ("PCA", "TSDD"): ([0.47, 0.83, 0.39, 0.64], [0, None, 0.15, 0.2]),
    ("VAE", "paper's GSD"): ([0.6, 0.89, 0.4, 1], [0.1, None, 0.8, 0.1]),
    ("VAE", "D3"): ([1, 1, 1, 1], [0, None, 0.2, 0]),
    ("VAE", "ST"): ([1, 1, 1, 1], [0, None, 0, 0]),
    ("VAE", "TSDD"): ([1, 1, 1, 1], [0, None, 0, 0]),
}


def entrants(model, seed):
    return {
        "our GSD": build("GaussianSplit", seed),
        "paper's GSD": build("GaussianSplit, features", seed, thresholds="paper"),
        "D3": build("D3", seed, classifier=LogisticRegression(), min_effect=0.2),
        "ST": build("StudentTeacher", seed, estimator=FrozenEstimator(model)),
        "TSDD": build("TaskSensitive", seed),
    }


def run(folder, name, seed):
    """Every verdict of one run, with what the batch cost a forest and the forest's own gap."""
    rng = np.random.default_rng(seed)
    images, y = picture_set(folder, name)
    rows = rng.permutation(len(y))[: TRAIN + REFERENCE + POOL]
    images, y = images[rows].astype(np.float32), y[rows]
    images = images.reshape(*images.shape[:3], -1)
    train, reference, pool = np.split(np.arange(len(y)), [TRAIN, TRAIN + REFERENCE])
    flat = images.reshape(len(y), -1)
    changed = {c: IMAGE_CHANGES[c](images[pool], rng).reshape(POOL, -1) for c in CHANGES}
    reducers = {"PCA": PCA(32, random_state=seed), "VAE": VariationalAutoencoder(random_state=seed)}
    records = []
    for reduction, reducer in reducers.items():
        X = reducer.fit(flat[train]).transform(flat)
        model = RandomForestClassifier(random_state=seed).fit(X[train], y[train])
        accuracy = model.score(X[pool], y[pool])
        gap = model.score(X[train], y[train]) - accuracy
        detectors = {k: d.fit(X[reference], y[reference]) for k, d in entrants(model, seed).items()}
        for change, share in product(CHANGES, (0.1, 0.5, 1)):
            is_hit = rng.random((POOL, 1)) < share
            batch = np.where(is_hit, reducer.transform(changed[change]), X[pool])
            loss = accuracy - model.score(batch, y[pool])
            for entrant, detector in detectors.items():
                drift = detector.detect(batch[:BATCH]).drift
                records.append((name, reduction, change, loss, gap, entrant, drift))
    return records


def beside(ours, printed):
    """Our figure, with the printed one in brackets."""
    text = "–" if pd.isna(ours) else f"{ours:.2f}"
    return text if printed is None else f"{text} ({printed:.2f})"


def rates(table, is_case, right, side=None):
    found = (table["drift"] == right)[is_case]
    found = found.groupby([table[k] for k in ("reduction", "entrant", "data")]).mean()
    keys = product(table["reduction"].unique(), table["entrant"].unique())
    rows = {}
    for key in keys:
        printed = PRINTED[key][side] if side is not None and key in PRINTED else [None] * 4
        pairs = zip(DATA_SETS, printed, strict=True)
        rows[key] = {name: (found.get((*key, name), np.nan), figure) for name, figure in pairs}
    return pd.DataFrame.from_dict(rows, orient="index")


def report(table):
    is_real = table["loss"] > table["gap"]
    is_harmful, is_harmless = table["loss"] >= HARMFUL, table["loss"] <= HARMLESS
    shares = pd.DataFrame({"paper": is_real, "arena": is_harmful})
    shares = shares.groupby([table["change"], table["data"]]).mean()
    print("Table I: the share of real drift, under the paper's rule (printed) / the arena's\n")
    paper, arena = shares["paper"], shares["arena"]
    show({
        change: {
            name: f"{beside(paper[change, name], figure)} / {arena[change, name]:.2f}"
            for name, figure in zip(DATA_SETS, printed, strict=True)
        }
        for change, printed in zip(CHANGES, PRINTED_REAL, strict=True)
    })  # fmt: skip
    print("Table II: virtual drift ignored, under the paper's rule (printed)\n")
    show(rates(table, ~is_real, False, 0).map(lambda pair: beside(*pair)))
    print("Table III: real drift caught, under the paper's rule (printed)\n")
    show(rates(table, is_real, True, 1).map(lambda pair: beside(*pair)))
    print("Under the arena's rule: harmless ignored / harmful caught = their mean\n")
    ignored, caught = (
        rates(table, *case).map(lambda pair: pair[0])
        for case in ((is_harmless, False), (is_harmful, True))
    )
    parts = [part.map(beside, printed=None) for part in (ignored, caught, (ignored + caught) / 2)]
    show(parts[0] + " / " + parts[1] + " = " + parts[2])


def main():
    parser = arguments(__doc__)
    parser.add_argument("--runs", type=int, default=10)
    options = parser.parse_args()
    jobs = list(product([options.data], DATA_SETS, range(options.runs)))
    records = [record for records in spread(run, jobs, options.jobs) for record in records]
    columns = ["data", "reduction", "change", "loss", "gap", "entrant", "drift"]
    report(pd.DataFrame(records, columns=columns))


if __name__ == "__main__":
    main()
