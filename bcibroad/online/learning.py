"""Supervised learning from the trials of a live signal."""

from collections import deque

import numpy as np

from bcibroad.decoding.decoder import Decoder
from bcibroad.features.base import LabeledArray
from bcibroad.utils.arrays import Array

#: The calibration starts with the weight of this many new trials, and loses half with as many.
PRIOR_TRIALS = 30
#: The number of new trials that are kept.
MAX_TRIALS = 200


class OnlineRetrainer:
    """Refits a decoder's learner with each new trial. Its feature step stays as it is."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._trials: deque[tuple[Array, int]] = deque(maxlen=MAX_TRIALS)

    def learn_trial(self, window: Array, class_index: int) -> Decoder:
        """Return a decoder that has also seen `window`, of shape (n_channels, n_times)."""
        self._trials.append((self._decoder.transform_unchecked(window[None])[0], class_index))
        features, y_encoded = zip(*self._trials, strict=True)
        prior = self._decoder.training_
        prior_weights = np.ones(len(prior.X)) if prior.weights is None else prior.weights
        weights = np.ones(len(features))
        if len(prior_weights):  # A pretrained decoder may have no trials of its own.
            prior_total = PRIOR_TRIALS * 0.5 ** (len(features) / PRIOR_TRIALS)
            weights = np.append(prior_weights * prior_total / prior_weights.sum(), weights)
            weights *= prior_weights.mean() / weights.mean()  # The penalty keeps its strength.
        X = np.concatenate([prior.X, features])
        return self._decoder.refit_learner(
            LabeledArray(X, np.append(prior.y_encoded, y_encoded), weights)
        )
