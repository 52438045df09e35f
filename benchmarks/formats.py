"""Reading speed and memory of each format, against the format's usual library.

Run ``python -m benchmarks.formats [SUFFIX ...]``. The files are simulated: 32 channels at 250 Hz.
"""

import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pyxdf
from scipy.io import loadmat, savemat

from bcibroad import read_recording, simulate_recording, write_simulation
from benchmarks.timing import format_markdown_table, measure_cpu_seconds
from tests.io.writers import encode_bci2000, encode_gdf, encode_xdf

N_CHANNELS, SFREQ, TRIAL_COUNTS = 32, 250, (20, 200)
CLASSES = ["left", "right"]


def read_with_mne(path):
    raw = mne.io.read_raw(path, preload=True)
    return raw.get_data(), raw.annotations


def read_with_pandas(path):
    table = pd.read_csv(path, comment="#", dtype={"marker": object})
    return table.pop("marker").dropna(), table.to_numpy().T * 1e-6


def read_with_pyxdf(path):
    return pyxdf.load_xdf(path)[0][0]["time_series"].T * 1e-6


def read_with_scipy(path):
    return loadmat(path, simplify_cells=True)["cnt"].T * 1e-7


PEERS = {
    ".edf": ("MNE", read_with_mne),
    ".bdf": ("MNE", read_with_mne),
    ".gdf": ("MNE", read_with_mne),
    ".dat": ("MNE", partial(mne.io.read_raw_bci2k, preload=True)),
    ".fif": ("MNE", read_with_mne),
    ".vhdr": ("MNE", read_with_mne),
    ".xdf": ("pyxdf", read_with_pyxdf),
    ".csv": ("pandas", read_with_pandas),
    ".mat": ("SciPy", read_with_scipy),
}


def write_file(path, n_trials):
    """Write a simulated recording in the format of the path's suffix."""
    if path.suffix not in (".gdf", ".dat", ".xdf", ".mat"):
        return write_simulation(path, n_trials, N_CHANNELS, sfreq=SFREQ)
    recording = simulate_recording(n_trials, N_CHANNELS, sfreq=SFREQ)
    counts = np.round(recording.signal[:, : recording.n_samples // SFREQ * SFREQ] * 1e7)
    cues = [marker for marker in recording.markers if marker.name in CLASSES]
    onsets = np.array([cue.onset for cue in cues])
    codes = np.array([CLASSES.index(cue.name) + 1 for cue in cues])
    if path.suffix == ".gdf":
        events = np.column_stack([onsets, codes + 768, codes * 0])
        path.write_bytes(encode_gdf(counts, recording.ch_names, events, sfreq=SFREQ))
    elif path.suffix == ".dat":
        states = np.zeros(counts.shape[1], int)
        states[np.round(onsets * SFREQ).astype(int)] = codes
        path.write_bytes(encode_bci2000(counts, states))
    elif path.suffix == ".xdf":
        times = np.arange(counts.shape[1]) / SFREQ
        eeg = {"name": "eeg", "type": "EEG", "nominal_srate": SFREQ}, times, counts.T / 10
        markers = {"name": "cues", "type": "Markers", "nominal_srate": 0}, onsets, codes[:, None]
        path.write_bytes(encode_xdf(eeg, markers))
    else:
        cue_struct = {"pos": np.round(onsets * SFREQ) + 1, "y": codes}
        savemat(path, {"cnt": counts.T.astype(np.int16), "mrk": cue_struct, "nfo": {"fs": SFREQ}})
    return path


def compare_cpu_seconds(*functions):
    """Return each function's least time. They run in turns, so that they meet the same load."""
    times = [[measure_cpu_seconds(function, 1) for function in functions] for _ in range(5)]
    return np.min(times, axis=0)


def measure_peak_bytes(function):
    tracemalloc.start()
    function()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def read_signal(path):
    return read_recording(path).signal


def benchmark_format(directory, suffix):
    """Return the table's row: the speed-up on each size, and the growth of time and memory."""
    peer, read_with_peer = PEERS[suffix]
    times, peaks = [], []
    for n_trials in TRIAL_COUNTS:
        path = write_file(directory / f"run{n_trials}{suffix}", n_trials)
        times.append(compare_cpu_seconds(partial(read_signal, path), partial(read_with_peer, path)))
        peaks.append(measure_peak_bytes(partial(read_signal, path)))
    growth = times[1][0] / times[0][0], peaks[1] / peaks[0]
    ratios = [theirs / ours for ours, theirs in times]
    return f"`{suffix}`", peer, f"{times[1][0]:.3f}", *(f"{r:.1f}×" for r in (*ratios, *growth))


def main(suffixes):
    mne.set_log_level("error")
    header = ["Format", "Peer", "Large file (s)", "Speed-up, small", "Speed-up, large"]
    with tempfile.TemporaryDirectory() as directory:
        rows = [benchmark_format(Path(directory), suffix) for suffix in suffixes or PEERS]
    print(format_markdown_table([*header, "Time growth", "Memory growth"], rows))


if __name__ == "__main__":
    main(sys.argv[1:])
