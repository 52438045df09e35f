import numpy as np
import pytest


@pytest.fixture
def regression_data():
    """A smooth function of three inputs, with heavy-tailed noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((120, 3))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + 0.1 * rng.standard_t(3, 120)


@pytest.fixture
def classification_data(regression_data):
    """Three classes with string labels."""
    X, y = regression_data
    return X, np.array(["left", "right", "feet"])[np.digitize(y, [-0.4, 0.4])]
