"""Drift cases on real data, each with the accuracy that a deployed model really lost."""

from __future__ import annotations

import gzip
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import ndimage
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.common import learner

FASHION = Path("/usr/share/datasets/fashion-mnist")  # apt-get install dataset-fashion-mnist
BATCH, REFERENCE, TRAIN, POOL = 1000, 5000, 5000, 3000
HARMFUL, HARMLESS = 0.05, 0.01  # accuracy lost; a case between the two is not scored

FOREST = learner(0)
MODELS = [FOREST, learner(1), make_pipeline(StandardScaler(), learner(2))]

Change = Callable[[np.ndarray, np.ndarray, np.ndarray, np.random.Generator], np.ndarray]


@dataclass
class Case:
    family: str
    name: str
    batch: np.ndarray
    loss: float
    population: tuple[np.ndarray, np.ndarray]

    @property
    def truth(self) -> str:
        if self.family == "none":
            return "none"
        if self.loss >= HARMFUL:
            return "harmful"
        return "harmless" if self.loss <= HARMLESS else "unscored"


@dataclass
class Task:
    """A model, labelled reference rows that it was not trained on, and batches to judge."""

    name: str
    model: BaseEstimator
    X: np.ndarray
    y: np.ndarray
    accuracy: float
    pool: tuple[np.ndarray, np.ndarray]
    scoring: str = "accuracy"
    cases: list[Case] = field(default_factory=list)

    def add(self, family: str, name: str, X: np.ndarray, y: np.ndarray, rng) -> None:
        rows = rng.permutation(len(X))[:BATCH]
        self.cases.append(
            Case(family, name, X[rows], self.accuracy - self.model.score(X, y), (X, y))
        )

    def measure_harm_in(self, scoring: str) -> None:
        """Use ROC AUC or F1, averaged over the classes if there are more than two."""
        suffix = {"roc_auc": "_ovr", "f1": "_macro"}[scoring] if self.y.max() > 1 else ""
        self.scoring, scorer = scoring + suffix, get_scorer(scoring + suffix)
        before = scorer(self.model, *self.pool)
        # Neither is defined on rows that lack a class.
        self.cases = [case for case in self.cases if {*case.population[1]} == {*self.y}]
        for case in self.cases:
            case.loss = before - scorer(self.model, *case.population)


