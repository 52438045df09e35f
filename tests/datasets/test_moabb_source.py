import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import mne
import numpy as np
import pytest
from moabb import datasets
from moabb.datasets.download import get_dataset_path
from moabb.datasets.fake import FakeDataset
from moabb.datasets.utils import build_raw_from_epochs

from bcibroad import Preprocessing, evaluate_decoders
from bcibroad.datasets.moabb_source import _lock_first_load, make_dataset_sources
from bcibroad.utils.errors import InputError


class FakeLateCue(FakeDataset):
    """Its triggers come 2 s before the cue, at which the first channel has a spike."""

    def __init__(self, **options):
        super().__init__(("1", "2"), n_subjects=2, n_events=6, duration=60, seed=0, **options)
        self.interval = [2, 6]

    def _generate_raw(self, n_events, duration):
        get_dataset_path("fake", None)  # as every real data set does
        raw = super()._generate_raw(n_events, duration)
        for trigger in self._generate_events(n_events, duration)[:, 0]:
            raw[0, trigger + 2 * self.sfreq] = 1e-3
        return raw


@pytest.mark.parametrize("stim", [True, False])
def test_the_window_counts_from_the_true_cue(stim):
    source = make_dataset_sources(FakeLateCue(stim=stim, annotations=not stim), ["2"])[0]
    trials = source.load(Preprocessing(None, (-0.5, 1)))
    assert trials.X[:, 0].argmax(axis=1).tolist() == [64] * 24
    assert (source.name, trials.sessions, len(trials.files)) == ("2", ("0", "1"), 4)
    assert trials.simulated


def test_the_report_names_the_data_set(tmp_path):
    evaluate_decoders(dataset=FakeLateCue(), subject=["1"], decoders="ts+lr", runs=1, out=tmp_path)
    assert "data set FakeDataset" in (tmp_path / "report.html").read_text("utf-8")


def test_mnes_settings_are_not_written(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("MNE_DATA")
    for name in ("HOME", "USERPROFILE", "_MNE_FAKE_HOME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    make_dataset_sources(FakeLateCue())[0].load(Preprocessing((8, 30), (0, 1)))
    assert mne.get_config("MNE_DATA") is None
    assert not list(tmp_path.rglob("*.json"))
    assert capsys.readouterr().out == ""


def test_a_data_set_is_found_by_name_and_its_fingerprint_is_stable():
    first, second = make_dataset_sources("bnci2014-001", [1, 2], ["left_hand=left", "feet"])
    again = make_dataset_sources("BNCI2014_001", [1], ["left_hand=left", "feet"])[0]
    assert first.compute_fingerprint() == pickle.loads(pickle.dumps(again)).compute_fingerprint()
    assert first.compute_fingerprint() != second.compute_fingerprint()


def test_a_data_set_in_other_units_comes_out_in_volts():
    dataset = FakeLateCue()
    dataset.unit_factor = 1e3
    assert np.isclose(
        make_dataset_sources(dataset)[0].load(Preprocessing(None, (0, 1))).X.max(), 1e-6, atol=0
    )


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["BNCI2003_004"], "`subject="),
        (["Nothing2020"], "PhysionetMI"),
        (["BNCI2014_009"], "not motor imagery"),
        (["BNCI2014_001", [10]], "no subject 10. It has 1, 2"),
        (["BNCI2014_001", None, ["T1"]], "It has left_hand"),
    ],
)
def test_a_wrong_name_lists_the_valid_ones(arguments, advice):
    with pytest.raises(InputError, match=advice):
        make_dataset_sources(*arguments)


