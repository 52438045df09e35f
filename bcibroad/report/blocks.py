"""The blocks that a section of a report consists of, and the formats of their numbers."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # The terminal table uses this module, and must not load matplotlib.
    from matplotlib.figure import Figure

MISSING = "–"


class Cell(NamedTuple):
    """A table cell with formatting."""

    text: str
    bold: bool = False
    #: The opacity of the background color, from 0 to 1.
    tint: float = 0.0


@dataclass(frozen=True)
class Table:
    caption: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    #: The number of leading columns that hold text; the others hold numbers.
    n_text_columns: int = 1
    _: KW_ONLY
    #: Whether the caption must carry the caveats of the scores, such as "simulated data".
    has_scores: bool = True
    #: Whether the last row summarizes the others.
    has_footer: bool = False
    #: The stem of the table's LaTeX and Markdown files, or None for none. Never user input.
    name: str | None = None
    #: Labels of these scores, in addition to those of the whole document.
    caveats: Sequence[str] = ()

    def format_caption(self) -> str:
        """Format the caption, followed by any caveats."""
        return f"{self.caption} ({'; '.join(self.caveats)})" if self.caveats else self.caption

    def get_cells(self) -> list[list[Cell]]:
        """Return the rows, with every string as a `Cell`."""
        return [[c if isinstance(c, Cell) else Cell(c) for c in row] for row in self.rows]


@dataclass(frozen=True)
class Plot:
    #: The stem of the figure's files. Never user input.
    name: str
    caption: str
    figure: Figure
    caveats: Sequence[str] = ()


#: A string is a paragraph.
type Block = str | Table | Plot


def format_number(value: float, specifier: str) -> str:
    """Format ``value`` with a typographic minus sign, or as `MISSING` if it is NaN."""
    return MISSING if math.isnan(value) else format(value, specifier).replace("-", "−")


def format_percent(fraction: float, sign: str = "") -> str:
    return format_number(100 * fraction, f"{sign}z.1f")


def format_interval(low: float, high: float, sign: str = "") -> str:
    if math.isnan(low):
        return MISSING
    return f"{format_percent(low, sign)} to {format_percent(high, sign)}"


def format_p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else format_number(p, ".3f")


def format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def format_calibration(count: int | None) -> str:
    """Format the suffix of a caption whose scores used ``count`` calibration trials."""
    return "" if count is None else f" with {format_count(count, 'calibration trial')}"
