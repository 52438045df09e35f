"""How views become feature groups: which are used, on how many sources, and with what weight."""

from copy import copy
from typing import NamedTuple

import numpy as np

from bcibroad.features.base import LabeledArray
from bcibroad.features.spectra import Passband
from bcibroad.features.views.base import View
from bcibroad.utils.arrays import Array

#: The filter bank takes up to this many channels as they are. Of more, it takes one source for
#: every `TRIALS_PER_SOURCE` trials, from `MIN_SOURCES` to this number.
MAX_SOURCES, MIN_SOURCES, TRIALS_PER_SOURCE = 24, 8, 6
#: From this many channels per trial on, the broadband view weighs as much as the filter bank.
CHANNELS_PER_TRIAL = 1.5
#: A passband that starts below this frequency in Hz holds the slow response to the cue.
SLOW_FREQUENCY = 4.0
#: A view's leave-one-out correlation with the labels is shrunk toward a prior, as by this many
#: trials. The prior is the typical value, except for the waveform of a band that is not slow.
PRIOR_TRIALS, TYPICAL_CORRELATION, FAST_WAVEFORM_CORRELATION = 40, 0.5, -0.2
#: A view with less weight, relative to the filter bank, is not computed.
MIN_WEIGHT = 0.02


class FeatureGroup(NamedTuple):
    """A fitted view, with the spatial filters of its input and the scaling of its output."""

    view: View
    #: Of shape (n_sources, n_channels), or None for the channels themselves.
    filters: Array | None
    mean: Array
    scale: float


class GroupFitter:
    """Fits views on any subset of the trials, and shares their label-free embeddings.

    ``n_trials`` counts the target subject's trials only. ``n_sources`` is that of `RiemannViews`.
    """

    def __init__(
        self,
        views: dict[str, View],
        trials: LabeledArray,
        passband: Passband,
        n_trials: int,
        n_sources: int | None,
    ) -> None:
        self.views, self.trials, self.passband = dict(views), trials, passband
        self.n_trials, self.n_channels = n_trials, trials.X.shape[1]
        self.embeddings: dict[str, Array] = {}
        if n_sources is None and self.n_channels > MAX_SOURCES:
            n_sources = min(max(n_trials // TRIALS_PER_SOURCE, MIN_SOURCES), MAX_SOURCES)
        self.n_sources = n_sources or self.n_channels
        if self.n_sources >= self.n_channels and self._compute_weight("broadband", {}) < MIN_WEIGHT:
            del self.views["broadband"]

    def fit_groups(self, rows: Array | slice) -> tuple[dict[str, FeatureGroup], LabeledArray]:
        """Fit on the labels at ``rows``. Return the groups, and the features of all trials."""
        groups, blocks, correlations, total_weight = {}, [], {}, 0.0
        for name in self.views:
            filters, correlations[name] = self._fit_view(name, rows)
            weight = self._compute_weight(name, correlations)
            if weight < MIN_WEIGHT:
                continue
            block = self.views[name].project(self.embeddings[name])
            mean = block.mean(axis=0)
            block -= mean
            # The second term keeps rounding errors small if all trials are equal.
            variance = float(np.vecdot(block, block)[rows].mean() + 1e-6 * (mean @ mean)) or 1.0
            groups[name] = FeatureGroup(self.views[name], filters, mean, (weight / variance) ** 0.5)
            blocks.append(block)
            total_weight += weight
        explained = np.clip([correlations[name] for name in groups], 0, 0.99) ** 2
        signal_to_noise = float(np.clip(np.sum(explained / (1 - explained)), 0.05, 2))
        # The output layer's penalty is relative to the features' total variance. It must be
        # stronger with few channels, and where the labels are hard to predict.
        total_variance = 4 / (0.3 + 5 / self.n_channels) * signal_to_noise**0.5
        factor = (total_variance / total_weight) ** 0.5
        groups = {
            name: group._replace(scale=factor * group.scale) for name, group in groups.items()
        }
        for group, block in zip(groups.values(), blocks, strict=True):
            block *= group.scale
        return groups, self.trials._replace(X=np.hstack(blocks))

    def _fit_view(self, name: str, rows: Array | slice) -> tuple[Array | None, float]:
        """Fit a copy of a view. Return the filters of its input, and its shrunk correlation."""
        view = self.views[name] = copy(self.views[name])
        spectra, filters = self.trials.X[..., : self.passband.stop], None
        if name == "filter bank" and self.n_sources < self.n_channels:
            filters = self.views["broadband"].filters_[: self.n_sources]
            self.embeddings[name] = view.fit_embed(filters @ spectra, self.passband)
        elif name not in self.embeddings:
            self.embeddings[name] = view.fit_embed(spectra, self.passband)
        training = self.trials._replace(X=self.embeddings[name]).take(rows)
        is_fast_waveform = name == "waveform" and self.passband.low_frequency >= SLOW_FREQUENCY
        prior = FAST_WAVEFORM_CORRELATION if is_fast_waveform else TYPICAL_CORRELATION
        estimates = view.fit_projection(training), prior
        return filters, float(np.average(estimates, weights=(len(training.X), PRIOR_TRIALS)))

    def _compute_weight(self, name: str, correlations: dict[str, float]) -> float:
        """Return the total variance of a view's features, relative to the filter bank's."""
        if name == "broadband":
            return min(self.n_channels / max(self.n_trials, 1) / CHANNELS_PER_TRIAL, 1) ** 2
        if name == "waveform":
            limits = TYPICAL_CORRELATION / 2, TYPICAL_CORRELATION
            ratio = correlations[name] / np.clip(correlations["filter bank"], *limits)
            return float(np.clip(ratio, 0, 1) ** 2)
        return 1.0
