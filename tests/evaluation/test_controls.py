import mne
import numpy as np
import pandas as pd
import pytest

from bcibroad import evaluate_decoders, load_trials
from bcibroad.api import run_evaluation_job
from bcibroad.cli import main

OPTIONS = {"events": ["left", "right"], "decoders": "csp+lda", "runs": 1}
CHANNELS = ["Fp1", "Fp2", "C3", "C4", "HEOG", "VEOG"]


def simulate_raw(effect=None, seed=0):
    """Noise at 100 Hz, in which ``effect`` is the only signal that depends on the class."""
    rng = np.random.default_rng(seed)
    y, cues = rng.permutation(np.arange(30) % 2), 400 + 700 * np.arange(30)
    signal = rng.normal(size=(6, 21_500))
    channel, frequency, start, stop = {
        None: (0, 0, 0, 0),
        "pre_cue": (2, 12, -200, -50),
        "eyes": (4, 2, 0, 300),
        "cue_response": (2, 2, 0, 100),
        "rhythms": (2, 12, 150, 300),
    }[effect]
    for cue in cues[y == 1]:
        samples = np.arange(start, stop)
        wave = np.hanning(len(samples)) * np.sin(2 * np.pi * frequency * samples / 100)
        signal[channel, cue + samples] += 3 * wave
    info = mne.create_info(CHANNELS, 100, ["eeg"] * 4 + ["eog"] * 2)
    raw = mne.io.RawArray(1e-5 * signal, info, verbose="error")
    return raw.set_annotations(mne.Annotations(cues / 100, 0, np.array(OPTIONS["events"])[y]))


def compute_controls(train, **options):
    return run_evaluation_job(train=train, **OPTIONS | options).controls.set_index("control")


@pytest.mark.parametrize("effect", ["pre_cue", "eyes", "cue_response", "rhythms"])
def test_each_control_finds_its_own_effect_and_no_other(effect):
    controls = compute_controls(simulate_raw(effect), band=(0.5, 40), window=(0, 3))
    assert controls.index[controls["low"] > controls["chance"]].tolist() == [effect]
    assert controls.loc["eyes", "detail"] == "HEOG, VEOG"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, False),
        ({"band": (1, 30)}, True),
        ({"window": (0, 2)}, True),
        ({"window": (0, 2), "controls": False}, False),
    ],
)
def test_controls_are_on_by_default_only_for_a_wide_input(options, expected):
    results = evaluate_decoders(train=simulate_raw(), **OPTIONS, **options)
    assert bool(results.attrs["controls"]) == expected


def test_without_eog_the_most_frontal_channels_stand_for_the_eyes():
    controls = compute_controls(simulate_raw().pick("eeg"), controls=True)
    assert controls.loc["eyes", "detail"] == "Fp1, Fp2"


def test_one_midline_channel_does_not_stand_for_the_eyes():
    raw = simulate_raw().pick("eeg").rename_channels({"Fp1": "Fz", "Fp2": "Cz"})
    assert "both sides" in compute_controls(raw, controls=True).loc["eyes", "reason"]


def test_the_eyes_control_of_a_pretrained_decoder_is_fitted_without_the_prior():
    controls = compute_controls(simulate_raw("eyes"), band=(0.5, 40), pretrained=True)
    assert controls.loc["eyes", "accuracy"] > 0.8


def test_a_control_that_the_data_cannot_give_has_a_reason():
    trials = load_trials(simulate_raw().pick(["C3", "C4"]), OPTIONS["events"])
    controls = compute_controls(trials, controls=True)
    assert controls["accuracy"].dropna().index.tolist() == ["rhythms"]
    assert "neither EOG nor frontal" in controls.loc["eyes", "reason"]
    assert "does not fit" in controls.loc["pre_cue", "reason"]
    assert "filtered beforehand" in controls.loc["cue_response", "reason"]


def test_controls_across_subjects_train_on_the_other_subjects_control():
    study = {seed: simulate_raw("eyes", seed) for seed in range(2)}
    options = OPTIONS | {"split": "cross-subject", "band": (0.5, 40)}
    accuracy = run_evaluation_job(study=study, **options).controls.groupby("control")["accuracy"]
    assert accuracy.min()["eyes"] > 0.85 > accuracy.max()["rhythms"]


def test_the_command_prints_and_writes_the_controls(tmp_path, capsys):
    simulate_raw("eyes").save(path := tmp_path / "eyes_raw.fif", verbose="error")
    arguments = [
        "--events",
        "left",
        "right",
        "--decoders",
        "csp+lda",
        "--runs",
        "1",
        "--band",
        "0.5",
        "40",
    ]
    assert main(["evaluate", "--train", str(path), *arguments, "--out", str(tmp_path)]) == 0
    assert "may rest on eye movements" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "controls.csv").set_index("control").loc["eyes", "accuracy"] > 0.9
    assert main(["evaluate", "--train", str(path), *arguments, "--no-controls"]) == 0
    assert "eye" not in capsys.readouterr().out.replace("eyes_raw", "")
