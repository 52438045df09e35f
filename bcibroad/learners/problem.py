"""A fitting problem whose node matrix U is computed one block of rows at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from bcibroad.utils.arrays import Array

#: Elements per block: enough for full BLAS throughput, and 32 MiB in float64.
BLOCK_SIZE = 2**22
#: Elements that stay in the CPU cache between elementwise operations.
CACHE_SIZE = 2**16


def iter_row_blocks(n_rows: int, n_columns: int, size: int = BLOCK_SIZE) -> Iterator[slice]:
    """Yield row slices of about ``size`` elements for a matrix of this shape."""
    step = max(size // max(n_columns, 1), 64)
    return (slice(start, start + step) for start in range(0, n_rows, step))


class Moments(NamedTuple):
    """Weighted mean and centered cross-products of the columns ``[U, Y]``."""

    mean: Array
    scatter: Array


@dataclass(frozen=True)
class Problem:
    """Nodes ``U = compute_activations(inputs)``, two-dimensional targets and positive weights."""

    inputs: Array
    targets: Array
    weights: Array
    n_nodes: int
    compute_activations: Callable[[Array], Array] = np.asarray

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def is_wide(self) -> bool:
        """Whether there are more nodes than samples, so that the dual is the smaller problem."""
        return self.n_nodes > len(self)

    @property
    def min_ridge(self) -> float:
        """The smallest ridge above the rounding error of UᵀU, for nodes of order 1."""
        return 1e-10 * self.n_nodes * float(self.weights.sum())

    def compute_target_spread(self) -> float:
        """Compute the weighted mean absolute deviation of the targets, or 1 if it is 0."""
        deviations = self.targets - np.average(self.targets, axis=0, weights=self.weights)
        return float(np.average(np.abs(deviations).mean(axis=1), weights=self.weights)) or 1.0

    def take(self, rows: Array | slice) -> Problem:
        return replace(
            self, inputs=self.inputs[rows], targets=self.targets[rows], weights=self.weights[rows]
        )

    def subsample(self, max_rows: int) -> Problem:
        """Return at most ``max_rows`` evenly spaced rows."""
        count = min(len(self), max_rows)
        return self.take((2 * np.arange(count) + 1) * len(self) // (2 * count))

    def iter_blocks(
        self, dtype: DTypeLike = np.float64, size: int = BLOCK_SIZE
    ) -> Iterator[tuple[slice, Array]]:
        """Yield the row slice and the nodes of each block."""
        for rows in iter_row_blocks(len(self), self.n_nodes, size):
            yield rows, self.compute_activations(self.inputs[rows].astype(dtype, copy=False))

    @cached_property
    def moments(self) -> Moments:
        return self.compute_moments(np.float64)

    def compute_moments(self, dtype: DTypeLike, first: int = 0) -> Moments:
        """Compute moments in one pass, with the scatter columns from node ``first`` on."""
        n_columns = self.n_nodes + self.targets.shape[1]
        scatter, sums = np.zeros((n_columns, n_columns - first)), np.zeros(n_columns)
        # Shifting by a sample mean avoids cancellation when the exact mean is subtracted.
        sample = self.subsample(64)
        shift = self.compute_activations(sample.inputs.astype(dtype)).mean(axis=0)
        target_shift = sample.targets.mean(axis=0)
        buffer = np.empty((min(len(self), 4096), n_columns), dtype)
        for start in range(0, len(self), len(buffer)):
            chunk = self.take(slice(start, start + len(buffer)))
            block, sqrt_weights = buffer[: len(chunk)], np.sqrt(chunk.weights).astype(dtype)
            for rows, nodes in chunk.iter_blocks(dtype, CACHE_SIZE):
                np.subtract(nodes, shift, out=block[rows, : self.n_nodes])
            block[:, self.n_nodes :] = chunk.targets - target_shift
            if (sqrt_weights != 1).any():
                block *= sqrt_weights[:, None]
            sums += sqrt_weights @ block
            scatter += block.T @ block[:, first:]
        offset = sums / self.weights.sum()
        scatter -= np.outer(sums, offset[first:])
        return Moments(offset + np.append(shift, target_shift), scatter)
