"""Readers of recordings, epochs and tables."""
