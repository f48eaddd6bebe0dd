"""The paper's CIFAR perturbations, seen through a pretrained embedder (needs transformers)."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.arena.cases import HARMFUL, HARMLESS, IMAGE_CHANGES, picture_set
from benchmarks.common import arguments, build, show, spread
from benchmarks.paper import BATCH, CHANGES, POOL, REFERENCE, TRAIN

EMBEDDER, SIDE = "facebook/dinov2-small", 84
DATA_SETS = ["cifar10", "cifar100"]
MEANS, DEVIATIONS = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def embed(images):
    import torch
    from transformers import AutoModel

    model, found = AutoModel.from_pretrained(EMBEDDER).eval(), []
    pixels = torch.tensor((images.clip(0, 255) / 255 - MEANS) / DEVIATIONS, dtype=torch.float32)
    with torch.inference_mode():
        for part in pixels.permute(0, 3, 1, 2).split(64):
            larger = torch.nn.functional.interpolate(part, SIDE, mode="bicubic")
            found.append(model(pixel_values=larger).pooler_output.numpy())
    return np.concatenate(found)


def embedded(folder, name, cache):
    """Every image as it is, and the last ones under each perturbation."""
    file = cache / f"{name}.npz"
    if not file.exists():
        images, y = picture_set(folder, name)
        images, rng = images.astype(np.float32), np.random.default_rng(0)
        changed = {c: embed(IMAGE_CHANGES[c](images[-POOL:], rng)) for c in CHANGES}
        cache.mkdir(exist_ok=True)
        np.savez(file, X=embed(images), y=y, **changed)
    return dict(np.load(file))


def run(options, name, seed):
    rng, stored = np.random.default_rng(seed), embedded(options.data, name, options.cache)
    X, y = stored["X"], stored["y"]
    train, reference = np.split(rng.permutation(TRAIN + REFERENCE), [TRAIN])
    model = RandomForestClassifier(random_state=seed)
    if seed % 2:
        model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=300))
    accuracy = model.fit(X[train], y[train]).score(X[-POOL:], y[-POOL:])
    entrants = {
        "GaussianSplit": build("GaussianSplit", seed),
        "GaussianSplit, with the model": build("GaussianSplit", seed, estimator=model),
    }
    for detector in entrants.values():
        detector.fit(X[reference], y[reference])
    records = []
    for change, share in product(CHANGES, (0.1, 0.5, 1)):
        batch = np.where(rng.random((POOL, 1)) < share, stored[change], X[-POOL:])
        loss = accuracy - model.score(batch, y[-POOL:])
        for entrant, detector in entrants.items():
            records.append((name, entrant, loss, detector.detect(batch[:BATCH]).drift))
    return records


def new_topic(options, name, n_rows, seed):
    """A tenth of a batch is of classes that the reference lacks. Both are one column of vectors."""
    rng, stored = np.random.default_rng(seed), embedded(options.data, name, options.cache)
    X, y = stored["X"], stored["y"]
    is_new = np.isin(y, np.array_split(np.unique(y), 10)[seed % 10])
    old, new = rng.permutation(np.flatnonzero(~is_new)), rng.permutation(np.flatnonzero(is_new))

    def frame(rows):
        return pd.DataFrame({"image": list(X[rows])})

    detector, clean = build("Tabular").fit(frame(old[: 2 * n_rows])), old[-n_rows:]
    mixed = np.append(clean[n_rows // 10 :], new[: n_rows // 10])
    found = (detector.detect(frame(rows)).drift for rows in (clean, mixed))
    return dict(zip(("No drift", "A new topic"), found, strict=True))


def main():
    parser = arguments(__doc__)
    parser.add_argument("--cache", type=Path, default=Path("build"), help="keeps the embeddings")
    parser.add_argument("--runs", type=int, default=4, help="forests and linear models in turn")
    options = parser.parse_args()
    spread(embedded, [(options.data, name, options.cache) for name in DATA_SETS], options.jobs)
    found = {}
    for name, n_rows in product(DATA_SETS, (500, 2000)):
        alarms = [new_topic(options, name, n_rows, seed) for seed in range(100)]
        found[name, f"{n_rows:,} rows"] = pd.DataFrame(alarms).mean()
    show(found, "{:.2f}")
    runs = spread(run, product([options], DATA_SETS, range(options.runs)), options.jobs)
    table = pd.DataFrame(
        [one for found in runs for one in found], columns=["data", "entrant", "loss", "drift"]
    )
    found = {}
    for key, part in table.groupby(["data", "entrant"]):
        ignored = 1 - part["drift"][part["loss"] <= HARMLESS].mean()
        caught = part["drift"][part["loss"] >= HARMFUL].mean()
        found[key] = {"Harmless ignored": ignored, "Harmful caught": caught}
        found[key]["Score"] = (ignored + caught) / 2
    show(found, "{:.2f}")


if __name__ == "__main__":
    main()
