import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

from bcibroad.io.loading import load_trials, read_recording
from bcibroad.utils.errors import InputError
from tests.io.writers import count_names, get_cues

X = np.random.default_rng(0).normal(0, 10, (6, 3, 300))
Y = np.array([1, 2] * 3)


@pytest.fixture(params=["npz", "mat"])
def write_arrays(request, tmp_path):
    def write_file(**variables):
        path = tmp_path / f"trials.{request.param}"
        np.savez(path, **variables) if request.param == "npz" else savemat(path, variables)
        return path

    return write_file


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1), (1, 2, 0), (2, 1, 0)])
def test_the_axes_may_come_in_any_usual_order(write_arrays, axes):
    trials = load_trials(
        write_arrays(data=X.transpose(axes), labels=Y[:, None] * 1.0, Fs=100), band=None
    )
    assert_allclose(trials.X, X[..., 50:250] * 1e-6)
    assert trials.y.tolist() == ["1", "2"] * 3
    assert np.isnan(trials.onset).all()


def test_names_unit_and_start_time_are_read(write_arrays):
    names, y = np.array(["C3", "EOG", "FCz"]), np.array(["left", "right"] * 3)
    path = write_arrays(X=X, y=y, sfreq=100, ch_names=names, unit="mV", tmin=-0.5)
    trials = load_trials(path, band=None)
    assert (trials.ch_names, trials.y.tolist()) == (("C3", "FCz"), y.tolist())
    assert_allclose(trials.X, X[:, [0, 2], 100:] * 1e-3)


def test_trials_may_have_fewer_samples_than_channels(write_arrays):
    assert read_recording(write_arrays(X=np.ones((6, 64, 32)), y=Y, fs=128)).X.shape == (6, 64, 32)
    path = write_arrays(X=X[..., :2], y=Y, fs=100, channels=np.array(["C3", "Cz", "C4"]))
    assert read_recording(path).X.shape == (6, 3, 2)


def test_one_hot_labels_are_classes(write_arrays):
    assert (
        load_trials(write_arrays(X=X, y=np.eye(2)[Y - 1]), sfreq=100).y.tolist() == ["0", "1"] * 3
    )


def test_trials_without_labels_can_be_read_but_not_scored(write_arrays):
    assert read_recording(write_arrays(X=X), sfreq=100).X.shape == X.shape
    with pytest.raises(InputError, match="no markers"):
        load_trials(write_arrays(X=X), sfreq=100)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"X": X, "y": Y}, "`sfreq="),
        ({"X": X, "y": Y[:5], "fs": 100}, "one label per trial"),
        ({"a": X, "b": X, "fs": 100}, r"It has a \(6, 3, 300\)"),
    ],
)
def test_an_incomplete_or_ambiguous_file_says_what_it_needs(write_arrays, variables, cause):
    with pytest.raises(InputError, match=cause):
        load_trials(write_arrays(**variables))


def test_a_matlab_struct_with_cells_is_read(tmp_path):
    names = np.array(["C3", "Cz", "C4"], dtype=object)
    savemat(tmp_path / "a.mat", {"eeg": {"x": X, "y": Y, "fs": 100, "clab": names}})
    assert load_trials(tmp_path / "a.mat").ch_names == tuple(names)


def test_pickled_objects_are_never_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=Y.astype(object))
    with pytest.raises(InputError, match="could run code"):
        load_trials(tmp_path / "a.npz", sfreq=100)


def test_the_unpacked_size_is_checked_before_unpacking(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "a.npz", X=np.zeros((100, 100, 100)))
    monkeypatch.setattr("bcibroad.data.limits.MAX_WHOLE_FILE_BYTES", 10**6)
    with pytest.raises(InputError, match="over the limit"):
        read_recording(tmp_path / "a.npz", sfreq=100)


@pytest.mark.parametrize(
    "variables",
    [
        {"fs": 100, "xmin": -0.5},
        {"times": np.arange(300) / 100 - 0.5},
        {"fs": 100, "times": np.arange(300) * 10 - 500},
    ],
)
def test_xmin_or_a_time_axis_places_the_cue(write_arrays, variables):
    trials = load_trials(write_arrays(X=X, y=Y, **variables), band=None)
    assert_allclose(trials.X, X[..., 100:] * 1e-6)


