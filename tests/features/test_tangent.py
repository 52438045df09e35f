import numpy as np
import pytest
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from bcibroad import make_decoder
from tests.synthetic import make_arrays


@pytest.mark.parametrize("shape", [(8, 128), (30, 10), (1, 50)])
def test_covariances_are_shrunk_as_scikit_learn_does(shape):
    X, _ = make_arrays(6, *shape)
    expected = Covariances("oas").fit_transform(X)
    np.testing.assert_allclose(
        make_decoder("ts+lr").features.precompute_features(X), expected, rtol=1e-9
    )


@pytest.mark.parametrize("artifact_gain", [1, 300])
def test_ts_lr_scores_as_pyriemanns_pipeline_does(artifact_gain):
    (X, y), (X_test, _) = make_arrays(effect=0.2), make_arrays(effect=0.2, seed=1)
    X[0, 0] *= artifact_gain
    reference = make_pipeline(Covariances("oas"), TangentSpace(), LogisticRegression()).fit(X, y)
    decoder = make_decoder("ts+lr").fit(X, y)
    assert (
        np.corrcoef(reference.decision_function(X_test), decoder.decision_function(X_test))[0, 1]
        > 0.9999
    )
    assert np.mean(reference.predict(X_test) == decoder.predict(X_test)) > 0.98
