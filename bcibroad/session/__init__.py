"""The guided session in the browser: signal check, calibration, practice and a game."""
