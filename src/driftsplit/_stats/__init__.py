"""Tests and calibration that several detectors share."""
