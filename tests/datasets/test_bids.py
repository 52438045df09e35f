from datetime import UTC, datetime

import mne_bids
import pytest
from numpy.testing import assert_allclose

from bcibroad import Preprocessing
from bcibroad.datasets.bids import read_bids
from bcibroad.io.loading import load_trials
from bcibroad.utils.errors import InputError

AB = ["a", "b"]


@pytest.fixture
def add_recording(tmp_path):
    """Add a recording to a BIDS data set, as MNE-BIDS writes it."""

    def write_recording(raw, subject="01", task="imagery", day=1, **entities):
        path = mne_bids.BIDSPath(
            subject, task=task, root=tmp_path / "bids", datatype="eeg", **entities
        )
        raw.set_meas_date(datetime(2024, 3, day, tzinfo=UTC))
        options = {"format": "BrainVision", "allow_preload": True, "verbose": "error"}
        return mne_bids.write_raw_bids(raw, path, **options).fpath

    return write_recording


def test_a_bids_copy_gives_the_trials_of_the_original(make_raw, save, add_recording, tmp_path):
    raw = make_raw(["C3", "Cz", "C4", "X"], ["eeg", "eeg", "eeg", "eog"], extra=[(3, 1, "BAD_x")])
    raw.info["bads"] = ["Cz"]
    expected = load_trials(save(raw), AB)
    add_recording(raw)
    (source,) = read_bids(tmp_path / "bids", AB)
    trials = source.load(Preprocessing((8, 30), (0.5, 2.5)))
    assert (source.name, trials.ch_names, trials.left_out) == (
        "01",
        ("C3", "C4"),
        {"in a BAD span": 1},
    )
    assert_allclose(trials.X, expected.X, atol=1e-11)


def test_sessions_follow_their_dates_and_runs_without_the_markers_are_skipped(
    make_raw, add_recording, tmp_path
):
    add_recording(make_raw(), session="post", day=9)
    add_recording(make_raw(), session="pre", day=2)
    add_recording(make_raw().set_annotations(None), session="pre", task="rest")
    trials = read_bids(tmp_path / "bids", AB)[0].load(Preprocessing(None, (0, 1)))
    assert (trials.sessions, len(trials)) == (("pre", "post"), 20)


def test_a_task_can_be_chosen(make_raw, add_recording, tmp_path):
    add_recording(make_raw(), task="hands")
    add_recording(make_raw(), task="feet")
    assert (
        len(read_bids(tmp_path / "bids", AB, task="feet")[0].load(Preprocessing(None, (0, 1))))
        == 10
    )
    with pytest.raises(InputError, match="It has feet and hands"):
        read_bids(tmp_path / "bids", AB, task="rest")


def test_an_inherited_events_table_replaces_the_files_own_markers(make_raw, save, tmp_path):
    path = save(make_raw(), "sub-1/eeg/sub-1_task-mi_eeg.edf")
    rows = "onset\tduration\ttrial_type\tvalue\n4\tn/a\ta\t1\n9\t1\tn/a\t2.0\n"
    (tmp_path / "task-mi_events.tsv").write_text(rows)
    (tmp_path / "task-other_run-1_events.tsv").write_text("onset\n")
    assert load_trials(path, ["a", "2"]).onset.tolist() == [4, 9]


def test_a_damaged_file_fails_only_its_own_subject(make_raw, add_recording, tmp_path):
    add_recording(make_raw(), "01").write_bytes(b"damaged")
    add_recording(make_raw(), "02")
    damaged, intact = read_bids(tmp_path / "bids", AB)
    assert len(intact.load(Preprocessing(None, (0, 1)))) == 10
    with pytest.raises(InputError, match="sub-01"):
        damaged.load(Preprocessing(None, (0, 1)))


def test_a_directory_that_is_not_bids_is_refused(tmp_path):
    with pytest.raises(InputError, match="no EEG recordings in the BIDS layout"):
        read_bids(tmp_path, AB)


def test_several_tasks_with_the_markers_are_refused_until_named(make_raw, add_recording, tmp_path):
    for subject, task in [("01", "imagery"), ("02", "imagery"), ("02", "execution")]:
        add_recording(make_raw(), subject, task)
    with pytest.raises(InputError, match="tasks execution and imagery"):
        read_bids(tmp_path / "bids", AB)
    sources = read_bids(tmp_path / "bids", AB, task=["imagery", "execution"])
    assert [len(source.train) for source in sources] == [1, 2]


def test_derivatives_are_not_recordings(make_raw, add_recording, save, tmp_path):
    add_recording(make_raw())
    save(make_raw(), "bids/derivatives/clean/sub-01/eeg/sub-01_task-imagery_eeg.edf")
    assert [len(source.train) for source in read_bids(tmp_path / "bids", AB)] == [1]


@pytest.mark.parametrize(
    ("name", "session"),
    [
        ("eeg/sub-01_task-mi_eeg.EDF", "1"),
        ("eeg/sub-01_task-mi_block-2_eeg.edf", "1"),
        ("eeg/sub-01_task-motor-imagery_eeg.edf", "1"),
        ("eeg/sub-01_run-1_task-mi_eeg.edf", "1"),
        ("eeg/sub-01_eeg.edf", "1"),
        ("ses-pre/eeg/sub-01_task-mi_eeg.edf", "pre"),
    ],
)
def test_a_name_that_breaks_a_minor_rule_is_still_found(tmp_path, name, session):
    path = tmp_path / "sub-01" / name
    path.parent.mkdir(parents=True)
    path.touch()
    (source,) = read_bids(tmp_path)
    assert (source.name, source.train, source.sessions) == ("01", (path,), (session,))
