import io
import shutil

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bcibroad import (
    InputError,
    Model,
    load_model,
    load_trials,
    make_decoder,
    simulate_recording,
    train_model,
    write_simulation,
)

EVENTS = "--events", "left", "right"
PROBABILITY_COLUMNS = ["p_left", "p_right"]


def test_predict_writes_a_row_per_trial(run_command, files, model, tmp_path):
    arguments = "predict", files / "model.bci", files / "later_raw.fif", "--no-recentre"
    status, out, _ = run_command(*arguments, "--out", tmp_path / "p.csv")
    table, trials = pd.read_csv(tmp_path / "p.csv"), load_trials(arguments[2], EVENTS[1:])
    assert list(table) == [
        "file",
        "onset",
        "predicted",
        *PROBABILITY_COLUMNS,
        "label",
        "status",
        "bad_channels",
    ]
    assert_allclose(table[PROBABILITY_COLUMNS], model.predict_proba(trials), atol=1e-5)
    assert_allclose(table["onset"], trials.onset)
    assert (list(table["label"]), status) == (list(trials.y), 0)
    assert f"{model.score(trials, trials.y):.1%} of 12" in out
    assert run_command(*arguments)[1] == (tmp_path / "p.csv").read_text()


@pytest.mark.parametrize("suffix", [".edf", ".vhdr", ".csv"])
def test_every_format_gives_the_same_predictions(suffix, files, model, tmp_path):
    other = write_simulation(tmp_path / f"later{suffix}", 12, 8, session=1, effect=3)
    first, second = model.predict_files(files / "later_raw.fif"), model.predict_files(other)
    assert_allclose(
        first[["onset", *PROBABILITY_COLUMNS]], second[["onset", *PROBABILITY_COLUMNS]], atol=2e-3
    )
    assert list(first["label"]) == list(second["label"])


def test_channels_are_matched_by_name(files, model, write_modified):
    other = write_modified(
        lambda raw: raw.reorder_channels(raw.ch_names[::-1]).rename_channels(str.lower)
    )
    expected = model.predict_files(files / "later_raw.fif")
    assert_allclose(model.predict_files(other)[PROBABILITY_COLUMNS], expected[PROBABILITY_COLUMNS])


def test_cues_of_no_class_and_epochs_without_labels_are_predicted(files, model, tmp_path):
    table = model.predict_files(files / "later_raw.fif", ["rest", "left"])
    assert (len(table), table["label"].count()) == (18, 6)
    raw = load_trials(files / "later_raw.fif", EVENTS[1:], None, (0, 3))
    info = mne.create_info(list(raw.ch_names), raw.sfreq, "eeg")
    mne.EpochsArray(raw.X, info, verbose="error").save(path := tmp_path / "new-epo.fif")
    table = model.predict_files(path)
    assert table["label"].count() == 0
    assert (table["predicted"] == raw.y).mean() > 0.8
    with pytest.raises(InputError, match='no class "up"'):
        model.predict_files(files / "later_raw.fif", ["left=up"])


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda raw: raw.drop_channels(["C3", "Cz", "C4"]), "At most 2 can be reconstructed"),
        (lambda raw: raw.apply_function(lambda x: x * 1e3), "units differ"),
        (lambda raw: raw.set_annotations(None), "--sliding"),
    ],
)
def test_a_file_that_does_not_match_the_model_is_refused(
    modify, message, run_command, files, write_modified
):
    status, out, err = run_command("predict", files / "model.bci", write_modified(modify))
    assert (status, out) == (1, "")
    assert message in err


def test_only_our_own_kind_of_file_is_overwritten(run_command, files, tmp_path):
    recording = shutil.copy(files / "later_raw.fif", tmp_path / "a_raw.fif")
    model = shutil.copy(files / "model.bci", tmp_path / "m.bci")
    before = recording.read_bytes(), model.read_bytes()
    for arguments in [
        ("train", recording, *EVENTS, "--out", recording),
        ("predict", model, recording, "--out", recording),
        ("predict", model, recording, "--out", model),
    ]:
        status, _, err = run_command(*arguments)
        assert (status, "so it is kept" in err) == (1, True)
    assert (recording.read_bytes(), model.read_bytes()) == before
    assert run_command("train", recording, *EVENTS, "--out", model)[0] == 0
    for extra in [(), ("--sliding",), ()]:
        assert run_command("predict", model, recording, "--out", tmp_path / "p.csv", *extra)[0] == 0


