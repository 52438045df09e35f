"""What the experiments share: seeded parallel runs, and the layout of their tables and figures."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from bcibroad.report import plotting
from bcibroad.report.blocks import Cell, Plot, Table
from bcibroad.reproduce.regression_sets import TRAIN_FRACTION, RegressionSet
from bcibroad.utils.arrays import Array
from bcibroad.utils.spreadsheet import format_csv

logger = logging.getLogger(__name__)
PROGRESS_INTERVAL_SECONDS = 5
MAX_PANEL_COLUMNS = 3


@dataclass(frozen=True)
class Experiment:
    """The options of a paper's experiments."""

    regression_sets: Sequence[RegressionSet]
    runs: int
    seed: int
    jobs: int
    output_directory: Path

    def run_conditions[T](
        self, title: str, function: Callable[..., T], *axes: Sequence[Any]
    ) -> list[T]:
        """Call ``function(*condition, seed)`` for each combination of ``axes``, and each run."""
        seeds = [(self.seed + 1_000_003 * run) % 2**32 for run in range(self.runs)]
        tasks = [delayed(_call_single_threaded)(function, *a) for a in product(*axes, seeds)]
        results: list[T] = []
        log_progress = make_progress_logger(title)
        for result in Parallel(self.jobs, return_as="generator")(tasks):
            results.append(result)
            log_progress(len(results), len(tasks))
        return results

    def save_results(self, name: str, results: pd.DataFrame) -> None:
        """Write the score of each run to ``tables/{name}.csv``."""
        (self.output_directory / "tables" / f"{name}.csv").write_bytes(format_csv(results))

    def tabulate_regression_sets(self) -> Table:
        caption = (
            f"The regression sets. Each run trains on a random {TRAIN_FRACTION:.0%} of the rows, "
            "with the targets scaled to [0, 1]."
        )
        rows = [[s.name, s.description, *map(str, s.X.shape)] for s in self.regression_sets]
        return Table(caption, ["set", "source", "rows", "features"], rows, 2, has_scores=False)


def make_progress_logger(title: str) -> Callable[[int, int], None]:
    """Make a callback that logs the numbers of finished and total tasks, every few seconds."""
    last_time = -math.inf

    def log_progress(n_done: int, n_total: int) -> None:
        nonlocal last_time
        if monotonic() - last_time >= PROGRESS_INTERVAL_SECONDS:
            logger.info("%s: %d of %d tasks done.", title, n_done, n_total)
            last_time = monotonic()

    return log_progress


def compute_rmse(y_true: Array, outputs: Array) -> Array:
    """Compute the root mean squared error along the last axis."""
    return np.sqrt(np.mean((outputs - y_true) ** 2, axis=-1))


def format_errors(errors: Sequence[float]) -> list[Cell]:
    """Format a row of errors, with the lowest in bold."""
    return [Cell(f"{error:.4f}", bool(error == min(errors))) for error in errors]


def plot_curves(name: str, caption: str, curves: pd.DataFrame, ylabel: str) -> Plot:
    """Plot a panel for each value of the first index level, and a line for each column."""
    panels = curves.groupby(level=0, sort=False)
    n_rows = math.ceil(panels.ngroups / MAX_PANEL_COLUMNS)
    n_columns = math.ceil(panels.ngroups / n_rows)
    figure, grid = plotting.make_subplots(n_rows, n_columns, 2.5 * n_rows)
    for axes, (title, table) in zip(grid.flat, panels, strict=False):
        x = table.index.get_level_values(1)
        for index, column in enumerate(table):
            axes.plot(x, table[column], linewidth=1.3, **plotting.get_line_style(index))
        axes.set(title=plotting.format_label(title), xlabel=x.name, ylabel=ylabel)
        axes.grid(axis="y")
    for axes in grid.flat[panels.ngroups :]:
        axes.remove()
    plotting.add_legend(figure, grid[0, 0].lines, list(curves.columns))
    return Plot(name, caption, figure)


def _call_single_threaded[T](function: Callable[..., T], *arguments: Any) -> T:
    # Multithreaded BLAS is slower at these sizes, and would make the results depend on `jobs`.
    with threadpool_limits(1):
        return function(*arguments)
