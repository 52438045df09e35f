"""The dual problem on the Gram matrix UUᵀ, which avoids an SVD if the penalty is large enough."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from bcibroad.learners.losses import Loss
from bcibroad.learners.problem import Problem
from bcibroad.utils.arrays import Array


class Kernel:
    """The interface of `Basis`, with coordinates ``[intercept, a]`` and ``coef = (U - mean)ᵀa``."""

    def __init__(self, problem: Problem) -> None:
        nodes = problem.compute_activations(problem.inputs.astype(float, copy=False))
        self.problem, self.mean = problem, problem.weights @ nodes / problem.weights.sum()
        self._centered = nodes - self.mean
        self._gram = self._centered @ self._centered.T

    @staticmethod
    def is_applicable(problem: Problem, loss: Loss, alpha: float) -> bool:
        """Return whether the dual is the smaller problem, and is well conditioned."""
        return problem.is_wide and loss.supports_dual and alpha >= 1e3 * problem.min_ridge

    def compute_columns(self, nodes: Array) -> Array:
        """Compute the columns that the coordinates multiply, for any rows of nodes."""
        return np.column_stack([np.ones(len(nodes)), (nodes - self.mean) @ self._centered.T])

    def solve_ridge(self, ridges: Array) -> Array:
        """Minimize Σw·e² + ridge·‖coef‖². Returns shape (n_ridges, n_outputs, n_columns)."""
        weights, targets = self.problem.weights, self.problem.targets
        return np.array([self._solve_dual(ridge / weights, targets).T for ridge in ridges])

    def to_weights(self, coordinates: Array) -> Array:
        coef = self._centered.T @ coordinates[:, 1:].T
        return np.vstack([coordinates[:, 0] - self.mean @ coef, coef])

    def compute_penalty_gradient(self, coordinates: Array) -> Array:
        return np.column_stack([np.zeros(len(coordinates)), coordinates[:, 1:] @ self._gram])

    def predict(self, coordinates: Array) -> Array:
        return coordinates[:, :1] + coordinates[:, 1:] @ self._gram

    def compute_step(
        self, curvature: Array, slope: Array, alpha: Array, coordinates: Array
    ) -> tuple[Array, Array]:
        """Compute the step as one weighted ridge fit, which preserves the constraint Σa = 0."""
        dual_residual = slope - alpha[:, None] * coordinates[:, 1:]
        fits = map(
            self._solve_dual,
            alpha[:, None] / curvature,
            (dual_residual / curvature)[..., None],
            strict=True,
        )
        return np.hstack(list(fits)).T, np.column_stack(
            [slope.sum(axis=1), dual_residual @ self._gram]
        )

    def _solve_dual(self, regularization: Array, targets: Array) -> Array:
        """Solve (UUᵀ + diag(regularization))·a + intercept = targets, subject to Σa = 0."""
        matrix = self._gram.copy()
        np.fill_diagonal(matrix, (1 + 1e-12) * matrix.diagonal() + regularization)
        factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        right_hand_sides = np.column_stack([np.ones(len(targets)), targets])
        ones, fits = np.hsplit(cho_solve(factor, right_hand_sides, check_finite=False), [1])
        intercept = fits.sum(axis=0) / ones.sum()
        return np.vstack([intercept, fits - ones * intercept])
