"""The cross-validated score of one decoder, for a model that is trained on all of the trials."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bcibroad.data.repair import conform_trials
from bcibroad.data.trials import Trials
from bcibroad.decoding.decoder import Decoder
from bcibroad.decoding.transfer import fit_with_sources
from bcibroad.evaluation.config import EvaluationConfig
from bcibroad.evaluation.metrics import (
    FoldPrediction,
    RunResult,
    compute_wilson_interval,
    score_predictions,
)
from bcibroad.evaluation.protocols import SubjectRun
from bcibroad.evaluation.subject import Subject
from bcibroad.model_selection.design import TrialLayout
from bcibroad.model_selection.groups import TrialGroups


class ValidationScore(NamedTuple):
    """Means over the runs, and the 95% interval of ``accuracy``."""

    accuracy: float
    balanced_accuracy: float
    chance: float
    interval: tuple[float, float]
    n_trials: int
    runs: int
    notes: tuple[str, ...]


def cross_validate_decoder(
    decoder: Decoder,
    trials: Trials,
    sources: Sequence[Trials] = (),
    *,
    runs: int = 3,
    seed: int = 0,
    independent_trials: bool = False,
) -> ValidationScore:
    """Score ``decoder`` on the folds that ``evaluate`` draws.

    Parameters
    ----------
    decoder : Decoder
    trials : Trials
        The target subject's trials. A fixed test set is ignored.
    sources : sequence of Trials, default=()
        Other subjects, who train in every fold.
    runs : int, default=3
    seed : int, default=0
    independent_trials : bool, default=False
        Whether rows without onsets are in an order other than that of the recording.

    Returns
    -------
    score : ValidationScore

    Raises
    ------
    InputError
        If the design allows no valid score. The message gives the cause.
    """
    config = EvaluationConfig(runs=runs, seed=seed)
    trials = replace(trials, is_test=np.zeros(len(trials), bool))
    subject = Subject.from_trials(trials, independent_trials=independent_trials)
    results = [
        _score_run(SubjectRun(subject, config, run, with_probabilities=False), decoder, sources)
        for run in range(runs)
    ]
    accuracy, balanced_accuracy, chance = np.mean(
        [(result.accuracy, result.balanced_accuracy, result.chance) for result in results], axis=0
    ).tolist()
    low, high = compute_wilson_interval(accuracy, results[0].n_effective)
    interval = float(low), float(high)
    return ValidationScore(
        accuracy, balanced_accuracy, chance, interval, len(trials), runs, subject.design_notes
    )


def select_training_trials(trials: Trials, seed: int = 0) -> Trials:
    """Subsample ``trials`` as every fold's are, so that a model cannot learn the run as a cue."""
    rows = TrialGroups.from_layout(TrialLayout.from_trials(trials), trials.y).select_balanced_rows(
        trials.y, seed
    )
    if len(rows) == len(trials):
        return trials
    note = (
        f"The model is trained on {len(rows)} of the {len(trials)} trials, with equal class counts "
        "in each run, because the run would otherwise predict the class."
    )
    return replace(trials[rows], notes=(*trials.notes, note))


def _score_run(run: SubjectRun, decoder: Decoder, sources: Sequence[Trials]) -> RunResult:
    if not sources:
        return run.score_nested({"The decoder": decoder})[0]
    trials, splits, predictions = run.subject.trials, run.make_splits()[None], []
    for split in splits:
        training = trials[split.train]
        fitted = fit_with_sources(decoder, training, [conform_trials(s, training) for s in sources])
        names = fitted.classes_.astype(str).tolist()  # Sources may have further classes.
        columns = [names.index(name) for name in run.subject.classes]
        predictions.append(FoldPrediction(fitted.predict_proba(trials[split.test])[:, columns], {}))
    return score_predictions(run.subject, splits, predictions, decoder="", run=run.run)
