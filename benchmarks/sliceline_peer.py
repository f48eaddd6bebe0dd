"""sliceline's first slice of each batch in a folder. Run in its own environment, it prints JSON."""

import json
import sys
import time

import pandas as pd
from sliceline import Slicefinder

found = []
for i in range(int(sys.argv[2])):
    X = pd.read_parquet(f"{sys.argv[1]}/{i}.parquet")
    errors = X.pop("error").to_numpy(float)
    start = time.perf_counter()
    for name in X.select_dtypes("number"):
        if X[name].nunique() > 10:
            X[name] = pd.qcut(X[name], 10, labels=False, duplicates="drop")
    codes = X.apply(lambda column: pd.factorize(column)[0] + 1).to_numpy()
    finder = Slicefinder(alpha=0.95, k=1, max_l=2, min_sup=100, verbose=False).fit(codes, errors)
    rows = finder.transform(codes)[:, 0].tolist() if len(finder.top_slices_) else []
    found.append((rows, time.perf_counter() - start))
print(json.dumps(found))
