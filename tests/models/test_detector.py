"""The detector's parts against independent references, and its calibration."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from bcibroad import LiveDecoder, load_model, simulate_recording, train_model
from bcibroad.data.recording import Marker, Recording
from bcibroad.models.cues import Cue, find_cues, find_other_tasks
from bcibroad.models.detector import calibrate_detector, format_forecast, spectra
from bcibroad.models.detector.smoothing import ExponentialMean
from bcibroad.models.detector.states import StateFilter, StateModel
from bcibroad.models.detector.threshold import measure_operating_curve

CLASSES = ["left", "right"]


def replace_signal(recording, signal):
    names = "name", "sfreq", "ch_names", "markers"
    return Recording.from_array(signal, **{name: getattr(recording, name) for name in names})


@given(st.lists(st.integers(1, 80), min_size=1, max_size=5))
def test_the_exponential_mean_equals_scipys_filter_in_any_chunks(sizes):
    rows, decay = np.random.default_rng(0).normal(size=(sum(sizes), 2)), np.exp(-1 / 7)
    mean = ExponentialMean(7, np.ones(2))
    actual = [mean.update(chunk) for chunk in np.split(rows, np.cumsum(sizes)[:-1])]
    expected, _ = lfilter([1 - decay], [1, -decay], rows, axis=0, zi=np.full((1, 2), decay))
    assert_allclose(np.concatenate(actual), expected, atol=1e-12)


def test_the_evidence_equals_the_sum_over_all_state_paths():
    model = StateModel(2, 0.1, (0.3, 0.5), 1, 0.1, gain=1, max_score_range=99, highpass_fraction=0)
    scores, transitions = np.random.default_rng(0).normal(size=(4, 5)), model.make_transitions()
    totals = np.zeros(5)
    for path in product(range(5), repeat=4):
        prior = transitions[(0, *path[:-1]), path].prod()
        totals[path[-1]] += prior * np.exp(scores[range(4), path].sum())
    commands = totals[1:].reshape(2, 2).sum(axis=1)
    evidence = StateFilter(model, np.zeros(5)).update(scores).evidence
    assert_allclose(evidence[-1], np.log(commands / (totals.sum() - commands)))
    assert_allclose(transitions.sum(axis=1), 1)


@pytest.mark.parametrize("sfreq", [80, 128, 250])
def test_the_kernel_responds_most_at_its_own_frequency_and_not_to_mains(sfreq):
    kernel = spectra.make_kernel(sfreq)
    frequencies = spectra.FREQUENCIES[: kernel.shape[1] // 2]
    times = np.arange(len(kernel)) / sfreq
    tones = np.cos(2 * np.pi * np.outer([*frequencies, 50], times) + 1)[:, None]
    powers = spectra.compute_powers(spectra.compute_spectra(tones, kernel))
    assert list(powers[:-1].argmax(axis=1)) == list(range(len(frequencies)))
    assert sfreq < 100 or powers[-1].max() < 1e-12


def test_the_channels_nearest_to_the_motor_cortex_are_used():
    names = simulate_recording(1, 64).ch_names[::-1]
    chosen = {names[index] for index in spectra.choose_channels(names)}
    assert len(chosen) == spectra.MAX_CHANNELS
    assert {"C3", "Cz", "C4", "FC3", "CP4"} <= chosen
    assert not chosen & {"Fp1", "Oz", "AF3"}


@pytest.mark.parametrize("false_rate", [0.2, 1, 4])
def test_a_threshold_gives_its_false_rate_on_new_noise(false_rate):
    def measure_noise(seed, n_frames):
        noise = np.random.default_rng(seed).normal(size=(n_frames, 2))
        evidence = lfilter([0.5], [1, -0.9], noise, axis=0)
        times = np.arange(n_frames) / 10
        return measure_operating_curve(times, evidence, np.ones(n_frames, bool), [], CLASSES)

    long_run = measure_noise(0, 60_000)
    thresholds = [measure_noise(seed, 3000).find_threshold(false_rate) for seed in range(1, 9)]
    actual = np.interp(thresholds, long_run.thresholds, long_run.false_rates)
    assert 0.5 < actual.mean() / false_rate < 1.6


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([(25, "feet", 4)], [25]),
        ([(25, "771", 1.25)], [25]),
        ([(8, "768", 0), (15, "768", 0), (23, "768", 0)], []),
        ([(8, "artifact_trial", 7), (23, "artifact_trial", 7), (25, "feet", 4)], [25]),
        ([(14, "T0", 3), (50, "eyes_open", 60), (115, "eyes_closed", 60)], [115]),
    ],
)
def test_other_tasks_are_told_from_rest_and_from_trial_markers(others, expected):
    trials = [(10, "left", 4), (17, "right", 4), (33, "left", 4), (40, "left", 4)]
    markers = [Marker(*marker) for marker in trials + others]
    cues = find_cues(markers, {name: name for name in CLASSES}, (0.5, 2.5))
    assert cues[0] == Cue(10, 14, "left")
    assert [task.onset for task in find_other_tasks(markers, cues, (0.5, 2.5))] == expected


def test_the_forecast_is_good_for_strong_imagery_and_gives_advice_for_none(model):
    assert model.detector.forecast().hit_rate > 0.7
    assert len(format_forecast(model)) == 1
    poor = train_model(simulate_recording(40, 8, effect=0), CLASSES, "csp+lda", runs=0)
    assert poor.detector.forecast().hit_rate < 0.25
    assert "More calibration helps" in format_forecast(poor)[-1]


def test_the_evoked_response_to_a_cue_gives_no_hits():
    recording = simulate_recording(40, 8, effect=0)
    signal, wave = recording.signal, 3e-5 * np.hanning(51) * np.sin(np.arange(51) / 128 * 8 * np.pi)
    for cue in recording.markers[::2]:
        start = round((cue.onset + 0.05) * 128)
        signal[CLASSES.index(cue.name), start : start + 51] += wave
    wide = {"band": (1, 40), "window": (0, 2), "runs": 0}
    model = train_model(replace_signal(recording, signal), CLASSES, "csp+lda", **wide)
    assert model.detector.forecast().hit_rate < 0.25


def test_artifacts_and_dropouts_in_the_calibration_cost_few_hits(model, calibration):
    signal = calibration.signal
    signal[:, 2000:2400] *= 1000
    signal[:, 9000:9300], signal[3, 15_000:15_100] = 0, np.nan
    detector = calibrate_detector(model, [replace_signal(calibration, signal)])
    assert detector.forecast().hit_rate > model.detector.forecast().hit_rate - 0.15


def test_one_recording_for_each_class_can_be_calibrated_on(model):
    recordings = []
    for session, name in enumerate(CLASSES):
        recording = simulate_recording(24, 8, session=session, effect=3)
        markers = [
            m if m.name in (name, "rest") else m._replace(name="other") for m in recording.markers
        ]
        recordings.append(replace(recording, markers=tuple(markers)))
    assert calibrate_detector(model, recordings).forecast().hit_rate > 0.6


def test_a_calibration_without_pauses_gives_no_detector_and_says_so(model, calibration):
    markers = tuple(cue._replace(duration=8) for cue in calibration.markers[::2])
    detector = calibrate_detector(model, [replace(calibration, markers=markers)])
    assert detector is None
    assert "never seen rest" in format_forecast(replace(model, detector=None))[0]


def test_a_saved_detector_gives_the_same_evidence(model, files, later):
    signal = later.read(0, 1000)
    loaded, original = (
        LiveDecoder(m).push(signal) for m in (load_model(files / "model.bci"), model)
    )
    assert_allclose([d.evidence for d in loaded], [d.evidence for d in original])
