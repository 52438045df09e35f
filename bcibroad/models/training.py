"""What ``bcibroad train`` does: from recordings to a model with a cross-validated score."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from sklearn.base import clone

from bcibroad.data.alignment import compute_reference_covariance
from bcibroad.data.defaults import DEFAULT_BAND, DEFAULT_WINDOW, Span
from bcibroad.data.markers import Events, parse_events
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.repair import ChannelRepair, conform_trials
from bcibroad.data.trials import Trials
from bcibroad.decoding.decoder import Decoder
from bcibroad.decoding.registry import BASELINES, DECODERS, make_decoder
from bcibroad.decoding.transfer import fit_with_sources
from bcibroad.evaluation.validation import cross_validate_decoder, select_training_trials
from bcibroad.io.loading import RecordingInputs, is_recording_input
from bcibroad.io.options import ReadOptions
from bcibroad.model_selection.splitters import LeakageSafeKFold
from bcibroad.models.detector import EvidenceDetector, calibrate_detector
from bcibroad.models.fingerprints import compute_trial_fingerprints
from bcibroad.models.model import Model
from bcibroad.models.subjects import Subject, load_subjects, tile_recordings
from bcibroad.utils.errors import InputError
from bcibroad.utils.files import FilePath
from bcibroad.utils.text import format_list

logger = logging.getLogger(__name__)

#: Fewer trials or windows do not suffice to estimate a mean covariance.
FEW_TRIALS = 20


def train_model(
    files: RecordingInputs,
    events: Events = None,
    decoder: str | Decoder = "riemann+lpbls",
    *,
    band: Span | None = DEFAULT_BAND,
    window: Span = DEFAULT_WINDOW,
    resample: float | Literal["auto"] | None = "auto",
    notch: float | None = None,
    reference: Literal["average"] | None = None,
    reject: float | None = None,
    pretrained: bool = False,
    others: Iterable[RecordingInputs] | Mapping[Any, RecordingInputs] = (),
    rest: str | Sequence[str] = (),
    independent_trials: bool = False,
    runs: int = 3,
    seed: int = 0,
    channels: Sequence[str] | None = None,
    sfreq: float | None = None,
    unit: str | None = None,
    labels: FilePath | Sequence[FilePath] | None = None,
    marker_column: str | Sequence[str] | None = None,
    stream: str | None = None,
    encoding: str | None = None,
    drop_rejected: bool = False,
) -> Model:
    """Fit a decoder on one subject's recordings, and score it as ``bcibroad evaluate`` would.

    Parameters
    ----------
    files : path, mne.io.Raw, mne.Epochs, Trials, or list of these
        Only continuous recordings hold the rest that the command detector is calibrated on.
    events : list of str or dict, optional
        The markers that are classes: see `load_trials`.
    decoder : str or Decoder, default="riemann+lpbls"
        A name, or a decoder of `make_decoder` with your own parameters.
    band : (float, float) or None, default=(8, 30)
        The pass band in Hz. None does not filter. `Trials` keep their own by default.
    window : (float, float), default=(0.5, 2.5)
        Seconds from the cue. `Trials` keep their own by default.
    resample, notch, reference, reject
        See `Preprocessing`. The model stores them, and applies them to files and streams.
    pretrained : bool, default=False
        Whether to start from the prior that ships with bcibroad. Without `events`, continuous
        recordings then need no cues, and the classes are "left_hand" and "right_hand".
    others : list or dict, default=()
        Source subjects for transfer learning, each given like `files`. The subject's own
        recordings may then have few cues, or none.
    rest : str or list of str, default=()
        Classes that give no command, besides those with a name such as "rest" or "idle".
    independent_trials : bool, default=False
        Declares that the rows of an array are not in recording order.
    runs : int, default=3
        Repetitions of cross-validation; 0 for none.
    seed : int, default=0
        Seeds the folds and the learner.
    channels, sfreq, unit, labels, marker_column, stream, encoding, drop_rejected
        See `load_trials`.

    Returns
    -------
    model : Model
        It aligns on past signal by default. Its ``validation`` has ``accuracy``,
        ``balanced_accuracy``, ``chance``, the 95% ``interval``, ``n_trials``, ``runs``, ``notes``
        and the ``method`` in words. If the design allows no valid score, it has only the
        ``reason``.

    Examples
    --------
    >>> from bcibroad import simulate_recording, train_model
    >>> model = train_model(simulate_recording(20, 4, effect=3), ["left", "right"], runs=1)
    >>> model.classes, model.validation["chance"]
    (('left', 'right'), 0.5)
    """
    if not (isinstance(runs, int | np.integer) and runs >= 0):
        raise InputError(f"`runs` must be an integer of at least 0, got {runs!r}.")
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
        raise InputError(f"`seed` must be an integer from 0 to {2**32 - 1}, got {seed!r}.")
    decoder, events = _resolve_decoder(decoder, pretrained, seed), parse_events(events)
    options = ReadOptions(
        channels=channels,
        sfreq=sfreq,
        unit=unit,
        labels=labels,
        marker_column=marker_column,
        stream=stream,
        encoding=encoding,
        drop_rejected=drop_rejected,
    )
    preprocessing = Preprocessing(
        band,
        window,
        ch_names=options.channels,
        resample=resample,
        notch=notch,
        reference=reference,
        reject=reject,
    )
    target, sources = load_subjects(
        files, _list_sources(others), events, preprocessing, options, pretrained=decoder.pretrained
    )
    model = _fit_model(decoder, target, sources, seed, events=events, rest=rest)
    model.validation = _cross_validate(
        decoder, target.trials, sources, runs=runs, seed=seed, independent_trials=independent_trials
    )
    model.detector = calibrate_detector(model, target.recordings)
    if isinstance(model.detector, EvidenceDetector) and "reason" in model.validation:
        try:
            list(LeakageSafeKFold(target.trials).split(target.trials))
        except InputError:  # The forecast is a score too, and the design allows none.
            model.detector = model.detector.drop_forecast()
    return model


def _fit_model(
    decoder: Decoder, target: Subject, sources: Sequence[Trials], seed: int, **fields: Any
) -> Model:
    """Repair the trials, fit a clone of `decoder`, and estimate the covariance to align onto."""
    trials = windows = target.trials
    if target.recordings and trials.has_labels:  # Live alignment sees rest as well as imagery.
        with suppress(InputError):  # Gaps or BAD spans may leave no window but the trials.
            windows = tile_recordings(target.recordings, target.events, trials.preprocessing)
        if len(windows) < min(len(trials), FEW_TRIALS):
            windows = trials
    repair = ChannelRepair.from_trials(windows)
    trials, windows = repair.repair_trials(trials), repair.repair_trials(windows)
    if trials.has_labels:
        trials = select_training_trials(trials, seed)
    sources = [conform_trials(source, windows) for source in sources]
    if decoder.pretrained and not sources and trials.has_labels and len(trials) < FEW_TRIALS:
        fitted = clone(decoder).fit(trials, X_target_unlabeled=windows)
    else:
        fitted = fit_with_sources(decoder, trials, sources, labeled=trials.has_labels)
    _log_notes(trials, sources, fitted.left_out_)
    fingerprints = compute_trial_fingerprints(target.trials.X)
    return Model.of(
        fitted,
        trials,
        reference=compute_reference_covariance(windows.X) if target.recordings else None,
        recentre=True,
        repair="suspect",
        fingerprints=fingerprints if trials.has_labels else fingerprints[:0],
        simulated=any(part.simulated for part in [trials, *sources]),
        **fields,
    )


def _log_notes(trials: Trials, sources: Sequence[Trials], left_out: Mapping[str, int]) -> None:
    for part in [trials, *sources]:
        for note in part.notes:
            logger.info("%s", note)
        counts = Counter(part.left_out) + Counter(left_out if part is trials else {})
        if reasons := format_list(f"{reason} ({count})" for reason, count in counts.items()):
            logger.info("%s: trials left out: %s.", format_list(part.files, 3), reasons)
    logger.info("Channels: %s.", format_list(trials.ch_names, 64))
    if unused := format_list(f"{name} ({why})" for name, why in trials.left_out_channels.items()):
        logger.info("Channels left out: %s.", unused)


def _resolve_decoder(decoder: str | Decoder, pretrained: bool, seed: int) -> Decoder:
    if isinstance(decoder, str) and ":" not in decoder and decoder.strip().lower() not in BASELINES:
        decoder = make_decoder(decoder, random_state=seed)
    if not isinstance(decoder, Decoder):
        raise InputError(
            "A model file holds no code, so it cannot hold a baseline or a pipeline of your own. "
            f"Train one of our decoders: {format_list(DECODERS)}."
        )
    if decoder.band or decoder.window:
        raise InputError("Pass `band` and `window` to train_model, not to the decoder.")
    return clone(decoder).set_params(pretrained=True) if pretrained else decoder


def _list_sources(others: Any) -> list[RecordingInputs]:
    if isinstance(others, Mapping):
        return list(others.values())
    if isinstance(others, list | tuple) or not is_recording_input(others):
        return list(others)
    return [others]


def _cross_validate(
    decoder: Decoder, trials: Trials, sources: Sequence[Trials], runs: int, **options: Any
) -> dict[str, Any]:
    """Return `Model.validation`: the score on the target's trials, or why there is none."""
    if not runs:
        return {"reason": "None was asked for."}
    if not trials.has_labels:
        return {"reason": "No labels were used."}
    try:
        score = cross_validate_decoder(decoder, trials, sources, runs=runs, **options)
    except InputError as error:
        return {"reason": str(error)}
    method = "cross-validation of this subject's trials"
    if sources:
        noun = "other" if len(sources) == 1 else "others"
        method += f", each fold starting from {len(sources)} {noun}"
    return score._asdict() | {"method": method}
