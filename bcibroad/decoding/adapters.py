"""Any scikit-learn transformer as a feature step."""

from collections.abc import Sequence
from typing import Any, Self

from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import FunctionTransformer

from bcibroad.features.base import FeatureStep, Fold, FoldedFeatures, LabeledArray, PoolingStep
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError


class TransformerStep(PoolingStep):
    """A transformer of trials, which is refitted in each inner fold as it may use the labels."""

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def precompute_features(self, X: Array) -> Array:
        return X

    def fit_subset(self, trials: LabeledArray, rows: Array) -> Self:
        self.transformer.fit(trials.X[rows], trials.y_encoded[rows])
        return self

    def transform_precomputed(self, precomputed: Array) -> Array:
        # A transformer may work in place, and the cached trials serve other decoders too.
        return self.transformer.transform(precomputed.copy())

    def compute_spatial_maps(self, learner: Any) -> tuple[Array, Array]:
        if hasattr(self.transformer, "compute_spatial_maps"):
            return self.transformer.compute_spatial_maps(learner)
        return self.transformer.filters_, self.transformer.patterns_


class PassthroughStep(TransformerStep):
    """The trials themselves, for a learner that is a whole pipeline. It is fitted only once."""

    def fit_folds(
        self,
        target: LabeledArray,
        folds: Sequence[Fold],
        sources: Sequence[Any] = (),
        seed: int = 0,
    ) -> FoldedFeatures:
        return FoldedFeatures(super().fit_folds(target, [], sources, seed).training, [])

    def fit_subset(self, trials: LabeledArray, rows: Array) -> Self:
        return self

    def compute_spatial_maps(self, learner: Any) -> tuple[Array, Array]:
        raise AttributeError('A decoder with `features="passthrough"` has no spatial patterns.')


def wrap_transformer(features: Any) -> FeatureStep:
    """Return a decoder's ``features``, fitted or not, as a feature step. Nothing is cloned."""
    if isinstance(features, FeatureStep):
        return features
    if isinstance(features, str) and features == "passthrough":
        return PassthroughStep(FunctionTransformer())
    if not all(hasattr(features, method) for method in ("fit", "transform")):
        raise InputError(
            '`features` must be a transformer, with fit and transform, or "passthrough", '
            f"got {features!r}."
        )
    return TransformerStep(features)


def unwrap_transformer(step: FeatureStep) -> Any:
    """Invert `wrap_transformer`."""
    if isinstance(step, PassthroughStep):
        return "passthrough"
    return step.transformer if isinstance(step, TransformerStep) else step


def make_step(features: Any, sfreq: float | None, tmin: float) -> FeatureStep:
    """Return an unfitted step for ``features``, given the rate and start time if it takes them."""
    return set_timing(wrap_transformer(clone(features, safe=False)), sfreq, tmin)


def set_timing[E: BaseEstimator](estimator: E, sfreq: float | None, tmin: float) -> E:
    """Set the parameters ``sfreq`` and ``tmin`` in place, if they exist and are None."""
    params, timing = estimator.get_params(deep=False), {"sfreq": sfreq, "tmin": tmin}
    return estimator.set_params(**{k: v for k, v in timing.items() if params.get(k, 0) is None})


def make_step_key(step: FeatureStep) -> str:
    """Return a key that is equal for steps with the same `precompute_features` and `summarize`."""
    if isinstance(step, TransformerStep):
        return TransformerStep.__name__
    return f"{type(step).__qualname__}{step.get_params()}"
