"""Test outputs at every point of a hyperparameter grid, equal to those of the estimators."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from bcibroad.learners.base import check_memory
from bcibroad.learners.nodes import BroadNodes, SigmoidNodes
from bcibroad.learners.path import solve_prefixes
from bcibroad.utils.arrays import Array

#: The grid and the penalty of the LP-BLS paper (Zheng and Chen, 2019).
PAPER_GRID: dict[str, Any] = {
    "n_groups": range(1, 11),
    "group_size": range(1, 11),
    "n_enhancement": range(1, 100, 2),
    "p": (1.5, 2.0, 2.5, 3.0),
}
PAPER_ALPHA = 2.0**-30
#: Residuals in one batch: enough to hide Python's overhead, and few enough for the cache.
_BATCH_SIZE = 15_000


def _convert_to_float32(outputs: Array) -> Array:
    return outputs.astype(np.float32)


def broad_grid(
    X_train: Array,
    targets: Array,
    X_test: Array,
    *,
    n_groups: Sequence[int],
    group_size: Sequence[int],
    n_enhancement: Sequence[int],
    p: Sequence[float],
    alpha: float,
    seed: int,
    summarise: Callable[[Array], Array] = _convert_to_float32,
) -> Array:
    """Compute the test outputs of LP-BLS at every grid point.

    Parameters
    ----------
    X_train : ndarray of shape (n_train, n_features)
        Training samples.
    targets : ndarray of shape (n_train, n_outputs)
        Training targets. Classes are encoded as ±1.
    X_test : ndarray of shape (n_test, n_features)
        The samples to compute outputs for.
    n_groups, group_size, n_enhancement, p : sequence
        The values on each axis of the grid.
    alpha : float
        The penalty.
    seed : int
        The estimator's ``random_state``.
    summarise : callable, default=conversion to float32
        Applied to batches of outputs. It may reduce their last two axes, for example to a
        score, so that the outputs are never all in memory.

    Returns
    -------
    outputs : ndarray of shape (*grid_shape, n_test, n_outputs)
        The grid's axes are ``n_groups``, ``group_size``, ``n_enhancement`` and ``p``.
    """
    inputs = np.vstack([X_train, X_test], dtype=float)
    n_train, max_nodes = len(X_train), max(n_enhancement)
    max_features = max(n_groups) * max(group_size)
    rank = min(inputs.shape[1] + 1, max_features)
    n_columns = 1 + rank + max_nodes
    check_memory(len(inputs) + n_columns, inputs.shape[1], n_columns + max_features)
    sizes = 1 + rank + np.array(n_enhancement)
    layers = _iter_broad_layers(inputs, n_train, n_groups, group_size, rank, max_nodes, seed)
    layers_per_batch = max(
        _BATCH_SIZE // max(targets.size * len(sizes), n_columns * n_columns // 8), 1
    )
    powers, blocks = np.array(p, float), []
    while batch := list(islice(layers, layers_per_batch)):
        blocks.append(
            summarise(_compute_test_outputs(np.array(batch), targets, sizes, powers, alpha))
        )
    outputs = np.concatenate(blocks)
    return outputs.reshape(len(group_size), len(n_groups), *outputs.shape[1:]).swapaxes(0, 1)


def elm_grid(
    X_train: Array,
    targets: Array,
    X_test: Array,
    *,
    n_hidden: Sequence[int],
    alpha: float,
    seed: int,
    summarise: Callable[[Array], Array] = _convert_to_float32,
) -> Array:
    """Compute the test outputs of an ELM at every size.

    Parameters
    ----------
    X_train : ndarray of shape (n_train, n_features)
        Training samples.
    targets : ndarray of shape (n_train, n_outputs)
        Training targets. Classes are encoded as ±1.
    X_test : ndarray of shape (n_test, n_features)
        The samples to compute outputs for.
    n_hidden : sequence
        The values on each axis of the grid.
    alpha : float
        The penalty.
    seed : int
        The estimator's ``random_state``.
    summarise : callable, default=conversion to float32
        Applied to batches of outputs. It may reduce their last two axes, for example to a
        score, so that the outputs are never all in memory.

    Returns
    -------
    outputs : ndarray of shape (len(n_hidden), n_test, n_outputs)
        The outputs.
    """
    inputs, max_nodes = np.vstack([X_train, X_test], dtype=float), max(n_hidden)
    check_memory(len(inputs) + max_nodes, inputs.shape[1], max_nodes)
    nodes = SigmoidNodes(max_nodes, seed).initialize_weights(
        inputs[: len(X_train)], np.ones(len(X_train))
    )
    layer = np.column_stack([np.ones(len(inputs)), nodes.compute_activations(inputs)])
    outputs = _compute_test_outputs(
        layer[None], targets, 1 + np.array(n_hidden), np.array([2.0]), alpha
    )
    return summarise(outputs[0, :, 0])


def _iter_broad_layers(
    inputs: Array,
    n_train: int,
    n_groups: Sequence[int],
    group_size: Sequence[int],
    rank: int,
    n_enhancement: int,
    seed: int,
) -> Iterator[Array]:
    """Yield [1, Z, H] for each group size and count, with Z reduced to ``rank`` columns."""
    train, weights = inputs[:n_train], np.ones(n_train)
    for size in group_size:
        nodes = BroadNodes(max(n_groups), size, 0, seed).initialize_weights(train, weights)
        scaled = nodes.scale_inputs(inputs)
        for count in n_groups:
            features = nodes.weights_[:, : count * size]
            # Z = X̃F, and the triangle T with TᵀT = FFᵀ gives the same fits at the same penalty.
            triangle = np.asarray(np.linalg.qr(features.T, mode="r"))
            layer = np.zeros((len(inputs), 1 + rank + n_enhancement))
            layer[:, 0] = 1
            layer[:, 1 : 1 + len(triangle)] = scaled @ triangle.T
            layer[:, 1 + rank :] = np.tanh(
                scaled @ nodes.draw_enhancement_weights(train, features, n_enhancement)
            )
            yield layer


def _compute_test_outputs(
    layers: Array, targets: Array, sizes: Array, powers: Array, alpha: float
) -> Array:
    """Fit on each layer's first rows. Returns shape (layers, sizes, powers, n_test, outputs)."""
    weights = solve_prefixes(layers[:, : len(targets)], targets, sizes, powers, alpha)
    outputs = weights.reshape(len(layers), -1, layers.shape[2]) @ layers[:, len(targets) :].mT
    return outputs.reshape(*weights.shape[:-1], -1).mT
