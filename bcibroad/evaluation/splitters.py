"""One cross-validator for each value of the `split` option."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from bcibroad.data.trials import Trials
from bcibroad.decoding.inputs import check_classes
from bcibroad.evaluation.subject import MIN_TRIALS_PER_CLASS, Subject
from bcibroad.features.base import Fold, has_enough_trials
from bcibroad.model_selection.groups import TrialGroups
from bcibroad.model_selection.splitters import (
    CONFOUNDED_MESSAGE,
    make_outer_folds,
)
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list


class Split(NamedTuple):
    """Training rows, test rows, and the groups of the training rows for the inner folds."""

    train: Array
    test: Array
    groups: TrialGroups


class Partition(NamedTuple):
    """Rows that always train, rows that calibration trials come from, and rows to test on."""

    train: Array
    calibration: Array
    test: Array


class SubjectSplitter(BaseCrossValidator):
    """Base class of the splits of one subject's trials.

    Parameters
    ----------
    subject : Subject
    calibration : tuple of int, default=()
        The numbers of calibration trials. All are scored on the trials after the largest.
    random_state : int, default=0
    has_prior : bool, default=False
        Whether the decoders can be trained on few or no trials.
    """

    #: Whether the other subjects' trials train too.
    uses_sources: ClassVar[bool] = False
    #: The attribute of `Trials` whose values are held out and aligned separately.
    unit: ClassVar[str] = "session"

    def __init__(
        self,
        subject: Subject,
        calibration: tuple[int, ...] = (),
        random_state: int = 0,
        has_prior: bool = False,
    ) -> None:
        self.subject = subject
        self.calibration = calibration
        self.random_state = random_state
        self.has_prior = has_prior

    @property
    def is_random(self) -> bool:
        """Whether the test rows depend on ``random_state``."""
        return False

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        """Generate the training and test rows, for each number of calibration trials in turn."""
        for splits in self.make_splits().values():
            yield from ((split.train, split.test) for split in splits)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(list(self.split()))

    def make_splits(self) -> dict[int | None, list[Split]]:
        """Return the splits for each number of calibration trials, or for None without any."""
        splits: dict[int | None, list[Split]] = {}
        for train, available, test in self._make_partitions(self.subject.trials):
            if not self.calibration:
                splits.setdefault(None, []).append(self._make_split(train, test))
                continue
            test = self._drop_calibration_trials(test, available)
            for count in self.calibration:
                split = self._make_split(np.concatenate([train, available[:count]]), test)
                splits.setdefault(count, []).append(split)
        tested = np.concatenate([split.test for split in next(iter(splits.values()))])
        if self._is_confounded(tested):
            raise InputError(CONFOUNDED_MESSAGE)
        return splits

    def _make_partitions(self, trials: Trials) -> list[Partition]:
        raise NotImplementedError

    def _drop_calibration_trials(self, test: Array, available: Array) -> Array:
        """Return the test rows that depend on no calibration trial."""
        groups, count = self.subject.groups, max(self.calibration)
        test = groups.drop_neighbors(np.setdiff1d(test, available[:count]), available[:count])
        test = test[~np.isin(groups.cluster[test], groups.cluster[available[:count]])]
        if len(available) < count or not len(test):
            raise InputError(
                f"`calibration={count}` is too large: there are {len(available)} trials to take "
                "them from, and later ones must be left to test on."
            )
        return test

    def _make_split(self, candidates: Array, test: Array) -> Split:
        subject, trials = self.subject, self.subject.trials
        train = subject.groups.drop_neighbors(candidates, test)
        if self.unit == "file" and not self.calibration:  # A block may span several files.
            train = train[~np.isin(subject.groups.cluster[train], subject.groups.cluster[test])]
        if self.uses_sources or (self.has_prior and self.calibration):
            return Split(train, test, subject.find_groups(train))
        if not has_enough_trials(subject.y_encoded[train], len(subject.classes)):
            if self.calibration:
                raise InputError(
                    f"The {len(train)} training trials have fewer than 2 of some class. Increase "
                    "`calibration`, or add other subjects with `split='cross-subject'`."
                )
            if subject.groups.has_unrepeated_class(subject.y_encoded):
                raise InputError(CONFOUNDED_MESSAGE)
            file = trials.files[trials.file[test[0]]]
            self._check_all_classes(candidates, f"Without {file}, the training trials")
            raise InputError(
                "Fewer than 2 training trials of some class remain without those that overlap a "
                "test trial or lie within 1 s of one. Test on a separate part of the recording."
            )
        cluster = subject.groups.cluster
        # One block may contain the boundary between the two sets.
        if len(np.intersect1d(cluster[train], cluster[test])) > 1:
            raise InputError(
                "The classes were recorded in blocks, and the training and test trials share "
                "some. Keep each block on one side, or omit `test` to get folds that do."
            )
        if self.unit != "file" and self._is_confounded(train) and self._is_confounded(test):
            raise InputError(CONFOUNDED_MESSAGE)
        groups = subject.find_groups(train)
        if not self.calibration:
            selected = groups.select_balanced_rows(subject.y_encoded[train], self.random_state)
            train, groups = train[selected], groups[selected]
        return Split(train, test, groups)

    def _is_confounded(self, rows: Array) -> bool:
        """Return whether no stratum of ``rows`` has every class, or a class is not repeated."""
        groups, labels = self.subject.find_groups(rows), self.subject.y_encoded[rows]
        weights = groups.compute_balancing_weights(labels)
        return groups.has_unrepeated_class(labels) or (weights is not None and not weights.any())

    def _check_all_classes(self, rows: Array, name: str) -> None:
        subject = self.subject
        if len(missing := np.delete(subject.classes, np.unique(subject.y_encoded[rows]))):
            if subject.groups.has_unrepeated_class(subject.y_encoded):
                raise InputError(CONFOUNDED_MESSAGE)
            raise InputError(
                f"{name} have no {format_list(missing)}. Omit that class from `events`, give more "
                "recordings of it, or choose another `split`."
            )


class WithinSessionSplitter(SubjectSplitter):
    """The fixed test set if there is one, and otherwise five folds of each session."""

    @property
    def is_random(self) -> bool:
        return not (self.calibration or self.subject.trials.is_test.any())

    def make_splits(self) -> dict[int | None, list[Split]]:
        subject, trials = self.subject, self.subject.trials
        if not self.is_random:
            return super().make_splits()
        splits = []
        for session in np.unique(trials.session):
            rows = np.flatnonzero(trials.session == session)
            y_encoded, groups = subject.y_encoded[rows], subject.groups[rows]
            name = f"The trials of session {trials.sessions[session]}"
            self._check_all_classes(rows, name)
            check_classes(subject.classes[y_encoded], MIN_TRIALS_PER_CLASS, name)
            for train, test in make_outer_folds(y_encoded, groups, self.random_state):
                splits.append(Split(rows[train], rows[test], groups[train]))
        return {None: splits}

    def _make_partitions(self, trials: Trials) -> list[Partition]:
        train = np.flatnonzero(~trials.is_test)
        return [Partition(train[:0] if self.calibration else train, train, _get_test_rows(trials))]


class CrossSubjectSplitter(SubjectSplitter):
    """Test on the subject, whose own trials train only as calibration trials."""

    uses_sources = True

    def _make_partitions(self, trials: Trials) -> list[Partition]:
        available = np.flatnonzero(~trials.is_test)
        return [Partition(available[:0], available, _get_test_rows(trials))]


class CrossSessionSplitter(SubjectSplitter):
    """Test on each session in turn, and train on the others."""

    def _make_partitions(self, trials: Trials) -> list[Partition]:
        unit = getattr(trials, self.unit)
        if len(np.unique(unit)) < 2:
            hint = " Name them in the session column of `study`." if self.unit == "session" else ""
            raise InputError(f"This `split` requires at least two {self.unit}s, got one.{hint}")
        partitions = []
        for index in np.unique(unit[_get_test_rows(trials)]):
            test = np.flatnonzero(unit == index)
            # Trials that the data set designates for testing never train.
            is_training = (
                ~trials.is_test
                if trials.is_test.any()
                else self._select_training_trials(unit, index)
            )
            if is_training.any():
                partitions.append(
                    Partition(np.flatnonzero(is_training & (unit != index)), test, test)
                )
        return partitions

    def _select_training_trials(self, unit: Array, test_index: int) -> Array:
        return unit != test_index


class CrossRunSplitter(CrossSessionSplitter):
    """Test on each file in turn, and train on the others."""

    unit = "file"


class ForwardSplitter(CrossSessionSplitter):
    """Test on each session but the first, and train on the earlier ones."""

    def _select_training_trials(self, unit: Array, test_index: int) -> Array:
        return unit < test_index


SPLITTERS: dict[str, type[SubjectSplitter]] = {
    "within": WithinSessionSplitter,
    "cross-run": CrossRunSplitter,
    "cross-session": CrossSessionSplitter,
    "forward": ForwardSplitter,
    "cross-subject": CrossSubjectSplitter,
}


def _get_test_rows(trials: Trials) -> Array:
    return np.flatnonzero(trials.is_test) if trials.is_test.any() else np.arange(len(trials))
