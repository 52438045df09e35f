"""The decoders inside MOABB's own evaluations."""

import shutil
from functools import wraps
from pathlib import Path

import moabb
import pytest
from moabb.analysis.results import get_pipeline_digest
from moabb.datasets.fake import FakeDataset
from moabb.evaluations import (
    CrossSessionEvaluation,
    CrossSubjectEvaluation,
    WithinSessionEvaluation,
)
from moabb.paradigms import LeftRightImagery, MotorImagery
from moabb.pipelines.utils import parse_pipelines_from_directory
from sklearn.pipeline import make_pipeline

from bcibroad import Decoder, moabb_configs, moabb_pipelines
from bcibroad.decoding.registry import DECODERS
from benchmarks.moabb_physionet import LocalPhysionet

MOTOR_CHANNELS = [
    "Fc3.",
    "Fc4.",
    "C5..",
    "C3..",
    "C1..",
    "Cz..",
    "C2..",
    "C4..",
    "C6..",
    "Cp3.",
    "Cp4.",
]

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.fixture
def pipeline_directory(tmp_path):
    """A copy, since MOABB leaves lock files beside those that it reads."""
    return str(shutil.copytree(Path(__file__).parents[2] / "pipelines", tmp_path / "pipelines"))


def test_the_yaml_files_are_the_pipelines_that_python_gives(pipeline_directory):
    def format_configs(configs):
        return {c["name"]: (c["paradigms"], repr(c["pipeline"].get_params())) for c in configs}

    assert format_configs(parse_pipelines_from_directory(pipeline_directory)) == format_configs(
        moabb_configs()
    )


def test_an_upgrade_changes_moabbs_cache_key(monkeypatch):
    def compute_digest():
        return get_pipeline_digest(make_pipeline(None), moabb_pipelines("csp+lda")["csp+lda"])

    digest = compute_digest()
    assert compute_digest() == digest
    monkeypatch.setattr("bcibroad.decoding.decoder.version", lambda name: "99.0")
    assert compute_digest() != digest


@pytest.mark.parametrize("from_yaml", [True, False])
def test_moabbs_benchmark_runs_the_pipelines(from_yaml, pipeline_directory, tmp_path):
    dataset = FakeDataset(["left_hand", "right_hand"], n_sessions=2, n_runs=1, n_subjects=1, seed=0)
    results = moabb.benchmark(
        pipeline_directory if from_yaml else moabb_configs("csp+lda"),
        evaluations=["CrossSession"],
        paradigms=["LeftRightImagery"],
        include_datasets=[dataset],
        results=str(tmp_path),
        output=str(tmp_path),
        n_jobs=1,
    )
    assert set(results["pipeline"]) == (set(DECODERS) if from_yaml else {"csp+lda"})
    assert results["score"].between(0, 1).all()


def run_evaluation(evaluation, paradigm, dataset, cache, pipelines, **settings):
    evaluation = evaluation(paradigm, [dataset], random_state=0, hdf5_path=str(cache), **settings)
    return evaluation.process(pipelines).groupby("pipeline")["score"].mean()


@pytest.mark.parametrize(
    "evaluation", [WithinSessionEvaluation, CrossSessionEvaluation, CrossSubjectEvaluation]
)
@pytest.mark.parametrize(
    ("paradigm", "min_score"),
    [
        (LeftRightImagery(channels=MOTOR_CHANNELS), 0.6),
        (MotorImagery(n_classes=3, channels=MOTOR_CHANNELS), 0.35),
    ],
    ids=["two classes", "three classes"],
)
def test_every_decoder_beats_chance_in_moabb(
    evaluation, paradigm, min_score, shared_data, tmp_path
):
    subjects = [1, 2, 7] if evaluation is CrossSubjectEvaluation else [7]
    dataset = LocalPhysionet(
        shared_data / "physionet", subjects, evaluation is CrossSessionEvaluation
    )
    scores = run_evaluation(evaluation, paradigm, dataset, tmp_path, moabb_pipelines())
    assert set(scores.index) == set(DECODERS)
    assert (scores > min_score).all(), scores


def test_moabb_may_pass_epochs(shared_data, tmp_path):
    dataset, pipelines = (
        LocalPhysionet(shared_data / "physionet", [7]),
        moabb_pipelines("csp+lpbls"),
    )
    arrays, epochs = (
        run_evaluation(
            WithinSessionEvaluation,
            LeftRightImagery(),
            dataset,
            tmp_path / str(kind),
            pipelines,
            return_epochs=kind,
        )
        for kind in (False, True)
    )
    assert epochs.item() == pytest.approx(arrays.item(), abs=0.02)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("train_and_target_unlabeled_50p", {"subjects", "X_target_unlabeled"}),
        ("train_and_target_labeled_50p", {"subjects", "X_target_labeled", "y_target_labeled"}),
    ],
)
def test_moabbs_transfer_modes_reach_the_decoder(
    mode, expected, shared_data, tmp_path, monkeypatch
):
    calls, fit = [], Decoder.fit

    def record_fit(*arguments, **keywords):
        calls.append(set(keywords))
        return fit(*arguments, **keywords)

    monkeypatch.setattr(Decoder, "fit", wraps(fit)(record_fit))
    dataset = LocalPhysionet(shared_data / "physionet", [1, 2, 7])
    paradigm, pipelines = (
        LeftRightImagery(channels=MOTOR_CHANNELS),
        moabb_pipelines("riemann+lpbls"),
    )
    scores = run_evaluation(
        CrossSubjectEvaluation, paradigm, dataset, tmp_path, pipelines, cs_mode=mode
    )
    assert calls == [expected] * 3
    assert scores.item() > 0.7
