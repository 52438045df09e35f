"""The learners' speed and memory, each beside its baseline on one core. The data are simulated.

python -m benchmarks.learners [grid] [sizes] [large] [update] [scaling]
"""

import argparse
import contextlib
import inspect
import io
import itertools
from functools import partial

import numpy as np

from bcibroad.learners.elm import ELMRegressor
from bcibroad.learners.grid import PAPER_ALPHA, PAPER_GRID, broad_grid
from bcibroad.learners.incremental import IncrementalELMRegressor
from bcibroad.learners.lpbls import LPBLSClassifier, LPBLSRegressor
from bcibroad.learners.nodes import SigmoidNodes
from bcibroad.reproduce.elrelm import METHODS, draw_split_with_outliers
from bcibroad.reproduce.experiment import compute_rmse
from bcibroad.reproduce.regression_sets import read_regression_set
from benchmarks import DATA, literal
from benchmarks.timing import format_markdown_table, measure_cpu_seconds, measure_process_cost


def make_two_classes(n_samples, distance=2.25):
    """Six features like CSP's, with class means ``distance`` standard deviations apart."""
    y = np.resize([1.0, -1.0], n_samples)
    axis = np.array([1, -1, 0.5, -0.5, 0.2, -0.2])
    noise = np.random.default_rng(0).standard_normal((n_samples, 6))
    return noise + distance / 2 * np.outer(y, axis / np.linalg.norm(axis)), y


def make_regression(n_samples, dtype=np.float64):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_samples, 20), dtype)
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.standard_normal(n_samples, dtype)


def compare_times(work, baseline, function, baseline_function, scale=1.0, rounds=3):
    """Return a row of the table. The two alternate, so that other load slows both."""
    times = np.array(
        [
            [measure_cpu_seconds(function, 1), scale * measure_cpu_seconds(baseline_function, 1)]
            for _ in range(rounds)
        ]
    )
    fast, slow = times.min(axis=0)
    return work, f"{fast:.3g} s", baseline, f"{slow:.3g} s", f"{slow / fast:.3g}×"


def fit_hpelm(X, y, n_hidden, *options, **validation):
    import hpelm

    with contextlib.redirect_stdout(io.StringIO()):
        model = hpelm.ELM(X.shape[1], 1, norm=0.5, precision="double")
        model.add_neurons(n_hidden, "sigm")
        model.train(X, y[:, None], "r", *options, **validation)


def measure_grid():
    rng = np.random.default_rng(0)
    points = list(itertools.product(*PAPER_GRID.values()))
    sample = [points[index] for index in rng.choice(len(points), 200, replace=False)]

    def fit_each_point(X_train, y, X_test):
        for point in sample:
            literal.compute_lpbls_outputs(X_train, y, X_test, *point, PAPER_ALPHA, rng)

    for n_train, distance in itertools.product((28, 224), (2.25, 5.0)):
        X, y = make_two_classes(280, distance)
        train, y, test = X[:n_train], y[:n_train], X[n_train:]
        yield compare_times(
            f"the paper's grid, {n_train} trials, classes {distance} SD apart",
            "the literal algorithm, from 200 random points",
            partial(broad_grid, train, y[:, None], test, **PAPER_GRID, alpha=PAPER_ALPHA, seed=0),
            partial(fit_each_point, train, y, test),
            len(points) / len(sample),
        )


def measure_sizes():
    X, y = make_regression(12_000)
    X, y, X_val, y_val = X[:10_000], y[:10_000], X[10_000:], y[10_000:]
    rng = np.random.default_rng(0)

    def refit_sizes():
        for n_hidden in range(13, 501, 25):
            literal.compute_elm_outputs(X, y, X_val, n_hidden, 1.0, rng)

    search = partial(fit_hpelm, X, y, 500, "V", Xv=X_val, Tv=y_val[:, None])
    given, auto = (IncrementalELMRegressor(500, alpha=a, random_state=0) for a in (1.0, "auto"))
    for selection, function in {
        "2,000 held out": partial(given.fit, X, y, X_val=X_val, y_val=y_val),
        "leave-one-out": partial(given.fit, X, y),
        "leave-one-out, `alpha` too": partial(auto.fit, X, y),
    }.items():
        work = f"ELM, best of 1..500 nodes, 10,000 samples, {selection}"
        yield compare_times(work, "refitting, from every 25th size", function, refit_sizes, 25)
        yield compare_times(work, "`hpelm`'s validation search", function, search)


