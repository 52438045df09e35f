"""The pretrained prior, on simulated trials and on BCI Competition IV data set 2a."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bcibroad import InputError, Model, load_model, load_trials, make_decoder, simulate_trials
from bcibroad.decoding.decoder import fit_decoders
from bcibroad.decoding.inputs import CachedTrials
from bcibroad.decoding.prior import PRIOR_PATH, load_prior, match_prior_class, project_prior
from bcibroad.decoding.transfer import fit_with_sources
from bcibroad.features.base import LabeledArray

TRIALS = simulate_trials(100, n_channels=16, effect=2)
IS_RIGHT = TRIALS.y == "right"


def fit_unlabeled(trials, **params):
    decoder = make_decoder("csp+lda", pretrained=True, **params)
    return decoder.fit(None, X_target_unlabeled=trials)


def score_hands(decoder, trials):
    return np.mean((decoder.predict(trials) == "right_hand") == IS_RIGHT)


def test_the_prior_is_small_and_carries_its_credit():
    assert PRIOR_PATH.stat().st_size < 3e6
    with np.load(PRIOR_PATH) as arrays:
        assert "10.13026/C28G6P" in arrays["credit"].item()


@pytest.mark.parametrize(("n_channels", "sfreq"), [(3, 100), (16, 250), (64, 128), (118, 100)])
def test_unlabeled_signal_of_any_montage_and_rate_gives_a_left_right_decoder(n_channels, sfreq):
    trials = simulate_trials(60, n_channels=n_channels, sfreq=sfreq, effect=3)
    decoder = fit_unlabeled(trials[:30])
    assert decoder.classes_.tolist() == ["left_hand", "right_hand"]
    assert np.mean(decoder.predict(trials) == np.char.add(trials.y, "_hand")) > 0.7


def test_unlabeled_fits_never_read_the_labels():
    relabeled = replace(TRIALS, y=TRIALS.y[::-1])
    decoder = make_decoder("csp+lda", pretrained=True, ch_names=TRIALS.ch_names, sfreq=TRIALS.sfreq)
    expected = decoder.fit(TRIALS.X).predict_proba(TRIALS.X)
    assert_allclose(fit_unlabeled(relabeled).predict_proba(TRIALS), expected)


def test_the_unit_and_the_channel_order_change_no_prediction():
    other = replace(TRIALS, X=1e6 * TRIALS.X).pick(TRIALS.ch_names[::-1])
    expected = fit_unlabeled(TRIALS).predict_proba(TRIALS)
    assert_allclose(fit_unlabeled(other).predict_proba(other), expected, atol=1e-6)


def test_channels_between_the_priors_are_interpolated_and_unknown_names_are_ignored():
    names = ["FCC3h", "FCC4h", "CCP3h", "CCP4h", "CCP5h", "CCP6h", "aux"]
    picks, directions = project_prior(load_prior(), names)
    expected = project_prior(load_prior(), ["FC3", "FC4", "CP1", "CP2", "CP5", "CP6"])[1]
    assert picks.tolist() == list(range(6))
    assert np.corrcoef(directions[:4].ravel(), expected[:4].ravel())[0, 1] > 0.7


@pytest.mark.parametrize(
    ("label", "expected"),
    [("Left hand", 0), ("RIGHT", 1), ("foot", 2), ("both_feet", 2), ("left_foot", None), (1, None)],
)
def test_labels_match_the_priors_classes_by_name(label, expected):
    assert match_prior_class(label) == expected


@pytest.mark.parametrize("n_labels", [2, 6, 20])
def test_a_few_labels_keep_the_priors_accuracy(n_labels):
    rows = np.concatenate([np.flatnonzero(side)[: n_labels // 2] for side in (IS_RIGHT, ~IS_RIGHT)])
    decoder = make_decoder("csp+lda", pretrained=True).fit(TRIALS[rows])
    assert decoder.score(TRIALS) > score_hands(fit_unlabeled(TRIALS[rows]), TRIALS) - 0.05


@pytest.mark.parametrize("labels", [("right", "left"), ("a", "b")])
def test_labels_override_a_prior_that_is_wrong_or_silent(labels):
    trials = replace(TRIALS, y=np.array(labels)[IS_RIGHT.astype(int)])
    assert make_decoder("csp+lda", pretrained=True).fit(trials[:60]).score(trials[60:]) > 0.8


def test_labeled_and_unlabeled_target_trials_are_both_used():
    swapped = replace(TRIALS, y=np.where(IS_RIGHT, "left", "right"))
    decoder = make_decoder("csp+lda", pretrained=True)
    decoder.fit(None, X_target_labeled=swapped[:40], X_target_unlabeled=TRIALS[40:60])
    assert decoder.whitener_ is not None
    assert decoder.score(swapped[60:]) > 0.8


def test_a_decoder_without_labels_learns_from_later_ones():
    decoder = fit_unlabeled(TRIALS)
    swapped = LabeledArray(decoder.transform(TRIALS), (~IS_RIGHT).astype(int))
    assert score_hands(decoder.refit_learner(swapped), TRIALS) < 0.2


def test_aligned_trials_are_decoded_without_any_training_trial():
    aligned, decoder = CachedTrials.from_trials(TRIALS).align(), make_decoder(pretrained=True)
    (fitted,) = fit_decoders([decoder], aligned[:0], classes=np.array(["left", "right"]))
    assert np.mean(fitted.predict(aligned) == TRIALS.y) > 0.65
    with pytest.raises(InputError, match="only left_hand, right_hand and feet"):
        next(fit_decoders([decoder], aligned[:0], classes=np.array(["T1", "T2"])))


@pytest.mark.parametrize("name", ["riemann+lpbls", "csp+knn"])
@pytest.mark.parametrize("mode", ["unlabeled", "labeled", "sources"])
def test_a_saved_pretrained_model_predicts_the_same(name, mode, tmp_path):
    decoder = make_decoder(name, pretrained=True)
    if mode == "unlabeled":
        decoder.fit(None, X_target_unlabeled=TRIALS[:20])
    else:
        sources = [TRIALS[20:40], TRIALS[40:60]] if mode == "sources" else []
        decoder = fit_with_sources(decoder, TRIALS[:20], sources)
    expected = decoder.predict_proba(TRIALS)
    Model.of(decoder, TRIALS).save(tmp_path / "model.bci")
    loaded = load_model(tmp_path / "model.bci").decoder
    assert_allclose(loaded.predict_proba(TRIALS), expected, atol=1e-4)
    assert_array_equal(loaded.patterns_.shape[1], 16)
    refitted = loaded.refit_learner(loaded.training_).predict_proba(TRIALS)
    assert_allclose(refitted, expected, atol=0.02)


@pytest.mark.parametrize(
    ("params", "message"),
    [({}, "`ch_names` and `sfreq`"), ({"ch_names": ["O1", "O2", "C3"], "sfreq": 100}, "motor")],
)
def test_input_that_the_prior_cannot_use_is_refused(params, message):
    with pytest.raises(InputError, match=message):
        make_decoder(pretrained=True, **params).fit(TRIALS.X[:, :3])


def test_a_real_subject_from_another_lab_is_decoded_without_labels(shared_data):
    trials = load_trials(shared_data / "bciciv_2a/A01E_raw.fif.gz", ["left_hand", "right_hand"])
    assert fit_unlabeled(trials[:15]).score(trials[15:]) > 0.85
