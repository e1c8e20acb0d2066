"""Verdicts, intervals, slices, calibrator selection, thresholds and comparisons."""
