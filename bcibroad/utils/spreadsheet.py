"""CSV files that are safe to open in a spreadsheet."""

import re

import pandas as pd

#: Text that a spreadsheet would run as a formula. Plain signed numbers are excluded.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d*)?\Z)(\s*[=+\-@]|[\t\r])")


def format_csv(table: pd.DataFrame, *, header: bool = True) -> bytes:
    """Return the table as UTF-8 CSV, with an apostrophe before text that looks like a formula."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].map(
            {value: _escape_formula(value) for value in table[name].unique()}
        )
    safe.columns = [_escape_formula(name) for name in table.columns]
    return safe.to_csv(index=False, header=header, lineterminator="\n").encode()


def _escape_formula(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
