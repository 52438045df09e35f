"""ISR-RELM: an ELM grown node by node, with its error at every size (Li, Liu and Wang, 2015)."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from bcibroad.learners.base import POSITIVE_INTEGER, Classifier, Learner, Regressor, check_memory
from bcibroad.learners.basis import Basis
from bcibroad.learners.factor import RidgeFactor
from bcibroad.learners.nodes import SigmoidNodes
from bcibroad.learners.problem import Problem
from bcibroad.learners.tuning import compute_loo_curve, merge_duplicate_rows, select_loo_alpha
from bcibroad.utils.errors import InputError


class IncrementalELM(Learner):
    """Extreme learning machine with the size of minimum validation error (ISR-RELM).

    One triangular factor gives the fit at every size up to ``max_hidden`` [1]_.

    Parameters
    ----------
    max_hidden : int, default=200
        The largest number of sigmoid nodes.
    alpha : float or "auto", default="auto"
        The penalty in Σe² + (alpha/2)·‖coef‖², equal at every size. "auto" minimizes the
        leave-one-out error at ``max_hidden``.
    random_state : int, RandomState or None, default=None
        Seeds the nodes, which are those of an ELM with the same seed.

    Attributes
    ----------
    n_hidden_ : int
        The selected size.
    error_curve_ : ndarray of shape (max_hidden,)
        The mean squared error with 1, 2, … nodes, by leave-one-out or on ``X_val``.
    nodes_, coef_, intercept_, alpha_
        As in `ELMRegressor`, at the selected size.
    n_iter_ : int
        The number of sizes evaluated.

    References
    ----------
    .. [1] Li, Liu and Wang (2015). doi:10.3969/J.ISSN.1672-7983.2015.02.008
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **Learner._parameter_constraints,
        "max_hidden": POSITIVE_INTEGER,
    }
    nodes_: SigmoidNodes

    def __init__(
        self, max_hidden: int = 200, *, alpha: float | str = "auto", random_state: Any = None
    ) -> None:
        self.max_hidden = max_hidden
        self.alpha = alpha
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Fit every size, and select one on the validation samples or by leave-one-out.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Class labels, or regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of n is equivalent to n copies of the sample.
        X_val, y_val : array-like, default=None
            Validation samples and their labels or targets. None uses leave-one-out.

        Returns
        -------
        self : object
        """
        problem = self._prepare_fit(X, y, sample_weight)
        if X_val is None and y_val is None:
            self._fit_weights(problem)
        elif X_val is None or y_val is None:
            raise InputError("Pass both `X_val` and `y_val`, or neither.")
        else:
            inputs, targets = self._validate_input(X_val, y_val, reset=False)
            self._fit_weights(problem, self._make_problem(inputs, targets, np.ones(len(inputs))))
        return self

    def _make_nodes(self) -> tuple[SigmoidNodes, int]:
        # The factor has max_hidden² elements, for any number of samples.
        check_memory(self.max_hidden, self.n_features_in_, self.max_hidden)
        return SigmoidNodes(self.max_hidden, self.random_state), self.max_hidden

    def _fit_weights(self, problem: Problem, validation: Problem | None = None) -> None:
        if validation is None or isinstance(self.alpha, str):
            problem = merge_duplicate_rows(problem)
        if isinstance(self.alpha, str):
            self.alpha_ = select_loo_alpha(Basis.from_problem(problem, cache=False))
        else:
            self.alpha_ = float(self.alpha)
        factor = RidgeFactor.from_problem(problem, self.alpha_ / 2)
        if validation is None:
            self.error_curve_ = compute_loo_curve(factor, problem)
        else:
            self.error_curve_, _ = factor.compute_error_curves(validation)
        self.n_hidden_, self.n_iter_ = int(self.error_curve_.argmin()) + 1, self.max_hidden
        self.nodes_.truncate(self.n_hidden_)
        self._set_weights(factor.solve(self.n_hidden_))


class IncrementalELMClassifier(Classifier, IncrementalELM):
    __doc__ = f"""{IncrementalELM.__doc__}
Examples
--------
>>> from sklearn.datasets import make_moons
>>> from bcibroad import IncrementalELMClassifier
>>> X, y = make_moons(100, noise=0.1, random_state=0)
>>> IncrementalELMClassifier(50, random_state=0).fit(X, y).predict([[0, 1], [1, -0.5]])
array([0, 1])
"""


class IncrementalELMRegressor(Regressor, IncrementalELM):
    __doc__ = f"""{IncrementalELM.__doc__}
Examples
--------
>>> import numpy as np
>>> from bcibroad import IncrementalELMRegressor
>>> X = np.linspace(-3, 3, 60)[:, None]
>>> model = IncrementalELMRegressor(20, random_state=0).fit(X, np.sin(X[:, 0]))
>>> model.predict([[np.pi / 6]]).round(2)
array([0.5])
"""
