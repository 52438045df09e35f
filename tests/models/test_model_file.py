import io
import json
import pickle
import runpy
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import mne
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifier

from bcibroad import (
    InputError,
    LiveDecoder,
    Model,
    load_model,
    make_decoder,
    simulate_trials,
    train_model,
)
from bcibroad.decoding.registry import moabb_pipelines
from bcibroad.models import archive
from bcibroad.models.schema import classifiers

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "online" / "models"
FIXTURE_PATHS = sorted(FIXTURE_DIRECTORY.glob("*/*.bci"))
DECODERS = list(moabb_pipelines())


@pytest.fixture(scope="module")
def trials():
    return simulate_trials(30, 6, 3, effect=3)


def save_and_load(model, directory):
    model.save(directory / "model.bci")
    return load_model(directory / "model.bci")


def read_members(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def write_members(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return path


def get_step(document, name):
    return document["decoder"]["$record"]["state"][name]["$record"]


def edit_document(source, target, apply_edit):
    members = read_members(source)
    apply_edit(document := json.loads(members["model.json"]))
    return write_members(target, members | {"model.json": json.dumps(document)})


@pytest.mark.parametrize("name", DECODERS)
@pytest.mark.parametrize("case", ["three names", "two integers", "transfer"])
def test_a_loaded_model_predicts_exactly_as_before(name, case, trials, tmp_path):
    decoder, binary = make_decoder(name), trials.take(trials.y != "feet")
    if case == "three names":
        decoder.fit(trials)
    elif case == "two integers":
        decoder.fit(binary.X, np.where(binary.y == "left", 10, 2))
    else:
        others = [simulate_trials(12, 6, seed=seed, effect=3) for seed in (1, 2)]
        decoder = train_model(binary, decoder=decoder, others=others, runs=0).decoder
    loaded = save_and_load(Model.of(decoder, trials), tmp_path)
    assert_array_equal(loaded.predict_proba(trials.X), decoder.predict_proba(trials.X))
    assert_array_equal(loaded.predict(trials), decoder.predict(trials), strict=True)
    assert_array_equal(loaded.decoder.patterns_, decoder.patterns_)
    assert loaded.decoder.best_params_ == decoder.best_params_
    assert repr(clone(loaded.decoder)) == repr(clone(decoder))


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("csp+lpbls", {"features__n_filters": 4, "learner__p": 1.2, "learner__alpha": "auto"}),
        ("csp+elm", {"learner__random_state": np.random.RandomState(1), "random_state": None}),
        ("csp+lda", {"learner__solver": "lsqr", "learner__shrinkage": "auto"}),
        ("csp+lda", {"learner__priors": np.array([0.2, 0.3, 0.5]), "unit": "V"}),
        ("csp+svm", {"learner__kernel": "poly", "learner__class_weight": {0: 2.0}}),
        ("csp+knn", {"learner__p": np.inf, "grid": {"n_neighbors": range(1, 6)}}),
        ("ts+lr", {"learner__alpha": np.float64(10), "band": (9, 20), "sfreq": 128}),
    ],
)
def test_changed_settings_are_saved(name, params, trials, tmp_path):
    decoder = make_decoder(name, **params).fit(trials.X, trials.y.astype(object))
    loaded = save_and_load(Model.of(decoder, trials), tmp_path)
    assert_array_equal(loaded.predict_proba(trials.X), decoder.predict_proba(trials.X))
    assert_array_equal(loaded.classes_, decoder.classes_, strict=True)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_no_setting_is_stored_that_scikit_learn_is_removing(trials, tmp_path):
    for kind in classifiers.KINDS:
        assert "deprecated" not in [kind.cls().get_params()[name] for name in kind.settings]
    decoder = make_decoder("ts+lr", learner__C=0.1).fit(trials)
    loaded = save_and_load(Model.of(decoder, trials), tmp_path)
    assert (loaded.decoder.learner.C, loaded.decoder.learner_.alpha) == ("deprecated", 10)
    assert_array_equal(loaded.predict_proba(trials), decoder.predict_proba(trials))
    decoder = make_decoder("csp+svm", learner__probability=True).fit(trials)
    with pytest.raises(InputError, match="removing the parameter probability of SVC"):
        Model.of(decoder, trials).save(tmp_path / "model.bci")


def test_the_preprocessing_and_the_detector_are_saved(model, files, later):
    loaded = load_model(files / "model.bci")
    assert (loaded.ch_names, loaded.sfreq) == (later.ch_names, 128)
    assert (loaded.band, loaded.window, loaded.classes) == ((8, 30), (0.5, 2.5), ("left", "right"))
    assert loaded.simulated
    expected, actual = (
        [decision.command for decision in LiveDecoder(each).push(later.signal)]
        for each in (model, loaded)
    )
    assert expected == actual
    assert set(expected) > {"none"}