def start(name: str, X, y, rng, in_time: bool = False) -> tuple[Task, np.ndarray]:
    """Split the rows into training, reference and pool; return the task and the pool's rows."""
    rows = rng.permutation(len(X))
    n_train, n_reference = min(TRAIN, len(X) * 3 // 10), min(REFERENCE, len(X) * 4 // 10)
    if in_time:  # neighbouring rows are alike, so a shuffled split would flatter the model
        rows = np.concatenate([np.arange(n_train), rows[rows >= n_train]])
    train, reference, rest = np.split(rows, [n_train, n_train + n_reference])
    kind = (zlib.crc32(name.encode()) + rng.integers(len(MODELS))) % len(MODELS)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = clone(MODELS[kind]).fit(X[train], y[train])
    pool = rest[:POOL]
    task = Task(
        name, model, X[reference], y[reference], model.score(X[pool], y[pool]), (X[pool], y[pool])
    )
    for k in range(4):
        fresh = rng.permutation(rest)[:BATCH]
        task.add("none", str(k), X[fresh], y[fresh], rng)
    return task, pool


# A change gets the pool's columns and the same columns' reference mean and deviation.
CHANGES: dict[str, Change] = {
    "shift+0.5": lambda Z, mean, sd, rng: Z + 0.5 * sd,
    "shift-1.5": lambda Z, mean, sd, rng: Z - 1.5 * sd,
    "scale2": lambda Z, mean, sd, rng: mean + 2 * (Z - mean),
    "noise1": lambda Z, mean, sd, rng: Z + sd * rng.normal(size=Z.shape),
    "stuck": lambda Z, mean, sd, rng: np.broadcast_to(np.median(Z, axis=0), Z.shape),
    "shuffle": lambda Z, mean, sd, rng: rng.permuted(Z, axis=0),
}


def tabular(name: str, X, y, seed: int, changes: dict[str, Change] = CHANGES) -> Task:
    """Corrupt the most, the least and a random quarter of the features, then resample rows."""
    rng = np.random.default_rng(seed)
    task, pool = start(name, X, y, rng)
    X, y = X[pool], y[pool]
    order = np.argsort(-clone(FOREST).fit(task.X, task.y).feature_importances_)
    k = max(1, len(order) // 4)
    for label, change in changes.items():
        groups = {"top": order[:k], "bottom": order[-k:], "random": rng.permutation(order)[:k]}
        for group, columns in groups.items():
            Z, known = X.copy(), task.X[:, columns]
            Z[:, columns] = change(X[:, columns], known.mean(0), known.std(0), rng)
            task.add("corruption", f"{label}/{group}", Z, y, rng)
    for column in (order[0], order[len(order) // 3], order[len(order) // 2]):
        by_value = np.lexsort((rng.random(len(X)), X[:, column]))
        for side, rows in zip(("low", "high"), np.array_split(by_value, 2), strict=True):
            task.add("population", f"x{column}/{side}", X[rows], y[rows], rng)
    linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)).fit(task.X, task.y)
    by_ease = np.argsort(linear.predict_proba(X).max(axis=1))
    for side, rows in zip(("hard", "easy"), np.array_split(by_ease, 2), strict=True):
        task.add("population", side, X[rows], y[rows], rng)
    for label in np.unique(y)[:2]:
        rows = (y != label) | (rng.random(len(y)) < 0.4)
        task.add("prior", f"fewer {label}", X[rows], y[rows], rng)
    return task


def stream(name: str, X, y, seed: int) -> Task:
    """Learn on the first part of a time-ordered table and judge later windows as they came."""
    rng = np.random.default_rng(seed)
    n = min(12_000, len(X) * 4 // 10)
    task, _ = start(name, X[:n], y[:n], rng, in_time=True)
    for first in np.linspace(n, len(X) - BATCH, min(16, (len(X) - n) // BATCH)).astype(int):
        rows = slice(first, first + BATCH)
        task.add("natural", f"row {first}", X[rows], y[rows], rng)
    return task


def warp(images: np.ndarray, degrees: float, shift: float, zoom: float, rng) -> np.ndarray:
    out = np.empty_like(images)
    size = np.array(images.shape[1:3])
    for i, image in enumerate(images):
        angle = np.radians(rng.uniform(-degrees, degrees))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        turn *= 1 + rng.uniform(-zoom, zoom)
        offset = size / 2 - turn @ (size / 2) + rng.uniform(-shift, shift, 2) * size
        for c in range(image.shape[2]):
            out[i, ..., c] = ndimage.affine_transform(
                image[..., c], turn, offset, order=1, mode="nearest"
            )
    return out


def noise(sigma: float):
    return lambda images, rng: np.clip(images + rng.normal(0, sigma, images.shape), 0, 255)


IMAGE_CHANGES = {
    **{f"noise{sigma}": noise(sigma) for sigma in (1, 10, 30, 100)},
    "warp-small": lambda images, rng: warp(images, 10, 0.05, 0.1, rng),
    "warp-medium": lambda images, rng: warp(images, 40, 0.2, 0.2, rng),
    "warp-large": lambda images, rng: warp(images, 90, 0.4, 0.4, rng),
}


def pictures(name: str, images: np.ndarray, y, seed: int, changes=IMAGE_CHANGES) -> Task:
    """Perturb a tenth, half or all of the pictures; model and detector see 32 components."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(y))[:18_000]
    images, y = images[rows].astype(np.float32), y[rows]
    images = images.reshape(*images.shape[:3], -1)
    pca = PCA(32, random_state=0).fit(images[:2000].reshape(2000, -1))
    images, y = images[2000:], y[2000:]

    def embed(batch: np.ndarray) -> np.ndarray:
        return pca.transform(batch.reshape(len(batch), -1)).astype(float)

    X = embed(images)
    task, pool = start(name, X, y, rng)
    for label, change in changes.items():
        changed = embed(change(images[pool], rng))
        for share in (0.1, 0.5, 1.0):
            hit = rng.random((len(pool), 1)) < share
            task.add("image", f"{label}/{share}", np.where(hit, changed, X[pool]), y[pool], rng)
    return task


def numeric(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Code the text columns and fill the gaps, so that every detector can take the table."""
    y = pd.factorize(frame["target"], sort=True)[0]
    X = frame.drop(columns="target").apply(
        lambda c: c if pd.api.types.is_numeric_dtype(c) else pd.factorize(c, sort=True)[0]
    )
    X = X.astype(float)
    return X.fillna(X.median()).to_numpy(), y


def table(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    not_features = ["date", "Date", "ID", "duration", "instant", "dteday", "yr", "Year", "batch"]
    frame = pd.read_parquet(folder / f"{name}.parquet")
    return numeric(frame.drop(columns=not_features, errors="ignore"))


def picture_set(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    if name != "fashion":
        stored = np.load(folder / f"{name}.npz")
        return stored["X"], stored["y"]
    images = gzip.decompress((FASHION / "train-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((FASHION / "train-labels-idx1-ubyte.gz").read_bytes())[8:]
    return np.frombuffer(images, np.uint8).reshape(-1, 28, 28), np.frombuffer(labels, np.uint8)


TABLES = ["adult", "credit_default", "spambase", "magic", "phoneme", "phishing", "electricity",
          "noaa_weather", "covertype_20k", "insects_gradual_balanced"]  # fmt: skip
STREAMS = ["electricity", "noaa_weather", "bank_marketing", "occupancy", "bike_sharing",
           "insects_gradual_balanced", "rialto"]  # fmt: skip


PICTURES = ["mnist", "fashion", "cifar10"]
TASKS = [
    *TABLES,
    *(f"{name} in time" for name in STREAMS),
    *(name + labels for name in PICTURES for labels in ("", " odd/even")),
]

# Data sets and corruptions that played no part in choosing any setting.
OTHER_TABLES = ["credit_default", "phoneme", "covertype_20k", "wine_quality", "ozone_8hr",
                "gas_sensor_drift_8of10", "airlines_h2o"]  # fmt: skip
OTHER_CHANGES: dict[str, Change] = {
    "units x10": lambda Z, mean, sd, rng: Z * 10,
    "sign": lambda Z, mean, sd, rng: 2 * mean - Z,
    "rounded": lambda Z, mean, sd, rng: mean + 2 * sd * np.round((Z - mean) / (2 * sd + 1e-12)),
    "zeroed 40%": lambda Z, mean, sd, rng: Z * (rng.random(Z.shape) > 0.4),
    "capped": lambda Z, mean, sd, rng: np.minimum(Z, mean),
    "spikes": lambda Z, mean, sd, rng: Z + 5 * sd * (rng.random(Z.shape) < 0.2),
}
OTHER_TASKS = [f"{name} other" for name in OTHER_TABLES]


def task(folder: Path, name: str, seed: int) -> Task:
    """One of `TASKS` or `OTHER_TASKS`."""
    source, _, kind = name.partition(" ")
    if source in PICTURES:
        images, y = picture_set(folder, source)
        return pictures(name, images, y % 2 if kind else y, seed)
    if kind == "in time":
        return stream(name, *table(folder, source), seed)
    return tabular(name, *table(folder, source), seed, OTHER_CHANGES if kind else CHANGES)
