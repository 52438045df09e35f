"""``bcibroad evaluate``."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from bcibroad.cli.messages import translate_parameters
from bcibroad.cli.read_options import DEFAULT_READ_FLAGS, ReadFlags
from bcibroad.evaluation.config import DataSelection, EvaluationConfig

if TYPE_CHECKING:
    import pandas as pd

    from bcibroad.evaluation.results import Evaluation

#: The minimum interval between progress lines when standard error is not a terminal.
PROGRESS_INTERVAL_SECONDS = 5
_NO_DATA, _DEFAULT_CONFIG = DataSelection(), EvaluationConfig()
_PREPROCESSING, _EXECUTION = Parameter(group="Preprocessing"), Parameter(group="Execution")


def evaluate(
    *,
    data: Annotated[DataSelection, Parameter(name="*", group="Data")] = _NO_DATA,
    config: Annotated[EvaluationConfig, Parameter(name="*", group="Evaluation")] = _DEFAULT_CONFIG,
    controls: Annotated[
        bool | None, Parameter(group="Evaluation", negative="--no-controls")
    ] = None,
    band: Annotated[tuple[float, float] | None, _PREPROCESSING] = None,
    window: Annotated[tuple[float, float] | None, _PREPROCESSING] = None,
    resample: Annotated[float | None, _PREPROCESSING] = None,
    notch: Annotated[float | None, _PREPROCESSING] = None,
    reference: Annotated[str | None, _PREPROCESSING] = None,
    reject: Annotated[float | None, _PREPROCESSING] = None,
    read_options: ReadFlags = DEFAULT_READ_FLAGS,
    jobs: Annotated[int | None, _EXECUTION] = None,
    scheduler: Annotated[str | None, _EXECUTION] = None,
    out: Annotated[Path | None, _EXECUTION] = None,
) -> int:
    """Score decoders on IVa, your own recordings, a whole study or simulated EEG.

    Parameters
    ----------
    controls
        Also score the time before the cue, the eye channels, the slow response to the cue, and
        the rhythms alone. On by default if the band starts below 4 Hz or the window before 0.5 s.
    band
        The pass band in Hz. By default, 8 30.
    window
        Seconds from the cue. By default 0.5 2.5, or inside the trial for a --dataset.
    resample
        The rate of the trials in Hz. By default, a rate far above the band is reduced.
    notch
        The line frequency to remove, in Hz.
    reference
        average, to subtract the mean of the channels.
    reject
        Leave out trials whose peak-to-peak amplitude exceeds this many microvolts.
    jobs
        The number of processes, or -1 for all cores. By default, up to 8 once that saves time.
    scheduler
        The address of a Dask scheduler whose workers run the tasks.
    out
        A directory for results.csv, predictions.csv and report.html. The same command resumes
        from it.
    """
    from bcibroad.api import run_evaluation_job

    with _show_progress() as progress:
        evaluation = run_evaluation_job(
            **vars(data) | vars(config) | vars(read_options),
            band=band or "auto",
            window=window or "auto",
            resample="auto" if resample is None else resample,
            notch=notch,
            reference=reference,
            reject=reject,
            controls=controls,
            jobs=jobs,
            scheduler=scheduler,
            out=out,
            with_probabilities=out is not None,
            progress=progress,
            on_partial_result=_print_partial_results,
        )
    _print_results(evaluation)
    if out:
        print(f"Wrote the results and report.html to {out}", file=sys.stderr)
    for name, reason in evaluation.failures.items():
        outcome = "has incomplete results" if name in evaluation.subjects else "has no result"
        print(f"Error: subject {name} {outcome}. {translate_parameters(reason)}", file=sys.stderr)
    return 1 if evaluation.failures else 0


@contextmanager
def _show_progress() -> Iterator[Callable[[int, int], None]]:
    """Provide a callback that draws a bar on a terminal, and otherwise prints occasional lines."""
    if sys.__stderr__ and sys.__stderr__.isatty():
        from rich.console import Console
        from rich.progress import Progress

        console = Console(file=sys.__stderr__)
        with Progress(console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("Evaluating", total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    start = last_time = monotonic()

    def print_progress(done: int, total: int) -> None:
        nonlocal last_time
        if monotonic() - last_time >= PROGRESS_INTERVAL_SECONDS:
            last_time = monotonic()
            message = f"Evaluating: {done} of {total} tasks done after {last_time - start:.0f} s."
            print(message, file=sys.stderr, flush=True)

    yield print_progress


def _print_partial_results(evaluation: Evaluation) -> None:
    with redirect_stdout(sys.stderr):  # Standard output gets the final table only.
        _print_results(evaluation)
        print("These results are final. The remaining decoders follow.", flush=True)


def _print_results(evaluation: Evaluation) -> None:
    from bcibroad.report.controls import format_control_conclusions, format_control_table
    from bcibroad.report.table import format_headline, format_notes, format_score_table

    print(format_headline(evaluation))
    _print_table(format_score_table(evaluation))
    if len(evaluation.controls):
        print("Controls: accuracy in %, in one run, on other parts of the signal")
        _print_table(format_control_table(evaluation))
    for note in [*format_control_conclusions(evaluation), *format_notes(evaluation)]:
        print(translate_parameters(note))


def _print_table(cells: pd.DataFrame) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for name in cells:
        table.add_column(name, justify="left" if name in {"subject", "decoder"} else "right")
    for _, rows in cells.groupby("subject", sort=False):
        for row in rows.itertuples(index=False):
            table.add_row(*map(Text, row))  # Text, so that a name is never parsed as markup.
        table.add_section()
    Console(width=1000).print(table)  # A narrow terminal may wrap a line, but truncates no score.
