"""Scores learnt from random rows and features. All that looks at labels happens inside a fold."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.utils.parallel import Parallel, delayed

from driftsplit._models.encoding import RowEncoder
from driftsplit._models.learners import Forest, Network, grow_trees
from driftsplit._models.outputs import Outputs
from driftsplit._tables.batch import Batch
from driftsplit.gaussian_split.embedding import Embedding
from driftsplit.gaussian_split.survey import Survey

# Unlike learners fail in unlike ways, and the deployed model may be of either kind.
# Networks stay under a quarter of the vote: alone, they would alarm on any extrapolation.
KINDS = ("forest", "network", "extra trees", "forest", "extra trees")
FOLDS = 3
# Trees also draw their features anew at every node.
_FEATURE_SHARE = 0.95
_TREES = 7
_ROWS_PER_LEARNER = 8000
_NETWORK_STEPS = 150


@dataclass
class Learner:
    """A small model, and the inputs that it stands on."""

    inputs: np.ndarray
    model: Forest | Network


@dataclass
class Fold:
    """An embedding, and one learner for each score."""

    embedding: Embedding
    learners: list[Learner]

    def __post_init__(self) -> None:
        found = [(one.model, one.inputs) for one in self.learners if isinstance(one.model, Forest)]
        self._all_trees = Forest.join([model for model, _ in found], [own for _, own in found])

    def probabilities(self, cells: np.ndarray) -> np.ndarray:
        """Of shape (n_scores, n_rows, n_classes)."""
        inputs, found = self.embedding(cells), []
        leaves, n_nodes = self._all_trees.leaves(inputs), 0
        for learner in self.learners:
            model = learner.model
            if isinstance(model, Forest):
                own, leaves = leaves[: len(model.roots)], leaves[len(model.roots) :]
                found.append(model.mean_value(own - n_nodes))
                n_nodes += len(model.feature)
            else:
                found.append(model.predict(inputs[:, learner.inputs]))
        return np.array(found)


@dataclass
class Scores:
    """Each row is scored by the learners of one fold.

    A reference row's fold has never seen it or its twins. A batch is dealt out to the folds, so
    that with no drift the two have scores of the same distribution.
    """

    kinds: list[str]
    folds: list[Fold]

    @classmethod
    def fit(
        cls,
        encoder: RowEncoder,
        cells: np.ndarray,
        y: np.ndarray,
        n_classes: int,
        groups: np.ndarray,
        fold_of_row: np.ndarray,
        n_scores: int,
        seed: int,
        n_jobs: int | None,
    ) -> tuple[Scores, Survey]:
        """The scores, and a survey with the folds' mean importance. Rows are in random order."""
        kinds = [KINDS[i % len(KINDS)] for i in range(n_scores)]

        def fit_fold(fold: int) -> tuple[Fold, Survey]:
            rows = np.flatnonzero(fold_of_row != fold)
            lesson = cells[rows], y[rows], groups[rows]
            return _fit_fold(encoder, *lesson, n_classes, kinds, seed + fold)

        jobs = map(delayed(fit_fold), range(FOLDS))
        folds, surveys = zip(*Parallel(n_jobs, prefer="threads")(jobs), strict=True)
        importance = np.mean([survey.importance for survey in surveys], axis=0)
        return cls(kinds, list(folds)), Survey(surveys[0].embedding, surveys[0].forest, importance)

    def probabilities(self, cells: np.ndarray, fold_of_row: np.ndarray | None = None) -> np.ndarray:
        """Of shape (n_scores, n_classes, n_rows)."""
        if fold_of_row is None:
            fold_of_row = np.random.default_rng(0).permutation(len(cells)) % len(self.folds)
        parts = [fold.probabilities(cells[fold_of_row == i]) for i, fold in enumerate(self.folds)]
        places = np.argsort(np.argsort(fold_of_row, kind="stable"))
        return np.ascontiguousarray(np.concatenate(parts, axis=1)[:, places].transpose(0, 2, 1))


def mean_answers(probabilities: np.ndarray) -> Outputs:
    """What the scores say together, as a model would say it."""
    chances = probabilities.mean(axis=0, dtype=float).T + 0.001 / probabilities.shape[1]
    chances /= chances.sum(axis=1, keepdims=True)
    return Outputs(chances.argmax(axis=1), chances)


@dataclass
class ScoresSource:
    """The scores, standing in for a model that the user did not give."""

    encoder: RowEncoder
    scores: Scores

    def outputs(self, batch: Batch) -> Outputs:
        """Their answers for new rows."""
        return mean_answers(self.scores.probabilities(self.encoder.cells(batch)))


def _fit_fold(
    encoder: RowEncoder,
    cells: np.ndarray,
    y: np.ndarray,
    groups: np.ndarray,
    n_classes: int,
    kinds: list[str],
    seed: int,
) -> tuple[Fold, Survey]:
    rng = np.random.default_rng(seed)
    indicators = y[:, None] == np.arange(n_classes == 2, n_classes)
    embedding, inputs = Embedding.learn(encoder, cells, indicators.astype(np.float32), groups)
    survey = Survey.run(embedding, inputs, y, n_classes, seed)
    useful, sources = np.flatnonzero(survey.importance), embedding.sources
    learners = []
    for kind in kinds:
        columns = rng.permutation(useful)[: round(_FEATURE_SHARE * len(useful))]
        offered = np.flatnonzero(np.isin(sources, columns))
        rows = rng.permutation(len(y))[:_ROWS_PER_LEARNER]
        model = _learn(kind, inputs[np.ix_(rows, offered)], y[rows], n_classes, rng)
        learners.append(Learner(offered, model))
    return Fold(embedding, learners), survey


def _learn(
    kind: str, X: np.ndarray, y: np.ndarray, n_classes: int, rng: np.random.Generator
) -> Forest | Network:
    width = X.shape[1]
    if kind == "network" and np.ptp(y):
        batch_size = min(200, math.ceil(len(y) / 4))
        network = MLPClassifier(
            hidden_layer_sizes=(64,),
            alpha=0.01,
            batch_size=batch_size,
            learning_rate_init=0.01,
            max_iter=min(15, max(5, _NETWORK_STEPS * batch_size // len(y))),
            random_state=rng.integers(2**30),
        )
        return Network.train(network, X, y, n_classes)
    is_extra = kind != "forest"
    n_tried = min(math.ceil(width / 2), 32) if is_extra else math.isqrt(width)
    # Each leaf holds a chance for every class, so many classes get larger leaves.
    leaf_rows = max(2, n_classes // 20)
    return Forest.of(grow_trees(X, y, _TREES, n_tried, leaf_rows, rng, extra=is_extra), n_classes)
