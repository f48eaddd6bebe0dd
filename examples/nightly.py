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
batch = batch.astype(dict.fromkeys(batch.select_dtypes(exclude=["number", "bool"]), "category"))
result = saved["detector"].detect(batch)
predicted = pd.Series(saved["model"].predict(batch)).value_counts().to_dict()
print(json.dumps({**result.to_dict(), "predicted": predicted}))
sys.exit(3 if result.drift else 0)
