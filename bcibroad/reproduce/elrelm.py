"""The experiment of the ELRELM paper (Wang, Cao and Liu, 2019)."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bcibroad.learners.elm import ELMRegressor
from bcibroad.report.blocks import Block, Cell, Table, format_count, format_percent
from bcibroad.reproduce.experiment import Experiment, compute_rmse, format_errors, plot_curves
from bcibroad.reproduce.regression_sets import RegressionSet, Split

OUTLIER_PERCENTAGES = (0, 10, 20, 30, 40)
#: A run takes at most this many rows, because it tunes seven learners by cross-validation.
MAX_ROWS = 1000
#: The `loss` of each method. L1, Huber, bisquare and Welsch are the variants of IRWELM.
METHODS = {
    "ELM": "squared",
    "WELM": "weighted",
    "L1": "l1",
    "Huber": "huber",
    "bisquare": "bisquare",
    "Welsch": "welsch",
    "ELRELM": "exp_laplace",
}
_IRWELM = ["L1", "Huber", "bisquare", "Welsch"]


def draw_split_with_outliers(data: RegressionSet, percentage: int, seed: int) -> Split:
    """Draw a split, and replace some training targets by uniform draws from their range."""
    rng = np.random.default_rng(seed)
    split = data.draw_split(rng, MAX_ROWS)
    y = split.y_train
    rows = rng.choice(len(y), round(percentage / 100 * len(y)), replace=False)
    y[rows] = rng.uniform(y.min(), y.max(), len(rows))
    return split


def build_outlier_section(experiment: Experiment) -> Iterator[Block]:
    yield (
        "Some training targets are replaced by uniform draws from their range. Every learner has "
        "200 sigmoid nodes, and selects its penalty and scale on those training rows. L1, Huber, "
        f"bisquare and Welsch are the losses of IRWELM. A run takes {MAX_ROWS:,} rows at most."
    )
    yield experiment.tabulate_regression_sets()
    sets = experiment.regression_sets
    runs = experiment.run_conditions("Outliers", _score_methods, sets, OUTLIER_PERCENTAGES)
    results = pd.DataFrame(chain.from_iterable(runs))
    experiment.save_results("outliers", results)
    means = results.pivot_table(["rmse", "mae"], ["set", "outliers"], "method", sort=False)
    for metric, name in {"rmse": "outliers", "mae": "outliers-mae"}.items():
        rows: list[list[str | Cell]] = [
            [set_name, f"{percentage}%", *format_errors(errors)]
            for (set_name, percentage), *errors in means[metric].itertuples()
        ]
        caption = f"Test {metric.upper()} as the mean of {format_count(experiment.runs, 'run')}."
        yield Table(caption, ["set", "outliers", *METHODS], rows, 2, name=name)
    curves = means["rmse"].rename_axis(["set", "Outliers (%)"])
    yield plot_curves("outliers", "Test error against the outliers.", curves, "Test RMSE")
    rmse = means["rmse"].xs(20, level="outliers")
    baselines = rmse[["ELM", "WELM"]].assign(IRWELM=rmse[_IRWELM].min(axis=1))
    reductions = 1 - baselines.rdiv(rmse["ELRELM"], axis=0)
    rows = [[name, *map(format_percent, values)] for name, *values in reductions.itertuples()]
    caption = (
        "ELRELM's reduction of the RMSE at 20% outliers, in % of each baseline's. IRWELM is the "
        "best of its four losses."
    )
    published = ["yacht, as published", "57.8", "36.1", "11.2"]
    yield Table(caption, ["set", *baselines], [*rows, published], name="reduction")
    steps = results[results["method"] == "ELRELM"].groupby("set", sort=False)
    medians = steps[["steps_to_1_percent", "steps"]].median()
    rows = [[name, f"{early:.0f}", f"{total:.0f}"] for name, early, total in medians.itertuples()]
    caption = "ELRELM's median number of steps. The paper reports convergence within 15."
    yield Table(
        caption, ["set", "to within 1% of the last objective", "to stop"], rows, name="steps"
    )


def _score_methods(data: RegressionSet, percentage: int, seed: int) -> list[dict[str, Any]]:
    X, y, X_test, y_test = draw_split_with_outliers(data, percentage, seed)
    records = []
    for method, loss in METHODS.items():
        model = ELMRegressor(loss=loss, random_state=seed).fit(X, y)
        outputs = model.predict(X_test)
        curve = np.zeros(1) if model.objective_curve_ is None else model.objective_curve_
        records.append(
            {"set": data.name, "outliers": percentage, "method": method, "seed": seed}
            | {"rmse": compute_rmse(y_test, outputs), "mae": np.abs(outputs - y_test).mean()}
            | {"steps": model.n_iter_, "steps_to_1_percent": np.argmax(curve <= 1.01 * curve[-1])}
        )
    return records
