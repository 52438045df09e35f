"""Text formatting for error messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from bcibroad.utils.errors import InputError


def escape_control_characters(text: str) -> str:
    """Replace the characters that a terminal would interpret with question marks."""
    return "".join(character if character.isprintable() else "?" for character in text)


def format_list(items: Iterable[object], max_count: int = 20) -> str:
    """Return ``a, b and c``, truncated after ``max_count`` items."""
    words = [escape_control_characters(str(item)[:81]) for item in items]
    words = [word if len(word) <= 80 else word[:77] + "..." for word in words]
    if len(words) > max_count:
        words[max_count:] = [f"{len(words) - max_count} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


@contextmanager
def wrap_read_errors(
    file: str, advice: str = "Check that it is complete, and in the format that its suffix names."
) -> Iterator[None]:
    """Convert a parser's exceptions, which can be of any type, to an `InputError` on ``file``."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        detail = escape_control_characters(" ".join(str(error).split())[:200])
        if isinstance(error, FileNotFoundError | PermissionError | ImportError | MemoryError):
            advice = ""
        raise InputError(
            f"{file} cannot be read ({type(error).__name__}: {detail}). {advice}".strip()
        ) from error
