"""A new topic among support tickets, seen through a pretrained embedder.

It needs `pip install sentence-transformers`, and downloads the model on its first run.
"""

import numpy as np
import pandas as pd
from sentence_transformers import SentenceTransformer

import driftsplit

embedder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
rng = np.random.default_rng(0)

OPENINGS = ["Hello,", "Good morning.", "Urgent:", "Sorry to write again, but", "Please help,"]
USUAL = [
    "my parcel has not arrived",
    "I was charged twice",
    "the size is wrong and I want to return it",
    "I cannot reset my password",
    "the discount code does not work",
    "the box was damaged",
]
NEW = ["the battery swelled up and began to smoke", "the charger gave off sparks"]
CLOSINGS = [
    "Order {}.",
    "It has been {} hours.",
    "My customer number is {}.",
    "Call me on line {}.",
]


def tickets(n_rows, new_share=0.0):
    """Made-up tickets, with each text's embedding in one column."""
    texts = []
    for is_new in rng.random(n_rows) < new_share:
        closing = rng.choice(CLOSINGS).format(rng.integers(2, 900))
        texts.append(f"{rng.choice(OPENINGS)} {rng.choice(NEW if is_new else USUAL)}. {closing}")
    channel = rng.choice(["mail", "chat"], n_rows)
    return pd.DataFrame({"channel": channel, "text": list(embedder.encode(texts))})


detector = driftsplit.TabularDetector().fit(tickets(1500))
for name, batch in (("Usual tickets", tickets(600)), ("A tenth are new", tickets(600, 0.1))):
    result = detector.detect(batch)
    print(f"{name}: {'DRIFT' if result.drift else 'no drift'}.", *result.drifted_features)
