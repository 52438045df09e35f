"""The part of a model that prediction needs: its preprocessing, its decoder and its classes."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from bcibroad.data.defaults import Span
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.decoding.decoder import Decoder
from bcibroad.utils.arrays import Array

#: The mildest fault for which a channel is reconstructed.
type RepairLevel = Literal["suspect", "unusable", "flat"]


class BaseModel:
    """The interface of `Model`, for the modules that `Model` itself depends on."""

    decoder: Decoder
    preprocessing: Preprocessing
    events: dict[str, str]
    rest: tuple[str, ...]
    reference: Array | None
    recentre: bool
    repair: RepairLevel
    fingerprints: Array | None

    @property
    def ch_names(self) -> tuple[str, ...]:
        """The channels, in the decoder's order."""
        return tuple(self.preprocessing.ch_names or ())

    @property
    def sfreq(self) -> float:
        """The sampling rate of the training recordings, in Hz."""
        return self.preprocessing.sfreq or self.preprocessing.output_sfreq

    @property
    def band(self) -> Span | None:
        """The pass band, in Hz."""
        return self.preprocessing.band

    @property
    def window(self) -> Span:
        """The start and end of a trial, in seconds from the cue."""
        return self.preprocessing.window or self.preprocessing.segment

    @property
    def n_times(self) -> int:
        """The number of samples in a trial."""
        return self.preprocessing.n_times

    @property
    def classes_(self) -> Array:
        """The decoder's labels, in the order of the probabilities."""
        return self.decoder.classes_

    @property
    def classes(self) -> tuple[str, ...]:
        """The labels as strings."""
        return tuple(map(str, self.classes_.tolist()))

    def predict_proba(self, X: Any) -> Array:
        """Call `Decoder.predict_proba` on trials that are prepared as those given to its `fit`."""
        return self.decoder.predict_proba(self._resample_array(X))

    def predict(self, X: Any) -> Array:
        """Call `Decoder.predict` on trials that are prepared as those given to its `fit`."""
        return self.decoder.predict(self._resample_array(X))

    def score(self, X: Any, y: ArrayLike | None = None) -> float:
        """Return the accuracy of `predict`. By default, `y` is the labels of `X`."""
        return self.decoder.score(self._resample_array(X), y)

    def _resample_array(self, X: Any) -> Any:
        """Resample an array whose length shows it to be at the recordings' rate."""
        output_sfreq, duration = self.preprocessing.output_sfreq, self.window[1] - self.window[0]
        if not (isinstance(X, np.ndarray) and X.ndim == 3 and output_sfreq != self.sfreq):
            return X
        if X.shape[2] == self.n_times or abs(X.shape[2] - duration * self.sfreq) > 1.5:
            return X
        resampling = Preprocessing(None, self.window, output_sfreq)
        return resampling.apply(X, self.window[0], self.sfreq)
