"""The p-norm output layer of LP-BLS, for features that already are the nodes."""

from typing import Any, ClassVar, Self

from bcibroad.learners.losses import Loss
from bcibroad.learners.nodes import Nodes
from bcibroad.learners.robust import POWER_LOSS_CONSTRAINTS, OnlineClassifier, RobustLearner
from bcibroad.learners.solver import MAX_ITER
from bcibroad.utils.arrays import Array


class IdentityNodes(Nodes):
    """The inputs without standardization, so that the scale of each acts as its prior."""

    def initialize_weights(self, inputs: Array, weights: Array) -> Self:
        self.n_features_in_ = inputs.shape[1]
        return self

    @property
    def n_nodes(self) -> int:
        return self.n_features_in_

    def compute_activations(self, inputs: Array) -> Array:
        return inputs


class OutputLayer(OnlineClassifier):
    """A linear classifier with a robust loss. The parameters are those of `LPBLSClassifier`."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **RobustLearner._parameter_constraints,
        **POWER_LOSS_CONSTRAINTS,
    }

    def __init__(
        self,
        p: float = 1.5,
        *,
        alpha: float | str = "auto",
        loss: str | Loss = "lp",
        scale: float | str = "auto",
        forgetting_factor: float = 1.0,
        max_iter: int = MAX_ITER,
    ) -> None:
        self.p = p
        self.alpha = alpha
        self.loss = loss
        self.scale = scale
        self.forgetting_factor = forgetting_factor
        self.max_iter = max_iter

    def _make_nodes(self) -> tuple[IdentityNodes, int]:
        return IdentityNodes(), getattr(self, "n_features_in_", 0)
