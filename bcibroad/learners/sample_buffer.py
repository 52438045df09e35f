"""The training samples that a learner keeps for `partial_fit` and for adding nodes."""

import numpy as np

from bcibroad.utils.arrays import Array

#: A sample is dropped once forgetting has reduced its weight to this fraction.
MIN_DECAY = 1e-9


class SampleBuffer:
    """Inputs, targets, sample weights and the decay of each weight, in order of arrival."""

    def __init__(self) -> None:
        self._chunks: list[tuple[Array, ...]] = []
        #: The number of samples appended, including those that were dropped since.
        self.n_seen = 0

    def append(self, inputs: Array, targets: Array, weights: Array, decay: Array) -> None:
        self._chunks.append((inputs, targets, weights, decay))
        self.n_seen += len(inputs)

    def decay_weights(self, factor: float) -> None:
        """Multiply every weight by ``factor``, and drop the samples below `MIN_DECAY`."""
        if self._chunks:
            *arrays, decay = map(np.concatenate, zip(*self._chunks, strict=True))
            is_kept = decay * factor > MIN_DECAY
            self._chunks = [tuple(array[is_kept] for array in (*arrays, decay * factor))]

    def get_samples(self) -> tuple[Array, ...]:
        """Return the inputs, targets, original weights and decay."""
        self.decay_weights(1.0)
        return self._chunks[0]
