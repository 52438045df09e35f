from dataclasses import dataclass, replace

import joblib
import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pyriemann.estimation import Covariances
from pyriemann.spatialfilters import CSP
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from bcibroad import (
    InputError,
    Trials,
    evaluate_decoders,
    load_trials,
    make_decoder,
    write_simulation,
)
from bcibroad.api import run_evaluation_job
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.datasets.sources import Source
from bcibroad.evaluation import runner, scheduling
from bcibroad.evaluation.config import EvaluationConfig
from bcibroad.evaluation.validation import cross_validate_decoder
from tests.synthetic import make_arrays, make_trials


@dataclass
class CountingSource(Source):
    name: str
    trials: Trials
    load_count: int = 0

    def load(self, preprocessing):
        self.load_count += 1
        return self.trials.preprocess(preprocessing)

    def compute_fingerprint(self):
        return joblib.hash([self.trials.X, self.trials.y])


def make_sources(count=3, effect=0.3):
    return [
        CountingSource(f"P{seed}", make_trials(*make_arrays(30, 4, 64, seed=seed, effect=effect)))
        for seed in range(count)
    ]


def run_evaluation(sources, cache_directory=None, **options):
    config = EvaluationConfig(**{"decoders": "csp+bls", "runs": 1} | options)
    preprocessing = Preprocessing(None, None)
    return runner.run_evaluation(
        sources,
        config,
        preprocessing,
        controls=False,
        with_figures=False,
        cache_directory=cache_directory,
    )


def get_scores(evaluation):
    return evaluation.results.drop(columns="seconds")


def test_one_seed_gives_one_result_and_another_seed_another():
    first, again, other = (
        run_evaluation(make_sources(1, 0.1), seed=seed, runs=2).results["auc"] for seed in (0, 0, 1)
    )
    assert first.tolist() == again.tolist()
    assert len({*first, *other}) == 4


def test_saved_runs_are_reused_and_only_missing_ones_are_computed(tmp_path):
    sources = make_sources()
    run_evaluation(sources[:2], tmp_path)
    resumed = run_evaluation(sources, tmp_path)
    assert [source.load_count for source in sources] == [1, 1, 1]
    fresh = run_evaluation(sources)
    pd.testing.assert_frame_equal(get_scores(resumed), get_scores(fresh))
    pd.testing.assert_frame_equal(resumed.get_predictions("P0"), fresh.get_predictions("P0"))


@pytest.mark.parametrize("change", ["data", "option", "code", "damage"])
def test_nothing_outdated_or_damaged_is_reused(change, tmp_path, monkeypatch):
    (source,) = make_sources(1)
    run_evaluation([source], tmp_path)
    if change == "data":
        source.trials.X[0, 0, 0] += 1e-6
    elif change == "code":
        monkeypatch.setattr(scheduling, "compute_code_fingerprint", lambda: "another")
    elif change == "damage":
        next(tmp_path.iterdir()).write_text('{"scores": [')
    run_evaluation([source], tmp_path, seed=int(change == "option"))
    assert source.load_count == 2


def test_a_change_in_one_subject_invalidates_the_targets_that_it_trained(tmp_path):
    sources, options = make_sources(), {"split": "cross-subject", "align": "all"}
    before = run_evaluation(sources, tmp_path, **options).get_predictions("P0")
    sources[2].trials = replace(sources[2].trials, y=sources[2].trials.y[::-1])
    after = run_evaluation(sources, tmp_path, **options).get_predictions("P0")
    assert not np.allclose(before["p_a"], after["p_a"])


@pytest.mark.parametrize("name", ["csp+lpbls", "riemann+lpbls"])
def test_cross_subject_predicts_as_fit_with_a_target_does(name):
    sources = make_sources(4)
    evaluation = run_evaluation(sources, decoders=name, split="cross-subject", align="all")
    target, *others = (source.trials for source in sources)
    decoder = make_decoder(name, sfreq=128).fit(
        np.concatenate([trials.X for trials in others]),
        np.concatenate([trials.y for trials in others]),
        subjects=np.repeat(range(3), 30),
        X_target_unlabeled=target.X,
    )
    assert evaluation.results["n_train"].eq(90).all()
    assert_allclose(
        evaluation.get_predictions("P0")[["p_a", "p_b"]], decoder.predict_proba(target.X), atol=1e-6
    )


