"""Exports and streams in the layouts of headsets."""

from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bcibroad.io.loading import read_recording
from tests.io.writers import count_names, encode_xdf, format_table, get_cues

N = 500
INDEX = np.arange(N)
RNG = np.random.default_rng(0)
EEG = RNG.normal(0, 9, (128, N)).round(2) + 3000
ACCELERATION = RNG.normal(0, 0.003, (3, N)).round(4)
# As large as the EEG, so that only the layout can exclude it.
ROTATION = RNG.normal(0, 9, (3, N)).round(2)
CODES = 1 * (INDEX == 125) + 2 * (INDEX == 250)
CUES = [(0.5, "1"), (1, "2")]
UNIX_TIME = 1.7e9 + INDEX / 250
UNICORN = [*EEG[:8], *ACCELERATION, *ROTATION, INDEX * 0 + 100, INDEX + 1, INDEX * 0 + 1]


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, name="a.csv", **options):
        (tmp_path / name).write_text(text)
        return read_recording(tmp_path / name, **options)

    return write_and_read


def test_every_brainflow_boards_export_gives_its_eeg_and_markers(read_text):
    brainflow = pytest.importorskip("brainflow")
    layouts = {}
    for board in brainflow.BoardIds:
        with suppress(brainflow.BrainFlowError):
            description = brainflow.BoardShim.get_board_descr(board.value)
            # One ECG channel among the EEG cannot be told from the boards that have EEG there.
            if "eeg_channels" in description and "OCTO" not in board.name:
                key = description["num_rows"], *description["eeg_channels"]
                layouts[key] = description
    assert len(layouts) > 20
    for (width, *eeg_rows), description in layouts.items():
        columns = np.zeros((width, 300))
        columns[description.get("accel_channels", [])] = ACCELERATION[0, :300]
        columns[description.get("gyro_channels", [])] = ROTATION[0, :300]
        columns[eeg_rows] = EEG[: len(eeg_rows), :300]
        for key, values in [
            ("package_num", INDEX % 256),
            ("timestamp", UNIX_TIME),
            ("marker", CODES),
        ]:
            columns[description[f"{key}_channel"]] = values[:300]
        recording = read_text(format_table(*columns, separator="\t"), sfreq=250)
        assert_allclose(recording.signal, columns[eeg_rows] * 1e-6, err_msg=description["name"])
        assert get_cues(recording) == CUES


def test_unicorns_recorder_and_stream_give_eight_channels(read_text, tmp_path):
    recording = read_text(format_table(*UNICORN, RNG.uniform(0, 8, N), CODES), sfreq=250)
    assert_allclose(recording.signal, EEG[:8] * 1e-6)
    assert get_cues(recording) == CUES
    stream = (
        {"name": "UN-1", "type": "Data", "nominal_srate": 250},
        INDEX / 250,
        np.array(UNICORN).T,
    )
    (tmp_path / "a.xdf").write_bytes(encode_xdf(stream))
    assert_allclose(read_recording(tmp_path / "a.xdf").signal, EEG[:8] * 1e-6)


@pytest.mark.parametrize("n_eeg", [4, 8, 16])
@pytest.mark.parametrize("decimal", [".", ","])
def test_openbcis_export_without_a_clock_gives_its_eeg(read_text, n_eeg, decimal):
    rows = format_table(INDEX % 256, *EEG[:n_eeg], *ROTATION, separator=", ")
    title = "%OpenBCI Raw EEG Data\n%Sample Rate = 250.0 Hz\n"
    recording = read_text(title + rows.replace(".", decimal), "a.txt")
    assert_allclose(recording.signal, EEG[:n_eeg] * 1e-6)


@pytest.mark.parametrize("name", ["Other (2)", "other.1", "4"])
def test_a_digital_pin_gives_markers_by_its_name_or_number(read_text, name):
    header = "%Sample Rate = 250 Hz\nEXG Channel 0, EXG Channel 1, Other, Other, Other\n"
    text = format_table(*EEG[:2], INDEX * 0 + 192, INDEX // 125 % 2, CODES, header=header)
    assert not read_text(text).markers
    assert get_cues(read_text(text, marker_column=name)) == [(0.5, "1"), (1.5, "1")]


def test_mind_monitors_event_rows_are_markers_and_not_samples(read_text):
    times = [f"2025-03-04 10:00:{index / 256:06.3f}" for index in INDEX]
    rows = format_table(times, *ROTATION[:2], *EEG[:3], INDEX * 0 + 1).split("\n")
    for index, name in [(250, "/Marker/2"), (250, "/muse/elements/blink"), (0, "/Marker/1")]:
        rows.insert(index, f"{times[index]},,,,,,,{name}")
    header = "TimeStamp,Alpha_TP9,Gyro_X,RAW_TP9,RAW_AF7,AUX_RIGHT,HeadBandOn,Elements\n"
    recording = read_text(header + "\n".join(rows))
    assert_allclose(recording.signal, EEG[:2] * 1e-6)
    assert get_cues(recording) == [(0, "/Marker/1"), (250 / 256, "/Marker/2")]
    assert "1 events of the headband" in recording.notes[0]


@pytest.mark.parametrize("separator", ",;\t ")
def test_emotivs_labels_in_the_title_name_the_columns(read_text, separator):
    title = "title:a, sampling:250, labels:COUNTER AF3 T7 GYROX MARKER, chan:5, units:emotiv\n"
    text = format_table(INDEX % 128, *EEG[:2], ROTATION[0], CODES, header=title)
    recording = read_text(text.replace(",", separator))
    assert (recording.ch_names, get_cues(recording)) == (("AF3", "T7"), CUES)


@pytest.mark.parametrize("change_case", [str, str.lower, str.upper])
def test_emotivpros_marker_type_and_flags_are_neither_markers_nor_eeg(read_text, change_case):
    header = "EEG.AF3,EEG.T7,EEG.RawCq,SaturationFlag,MarkerIndex,MarkerType,MarkerValueInt\n"
    columns = *EEG[:2], *ROTATION[:2], CODES, 1 * (CODES > 0), CODES
    recording = read_text(format_table(*columns, header=change_case(header)), sfreq=250)
    assert (len(recording.ch_names), count_names(recording)) == (2, {"1": 1, "2": 1})


@pytest.mark.parametrize(("n_eeg", "n_sensors"), [(8, 3), (20, 0), (32, 4)])
def test_an_easy_file_is_in_nanovolts_and_takes_its_names_from_the_info_file(
    read_text, tmp_path, n_eeg, n_sensors
):
    columns = *(EEG[:n_eeg] * 1000), *EEG[-4:][:n_sensors], CODES, 1_700_000_000_000 + 2 * INDEX
    text = format_table(*columns, separator="\t")
    recording = read_text(text, "a.easy")
    assert_allclose(recording.signal, EEG[:n_eeg] * 1e-6)
    assert get_cues(recording) == [(0.25, "1"), (0.5, "2")]
    assert get_cues(read_text(text.replace("\n", "\t\n"), "a.easy")) == get_cues(recording)
    montage = "".join(f"\tChannel {n + 1}: E{n}\n" for n in range(n_eeg))
    (tmp_path / "a.info").write_text("EEG montage:\n" + montage)
    assert read_text(text, "a.easy").ch_names[:2] == ("E0", "E1")
