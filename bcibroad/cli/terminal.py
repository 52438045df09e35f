"""The process's standard streams and termination signals while a command runs."""

import errno
import re
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


class PlainTextStream:
    """A text stream on which names from files and users cannot act as terminal commands."""

    def __init__(self, stream: TextIO, name: str) -> None:
        self._stream, self._name = stream, name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def isatty(self) -> bool:
        """Return False, so that libraries write no escape sequences."""
        return False

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        encoded = _CONTROL_CHARACTERS.sub("?", text).encode(encoding, "backslashreplace")
        with self._handle_write_errors():
            self._stream.write(encoded.decode(encoding))
        return len(text)

    def flush(self) -> None:
        with self._handle_write_errors():
            self._stream.flush()

    @contextmanager
    def _handle_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # EIO means that the terminal was closed. The command must still save its files.
            if error.errno != errno.EIO:
                raise OSError(error.errno, error.strerror, self._name) from error


@contextmanager
def guard_terminal() -> Iterator[None]:
    """Filter both output streams, and treat ``kill`` and a closed terminal as Ctrl-C."""
    output: Any = PlainTextStream(sys.stdout, "standard output")
    messages: Any = PlainTextStream(sys.stderr, "standard error")
    with redirect_stdout(output), redirect_stderr(messages), ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in signal.Signals:
                # A signal that the parent ignores, as nohup does, stays ignored.
                if (
                    number.name in ("SIGTERM", "SIGHUP", "SIGBREAK")
                    and signal.getsignal(number) == signal.SIG_DFL
                ):
                    signal.signal(number, _interrupt_once)
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


def _interrupt_once(number: int, frame: object) -> None:
    # A closing terminal and its shell each send SIGHUP. The second must not interrupt the cleanup.
    is_hangup = signal.Signals(number).name == "SIGHUP"
    signal.signal(number, signal.SIG_IGN if is_hangup else signal.SIG_DFL)
    raise KeyboardInterrupt
