"""Significance tests between decoders, and against chance."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from bcibroad.evaluation.statistics import compare_decoders, run_mean_permutation_tests
from bcibroad.report import plotting
from bcibroad.report.blocks import (
    Block,
    Cell,
    Plot,
    Table,
    format_calibration,
    format_count,
    format_interval,
    format_p_value,
    format_percent,
)
from bcibroad.report.context import METRIC_LABELS, ReportContext

SIGNIFICANCE_LEVEL = 0.05
#: Without a baseline, the figure compares this decoder, or else the first, with the others. It
#: is fixed in advance, because selecting the best would bias the differences.
DEFAULT_REFERENCE = "riemann+lpbls"


def compute_comparisons(context: ReportContext) -> pd.DataFrame:
    """Compute the rows of ``comparisons.csv``: a test per calibration, metric and pair.

    The table is empty if there is one subject or one decoder.
    """
    evaluation, config = context.evaluation, context.evaluation.config
    if not context.is_study or len(evaluation.decoders) < 2:
        return pd.DataFrame()
    names = sorted(evaluation.decoders, key=lambda name: name != DEFAULT_REFERENCE)
    tables = []
    for count in context.calibrations:
        for metric in context.metrics:
            scores = context.get_scores(metric, count)[names]
            tests = compare_decoders(scores, config.seed, config.baseline)
            tests.insert(0, "metric", metric)
            tests.insert(0, "calibration", pd.array([count] * len(tests), "Int64"))
            tables.append(tests)
    return pd.concat(tables, ignore_index=True).assign(caveat="; ".join(evaluation.caveats))


def build_comparison_section(context: ReportContext) -> Iterator[Block]:
    evaluation, n_subjects = context.evaluation, len(context.evaluation.subjects)
    if len(evaluation.decoders) < 2:
        return
    if not context.is_study:
        yield (
            "No test between decoders is made, because there is one subject. The runs share "
            "their trials, so they are not independent samples, and their spread says nothing "
            "about other subjects. Evaluate several subjects to compare decoders."
        )
        return
    tests = context.select_calibration(compute_comparisons(context))
    by_metric = {metric: tests[tests["metric"] == metric] for metric in context.metrics}
    n_pairs = by_metric[context.metrics[0]]["p"].count()
    yield (
        f"The unit of each test is the subject (n = {n_subjects}): runs are averaged first. "
        "p is from a two-sided sign-flip permutation test on the paired differences, and Holm's "
        f"method corrects it for {format_count(n_pairs, 'pair')} of decoders. The intervals are "
        "Student's, and are not corrected. comparisons.csv has every test."
    )
    if (min_p := n_pairs * 2.0 ** (1 - n_subjects)) >= SIGNIFICANCE_LEVEL:
        yield (
            f"With {n_subjects} subjects no corrected p can fall below {min(min_p, 1):.3g}, so "
            f"none can reach {SIGNIFICANCE_LEVEL}. Add subjects, or test fewer pairs with the "
            "option “baseline”."
        )
    if evaluation.config.split == "cross-subject":
        yield (
            "The subjects' decoders share training data, so their scores are not fully "
            "independent, and intervals and p may be somewhat too small."
        )
    yield _plot_differences(by_metric, context.calibration)
    for metric, rows in by_metric.items():
        yield _tabulate_pairs(metric, rows, context.calibration)


def build_permutation_section(context: ReportContext) -> Iterator[Block]:
    evaluation = context.evaluation
    if not (count := evaluation.config.permutations):
        return
    yield (
        f"The labels were permuted {format_count(count, 'time')}, and the first run was fitted and "
        "tuned again each time. p is the fraction of these runs, the true one included, that "
        f"reached the true balanced accuracy. It cannot fall below {1 / (count + 1):.3g}."
    )
    keys = ["decoder"] if context.calibration is None else ["decoder", "calibration"]
    tests = run_mean_permutation_tests(evaluation.results, evaluation.permutations)
    rows: list[list[str | Cell]] = [
        [
            *(str(test[key]) for key in keys),
            *(format_percent(test[key]) for key in ("observed", "null", "null_high")),
            format_p_value(test["p"]),
            _format_corrected_p(test["p_holm"]),
        ]
        for test in tests.to_dict("records")
    ]
    columns = [*keys, "true labels", "permuted: mean", "permuted: 95th percentile", "p", "Holm p"]
    averaging = ", averaged over subjects" if context.is_study else ""
    caption = f"Balanced accuracy of the first run in %{averaging}. Holm p corrects for all rows."
    yield Table(caption, columns, rows, name="permutation-test")
    for calibration in context.calibrations if context.is_study else []:
        p_values = context.get_scores("p", calibration)
        cells = [[name, *map(format_p_value, values)] for name, *values in p_values.itertuples()]
        caption = f"Each subject's p{format_calibration(calibration)}, not corrected."
        yield Table(caption, ["subject", *p_values.columns], cells)


def _format_corrected_p(p: float) -> Cell:
    return Cell(format_p_value(p), bold=p < SIGNIFICANCE_LEVEL)


def _tabulate_pairs(metric: str, tests: pd.DataFrame, calibration: int | None) -> Table:
    rows: list[list[str | Cell]] = [
        [
            test.first,
            test.second,
            format_percent(test.difference, "+"),
            format_interval(test.low, test.high, "+"),
            f"{test.wins}–{test.losses}",
            format_p_value(test.p),
            _format_corrected_p(test.p_holm),
        ]
        for test in tests.itertuples()
    ]
    columns = ["first", "second", "difference", "95% interval", "wins–losses", "p", "Holm p"]
    caption = (
        f"{METRIC_LABELS[metric]}{format_calibration(calibration)}: the first decoder minus the "
        "second in points, and the numbers of subjects for whom it is better and worse. Holm p "
        f"under {SIGNIFICANCE_LEVEL} is in bold."
    )
    return Table(caption, columns, rows, 2, name=f"comparisons-{metric.removeprefix('balanced_')}")


def _plot_differences(by_metric: Mapping[str, pd.DataFrame], calibration: int | None) -> Plot:
    reference = next(iter(by_metric.values()))["first"].iloc[0]
    selected = {metric: tests[tests["first"] == reference] for metric, tests in by_metric.items()}
    names = [f"vs {name}" for name in next(iter(selected.values()))["second"]]
    figure, (panels,) = plotting.make_subplots(1, 2, 0.9 + 0.28 * len(names), sharey=True)
    for axes, (metric, tests) in zip(panels, selected.items(), strict=True):
        rows, color = np.arange(len(tests)), plotting.BLUE
        axes.axvline(0, **plotting.REFERENCE_LINE)
        axes.hlines(rows, 100 * tests["low"], 100 * tests["high"], color=color, linewidth=1.5)
        fills = np.where(tests["p_holm"] < SIGNIFICANCE_LEVEL, color, "white").tolist()
        axes.scatter(100 * tests["difference"], rows, 30, fills, edgecolors=color, zorder=3)
        plotting.annotate_rows(axes, ["Holm p", *map(format_p_value, tests["p_holm"])], -1)
        axes.set_title(plotting.format_label(reference))
        axes.set_xlabel(f"{METRIC_LABELS[metric]}, difference (points)")
        plotting.set_row_labels(axes, names)
    caption = (
        f"{reference} minus each other decoder{format_calibration(calibration)}: the mean paired "
        f"difference and its 95% interval. A filled dot has Holm p under {SIGNIFICANCE_LEVEL}."
    )
    return Plot("comparisons", caption, figure)
