"""The main job as a whole process, on a simulated subject of IVa's size, beside a plain script."""

import os
import tempfile
from pathlib import Path

import numpy as np
from scipy.io import savemat

from bcibroad.data.demo import simulate_recording
from bcibroad.decoding.registry import PAPER_DECODERS
from benchmarks.timing import format_markdown_table, measure_process_cost


def write_subject(directory, n_train=224, n_test=56, n_channels=118):
    """Simulate "al", in IVa's layout."""
    recording = simulate_recording(n_train + n_test, n_channels, sfreq=100)
    cues = [marker for marker in recording.markers if marker.name != "rest"]
    y = np.array([1.0 if cue.name == "right" else 2.0 for cue in cues])
    signal = recording.read(0, recording.n_samples)
    contents = {
        "cnt": np.clip(signal.T / 1e-7, -32767, 32767).astype(np.int16),
        "mrk": {
            "pos": [round(cue.onset * 100) + 1.0 for cue in cues],
            "y": np.where(np.arange(len(y)) < n_train, y, np.nan),
            "className": np.array(["right", "foot"], object),
        },
        "nfo": {
            "name": "simulated",
            "fs": 100.0,
            "clab": np.array(recording.ch_names, object),
            "xpos": np.zeros(n_channels),
            "ypos": np.zeros(n_channels),
        },
    }
    savemat(directory / "data_set_IVa_al.mat", contents)
    savemat(directory / "true_labels_al.mat", {"true_y": y})


def main():
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as name:
        write_subject(Path(name))
        ours = ["-m", "bcibroad.evaluate", "--subject", "al", "--data-dir", name]
        costs = {
            "plain script: KNN and SVM": measure_process_cost(
                "-m", "benchmarks.plain_script", name
            ),
            "the paper's six decoders": measure_process_cost(*ours, "--decoders", *PAPER_DECODERS),
            "the default seven": measure_process_cost(*ours),
        }
    plain = costs["plain script: KNN and SVM"].cpu_seconds
    rows = [
        (
            work,
            f"{cost.cpu_seconds:.1f}",
            f"{cost.cpu_seconds / plain:.2f}",
            f"{cost.mebibytes:.0f}",
        )
        for work, cost in costs.items()
    ]
    print(format_markdown_table(("10 runs", "seconds", "share of the script's", "peak MiB"), rows))
    help_seconds, import_seconds = (
        min(measure_process_cost(*arguments).cpu_seconds for _ in range(5))
        for arguments in (("-m", "bcibroad.evaluate", "--help"), ("-c", "import sklearn"))
    )
    print(f"\n--help takes {help_seconds / import_seconds:.2f} of the time of import sklearn")


if __name__ == "__main__":
    main()
