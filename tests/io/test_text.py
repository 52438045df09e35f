import numpy as np
import pytest
from numpy.testing import assert_allclose

from bcibroad.io.loading import load_trials, read_recording
from bcibroad.utils.errors import InputError
from tests.io.writers import count_names, format_table, get_cues

MICROVOLTS = np.random.default_rng(0).normal(0, 10, (600, 2)).round(3) + np.array([-45000, 0])
STATES = np.repeat(["Rest", "Left", "Right"], 200)
ROWS = [f"{i / 100},{a:.3f},{b:.3f},{STATES[i]}" for i, (a, b) in enumerate(MICROVOLTS)]
CLEAN = "\n".join(["Time,C3,C4,State", *ROWS]) + "\n"


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, name="a.csv", sfreq=100, **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_recording(tmp_path / name, sfreq=sfreq, **options)

    return write_and_read


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 30),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "padding": CLEAN.replace(",", " , "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
    "title": "Calibration, day 2\n\n# Exported: 2024-03-01\n" + CLEAN,
    "title with a quote": 'Screen 24" wide\n' + CLEAN,
    "excel separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "numpy header": "# " + CLEAN,
    "numpy header with spaces": "# " + CLEAN.replace(",", " "),
    "units row": CLEAN.replace("\n", "\ns,uV,uV,\n", 1),
    "dashes for units": CLEAN.replace("\n", "\ns,-,-,-\n", 1),
    "initials in the title": "Subject MV\n" + CLEAN,
    "remarks": CLEAN.replace("\n", ",Left\n").replace("Left", "Remarks", 1),
    "units in names": CLEAN.replace("C3,C4", "C3 (µV),C4_uV"),
    "empty rows": CLEAN.replace("\n3.0,", "\n\n  \n,,,\n3.0,") + ",,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "total row": CLEAN + "Total,1,2,\n",
    "typographic minus": CLEAN.replace("-", "−"),
    "state in another case": CLEAN.replace("Left", "LEFT ", 1),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "decimal commas after commas": CLEAN.replace(",", ", ").replace(".", ","),
    "r row numbers": "C3,C4,State\n" + format_table(range(1, 601), *MICROVOLTS.T, STATES),
    "every row twice": "Time,C3,C4,State\n" + "".join(f"{row}\n{row}\n" for row in ROWS),
    "pandas index": format_table(["", *range(600)], CLEAN.split()),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_as_people_save_it_gives_the_clean_result(read_text, spelling):
    recording = read_text(SPELLINGS[spelling])
    assert recording.ch_names == ("C3", "C4")
    assert_allclose(recording.signal, MICROVOLTS.T * 1e-6, atol=1e-13)
    assert [m[:3] for m in recording.markers] == [(0, "Rest", 2), (2, "Left", 2), (4, "Right", 2)]


@pytest.mark.parametrize("name", ["it's [1].csv", "a*.CSV", "sub=1.txt"])
def test_a_files_name_is_neither_a_pattern_nor_sql(read_text, name):
    read_text(CLEAN, "ab.CSV")
    assert read_text(CLEAN, name).n_samples == 600


def test_the_rate_is_never_taken_from_timestamps(read_text):
    with pytest.raises(InputError, match=r"about 100 Hz.*`sfreq=100`"):
        read_text(CLEAN, sfreq=None)


@pytest.mark.parametrize(
    ("title", "sfreq"),
    [
        ("%Sample Rate = 128.0 Hz", 128),
        ("sampling_rate,128,8", 128),
        ("# fs: 1.280000e+02", 128),
        ("# Sample rate: 1,000", 1000),
        ("# Sample rate: 1.000 Hz", 1000),
        ("# Sample rate: 250.000", 250),
        ("# Sample rate: 127,5 Hz", 127.5),
        ("# Sampling frequency (kHz): 0.5", 500),
        ("title:a, sampling rate:eeg_128;mot_32, version:2", 128),
    ],
)
def test_a_rate_above_the_table_is_used_in_any_spelling(read_text, title, sfreq):
    text = format_table(*MICROVOLTS.T, header=f"{title}\nC3,C4\n")
    assert read_text(text, sfreq=None).sfreq == sfreq


def test_a_rate_that_the_clock_contradicts_is_refused_until_it_is_given(read_text):
    with pytest.raises(InputError, match=r"declares 200 Hz.*advance at 100 Hz"):
        read_text("# fs: 200\n" + CLEAN, sfreq=None)
    assert read_text("# fs: 200\n" + CLEAN, sfreq=100).sfreq == 100
    with pytest.raises(InputError, match=r"`sfreq` is 250 Hz.*advance at 100 Hz"):
        read_text(CLEAN, sfreq=250)


@pytest.mark.parametrize("burst", [1, 10, 50])
@pytest.mark.parametrize("ticks_per_second", [1, 1e3, 1e6])
def test_a_clock_in_bursts_and_any_unit_confirms_the_true_rate(read_text, burst, ticks_per_second):
    clock = (1.7e9 + np.arange(600) // burst * burst / 100) * ticks_per_second
    recording = read_text(format_table(clock, *MICROVOLTS.T, header="time,C3,C4\n"))
    assert (recording.sfreq, recording.discontinuities) == (100, ())


@pytest.mark.parametrize("first_lost", [100, 250])
def test_a_short_loss_that_the_counter_shows_is_a_discontinuity(read_text, first_lost):
    counter = np.delete(np.arange(630) % 256, np.arange(first_lost, first_lost + 30))
    recording = read_text(format_table(counter, *MICROVOLTS.T, header="Sample Index,C3,C4\n"))
    assert recording.discontinuities == (first_lost,)


def test_the_loss_of_one_sample_is_counted_but_drops_no_trial(read_text):
    counter = np.delete(np.arange(601) % 256, 100)
    recording = read_text(format_table(counter, *MICROVOLTS.T, header="counter,C3,C4\n"))
    assert recording.discontinuities == ()
    assert "shows 1 losses" in recording.notes[-1]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_until_it_is_named(read_text, encoding):
    content = CLEAN.replace("Left", "Mão").encode(encoding)
    with pytest.raises(InputError, match="`encoding="):
        read_text(content)
    assert "Mão" in count_names(read_text(content, encoding=encoding))


@pytest.mark.parametrize(("scale", "unit"), [(1e-6, None), (1e-3, None), (1, None), (1e3, "nV")])
def test_the_unit_is_given_or_follows_from_the_amplitude(read_text, scale, unit):
    recording = read_text(format_table(*(MICROVOLTS.T * scale), header="C3,C4\n"), unit=unit)
    assert_allclose(recording.signal, MICROVOLTS.T * 1e-6)


@pytest.mark.parametrize("header", ["", "0,1,2,3,4\n", "a,b,c,d,e\n"])
def test_counters_clocks_and_labels_are_no_eeg_whatever_their_names(read_text, header):
    index = np.arange(600)
    columns = index % 256, *MICROVOLTS.T, 1.7e9 + index // 7 * 0.07, index // 200 % 2 + 1
    recording = read_text(format_table(*columns, header=header))
    assert_allclose(recording.signal, MICROVOLTS.T * 1e-6)
    assert [marker.name for marker in recording.markers] == ["1", "2", "1"]


def test_decimal_commas_need_no_header(read_text):
    recording = read_text(format_table(*MICROVOLTS.T, separator=";").replace(".", ","))
    assert_allclose(recording.signal, MICROVOLTS.T * 1e-6)


@pytest.mark.parametrize("name", ["Marker", "what"])
def test_a_marker_column_may_be_empty_for_long(read_text, name):
    cells = [""] * 500 + ["2.000000"] + [""] * 99
    recording = read_text(format_table(*MICROVOLTS.T, cells, header=f"C3,C4,{name}\n"))
    assert (recording.ch_names, get_cues(recording)) == (("C3", "C4"), [(5, "2")])


def test_two_marker_columns_do_not_mix_their_codes(read_text):
    first, second = np.arange(600) // 300 + 1, np.arange(600) // 200 + 2
    text = format_table(*MICROVOLTS.T, first, second, header="C3,C4,label,state\n")
    recording = read_text(text)
    for events, onsets in [([1, 2], [0, 3]), ([2, 3], [0, 2]), (["label:2", 4], [3, 4])]:
        assert load_trials(recording, events, window=(0, 1)).onset.tolist() == onsets
    with pytest.raises(InputError, match="label:2 and state:2"):
        load_trials(recording, [2])
    assert get_cues(read_text(text, marker_column="LABEL")) == [(0, "1"), (3, "2")]


def test_brainflows_unnamed_columns_are_known_by_their_positions(read_text):
    rng, index = np.random.default_rng(0), np.arange(600)
    eeg, motion = rng.normal(0, 50, (8, 600)), rng.normal(0, 0.3, (3, 600))
    other = rng.integers(0, 256, (10, 600))
    columns = index % 256, *eeg, *motion, *other, 1.7e9 + index / 100, 3.0 * (index == 100)
    recording = read_text(format_table(*columns, separator="\t"))
    assert_allclose(recording.signal, eeg * 1e-6)
    assert get_cues(recording) == [(1, "3")]


def test_a_jump_of_the_clock_is_a_discontinuity(read_text):
    milliseconds = 10 * np.arange(600) + 60_000 * (np.arange(600) >= 250)
    assert read_text(
        format_table(milliseconds, *MICROVOLTS.T, header="time,C3,C4\n")
    ).discontinuities == (250,)


@pytest.mark.parametrize("cell", ["", "NaN", "n/a"])
def test_a_missing_value_is_nan_and_keeps_its_row(read_text, cell):
    signal = read_text(CLEAN.replace(ROWS[400], f"4.0,{cell},1.0,Right")).signal
    assert np.argwhere(np.isnan(signal)).tolist() == [[0, 400]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace(ROWS[400], "4.0,#DIV/0!,1.0,Right"), 'C3 has "#DIV/0!" at sample 401'),
        (CLEAN.replace(ROWS[400], "4.0,-45,000.1,1.0,Right"), "sample 401 has more cells"),
        (CLEAN.replace(ROWS[9], "0.09,-45,000.1,1.0,Rest"), "sample 10 has more cells"),
        (CLEAN.replace(",", "\t").replace("-45", "-45,").replace("-44", "-44,"), "plain number"),
        ("C3,C4,State\n" + '"2,001.5","1,998.5",a\n' * 9, "plain number"),
        ("C3,C4,Cz\n" + "1.5,2.5,3.5 uV\n" * 9, 'Cz has "3.5 uV"'),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("Time", "Index,Time"), "5 names, but its rows have 4 cells"),
        ("Time,C3,C4\n", "no rows of samples"),
        ("\n\n", "empty"),
        (format_table(*np.ones((3000, 5))), "over the limit"),
    ],
    ids=lambda value: value[:25] if len(value) < 50 else "",
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(read_text, text, cause):
    with pytest.raises(InputError, match=cause):
        read_text(text)


