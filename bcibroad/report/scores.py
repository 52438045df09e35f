"""The scores of each decoder, of each subject, and against the number of calibration trials."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bcibroad.evaluation.results import SubjectInfo
from bcibroad.evaluation.statistics import TIE_TOLERANCE, compute_mean_interval
from bcibroad.report import plotting
from bcibroad.report.blocks import (
    Block,
    Cell,
    Plot,
    Table,
    format_calibration,
    format_count,
    format_interval,
    format_number,
    format_percent,
)
from bcibroad.report.context import METRIC_LABELS, ReportContext
from bcibroad.report.table import format_score_table
from bcibroad.utils.arrays import Array
from bcibroad.utils.transfer_rate import compute_bits_per_trial

#: The columns of the summary that hold one subject's 95% interval of each metric.
_INTERVAL_COLUMNS = {
    "accuracy": ("low", "high"),
    "balanced_accuracy": ("balanced_low", "balanced_high"),
}


def build_score_section(context: ReportContext) -> Iterator[Block]:
    if len(context.class_sets) > 1:
        yield (
            "The subjects do not all have the same classes, so a mean over subjects mixes "
            "different tasks. Differences between decoders are still taken within each subject."
        )
    counts = context.get_scores("accuracy", context.calibration).count()
    for name, count in counts[counts < len(context.evaluation.subjects)].items():
        yield (
            f"{name} has results for only {format_count(count, 'subject')}, so its means are not "
            "comparable with the others."
        )
    yield _plot_scores(context)
    yield _tabulate_means(context) if context.is_study else _tabulate_all_scores(context)
    yield _tabulate_transfer_rates(context)


def build_subject_section(context: ReportContext) -> Iterator[Block]:
    yield tabulate_subjects(context, context.metrics[0])
    yield tabulate_subjects(context, "kappa")
    if context.is_study:
        yield _tabulate_all_scores(context)


def build_calibration_section(context: ReportContext) -> Iterator[Block]:
    if len(counts := sorted(context.evaluation.config.calibration)) < 2:
        return
    names = list(context.evaluation.decoders)
    figure, (panels,) = plotting.make_subplots(1, 2, max(2.8, 0.2 * len(names)))
    # Horizontal offsets keep the decoders' intervals from hiding each other.
    offsets = np.linspace(-0.1, 0.1, len(names) + 2)[1:-1] * min(np.diff(counts))
    for axes, metric in zip(panels, context.metrics, strict=True):
        curves = 100 * np.array([_get_estimates(context, metric, count) for count in counts])
        lines = []
        for index, (mean, low, high) in enumerate(curves.transpose(1, 2, 0)):
            x, style = counts + offsets[index], plotting.get_line_style(index)
            axes.vlines(x, low, high, color=style["color"], linewidth=0.8, alpha=0.5)
            lines += axes.plot(x, mean, marker="osD^v"[index % 5], markersize=4, **style)
        axes.set(xlabel="Calibration trials", ylabel=f"{METRIC_LABELS[metric]} (%)")
        axes.set_xticks(counts[:: math.ceil(len(counts) / 7)])
        axes.grid(axis="y")
    plotting.add_legend(figure, lines, names)
    caption = (
        "Scores against the number of labeled trials taken from the start of the tested data. "
        f"Every point is scored on the same later trials. {_describe_intervals(context)}"
    )
    yield Plot("calibration", caption, figure)


def compute_trial_duration(subject: SubjectInfo) -> float:
    """Compute the median time between cues in seconds, at least the window; NaN if unknown."""
    onsets = pd.Series(subject.onset, subject.file).sort_values()
    window = subject.preprocessing.window or (0, 0)
    intervals = onsets.groupby(level=0).diff().dropna()
    duration = max(intervals.median(), window[1] - window[0]) if len(intervals) else 0
    return float(duration) or np.nan


def _get_estimates(context: ReportContext, metric: str, calibration: int | None) -> Array:
    """Return each decoder's score and interval, or NaN for none, in shape (n_decoders, 3)."""
    if not context.is_study and metric in _INTERVAL_COLUMNS:
        columns = (metric, *_INTERVAL_COLUMNS[metric])
        return np.vstack([context.get_scores(column, calibration) for column in columns]).T
    scores = context.get_scores(metric, calibration).to_numpy()
    return np.clip([compute_mean_interval(column) for column in scores.T], 0, 1)


def _describe_intervals(context: ReportContext) -> str:
    if context.is_study:
        return "Bars are 95% intervals of the mean over subjects."
    return "Bars are 95% intervals on the tested trials."


def _plot_scores(context: ReportContext) -> Plot:
    evaluation, calibration = context.evaluation, context.calibration
    rows = np.arange(len(evaluation.decoders))
    figure, (panels,) = plotting.make_subplots(1, 2, 0.7 + 0.33 * len(rows), sharey=True)
    chance_levels = {
        "accuracy": evaluation.summary["chance"].mean(),
        "balanced_accuracy": np.mean([1 / len(s.classes) for s in evaluation.subjects.values()]),
        "auc": 0.5,
    }
    for axes, metric in zip(panels, context.metrics, strict=True):
        scores = 100 * context.get_scores(metric, calibration).to_numpy()
        mean, low, high = 100 * _get_estimates(context, metric, calibration).T
        chance = 100 * chance_levels[metric]
        axes.axvline(chance, **plotting.REFERENCE_LINE)
        if context.is_study:
            alpha = np.clip(1.3 / np.sqrt(len(scores)), 0.15, 0.5)
            axes.plot(scores.T, rows, "o-", color=plotting.BLUE, alpha=alpha, ms=3, lw=0.6, mew=0)
        axes.hlines(rows, low, high, color=plotting.BLACK, linewidth=1.3, zorder=3)
        axes.plot(mean, rows, "o", color=plotting.BLACK, markersize=6, mec="white", zorder=3)
        plotting.annotate_rows(axes, [format_percent(value / 100) for value in mean])
        left = np.nanmin([chance, *scores.ravel(), *low]) - 4
        axes.set(xlim=(left, 102), xlabel=f"{METRIC_LABELS[metric]} (%)")
        plotting.set_row_labels(axes, list(evaluation.decoders))
    caption = (
        f"Mean over {'subjects' if context.is_study else 'runs'} for each decoder"
        f"{format_calibration(calibration)}. {_describe_intervals(context)} "
        f"{'Each thin line is one subject. ' if context.is_study else ''}The dashed line is chance."
    )
    return Plot("scores", caption, figure)


