"""CPU time and peak memory of inspect, train and predict as processes, beside an MNE script.

The recordings are simulated EDF files. ``predict`` gets a second session.
"""

import os
import tempfile
from pathlib import Path

from bcibroad import write_simulation
from benchmarks.timing import format_markdown_table, measure_process_cost

#: Trials, channels and sampling rate in Hz.
SIZES = [(60, 14, 250), (600, 14, 250), (120, 64, 1000)]


def measure_least_cost(*arguments):
    """Run a short process twice, since the first run may have to compile its modules."""
    cost = measure_process_cost(*arguments)
    if cost.cpu_seconds > 6:
        return cost
    return min(cost, measure_process_cost(*arguments), key=lambda each: each.cpu_seconds)


def format_costs(ours, peer):
    ratio = peer.cpu_seconds / ours.cpu_seconds
    memory = f"{ours.mebibytes:,.0f} MiB against {peer.mebibytes:,.0f}"
    return f"{ours.cpu_seconds:.1f} s ({ratio:.1f}×), {memory}"


def main(directory):
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    rows = []
    for n_trials, n_channels, sfreq in SIZES:
        size = {"n_trials": n_trials, "n_channels": n_channels, "sfreq": sfreq, "seed": 11}
        name = f"{n_trials}-{n_channels}"
        first = write_simulation(directory / f"{name}-first.edf", **size)
        second = write_simulation(directory / f"{name}-second.edf", **size, session=1)
        model, peer_model = directory / f"{name}.bci", directory / f"{name}.pickle"
        rows.append([f"{n_trials} × {n_channels} at {sfreq:,} Hz"])
        for command, recording, arguments in [
            ("inspect", first, [first]),
            ("train", first, [first, "--events", "left", "right", "--out", model]),
            ("predict", second, [model, second]),
        ]:
            ours = measure_least_cost("-m", "bcibroad", command, *arguments)
            script = "-m", "benchmarks.mne_script", command, recording, peer_model
            rows[-1].append(format_costs(ours, measure_least_cost(*script)))
    print(format_markdown_table(("trials × channels", "`inspect`", "`train`", "`predict`"), rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
