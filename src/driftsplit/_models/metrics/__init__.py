"""One kind of metric for labels and for beliefs about them, from any scikit-learn scorer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

import numpy as np
from sklearn.metrics import check_scoring, get_scorer

from driftsplit._models.metrics.base import Metric
from driftsplit._models.metrics.confusion import CONFUSION_METRICS, ConfusionMetric
from driftsplit._models.metrics.losses import CHANCE_LOSSES, QUANTITY_LOSSES, MeanLoss, RSquared
from driftsplit._models.metrics.ranking import AveragePrecision, RocAuc
from driftsplit._models.metrics.scorers import ScorerMetric, is_for_classes

Scorer: TypeAlias = str | Callable[..., float]
Scoring: TypeAlias = Scorer | Iterable[Scorer] | Mapping[str, Scorer] | None

__all__ = ["Metric", "Scorer", "Scoring", "build_metric", "name_scorers", "wants_classes"]


def name_scorers(scoring: Scoring) -> dict[str, Scorer]:
    """Each metric under its name. None gives none."""
    if scoring is None:
        return {}
    if isinstance(scoring, Mapping):
        named = dict(scoring)
    else:
        scorers = [scoring] if isinstance(scoring, str) or callable(scoring) else list(scoring)
        named = {}
        for scorer in scorers:
            function = getattr(scorer, "_score_func", scorer)
            name = scorer if isinstance(scorer, str) else getattr(function, "__name__", "score")
            if name in named:
                raise ValueError(f"scoring has two metrics called {name!r}. Name them in a dict.")
            named[name] = scorer
    if not named:
        raise ValueError("scoring is empty.")
    for scorer in named.values():
        check_scoring(scoring=scorer)  # Refuses an unknown name, and a metric that is not a scorer.
    return named


def wants_classes(scorers: Mapping[str, Scorer]) -> bool | None:
    """Whether the metrics are for classes or for a quantity, if they say."""
    kinds = {is_for_classes(get_scorer(scorer)) for scorer in scorers.values()} - {None}
    return kinds.pop() if len(kinds) == 1 else None


def build_metric(name: str, scorer: Scorer, classes: np.ndarray | None) -> Metric:
    """Our own quick form of a usual metric, and otherwise the scorer itself."""
    if classes is not None and scorer in CONFUSION_METRICS:
        return ConfusionMetric(name, str(scorer), classes)
    if classes is not None and scorer in ("roc_auc", "average_precision"):
        return (RocAuc if scorer == "roc_auc" else AveragePrecision)(name, classes)
    if scorer in (QUANTITY_LOSSES if classes is None else CHANCE_LOSSES):
        return MeanLoss(name, str(scorer))
    if classes is None and scorer == "r2":
        return RSquared(name)
    found = get_scorer(scorer)
    if classes is None and is_for_classes(found):
        raise ValueError(f"{name} is a metric for classes, and y is a quantity.")
    if classes is not None and classes.dtype.kind in "UO" and is_for_classes(found) is False:
        raise ValueError(f"{name} is a metric for a quantity, and y has classes.")
    return ScorerMetric(name, found, classes)
