"""The sections of an evaluation's report."""

from pathlib import Path

from bcibroad.evaluation.results import Evaluation
from bcibroad.report import provenance, scores, significance
from bcibroad.report.blocks import format_count
from bcibroad.report.confusion import build_confusion_section
from bcibroad.report.context import ReportContext
from bcibroad.report.controls import build_control_section
from bcibroad.report.document import write_document
from bcibroad.report.methods import build_methods_section, write_methods
from bcibroad.report.published import build_published_section
from bcibroad.report.scalp import build_pattern_section
from bcibroad.report.spectra import build_spectrum_section
from bcibroad.report.table import format_headline
from bcibroad.report.time_course import build_time_course_section

#: Each function yields the blocks of its section.
SECTIONS = {
    "Failed subjects": provenance.build_failure_section,
    "Scores": scores.build_score_section,
    "Controls": build_control_section,
    "Published scores": build_published_section,
    "Subjects": scores.build_subject_section,
    "Comparisons": significance.build_comparison_section,
    "Permutation test": significance.build_permutation_section,
    "Calibration": scores.build_calibration_section,
    "Confusion matrices": build_confusion_section,
    "Scalp patterns": build_pattern_section,
    "Time course": build_time_course_section,
    "Class spectra": build_spectrum_section,
    "Chosen settings": provenance.build_hyperparameter_section,
    "Data": provenance.build_data_section,
    "Methods": build_methods_section,
}


def write_report(evaluation: Evaluation, output_directory: Path) -> None:
    """Write the page, its figures, tables and methods. Equal evaluations give equal bytes."""
    context, names = ReportContext(evaluation), list(evaluation.subjects)
    subjects = format_count(len(names), "subject") if context.is_study else f"subject “{names[0]}”"
    write_document(
        output_directory,
        title=f"{format_count(len(evaluation.decoders), 'decoder')} on {subjects}",
        subtitle=format_headline(evaluation).partition(";")[0] + ".",
        sections={heading: build(context) for heading, build in SECTIONS.items()},
        caveats=evaluation.caveats,
    )
    write_methods(context, output_directory)
