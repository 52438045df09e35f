"""Ridge regression as a triangular factor, which can be updated with nodes or rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import blas, lapack, solve_triangular

from bcibroad.learners.problem import CACHE_SIZE, Moments, Problem
from bcibroad.utils.arrays import Array

# The relative error allowed in the weights. The objective's error is its square.
_MAX_RELATIVE_ERROR = {"float32": 3e-3, "float64": 1e-6}


@dataclass
class RidgeFactor:
    """Upper triangular ``[[R, f], [0, *]]`` with RᵀR = AᵀA + ridge·P and Rᵀf = AᵀY.

    A = [1, U] with weighted rows, and P is the identity but for the intercept. This is ISR-RELM's
    S·D·Sᵀ (Li, Liu and Wang, 2015) with R = √D·Sᵀ: a new node adds a column and changes no other,
    so each leading block solves the problem with that many nodes.
    """

    triangle: Array
    n_nodes: int
    ridge: float
    #: The precision in which the nodes were computed.
    dtype: DTypeLike = np.float64

    @classmethod
    def from_problem(
        cls, problem: Problem, ridge: float, *, allow_float32: bool = False
    ) -> RidgeFactor:
        """Factorize by the fastest accurate method: Cholesky in float32 or float64, or QR."""
        ridge = max(ridge, 1e-14 * problem.min_ridge)
        empty = cls(np.zeros((1 + problem.targets.shape[1],) * 2), 0, ridge)
        in_float32 = allow_float32 and empty._extend_by_cholesky(
            problem, problem.compute_moments(np.float32), np.float32
        )
        return (
            in_float32
            or empty._extend_by_cholesky(problem, problem.moments)
            or empty._factorize_by_qr(problem)
        )

    def with_nodes(self, problem: Problem) -> RidgeFactor:
        """Extend the factor to ``problem``, which has the same rows and additional nodes."""
        moments = problem.compute_moments(np.float64, first=self.n_nodes)
        return self._extend_by_cholesky(problem, moments) or self._factorize_by_qr(problem)

    def add_rows(self, problem: Problem) -> None:
        """Add rows in place by orthogonal transformations, at O(n_nodes²) per row."""
        for rows, nodes in problem.iter_blocks():
            block = np.hstack([np.ones((len(nodes), 1)), nodes, problem.targets[rows]])
            self._append_rows(block * np.sqrt(problem.weights[rows, None]))

    def decay_weights(self, decay: float) -> None:
        """Multiply the weight of every row so far by ``decay``. The penalty is unchanged."""
        self.triangle *= np.sqrt(decay)
        penalty_rows = np.sqrt((1 - decay) * self.ridge) * np.eye(len(self.triangle))
        penalty_rows[0, 0] = penalty_rows[self.n_nodes + 1 :] = 0
        self._append_rows(penalty_rows, triangular=True)

    def solve(self, n_nodes: int | None = None) -> Array:
        """Solve for the first ``n_nodes`` nodes. Returns shape (1 + n_nodes, n_outputs)."""
        size = 1 + (self.n_nodes if n_nodes is None else n_nodes)
        # Whole columns are contiguous, so LAPACK reads the leading block without a copy.
        return lapack.dtrtrs(self.triangle[:, :size], self.projections[:size])[0]

    @property
    def projections(self) -> Array:
        """f: the targets projected on each node, orthogonalized against the earlier nodes."""
        return self.triangle[: self.n_nodes + 1, self.n_nodes + 1 :]

    def compute_error_curves(self, validation: Problem) -> tuple[Array, Array]:
        """Compute the mean squared error on ``validation`` with the first 1, 2, … nodes.

        The second curve is the leave-one-out error, which is valid for the factor's own rows.
        """
        inverse = self._invert()
        errors, loo_errors = np.zeros((2, self.n_nodes + 1))
        for rows, nodes in validation.iter_blocks(size=CACHE_SIZE):
            weights = validation.weights[rows]
            # [1, U] @ R⁻¹: each node, orthogonalized against the earlier nodes.
            columns = np.column_stack([np.ones(len(nodes)), nodes])
            columns = blas.dtrmm(1.0, inverse, columns.T, trans_a=True, overwrite_b=True).T
            squares = np.zeros_like(columns)
            for target, projection in zip(
                validation.targets[rows].T, self.projections.T, strict=True
            ):
                squares += np.square(target[:, None] - np.cumsum(columns * projection, axis=1))
            leverage_complement = 1 - weights[:, None] * np.cumsum(columns * columns, axis=1)
            errors += weights @ squares
            loo_errors += weights @ (squares / np.maximum(leverage_complement, 1e-8) ** 2)
            # The leave-one-out error is undefined for a row that is interpolated.
            loo_errors[leverage_complement.min(axis=0) < 1e-8] = np.inf
        total = validation.weights.sum() * validation.targets.shape[1]
        return errors[1:] / total, loo_errors[1:] / total

    def compute_training_curve(self, problem: Problem) -> Array:
        """Compute the training error curve from the moments, without a pass over the rows."""
        total_squares = problem.moments.scatter.diagonal()[self.n_nodes :].sum()
        errors = total_squares - np.cumsum(np.square(self.projections[1:]).sum(axis=1))
        inverse = self._invert()[1:, 1:]
        for projection in self.projections[1:].T:
            errors -= self.ridge * np.square(np.cumsum(inverse * projection, axis=1)).sum(axis=0)
        return errors / (problem.weights.sum() * problem.targets.shape[1])

    def _invert(self) -> Array:
        return lapack.dtrtri(self.triangle[: self.n_nodes + 1, : self.n_nodes + 1])[0]

    def _append_rows(self, rows: Array, *, triangular: bool = False) -> None:
        panel = min(8 if len(rows) < 64 else 32, len(self.triangle))
        self.triangle = lapack.dtpqrt(
            len(rows) if triangular else 0, panel, self.triangle, rows, overwrite_a=True
        )[0]

    def _extend_by_cholesky(
        self, problem: Problem, moments: Moments, dtype: DTypeLike = np.float64
    ) -> RidgeFactor | None:
        """Append the columns of new nodes. Returns None if the rounding error is too large."""
        n_old, size = self.n_nodes, problem.n_nodes
        triangle = np.zeros((1 + len(moments.mean),) * 2, order="F")
        triangle[0] = np.sqrt(problem.weights.sum()) * np.append(1, moments.mean)
        centered = triangle[1:, 1:]
        centered[:n_old, :n_old] = self.triangle[1 : n_old + 1, 1 : n_old + 1]
        schur_complement = moments.scatter[n_old:size]
        if n_old:
            cross = solve_triangular(centered[:n_old, :n_old], moments.scatter[:n_old], trans="T")
            centered[:n_old, n_old:] = cross
            schur_complement = schur_complement - cross[:, : size - n_old].T @ cross
        corner, error_code = lapack.dpotrf(
            schur_complement[:, : size - n_old] + self.ridge * np.eye(size - n_old)
        )
        if error_code:
            return None
        centered[n_old:size, n_old:size] = corner
        centered[n_old:size, size:] = solve_triangular(
            corner, schur_complement[:, size - n_old :], trans="T"
        )
        min_eigenvalue = lapack.dpocon(centered[:size, :size], 1.0)[0]
        precision = np.dtype(dtype).name
        rounding_error = np.finfo(precision).eps * moments.scatter[n_old:size].diagonal().max()
        if rounding_error > _MAX_RELATIVE_ERROR[precision] * min_eigenvalue:
            return None
        return RidgeFactor(triangle, size, self.ridge, dtype)

    def _factorize_by_qr(self, problem: Problem) -> RidgeFactor:
        width = 1 + problem.n_nodes + problem.targets.shape[1]
        factor = RidgeFactor(np.zeros((width, width), order="F"), problem.n_nodes, self.ridge)
        nodes = np.arange(1, 1 + problem.n_nodes)
        factor.triangle[nodes, nodes] = np.sqrt(self.ridge)
        factor.add_rows(problem)
        return factor