def test_test_trials_are_read_only_with_their_labels(write_arrays, tmp_path):
    path = write_arrays(x_train=X.T, y_train=Y, x_test=2 * X.T)
    trials = load_trials(path, sfreq=100)
    assert len(trials) == 6
    assert any("6 test trials are left out" in note for note in trials.notes)
    np.savetxt(tmp_path / "answers.txt", Y[::-1])
    trials = load_trials(path, band=None, sfreq=100, labels=tmp_path / "answers.txt")
    assert trials.y.tolist() == [str(label) for label in (*Y, *Y[::-1])]
    assert_allclose(trials.X[6:], 2 * trials.X[:6])


def write_berlin_file(path, labels):
    counts = np.random.default_rng(0).normal(0, 90, (2000, 2)).astype(np.int16)
    cues = {"pos": [101, 501, 901, 1301], "y": labels}
    cues["className"] = np.array(["right", "foot"], dtype=object)
    metadata = {"fs": 100, "clab": np.array(["C3", "C4"], dtype=object)}
    savemat(path, {"cnt": counts, "mrk": cues, "nfo": metadata})
    return counts


@pytest.mark.parametrize("codes", [(1, 2), (-1, 1)])
def test_the_competitions_continuous_layout_has_its_gain_and_class_names(tmp_path, codes):
    counts = write_berlin_file(path := tmp_path / "a.mat", codes * 2)
    recording = read_recording(path)
    assert_allclose(recording.signal, counts.T * 1e-7)
    assert get_cues(recording) == list(zip([1, 5, 9, 13], map(str, codes * 2), strict=True))
    assert load_trials(path, ["right", "foot"]).y.tolist() == ["right", "foot"] * 2


def test_ivas_label_file_gives_the_test_cues_their_classes(tmp_path):
    write_berlin_file(path := tmp_path / "data_set_IVa_al.mat", [1, 2, np.nan, np.nan])
    assert count_names(read_recording(path)) == {"1": 1, "2": 1, "unlabeled": 2}
    savemat(labels := tmp_path / "true_labels_al.mat", {"true_y": [1, 2, 2, 1], "test_idx": [3, 4]})
    trials = load_trials(path, ["right", "foot"], labels=labels)
    assert trials.y.tolist() == ["right", "foot", "foot", "right"]
    savemat(labels, {"true_y": [2, 2, 2, 1]})
    with pytest.raises(InputError, match="belong together"):
        read_recording(path, labels=labels)


def write_bnci_file(path, n_channels, run_count, **fields):
    signal = np.random.default_rng(0).normal(0, 10, (5000, n_channels))
    classes = np.array(["left hand", "right hand"], dtype=object)
    run = {"X": signal, "trial": [251, 2501], "y": [2, 1], "fs": 250, "classes": classes} | fields
    runs = [run | {"trial": [], "y": [], "artifacts": []}, *[run] * (run_count - 1)]
    savemat(path, {"data": np.array(runs, dtype=object) if run_count > 1 else run})
    return signal


@pytest.mark.parametrize("run_count", [1, 3])
def test_bncis_runs_are_concatenated_with_a_discontinuity_between_them(tmp_path, run_count):
    signal = write_bnci_file(path := tmp_path / "a.mat", 4, run_count, artifacts=[0, 1])
    recording = read_recording(path)
    assert_allclose(recording.signal, np.tile(signal.T, run_count) * 1e-6)
    assert recording.discontinuities == (5000, 10000)[: run_count - 1]
    trials = load_trials(path, ["left hand", "right hand"], drop_rejected=True)
    assert trials.onset.tolist() == ([1] if run_count == 1 else [21, 41])
    assert set(trials.y) == {"right hand"}


def test_bncis_copy_of_2b_has_its_eye_channels_left_out_and_its_markers_at_the_cue(tmp_path):
    write_bnci_file(path := tmp_path / "B01T.mat", 6, 1, age=24, gender="f")
    recording = read_recording(path)
    assert (recording.ch_names, get_cues(recording)) == (("C3", "Cz", "C4"), [(4, "2"), (13, "1")])
