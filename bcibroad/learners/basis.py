"""Whitened coordinates, in which Newton steps and leave-one-out are well conditioned."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bcibroad.learners.problem import BLOCK_SIZE, Problem
from bcibroad.utils.arrays import Array


class Design(Protocol):
    """The solver's interface to the nodes. Each array has one row per problem."""

    def compute_penalty_gradient(self, coordinates: Array) -> Array:
        """Compute the gradient of ½‖coef‖²."""

    def predict(self, coordinates: Array) -> Array:
        """Compute the outputs on the training rows."""

    def compute_step(
        self, curvature: Array, slope: Array, alpha: Array, coordinates: Array
    ) -> tuple[Array, Array]:
        """Compute the Newton step and the negative gradient."""


@dataclass
class Basis:
    """Columns ``Q = [1/√Σw, (U - mean) @ directions]``, orthogonal under the rows' weights.

    ``directions`` are the principal axes of U divided by their lengths, so ‖coef‖² is a weighted
    sum of squares in the coordinates of Q. There are never more columns than samples: with more
    nodes than samples, this is the dual problem.
    """

    problem: Problem
    mean: Array
    directions: Array
    #: ‖coef‖² per squared coordinate.
    penalty: Array
    #: Each column's squared length, which is 1 but for directions near U's null space.
    lengths: Array
    #: The weighted targets on each column, (outputs, columns).
    projections: Array
    #: Q itself, if it is small enough to keep.
    cached_columns: Array | None = None

    @classmethod
    def from_problem(cls, problem: Problem, *, cache: bool = True) -> Basis:
        """Decompose ``problem``. ``cache=False`` saves a pass if no Newton step will follow."""
        n_nodes, total_weight = problem.n_nodes, problem.weights.sum()
        target_mean = problem.weights @ problem.targets / total_weight
        if problem.is_wide:
            nodes = problem.compute_activations(problem.inputs.astype(float, copy=False))
            mean, sqrt_weights = (
                problem.weights @ nodes / total_weight,
                np.sqrt(problem.weights[:, None]),
            )
            axes, singular, left = np.linalg.svd(
                (sqrt_weights * (nodes - mean)).T, full_matrices=False
            )
            variances = singular**2
            projected_targets = singular[:, None] * (
                left @ (sqrt_weights * (problem.targets - target_mean))
            )
        else:
            mean, scatter = problem.moments.mean[:n_nodes], problem.moments.scatter
            variances, axes = np.linalg.eigh(scatter[:n_nodes, :n_nodes])
            variances = np.maximum(variances, 0)
            projected_targets = axes.T @ scatter[:n_nodes, n_nodes:]
        penalty = 1 / (variances + problem.min_ridge)
        basis = cls(
            problem,
            mean,
            axes * np.sqrt(penalty),
            np.append(0, penalty),
            np.append(1, variances * penalty),
            np.column_stack(
                [target_mean * np.sqrt(total_weight), projected_targets.T * np.sqrt(penalty)]
            ),
        )
        return (
            basis._cache_columns()
            if cache and len(problem) * len(penalty) <= 2 * BLOCK_SIZE
            else basis
        )

    def _cache_columns(self) -> Basis:
        """Store Q without its null columns, which arise because feature nodes are linear."""
        columns = np.vstack([block for _, block in self.iter_blocks()])
        is_nonzero = self.problem.weights @ columns**2 > 1e-14
        return Basis(
            self.problem,
            self.mean,
            self.directions[:, is_nonzero[1:]],
            self.penalty[is_nonzero],
            self.lengths[is_nonzero],
            self.projections[:, is_nonzero],
            np.ascontiguousarray(columns[:, is_nonzero]),
        )

    def compute_columns(self, nodes: Array) -> Array:
        """Compute Q for any rows of nodes."""
        constant = np.full(len(nodes), self.problem.weights.sum() ** -0.5)
        return np.column_stack([constant, (nodes - self.mean) @ self.directions])

    def iter_blocks(self) -> Iterator[tuple[slice, Array]]:
        if self.cached_columns is not None:
            return iter([(slice(None), self.cached_columns)])
        return ((rows, self.compute_columns(nodes)) for rows, nodes in self.problem.iter_blocks())

    def compute_shrinkage(self, ridges: Array) -> Array:
        """Invert the diagonal QᵀQ + ridge·penalty. Returns shape (n_ridges, n_columns)."""
        return 1 / (self.lengths + ridges[:, None] * self.penalty)

    def solve_ridge(self, ridges: Array) -> Array:
        """Minimize Σw·e² + ridge·‖coef‖². Returns shape (n_ridges, n_outputs, n_columns)."""
        return self.compute_shrinkage(ridges)[:, None] * self.projections

    def to_weights(self, coordinates: Array) -> Array:
        """Convert to node weights of shape (1 + n_nodes, n_problems), the intercept first."""
        coef = self.directions @ coordinates[:, 1:].T
        target_mean = coordinates[:, 0] / np.sqrt(self.problem.weights.sum())
        return np.vstack([target_mean - self.mean @ coef, coef])

    def from_weights(self, weights: Array) -> Array:
        """Invert `to_weights`."""
        target_mean = (weights[0] + self.mean @ weights[1:]) * np.sqrt(self.problem.weights.sum())
        return np.column_stack([target_mean, weights[1:].T @ self.directions / self.penalty[1:]])

    def compute_penalty_gradient(self, coordinates: Array) -> Array:
        return self.penalty * coordinates

    def predict(self, coordinates: Array) -> Array:
        if self.cached_columns is not None:
            return coordinates @ self.cached_columns.T
        weights = self.to_weights(coordinates)
        return np.vstack(
            [nodes @ weights[1:] + weights[0] for _, nodes in self.problem.iter_blocks()]
        ).T

    def compute_step(
        self, curvature: Array, slope: Array, alpha: Array, coordinates: Array
    ) -> tuple[Array, Array]:
        descent = -alpha[:, None] * self.compute_penalty_gradient(coordinates)
        hessians = np.zeros((len(alpha), len(self.penalty), len(self.penalty)))
        for rows, columns in self.iter_blocks():
            descent += slope[:, rows] @ columns
            for hessian, sqrt_weights in zip(hessians, np.sqrt(curvature[:, rows]), strict=True):
                scaled = columns * sqrt_weights[:, None]
                hessian += scaled.T @ scaled
        diagonal = np.einsum("pii->pi", hessians)
        diagonal += alpha[:, None] * self.penalty
        # A bounded loss may give every row no weight, and alpha may be 0.
        diagonal += 1e-14 * diagonal + 1e-200
        return np.linalg.solve(hessians, descent[..., None])[..., 0], descent
