"""The preprocessing chain and channel repair, beside MNE."""

import tracemalloc
from collections import Counter
from dataclasses import replace
from functools import partial

import mne
import numpy as np

from bcibroad import Preprocessing, load_trials, simulate_recording
from bcibroad.data.repair import ChannelRepair
from bcibroad.io.loading import read_trials
from benchmarks import recordings
from benchmarks.timing import format_markdown_table, measure_cpu_seconds

PREPROCESSING = Preprocessing(resample=125, notch=50, reference="average")


def make_raw(n_trials, n_channels, sfreq):
    recording = simulate_recording(n_trials, n_channels, sfreq=sfreq)
    raw = mne.io.RawArray(recording.signal, mne.create_info(list(recording.ch_names), sfreq, "eeg"))
    onsets, names = zip(*(marker[:2] for marker in recording.markers), strict=True)
    return raw.set_annotations(mne.Annotations(onsets, 0, names))


def preprocess_with_mne(raw):
    """Resample first, which is MNE's fastest order."""
    raw = raw.copy().resample(125, method="polyphase")
    raw.notch_filter(50, method="iir", phase="forward")
    raw.filter(8, 30, method="iir", iir_params={"order": 5, "ftype": "butter"}, phase="forward")
    events, _ = mne.events_from_annotations(raw.set_eeg_reference(), {"left": 1, "right": 2})
    return mne.Epochs(raw, events, None, 0.5, 2.492, None).get_data()


def measure_peak_mebibytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def compare_chains():
    rows = []
    for size in [(40, 22, 250), (400, 22, 250), (12, 64, 1000), (120, 64, 1000)]:
        raw = make_raw(*size)
        functions = (
            partial(read_trials, raw, ["left", "right"], PREPROCESSING),
            partial(preprocess_with_mne, raw),
        )
        seconds, mne_seconds = map(measure_cpu_seconds, functions)
        memory = (f"{measure_peak_mebibytes(function):.0f}" for function in functions)
        rows.append((*size, f"{seconds:.2f}", f"{mne_seconds / seconds:.1f}×", *memory))
    header = "trials", "channels", "Hz", "seconds", "speed-up", "MiB", "MNE's MiB"
    print(format_markdown_table(header, rows), end="\n\n")


def iter_sessions():
    """Yield each data set's name, with one subject's earlier and later trials."""
    for subject in recordings.SUBJECTS_2A:
        paths = recordings.find_2a_files(subject)
        yield "2a", *(load_trials(path, recordings.CLASSES) for path in paths)
    for paths in list(recordings.find_physionet_files().values())[:14]:
        yield "PhysioNet", *(load_trials(part, ["T1", "T2"]) for part in (paths[:2], paths[2:]))


def interpolate_with_mne(trials, channel):
    names = [name.rstrip(".") for name in trials.ch_names]
    epochs = replace(trials, ch_names=names).to_epochs()
    epochs.set_montage("spherical_1005", match_case=False).info["bads"] = [names[channel]]
    return epochs.interpolate_bads(origin=(0, 0, 0)).get_data()[:, channel]


def compare_repairs():
    counts, rng = {}, np.random.default_rng(0)
    for name, train, test in iter_sessions():
        repair, count = ChannelRepair.from_trials(train), counts.setdefault(name, Counter())
        count.update(repair.repair_window(window).status for window in test.X)
        count["windows"] += len(test)
        test = test[:15]
        for channel in range(0, test.X.shape[1], 3):
            expected, noisy = test.X[:, channel], test.X.copy()
            noisy[:, channel] += rng.normal(0, 3 * expected.std(), expected.shape)
            results = [repair.repair_window(window) for window in noisy]
            count["detected"] += np.mean([channel in result.bad_channels for result in results])
            actual = np.array([repair.reconstruct(window, [channel])[channel] for window in noisy])
            count["error"] += np.var(actual - expected) / np.var(expected)
            interpolated = interpolate_with_mne(test, channel)
            count["MNE error"] += np.var(interpolated - expected) / np.var(expected)
            count["channels"] += 1
    rows = [
        (
            name,
            f"{count['repaired'] / count['windows']:.1%}",
            f"{count['bad_channels'] / count['windows']:.1%}",
            *(
                f"{count[key] / count['channels']:.1%}"
                for key in ("detected", "error", "MNE error")
            ),
        )
        for name, count in counts.items()
    ]
    header = (
        "data",
        "intact: repaired",
        "intact: refused",
        "noisy: detected",
        "error",
        "MNE's error",
    )
    print(format_markdown_table(header, rows))


if __name__ == "__main__":
    with mne.use_log_level("error"):
        compare_chains()
        compare_repairs()