def test_a_group_of_held_out_subjects_is_predicted_as_if_each_were_alone_with_the_rest():
    sources, options = make_sources(5), {"split": "cross-subject", "runs": 2}
    grouped = run_evaluation(sources, subject_folds=2, **options)
    assert grouped.summary["n_train"].tolist() == [60, 90, 60, 90, 60]
    assert "2 groups" in grouped.notes["P4"][0]
    alone = run_evaluation([sources[1], *sources[3:]], subject_folds=0, **options)
    assert_allclose(grouped.get_predictions("P4")["p_a"], alone.get_predictions("P4")["p_a"])


def test_no_label_of_the_tested_subject_is_used_across_subjects():
    sources, options = (
        make_sources(),
        {"decoders": ["csp+lda", "riemann+lpbls"], "split": "cross-subject"},
    )
    before = run_evaluation(sources, **options).get_predictions("P0")
    sources[0].trials = replace(sources[0].trials, y=sources[0].trials.y[::-1])
    assert_allclose(run_evaluation(sources, **options).get_predictions("P0")["p_a"], before["p_a"])


def test_subjects_who_cannot_be_pooled_are_named_and_the_rest_share_a_rate_and_channels():
    sources = make_sources(7)
    sources[0].trials = make_trials(*make_arrays(30, 4, 128, seed=9), sfreq=256.0)
    sources[1].trials = sources[1].trials.pick(["E3", "E1", "E0"])
    sources[3].trials = sources[2].trials
    sources[4].trials = replace(sources[4].trials, y=np.char.upper(sources[4].trials.y))
    evaluation = run_evaluation(sources, split="cross-subject")
    assert list(evaluation.subjects) == ["P0", "P1", "P2", "P5", "P6"]
    assert evaluation.subjects["P0"].sfreq == 128
    assert evaluation.subjects["P6"].ch_names == ("E0", "E1", "E3")
    for name, cause in {"P3": "subject P2", "P4": "A, B"}.items():
        assert cause in evaluation.failures[name]


@pytest.mark.parametrize("split", ["within", "cross-subject"])
def test_permutations_distinguish_an_effect_from_none(split):
    with_effect, without_effect = (
        run_evaluation(make_sources(count, effect), decoders="csp+lda", split=split, permutations=9)
        for effect, count in [(1.0, 2), (0.0, 2)]
    )
    assert with_effect.summary["p"].min() == 1 / 10
    assert without_effect.summary["p"].mean() > 0.2


def test_the_papers_protocol_reports_its_best_parameter_set_and_says_that_it_is_optimistic():
    train, test = (make_trials(*make_arrays(30, seed=seed, effect=0.1)) for seed in (0, 1))
    results = evaluate_decoders(train=train, test=test, protocol="paper", runs=1).set_index(
        "decoder"
    )
    assert_allclose(results["accuracy"], results["best_of_run"])
    assert results["caveat"].str.contains("optimistic").all()
    assert results.loc["csp+lpbls", "accuracy"] >= results.loc["csp+bls", "accuracy"]
    assert results.loc["csp+bls", "accuracy"] > results.loc["csp+lda", "accuracy"]


def test_the_papers_best_parameter_set_is_chosen_on_the_mean_over_runs():
    results = evaluate_decoders(
        train=make_trials(*make_arrays(effect=0.1)), protocol="paper", decoders="csp+elm", runs=3
    )
    assert results["params"].nunique() == 1
    assert results["accuracy"].mean() < results["best_of_run"].mean()


def test_a_users_own_pipeline_is_scored_by_its_own_predictions():
    pipeline = make_pipeline(Covariances(), CSP(4), LinearDiscriminantAnalysis())
    train, test = (make_trials(*make_arrays(seed=seed, effect=0.1)) for seed in (0, 1))
    results = evaluate_decoders(train=train, test=test, decoders={"mine": pipeline}, runs=1)
    assert results["accuracy"].item() == pipeline.fit(train.X, train.y).score(test.X, test.y)


def test_if_no_subject_has_a_result_it_is_an_error():
    sources = [replace(source, trials=source.trials[:6]) for source in make_sources(2)]
    with pytest.raises(InputError, match="too few"):
        run_evaluation(sources)


