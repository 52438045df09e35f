"""Validation of the session's options."""

from collections.abc import Sequence

from bcibroad.models.model import REST_NAMES, Model
from bcibroad.session.game import STEPS
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

DEFAULT_CLASSES = ("left_hand", "right_hand")
MAX_CLASS_LENGTH = 40


def resolve_classes(classes: Sequence[str], model: Model | None) -> tuple[str, ...]:
    """Return ``classes`` once they are valid; by default, those of the earlier model."""
    if not classes and model:
        classes = [name for name in model.classes if name not in model.rest]
    names = tuple(" ".join(name.split()) for name in classes or DEFAULT_CLASSES)
    if not 2 <= len({name.casefold() for name in names}) == len(names) <= len(STEPS):
        raise InputError(
            f"`classes` takes 2 to {len(STEPS)} different names, got {format_list(names)}."
        )
    for name in names:
        # These characters separate the fields of a marker, and a marker from its class.
        if not (0 < len(name) <= MAX_CLASS_LENGTH and name.isprintable()) or set(name) & {*",/=\\"}:
            raise InputError(
                f"`classes` takes names of up to {MAX_CLASS_LENGTH} printable characters without "
                f"a comma, a slash or an equals sign, got {name!r}."
            )
    if rest := [name for name in names if name.casefold() in REST_NAMES]:
        raise InputError(
            f"Leave {format_list(rest)} out of `classes`: rest is recorded between the trials."
        )
    return names
