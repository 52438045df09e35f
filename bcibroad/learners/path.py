"""Minimize Σ|e|ᵖ + (alpha/2)·‖coef‖² on every prefix of the nodes at once.

The minimum is a ridge fit to suitable pseudo-targets z. One triangular factor gives the ridge fit
on every prefix, so a step for all of them is two matrix products. Each step moves z by a diagonal
Newton rule, and the duality gap says when a prefix is solved. docs/learners.md derives both.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning

from bcibroad.learners.basis import Basis
from bcibroad.learners.losses import PowerLoss
from bcibroad.learners.problem import Problem
from bcibroad.learners.solver import solve
from bcibroad.utils.arrays import Array

#: A prefix is solved once its objective is proven to be within this fraction of the minimum.
TOLERANCE = 5e-7
#: Prefixes that need more steps than this go to Newton's method, one by one.
MAX_STEPS = 150
#: The relaxation factor of the diagonal step. It affects the speed, not the result.
RELAXATION = 0.8


class _PrefixRidge(NamedTuple):
    """Ridge fits on the prefixes of each layer ``[1, U]``, from ``Q = [1, U] @ R⁻¹``."""

    inverses: Array
    q: Array

    @classmethod
    def from_layers(cls, layers: Array, ridges: Array) -> _PrefixRidge:
        width = layers.shape[2]
        inverses = np.empty((len(layers), width, width))
        for layer, ridge, inverse in zip(layers, ridges, inverses, strict=True):
            penalty = np.sqrt(ridge) * np.eye(width, order="F")
            penalty[0, 0] = 0
            triangle = lapack.dtpqrt(
                0, min(16 if len(layer) > 64 else 8, width), penalty, layer, overwrite_a=True
            )[0]
            inverse[:] = lapack.dtrtri(triangle, overwrite_c=True)[0]
        return cls(inverses, layers @ inverses)


def solve_prefixes(
    layers: Array, targets: Array, sizes: Array, powers: Array, alpha: float
) -> Array:
    """Return weights of shape (layers, sizes, powers, outputs, columns), zero beyond each size.

    ``layers`` is (layers, samples, columns), each a matrix [1, U]. ``targets`` is (samples,
    outputs), and ``sizes`` counts columns.
    """
    n_layers, n_samples, width = layers.shape
    n_outputs = targets.shape[1]
    # A row is one output on one prefix.
    masks = (np.arange(width) < np.repeat(sizes, n_outputs)[:, None]).astype(float)
    target_mean = targets.mean(axis=0)
    centered = np.tile((targets - target_mean).T, (len(sizes), 1))
    min_ridge = 1e-18 * n_samples * width

    squared_fit = _PrefixRidge.from_layers(layers, np.full(n_layers, max(alpha / 2, min_ridge)))
    projections = (centered @ squared_fit.q) * masks
    # Prefixes that interpolate the targets get no weight in the typical residual.
    absolute_error = np.abs(centered - projections @ squared_fit.q.mT).sum(axis=(1, 2))
    leverage = masks @ np.square(squared_fit.q).mT
    residual_dof = np.sqrt(np.maximum(1 - leverage, 1e-12)).sum(axis=(1, 2))
    min_residual = 1e-3 * np.abs(centered).mean()
    typical_residual = np.maximum(0.7 * absolute_error / residual_dof, min_residual) + 1e-30

    weights = np.empty((len(powers), n_layers, *masks.shape))
    for solution, p in zip(weights, powers.tolist(), strict=True):
        is_solved = np.zeros(solution.shape[:2], bool)
        if p == 2 and alpha / 2 >= min_ridge:
            solution[:], is_solved[:] = projections @ squared_fit.inverses.mT, True
        elif p != 2 and 1.1 <= p <= 8:
            # In this unit the loss's curvature is 1 at a typical residual, as the ridge's is.
            unit = typical_residual * (p - 1) ** (1 / (p - 2))
            ridges = alpha * unit ** (2 - p) / p
            if ridges.min() > min_ridge:
                ridge, unit = _PrefixRidge.from_layers(layers, ridges), unit[:, None, None]
                coordinates, is_solved = _iterate_pseudo_targets(ridge.q, centered / unit, masks, p)
                solution[:] = (unit * coordinates) @ ridge.inverses.mT
        for layer, row in np.argwhere(~is_solved):
            size = sizes[row // n_outputs]
            solution[layer, row] = 0
            solution[layer, row, :size] = _solve_by_newton(
                layers[layer, :, 1:size], centered[row], p, alpha
            )
    weights = weights.reshape(len(powers), n_layers, len(sizes), n_outputs, width)
    weights[..., 0] += target_mean
    return weights.transpose(1, 2, 0, 3, 4)


@np.errstate(over="ignore", invalid="ignore")  # A row that diverges goes to Newton's method.
def _iterate_pseudo_targets(
    columns: Array, centered: Array, masks: Array, p: float
) -> tuple[Array, Array]:
    """Minimize |e|ᵖ/p. Returns the coordinates on Q, and a mask of the solved rows."""
    solution = (centered @ columns) * masks
    is_solved = np.zeros(solution.shape[:2], bool)
    offset, gain = _compute_step_coefficients(masks @ np.square(columns).mT, p)
    # Residuals start exact and then only change, so float32 keeps the digits of even tiny ones.
    residuals = (centered - solution @ columns.mT).astype(np.float32)
    slopes, update = residuals.copy(), np.zeros(solution.shape, np.float32)
    columns, centered, masks = (array.astype(np.float32) for array in (columns, centered, masks))
    layers, rows = np.arange(len(columns)), np.arange(len(masks))
    is_pending: Array = ~is_solved
    last_gap: Array = np.full(is_solved.shape, np.inf)
    for _ in range(MAX_STEPS // 2):
        for _ in range(2):
            step = _compute_step(residuals, slopes, offset, gain, p)
            projected_step = step @ columns
            projected_step *= masks
            update += projected_step
            change = projected_step @ columns.mT
            residuals -= change
            step -= change
            slopes += step
        gap, objective = _compute_duality_gap(residuals, slopes, centered, p)
        is_done = is_pending & (gap <= TOLERANCE * objective + 1e-24) & np.isfinite(gap)
        layer, row = is_done.nonzero()
        solution[layers[layer], rows[row]] += update[layer, row]
        is_solved[layers[layer], rows[row]] = True
        is_pending ^= is_done
        diverging, last_gap = (is_pending & (gap > last_gap)).nonzero(), gap
        offset[diverging] *= 1.3
        gain[diverging] *= 1.3
        active_layers, active_rows = (np.flatnonzero(is_pending.any(axis)) for axis in (1, 0))
        if not len(active_rows):
            break
        if len(active_layers) * len(active_rows) < 0.8 * is_pending.size:
            active = active_layers[:, None], active_rows
            state = centered, residuals, slopes, update, offset, gain, is_pending, last_gap
            centered, residuals, slopes, update, offset, gain, is_pending, last_gap = (
                array[active] for array in state
            )
            if len(active_layers) < len(layers):
                layers, columns = layers[active_layers], columns[active_layers]
            rows, masks = rows[active_rows], masks[active_rows]
    return solution, is_solved


def _compute_step_coefficients(leverage: Array, p: float) -> tuple[Array, Array]:
    """Compute the sensitivity of each sample's residual and slope to its own pseudo-target."""
    # The leverage itself overshoots, and a constant ½ converges slowly; its root lies between.
    sqrt_leverage = np.sqrt(leverage.astype(np.float32))
    sqrt_complement = np.sqrt(np.maximum(1 - leverage, 1e-12).astype(np.float32))
    damping = 1 / (RELAXATION * (sqrt_leverage + sqrt_complement))
    if p > 2:
        return sqrt_complement * damping, sqrt_leverage * damping * (p - 1)
    return -sqrt_leverage * damping, sqrt_complement * damping / (1 - p)


