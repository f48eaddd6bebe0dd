"""From a metric under beliefs to a loss against the reference."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from driftsplit._models.metrics import Metric
from driftsplit._models.outputs import Outcomes, Outputs
from driftsplit._stats.means import design_effect

# Beliefs that know less than the model see only part of its loss. They are stretched to make up
# for that, but only so far, since their noise is stretched too.
_LARGEST_STRETCH = 1.5
# On the scale of `min_effect`. It keeps a ratio of two skills steady when both are near none.
_LEAST_SKILL = 0.05


@dataclass
class Yardstick:
    """One metric on the reference. The beliefs' own bias cancels against it.

    Attributes
    ----------
    score : float
        By the labels.
    selected, alone : float
        By the beliefs that know the model's answers, and by those that do not.
    deviation : float
        The standard error of the first of those, times the root of the number of rows.
    gain : float
        How much more a better model has to lose, if the answers only stand in for one.
    """

    score: float
    selected: float
    alone: float
    stretch: float
    deviation: float
    gain: float = 1.0

    @classmethod
    def measure(
        cls,
        metric: Metric,
        outputs: Outputs,
        truth: np.ndarray,
        selected: Outcomes,
        alone: Outcomes,
        weight: np.ndarray | None,
        groups: np.ndarray | None,
        aim: float | None = None,
    ) -> Yardstick:
        """From the reference's rows. `aim` is the score of a model that `outputs` stand in for."""
        score = metric(outputs, Outcomes.known(truth), weight)
        believed, influence = metric.linearise(outputs, selected, weight, selected.values)
        expected = (influence * selected.chances).sum(axis=1)
        if weight is not None:
            expected *= weight / weight.mean()
        deviation = expected.std() * np.sqrt(design_effect(expected, groups))
        if alone is selected:
            return cls(score, believed, believed, 1.0, float(deviation))
        without_model = metric(outputs, alone, weight)
        blind = Outcomes(
            alone.values, np.broadcast_to(alone.chances.mean(axis=0), alone.chances.shape)
        )
        by_chance = metric(outputs, blind, weight)
        stretch = (score - by_chance) / max(without_model - by_chance, 1e-9)
        stretch = float(np.clip(np.nan_to_num(stretch), 1, _LARGEST_STRETCH))
        gain = 1.0
        if aim is not None:
            skill = max(score - by_chance, 0) + _LEAST_SKILL * metric.unit(score)
            gain = float(np.clip(np.nan_to_num(1 + (aim - score) / skill), 1, _LARGEST_STRETCH))
        return cls(score, believed, without_model, stretch, float(deviation) * gain, gain)

    def loss(self, believed: float, *, knows_model: bool, is_repaired: bool) -> float:
        """How far the score has fallen, if a batch's is this under the beliefs."""
        if np.isnan(believed):
            return 0.0
        loss = ((self.selected if knows_model else self.alone) - believed) * self.gain
        return loss * self.stretch if is_repaired else loss
