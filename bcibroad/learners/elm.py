"""Extreme learning machines: the plain one, and the robust WELM, IRWELM and ELRELM."""

from typing import Any, ClassVar

from bcibroad.learners.base import POSITIVE_INTEGER
from bcibroad.learners.losses import Loss
from bcibroad.learners.nodes import SigmoidNodes
from bcibroad.learners.robust import OnlineClassifier, OnlineRegressor, RobustLearner
from bcibroad.learners.solver import MAX_ITER


class ELM(RobustLearner):
    """Extreme learning machine (ELM) with a choice of loss.

    One layer of random sigmoid nodes, with output weights that minimize
    Σℓ(e) + (alpha/2)·‖coef‖².

    Parameters
    ----------
    n_hidden : int, default=200
        The number of sigmoid nodes.
    alpha : float or "auto", default="auto"
        The penalty in Σℓ(e) + (alpha/2)·‖coef‖². "auto" selects it on the training data.
    loss : str or Loss, default="squared"
        "squared" (ELM); "weighted" (WELM); "l1", "huber", "bisquare" or "welsch" (IRWELM);
        "exp_laplace" (ELRELM [1]_); or an instance of `bcibroad.learners.losses.Loss`.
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
    .. [1] Wang, Cao and Liu (2019). Applied Mathematics and Mechanics 40(11).
       doi:10.21656/1000-0887.400240
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **RobustLearner._parameter_constraints,
        "n_hidden": POSITIVE_INTEGER,
    }

    def __init__(
        self,
        n_hidden: int = 200,
        *,
        alpha: float | str = "auto",
        loss: str | Loss = "squared",
        scale: float | str = "auto",
        forgetting_factor: float = 1.0,
        max_iter: int = MAX_ITER,
        random_state: Any = None,
    ) -> None:
        self.n_hidden = n_hidden
        self.alpha = alpha
        self.loss = loss
        self.scale = scale
        self.forgetting_factor = forgetting_factor
        self.max_iter = max_iter
        self.random_state = random_state

    def _make_nodes(self) -> tuple[SigmoidNodes, int]:
        return SigmoidNodes(self.n_hidden, self.random_state), self.n_hidden


class ELMClassifier(OnlineClassifier, ELM):
    __doc__ = f"""{ELM.__doc__}
Examples
--------
>>> from sklearn.datasets import make_moons
>>> from bcibroad import ELMClassifier
>>> X, y = make_moons(100, noise=0.1, random_state=0)
>>> ELMClassifier(50, random_state=0).fit(X, y).predict([[0, 1], [1, -0.5]])
array([0, 1])
"""


class ELMRegressor(OnlineRegressor, ELM):
    __doc__ = f"""{ELM.__doc__}
Examples
--------
>>> import numpy as np
>>> from bcibroad import ELMRegressor
>>> X = np.linspace(-3, 3, 60)[:, None]
>>> model = ELMRegressor(20, loss='huber', random_state=0).fit(X, np.sin(X[:, 0]))
>>> model.predict([[np.pi / 6]]).round(2)
array([0.5])
"""
