"""Detectors around other detectors, and the steps of a pipeline."""
