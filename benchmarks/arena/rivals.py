"""Two published ways to estimate a model's accuracy without labels, as detectors."""

from types import SimpleNamespace

import numpy as np
from sklearn.isotonic import IsotonicRegression

TOLERANCE = 0.03


class ConfidenceRival:
    """Alarms when the estimated loss passes the tolerance that our own detector uses."""

    def __init__(self, model):
        self.model = model

    def confidence(self, X):
        return self.model.predict_proba(X).max(axis=1)

    def fit(self, X, y):
        is_right = self.model.predict(X) == y
        self.accuracy = is_right.mean()
        self.chance_right = self.learn(self.confidence(X), is_right)
        return self

    def detect(self, X):
        loss = self.accuracy - self.chance_right(self.confidence(X)).mean()
        return SimpleNamespace(drift=loss >= TOLERANCE, estimated_loss=loss)


class ATC(ConfidenceRival):
    """Garg et al. 2022: count the rows above the confidence that matches the known accuracy."""

    def learn(self, confidence, is_right):
        threshold = np.quantile(confidence, 1 - is_right.mean())
        return lambda values: values >= threshold


class CalibratedConfidence(ConfidenceRival):
    """The idea of NannyML's CBPE: the mean of the calibrated confidence."""

    def learn(self, confidence, is_right):
        return IsotonicRegression(out_of_bounds="clip").fit(confidence, is_right).predict