@pytest.fixture
def make_source(monkeypatch):
    """Make a source of one of MOABB's real classes, whose only run holds generated trials."""
    monkeypatch.setattr("moabb.datasets.base.get_download_provider", lambda: "upstream")

    def make_generated_source(name, class_indices, seconds=4.0, onset_sample=0):
        (source,) = make_dataset_sources(name, [1])
        source.events = dict(list(source.events.items())[:2])
        codes = np.array(list(source.dataset.event_id.values()))[class_indices]
        X = np.random.default_rng(0).normal(0, 10, (len(codes), 3, round(seconds * 100)))
        X[:, 0, onset_sample] = 1e3
        raw = build_raw_from_epochs(
            X, ["C3", "Cz", "C4"], 100, codes, "spherical_1005", onset_sample=onset_sample
        )
        source.dataset._get_single_subject_data = lambda subject: {"0": {"0": raw}}
        return source

    return make_generated_source


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("BNCI2014_001", (0.5, 2.5)),
        ("BNCI2020_001", (0.5, 2.5)),
        ("Kaya2018", (0, 1)),
        ("Kaneshiro2015", (0, 0.496)),
        ("Nguyen2017_V", (0, 1.5)),
    ],
)
def test_the_default_window_lies_inside_the_trial(name, expected):
    assert make_dataset_sources(name, [1])[0].default_window == expected


def test_an_interval_that_starts_before_the_event_does_not_move_the_cue(make_source):
    source = make_source("BNCI2020_001", [0, 1] * 3, seconds=6, onset_sample=250)
    assert source.load(Preprocessing(None, (-1, 1))).X[:, 0].argmax(axis=1).tolist() == [100] * 6


def test_a_window_that_reaches_a_cue_of_another_class_is_refused(make_source):
    source = make_source("Kaya2018", [0, 1] * 5, seconds=1)
    assert len(source.load(Preprocessing(window=(-0.5, 2)))) == 9
    with pytest.raises(InputError, match=r"as little as 2\.00 s"):
        source.load(Preprocessing())


def test_a_rare_trial_that_reaches_a_cue_of_another_class_is_left_out(make_source):
    trials = make_source("Kaya2018", [0] * 10 + [1] * 10, seconds=1).load(Preprocessing())
    assert trials.left_out["reaches a cue of another class"] == 1
    assert 9 not in trials.number


@pytest.mark.parametrize(
    ("name", "n_trials"), [("Cho2017", 48), ("Wairagkar2018", 48), ("Nguyen2017_L", 16)]
)
def test_data_sets_that_moabb_sorts_by_class_have_no_onsets(make_source, name, n_trials):
    source = make_source(name, [0] * 24 + [1] * 24)
    trials = source.load(Preprocessing(window=source.default_window))
    assert (len(trials), source.independent_trials) == (n_trials, True)
    assert np.isnan(trials.onset).all()


def test_a_class_sorted_data_set_gets_a_score(make_source):
    source = make_source("Cho2017", [0] * 24 + [1] * 24)
    scores = evaluate_decoders(dataset=source.dataset, subject=[1], decoders="csp+lda", runs=1)
    assert scores["n_test"].tolist() == [48]


def test_executed_runs_are_not_pooled_with_imagined_ones():
    dataset = make_dataset_sources("Ofner2017", [1])[0].dataset
    assert (dataset.imagined, dataset.executed) == (True, False)


def test_a_license_is_accepted_only_on_request(monkeypatch):
    def raise_download_error(dataset, subjects):
        raise AttributeError(f"accept={dataset.accept}")

    monkeypatch.setattr(datasets.Shin2017A, "get_data", raise_download_error)
    with pytest.raises(InputError, match="`accept_license=True`"):
        make_dataset_sources("Shin2017A", [1])[0].load(Preprocessing())
    with pytest.raises(InputError, match=r"could not load .*accept=True"):
        make_dataset_sources("Shin2017A", [1], accept_license=True)[0].load(Preprocessing())


def test_concurrent_first_loads_download_a_shared_file_once(tmp_path, monkeypatch):
    monkeypatch.setenv("MNE_DATA", str(tmp_path))
    downloads = []

    def load_subject(subject):
        with _lock_first_load("Test", subject):
            if not downloads:
                time.sleep(0.1)
                downloads.append(subject)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(load_subject, range(3)))
    assert len(downloads) == 1
