"""The units of work that go to a worker. Each loads its own data."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.repair import ChannelRepair
from bcibroad.data.trials import Trials
from bcibroad.datasets.sources import FileSource, Source
from bcibroad.decoding.decoder import Decoder
from bcibroad.decoding.prior import PRIOR_SUBJECTS
from bcibroad.evaluation.config import EvaluationConfig
from bcibroad.evaluation.metrics import RunResult
from bcibroad.evaluation.protocols import GridSearchResult, SubjectRun
from bcibroad.evaluation.sources import is_preprocessed
from bcibroad.evaluation.subject import Subject
from bcibroad.evaluation.subject_info import SubjectInfo
from bcibroad.evaluation.time_course import (
    TIME_COURSE_BAND,
    TIME_COURSE_WINDOW,
    TimeCourse,
    compute_time_course,
)
from bcibroad.evaluation.transfer import SourceSummary, SubjectProfile, summarize_source
from bcibroad.utils.errors import InputError

MAX_PERMUTATION_ATTEMPTS = 100
_GROUP_NOTE = (
    "Subjects were held out in {} groups, and trained on the other groups. Pass `subject_folds=0` "
    "to leave out one subject at a time."
)
_PRIOR_NOTE = (
    "The files have the names of a PhysioNet subject on whom the prior of `pretrained` was fitted. "
    "If they are that subject's, the scores are optimistic."
)


@dataclass(frozen=True)
class SubjectSpec:
    """A source and how to load it. Equal for equal data, so that a worker can cache the result."""

    source: Source = field(compare=False, repr=False)
    name: str
    fingerprint: str
    #: The first that the recordings allow is used.
    preprocessings: tuple[Preprocessing, ...]
    independent_trials: bool = False
    #: The rate and channels that pooled subjects have in common.
    common_format: Preprocessing | None = None

    def load_trials(self) -> Trials:
        for preprocessing in self.preprocessings[:-1]:
            with suppress(InputError):
                return self.source.load(preprocessing)
        return self.source.load(self.preprocessings[-1])


@lru_cache(maxsize=1)
def load_subject(spec: SubjectSpec) -> Subject:
    load_subject.cache_clear()  # Frees the previous subject before the next is read.
    trials, source, unfiltered = spec.load_trials(), spec.source, None
    if spec.common_format is not None:
        trials = trials.preprocess(spec.common_format)
    if trials.is_test.any() and not trials.is_test.all() and not is_preprocessed(source):
        repair = ChannelRepair.from_trials(trials[~trials.is_test])  # As `predict` would.
        trials = repair.repair_trials(trials, keep_unusable=True)
    has_no_onsets = np.isnan(trials.onset).all() and isinstance(source, FileSource)
    if has_no_onsets and spec.preprocessings[0].band:
        with suppress(InputError):  # The files' epochs may differ in length.
            unfiltered = source.load(Preprocessing(None, None))
    independent_trials = spec.independent_trials or source.independent_trials
    return Subject.from_trials(trials, independent_trials=independent_trials, unfiltered=unfiltered)


@dataclass(frozen=True)
class TaskResult:
    """The scores, or the grid searches, of one run."""

    results: tuple[RunResult, ...] = ()
    searches: dict[str, GridSearchResult] = field(default_factory=dict)
    info: SubjectInfo | None = None


@dataclass(frozen=True)
class Task:
    """Some decoders on one subject."""

    spec: SubjectSpec
    config: EvaluationConfig
    decoders: Mapping[str, Decoder] = field(repr=False)
    #: 0 for the true labels.
    permutation: int = 0
    #: Across subjects, those who do not train: this one, and the others of the same group.
    held_out: tuple[str, ...] = ()
    #: Under the paper's protocol, the best parameter sets; None during the search for them.
    parameters: Mapping[str, dict[str, Any]] | None = None
    #: Whether runs on a fixed split may share inner folds and deterministic fits.
    shares_fits: bool = False
    #: Whether to compute what only the report plots: patterns; spectra and the time course.
    with_patterns: bool = False
    with_spectra: bool = False
    with_probabilities: bool = False

    def evaluate(
        self,
        runs: Sequence[int],
        summaries: Mapping[str, SourceSummary],
        source_fits: dict[int, list[Decoder]],
    ) -> list[TaskResult]:
        """Return a result for each run. Across subjects, ``summaries`` holds every subject's."""
        subject = self._load_subject()
        sources = [summary for name, summary in summaries.items() if name not in self.held_out]
        first = SubjectRun(
            subject,
            self.config,
            0,
            sources,
            self.with_patterns,
            self.with_probabilities,
            source_fits,
        )
        each = [
            replace(first, run=run, with_patterns=self.with_patterns and not run) for run in runs
        ]
        if self.parameters is not None:
            results = [run.score_paper_parameters(self.parameters) for run in each]
        elif self.config.protocol == "paper":
            return [TaskResult(searches=run.search_paper_grids([*self.decoders])) for run in each]
        elif self.shares_fits and not first.make_splitter().is_random:
            results = first.score_fixed_split(self.decoders, runs)
        else:
            results = [run.score_nested(self.decoders) for run in each]
        if self.permutation:  # Only the score is kept, as there may be thousands of these.
            empty: Any = dict.fromkeys(["weights", "rows", "folds", "probabilities"], np.empty(0))
            return [TaskResult(tuple(replace(result, params="", **empty) for result in results[0]))]
        return [
            TaskResult(tuple(run_results), info=None if run else self._describe(subject))
            for run, run_results in zip(runs, results, strict=True)
        ]

    def summarize(self, _: object) -> tuple[SourceSummary, SubjectProfile]:
        """Summarize the subject as a source for the others."""
        align = self.config.align != "none"
        return summarize_source(self._load_subject(), self.decoders.values(), align=align)

    def _describe(self, subject: Subject) -> SubjectInfo:
        info = SubjectInfo.from_subject(subject, self.spec.source, with_spectra=self.with_spectra)
        if self.held_out[1:]:
            info = replace(info, notes=(*info.notes, _GROUP_NOTE.format(self.config.subject_folds)))
        if self.config.pretrained and any(map(_is_prior_file, info.files)):
            info = replace(info, notes=(*info.notes, _PRIOR_NOTE))
        return (
            replace(info, time_course=self._compute_time_course(subject))
            if self.with_spectra
            else info
        )

    def _compute_time_course(self, subject: Subject) -> TimeCourse | None:
        trials, requested = subject.trials, self.spec.preprocessings[0]
        windows = TIME_COURSE_WINDOW, (TIME_COURSE_WINDOW[0], (trials.window or (0, 0))[1])
        with suppress(InputError):
            wider = [replace(requested, band=TIME_COURSE_BAND, window=window) for window in windows]
            trials = replace(self.spec, preprocessings=tuple(wider)).load_trials()
        return compute_time_course(trials, self.config.seed)

    def _load_subject(self) -> Subject:
        subject = load_subject(self.spec)
        if not self.permutation:
            return subject
        # The true labels can be split, so the null distribution is conditioned on that too.
        for attempt in range(MAX_PERMUTATION_ATTEMPTS):
            seed = [attempt, self.config.seed, self.permutation, *self.spec.name.encode()]
            permuted = subject.permute_labels(np.random.default_rng(seed))
            with suppress(InputError):
                SubjectRun(permuted, self.config).make_splits()
                return permuted
        raise InputError(
            "The design allows no permutation test: permuted labels leave too few trials or "
            "blocks of some class to split. Omit `permutations`, or record more."
        )


def _is_prior_file(name: str) -> bool:
    match = re.search(r"S(\d{3})R\d\d\.edf$", name)
    return match is not None and int(match[1]) in PRIOR_SUBJECTS
