import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score

from bcibroad import InputError, make_decoder
from bcibroad.evaluation.splitters import SPLITTERS
from bcibroad.evaluation.subject import Subject
from tests.synthetic import make_arrays, make_trials

ROWS = np.arange(120)


def make_subject(spacing=6.0, **fields):
    """Three sessions of two files."""
    layout = {"file": ROWS // 20, "files": tuple("uvwxyz"), "onset": ROWS % 20 * spacing}
    layout |= {"session": ROWS // 40, "sessions": ("1", "2", "3")}
    return Subject.from_trials(make_trials(*make_arrays(120), **layout | fields))


def make_splits(subject, split="within", calibration=()):
    return SPLITTERS[split](subject, calibration).make_splits()


def test_within_keeps_each_fold_inside_one_session():
    splits = make_splits(make_subject())[None]
    assert len(splits) == 15
    assert all(len(set(np.append(train, test) // 40)) == 1 for train, test, _ in splits)


@pytest.mark.parametrize(("split", "size"), [("cross-run", 20), ("cross-session", 40)])
def test_each_file_or_session_is_held_out_whole(split, size):
    splits = make_splits(make_subject(), split=split)[None]
    assert len(splits) == 120 // size
    for index, (train, test, _) in enumerate(splits):
        assert_array_equal(test, ROWS[ROWS // size == index])
        assert_array_equal(train, np.setdiff1d(ROWS, test))


def test_a_splitter_is_a_scikit_learn_cross_validator():
    subject = make_subject()
    cv = SPLITTERS["cross-session"](subject)
    scores = cross_val_score(make_decoder("csp+lda"), subject.trials.X, subject.trials.y, cv=cv)
    assert len(scores) == cv.get_n_splits() == 3


def test_forward_trains_on_earlier_sessions_only():
    splits = make_splits(make_subject(), split="forward")[None]
    assert [(train.max(), test.min(), len(test)) for train, test, _ in splits] == [
        (39, 40, 40),
        (79, 80, 40),
    ]


@pytest.mark.parametrize("split", ["within", "cross-subject"])
def test_every_calibration_is_scored_on_the_same_later_trials(split):
    splits = make_splits(make_subject(), split=split, calibration=(10, 30))
    for count, ((train, test, _),) in splits.items():
        assert_array_equal(train, ROWS[:count])
        assert_array_equal(test, ROWS[30:])


def test_a_trial_right_after_calibration_is_not_tested():
    ((_, test, _),) = make_splits(make_subject(spacing=1.0), calibration=(10,))[10]
    assert test[0] == 11


@pytest.mark.parametrize("split", ["within", "cross-session", "cross-run", "forward"])
def test_a_fixed_test_set_never_trains(split):
    splits = make_splits(make_subject(is_test=ROWS >= 40), split=split)[None]
    assert all(train.max() == 39 for train, _, _ in splits)
    assert_array_equal(np.concatenate([test for _, test, _ in splits]), ROWS[40:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "cross-session"}, "at least two sessions"),
        ({"calibration": (120,)}, "later ones must be left"),
        ({"calibration": (0,)}, "Increase `calibration`"),
    ],
)
def test_a_split_that_the_trials_cannot_give_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        make_splits(make_subject(session=0 * ROWS), **options)


def test_permuted_labels_keep_each_files_counts_and_each_block_whole():
    subject = make_subject()
    shuffled = subject.permute_labels(np.random.default_rng(0)).y_encoded
    assert not np.array_equal(shuffled, subject.y_encoded)
    assert_array_equal(shuffled.reshape(6, 20).sum(1), subject.y_encoded.reshape(6, 20).sum(1))
    blocked = Subject.from_trials(make_trials(subject.trials.X, ROWS // 10 % 2, onset=6.0 * ROWS))
    shuffled = blocked.permute_labels(np.random.default_rng(0)).y_encoded.reshape(12, 10)
    assert not np.array_equal(shuffled.ravel(), blocked.y_encoded)
    assert not np.ptp(shuffled, axis=1).any()
