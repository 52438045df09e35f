"""The scikit-learn estimator of every decoder, and the one function that fits decoders."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from time import perf_counter
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.utils import Bunch, Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from bcibroad.data.alignment import compute_matrix_power, compute_reference_covariance
from bcibroad.data.defaults import Span
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.decoding.adapters import set_timing, unwrap_transformer, wrap_transformer
from bcibroad.decoding.conversion import (
    check_start_time,
    convert_input,
    get_channel_layout,
    get_event_codes,
    match_shape,
)
from bcibroad.decoding.fitting import TrainingSet
from bcibroad.decoding.inputs import CachedTrials, check_classes
from bcibroad.decoding.pretrained import MIN_BASE_TRIALS, FittedSteps, add_prior
from bcibroad.decoding.transfer import SourceSubject, summarize_subject
from bcibroad.features.base import LabeledArray
from bcibroad.learners.nodes import draw_seed
from bcibroad.model_selection.calibration import compute_probabilities
from bcibroad.model_selection.scoring import compute_class_scores, fit_learner
from bcibroad.model_selection.tuning import Grid, tune_learner
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Decoder(ClassifierMixin, BaseEstimator):
    """A feature step and a learner, whose hyperparameters are tuned inside `fit`.

    `make_decoder` gives the named decoders. Every method takes an array of shape
    (n_trials, n_channels, n_times), `mne.Epochs`, `Trials`, or an `mne.io.Raw`, which is epoched
    at its annotations. Named channels are matched by name.

    Parameters
    ----------
    features : transformer or "passthrough"
        Maps trials to features, such as `CSP`, `RiemannViews` or `mne.decoding.CSP`. It is
        refitted in each inner fold. With "passthrough", ``learner`` gets the trials themselves,
        and there are no inner folds.
    learner : classifier
        Its parameters that are set to "tune" are selected from ``grid``.
    grid : dict or None, default=None
        The candidate values of the learner's parameters. The first of each is kept unless
        another is significantly better on the inner folds.
    band : (float, float) or None, default=None
        Filter the trials to this pass band first, in Hz.
    window : (float, float) or None, default=None
        Crop the trials to these seconds from the cue first. Arrays start at the cue, or where
        the training epochs did.
    sfreq : float or None, default=None
        The sampling rate of arrays in Hz, which ``band`` and ``window`` require.
    unit : {"V", "mV", "uV"} or None, default=None
        The unit of arrays, so that they can be mixed with Epochs and Trials, which are in volts.
    ch_names : list of str or None, default=None
        The channels of arrays. Of other input, the channels to use.
    pretrained : bool, default=False
        Whether to start from a prior that was fitted on 80 PhysioNet subjects. It requires 10-05
        channel names and the rate. With it, `fit` needs no labels, and the classes are then
        "left_hand" and "right_hand".
    random_state : int, RandomState or None, default=0
        Seeds the inner folds, and a learner whose own ``random_state`` is None.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    features_, learner_ : estimator
        The fitted steps, which are also in ``named_steps``.
    best_params_ : dict
        The selected values of the parameters that were set to "tune".
    temperature_, score_bias_ : float, and float or ndarray of shape (n_classes,)
        The probabilities are ``softmax((scores - score_bias_) / temperature_)`` [1]_.
    training_ : LabeledArray
        The features, class indices and weights that the learner was fitted on.
    left_out_ : dict
        The number of training trials that were left out, by reason.
    preprocessing_ : Preprocessing
        The band, window, rate and channels of the feature step's input; None where unknown.
    positions_ : ndarray of shape (n_channels, 2) or None
        The electrode positions of the training trials, as in `Trials`.
    n_features_in_, n_times_ : int
        The channels and samples of a trial, after ``window``.
    tmin_ : float
        Seconds from the cue to the first sample of arrays.
    amplitude_ : float
        The typical standard deviation of a channel, against which new input is checked.
    whitener_ : ndarray of shape (n_channels, n_channels) or None
        The Euclidean alignment [2]_ of all input, if `fit` was given trials of a target.
    fit_time_ : float
        Seconds spent in fitting, with a shared feature step counted in full.

    References
    ----------
    .. [1] Guo, Pleiss, Sun and Weinberger, "On calibration of modern neural networks", ICML, 2017.
    .. [2] He and Wu, "Transfer learning for brain-computer interfaces: a Euclidean space data
       alignment approach", IEEE Transactions on Biomedical Engineering 67(2), 2020.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from bcibroad import CSP, Decoder, simulate_trials
    >>> trials = simulate_trials(60, n_channels=8, effect=3)
    >>> decoder = Decoder(CSP(4), SVC(C="tune"), {"C": [1, 10]}).fit(trials[:40])
    >>> decoder.predict_proba(trials[40:]).shape, decoder.patterns_.shape
    ((20, 2), (4, 8))
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = dict.fromkeys(
        ["groups", "subjects", "X_target_unlabeled", "X_target_labeled", "y_target_labeled"], True
    )

    def __init__(
        self,
        features: Any,
        learner: BaseEstimator,
        grid: Grid | None = None,
        *,
        band: Span | None = None,
        window: Span | None = None,
        sfreq: float | None = None,
        unit: str | None = None,
        ch_names: Sequence[str] | None = None,
        pretrained: bool = False,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.features = features
        self.learner = learner
        self.grid = grid
        self.band = band
        self.window = window
        self.sfreq = sfreq
        self.unit = unit
        self.ch_names = ch_names
        self.pretrained = pretrained
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        subjects: ArrayLike | None = None,
        X_target_unlabeled: Any = None,
        X_target_labeled: Any = None,
        y_target_labeled: ArrayLike | None = None,
    ) -> Self:
        """Tune the learner on inner folds, calibrate its probabilities, and fit on all trials.

        Flat trials and gross artifacts are left out, and counted in ``left_out_``.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times), Epochs, Raw or Trials
            May be None if trials of a target are given.
        y : array-like of shape (n_trials,), default=None
            The labels. By default, those of ``X``. A pretrained decoder needs none.
        groups : array-like of shape (n_trials,), default=None
            No inner fold splits a group. By default, blocks are found from the trials' times.
        subjects : array-like of shape (n_trials,), default=None
            The source subject of each trial, for transfer learning.
        X_target_unlabeled, X_target_labeled : same kinds as X, default=None
            Trials of a new subject or session. If given, the target and each source subject are
            aligned on their own mean covariance.
        y_target_labeled : array-like, default=None
            The labels of ``X_target_labeled``. By default, its own.

        Returns
        -------
        self : Decoder
        """
        self.__dict__.pop("learner_", None)  # A failed fit must leave the decoder unfitted.
        preprocessing = Preprocessing(self.band, self.window, self.sfreq, self.ch_names)
        if X is None:
            X, y, X_target_labeled = X_target_labeled, y_target_labeled, None
        data = X_target_unlabeled if X is None else X
        trials, self.tmin_ = convert_input(data, y, preprocessing, unit=self.unit)
        self._set_input_layout(trials)
        if self.pretrained and X_target_labeled is None and (trials.y is None or X is None):
            return self._fit_alone(TrainingSet(trials[:0], (), replace(trials, y=None)))
        check_consistent_length(trials.get_labels(), groups, subjects)
        self.classes_ = check_classes(trials.get_labels()[~trials.is_flat], 1)
        if groups is not None:
            trials = replace(trials, groups=trials.groups.replace_blocks(groups))

        labeled = trials[:0]
        if X_target_labeled is not None:
            labeled = self._convert(X_target_labeled, y_target_labeled, is_training=True)
            labeled.encode_labels(self.classes_)
        target = labeled
        if X_target_unlabeled is not None:
            target = labeled.concatenate(replace(self._convert(X_target_unlabeled), y=None))

        sources = []
        if subjects is not None and len(subject_ids := np.unique(subjects)) > 1:
            for subject_id in subject_ids:
                source = trials[np.asarray(subjects) == subject_id].drop_unusable()[0]
                if len(source):
                    source = source.align() if len(target) else source
                    sources.append(summarize_subject([self], source, self.classes_))
            trials = labeled
        elif len(target):  # X is an earlier session of the target subject.
            reference = compute_reference_covariance(target.X)
            trials = trials.align(reference).concatenate(labeled)
        return self._fit_alone(TrainingSet(trials, sources, target if len(target) else None))

    def _fit_alone(self, training: TrainingSet) -> Self:
        """Fit, and keep no reference to the training signals."""
        self._fit(training, None).reference_ = training.reference
        del self._training_set
        return self

    def _fit(self, training: TrainingSet, seed: int | None) -> Self:
        seed = draw_seed(self.random_state) if seed is None else seed
        self.classes_, self.left_out_ = training.classes, training.left_out
        self.amplitude_, self._training_set = training.amplitude, training
        self.whitener_ = training.whitener
        self.best_params_: dict[str, Any] = {}
        steps, start = None, perf_counter()
        if not self.pretrained or training.sources or training.min_class_size >= MIN_BASE_TRIALS:
            step, features, step_seconds = training.fit_step(self.features, seed)
            start = perf_counter() - step_seconds
            learner = set_timing(clone(self.learner), training.trials.sfreq, training.trials.tmin)
            learner, self.best_params_, temperature, bias = tune_learner(
                learner, self.grid or {}, features, seed
            )
            steps = FittedSteps(
                unwrap_transformer(step), learner, features.training, temperature, bias
            )
        if steps is None or self.pretrained:
            steps = add_prior(training, steps)
        self.features_, self.learner_, self.training_, self.temperature_, self.score_bias_ = steps
        self.fit_time_ = perf_counter() - start
        return self

    def _set_input_layout(self, trials: CachedTrials) -> None:
        self.preprocessing_, self.positions_ = trials.preprocessing, trials.positions
        self.n_features_in_, self.n_times_ = trials.cache.X.shape[1:]

    def decision_function(self, X: Any) -> Array:
        """Compute calibrated log odds.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times), Epochs, Raw or Trials

        Returns
        -------
        scores : ndarray of shape (n_trials,) or (n_trials, n_classes)
            With two classes there is one value for each trial, positive for ``classes_[1]``.
        """
        scores = self._compute_scores(X) / self.temperature_
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        """Compute calibrated probabilities, for classes with equal prior probabilities.

        No trial's result depends on another. A flat trial gets equal probabilities.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times), Epochs, Raw or Trials

        Returns
        -------
        probabilities : ndarray of shape (n_trials, n_classes)
        """
        return compute_probabilities(self._compute_scores(X), self.temperature_)

    def predict(self, X: Any) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times), Epochs, Raw or Trials

        Returns
        -------
        y : ndarray of shape (n_trials,)
        """
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]

    def score(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the accuracy of `predict`.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times), Epochs, Raw or Trials
        y : array-like of shape (n_trials,), default=None
            The true labels. By default, those of ``X``. For Epochs, the event codes and the
            event names are interchangeable.
        sample_weight : array-like of shape (n_trials,), default=None

        Returns
        -------
        accuracy : float
        """
        check_is_fitted(self)
        trials = self._convert(X)
        spellings = [np.asarray(trials.get_labels() if y is None else y).ravel().astype(str)]
        if (codes := get_event_codes(X)) is not None:
            own = [trials.get_labels().astype(str), codes.astype(str)]
            if any(np.array_equal(spellings[0], labels) for labels in own):
                spellings = own
        predicted = self.predict(trials)
        for labels in spellings:
            if np.isin(labels, self.classes_.astype(str)).any():
                return accuracy_score(labels, predicted.astype(str), sample_weight=sample_weight)
        return accuracy_score(trials.y if y is None else y, predicted, sample_weight=sample_weight)

    def transform(self, X: Any) -> Array:
        """Compute the learner's input.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times), Epochs, Raw or Trials

        Returns
        -------
        features : ndarray of shape (n_trials, n_features)
            A flat trial gets zeros.
        """
        check_is_fitted(self)
        trials = self._convert(X)
        features = np.zeros_like(self.training_.X, shape=(len(trials), *self.training_.X.shape[1:]))
        if len(rows := trials.find_decodable_rows(self.amplitude_)):
            features[rows] = self._compute_features(trials, rows, X is trials)
        return features

    def fit_transform(self, X: Any, y: ArrayLike | None = None, **fit_params: Any) -> Array:
        """Call `fit` with these arguments, and then `transform` on ``X``."""
        return self.fit(X, y, **fit_params).transform(X)

    def transform_unchecked(self, X: Array) -> Array:
        """Compute `transform` of finite, preprocessed trials in the training channel order."""
        step = wrap_transformer(self.features_)
        return step.transform_unchecked(X if self.whitener_ is None else self.whitener_ @ X)

    def compute_probabilities(self, features: Array) -> Array:
        """Compute `predict_proba` from the result of `transform`, without checking it."""
        return compute_probabilities(self._score_features(features), self.temperature_)

    def refit_learner(self, training: LabeledArray) -> Self:
        """Return a copy whose learner is fitted on ``training``, with the same hyperparameters."""
        refitted = copy(self)
        refitted.learner_, refitted.training_ = (
            fit_learner(clone(self.learner_), training),
            training,
        )
        return refitted

    def _compute_scores(self, X: Any) -> Array:
        check_is_fitted(self)
        trials = self._convert(X)
        scores = np.zeros((len(trials), len(self.classes_)))
        if len(rows := trials.find_decodable_rows(self.amplitude_)):
            features = self._compute_features(trials, rows, X is trials)
            scores[rows] = self._score_features(features)
        return scores

    def _score_features(self, features: Array) -> Array:
        return compute_class_scores(self.learner_, self.training_, features) - self.score_bias_

    def _compute_features(self, trials: CachedTrials, rows: Array, is_shared: bool) -> Array:
        trials = trials if len(rows) == len(trials) else trials[rows]
        if is_shared and self.whitener_ is None:
            return trials.compute_features(wrap_transformer(self.features_))
        return self.transform_unchecked(trials.X)

    def _convert(
        self, X: Any, y: ArrayLike | None = None, *, is_training: bool = False
    ) -> CachedTrials:
        """Convert input, and check it against the layout of the training trials."""
        trials, tmin = convert_input(
            X,
            y,
            Preprocessing(
                self.band,
                self.window,
                self.sfreq_,
                self.ch_names_,
                reference=self.preprocessing_.reference,
            ),
            unit=self.unit,
            tmin=self.tmin_,
            fitted=self.preprocessing_,
            classes=self.classes_,
            is_training=is_training,
        )
        if self.window is None:
            check_start_time(tmin, self.tmin_)
        return match_shape(trials, self.n_features_in_, self.n_times_)

    def plot_patterns(self, info: Any = None) -> Figure:
        """Draw ``patterns_`` as scalp maps, or as bars if too few channels have a position.

        Parameters
        ----------
        info : mne.Info or list of str, default=None
            The channels of a decoder that was fitted on arrays. Without a montage, the
            positions follow from 10-05 names.

        Returns
        -------
        figure : matplotlib.figure.Figure
        """
        from bcibroad.decoding.topomap import plot_patterns

        patterns = self.patterns_
        ch_names, positions = self.ch_names_, self.positions_
        if info is not None:
            ch_names, positions = get_channel_layout(info, ch_names)
        ch_names = ch_names or [str(index + 1) for index in range(self.n_features_in_)]
        if len(ch_names) != self.n_features_in_:
            raise InputError(f"`info` has {len(ch_names)} channels, not {self.n_features_in_}.")
        return plot_patterns(patterns, ch_names, positions)

    def find_pattern_classes(self, X: Any, y: ArrayLike | None = None) -> Array:
        """Find the class in which the source of each pattern has the least power.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times), Epochs, Raw or Trials
        y : array-like of shape (n_trials,), default=None
            The labels. By default, those of ``X``.

        Returns
        -------
        labels : ndarray of shape (n_components,)
        """
        filters, trials = self.filters_, self._convert(X, y)
        powers, y = (filters @ trials.X).var(axis=2), trials.get_labels()
        classes = np.unique(y)
        return classes[np.argmin([np.median(powers[y == each], axis=0) for each in classes], 0)]

    @cached_property
    def reference_(self) -> Array:
        """The mean covariance of the target subject's trials, (n_channels, n_channels)."""
        return self._training_set.reference

    @property
    def sfreq_(self) -> float | None:
        """The sampling rate of the training trials in Hz, if it is known."""
        return self.preprocessing_.output_sfreq if self.preprocessing_.sfreq else None

    @property
    def ch_names_(self) -> Sequence[str] | None:
        """The channel names of the training trials, if they are known."""
        return self.preprocessing_.ch_names

    @property
    def named_steps(self) -> Bunch:
        """The ``features`` and ``learner`` steps, fitted if the decoder is."""
        if self.__sklearn_is_fitted__():
            return Bunch(features=self.features_, learner=self.learner_)
        return Bunch(features=self.features, learner=self.learner)

    @property
    def filters_(self) -> Array:
        """The spatial filters, of shape (n_components, n_channels)."""
        filters = self._compute_spatial_maps()[0]
        return filters if self.whitener_ is None else filters @ self.whitener_

    @property
    def patterns_(self) -> Array:
        """The spatial patterns, of shape (n_components, n_channels)."""
        patterns = self._compute_spatial_maps()[1]
        if self.whitener_ is None:
            return patterns
        return patterns @ compute_matrix_power(self.reference_, 0.5)

    @property
    def view_shares_(self) -> dict[str, float]:
        """Each view's fraction of the decision, for feature steps that have views."""
        check_is_fitted(self)
        return self.features_.compute_view_shares(self.learner_, self.training_)

    def _compute_spatial_maps(self) -> tuple[Array, Array]:
        check_is_fitted(self)
        return wrap_transformer(self.features_).compute_spatial_maps(self.learner_)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        # MOABB keys its cached scores on this text, so an upgrade must change it.
        return f"{super().__repr__(N_CHAR_MAX)}  # bcibroad {version('bcibroad')}"

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


