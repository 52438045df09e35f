"""Random maps from inputs X to nodes U. No node depends on how many follow it."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from bcibroad.learners.problem import iter_row_blocks
from bcibroad.utils.arrays import Array

FLOAT_DTYPES = [np.float64, np.float32]
#: The largest input to an enhancement node's tanh on the training set.
MAX_PREACTIVATION = 3.0
#: How far from the middle of the training range that tanh may be centered; 1 is at the edge.
MAX_CENTER_OFFSET = 1.0
#: The minimum and maximum norm of a sigmoid node's weights on the standardized inputs.
WEIGHT_NORM_RANGE = (0.8, 2.2)
#: The largest bias of a sigmoid node.
MAX_BIAS = 4.0


def draw_seed(random_state: Any) -> int:
    """Convert a scikit-learn ``random_state`` to an integer seed."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


class Nodes(TransformerMixin, BaseEstimator):
    """Nodes on ``X̃ = [(X - mean_) * gain_, 1]``; ``weights_`` is (features + 1, nodes)."""

    random_state: Any
    weights_: Array

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        inputs = validate_data(self, X, dtype=FLOAT_DTYPES)
        weights = _check_sample_weight(sample_weight, inputs, dtype=np.float64)
        return self.initialize_weights(inputs[weights > 0], weights[weights > 0])

    def transform(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self.compute_activations(validate_data(self, X, dtype=FLOAT_DTYPES, reset=False))

    def initialize_weights(self, inputs: Array, weights: Array) -> Self:
        """Fit without validation. ``weights`` must be positive."""
        self.fit_scaling(inputs, weights)
        self._initialize_weights(inputs, weights)
        return self

    def fit_scaling(self, inputs: Array, weights: Array) -> Self:
        """Fix the scaling of the inputs, and start with no nodes."""
        self.n_features_in_ = inputs.shape[1]
        self.seed_ = draw_seed(self.random_state)
        self.mean_ = weights @ inputs / weights.sum()
        blocks = iter_row_blocks(*inputs.shape)
        squares = sum(weights[rows] @ (inputs[rows] - self.mean_) ** 2 for rows in blocks)
        std = np.sqrt(squares / weights.sum())
        # A column that is constant in training gets a gain of 0.
        self.gain_ = _invert_or_zero(std, floor=1e-13 * np.abs(self.mean_))
        self.weights_ = np.empty((inputs.shape[1] + 1, 0))
        return self

    @property
    def n_nodes(self) -> int:
        return self.weights_.shape[1]

    def compute_activations(self, inputs: Array) -> Array:
        """Transform without validation."""
        return self._activate(
            self.scale_inputs(inputs, inputs.dtype) @ self.weights_.astype(inputs.dtype, copy=False)
        )

    def scale_inputs(self, inputs: Array, dtype: Any = np.float64) -> Array:
        """Compute X̃."""
        scaled = np.empty((len(inputs), inputs.shape[1] + 1), dtype)
        scaled[:, :-1], scaled[:, -1] = (inputs - self.mean_) * self.gain_, 1
        return scaled

    def _initialize_weights(self, inputs: Array, weights: Array) -> None:
        raise NotImplementedError

    def _activate(self, preactivations: Array) -> Array:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class SigmoidNodes(Nodes):
    """An extreme learning machine's hidden layer, ``sigmoid(X̃ @ weights_)``."""

    def __init__(self, n_hidden: int = 200, random_state: Any = None) -> None:
        self.n_hidden = n_hidden
        self.random_state = random_state

    def _initialize_weights(self, inputs: Array, weights: Array) -> None:
        rng = np.random.default_rng(self.seed_)
        draws = rng.uniform(-1, 1, (self.n_hidden, len(self.gain_) + 2)).T
        # Weights range from dense with a small norm to sparse with a large norm. With uniform
        # weights alone, a sharp effect of one input is hard to distinguish from outliers.
        sparsity = (draws[-1] + 1) / 2
        directions = (
            np.sign(draws[:-2]) * np.abs(draws[:-2]) ** (10**sparsity) * (self.gain_[:, None] > 0)
        )
        directions *= _invert_or_zero(np.linalg.norm(directions, axis=0), floor=1e-150)
        directions *= np.interp(sparsity, [0, 1], WEIGHT_NORM_RANGE)
        self.weights_ = np.ascontiguousarray(np.vstack([directions, draws[-2] * MAX_BIAS]))

    def truncate(self, n_hidden: int) -> None:
        """Keep the first nodes, which are those that a smaller layer would have drawn."""
        self.n_hidden, self.weights_ = n_hidden, self.weights_[:, :n_hidden].copy()

    def _activate(self, preactivations: Array) -> Array:
        with np.errstate(over="ignore"):  # In place, this is three times as fast as expit.
            np.exp(np.negative(preactivations, out=preactivations), out=preactivations)
        preactivations += 1
        return np.reciprocal(preactivations, out=preactivations)


class BroadNodes(Nodes):
    """A broad learning system's nodes ``[Z, H]`` (Chen and Liu, 2018).

    Z is ``n_groups`` groups of linear feature nodes, each tuned by a sparse autoencoder and scaled
    to [0, 1]. H = tanh([Z, 1] @ V) with V random. Nodes that are added later are appended, and
    ``is_enhancement_`` distinguishes the two kinds.
    """

    def __init__(
        self,
        n_groups: int = 4,
        group_size: int = 8,
        n_enhancement: int = 100,
        random_state: Any = None,
    ) -> None:
        self.n_groups = n_groups
        self.group_size = group_size
        self.n_enhancement = n_enhancement
        self.random_state = random_state

    def fit_scaling(self, inputs: Array, weights: Array) -> Self:
        self.is_enhancement_ = np.empty(0, bool)
        return super().fit_scaling(inputs, weights)

    def _initialize_weights(self, inputs: Array, weights: Array) -> None:
        self.add_groups(inputs, weights, self.n_groups)
        self.add_enhancement_nodes(inputs, self.n_enhancement)

    def add_groups(self, inputs: Array, weights: Array, count: int) -> None:
        """Append feature groups. They feed only the enhancement nodes that come after them."""
        size, n_inputs = self.group_size, len(self.weights_)
        total = np.count_nonzero(~self.is_enhancement_) // size + count
        draws = np.random.default_rng([self.seed_, 0, size]).uniform(
            -1, 1, (total * size, n_inputs)
        )
        code_weights = 2 * self._scale_to_unit_range(inputs, draws[-count * size :].T)
        code_weights[-1] -= 1
        cross: Array = np.zeros((count * size, n_inputs))
        for rows, scaled in self._iter_scaled_blocks(inputs, count * size):
            cross += (scaled @ code_weights * weights[rows, None]).T @ scaled
        cross = cross.reshape(count, size, n_inputs)
        decoders = fit_sparse_autoencoder(cross @ code_weights.T.reshape(cross.shape).mT, cross)
        self._append_nodes(
            self._scale_to_unit_range(inputs, decoders.reshape(-1, n_inputs).T), enhancement=False
        )

    def add_enhancement_nodes(self, inputs: Array, count: int) -> None:
        """Append enhancement nodes on all the feature nodes so far."""
        features = self.weights_[:, ~self.is_enhancement_]
        self._append_nodes(
            self.draw_enhancement_weights(inputs, features, count, int(self.is_enhancement_.sum())),
            enhancement=True,
        )

    def draw_enhancement_weights(
        self, inputs: Array, features: Array, count: int, n_skipped: int = 0
    ) -> Array:
        """Draw the weights on X̃ of ``count`` enhancement nodes, after the first ``n_skipped``."""
        size = features.shape[1]
        rng = np.random.default_rng([self.seed_, 1, size])
        draws = rng.uniform(-1, 1, (n_skipped + count, size + 1))[n_skipped:].T
        preactivations = features @ draws[:-1]
        low, high = self._compute_range(inputs, preactivations)
        # The bias centers each tanh at a random point of the training range.
        center = (low + high) / 2 + draws[-1] * (high - low) / 2 * MAX_CENTER_OFFSET
        preactivations[-1] -= center
        return (
            preactivations
            * MAX_PREACTIVATION
            * _invert_or_zero(np.maximum(high - center, center - low))
        )

    def _append_nodes(self, weights: Array, *, enhancement: bool) -> None:
        self.weights_ = np.hstack([self.weights_, weights])
        self.is_enhancement_ = np.append(
            self.is_enhancement_, np.full(weights.shape[1], enhancement)
        )

    def _activate(self, preactivations: Array) -> Array:
        return np.tanh(preactivations, out=preactivations, where=self.is_enhancement_)

    def _iter_scaled_blocks(self, inputs: Array, n_nodes: int) -> Iterator[tuple[slice, Array]]:
        for rows in iter_row_blocks(len(inputs), max(n_nodes, inputs.shape[1])):
            yield rows, self.scale_inputs(inputs[rows])

    def _compute_range(self, inputs: Array, weights: Array) -> tuple[Array, Array]:
        low, high = np.full((2, weights.shape[1]), [[np.inf], [-np.inf]])
        for _, scaled in self._iter_scaled_blocks(inputs, weights.shape[1]):
            preactivations = scaled @ weights
            low, high = (
                np.minimum(low, preactivations.min(axis=0)),
                np.maximum(high, preactivations.max(axis=0)),
            )
        return low, high

    def _scale_to_unit_range(self, inputs: Array, weights: Array) -> Array:
        """Rescale ``weights`` so that each column of X̃ @ weights spans [0, 1], or is 0."""
        low, high = self._compute_range(inputs, weights)
        shifted = weights.copy()
        shifted[-1] -= low
        return shifted * _invert_or_zero(high - low)


def fit_sparse_autoencoder(gram: Array, cross: Array) -> Array:
    """Find W that minimizes ½‖AW - X̃‖² + 10⁻³‖W‖₁ for each group, given AᵀA and AᵀX̃.

    Fifty ADMM steps with ρ = 1, keeping the thresholded iterate, as the BLS authors do.
    """
    inverse = np.linalg.inv(gram + np.eye(gram.shape[-1]))
    fitted = inverse @ cross
    sparse, dual = np.zeros_like(cross), np.zeros_like(cross)
    for _ in range(50):
        proposal = inverse @ (sparse - dual) + fitted + dual
        dual = np.minimum(np.maximum(proposal, -1e-3), 1e-3)
        sparse = proposal - dual
    return sparse


def _invert_or_zero(values: Array, floor: float | Array = 1e-12) -> Array:
    """Return 1 / values, or 0 where ``values`` do not exceed ``floor``."""
    return np.divide(1, values, out=np.zeros_like(values), where=values > floor)
