"""``bcibroad train``."""

import sys
from pathlib import Path
from typing import Any, Literal

from bcibroad.cli.messages import COMMAND_FLAGS, translate_parameters
from bcibroad.cli.read_options import DEFAULT_READ_FLAGS, ReadFlags
from bcibroad.data.defaults import DEFAULT_BAND, DEFAULT_WINDOW


def train(
    files: tuple[Path, ...],
    /,
    *,
    out: Path,
    events: tuple[str, ...] = (),
    decoder: str = "riemann+lpbls",
    rest: tuple[str, ...] = (),
    pretrained: bool = False,
    others: tuple[Path, ...] = (),
    study: Path | None = None,
    window: tuple[float, float] = DEFAULT_WINDOW,
    band: tuple[float, float] = DEFAULT_BAND,
    resample: float | None = None,
    notch: float | None = None,
    reference: Literal["average"] | None = None,
    reject: float | None = None,
    independent_trials: bool = False,
    runs: int = 3,
    seed: int = 0,
    read_options: ReadFlags = DEFAULT_READ_FLAGS,
) -> None:
    """Fit a decoder on one subject's recordings, score it, and save it as a model.

    Parameters
    ----------
    files
        The subject's recordings or epochs.
    out
        The model file. An earlier model is kept as NAME.previous-N, and no other file is touched.
    events
        The markers that are classes, as in T1 T2 or T1=left T2=right.
    decoder
        One of our decoders, by name.
    rest
        Classes that give no command, besides those with a name such as rest or idle.
    pretrained
        Start from the prior that ships with bcibroad. Without --events, no cues are needed, and
        the classes are left_hand and right_hand.
    others
        Other subjects' recordings to start from, one each. Your own then need few cues, or none.
    study
        A table of other subjects' recordings, with the columns subject and path.
    window
        The start and end of a trial, in seconds from the cue.
    band
        The pass band in Hz.
    resample
        The sampling rate of the trials in Hz. By default, rates far above the band are decimated.
    notch
        The power line frequency to remove, in Hz.
    reference
        Re-reference to the average of the channels.
    reject
        Leave out trials in which a channel spans more microvolts than this, peak to peak.
    independent_trials
        The rows of an array are not in recording order.
    runs
        Repetitions of cross-validation; 0 for none.
    seed
        The same seed gives the same model.
    """
    from bcibroad.models.detector import format_forecast
    from bcibroad.models.model import check_model_path
    from bcibroad.models.training import train_model

    check_model_path(out)
    sources: list[Any] = list(others)
    if study:
        from bcibroad.datasets.study import read_study

        sources += [source.train for source in read_study(study)]
    model = train_model(
        files,
        events,
        decoder,
        band=band,
        window=window,
        resample="auto" if resample is None else resample,
        notch=notch,
        reference=reference,
        reject=reject,
        pretrained=pretrained,
        others=sources,
        rest=rest,
        independent_trials=independent_trials,
        runs=runs,
        seed=seed,
        **vars(read_options),
    )
    model.save(out, keep_previous=True)
    print(
        f"{decoder}: {', '.join(model.classes)}; {len(model.ch_names)} channels at "
        f"{model.sfreq:g} Hz{'; simulated data' if model.simulated else ''}"
    )
    COMMAND_FLAGS.set((*COMMAND_FLAGS.get(), "--false-rate", "--mode"))  # Advice for `stream`.
    for line in [*_format_validation(model.validation), *format_forecast(model)]:
        print(translate_parameters(line))
    print(f"Wrote the model to {out}", file=sys.stderr)


def _format_validation(score: dict[str, Any]) -> list[str]:
    if "reason" in score:
        return [f"No cross-validated score. {score['reason']}"]
    low, high = score["interval"]
    lines = [
        f"Cross-validated accuracy: {score['accuracy']:.1%} (chance {score['chance']:.1%})",
        f"95% interval {low:.1%} to {high:.1%}; balanced {score['balanced_accuracy']:.1%}; "
        f"{score['n_trials']} trials, {score['runs']} × {score['method']}.",
        *score["notes"],
    ]
    if low <= score["chance"]:
        lines.append("That is not clearly above chance, so expect few commands, and wrong ones.")
    return lines
