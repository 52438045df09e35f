"""Splitters, leakage checks, tuning and probability calibration."""
