"""The baseline detectors, one method a file."""
