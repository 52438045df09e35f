"""What a detector assumes of imagery when it has too few labeled trials to learn it from."""

from collections.abc import Sequence

import numpy as np

from bcibroad.decoding.prior import match_prior_class
from bcibroad.models.detector.spectra import FREQUENCIES, locate_electrode
from bcibroad.utils.arrays import Array

#: The desynchronization at each frequency, over the contralateral hand area, in bounded units.
DESYNCHRONIZATION = dict(
    zip(FREQUENCIES, (0.25, 0.4, 0.35, 0.2, 0.25, 0.3, 0.25, 0.1), strict=False)
)
#: The rise of a command's bounded log probability, and the precision that it is given.
DECODER_EFFECT, DECODER_PRECISION = 0.6, 3.0
#: Added to the diagonal of the bounded log powers' covariance.
RIDGE = 0.4
#: The assumed means count as this many trials when the detector learns online.
PRIOR_TRIALS = 5


def assume_band_powers(command: str, ch_names: Sequence[str], n_frequencies: int) -> Array:
    """Return the change (n_frequencies * n_channels,) of bounded log powers under `command`."""
    # The depth at C3, Cz and C4: for the left hand, the right hand, the feet, and any other class.
    depths = {0: (0.5, 0.3, 1), 1: (1, 0.3, 0.5), 2: (0.4, 0.8, 0.4), None: (0.7, 0.4, 0.7)}
    left, middle, right = depths[match_prior_class(command)]
    rows, columns = np.array([locate_electrode(name) for name in ch_names]).T
    profile = np.interp(columns, (-4, -2, 0, 2, 4), (0, left, middle, right, 0))
    pattern = np.nan_to_num(profile * np.exp(-((rows / 2.5) ** 2)), nan=0.3)
    spectrum = [DESYNCHRONIZATION.get(frequency, 0) for frequency in FREQUENCIES[:n_frequencies]]
    return -np.outer(spectrum, pattern).ravel()
