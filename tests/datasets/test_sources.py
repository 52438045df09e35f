import pickle
import subprocess
import sys

import pytest

from bcibroad import Preprocessing
from bcibroad.datasets.sources import FileSource
from bcibroad.io.options import ReadOptions
from bcibroad.utils.errors import InputError

AB = ["a", "b"]


def test_test_files_are_a_later_session_and_equal_file_names_are_distinguished(make_raw, save):
    train, test = (save(make_raw(), f"day{day}/run_raw.fif") for day in (1, 2))
    trials = pickle.loads(pickle.dumps(FileSource("S", train, test, AB))).load(
        Preprocessing((8, 30), (0, 1))
    )
    assert trials.is_test.tolist() == [False] * 10 + [True] * 10
    assert trials.session.tolist() == trials.file.tolist() == [0] * 10 + [1] * 10
    assert trials.files == ("day1/run_raw.fif", "day2/run_raw.fif")


def test_files_are_grouped_by_session(make_raw, save):
    files = [save(make_raw(), f"{name}_raw.fif") for name in "xyz"]
    trials = FileSource("S", files, (), AB, sessions=["pre", "post", "pre"]).load(
        Preprocessing(None, (0, 1))
    )
    assert (trials.sessions, trials.session.tolist()) == (("pre", "post"), [0] * 20 + [1] * 10)
    assert trials.files == ("x_raw.fif", "z_raw.fif", "y_raw.fif")


def test_a_fixed_split_never_loses_a_side_silently(make_raw, save):
    test = save(make_raw(extra=[(0, 60, "BAD")]), "test_raw.fif")
    with pytest.raises(InputError, match=r"test files of S\. Left out: in a BAD span"):
        FileSource("S", save(make_raw()), test, AB).load(Preprocessing(None, (0, 1)))


def test_the_fingerprint_follows_data_sidecars_and_options(make_raw, save, tmp_path):
    path = tmp_path / "a.vhdr"
    source = FileSource("S", path, (), AB)
    fingerprints = [source.compute_fingerprint()]
    save(make_raw(), "a.vhdr")
    fingerprints.append(source.compute_fingerprint())
    path.touch()
    assert source.compute_fingerprint() == fingerprints[-1]
    for name in ("a.eeg", "a.vmrk", "a_events.tsv"):
        with (tmp_path / name).open("ab") as file:
            file.write(b" ")
        fingerprints.append(source.compute_fingerprint())
    for options in ({"channels": ["C3"]}, {"unit": "mV"}, {"sfreq": 100}):
        fingerprints.append(
            FileSource("S", path, (), AB, ReadOptions(**options)).compute_fingerprint()
        )
    fingerprints.append(FileSource("S", path, (), AB, sessions=["x"]).compute_fingerprint())
    fingerprints.append(FileSource("S", path, (), ["a=b", "b=a"]).compute_fingerprint())
    assert len(set(fingerprints)) == len(fingerprints)


def test_the_fingerprint_of_a_raw_follows_its_samples(make_raw):
    first, same, other = (
        FileSource("S", make_raw(seed=seed), (), AB).compute_fingerprint() for seed in (0, 0, 1)
    )
    assert first == same != other


def test_requested_channels_may_be_other_than_eeg(make_raw):
    source = FileSource("S", make_raw(["C3", "C4", "VEOG"], ["eeg", "eeg", "eog"]), (), AB)
    assert source.load(Preprocessing()).ch_names == ("C3", "C4")
    assert source.load(Preprocessing(ch_names=["VEOG"])).ch_names == ("VEOG",)


def test_sources_and_the_demo_load_neither_mne_nor_pandas():
    code = (
        "import sys, bcibroad.data.demo, bcibroad.datasets.iva;"
        "assert not {'mne', 'pandas', 'duckdb'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
