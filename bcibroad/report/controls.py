"""The controls next to the scores, and what follows from them, for the terminal and the report."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from bcibroad.evaluation.results import Evaluation
from bcibroad.report.blocks import Block, Table, format_percent
from bcibroad.report.context import ReportContext
from bcibroad.report.table import average_over_subjects
from bcibroad.utils.text import format_list


class ControlText(NamedTuple):
    column: str
    #: The input that was scored.
    signal: str
    if_above_chance: str
    if_at_chance: str


CONTROL_TEXTS = {
    "pre_cue": ControlText(
        "pre-cue",
        "the time before the cue",
        "something other than imagery predicts the class, such as the order of the trials or a "
        "slow drift",
        "there is no sign that trial order or drift predicts the class",
    ),
    "eyes": ControlText(
        "eyes",
        "the eye channels alone",
        "eye movements, or brain signal that reaches these channels, reveal the class, and part "
        "of the score may rest on eye movements",
        "there is no sign that the score rests on eye movements",
    ),
    "cue_response": ControlText(
        "cue response",
        "the slow response to the cue alone",
        "part of the score may rest on a response that self-paced use does not have",
        "there is no sign that the score rests on the cue",
    ),
    "rhythms": ControlText(
        "rhythms",
        "the rhythms alone",
        "this is the closest estimate of what motor imagery alone gives",
        "there is no evidence that the score rests on motor imagery",
    ),
}


def format_control_table(evaluation: Evaluation, *, by_subject: bool = False) -> pd.DataFrame:
    """Format the accuracy of each decoder next to that of each control.

    Parameters
    ----------
    evaluation : Evaluation
    by_subject : bool, default=False
        Whether a study gets a row for each subject and decoder, instead of means over subjects.

    Returns
    -------
    cells : DataFrame of str
        Empty if no controls were run. A control that a recording cannot give is "n/a".
    """
    if evaluation.controls.empty:
        return pd.DataFrame()
    keys, controls = ["subject", "decoder"], evaluation.controls
    scores = ReportContext(evaluation).select_calibration(evaluation.summary).set_index(keys)
    by_control = controls.pivot(index=keys, columns="control", values="accuracy").astype(float)
    by_control = by_control[controls["control"].unique()]
    by_control.columns = [CONTROL_TEXTS[name].column for name in by_control]
    table = scores[["accuracy"]].join(by_control, how="inner").join(scores["chance"])
    if len(evaluation.subjects) > 1 and not by_subject:
        table = average_over_subjects(table.reset_index(), ["decoder"], list(table)).set_index(keys)
    return table.map(lambda value: "n/a" if pd.isna(value) else format_percent(value)).reset_index()


def format_control_conclusions(evaluation: Evaluation) -> list[str]:
    """State what follows from each control for the most accurate decoder, or why it is missing."""
    if evaluation.controls.empty:
        return []
    summary = ReportContext(evaluation).select_calibration(evaluation.summary)
    summary = summary[summary["decoder"].isin(evaluation.controls["decoder"])]
    decoder = summary.groupby("decoder", sort=False)["accuracy"].mean().idxmax()
    controls = evaluation.controls[evaluation.controls["decoder"] == decoder]
    sentences = []
    for name, rows in controls.groupby("control", sort=False):
        text, is_missing = CONTROL_TEXTS[name], rows["accuracy"].isna()
        if not is_missing.all():
            sentences.append(_format_conclusion(text, decoder, rows[~is_missing]))
        if is_missing.any():
            scope = "" if is_missing.all() else f" for {is_missing.sum()} of {len(rows)} subjects"
            reason = rows.loc[is_missing, "reason"].mode().iloc[0]
            sentences.append(f"The {text.column} control is not available{scope}. {reason}")
    return sentences


def build_control_section(context: ReportContext) -> Iterator[Block]:
    evaluation = context.evaluation
    if evaluation.controls.empty:
        return
    yield (
        "Each control trains and tests the decoders again on one part of the signal, to show what "
        "the scores rest on."
    )
    cells = format_control_table(evaluation)
    caption = "Accuracy in % on the evaluated signal, and on each control."
    yield Table(caption, list(cells), cells.to_numpy().tolist(), 2, name="controls")
    yield from format_control_conclusions(evaluation)
    if context.is_study:
        cells = format_control_table(evaluation, by_subject=True)
        yield Table("The same in % for each subject.", list(cells), cells.to_numpy().tolist(), 2)


def _format_conclusion(text: ControlText, decoder: str, rows: pd.DataFrame) -> str:
    accuracy, chance = rows["accuracy"].astype(float), rows["chance"].astype(float)
    # The question is about these recordings, so the subjects' own margins are pooled. A test over
    # subjects would have too little power to warn in a small study.
    margin = math.hypot(*(accuracy - rows["low"])) / len(rows)
    is_above_chance = accuracy.mean() - margin > chance.mean()
    details = rows["detail"].unique()
    detail = f" ({details[0]})" if len(details) == 1 and details[0] else ""
    relation = "above" if is_above_chance else "not significantly above"
    score = (
        f"On {text.signal}{detail}, {decoder} scores {format_percent(accuracy.mean())}%, "
        f"{relation} chance ({format_percent(chance.mean())}%)"
    )
    names = rows.loc[rows["low"] > chance, "subject"]
    if len(rows) == 1 or names.empty:
        return f"{score}: {text.if_above_chance if is_above_chance else text.if_at_chance}."
    subjects = f"{len(names)} of {len(rows)} subjects ({format_list(names, 10)})"
    if is_above_chance:
        return f"{score}: {text.if_above_chance}. It is above chance for {subjects}."
    return (
        f"{score} on average, but above it for {subjects}. Up to 1 in 40 is expected by chance; "
        f"otherwise, for those subjects, {text.if_above_chance}."
    )
