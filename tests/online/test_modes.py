"""Self-paced commands, cued answers, the control signal, and learning."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bcibroad import (
    InputError,
    LiveDecoder,
    Preprocessing,
    predict_sliding,
    simulate_recording,
    train_model,
)
from bcibroad.models.detector import calibrate_detector

SFREQ, CLASSES = 128, ["left", "right"]


def count_events(decisions):
    return sum(decision.event is not None for decision in decisions)


def get_cues(recording):
    return [marker for marker in recording.markers if marker.name in CLASSES]


def test_most_attempts_give_their_command_within_two_seconds(csp_model, testing):
    replay = predict_sliding(csp_model, testing)
    assert len(replay.hits) >= 9
    assert replay.hits["delay"].median() < 2
    assert replay.false_activations <= 1


def test_an_event_marks_each_start_of_a_command_at_the_threshold(csp_model, testing):
    decisions = LiveDecoder(csp_model).push(testing.read(0, 40 * SFREQ))
    previous = ["none", *(decision.command for decision in decisions)]
    for decision, last in zip(decisions, previous, strict=False):
        starts = decision.command not in ("none", last)
        assert decision.event == (decision.command if starts else None)
        if starts:
            assert decision.evidence[CLASSES.index(decision.event)] >= 1
    assert count_events(decisions) >= 4


def test_false_activations_in_long_rest_follow_the_false_rate(csp_model, rest_signal):
    live = LiveDecoder(csp_model, false_rate=0.1)
    assert count_events(live.push(rest_signal[:, : 90 * SFREQ])) <= 1
    live.false_rate = 4
    assert count_events(live.push(rest_signal[:, 90 * SFREQ :])) >= 4


def test_sustained_use_does_not_raise_the_threshold(csp_model, simulate_session):
    session = simulate_session(12, 2)
    # A minute in which the subject imagines for four seconds of every five, played three times.
    starts = [round(cue.onset * SFREQ) for cue in get_cues(session)]
    signal = np.hstack([session.read(start, start + 5 * SFREQ) for start in starts])
    live = LiveDecoder(csp_model)
    first, _, last = ([d.evidence.max() for d in live.push(signal)[-500:]] for _ in range(3))
    assert np.quantile(last, 0.75) > max(1, 0.9 * np.quantile(first, 0.75))


def test_a_lasting_change_of_the_signal_does_not_hold_a_command(csp_model, rest_signal):
    signal = rest_signal.copy()
    signal[:, 20 * SFREQ :] *= 0.5
    commands = [d.command for d in LiveDecoder(csp_model, step=1).push(signal)]
    assert commands[-40:].count("none") >= 20


def test_threshold_and_dwell_tighten_a_calibrated_detector(csp_model, testing):
    def count_command_steps(**options):
        decisions = LiveDecoder(csp_model, **options).push(testing.read(0, 30 * SFREQ))
        return sum(decision.command != "none" for decision in decisions)

    default = count_command_steps()
    assert count_command_steps(threshold=0.7) == default
    assert count_command_steps(threshold=0.95) < default < count_command_steps(threshold=0.3)
    assert count_command_steps(dwell=1) < default


@pytest.mark.parametrize(("dwell", "n_steps"), [(0, 1), (0.5, 6)])
@pytest.mark.parametrize("has_gates", [True, False])
def test_a_version_1_command_needs_its_class_and_gate_for_the_whole_dwell(
    gated_model, has_gates, dwell, n_steps
):
    model = gated_model if has_gates else replace(gated_model, detector=None)
    signal = simulate_recording(6, 4, effect=3, sfreq=80, session=1).signal
    filtered = Preprocessing(sfreq=80).make_processor()(signal)
    X = np.lib.stride_tricks.sliding_window_view(filtered, 80, axis=1)[:, ::8].swapaxes(0, 1)
    is_sure = model.predict_proba(X) >= 0.6
    for index, gate in enumerate(model.detector.gates.values() if has_gates else ()):
        rest, imagery = gate.predict_proba(X).T
        is_sure[:, index] &= imagery / (imagery + 2 * rest) >= 0.6
    padded = np.pad(is_sure, [(n_steps - 1, 0), (0, 0)])
    is_held = np.lib.stride_tricks.sliding_window_view(padded, n_steps, axis=0).all(axis=2)
    expected = np.select(is_held.T, CLASSES, "none").tolist()
    decisions = LiveDecoder(model, threshold=0.6, dwell=dwell).push(signal)
    assert [decision.command for decision in decisions] == expected
    assert len(set(expected)) > 1


def test_a_false_rate_needs_a_calibrated_model(gated_model):
    assert LiveDecoder(gated_model).false_rate is None
    with pytest.raises(InputError, match="`false_rate` needs a model that was calibrated"):
        LiveDecoder(gated_model, false_rate=2)


def test_rest_as_a_class_gives_no_command(training, testing):
    events = ["left", "right", "rest=calm"]
    model = train_model(training, events, "csp+lda", rest="calm", runs=0)
    for each in (model, replace(model, detector=None)):
        decisions = LiveDecoder(each, threshold=0.5).push(testing.read(0, 40 * SFREQ))
        assert {decision.command for decision in decisions} == {"left", "right", "none"}


@pytest.mark.parametrize("events", [["left", "rest"], ["left", "right", "feet"]])
@pytest.mark.parametrize("mode", ["self-paced", "cued"])
def test_one_command_and_three_are_detected(events, mode, simulate_session):
    training, testing = (simulate_session(n, n, n_classes=3) for n in (60, 9))
    replay = predict_sliding(train_model(training, events, "csp+lda", runs=0), testing, mode=mode)
    assert len(replay.hits) >= 0.6 * len(replay.trials) > 0


def test_a_decoder_and_unlabeled_signal_give_commands(csp_model, testing, simulate_session):
    unlabeled = replace(simulate_session(17, 3, effect=0), markers=())
    detector = calibrate_detector(csp_model, [unlabeled])
    assert (detector.uses_decoder, detector.forecast()) == (True, None)
    replay = predict_sliding(replace(csp_model, detector=detector), testing, false_rate=2)
    assert len(replay.hits) >= 6
    assert replay.false_activations <= 2


@pytest.mark.parametrize("name", ["csp_model", "uncalibrated_model"])
def test_the_cued_mode_answers_each_cue_once_and_early(name, testing, request):
    replay = predict_sliding(request.getfixturevalue(name), testing, mode="cued")
    assert replay.decisions["event"].count() == len(replay.trials) == 12
    assert len(replay.hits) >= 11
    assert replay.trials["delay"].median() < 2.3
    assert replay.false_activations == 0


def test_the_cued_mode_answers_in_time_when_it_is_never_sure(csp_model, rest_signal):
    detector = replace(csp_model.detector, cued_gain=1e-6)
    live = LiveDecoder(replace(csp_model, detector=detector), mode="cued")
    live.cue(3.0, duration=2.0)
    live.cue(5.0, duration=4.0)
    live.cue(7.0, duration=0.3)
    times = [d.time for d in live.push(rest_signal[:, : 10 * SFREQ]) if d.event]
    assert_allclose(times, [4.95, 6.95, 7.25], atol=0.06)


def test_a_long_step_loses_no_answer(csp_model, rest_signal):
    live = LiveDecoder(csp_model, mode="cued", step=2)
    live.cue(4.2, duration=0.5)
    assert [d.time for d in live.push(rest_signal[:, : 10 * SFREQ]) if d.event] == [6]


def test_the_cued_mode_gives_no_answer_during_a_fault(csp_model, testing):
    live, signal = LiveDecoder(csp_model, mode="cued"), testing.read(0, 12 * SFREQ)
    signal[:, 3 * SFREQ : 7 * SFREQ] = np.nan
    live.cue(3.0)
    assert count_events(live.push(signal)) == 0


def test_the_continuous_mode_steers_smoothly_and_gives_no_command(csp_model, testing):
    table = predict_sliding(csp_model, testing, mode="continuous").decisions
    velocity = table["control_right"] - table["control_left"]
    by_label = velocity.groupby(table["label"].fillna("rest")).mean()
    assert by_label["left"] < -0.5
    assert by_label["right"] > 0.5
    assert abs(by_label["rest"]) < 0.15
    assert velocity.diff().abs().max() < 0.35
    assert set(table["command"]) == {"none"}


def test_learning_from_markers_corrects_a_wrong_model(training, simulate_session):
    few = replace(training, markers=training.markers[:24])
    swapped = train_model(few, ["left=right", "right=left"], "csp+lpbls", runs=0)
    testing, events = simulate_session(44, 1), ["left=left", "right=right"]
    replay = predict_sliding(swapped, testing, events, step=1, mode="cued", learn=True)
    is_hit, windows = replay.trials["command"] == replay.trials["label"], replay.decisions
    is_right = (windows["predicted"] == windows["label"])[windows["label"].notna()]
    assert max(is_hit[:4].mean(), is_right[:20].mean()) <= 0.5
    assert min(is_hit[-10:].mean(), is_right[-40:].mean()) > 0.7


def test_a_label_never_affects_its_own_trial(csp_model, testing):
    live, signal = LiveDecoder(csp_model, learn=True), testing.read(0, 12 * SFREQ)
    live.mark("left", 3.0)
    for actual, expected in zip(
        live.push(signal), LiveDecoder(csp_model).push(signal), strict=True
    ):
        for field in ("probabilities", "control"):
            is_same = np.array_equal(getattr(actual, field), getattr(expected, field))
            assert is_same == (actual.time < 9)
    assert live.n_learned == 1


def test_a_trial_with_a_fault_is_not_learned(csp_model, testing):
    live, signal = LiveDecoder(csp_model, learn=True), testing.read(0, 12 * SFREQ)
    signal[:, 4 * SFREQ] = np.nan
    live.mark("left", 3.0)
    live.push(signal)
    assert live.model is csp_model
