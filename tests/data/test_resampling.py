import math
from dataclasses import replace

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal

from bcibroad import InputError, Preprocessing, Trials
from bcibroad.data.epoching import epoch_recording
from bcibroad.data.gathering import epoch_recordings
from bcibroad.data.recording import Marker, Recording
from bcibroad.data.trials import concatenate_trials

RATES = [100, 128, 160, 250, 256, 499.7, 1000]
LABELS = [(index, "a") for index in range(3)]


def make_tones(sfreq, frequencies, seconds=20):
    """Return one 10 µV sine a channel."""
    times = np.arange(round(seconds * sfreq)) / sfreq
    return 1e-5 * np.sin(2 * np.pi * np.c_[frequencies] * times)


def make_recording(samples, sfreq, **fields):
    markers = tuple(Marker(onset, "a") for onset in (3, 9, 15))
    ch_names = tuple("ABCD"[: len(samples)])
    return Recording.from_array(
        samples, name=f"{sfreq} Hz", sfreq=sfreq, ch_names=ch_names, markers=markers, **fields
    )


def compute_gains(X):
    return X.std(axis=-1) * math.sqrt(2) / 1e-5


@given(
    sfreq=st.sampled_from(RATES),
    splits=st.lists(st.integers(0, 600), max_size=20) | st.just(range(0, 600, 16)),
    dropout=st.integers(0, 700),
)
def test_any_chunking_of_the_whole_chain_gives_the_same_samples(sfreq, splits, dropout):
    samples = np.random.default_rng(0).normal(5, 1, (3, 600))
    samples[1, dropout : dropout + 5] = np.nan
    preprocessing = Preprocessing(sfreq=125, notch=50, reference="average")
    processor = preprocessing.make_processor(sfreq, step=16)
    outputs = [processor(chunk) for chunk in np.split(samples, sorted(splits), axis=1)]
    counts = np.cumsum([output.shape[1] for output in outputs]).tolist()
    assert counts == [math.ceil(n * processor.ratio) for n in (*sorted(splits), 600)]
    assert_allclose(np.hstack(outputs), preprocessing.make_processor(sfreq)(samples), atol=1e-10)
    assert np.isfinite(np.hstack(outputs)[[0, 2]]).all()


@pytest.mark.parametrize("sfreq", RATES)
def test_the_band_has_the_same_gain_at_any_source_rate(sfreq):
    preprocessing, tones = Preprocessing(sfreq=125), [8, 12, 22, 30]
    actual, expected = (
        epoch_recording(make_recording(make_tones(rate, tones), rate), LABELS, preprocessing)
        for rate in (sfreq, 125)
    )
    assert_allclose(compute_gains(actual.X), compute_gains(expected.X), rtol=0.01)
    assert (actual.sfreq, actual.notes) == (125, (f"{sfreq} Hz: resampled from {sfreq} to 125 Hz",))
    assert_allclose(actual.onset, [3, 9, 15], atol=0.005)


@pytest.mark.parametrize("sfreq", RATES)
def test_resampling_delays_a_burst_by_less_than_70_ms(sfreq):
    def find_peak_time(rate):
        times = np.arange(round(20 * rate)) / rate - 10
        burst = np.exp(-((times / 0.2) ** 2)) * np.sin(2 * np.pi * 15 * times)
        trials = epoch_recording(
            make_recording(burst[None], rate), LABELS, Preprocessing(sfreq=125)
        )
        return np.abs(signal.hilbert(trials.X[1, 0])).argmax() / 125

    assert 0 <= find_peak_time(sfreq) - find_peak_time(125) < 0.07


def test_frequencies_that_would_alias_into_the_band_are_removed():
    output = Preprocessing(sfreq=1000, resample=125).make_processor()(make_tones(1000, [100, 140]))
    assert compute_gains(output[:, 250:]).max() < 2e-3


def test_an_electrode_offset_leaves_no_tone():
    output = Preprocessing(None, sfreq=160, resample=125).make_processor()(np.full((1, 999), 0.045))
    assert_allclose(output, 0.045, rtol=1e-12)


