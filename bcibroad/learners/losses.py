"""Loss functions of the residual magnitude ``m = |e|``, with the properties that the solver needs.

To add a loss, subclass `Loss` or `ScaledLoss`. Pass an instance as ``loss=``, or give it a name
in `LOSSES`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from bcibroad.utils.arrays import Array


class Loss(ABC):
    """Base class of a loss ℓ. A subclass implements `compute_values` and `compute_weights`.

    Examples
    --------
    >>> import numpy as np
    >>> from bcibroad import ELMRegressor
    >>> class CauchyLoss(Loss):
    ...     def compute_values(self, magnitudes):
    ...         return np.log1p(magnitudes**2)
    ...     def compute_weights(self, magnitudes):
    ...         return 2 / (1 + magnitudes**2)
    >>> X = np.linspace(-1, 1, 50)[:, None]
    >>> model = ELMRegressor(10, loss=CauchyLoss(), random_state=0).fit(X, X[:, 0] ** 2)
    >>> model.score(X, X[:, 0] ** 2) > 0.99
    True
    """

    #: The solver stops when the predicted decrease is below this fraction of the objective.
    tolerance: ClassVar[float] = 1e-9
    #: Whether ``scale="auto"`` selects this loss's scale by cross-validation.
    requires_scale: ClassVar[bool] = False
    #: Whether `reweight_samples` is applied to the residuals of an initial ridge fit.
    reweights_samples: ClassVar[bool] = False

    @abstractmethod
    def compute_values(self, magnitudes: Array) -> Array:
        """Compute ℓ(m) elementwise."""

    @abstractmethod
    def compute_weights(self, magnitudes: Array) -> Array:
        """Compute ℓ'(m) / m, the weight in iteratively reweighted least squares (IRLS)."""

    @property
    def curvature_ratio(self) -> float:
        """ℓ''(m) over the IRLS weight. The default of 1 gives IRLS, which always descends."""
        return 1.0

    @property
    def supports_dual(self) -> bool:
        """Whether the curvature is positive and bounded enough for the kernel solver."""
        return False

    def with_scale(self, scale: float) -> Self:
        """Return this loss with another scale, or itself if it has none."""
        return self

    def reweight_samples(self, residuals: Array, sample_weight: Array) -> Array:
        """Return the sample weights of the final fit. Shapes are (n_problems, n_samples)."""
        return sample_weight


@dataclass(frozen=True)
class PowerLoss(Loss):
    """``m ** p`` for p ≥ 1 (Zheng and Chen, 2019)."""

    p: float

    def compute_values(self, magnitudes: Array) -> Array:
        return magnitudes**self.p

    def compute_weights(self, magnitudes: Array) -> Array:
        return self.p * magnitudes ** (self.p - 2)

    @property
    def curvature_ratio(self) -> float:
        return self.p - 1

    @property
    def supports_dual(self) -> bool:
        return 1.2 <= self.p <= 2


SQUARED = PowerLoss(2.0)
ABSOLUTE = PowerLoss(1.0)


@dataclass(frozen=True)
class ScaledLoss(Loss):
    """Base class of a loss with a ``scale``, a residual magnitude in the unit of the targets."""

    scale: float = 1.0
    requires_scale: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not self.scale > 0:
            raise ValueError(f"`scale` must be greater than 0, got {self.scale!r}.")

    def with_scale(self, scale: float) -> Self:
        return replace(self, scale=scale)


class HuberLoss(ScaledLoss):
    """``m²`` up to ``scale``, and its tangent ``2 * scale * m - scale²`` beyond."""

    def compute_values(self, magnitudes: Array) -> Array:
        clipped = np.minimum(magnitudes, self.scale)
        return clipped * (2 * magnitudes - clipped)

    def compute_weights(self, magnitudes: Array) -> Array:
        return 2 * self.scale / np.maximum(magnitudes, self.scale)


class BisquareLoss(ScaledLoss):
    """``scale² / 3 * (1 - (1 - (m / scale)²)³)`` up to ``scale``, and constant beyond."""

    def compute_values(self, magnitudes: Array) -> Array:
        ratio = np.minimum(magnitudes / self.scale, 1) ** 2
        return self.scale**2 * ratio * (1 - ratio + ratio**2 / 3)

    def compute_weights(self, magnitudes: Array) -> Array:
        return 2 * (1 - np.minimum(magnitudes / self.scale, 1) ** 2) ** 2


class WelschLoss(ScaledLoss):
    """``scale² * (1 - exp(-(m / scale)²))``, which tends to ``m²`` as ``scale`` grows."""

    def compute_values(self, magnitudes: Array) -> Array:
        return -(self.scale**2) * np.expm1(-((magnitudes / self.scale) ** 2))

    def compute_weights(self, magnitudes: Array) -> Array:
        return 2 * np.exp(-((magnitudes / self.scale) ** 2))


class ExpLaplaceLoss(ScaledLoss):
    """``scale * (1 - exp(-m / scale))``, the loss of ELRELM (Wang, Cao and Liu, 2019)."""

    # IRLS converges slowly at the nondifferentiable point, and more digits change no prediction.
    tolerance: ClassVar[float] = 1e-5

    def compute_values(self, magnitudes: Array) -> Array:
        return -self.scale * np.expm1(-magnitudes / self.scale)

    def compute_weights(self, magnitudes: Array) -> Array:
        min_magnitude = 1e-7 * magnitudes.mean(axis=-1, keepdims=True) + 1e-14 * self.scale
        return np.exp(-magnitudes / self.scale) / np.maximum(magnitudes, min_magnitude)


@dataclass(frozen=True)
class WeightedSquaredLoss(Loss):
    """``m²``, reweighted once by the residuals of a ridge fit: WELM (Deng, Zheng and Chen, 2009).

    The weight is 1 up to 2.5 times ``scale``, and falls linearly to 10⁻⁴ at 3 times. With
    ``scale=None`` the scale is IQR / 1.349 of those residuals, as in the paper.
    """

    scale: float | None = None
    reweights_samples: ClassVar[bool] = True

    def compute_values(self, magnitudes: Array) -> Array:
        return SQUARED.compute_values(magnitudes)

    def compute_weights(self, magnitudes: Array) -> Array:
        return SQUARED.compute_weights(magnitudes)

    def with_scale(self, scale: float) -> Self:
        return replace(self, scale=scale)

    def reweight_samples(self, residuals: Array, sample_weight: Array) -> Array:
        scale: float | Array | None = self.scale
        if scale is None:
            low, high = np.quantile(
                residuals, [0.25, 0.75], 1, method="inverted_cdf", weights=sample_weight
            )
            scale = np.where(high > low, (high - low) / 1.349, np.inf)[:, None]
        return sample_weight * np.clip((3 - np.abs(residuals) / scale) / 0.5, 1e-4, 1)


#: The names that ``loss=`` accepts, besides "lp", which takes its exponent from ``p``.
LOSSES: dict[str, Loss] = {
    "squared": SQUARED,
    "weighted": WeightedSquaredLoss(),
    "l1": ABSOLUTE,
    "huber": HuberLoss(),
    "bisquare": BisquareLoss(),
    "welsch": WelschLoss(),
    "exp_laplace": ExpLaplaceLoss(),
}


def make_loss(loss: str | Loss, p: float = 2.0, scale: float | None = None) -> Loss:
    """Build the loss for an estimator's ``loss``, ``p`` and ``scale``. An instance is unchanged."""
    if isinstance(loss, Loss):
        return loss
    if loss == "lp":
        return PowerLoss(float(p))
    return LOSSES[loss] if scale is None else LOSSES[loss].with_scale(scale)
