"""Damped Newton's method for Σ wₙ·ℓ(|eₙ|) + (alpha/2)·‖coef‖², batched over problems."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from bcibroad.learners.basis import Basis, Design
from bcibroad.learners.kernel import Kernel
from bcibroad.learners.losses import SQUARED, Loss
from bcibroad.utils.arrays import Array

MAX_ITER = 500


class Solution(NamedTuple):
    """One row per problem."""

    coordinates: Array
    converged: Array
    #: The objective at the start and after each step, (steps + 1, problems).
    history: Array


@dataclass
class _Batch:
    """The problems that have not converged yet, one per row."""

    index: Array
    coordinates: Array
    residuals: Array
    weights: Array
    alpha: Array
    #: ε in the smoothed magnitude √(e² + ε²); 0 for losses that need none.
    smoothing: Array
    #: A running estimate of e / √(e² + ε²) at the minimum.
    signs: Array

    def select_rows(self, rows: Array) -> _Batch:
        return _Batch(*(getattr(self, field.name)[rows] for field in fields(self)))

    def compute_magnitudes(self, residuals: Array) -> Array:
        if not self.smoothing.any():
            return np.abs(residuals)
        return np.sqrt(residuals * residuals + self.smoothing[:, None] ** 2)

    def compute_data_term(self, loss: Loss, magnitudes: Array) -> Array:
        return np.vecdot(self.weights, loss.compute_values(magnitudes))


def minimize_objective(
    design: Design,
    targets: Array,
    weights: Array,
    loss: Loss,
    alpha: Array,
    start: Array,
    *,
    tolerance: float | None = None,
    max_iter: int = MAX_ITER,
) -> Solution:
    """Solve each row's problem, from ``start`` (problems, columns).

    ``targets`` and ``weights`` are (problems, samples) and ``alpha`` is (problems,). Below p = 2
    the loss has infinite curvature at 0, so it is smoothed, and the smoothing shrinks with the
    distance to the minimum. Its curvature is taken in the primal-dual form of Chan, Golub and
    Mulet (1999), which starts as reweighted least squares and ends as Newton's method.
    """
    tolerance = max(tolerance or 0, loss.tolerance)
    residuals = targets - design.predict(start)
    total_weight = weights.sum(axis=1)
    rounding = 1e-14 * np.abs(targets).max() + 1e-100
    is_smoothed = loss.curvature_ratio < 1
    smoothing = 0.1 * np.vecdot(weights, np.abs(residuals)) / total_weight + rounding
    batch = _Batch(
        np.arange(len(start)),
        start.copy(),
        residuals,
        weights,
        alpha,
        smoothing * is_smoothed,
        np.zeros_like(residuals),
    )
    # The objective that rounding errors in the targets alone would cause.
    floor = total_weight * loss.compute_values(np.array([rounding]))
    coordinates, converged = start.copy(), np.zeros(len(start), bool)
    history = [_compute_objective(design, loss, batch)]
    for _ in range(max_iter):
        decrement, has_decreased = _take_step(
            design, loss, batch, (tolerance * history[-1] / total_weight)[batch.index]
        )
        objective = history[-1].copy()
        objective[batch.index] = _compute_objective(design, loss, batch)
        history.append(objective)
        threshold = (tolerance * objective + floor)[batch.index]
        bias = total_weight[batch.index] * loss.compute_values(batch.smoothing)
        is_done = (bias <= threshold) & ((decrement <= threshold) | ~has_decreased)
        if is_smoothed:
            target_bias = np.maximum(0.1 * decrement * has_decreased, 0.5 * threshold)
            exponent = 1 / (loss.curvature_ratio + 1)
            batch.smoothing *= np.clip(target_bias / bias, 0.01, 1) ** exponent
        coordinates[batch.index] = batch.coordinates
        # A large decrement without a decrease is a line search failure, not a minimum.
        converged[batch.index] = is_done & (decrement <= 1e3 * threshold)
        if is_done.all():
            break
        if is_done.any():
            batch = batch.select_rows(~is_done)
    return Solution(coordinates, converged, np.array(history))


def _compute_objective(design: Design, loss: Loss, batch: _Batch) -> Array:
    size = np.vecdot(batch.coordinates, design.compute_penalty_gradient(batch.coordinates))
    return batch.compute_data_term(loss, np.abs(batch.residuals)) + 0.5 * batch.alpha * size


def _take_step(
    design: Design, loss: Loss, batch: _Batch, negligible_loss: Array
) -> tuple[Array, Array]:
    """Take one step in place. Returns the Newton decrement, and whether the objective fell.

    ``negligible_loss`` is a loss per sample that is too small to matter.
    """
    magnitudes = batch.compute_magnitudes(batch.residuals)
    weight = batch.weights * loss.compute_weights(magnitudes)
    is_smoothed = loss.curvature_ratio < 1
    if is_smoothed:
        signs = batch.residuals / magnitudes
        slack = 1 - batch.signs * signs
        curvature = weight * (loss.curvature_ratio + (1 - loss.curvature_ratio) * slack)
    elif loss.curvature_ratio > 1:
        # Above p = 2 an exact fit has no curvature, and the step from it would have no bound.
        min_magnitude = negligible_loss[:, None] ** (1 / (loss.curvature_ratio + 1))
        floored = np.maximum(magnitudes, min_magnitude)
        curvature = batch.weights * loss.compute_weights(floored) * loss.curvature_ratio
    else:
        curvature = weight
    step, descent = design.compute_step(
        curvature, weight * batch.residuals, batch.alpha, batch.coordinates
    )
    change = design.predict(step)
    decrement = np.vecdot(step, descent)
    length = _search_step_length(design, loss, batch, step, change, magnitudes, decrement)
    if is_smoothed:
        batch.signs = np.clip(signs - slack * change / magnitudes, -1, 1)
    batch.coordinates = batch.coordinates + length[:, None] * step
    batch.residuals = batch.residuals - length[:, None] * change
    return decrement, length > 0


def _search_step_length(
    design: Design,
    loss: Loss,
    batch: _Batch,
    step: Array,
    change: Array,
    magnitudes: Array,
    decrement: Array,
) -> Array:
    """Halve a step that does not descend, and double one that exceeds its predicted decrease."""
    penalty_gradient = batch.alpha[:, None] * design.compute_penalty_gradient(step)
    linear = np.vecdot(penalty_gradient, batch.coordinates)
    quadratic = 0.5 * np.vecdot(penalty_gradient, step)
    initial_loss = batch.compute_data_term(loss, magnitudes)

    def compute_decrease(length: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            updated = batch.compute_magnitudes(batch.residuals - length[:, None] * change)
            decrease = initial_loss - batch.compute_data_term(loss, updated)
            return decrease - length * (linear + length * quadratic)

    length = np.ones(len(step))
    best_decrease = compute_decrease(length)
    # A quadratic decreases by half the decrement. Decreases below rounding error are skipped.
    is_searching = ~(np.abs(best_decrease / np.maximum(decrement, 1e-300) - 0.4) < 0.2)
    is_searching &= decrement > 1e-13 * initial_loss
    factor = np.where(best_decrease > 0.5 * decrement, 2.0, 0.5)
    for _ in range(60):
        if not is_searching.any():
            break
        trial_decrease = compute_decrease(length * factor)
        is_searching &= (trial_decrease > best_decrease) | ~(best_decrease > 0)
        length = np.where(is_searching, length * factor, length)
        best_decrease = np.where(is_searching, trial_decrease, best_decrease)
    return np.where(best_decrease > 0, length, 0.0)


def solve(
    basis: Basis | Kernel,
    loss: Loss,
    alphas: Array,
    *,
    masks: Array | None = None,
    start: Array | None = None,
    tolerance: float | None = None,
    max_iter: int = MAX_ITER,
) -> Solution:
    """Fit every output of the basis's problem at each of ``alphas``: rows are (alpha, output).

    Row i of ``masks`` (alphas, samples) marks the samples that alpha i is fitted on.
    """
    problem = basis.problem
    n_outputs = problem.targets.shape[1]
    targets = np.tile(problem.targets.T, (len(alphas), 1))
    alpha = np.repeat(alphas, n_outputs)
    weights = np.broadcast_to(problem.weights, targets.shape)
    if masks is not None:
        weights = weights * np.repeat(masks, n_outputs, axis=0)
    typical_weight = 2.0 if loss.reweights_samples else compute_typical_weight(loss, basis)
    if loss == SQUARED and masks is None and alphas.min() >= 2 * problem.min_ridge:
        start, max_iter = basis.solve_ridge(alphas / 2).reshape(len(targets), -1), 0
    elif start is None or loss.reweights_samples:
        start = basis.solve_ridge(alphas / typical_weight).reshape(len(targets), -1)
        if masks is not None:
            start = basis.compute_step(
                weights, weights * targets, alpha / typical_weight, np.zeros_like(start)
            )[0]
    if loss.reweights_samples:
        weights = loss.reweight_samples(targets - basis.predict(start), weights)
    solution = minimize_objective(
        basis, targets, weights, loss, alpha, start, tolerance=tolerance, max_iter=max_iter
    )
    return solution if max_iter else solution._replace(converged=np.ones(len(alpha), bool))


def compute_typical_weight(loss: Loss, basis: Basis | Kernel) -> float:
    """Compute the mean IRLS weight at small residuals; alpha over it is the equivalent ridge."""
    spread = basis.problem.compute_target_spread()
    return float(loss.compute_weights(spread * np.array([0.1, 0.3, 0.6])).mean()) + 1e-12
