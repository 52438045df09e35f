"""Find the title, the header, the rate and the units in the first rows of a table."""

import re
from dataclasses import dataclass

from bcibroad.data.channels import MARKERS
from bcibroad.data.units import parse_unit
from bcibroad.io.channel_names import infer_role_from_name, is_electrode_name
from bcibroad.io.table import Table
from bcibroad.utils.errors import InputError

# Anything that is meant as a number, even in a spelling that is later refused.
_NUMERAL = re.compile(r"[-+−(]?[\s.,]?\d[\d\s.,']*(e[-+]?\d+)?[-)]?|[-+]?(nan|inf)", re.IGNORECASE)
_SFREQ = re.compile(
    r"(?:\b(?:sampl(?:e|ing)[ _]?(?:rate|freq[a-z]*)|sampling(?= ?[:=])|sfreq|srate|fs)\b"
    r"(?P<label>[^\d\n]{0,12})|\btime:(?=\d+hz))"
    r"(?P<whole>\d+)(?P<group>[,.' ]\d{3}(?!\d))?(?P<fraction>[.,]\d+)?(?P<exponent>e[-+]?\d+)?"
    r"\s?(?P<unit>k?hz)?",
    re.IGNORECASE,
)
_USUAL_SFREQS = (20, 50_000)
_UNIT = re.compile(r"\b(mV|nV|(?i:[uµμ]v|(?:micro|milli)?volts))\b|(?i:\bunits?\W+(\w+))")
_NAME_AND_UNIT = re.compile(r"(.+?)[ _]*[(\[_ ](\w+)[)\]]?")
#: Emotiv's older software lists the columns in the title.
_LABELS_IN_TITLE = re.compile(r"\blabels: *((?:[\w.]++(?!:) *)+)", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """What the first rows say about a table. Each list has one item per column.

    Attributes
    ----------
    first_row : int
        The index of the first row of samples.
    title : str
        All text above it.
    sfreq : float or None
    names, units : list of str
        Empty strings where the table gives none.
    is_numeric : list of bool
    decimal : str
    """

    first_row: int
    title: str
    sfreq: float | None
    names: list[str]
    units: list[str]
    is_numeric: list[bool]
    decimal: str


def infer_layout(table: Table) -> Layout:
    """Return the layout of a recording's table."""
    rows = table.rows or [[]]
    width = len(rows[0])
    body = rows[len(rows) // 2 :: max(1, len(rows) // 20)]
    is_numeric = [_is_mostly_numeric([row[index] for row in body]) for index in range(width)]
    numeric = [index for index in range(width) if is_numeric[index]]

    def has_numbers(row: list[str]) -> bool:
        return 2 * sum(bool(_NUMERAL.fullmatch(row[index])) for index in numeric) > len(numeric)

    first = next((i for i in range(len(rows) - 1) if all(map(has_numbers, rows[i : i + 2]))), None)
    if first is None:
        raise InputError(
            f"{table.path.name} has no rows of samples. A recording has a row of numbers per "
            "sample, and a column per channel. (A list of subjects and files is a `study`.)"
        )
    first += _is_numbered_header(rows[first])
    title = "\n".join(table.separator.join(filter(None, row)) for row in rows[:first])
    unit_row = [cell.strip("()[]") for cell in rows[first - 1]]
    has_unit_row = first > 0 and 3 * sum(bool(parse_unit(unit_row[i])) for i in numeric) > len(
        numeric
    )
    above = rows[: first - has_unit_row]
    header_index, names = _find_header(above, numeric)
    labels = _LABELS_IN_TITLE.search(title)
    if labels and numeric[-1] < len(labels[1].split()) < width:
        header_index, names = -1, labels[1].split()
    # Rows of events, and rows without a last empty cell, may precede the first complete sample.
    while 0 <= header_index < first - 1 - has_unit_row and _NUMERAL.match(rows[first - 1][0]):
        first -= 1
    names += [""] * (width - len(names))
    stated = _UNIT.search(" ".join(" ".join(r) for i, r in enumerate(above) if i != header_index))
    common_unit = stated[1] or stated[2] if stated else ""
    units = []
    for index, name in enumerate(names):
        parts = _NAME_AND_UNIT.fullmatch(name[:200])
        own_unit = parts[2] if parts and parse_unit(parts[2]) else ""
        names[index] = parts[1] if parts and own_unit else name
        if not own_unit and has_unit_row and unit_row[index] != "-":
            own_unit = unit_row[index]
        units.append(own_unit or (common_unit if parse_unit(common_unit) else ""))
    # A marker column may start with codes and hold text later. An electrode's never holds text.
    is_numeric = [
        (numeric or is_electrode_name(name)) and infer_role_from_name(name) != MARKERS
        for numeric, name in zip(is_numeric, names, strict=True)
    ]
    decimal = _infer_decimal_mark([row[index] for row in rows[first:] for index in numeric[:16]])
    return Layout(
        first, title, _parse_sfreq(title, table.separator), names, units, is_numeric, decimal
    )


def _is_mostly_numeric(cells: list[str]) -> bool:
    filled = list(filter(None, cells))
    return 2 * sum(bool(_NUMERAL.fullmatch(cell)) for cell in filled) > len(filled)


def _is_numbered_header(row: list[str]) -> bool:
    """Return whether a row of numbers names the columns, as ``0,1,2,label`` does."""
    numerals = [cell for cell in row if _NUMERAL.fullmatch(cell)]
    return len(numerals) > 1 and any(
        numerals == [str(number) for number in range(start, start + len(numerals))]
        for start in (0, 1)
    )


def _find_header(rows: list[list[str]], numeric: list[int]) -> tuple[int, list[str]]:
    """Return the last row that names most numeric columns, with its index, or -1 and no names."""
    for index, row in reversed(list(enumerate(rows))):
        names = [row[0].lstrip("#% "), *row[1:]]
        if row[0] in ("#", "%") and all(names[1 : numeric[-1] + 2]):  # A comment, split at spaces.
            names = [*row[1:], ""]
        filled = [names[column] for column in numeric if re.search(r"\w", names[column])]
        is_setting = re.search(r"[=:]( |$)", " ".join(names))
        if (
            2 * len(filled) > len(numeric)
            and len(set(filled)) >= min(2, len(filled))
            and not is_setting
        ):
            return index, [name.strip('"') for name in names]
    return -1, []


def _infer_decimal_mark(cells: list[str]) -> str:
    """Return a comma, unless every comma may separate thousands. Such cells are then refused."""
    thousands = re.compile(r"\D?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
    return "." if all(thousands.fullmatch(cell) for cell in cells if "," in cell) else ","


def _parse_sfreq(title: str, separator: str) -> float | None:
    """Return the rate in the title, or None if there is none or its spelling is ambiguous."""
    if not (match := _SFREQ.search(title)):
        return None
    whole, group, fraction, exponent = (
        match[name] or "" for name in ("whole", "group", "fraction", "exponent")
    )
    if fraction.startswith(",") and separator == "," and not match["unit"]:
        fraction = ""  # The comma starts the next cell.
    factor = 1000 if "khz" in f"{match['label']} {match['unit']}".casefold() else 1
    spellings = [whole + group[1:] + fraction.replace(",", ".") + exponent]
    if group and not fraction:  # "1,000" and "250.000": only one reading is a rate of EEG.
        spellings.append(f"{whole}.{group[1:]}{exponent}" if group[0] in ",." else whole)
    rates = [float(spelling) * factor for spelling in spellings]
    if len(rates) > 1:
        rates = [rate for rate in rates if _USUAL_SFREQS[0] <= rate <= _USUAL_SFREQS[1]]
    return rates[0] if len(rates) == 1 else None