def _get_key_columns(context: ReportContext) -> list[str]:
    return ["decoder"] if context.calibration is None else ["decoder", "calibration"]


def _tabulate_means(context: ReportContext) -> Table:
    rows = []
    for count in context.calibrations:
        block = [
            [name] if count is None else [name, str(count)] for name in context.evaluation.decoders
        ]
        for metric in context.metrics:
            deviations = context.get_scores(metric, count).std()
            estimates = _get_estimates(context, metric, count)
            for row, (mean, low, high), deviation in zip(block, estimates, deviations, strict=True):
                row += [format_percent(mean), format_percent(deviation), format_interval(low, high)]
        rows += block
    columns = _get_key_columns(context)
    for metric in context.metrics:
        columns += [METRIC_LABELS[metric], "SD", "95% interval"]
    n_subjects = len(context.evaluation.subjects)
    caption = f"Mean and standard deviation over {n_subjects} subjects, in %."
    return Table(caption, columns, rows, name="means")


def _tabulate_transfer_rates(context: ReportContext) -> Table:
    subjects, metric = context.evaluation.subjects, context.metrics[0]
    table = context.evaluation.summary.copy()
    n_classes = table["subject"].map({name: len(s.classes) for name, s in subjects.items()})
    seconds = table["subject"].map({n: compute_trial_duration(s) for n, s in subjects.items()})
    table["bits"] = compute_bits_per_trial(table[metric].to_numpy(), n_classes.to_numpy())
    table["rate"] = 60 * table["bits"] / seconds
    keys = _get_key_columns(context)
    means = table.groupby(keys, sort=False)[["kappa", "bits", "rate"]].mean(skipna=False)
    rows = [
        [*map(str, key), format_number(kappa, "z.3f"), f"{bits:.3f}", format_number(rate, ".2f")]
        for *key, kappa, bits, rate in means.reset_index().itertuples(index=False)
    ]
    timing = "The cue times are unknown, so there is no rate per minute."
    if seconds.notna().all():
        timing = f"A trial counts as the median time between cues, here {seconds.median():.1f} s."
    caption = (
        "Cohen's kappa, and Wolpaw's information transfer rate (ITR) from the "
        f"{METRIC_LABELS[metric].lower()}{', as means over subjects' if context.is_study else ''}. "
        f"{timing}"
    )
    columns = [*keys, "kappa", "ITR (bit/trial)", "ITR (bit/min)"]
    return Table(caption, columns, rows, name="transfer-rate")


def tabulate_subjects(context: ReportContext, metric: str) -> Table:
    """Build the table of subjects by decoders, with mean ± SD and each row's best in bold."""
    evaluation, is_kappa = context.evaluation, metric == "kappa"
    means = context.get_scores(metric, context.calibration)
    runs = context.select_calibration(evaluation.results).groupby(["subject", "decoder"])[metric]
    deviations = runs.std().unstack().loc[means.index, means.columns]

    def format_row(name: str, mean: Array, deviation: Array, tints: Array) -> list[str | Cell]:
        scale, specifier = (1, "z.2f") if is_kappa else (100, "z.1f")
        texts = [
            format_number(scale * m, specifier)
            + ("" if np.isnan(d) else f" ± {scale * d:{specifier}}")
            for m, d in zip(mean, deviation, strict=True)
        ]
        is_best = mean >= np.fmax.reduce(mean) - TIE_TOLERANCE
        return [name, *map(Cell, texts, is_best.tolist(), tints.tolist(), strict=True)]

    rows = []
    for name, mean, deviation in zip(
        means.index, means.to_numpy(), deviations.to_numpy(), strict=True
    ):
        chance = 0 if is_kappa else 1 / len(evaluation.subjects[name].classes)
        tints = np.clip(np.nan_to_num(mean - chance) / (1 - chance), 0, 1)
        rows.append(format_row(name, mean, deviation, tints))
    caption = METRIC_LABELS[metric] + ("" if is_kappa else " in %")
    caption += format_calibration(context.calibration)
    if evaluation.config.runs > 1:
        caption += f", as mean ± SD over {evaluation.config.runs} runs"
    if context.is_study:
        mean, deviation = means.mean(skipna=False), means.std(skipna=False)
        rows.append(format_row("Mean", mean.to_numpy(), deviation.to_numpy(), np.zeros(len(mean))))
        caption += ". The last row is mean ± SD over subjects"
    caption += ". The best in each row is in bold."
    name = "kappa" if is_kappa else "accuracy"
    return Table(caption, ["subject", *means.columns], rows, has_footer=context.is_study, name=name)


def _tabulate_all_scores(context: ReportContext) -> Table:
    cells = format_score_table(context.evaluation)
    caption = (
        "Every score in %, averaged over the runs. “± runs” is the standard deviation of the "
        "accuracy over runs, and the interval is that of the accuracy on the tested trials."
    )
    return Table(caption, list(cells), cells.to_numpy().tolist(), 2)
