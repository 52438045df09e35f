"""Replay recordings through the live decoder, and score its commands against their markers."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bcibroad.data.epoching import epoch_recording
from bcibroad.data.markers import Events, label_markers
from bcibroad.data.recording import Recording
from bcibroad.io.loading import RecordingInputs, iter_recordings
from bcibroad.io.options import ReadOptions
from bcibroad.models.cues import Cue, find_cues, find_first_commands, find_other_tasks, find_rest
from bcibroad.models.detector.frames import get_commands
from bcibroad.models.fingerprints import find_training_trials
from bcibroad.models.model import Model
from bcibroad.models.prediction import make_prediction_table, resolve_events
from bcibroad.online.decision import NONE, Decision, resolve_probabilities
from bcibroad.online.live import LiveDecoder, Mode
from bcibroad.utils.errors import InputError
from bcibroad.utils.transfer_rate import compute_bits_per_trial

logger = logging.getLogger(__name__)

#: Accuracy is given at these intervals from the cue, for at most this long, in seconds.
COURSE_STEP, COURSE_END = 0.5, 12.0
#: The pause between trials that the information transfer rate assumes, in seconds.
INTER_TRIAL_SECONDS = 2.0


@dataclass(frozen=True)
class Replay:
    """What a model would have done on some recordings, live.

    Attributes
    ----------
    decisions : pandas.DataFrame
        One row per window: ``file``; ``onset`` and ``time``, its start and end; ``command``;
        ``status``; ``predicted``; ``p_CLASS``; ``label``, the class of the trial in which its
        middle lies; ``event``; ``evidence_CLASS``; and in continuous mode ``control_CLASS``.
    trials : pandas.DataFrame
        One row per cue of a command: ``file``, ``onset``, ``label``, the first ``command`` that
        started from 0.3 s after the cue to 0.5 s after the trial, and its ``delay`` from the cue.
    course : pandas.DataFrame
        The ``accuracy``, over ``n`` trials, of the windows that end at each ``time`` from the cue.
    false_activations : int
        Commands that started at rest: from 1.5 s after a trial to 0.3 s after the next cue. Other
        tasks that the markers show, such as trials of other classes, are not rest.
    rest_minutes : float
    mode : str
    """

    decisions: pd.DataFrame
    trials: pd.DataFrame
    course: pd.DataFrame
    false_activations: int
    rest_minutes: float
    mode: Mode = "self-paced"

    @property
    def false_per_minute(self) -> float:
        """False activations a minute of rest."""
        return self.false_activations / self.rest_minutes if self.rest_minutes else np.nan

    @property
    def hits(self) -> pd.DataFrame:
        """The trials whose first command was right."""
        return self.trials[self.trials["command"] == self.trials["label"]]

    @property
    def bits_per_minute(self) -> float:
        """The information transfer rate of the cued mode, with 2 s between trials."""
        n_classes = self.trials["label"].nunique()
        if n_classes < 2 or not len(self.hits):
            return 0.0
        seconds = self.trials["delay"].fillna(self.trials["delay"].max()).mean()
        bits = compute_bits_per_trial(len(self.hits) / len(self.trials), n_classes)
        return float(bits * 60 / (seconds + INTER_TRIAL_SECONDS))


def predict_sliding(
    model: Model,
    files: RecordingInputs,
    events: Events = None,
    *,
    step: float = 0.1,
    mode: Mode = "self-paced",
    false_rate: float | None = None,
    threshold: float | None = None,
    dwell: float | None = None,
    recentre: bool | None = None,
    learn: bool = False,
    **reading: Any,
) -> Replay:
    """Decode continuous recordings as ``bcibroad stream`` would, each from a fresh start.

    Parameters
    ----------
    model : Model
    files : path, mne.io.Raw, or list of these
    events : list of str or dict, optional
        The cues, if they are not the training markers.
    step, mode, false_rate, threshold, dwell, recentre, learn
        See `LiveDecoder`. The cued mode answers the recordings' cues, and `learn` learns from them.
    **reading
        The reading options of `predict_files`, such as ``sfreq`` and ``unit``.

    Returns
    -------
    replay : Replay

    Examples
    --------
    >>> from bcibroad import predict_sliding, simulate_recording, train_model
    >>> calibration = simulate_recording(40, 8, seed=4, effect=5)
    >>> model = train_model(calibration, ["left", "right"], "csp+lpbls", runs=0)
    >>> replay = predict_sliding(model, simulate_recording(4, 8, seed=4, effect=5, session=1))
    >>> len(replay.hits)
    4
    """
    tables, trials, answers, false_count, rest_seconds = [], [], [], 0, 0.0
    options = ReadOptions(channels=model.ch_names, **reading)
    for recording in iter_recordings(files, options, all_channels=True):
        if not isinstance(recording, Recording):
            raise InputError(f"{recording.name} holds epochs. Replay a continuous recording.")
        for note in recording.notes:
            logger.info("%s: %s", recording.name, note)
        live = LiveDecoder(
            model,
            step=step,
            mode=mode,
            false_rate=false_rate,
            threshold=threshold,
            dwell=dwell,
            recentre=recentre,
            learn=learn,
            ch_names=recording.ch_names,
            sfreq=recording.sfreq,
        )
        classes = resolve_events(model, recording, events)
        cues = find_cues(recording.markers, classes, model.window)
        if mode == "cued" and not cues:
            raise InputError(f"{recording.name} has no cue to answer. Name them with `events`.")
        table = _tabulate_decisions(
            live, recording.name, _decode(live, recording, cues, learn), cues
        )
        tasks = [cue for cue in cues if cue.label not in model.rest]
        other_tasks = find_other_tasks(recording.markers, cues, model.window)
        is_rest = find_rest(table["time"].to_numpy(), tasks + other_tasks)
        false_count += int(table["event"][is_rest].count())
        rest_seconds += live.step * is_rest.sum()
        scored = _drop_training_trials(model, recording, classes, cues)
        trials += _find_trial_commands(
            table, [c for c in scored if c.label not in model.rest], model
        )
        answers += _score_windows(table, scored, live.step)
        tables.append(table)
    by_time = pd.DataFrame(answers, columns=["time", "is_right"]).groupby("time")["is_right"]
    return Replay(
        pd.concat(tables, ignore_index=True),
        pd.DataFrame(trials, columns=["file", "onset", "label", "command", "delay"]),
        by_time.agg(accuracy="mean", n="size").reset_index(),
        false_count,
        float(rest_seconds / 60),
        mode,
    )


def _decode(
    live: LiveDecoder, recording: Recording, cues: Sequence[Cue], learn: bool
) -> list[Decision]:
    for cue in cues:
        if learn and cue.label in live.model.classes:
            live.mark(cue.label, cue.onset, cue.end - cue.onset)
        elif cue.label not in live.model.rest:
            live.cue(cue.onset, cue.end - cue.onset)
    decisions = []
    for start, chunk in recording.iter_chunks():
        if start in recording.discontinuities:
            live.reset()
        resolve_probabilities(new := live.push(chunk))
        decisions += new
    if not decisions:
        raise InputError(f"{recording.name} is shorter than the model's window.")
    return decisions


def _drop_training_trials(
    model: Model, recording: Recording, classes: Mapping[str, str], cues: Sequence[Cue]
) -> list[Cue]:
    """Return the cues of the model's classes that it was not trained on."""
    if not (cues := [cue for cue in cues if cue.label in model.classes]):
        return []
    labels = label_markers(recording.markers, classes)
    trials = epoch_recording(recording, labels, model.preprocessing, keep_bad=True)
    if not len(onsets := trials.onset[find_training_trials(model, trials.X)]):
        return cues
    logger.warning(
        "%s: the model was trained on %d of these %d trials, so they are not scored.",
        *(recording.name, len(onsets), len(trials)),
    )
    return [cue for cue in cues if np.abs(onsets - cue.onset).min() > 0.05]


