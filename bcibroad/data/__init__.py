"""Recordings, trials, preprocessing, alignment, signal quality and the simulator."""