@pytest.mark.parametrize(
    ("last", "n_classes"),
    [(SVC(decision_function_shape="ovo"), 3), (FixedThresholdClassifier(SVC(), threshold=0.6), 2)],
)
def test_a_pipelines_predict_overrides_its_scores(last, n_classes):
    pipeline = make_pipeline(Covariances(), CSP(4), last)
    train, test = (make_trials(*make_arrays(60, 8, 128, n_classes, seed, 0.2)) for seed in (0, 1))
    results = evaluate_decoders(train=train, test=test, decoders={"mine": pipeline}, runs=1)
    assert results["accuracy"].item() == pipeline.fit(train.X, train.y).score(test.X, test.y)


def test_a_failing_pipeline_is_named_and_loses_no_other_result():
    options = {"train": make_sources(1)[0].trials, "decoders": {"mine": SVC(), "ours": "csp+lda"}}
    with pytest.raises(InputError, match="mine could not be fitted"):
        evaluate_decoders(**options, runs=1)
    results = evaluate_decoders(**options, runs=1, keep_going=True)
    assert results["decoder"].tolist() == ["ours"]
    assert "mine could not be fitted" in results.attrs["failures"]["trials"]


def test_our_results_are_written_and_cached_before_a_users_pipeline_starts(tmp_path):
    def interrupt(X):
        raise KeyboardInterrupt

    decoders = {"mine": make_pipeline(FunctionTransformer(interrupt), SVC()), "ours": "csp+lda"}
    with pytest.raises(KeyboardInterrupt):
        evaluate_decoders(train=make_sources(1)[0].trials, decoders=decoders, runs=1, out=tmp_path)
    assert pd.read_csv(tmp_path / "results.csv")["decoder"].tolist() == ["ours"]
    assert len(list(tmp_path.glob(".progress/*.json"))) == 1


def test_runs_on_a_fixed_split_redraw_only_random_weights_whatever_their_batches(tmp_path):
    (source,) = make_sources(1, effect=0.15)
    options = {"decoders": ["csp+elm", "csp+svm"], "calibration": (14, 16)}
    run_evaluation([source], tmp_path, runs=1, **options)
    resumed, fresh = (
        run_evaluation([source], cache, runs=3, **options) for cache in (tmp_path, None)
    )
    pd.testing.assert_frame_equal(resumed.get_predictions("P0"), fresh.get_predictions("P0"))
    first_trial = fresh.get_predictions("P0").query(
        "trial == 20 and calibration == 16", engine="python"
    )
    assert first_trial.groupby("decoder")["p_a"].nunique().to_dict() == {"csp+elm": 3, "csp+svm": 1}


def test_a_failed_subject_raises_unless_keep_going():
    study = {source.name: source.trials for source in make_sources(2)}
    study["P1"] = study["P1"][:6]
    with pytest.raises(InputError, match=r"(?s)Subject P1: .*too few.*`keep_going=True`"):
        evaluate_decoders(study=study, decoders="csp+lda", runs=1)
    results = evaluate_decoders(study=study, decoders="csp+lda", runs=1, keep_going=True)
    assert (results["subject"].tolist(), list(results.attrs["failures"])) == (["P0"], ["P1"])


def test_a_path_raw_and_trials_give_the_same_scores(tmp_path):
    path, events = write_simulation(tmp_path / "s_raw.fif", 20, 4), ["left", "right"]
    scores = [
        evaluate_decoders(train=train, events=events, decoders="csp+lda", runs=1)["auc"].item()
        for train in (path, mne.io.read_raw(path, verbose="error"), load_trials(path, events))
    ]
    assert scores == pytest.approx([scores[0]] * 3)


def test_validation_gives_the_score_and_the_interval_of_evaluate():
    trials = make_sources(1, effect=0.15)[0].trials
    score = cross_validate_decoder(make_decoder("csp+lda"), trials, runs=2, seed=3)
    row = run_evaluation_job(train=trials, decoders="csp+lda", runs=2, seed=3).summary.iloc[0]
    assert_allclose([score.accuracy, *score.interval], [row["accuracy"], row["low"], row["high"]])


def test_validation_with_sources_finds_a_shared_effect():
    target, *sources = (source.trials for source in make_sources(3, effect=1))
    assert (
        cross_validate_decoder(make_decoder("csp+lda"), target[:16], sources, runs=1).accuracy > 0.9
    )
