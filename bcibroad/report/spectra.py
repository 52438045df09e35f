"""The power spectrum of each class."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bcibroad.data.channels import normalize_channel_name
from bcibroad.data.quality import find_flat_channels
from bcibroad.evaluation.results import SubjectInfo
from bcibroad.evaluation.time_course import MOTOR_CHANNELS
from bcibroad.report import plotting
from bcibroad.report.blocks import Block, Plot
from bcibroad.report.context import ReportContext
from bcibroad.utils.arrays import Array


def build_spectrum_section(context: ReportContext) -> Iterator[Block]:
    for number, classes, names in context.get_plotted_class_sets():
        subjects = [context.evaluation.subjects[name] for name in names]
        subjects = [subject for subject in subjects if len(subject.frequencies) > 1]
        if not subjects:
            yield "The band is too narrow, or the window too short, to plot a spectrum."
            continue
        channels, frequencies = select_channels(subjects), subjects[0].frequencies
        levels = {n: compute_decibels(subjects, key, frequencies) for key, n in channels.items()}
        averaging = f", averaged in dB over {len(subjects)} subjects" if len(subjects) > 1 else ""
        caption = f"Mean spectrum of each class, after the band-pass filter{averaging}."
        note = ""
        if not set(channels) <= set(MOTOR_CHANNELS):
            note = " These channels were selected for their class difference, which overstates it."
        figure = _plot_spectra(levels, frequencies, classes, is_contrast=False)
        yield Plot(f"spectra-{number}", caption + note, figure)
        if len(subjects) > 1:
            caption = (
                "The same, minus each subject's mean over the classes. Shading is one standard "
                "error over the n subjects that have the channel."
            )
            figure = _plot_spectra(levels, frequencies, classes, is_contrast=True)
            yield Plot(f"contrasts-{number}", caption + note, figure)


def compute_decibels(subjects: Sequence[SubjectInfo], key: str, frequencies: Array) -> Array:
    """Compute one channel's dB re 1 µV²/Hz, of shape (n_subjects, n_classes, n_frequencies)."""
    levels = []
    for subject in subjects:
        if (channel := _find_non_flat_channels(subject).get(key)) is not None:
            spectra = 10 * np.log10(1e12 * subject.spectra[:, channel])
            levels.append([np.interp(frequencies, subject.frequencies, row) for row in spectra])
    return np.array(levels)


def select_channels(subjects: Sequence[SubjectInfo]) -> dict[str, str]:
    """Select C3, Cz and C4, or else the most class-dependent channels, as key to name."""
    rows = []
    for subject in subjects:
        for key, channel in _find_non_flat_channels(subject).items():
            contrast = np.ptp(np.log(subject.spectra[:, channel]), axis=0).mean()
            rows.append((key, subject.ch_names[channel].rstrip("."), contrast))
    channels = pd.DataFrame(rows, columns=["key", "name", "contrast"]).groupby("key", sort=False)
    table = channels.agg(name=("name", "first"), n=("name", "size"), contrast=("contrast", "mean"))
    common = table[2 * table["n"] > len(subjects)]
    if len(motor := [key for key in MOTOR_CHANNELS if key in common.index]) > 1:
        return table["name"][motor].to_dict()
    return table.nlargest(len(MOTOR_CHANNELS), ["n", "contrast"])["name"].to_dict()


def _find_non_flat_channels(subject: SubjectInfo) -> dict[str, int]:
    indices = np.flatnonzero(~find_flat_channels(subject.spectra.min(axis=(0, 2)))).tolist()
    return {normalize_channel_name(subject.ch_names[index]): index for index in indices}


def _plot_spectra(
    levels: Mapping[str, Array], frequencies: Array, classes: Sequence[str], is_contrast: bool
) -> Figure:
    height = max(2.2, 0.2 * len(classes))
    figure, (panels,) = plotting.make_subplots(1, len(levels), height, sharey=True)
    for axes, (channel, curves) in zip(panels, levels.items(), strict=True):
        title, lines = plotting.format_label(channel, 14), []
        if is_contrast:
            curves = curves - curves.mean(axis=1, keepdims=True)
            title += f" (n = {len(curves)})"
        for index, curve in enumerate(curves.transpose(1, 0, 2)):
            mean, style = curve.mean(axis=0), plotting.get_line_style(index)
            lines += axes.plot(frequencies, mean, linewidth=1.3, **style)
            if is_contrast and len(curve) > 1:
                error = curve.std(axis=0, ddof=1) / np.sqrt(len(curve))
                low, high = mean - error, mean + error
                axes.fill_between(frequencies, low, high, facecolor=style["color"], alpha=0.2)
        axes.set(title=title, xlabel="Frequency (Hz)", xmargin=0)
        axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
        axes.grid(axis="y")
    panels[0].set_ylabel("Difference (dB)" if is_contrast else "Power (dB re 1 µV²/Hz)")
    plotting.add_legend(figure, lines, classes)
    return figure
