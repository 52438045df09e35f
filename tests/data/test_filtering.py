import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from bcibroad import Preprocessing

NOISE = np.random.default_rng(0).normal(size=(3, 400))
make_processor = Preprocessing(sfreq=100).make_processor


def filter_with_scipy(x):
    sos = signal.butter(5, (8, 30), "bandpass", fs=100, output="sos")
    return signal.sosfilt(sos, x, zi=signal.sosfilt_zi(sos) * x[0])[0]


def test_the_filter_is_scipys_butterworth_started_in_the_steady_state_of_the_first_sample():
    assert_allclose(make_processor()(NOISE), [filter_with_scipy(x) for x in NOISE], atol=1e-12)


def test_a_large_offset_leaves_no_transient():
    assert_allclose(make_processor()(NOISE + 45e3), make_processor()(NOISE), atol=1e-10)


@given(
    splits=st.lists(st.integers(0, 400), max_size=30) | st.just(range(0, 400, 16)),
    dropouts=st.lists(
        st.tuples(st.integers(0, 2), st.integers(0, 399), st.integers(1, 50)), max_size=5
    ),
    value=st.sampled_from([np.nan, np.inf, -np.inf]),
)
def test_any_chunking_gives_the_same_output(splits, dropouts, value):
    x = NOISE.copy()
    for channel, start, length in dropouts:
        x[channel, start : start + length] = value
    processor = make_processor(step=16)
    chunked = np.hstack([processor(chunk) for chunk in np.split(x, sorted(splits), axis=1)])
    assert_allclose(chunked, make_processor()(x), atol=1e-12)
    assert_array_equal(np.isnan(chunked), ~np.isfinite(x))


def test_only_the_channel_with_a_dropout_restarts():
    x = NOISE.copy()
    x[0, 100:110] = np.nan
    filtered = make_processor()(x)
    assert_allclose(filtered[0, 110:], filter_with_scipy(x[0, 110:]), atol=1e-12)
    assert_allclose(filtered[1], filter_with_scipy(x[1]), atol=1e-12)


def test_reset_discards_the_state():
    processor = make_processor()
    first = processor(NOISE)
    processor.reset()
    assert_array_equal(processor(NOISE), first)


def test_epochs_are_filtered_whole_and_then_cropped_from_the_cue():
    cropped = Preprocessing(sfreq=100).apply(NOISE[None], tmin=-1)
    assert_allclose(cropped[0], [filter_with_scipy(x)[150:350] for x in NOISE], atol=1e-12)
