"""Chunks, input formats and faults."""

import gc
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import resample_poly

from bcibroad import InputError, LiveDecoder, train_model
from bcibroad.online import learning

SFREQ = 128


def select_decisions(decisions, start, stop):
    selected = [decision for decision in decisions if start < decision.time < stop]
    assert selected
    return selected


def get_events(decisions):
    return [decision.event for decision in decisions if decision.event]


def assert_same_decisions(actual, expected, atol=1e-7):
    assert len(actual) == len(expected)
    for first, second in zip(actual, expected, strict=True):
        for field in ("command", "event", "status", "bad_channels"):
            assert getattr(first, field) == getattr(second, field)
        for field in ("time", "probabilities", "evidence", "control"):
            if getattr(second, field) is None:
                assert getattr(first, field) is None
            else:
                assert np.abs(getattr(first, field) - getattr(second, field)).max() < atol


@settings(max_examples=8)
@given(
    st.lists(st.integers(0, 1500), max_size=30),
    st.sampled_from([0.05, 0.1, 1.1]),
    st.sampled_from([128, 100, 250]),
)
def test_chunks_of_any_size_give_the_same_decisions(csp_model, testing, cuts, step, sfreq):
    signal = testing.read(0, 1500) + 0.04
    signal[2, 600:700], signal[4, 1000] = 0.1, np.nan
    times = 50 + np.arange(1500) / sfreq + 3 * (np.arange(1500) > 1200)
    live = LiveDecoder(csp_model, step=step, sfreq=sfreq)
    chunks = zip(np.split(signal, sorted(cuts), axis=1), np.split(times, sorted(cuts)), strict=True)
    actual = [decision for chunk in chunks for decision in live.push(*chunk)]
    assert_same_decisions(
        actual, LiveDecoder(csp_model, step=step, sfreq=sfreq).push(signal, times)
    )


def test_no_decision_depends_on_a_later_sample(csp_model, testing):
    signal = testing.read(0, 8 * SFREQ)
    expected = LiveDecoder(csp_model, step=0.5).push(signal[:, : 6 * SFREQ])
    signal[:, 6 * SFREQ :] *= 3
    actual = LiveDecoder(csp_model, step=0.5).push(signal)
    assert expected[-1].time == 6
    assert_same_decisions(actual[: len(expected)], expected)


def test_probabilities_that_are_read_late_are_those_of_their_own_window(csp_model, testing):
    eager, lazy = LiveDecoder(csp_model, step=1), LiveDecoder(csp_model, step=1)
    chunks = np.split(testing.read(0, 60 * SFREQ), 60, axis=1)
    expected = [decision.probabilities for chunk in chunks for decision in eager.push(chunk)]
    decisions = [decision for chunk in chunks for decision in lazy.push(chunk)]
    assert_allclose([decision.probabilities for decision in decisions], expected)


def test_the_step_does_not_change_the_evidence(csp_model, testing):
    signal = testing.read(0, 20 * SFREQ)
    every, third = (LiveDecoder(csp_model, step=n * 13 / SFREQ).push(signal) for n in (1, 3))
    assert_allclose([d.evidence for d in third], [d.evidence for d in every[::3]], atol=1e-9)


def test_channels_and_units_are_converted(csp_model, testing):
    signal = testing.read(0, 800)
    live = LiveDecoder(csp_model, ch_names=["EOG", *testing.ch_names[::-1]], unit="uV")
    decisions = live.push(np.vstack([np.full(800, np.nan), signal[::-1] * 1e6]))
    assert_same_decisions(decisions, LiveDecoder(csp_model).push(signal))
    with pytest.raises(InputError, match=r"shape \(9 channels, samples\)"):
        live.push(signal.T)


@pytest.fixture(scope="module")
def clean_events(csp_model, testing):
    events = get_events(LiveDecoder(csp_model).push(testing.read(0, 45 * SFREQ)))
    assert len(events) >= 5
    return events


@pytest.mark.parametrize("change", ["gain", "rate", "missing channel", "loose channel"])
def test_other_hardware_gives_the_same_commands(change, csp_model, testing, clean_events):
    signal, options = testing.read(0, 45 * SFREQ), {}
    if change == "gain":
        signal *= 24
    elif change == "rate":
        signal, options = resample_poly(signal, 125, 32, axis=1), {"sfreq": 500}
    elif change == "missing channel":
        signal, options = signal[:-1], {"ch_names": testing.ch_names[:-1]}
    else:
        signal[-1] += np.random.default_rng(0).normal(0, 1e-3, signal.shape[1])
    decisions = LiveDecoder(csp_model, **options).push(signal)
    assert get_events(decisions) == clean_events
    assert decisions[-1].bad_channels == (testing.ch_names[-1:] if "channel" in change else ())


@pytest.mark.parametrize("factor", [1e6, 1e3, 1e-3])
def test_another_unit_is_refused_and_never_decoded(csp_model, testing, factor):
    live = LiveDecoder(csp_model, threshold=0)
    decisions = live.push(testing.read(0, 600) * factor)
    assert {(d.command, d.probabilities, d.status) for d in decisions} == {
        ("none", None, "amplitude")
    }
    with pytest.raises(InputError, match="units differ"):
        live.push(testing.read(600, 900) * factor)


