"""The provenance of the scores: failed subjects, the data, and the selected hyperparameters."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bcibroad.evaluation.paper import GRIDS
from bcibroad.learners.grid import PAPER_ALPHA
from bcibroad.report.blocks import MISSING, Block, Table, format_calibration
from bcibroad.report.context import ReportContext
from bcibroad.report.table import format_notes

#: At most this many of a hyperparameter's selected values are listed, the most frequent first.
MAX_LISTED_VALUES = 5

type ParameterSets = list[dict[str, Any]]


def build_failure_section(context: ReportContext) -> Iterator[Block]:
    if failures := context.evaluation.failures:
        caption = "A result that is missing for these subjects counts in no mean or test."
        yield Table(caption, ["subject", "cause"], list(failures.items()), 2, has_scores=False)


def build_data_section(context: ReportContext) -> Iterator[Block]:
    subjects = context.evaluation.subjects
    is_mixed = len({subject.simulated for subject in subjects.values()}) > 1
    rows = []
    for name, subject in subjects.items():
        counts = zip(subject.classes, np.bincount(subject.y_encoded), strict=True)
        rows.append(
            [
                f"{name} (simulated)" if is_mixed and subject.simulated else name,
                ", ".join(f"{label} ({count})" for label, count in counts),
                *(str(len(items)) for items in (subject.sessions, subject.files, subject.ch_names)),
                f"{subject.sfreq:g}",
                str(sum(subject.left_out.values())),
            ]
        )
    columns = ["subject", "classes (trials)", "sessions", "files", "channels", "Hz", "left out"]
    yield Table("The trials that were used.", columns, rows, 2, has_scores=False)
    notes = [[note] for note in format_notes(context.evaluation)]
    caption = "The channels, and what was inferred, left out or repaired."
    yield Table(caption, ["note"], notes, has_scores=False)


def build_hyperparameter_section(context: ReportContext) -> Iterator[Block]:
    evaluation = context.evaluation
    is_paper = evaluation.config.protocol == "paper"
    fits: dict[str, dict[str, ParameterSets]] = defaultdict(lambda: defaultdict(list))
    results = context.select_calibration(evaluation.results)
    for subject, name, text in results[["subject", "decoder", "params"]].to_numpy():
        parameters = json.loads(text)
        fits[name][subject] += parameters if isinstance(parameters, list) else [parameters]
    rows = []
    for name, decoder in evaluation.decoders.items():
        selected = [parameters for sets in fits[name].values() for parameters in sets]
        grid = GRIDS[name] if is_paper else decoder.grid or {}
        keys = dict.fromkeys(key for parameters in selected for key in parameters)
        rows += [
            [name, key, _format_grid(grid.get(key, ())), _format_frequencies(key, selected)]
            for key in keys
        ] or [[name, MISSING, MISSING, MISSING]]
    caption = (
        f"Hyperparameters selected on {'the test' if is_paper else 'training'} trials"
        f"{format_calibration(context.calibration)}, with the fraction of fits for each value."
    )
    columns = ["decoder", "hyperparameter", "searched", "selected"]
    yield Table(caption, columns, rows, 4, has_scores=is_paper)
    rows = [
        [subject, name, _format_most_frequent(fits[name][subject])]
        for subject in evaluation.subjects
        for name in evaluation.decoders
        if any(fits[name][subject])
    ]
    if context.is_study and rows:
        caption, columns = (
            "Each subject's most frequent selection.",
            ["subject", "decoder", "selected"],
        )
        yield Table(caption, columns, rows, 3, has_scores=is_paper)
    if is_paper:
        yield f"The penalty of LP-BLS, BLS and the ELM is the paper's, {PAPER_ALPHA:.3g}."
        return
    rows = [
        [name, _format_estimator(decoder.features), _format_estimator(decoder.learner)]
        for name, decoder in evaluation.decoders.items()
    ]
    caption = "The decoders' steps, with every parameter that differs from its default."
    yield Table(caption, ["decoder", "features", "classifier"], rows, 3, has_scores=False)


def _format_frequencies(key: str, selected: ParameterSets) -> str:
    counts = Counter(_format_value(parameters[key]) for parameters in selected if key in parameters)
    texts = [
        f"{text}\N{NO-BREAK SPACE}({count / len(selected):.0%})"
        for text, count in counts.most_common(MAX_LISTED_VALUES)
    ]
    return ", ".join([*texts, "…"] if len(counts) > MAX_LISTED_VALUES else texts)


def _format_most_frequent(selected: ParameterSets) -> str:
    texts = (
        ", ".join(f"{key} = {_format_value(value)}" for key, value in parameters.items())
        for parameters in selected
    )
    text, count = Counter(texts).most_common(1)[0]
    return f"{text} ({count} of {len(selected)} fits)"


def _format_value(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _format_grid(values: Sequence[Any]) -> str:
    is_numeric = all(isinstance(value, int | float) for value in values)
    texts = [_format_value(value) for value in (sorted(values) if is_numeric else values)]
    return ", ".join(texts if len(texts) <= 8 else [*texts[:3], "…", texts[-1]])


def _format_estimator(estimator: object) -> str:
    """Return the repr on one line, without memory addresses, which differ between processes."""
    return re.sub(r" at 0x[0-9a-fA-F]+", "", " ".join(repr(estimator).split()))
