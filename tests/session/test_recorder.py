"""The files of a session, read back by MNE and by bcibroad."""

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bcibroad import InputError, load_trials, read_recording
from bcibroad.session.directory import SessionDirectory
from bcibroad.session.recorder import Recorder

SFREQ = 300.0
SIGNAL = np.random.default_rng(0).normal(0, 1e-5, (3, 6000))
TIMESTAMPS = 1000 + np.arange(6000) / SFREQ


def record_run(path, cues=((1002.0, "left"), (1008.0, "right")), simulated=False):
    recorder = Recorder(path, ["C3", "Cz", "C4"], SFREQ, simulated=simulated)
    recorder.append_samples(SIGNAL, TIMESTAMPS)
    for onset, label in cues:
        recorder.add_marker("Stimulus", label, onset, 4.0)
    recorder.close()
    return path


@given(chunk_size=st.integers(40, 3000), sample_count=st.integers(1, 6000))
def test_mne_reads_every_sample_and_reached_marker_of_an_unclosed_file(
    tmp_path_factory, chunk_size, sample_count
):
    path = tmp_path_factory.mktemp("run") / "run.vhdr"
    recorder = Recorder(path, ["C3", "A, B", "左"], SFREQ)
    recorder.add_marker("Stimulus", "left", TIMESTAMPS[3000] + 0.001, 4.0)
    for start in range(0, sample_count, chunk_size):
        rows = slice(start, min(start + chunk_size, sample_count))
        recorder.append_samples(SIGNAL[:, rows], TIMESTAMPS[rows])
    raw = mne.io.read_raw_brainvision(path, preload=True, verbose="error")
    recorder.close()
    assert (raw.ch_names, raw.info["sfreq"]) == (["C3", "A, B", "左"], pytest.approx(SFREQ))
    np.testing.assert_allclose(raw.get_data(), SIGNAL[:, :sample_count], rtol=1e-6)
    assert raw.annotations.onset.tolist() == pytest.approx([10.0] * (sample_count > 3001))


def test_trials_that_span_a_gap_or_were_interrupted_are_left_out(tmp_path):
    recorder = Recorder(path := tmp_path / "run.vhdr", ["C3", "Cz", "C4"], SFREQ)
    recorder.append_samples(SIGNAL[:, :1200], TIMESTAMPS[:1200])
    recorder.append_samples(SIGNAL[:, 1200:], TIMESTAMPS[1200:] + 2)
    for onset, label in [(1002, "a"), (1005, "b"), (1008, "b"), (1013, "a"), (1018, "a")]:
        recorder.add_marker("Stimulus", label, onset, 4.0)
    recorder.add_marker("BAD", "interrupted", 1013, 4.0)
    recorder.close()
    trials = load_trials(path, ["a", "b"])
    assert (trials.y.tolist(), trials.onset.tolist()) == (["b", "a"], pytest.approx([6, 16]))
    assert sum(trials.left_out.values()) == 2


def test_a_simulated_recording_is_labeled(tmp_path):
    assert read_recording(record_run(tmp_path / "demo.vhdr", simulated=True)).simulated
    assert not read_recording(record_run(tmp_path / "real.vhdr")).simulated


def test_a_recorder_never_replaces_a_file(tmp_path):
    path = record_run(tmp_path / "run.vhdr")
    with pytest.raises(FileExistsError):
        record_run(path)
    assert read_recording(path).n_samples == len(TIMESTAMPS)


def test_a_later_session_continues_the_numbers_and_archives_runs_without_cues(tmp_path):
    first = SessionDirectory(tmp_path, simulated=False)
    cued = record_run(first.make_path("calibration.vhdr"))
    record_run(first.make_path("practice.vhdr"), cues=())
    later = SessionDirectory(tmp_path, simulated=False)
    assert list(tmp_path.glob("*.vhdr")) == later.list_cued_runs(["left"]) == [cued]
    assert later.count_cues() == {"left": 1, "right": 1}
    assert later.make_path("model.bci").name == "003-model.bci"
    assert read_recording(tmp_path / "uncued" / "002-practice.vhdr").n_samples == len(TIMESTAMPS)


@pytest.mark.parametrize("simulated", [False, True])
def test_real_and_simulated_sessions_never_share_a_directory(tmp_path, simulated):
    record_run(tmp_path / "001-calibration.vhdr", simulated=simulated)
    with pytest.raises(InputError, match="must not be mixed"):
        SessionDirectory(tmp_path, simulated=not simulated)
