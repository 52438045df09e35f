"""Whole studies, from the files to the table: against MOABB, and at five times the size.

Usage: python -m benchmarks.study [moabb] [within] [cross-subject]
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.recordings import find_physionet_files
from benchmarks.timing import format_markdown_table, measure_process_cost

N_MOABB_SUBJECTS = 14
MOABB_OPTIONS = [
    "--window",
    0,
    3,
    "--band",
    8,
    32,
    "--decoders",
    "csp+lda",
    "ts+lr",
    "--no-controls",
]
CROSS_SUBJECT_OPTIONS = [
    "--split",
    "cross-subject",
    "--decoders",
    "csp+lda",
    "riemann+lpbls",
    "ts+lr",
]


def measure_study(directory, n_subjects, options):
    """Measure one run, in one process, on the first PhysioNet subjects."""
    subjects = list(find_physionet_files().items())[:n_subjects]
    rows = [f"S{subject:03},{path}\n" for subject, paths in subjects for path in paths]
    (study := directory / "study.csv").write_text("subject,path\n" + "".join(rows))
    arguments = ["--study", study, "--events", "T1=left", "T2=right", "--runs", 1, "--jobs", 1]
    return measure_process_cost("-m", "bcibroad.evaluate", *arguments, *options)


def compare_with_moabb(directory):
    return {
        "MOABB": measure_process_cost("-m", "benchmarks.moabb_script", N_MOABB_SUBJECTS),
        "bcibroad": measure_study(directory, N_MOABB_SUBJECTS, MOABB_OPTIONS),
    }


def compare_study_sizes(directory, options):
    """Compare a fifth of the available subjects with five times as many."""
    size = len(find_physionet_files()) // 5
    return {f"{n} subjects": measure_study(directory, n, options) for n in (size, 5 * size)}


COMPARISONS = {
    "moabb": compare_with_moabb,
    "within": lambda directory: compare_study_sizes(directory, MOABB_OPTIONS),
    "cross-subject": lambda directory: compare_study_sizes(directory, CROSS_SUBJECT_OPTIONS),
}


def main(names):
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    for name in names or COMPARISONS:
        with tempfile.TemporaryDirectory() as directory:
            costs = COMPARISONS[name](Path(directory))
        first = next(iter(costs.values())).cpu_seconds
        rows = [
            (
                label,
                f"{cost.cpu_seconds:.1f}",
                f"{cost.cpu_seconds / first:.2f}",
                f"{cost.mebibytes:.0f}",
            )
            for label, cost in costs.items()
        ]
        header = name, "seconds", "ratio to the first row", "peak MiB"
        print(format_markdown_table(header, rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
