"""The paper's form: each split stands on one column, and is judged by how far it moves."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from driftsplit._models.encoding import ODD_VALUE, RowEncoder
from driftsplit._tables.batch import Batch
from driftsplit._tables.schema import Schema
from driftsplit.gaussian_split.axes import Axes, histograms
from driftsplit.gaussian_split.boundary import Gaussians, bayes_boundary, misclassification_area
from driftsplit.gaussian_split.mixture import fit_mixtures, m_step
from driftsplit.gaussian_split.result import GaussianSplitResult, Mixture, Split, SplitResult
from driftsplit.gaussian_split.vote import PAPER_SHARE, Settings, Thresholds, Vote
from driftsplit.result import FeatureResult

# In deviations: about half a bin, so that a component cannot collapse onto one tied value.
_FLOOR = 0.08
_REFERENCE_ROWS = 50_000
_LARGEST_RESAMPLE = 6_000
_FEATURE_SHARE = 0.5


def _labelled(axes: Axes, cells: np.ndarray, y: np.ndarray) -> Gaussians:
    values = axes.values(cells)
    return m_step(np.nan_to_num(values), ~np.isnan(values), y == axes.labels[:, None], _FLOOR)


def _choose_splits(
    encoder: RowEncoder,
    cells: np.ndarray,
    y: np.ndarray,
    targets: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, Gaussians]:
    """For each split, on its own rows and features, the (column, class) with the least area."""
    n_rows, width = cells.shape
    pairs, chosen = [], []
    for label, n_splits in zip(*np.unique(targets, return_counts=True), strict=True):
        candidates = np.column_stack([np.arange(width), np.full(width, label)])
        values = Axes.learn(encoder, cells, y, candidates).values(cells).T
        resamples = rng.integers(n_rows, size=(n_splits, n_rows))
        draws = np.array([np.bincount(rows, minlength=n_rows) for rows in resamples], dtype=float)
        weights = np.stack([draws * (y != label), draws * (y == label)])
        known, filled = ~np.isnan(values), np.nan_to_num(values)
        mass = weights @ known
        gaussians = Gaussians.from_sums(mass, weights @ filled, weights @ filled**2, _FLOOR)
        areas = misclassification_area(gaussians, bayes_boundary(gaussians))
        # A value that is missing is as good as a guess, or an empty column would win.
        seen = mass.sum(axis=0) / n_rows
        areas = seen * areas + (1 - seen) * weights.sum(axis=2).min(axis=0)[:, None] / n_rows
        areas[(mass.min(axis=0) == 0) | (np.ptp(filled, axis=0) == 0)] = np.nan
        for i, area in enumerate(areas):
            offered = rng.permutation(width)[: int(np.ceil(_FEATURE_SHARE * width))]
            if not np.isnan(area[offered]).all():
                best = offered[np.nanargmin(area[offered])]
                pairs.append((best, label))
                one = gaussians[i][best]
                chosen.append((one.weights, one.means, one.deviations))
    return np.array(pairs), Gaussians(*np.reshape(chosen, (-1, 3, 2)).transpose(1, 2, 0))


@dataclass
class AxisRefit:
    """EM's outcome on each axis."""

    gaussians: Gaussians
    boundaries: np.ndarray
    unusable: np.ndarray
    converged: np.ndarray

    @classmethod
    def run(cls, axes: Axes, labelled: Gaussians, counts: np.ndarray) -> AxisRefit:
        """`counts` is one histogram for each axis, or several such sets, which are flattened."""
        counts = counts.reshape(-1, counts.shape[-1])
        axis = np.arange(len(counts)) % len(axes.columns)
        points, usable, start = axes.centres[axis], counts[:, :-1], labelled[axis]
        # EM starts from the labelled Gaussians, moved and stretched onto the batch. From
        # where they stood it crawls, and stops long before it gets there.
        whole = m_step(points, usable, np.ones_like(points), _FLOOR)
        centre = (start.weights * start.means).sum(axis=0)
        variance = (start.weights * (start.deviations**2 + (start.means - centre) ** 2)).sum(axis=0)
        stretch = whole.deviations[1] / np.sqrt(variance)
        means = whole.means[1] + stretch * (start.means - centre)
        start = Gaussians(start.weights, means, stretch * start.deviations)
        gaussians, converged = fit_mixtures(points, usable, start, floor=_FLOOR)
        # Where one class now wins everywhere, the boundary has left at the other's end.
        own_is_higher = labelled.means[1, axis] > labelled.means[0, axis]
        leaves_high = own_is_higher == (gaussians.weights[1] < 0.5)
        low, high = axes.low[axis], axes.high[axis]
        boundaries = bayes_boundary(gaussians)
        boundaries = np.where(np.isnan(boundaries), np.where(leaves_high, high, low), boundaries)
        unusable = counts[:, -1] / np.maximum(counts.sum(axis=1), 1)
        return cls(gaussians, boundaries.clip(low, high), unusable, converged)


