"""Train a model and save it with its detector.

python train.py labelled.csv model.skops [lightgbm]
"""

import sys

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import driftsplit

data_path, model_path, *kind = sys.argv[1:]
X = pd.read_csv(data_path)
y = X.pop("target")
X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))
X_train, X_reference, y_train, y_reference = train_test_split(X, y, test_size=0.4, random_state=0)

if kind == ["lightgbm"]:
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(random_state=0, verbose=-1)
else:
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    text = make_column_selector(dtype_include="category")
    columns = make_column_transformer((levels, text), remainder="passthrough")
    model = make_pipeline(columns, HistGradientBoostingClassifier(random_state=0))
model.fit(X_train, y_train)

detector = driftsplit.GaussianSplitDetector(estimator=model, random_state=0)
detector.fit(X_reference, y_reference)
levels_of = {name: X[name].cat.categories.tolist() for name in X.select_dtypes("category")}
driftsplit.save({"model": model, "detector": detector, "levels": levels_of}, model_path)
