import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bcibroad.data import limits
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.io.loading import load_trials, read_recording
from bcibroad.utils.errors import InputError

EVENTS = ["a", "b"]


def make_epochs(raw, **options):
    events, names = mne.events_from_annotations(raw, verbose="error")
    options = {"tmin": -1, "tmax": 3, "baseline": None, "preload": True} | options
    return mne.Epochs(raw, events, names, verbose="error", **options)


def test_trials_are_mnes_make_epochs_the_filtered_signal(make_raw, save):
    raw = make_raw().crop(1.5)  # the first sample is no longer number 0
    trials = load_trials(save(raw), ["a=left", "b=right"])
    raw.apply_function(Preprocessing(sfreq=100).make_processor(), channel_wise=False)
    assert_array_equal(trials.X, make_epochs(raw, tmin=0.5, tmax=2.49).get_data())
    assert trials.y.tolist() == ["left", "right"] * 5
    assert_allclose(trials.onset, 0.5 + 5 * np.arange(10))


def test_reading_in_small_chunks_changes_nothing(make_raw, save, monkeypatch):
    path = save(make_raw())
    expected = load_trials(path, EVENTS, window=(-1, 7))
    monkeypatch.setattr("bcibroad.data.recording.CHUNK_VALUES", 3 * 77)
    assert_array_equal(load_trials(path, EVENTS, window=(-1, 7)).X, expected.X)


def test_unusable_trials_are_left_out_and_counted(make_raw, save):
    def damage_signal(signal):
        signal[:, 200:500] = 0
        signal[1, 800] = np.nan

    extra = [(13, 0.1, "BAD_blink"), (18, 0, "boundary"), (22, 0, "b"), (58, 0, "a")]
    trials = load_trials(save(make_raw(edit=damage_signal, extra=extra)), EVENTS)
    assert trials.left_out == {
        "flat": 1,
        "holds NaN": 1,
        "in a BAD span": 1,
        "spans a gap in the recording": 1,
        "marked as two classes": 1,
        "runs off the recording": 1,
    }
    assert trials.number.tolist() == [5, 6, 7, 8, 9]
    assert_allclose(trials.X, load_trials(save(make_raw()), EVENTS).X[5:], atol=1e-12)


def test_the_filter_starts_again_where_recordings_were_joined(make_raw, save):
    first, second = make_raw(), make_raw(seed=1, edit=lambda signal: signal.__iadd__(0.05))
    alone = load_trials(save(second), EVENTS, window=(-2, 0))
    joined = mne.concatenate_raws([first, second], verbose="error")
    assert_array_equal(load_trials(save(joined), EVENTS, window=(-2, 0)).X[10:], alone.X)


def test_a_cue_on_both_a_stimulus_channel_and_an_annotation_is_one_trial(make_raw, save):
    def add_pulses(signal):
        signal[2] = 0
        signal[2, 200:205], signal[2, 5300] = 7, 7

    raw = make_raw(["C3", "C4", "STI"], ["eeg", "eeg", "stim"], edit=add_pulses)
    trials = load_trials(save(raw), ["a=x", "7=x"])
    assert trials.onset.tolist() == [2, 12, 22, 32, 42, 53]
    assert trials.left_out_channels == {"STI": "markers"}
    with pytest.raises(InputError, match="leak the class"):
        load_trials(save(raw), EVENTS, channels=["C3", "sti"])


def test_channels_are_matched_by_name_across_files(make_raw, save):
    other = make_raw().reorder_channels(["C4", "C3", "Cz"]).rename_channels(str.lower)
    trials = load_trials([save(make_raw()), save(other, "other_raw.fif")], EVENTS)
    assert_array_equal(trials.X[trials.file == 1], trials.X[trials.file == 0])


def test_a_channel_that_is_unusable_in_one_file_is_left_out_of_all(make_raw, save):
    def flatten_channel(signal):
        signal[4] = 0

    def break_channels(signal):
        signal[1], signal[2], signal[4] = 0.1875, np.nan, 0

    names = ["C3", "Cz", "C4", "Pz", "Oz", "Fz"]
    second = make_raw(names[:5], edit=break_channels)
    second.info["bads"] = ["Pz"]
    trials = load_trials(
        [save(make_raw(names, edit=flatten_channel)), save(second, "b_raw.fif")], EVENTS
    )
    assert (trials.ch_names, len(trials)) == (("C3", "Oz"), 20)
    assert trials.left_out_channels == {
        "Cz": "flat in b_raw.fif",
        "C4": "all NaN in b_raw.fif",
        "Pz": "marked bad",
        "Fz": "missing from b_raw.fif",
    }


def test_named_channels_are_kept_exactly_even_if_bad(make_raw, save):
    raw = make_raw()
    all_channels = load_trials(save(raw), EVENTS)
    raw.info["bads"] = ["C4"]
    trials = load_trials(save(raw), EVENTS, channels=["c4", "C3"])
    assert trials.ch_names == ("c4", "C3")
    assert_array_equal(trials.X, all_channels.X[:, [2, 0]])


def test_each_class_may_have_its_own_file(make_raw, save):
    files = [save(make_raw(extra=[(55, 0, name)]), f"{name}_raw.fif") for name in "xy"]
    assert load_trials(files, ["x", "y"]).y.tolist() == ["x", "y"]


