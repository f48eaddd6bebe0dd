"""What a model says of some rows, what became of them, and the target that both refer to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from driftsplit._models.encoding import Scale
from driftsplit._tables.labels import MOST_CLASSES, Labels
from driftsplit._typing import ColumnLike
from driftsplit.summary import part_of

# In deviations beyond the usual range. One such label would outweigh all other errors.
_WILD_REACH = 50.0


@dataclass(frozen=True)
class Outputs:
    """A model's answers.

    Attributes
    ----------
    prediction : ndarray of shape (n_rows,)
        A quantity; or a position among the classes, one past the end for any other class.
    proba, decision : ndarray of shape (n_rows, n_classes) or None
        The class chances; or, of a model that has none, its decision values.
    """

    prediction: np.ndarray
    proba: np.ndarray | None = None
    decision: np.ndarray | None = None

    @classmethod
    def of(cls, rows: np.ndarray) -> Outputs:
        """From the fields of `named_rows`."""
        return cls(rows["prediction"], part_of(rows, "proba"), part_of(rows, "decision"))

    @classmethod
    def join(cls, parts: list[Outputs]) -> Outputs:
        """End to end."""
        fields = [part.fields() for part in parts]
        return cls(**{name: np.concatenate([one[name] for one in fields]) for name in fields[0]})

    def __len__(self) -> int:
        return len(self.prediction)

    def fields(self) -> dict[str, np.ndarray]:
        """The parts that there are, by name."""
        return {name: part for name, part in vars(self).items() if part is not None}

    def take(self, rows: np.ndarray | slice) -> Outputs:
        """The rows at these positions."""
        return Outputs(**{name: part[rows] for name, part in self.fields().items()})

    @property
    def scores(self) -> np.ndarray | None:
        """Whichever of `proba` and `decision` there is."""
        return self.decision if self.proba is None else self.proba


@dataclass(frozen=True)
class Outcomes:
    """Each row's label, or a belief about it: a few values that it may have, with their chances.

    Attributes
    ----------
    values, chances : ndarray of shape (n_rows, n_values)
        Values are quantities, or positions among the classes.
    """

    values: np.ndarray
    chances: np.ndarray

    @classmethod
    def known(cls, truth: np.ndarray) -> Outcomes:
        """Labels, each of which is certain."""
        return cls(truth[:, None], np.broadcast_to(1.0, (len(truth), 1)))

    @classmethod
    def of_classes(cls, chances: np.ndarray) -> Outcomes:
        """From chances of shape (n_rows, n_classes)."""
        return cls(np.broadcast_to(np.arange(chances.shape[1]), chances.shape), chances)

    def take(self, rows: np.ndarray | slice) -> Outcomes:
        """The rows at these positions."""
        return Outcomes(self.values[rows], self.chances[rows])

    def chance_of(self, truth: np.ndarray) -> np.ndarray:
        """Each row's chance of this value."""
        return (self.chances * (self.values == truth[:, None])).sum(axis=1)

    def mass(self, weight: np.ndarray | None) -> np.ndarray:
        """The weight of each value of each row, adding up to one in all."""
        if weight is None:
            return self.chances / len(self.chances)
        if not weight.any():
            raise ValueError("sample_weight is zero in every row that counts.")
        return self.chances * (weight / weight.sum())[:, None]


@dataclass
class Target:
    """The classes; or, for a quantity, its centre and unit and the range of sane values."""

    classes: np.ndarray | None
    centre: float = 0.0
    unit: float = 1.0
    sane: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def of_quantity(cls, values: np.ndarray) -> Target:
        """From the reference's labels."""
        scale = Scale.learn(values[:, None])
        reach = np.array([scale.low[0] - _WILD_REACH, scale.high[0] + _WILD_REACH])
        low, high = (scale.centre[0] + scale.deviation[0] * reach).tolist()
        tame = values[(low <= values) & (values <= high)]
        return cls(None, float(tame.mean()), float(tame.std() or 1.0), (low, high))

    def truth(self, y: ColumnLike | None, *, allow_gaps: bool = False) -> np.ndarray:
        """Labels as floats: quantities or positions among the classes, and NaN for a gap."""
        labels = Labels(y, allow_gaps=allow_gaps)
        if self.classes is None:
            return labels.numbers().copy()
        return np.where(labels.is_known, labels.positions(self.classes), np.nan)

    def labels(self, truth: np.ndarray) -> np.ndarray:
        """The way back from `truth`, in a type that any model takes."""
        return truth if self.classes is None else self.classes[truth.astype(int)]

    def is_wild(self, truth: np.ndarray) -> np.ndarray:
        """Which quantities lie so far out that they must be mistakes."""
        return (truth < self.sane[0]) | (truth > self.sane[1])

    def require_classes(self) -> np.ndarray:
        """The classes, for a method that cannot work with a quantity."""
        if self.classes is None or len(self.classes) > MOST_CLASSES:
            raise ValueError(
                f"y is continuous or has over {MOST_CLASSES} values, and this detector needs "
                "classes. For regression, use PerformanceDetector or StudentTeacherDetector."
            )
        return self.classes

    def columns(self, values: np.ndarray) -> np.ndarray:
        """Labels or predictions for our own learners: indicators, or the standardised quantity.

        Two classes make one column, since the first indicator only mirrors the second.
        """
        if self.classes is None:
            return ((values[:, None] - self.centre) / self.unit).clip(-1e30, 1e30)
        return self._without_mirror(values[:, None] == np.arange(len(self.classes)))

    def answer_columns(self, outputs: Outputs) -> np.ndarray:
        """The model's scores, or else its predictions, laid out as `columns` are."""
        if outputs.scores is None:
            return self.columns(outputs.prediction).astype(np.float32)
        return self._without_mirror(outputs.scores)

    def outputs_of(self, columns: np.ndarray) -> Outputs:
        """What one of our own learners says, from its `columns`."""
        columns = columns.astype(float)
        if self.classes is None:
            return Outputs(self.centre + self.unit * columns[:, 0])
        if len(self.classes) == 2:
            columns = np.column_stack([1 - columns[:, 0], columns[:, 0]])
        chances = columns.clip(min=0) + 1e-15
        chances /= chances.sum(axis=1, keepdims=True)
        return Outputs(chances.argmax(axis=1), chances)

    @staticmethod
    def _without_mirror(columns: np.ndarray) -> np.ndarray:
        kept = columns[:, 1:] if columns.shape[1] == 2 else columns
        return kept.astype(np.float32)
