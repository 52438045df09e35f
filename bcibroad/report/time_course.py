"""ERD/ERS time-frequency maps, and accuracy against the time from the cue."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from scipy.interpolate import make_interp_spline

from bcibroad.data.channels import normalize_channel_name
from bcibroad.data.defaults import DEFAULT_BAND
from bcibroad.evaluation.statistics import compute_mean_interval
from bcibroad.evaluation.time_course import (
    MIN_AVERAGE_REFERENCE_CHANNELS,
    MOTOR_CHANNELS,
    SEGMENT_SECONDS,
    WINDOW_SECONDS,
    TimeCourse,
)
from bcibroad.report import plotting
from bcibroad.report.blocks import Block, Plot, format_count
from bcibroad.report.context import ReportContext
from bcibroad.utils.arrays import Array

#: The maps show at most this many classes.
MAX_CLASSES = 8


def build_time_course_section(context: ReportContext) -> Iterator[Block]:
    subjects = context.evaluation.subjects
    for number, classes, names in context.get_plotted_class_sets():
        courses = [course for name in names if (course := subjects[name].time_course)]
        if with_maps := [course for course in courses if course.erds.size]:
            yield _plot_erds(f"erds-{number}", with_maps, classes[:MAX_CLASSES])
        else:
            yield "There are no ERD/ERS maps, because the epochs have no baseline before the cue."
        if with_accuracy := [course for course in courses if course.accuracy.size]:
            window = subjects[names[0]].preprocessing.window
            yield _plot_accuracy(f"accuracy-time-{number}", with_accuracy, len(classes), window)


def average_maps(courses: Sequence[TimeCourse]) -> tuple[dict[str, Array], Array, Array]:
    """Average the maps over subjects, by channel name and on the span that all of them have.

    Returns
    -------
    maps : dict of str to ndarray of shape (n_classes, n_frequencies, n_times)
        For the three channels that most subjects have.
    frequencies, times : ndarray
    """
    frequencies = _intersect_axes([course.frequencies for course in courses])
    times = _intersect_axes([course.times for course in courses])
    maps: dict[str, list[Array]] = {}
    labels: dict[str, str] = {}
    for course in courses:
        erds = _interpolate(course.frequencies, course.erds, frequencies, axis=2)
        erds = _interpolate(course.times, erds, times, axis=3)
        for index, name in enumerate(course.ch_names):
            label = labels.setdefault(normalize_channel_name(name), name)
            maps.setdefault(label, []).append(erds[:, index])
    counts = Counter({label: len(items) for label, items in maps.items()})
    selected = dict(counts.most_common(len(MOTOR_CHANNELS)))
    return (
        {k: np.mean(items, axis=0) for k, items in maps.items() if k in selected},
        frequencies,
        times,
    )


def _intersect_axes(axes: Sequence[Array]) -> Array:
    low, high = max(axis[0] for axis in axes), min(axis[-1] for axis in axes)
    common = axes[0][(axes[0] >= low) & (axes[0] <= high)]
    return common if len(common) else axes[0]


def _interpolate(x: Array, values: Array, new_x: Array, axis: int) -> Array:
    return make_interp_spline(x, values, k=min(1, len(x) - 1), axis=axis)(new_x.clip(x[0], x[-1]))


def _plot_erds(name: str, courses: Sequence[TimeCourse], classes: Sequence[str]) -> Plot:
    maps, frequencies, times = average_maps(courses)
    figure, grid = plotting.make_subplots(
        len(classes), len(maps), 0.6 + 1.3 * len(classes), sharex=True, sharey=True
    )
    peak = np.quantile(np.abs(list(maps.values())), 0.995)
    limit = np.clip(np.ceil(10 * peak), 2, 10) * 10
    for column, (channel, erds) in zip(grid.T, maps.items(), strict=True):
        column[0].set_title(plotting.format_label(channel))
        column[-1].set_xlabel("Time from the cue (s)")
        for axes, values in zip(column, erds, strict=False):
            image = axes.imshow(
                100 * values,
                colormaps["RdBu_r"],
                vmin=-limit,
                vmax=limit,
                origin="lower",
                aspect="auto",
                extent=(*_get_edges(times), *_get_edges(frequencies)),
                interpolation="none",
            )
            axes.axvline(0, color=plotting.BLACK, linewidth=0.8)
    for axes, class_name in zip(grid[:, 0], classes, strict=True):
        axes.set_ylabel(f"{plotting.format_label(class_name, 18)}\nFrequency (Hz)")
    figure.colorbar(
        image, ax=grid, label="Power change (%)", shrink=min(1, 1.6 / len(classes)), pad=0.02
    )
    caption = (
        "Event-related desynchronization (ERD, blue) and synchronization (ERS, red): the change "
        f"of induced power from its mean before the cue, in segments of {SEGMENT_SECONDS:g} s"
        f"{f', averaged over {len(courses)} subjects' if len(courses) > 1 else ''}. Montages of "
        f"{MIN_AVERAGE_REFERENCE_CHANNELS} or more channels use the average reference."
    )
    if not set(map(normalize_channel_name, maps)) <= set(MOTOR_CHANNELS):
        caption += " These channels were selected for their class difference, which overstates it."
    return Plot(name, caption, figure)


def _get_edges(centers: Array) -> tuple[float, float]:
    margin = (centers[1] - centers[0]) / 2 if len(centers) > 1 else 0.5
    return centers[0] - margin, centers[-1] + margin


def _plot_accuracy(
    name: str, courses: Sequence[TimeCourse], n_classes: int, window: tuple[float, float] | None
) -> Plot:
    series = [pd.Series(100 * c.accuracy, c.window_ends.round(2)) for c in courses]
    curves = pd.concat(series, axis=1).sort_index()
    mean, low, high = np.transpose([compute_mean_interval(row) for row in curves.to_numpy()])
    figure, ((axes,),) = plotting.make_subplots(1, 1, 2.6)
    caption = (
        f"Balanced accuracy of CSP and LDA at {DEFAULT_BAND[0]:g}–{DEFAULT_BAND[1]:g} Hz, trained "
        f"and tested within each subject on a window of {WINDOW_SECONDS:g} s. "
    )
    if len(courses) > 1:
        axes.plot(curves, color=plotting.BLUE, alpha=min(0.4, len(courses) ** -0.5), linewidth=0.6)
        axes.fill_between(curves.index, low, high.clip(max=100), fc=plotting.BLACK, alpha=0.12)
        caption += (
            f"Thin lines are the {format_count(len(courses), 'subject')}, and the band is the 95% "
            "interval of their mean. "
        )
    axes.plot(curves.index, mean, color=plotting.BLACK, linewidth=1.6)
    axes.axhline(100 / n_classes, **plotting.REFERENCE_LINE)
    axes.axvline(0, color=plotting.BLACK, linewidth=0.8)
    if window:
        axes.plot(window, [0.02] * 2, transform=axes.get_xaxis_transform(), c=plotting.GRAY, lw=3)
        caption += "The gray bar is the window of this evaluation. "
    axes.set(
        xlabel="End of the window, from the cue (s)", ylabel="Balanced accuracy (%)", xmargin=0
    )
    axes.grid(axis="y")
    caption += "The dashed line is chance. A window chosen from this curve inflates the scores."
    return Plot(name, caption, figure)
