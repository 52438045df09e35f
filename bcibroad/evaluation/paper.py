"""The grids of the LP-BLS paper, scored on test trials."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from bcibroad.features.base import LabeledArray
from bcibroad.learners.base import encode_signed_targets
from bcibroad.learners.grid import PAPER_ALPHA, PAPER_GRID, broad_grid, elm_grid
from bcibroad.model_selection.scoring import (
    ParameterSet,
    count_neighbor_votes,
    expand_binary_scores,
)
from bcibroad.utils.arrays import Array

type Grid = Mapping[str, Sequence[Any]]

GRIDS: dict[str, Grid] = {
    "csp+lpbls": PAPER_GRID,
    "csp+bls": {**PAPER_GRID, "p": (2.0,)},
    "csp+elm": {"n_hidden": range(1, 300, 2)},
    "csp+lda": {},
    "csp+knn": {"n_neighbors": range(1, 21)},
    "csp+svm": {"gamma": [2.0**exponent for exponent in range(-7, 8)]},
}
#: The parameters whose values share one incremental solve.
_BATCHED_PARAMETERS = ("n_groups", "n_enhancement", "n_hidden")


def count_correct(name: str, training: LabeledArray, test: LabeledArray, seed: int) -> Array:
    """Count the correct test predictions of each parameter set of a grid, in flat order."""

    def count_matches(scores: Array) -> Array:
        return np.count_nonzero(scores.argmax(axis=-1) == test.y_encoded, axis=-1)

    return _evaluate_grid(name, GRIDS[name], training, test.X, seed, count_matches).ravel()


def get_parameter_set(name: str, flat_index: int) -> ParameterSet:
    """Return the parameter set at an index of `count_correct`."""
    grid = GRIDS[name]
    indices = map(int, np.unravel_index(flat_index, [len(values) for values in grid.values()]))
    return {key: grid[key][index] for key, index in zip(grid, indices, strict=True)}


def compute_scores(
    name: str, params: ParameterSet, training: LabeledArray, features: Array, seed: int
) -> Array:
    """Compute the scores (n_trials, n_classes) of one parameter set, exactly as the search did.

    It is solved in the same batch as in the search. Alone it would stop elsewhere within the
    solver's tolerance, and a trial on the decision boundary could change class.
    """
    grid = {
        key: GRIDS[name][key] if key in _BATCHED_PARAMETERS else [params[key]] for key in params
    }
    scores = _evaluate_grid(name, grid, training, features, seed, np.asarray)
    index = tuple(grid[key].index(params[key]) for key in params)
    return scores[index].reshape(len(features), -1).astype(float)


def _evaluate_grid(
    name: str,
    grid: Grid,
    training: LabeledArray,
    features: Array,
    seed: int,
    reduce_scores: Callable[[Array], Array],
) -> Array:
    """Reduce the scores of each parameter set. As in the paper, classes are not balanced."""
    X, y = training.X, training.y_encoded
    if name == "csp+knn":
        counts = np.array(grid["n_neighbors"])
        return reduce_scores(
            count_neighbor_votes(KNeighborsClassifier(), counts, training, features)
        )
    if name in {"csp+lda", "csp+svm"}:
        learners = [SVC(gamma=gamma) for gamma in grid.get("gamma", [])]
        fits = [learner.fit(X, y) for learner in learners or [LinearDiscriminantAnalysis()]]
        scores = [expand_binary_scores(fit.decision_function(features)) for fit in fits]
        return reduce_scores(np.array(scores))
    search: Callable[..., Array] = elm_grid if name == "csp+elm" else broad_grid
    return search(
        X,
        encode_signed_targets(y, y.max() + 1),
        features,
        **grid,
        alpha=PAPER_ALPHA,
        seed=seed,
        summarise=lambda outputs: reduce_scores(expand_binary_scores(outputs)),
    )
