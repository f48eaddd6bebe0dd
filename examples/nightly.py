"""Check a batch and log the result: python nightly.py model.skops batch.csv

The exit status is 3 on harmful drift, so that a scheduler can tell it from a crash.
"""

import json
import sys

import pandas as pd

import driftsplit

# load runs no code from the file, so it must be told of classes from outside scikit-learn.
LIGHTGBM = ["collections.OrderedDict", "lightgbm.basic.Booster", "lightgbm.sklearn.LGBMClassifier"]

model_path, batch_path = sys.argv[1:]
saved, batch = driftsplit.load(model_path, trusted=LIGHTGBM), pd.read_csv(batch_path)
result = saved["detector"].detect(batch)

# Unlike the detector, the model needs the very columns and types that it was trained on.
rows = batch[list(saved["detector"].feature_names_in_)].copy()
for name, levels in saved["levels"].items():
    rows[name] = pd.Categorical(rows[name].where(rows[name].isin(levels)), levels)
predicted = pd.Series(saved["model"].predict(rows)).value_counts().to_dict()
print(json.dumps({**result.to_dict(), "predicted": predicted}))
sys.exit(3 if result.drift else 0)
