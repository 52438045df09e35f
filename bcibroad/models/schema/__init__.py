"""The schema of a model file: which objects it can hold, and under which names."""

from typing import Any

from sklearn.base import BaseEstimator

from bcibroad.models.archive import Record
from bcibroad.models.schema import classifiers, decoder, detector, learners, preprocessing, views
from bcibroad.utils.errors import InputError

#: Every kind that a file can name. A class may move or be renamed; its kind never changes.
KINDS = {
    kind.name: kind
    for module in (preprocessing, decoder, views, learners, classifiers, detector)
    for kind in module.KINDS
}


def serialize(value: Any) -> Any:
    """Replace each object of a registered kind by its `Record`, recursively."""
    if kind := next((kind for kind in KINDS.values() if kind.matches(value)), None):
        record = kind.store(value)
        return Record(record.kind, serialize(record.settings), serialize(record.state))
    if isinstance(value, BaseEstimator):
        raise InputError(
            "A model file holds no code, so it cannot hold a pipeline of your own "
            f"({type(value).__name__}). Train one of the decoders of make_decoder; their "
            "parameters can be changed with set_params."
        )
    return _map_items(serialize, value)


def deserialize(value: Any) -> Any:
    """Replace each `Record` by the object that it describes, recursively."""
    if not isinstance(value, Record):
        return _map_items(deserialize, value)
    if value.kind not in KINDS:
        raise InputError(
            f"The model has a step of the kind {value.kind!r:.40}, which this version of bcibroad "
            "does not support. Upgrade bcibroad, or train the model again."
        )
    record = Record(value.kind, deserialize(value.settings), deserialize(value.state))
    return KINDS[value.kind].restore(record)


def _map_items(function: Any, value: Any) -> Any:
    match value:
        case dict():
            return {key: function(item) for key, item in value.items()}
        case list():
            return [function(item) for item in value]
        case tuple():
            return tuple(function(item) for item in value)
    return value
