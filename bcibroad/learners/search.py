"""A cross-validated grid search that solves the points of a grid together."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid, check_cv
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bcibroad.learners.base import decode_signed_targets
from bcibroad.learners.elm import ELM
from bcibroad.learners.grid import broad_grid, elm_grid
from bcibroad.learners.lpbls import LPBLS
from bcibroad.learners.nodes import draw_seed
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

#: Searched when neither the grid nor the estimator gives a number.
DEFAULT_ALPHAS = [10.0**power for power in range(-6, 3)]


def _compute_accuracy(targets: Array, outputs: Array) -> Array:
    return (decode_signed_targets(outputs) == decode_signed_targets(targets)).mean(axis=-1)


def _compute_balanced_accuracy(targets: Array, outputs: Array) -> Array:
    _, classes, counts = np.unique(
        decode_signed_targets(targets), return_inverse=True, return_counts=True
    )
    return (
        (decode_signed_targets(outputs) == decode_signed_targets(targets))
        @ (1 / counts[classes])
        / len(counts)
    )


def _compute_roc_auc(targets: Array, outputs: Array) -> Array:
    positive = targets[:, 0] > 0
    if targets.shape[1] > 1 or positive.all() or not positive.any():
        raise InputError("`scoring='roc_auc'` needs two classes, with both in every fold.")
    ranks = rankdata(outputs[..., 0], axis=-1)[..., positive]
    return (ranks.mean(axis=-1) - (positive.sum() + 1) / 2) / (~positive).sum()


def _compute_r2(targets: Array, outputs: Array) -> Array:
    error, variance = np.square(outputs - targets).mean(axis=-2), targets.var(axis=0)
    explained = 1 - error / np.where(variance > 0, variance, 1)
    return np.where(variance > 0, explained, error == 0).mean(axis=-1)


#: scikit-learn's scores, vectorized over grid points. The first of each kind is the default.
type Scorer = Callable[[Array, Array], Array]
_CLASSIFICATION_SCORERS: dict[str, Scorer] = {
    "accuracy": _compute_accuracy,
    "balanced_accuracy": _compute_balanced_accuracy,
    "roc_auc": _compute_roc_auc,
}
_REGRESSION_SCORERS: dict[str, Scorer] = {
    "r2": _compute_r2,
    "neg_mean_squared_error": lambda y, outputs: -np.square(outputs - y).mean(axis=(-2, -1)),
    "neg_mean_absolute_error": lambda y, outputs: -np.abs(outputs - y).mean(axis=(-2, -1)),
}


class BroadSearchCV(MetaEstimatorMixin, BaseEstimator):
    """`GridSearchCV` for LP-BLS and the plain ELM, which solves the grid points together.

    Parameters
    ----------
    estimator : LPBLSClassifier, LPBLSRegressor, ELMClassifier or ELMRegressor
        A learner with its default loss.
    param_grid : dict of lists
        Any of ``p``, ``n_groups``, ``group_size``, ``n_enhancement`` and ``alpha``; for an ELM,
        ``n_hidden`` and ``alpha``. If ``alpha`` is "auto", 10⁻⁶, 10⁻⁵, … 10² are searched.
    scoring : str, default=None
        "accuracy", "balanced_accuracy" or "roc_auc" for a classifier; "r2",
        "neg_mean_squared_error" or "neg_mean_absolute_error" for a regressor. None is the first.
    cv : int, cross-validator or iterable of splits, default=5
        As in `sklearn.model_selection.GridSearchCV`.

    Attributes
    ----------
    best_estimator_ : estimator
        The learner with ``best_params_``, fitted on all samples.
    best_params_ : dict
        The parameter set with the highest mean validation score.
    best_score_ : float
        That score.
    best_index_ : int
        Its index in ``cv_results_``.
    cv_results_ : dict
        The parameters, and the test scores and ranks, as in `GridSearchCV`.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from bcibroad import BroadSearchCV, LPBLSClassifier
    >>> X, y = make_moons(100, noise=0.1, random_state=0)
    >>> grid = {"n_enhancement": [0, 30], "alpha": [0.01]}
    >>> BroadSearchCV(LPBLSClassifier(random_state=0), grid).fit(X, y).best_params_
    {'alpha': 0.01, 'n_enhancement': 30}
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Mapping[str, Sequence[Any]],
        *,
        scoring: str | None = None,
        cv: Any = 5,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.cv = cv

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Score every parameter set on every fold, then fit the best one on all samples.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Class labels, or regression targets.
        groups : array-like of shape (n_samples,), default=None
            Group labels for ``cv``.

        Returns
        -------
        self : object
        """
        run_grid, axes = self._resolve_grid()
        score = self._get_scorer()
        learner = clone(self.estimator)
        learner.set_params(random_state=draw_seed(learner.random_state))
        inputs, targets = learner._validate_input(X, y, reset=True)
        searched = sorted({*self.param_grid, *(["alpha"] if learner.alpha == "auto" else [])})
        sizes = {name: values for name, values in axes.items() if name != "alpha"}
        folds = []
        for train, test in check_cv(self.cv, y, classifier=is_classifier(learner)).split(
            X, y, groups
        ):
            fold = partial(run_grid, inputs[train], targets[train], inputs[test], **sizes)
            summarise = partial(score, targets[test])
            parameter_sets = [
                fold(alpha=alpha, seed=learner.random_state, summarise=summarise)
                for alpha in axes["alpha"]
            ]
            # ParameterGrid's order: names sorted, the last varying fastest.
            folds.append(
                np.array(parameter_sets).transpose(np.argsort(list(axes)).tolist()).ravel()
            )
        self._store_results(
            list(ParameterGrid({name: axes[name] for name in searched})), np.array(folds)
        )
        self.best_estimator_ = learner.set_params(**self.best_params_).fit(X, y)
        for name in ("classes_", "n_features_in_", "feature_names_in_"):
            if hasattr(learner, name):
                setattr(self, name, getattr(learner, name))
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Call ``predict`` of the best estimator."""
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    @available_if(lambda self: is_classifier(self.estimator))
    def decision_function(self, X: ArrayLike) -> Array:
        """Call ``decision_function`` of the best estimator."""
        check_is_fitted(self)
        return self.best_estimator_.decision_function(X)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Score the best estimator by ``scoring``."""
        check_is_fitted(self)
        return check_scoring(self.best_estimator_, self.scoring)(self.best_estimator_, X, y)

    def _resolve_grid(self) -> tuple[Callable[..., Array], dict[str, list[Any]]]:
        """Return the function that solves the grid, and the values on each axis of its result."""
        learner = self.estimator
        run_grid: Callable[..., Array]
        if isinstance(learner, LPBLS) and learner.loss == "lp":
            run_grid, names = broad_grid, ["alpha", "n_groups", "group_size", "n_enhancement", "p"]
        elif isinstance(learner, ELM) and learner.loss == "squared":
            run_grid, names = elm_grid, ["alpha", "n_hidden"]
        else:
            raise InputError(
                f"`estimator` must be LP-BLS or an ELM with its default loss, got {learner!r}. "
                "Use GridSearchCV."
            )
        if not isinstance(self.param_grid, Mapping) or set(self.param_grid) - set(names):
            raise InputError(
                f"`param_grid` must be a dict over {', '.join(names)}, got {self.param_grid}. "
                "Use GridSearchCV for other parameters."
            )
        ParameterGrid(self.param_grid)  # Refuses values that are not lists, or are empty.
        axes = {name: list(self.param_grid.get(name, [getattr(learner, name)])) for name in names}
        for name, values in axes.items():
            for value in values:
                clone(learner).set_params(**{name: value})._validate_params()
        if axes["alpha"] == ["auto"]:
            axes["alpha"] = DEFAULT_ALPHAS
        if "auto" in axes["alpha"]:
            raise InputError('`alpha` in `param_grid` must be numbers only, or ["auto"].')
        return run_grid, axes

    def _get_scorer(self) -> Scorer:
        scorers = _CLASSIFICATION_SCORERS if is_classifier(self.estimator) else _REGRESSION_SCORERS
        name = self.scoring or next(iter(scorers))
        if not isinstance(name, str) or name not in scorers:
            raise InputError(f"`scoring` must be one of {', '.join(scorers)}, got {name!r}.")
        return scorers[name]

    def _store_results(self, parameter_sets: list[dict[str, Any]], scores: Array) -> None:
        means = scores.mean(axis=0)
        self.cv_results_ = {
            "params": parameter_sets,
            **{
                f"param_{name}": np.array([parameters[name] for parameters in parameter_sets])
                for name in parameter_sets[0]
            },
            **{f"split{fold}_test_score": row for fold, row in enumerate(scores)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=0),
            "rank_test_score": rankdata(-means, method="min"),
        }
        self.best_index_ = int(means.argmax())
        self.best_params_, self.best_score_ = parameter_sets[self.best_index_], float(means.max())

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)
