"""Accuracy of ``train``'s default model on a later session that has a hardware fault.

    python -m benchmarks.robustness [--channels C3 Cz ...]

It trains on the first session of each BCI Competition IV 2a subject, and predicts the second.
The faults are simulated on the real signal. A trial without a prediction counts as an error.
"""

import argparse
import logging

import numpy as np
from scipy.signal import resample_poly

from bcibroad import read_recording, train_model
from bcibroad.data.recording import Recording
from benchmarks.recordings import CLASSES, SUBJECTS_2A, find_2a_files
from benchmarks.timing import format_markdown_table

#: A fault that starts partway does so after this fraction of the recording.
FAULT_START = 0.3


def replace_signal(recording, signal, sfreq=None):
    ratio = (sfreq or recording.sfreq) / recording.sfreq
    return Recording.from_array(
        signal,
        name=recording.name,
        sfreq=sfreq or recording.sfreq,
        ch_names=recording.ch_names,
        markers=recording.markers,
        discontinuities=tuple(round(sample * ratio) for sample in recording.discontinuities),
        bad_spans=tuple((round(a * ratio), round(b * ratio)) for a, b in recording.bad_spans),
    )


def damage_channel(recording, channel, fault):
    if fault == "missing":
        return recording.select_channels([name for name in recording.ch_names if name != channel])
    signal, rng = recording.signal, np.random.default_rng(0)
    samples = signal[recording.ch_names.index(channel), int(FAULT_START * signal.shape[1]) :]
    if fault == "dead":
        samples[:] = samples[0]
    elif fault == "loose":
        samples[:] = rng.normal(0, 100e-6, len(samples))
    else:  # About one step of 500 µV a second.
        is_step = rng.random(len(samples)) < 1 / recording.sfreq
        samples += np.cumsum(is_step * rng.choice([-500e-6, 500e-6], len(samples)))
    return replace_signal(recording, signal)


def scale_signal(recording, gain, start=0.0):
    signal = recording.signal
    signal[:, int(start * signal.shape[1]) :] *= gain
    return replace_signal(recording, signal)


def iter_conditions(recording, channels):
    """Yield the name, the recording and the value of `recentre` of each condition."""
    yield "clean, `--no-recentre`", recording, False
    yield "clean", recording, True
    for gain in (0.5, 1.5, 24):
        yield f"gain × {gain}", scale_signal(recording, gain), True
    yield "gain × 24, from partway", scale_signal(recording, 24, FAULT_START), True
    yield "gain × 24, `--no-recentre`", scale_signal(recording, 24), False
    for sfreq in (100, 256, 1000):
        signal = resample_poly(recording.signal, sfreq, round(recording.sfreq), axis=1)
        yield f"{sfreq:,} Hz", replace_signal(recording, signal, sfreq), True
    for fault in ("loose", "popping", "dead", "missing"):
        for channel in channels:
            yield f"{channel} {fault}", damage_channel(recording, channel, fault), True
    kept = [name for index, name in enumerate(recording.ch_names) if index % 4 != 3]
    yield "5 of 22 missing, C3 and C4 among them", recording.select_channels(kept), True


def main(channels):
    logging.disable(logging.WARNING)
    accuracies = {}
    for training, testing in map(find_2a_files, SUBJECTS_2A):
        model, recording = train_model(training, CLASSES, runs=0), read_recording(testing)
        for name, damaged, recentre in iter_conditions(recording, channels):
            table = model.predict_files(damaged, recentre=recentre)
            accuracies.setdefault(name, []).append(np.mean(table["predicted"] == table["label"]))
    means = {name: 100 * np.mean(values) for name, values in accuracies.items()}
    rows = [(name, f"{mean:.1f}", f"{mean - means['clean']:+.1f}") for name, mean in means.items()]
    print(format_markdown_table(("second session", "accuracy, %", "change"), rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", nargs="+", default=["C3", "C4"])
    main(parser.parse_args().channels)
