"""The pretrained prior's file, its features, and its projection onto any 10-05 montage.

``scripts/build_prior.py`` fits it on subjects 1-80 of the PhysioNet EEG Motor Movement/Imagery
data set (Schalk et al., 2004; doi:10.13026/C28G6P; ODC-By 1.0).
"""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy

from bcibroad.data.alignment import compute_matrix_power
from bcibroad.data.channels import normalize_channel_name
from bcibroad.data.covariance import compute_clipping_weights
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

PRIOR_PATH = Path(__file__).with_name("prior.npz")
#: The PhysioNet subjects that the prior was fitted on, and that it must not be scored on.
PRIOR_SUBJECTS = range(1, 81)
PRIOR_CLASSES = ("left_hand", "right_hand", "feet")
BANDS = ((8, 10), (10, 12), (12, 14), (14, 18), (18, 22), (22, 26), (26, 31))
#: Added to a band's mean covariance before whitening, as a fraction of its mean eigenvalue.
BAND_SHRINKAGE = 0.3
#: The variance of an interpolated channel that its neighbors do not explain, as a fraction.
INTERPOLATION_NOISE = 0.01

_CLASS_PATTERNS = ("left(hand|fist)?", "right(hand|fist)?", "(both)?(feet|foot)")
_HEMISPHERE_PATTERNS = (r"(fcc?|c|c?cp)[135]h?\b", r"(fcc?|c|c?cp)[246]h?\b")


class Prior(NamedTuple):
    """Statistics of the source subjects, each of whom was whitened on their own trials."""

    ch_names: Array
    #: The mean covariance, of shape (n_channels, n_channels).
    covariance: Array
    #: The sources whose power depends on the class, of shape (n_channels, n_sources).
    patterns: Array
    #: The sources' covariances in typical trials, (n_trials, n_bands, n_sources, n_sources).
    examples: Array
    #: ``weights[i, j]`` maps centered tangent vectors to +1 for class i and -1 for class j.
    weights: Array
    #: How much the weights use each source, in descending order.
    relevances: Array


@cache
def load_prior() -> Prior:
    with np.load(PRIOR_PATH) as arrays:
        return Prior(*(arrays[name] for name in Prior._fields))


def match_prior_class(label: object) -> int | None:
    """Return the index into `PRIOR_CLASSES` of a label such as "Left hand" or "foot", if any."""
    letters = re.sub(r"[\W_]", "", str(label).casefold())
    return next((i for i, each in enumerate(_CLASS_PATTERNS) if re.fullmatch(each, letters)), None)


def project_prior(prior: Prior, ch_names: Sequence[str]) -> tuple[Array, Array]:
    """Find the prior's sources in the whitened space of another montage.

    Returns
    -------
    picks : ndarray of shape (n_picks,)
        The channels that have a 10-05 name.
    directions : ndarray of shape (n_sources, n_picks)
        Maps these channels, after Euclidean alignment, to estimates of the sources.
    """
    keys = list(map(normalize_channel_name, ch_names))
    if not all(any(re.match(side, key) for key in keys) for side in _HEMISPHERE_PATTERNS):
        raise InputError(
            "`pretrained=True` requires channels with 10-05 names over the left and the right "
            f"motor cortex, such as C3 and C4, got {format_list(ch_names, 8)}."
        )
    mixing = (np.array(keys)[:, None] == prior.ch_names).astype(float)
    is_interpolated = ~mixing.any(axis=1)
    if is_interpolated.any():
        from bcibroad.decoding.topomap import get_channel_positions  # Loads MNE.

        known_positions = get_channel_positions(prior.ch_names.tolist())
        spline = scipy.interpolate.RBFInterpolator(known_positions, np.eye(len(known_positions)))
        mixing[is_interpolated] = spline(get_channel_positions(ch_names)[is_interpolated])
    picks = np.flatnonzero(np.isfinite(mixing).all(axis=1))
    covariance = mixing[picks] @ prior.covariance @ mixing[picks].T
    covariance += np.diag(INTERPOLATION_NOISE * is_interpolated[picks] * covariance.diagonal())
    return picks, (compute_matrix_power(covariance) @ mixing[picks] @ prior.patterns).T


def compute_band_weights(n_times: int, sfreq: float) -> Array:
    """Return each band's weights, (n_bands, n_coefficients), on a trial's first DCT terms."""
    frequencies = np.arange(n_times) * sfreq / (2 * n_times)
    low, high = np.transpose(BANDS)[..., None]
    offsets = (2 * frequencies[frequencies < 1.2 * high.max()] - low - high) / (high - low)
    return np.exp(-0.5 * offsets**4) / n_times


def compute_band_covariances(X: Array, band_weights: Array) -> Array:
    """Return covariances (n_trials, n_bands, n_channels, n_channels) of trials."""
    spectra = scipy.fft.dct(X, norm="ortho")[:, None, :, : band_weights.shape[1]]
    return (spectra * band_weights[:, None]) @ spectra.mT


def compute_clipped_mean(covariances: Array, weights: Array | None = None) -> Array:
    """Average covariances over the first axis, with the power of artifacts clipped."""
    powers = np.einsum("n...ii->n...", covariances).reshape(len(covariances), -1).sum(axis=1)
    weights = np.ones(len(powers)) if weights is None else weights
    return np.tensordot(weights * compute_clipping_weights(powers), covariances, 1) / weights.sum()


def compute_band_whiteners(mean: Array) -> Array:
    """Return the regularized inverse square root of each band's mean covariance."""
    levels = np.einsum("bii->b", mean)[:, None, None] / mean.shape[-1]
    return compute_matrix_power(mean + BAND_SHRINKAGE * levels * np.eye(mean.shape[-1]))


def compute_tangent_vectors(band_covariances: Array, band_whiteners: Array) -> Array:
    """Map covariances to vectors (n_trials, n_bands, n_pairs) by a bounded matrix logarithm."""
    whitened = band_whiteners @ band_covariances @ band_whiteners
    identity = np.eye(whitened.shape[-1])
    levels = np.einsum("nbii->nb", whitened)[..., None, None] / len(identity) + 1e-12
    tangents = np.log(levels) * identity - 4 * np.linalg.inv(whitened / levels + identity)
    rows, columns = np.triu_indices(len(identity))
    return tangents[..., rows, columns] * np.where(rows == columns, 1, np.sqrt(2))
