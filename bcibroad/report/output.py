"""The output directory. Writing to it never overwrites a different file."""

import filecmp
import itertools
import json
import logging
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bcibroad.evaluation.cache import get_library_versions
from bcibroad.evaluation.results import Evaluation
from bcibroad.utils.errors import InputError
from bcibroad.utils.files import find_abandoned_paths, make_temporary_path
from bcibroad.utils.spreadsheet import format_csv

logger = logging.getLogger(__name__)
#: The subdirectory that caches finished tasks.
PROGRESS = ".progress"
_STAGING_PREFIX = ".draft-"
#: Files that an earlier run may have written, although this run does not.
_EXPORT_PATTERNS = ("figures/*.svg", "figures/*.pdf", "tables/*.tex", "tables/*.md", "tables/*.csv")
_OPTIONAL_FILES = ("permutations.csv", "comparisons.csv", "controls.csv")


def check_writable(output_directory: Path) -> None:
    """Create ``output_directory`` and test it, so that an error comes before the computation."""
    if output_directory.is_file():
        raise InputError(f"`out` must be a directory, but {output_directory} is a file.")
    output_directory.mkdir(parents=True, exist_ok=True)
    with _attribute_errors_to(output_directory):
        tempfile.TemporaryFile(dir=output_directory).close()


def write_output_directory(
    evaluation: Evaluation, output_directory: Path, replace: bool = False
) -> None:
    """Write the CSV files, ``run.json`` and the report. ``replace`` is as in `stage_output`."""
    # matplotlib is slow to import, and an evaluation without output does not need it.
    from bcibroad.report.context import ReportContext
    from bcibroad.report.page import write_report
    from bcibroad.report.significance import compute_comparisons

    tables = {
        "results": evaluation.results,
        "summary": evaluation.summary,
        "permutations": evaluation.permutations,
        "controls": evaluation.controls,
        "comparisons": compute_comparisons(ReportContext(evaluation)),
    }
    record = {
        "options": evaluation.options,
        "versions": get_library_versions(),
        "failures": evaluation.failures,
        "notes": evaluation.notes,
    }
    with stage_output(output_directory, replace) as staging_directory:
        for name, table in tables.items():
            if len(table):
                (staging_directory / f"{name}.csv").write_bytes(format_csv(table))
        with (staging_directory / "predictions.csv").open("wb") as file:
            for index, subject in enumerate(evaluation.subjects):
                file.write(format_csv(evaluation.get_predictions(subject), header=index == 0))
        (staging_directory / "run.json").write_text(json.dumps(record, indent=2) + "\n")
        write_report(evaluation, staging_directory)


@contextmanager
def stage_output(output_directory: Path, replace: bool = False) -> Iterator[Path]:
    """Yield an empty directory, whose files move to ``output_directory`` if the block succeeds.

    If that would change an existing file, the earlier output first moves to ``previous-N``.
    Pass ``replace=True`` to overwrite instead a partial output that this process has written.
    """
    for path in find_abandoned_paths(output_directory, _STAGING_PREFIX):
        shutil.rmtree(path, ignore_errors=True)
    staging_directory = make_temporary_path(output_directory, _STAGING_PREFIX)
    try:
        with _attribute_errors_to(output_directory):
            staging_directory.mkdir(parents=True)
            yield staging_directory
        paths = sorted(path for path in staging_directory.rglob("*") if path.is_file())
        targets = {path: output_directory / path.relative_to(staging_directory) for path in paths}
        existing = {path: target for path, target in targets.items() if target.exists()}
        if not replace and not all(filecmp.cmp(*pair, shallow=False) for pair in existing.items()):
            _archive_files(
                output_directory, {*existing.values(), *_find_earlier_files(output_directory)}
            )
        for path, target in targets.items():
            target.parent.mkdir(exist_ok=True)
            path.replace(target)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


@contextmanager
def _attribute_errors_to(directory: Path) -> Iterator[None]:
    """Put ``directory`` in an OSError, which otherwise names a temporary file or nothing."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(directory)) from error


def _find_earlier_files(output_directory: Path) -> list[Path]:
    """Find the optional CSV files, and the figures and tables that the existing page names."""
    page_path = output_directory / "report.html"
    page = page_path.read_bytes() if page_path.is_file() else b""
    exports = [
        path
        for pattern in _EXPORT_PATTERNS
        for path in output_directory.glob(pattern)
        if f">{path.parent.name}/{path.stem}.".encode(errors="replace") in page
    ]
    optional = [output_directory / name for name in _OPTIONAL_FILES]
    return exports + [path for path in optional if path.is_file()]


def _archive_files(output_directory: Path, paths: set[Path]) -> None:
    candidates = (output_directory / f"previous-{number}" for number in itertools.count(1))
    archive = next(candidate for candidate in candidates if not candidate.exists())
    for path in paths:
        target = archive / path.relative_to(output_directory)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
    logger.warning("%s held other results. They are now in %s.", output_directory, archive)
