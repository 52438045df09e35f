import numpy as np
import pytest
from numpy.testing import assert_allclose

from bcibroad.io.loading import load_trials, read_recording
from bcibroad.utils.errors import InputError
from tests.io.writers import count_names, encode_xdf, get_cues

CHANNELS = "".join(
    f"<channel><label>{label}</label><unit>millivolts</unit><type>{kind}</type></channel>"
    for label, kind in [("C3", "EEG"), ("C4", "EEG"), ("X1", "EOG")]
)
EEG = {
    "name": "amp",
    "type": "EEG",
    "nominal_srate": 100,
    "desc": f"<channels>{CHANNELS}</channels>",
}
CUES = {"name": "cues", "type": "Markers", "nominal_srate": 0}
SAMPLES = np.random.default_rng(0).normal(size=(2000, 3))


def test_markers_are_placed_on_their_samples_though_the_amplifier_runs_fast(tmp_path):
    times = 500 + np.arange(2000) / 103
    mouse = {"name": "mouse", "type": "Position", "nominal_srate": 500}, times, np.ones((2000, 9))
    cues = CUES, times[[100, 1500]], [["2.000"], ["1"]]
    (tmp_path / "a.xdf").write_bytes(encode_xdf(mouse, (EEG, times, SAMPLES), cues))
    trials = load_trials(tmp_path / "a.xdf", [1, 2], band=None, window=(0, 1))
    assert (trials.ch_names, trials.y.tolist()) == (("C3", "C4"), ["2", "1"])
    assert_allclose(trials.X[1], SAMPLES[1500:1600, :2].T * 1e-3)


def test_no_trial_is_cut_across_or_from_within_a_dropout(tmp_path):
    times = np.arange(2000) / 100 + 30 * (np.arange(2000) >= 1000)
    cues = CUES, [-20, 1, 9, 11, 38, 42], [[1.0]] * 6
    (tmp_path / "a.xdf").write_bytes(encode_xdf((EEG, times, SAMPLES), cues))
    trials = load_trials(tmp_path / "a.xdf", [1])
    assert trials.onset.tolist() == [1, 12]
    assert trials.left_out == {"runs off the recording": 3, "spans a gap in the recording": 1}


def test_a_truncated_file_and_one_without_eeg_are_refused(tmp_path):
    (tmp_path / "a.xdf").write_bytes(encode_xdf((EEG, np.arange(2000) / 100, SAMPLES))[:-9])
    with pytest.raises(InputError, match="truncated"):
        read_recording(tmp_path / "a.xdf")
    (tmp_path / "a.xdf").write_bytes(encode_xdf((CUES, [1], [["a"]])))
    with pytest.raises(InputError, match="no EEG stream, only cues"):
        read_recording(tmp_path / "a.xdf")


def test_labrecorders_file_with_an_empty_marker_stream_gives_its_classes(shared_data):
    trials = load_trials(shared_data / "files/openbci_16ch.xdf", ["1", "2", "3"])
    assert np.unique(trials.y, return_counts=True)[1].tolist() == [20, 20, 20]
    assert trials.X.shape[1:] == (16, 250)


def test_a_clock_reset_is_a_discontinuity(shared_data):
    assert len(read_recording(shared_data / "files/clock_resets.xdf").discontinuities) == 1


def test_a_short_dropout_moves_no_marker_and_a_stall_is_no_gap(tmp_path):
    times = np.arange(2000) / 100 + 0.9 * (np.arange(2000) >= 1000)
    cues = CUES | {"nominal_srate": 100}, times[[100, 150, 550, 900, 1100]], [["1"]] * 5
    times[500:600] = times[600]  # a second's samples arrive late, all at once
    (tmp_path / "a.xdf").write_bytes(encode_xdf((EEG, times, SAMPLES), cues))
    recording = read_recording(tmp_path / "a.xdf")
    assert recording.discontinuities == (1000,)
    assert [marker.onset for marker in recording.markers] == [1, 1.5, 5.5, 9, 11]


@pytest.fixture
def write_xdf(tmp_path):
    def write_file(*streams, name="a.xdf", tail=b""):
        (tmp_path / name).write_bytes(encode_xdf(*streams) + tail)
        return tmp_path / name

    return write_file


TIMES = np.arange(2000) / 100


def test_a_rate_that_the_timestamps_contradict_is_refused_until_it_is_given(write_xdf):
    path = write_xdf((EEG, 2 * TIMES, SAMPLES), (CUES, [10], [["a"]]))
    with pytest.raises(InputError, match="declares 100 Hz, but its timestamps advance at 50 Hz"):
        read_recording(path)
    recording = read_recording(path, sfreq=50)
    assert (recording.sfreq, get_cues(recording)) == (50, [(10, "a")])


def test_two_eeg_streams_are_refused_until_one_is_named(write_xdf):
    path = write_xdf((EEG, TIMES, SAMPLES), (EEG | {"name": "other"}, TIMES[:500], SAMPLES[:500]))
    with pytest.raises(InputError, match=r"amp and other.*`stream="):
        read_recording(path)
    assert read_recording(path, stream="other").n_samples == 500


@pytest.mark.parametrize("declared_length", [13, 200])
def test_a_damaged_footer_loses_nothing(write_xdf, declared_length):
    footer = bytes([1, declared_length, 6, 0, 0, 0, 0, 0]) + b"<info><"
    recording = read_recording(write_xdf((EEG, TIMES, SAMPLES), (CUES, [1], [["a"]]), tail=footer))
    assert (recording.n_samples, get_cues(recording)) == (2000, [(1, "a")])


def test_a_numeric_marker_stream_may_declare_a_rate(write_xdf):
    sparse = CUES | {"nominal_srate": 10000}, [1, 5, 9], [[1], [1], [2]]
    codes = np.select([TIMES // 0.5 == 2, TIMES // 0.5 == 10, TIMES // 0.5 == 18], [1, 1, 2])
    dense = CUES | {"nominal_srate": 100}, TIMES, codes[:, None]
    for cues in (sparse, dense):
        recording = read_recording(write_xdf((EEG, TIMES, SAMPLES), cues))
        assert get_cues(recording) == [(1, "1"), (5, "1"), (9, "2")]


def test_streams_on_different_clocks_are_named(write_xdf):
    with pytest.raises(InputError, match="clocks of the streams amp and cues differ"):
        read_recording(write_xdf((EEG, TIMES + 1.7e9, SAMPLES), (CUES, [1], [["a"]])))


def test_a_second_stream_with_the_same_name_changes_no_trial(write_xdf):
    streams = (EEG, TIMES, SAMPLES), (CUES, [1, 5], [["left"], ["right"]])
    feedback = CUES | {"name": "game"}, [8], [["left"]]
    files = [write_xdf(*streams), write_xdf(*streams, feedback, name="b.xdf")]
    trials = load_trials(files, ["left", "right"])
    assert trials.onset.tolist() == [1, 5, 1, 5]
    assert any("left have several sources" in note for note in trials.notes)
    assert count_names(read_recording(files[1], marker_column="game")) == {"left": 1}
