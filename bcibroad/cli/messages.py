"""Translate the Python parameter names in the library's messages into command-line flags."""

import ast
import logging
import re
import shlex
from collections.abc import Collection
from contextvars import ContextVar

#: The flags of the running command. Backticks around any other name are left as they are.
COMMAND_FLAGS: ContextVar[Collection[str]] = ContextVar("COMMAND_FLAGS", default=())
_PARAMETER = re.compile(r"`([a-z][a-z_]*)(?:=([^`\n]+))?`")


def translate_parameters(text: str) -> str:
    """Rewrite each parameter in backticks as a flag: ``band=(8, 30)`` becomes ``--band 8 30``."""
    return _PARAMETER.sub(_format_flag, text)


def _format_flag(match: re.Match[str]) -> str:
    name, literal = match[1].replace("_", "-"), match[2]
    if not {f"--{name}", f"--no-{name}"} & set(COMMAND_FLAGS.get()):
        return match[0]
    try:
        value = True if literal is None else ast.literal_eval(literal)
    except ValueError, SyntaxError:
        return f"--{name} {literal}"
    match value:
        case bool():
            return f"--{name}" if value else f"--no-{name}"
        case dict():
            words = [f"{key}={item}" for key, item in value.items()]
        case list() | tuple():
            words = [str(item) for item in value]
        case _:
            words = [str(value)]
    return shlex.join([f"--{name}", *words])


class FlagFormatter(logging.Formatter):
    """A log formatter that applies `translate_parameters`."""

    def format(self, record: logging.LogRecord) -> str:
        return translate_parameters(super().format(record))
