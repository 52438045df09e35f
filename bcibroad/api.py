"""The Python counterpart of ``bcibroad evaluate``."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from bcibroad.data.defaults import Span
from bcibroad.data.markers import Events
from bcibroad.evaluation.config import DataSelection, EvaluationConfig
from bcibroad.evaluation.results import Evaluation
from bcibroad.evaluation.runner import run_evaluation
from bcibroad.evaluation.scheduling import ProgressCallback
from bcibroad.evaluation.sources import make_preprocessing, make_sources
from bcibroad.io.loading import RecordingInputs
from bcibroad.io.options import ReadOptions
from bcibroad.report.output import PROGRESS, check_writable, write_output_directory
from bcibroad.utils.errors import InputError
from bcibroad.utils.files import FilePath

logger = logging.getLogger(__name__)


def evaluate_decoders(
    *,
    train: RecordingInputs = (),
    test: RecordingInputs | None = (),
    study: FilePath | Mapping[Any, Any] | None = None,
    bids: FilePath | None = None,
    task: str | None = None,
    dataset: Any = None,
    accept_license: bool = False,
    subject: str | int | Sequence[str | int] = (),
    data_dir: FilePath | None = None,
    demo: bool = False,
    events: Events = None,
    band: Span | Literal["auto"] | None = "auto",
    window: Span | Literal["auto"] | None = "auto",
    resample: float | Literal["auto"] | None = "auto",
    notch: float | None = None,
    reference: str | None = None,
    reject: float | None = None,
    decoders: str | Sequence[str] | Mapping[str, Any] = (),
    pretrained: bool = False,
    protocol: str = "nested",
    split: str = "within",
    subject_folds: int = 10,
    calibration: int | Sequence[int] = (),
    align: str | None = None,
    independent_trials: bool = False,
    runs: int = 10,
    permutations: int = 0,
    controls: bool | None = None,
    baseline: str | None = None,
    seed: int = 0,
    channels: Sequence[str] | None = None,
    sfreq: float | None = None,
    unit: str | None = None,
    labels: FilePath | Sequence[FilePath] | None = None,
    marker_column: str | Sequence[str] | None = None,
    stream: str | None = None,
    encoding: str | None = None,
    drop_rejected: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: FilePath | None = None,
    keep_going: bool = False,
) -> pd.DataFrame:
    """Score decoders without data leakage, as ``bcibroad evaluate`` does.

    Parameters
    ----------
    train, test : path, mne.io.Raw, mne.Epochs, Trials, or list of these, default=()
        One subject's recordings, in recording order. Without ``test``, each run draws five folds.
    study : path or dict, optional
        A table with the columns subject, path and, optionally, session; or a dict from each
        subject to anything that ``train`` takes, or to a dict of those by session.
    bids : path, optional
        The root of a BIDS data set.
    task : str, optional
        The BIDS task, if there are several.
    dataset : str or moabb.datasets.base.BaseDataset, optional
        One of MOABB's motor-imagery data sets.
    accept_license : bool, default=False
        Whether you accept the license of a ``dataset`` that asks for it.
    subject : str or list of str, default=()
        Subjects of BCI Competition III IVa, or "all". With ``study``, ``bids`` or ``dataset``,
        the subjects to keep.
    data_dir : path, optional
        The directory of IVa's files. By default, MNE's data directory.
    demo : bool, default=False
        Whether to use simulated EEG.
    events : list of str or dict, optional
        The markers that are classes, as in `load_trials`.
    band, window : (float, float), None or "auto", default="auto"
        The pass band in Hz, and the seconds from the cue. None neither filters nor crops. "auto"
        is (8, 30) and (0.5, 2.5), but None for `Trials`, and a window inside the trial for
        ``dataset``.
    resample : float, None or "auto", default="auto"
        The rate of the trials in Hz. "auto" decimates recordings whose rate is far above ``band``.
    notch, reference, reject : optional
        As in `Preprocessing`.
    decoders : str, list of str or dict, default=()
        Names for `make_decoder`, ``"[NAME=]FILE.py:OBJECT"``, or a dict from display names to
        those or to scikit-learn classifiers. By default, the LP-BLS paper's six decoders and
        ``riemann+lpbls``.
    pretrained : bool, default=False
        Whether our decoders start from the pretrained prior, as in `make_decoder`. The default
        decoder is then ``riemann+lpbls``, and ``calibration`` may be 0.
    protocol : {"nested", "paper"}, default="nested"
        "paper" chooses hyperparameters on the test trials, which is optimistic.
    split : {"within", "cross-run", "cross-session", "forward", "cross-subject"}, default="within"
    subject_folds : int, default=10
        With "cross-subject" and more subjects than this, subjects are held out in this many
        groups. 0 always leaves out one subject at a time, as does ``calibration``.
    calibration : int or list of int, default=()
        Train on the target subject's first N trials, for each N.
    align : {"none", "past", "all"}, optional
        Euclidean alignment [1]_ of each test trial on the earlier trials of its session, or on
        all of them, which is transductive. By default "past" across sessions or subjects and with
        ``pretrained``.
    independent_trials : bool, default=False
        Whether rows without onsets are in another order than that of the recording. If False,
        rows that are sorted by class are refused.
    runs : int, default=10
        Monte Carlo runs.
    permutations : int, default=0
        The number of refits on permuted labels, for a test against chance.
    controls : bool, optional
        Whether to also score the time before the cue, the eye channels, the slow response to the
        cue, and the rhythms alone. By default, if ``band`` starts below 4 Hz or ``window`` before
        0.5 s.
    baseline : str, optional
        The report tests this decoder against each other one, instead of all pairs.
    seed : int, default=0
    channels, sfreq, unit, labels, marker_column, stream, encoding, drop_rejected
        As in `load_trials`.
    jobs : int, optional
        The number of processes, or -1 for all cores. By default, up to 8 cores once the work
        proves long enough. It does not change the results.
    scheduler : str, optional
        The address of a Dask scheduler whose workers run the tasks.
    out : path, optional
        A directory for the tables and the report. The same call resumes from it.
    keep_going : bool, default=False
        Whether to return the other results when a subject or a decoder fails. Either way, they
        are computed and written to ``out``.

    Returns
    -------
    results : pandas.DataFrame
        The rows of ``results.csv``: one per subject, run, calibration size and decoder.
        ``results.attrs`` has ``"failures"`` and ``"notes"`` by subject, and ``"controls"``, the
        rows of ``controls.csv`` as dicts.

    Raises
    ------
    InputError
        If the input is invalid, or allows no valid score.

    References
    ----------
    .. [1] H. He and D. Wu, "Transfer learning for brain-computer interfaces: a Euclidean space
       data alignment approach", IEEE Trans. Biomed. Eng. 67(2), 399-410, 2020.

    Examples
    --------
    >>> from bcibroad import evaluate_decoders, simulate_trials
    >>> trials = simulate_trials(30, n_channels=4)
    >>> results = evaluate_decoders(train=trials, decoders=["csp+lda", "ts+lr"], runs=1)
    >>> results[["decoder", "n_test", "chance"]]
       decoder  n_test  chance
    0  csp+lda      30     0.5
    1    ts+lr      30     0.5
    """
    options = dict(locals())
    del options["keep_going"]
    evaluation = run_evaluation_job(**options, with_probabilities=out is not None)
    failures = [f"Subject {name}: {reason}" for name, reason in evaluation.failures.items()]
    if failures and not keep_going:
        raise InputError("\n".join([*failures, "Pass `keep_going=True` to get the other results."]))
    for failure in failures:
        logger.warning("%s", failure)
    evaluation.results.attrs = {
        "failures": evaluation.failures,
        "notes": evaluation.notes,
        "controls": evaluation.controls.to_dict("records"),
    }
    return evaluation.results


def run_evaluation_job(
    *,
    controls: bool | None = None,
    with_probabilities: bool = True,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: FilePath | None = None,
    progress: ProgressCallback | None = None,
    on_partial_result: Callable[[Evaluation], None] | None = None,
    **options: Any,
) -> Evaluation:
    """Run an evaluation from the keywords of `evaluate_decoders`, and write its output."""
    data, config, read_options = (
        kind(**{f.name: options.pop(f.name) for f in fields(kind) if f.name in options})
        for kind in list[Any]([DataSelection, EvaluationConfig, ReadOptions])
    )
    sources = make_sources(data, read_options, config)
    preprocessing = make_preprocessing(sources, **options)
    output_directory, has_written = None if out is None else Path(out).expanduser(), False
    if output_directory:
        check_writable(output_directory)

    def publish_partial_result(evaluation: Evaluation) -> None:
        nonlocal has_written
        if output_directory:
            write_output_directory(evaluation, output_directory)
            has_written = True
        if on_partial_result:
            on_partial_result(evaluation)

    evaluation = run_evaluation(
        sources,
        config,
        preprocessing,
        controls=controls,
        jobs=jobs,
        scheduler=scheduler,
        cache_directory=output_directory and output_directory / PROGRESS,
        with_figures=output_directory is not None,
        with_probabilities=with_probabilities,
        progress=progress,
        on_partial_result=publish_partial_result,
    )
    if output_directory:
        write_output_directory(evaluation, output_directory, replace=has_written)
    return evaluation
