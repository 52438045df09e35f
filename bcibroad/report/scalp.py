"""Scalp patterns: the projection of each component that a decoder uses onto the electrodes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bcibroad.data.channels import normalize_channel_name
from bcibroad.decoding import topomap
from bcibroad.evaluation.results import SubjectInfo
from bcibroad.report import plotting
from bcibroad.report.blocks import Block, Plot, format_calibration
from bcibroad.report.context import ReportContext
from bcibroad.utils.arrays import Array
from bcibroad.utils.text import format_list

MAX_SINGLE_SUBJECT_PANELS = 8
MAX_STUDY_PANELS = 20


class Panel(NamedTuple):
    title: str
    pattern: Array
    ch_names: Sequence[str]
    positions: Array


def build_pattern_section(context: ReportContext) -> Iterator[Block]:
    subjects = context.evaluation.subjects
    if not (groups := _group_decoders_by_patterns(subjects)):
        yield "None of these decoders provides spatial patterns."
    for number, decoders in enumerate(groups, 1):
        if context.is_study:
            panels, n_columns, selection = _select_study_panels(context, decoders)
        else:
            (subject,) = subjects.values()
            indices = range(min(len(subject.patterns[decoders[0]]), MAX_SINGLE_SUBJECT_PANELS))
            panels = [_make_panel(str(i + 1), subject, decoders[0], i) for i in indices]
            n_columns, selection = (3 if len(panels) == 6 else topomap.MAX_COLUMNS), ""
        caption = (
            f"Patterns of {format_list(decoders)}, from the first split of the first run"
            f"{format_calibration(context.calibration)}. A title names the class in which the "
            "component has the least power, as expected where imagery desynchronizes a rhythm. "
            f"{selection}The sign of a pattern is arbitrary."
        )
        if not all(topomap.can_plot_topomap(panel.positions) for panel in filter(None, panels)):
            caption += " Bars show the channels where too few have a known position."
        yield Plot(f"patterns-{number}", caption, _plot_panels(panels, n_columns))


def _group_decoders_by_patterns(subjects: Mapping[str, SubjectInfo]) -> list[list[str]]:
    groups: dict[bytes, list[str]] = {}
    for decoder in next(iter(subjects.values())).patterns:
        if all(decoder in subject.pattern_classes for subject in subjects.values()):
            key = b"".join(subject.patterns[decoder].tobytes() for subject in subjects.values())
            groups.setdefault(key, []).append(decoder)
    return list(groups.values())


def _make_panel(prefix: str, subject: SubjectInfo, decoder: str, index: int) -> Panel:
    class_name = str(subject.classes[subject.pattern_classes[decoder][index]])
    title = f"{plotting.format_label(prefix, 14)}: {plotting.format_label(class_name, 12)}"
    positions = topomap.get_channel_positions(subject.ch_names, subject.positions)
    pattern = subject.patterns[decoder][index]
    return Panel(
        title, pattern if np.sum(pattern**3) >= 0 else -pattern, subject.ch_names, positions
    )


def _select_study_panels(
    context: ReportContext, decoders: Sequence[str]
) -> tuple[Sequence[Panel | None], int, str]:
    """Return each class's first pattern for some subjects, the column count, and a description."""
    subjects, decoder = context.evaluation.subjects, decoders[0]
    n_classes = min(max(map(len, context.class_sets)), topomap.MAX_COLUMNS)
    scores = context.get_scores(context.metrics[0], context.calibration)[decoders].mean(axis=1)
    rows: list[list[Panel | None]] = []
    for name in scores.sort_values(ascending=False, kind="stable").index:
        classes, first = np.unique(subjects[name].pattern_classes[decoder], return_index=True)
        panels = [_make_panel(name, subjects[name], decoder, index) for index in first.tolist()]
        rows.append(list(map(dict(zip(classes, panels, strict=True)).get, range(n_classes))))
    description = "The first pattern of each class is shown, from the best subject to the worst. "
    if len(rows) > (max_rows := MAX_STUDY_PANELS // n_classes):
        averages: list[list[Panel | None]] = []
        if len(context.class_sets) == 1:
            columns = zip(next(iter(context.class_sets)), zip(*rows, strict=True), strict=False)
            averages = [[_average_panels(name, column) for name, column in columns]]
            description += f"“RMS” is the root mean square over all {len(rows)} subjects, "
            description += "minus its minimum. "
        indices = np.linspace(0, len(rows) - 1, max_rows - len(averages)).round().astype(int)
        description += f"The {len(indices)} subjects shown are evenly spaced in rank. "
        rows = averages + [rows[index] for index in indices]
    n_columns = n_classes * (topomap.MAX_COLUMNS // n_classes)
    return [panel for row in rows for panel in row], n_columns, description


def _average_panels(class_name: str, panels: Sequence[Panel | None]) -> Panel | None:
    """Compute the root mean square by channel name, which does not depend on the signs."""
    tables = [
        pd.DataFrame(
            np.column_stack([panel.positions, (panel.pattern / np.abs(panel.pattern).max()) ** 2]),
            index=[normalize_channel_name(name) for name in panel.ch_names],
        )
        for panel in filter(None, panels)
    ]
    if not tables:
        return None
    means = pd.concat(tables).groupby(level=0, sort=False).mean()
    title = f"RMS: {plotting.format_label(class_name, 12)}"
    rms = np.sqrt(means[2].to_numpy())
    return Panel(title, rms - rms.min(), list(means.index), means[[0, 1]].to_numpy())


def _plot_panels(panels: Sequence[Panel | None], n_columns: int) -> Figure:
    n_rows = math.ceil(len(panels) / n_columns)
    figure, grid = plotting.make_subplots(n_rows, n_columns, n_rows * (topomap.PANEL_INCHES + 0.25))
    for index, axes in enumerate(grid.flat):
        if index < len(panels) and (panel := panels[index]):
            topomap.plot_pattern(axes, panel.pattern, panel.ch_names, panel.positions)
            axes.set_title(panel.title, pad=3)
        else:
            axes.set_axis_off()
    topomap.add_colorbar(figure, shrink=0.8 / n_rows)
    return figure