@dataclass
class FeatureSplits:
    """The fitted ensemble. Splits that share a column and a class share one EM."""

    names: list[Hashable]
    encoder: RowEncoder
    axes: Axes
    labelled: Gaussians
    splits: list[Split]
    axis_of_split: np.ndarray
    old: Gaussians
    old_boundaries: np.ndarray
    old_unusable: np.ndarray
    thresholds: Thresholds

    @classmethod
    def fit(
        cls, schema: Schema, batch: Batch, classes: np.ndarray, y: np.ndarray, settings: Settings
    ) -> FeatureSplits | None:
        """None if no feature's weighted densities cross."""
        rng = np.random.default_rng(settings.seed)
        encoder, rows = RowEncoder.learn_apart(schema, batch, _REFERENCE_ROWS, settings.seed)
        rows = np.sort(rows)
        cells, y = encoder.cells(batch, rows), y[rows]
        targets = np.resize(
            [1] if len(classes) == 2 else np.arange(len(classes)), settings.n_splits
        )
        pairs, own = _choose_splits(encoder, cells, y, targets, rng)
        if not len(pairs):
            return None
        pairs, axis = np.unique(pairs, axis=0, return_inverse=True)
        axis, axes, names = axis.ravel(), Axes.learn(encoder, cells, y, pairs), schema.tested_names
        boundaries, centre, unit = bayes_boundary(own), axes.centre[axis], axes.unit[axis]
        described = zip(
            [names[j] for j in axes.columns[axis]],
            classes[axes.labels[axis]].tolist(),
            (centre + unit * boundaries).tolist(),
            misclassification_area(own, boundaries).tolist(),
            Mixture.each(own, centre, unit),
            strict=True,
        )
        splits = [Split(*values) for values in described]
        labelled, bins = _labelled(axes, cells, y), axes.bins(cells.T[axes.columns])
        baseline = AxisRefit.run(axes, labelled, histograms(bins))
        unusable = baseline.unusable[axis]
        if settings.paper_thresholds:
            beta = Thresholds.fixed(_paper_beta(axes, cells, y, rng)[axis])
            return cls(
                names, encoder, axes, labelled, splits, axis, own, boundaries, unusable, beta
            )

        # Columns are not Gaussian, so EM and the labels disagree even with no drift.
        # The old boundary is therefore the one that the same EM finds on the reference.
        old, boundaries = baseline.gaussians[axis], baseline.boundaries[axis]

        def changes(draws: np.ndarray) -> np.ndarray:
            refit = AxisRefit.run(axes, labelled, histograms(bins[:, draws]).transpose(1, 0, 2))
            index = np.arange(len(draws))[:, None] * len(pairs) + axis
            return _moves(refit, index, boundaries, unusable)

        beta = Thresholds.calibrate(changes, len(y), _LARGEST_RESAMPLE, settings, rng)
        return cls(names, encoder, axes, labelled, splits, axis, old, boundaries, unusable, beta)

    def summarise(self, batch: Batch) -> np.ndarray:
        """Each axis's histogram."""
        columns = self.axes.columns
        cells = (self.encoder.columns(block, columns) for block in batch.blocks(len(columns)))
        return sum((histograms(self.axes.bins(block)) for block in cells), np.zeros(1, dtype=int))

    def test(
        self, counts: np.ndarray, beta: np.ndarray, min_effect: float, tau: float
    ) -> GaussianSplitResult:
        """Hold the vote."""
        refit, axis = AxisRefit.run(self.axes, self.labelled, counts), self.axis_of_split
        moves = _moves(refit, axis, self.old_boundaries, self.old_unusable)
        vote = Vote.hold(moves, np.maximum(beta, min_effect), refit.converged[axis], tau)
        centre, unit = self.axes.centre[axis], self.axes.unit[axis]
        outcomes = zip(
            (centre + unit * self.old_boundaries).tolist(),
            (centre + unit * refit.boundaries[axis]).tolist(),
            Mixture.each(self.old, centre, unit),
            Mixture.each(refit.gaussians[axis], centre, unit),
            moves.tolist(),
            beta.tolist(),
            vote.drifting.tolist(),
            refit.converged[axis].tolist(),
            strict=True,
        )
        splits = [
            SplitResult(split.feature, split.label, *outcome)
            for split, outcome in zip(self.splits, outcomes, strict=True)
        ]
        features = dict.fromkeys(self.names, FeatureResult(False, 0.0, None, 0.0, "in no split"))
        for name in {split.feature for split in splits}:
            own = [split for split in splits if split.feature == name]
            drift = vote.drift and any(split.drift for split in own)
            move = max(split.change for split in own)
            part = sum(split.change for split in own) / len(splits)
            features[name] = FeatureResult(drift, move, None, part, "boundary move")
        return GaussianSplitResult(
            drift=vote.drift,
            statistic=vote.change,
            threshold=vote.threshold,
            effect=vote.change,
            features=features,
            reason=f"The boundaries of {vote.share:.0%} of the splits moved; {tau:.0%} is drift.",
            splits=tuple(splits),
            vote=vote.share,
        )

    def explain(self, counts: np.ndarray) -> dict[Hashable, float]:
        """Each column's part in the moves."""
        result = self.test(counts, np.zeros(len(self.splits)), 0, 1)
        return {name: part.effect for name, part in result.features.items()}


def _moves(
    refit: AxisRefit, index: np.ndarray, old: np.ndarray, unusable: np.ndarray
) -> np.ndarray:
    """Boundary moves in deviations, where a value that turned unusable counts as a far one."""
    lost = refit.unusable[index]
    move = np.where(lost < 1, np.abs(refit.boundaries[index] - old), 0)
    return move + ODD_VALUE * np.abs(lost - unusable)


def _paper_beta(
    axes: Axes, cells: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The gap between the labelled boundary on 75% of the rows and EM's on the other 25%."""
    train, validation = np.split(rng.permutation(len(y)), [int(PAPER_SHARE * len(y))])
    labelled = _labelled(axes, cells[train], y[train])
    refit = AxisRefit.run(axes, labelled, histograms(axes.bins(cells[validation].T[axes.columns])))
    gaps = np.abs(bayes_boundary(labelled) - refit.boundaries)
    return np.where(np.isnan(gaps), axes.high - axes.low, gaps)
