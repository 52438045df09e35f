"""Selection of a learner's ``alpha`` and ``scale`` on the training data."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from bcibroad.learners.basis import Basis
from bcibroad.learners.factor import RidgeFactor
from bcibroad.learners.losses import ABSOLUTE, SQUARED, Loss
from bcibroad.learners.problem import Problem
from bcibroad.learners.solver import compute_typical_weight, solve
from bcibroad.utils.arrays import Array

N_FOLDS = 5
#: Cross-validation uses at most this many rows; more hardly change the selection.
MAX_CV_ROWS = 4000
#: Leave-one-out is exact up to this many rows. Beyond, it is the exact training error, plus the
#: difference between leave-one-out and training error on a subsample of this size.
MAX_LOO_ROWS = 1000


def merge_duplicate_rows(problem: Problem) -> Problem:
    """Turn repeated rows into weights, so that no row is validated against its own copy.

    Rows come out sorted by target, so every n-th row is a stratified sample.
    """
    table = np.ascontiguousarray(np.hstack([problem.targets, problem.inputs]) + 0.0)
    as_bytes = table.view(f"V{table.strides[0]}").ravel()
    _, first, inverse = np.unique(as_bytes, return_index=True, return_inverse=True)
    merged = replace(problem.take(first), weights=np.bincount(inverse, problem.weights))
    return merged.take(np.lexsort(merged.targets.T))


def select_loo_alpha(basis: Basis) -> float:
    """Select the alpha of minimum leave-one-out squared error, from three values per decade."""
    problem = basis.problem
    ridges = problem.min_ridge * np.logspace(11, 0, 34)
    if len(problem) < 2:
        return 2 * float(ridges[0])
    shrinkage, sample = basis.compute_shrinkage(ridges).T, problem.subsample(MAX_LOO_ROWS)
    loo_errors, training_errors = np.zeros((2, len(ridges)))
    for rows, nodes in sample.iter_blocks():
        columns, weights = basis.compute_columns(nodes), sample.weights[rows]
        leverage_complement = np.maximum(1 - weights[:, None] * (columns**2 @ shrinkage), 1e-12)
        for target, projection in zip(sample.targets[rows].T, basis.projections, strict=True):
            residuals = target[:, None] - columns @ (projection[:, None] * shrinkage)
            loo_errors += weights @ (residuals / leverage_complement) ** 2
            training_errors += weights @ residuals**2
    if len(sample) < len(problem):
        filter_factors = (shrinkage * (2 - basis.lengths[:, None] * shrinkage))[1:]
        explained = np.square(basis.projections[:, 1:]).sum(axis=0) @ filter_factors
        optimism = (loo_errors - training_errors) * problem.weights.sum() / sample.weights.sum()
        loo_errors = optimism - explained
    return 2 * float(ridges[loo_errors.argmin()])


def compute_loo_curve(factor: RidgeFactor, problem: Problem) -> Array:
    """Compute the mean squared leave-one-out error with the first 1, 2, … nodes."""
    sample = problem.subsample(MAX_LOO_ROWS)
    training_errors, loo_errors = factor.compute_error_curves(sample)
    if len(sample) == len(problem):
        return loo_errors
    return np.maximum(factor.compute_training_curve(problem) + loo_errors - training_errors, 0)


def select_alpha_and_scale(
    basis: Basis,
    make_scaled_loss: Callable[[float], Loss],
    alpha: float | None,
    scale: float | None,
) -> tuple[float, float]:
    """Select whichever of ``alpha`` and ``scale`` is None, by local search on 5-fold errors.

    The validation rows contain outliers too, so robust losses are scored by absolute error.
    """
    if len(basis.problem) > MAX_CV_ROWS:
        basis = Basis.from_problem(basis.problem.subsample(MAX_CV_ROWS))
    problem = basis.problem
    ridge = select_loo_alpha(basis) / 2
    spread = problem.compute_target_spread()
    n_folds = min(N_FOLDS, len(problem))
    folds = np.arange(len(problem)) % n_folds
    masks = folds != np.arange(n_folds)[:, None]
    starts: dict[tuple[int, int], Array] = {}

    def get_parameters(point: tuple[int, int]) -> tuple[float, float]:
        point_scale = scale or 2 * spread * 2.0 ** point[1]
        if alpha is not None:
            return alpha, point_scale
        weight = compute_typical_weight(make_scaled_loss(point_scale), basis)
        return ridge * weight * 10 ** (point[0] / 2), point_scale

    @cache
    def compute_error(point: tuple[int, int]) -> float:
        if ridge * 10 ** (point[0] / 2) < 1e-2 * problem.min_ridge:
            return np.inf
        point_alpha, point_scale = get_parameters(point)
        loss = make_scaled_loss(point_scale)
        can_warm_start = loss.curvature_ratio != 1  # Other losses must start as the final fit will.
        nearest = min(starts, key=lambda other: abs(other[0] - point[0]), default=None)
        starts[point] = solve(
            basis,
            loss,
            np.full(n_folds, point_alpha),
            masks=masks,
            start=starts[nearest] if nearest and can_warm_start else None,
            tolerance=1e-4,
            max_iter=20,
        ).coordinates
        outputs = basis.predict(starts[point]).reshape(n_folds, -1, len(problem))
        residuals = problem.targets - outputs[folds, :, np.arange(len(problem))]
        scoring_loss = loss if loss.curvature_ratio > 1 or loss == SQUARED else ABSOLUTE
        return float(problem.weights @ scoring_loss.compute_values(np.abs(residuals)).sum(axis=1))

    if n_folds < 2:
        return get_parameters((0, 0))
    # A point is (half decades of alpha, octaves of scale) from the initial values.
    moves = [(-2, 0), (2, 0), (-4, 0)] if alpha is None else []
    best = _search_locally(compute_error, (0, 0), moves if scale else [*moves, (0, -1), (0, 1)])
    if alpha is None:
        best = _search_locally(compute_error, best, [(-1, 0), (1, 0)])
    return get_parameters(best)


def _search_locally(
    compute_error: Callable[[tuple[int, int]], float],
    point: tuple[int, int],
    moves: list[tuple[int, int]],
) -> tuple[int, int]:
    """Take the first move that lowers the error by 0.1%, until none does."""
    for _ in range(40):
        options = (
            (point[0] + alpha_step, point[1] + scale_step) for alpha_step, scale_step in moves
        )
        threshold = 0.999 * compute_error(point)
        better = next((option for option in options if compute_error(option) < threshold), None)
        if better is None:
            break
        point = better
    return point