def test_epochs_are_matched_by_name(model):
    trials = simulate_trials(4, 8)
    info = mne.create_info([name.upper() for name in trials.ch_names[::-1]], 128, "eeg")
    epochs = mne.EpochsArray(trials.X[:, ::-1], info, tmin=0.5, verbose="error")
    assert_allclose(model.predict_proba(epochs), model.predict_proba(trials.X))


def test_channels_that_contradict_the_decoders_are_refused(model):
    with pytest.raises(InputError, match="another order"):
        replace(model, ch_names=model.ch_names[::-1])


def test_every_decoder_has_a_frozen_fixture():
    assert set(DECODERS) <= {path.stem for path in FIXTURE_PATHS}


@pytest.mark.parametrize("path", FIXTURE_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_models_of_every_release_still_predict_the_same(path):
    with np.load(path.parent / "expected.npz") as expected:
        probabilities = load_model(path).predict_proba(expected["X"])
        assert_allclose(probabilities, expected[path.stem], atol=1e-4)


def test_a_file_is_json_and_plain_arrays_and_names_no_code(files, tmp_path):
    members = read_members(files / "model.bci")
    text = members.pop("model.json").decode()
    assert json.loads(text)["version"] == 2
    assert not [word for word in ('"_', "sklearn", "bcibroad.") if word in text]
    assert all(np.load(io.BytesIO(each), allow_pickle=False).size for each in members.values())
    load_model(files / "model.bci").save(tmp_path / "again.bci")
    assert (tmp_path / "again.bci").read_bytes() == (files / "model.bci").read_bytes()


def test_a_pipeline_of_the_user_is_refused(trials, tmp_path):
    with pytest.raises(InputError, match="pipeline of your own"):
        Model.of(RidgeClassifier(), trials)
    decoder = make_decoder(learner=RidgeClassifier()).fit(trials)
    with pytest.raises(InputError, match=r"pipeline of your own \(RidgeClassifier\)"):
        Model.of(decoder, trials).save(tmp_path / "model.bci")
    decoder = make_decoder("csp+knn", learner__weights=np.ones_like).fit(trials)
    with pytest.raises(InputError, match="plain value"):
        Model.of(decoder, trials).save(tmp_path / "model.bci")
    assert not list(tmp_path.iterdir())


def test_a_failed_save_keeps_the_old_model(model, tmp_path, monkeypatch):
    model.save(path := tmp_path / "model.bci")
    before = path.read_bytes()

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        replace(model, simulated=False).save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_foreign_files_are_refused_and_never_unpickled(files, tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "executed",)

    (tmp_path / "pickle").write_bytes(pickle.dumps(Payload()))
    (tmp_path / "empty").touch()
    np.savez(tmp_path / "arrays.npz", X=np.ones(3))
    write_members(tmp_path / "other", {"model.json": '{"format": "layers"}'})
    for path in [*tmp_path.iterdir(), files / "later_raw.fif"]:
        with pytest.raises(InputError, match="not a bcibroad model"):
            load_model(path)
    np.save(buffer := io.BytesIO(), np.array([Payload()]), allow_pickle=True)
    members = read_members(files / "model.bci") | {"arrays/0.npy": buffer.getvalue()}
    with pytest.raises(InputError, match="not numbers or text"):
        load_model(write_members(tmp_path / "hidden", members))
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("apply_edit", "message"),
    [
        (lambda d: d.update(version=3, decoder=None), "version 3, from a newer bcibroad"),
        (lambda d: get_step(d, "learner").update(kind="os.system"), "kind 'os.system'"),
        (
            lambda d: d["decoder"]["$record"]["state"].update(temperature=9.0),
            "does not predict as it did",
        ),
        (lambda d: get_step(d, "features")["state"].clear(), "cannot be read"),
        (lambda d: get_step(d, "features")["settings"].update(n_filters=10**9), "over 10,000"),
        (
            lambda d: d["trial_preprocessing"]["$record"]["settings"]["ch_names"]["$tuple"].pop(),
            "fitted on 8 channels",
        ),
    ],
)
def test_newer_and_altered_files_are_refused(apply_edit, message, files, tmp_path):
    with pytest.raises(InputError, match=message):
        load_model(edit_document(files / "model.bci", tmp_path / "edited.bci", apply_edit))


