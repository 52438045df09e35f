"""Plots of spatial patterns, for `Decoder.plot_patterns` and the report."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from bcibroad.data.channels import normalize_channel_name
from bcibroad.utils.arrays import Array

#: With fewer located channels a scalp map would be mostly extrapolation, so bars are drawn.
MIN_TOPOMAP_CHANNELS = 8
MAX_COLUMNS = 4
PANEL_INCHES = 1.6
_COLORMAP = colormaps["RdBu_r"].resampled(21)
_OLD_CHANNEL_NAMES = {"t3": "t7", "t4": "t8", "t5": "p7", "t6": "p8"}


def plot_patterns(
    patterns: Array,
    ch_names: Sequence[str],
    positions: Array | None = None,
    *,
    titles: Sequence[str] | None = None,
    figure: Figure | None = None,
) -> Figure:
    """Plot spatial patterns as scalp maps, each scaled to its own peak.

    Bars replace the maps if fewer than 8 channels, or fewer than half, have a known position.

    Parameters
    ----------
    patterns : ndarray of shape (n_components, n_channels)
        The patterns.
    ch_names : sequence of str
        The channel names.
    positions : ndarray of shape (n_channels, 2), default=None
        Positions in head radii with the nose up, NaN where unknown. None looks the names up in
        the 10-05 system.
    titles : sequence of str, default=None
        A title for each pattern. None numbers them from 1.
    figure : Figure, default=None
        An empty figure to draw on. None creates one with pyplot.

    Returns
    -------
    figure : Figure
    """
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    n_rows = math.ceil(len(patterns) / MAX_COLUMNS)
    n_columns = math.ceil(len(patterns) / n_rows)
    figure.set_size_inches(n_columns * PANEL_INCHES + 0.8, n_rows * (PANEL_INCHES + 0.2))
    figure.set_layout_engine("constrained")
    positions = get_channel_positions(ch_names, positions)
    for index, pattern in enumerate(patterns):
        axes = figure.add_subplot(n_rows, n_columns, index + 1)
        plot_pattern(axes, pattern, ch_names, positions)
        axes.set_title(titles[index] if titles else str(index + 1), parse_math=False)
    add_colorbar(figure, shrink=0.8 / n_rows)
    return figure


def plot_pattern(axes: Axes, pattern: Array, ch_names: Sequence[str], positions: Array) -> None:
    """Plot one pattern of shape (n_channels,), scaled to a peak of 1."""
    pattern = pattern / (np.abs(pattern).max() or 1.0)
    if not can_plot_topomap(positions):
        return _plot_bars(axes, pattern, ch_names)
    from mne.viz import plot_topomap

    # MNE refuses two channels at one position.
    located = np.flatnonzero(np.isfinite(positions[:, 0]))
    located = located[np.unique(positions[located].round(4), axis=0, return_index=True)[1]]
    coordinates = positions[located] / max(1, np.hypot(*positions[located].T).max())
    # Outside a small montage, cubic extrapolation would overshoot the measured extremes.
    covers_head = np.ptp(coordinates, axis=0).min() > 1.4
    plot_topomap(
        pattern[located],
        coordinates,
        axes=axes,
        sphere=1.0,
        cmap=_COLORMAP,
        vlim=(-1, 1),
        contours=0,
        res=48,
        extrapolate="head",
        border="mean" if covers_head else 0,
        image_interp="cubic" if covers_head else "linear",
        show=False,
    )
    axes.set_axis_off()


def add_colorbar(figure: Figure, shrink: float) -> None:
    """Add the color bar that all patterns of ``figure`` share."""
    figure.colorbar(
        ScalarMappable(Normalize(-1, 1), _COLORMAP),
        ax=figure.axes,
        shrink=shrink,
        aspect=14,
        pad=0.02,
        ticks=[-1, 0, 1],
        label="Amplitude / peak",
    )


def can_plot_topomap(positions: Array) -> bool:
    """Return whether enough channels have distinct positions, and these do not lie on a line."""
    located = np.unique(positions[np.isfinite(positions[:, 0])].round(4), axis=0)
    if len(located) < max(MIN_TOPOMAP_CHANNELS, len(positions) / 2):
        return False
    return bool(np.linalg.matrix_rank(located - located.mean(axis=0), tol=0.05) == 2)


def get_channel_positions(ch_names: Sequence[str], positions: Array | None = None) -> Array:
    """Return ``positions``, or else the 10-05 positions by name, with NaN for other names."""
    if positions is not None:
        return np.asarray(positions)
    keys = [normalize_channel_name(name).removesuffix("-ref") for name in ch_names]
    standard = _load_standard_positions()
    return np.array([standard.get(_OLD_CHANNEL_NAMES.get(key, key), [np.nan] * 2) for key in keys])


@cache
def _load_standard_positions() -> dict[str, Array]:
    from mne.channels import make_standard_montage

    from bcibroad.io.mne_objects import project_positions

    positions = make_standard_montage("spherical_1005").get_positions()["ch_pos"]
    projected = project_positions(np.array(list(positions.values())))
    return dict(zip(map(normalize_channel_name, positions), projected, strict=True))


def _plot_bars(axes: Axes, pattern: Array, ch_names: Sequence[str]) -> None:
    colors = _COLORMAP((pattern + 1) / 2)
    edge_width = 0.4 if len(pattern) <= 32 else 0
    axes.barh(range(len(pattern)), pattern, color=colors, edgecolor="0.3", linewidth=edge_width)
    axes.axvline(0, color="0.3", linewidth=0.6)
    labeled = range(len(pattern)) if len(pattern) <= 10 else [int(np.abs(pattern).argmax())]
    labels = ["".join(filter(str.isprintable, ch_names[index]))[:10] for index in labeled]
    axes.set_yticks(labeled, labels, parse_math=False)
    axes.set(xlim=(-1.05, 1.05), xticks=[], ylim=(len(pattern) - 0.4, -0.6))
    axes.set_facecolor("0.95")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
