"""The one reader of text tables: recordings, study files, label files and BIDS sidecars."""

import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from bcibroad.data.limits import check_channel_count
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

MISSING_VALUES = ("", "nan", "na", "n/a", "#n/a", "null", "none")

_HEAD_ROWS = 200
_MAX_LINE_LENGTH = 2**20
_CHUNK_CELLS = 2**19
#: The OpenBCI GUI separates cells by a comma and a space, also in locales with decimal commas.
_COMMA_AND_SPACE = ", "
_COMMENT_OR_TOTAL = re.compile(r"(?i)\s*(%|```|#\s|#$)|(total|sum|mean|average)s?:?$")


class Column(NamedTuple):
    """The floats or strings of a column, and the row and text of its first invalid number."""

    values: Array
    invalid_cell: tuple[int, str] | None = None


@dataclass(frozen=True)
class Table:
    """The dialect and the first rows of a table.

    Attributes
    ----------
    path : Path
    encoding : str or None
    separator : str
    is_padded : bool
        Whether spaces follow the separators.
    rows : list of list of str
        The first non-empty rows, padded to one width. The last column is empty, so that
        `read_columns` can detect later rows with too many cells.
    cell_counts : list of int
        The number of cells of each row before padding.
    line_indices : list of int
        The line on which each row starts.
    """

    path: Path
    encoding: str | None
    separator: str
    is_padded: bool
    rows: list[list[str]]
    cell_counts: list[int]
    line_indices: list[int]

    def read_columns(
        self, first_row: int, is_numeric: Sequence[bool], decimal: str
    ) -> list[Column]:
        """Read all rows from ``rows[first_row]`` on, except empty rows, comments and totals."""
        import pandas as pd

        parts: list[list[Array]] = [[] for _ in is_numeric]
        invalid_cells: dict[int, tuple[int, str]] = {}
        row_count = 0
        with _open_text(self.path, self.encoding) as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.ParserWarning)
            for _ in range(self.line_indices[first_row]):
                file.readline()
            needs_rewrite = self.separator == _COMMA_AND_SPACE
            chunks = pd.read_csv(
                io.StringIO(file.read().replace(self.separator, ";")) if needs_rewrite else file,
                sep={" ": r"\s+", _COMMA_AND_SPACE: ";"}.get(self.separator, self.separator),
                names=range(len(is_numeric)),
                index_col=False,
                dtype={index: object for index, numeric in enumerate(is_numeric) if not numeric},
                decimal=decimal,
                skipinitialspace=self.is_padded,  # It disables pandas' fast tokenizer.
                na_values=[""],
                keep_default_na=False,
                low_memory=False,
                chunksize=max(1, _CHUNK_CELLS // len(is_numeric)),
            )
            for chunk in chunks:
                columns = _drop_non_data_rows([column.to_numpy() for _, column in chunk.items()])
                for index, cells in enumerate(columns):
                    if not is_numeric[index]:
                        parts[index].append(np.where(cells == cells, cells, ""))
                        continue
                    values, invalid = _convert_to_floats(cells, decimal)
                    parts[index].append(values)
                    if invalid:
                        invalid_cells.setdefault(index, (row_count + invalid[0], invalid[1]))
                row_count += len(columns[0])
        return [
            Column(np.concatenate(parts.pop(0)), invalid_cells.get(i)) for i in range(len(parts))
        ]


def read_table(path: Path, encoding: str | None = None, max_rows: int | None = _HEAD_ROWS) -> Table:
    """Read the first rows of a table separated by commas, semicolons, tabs, bars or spaces."""
    with _open_text(path, encoding) as file:
        filled = (line for line in _iter_lines(file) if line.strip(' \t\n,;|"'))
        if not (head := list(islice(filled, _HEAD_ROWS))):
            raise InputError(f"{path.name} is empty. Save or copy it again.")
        separator = _detect_separator(head)
        file.seek(0)
        numbered = list(islice(_iter_rows(_iter_lines(file), separator), max_rows))
    width = max((len(row) for _, row in numbered), default=0)
    check_channel_count(path.name, width)
    rows = [row + [""] * (width + 1 - len(row)) for _, row in numbered]
    is_padded = any(f"{separator[0]} " in line for line in head[len(head) // 2 :])
    cell_counts, line_indices = [len(row) for _, row in numbered], [index for index, _ in numbered]
    return Table(path, encoding, separator, is_padded, rows, cell_counts, line_indices)


def read_rows(
    path: Path, max_rows: int | None = None, encoding: str | None = None
) -> list[list[str]]:
    """Read the non-empty rows of a small table as stripped text, padded to one width."""
    return read_table(path, encoding, max_rows).rows


@contextmanager
def _open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding or "utf-8") as file:
            yield file
    except InputError:
        raise
    except UnicodeError:
        raise InputError(
            f"{path.name} is not text in the {encoding or 'UTF-8'} encoding. Save it as "
            '"CSV UTF-8", or name its encoding, for example: `encoding="cp1252"`'
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except (csv.Error, ValueError) as error:  # pandas.errors.ParserError is a ValueError.
        detail = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path.name} is not a valid table ({detail}). Save it with one row per line, the "
            "same number of cells in each, and balanced quotes."
        ) from error


def _iter_lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(_MAX_LINE_LENGTH):
        if len(line) == _MAX_LINE_LENGTH:
            raise ValueError(f"a line is over the limit of {_MAX_LINE_LENGTH:,} characters")
        yield line.removeprefix("\ufeff")


def _iter_rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the index of the first line, and the cells, of each non-empty row."""
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    elif separator == _COMMA_AND_SPACE:
        lines, separator = (line.replace(_COMMA_AND_SPACE, ";") for line in lines), ";"
    reader, line_index = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for row in reader:
        cells = [cell.strip() for cell in row]
        if not "".join(cells).isascii():
            cells = [unicodedata.normalize("NFC", cell) for cell in cells]
        if any(cells):
            yield line_index, cells
        line_index = reader.line_num


def _detect_separator(lines: list[str]) -> str:
    """Return the separator of the last lines, which lie below any title."""
    lines = [line for line in lines if not re.match(r"\s*(#|%|```)", line)] or lines
    lines = [re.sub(r'"[^"]*"', "_", line[:1000]) for line in lines[-min(10, len(lines)) :]]
    for separator in (_COMMA_AND_SPACE, " "):
        cells = [cell.strip() for line in lines for cell in line.split(separator) if cell.strip()]
        decimal_count = sum(bool(re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)?", c)) for c in cells)
        if 3 * decimal_count > len(cells) > 1.5 * len(lines):
            return separator
    lines = [re.sub(r"([,;])\t(?=\S)", r"\1", line) for line in lines]
    # A decimal or thousands comma is not a separator, so commas come last, and win only if a
    # line has more of them than its other cells can hold.
    line_counts = {
        separator: sum(0 < line.count(separator) >= line.count(",") / 3 - 1 for line in lines)
        for separator in "\t;|,"
    }
    best = max(line_counts, key=line_counts.__getitem__)
    return best if 2 * line_counts[best] >= len(lines) else " "


def _drop_non_data_rows(columns: list[Array]) -> list[Array]:
    """Drop the rows that are empty, comments or totals. An empty cell is NaN."""
    first = columns[0]
    is_dropped = first != first
    for column in columns[1:]:
        if is_dropped.any():
            is_dropped &= column != column
    if first.dtype == object:
        rows = [i for i, c in enumerate(first) if isinstance(c, str) and _COMMENT_OR_TOTAL.match(c)]
        is_dropped[rows] = True
    return [column[~is_dropped] for column in columns] if is_dropped.any() else columns


def _convert_to_floats(cells: Any, decimal: str) -> Column:
    """Convert the cells that pandas could not parse, because one of them is not a plain number."""
    import pandas as pd

    if cells.dtype.kind in "fiu":
        return Column(cells.astype(float, copy=False))
    texts = [str(cell).strip() for cell in cells]
    plain = [text.replace("−", "-").replace(decimal, ".") for text in texts]
    values = np.array(pd.to_numeric(plain, errors="coerce"), dtype=float)
    for row in np.flatnonzero(np.isnan(values)).tolist():
        if texts[row].casefold() not in MISSING_VALUES:
            return Column(values, (row, texts[row]))
    return Column(values)
