"""Regression data sets for the experiments: built-in ones, and the user's tables."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_diabetes, make_friedman1

from bcibroad.io.table import read_table
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

TRAIN_FRACTION = 0.65
MIN_ROWS = 20
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


class Split(NamedTuple):
    X_train: Array
    y_train: Array
    X_test: Array
    y_test: Array


class RegressionSet(NamedTuple):
    name: str
    X: Array
    y: Array
    #: The origin of the data, and anything that was left out of it.
    description: str

    def draw_split(self, rng: np.random.Generator, max_rows: int | None = None) -> Split:
        """Split at most ``max_rows`` random rows, with the targets scaled to [0, 1]."""
        rows = rng.permutation(len(self.y))[:max_rows]
        train, test = np.split(rows, [round(TRAIN_FRACTION * len(rows))])
        y = (self.y - self.y.min()) / np.ptp(self.y)
        return Split(self.X[train], y[train], self.X[test], y[test])


def load_builtin_sets() -> list[RegressionSet]:
    """Load the sets that need no download."""
    diabetes = load_diabetes()
    X, y = make_friedman1(400, noise=0.5, random_state=0)
    return [
        RegressionSet("diabetes", diabetes.data, diabetes.target, "from scikit-learn"),
        RegressionSet("Friedman 1 (simulated)", X, y, "simulated by scikit-learn"),
    ]


def read_regression_set(path: Path) -> RegressionSet:
    """Read a table of numbers with one sample per row and the target in the last column.

    Titles and headers above the numbers are skipped, and so are rows with missing values.
    """
    table = read_table(path)
    width = sum(any(row[index] for row in table.rows[-10:]) for index in range(len(table.rows[0])))
    first_row = next((i for i, row in enumerate(table.rows) if _is_data_row(row, width)), None)
    if first_row is None or width < 2:
        raise InputError(
            f"{path.name} is not a table of numbers. `data` takes one sample per row, with the "
            "features first and the target in the last column."
        )
    decimal = _detect_decimal_mark(path, [cell for row in table.rows[first_row:] for cell in row])
    *columns, surplus = table.read_columns(first_row, [True] * len(table.rows[0]), decimal)
    for index, column in enumerate(columns, 1):
        if column.invalid_cell:
            row, text = column.invalid_cell
            raise InputError(
                f"{path.name} has {text[:40]!r} in column {index} of data row {row + 1}. Every "
                "cell must be a number: encode categories as numbers, or delete the column."
            )
    if surplus.invalid_cell or not np.isnan(surplus.values).all():
        raise InputError(f"{path.name} has rows with more than {len(columns)} cells.")
    header = table.rows[first_row - 1] if first_row else [""] * len(columns)
    indices = [index for index, column in enumerate(columns) if not np.isnan(column.values).all()]
    if any(header[indices[-1] + 1 :]) and all(header[index] for index in indices[1:]):
        raise InputError(f"The last column of {path.name}, which is the target, has no values.")
    if any(header[1:]) and not header[0] and indices[0] == 0:  # The index of a pandas DataFrame.
        del indices[0]
    values = np.column_stack([columns[index].values for index in indices])
    is_complete = np.isfinite(values).all(axis=1)
    X, y = values[is_complete, :-1], values[is_complete, -1]
    if len(y) < MIN_ROWS or not X.size or np.ptp(y) == 0:
        raise InputError(
            f"{path.name} must have at least {MIN_ROWS} complete rows, a feature, and a last "
            f"column that varies; it has {len(y)} complete rows of {values.shape[1]} columns."
        )
    description = f"{path.name}; the target is column {indices[-1] + 1}"
    if not is_complete.all():
        description += f"; rows left out for missing values: {np.sum(~is_complete)}"
    return RegressionSet(path.stem, X, y, description)


def _detect_decimal_mark(path: Path, cells: list[str]) -> str:
    with_commas = [cell for cell in cells if "," in cell]
    if not with_commas or any("." in cell for cell in cells):
        return "."
    if all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in with_commas):
        raise InputError(
            f"In {path.name}, the comma of {with_commas[0]} may be a decimal mark or a thousands "
            "separator. Save the table with decimal points and without thousands separators."
        )
    return ","


def _is_data_row(row: list[str], width: int) -> bool:
    cells = [cell for cell in row if cell]
    is_default_header = cells == [str(index) for index in range(len(cells))]  # As pandas writes.
    n_numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return 2 * n_numbers > width and not (is_default_header and len(cells) > 2)
