"""Train a model and save it with its detector: python train.py labelled.csv model.skops"""

import sys

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import driftsplit

data_path, model_path = sys.argv[1:]
X = pd.read_csv(data_path)
y = X.pop("target")
X_train, X_reference, y_train, y_reference = train_test_split(X, y, test_size=0.4, random_state=0)

levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
text = make_column_selector(dtype_exclude="number")
columns = make_column_transformer((levels, text), remainder="passthrough")
model = make_pipeline(columns, HistGradientBoostingClassifier(random_state=0)).fit(X_train, y_train)

detector = driftsplit.GaussianSplitDetector(estimator=model, random_state=0)
driftsplit.save({"model": model, "detector": detector.fit(X_reference, y_reference)}, model_path)
