"""The experiment of the ISR-RELM paper (Li, Liu and Wang, 2015)."""

from collections.abc import Iterator
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

from bcibroad.learners.elm import ELMRegressor
from bcibroad.learners.incremental import IncrementalELMRegressor
from bcibroad.report.blocks import Block, Table, format_count
from bcibroad.reproduce.experiment import Experiment, compute_rmse, plot_curves
from bcibroad.reproduce.regression_sets import RegressionSet
from bcibroad.utils.arrays import Array

MAX_HIDDEN = 50
#: The paper's γ = 10⁸.
ALPHA = 2e-8
NOISE_LEVELS = (0, 0.1, 0.2)


def build_size_section(experiment: Experiment) -> Iterator[Block]:
    yield (
        f"An ELM grows to {MAX_HIDDEN} nodes with the paper's γ = 10⁸. The paper's “10% noise” is "
        "read as uniform in ±0.1 on the training targets. The paper takes the size of lowest test "
        "error, which is optimistic; bcibroad selects it by leave-one-out."
    )
    yield experiment.tabulate_regression_sets()
    sets = experiment.regression_sets
    records, curves = zip(
        *experiment.run_conditions("Sizes", _score_sizes, sets, NOISE_LEVELS), strict=True
    )
    results = pd.DataFrame(records)
    experiment.save_results("sizes", results)
    groups = results.groupby(["set", "noise"], sort=False)
    rows = [
        [
            *row.Index,
            f"{row.rmse:.4f} ({row.size:.0f})",
            f"{row.best_rmse:.4f} ({row.best_size:.0f})",
        ]
        for row in groups.mean().itertuples()
    ]
    caption = (
        f"Test RMSE as the mean of {format_count(experiment.runs, 'run')}, with the mean number "
        "of nodes in parentheses."
    )
    columns = ["set", "noise", "by leave-one-out", "best on test (optimistic)"]
    yield Table(caption, columns, rows, 2, name="sizes")
    sizes = pd.RangeIndex(1, MAX_HIDDEN + 1, name="Nodes")
    keys = [results["set"], results["noise"] + " noise"]
    means = pd.DataFrame(curves, columns=sizes).groupby(keys, sort=False).mean()
    table = means.stack().unstack("noise", sort=False)
    yield plot_curves("sizes", "Test error against the number of nodes.", table, "Test RMSE")
    rows = [
        [
            name,
            f"{1000 * runs['seconds'].median():.1f}",
            f"{1000 * runs['refit_seconds'].median():.1f}",
            f"{runs['refit_difference'].max():.0e}",
        ]
        for name, runs in results.groupby("set", sort=False)
    ]
    caption = (
        f"Median CPU time to score all {MAX_HIDDEN} sizes by growing one factor and by refitting "
        "at each size, and the largest difference between their test RMSEs."
    )
    columns = ["set", "growing (ms)", "refitting (ms)", "largest difference"]
    yield Table(caption, columns, rows, name="growth-time")


def _score_sizes(data: RegressionSet, noise: float, seed: int) -> tuple[dict[str, Any], Array]:
    """Return one run's row of the results, and its test RMSE at every size."""
    rng = np.random.default_rng(seed)
    X, y, X_test, y_test = data.draw_split(rng)
    y = y + rng.uniform(-noise, noise, len(y))
    model = IncrementalELMRegressor(MAX_HIDDEN, alpha=ALPHA, random_state=seed)
    start = process_time()
    curve = np.sqrt(model.fit(X, y, X_val=X_test, y_val=y_test).error_curve_)
    middle = process_time()
    outputs = [
        ELMRegressor(size, alpha=ALPHA, random_state=seed).fit(X, y).predict(X_test)
        for size in range(1, MAX_HIDDEN + 1)
    ]
    refit_curve, end = compute_rmse(y_test, np.array(outputs)), process_time()
    size = model.fit(X, y).n_hidden_
    record = {
        "set": data.name,
        "noise": f"{noise:.0%}",
        "seed": seed,
        "size": size,
        "rmse": curve[size - 1],
        "best_size": curve.argmin() + 1,
        "best_rmse": curve.min(),
        "seconds": middle - start,
        "refit_seconds": end - middle,
        "refit_difference": np.abs(curve - refit_curve).max(),
    }
    return record, curve