def _compute_step(residuals: Array, slopes: Array, offset: Array, gain: Array, p: float) -> Array:
    """Compute the change in z that gives ``slope = ℓ'(residual)`` for each sample separately."""
    # Of ℓ' and its inverse, the one whose power is above 1 is smooth.
    argument, value, power = (
        (residuals, slopes, p - 1) if p > 2 else (slopes, residuals, 1 / (p - 1))
    )
    secant = np.abs(argument)
    if power != 2:
        secant **= power - 1
    mismatch = secant * argument
    mismatch -= value
    secant *= gain
    secant += offset
    mismatch /= secant
    return mismatch


def _compute_duality_gap(
    residuals: Array, slopes: Array, centered: Array, p: float
) -> tuple[Array, Array]:
    """Compute Σ ℓ(e) + ℓ*(g) - e·g, which bounds the suboptimality, and the objective."""
    sizes, slope_magnitudes = np.abs(residuals), np.abs(slopes)
    loss = np.vecdot(sizes, sizes ** (p - 1)) / p
    conjugate = np.vecdot(slope_magnitudes, slope_magnitudes ** (1 / (p - 1))) * (1 - 1 / p)
    product = np.vecdot(residuals, slopes)
    return loss + conjugate - product, loss + 0.5 * (np.vecdot(slopes, centered) - product)


def _solve_by_newton(nodes: Array, target: Array, p: float, alpha: float) -> Array:
    basis = Basis.from_problem(Problem(nodes, target[:, None], np.ones(len(nodes)), nodes.shape[1]))
    solution = solve(basis, PowerLoss(p), np.array([alpha]))
    if not solution.converged.all():
        warnings.warn(
            "A grid point did not converge. Increase `alpha`.", ConvergenceWarning, stacklevel=2
        )
    return basis.to_weights(solution.coordinates)[:, 0]
