"""The style that all figures share, and their export."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from bcibroad.utils.arrays import Array

#: The width of a two-column journal page.
WIDTH_INCHES = 7.2
BLACK, GRAY, BLUE, CAVEAT_COLOR = "#1c2430", "#7b8594", "#0b62a4", "#9a4a00"
#: The line of the chance level, or of zero.
REFERENCE_LINE: dict[str, Any] = {"color": GRAY, "linestyle": (0, (3, 3)), "linewidth": 0.8}
#: From the Okabe-Ito palette, which is safe for color vision deficiencies.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
_RC_PARAMS = {
    "svg.fonttype": "none",  # Text stays editable, and the viewer's fonts draw any script.
    "svg.hashsalt": "bcibroad",
    "pdf.fonttype": 42,  # Many publishers reject the default, Type 3.
    "text.parse_math": False,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GRAY,
    "axes.axisbelow": True,
    "figure.labelsize": 9,
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
    "savefig.dpi": 150,
    **dict.fromkeys(
        ["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], BLACK
    ),
    **dict.fromkeys(["xtick.color", "ytick.color"], GRAY),
}
#: Without dates and versions, equal figures give equal bytes.
_METADATA = {
    "svg": dict.fromkeys(["Date", "Creator", "Format", "Type"]),
    "pdf": dict.fromkeys(["CreationDate", "Creator", "Producer"]),
}


@contextmanager
def use_report_style() -> Iterator[None]:
    """Override the user's matplotlib settings while figures are drawn and saved."""
    with style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def make_subplots(
    n_rows: int, n_columns: int, height: float, **options: Any
) -> tuple[Figure, Array]:
    """Make a page-wide figure, ``height`` inches high, and its two-dimensional array of axes."""
    figure = Figure((WIDTH_INCHES, height), layout="constrained")
    return figure, figure.subplots(n_rows, n_columns, squeeze=False, **options)


def format_label(name: str, max_length: int = 24) -> str:
    """Shorten a user's name to one line, without the characters that XML forbids."""
    text = "".join(character if character.isprintable() else " " for character in name)
    if len(text) <= max_length:
        return text
    return f"{text[: (max_length - 1) // 2]}…{text[-(max_length // 2) :]}"


def get_line_style(index: int) -> dict[str, Any]:
    """Return a color and a line style that differ for the first 28 indices."""
    cycle, color_index = divmod(index, len(_COLORS))
    return {"color": _COLORS[color_index], "linestyle": ("-", "--", ":", "-.")[cycle % 4]}


def set_row_labels(axes: Axes, names: Sequence[str]) -> None:
    """Give ``axes`` one labeled row for each name, from the top."""
    axes.set_yticks(range(len(names)), [format_label(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
    axes.grid(axis="x")


def annotate_rows(axes: Axes, texts: Sequence[str], first_row: int = 0) -> None:
    """Write one text to the right of each row."""
    for row, text in enumerate(texts, first_row):
        axes.text(1.03, row, text, transform=axes.get_yaxis_transform(), va="center")


def add_legend(figure: Figure, handles: Sequence[Artist], names: Sequence[str]) -> None:
    """Add a legend to the right of the axes."""
    # matplotlib skips a label that starts with an underscore, so the texts are set afterwards.
    legend = figure.legend(handles, ["."] * len(names), loc="outside right center")
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(format_label(name))


def save_figure(figure: Figure, path: Path, caveats: Sequence[str]) -> None:
    """Save ``path`` with the suffixes .svg and .pdf, with the caveats below the figure."""
    if caveats:
        figure.set_figheight(figure.get_figheight() + 0.2)
        figure.supxlabel("; ".join(caveats), x=0.01, ha="left", color=CAVEAT_COLOR, size=8)
    # One layout serves both formats; savefig would draw the figure twice for each.
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)
    for suffix, metadata in _METADATA.items():
        figure.savefig(path.with_suffix(f".{suffix}"), metadata=metadata)
