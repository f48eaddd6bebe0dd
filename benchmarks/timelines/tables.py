"""A model, a labelled reference and later windows, cut from a table in its own order."""

import warnings
import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer

from benchmarks.common import table_model

CLASSIFICATION = ["electricity", "noaa_weather", "bank_marketing", "occupancy", "airlines_h2o",
                  "hotel_bookings", "diabetes_readmission", "insects_gradual_balanced",
                  "rialto"]  # fmt: skip
REGRESSION = ["gas_turbine_nox", "bike_counts", "beijing_pm25", "king_county_houses",
              "california_housing"]  # fmt: skip
NOT_FEATURES = ["target", "time", "domain", "date", "Date", "duration", "Year", "batch"]
MAE = "neg_mean_absolute_error"
MOST_ROWS, MOST_TRAINING_ROWS = 40_000, 5000
# ROC AUC and F1 are not judged on a window with fewer rows of a class.
RAREST_CLASS = 20


@dataclass
class Timeline:
    """`reference` and each of `windows` is a frame with its labels."""

    name: str
    model: object
    reference: tuple
    windows: list
    scorings: list

    @property
    def is_regression(self):
        return self.scorings == [MAE]

    @property
    def losses(self):
        """The largest harmless loss, the detector's `min_effect`, and the least harmful loss."""
        return (0.05, 0.15, 0.25) if self.is_regression else (0.01, 0.03, 0.05)

    def scores(self, X, y, rarest_class=RAREST_CLASS):
        """The true scores, as far as these rows have enough of each class."""
        names = self.scorings
        if len(names) > 1 and np.bincount(y, minlength=2).min() < rarest_class:
            names = names[:1]
        return {name: get_scorer(name)(self.model, X, y) for name in names}


def timeline(folder, name, seed, shuffled=False):
    """The first rows train the model, as many again are the reference, and the rest are windows."""
    frame = pd.read_parquet(folder / f"{name}.parquet")
    if shuffled:
        frame = frame.sample(frac=1, random_state=seed)
    kept = np.sort(np.random.default_rng(seed).permutation(len(frame))[:MOST_ROWS])
    frame = frame.iloc[kept].reset_index(drop=True)
    X = frame.drop(columns=NOT_FEATURES, errors="ignore")
    if name in REGRESSION:
        y, scorings = frame["target"].to_numpy(float), [MAE]
    else:
        y = pd.factorize(frame["target"], sort=True)[0]
        scorings = ["accuracy", "roc_auc", "f1"] if y.max() == 1 else ["accuracy"]
    n = min(MOST_TRAINING_ROWS, len(y) // 5)
    size = 1000 if len(y) >= 15_000 else 500
    model = table_model(X, (zlib.crc32(name.encode()) + seed) % 3, name in REGRESSION)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X[:n], y[:n])
    starts = range(2 * n, len(y) - size + 1, size)
    windows = [(X[start : start + size], y[start : start + size]) for start in starts]
    return Timeline(name, model, (X[n : 2 * n], y[n : 2 * n]), windows, scorings)
