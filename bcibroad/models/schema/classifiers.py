"""The stored kinds of scikit-learn's classifiers.

Their fitted state is private to scikit-learn, so only their parameters are stored, and the
decoder fits them again on loading.
"""

from collections.abc import Sequence
from typing import Any

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from bcibroad.models.archive import Record
from bcibroad.models.schema.base import Kind, drop_random_generator
from bcibroad.utils.errors import InputError

#: Parameters that change no result, and that a file must not control.
_IGNORED_PARAMETERS = ("n_jobs", "verbose", "cache_size")
_MAX_SVM_ITERATIONS = 10**7


class ClassifierKind(Kind):
    """A scikit-learn classifier, stored without its fitted state.

    The parameters in `settings` are always stored, as their defaults may change. The others are
    stored only if they were set, as scikit-learn may remove them.
    """

    def store(self, instance: Any) -> Record:
        defaults = type(instance)().get_params()
        values = {
            name: drop_random_generator(value) for name, value in instance.get_params().items()
        }
        changed = [name for name in values if repr(values[name]) != repr(defaults[name])]
        if self.name == "logistic-regression" and "C" in changed:
            changed.remove("C")
            values["alpha"] = 1 / values["C"]
        for name in changed:
            if defaults[name] == "deprecated":
                raise InputError(
                    f"scikit-learn is removing the parameter {name} of {type(instance).__name__}, "
                    "so a model that sets it would not load later. Leave it at its default."
                )
        return Record(self.name, _select_parameters(values, [*self.settings, *changed]), {})

    def restore(self, record: Record) -> Any:
        return self.cls(**_select_parameters(record.settings, list(record.settings)))


def _select_parameters(values: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: values[name] for name in names if name not in _IGNORED_PARAMETERS}


def prepare_refit(learner: Any) -> bool:
    """Return whether a restored `learner` must be fitted again, and bound the time of that fit."""
    if type(learner) is SVC and not 0 < learner.max_iter < _MAX_SVM_ITERATIONS:
        learner.set_params(max_iter=_MAX_SVM_ITERATIONS)
    return is_refitted(learner)


def is_refitted(learner: Any) -> bool:
    """Return whether `learner` is stored without its fitted state."""
    return any(kind.matches(learner) for kind in KINDS)


KINDS = (
    ClassifierKind("lda", LinearDiscriminantAnalysis, ("solver", "shrinkage", "tol")),
    ClassifierKind("knn", KNeighborsClassifier, ("n_neighbors", "weights", "metric", "p")),
    ClassifierKind("svm", SVC, ("C", "kernel", "gamma", "tol")),
    ClassifierKind(
        "logistic-regression",
        LogisticRegression,
        ("alpha", "l1_ratio", "solver", "fit_intercept", "tol", "max_iter"),
    ),
)