def _tabulate_decisions(
    live: LiveDecoder, name: str, decisions: Sequence[Decision], cues: Sequence[Cue]
) -> pd.DataFrame:
    model, sfreq = live.model, live.model.preprocessing.output_sfreq
    missing = np.full(len(model.classes), np.nan)

    def get_column(field: str) -> list[Any]:
        return [getattr(decision, field) for decision in decisions]

    def stack_arrays(field: str) -> Any:
        return np.array([missing if row is None else row for row in get_column(field)])

    times = np.array(get_column("time"))
    onsets = (np.round(times * sfreq) - model.n_times) / sfreq
    middles, labels = (onsets + times) / 2, np.full(len(times), "", dtype=object)
    for cue in cues:
        labels[slice(*np.searchsorted(middles, [cue.onset, cue.end]))] = cue.label
    table = make_prediction_table(
        model,
        stack_arrays("probabilities"),
        labels.tolist(),
        file=name,
        onset=onsets,
        time=times,
        command=get_column("command"),
        status=get_column("status"),
    )
    table["event"] = get_column("event")
    for field in ("evidence", "control") if live.mode == "continuous" else ("evidence",):
        table[[f"{field}_{label}" for label in model.classes]] = stack_arrays(field)
    return table


def _find_trial_commands(
    table: pd.DataFrame, cues: Sequence[Cue], model: Model
) -> list[tuple[Any, ...]]:
    starts, names = table.dropna(subset="event"), [*get_commands(model), NONE]
    codes = np.array([names.index(name) for name in starts["event"]], int)
    codes, delays = find_first_commands(starts["time"].to_numpy(), codes, cues)
    return [
        (table["file"].iloc[0], cue.onset, cue.label, names[code], delay)
        for cue, code, delay in zip(cues, codes, delays, strict=True)
    ]


def _score_windows(
    table: pd.DataFrame, cues: Sequence[Cue], step: float
) -> list[tuple[float, bool]]:
    """For each cue and time from it, whether the window that ends nearest to that was right."""
    times, predicted = table["time"].to_numpy(), table["predicted"].to_numpy()
    is_known, answers = table["predicted"].notna().to_numpy(), []
    for cue in cues:
        for delay in np.arange(0, min(cue.end - cue.onset, COURSE_END) + 0.01, COURSE_STEP):
            row = round((cue.onset + delay - times[0]) / step)
            if 0 <= row < len(times) and is_known[row]:
                answers.append((float(delay), predicted[row] == cue.label))
    return answers
