"""The experiments of the LP-BLS paper (Zheng and Chen, 2019)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bcibroad.datasets.sources import Source
from bcibroad.decoding.registry import PAPER_DECODERS
from bcibroad.evaluation.config import EvaluationConfig
from bcibroad.evaluation.runner import run_evaluation
from bcibroad.evaluation.sources import make_preprocessing
from bcibroad.learners.grid import PAPER_ALPHA, PAPER_GRID, broad_grid
from bcibroad.learners.lpbls import LPBLSRegressor
from bcibroad.report import plotting
from bcibroad.report.blocks import Block, Cell, Plot, Table, format_count
from bcibroad.report.context import ReportContext
from bcibroad.report.scores import tabulate_subjects
from bcibroad.report.table import format_notes
from bcibroad.reproduce.experiment import (
    Experiment,
    compute_rmse,
    format_errors,
    make_progress_logger,
)
from bcibroad.reproduce.regression_sets import RegressionSet, Split
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

NOISES = ("Gaussian", "uniform", "impulses")
N_SINC_SAMPLES = 500
#: A run on a user's table takes at most this many rows, because the grid holds all its nodes.
MAX_ROWS = 1000
CONVERGENCE_POWERS = (1, 1.2, 1.5, 2.5, 3, 4)
_SIMULATED = ("simulated data",)
_OPTIMISTIC = "best on test (optimistic)"


def draw_noisy_split(data: RegressionSet | None, noise: str, rng: np.random.Generator) -> Split:
    """Draw a split of ``data``, or of sin(x)/x for None, with noise on the training targets."""
    if data is None:
        X = rng.uniform(-10, 10, (2, N_SINC_SAMPLES, 1))
        y = np.sinc(X[..., 0] / np.pi)
        split = Split(X[0], y[0], X[1], y[1])
    else:
        split = data.draw_split(rng, MAX_ROWS)
    size = len(split.y_train)
    errors = {
        "Gaussian": rng.normal(0, 0.1, size),
        "uniform": rng.uniform(-0.4, 0.4, size),
        "impulses": (rng.random(size) < 0.03) * rng.normal(0, 10 * split.y_train.std(), size),
    }
    return split._replace(y_train=split.y_train + errors[noise])


def iter_fixed_point_weights(
    nodes: Array, y: Array, p: float, alpha: float, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield the paper's iterates w ← (UᵀΛU + (alpha/p)·I)⁻¹UᵀΛy with Λ = |e|ᵖ⁻², at most 30."""
    weights: Array = rng.standard_normal((nodes.shape[1],))
    for _ in range(30):
        weighted = nodes.T * np.maximum(np.abs(y - nodes @ weights), 1e-8) ** (p - 2)
        system, previous = weighted @ nodes + alpha / p * np.eye(len(weights)), weights
        try:
            weights = np.linalg.solve(system, weighted @ y)
        except np.linalg.LinAlgError:
            weights = np.linalg.lstsq(system, weighted @ y)[0]
        yield weights
        if np.linalg.norm(weights - previous) <= 1e-6 * np.linalg.norm(weights):
            return


