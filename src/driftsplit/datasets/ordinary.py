"""Seeded tables with what real ones have, and the plain catastrophes that befall them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import ndtr

from driftsplit._parameters import check_choice

#: From each column's name to its floats, or to its text with None for a gap.
NamedColumns: TypeAlias = dict[str, np.ndarray]

KINDS = (
    "mixed",
    "many levels",
    "many categorical",
    "wide",
    "repeated",
    "oversampled",
    "jittered",
    "grouped",
    "neighbouring",
    "imbalanced",
    "gaps",
    "IDs",
    "scale",
)
CATASTROPHES = ("lost", "renamed", "unit", "dead feed", "wrong join", "segment")
_FACTORS = 3


@dataclass
class OrdinaryTable:
    """A population. Its columns share a few hidden factors, and the first of each type matter.

    Attributes
    ----------
    loadings : ndarray of shape (n_factors, n_columns)
    shapes : list of str
        How each numeric column is distributed.
    level_shares, level_effects : list of ndarray
        For each categorical column.
    """

    kind: str
    seed: int
    n_reference: int
    n_batch: int
    loadings: np.ndarray
    shapes: list[str]
    units: np.ndarray
    level_shares: list[np.ndarray]
    level_effects: list[np.ndarray]
    gap_shares: np.ndarray
    cut: float
    n_copies: int
    correlation: float

    @classmethod
    def draw(cls, kind: str, seed: int) -> OrdinaryTable:
        """A population of one of the `KINDS`. All else about it follows from the seed."""
        check_choice(kind, "kind", KINDS)
        rng = np.random.default_rng([seed, KINDS.index(kind)])
        n_numeric, n_categorical = int(rng.integers(4, 14)), int(rng.integers(1, 5))
        n_reference = int(rng.choice([500, 1000, 3000]))
        most_levels = 1000 if kind == "many levels" else 15
        if kind == "many categorical":
            n_categorical, most_levels = int(rng.integers(20, 70)), 40
        if kind == "wide":
            n_numeric, n_reference = int(rng.integers(100, 250)), int(rng.choice([100, 200]))
        width = n_numeric + n_categorical
        counts = np.exp(rng.uniform(0.7, np.log(most_levels), n_categorical)).astype(int)
        if kind == "many levels":
            counts[0] = rng.integers(100, 2000)
        shares = [np.arange(1.0, count + 1) ** -rng.uniform(0, 1.2) for count in counts]
        gap_shares = rng.uniform(0, 0.6, width) * (
            rng.random(width) < (0.7 if kind == "gaps" else 0.1)
        )
        gap_shares[[0, n_numeric]] *= 0.2
        return cls(
            kind,
            seed,
            n_reference,
            int(rng.choice([100, 500, 2000])),
            rng.normal(0, 0.6, (_FACTORS, width)),
            rng.choice(
                ["normal", "skewed", "counts", "zeros"], n_numeric, p=[0.5, 0.2, 0.2, 0.1]
            ).tolist(),
            10.0 ** rng.integers(-9, 10, n_numeric) if kind == "scale" else np.ones(n_numeric),
            [share / share.sum() for share in shares],
            [rng.normal(size=int(count)) for count in counts],
            gap_shares,
            float(rng.uniform(1.5, 2) if kind == "imbalanced" else rng.uniform(0.4, 0.8)),
            int(rng.integers(2, 7)),
            float(rng.uniform(0.5, 0.95)),
        )

    def reference(self, n_rows: int | None = None) -> tuple[NamedColumns, np.ndarray]:
        """The reference and its labels, as a user would have come by them."""
        rng = np.random.default_rng([self.seed, 0])
        n_rows = n_rows or self.n_reference
        columns, y = self._rows(n_rows, 0, rng)
        rows = np.arange(n_rows)
        if self.kind in ("repeated", "jittered"):
            rows = rng.permutation(rows % (n_rows // self.n_copies))
        if self.kind == "oversampled":
            rare = np.flatnonzero(y)
            rows = np.append(rows, rng.choice(rare, max(n_rows - 2 * len(rare), len(rare))))
        columns = {name: values[rows] for name, values in columns.items()}
        for j, shape in enumerate(self.shapes if self.kind == "jittered" else ()):
            if shape == "normal":
                columns[f"x{j}"] += 0.02 * rng.normal(size=len(rows))
        return columns, y[rows]

    def batch(self, number: int = 0, n_rows: int | None = None) -> tuple[NamedColumns, np.ndarray]:
        """Fresh rows with no drift, and their labels."""
        rng = np.random.default_rng([self.seed, 1 + number])
        return self._rows(n_rows or self.n_batch, 10**6 * (1 + number), rng)

    def _noise(self, n_rows: int, width: int, rng: np.random.Generator) -> np.ndarray:
        """Standard normal values, alike within groups or along the rows if the kind is so."""
        noise = rng.normal(size=(n_rows, width))
        if self.kind == "grouped":
            return 0.03 * noise + noise[np.arange(n_rows) // self.n_copies * self.n_copies]
        if self.kind == "neighbouring":
            for i in range(1, n_rows):
                noise[i] = (
                    self.correlation * noise[i - 1] + (1 - self.correlation**2) ** 0.5 * noise[i]
                )
        return noise

    def _rows(
        self, n_rows: int, first_id: int, rng: np.random.Generator
    ) -> tuple[NamedColumns, np.ndarray]:
        n_numeric, width = len(self.shapes), self.loadings.shape[1]
        hidden = self._noise(n_rows, _FACTORS, rng) @ self.loadings + self._noise(
            n_rows, width, rng
        )
        hidden /= np.sqrt(1 + (self.loadings**2).sum(axis=0))
        columns: NamedColumns = {}
        for j, shape in enumerate(self.shapes):
            z = hidden[:, j]
            forms = {
                "skewed": np.exp(z),
                "counts": np.floor(np.exp(1 + z / 2)),
                "zeros": z * (z > 1),
            }
            columns[f"x{j}"] = forms.get(shape, 5 + z) * self.units[j]
        signal = 1.2 * hidden[:, 0] + 0.6 * hidden[:, 1]
        for j, shares in enumerate(self.level_shares):
            level = shares.cumsum()[:-1].searchsorted(ndtr(hidden[:, n_numeric + j]))
            columns[f"k{j}"] = np.array([f"L{i}" for i in range(len(shares))], object)[level]
            if j == 0:
                signal += self.level_effects[0][level] - self.level_effects[0] @ shares
        is_gap = ndtr(self._noise(n_rows, width, rng)) < self.gap_shares
        for values, gaps in zip(columns.values(), is_gap.T, strict=True):
            values[gaps] = None
        if self.kind == "IDs":
            columns["id"] = first_id + np.arange(float(n_rows))
            columns["key"] = np.array([f"order-{first_id + i}" for i in range(n_rows)], object)
        y = signal + 0.6 * self._noise(n_rows, 1, rng)[:, 0] > 1.7 * self.cut
        return columns, y.astype(int)


def befall(
    columns: NamedColumns, catastrophe: str, number: str, level: str, seed: int = 0
) -> tuple[NamedColumns, list[str]]:
    """The columns after one of the `CATASTROPHES`, and those whose own distribution it changed.

    It hits the numeric column called `number`, the categorical one called `level`, or all.
    """
    check_choice(catastrophe, "catastrophe", CATASTROPHES)
    rng, n_rows = np.random.default_rng(seed), len(columns[number])
    changed: NamedColumns = {}
    if catastrophe == "lost":
        name = (number, level)[seed % 2]
        changed[name] = np.full(n_rows, None).astype(columns[name].dtype)
    elif catastrophe == "renamed":
        changed[level] = np.array([text and f"new {text}" for text in columns[level]], object)
    elif catastrophe == "unit":
        changed[number] = columns[number] * (100, 0.01)[seed % 2]
    elif catastrophe == "dead feed":
        changed = {name: values[np.zeros(n_rows, int)] for name, values in columns.items()}
    elif catastrophe == "wrong join":
        rows = rng.permutation(n_rows)
        return columns | {name: columns[name][rows] for name in (number, level)}, []
    else:
        other = next(v for name, v in columns.items() if name != number and v.dtype != object)
        segment = np.argsort(np.argsort(other, kind="stable")) >= 0.75 * n_rows
        changed[number] = np.where(segment, 2 * np.nanmax(np.abs(columns[number])), columns[number])
    return columns | changed, list(changed)


def as_rows(columns: NamedColumns) -> np.ndarray:
    """An array of objects, which needs no frame library."""
    return np.column_stack([values.astype(object) for values in columns.values()])
