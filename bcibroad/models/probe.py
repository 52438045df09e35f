"""A model file's self-test: a window of noise, and the outputs that loading must reproduce."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from bcibroad.data.alignment import compute_matrix_power
from bcibroad.models.base import BaseModel
from bcibroad.models.schema.classifiers import is_refitted
from bcibroad.models.schema.decoder import compute_probe_outputs
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

TOLERANCE = 1e-4
#: Another release of scikit-learn may stop its solver at a slightly different point.
REFITTED_TOLERANCE = 0.05


def make_probe(model: BaseModel) -> dict[str, Any]:
    """Return the fields ``probe`` and ``probe_outputs`` of a model file."""
    noise = np.random.default_rng(0).standard_normal((1, len(model.ch_names), model.n_times))
    probe = (compute_matrix_power(model.decoder.reference_, 0.5) @ noise).astype(np.float32)
    return {"probe": probe, "probe_outputs": compute_probe_outputs(model.decoder, probe)}


def verify_probe(model: BaseModel, probe: Array, expected: Mapping[str, Array]) -> None:
    """Raise ValueError unless the model's decoder gives the `expected` outputs for `probe`."""
    decoder = model.decoder
    if probe.shape[:2] != (1, len(model.ch_names)) or probe.shape[2] < model.n_times:
        raise ValueError("its probe does not match its channels and window")
    actual = compute_probe_outputs(decoder, probe)
    with suppress(InputError):  # A decoder with its own window may need a longer probe.
        decoder.predict(probe)
    tolerance = REFITTED_TOLERANCE if is_refitted(decoder.learner_) else TOLERANCE
    if not (
        actual["probabilities"].shape == (1, *decoder.classes_.shape)
        and np.allclose(actual["features"], expected["features"], rtol=TOLERANCE, atol=TOLERANCE)
        and np.allclose(actual["probabilities"], expected["probabilities"], atol=tolerance)
    ):
        raise ValueError("it does not predict as it did when it was saved")
