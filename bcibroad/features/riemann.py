"""The feature step of Riemannian broad learning."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_scalar

from bcibroad.features.base import FeatureStep, Fold, FoldedFeatures, LabeledArray
from bcibroad.features.groups import GroupFitter
from bcibroad.features.pooling import (
    SubjectSpectra,
    adapt_views,
    pool_spectra,
    truncate_spectra,
)
from bcibroad.features.spectra import Passband, compute_spectra, estimate_passband
from bcibroad.features.views.base import View, compute_decision_shares
from bcibroad.features.views.broadband import BroadbandView
from bcibroad.features.views.filter_bank import FilterBankView
from bcibroad.features.views.waveform import WaveformView
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

#: Inner folds are used until they have scored this many trials of each class.
MIN_SCORED_TRIALS = 14


class RiemannViews(FeatureStep):
    """Views of each trial in Riemannian tangent spaces, and its cue-locked waveform.

    The features are those of up to three views: a filter bank of cross-spectra, a broadband
    covariance for many channels and few trials, and the waveform where it predicts the labels.
    All stay inside the band that the trials were filtered to, which is estimated from them.

    Parameters
    ----------
    rank : int, default=12
        Maximum number of sources in the broadband view, and of patterns.
    n_sources : int or None, default=None
        Maximum number of sources in the filter bank. By default it takes up to 24 channels as they
        are, and of more channels 8 to 24 sources, depending on the number of trials.
    n_windows : int, default=4
        Number of time windows in the filter bank.
    sfreq : float or None, default=None
        Sampling rate in Hz. Without it, the passband is assumed to be about 8-32 Hz or, if it is
        much wider, to end at 48 Hz. `Decoder` sets it where the rate is known.
    tmin : float or None, default=None
        Time of the first sample in seconds from the cue, where None stands for 0. `Decoder` sets
        it where it is known.

    Attributes
    ----------
    filters_, patterns_ : ndarray of shape (n_components, n_channels)
        Spatial filters and their patterns, the most relevant first.
    groups_ : dict
        The views in use by name, in the order of their features.
    n_times_ : int
        Number of samples in a trial.

    References
    ----------
    .. [1] A. Barachant, S. Bonnet, M. Congedo and C. Jutten, "Multiclass brain-computer interface
       classification by Riemannian geometry", IEEE Trans. Biomed. Eng. 59(4), 2012.

    Examples
    --------
    >>> from bcibroad import RiemannViews, simulate_trials
    >>> trials = simulate_trials(20, n_channels=8)
    >>> views = RiemannViews(rank=4, sfreq=trials.sfreq).fit(trials.X, trials.y)
    >>> len(views.transform(trials.X)), views.patterns_.shape
    (20, (4, 8))
    """

    def __init__(
        self,
        rank: int = 12,
        n_sources: int | None = None,
        n_windows: int = 4,
        sfreq: float | None = None,
        tmin: float | None = None,
    ) -> None:
        self.rank = rank
        self.n_sources = n_sources
        self.n_windows = n_windows
        self.sfreq = sfreq
        self.tmin = tmin

    def precompute_features(self, X: Array) -> Array:
        return compute_spectra(X)

    def summarize(self, subject: LabeledArray) -> SubjectSpectra:
        return truncate_spectra(subject, self._estimate_passband(subject.X))

    def fit_folds(
        self,
        target: LabeledArray,
        folds: Sequence[Fold],
        sources: Sequence[SubjectSpectra] = (),
        seed: int = 0,
    ) -> FoldedFeatures:
        for name in "rank", "n_sources", "n_windows":
            if name != "n_sources" or self.n_sources is not None:
                check_scalar(getattr(self, name), name, Integral, min_val=1)
        if sources:
            trials, passband, folds = pool_spectra(target, folds, sources, seed)
            self.n_times_ = sources[0].n_times
        else:
            trials, passband = target, self._estimate_passband(target.X)
            self.n_times_ = target.X.shape[-1]

        views = self.make_views()
        if sources:
            adapt_views(views, len(sources), len(target.X), trials.X.shape[1])
        fitter = GroupFitter(views, trials, passband, len(target.X), self.n_sources)
        self.groups_, training = fitter.fit_groups(slice(None))
        view = fitter.views.get("broadband", fitter.views["filter bank"])
        filters = view.filters_[: self.rank].astype(float)
        patterns = filters @ view.covariance_
        # An eigenvector's sign is arbitrary, so it is fixed to make patterns comparable.
        signs = np.sign(np.take_along_axis(patterns, np.abs(patterns).argmax(1)[:, None], 1))
        variances = np.vecdot(patterns, filters)[:, None]
        self.filters_ = signs * filters
        self.patterns_ = signs * patterns / (variances + 1e-9 * variances.max() + 1e-300)

        pairs = []
        for train, validation in _select_folds(folds, trials.y_encoded):
            features = fitter.fit_groups(train)[1]
            pairs.append((features.take(train), features.take(validation)))
        return FoldedFeatures(training, pairs)

    def transform_precomputed(self, precomputed: Array) -> Array:
        if precomputed.shape[-1] != self.n_times_:
            raise InputError(
                f"`X` must have {self.n_times_} samples as in fit, got {precomputed.shape[-1]}."
            )
        blocks = []
        for view, filters, mean, scale in self.groups_.values():
            spectra = precomputed if filters is None else filters @ precomputed
            blocks.append((view.project(view.embed(spectra)) - mean) * scale)
        return np.hstack(blocks)

    def compute_view_shares(
        self, learner: BaseEstimator, training: LabeledArray
    ) -> dict[str, float]:
        """Return each view's fraction of the decision's variance on the training trials."""
        sizes = {name: len(group.mean) for name, group in self.groups_.items()}
        return compute_decision_shares(sizes, learner.coef_, training.X)

    def make_views(self) -> dict[str, View]:
        """Return the unfitted views. A subclass can change their parameters, or add one."""
        return {
            "broadband": BroadbandView(self.rank),
            "filter bank": FilterBankView(self.n_windows),
            "waveform": WaveformView(),
        }

    def _estimate_passband(self, spectra: Array) -> Passband:
        if self.sfreq is not None and not 0 < self.sfreq < np.inf:
            raise InputError(f"`sfreq` must be greater than 0, got {self.sfreq!r}.")
        if spectra.shape[-1] < 2:
            raise InputError(f"`X` must have at least 2 samples a trial, got {spectra.shape[-1]}.")
        return estimate_passband(spectra, self.sfreq, self.tmin or 0.0)


def _select_folds(folds: Sequence[Fold], y_encoded: Array) -> Sequence[Fold]:
    """Return the first folds that score `MIN_SCORED_TRIALS` of each class, as each costs a fit."""
    for count in range(1, len(folds)):
        scored = y_encoded[np.concatenate([rows for _, rows in folds[:count]])]
        if np.bincount(scored, minlength=y_encoded.max() + 1).min() >= MIN_SCORED_TRIALS:
            return folds[:count]
    return folds
