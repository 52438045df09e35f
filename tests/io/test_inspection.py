import shlex

import numpy as np
import pytest

from bcibroad.cli import main
from bcibroad.cli.inspect import inspect
from bcibroad.io.inspection import find_suspect_channels
from bcibroad.io.loading import load_trials, read_recording


def test_suspect_channels_are_named_with_their_faults(make_raw, save):
    def damage_signal(signal):
        signal[0], signal[1, 3000:], signal[2, 5] = 0, 0.1875, np.nan
        signal[3] *= 50

    faults = find_suspect_channels(
        read_recording(save(make_raw(list("ABCDEFG"), edit=damage_signal)))
    )
    assert faults == {
        "A": "flat",
        "B": "railed in 50% of the recording",
        "C": "NaN in 2% of the recording",
        "D": "50 times the amplitude of the other channels",
    }


def test_inspect_shows_the_file_and_suggests_events(make_raw, save, capsys):
    inspect(save(make_raw(["C3", "C4", "EOG"], extra=[(0, 0, "\x1b[2Jstart")])))
    assert capsys.readouterr().out.splitlines() == [
        "File       run_raw.fif",
        "Rate       100 Hz",
        "Length     6000 samples, 60.0 s",
        "Channels   2 EEG: C3, C4",
        "Left out   EOG (EOG)",
        "Markers    ?[2Jstart (1), a (5) and b (5)",
        "Suggested  --events a b",
    ]


SHARED_FILES = {
    "files/B0104E.gdf": 160,
    "files/openbci_16ch.xdf": 60,
    "files/openbci_state_column.csv --sfreq 250": 8,
    "failing/bci2000.dat": 16,
    "failing/biosemi_high_bits.bdf": 16,
    "failing/brainflow_other_board.csv --sfreq 250": 8,
    "failing/doubled_rows.csv --sfreq 250": 8,
    "failing/edf_latin1.edf": 16,
    "failing/edf_legacy_encoding.edf": 16,
    "failing/emotiv_labels_line.csv": 12,
    "failing/emotivpro.csv": 12,
    "failing/emotivpro.edf": 16,
    "failing/enobio.easy": 4,
    "failing/enobio.nedf": 8,
    "failing/gdf_2_22.gdf": 16,
    "failing/gdf_rejected_trials.gdf": 20,
    "failing/mat_continuous.mat": 20,
    "failing/mat_train_and_test.mat --sfreq 128": 20,
    "failing/microvolts_raw.fif": 16,
    "failing/mind_monitor.csv": 4,
    "failing/non_latin_markers.csv": 12,
    "failing/openbci_digital_buttons.txt": 6,
    "failing/xdf_damaged_footer.xdf": 16,
    "failing/xdf_emotiv.xdf": 12,
    "failing/xdf_markers_with_rate.xdf": 16,
    "failing/xdf_unicorn_unlabelled.xdf": 14,
}


@pytest.mark.parametrize("arguments", SHARED_FILES)
def test_the_suggested_options_give_every_trial(shared_data, capsys, arguments):
    name, *flags = arguments.split()
    assert main(["inspect", str(shared_data / name), *flags]) == 0
    options = {}
    for word in shlex.split(capsys.readouterr().out.splitlines()[-1])[1:]:
        if word.startswith("--"):
            values = options[word[2:].replace("-", "_")] = []
        else:
            values.append(word)
    sfreq = float(flags[1]) if flags else None
    trials = load_trials(shared_data / name, window=(0, 0.1), sfreq=sfreq, **options)
    assert len(trials) == SHARED_FILES[arguments]
    assert len(set(trials.y)) > 1


def test_inspect_points_out_markers_that_are_sent_twice(make_raw, save, capsys):
    inspect(save(make_raw(extra=[(3 + 10 * index, 0, "a") for index in range(5)])))
    assert "a come in pairs, 1.0 s apart" in capsys.readouterr().out


def test_inspect_suggests_the_channels_of_a_file_in_doubt(make_raw, save, capsys):
    inspect(save(make_raw(["C3", "C4", "Lever"])))
    assert capsys.readouterr().out.endswith("--channels C3 C4 --events a b\n")


def test_a_file_without_a_rate_is_shown_without_one(tmp_path, capsys):
    np.savez(tmp_path / "a.npz", X=np.random.default_rng(0).random((4, 2, 50)), y=[1, 2, 1, 2])
    inspect(tmp_path / "a.npz")
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("--sfreq", "4 epochs of 50 samples\n", "--events 1 2"))
    assert "Hz" not in shown
