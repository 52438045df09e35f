"""Honest scores: splits, protocols, the runner, results and statistics."""
