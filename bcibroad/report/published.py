"""Published scores on BCI Competition III IVa, next to those of the evaluation."""

from collections.abc import Iterator

import pandas as pd

from bcibroad.report.blocks import Block, Table, format_calibration, format_percent
from bcibroad.report.context import ReportContext

#: Accuracy on the competition's split.
PUBLISHED_ACCURACY = pd.DataFrame(
    {
        "Competition winner": (0.955, 1.0, 0.806, 1.0, 0.976),
        "R-CSP-A (Lu et al., 2010)": (0.768, 0.982, 0.745, 0.929, 0.770),
        "CSP (Lu et al., 2010)": (0.661, 0.982, 0.592, 0.884, 0.611),
    },
    index=["aa", "al", "av", "aw", "ay"],
)


def build_published_section(context: ReportContext) -> Iterator[Block]:
    evaluation, calibration = context.evaluation, context.calibration
    if not all(subject.is_iva for subject in evaluation.subjects.values()):
        return
    yield (
        "The published scores are on the competition's split, and their preprocessing differs "
        "from this report's: R-CSP-A, for example, selects its bands for each subject. A "
        "difference between rows is therefore not due to the classifier alone. The winner's "
        "official score, 94.2%, is over the test trials of all five subjects."
    )
    if evaluation.config.split != "within" or calibration is not None:
        yield "This evaluation did not use the competition's split, so the rows are not comparable."
    measured = context.get_scores("accuracy", calibration)
    tables = {"this report": measured, "published": PUBLISHED_ACCURACY.loc[measured.index]}
    scores = pd.concat(tables, axis=1).T
    if context.is_study:
        scores["mean"] = scores.mean(axis=1)
    rows = [[name, source, *map(format_percent, row)] for (source, name), row in scores.iterrows()]
    caption = f"Accuracy in % on IVa: this report{format_calibration(calibration)}, and published."
    yield Table(caption, ["method", "source", *scores.columns], rows, 2, name="published")
