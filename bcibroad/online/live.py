"""The live decoder: chunks in, decisions out. It knows nothing of LSL."""

import logging
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from bcibroad.data.channels import find_channels
from bcibroad.data.units import check_sfreq_and_unit, parse_unit
from bcibroad.models.cues import IMAGERY_SECONDS
from bcibroad.models.detector import EvidenceDetector
from bcibroad.models.detector.frames import get_commands
from bcibroad.models.detector.spectra import choose_band, replace_band
from bcibroad.models.detector.threshold import DEFAULT_FALSE_RATE, NO_COMMAND
from bcibroad.models.model import Model
from bcibroad.online.buffer import SignalBuffer
from bcibroad.online.decision import NONE, USABLE_STATUSES, Decision, PendingWindow
from bcibroad.online.inspection import WindowInspector, make_fault
from bcibroad.online.learning import OnlineRetrainer
from bcibroad.online.modes import ControlSmoother, CuedSelector, SelfPacedSelector
from bcibroad.online.trackers import LEARNING_SECONDS, CalibratedTracker, GateTracker
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

logger = logging.getLogger(__name__)

type Mode = Literal["self-paced", "cued", "continuous"]

#: A longer chunk is processed in parts, which bounds the buffer.
_MAX_CHUNK_SAMPLES = 2048
_MAX_EVIDENCE = 10.0


