"""The Gaussian Split Detector: boundaries, mixtures, two kinds of split, and the vote."""
