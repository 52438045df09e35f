"""The parts of a session that need no server: cues, the game, electrodes and options."""

from collections import Counter
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcibroad import InputError, read_recording, simulate_recording
from bcibroad.session.cues import CuedRun
from bcibroad.session.electrodes import classify_electrodes, describe_electrodes
from bcibroad.session.game import StarGame, assign_directions
from bcibroad.session.options import resolve_classes

CLASSES = ["left_hand", "right_hand", "feet", "tongue"]


def present_run(run, pause_times=()):
    """Return the onset and label of each completed trial, and the number of pauses."""
    trials, pause_count = [], 0
    for now in count(0, 0.25):
        phase, label, onset = run.phase, run.label, run.phase_start
        if run.advance(now) and phase == "imagery":
            trials.append((onset, label))
        if run.phase == "finished":
            return trials, pause_count
        if run.phase == "cue":
            run.confirm_cue(now)
        if now in pause_times:
            run.pause(now)
        if run.phase == "paused":
            pause_count += 1
            run.resume(now)


@given(st.integers(2, 4), st.integers(1, 12), st.sets(st.integers(0, 200), max_size=5))
def test_a_run_is_balanced_whenever_it_is_interrupted(class_count, repeats, pause_times):
    run = CuedRun(CLASSES[:class_count], repeats, 0, np.random.default_rng(repeats))
    trials, _ = present_run(run, pause_times)
    assert Counter(label for _, label in trials) == dict.fromkeys(CLASSES[:class_count], repeats)


def test_trials_follow_the_graz_timing_in_random_order_with_a_pause_after_twenty():
    trials, pause_count = present_run(CuedRun(CLASSES[:2], 20, 0, np.random.default_rng(0)))
    onsets, labels = map(np.array, zip(*trials, strict=True))
    intervals = np.delete(np.diff(onsets), 19)
    assert pause_count == 1
    assert 8.5 <= intervals.min() < intervals.max() <= 9.75
    assert 12 < np.sum(labels[1:] != labels[:-1]) < 30


def test_directions_follow_the_names_and_never_repeat():
    assert assign_directions(["Feet", "sing", "right hand", "right foot"]) == {
        "Feet": "down",
        "sing": "left",
        "right hand": "right",
        "right foot": "up",
    }


@pytest.mark.parametrize("classes", [CLASSES[:2], CLASSES[1:3], CLASSES])
def test_the_star_is_always_within_two_equal_commands(classes):
    directions = assign_directions(classes)
    game = StarGame(directions, np.random.default_rng(0))
    for score in range(40):
        state = game.to_dict()
        assert state["score"] == score
        axis = int(state["player"][0] == state["star"][0])
        offset = (state["star"][axis] - state["player"][axis]) % state["shape"][axis]
        direction = [["left", "right"], ["up", "down"]][axis][offset <= 2]
        (command,) = (name for name in classes if directions[name] == direction)
        for _ in range(min(offset, state["shape"][axis] - offset)):
            game.apply_command(command)
    assert game.move_count <= 80


@pytest.mark.parametrize("mains_frequency", [50, 60])
def test_flat_railed_noisy_and_humming_electrodes_are_named(mains_frequency):
    recording = simulate_recording(1, 8, sfreq=250)
    window = recording.signal[:, :500] + 0.04
    window[0], window[1, 9] = 0.187, np.nan
    window[2] += np.random.default_rng(0).normal(0, 2e-4, 500)
    window[3] += 6e-5 * np.sin(2 * np.pi * mains_frequency * np.arange(500) / 250)
    statuses = classify_electrodes(window, 250)
    assert statuses == ["flat", "flat", "noisy", "mains", *["good"] * 4]
    advice = describe_electrodes(recording.ch_names, statuses)["advice"]
    assert [item["text"].partition(":")[0] for item in advice] == ["C3 and C4", "Cz", "FC3"]


def test_the_electrodes_of_a_laboratory_recording_are_good(shared_data):
    recording = read_recording(shared_data / "bciciv_2a" / "A01T_raw.fif.gz")
    windows = np.split(recording.read(50_000, 60_000), 40, axis=1)
    statuses = [classify_electrodes(window, recording.sfreq) for window in windows]
    assert np.mean(np.array(statuses) == "good") > 0.98


def test_unnamed_electrodes_get_distinct_positions_inside_the_head():
    names = [f"Channel {number}" for number in range(1, 17)]
    electrodes = describe_electrodes(names, ["good"] * 16)["electrodes"]
    positions = {(electrode["x"], electrode["y"]) for electrode in electrodes}
    assert len(positions) == 16
    assert max(np.hypot(*position) for position in positions) < 1


@pytest.mark.parametrize(
    "classes", [["a"], ["a", "A"], ["a", "b,c"], ["a", "b\x1b"], ["a", "rest"], list("abcde")]
)
def test_invalid_classes_are_refused(classes):
    with pytest.raises(InputError, match="`classes`"):
        resolve_classes(classes, None)
