"""Convert the content of older model files to the current format version."""

from typing import Any

from bcibroad.features.base import LabeledArray
from bcibroad.model_selection.scoring import compute_balanced_weights
from bcibroad.models.archive import Record

type Content = dict[str, Any]


def migrate_content(content: Content) -> Content:
    """Return `content`, as `unpack_archive` gives it, in the layout of the current version."""
    if content["version"] == 1:
        content = _migrate_version_1(content)
    return content


def _migrate_version_1(content: Content) -> Content:
    gates = {name: _migrate_decoder(gate) for name, gate in content["gates"].items()}
    preprocessing = {name: content[name] for name in ("band", "window", "sfreq", "ch_names")}
    return content | {
        "version": 2,
        "recentre": False,
        "repair": "flat",
        "fingerprints": None,
        "decoder": _migrate_decoder(content["decoder"]),
        "trial_preprocessing": Record("preprocessing", preprocessing, {}),
        "detector": Record("gate-detector", {"gates": gates}, {}) if gates else None,
        "probe_outputs": content["decoder"]["answer"],
    }


def _migrate_decoder(decoder: Content) -> Record:
    training = decoder["training"]
    learner = _migrate_step(decoder["learner"])
    if learner.state:  # Version 1 omitted the samples that partial_fit needs.
        weights = compute_balanced_weights(
            LabeledArray(training["features"], training["codes"], training["weights"])
        )
        samples = {"X": training["features"], "y": training["codes"], "sample_weight": weights}
        learner.state["training_state"] = samples
    unfitted_steps = {name: _migrate_step(step) for name, step in decoder["untuned"].items()}
    state = decoder["state"] | {
        "features": _migrate_step(decoder["features"]),
        "learner": learner,
        "training_features": training["features"],
        "training_labels": training["codes"],
        "training_weights": training["weights"],
        "best_params": decoder["chosen"],
        "temperature": decoder["temperature"],
    }
    return Record("decoder", decoder["settings"] | unfitted_steps, state)


def _migrate_step(step: Content) -> Record:
    parts = {name: _migrate_step(part) for name, part in step.get("parts", {}).items()}
    return Record(step["kind"], step["settings"], step.get("state", {}) | parts)
