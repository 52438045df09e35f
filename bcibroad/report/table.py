"""The table of scores and the notes under it, as text for both the terminal and the report."""

from typing import Any

import pandas as pd

from bcibroad.evaluation.results import Evaluation
from bcibroad.report.blocks import format_count, format_percent
from bcibroad.utils.text import format_list

_AVERAGED_COLUMNS = ["accuracy", "balanced_accuracy", "auc", "chance", "best_of_run"]


def format_headline(evaluation: Evaluation) -> str:
    """Format the line above the table: the protocol, then any caveats after semicolons."""
    config = evaluation.config
    runs = format_count(config.runs, "run")
    alignment = "" if config.align == "none" else f", aligned on {config.align}"
    text = f"Scores in %, {runs}, {config.protocol} protocol, {config.split} split{alignment}"
    return "; ".join([text, *evaluation.caveats])


def format_score_table(evaluation: Evaluation) -> pd.DataFrame:
    """Format a row per subject and decoder, then the means if there are several subjects."""
    summary = evaluation.summary
    records = summary.to_dict("records")
    if len(evaluation.subjects) > 1:
        columns = [name for name in _AVERAGED_COLUMNS if name in summary]
        means = average_over_subjects(summary, ["calibration", "decoder"], columns)
        records += means.to_dict("records")
    shows_balanced = evaluation.has_unequal_classes(include_training=True)
    return pd.DataFrame([_format_row(record, shows_balanced) for record in records]).fillna("")


def average_over_subjects(table: pd.DataFrame, keys: list[str], columns: list[str]) -> pd.DataFrame:
    """Average ``columns`` within ``keys``, with "mean of N" as the subject of each row."""
    groups = table.groupby(keys, sort=False, dropna=False)
    return (
        groups[columns].mean().assign(subject=groups.size().map("mean of {}".format)).reset_index()
    )


def format_notes(evaluation: Evaluation) -> list[str]:
    """Format each subject's channels, and what was inferred, dropped or repaired in its data."""
    notes = {
        name: [
            f"{format_count(len(s.ch_names), 'channel')} used: {format_list(s.ch_names, 128)}.",
            *s.notes,
        ]
        for name, s in evaluation.subjects.items()
    }
    first, *others = notes.values()
    common = [note for note in first if others and all(note in other for other in others)]
    return [f"Every subject: {note}" for note in common] + [
        f"{name}: {note}" for name, texts in notes.items() for note in texts if note not in common
    ]


def _format_row(row: dict[str, Any], shows_balanced: bool) -> dict[str, str]:
    cells = {"subject": row["subject"], "decoder": row["decoder"]}
    if not pd.isna(row["calibration"]):
        cells["calibration"] = str(row["calibration"])
    cells["accuracy"] = format_percent(row["accuracy"])
    if "spread" in row:
        cells["± runs"] = format_percent(row["spread"])
        cells["95% interval"] = f"{format_percent(row['low'])}–{format_percent(row['high'])}"
    if shows_balanced:
        cells["balanced"] = format_percent(row["balanced_accuracy"])
    cells |= {"AUC": format_percent(row["auc"]), "chance": format_percent(row["chance"])}
    if "best_of_run" in row:
        cells["best per run"] = format_percent(row["best_of_run"])
    if "p" in row:
        cells["p"] = f"{row['p']:.3g}"
    if "n_train" in row:
        cells |= {"train": str(row["n_train"]), "test": str(row["n_test"])}
    return cells
