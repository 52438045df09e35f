import mne
import numpy as np
import pytest

from bcibroad.data.channels import match_channels
from bcibroad.data.recording import UNCERTAIN
from bcibroad.io.channel_names import infer_role_from_name
from bcibroad.io.channel_types import classify_channels
from bcibroad.io.loading import read_recording
from bcibroad.utils.errors import InputError
from tests.io.writers import format_table

SIGNAL = np.random.default_rng(0).normal(0, 10, (400, 300))


def test_names_match_whatever_their_case_padding_or_prefix():
    assert match_channels(["Fc5.", "EEG C3", "EEG:Cz"], ["CZ", "FC5", "c3.."]) == [2, 0, 1]


def test_only_good_eeg_is_selected_by_type_and_by_name(make_raw):
    names = ["C3", "C4", "EOG-left", "x", "Cz", "EMGright", "Status", "s", "Pz"]
    raw = make_raw(names, [*["eeg"] * 3, "ecg", *["eeg"] * 3, "stim", "misc"])
    raw.info["bads"] = ["Cz"]
    assert read_recording(raw).ch_names == ("C3", "C4")


def test_channels_that_were_given_no_type_count_as_eeg(make_raw):
    assert read_recording(make_raw(["C3", "C4", "HEOG"], "misc")).ch_names == ("C3", "C4")


def test_eye_channels_stay_listed_and_can_be_selected(make_raw):
    raw = make_raw(["C3", "C4", "VEOG"])
    assert read_recording(raw, channels=["C3"]).left_out_channels == {"VEOG": "EOG"}
    assert read_recording(raw, channels=["VEOG"]).signal.shape == (1, 6000)


@pytest.mark.parametrize(
    "montage", ["biosemi64", "biosemi256", "GSN-HydroCel-257", "easycap-M1", "easycap-M10", "mgh70"]
)
def test_every_electrode_of_a_real_cap_is_eeg(montage):
    names = mne.channels.make_standard_montage(montage).ch_names
    assert not any(classify_channels(names, samples=SIGNAL[: len(names)]))


@pytest.mark.parametrize(
    "names",
    [
        "FAF5 CFC1 PCP8 OPO2 OI1 AFp1 FFC5h CB1 M1 A2 T3 Iz C3",
        "EEG-Fz EEG-0 EEG-1 EEG-C3",
        "EEG.AF3 RAW_TP9 T3-A1 Fp1-Ref",
        "EXG_Channel_0 EXG_Channel_1",
        "ch1 ch2 ch3",
        "A1 A2 A3 A4",
        "C3 Cz C4 C3a C4p C3' Cz_2",
        "C3 Cz C4 E4 E5 Ch6",
        "L1 L2 R1 R2",
        "left middle right",
    ],
)
def test_the_naming_schemes_of_laboratories_and_headsets_are_eeg(names):
    assert not any(classify_channels(names.split(), samples=SIGNAL[: len(names.split())]))


@pytest.mark.parametrize(
    "name",
    [
        "Sample Index",
        "Accel Channel 0",
        "Timestamp (Formatted)",
        "AccX",
        "gyro_z",
        "Right AUX",
        "Battery Level",
        "Unnamed: 0",
        "time_s",
        "Marker Channel",
        "trial_type",
        "classLabel",
        "STI 014",
        "Event Id",
        "y",
        "CQ.AF3",
        "Force",
        "HEO",
        "VEOU",
        "x_dir",
        "Beta_TP9",
    ],
)
def test_the_names_of_other_sensors_are_recognized(name):
    assert infer_role_from_name(name)


def classify_last_channel(names, gain=1, **declared):
    samples = SIGNAL[: len(names)].copy()
    samples[-1] *= gain
    *eeg_roles, role = classify_channels(names, samples=samples, **declared)
    assert not any(eeg_roles)
    return role


@pytest.mark.parametrize("eeg", [["C3", "Cz", "C4"], ["ch1", "ch2", "ch3"], ["EEG 1", "EEG 2"]])
@pytest.mark.parametrize("name", ["Lever", "In1", "X1"])
def test_a_name_outside_the_eegs_scheme_is_decided_by_its_signal_type_or_unit(eeg, name):
    names, count = [*eeg, name], len(eeg)
    assert classify_last_channel(names) == UNCERTAIN
    for gain in (0, 0.01, 100):
        assert classify_last_channel(names, gain) not in (None, UNCERTAIN)
    assert classify_last_channel(names, units=["uV"] * count + ["kg"]) == "in kg"
    assert classify_last_channel(names, types=["eeg"] * count + ["misc"]) == "of type misc"
    assert classify_last_channel(names, types=["electrode"] * (count + 1)) is None


def test_extra_inputs_beside_a_whole_cap_are_not_taken_for_electrodes():
    cap = mne.channels.make_standard_montage("biosemi64").ch_names
    assert classify_last_channel([*cap, "EXG1"]) == "external electrode"
    assert classify_last_channel([*cap, "X1"]) == UNCERTAIN


@pytest.mark.parametrize("gain", [0, 0.01, 100])
def test_a_bad_electrode_stays_eeg(gain):
    assert classify_last_channel(["C3", "Cz", "C4"], gain) is None


@pytest.mark.parametrize("gain", [0.02, 50])
def test_an_unnamed_channel_of_another_amplitude_is_in_doubt(gain):
    assert classify_last_channel([""] * 5, gain) == UNCERTAIN
    assert classify_last_channel([""] * 5, gain, types=["EEG"] * 5, device="obci_eeg1") is None


def test_doubt_is_a_refusal_that_shows_the_channels_to_give(tmp_path):
    (path := tmp_path / "a.csv").write_text(format_table(*SIGNAL[:3], header="C3,C4,Lever\n"))
    with pytest.raises(InputError, match=r"whether Lever is EEG.*`channels=\['C3', 'C4'\]`"):
        read_recording(path, sfreq=100)
    assert read_recording(path, sfreq=100, channels=["C3", "Lever"]).ch_names == ("C3", "Lever")