def fit_decoders(
    decoders: Sequence[Decoder],
    training: CachedTrials,
    *,
    sources: Sequence[SourceSubject] = (),
    align_on: CachedTrials | None = None,
    classes: Array | None = None,
    seed: int | None = None,
) -> Iterator[Decoder]:
    """Fit a clone of each decoder in turn. Equal feature steps are fitted once.

    Parameters
    ----------
    decoders : sequence of Decoder
        Their ``band`` and ``window`` must be None, since ``training`` is preprocessed.
    training : CachedTrials
        The target subject's labeled trials. It may be empty with ``sources`` or a prior.
    sources : sequence of SourceSubject, default=()
        Other subjects, from `summarize_subject`.
    align_on : CachedTrials or None, default=None
        If given, ``training`` and all later input are aligned on these trials' mean covariance.
    classes : ndarray or None, default=None
        The sorted classes, for pretrained decoders whose ``training`` may lack some.
    seed : int or None, default=None
        Overrides each decoder's ``random_state``.

    Yields
    ------
    decoder : Decoder
    """
    training_set = TrainingSet(training, sources, align_on, classes)
    for decoder in map(clone, decoders):
        if decoder.band or decoder.window:
            raise InputError("Pass `band` and `window` where the trials are loaded.")
        decoder.tmin_ = training.tmin
        decoder._set_input_layout(training)
        yield decoder._fit(training_set, seed)
