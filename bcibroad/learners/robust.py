"""Learners with a choice of loss, which support incremental learning after `fit`."""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from bcibroad.learners.base import (
    AUTO,
    POSITIVE_INTEGER,
    Classifier,
    Learner,
    Regressor,
    select_weighted_rows,
)
from bcibroad.learners.basis import Basis
from bcibroad.learners.factor import RidgeFactor
from bcibroad.learners.kernel import Kernel
from bcibroad.learners.losses import LOSSES, SQUARED, Loss, make_loss
from bcibroad.learners.problem import Problem
from bcibroad.learners.sample_buffer import SampleBuffer
from bcibroad.learners.solver import solve
from bcibroad.learners.tuning import merge_duplicate_rows, select_alpha_and_scale, select_loo_alpha
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

#: The constraints of a learner with the parameter ``p``.
POWER_LOSS_CONSTRAINTS: dict[str, list[Any]] = {
    "p": [Interval(Real, 1, None, closed="left")],
    "loss": [StrOptions({"lp", *LOSSES}), Loss],
}


class RobustLearner(Learner):
    """A learner whose weights minimize the objective over all samples so far, after any call.

    Only the input and node scaling is fixed by the first call.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Learner._parameter_constraints,
        "loss": [StrOptions(set(LOSSES)), Loss],
        "scale": [AUTO, Interval(Real, 0, None, closed="neither")],
        "forgetting_factor": [Interval(Real, 0, 1, closed="right")],
        "max_iter": POSITIVE_INTEGER,
    }
    p: float = 2.0
    loss: str | Loss
    scale: float | str
    forgetting_factor: float
    max_iter: int
    scale_: float | None
    objective_curve_: Array | None

    def has_fixed_hyperparameters(self, parameter_set: Mapping[str, Any] | None = None) -> bool:
        """Return whether `fit` would select neither ``alpha`` nor ``scale`` by validation.

        Parameters
        ----------
        parameter_set : mapping, default=None
            Values that override the learner's parameters.
        """
        parameters = vars(self) | dict(parameter_set or {})
        searches_scale = _needs_scale_search(parameters["loss"], parameters["scale"])
        return parameters["alpha"] != "auto" and not searches_scale

    def get_training_state(self) -> dict[str, Any]:
        """Return what incremental learning needs besides the fitted attributes.

        Returns
        -------
        state : dict
            The keyword arguments of `set_training_state`: arrays and integers.
        """
        check_is_fitted(self)
        inputs, targets, weights, decay = self._samples.get_samples()
        return {
            "X": inputs,
            "y": self._decode_targets(targets),
            "sample_weight": weights,
            "decay": decay,
            "n_seen": self._samples.n_seen,
            "n_seen_at_selection": self._n_seen_at_selection,
        }

    def set_training_state(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        decay: ArrayLike | None = None,
        n_seen: int | None = None,
        n_seen_at_selection: int | None = None,
    ) -> Self:
        """Enable incremental learning on a learner that was restored from its fitted attributes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples that the weights were fitted on.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights before forgetting.
        decay : array-like of shape (n_samples,), default=None
            The factor that forgetting has applied to each weight. None means 1.
        n_seen : int, default=None
            The number of samples seen, including dropped ones. None means ``n_samples``.
        n_seen_at_selection : int, default=None
            ``n_seen`` when the "auto" hyperparameters were last selected. None means ``n_seen``.

        Returns
        -------
        self : object
        """
        check_is_fitted(self)
        rows = select_weighted_rows(*self._validate_input(X, y, reset=False), sample_weight)
        decay = np.ones(len(rows[0])) if decay is None else np.asarray(decay, float)
        if decay.shape != rows[2].shape or not ((decay > 0) & (decay <= 1)).all():
            raise InputError("`decay` must have one value in (0, 1] for each sample.")
        self._samples = SampleBuffer()
        self._samples.append(*rows, decay)
        self._samples.n_seen = n_seen or len(decay)
        self._n_seen_at_selection = n_seen_at_selection or self._samples.n_seen
        self._solver_settings = self._get_solver_settings()
        self._factor: RidgeFactor | None = None
        return self

    def _make_loss(self, scale: float | None) -> Loss:
        return make_loss(self.loss, self.p, scale)

    def _get_solver_settings(self) -> tuple[Any, ...]:
        """Return the parameters that `set_params` may change between incremental updates."""
        return self.p, self.alpha, self.loss, self.scale, self.forgetting_factor, self.max_iter

    def _fit_weights(self, problem: Problem) -> None:
        self._samples = SampleBuffer()
        self._samples.append(
            problem.inputs, problem.targets, problem.weights, np.ones(len(problem))
        )
        self._tune_and_solve(problem)

    def _tune_and_solve(self, problem: Problem) -> None:
        alpha = None if isinstance(self.alpha, str) else float(self.alpha)
        self.scale_ = None if isinstance(self.scale, str) else float(self.scale)
        self._solver_settings = self._get_solver_settings()
        self._n_seen_at_selection = self._samples.n_seen
        searches_scale, basis = _needs_scale_search(self.loss, self.scale), None
        if alpha is None or searches_scale:
            problem, loss = merge_duplicate_rows(problem), self._make_loss(self.scale_)
            basis = Basis.from_problem(problem, cache=loss != SQUARED or problem.is_wide)
            if searches_scale:
                alpha, self.scale_ = select_alpha_and_scale(basis, self._make_loss, alpha, None)
            elif loss == SQUARED:
                alpha = select_loo_alpha(basis)
            else:
                alpha, _ = select_alpha_and_scale(basis, lambda _: loss, None, 1.0)
        self.alpha_ = alpha
        self._solve(problem, basis)

    def _solve(
        self, problem: Problem, basis: Basis | None = None, start: Array | None = None
    ) -> None:
        """Minimize at ``alpha_``, from ``start`` of shape (1 + n_nodes, n_outputs) if given."""
        loss = self._make_loss(self.scale_)
        if loss == SQUARED and not problem.is_wide:
            is_float32 = basis is None and problem.inputs.dtype == np.float32
            factor = RidgeFactor.from_problem(problem, self.alpha_ / 2, allow_float32=is_float32)
            return self._set_factor(factor)
        design: Basis | Kernel
        if basis is None and start is None and Kernel.is_applicable(problem, loss, self.alpha_):
            design = Kernel(problem)
        else:
            design = basis or Basis.from_problem(problem)
            start = None if start is None else design.from_weights(start)
        solution = solve(design, loss, np.array([self.alpha_]), start=start, max_iter=self.max_iter)
        self._factor = None
        self.n_iter_ = max(len(solution.history) - 1, 1)
        self.objective_curve_ = solution.history.sum(axis=1)
        self._set_weights(design.to_weights(solution.coordinates))
        if not solution.converged.all():
            warnings.warn(
                f"{type(self).__name__} did not converge in {self.n_iter_} iterations. "
                "Increase `max_iter` or `alpha`.",
                ConvergenceWarning,
                stacklevel=2,
            )

    def _set_factor(self, factor: RidgeFactor) -> None:
        self._factor, self.n_iter_, self.objective_curve_ = factor, 1, None
        self._set_weights(factor.solve().astype(factor.dtype, copy=False))

    def _partial_fit(self, inputs: Array, targets: Array, sample_weight: ArrayLike | None) -> Self:
        is_first_call = not self.__sklearn_is_fitted__()
        if (
            has_new_settings := is_first_call
            or self._get_solver_settings() != self._solver_settings
        ):
            self._validate_params()
        inputs, targets, weights = select_weighted_rows(inputs, targets, sample_weight)
        decay = self.forgetting_factor ** np.arange(len(inputs) - 1, -1.0, -1)
        if is_first_call:
            if len(inputs) < 2:
                raise InputError(
                    "The first call of partial_fit fixes the input scaling, so `X` must have at "
                    "least 2 samples, got 1 sample. Later calls accept single samples."
                )
            self._initialize_nodes(inputs, weights)
            self._samples = SampleBuffer()
        if (batch_decay := self.forgetting_factor ** len(inputs)) < 1:
            self._samples.decay_weights(batch_decay)
        self._samples.append(inputs, targets, weights, decay)
        # Hyperparameters selected on the first samples of a stream are poor for many more.
        if has_new_settings or (
            self._samples.n_seen >= 2 * self._n_seen_at_selection
            and not self.has_fixed_hyperparameters()
        ):
            self._tune_and_solve(self._make_buffered_problem())
        elif self._factor is None:
            self._solve(self._make_buffered_problem(), start=self._get_padded_weights())
        else:
            if batch_decay < 1:
                self._factor.decay_weights(batch_decay)
            self._factor.add_rows(self._make_problem(inputs, targets, weights * decay))
            self._set_factor(self._factor)
        return self

    def _fit_new_nodes(self) -> None:
        """Update the output weights after nodes were appended."""
        problem, factor = self._make_buffered_problem(), self._factor
        has_all_samples = len(problem) == self._samples.n_seen
        if self._get_solver_settings() != self._solver_settings:
            self._tune_and_solve(problem)
        # A factor can be extended only if it holds exactly the buffered rows, in float64.
        elif factor and factor.dtype == np.float64 and has_all_samples and not problem.is_wide:
            self._set_factor(factor.with_nodes(problem))
        else:
            self._solve(problem, start=self._get_padded_weights())

    def _make_buffered_problem(self) -> Problem:
        inputs, targets, weights, decay = self._samples.get_samples()
        return self._make_problem(inputs, targets, weights * decay)

    def _get_padded_weights(self) -> Array:
        """Return the weights, of shape (1 + n_nodes, n_outputs), with zeros for new nodes."""
        weights = np.column_stack([np.atleast_1d(self.intercept_), np.atleast_2d(self.coef_)]).T
        return np.pad(weights.astype(float), [(0, 1 + self.nodes_.n_nodes - len(weights)), (0, 0)])


def _needs_scale_search(loss: str | Loss, scale: float | str) -> bool:
    is_named = isinstance(loss, str) and loss in LOSSES
    return is_named and scale == "auto" and make_loss(loss).requires_scale


class OnlineClassifier(Classifier, RobustLearner):
    """A `RobustLearner` for classification."""

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Update the output weights with more samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples. The first call fixes the input scaling, and needs at least two.
        y : array-like of shape (n_samples,)
            Class labels.
        classes : array-like of shape (n_classes,), default=None
            All classes. Required on the first call if ``y`` lacks some.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of n is equivalent to n copies of the sample.

        Returns
        -------
        self : object
        """
        is_first_call = not self.__sklearn_is_fitted__()
        inputs, labels = self._validate_labels(X, y, reset=is_first_call)
        if is_first_call:
            self._set_classes(labels if classes is None else classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise InputError(
                f"`classes` must equal those of the first call, {self.classes_}, got {classes}."
            )
        return self._partial_fit(inputs, self._encode_labels(labels), sample_weight)


class OnlineRegressor(Regressor, RobustLearner):
    """A `RobustLearner` for regression."""

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Update the output weights with more samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Samples. The first call fixes the input scaling, and needs at least two.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of n is equivalent to n copies of the sample.

        Returns
        -------
        self : object
        """
        inputs, targets = self._validate_input(X, y, reset=not self.__sklearn_is_fitted__())
        return self._partial_fit(inputs, targets, sample_weight)
