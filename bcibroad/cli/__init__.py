"""The commands. Each parses, calls the library and prints; heavy imports wait for the call."""

import glob
import logging
import os
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from bcibroad.cli.evaluate import evaluate
from bcibroad.cli.inspect import inspect
from bcibroad.cli.messages import COMMAND_FLAGS, FlagFormatter, translate_parameters
from bcibroad.cli.predict import predict
from bcibroad.cli.replay import replay
from bcibroad.cli.reproduce import reproduce
from bcibroad.cli.session import session
from bcibroad.cli.stream import stream
from bcibroad.cli.terminal import PlainTextStream, guard_terminal
from bcibroad.cli.train import train
from bcibroad.utils.errors import InputError, format_error


def _get_version() -> str:
    from importlib.metadata import version

    return version("bcibroad")


app = App(
    name="bcibroad",
    help="Decode motor-imagery EEG with broad learning.",
    version=_get_version,
    default_parameter=Parameter(consume_multiple=True, negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
COMMANDS: list[Callable[..., int | None]] = [
    evaluate,
    inspect,
    train,
    predict,
    stream,
    replay,
    session,
    reproduce,
]
for order, command in enumerate(COMMANDS):
    app.command(command, sort_key=order)


def main(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    with ExitStack() as stack:
        try:
            _configure_messages(app.parse_commands(arguments)[1][-1], stack)
            function, bound, _ = app.parse_args(
                _expand_wildcards(arguments), print_error=False, exit_on_error=False
            )
            if function in COMMANDS:  # Otherwise it prints the help, which may use colors.
                stack.enter_context(guard_terminal())
            status = function(*bound.args, **bound.kwargs) or 0
            sys.stdout.flush()
            return status
        except BrokenPipeError:  # The reader, such as head, has all that it needs.
            return 141
        except CycloptsError as error:  # It wraps the errors of the options' own validation.
            print(f"Error: {translate_parameters(str(error))}", file=sys.stderr)
            return 1 if isinstance(error.__cause__, InputError) else 2
        except (InputError, OSError) as error:
            print(f"Error: {translate_parameters(format_error(error))}", file=sys.stderr)
            return 1
        except MemoryError:
            print("Error: Out of memory. Use fewer channels, files or --jobs.", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            return 130


def run_process(*leading_arguments: str) -> NoReturn:
    """Run `main` on ``leading_arguments`` followed by the command line's, and exit."""
    status = main([*leading_arguments, *sys.argv[1:]])
    if status:
        try:
            sys.stdout.flush()
        except OSError:  # Python would flush the failed stream again at exit, with a traceback.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def _configure_messages(command: App, stack: ExitStack) -> None:
    """Send the library's log to standard error, with parameter names as this command's flags."""
    is_ours = command.default_command in COMMANDS
    parameters = command.assemble_argument_collection() if is_ours else []
    stack.enter_context(COMMAND_FLAGS.set({name for each in parameters for name in each.names}))
    logger = logging.getLogger("bcibroad")
    handler = logging.StreamHandler(PlainTextStream(sys.stderr, "standard error"))
    handler.setFormatter(FlagFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    stack.callback(logger.removeHandler, handler)


def _expand_wildcards(arguments: Sequence[str]) -> list[str]:
    """Expand patterns such as ``*.edf``, which Windows shells pass on unchanged."""
    expanded = []
    for argument in arguments:
        is_pattern = re.fullmatch(r".*[*?].*\.\w+", argument) and not os.path.lexists(argument)
        matches = glob.glob(argument.replace("[", "[[]")) if is_pattern else []  # noqa: PTH207
        expanded += sorted(matches) or [argument]
    return expanded
