import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from bcibroad.decoding.topomap import get_channel_positions, plot_patterns

TEN_TWENTY = "Fp1 Fp2 F7 F3 Fz F4 F8 T3 C3 Cz C4 T4 T5 P3 Pz P4 T6 O1 O2"


def test_electrodes_are_located_by_name_in_any_spelling():
    positions = get_channel_positions(["Cz..", "EEG C3-REF", "c4", "FPZ", "T3", "E17"])
    expected = [[0, 0], [-0.4, 0], [0.4, 0], [0, 0.8], [-0.8, 0], [np.nan, np.nan]]
    assert_allclose(positions, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["C3", "F4", "Pz"])
def test_a_pattern_peaks_at_its_electrode_with_the_nose_up(name):
    ch_names = [*TEN_TWENTY.split(), "T7", "unknown"]  # T7 is at the position of T3.
    pattern = np.array([[other == name for other in ch_names]], float)
    figure = plot_patterns(pattern, ch_names, figure=Figure())
    axes, colorbar = figure.axes
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    red, _, blue, _ = np.asarray(canvas.buffer_rgba())[::-1].astype(int).T
    pixels = np.argwhere((red - blue > 60)[: int(colorbar.bbox.x0) - 2])
    peak = axes.transData.inverted().transform(pixels.mean(axis=0))
    assert_allclose(peak, get_channel_positions([name])[0], atol=0.08)


@pytest.mark.parametrize(
    "ch_names",
    [
        ["C3", "Cz", "C4"],
        [f"E{index}" for index in range(32)],
        ["T7", "C5", "C3", "C1", "Cz", "C2", "C4", "C6", "T8"],
    ],
    ids=["few", "unknown", "collinear"],
)
def test_channels_that_allow_no_map_are_plotted_as_bars(ch_names):
    pattern = np.linspace(0, 2, len(ch_names))
    axes, _ = plot_patterns(pattern[None], ch_names, titles=["$left"], figure=Figure()).axes
    assert not axes.images
    assert_allclose([bar.get_width() for bar in axes.patches], pattern / 2)
    assert axes.get_yticklabels()[-1].get_text() == ch_names[-1]
    assert axes.get_title() == "$left"
