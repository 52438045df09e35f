"""Optional dependencies."""

from importlib import import_module
from types import ModuleType

from bcibroad.utils.errors import InputError


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of our extras, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f'This needs the package {error.name}, from the extra "{extra}". '
            f'In a clone of bcibroad, run: pip install ".[{extra}]"'
        ) from error
