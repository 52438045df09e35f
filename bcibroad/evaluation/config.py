"""The options of an evaluation. Nothing heavy is imported, so that ``--help`` is fast."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

from bcibroad.utils.errors import InputError

#: The name of each split, with its default `align`.
SPLITS = {
    "within": "none",
    "cross-run": "none",
    "cross-session": "past",
    "forward": "past",
    "cross-subject": "past",
}
_CHOICES = {"protocol": ("nested", "paper"), "split": SPLITS, "align": ("none", "past", "all")}
_LIMITS = {
    "runs": (1, 1000),
    "permutations": (0, 100_000),
    "subject_folds": (0, 10**6),
    "seed": (0, 2**31),
}


@dataclass(frozen=True, kw_only=True)
class DataSelection:
    """The data to evaluate on. `bcibroad.evaluate_decoders` lists the types that Python may pass.

    Parameters
    ----------
    subject
        Subjects of BCI Competition III IVa (aa al av aw ay, or all). With --study, --bids or
        --dataset, the subjects to keep.
    data_dir
        The directory of IVa's files. By default, MNE's data directory.
    demo
        Use simulated EEG. Needs no network.
    train
        One subject's recordings or epochs, in recording order.
    test
        The same subject's test recordings. Without them, each run draws five folds.
    study
        A table of many subjects' files, with the columns subject, path and, optionally, session.
    bids
        The root of a BIDS data set.
    task
        The BIDS task, if there are several.
    dataset
        The name of one of MOABB's motor-imagery data sets.
    accept_license
        Accept the license of a --dataset that asks for it.
    events
        The markers that are classes, as in T1 T2 or T1=left T2=right.
    """

    subject: tuple[str, ...] = ()
    data_dir: Path | None = None
    demo: bool = False
    train: tuple[Path, ...] = ()
    test: tuple[Path, ...] = ()
    study: Path | None = None
    bids: Path | None = None
    task: str | None = None
    dataset: str | None = None
    accept_license: bool = False
    events: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class EvaluationConfig:
    """How decoders are fitted and scored. Validated on construction.

    Parameters
    ----------
    decoders
        Decoders by name, or your own pipeline as [NAME=]FILE.py:OBJECT or [NAME=]MODULE:OBJECT.
        By default, the LP-BLS paper's six and riemann+lpbls.
    pretrained
        Start our decoders from the prior that was learned on PhysioNet's subjects. The default
        decoder is then riemann+lpbls.
    protocol
        nested chooses hyperparameters on training trials. paper takes the best of the paper's
        grids on the test trials, which is optimistic.
    split
        within, cross-run, cross-session, forward or cross-subject.
    subject_folds
        With cross-subject and more subjects than this, subjects are held out in this many groups,
        which keeps the time linear. 0 always leaves out one at a time, as does --calibration.
    calibration
        Train on the target subject's first N trials, for each N. All are scored on the same
        later trials.
    align
        Euclidean alignment of a new session or subject: none, past (on its earlier trials) or
        all (on its test trials too, which is transductive). By default past across sessions or
        subjects and with --pretrained, and otherwise none.
    independent_trials
        The rows of an array are not in recording order, so rows sorted by class are not blocks.
    runs
        Monte Carlo runs.
    permutations
        The number of refits on permuted labels, for a test against chance.
    baseline
        Test this decoder against each of the others, instead of testing all pairs.
    seed
        One seed gives one result, on any number of workers.
    """

    decoders: tuple[str, ...] = ()
    pretrained: bool = False
    protocol: str = "nested"
    split: str = "within"
    subject_folds: int = 10
    calibration: tuple[int, ...] = ()
    align: str | None = None
    independent_trials: bool = False
    runs: int = 10
    permutations: int = 0
    baseline: str | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        default_align = "past" if self.pretrained else SPLITS.get(self.split, "none")
        object.__setattr__(self, "align", self.align or default_align)
        if not isinstance(self.decoders, Mapping):
            object.__setattr__(self, "decoders", convert_to_tuple(self.decoders))
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"`{name}` must be one of {', '.join(choices)}, got {value!r}.")
        for name, limits in _LIMITS.items():
            object.__setattr__(self, name, _check_integer(name, getattr(self, name), *limits))
        counts = convert_to_tuple(self.calibration)
        counts = tuple(sorted({_check_integer("calibration", n, 0, 10**6) for n in counts}))
        object.__setattr__(self, "calibration", counts)
        if self.subject_folds == 1:
            raise InputError("`subject_folds` must be 0 or at least 2, got 1.")
        if self.protocol == "paper" and (self.calibration or self.permutations or self.pretrained):
            raise InputError(
                "`calibration`, `permutations` and `pretrained` require `protocol='nested'`."
            )
        if self.pretrained and self.align == "none" and 0 in self.calibration:
            raise InputError("`pretrained` with `calibration=0` requires `align='past'`.")

    def compute_run_seed(self, run: int) -> int:
        """Return a run's seed. The stride keeps the runs of consecutive seeds distinct."""
        return (self.seed + run * 1_000_003) % 2**32

    def count_subject_folds(self, n_subjects: int) -> int:
        """Return the number of groups in which ``n_subjects`` are held out across subjects."""
        # Calibration trials give each subject their own fit, so groups would save nothing.
        return (
            n_subjects
            if any(self.calibration)
            else min(self.subject_folds or n_subjects, n_subjects)
        )

    @property
    def caveats(self) -> list[str]:
        """The labels of the modes that use test trials."""
        caveats = []
        if self.protocol == "paper":
            caveats.append("optimistic: settings chosen on the test trials")
        if self.align == "all":
            caveats.append("transductive: recentred on the test trials")
        return caveats


def convert_to_tuple(value: object) -> tuple[Any, ...]:
    """Convert None, one value or several values to a tuple."""
    if value is None:
        return ()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(value)
    return (value,)


def _check_integer(name: str, value: object, minimum: int, maximum: int) -> int:
    if not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        raise InputError(f"`{name}` must be an integer from {minimum} to {maximum:,}, got {value}.")
    return int(value)