def test_a_class_that_looks_like_a_formula_stays_text(run_command, files, tmp_path):
    recording, model = files / "later_raw.fif", tmp_path / "m.bci"
    run_command(
        "train", recording, "--events", "left=@SUM(A1)", "right", "--runs", 0, "--out", model
    )
    assert ",'@SUM(A1)," in run_command("predict", model, recording)[1]


@pytest.mark.parametrize("decoder", ["csp+lpbls", "ts+lr", "riemann+lpbls"])
@pytest.mark.parametrize("maker", ["train_model", "Model.of"])
def test_training_trials_are_flagged_and_not_scored(decoder, maker, run_command, files, tmp_path):
    training, model = files / "later_raw.fif", tmp_path / "m.bci"
    trials = load_trials(training, EVENTS[1:])
    if maker == "train_model":
        train_model(training, EVENTS[1:], decoder, runs=0).save(model)
    else:
        Model.of(make_decoder(decoder).fit(trials), trials).save(model)
    exported = write_simulation(tmp_path / "same.edf", 12, 8, session=1, effect=3)
    for path in training, exported:
        status, out, err = run_command("predict", model, path)
        assert set(pd.read_csv(io.StringIO(out))["status"]) == {"training_trial"}
        assert (status, "Accuracy" in err, "trained on 12 of these 12" in err) == (0, False, True)
    err = run_command("predict", model, training, files / "calibration_raw.fif")[2]
    assert "of 40 labeled trials" in err


def test_an_earlier_model_or_table_is_kept_when_it_is_replaced(run_command, files, tmp_path):
    recording, table = files / "later_raw.fif", tmp_path / "p.csv"
    model = shutil.copy(files / "model.bci", tmp_path / "m.bci")
    for _ in range(2):  # Identical output needs no copy.
        run_command("predict", model, recording, "--out", table)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.bci", "p.csv"]
    pd.read_csv(table).assign(comment="mine").to_csv(table, index=False, encoding="utf-8-sig")
    edited = table.read_bytes()
    assert "kept as p.previous-1.csv" in run_command("predict", model, recording, "--out", table)[2]
    assert (tmp_path / "p.previous-1.csv").read_bytes() == edited != table.read_bytes()
    for name in "csp+lda", "csp+svm":
        run_command("train", recording, *EVENTS, "--decoder", name, "--runs", 0, "--out", model)
    assert (tmp_path / "m.previous-1.bci").read_bytes() == (files / "model.bci").read_bytes()
    assert load_model(tmp_path / "m.previous-2.bci").decoder.learner.solver == "svd"


def test_trials_of_another_band_or_length_are_refused(model, later):
    for options in {"band": (1, 7)}, {"window": (1, 2)}:
        with pytest.raises(InputError, match=r"filtered at|does not fit"):
            model.predict_files(load_trials(later, EVENTS[1:], **options))
    X = load_trials(later, EVENTS[1:]).X
    for invalid in X[..., :4], X @ X.mT:
        with pytest.raises(InputError, match=r"samples|covariance"):
            model.predict(invalid)


def test_a_file_with_duplicate_channel_names_is_predicted_as_its_trials_are(tmp_path):
    paths = [tmp_path / "training.npz", tmp_path / "testing.npz"]
    for session, path in enumerate(paths):
        recording = simulate_recording(24, 6, effect=3, session=session)
        trials = load_trials(recording, EVENTS[1:], None, (0, 3))
        np.savez(path, X=trials.X, y=trials.y, sfreq=128, ch_names=["EEG"] * 3 + ["C3"] * 3)
    model = train_model(paths[0], decoder="csp+lda", runs=0)
    table = model.predict_files(paths[1], recentre=False)
    assert_allclose(table[PROBABILITY_COLUMNS], model.predict_proba(load_trials(paths[1]).X))
    assert (table["predicted"] == table["label"]).mean() > 0.8


def test_a_channel_that_the_file_marks_as_bad_is_reconstructed(model, write_modified):
    table = model.predict_files(write_modified(lambda raw: raw.info["bads"].append("Cz")))
    assert set(zip(table["status"], table["bad_channels"], strict=True)) == {("repaired", "Cz")}