class LiveDecoder:
    """Decode a signal as it arrives. The decisions do not depend on how it is cut into chunks.

    Parameters
    ----------
    model : Model
    step : float, default=0.1
        Seconds between decisions, rounded to whole samples.
    mode : {"self-paced", "cued", "continuous"}, default="self-paced"
        Give a command whenever the evidence suffices; answer each `cue` once; or give no commands,
        and only the ``control`` signal. It can be set while running.
    false_rate : float, optional
        False activations a minute of rest, by default 1. It can be set while running. It needs a
        model that `is_calibrated`.
    threshold : float, optional
        On a calibrated model, values above 0.7 tighten the detector and lower ones loosen it. On
        any other, the probability that a class needs: by default 0.7, or 0.9 without gates.
    dwell : float, optional
        Seconds for which a command is held back. By default 0 on a calibrated model, else 0.5.
    recentre : bool, optional
        Align each window on the past signal before the decoder sees it. By default, as the model
        says. A calibrated detector follows drift in either case.
    learn : bool, default=False
        Learn from the trials that `mark` announces. ``model`` is then replaced by updated copies.
    max_gap : float, default=0.25
        A longer jump in the timestamps, in seconds, is a gap.
    ch_names, sfreq, unit
        The rows, rate and unit of the chunks: see `configure_input`.

    Attributes
    ----------
    model : Model
    step : float
    n_learned : int
        The trials that have been learned from.

    Examples
    --------
    >>> from bcibroad import LiveDecoder, simulate_recording, train_model
    >>> calibration = simulate_recording(40, 8, seed=4, effect=5)
    >>> model = train_model(calibration, ["left", "right"], "csp+lpbls", runs=0)
    >>> later = simulate_recording(2, 8, seed=4, effect=5, session=1)
    >>> decisions = LiveDecoder(model).push(later.signal)
    >>> [decision.event for decision in decisions if decision.event]
    ['right', 'left']
    """

    #: The command that stands, and one that has started since the last decision.
    _command: int
    _unreported: int

    def __init__(
        self,
        model: Model,
        *,
        step: float = 0.1,
        mode: Mode = "self-paced",
        false_rate: float | None = None,
        threshold: float | None = None,
        dwell: float | None = None,
        recentre: bool | None = None,
        learn: bool = False,
        max_gap: float = 0.25,
        ch_names: Sequence[str] | None = None,
        sfreq: float | None = None,
        unit: str = "V",
    ) -> None:
        _check_setting("step", step, 0 < step <= 60, "above 0 and at most 60 seconds")
        _check_setting("threshold", threshold, 0 <= (threshold or 0) <= 1, "from 0 to 1")
        _check_setting("dwell", dwell, 0 <= (dwell or 0) <= 60, "from 0 to 60 seconds")
        _check_setting("max_gap", max_gap, max_gap > 0, "above 0 seconds")
        self.model, self.max_gap, self.n_learned = model, max_gap, 0
        self._sfreq, self._classes = model.preprocessing.output_sfreq, model.classes
        self._step = max(round(step * self._sfreq), 1)
        self.step = self._step / self._sfreq
        self._commands = get_commands(model)
        if not self._commands:
            raise InputError("Every class of the model is rest, so it has no command to give.")
        self._command_indices = [self._classes.index(name) for name in self._commands]
        detector = model.detector
        self._tracker = tracker = (
            CalibratedTracker(model, detector)
            if isinstance(detector, EvidenceDetector)
            else GateTracker(model, detector.gates if detector else {}, self._step)
        )
        self._powers = detector.powers if isinstance(detector, EvidenceDetector) else None
        self._threshold, self.false_rate = threshold, false_rate
        n_commands, frame_seconds = len(self._commands), tracker.frame_step / self._sfreq
        dwell_samples = round((tracker.default_dwell if dwell is None else dwell) * self._sfreq)
        self._self_paced = SelfPacedSelector(
            tracker.trigger, 1 + math.ceil(dwell_samples / tracker.frame_step)
        )
        self._cued = CuedSelector(n_commands, tracker.cue_latency, tracker.cued_gain, frame_seconds)
        self._smoother = ControlSmoother(n_commands, frame_seconds)
        self.mode = mode
        self._inspector = WindowInspector(model, recentre)
        self._has_flat_channel = not self._inspector.is_varying.all()
        self._retrainer = OnlineRetrainer(model.decoder) if learn else None
        self._marks: deque[tuple[float, float, str]] = deque(maxlen=10_000)
        self.configure_input(ch_names, sfreq, unit)

    @property
    def is_calibrated(self) -> bool:
        """Whether the model's detector has been calibrated for `false_rate`."""
        return isinstance(self._tracker, CalibratedTracker)

    @property
    def false_rate(self) -> float | None:
        """False activations a minute of rest. None unless `is_calibrated`."""
        return self._false_rate or (DEFAULT_FALSE_RATE if self.is_calibrated else None)

    @false_rate.setter
    def false_rate(self, value: float | None) -> None:
        is_valid = value is None or 0 < value <= 60
        _check_setting("false_rate", value, is_valid, "above 0 and at most 60 a minute")
        self._tracker.set_threshold(value, self._threshold)
        self._false_rate = value

    @property
    def mode(self) -> Mode:
        """How commands are given."""
        return self._mode

    @mode.setter
    def mode(self, value: Mode) -> None:
        modes = get_args(Mode.__value__)
        _check_setting("mode", value, value in modes, f"one of {', '.join(modes)}")
        self._mode = value
        self._withdraw_command()

    def configure_input(
        self, ch_names: Sequence[str] | None = None, sfreq: float | None = None, unit: str = "V"
    ) -> None:
        """Describe the chunks, and start a new signal.

        Parameters
        ----------
        ch_names : sequence of str, optional
            The rows, if they are not the model's channels in its order. Up to a quarter of the
            model's channels may be missing, and are reconstructed.
        sfreq : float, optional
            The sampling rate in Hz, if it is not the model's.
        unit : {"V", "mV", "uV", "nV"}, default="V"
        """
        check_sfreq_and_unit(sfreq, unit)
        model, preprocessing = self.model, self.model.preprocessing
        rows = model.ch_names if ch_names is None else tuple(ch_names)
        picks = np.array(find_channels(rows, model.ch_names, "The signal"))
        self._n_rows, self._input_sfreq = len(rows), sfreq or model.sfreq
        scales = np.where(picks < 0, np.nan, parse_unit(unit) or 1.0)[:, None]
        is_identity = rows == model.ch_names and (scales == 1).all()
        self._conversion = None if is_identity else (picks, scales)
        preprocessings, self._n_times = [preprocessing], preprocessing.n_segment_times
        if self._powers:
            band = min(self._powers.band, choose_band(self._input_sfreq))
            preprocessings.append(replace_band(preprocessing, band))
            self._n_times = max(self._n_times, len(self._powers.kernel))
        length = self._n_times + (round(LEARNING_SECONDS * self._sfreq) if self._retrainer else 0)
        self._buffer = SignalBuffer(
            preprocessings,
            self._input_sfreq,
            self._inspector.is_varying,
            length,
            round(self.step * self._input_sfreq),
            self.max_gap,
        )
        self._next_decision = self._next_frame = self._n_times
        self._next_alignment = preprocessing.n_segment_times
        self._last_timestamp = math.inf
        self._discard_evidence()

    def push(self, chunk: ArrayLike, timestamps: ArrayLike | None = None) -> list[Decision]:
        """Take the next unfiltered samples, and return the decisions that they complete.

        Parameters
        ----------
        chunk : array-like of shape (n_channels, n_samples)
        timestamps : array-like of shape (n_samples,), optional
            In seconds. They reveal gaps and a wrong rate.

        Returns
        -------
        decisions : list of Decision
            The first one comes when a window is full.
        """
        samples = np.asarray(chunk, dtype=float)
        if samples.ndim != 2 or len(samples) != self._n_rows:
            raise InputError(
                f"A chunk must have the shape ({self._n_rows} channels, samples), "
                f"got {samples.shape}."
            )
        if self._conversion:
            samples = samples[self._conversion[0]] * self._conversion[1]
        n_samples, times, gaps = samples.shape[1], None, []
        if timestamps is not None and n_samples:
            times = np.asarray(timestamps, dtype=float)
            if times.shape != (n_samples,) or not np.isfinite(times).all():
                raise InputError("`timestamps` must have one finite value for each sample.")
            jumps = times - np.append(self._last_timestamp, times[:-1])
            gaps = np.flatnonzero(jumps > self.max_gap + 1 / self._input_sfreq).tolist()
            self._last_timestamp = times[-1]
        starts, decisions = sorted({*range(0, n_samples, _MAX_CHUNK_SAMPLES), *gaps}), []
        for start, stop in zip(starts, [*starts[1:], n_samples], strict=False):
            if start in gaps:
                self.reset()
            self._buffer.append(
                samples[:, start:stop], None if times is None else times[start:stop]
            )
            decisions += self._process_new_samples()
        return decisions

    def reset(self) -> None:
        """Declare that samples were lost. No later window reaches back past this point."""
        self._buffer.restart()
        self._discard_evidence()

    def cue(self, time: float, duration: float = IMAGERY_SECONDS) -> None:
        """Announce a trial at `time`, on the clock of the decisions, for the cued mode to answer.

        The answer comes within `duration` seconds, unless the signal has a fault.
        """
        _check_setting("time", time, math.isfinite(time), "finite")
        _check_setting("duration", duration, 0 < duration < math.inf, "above 0 seconds")
        if self._mode == "cued":
            self._cued.add_cue(time, time + duration)

    def mark(self, label: object, time: float, duration: float = IMAGERY_SECONDS) -> None:
        """Announce a trial of the class `label`, to learn from and, in cued mode, to answer.

        It is learned once it has left the window, so its label never affects its own decisions.
        """
        if self._retrainer is None and self._mode != "cued":
            raise InputError("To learn from markers, pass `learn=True`.")
        if (name := str(label)) not in self._classes:
            raise InputError(f'The model has no class "{name}", only {format_list(self._classes)}.')
        if name in self._commands:
            self.cue(time, duration)
        if self._retrainer:
            start, stop = self.model.window
            due = time + max(min(duration, LEARNING_SECONDS - 5), stop) + stop - start
            self._marks.append((due, time, name))

    def _process_new_samples(self) -> list[Decision]:
        buffer, inspector, decisions = self._buffer, self._inspector, []
        while (
            end := min(self._next_alignment, self._next_frame, self._next_decision)
        ) <= buffer.n_samples:
            if end == self._next_alignment:
                self._next_alignment += inspector.adapter.hop
                if (trial := inspector.get_trial(buffer, end)) is not None:
                    inspector.adapter.update(trial)
                continue
            time = buffer.get_time(end)
            while self._marks and self._marks[0][0] <= time:
                self._learn_trial(*self._marks.popleft()[1:], time, end)
            inspected = make_fault("gap")
            if end - self._n_times >= buffer.first_valid:
                inspected = inspector.inspect_window(buffer, end)
            samples, status, bad_channels, alignment = inspected
            window = (
                None if samples is None else PendingWindow(samples, self.model.decoder, alignment)
            )
            probabilities: Array | PendingWindow | None = window
            if window is None or status not in USABLE_STATUSES:
                self._discard_evidence()
            elif end == self._next_frame:
                get_signal = partial(self._get_detector_signal, end, bad_channels)
                evidence, scores, computed = self._tracker.update(time, window, get_signal)
                probabilities = window if computed is None else computed
                if evidence is None:
                    status = "unusual"
                    self._discard_evidence()
                else:
                    self._apply_evidence(time, evidence, scores)
            if end == self._next_frame:
                self._next_frame += self._tracker.frame_step
            if end == self._next_decision:
                self._next_decision += self._step
                decisions.append(self._make_decision(time, status, bad_channels, probabilities))
        return decisions

    def _get_detector_signal(self, end: int, bad: tuple[int, ...], n_times: int | None) -> Array:
        signal = self._buffer.get_window(end - (n_times or self._n_times), end, version=1)
        assert signal is not None
        if bad:
            return self._inspector.adapter.repair.reconstruct(signal, bad)
        # A channel that was flat in training is not checked, and may be NaN.
        return np.nan_to_num(signal) if self._has_flat_channel else signal

    def _apply_evidence(self, time: float, evidence: Array, scores: Array) -> None:
        tracker, command = self._tracker, NO_COMMAND
        scale = max(tracker.threshold - tracker.rest_level, 1e-3)
        progress = [(each - tracker.rest_level) / scale for each in evidence.tolist()]
        if self._mode == "self-paced":
            command = self._self_paced.select_command(evidence, tracker.threshold)
        elif self._mode == "cued":
            command, progress = (
                self._cued.select_command(time, scores),
                self._cued.progress.tolist(),
            )
        if command not in (self._command, NO_COMMAND):
            self._unreported = command
        self._command, control = command, self._smoother.update(scores.tolist())
        self._outputs = np.zeros(len(self._classes)), np.zeros(len(self._classes))
        for position, index in enumerate(self._command_indices):
            self._outputs[0][index] = min(max(progress[position], 0), _MAX_EVIDENCE)
            self._outputs[1][index] = control[position]

    def _make_decision(
        self,
        time: float,
        status: str,
        bad_channels: tuple[int, ...],
        probabilities: Array | PendingWindow | None,
    ) -> Decision:
        # A command that has started and ended since the last decision is still given once.
        index = self._command if self._unreported == NO_COMMAND else self._unreported
        command = None if index == NO_COMMAND else self._commands[index]
        event, self._unreported = None if self._unreported == NO_COMMAND else command, NO_COMMAND
        evidence, control = self._outputs if status in USABLE_STATUSES else (None, None)
        names = tuple(self.model.ch_names[index] for index in bad_channels)
        return Decision(
            time, command or NONE, event, status, evidence, control, names, probabilities
        )

    def _withdraw_command(self) -> None:
        self._command = self._unreported = NO_COMMAND
        self._self_paced.reset()
        self._cued.reset()

    def _discard_evidence(self) -> None:
        self._withdraw_command()
        self._tracker.reset()
        self._smoother.reset()
        self._outputs = np.zeros(len(self._classes)), np.zeros(len(self._classes))

    def _learn_trial(self, onset: float, label: str, now: float, end: int) -> None:
        assert self._retrainer
        trial_end = end - round((now - onset - self.model.window[1]) * self._sfreq)
        trial = self._inspector.get_trial(self._buffer, trial_end)
        inspected = make_fault("gap") if trial is None else self._inspector.adapter.inspect(trial)
        if inspected.window is None or inspected.status not in USABLE_STATUSES:
            logger.info(
                'A trial of %s is not learned: its status is "%s".', label, inspected.status
            )
            return
        window = PendingWindow(inspected.window, self.model.decoder, inspected.alignment).align()
        decoder = self._retrainer.learn_trial(window, self._classes.index(label))
        detector = self.model.detector
        if isinstance(self._tracker, CalibratedTracker) and label in self._commands:
            detector = self._tracker.learn_trial(self._commands.index(label), onset)
        self.model = replace(self.model, decoder=decoder, detector=detector, validation={})
        self.n_learned += 1


def _check_setting(name: str, value: object, is_valid: bool, constraint: str) -> None:
    if not is_valid:
        raise InputError(f"`{name}` must be {constraint}, got {value!r}.")
