"""Trained models: training, prediction on files, and the model file."""
