"""The least p-norm broad learning system (Zheng and Chen, 2019)."""

from numbers import Integral
from typing import Any, ClassVar, Self

from sklearn.utils import check_scalar
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from bcibroad.learners.base import POSITIVE_INTEGER, check_memory
from bcibroad.learners.losses import Loss
from bcibroad.learners.nodes import BroadNodes
from bcibroad.learners.robust import (
    POWER_LOSS_CONSTRAINTS,
    OnlineClassifier,
    OnlineRegressor,
    RobustLearner,
)
from bcibroad.learners.solver import MAX_ITER
from bcibroad.utils.arrays import Array


class LPBLS(RobustLearner):
    """Least p-norm broad learning system (LP-BLS).

    Linear feature nodes and tanh enhancement nodes [2]_, with output weights that minimize
    Σ|e|ᵖ + (alpha/2)·‖coef‖² [1]_.

    Parameters
    ----------
    p : float, default=1.5
        The exponent, at least 1. 2 is plain BLS; lower values resist outliers, and higher values
        suit bounded noise.
    n_groups : int, default=4
        The number of groups of feature nodes.
    group_size : int, default=8
        The number of feature nodes per group.
    n_enhancement : int, default=100
        The number of enhancement nodes.
    alpha : float or "auto", default="auto"
        The penalty in Σℓ(e) + (alpha/2)·‖coef‖². "auto" selects it on the training data.
    loss : str or Loss, default="lp"
        "lp" for |e|ᵖ, or any loss of `ELMRegressor`.
    scale : float or "auto", default="auto"
        The scale of a named loss that has one, in the unit of the targets. "auto" selects it
        on the training data.
    forgetting_factor : float in (0, 1], default=1.0
        Each sample passed to `partial_fit` multiplies the weights of all earlier ones by this.
    max_iter : int, default=500
        A fit that needs more iterations stops with a `ConvergenceWarning`.
    random_state : int, RandomState or None, default=None
        Seeds the nodes.

    Attributes
    ----------
    nodes_ : transformer
        Maps X to the nodes U.
    coef_ : ndarray of shape (n_nodes,) or (n_outputs, n_nodes)
        The outputs are ``U @ coef_.T + intercept_``.
    intercept_ : float or ndarray of shape (n_outputs,)
        Not penalized.
    alpha_ : float
        The penalty in use.
    scale_ : float or None
        The scale in use.
    n_iter_ : int
        The number of solver iterations.
    objective_curve_ : ndarray of shape (n_iter_ + 1,) or None
        The objective at the start and after each iteration. None after a direct solve.

    References
    ----------
    .. [1] Zheng and Chen (2019). Least p-norm based broad learning system. Pattern Recognition
       and Artificial Intelligence 32(1). doi:10.16451/j.cnki.issn1003-6059.201901007
    .. [2] Chen and Liu (2018). Broad learning system: an effective and efficient incremental
       learning system without the need for deep architecture. IEEE TNNLS 29(1).
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **RobustLearner._parameter_constraints,
        **POWER_LOSS_CONSTRAINTS,
        "n_groups": POSITIVE_INTEGER,
        "group_size": POSITIVE_INTEGER,
        "n_enhancement": [Interval(Integral, 0, None, closed="left")],
    }
    nodes_: BroadNodes

    def __init__(
        self,
        p: float = 1.5,
        *,
        n_groups: int = 4,
        group_size: int = 8,
        n_enhancement: int = 100,
        alpha: float | str = "auto",
        loss: str | Loss = "lp",
        scale: float | str = "auto",
        forgetting_factor: float = 1.0,
        max_iter: int = MAX_ITER,
        random_state: Any = None,
    ) -> None:
        self.p = p
        self.n_groups = n_groups
        self.group_size = group_size
        self.n_enhancement = n_enhancement
        self.alpha = alpha
        self.loss = loss
        self.scale = scale
        self.forgetting_factor = forgetting_factor
        self.max_iter = max_iter
        self.random_state = random_state

    def add_enhancement_nodes(self, count: int) -> Self:
        """Append enhancement nodes on all the feature nodes so far, and update the weights.

        Parameters
        ----------
        count : int
            The number of nodes to add.

        Returns
        -------
        self : object
        """
        inputs, _ = self._prepare_growth(count, 1)
        self.nodes_.add_enhancement_nodes(inputs, count)
        self._fit_new_nodes()
        return self

    def add_feature_groups(self, count: int) -> Self:
        """Append groups of feature nodes, which feed later enhancement nodes only.

        Parameters
        ----------
        count : int
            The number of groups to add.

        Returns
        -------
        self : object
        """
        inputs, weights = self._prepare_growth(count, self.group_size)
        self.nodes_.add_groups(inputs, weights, count)
        self._fit_new_nodes()
        return self

    def _prepare_growth(self, count: int, nodes_per_count: int) -> tuple[Array, Array]:
        check_is_fitted(self)
        self._validate_params()
        check_scalar(count, "count", Integral, min_val=1)
        problem = self._make_buffered_problem()
        inputs, weights = problem.inputs, problem.weights
        check_memory(len(inputs), inputs.shape[1], self.nodes_.n_nodes + count * nodes_per_count)
        return inputs, weights

    def _make_nodes(self) -> tuple[BroadNodes, int]:
        nodes = BroadNodes(self.n_groups, self.group_size, self.n_enhancement, self.random_state)
        return nodes, self.n_groups * self.group_size + self.n_enhancement


class LPBLSClassifier(OnlineClassifier, LPBLS):
    __doc__ = f"""{LPBLS.__doc__}
Examples
--------
>>> from sklearn.datasets import make_moons
>>> from bcibroad import LPBLSClassifier
>>> X, y = make_moons(100, noise=0.1, random_state=0)
>>> LPBLSClassifier(p=1.5, random_state=0).fit(X, y).predict([[0, 1], [1, -0.5]])
array([0, 1])
"""


class LPBLSRegressor(OnlineRegressor, LPBLS):
    __doc__ = f"""{LPBLS.__doc__}
Examples
--------
>>> import numpy as np
>>> from bcibroad import LPBLSRegressor
>>> X = np.linspace(-3, 3, 60)[:, None]
>>> model = LPBLSRegressor(p=1.5, random_state=0).fit(X, np.sin(X[:, 0]))
>>> model.predict([[np.pi / 6]]).round(2)
array([0.5])
"""
