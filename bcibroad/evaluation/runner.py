"""Run an evaluation: each stage of decoders, on the signal and on its controls."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from bcibroad.data.preprocessing import Preprocessing
from bcibroad.datasets.sources import Source
from bcibroad.evaluation.cache import ResultCache
from bcibroad.evaluation.config import EvaluationConfig
from bcibroad.evaluation.controls import (
    CONTROLS,
    describe_control,
    make_control_preprocessings,
    needs_controls,
)
from bcibroad.evaluation.decoder_loading import load_decoders
from bcibroad.evaluation.metrics import compute_wilson_interval
from bcibroad.evaluation.results import CONTROL_COLUMNS, Evaluation
from bcibroad.evaluation.scheduling import Execution, ProgressCallback, StageScheduler
from bcibroad.evaluation.tasks import SubjectSpec, load_subject
from bcibroad.evaluation.workers import open_executor
from bcibroad.utils.errors import InputError, format_error


def run_evaluation(
    sources: Sequence[Source],
    config: EvaluationConfig,
    preprocessing: Preprocessing,
    *,
    controls: bool | None = None,
    jobs: int | None = 1,
    scheduler: str | None = None,
    cache_directory: Path | None = None,
    with_figures: bool = True,
    with_probabilities: bool = True,
    progress: ProgressCallback | None = None,
    on_partial_result: Callable[[Evaluation], None] | None = None,
) -> Evaluation:
    """Score every subject.

    Our own decoders run first, as one stage. Each other decoder is a later stage of
    its own, so it can neither delay their results nor lose them.

    Parameters
    ----------
    sources : sequence of Source
    config : EvaluationConfig
    preprocessing : Preprocessing
    controls, jobs, scheduler
        As in `evaluate_decoders`.
    cache_directory : Path, optional
        Where finished tasks are saved and resumed from.
    with_figures : bool, default=True
        Whether to compute what only the report's figures show.
    with_probabilities : bool, default=True
        Whether the probabilities must be calibrated even where no score depends on that.
    progress : callable, optional
    on_partial_result : callable, optional
        Receives the results so far, before the first decoder that may be slow.

    Returns
    -------
    evaluation : Evaluation
        Lists the subjects that failed. If all of them did, `InputError` is raised instead.
    """
    if len({source.name for source in sources}) < len(sources):
        raise InputError("Two subjects have the same name. Give each subject once.")
    entries = load_decoders(config)
    stages = [[name for name, entry in entries.items() if entry.is_native]]
    others = sorted(
        (name for name in entries if name not in stages[0]),
        key=lambda name: entries[name].may_be_slow,
    )
    stages = [stage for stage in [*stages, *([name] for name in others)] if stage]
    with open_executor(jobs, scheduler) as executor:
        cache = None if cache_directory is None else ResultCache(cache_directory)
        passes = 2 if config.protocol == "paper" else 1
        task_count = len(sources) * len(stages) * (passes * config.runs + config.permutations)
        execution = Execution(executor, cache, progress, task_count)
        main = StageScheduler(
            [],
            config,
            entries,
            execution,
            with_figures=with_figures,
            with_probabilities=with_probabilities,
        )
        for source in sources:
            try:
                source.download()
            except (InputError, OSError) as error:
                main.failures[source.name] = format_error(error)
            fingerprint = source.compute_fingerprint() if cache else uuid.uuid4().hex
            main.specs[source.name] = SubjectSpec(
                source, source.name, fingerprint, (preprocessing,), config.independent_trials
            )
        schedulers: dict[str, StageScheduler] = {}
        try:
            for stage in stages:
                if on_partial_result and main.runs and entries[stage[0]].may_be_slow:
                    on_partial_result(_collect_results(main, schedulers))
                    on_partial_result = None
                main.run_stage(stage)
                is_needed = (
                    any(map(needs_controls, main.infos.values())) if controls is None else controls
                )
                if is_needed and main.infos and not schedulers:
                    schedulers = {name: _make_control_scheduler(name, main) for name in CONTROLS}
                    execution.total_count += len(CONTROLS) * len(main.infos) * len(stages)
                for control_scheduler in schedulers.values():
                    _run_control_stage(control_scheduler, stage)
        finally:
            load_subject.cache_clear()
    return _collect_results(main, schedulers)


def _make_control_scheduler(control: str, main: StageScheduler) -> StageScheduler:
    """Schedule the first run again, with the same split, on the control's signal."""
    calibration = main.config.calibration[-1:]
    config = replace(
        main.config, protocol="nested", runs=1, permutations=0, calibration=calibration
    )
    entries = main.entries
    if config.pretrained and control != "rhythms":  # The prior describes the motor rhythms only.
        config = replace(config, pretrained=False, decoders=config.decoders or tuple(entries))
        entries = load_decoders(config)
    scheduler = StageScheduler([], config, entries, main.execution)
    for name, info in main.infos.items():
        spec = main.specs[name]
        try:
            candidates = make_control_preprocessings(control, spec.preprocessings[0], info)
        except InputError as error:
            scheduler.failures[name] = str(error)
        else:
            scheduler.specs[name] = replace(
                spec, preprocessings=tuple(candidates), common_format=None
            )
    return scheduler


def _run_control_stage(scheduler: StageScheduler, stage: list[str]) -> None:
    try:
        scheduler.run_stage(stage)
    except InputError as error:  # Too few subjects have this control to be pooled.
        scheduler.failures = dict.fromkeys(scheduler.specs, str(error)) | scheduler.failures


def _collect_results(main: StageScheduler, schedulers: dict[str, StageScheduler]) -> Evaluation:
    evaluation = main.collect_results()
    rows = _generate_control_rows(evaluation, schedulers)
    evaluation.controls = pd.DataFrame(rows, columns=CONTROL_COLUMNS)
    return evaluation


def _generate_control_rows(
    evaluation: Evaluation, schedulers: dict[str, StageScheduler]
) -> Iterator[dict[str, Any]]:
    failures = {control: scheduler.get_failures() for control, scheduler in schedulers.items()}
    for subject, runs in evaluation.runs.items():
        for decoder in dict.fromkeys(run.decoder for run in runs):
            for control, scheduler in schedulers.items():
                row = {
                    "subject": subject,
                    "decoder": decoder,
                    "control": control,
                    "detail": "",
                    "reason": "",
                }
                results = (run for run in scheduler.runs.get(subject, ()) if run.decoder == decoder)
                if (result := next(results, None)) is None:
                    yield row | {"reason": failures[control].get(subject, "It was not scored.")}
                    continue
                low, high = map(float, compute_wilson_interval(result.accuracy, result.n_effective))
                detail = describe_control(control, scheduler.infos[subject].preprocessing)
                scores = {
                    "accuracy": result.accuracy,
                    "chance": result.chance,
                    "low": low,
                    "high": high,
                }
                yield row | scores | {"detail": detail}
