"""Simulated motor imagery, for demonstrations. No score on it says anything about real EEG."""

from pathlib import Path

import numpy as np

from bcibroad.data.defaults import DEFAULT_BAND, DEFAULT_WINDOW, Span
from bcibroad.data.gathering import epoch_recordings
from bcibroad.data.head import SimulatedHead
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.recording import SIMULATED, Marker, Recording
from bcibroad.data.trials import Trials
from bcibroad.utils.errors import InputError
from bcibroad.utils.files import FilePath

CLASSES = ("left", "right", "feet", "tongue")
IMAGERY_SECONDS = 4.0


def simulate_recording(
    n_trials: int = 100,
    n_channels: int = 22,
    n_classes: int = 2,
    seed: int = 0,
    *,
    session: int = 0,
    sfreq: float = 128.0,
    effect: float = 1.0,
) -> Recording:
    """Simulate a calibration run: 4 s of imagery at each cue, then about 3 s of rest.

    Imagery weakens the mu and beta rhythms of a dipole in the motor cortex. Other dipoles add
    1/f noise and alpha rhythms, the eyes blink, and each electrode has its own noise.

    Parameters
    ----------
    n_trials : int, default=100
    n_channels : int, default=22
        Up to 147, named as in the 10-05 system. The first are over the motor cortex.
    n_classes : int, default=2
        Up to four: left, right, feet and tongue. These and ``rest`` are the markers.
    seed : int, default=0
        The subject. Subjects differ in their anatomy, their rhythms and their accuracy.
    session : int, default=0
        Another day of the same subject: new noise, and a slightly shifted cap.
    sfreq : float, default=128.0
        Sampling rate, in Hz.
    effect : float, default=1.0
        Scales the desynchronization: 0 makes the classes identical, and 3 easy to separate.

    Returns
    -------
    recording : Recording
        Has ``ch_names``, ``sfreq``, ``markers``, and ``signal`` of shape
        (n_channels, n_samples) in volts.

    Examples
    --------
    >>> from bcibroad import simulate_recording
    >>> recording = simulate_recording(n_trials=4, n_channels=3)
    >>> recording.ch_names, recording.markers[0].onset
    (('C3', 'C4', 'Cz'), 3.0)
    """
    if not 1 <= n_classes <= len(CLASSES):
        raise InputError(f"`n_classes` must be from 1 to {len(CLASSES)}, got {n_classes}.")
    if not n_trials >= 1:
        raise InputError(f"`n_trials` must be at least 1, got {n_trials}.")
    rng = np.random.default_rng([seed, 1, session])
    classes = rng.permutation(np.arange(n_trials) % n_classes)
    durations = IMAGERY_SECONDS + rng.uniform(3.0, 3.4, n_trials)
    cues = np.round((3 + np.cumsum(durations) - durations) * sfreq).astype(int)
    head = SimulatedHead(n_channels, seed, sfreq=sfreq, rng=rng)
    # EDF needs a whole number of seconds.
    sources = head.simulate_sources(round(np.ceil(4 + durations.sum()) * sfreq))

    times = np.arange(round((IMAGERY_SECONDS + 0.5) * sfreq)) / sfreq
    envelope = np.interp(times, [0.1, 0.6, IMAGERY_SECONDS, IMAGERY_SECONDS + 0.5], [0, 1, 1, 0])
    depths = effect * head.erd_depth * rng.gamma(5, 1 / 5, n_trials)
    markers = []
    for cue, area, depth in zip(cues.tolist(), classes, depths, strict=True):
        sources[area, cue : cue + len(times)] *= np.exp(-depth * envelope)
        markers.append(Marker(cue / sfreq, CLASSES[area], IMAGERY_SECONDS))
        markers.append(Marker(cue / sfreq + IMAGERY_SECONDS, "rest", 3.0))
    return Recording.from_array(
        head.project_microvolts(sources),
        1e-6,
        name=f"simulated session {session + 1}",
        sfreq=head.sfreq,
        ch_names=head.ch_names,
        markers=tuple(markers),
        positions=head.positions,
        simulated=True,
    )


def simulate_trials(
    n_trials: int = 100,
    n_channels: int = 22,
    n_classes: int = 2,
    seed: int = 0,
    *,
    band: Span | None = DEFAULT_BAND,
    window: Span = DEFAULT_WINDOW,
    session: int = 0,
    sfreq: float = 128.0,
    effect: float = 1.0,
) -> Trials:
    """Simulate a calibration run, and filter and epoch it.

    Parameters
    ----------
    n_trials, n_channels, n_classes, seed, session, sfreq, effect
        See `simulate_recording`.
    band : (float, float) or None, default=(8, 30)
        Pass band, in Hz.
    window : (float, float), default=(0.5, 2.5)
        Seconds from the cue.

    Returns
    -------
    trials : Trials

    Examples
    --------
    >>> from bcibroad import simulate_trials
    >>> simulate_trials(n_trials=10, n_channels=3)
    <Simulated trials: left (5) and right (5); 3 channels × 256 samples at 128 Hz>
    """
    recording = simulate_recording(
        n_trials, n_channels, n_classes, seed, session=session, sfreq=sfreq, effect=effect
    )
    events = CLASSES[: min(n_classes, n_trials)]
    return epoch_recordings([recording], events, Preprocessing(band, window))


def write_simulation(
    path: FilePath,
    n_trials: int = 100,
    n_channels: int = 22,
    n_classes: int = 2,
    seed: int = 0,
    *,
    session: int = 0,
    sfreq: float = 128.0,
    effect: float = 1.0,
) -> Path:
    """Simulate a calibration run, and save it labeled as simulated.

    Parameters
    ----------
    path : path
        Its suffix gives the format: ``.fif`` or ``.csv``; or ``.edf``, ``.bdf``, ``.vhdr`` or
        ``.set`` with the package that MNE needs to export it. An existing file is replaced.
    n_trials, n_channels, n_classes, seed, session, sfreq, effect
        See `simulate_recording`.

    Returns
    -------
    path : Path

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from bcibroad import load_trials, write_simulation
    >>> with TemporaryDirectory() as directory:
    ...     path = write_simulation(f"{directory}/run_raw.fif", n_trials=4, n_channels=3)
    ...     len(load_trials(path, ["left", "right"]))
    4
    """
    import mne

    path = Path(path)
    recording = simulate_recording(
        n_trials, n_channels, n_classes, seed, session=session, sfreq=sfreq, effect=effect
    )
    if path.suffix == ".csv":
        cues = {round(m.onset * recording.sfreq): m.name for m in recording.markers}
        with path.open("w", encoding="utf-8") as file:
            file.write(f"# {SIMULATED}\n# Sample rate = {recording.sfreq:g} Hz\n# Unit: uV\n")
            file.write(",".join(recording.ch_names) + ",marker\n")
            line = "%.4f," * len(recording.ch_names) + "%s\n"
            for index, row in enumerate(recording.signal.T * 1e6):
                file.write(line % (*row, cues.get(index, "")))
        return path
    info = mne.create_info(list(recording.ch_names), recording.sfreq, "eeg")
    raw = mne.io.RawArray(recording.signal, info, verbose="error")
    markers = Marker(0.0, SIMULATED), *recording.markers
    onsets, names, durations = zip(*(m[:3] for m in markers), strict=True)
    if path.suffix == ".vhdr":  # MNE rounds these markers down, after rounding to microseconds
        onsets = tuple(onset + 2e-6 for onset in onsets)
    raw.set_annotations(mne.Annotations(onsets, durations, names))
    (raw.save if path.suffix == ".fif" else raw.export)(path, overwrite=True, verbose="error")
    return path
