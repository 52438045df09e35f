import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

from bcibroad.cli import main
from bcibroad.io.loading import load_trials, read_recording
from bcibroad.utils.errors import InputError
from tests.io.writers import encode_gdf, get_cues

COUNTS = np.random.default_rng(0).normal(0, 90, (3, 12000)).round()
LABELS = ["EEG:C3", "EEG:C4", "EOG:ch01"]
CLASSES = [1, 2, 2, 1, 2, 1, 1, 2, 1, 2, 2, 1, 1, 2, 1, 2, 2, 1, 2, 1]
EVENTS = ["769=left", "770=right"]


@pytest.fixture
def write_gdf(tmp_path):
    def write_file(events, name="a.gdf", counts=COUNTS, **options):
        (tmp_path / name).write_bytes(encode_gdf(counts, LABELS, events, **options))
        return tmp_path / name

    return write_file


def make_events(codes):
    return [e for n, code in enumerate(codes) for e in [(6 * n, 768, 5), (6 * n + 1, code, 1)]]


@pytest.mark.parametrize("version", [1.25, 1.99, 2.11, 2.22])
@pytest.mark.parametrize("event_sfreq", [None, 1000])
def test_every_version_gives_its_signal_and_events(write_gdf, version, event_sfreq):
    path = write_gdf([(1.5, 769, 1), (7, 770, 1)], version=version, event_sfreq=event_sfreq)
    recording = read_recording(path)
    assert_allclose(recording.read(150, 1234), COUNTS[:2, 150:1234] * 1e-7, atol=1e-15)
    assert (recording.sfreq, get_cues(recording)) == (100, [(1.5, "769"), (7, "770")])


def test_the_test_encoder_agrees_with_mne(write_gdf):
    raw = mne.io.read_raw_gdf(write_gdf([(1.5, 769, 1)]), verbose="error")
    assert_allclose(raw.get_data(), COUNTS * 1e-7, atol=1e-15)
    assert raw.annotations.onset.tolist() == [1.5]


def test_a_real_file_gives_the_signal_and_events_that_mne_reads(shared_data):
    path = shared_data / "files/B0104E.gdf"
    raw, recording = mne.io.read_raw_gdf(path, verbose="error"), read_recording(path)
    assert_allclose(recording.read(9999, 20000), raw.get_data([0, 1, 2], 9999, 20000), atol=1e-15)
    expected = raw.annotations.onset[raw.annotations.description == "783"]
    assert_allclose([onset for onset, name in get_cues(recording) if name == "783"], expected)


@pytest.mark.parametrize("unit", [b"\xb5V", "µV".encode(), b"", b"V"])
def test_microvolts_are_recognized_in_any_spelling_or_by_their_amplitude(write_gdf, unit):
    assert_allclose(
        read_recording(write_gdf(None, unit=unit)).signal, COUNTS[:2] * 1e-7, atol=1e-15
    )


@pytest.mark.parametrize("size", [100, 600, 30_000, -5])
def test_a_truncated_file_is_refused(write_gdf, size):
    path = write_gdf([(1, 769, 1)])
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(InputError, match="truncated"):
        read_recording(path)


@pytest.mark.parametrize("duration", [0, 5])
def test_rejected_trials_are_counted_and_left_out_on_request(write_gdf, duration):
    path = write_gdf([*make_events([769, 770] * 2), (6, 1023, duration)])
    trials = load_trials(path, EVENTS)
    assert len(trials) == 4
    assert "1 trials are marked as rejected" in trials.notes[0]
    trials = load_trials(path, EVENTS, drop_rejected=True)
    assert (trials.onset.tolist(), sum(trials.left_out.values())) == ([1, 13, 19], 1)


@pytest.mark.parametrize("name", ["B0104E.mat", "answers.mat", "answers.txt", "answers.npy"])
@pytest.mark.parametrize("events", [EVENTS, ["1=left", "2=right"]])
def test_a_label_file_gives_unknown_cues_their_classes(write_gdf, tmp_path, name, events):
    training = write_gdf(make_events([770, 769]), "B0101T.gdf")
    test, labels = write_gdf(make_events([783] * 3), "B0104E.gdf"), tmp_path / name
    if name.endswith(".mat"):
        savemat(labels, {"classlabel": [[1], [1], [2]]})
    elif name.endswith(".npy"):
        np.save(labels, [1, 1, 2])
    else:
        labels.write_text("Label\n1\n1\n2\n")
    trials = load_trials([training, test], events, labels=labels)
    assert trials.y.tolist() == ["right", "left", "left", "left", "right"]


def test_missing_or_mismatched_label_files_are_refused(write_gdf, tmp_path):
    path = write_gdf(make_events([783] * 3), "B0104E.gdf")
    savemat(tmp_path / "B0204E.mat", {"classlabel": [1, 1, 2]})
    savemat(tmp_path / "B0104E.mat", {"classlabel": [1, 2]})
    for labels in (None, tmp_path / "B0204E.mat"):
        with pytest.raises(InputError, match="label file in `labels`"):
            load_trials(path, EVENTS, labels=labels)
    with pytest.raises(InputError, match=r"2 labels, but B0104E\.gdf has 3 cues"):
        load_trials(path, EVENTS, labels=tmp_path / "B0104E.mat")


def test_evaluate_runs_the_competitions_protocol_on_gdf_and_label_files(write_gdf, tmp_path):
    gains = np.ones((3, 20, 600))
    gains[np.subtract(CLASSES, 1), np.arange(20)] = 3
    counts = COUNTS * gains.reshape(3, -1)
    training = write_gdf(make_events(np.add(CLASSES, 768)), "B0101T.gdf", counts)
    counts = COUNTS[:, ::-1] * gains.reshape(3, -1)
    test = write_gdf(make_events([783] * 20), "B0104E.gdf", counts)
    savemat(labels := tmp_path / "B0104E.mat", {"classlabel": CLASSES})
    arguments = ["--train", training, "--test", test, "--labels", labels, "--events", *EVENTS]
    arguments += ["--decoders", "csp+lda", "--runs", 1, "--out", tmp_path / "out"]
    assert main(["evaluate", *map(str, arguments)]) == 0
    results = np.genfromtxt(tmp_path / "out/results.csv", delimiter=",", names=True)
    assert results["accuracy"] == 1
