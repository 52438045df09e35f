from dataclasses import replace

import mne
import numpy as np
import pytest

from bcibroad import (
    InputError,
    Trials,
    evaluate_decoders,
    load_model,
    load_trials,
    simulate_recording,
    train_model,
    write_simulation,
)
from bcibroad.data.recording import Marker

EVENTS = "--events", "left", "right"


def test_train_prints_the_score_of_evaluate_beside_chance(run_command, files, tmp_path):
    recording = files / "calibration_raw.fif"
    status, out, _ = run_command("train", recording, *EVENTS, "--out", tmp_path / "new" / "m.bci")
    results = evaluate_decoders(
        train=[recording], events=EVENTS[1:], decoders="riemann+lpbls", runs=3
    )
    assert status == 0
    assert f"accuracy: {results['accuracy'].mean():.1%} (chance 50.0%)" in out
    assert "simulated" in out
    score = load_model(tmp_path / "new" / "m.bci").validation
    assert score["accuracy"] == results["accuracy"].mean()


def test_the_score_is_at_chance_where_the_classes_do_not_differ():
    recording = simulate_recording(60, 16, effect=0)
    low, high = train_model(recording, ["left", "right"]).validation["interval"]
    assert low < 0.5 < high


def test_one_block_per_class_gives_a_model_but_no_score(
    run_command, files, write_modified, tmp_path
):
    blocks = mne.Annotations(np.arange(12) * 7 + 3, 4, ["left"] * 6 + ["right"] * 6)
    recording = write_modified(lambda raw: raw.set_annotations(blocks))
    status, out, _ = run_command("train", recording, *EVENTS, "--out", tmp_path / "m.bci")
    assert (status, "accuracy:" in out) == (0, False)
    assert "No cross-validated score" in out
    assert load_model(tmp_path / "m.bci").classes == ("left", "right")


def test_a_file_given_twice_gives_no_score(calibration):
    model = train_model([calibration, calibration], ["left", "right"])
    assert "given twice" in model.validation["reason"]


def test_a_band_that_trials_cannot_take_is_refused(files):
    trials = load_trials(files / "later_raw.fif", EVENTS[1:], band=(4, 40))
    assert train_model(trials, runs=0).band == (4, 40)
    with pytest.raises(InputError, match="already filtered"):
        train_model(trials, band=(8, 12))
    with pytest.raises(InputError, match="filtered differently"):
        train_model(files / "calibration_raw.fif", EVENTS[1:], others=[trials])


def test_transfer_is_scored_on_the_target_trials(run_command, files, tmp_path):
    others = [write_simulation(tmp_path / f"{n}_raw.fif", 20, 6, seed=n, effect=3) for n in (1, 2)]
    (tmp_path / "study.csv").write_text(f"subject,path\nB,{others[1].name}\n")
    target = "train", files / "later_raw.fif", *EVENTS, "--out", tmp_path / "m.bci", "--runs", 1
    status, out, _ = run_command(*target, "--others", others[0], "--study", tmp_path / "study.csv")
    assert status == 0
    assert "8 channels" in out
    assert (
        "12 trials, 1 × cross-validation of this subject's trials, each fold starting from 2" in out
    )
    status, _, err = run_command(*target, "--others", *others, files / "later_raw.fif")
    assert (status, "holds this subject's trials" in err) == (1, True)


@pytest.mark.parametrize("n_cues", [0, 1])
def test_transfer_needs_no_cues_of_the_target(n_cues, later, calibration):
    others = [simulate_recording(30, 8, seed=seed, effect=3) for seed in range(1, 5)]
    target = replace(later, markers=later.markers[:n_cues] or (Marker(1.0, "start"),))
    model = train_model(target, ["left", "right"], others=others)
    assert "reason" in model.validation
    if not n_cues:
        table = model.predict_files(calibration)
        assert (table["predicted"] == table["label"]).mean() > 0.7


@pytest.mark.parametrize("renamed", [{"left": "1", "right": "2"}, {"right": "R"}])
def test_transfer_refuses_a_target_whose_cues_have_other_names(renamed, later, calibration):
    markers = tuple(m._replace(name=renamed.get(m.name, m.name)) for m in later.markers)
    target, options = replace(later, markers=markers), {"others": [calibration], "runs": 0}
    with pytest.raises(InputError, match="labels would be ignored"):
        train_model(target, ["left", "right"], **options)
    events = ["left", "right", *(f"{marker}={name}" for name, marker in renamed.items())]
    assert len(train_model(target, events, "csp+lda", **options).decoder.training_.X) == 52


