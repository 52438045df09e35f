"""Test outputs of one learner for many parameter sets, sharing nodes and solver work."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from bcibroad.learners.basis import Basis
from bcibroad.learners.kernel import Kernel
from bcibroad.learners.problem import Problem
from bcibroad.learners.robust import RobustLearner
from bcibroad.learners.solver import solve
from bcibroad.utils.arrays import Array


def compute_path_outputs(
    learner: RobustLearner,
    parameter_sets: Sequence[Mapping[str, Any]],
    X: Array,
    targets: Array,
    sample_weight: Array,
    X_test: Array,
) -> Array:
    """Fit ``learner`` with each parameter set, to the precision that model selection needs.

    Sets with equal nodes share one decomposition, and sets that differ only in ``alpha`` are
    solved in one batch.

    Parameters
    ----------
    learner : RobustLearner
        Not modified. `has_fixed_hyperparameters` must be true for every parameter set.
    parameter_sets : sequence of mapping
        Values that override the learner's parameters. All sets have the same keys.
    X : ndarray of shape (n_samples, n_features)
        Training samples, which are not validated.
    targets : ndarray of shape (n_samples, n_outputs)
        Training targets, such as those of `encode_signed_targets`.
    sample_weight : ndarray of shape (n_samples,)
        Positive weights.
    X_test : ndarray of shape (n_test, n_features)
        The samples to compute outputs for.

    Returns
    -------
    outputs : ndarray of shape (n_parameter_sets, n_test, n_outputs)
    """
    learner = clone(learner)
    groups: dict[str, list[int]] = defaultdict(list)
    for index, parameters in enumerate(parameter_sets):
        groups[repr({**parameters, "alpha": None})].append(index)
    paths = []
    for indices in groups.values():
        learner.set_params(**parameter_sets[indices[0]])._validate_params()
        loss = learner._make_loss(None if isinstance(learner.scale, str) else learner.scale)
        alphas = np.array([parameter_sets[i].get("alpha", learner.alpha) for i in indices], float)
        paths.append((indices, learner._make_nodes()[0], loss, alphas))
    designs: dict[tuple[Any, ...], tuple[Basis | Kernel, Array]] = {}
    outputs = np.empty((len(parameter_sets), len(X_test), targets.shape[1]))
    for indices, nodes, loss, alphas in paths:
        if (key := tuple(nodes.get_params().values())) not in designs:
            nodes.initialize_weights(X, sample_weight)
            problem = Problem(X, targets, sample_weight, nodes.n_nodes, nodes.compute_activations)
            is_dual = all(Kernel.is_applicable(problem, path[2], path[3].min()) for path in paths)
            design = Kernel(problem) if is_dual else Basis.from_problem(problem)
            designs[key] = design, design.compute_columns(nodes.compute_activations(X_test))
        design, columns = designs[key]
        coordinates = solve(design, loss, alphas, tolerance=1e-4, max_iter=30).coordinates
        outputs[indices] = (coordinates @ columns.T).reshape(len(indices), -1, len(X_test)).mT
    return outputs
