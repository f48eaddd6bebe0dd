"""A model's answers, the metrics that score them, and our own small learners."""