def test_openbcis_state_column_gives_a_trial_per_run_of_one_value(shared_data):
    trials = load_trials(
        shared_data / "files/openbci_state_column.csv", ["left", "right"], sfreq=250
    )
    assert trials.X.shape == (8, 8, 500)
    assert trials.onset[:2].tolist() == [4550 / 250, 6920 / 250]
    assert np.abs(trials.X).max() < 1e-3


def test_openbcis_export_has_its_rate_and_eight_channels(shared_data):
    recording = read_recording(shared_data / "files/openbci_gui_export.txt")
    assert (recording.sfreq, recording.signal.shape) == (250, (8, 1500))
    assert recording.signal[0, 1] == pytest.approx(33957.30e-6)


def test_a_trial_column_separates_successive_trials_of_one_class(read_text):
    index = np.arange(600)
    recording = read_text(
        format_table(*MICROVOLTS.T, index // 200, index // 400, header="C3,C4,trial,label\n")
    )
    assert get_cues(recording) == [(0, "0"), (2, "0"), (4, "1")]


def test_openvibes_export_has_its_rate_and_simultaneous_events(read_text):
    index = np.arange(600)
    events = np.where(index == 256, "769:1", "")
    header = "Time:128Hz,Epoch,C3,C4,Event Id\n"
    recording = read_text(
        format_table(index / 128, index // 32, *MICROVOLTS.T, events, header=header), sfreq=None
    )
    assert get_cues(recording) == [(2, "1"), (2, "769")]
