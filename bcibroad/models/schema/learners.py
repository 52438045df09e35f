"""The stored kinds of our learners and their nodes. Nodes are stored as weights, not as seeds."""

from typing import Any

from bcibroad.learners.elm import ELMClassifier
from bcibroad.learners.incremental import IncrementalELMClassifier
from bcibroad.learners.lpbls import LPBLSClassifier
from bcibroad.learners.nodes import BroadNodes, SigmoidNodes
from bcibroad.learners.output_layer import IdentityNodes, OutputLayer
from bcibroad.models.archive import Record
from bcibroad.models.schema.base import Kind
from bcibroad.utils.errors import InputError

_ROBUST_SETTINGS = ("alpha", "loss", "scale", "forgetting_factor", "max_iter")
_STATE = ("n_features_in", "classes", "nodes", "alpha", "n_iter", "intercept", "coef")
_ROBUST_STATE = (*_STATE, "scale", "objective_curve")
_BROAD_SETTINGS = ("n_groups", "group_size", "n_enhancement", "random_state")
_NODE_STATE = ("n_features_in", "seed", "mean", "gain", "weights")
_TRAINING_STATE = ("X", "y", "sample_weight", "decay", "n_seen", "n_seen_at_selection")


class RobustLearnerKind(Kind):
    """A learner that is stored with its samples, so that `partial_fit` works after loading."""

    def store(self, instance: Any) -> Record:
        if not isinstance(instance.loss, str):
            raise InputError(
                f"A model file holds no code, so it cannot hold `loss={instance.loss!r}`. "
                "Pass the name of a built-in loss."
            )
        record = super().store(instance)
        if record.state:
            state = instance.get_training_state()
            record.state["training_state"] = {name: state[name] for name in _TRAINING_STATE}
        return record

    def restore(self, record: Record) -> Any:
        learner = super().restore(record)
        if record.state:
            state = record.state["training_state"]
            learner.set_training_state(**{name: state.get(name) for name in _TRAINING_STATE})
        return learner


KINDS = (
    RobustLearnerKind(
        "lpbls", LPBLSClassifier, ("p", *_BROAD_SETTINGS, *_ROBUST_SETTINGS), _ROBUST_STATE
    ),
    RobustLearnerKind(
        "elm", ELMClassifier, ("n_hidden", "random_state", *_ROBUST_SETTINGS), _ROBUST_STATE
    ),
    RobustLearnerKind("output-layer", OutputLayer, ("p", *_ROBUST_SETTINGS), _ROBUST_STATE),
    Kind(
        "incremental-elm",
        IncrementalELMClassifier,
        settings=("max_hidden", "alpha", "random_state"),
        state=(*_STATE, "error_curve", "n_hidden"),
    ),
    Kind("broad-nodes", BroadNodes, _BROAD_SETTINGS, (*_NODE_STATE, "is_enhancement")),
    Kind("sigmoid-nodes", SigmoidNodes, ("n_hidden", "random_state"), _NODE_STATE),
    Kind("view-nodes", IdentityNodes, state=("n_features_in",)),
)
