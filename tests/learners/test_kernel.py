import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from bcibroad.learners.basis import Basis
from bcibroad.learners.kernel import Kernel
from bcibroad.learners.losses import PowerLoss
from bcibroad.learners.problem import Problem
from bcibroad.learners.solver import solve


@given(
    st.integers(0, 999), st.sampled_from([1.2, 1.5, 2.0]), st.integers(2, 30), st.integers(1, 40)
)
def test_the_kernel_finds_the_minimum_that_the_basis_does(seed, p, n_rows, rank):
    rng = np.random.default_rng(seed)
    nodes = np.tanh(rng.normal(size=(n_rows, rank))) @ rng.uniform(size=(rank, 40)) / rank
    nodes = nodes[rng.integers(n_rows, size=n_rows)]  # Some rows repeat, with other targets.
    targets = rng.normal(5, 1, (n_rows, 2)) * 10 ** rng.uniform(-3, 3)
    problem = Problem(nodes, targets, 10 ** rng.uniform(-3, 1, n_rows), 40)
    alphas, loss = np.array([1e3 * problem.min_ridge, 1, 100]), PowerLoss(p)
    assert Kernel.is_applicable(problem, loss, alphas.min())

    def compute_objectives(design):
        solution = solve(design, loss, alphas)
        assert solution.converged.all()
        weights = design.to_weights(solution.coordinates)
        outputs = weights[0] + nodes @ weights[1:]
        assert_allclose(design.compute_columns(nodes) @ solution.coordinates.T, outputs, rtol=1e-6)
        data_term = problem.weights @ np.abs(np.tile(targets, 3) - outputs) ** p
        return data_term + np.repeat(alphas, 2) / 2 * np.square(weights[1:]).sum(axis=0)

    assert_allclose(
        compute_objectives(Kernel(problem)),
        compute_objectives(Basis.from_problem(problem)),
        rtol=1e-6,
    )
