"""Base classes of the learners: validate the input, initialize nodes, fit output weights."""

from abc import ABC, abstractmethod
from numbers import Integral, Real
from typing import Any, ClassVar, Self, TypeGuard

import numpy as np
import psutil
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from bcibroad.learners.nodes import FLOAT_DTYPES, Nodes
from bcibroad.learners.problem import Problem, iter_row_blocks
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

POSITIVE_INTEGER = [Interval(Integral, 1, None, closed="left")]
AUTO = StrOptions({"auto"})


def encode_signed_targets(y_encoded: Array, n_classes: int) -> Array:
    """Encode class indices as ±1, in one column for two classes and one per class for more."""
    columns = np.arange(n_classes) if n_classes > 2 else np.array([1])
    return np.where(y_encoded[:, None] == columns, 1.0, -1.0)


def decode_signed_targets(outputs: Array) -> Array:
    """Return the class indices for outputs of shape (..., n_outputs)."""
    return (outputs[..., 0] > 0).astype(int) if outputs.shape[-1] == 1 else outputs.argmax(axis=-1)


def check_memory(n_samples: int, n_features: int, n_nodes: int) -> None:
    """Raise `InputError` before allocating if the matrices of a fit exceed the free memory."""
    n_bytes = 8 * n_nodes * (6 * min(n_samples, n_nodes) + 3 * (n_features + 1))
    if n_bytes > 2**28 and n_bytes > (available := psutil.virtual_memory().available):
        raise InputError(
            f"{n_nodes:,} nodes on {n_samples:,} samples need about {n_bytes / 2**30:,.1f} GiB of "
            f"memory, and {available / 2**30:,.1f} GiB is free. Use fewer nodes."
        )


def select_weighted_rows(
    inputs: Array, targets: Array, sample_weight: ArrayLike | None
) -> tuple[Array, Array, Array]:
    """Copy the inputs, targets and weights of the rows whose weight is positive."""
    if sample_weight is None:
        return inputs.copy(), targets.copy(), np.ones(len(inputs))
    weights = _check_sample_weight(sample_weight, inputs, dtype=float, ensure_non_negative=True)
    return inputs[weights > 0], targets[weights > 0], weights[weights > 0]


class Learner(BaseEstimator, ABC):
    """Fixed nodes U, with weights that minimize Σℓ(y - U·coef - intercept) + (alpha/2)·‖coef‖²."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "alpha": [AUTO, Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
    }
    alpha: float | str
    alpha_: float
    nodes_: Nodes

    @abstractmethod
    def _make_nodes(self) -> tuple[Nodes, int]:
        """Return the unfitted nodes and their number."""

    @abstractmethod
    def _validate_input(self, X: ArrayLike, y: ArrayLike, *, reset: bool) -> tuple[Array, Array]:
        """Return the inputs, and targets of shape (n_samples, n_outputs)."""

    @abstractmethod
    def _decode_targets(self, targets: Array) -> Array:
        """Convert targets of shape (n_samples, n_outputs) back to the form of ``y``."""

    @abstractmethod
    def _is_single_output(self) -> bool:
        """Return whether ``coef_`` and the outputs have no axis for outputs."""

    @abstractmethod
    def _fit_weights(self, problem: Problem) -> None: ...

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Initialize the nodes, and fit the output weights.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Class labels, or regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of n is equivalent to n copies of the sample.

        Returns
        -------
        self : object
        """
        self._fit_weights(self._prepare_fit(X, y, sample_weight))
        return self

    def compute_outputs(self, features: Array) -> Array:
        """Compute the outputs of a fitted learner without input validation, for low latency.

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
            Finite floating-point samples.

        Returns
        -------
        outputs : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self.nodes_.compute_activations(features) @ self.coef_.T + self.intercept_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _prepare_fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> Problem:
        self._validate_params()
        if self.__sklearn_is_fitted__():  # A fit that fails must not leave stale weights.
            del self.coef_
        inputs, targets = self._validate_input(X, y, reset=True)
        inputs, targets, weights = select_weighted_rows(inputs, targets, sample_weight)
        self._initialize_nodes(inputs, weights)
        return self._make_problem(inputs, targets, weights)

    def _initialize_nodes(self, inputs: Array, weights: Array) -> None:
        nodes, n_nodes = self._make_nodes()
        check_memory(len(inputs), inputs.shape[1], n_nodes)
        self.nodes_ = nodes.initialize_weights(inputs, weights)

    def _is_valid_array(self, X: Any) -> TypeGuard[Array]:
        """Return whether ``X`` can skip `validate_data`, which costs more than one update."""
        return (
            type(X) is np.ndarray
            and X.dtype in FLOAT_DTYPES
            and X.shape[1:] == (self.n_features_in_,)
            and not hasattr(self, "feature_names_in_")
            and X.size > 0
            and bool(np.isfinite(X).all())
        )

    def _make_problem(self, inputs: Array, targets: Array, weights: Array) -> Problem:
        nodes = self.nodes_
        return Problem(inputs, targets, weights, nodes.n_nodes, nodes.compute_activations)

    def _set_weights(self, weights: Array) -> None:
        """Store weights of shape (1 + n_nodes, n_outputs) as scikit-learn's linear models do."""
        stored = weights[:, 0] if self._is_single_output() else weights
        self.intercept_, self.coef_ = stored[0], stored[1:].T

    def _predict_outputs(self, X: ArrayLike) -> Array:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if self._is_valid_array(X):
            inputs = X
        else:
            inputs = validate_data(self, X, dtype=FLOAT_DTYPES, reset=False)
        dtype = np.result_type(inputs, self.coef_)
        outputs = [
            self.compute_outputs(inputs[rows].astype(dtype, copy=False))
            for rows in iter_row_blocks(len(inputs), self.nodes_.n_nodes)
        ]
        return np.concatenate(outputs).astype(inputs.dtype, copy=False)


