"""The array type of annotations, whose shapes the docstrings give, and row subsampling."""

import math
from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]


def subsample_rows(rows: Array, max_count: int) -> Array:
    """Return at most ``max_count`` evenly spaced rows."""
    return rows[:: max(math.ceil(len(rows) / max_count), 1)]
