"""The time of a live decision against MNE's, and memory over an hour, on simulated EEG.

python -m benchmarks.live
"""

import logging
import time

import mne
import numpy as np
import psutil
from scipy.signal import butter, sosfilt
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from bcibroad import LiveDecoder, load_trials, simulate_recording, train_model
from benchmarks.timing import format_markdown_table

CLASSES, SFREQ, STEP = ("left", "right"), 160, 16


def measure_step_time(decide, signal, start):
    """Return the mean CPU seconds of ``decide(end)`` over the steps of `signal` after `start`."""
    ends, start_time = range(start + STEP, signal.shape[1], STEP), time.thread_time()
    for end in ends:
        decide(end)
    return (time.thread_time() - start_time) / len(ends)


def measure_live_decoder(model, signal, field):
    live = LiveDecoder(model)
    live.push(signal[:, : model.n_times])

    def decide(end):
        (decision,) = live.push(signal[:, end - STEP : end])
        assert decision.status == "ok"
        return getattr(decision, field)

    return measure_step_time(decide, signal, model.n_times)


def compare_speed(calibration, signal):
    """Print the time of a decision, and return the default model."""
    trials = load_trials(calibration, CLASSES)
    pipeline = make_pipeline(mne.decoding.CSP(6, log=True), LinearDiscriminantAnalysis())
    pipeline.fit(trials.X, trials.y)
    n_times, sections = trials.X.shape[2], butter(5, (8, 30), "bandpass", fs=SFREQ, output="sos")

    def decide_with_peer(end):
        pipeline.predict_proba(sosfilt(sections, signal[:, end - n_times : end])[None])

    default = train_model(calibration, CLASSES, runs=0)
    csp = train_model(calibration, CLASSES, "csp+lpbls", runs=0)
    cases = {
        "SciPy's sosfilt, then MNE's CSP + LDA": (measure_step_time, decide_with_peer, n_times),
        "default model: command, evidence and control": (measure_live_decoder, default, "command"),
        "the same, and its probabilities": (measure_live_decoder, default, "probabilities"),
        "csp+lpbls, and its probabilities": (measure_live_decoder, csp, "probabilities"),
    }
    rounds = [[run(first, signal, last) for run, first, last in cases.values()] for _ in range(3)]
    times = 1e3 * np.min(rounds, axis=0)
    rows = [
        [name, f"{ms:.2f}", f"{ms / times[0]:.2f}"] for name, ms in zip(cases, times, strict=True)
    ]
    print(format_markdown_table(["a decision", "ms", "time against the peer's"], rows))
    return default


def measure_memory(model, recording):
    """Print the resident memory while an hour of signal is decoded, with learning."""
    live, signal, sizes = LiveDecoder(model, learn=True), recording.signal, {}
    duration = signal.shape[1] // SFREQ
    for second in range(3600):
        if (position := second % duration) == 0:
            for marker in recording.markers[::2]:
                live.mark(marker.name, second + marker.onset)
        live.push(signal[:, position * SFREQ : (position + 1) * SFREQ])
        if second + 1 in (60, 600, 1800, 3600):
            sizes[f"{(second + 1) // 60} min"] = f"{psutil.Process().memory_info().rss / 2**20:.0f}"
    print(format_markdown_table(["signal so far", *sizes], [["memory, MiB", *sizes.values()]]))
    print(f"\n{live.n_learned} trials learned")


if __name__ == "__main__":
    mne.set_log_level("error")
    logging.getLogger("bcibroad").setLevel(logging.ERROR)
    with threadpool_limits(1):
        calibration = simulate_recording(60, 64, sfreq=SFREQ, effect=2)
        later = simulate_recording(20, 64, sfreq=SFREQ, effect=2, session=1)
        print("Simulated EEG: 64 channels at 160 Hz, a 2 s window every 0.1 s\n")
        model = compare_speed(calibration, later.signal)
        print()
        measure_memory(model, later)
