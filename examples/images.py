"""Watch images through PCA, or with `python images.py vae` an autoencoder (torch extra)."""

import sys

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split

from driftsplit import GaussianSplitDetector, TransformedDetector, VariationalAutoencoder

digits = load_digits()
reference, batch, y, _ = train_test_split(digits.images, digits.target, random_state=0)

reducer = VariationalAutoencoder(8, n_epochs=100) if sys.argv[1:] == ["vae"] else PCA(32)
detector = TransformedDetector(reducer, GaussianSplitDetector(random_state=0), random_state=0)
detector.fit(reference, y)

batches = {
    "clean": batch,
    "faint noise": batch + np.random.default_rng(0).normal(0, 0.3, batch.shape),
    "off centre": np.roll(batch, 1, axis=2),
}
for name, images in batches.items():
    result = detector.detect(images)
    print(f"{name}: {'DRIFT' if result.drift else 'no drift'}. {result.reason}")