def test_a_file_that_unpacks_too_far_is_refused_unread(files, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 2**20)
    monkeypatch.setattr(archive, "_read_member", None)
    members = read_members(files / "model.bci") | {"arrays/0.npy": bytes(2**22)}
    with pytest.raises(InputError, match="unpacks to 4 MiB, over the limit of 1 MiB"):
        load_model(write_members(tmp_path / "bomb.bci", members, zipfile.ZIP_DEFLATED))


@settings(max_examples=150)
@given(st.floats(0, 1, exclude_max=True), st.binary(min_size=1, max_size=4), st.booleans())
def test_damaged_bytes_are_refused_or_change_nothing(files, model, fraction, garbage, is_truncated):
    content = (files / "model.bci").read_bytes()
    offset = int((1 - fraction**4) * (len(content) - 1))  # Mostly near the archive's directory.
    rest = b"" if is_truncated else garbage + content[offset + len(garbage) :]
    (path := files / "damaged.bci").write_bytes(content[:offset] + rest)
    X = np.random.default_rng(0).normal(0, 1e-5, (2, 8, 256))
    with suppress(InputError):
        assert_array_equal(load_model(path).predict_proba(X), model.predict_proba(X))


def iter_entries(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from iter_entries(node[key])


INVALID_VALUES = [None, -1, 0, 1e300, 10**30, "", "x", [], {}, [[]], {"$float": "nan"}]


@settings(max_examples=200)
@given(st.sampled_from(FIXTURE_PATHS), st.integers(0, 10**6), st.sampled_from(INVALID_VALUES))
def test_a_file_with_any_value_changed_is_refused_or_usable(files, path, index, value):
    def apply_edit(document):
        entries = list(iter_entries(document))
        node, key = entries[index % len(entries)]
        node[key] = value

    with suppress(InputError):
        loaded = load_model(edit_document(path, files / "changed.bci", apply_edit))
        X = np.random.default_rng(0).normal(0, 1e-5, (2, 4, 80))
        assert_allclose(loaded.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("name", ["csp+lpbls", "csp+elm", "riemann+lpbls"])
def test_a_loaded_learner_goes_on_learning_as_before_saving(name, trials, tmp_path):
    decoder = make_decoder(name).fit(trials[:24])
    learners = decoder.learner_, save_and_load(Model.of(decoder, trials), tmp_path).decoder.learner_
    features = decoder.transform(trials[24:])
    before = decoder.learner_.decision_function(features)
    for learner in learners:
        learner.partial_fit(features, np.searchsorted(decoder.classes_, trials.y[24:]))
        if name == "csp+lpbls":
            learner.add_enhancement_nodes(4)
    expected, actual = (learner.decision_function(features) for learner in learners)
    assert_allclose(actual, expected, atol=1e-5)
    assert not np.allclose(actual, before, atol=1e-3)


def test_a_learner_of_format_version_1_goes_on_learning():
    decoder = load_model(FIXTURE_DIRECTORY / "0.1.0" / "csp+lpbls.bci").decoder
    X, y, _ = decoder.training_
    expected = clone(decoder.learner_).fit(X, y).partial_fit(X[:4], 1 - y[:4])
    decoder.learner_.partial_fit(X[:4], 1 - y[:4])
    assert_allclose(decoder.learner_.coef_, expected.coef_, atol=1e-5)


@pytest.mark.parametrize("name", DECODERS)
def test_the_schema_covers_every_fitted_attribute_of_our_steps(name, trials, tmp_path):
    decoder = make_decoder(name).fit(trials)
    loaded = save_and_load(Model.of(decoder, trials), tmp_path).decoder
    for step_name, step in decoder.named_steps.items():
        fitted = {name for name in vars(step) if name.endswith("_") and name[0] != "_"}
        assert fitted <= set(vars(loaded.named_steps[step_name]))


def test_the_fixture_script_never_writes_to_an_existing_directory(tmp_path):
    script = runpy.run_path(FIXTURE_DIRECTORY / "make.py")
    with pytest.raises(FileExistsError):
        script["write_fixtures"](tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_model_of_format_version_2_still_aligns_and_gives_the_same_commands():
    directory = FIXTURE_DIRECTORY / "version-2"
    with np.load(directory / "expected-live.npz") as expected:
        live = LiveDecoder(load_model(directory / "detector.bci"), step=0.5)
        decisions = live.push(expected["signal"])
        probabilities = [decision.probabilities for decision in decisions]
        assert_allclose(probabilities, expected["probabilities"], atol=1e-4)
        assert [decision.command for decision in decisions] == list(expected["commands"])
        assert len(set(expected["commands"])) > 1
