"""What every metric offers."""

from __future__ import annotations

import numpy as np

from driftsplit._models.outputs import Outcomes, Outputs


class Metric:
    """A score with scikit-learn's sign, on labels or on beliefs about them.

    Attributes
    ----------
    name : str
    needs : {"prediction", "scores", "proba"}
        The part of a model's answers that it reads. "scores" are chances or decision values.
    is_error : bool
        Whether it is a negated error, whose fall is measured as a share of the reference's.
    bounds : (float, float)
    """

    name: str
    needs = "prediction"
    is_error = False
    is_accuracy = False
    bounds = (0.0, 1.0)

    def __call__(
        self, outputs: Outputs, outcomes: Outcomes, weight: np.ndarray | None = None
    ) -> float:
        """The score, or NaN where it is not defined."""
        return self.linearise(outputs, outcomes, weight, outcomes.values[:, :0])[0]

    def linearise(
        self, outputs: Outputs, outcomes: Outcomes, weight: np.ndarray | None, values: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The score, and the influence on it of each row if that had each of these `values`.

        A share e more of such rows would move the score by e times the influence. Intervals,
        audits and searches for segments all rest on this.
        """
        raise NotImplementedError

    def check(self, outputs: Outputs) -> None:
        """Refuse a model that does not give what the metric reads."""
        if self.needs == "proba" and outputs.proba is None:
            raise ValueError(
                f"{self.name} needs class chances: a model with predict_proba, or "
                "LoggedPredictions(proba=)."
            )
        if self.needs == "scores" and outputs.scores is None:
            raise ValueError(
                f"{self.name} needs scores: a model with predict_proba or decision_function, or "
                "LoggedPredictions(proba=)."
            )

    def unit(self, reference_score: float) -> float:
        """What a fall of the score is divided by, to be compared with `min_effect`."""
        return -reference_score if self.is_error and reference_score < 0 else 1.0


def positive_class(name: str, classes: np.ndarray) -> int:
    """The position of the class 1, as in scikit-learn, or else of the greater class."""
    if len(classes) != 2:
        raise ValueError(
            f"{name} is for two classes, and there are {len(classes)}. Use a metric such as "
            "f1_macro or roc_auc_ovr."
        )
    return 0 if classes.tolist()[0] == 1 else 1


def ratio(top: np.ndarray | float, bottom: np.ndarray) -> np.ndarray:
    """A quotient that is 0 where there is nothing to divide by, as in scikit-learn."""
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), 0.0)
