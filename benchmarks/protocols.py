"""Accuracy on BCI IV 2b, sessions 1–3 → 4–5, and what choosing on the test trials adds to it."""

import pandas as pd

from bcibroad import evaluate_decoders, load_trials
from bcibroad.decoding.registry import DEFAULT_DECODERS
from benchmarks.recordings import CLASSES, SUBJECTS_2B, find_2b_files
from benchmarks.timing import format_markdown_table

#: The paper's search is 20,000 fits a run.
RUNS = 2


def main():
    tables = []
    for paths in map(find_2b_files, SUBJECTS_2B):
        data = {
            "train": load_trials(paths[:3], CLASSES[:2]),
            "test": load_trials(paths[3:], CLASSES[:2]),
        }
        tables.append(evaluate_decoders(**data, decoders=DEFAULT_DECODERS, runs=RUNS, jobs=1))
        tables.append(evaluate_decoders(**data, protocol="paper", runs=RUNS, jobs=1))
    means = pd.concat(tables).groupby(["protocol", "decoder"])[["accuracy", "best_of_run"]].mean()
    rows = []
    for name in DEFAULT_DECODERS:
        nested = means.loc[("nested", name), "accuracy"]
        paper = means.loc["paper", name] if ("paper", name) in means.index else []
        optimistic = [f"{100 * score:.1f} ({100 * (score - nested):+.1f})" for score in paper]
        rows.append((f"`{name}`", f"{100 * nested:.1f}", *(optimistic or ["", ""])))
    print(
        format_markdown_table(
            ("decoder", "nested", "paper (optimistic)", "paper, best per run"), rows
        )
    )


if __name__ == "__main__":
    main()
