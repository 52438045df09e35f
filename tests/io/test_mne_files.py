import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import loadmat, savemat

from bcibroad.data.demo import simulate_trials, write_simulation
from bcibroad.io.loading import load_trials, read_recording
from bcibroad.utils.errors import InputError
from tests.io.writers import encode_nedf, get_cues


@pytest.mark.parametrize("suffix", ["fif", "edf", "bdf", "vhdr", "set", "csv"])
def test_every_format_gives_the_same_trials_and_stays_labeled_as_simulated(
    tmp_path, suffix, capsys
):
    expected = simulate_trials(6, 4)
    trials = load_trials(write_simulation(tmp_path / f"run.{suffix}", 6, 4), ["left", "right"])
    assert_allclose(trials.X, expected.X, atol=1e-8)
    assert (trials.y.tolist(), trials.ch_names) == (expected.y.tolist(), expected.ch_names)
    assert trials.simulated
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("fraction", [0.001, 0.5, 0.7])
@pytest.mark.parametrize("name", ["a.edf", "a.bdf", "a_raw.fif", "a.vhdr", "a.set"])
def test_a_truncated_file_is_refused(make_raw, save, name, fraction):
    path = save(make_raw(), name)
    signal = path.with_suffix(".eeg") if name.endswith("vhdr") else path
    signal.write_bytes(signal.read_bytes()[: int(fraction * signal.stat().st_size)])
    with pytest.raises(InputError, match="truncated"):
        load_trials(path, ["a", "b"])


@pytest.mark.parametrize("name", ["a_raw.fif", "a.edf"])
def test_sfreq_replaces_the_declared_rate_and_markers_keep_their_samples(make_raw, save, name):
    recording = read_recording(save(make_raw(), name), sfreq=200)
    assert (recording.sfreq, get_cues(recording)[:2]) == (200, [(1, "a"), (3.5, "b")])
    assert "replaces the declared rate of 100 Hz" in recording.notes[0]


def test_a_readers_own_failure_does_not_blame_the_file(make_raw, save, monkeypatch):
    path = save(make_raw())
    monkeypatch.setattr("mne.io.read_raw_fif", lambda *args, **kwargs: {}["a bug"])
    with pytest.raises(InputError, match="a bug") as caught:
        read_recording(path)
    assert "damaged" not in str(caught.value)
    assert "truncated" not in str(caught.value)


def test_a_brainvision_header_without_its_signal_names_the_missing_file(make_raw, save):
    path = save(make_raw(), "a.vhdr")
    path.with_suffix(".eeg").unlink()
    with pytest.raises(InputError, match=r"a\.eeg"):
        read_recording(path)


def test_real_eeglab_epochs_have_the_event_at_latency_zero_and_no_times(shared_data):
    trials = load_trials(shared_data / "files/test_epochs_onefile.set", band=None, window=None)
    assert trials.y.tolist() == ["S255", "S 8", "S255", "S 9"]
    assert np.isnan(trials.onset).all()


def make_epochs(raw, event_id):
    events = np.column_stack([np.arange(4) * 500 + 200, [0] * 4, [1, 2, 1, 2]])
    return mne.Epochs(raw, events, event_id, -1, 3, None, proj=False, preload=True, verbose="error")


def test_eeglab_epochs_are_labeled_by_their_cue_and_not_by_later_events(make_raw, save):
    path = save(make_epochs(make_raw(), {"left": 1, "right": 2}), "a.set")
    variables = {k: v for k, v in loadmat(path, simplify_cells=True).items() if k[0] != "_"}
    names = [("left", "right"), ("right", "response")] * 2
    epochs = [(np.array(pair, dtype=object), np.array([0, 2500], dtype=object)) for pair in names]
    variables["epoch"] = np.array(epochs, [("eventtype", "O"), ("eventlatency", "O")])
    events = [(name, 100 * index + 1) for index, name in enumerate(np.ravel(names))]
    variables["event"] = np.array(events, [("type", "O"), ("latency", "O")])
    variables["chanlocs"] = np.array([("C3",), ("Cz",), ("C4",)], [("labels", "O")])
    savemat(path, variables)
    assert load_trials(path, ["left", "right"]).y.tolist() == ["left", "right"] * 2


def test_the_events_of_epochs_match_by_tags_as_in_mne(make_raw, save):
    epochs = make_epochs(make_raw(), {"left": 1, "left/feedback": 2})
    path = save(epochs, "a-epo.fif")
    assert len(load_trials(path, ["left"])) == len(epochs["left"]) == 4
    assert load_trials(path, ["left=a", "left/feedback=b"]).y.tolist() == ["a", "b"] * 2


def test_projectors_are_applied(make_raw, save):
    raw = make_raw().set_eeg_reference(projection=True, verbose="error")
    epochs_path = save(make_epochs(raw, {"a": 1, "b": 2}), "a-epo.fif")
    for source in (raw, save(raw), epochs_path):
        assert_allclose(load_trials(source, ["a"]).X.sum(axis=1), 0, atol=1e-11)
    assert not raw.proj


def test_a_channels_table_beside_epochs_is_honored(make_raw, save, tmp_path):
    path = save(make_epochs(make_raw(), {"a": 1, "b": 2}), "run-epo.fif")
    rows = "name\ttype\tstatus\nC3\tEEG\tgood\nCz\tEEG\tbad\nC4\tVEOG\tgood\n"
    (tmp_path / "run_channels.tsv").write_text(rows)
    assert read_recording(path).left_out_channels == {"Cz": "marked bad", "C4": "EOG"}


def test_a_bids_run_of_one_class_has_the_same_markers_as_the_others(make_raw, save, tmp_path):
    for run, values in [("a", "12"), ("b", "11")]:
        rows = "".join(f"{5 * n + 2}\t0\tcue\t{value}\n" for n, value in enumerate(values))
        (tmp_path / f"{run}_events.tsv").write_text("onset\tduration\ttrial_type\tvalue\n" + rows)
    files = [save(make_raw(), f"{run}.edf") for run in "ab"]
    trials = load_trials(files, ["cue/1=left", "cue/2=right"])
    assert trials.y.tolist() == ["left", "right", "left", "left"]


def test_nedf_gives_its_eeg_and_triggers(tmp_path):
    counts = np.random.default_rng(0).integers(-500, 500, (2, 3003))
    (path := tmp_path / "a.nedf").write_bytes(encode_nedf(counts, {500: 1, 1500: 2}))
    recording = read_recording(path)
    assert get_cues(recording) == [(1, "1"), (3, "2")]
    assert_allclose(recording.read(7, 3003), counts[:, 7:] * 2.4 / 6 / (2**23 - 1))


def test_non_latin_markers_survive_a_fif_file(tmp_path):
    signal = np.random.default_rng(0).normal(0, 1e-5, (2, 500))
    raw = mne.io.RawArray(signal, mne.create_info(["C3", "C4"], 100, "eeg"), verbose="error")
    raw.set_annotations(mne.Annotations([1, 2], 0, ["右", "left & right"]))
    raw.save(path := tmp_path / "run_raw.fif", verbose="error")
    recording = read_recording(path)
    assert [marker.name for marker in recording.markers] == ["右", "left & right"]