@pytest.mark.parametrize("sfreq", [100, 256, 1000])
def test_epochs_are_resampled_without_delay_as_in_mne(sfreq):
    X = make_tones(sfreq, [7, 21], 4)[None]
    expected = mne.filter.resample(X, 125, sfreq, npad=0)[..., 125:375]
    assert_allclose(Preprocessing(None, (0, 2), 125).apply(X, -1, sfreq), expected, atol=3e-8)


@pytest.mark.parametrize("sfreq", [100, 256])
def test_a_trial_after_a_discontinuity_is_that_of_a_new_recording(sfreq):
    samples, preprocessing = make_tones(sfreq, [11]), Preprocessing(window=(0, 2), sfreq=125)
    recording = make_recording(samples, sfreq, discontinuities=(4 * sfreq, 9 * sfreq))
    trials = epoch_recording(recording, LABELS, preprocessing)
    assert trials.left_out == {"spans a gap in the recording": 1}
    assert_allclose(
        trials.X[0], preprocessing.make_processor(sfreq)(samples[:, 9 * sfreq :])[:, :250]
    )


def test_recordings_and_trials_of_other_rates_get_the_rate_of_the_first():
    recordings = [make_recording(make_tones(rate, [12]), rate) for rate in (160, 128)]
    parts = [epoch_recordings([recording], ["a"], Preprocessing()) for recording in recordings]
    for trials in (epoch_recordings(recordings, ["a"], Preprocessing()), concatenate_trials(parts)):
        assert (trials.X.shape, trials.notes) == (
            (6, 1, 320),
            ("128 Hz: resampled from 128 to 160 Hz",),
        )
        assert_allclose(compute_gains(trials.X), 1, atol=0.02)


def test_a_source_too_slow_for_the_band_is_refused():
    with pytest.raises(InputError, match=r"50 Hz: .* Nyquist"):
        epoch_recording(make_recording(make_tones(50, [12]), 50), LABELS, Preprocessing(sfreq=125))


@pytest.mark.parametrize(
    ("sfreq", "band", "expected"),
    [
        (256, (8, 30), 256),
        (512, (8, 30), 128),
        (1000, (8, 30), 125),
        (1000, (8, 60), 250),
        (1000, None, 1000),
    ],
)
def test_automatic_decimation_keeps_the_band_and_the_input_rate(sfreq, band, expected):
    preprocessing = replace(Preprocessing(band, resample="auto"), sfreq=sfreq)
    assert (preprocessing.sfreq, preprocessing.output_sfreq) == (sfreq, expected)


@pytest.mark.parametrize("resample", [None, 125, 96])
def test_the_notch_removes_only_the_line_frequency(resample):
    samples = make_tones(250, [50, 20]) + 0.01
    output = Preprocessing(None, sfreq=250, resample=resample, notch=50).make_processor()(samples)[
        :, -1200:
    ]
    assert_allclose(compute_gains(output), [0, 1], atol=3e-3)
    assert_allclose(output.mean(axis=1), 0.01)


def test_the_average_reference_is_that_of_the_channels_that_are_kept():
    samples = make_tones(100, [9, 12, 15, 18])
    samples[3] = np.nan
    recording = make_recording(samples, 100)
    plain = epoch_recordings([recording], ["a"], Preprocessing()).pick(["A", "C"])
    trials = epoch_recordings([recording], ["a"], Preprocessing(reference="average"))
    expected = plain.to_epochs().set_eeg_reference(verbose="error").get_data()
    assert_allclose(trials.pick(["A", "C"]).X, expected, atol=1e-18)


def test_trials_over_the_rejection_threshold_are_left_out_and_counted():
    samples = make_tones(100, [12, 15])
    samples[1, 1000:1100] *= 4
    preprocessing = Preprocessing(reject=50)
    from_recording = epoch_recording(make_recording(samples, 100), LABELS, preprocessing)
    epochs = Trials([samples[:, start : start + 300] for start in (300, 900, 1500)], sfreq=100)
    for trials in (from_recording, epochs.preprocess(preprocessing).drop_unusable()):
        assert trials.number.tolist() == [0, 2]
        assert trials.left_out == {"over the rejection threshold": 1}
