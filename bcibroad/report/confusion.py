"""Confusion matrices."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import ConfusionMatrixDisplay

from bcibroad.report import plotting
from bcibroad.report.blocks import Block, Plot, format_calibration, format_count
from bcibroad.report.context import MAX_CLASS_SETS, ReportContext
from bcibroad.utils.arrays import Array

#: With more classes than this, a cell has no room for its value.
MAX_ANNOTATED_CLASSES = 10


def build_confusion_section(context: ReportContext) -> Iterator[Block]:
    evaluation = context.evaluation
    for number, classes, names in context.get_plotted_class_sets():
        counts = {
            decoder: np.sum(
                [evaluation.get_confusion_matrix(n, decoder, context.calibration) for n in names], 0
            )
            for decoder in evaluation.decoders
        }
        caption = (
            f"Predictions{format_calibration(context.calibration)}, in % of each true class, "
            f"pooled over the runs of {format_count(len(names), 'subject')}."
        )
        yield Plot(f"confusion-{number}", caption, _plot_confusion_matrices(counts, classes))
    if (n_omitted := len(context.class_sets) - MAX_CLASS_SETS) > 0:
        yield f"The figures omit {format_count(n_omitted, 'less frequent set')} of classes."


def _plot_confusion_matrices(counts: Mapping[str, Array], classes: Sequence[str]) -> Figure:
    labels = [plotting.format_label(name, 16) for name in classes]
    label_inches = 0.065 * max(map(len, labels))
    matrix_inches = min(max(1.35, 0.3 * len(classes)), 5)
    max_columns = max(1, int((plotting.WIDTH_INCHES - label_inches - 0.4) / (matrix_inches + 0.1)))
    n_rows = math.ceil(len(counts) / max_columns)
    n_columns = math.ceil(len(counts) / n_rows)
    is_rotated = label_inches > matrix_inches / len(classes)
    row_inches = matrix_inches + 0.75 + (label_inches if is_rotated else 0)
    figure, grid = plotting.make_subplots(n_rows, n_columns, n_rows * row_inches)
    for index, (decoder, matrix) in enumerate(counts.items()):
        axes, totals = grid.flat[index], matrix.sum(axis=1, keepdims=True)
        display = ConfusionMatrixDisplay(
            100 * matrix / np.maximum(totals, 1), display_labels=labels
        )
        display.plot(
            ax=axes,
            cmap="Blues",
            colorbar=False,
            include_values=len(classes) <= MAX_ANNOTATED_CLASSES,
            values_format=".0f",
            xticks_rotation=90 if is_rotated else 0,
            # Only the light part of the colormap is used, so that dark text is always legible.
            im_kw={"vmin": 0, "vmax": 160, "interpolation": "none"},
            text_kw={"color": plotting.BLACK},
        )
        if n_columns == max_columns or n_rows > 1:
            axes.set_aspect("auto")  # With a fixed aspect, the layout may let labels overlap.
        is_first_column = index % n_columns == 0
        axes.set(title=plotting.format_label(decoder), xlabel="Predicted")
        axes.set_ylabel("True" if is_first_column else "")
        axes.tick_params(length=0, labelsize=8, labelleft=is_first_column)
        axes.spines[:].set_visible(False)
    for axes in grid.flat[len(counts) :]:
        axes.remove()
    return figure
