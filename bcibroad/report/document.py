"""A document of blocks as one self-contained HTML page, with its figures and tables as files."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from bcibroad.report import plotting
from bcibroad.report.blocks import Block, Cell, Plot, Table
from bcibroad.report.markup import format_latex_table, format_markdown_table

#: A wider table, in characters, is split into parts that each repeat its text columns.
MAX_TABLE_WIDTH = 125
_CELL_PADDING = 2
_MAX_UNWRAPPED_LENGTH = 24


class TablePart(NamedTuple):
    """Some columns of a table."""

    columns: list[str]
    rows: list[list[Cell]]
    #: The minimum width in characters, from which the page derives the font size.
    width: int


def write_document(
    output_directory: Path,
    title: str,
    subtitle: str,
    sections: Mapping[str, Iterable[Block]],
    caveats: Sequence[str] = (),
) -> None:
    """Write ``report.html``, ``figures/*.{svg,pdf}`` and ``tables/*.{tex,md}``.

    Parameters
    ----------
    output_directory : Path
        Created if it does not exist.
    title, subtitle : str
        The header of the page.
    sections : mapping of str to iterable of Block
        The blocks under each heading. A section without blocks is omitted. Pass generators, so
        that figures are drawn in the report's style and only one is in memory at a time.
    caveats : sequence of str, default=()
        Labels, such as "simulated data", for every figure and every table of scores.
    """
    for name in ("figures", "tables"):
        (output_directory / name).mkdir(parents=True, exist_ok=True)
    with plotting.use_report_style():
        rendered = {
            heading: [_export_block(block, output_directory, caveats) for block in blocks]
            for heading, blocks in sections.items()
        }
    environment = Environment(
        loader=PackageLoader("bcibroad.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html.jinja").render(
        title=title,
        subtitle=subtitle,
        caveats=caveats,
        sections={heading: blocks for heading, blocks in rendered.items() if blocks},
    )
    # A file name that a message quotes may contain surrogate escapes.
    (output_directory / "report.html").write_bytes(page.encode(errors="replace"))


def split_table(table: Table) -> list[TablePart]:
    """Split ``table`` by columns into the fewest parts of at most `MAX_TABLE_WIDTH`."""
    rows, n_keys = table.get_cells(), table.n_text_columns
    widths = []
    for index, name in enumerate(table.columns):
        # Headers wrap between words, and long text wraps anywhere.
        texts = [*name.split(), *(row[index].text for row in rows)]
        widths.append(min(max(map(len, texts), default=0), _MAX_UNWRAPPED_LENGTH) + _CELL_PADDING)
    parts = [list(range(n_keys))]
    for index in range(n_keys, len(widths)):
        width = sum(widths[column] for column in [*parts[-1], index])
        if width > MAX_TABLE_WIDTH and len(parts[-1]) > n_keys:
            parts.append(list(range(n_keys)))
        parts[-1].append(index)
    return [
        TablePart(
            [table.columns[index] for index in part],
            [[row[index] for index in part] for row in rows],
            sum(widths[index] for index in part),
        )
        for part in parts
    ]


def _export_block(block: Block, output_directory: Path, caveats: Sequence[str]) -> dict[str, Any]:
    """Write the files of ``block``, and return its variables for the template."""
    if isinstance(block, str):
        return {"text": block}
    if isinstance(block, Plot) or block.has_scores:
        block = replace(block, caveats=[*caveats, *block.caveats])
    if isinstance(block, Plot):
        path = output_directory / "figures" / f"{block.name}.svg"
        plotting.save_figure(block.figure, path, block.caveats)
        svg = b64encode(path.read_bytes()).decode()
        return {"svg": svg, "name": block.name, "caption": block.caption, "caveats": block.caveats}
    if block.name:
        path = output_directory / "tables" / block.name
        path.with_suffix(".tex").write_bytes(format_latex_table(block).encode())
        path.with_suffix(".md").write_bytes(format_markdown_table(block).encode())
    return {"table": block, "parts": split_table(block)}
