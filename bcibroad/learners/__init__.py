"""Random node maps, losses, solvers and estimators. They are independent of EEG."""
