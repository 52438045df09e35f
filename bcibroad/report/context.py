"""An evaluation, with the derived tables that the sections of the report share."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from bcibroad.evaluation.results import Evaluation
from bcibroad.evaluation.statistics import pivot_by_subject

METRIC_LABELS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "kappa": "Cohen's kappa",
}
#: Subjects with different classes get separate figures, for at most this many sets of classes.
MAX_CLASS_SETS = 4


@dataclass(frozen=True)
class ReportContext:
    evaluation: Evaluation

    @cached_property
    def metrics(self) -> tuple[str, str]:
        """The primary metric, which is balanced if the class sizes differ, and AUC."""
        return "balanced_accuracy" if self.evaluation.has_unequal_classes() else "accuracy", "auc"

    @property
    def calibrations(self) -> list[int | None]:
        """The numbers of calibration trials, or ``[None]``."""
        return [*self.evaluation.config.calibration] or [None]

    @property
    def calibration(self) -> int | None:
        """The number of calibration trials in a figure or table that shows only one."""
        return max(self.evaluation.config.calibration, default=None)

    @property
    def is_study(self) -> bool:
        return len(self.evaluation.subjects) > 1

    @cached_property
    def class_sets(self) -> dict[tuple[str, ...], list[str]]:
        """The subjects that have each set of classes, the most frequent set first."""
        subjects: dict[tuple[str, ...], list[str]] = {}
        for name, subject in self.evaluation.subjects.items():
            subjects.setdefault(tuple(subject.classes.tolist()), []).append(name)
        return dict(sorted(subjects.items(), key=lambda item: -len(item[1])))

    def get_plotted_class_sets(self) -> list[tuple[int, tuple[str, ...], list[str]]]:
        """Return the number, the classes and the subjects of each set that gets figures."""
        items = list(self.class_sets.items())[:MAX_CLASS_SETS]
        return [(number, *item) for number, item in enumerate(items, 1)]

    def get_scores(self, column: str, calibration: int | None) -> pd.DataFrame:
        """Return one column of the summary as a table of subjects by decoders."""
        scores = pivot_by_subject(self.evaluation.summary, column)[calibration]
        return scores.reindex(columns=list(self.evaluation.decoders))

    def select_calibration(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of ``table`` at `calibration`."""
        count = self.calibration
        return table if count is None else table[table["calibration"] == count]