def fit_large(dtype):
    ELMRegressor(1000, alpha=1.0, random_state=0).fit(*make_regression(100_000, dtype))


def measure_large():
    for dtype in ("float64", "float32"):
        # Importing this module would add the report's libraries to the peak.
        code = "\n".join(
            [
                "import numpy as np; from bcibroad import ELMRegressor",
                *map(inspect.getsource, (make_regression, fit_large)),
                f"fit_large({dtype!r})",
            ]
        )
        peak = measure_process_cost("-c", code).mebibytes
        yield compare_times(
            f"one ELM, 100,000 × 20, 1,000 nodes, {dtype} (process peak {peak:.0f} MiB)",
            "`hpelm` in float64",
            partial(fit_large, dtype),
            lambda: fit_hpelm(*make_regression(100_000), 1000),
        )


def measure_update():
    X, y = make_two_classes(2200)
    model = partial(LPBLSClassifier, 2, n_enhancement=168, alpha=1.0, random_state=0)
    online = model().fit(X[:2000], y[:2000])

    def update_each_sample():
        for row in range(2000, 2200):
            online.partial_fit(X[row : row + 1], y[row : row + 1])

    yield compare_times(
        "200 more trials, one at a time, 2,000 seen, 200 nodes, p = 2",
        "200 fresh fits",
        update_each_sample,
        lambda: model().fit(X[:2001], y[:2001]),
        200,
        rounds=5,
    )


def measure_scaling():
    model = LPBLSRegressor(random_state=0)
    yield compare_times(
        "LP-BLS with its defaults, 10,000 × 20",
        "the same on 100,000 × 20",
        partial(model.fit, *make_regression(10_000)),
        partial(model.fit, *make_regression(100_000)),
    )


class UniformNodes(SigmoidNodes):
    """The nodes of the usual ELM: weights and biases uniform in ±1, on inputs scaled to ±1."""

    def _initialize_weights(self, inputs, weights):
        self.mean_, self.gain_ = inputs.min(0) + np.ptp(inputs, 0) / 2, 2 / np.ptp(inputs, 0)
        shape = inputs.shape[1] + 1, self.n_hidden
        self.weights_ = np.random.default_rng(self.seed_).uniform(-1, 1, shape)


class UniformELM(ELMRegressor):
    def _make_nodes(self):
        return UniformNodes(self.n_hidden, self.random_state), self.n_hidden


def print_node_comparison():
    """Compare our nodes with uniform ones by the test RMSE on yacht with outliers, over 10 runs."""
    data, rows = read_regression_set(DATA / "uci" / "yacht.txt"), []
    for name, learner in {"bcibroad's": ELMRegressor, "uniform": UniformELM}.items():
        errors = []
        for seed in range(10):
            X, y, X_test, y_test = draw_split_with_outliers(data, 20, seed)
            models = [learner(loss=loss, random_state=seed).fit(X, y) for loss in METHODS.values()]
            errors.append([compute_rmse(y_test, model.predict(X_test)) for model in models])
        rows.append([name, *(f"{error:.4f}" for error in np.mean(errors, axis=0))])
    print(format_markdown_table(["nodes", *METHODS], rows))


def main():
    parts = {
        "grid": measure_grid,
        "sizes": measure_sizes,
        "large": measure_large,
        "update": measure_update,
        "scaling": measure_scaling,
    }
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument(
        "--uniform-nodes",
        action="store_true",
        help=print_node_comparison.__doc__,
    )
    arguments = parser.parse_args()
    if arguments.uniform_nodes:
        return print_node_comparison()
    rows = [row for name in arguments.parts or parts for row in parts[name]()]
    print(format_markdown_table(["work", "bcibroad", "baseline", "its time", "ratio"], rows))


if __name__ == "__main__":
    main()
