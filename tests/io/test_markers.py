import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcibroad.data.markers import match_markers, parse_events, suggest_events
from bcibroad.data.recording import Marker
from bcibroad.io.triggers import find_markers
from bcibroad.utils.errors import InputError


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("2", "2.000000"),
        ("2.0", "2"),
        ("t1", "T1"),
        ("left hand", "Left  Hand"),
        ("S1", "Stimulus/S  1"),
        ("1", "Stimulus/S  1"),
        ("left", "left/run1"),
        ("é", "e\u0301"),
    ],
)
def test_a_marker_matches_its_other_spellings(typed, stored):
    assert match_markers([stored, "T10", "21", "S 11"], [typed]) == {typed: [stored]}


def test_markers_that_differ_only_in_case_can_be_two_classes():
    assert match_markers(["a", "A"], ["a", "A"]) == {"a": ["a"], "A": ["A"]}


def test_a_whole_name_is_preferred_to_a_part():
    assert match_markers(["left", "end/left"], ["left"]) == {"left": ["left"]}


def test_events_may_be_a_list_or_a_mapping():
    assert (
        parse_events(["1=left", 2])
        == parse_events({1.0: "left", "2": 2})
        == {"1": "left", "2": "2"}
    )


@pytest.mark.parametrize("events", [["T1="], ["=left"], ["T1=left", "T1=right"]])
def test_contradictory_or_incomplete_events_are_refused(events):
    with pytest.raises(InputError, match="`events"):
        parse_events(events)


def find_cues(codes, lengths, *, is_trigger=True):
    """Return the sample and the name of each marker in runs of ``codes`` at 100 Hz."""
    values = np.repeat(np.array(codes, dtype=float), lengths)
    markers, _ = find_markers(values, 100, "STI", is_trigger=is_trigger)
    return sorted((round(100 * marker.onset), marker.name) for marker in markers)


def test_zero_and_nan_separate_pulses():
    cues = find_cues([1, 0, 2, 1, np.nan, 0], [1, 9, 2, 1, 10, 77], is_trigger=False)
    assert cues == [(0, "1"), (10, "2"), (12, "1")]


def test_zero_is_a_state_among_held_states_but_never_on_a_trigger():
    assert find_cues([0, 1, 0], 200, is_trigger=False) == [(0, "0"), (200, "1"), (400, "0")]
    assert find_cues([0, 1, 0], 200) == [(200, "1")]


@pytest.mark.parametrize(
    ("codes", "lengths"),
    [([7, 1], [10, 1]), ([1, 7], [1, 10]), ([1, 3, 7, 6, 4], [1, 1, 10, 1, 1]), ([7, 1], [1, 1])],
)
def test_a_triggers_edges_are_not_cues(codes, lengths):
    assert find_cues([0, *codes, 0], [100, *lengths, 100]) == [(100, "7")]


@pytest.mark.parametrize("first", [1, 3, 8])
def test_codes_that_follow_each_other_without_a_pause_are_all_cues(first):
    codes = [0, first, 2, 0, first, 6, 0]
    assert [name for _, name in find_cues(codes, 50)] == [str(code) for code in codes if code]


@pytest.mark.parametrize("button", [4, 128, 256])
def test_a_button_in_the_same_word_neither_renames_nor_repeats_a_cue(button):
    codes = [0, 1, 1 | button, 1, 0, button, 2 | button, 2, 0]
    expected = [(50, "1"), (100, str(button)), (250, str(button)), (300, "2")]
    assert find_cues(codes, 50) == expected


def test_a_button_on_a_low_bit_does_not_repeat_a_cue():
    assert find_cues([0, 4, 5, 4, 5, 4, 0], 50) == [(50, "4"), (100, "5"), (200, "5")]


def test_cues_that_include_the_bit_of_a_held_code_keep_their_names():
    names = [name for _, name in find_cues([0, 1, 3, 1, 5, 1, 0], 50)]
    assert names == ["1", "3", "5"]


@given(st.lists(st.tuples(st.integers(1, 2**16), st.integers(1, 300)), min_size=1, max_size=30))
def test_separate_pulses_keep_their_codes_and_onsets(pulses):
    codes = [value for code, _ in pulses for value in (0, code)]
    lengths = [value for _, length in pulses for value in (20, length)]
    onsets = np.cumsum(lengths)[::2].tolist()
    assert find_cues(codes, lengths) == list(zip(onsets, map(str, codes[1::2]), strict=True))


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"T0": 15, "T1": 8, "T2": 7}, ["T1", "T2"]),
        ({"768": 120, "769": 60, "770": 60, "1023": 9}, ["769=left", "770=right"]),
        ({"768": 120, "781": 120, "783": 120}, []),
        ({"left hand": 20, "feet": 19, "beep": 39, "begin": 1}, ["feet", "left hand"]),
    ],
)
def test_the_suggested_events_are_the_cues(counts, expected):
    markers = [Marker(0, name) for name, count in counts.items() for _ in range(count)]
    assert suggest_events(markers) == expected