@pytest.mark.parametrize("factor", [0.5, 2])
def test_timestamps_that_contradict_the_rate_are_refused(csp_model, testing, factor):
    live, times = LiveDecoder(csp_model, threshold=0), np.arange(900) / (factor * SFREQ)
    decisions = live.push(testing.read(0, 600), times[:600])
    assert {(d.command, d.status) for d in decisions} == {("none", "rate")}
    with pytest.raises(InputError, match=f"show {factor * SFREQ:g} samples a second"):
        live.push(testing.read(600, 900), times[600:])


@pytest.mark.parametrize("factor", [0.1, 10])
def test_a_wrong_gain_gives_no_command_without_alignment(csp_model, testing, factor):
    live = LiveDecoder(csp_model, step=1, threshold=0, recentre=False)
    decisions = live.push(testing.read(0, 10 * SFREQ) * factor)
    assert {(d.command, d.status) for d in decisions} == {("none", "unusual")}


@pytest.mark.parametrize(
    ("rows", "value", "status"),
    [
        (slice(None), np.nan, "nan"),
        (slice(None), 1e300, "nan"),
        (slice(None), 0.0, "flat"),
        (slice(3), np.inf, "bad_channels"),
        (slice(3), 0.1875, "bad_channels"),
    ],
)
def test_a_fault_gives_no_command_and_decoding_resumes(csp_model, testing, rows, value, status):
    signal, options = testing.read(0, 16 * SFREQ), {"threshold": 0, "recentre": False}
    clean = LiveDecoder(csp_model, **options).push(signal)
    signal[rows, 5 * SFREQ : 8 * SFREQ] = value
    decisions = LiveDecoder(csp_model, **options).push(signal)
    faulty = select_decisions(decisions, 5.3, 9.9)
    assert {(d.command, d.probabilities, d.evidence, d.status) for d in faulty} == {
        ("none", None, None, status)
    }
    actual, expected = (select_decisions(each, 13, 16) for each in (decisions, clean))
    assert_allclose([d.probabilities for d in actual], [d.probabilities for d in expected])
    assert actual[-1].command != "none"


@pytest.mark.parametrize("channel", [0, 1])
def test_a_motor_electrode_that_dies_at_rest_gives_no_command(csp_model, rest_signal, channel):
    signal = rest_signal[:, : 30 * SFREQ].copy()
    signal[channel, 10 * SFREQ :] = signal[channel, 10 * SFREQ]
    decisions = LiveDecoder(csp_model, false_rate=0.1).push(signal)
    assert (get_events(decisions), decisions[-1].status) == ([], "repaired")


def test_a_transient_at_the_start_is_not_taken_for_another_unit(csp_model, testing):
    signal = testing.read(0, 10 * SFREQ) + 0.2
    signal[:, 0] = 0
    decisions = LiveDecoder(csp_model).push(signal)
    assert (decisions[0].status, decisions[-1].status) == ("amplitude", "ok")


def test_a_channel_that_was_flat_in_training_may_stay_flat(training, replace_signal):
    signal = training.signal
    signal[5] = 0.01
    recording = replace_signal(training, signal)
    model = train_model(recording, ["left", "right"], "csp+lda", runs=0)
    decisions = LiveDecoder(model).push(signal[:, :900])
    assert {d.status for d in decisions} == {"ok"}
    assert get_events(decisions) == [training.markers[0].name]


def test_a_window_over_the_rejection_threshold_gives_no_command(training, testing):
    model = train_model(training, ["left", "right"], "csp+lda", runs=0, reject=150)
    signal = testing.read(0, 6 * SFREQ)
    signal[:, 5 * SFREQ :] *= 10
    decisions = LiveDecoder(model, threshold=0).push(signal)
    assert (decisions[0].status, decisions[-1].status) == ("ok", "rejected")


def test_no_window_spans_a_gap_in_the_timestamps(csp_model, testing):
    signal, times = testing.read(0, 12 * SFREQ), np.arange(12 * SFREQ) / SFREQ
    signal[:, 5 * SFREQ :] += 0.01
    times[5 * SFREQ :] += 100
    times += np.random.default_rng(0).uniform(0, 0.05, len(times))
    options = {"step": 0.125, "threshold": 0, "recentre": False}
    decisions = LiveDecoder(csp_model, **options).push(signal, times)
    in_gap = select_decisions(decisions, 6, 106.95)
    assert {(d.command, d.probabilities, d.status) for d in in_gap} == {("none", None, "gap")}
    expected = LiveDecoder(csp_model, **options).push(signal[:, 5 * SFREQ :])
    actual = select_decisions(decisions, 106.95, 200)
    assert_allclose([d.probabilities for d in actual], [d.probabilities for d in expected])


def test_memory_is_level(csp_model, testing, monkeypatch):
    monkeypatch.setattr(learning, "MAX_TRIALS", 2)
    live, sizes = LiveDecoder(csp_model, step=2, recentre=False, learn=True), []
    signal = testing.read(0, 16 * SFREQ)
    for lap in range(10):
        if lap == 3:
            tracemalloc.start()
        live.mark("left", 16 * lap + 3)
        live.push(signal)
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert live.n_learned == 10
    assert max(sizes[-2:]) - max(sizes[5:8]) < 30_000


@pytest.mark.parametrize(
    "setting",
    [{"step": 0}, {"threshold": 70}, {"dwell": np.nan}, {"false_rate": 0}, {"mode": "cursor"}],
)
def test_an_invalid_setting_is_refused_by_name(csp_model, setting):
    with pytest.raises(InputError, match=f"`{next(iter(setting))}` must be"):
        LiveDecoder(csp_model, **setting)
