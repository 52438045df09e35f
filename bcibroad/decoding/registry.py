"""The registry of named decoders, with their grids."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC

from bcibroad.decoding.baselines import (
    AugmentedCovarianceSVM,
    FilterBankCSP,
    make_fgmdm,
    make_tangent_svm,
)
from bcibroad.decoding.decoder import Decoder
from bcibroad.decoding.deep import DeepClassifier
from bcibroad.decoding.riemann import make_riemann_decoder
from bcibroad.features.csp import CSP
from bcibroad.features.tangent import TangentSpace
from bcibroad.learners.elm import ELMClassifier
from bcibroad.learners.incremental import IncrementalELMClassifier
from bcibroad.learners.lpbls import LPBLSClassifier
from bcibroad.model_selection.tuning import TUNE
from bcibroad.utils.errors import InputError
from bcibroad.utils.extras import import_extra

# A grid's first values are kept unless others are significantly better on the inner folds.
ALPHAS = (10.0, 100.0, 30.0, 3.0, 1.0, 0.1)
BROAD_NODES: dict[str, Any] = {"n_groups": 6, "group_size": 8, "n_enhancement": 8}

DECODERS: dict[str, Callable[[], Decoder]] = {
    "csp+lpbls": lambda: Decoder(
        CSP(),
        LPBLSClassifier(p=TUNE, alpha=TUNE, **BROAD_NODES),
        {"alpha": ALPHAS, "p": (2.0, 1.5, 2.5)},
    ),
    "csp+bls": lambda: Decoder(
        CSP(), LPBLSClassifier(p=2.0, alpha=TUNE, **BROAD_NODES), {"alpha": ALPHAS}
    ),
    "csp+elm": lambda: Decoder(CSP(), ELMClassifier(100, alpha=TUNE), {"alpha": ALPHAS}),
    "csp+lda": lambda: Decoder(CSP(), LinearDiscriminantAnalysis()),
    "csp+knn": lambda: Decoder(
        CSP(), KNeighborsClassifier(TUNE), {"n_neighbors": tuple(range(19, 0, -2))}
    ),
    "csp+svm": lambda: Decoder(
        CSP(),
        SVC(C=TUNE, gamma=TUNE),
        {"C": (1.0, 10.0), "gamma": (2.0**-2, 2.0**-4, 2.0**-6, 1.0, 4.0)},
    ),
    "csp+isrrelm": lambda: Decoder(
        CSP(), IncrementalELMClassifier(50, alpha=TUNE), {"alpha": (3.0, 30.0, 0.3)}
    ),
    "csp+elrelm": lambda: Decoder(
        CSP(),
        ELMClassifier(50, loss="exp_laplace", alpha=TUNE, scale=TUNE),
        {"alpha": (3.0, 10.0, 1.0, 0.1), "scale": (4.0, 1.0)},
    ),
    "riemann+lpbls": make_riemann_decoder,
    "ts+lr": lambda: Decoder(TangentSpace(), LogisticRegression(max_iter=1000)),
}
#: Other libraries' decoders, for comparison. A model file cannot hold them.
BASELINES: dict[str, Callable[[], Decoder]] = {
    "fbcsp+svm": lambda: Decoder(
        FilterBankCSP(), SVC(kernel="linear", C=TUNE), {"C": (1.0, 0.1, 10.0, 0.01)}
    ),
    "ts+svm": lambda: Decoder("passthrough", make_tangent_svm()),
    "fgmdm": lambda: Decoder("passthrough", make_fgmdm()),
    "acm+svm": lambda: Decoder("passthrough", AugmentedCovarianceSVM()),
    "eegnet": lambda: _make_deep_decoder("EEGNet", 128.0, 500),
    "shallownet": lambda: _make_deep_decoder("ShallowFBCSPNet", 250.0, 500),
    "atcnet": lambda: _make_deep_decoder("ATCNet", 250.0, 1000),
}
DEEP_DECODERS = ("eegnet", "shallownet", "atcnet")
PAPER_DECODERS = ("csp+lpbls", "csp+bls", "csp+elm", "csp+lda", "csp+knn", "csp+svm")
DEFAULT_DECODERS = (*PAPER_DECODERS, "riemann+lpbls")


def make_decoder(name: str = "csp+lpbls", **params: Any) -> Decoder:
    """Make a named decoder: a scikit-learn classifier that tunes itself inside ``fit``.

    Parameters
    ----------
    name : str, default="csp+lpbls"
        "riemann+lpbls", the most accurate; "csp+" and one of lpbls, bls, elm, isrrelm, elrelm,
        lda, knn and svm; "ts+lr"; or a baseline from another library: "fbcsp+svm", "ts+svm",
        "fgmdm", "acm+svm", and with the extra ``deep``, "eegnet", "shallownet" and "atcnet".
    **params
        Parameters of `Decoder`, such as ``band``, ``window``, ``sfreq`` and ``random_state``,
        or of its steps, such as ``features__n_filters`` and ``learner__p``.

    Returns
    -------
    decoder : Decoder

    Examples
    --------
    >>> from bcibroad import make_decoder, simulate_trials
    >>> trials = simulate_trials(60, n_channels=8, effect=3)
    >>> decoder = make_decoder("csp+lpbls", learner__p=1.5).fit(trials[:40])
    >>> list(decoder.best_params_), decoder.predict(trials[40:]).shape
    (['alpha'], (20,))
    """
    builders = DECODERS | BASELINES
    if (build := builders.get(name.strip().lower())) is None:
        raise InputError(f'There is no decoder "{name}". The decoders are {", ".join(builders)}.')
    return build().set_params(**params)


def _make_deep_decoder(network: str, network_sfreq: float, max_epochs: int) -> Decoder:
    if find_spec("braindecode") is None:  # Fail before any data is read, without loading PyTorch.
        import_extra("braindecode", "deep")
    return Decoder("passthrough", DeepClassifier(network, network_sfreq, max_epochs))


def moabb_pipelines(*names: str) -> dict[str, Pipeline]:
    """Make pipelines for MOABB's evaluation classes.

    Parameters
    ----------
    *names : str
        Names of decoders. By default, all of bcibroad's own.

    Returns
    -------
    pipelines : dict of str to Pipeline
        The argument of an evaluation's ``process``.

    Examples
    --------
    >>> from bcibroad import moabb_pipelines
    >>> list(moabb_pipelines("riemann+lpbls", "ts+lr"))
    ['riemann+lpbls', 'ts+lr']
    """
    return {name: make_pipeline(make_decoder(name)) for name in names or DECODERS}


def moabb_configs(*names: str) -> list[dict[str, Any]]:
    """Make the ``pipelines`` argument of ``moabb.benchmark``, in place of a directory of YAML.

    Parameters
    ----------
    *names : str
        Names of decoders. By default, all of bcibroad's own.

    Returns
    -------
    configs : list of dict
        Each has the keys "name", "paradigms" and "pipeline".

    Examples
    --------
    >>> from bcibroad import moabb_configs
    >>> moabb_configs("csp+lda")[0]["paradigms"]
    ['LeftRightImagery', 'MotorImagery']
    """
    return [
        {"name": name, "paradigms": ["LeftRightImagery", "MotorImagery"], "pipeline": pipeline}
        for name, pipeline in moabb_pipelines(*names).items()
    ]
