"""Turn subjects and decoders into tasks, run those that are not saved, and collect the results."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched

import numpy as np
import pandas as pd

from bcibroad.datasets.sources import compute_digest
from bcibroad.decoding.decoder import Decoder
from bcibroad.evaluation import paper
from bcibroad.evaluation.cache import ResultCache, compute_code_fingerprint
from bcibroad.evaluation.config import EvaluationConfig
from bcibroad.evaluation.decoder_loading import DecoderEntry
from bcibroad.evaluation.metrics import RunResult
from bcibroad.evaluation.results import PERMUTATION_COLUMNS, Evaluation
from bcibroad.evaluation.sources import has_test_set
from bcibroad.evaluation.splitters import SPLITTERS
from bcibroad.evaluation.subject_info import SubjectInfo
from bcibroad.evaluation.tasks import SubjectSpec, Task, TaskResult
from bcibroad.evaluation.transfer import (
    SourceSummary,
    SubjectProfile,
    find_common_format,
    find_duplicate_subjects,
    find_incompatible_subjects,
)
from bcibroad.evaluation.workers import Call, Executor, Failure, capture_failure
from bcibroad.utils.errors import InputError

logger = logging.getLogger(__name__)
#: Called with the number of finished tasks and their total.
type ProgressCallback = Callable[[int, int], None]


@dataclass
class Execution:
    """What the main evaluation and its controls share."""

    executor: Executor
    cache: ResultCache | None
    progress: ProgressCallback | None
    total_count: int = 0
    finished_count: int = 0

    def advance(self, count: int) -> None:
        self.finished_count += count
        if self.progress:
            self.progress(self.finished_count, max(self.total_count, self.finished_count))


class StageScheduler:
    """Scores the same subjects in stages, each of which has some of the decoders.

    Attributes
    ----------
    failures : dict of str to str
        The subjects whose data are at fault. They are omitted from later stages.
    infos : dict of str to SubjectInfo
    runs : dict of str to list of RunResult
    """

    def __init__(
        self,
        specs: Iterable[SubjectSpec],
        config: EvaluationConfig,
        entries: dict[str, DecoderEntry],
        execution: Execution,
        *,
        with_figures: bool = False,
        with_probabilities: bool = False,
    ) -> None:
        self.specs = {spec.name: spec for spec in specs}
        self.config, self.entries, self.execution = config, entries, execution
        self.with_figures, self.with_probabilities = with_figures, with_probabilities
        self.failures: dict[str, str] = {}
        self.infos: dict[str, SubjectInfo] = {}
        self.runs: dict[str, list[RunResult]] = {}
        self._stage: Sequence[str] = ()
        #: By subject, and by the first decoder of the stage that failed.
        self._decoder_failures: dict[str, dict[str, str]] = defaultdict(dict)
        #: The subjects who train each other's decoders, and their summaries for the current stage.
        self._pool: list[SubjectSpec] = []
        self._summaries: dict[str, SourceSummary] = {}
        self._held_out: dict[str, tuple[str, ...]] = {}
        self._null_rows: list[tuple[object, ...]] = []

    def run_stage(self, stage: Sequence[str]) -> None:
        """Score the named decoders on every subject."""
        self._stage, self._summaries = stage, {}
        if SPLITTERS[self.config.split].uses_sources and not self._pool:
            self._form_pool()
        tasks = [
            replace(
                self._make_task(spec),
                with_probabilities=self.with_probabilities,
                with_patterns=self.with_figures,
                with_spectra=self.with_figures and spec.name not in self.infos,
            )
            for spec in self._get_active_specs()
        ]
        finished = self._run_tasks(tasks, self.config.runs)
        if self.config.protocol == "paper":
            tasks = [_set_best_parameters(task, searches) for task, searches in finished]
            by_name = {task.spec.name: searches for task, searches in finished}
            finished = [
                (task, list(map(_add_search_results, runs, by_name[task.spec.name], strict=True)))
                for task, runs in self._run_tasks(tasks, self.config.runs)
            ]
        self._run_permutations()
        self._summaries = {}
        for task, runs in finished:
            if self._is_active(name := task.spec.name) and runs[0].info:
                self.infos.setdefault(name, runs[0].info)
                self.runs.setdefault(name, []).extend(r for run in runs for r in run.results)

    def get_failures(self) -> dict[str, str]:
        """Return the reason for each subject whose results are missing or incomplete."""
        failures = {
            name: " ".join(by_stage.values())
            for name, by_stage in self._decoder_failures.items()
            if by_stage
        }
        return dict(sorted((failures | self.failures).items()))

    def collect_results(self) -> Evaluation:
        """Return the results so far, or raise `InputError` if there are none."""
        if not (subjects := [name for name in self.specs if name in self.runs]):
            raise InputError(self._format_failures())
        order = list(self.entries)
        runs = {
            name: sorted(
                self.runs[name], key=lambda r: (r.run, r.calibration or 0, order.index(r.decoder))
            )
            for name in subjects
        }
        scored = {(name, result.decoder) for name in subjects for result in runs[name]}
        scored_decoders = {decoder for _, decoder in scored}
        null_rows = [row for row in self._null_rows if row[:2] in scored]
        return Evaluation(
            self.config,
            self.specs[subjects[0]].preprocessings[0],
            {name: self.entries[name].decoder for name in order if name in scored_decoders},
            {name: self.infos[name].add_patterns(runs[name]) for name in subjects},
            runs,
            self.get_failures(),
            pd.DataFrame(null_rows, columns=PERMUTATION_COLUMNS).astype({"calibration": "Int64"}),
        )

    def _is_active(self, name: str) -> bool:
        return name not in self.failures and self._stage[0] not in self._decoder_failures[name]

    def _get_active_specs(self) -> list[SubjectSpec]:
        return [spec for name, spec in self.specs.items() if self._is_active(name)]

    def _make_task(self, spec: SubjectSpec, permutation: int = 0) -> Task:
        # More runs or permutations only add tasks, so they must not change the cache key.
        config = replace(self.config, decoders=(), runs=1, permutations=0, baseline=None)
        decoders = {name: self.entries[name].decoder for name in self._stage}
        shares_fits = not self.entries[self._stage[0]].may_be_slow
        held_out = self._held_out.get(spec.name, ())
        return Task(spec, config, decoders, permutation, held_out, shares_fits=shares_fits)

    def _run_tasks(
        self, tasks: list[Task], run_count: int = 1
    ) -> list[tuple[Task, list[TaskResult]]]:
        """Return each task that did not fail, with the result of each of its runs."""
        if not tasks:
            return []
        execution, decoders = self.execution, [self.entries[name] for name in self._stage]
        names = [entry.registry_name for entry in decoders]
        # The code of a user's decoder may have changed without our knowledge.
        cache = execution.cache if all(names) else None
        results: dict[tuple[int, int], TaskResult] = {}
        if cache:
            context = compute_digest(compute_code_fingerprint(), self._stage, names, self._pool)
            keys = [compute_digest(context, task) for task in tasks]
            for index, run in np.ndindex(len(tasks), run_count):
                if saved := cache.load(f"{keys[index]}-{run}"):
                    results[index, run] = saved
        if results and not execution.finished_count:
            logger.info("Resuming: %d of %d tasks are done.", len(results), len(tasks) * run_count)
        execution.advance(len(results))
        by_fit = defaultdict(list)
        for index, task in enumerate(tasks):
            missing = [run for run in range(run_count) if (index, run) not in results]
            for runs in self._batch_runs(task, missing):
                by_fit[task.held_out or index, runs].append(index)
        batches = [(indices, runs) for (_, runs), indices in by_fit.items()]
        if batches and self._pool and (tasks[0].permutation or not self._summaries):
            self._summarize_sources(self._pool, tasks[0].permutation)
        summaries = {
            s.name: self._summaries[s.name] for s in self._pool if s.name in self._summaries
        }

        def generate_calls() -> Iterator[Call]:
            for batch_index, (indices, runs) in enumerate(batches):
                # Lazily, so that a subject who has failed is not loaded again for every run.
                if any(self._is_active(tasks[index].spec.name) for index in indices):
                    yield batch_index, partial(_evaluate_batch, [tasks[i] for i in indices], runs)

        # A slow decoder may use a GPU or its own processes, so only the user adds workers for it.
        parallel_count = 0 if decoders[0].may_be_slow else len(batches)
        for batch_index, outputs in execution.executor(generate_calls(), summaries, parallel_count):
            indices, runs = batches[batch_index]
            for position, index in enumerate(indices):
                output = outputs if isinstance(outputs, Failure) else outputs[position]
                if isinstance(output, Failure):
                    self._record_failure(tasks[index].spec.name, output)
                    continue
                for run, result in zip(runs, output, strict=True):
                    results[index, run] = result
                    if cache:
                        cache.save(f"{keys[index]}-{run}", result)
            execution.advance(len(indices) * len(runs))
        return [
            (task, [results[index, run] for run in range(run_count)])
            for index, task in enumerate(tasks)
            if self._is_active(task.spec.name)
        ]

    def _batch_runs(self, task: Task, runs: list[int]) -> list[tuple[int, ...]]:
        """Keep runs together where they can share fits. Batching never changes a result."""
        config = self.config
        is_fixed = config.split != "within" or config.calibration or has_test_set(task.spec.source)
        size = 50 if is_fixed and task.shares_fits and config.protocol == "nested" else 1
        return list(batched(runs, size, strict=False))

    def _record_failure(self, name: str, failure: Failure) -> None:
        if failure.is_decoder_error:
            self._decoder_failures[name][self._stage[0]] = failure.message
        else:
            self.failures[name] = failure.message

    def _run_permutations(self) -> None:
        """Repeat the first run on permuted labels."""
        indices = range(1, self.config.permutations + 1)
        # Across subjects all labels are permuted together; otherwise each subject is loaded once.
        for batch in [range(index, index + 1) for index in indices] if self._pool else [indices]:
            tasks = [self._make_task(spec, i) for spec in self._get_active_specs() for i in batch]
            self._null_rows += [
                (task.spec.name, r.decoder, r.calibration, task.permutation, r.balanced_accuracy)
                for task, (run,) in self._run_tasks(tasks)
                for r in run.results
            ]

    def _form_pool(self) -> None:
        """Find the subjects who can train each other's decoders, on a common rate and channels."""
        if profiles := self._summarize_sources(self._get_active_specs()):
            self.failures |= find_incompatible_subjects(profiles)
        specs = self._require_two_subjects()
        common = find_common_format([profiles[spec.name] for spec in specs])
        changed = [
            replace(spec, common_format=common)
            for spec in specs
            if profiles[spec.name][:2] != (common.ch_names, common.sfreq)
        ]
        self.specs |= {spec.name: spec for spec in changed}
        profiles |= self._summarize_sources(changed)
        specs = self._require_two_subjects()
        self.failures |= find_duplicate_subjects({spec.name: profiles[spec.name] for spec in specs})
        self._pool = self._require_two_subjects()
        names = tuple(spec.name for spec in self._pool)
        count = self.config.count_subject_folds(len(names))
        self._held_out = {name: names[index % count :: count] for index, name in enumerate(names)}

    def _summarize_sources(
        self, specs: list[SubjectSpec], permutation: int = 0
    ) -> dict[str, SubjectProfile]:
        calls = enumerate(self._make_task(spec, permutation).summarize for spec in specs)
        outputs = {}
        for index, output in self.execution.executor(calls, {}, len(specs)):
            outputs[index] = output
            self.execution.advance(0)
        profiles = {}
        for index, spec in enumerate(specs):
            if isinstance(outputs[index], Failure):
                self._record_failure(spec.name, outputs[index])
                self._summaries.pop(spec.name, None)
            else:
                self._summaries[spec.name], profiles[spec.name] = outputs[index]
        return profiles

    def _require_two_subjects(self) -> list[SubjectSpec]:
        if len(specs := self._get_active_specs()) < 2:
            raise InputError(
                "`split='cross-subject'` requires at least two usable subjects, from `study`, "
                f"`bids`, `dataset` or `subject`. {self._format_failures()}".strip()
            )
        return specs

    def _format_failures(self) -> str:
        """List the failures, or state their cause once if all subjects share it."""
        failures = self.get_failures()
        if len(failures) == len(self.specs) and len(set(failures.values())) == 1:
            return next(iter(failures.values()))
        return "\n".join(f"{name}: {message}" for name, message in failures.items())


def _evaluate_batch(
    tasks: list[Task], runs: tuple[int, ...], summaries: dict[str, SourceSummary]
) -> list[list[TaskResult] | Failure]:
    """Run tasks that have the same source subjects, and so share their fits."""
    source_fits: dict[int, list[Decoder]] = {}
    return [capture_failure(task.evaluate, runs, summaries, source_fits) for task in tasks]


def _set_best_parameters(task: Task, runs: list[TaskResult]) -> Task:
    """Choose the paper's parameter sets that are best on average over the runs."""
    parameters = {}
    for name in task.decoders:
        totals = np.sum([run.searches[name].correct_counts for run in runs], axis=0)
        parameters[name] = paper.get_parameter_set(name, int(totals.argmax()))
    return replace(task, parameters=parameters)


def _add_search_results(scored: TaskResult, searched: TaskResult) -> TaskResult:
    results = []
    for result in scored.results:
        search = searched.searches[result.decoder]
        best_of_run = search.correct_counts.max() / result.n_test
        results.append(replace(result, best_of_run=best_of_run, seconds=search.seconds))
    return replace(scored, results=tuple(results))