class Classifier(ClassifierMixin, Learner):
    """A learner on classes encoded as ±1: one output for two classes, one per class for more."""

    def decision_function(self, X: ArrayLike) -> Array:
        """Compute the class scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one score per sample, which is positive for ``classes_[1]``.
        """
        return self._predict_outputs(X)

    def predict(self, X: ArrayLike) -> Array:
        """Predict class labels.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        scores = self.decision_function(X)
        return self._decode_targets(scores.reshape(len(scores), -1))

    def _validate_input(self, X: ArrayLike, y: ArrayLike, *, reset: bool) -> tuple[Array, Array]:
        inputs, labels = self._validate_labels(X, y, reset=reset)
        if reset:
            self._set_classes(labels)
        return inputs, self._encode_labels(labels)

    def _validate_labels(self, X: ArrayLike, y: ArrayLike, *, reset: bool) -> tuple[Array, Array]:
        if not reset and self._is_valid_array(X) and type(y) is np.ndarray and y.shape == (len(X),):
            return X, y
        inputs, labels = validate_data(self, X, y, dtype=FLOAT_DTYPES, reset=reset)
        if reset:
            check_classification_targets(labels)
        return inputs, labels

    def _set_classes(self, labels: ArrayLike) -> None:
        classes = np.unique(labels)
        if len(classes) < 2:
            raise InputError(f"`y` must have at least two classes, got one class: {classes[0]}.")
        self.classes_ = classes

    def _is_single_output(self) -> bool:
        return len(self.classes_) == 2

    def _encode_labels(self, labels: Array) -> Array:
        matches = labels[:, None] == self.classes_
        if not (is_known := matches.any(axis=1)).all():
            raise InputError(
                f"`y` has the class {labels[~is_known][0]}, which is not in {self.classes_}."
            )
        return encode_signed_targets(matches.argmax(axis=1), len(self.classes_))

    def _decode_targets(self, targets: Array) -> Array:
        return self.classes_[decode_signed_targets(targets)]


class Regressor(MultiOutputMixin, RegressorMixin, Learner):
    """A learner of one or more outputs, which share the nodes and the penalty."""

    n_outputs_: int

    def predict(self, X: ArrayLike) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        return self._predict_outputs(X)

    def _validate_input(self, X: ArrayLike, y: ArrayLike, *, reset: bool) -> tuple[Array, Array]:
        if not reset and self._is_valid_array(X) and type(y) is np.ndarray:
            shape = (len(X),) if self._is_single_output() else (len(X), self.n_outputs_)
            if y.shape == shape and y.dtype in FLOAT_DTYPES and np.isfinite(y).all():
                return X, y.astype(float).reshape(len(X), -1)
        inputs, values = validate_data(
            self, X, y, dtype=FLOAT_DTYPES, reset=reset, multi_output=True, y_numeric=True
        )
        targets = check_array(values.reshape(len(inputs), -1), dtype=float, input_name="y")
        if reset:
            self._y_ndim, self.n_outputs_ = values.ndim, targets.shape[1]
        elif targets.shape[1] != self.n_outputs_:
            raise InputError(f"`y` has {targets.shape[1]} outputs, but fit saw {self.n_outputs_}.")
        return inputs, targets

    def _is_single_output(self) -> bool:
        return self._y_ndim == 1

    def _decode_targets(self, targets: Array) -> Array:
        return targets[:, 0] if self._is_single_output() else targets