def build_regression_section(experiment: Experiment) -> Iterator[Block]:
    sets, powers = [None, *experiment.regression_sets], PAPER_GRID["p"]
    yield (
        f"sinc is sin(x)/x on [−10, 10], with {N_SINC_SAMPLES} noisy training points and as many "
        "clean test points. The noise is Gaussian of variance 0.01, uniform in ±0.4, or impulses "
        "on 3% of the points with 100 times the variance of the targets. In the paper the best p "
        "is 2, 2.5 and 1.5 under these noises."
    )
    if experiment.regression_sets:
        yield f"Each table gets the same noises. A run takes at most {MAX_ROWS:,} of its rows."
        yield experiment.tabulate_regression_sets()
    results = experiment.run_conditions("Regression", _score_powers, sets, NOISES)
    rows: list[list[str | Cell]] = []
    records = []
    for index, start in enumerate(range(0, len(results), experiment.runs)):
        data, noise = sets[index // len(NOISES)], NOISES[index % len(NOISES)]
        name = data.name if data else "sinc (simulated)"
        default, grid = map(np.array, zip(*results[start : start + experiment.runs], strict=True))
        # Each grid point is averaged over the runs before the best is taken.
        grid = grid.reshape(experiment.runs, -1, len(powers))
        best = grid[:, grid.mean(axis=0).argmin(axis=0), np.arange(len(powers))]
        for settings, errors in {"defaults": default, _OPTIMISTIC: best}.items():
            rows.append([name, noise, settings, *format_errors(errors.mean(axis=0))])
            records += [
                (name, noise, settings, powers[column], run, error)
                for (run, column), error in np.ndenumerate(errors)
            ]
    columns = ["set", "noise", "settings"]
    experiment.save_results("noise", pd.DataFrame(records, columns=[*columns, "p", "run", "rmse"]))
    caption = (
        f"Test RMSE as the mean of {format_count(experiment.runs, 'run')}, with the defaults and "
        "at the best point of the paper's grid."
    )
    yield Table(caption, [*columns, *(f"p = {p:g}" for p in powers)], rows, 3, name="noise")
    yield _plot_sinc_fits(experiment.seed)


def build_convergence_section(experiment: Experiment) -> Iterator[Block]:
    results = experiment.run_conditions("Convergence", _compute_excess_curves, CONVERGENCE_POWERS)
    figure, (panels,) = plotting.make_subplots(1, 2, 2.6, sharey=True)
    rows = []
    for index, p in enumerate(CONVERGENCE_POWERS):
        runs = results[index * experiment.runs : (index + 1) * experiment.runs]
        for first_step, (axes, curve) in enumerate(zip(panels, runs[0], strict=True)):
            steps = first_step + np.arange(len(curve))
            axes.plot(steps, np.maximum(curve, 1e-10), **plotting.get_line_style(index))
        medians = np.median([(len(a) - 1, len(b), b[-1]) for a, b in runs], axis=0)
        rows.append([f"{p:g}", f"{medians[0]:.0f}", f"{medians[1]:.0f}", f"{medians[2]:.0e}"])
    for axes, title in zip(panels, ("bcibroad's solver", "The paper's iteration"), strict=True):
        axes.set(title=title, xlabel="Step", yscale="log", ylim=(1e-10, 1e4))
        axes.yaxis.set_major_formatter("{x:.0e}")  # The report's style turns mathtext off.
        axes.locator_params(axis="x", integer=True)
    panels[0].set_ylabel("Objective / minimum − 1")
    plotting.add_legend(figure, panels[0].lines, [f"p = {p:g}" for p in CONVERGENCE_POWERS])
    caption = (
        "Convergence on sinc with Gaussian noise, with 3 groups of 4 feature nodes and 31 "
        "enhancement nodes, as medians over the runs. The excess is the paper's last objective "
        "over the lowest that either method found, minus 1."
    )
    columns = ["p", "bcibroad's steps", "the paper's steps", "the paper's excess"]
    yield Table(caption, columns, rows, name="convergence", caveats=_SIMULATED)
    yield Plot("convergence", "The objective at each step of the first run.", figure, _SIMULATED)


def build_eeg_section(experiment: Experiment, sources: Sequence[Source]) -> Iterator[Block]:
    yield (
        "Six classifiers on six CSP features. The paper reports each one's best accuracy over its "
        "grid on BCI Competition III IVa, and finds LP-BLS best on al, av, aw and the mean. The "
        "first table follows that protocol. The second selects the hyperparameters on training "
        "trials, and so estimates the accuracy on new data."
    )
    preprocessing = make_preprocessing(sources, band="auto", window="auto")
    for protocol in ("paper", "nested"):
        config = EvaluationConfig(
            decoders=PAPER_DECODERS, protocol=protocol, runs=experiment.runs, seed=experiment.seed
        )
        progress = make_progress_logger(f"EEG, {protocol} protocol")
        evaluation = run_evaluation(
            sources,
            config,
            preprocessing,
            jobs=experiment.jobs,
            with_figures=False,
            progress=progress,
        )
        for name, reason in evaluation.failures.items():
            raise InputError(f"Subject {name}: {reason}")
        experiment.save_results(f"eeg-{protocol}", evaluation.results)
        table = tabulate_subjects(ReportContext(evaluation), "accuracy")
        yield replace(table, name=f"eeg-{protocol}", caveats=evaluation.caveats)
    yield from format_notes(evaluation)


def _score_powers(data: RegressionSet | None, noise: str, seed: int) -> tuple[Array, Array]:
    """Compute the test RMSE for each p with the defaults, and at every grid point."""
    X, y, X_test, y_test = draw_noisy_split(data, noise, np.random.default_rng(seed))
    models = [LPBLSRegressor(p, random_state=seed).fit(X, y) for p in PAPER_GRID["p"]]
    grid_errors = broad_grid(
        X,
        y[:, None],
        X_test,
        **PAPER_GRID,
        alpha=PAPER_ALPHA,
        seed=seed,
        summarise=lambda outputs: compute_rmse(y_test, outputs[..., 0]),
    )
    return compute_rmse(y_test, np.array([m.predict(X_test) for m in models])), grid_errors


def _plot_sinc_fits(seed: int) -> Plot:
    figure, (panels,) = plotting.make_subplots(1, len(NOISES), 2.3, sharey=True)
    x, powers = np.linspace(-10, 10, 200)[:, None], PAPER_GRID["p"][:3]
    for axes, noise in zip(panels, NOISES, strict=True):
        X, y, _, _ = draw_noisy_split(None, noise, np.random.default_rng(seed))
        axes.plot(X, y, ".", color="0.75", markersize=2)
        for index, p in enumerate(powers):
            fit = LPBLSRegressor(p, random_state=seed).fit(X, y).predict(x)
            axes.plot(x, fit, linewidth=1.2, **plotting.get_line_style(index))
        axes.set(title=noise, xlabel="x", ylim=(-0.7, 1.4))
    plotting.add_legend(figure, panels[0].lines[1:], [f"p = {p:g}" for p in powers])
    return Plot("sinc", "The first run's fits to sinc, with the defaults.", figure, _SIMULATED)


def _compute_excess_curves(p: float, seed: int) -> tuple[Array, Array]:
    """Compute the objective over its minimum, minus 1, for our solver and the paper's."""
    rng = np.random.default_rng(seed)
    X, y, _, _ = draw_noisy_split(None, "Gaussian", rng)
    model = LPBLSRegressor(
        p, n_groups=3, group_size=4, n_enhancement=31, alpha=PAPER_ALPHA, random_state=seed
    ).fit(X, y)
    nodes = np.column_stack([np.ones(len(X)), model.nodes_.transform(X)])
    paper_curve = [
        np.sum(np.abs(y - nodes @ weights) ** p) + PAPER_ALPHA / 2 * weights[1:] @ weights[1:]
        for weights in iter_fixed_point_weights(nodes, y, p, PAPER_ALPHA, rng)
    ]
    curve = np.asarray(model.objective_curve_)
    minimum = min(curve.min(), *paper_curve)
    return curve / minimum - 1, np.array(paper_curve) / minimum - 1
