"""The stored kind of a fitted `Decoder`."""

from dataclasses import asdict
from typing import Any

import numpy as np

from bcibroad.data.preprocessing import Preprocessing
from bcibroad.decoding.decoder import Decoder
from bcibroad.decoding.pretrained import PretrainedClassifier, PretrainedFeatures
from bcibroad.features.base import LabeledArray
from bcibroad.model_selection.scoring import fit_learner
from bcibroad.models.archive import Record
from bcibroad.models.schema.base import Kind
from bcibroad.models.schema.classifiers import prepare_refit
from bcibroad.utils.arrays import Array

_TRAINING_NAMES = ("training_features", "training_labels", "training_weights")


class DecoderKind(Kind):
    """A decoder, with the training features that its learner was fitted on."""

    def store(self, instance: Any) -> Record:
        record = super().store(instance)
        record.state.update(zip(_TRAINING_NAMES, instance.training_, strict=True))
        record.state["preprocessing"] = asdict(instance.preprocessing_)
        return record

    def restore(self, record: Record) -> Decoder:
        decoder, state = super().restore(record), record.state
        decoder.training_ = training = LabeledArray(*(state[name] for name in _TRAINING_NAMES))
        if "preprocessing" in state:
            decoder.preprocessing_ = Preprocessing(**state["preprocessing"])
        else:  # Version 1 stored only the rate and the channels of the training trials.
            layout = state["sfreq"], state["ch_names"]
            decoder.preprocessing_ = Preprocessing(decoder.band, decoder.window, *layout)
        present = set(training.y_encoded.tolist())
        if not (
            present <= set(range(len(decoder.classes_)))
            and (decoder.pretrained or len(present) == len(decoder.classes_))
            and training.X.shape[:-1] == training.y_encoded.shape
            and np.isfinite(training.X).all()
            and (training.weights is None or training.weights.shape == training.y_encoded.shape)
            and decoder.amplitude_ > 0
            and decoder.reference_.shape == (decoder.n_features_in_,) * 2
            and np.isfinite(decoder.reference_).all()
        ):
            raise ValueError("the decoder's state is inconsistent")
        if prepare_refit(decoder.learner_):
            fit_learner(decoder.learner_, training)
        elif decoder.pretrained and prepare_refit(decoder.learner_.base):
            decoder.learner_.fit_base(training)
        return decoder


def compute_probe_outputs(decoder: Decoder, probe: Array) -> dict[str, Array]:
    """Return the features and probabilities of `probe`, which a loaded decoder must reproduce."""
    features = decoder.transform_unchecked(probe.astype(float))
    return {"features": features, "probabilities": decoder.compute_probabilities(features)}


KINDS = (
    DecoderKind(
        "decoder",
        Decoder,
        settings=(
            *("features", "learner", "grid", "band", "window", "sfreq", "unit"),
            *("ch_names", "pretrained", "random_state"),
        ),
        state=(
            *("classes", "features", "learner", "best_params", "temperature", "left_out"),
            *("tmin", "n_features_in", "n_times", "positions", "score_bias"),
            *("amplitude", "reference", "whitener"),
        ),
        defaults={
            "left_out": {},
            "n_times": None,
            "positions": None,
            "ch_names": None,
            "pretrained": False,
            "score_bias": 0.0,
        },
    ),
    Kind(
        "pretrained-features",
        PretrainedFeatures,
        settings=("base",),
        state=(
            *("filters", "patterns", "taper", "band_weights", "band_whiteners"),
            *("mean", "coef", "scales", "gains"),
        ),
    ),
    Kind(
        "pretrained-classifier",
        PretrainedClassifier,
        settings=("initial_coef", "base", "base_gain", "prior_gain"),
        state=("coef", "base"),
    ),
)
