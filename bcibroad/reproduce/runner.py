"""Run one paper's experiments, and write their report."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from bcibroad.datasets.iva import IvaSource
from bcibroad.datasets.sources import Source
from bcibroad.evaluation.config import DataSelection, EvaluationConfig
from bcibroad.evaluation.sources import make_sources
from bcibroad.io.options import ReadOptions
from bcibroad.report.blocks import Block, Table
from bcibroad.report.document import write_document
from bcibroad.report.output import check_writable, stage_output
from bcibroad.report.references import REFERENCES
from bcibroad.reproduce import elrelm, isrrelm, lpbls
from bcibroad.reproduce.experiment import Experiment
from bcibroad.reproduce.regression_sets import load_builtin_sets, read_regression_set
from bcibroad.utils.errors import InputError
from bcibroad.utils.files import FilePath, normalize_paths


class Paper(NamedTuple):
    method: str
    reference: str
    #: The paper's number of Monte Carlo runs.
    runs: int


PAPERS = {
    "lpbls": Paper("LP-BLS", "zheng2019", 10),
    "isrrelm": Paper("ISR-RELM", "li2015", 30),
    "elrelm": Paper("ELRELM", "wang2019", 10),
}
_TABLE_SUFFIXES = {"", ".csv", ".dat", ".data", ".tsv", ".txt"}


def reproduce_paper(
    paper: str,
    out: FilePath,
    *,
    data: FilePath | Iterable[FilePath] = (),
    events: Sequence[str] = (),
    subject: Sequence[str] = (),
    runs: int | None = None,
    seed: int = 0,
    jobs: int = -1,
) -> list[Table]:
    """Run a paper's experiments, as ``bcibroad reproduce`` does.

    Parameters
    ----------
    paper : {"lpbls", "isrrelm", "elrelm"}
        The paper.
    out : path
        The directory for ``report.html``, ``figures`` and ``tables``.
    data : path or list of paths, default=()
        Regression tables with the target in the last column. For "lpbls" also IVa's files, or
        one subject's EEG recordings. By default, built-in data.
    events : list of str, default=()
        The markers that are classes. If given, every file of ``data`` is an EEG recording.
    subject : list of str, default=()
        For "lpbls", the subjects of IVa to download, or ``["all"]``.
    runs : int, default=None
        Monte Carlo runs. None uses the paper's number.
    seed : int, default=0
        Seeds the splits, the noise and the nodes.
    jobs : int, default=-1
        The number of processes, or -1 for all cores. It does not change the scores.

    Returns
    -------
    tables : list of Table
        The tables of the report.
    """
    if paper not in PAPERS:
        raise InputError(f"`paper` must be one of {', '.join(PAPERS)}, got {paper!r}.")
    if jobs < 1 and jobs != -1:
        raise InputError(f"`jobs` must be at least 1, or -1 for all cores, got {jobs}.")
    config = EvaluationConfig(runs=PAPERS[paper].runs if runs is None else runs, seed=seed)
    paths = list(dict.fromkeys(normalize_paths(data)))
    recordings = [path for path in paths if events or path.suffix.lower() not in _TABLE_SUFFIXES]
    if paper != "lpbls" and (recordings or events or subject):
        raise InputError(
            f"Only lpbls has an EEG experiment, so {paper} takes neither `events` nor `subject`, "
            "and its `data` must be text tables, such as .csv or .txt files."
        )
    sets = [read_regression_set(path) for path in paths if path not in recordings]
    if len({data.name for data in sets}) < len(sets):
        raise InputError("Two files of `data` have the same name. Rename one.")
    sources = _make_eeg_sources(recordings, events, subject, config) if paper == "lpbls" else []
    (output_directory,), tables = normalize_paths(out), []
    check_writable(output_directory)

    def collect_tables(blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            if isinstance(block, Table):
                tables.append(block)
            yield block

    with stage_output(output_directory) as staging_directory:
        sets = sets if sets or sources else load_builtin_sets()
        experiment = Experiment(sets, config.runs, config.seed, jobs, staging_directory)
        sections = {
            "lpbls": {
                "EEG": lpbls.build_eeg_section(experiment, sources),
                "Regression": lpbls.build_regression_section(experiment),
                "Convergence": lpbls.build_convergence_section(experiment),
            },
            "isrrelm": {"Number of nodes": isrrelm.build_size_section(experiment)},
            "elrelm": {"Outliers": elrelm.build_outlier_section(experiment)},
        }[paper]
        write_document(
            staging_directory,
            title=f"The experiments of {PAPERS[paper].method}",
            subtitle=f"{REFERENCES[PAPERS[paper].reference].format_text()}. Seed {config.seed}.",
            sections={heading: collect_tables(blocks) for heading, blocks in sections.items()},
        )
    return tables


def _make_eeg_sources(
    paths: Sequence[Path], events: Sequence[str], subject: Sequence[str], config: EvaluationConfig
) -> list[Source]:
    """Make the sources of IVa's files or subjects, of other recordings, or of simulated EEG."""
    if paths and subject:
        raise InputError("`subject` cannot be combined with EEG recordings in `data`.")
    paths = [path for path in paths if not path.name.startswith("true_labels_")]
    matches = [re.fullmatch(r"data_set_IVa_(\w\w)\.mat", path.name) for path in paths]
    if paths and all(matches):
        return [IvaSource(m[1], p.parent) for m, p in zip(matches, paths, strict=True) if m]
    selection = DataSelection(
        train=tuple(paths),
        events=tuple(events),
        subject=tuple(subject),
        demo=not (paths or subject),
    )
    return make_sources(selection, ReadOptions(), config)