def test_an_unknown_marker_lists_the_known_ones(make_raw, save):
    with pytest.raises(InputError, match=r'no marker "c"\. It has a \(5\) and b \(5\)'):
        load_trials(save(make_raw()), ["a", "c"])
    with pytest.raises(InputError, match=r"`events=\['a', 'b'\]`"):
        load_trials(save(make_raw()))


@pytest.mark.parametrize("name", ["a_raw.fif", "a.vhdr"])
@pytest.mark.parametrize(("factor", "is_inferred"), [(1e6, True), (1e3, False)])
def test_a_unit_that_the_amplitude_refutes_is_replaced(make_raw, save, name, factor, is_inferred):
    path = save(make_raw(edit=lambda signal: signal.__imul__(factor)), name)
    recording = read_recording(path, unit=None if is_inferred else "mV")
    assert "`unit`" in recording.notes[0]
    assert_allclose(recording.signal, make_raw().get_data(), atol=1e-8)


def test_files_at_different_rates_are_resampled_to_the_first(make_raw):
    trials = load_trials([make_raw(), make_raw(sfreq=128)], EVENTS)
    assert (trials.sfreq, trials.X.shape) == (100, (20, 3, 200))


def test_further_preprocessing_is_applied(make_raw):
    trials = load_trials(make_raw(sfreq=200), EVENTS, resample=100, reference="average")
    assert trials.sfreq == 100
    assert_allclose(trials.X.sum(axis=1), 0, atol=1e-18)


def test_raw_and_epochs_give_the_trials_of_their_files(make_raw, save):
    raw = make_raw(["C3", "C4", "VEOG"], ["eeg", "eeg", "eog"])
    for instance, name in [(raw, "a_raw.fif"), (make_epochs(raw), "a-epo.fif")]:
        expected, trials = load_trials(save(instance, name), EVENTS), load_trials(instance, EVENTS)
        assert_array_equal(trials.X, expected.X)
        assert_array_equal(trials.onset, expected.onset)
    assert load_trials([raw, raw], EVENTS).files == ("Raw 1", "Raw 2")


def test_a_list_of_single_epochs_keeps_their_times(make_raw):
    epochs = make_epochs(make_raw())
    trials = load_trials([epochs[index] for index in (7, 0, 3)])
    assert (trials.onset.tolist(), len(trials.files)) == ([2, 17, 37], 1)


def test_epochs_named_by_their_codes_have_integer_labels(make_raw):
    epochs = make_epochs(make_raw())
    epochs.event_id = {"1": 1, "2": 2}
    assert load_trials(epochs).y.tolist() == [1, 2] * 5


def test_trials_are_relabeled_but_not_filtered_again(make_raw):
    trials = load_trials(make_raw(), EVENTS)
    relabeled = load_trials(trials, ["b=right"])
    assert_array_equal(relabeled.X, trials.X[1::2])
    assert set(relabeled.y) == {"right"}


def test_an_array_is_refused_with_how_to_wrap_it():
    with pytest.raises(InputError, match="Wrap arrays as Trials"):
        load_trials(np.zeros((4, 2, 100)))


@pytest.mark.parametrize("window", [(100, 102), (0, 1e15), (1e300, 2e300)])
def test_a_window_that_leaves_no_trial_says_why(make_raw, save, window):
    with pytest.raises(InputError, match="window"):
        load_trials(save(make_raw()), EVENTS, window=window)


def test_stored_epochs_keep_their_classes_and_their_times_through_resampling(make_raw, save):
    epochs = make_epochs(make_raw(sfreq=200)).resample(100, verbose="error")
    trials = load_trials(save(epochs, "any name.fif"), band=None)
    assert trials.y.tolist() == EVENTS * 5
    assert_allclose(trials.onset, 2 + 5 * np.arange(10))
    assert_array_equal(trials.X, epochs.get_data()[..., 150:350])


def test_numbered_epochs_have_no_times_even_after_some_were_dropped(make_raw, save):
    real = make_epochs(make_raw())
    epochs = mne.EpochsArray(real.get_data(), real.info, verbose="error").drop(
        [2, 3], verbose="error"
    )
    assert np.isnan(load_trials(save(epochs, "a-epo.fif")).onset).all()


def test_electrode_positions_are_seen_from_above(make_raw, save):
    raw = make_raw(["T7", "Cz", "T8", "Fpz"])
    assert read_recording(save(raw)).positions is None
    positions = read_recording(save(raw.set_montage("easycap-M1"))).positions
    assert_allclose(positions, [[-1, 0], [0, 0], [1, 0], [0, 1]], atol=0.25)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("gone.edf", None, "does not exist"), ("a.edf", b"", "empty"), ("a.docx", b"PK", "EDF, BDF")],
)
def test_a_file_that_is_no_recording_is_named(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} .*{cause}"):
        load_trials(tmp_path / name, EVENTS)


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_CHANNELS", "MAX_VALUES"])
def test_input_past_a_limit_is_refused(make_raw, save, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="over the limit"):
        load_trials(save(make_raw()), EVENTS)


def test_physionet_gives_the_trials_that_mne_finds(shared_data):
    path = shared_data / "physionet" / "S001R04.edf"
    trials = load_trials(path, ["T1", "T2"], band=None)
    epochs = make_epochs(mne.io.read_raw(path, verbose="error"), tmin=0.5, tmax=2.5)[["T1", "T2"]]
    assert_allclose(trials.X, epochs.get_data()[..., :-1], rtol=1e-12)
