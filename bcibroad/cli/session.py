"""``bcibroad session``."""

import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from bcibroad.cli.live_options import DEFAULT_SOURCE_FLAGS, SourceFlags
from bcibroad.utils.errors import InputError


def session(
    *,
    out: Path,
    source_flags: SourceFlags = DEFAULT_SOURCE_FLAGS,
    demo: bool = False,
    speed: Annotated[float, Parameter(validator=validators.Number(gte=1, lte=100))] = 1.0,
    classes: tuple[str, ...] = (),
    trials: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1000))] = 20,
    model: Path | None = None,
    name: str = "bcibroad",
    port: int = 0,
    allow_origin: tuple[str, ...] = (),
    browser: Annotated[bool, Parameter(negative="--no-browser")] = True,
) -> None:
    """Check the signal, calibrate, practice and play, guided by a page in the browser.

    Parameters
    ----------
    out
        The directory for recordings and models. A later session adds to it.
    demo
        Use a simulated subject, who follows the cues and the arrow keys.
    speed
        With --demo, how many times faster than real time.
    classes
        Two to four movements. By default those of the earlier model, or left_hand right_hand.
    trials
        Calibration trials of each class. Practice has half as many.
    model
        An earlier model, which can replace the calibration. By default, the latest in --out.
    name
        The name of the LSL stream of decisions.
    port
        The port on 127.0.0.1. By default, an unused one.
    allow_origin
        Web origins of your own games, such as http://localhost:3000, that may read the decisions.
    browser
        Open the page in the default browser.
    """
    import threading
    import webbrowser

    from bcibroad.models.model import load_model
    from bcibroad.session.directory import SessionDirectory
    from bcibroad.session.engine import Session
    from bcibroad.session.options import resolve_classes
    from bcibroad.session.simulation import SimulatedSource

    if demo == bool(source_flags.source or source_flags.board):
        raise InputError("Give one of --source NAME, --board NAME and --demo.")
    if speed != 1 and not demo:
        raise InputError("--speed needs --demo.")
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        headset = None if demo else stack.enter_context(closing(source_flags.open_source()))
        directory = SessionDirectory(out, simulated=getattr(headset, "is_simulated", demo))
        source = headset or SimulatedSource(speed, directory.find_last_number())
        model_path = model or directory.find_latest_model()
        classes = resolve_classes(classes, load_model(model_path) if model_path else None)
        guided = Session(
            source,
            directory,
            classes=classes,
            trials=trials,
            model=model_path,
            name=name,
            port=port,
            allow_origin=allow_origin,
        )
        stack.enter_context(closing(guided))
        print(guided.server.url, flush=True)
        if directory.simulated:
            print("The EEG is simulated.", file=sys.stderr)
        print(
            f"Open that address in a browser. Ctrl-C ends the session.\n"
            f"Decisions for your own game: {guided.server.decisions_url}",
            file=sys.stderr,
        )
        if browser:  # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[guided.server.url], daemon=True).start()
        guided.run()
    print(f"The recordings and models are in {out}", file=sys.stderr)
