"""The results of an evaluation, and the tables that are derived from them."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix

from bcibroad.data.preprocessing import Preprocessing
from bcibroad.decoding.decoder import Decoder
from bcibroad.evaluation.config import EvaluationConfig
from bcibroad.evaluation.metrics import RunResult, compute_wilson_interval
from bcibroad.evaluation.statistics import run_permutation_tests
from bcibroad.evaluation.subject_info import SubjectInfo

__all__ = ["SIMULATED", "Evaluation", "RunResult", "SubjectInfo"]

SIMULATED = "simulated data"
#: Classes are unequal when the largest has more than this many times the trials of the smallest.
MAX_CLASS_RATIO = 1.1
_SUMMARY_KEYS = ["subject", "calibration", "decoder"]
_OMITTED_FIELDS = {
    "n_effective_balanced",
    "weights",
    "rows",
    "folds",
    "probabilities",
    "patterns",
    "pattern_classes",
}
PERMUTATION_COLUMNS = ["subject", "decoder", "calibration", "permutation", "balanced_accuracy"]
CONTROL_COLUMNS = [
    "subject",
    "decoder",
    "control",
    "accuracy",
    "chance",
    "low",
    "high",
    "detail",
    "reason",
]


@dataclass
class Evaluation:
    """Everything that the tables and the report are made from.

    Attributes
    ----------
    config : EvaluationConfig
    preprocessing : Preprocessing
        As requested. ``SubjectInfo.preprocessing`` is what was applied to a subject.
    decoders : dict of str to Decoder
        The unfitted decoders that have results.
    subjects : dict of str to SubjectInfo
        The subjects that have results.
    runs : dict of str to list of RunResult
        By subject.
    failures : dict of str to str
        For each subject whose results are missing or incomplete, the reason.
    permutations : DataFrame
        ``permutations.csv``: the first run's balanced accuracy on permuted labels.
    controls : DataFrame
        ``controls.csv``.
    """

    config: EvaluationConfig
    preprocessing: Preprocessing
    decoders: dict[str, Decoder]
    subjects: dict[str, SubjectInfo]
    runs: dict[str, list[RunResult]]
    failures: dict[str, str]
    permutations: pd.DataFrame
    controls: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=CONTROL_COLUMNS))

    @cached_property
    def results(self) -> pd.DataFrame:
        """``results.csv``: a row per subject, run, number of calibration trials and decoder."""
        config = self.config
        columns = [
            column.name for column in fields(RunResult) if column.name not in _OMITTED_FIELDS
        ]
        if config.protocol != "paper":
            columns.remove("best_of_run")
        rows = [
            {"subject": name, "decoder": result.decoder, "run": result.run}
            | {"protocol": config.protocol, "split": config.split, "align": config.align}
            | {column: getattr(result, column) for column in columns}
            | {"seed": config.compute_run_seed(result.run), "caveat": self._format_caveat(name)}
            for name, results in self.runs.items()
            for result in results
        ]
        return pd.DataFrame(rows).astype({"calibration": "Int64"})

    @cached_property
    def summary(self) -> pd.DataFrame:
        """``summary.csv``: means over runs, their standard deviation, and 95% intervals."""
        groups = self.results.groupby(_SUMMARY_KEYS, sort=False, dropna=False)
        columns = ["accuracy", "balanced_accuracy", "auc", "kappa", "chance", "n_train", "n_test"]
        if "best_of_run" in self.results:
            columns.append("best_of_run")
        table = groups[columns].mean().round({"n_train": 0}).astype({"n_train": int, "n_test": int})
        table["spread"] = groups["accuracy"].std()
        table["low"], table["high"] = compute_wilson_interval(
            table["accuracy"], groups["n_effective"].min()
        )
        sizes = pd.Series([run.n_effective_balanced for runs in self.runs.values() for run in runs])
        table["balanced_low"], table["balanced_high"] = compute_wilson_interval(
            table["balanced_accuracy"], sizes.groupby(groups.ngroup()).min()
        )
        table["caveat"] = groups["caveat"].first()
        table = table.reset_index()
        if len(self.permutations):
            tests = run_permutation_tests(self.results, self.permutations, _SUMMARY_KEYS)
            table = table.merge(tests[[*_SUMMARY_KEYS, "p"]], how="left")
        return table

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that determine the scores, as JSON values."""
        applied = next(iter(self.subjects.values())).preprocessing
        preprocessing = {
            name: getattr(applied, name)
            for name in ("band", "window", "resample", "notch", "reference", "reject")
        }
        return (
            vars(self.config)
            | {"decoders": list(self.decoders), "controls": not self.controls.empty}
            | preprocessing
        )

    @property
    def notes(self) -> dict[str, tuple[str, ...]]:
        """The notes of each subject who has any."""
        return {name: info.notes for name, info in self.subjects.items() if info.notes}

    @property
    def caveats(self) -> list[str]:
        """The labels that must accompany the scores."""
        is_simulated = any(info.simulated for info in self.subjects.values())
        return [SIMULATED, *self.config.caveats] if is_simulated else self.config.caveats

    @cached_property
    def classes(self) -> list[str]:
        """The classes of all subjects."""
        return sorted({name for info in self.subjects.values() for name in info.classes.tolist()})

    def has_unequal_classes(self, include_training: bool = False) -> bool:
        """Return whether accuracy could reward a decoder that favors one class."""
        for info in self.subjects.values():
            sides = np.unique(info.is_test)
            for side in sides if include_training else sides[-1:]:
                y_encoded = info.y_encoded[info.is_test == side]
                counts = np.bincount(y_encoded, minlength=len(info.classes))
                if counts.max() > MAX_CLASS_RATIO * counts.min():
                    return True
        return False

    def get_predictions(self, subject: str) -> pd.DataFrame:
        """Return one subject's rows of ``predictions.csv``: one per test trial, decoder and run."""
        info, results = self.subjects[subject], self.runs[subject]
        rows = np.concatenate([result.rows for result in results])
        probabilities = np.concatenate([result.probabilities for result in results])
        keys = self.results[self.results["subject"] == subject]
        keys = keys.loc[keys.index.repeat(keys["n_test"])].reset_index(drop=True)
        table = keys[["subject", "decoder", "run", "protocol", "calibration"]].assign(
            fold=np.concatenate([result.folds for result in results]),
            session=np.array(info.sessions)[info.session[rows]],
            file=np.array(info.files)[info.file[rows]],
            trial=info.number[rows],
            onset=info.onset[rows],
            label=info.classes[info.y_encoded[rows]],
            predicted=info.classes[probabilities.argmax(axis=1)],
            weight=np.concatenate([result.weights for result in results]),
        )
        by_class = pd.DataFrame(probabilities, columns=info.classes).reindex(columns=self.classes)
        return pd.concat([table, by_class.add_prefix("p_"), keys["caveat"]], axis=1)

    def get_confusion_matrix(
        self, subject: str, decoder: str, calibration: int | None = None
    ) -> np.ndarray:
        """Return the counts (n_classes, n_classes) of true by predicted class over all runs."""
        info, key = self.subjects[subject], (decoder, calibration)
        results = [run for run in self.runs[subject] if (run.decoder, run.calibration) == key]
        if not results:
            return np.zeros((len(info.classes), len(info.classes)), int)
        y_true = np.concatenate([info.y_encoded[result.rows] for result in results])
        y_pred = np.concatenate([result.probabilities.argmax(axis=1) for result in results])
        return confusion_matrix(y_true, y_pred, labels=np.arange(len(info.classes)))

    def _format_caveat(self, subject: str) -> str:
        caveats = self.config.caveats
        return "; ".join([SIMULATED, *caveats] if self.subjects[subject].simulated else caveats)