def test_sources_are_resampled_and_too_few_channels_restrict_the_model(later, calibration):
    sources = {
        "A": simulate_recording(20, 8, seed=1, effect=3, sfreq=200),
        "B": simulate_recording(20, 4, seed=2, effect=3),
    }
    model = train_model(later, ["left", "right"], others=sources, runs=0)
    assert (model.sfreq, set(model.ch_names)) == (128, set(sources["B"].ch_names))
    table = model.predict_files(calibration)
    assert (table["predicted"] == table["label"]).mean() > 0.7


def test_the_pretrained_start_needs_no_cues(run_command, write_modified, files, tmp_path):
    recording, model = write_modified(lambda raw: raw.set_annotations(None)), tmp_path / "m.bci"
    status, out, _ = run_command("train", recording, "--pretrained", "--out", model)
    assert (status, "No cross-validated score" in out) == (0, True)
    events = ["left", "right=right hand"]
    table = load_model(model).predict_files(files / "calibration_raw.fif", events)
    assert (table["predicted"] == table["label"]).mean() > 0.7
    with pytest.raises(InputError, match='no marker "left"'):
        train_model(recording, ["left", "right"], pretrained=True)


def test_an_array_sorted_by_class_is_scored_only_if_declared_independent(calibration):
    trials = load_trials(calibration, ["left", "right"])
    rows = np.argsort(trials.y, kind="stable")
    untimed = Trials(trials.X[rows], trials.y[rows], preprocessing=trials.preprocessing)
    options = {"decoder": "csp+lda", "runs": 1}
    assert "independent_trials" in train_model(untimed, **options).validation["reason"]
    assert train_model(untimed, independent_trials=True, **options).validation["accuracy"] > 0.8


def test_runs_with_opposite_class_counts_teach_the_model_nothing():
    rng, parts = np.random.default_rng(0), []
    for gains, majority in ([3, 1, 1, 1], "left"), ([1, 1, 1, 3], "right"):
        y = rng.permutation([majority] * 24 + ["left", "right"] * 5)
        X = rng.normal(0, 1e-5, (len(y), 4, 100)) * np.array(gains)[:, None]
        parts.append(Trials(X, y, 100, onset=8.0 * np.arange(len(y)), files=(majority,)))
    model = train_model(parts, decoder="csp+lda", runs=1)
    assert model.validation["interval"][0] < model.validation["chance"]
    assert len(model.decoder.training_.X) == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decoder": "ts+svm"}, "cannot hold a baseline"),
        ({"decoder": "mine.py:pipeline"}, "pipeline of your own"),
        ({"runs": -1}, "`runs` must be"),
        ({"seed": -1}, "`seed` must be"),
        ({"rest": "pause", "runs": 0}, "`rest` names pause"),
    ],
)
def test_invalid_options_are_refused(options, message, later):
    with pytest.raises(InputError, match=message):
        train_model(later, ["left", "right"], **options)


def test_a_few_seconds_without_cues_are_refused(later):
    with pytest.raises(InputError, match="holds 3 s of signal"):
        train_model(replace(later, n_samples=400), pretrained=True)


def test_a_target_without_cues_takes_the_window_of_the_sources(later, calibration):
    source = load_trials(calibration, ["left", "right"], window=(1, 2))
    model = train_model(replace(later, markers=()), None, "csp+lda", others=[source])
    assert model.window == (1, 2)


@pytest.mark.parametrize("runs", [0, 1])
def test_a_confounded_design_gets_no_forecast_of_live_control(runs, calibration, model):
    names = iter(["left"] * 20 + ["right"] * 20)
    cues = [m._replace(name=next(names)) for m in calibration.markers if m.name in model.classes]
    blocked = train_model(
        replace(calibration, markers=tuple(cues)), model.classes, "csp+lda", runs=runs
    )
    assert blocked.detector.forecast() is None
    assert model.detector.forecast().hit_rate > 0
