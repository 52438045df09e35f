"""Recordings as text tables: a row per sample, and a column per channel."""

import math
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd

from bcibroad.data.channels import MARKERS
from bcibroad.data.markers import normalize_marker_name
from bcibroad.data.recording import SIMULATED, UNCERTAIN, Marker
from bcibroad.io.channel_names import CLOCK, COUNTER, infer_role_from_name
from bcibroad.io.channel_types import classify_channels, infer_role_from_values
from bcibroad.io.contents import Channel, Contents
from bcibroad.io.formats.text_layout import Layout, infer_layout
from bcibroad.io.options import ReadOptions
from bcibroad.io.table import Column, Table, read_table
from bcibroad.io.timing import find_clock_gaps, measure_clock_sfreq
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

#: Wireless devices send their samples in bursts, up to this far apart.
_MAX_JITTER_SECONDS = 2.0
#: A clock counts days, as spreadsheets do, seconds, or fractions of a second.
_TICKS_PER_SECOND = (1 / 86400, 1, 1e3, 1e6, 1e9)
_TYPICAL_SFREQ = 500
_MUSE_SFREQ = 256


def read(path: Path, options: ReadOptions) -> Contents:
    """Read a CSV or text file."""
    table = read_table(path, options.encoding)
    layout = infer_layout(table)
    columns = table.read_columns(layout.first_row, layout.is_numeric, layout.decimal)
    if not len(columns[0].values):
        raise InputError(f"{path.name} has no rows of samples. Export it again.")
    names = _align_header(table, layout, columns)
    columns = columns[: len(names)]
    values = [_parse_codes(column.values, layout.decimal) for column in columns]
    # A row of invalid numbers looks empty, but is refused below.
    has_invalid = any(
        c.invalid_cell for n, c in zip(names, columns, strict=True) if not infer_role_from_name(n)
    )
    values, events = (values, []) if has_invalid else _extract_event_rows(names, values)
    values, notes = _drop_repeated_rows(values)
    # The names of unnamed columns, and the checks of the cells, depend on the roles.
    roles = classify_channels(
        names, units=layout.units[: len(names)], samples=values, device=layout.title
    )
    channels = []
    eeg_numbers = accumulate(role in (None, UNCERTAIN) for role in roles)
    for index, (name, role, number) in enumerate(zip(names, roles, eeg_numbers, strict=True)):
        is_signal = role in (None, UNCERTAIN)
        name = name or (f"Channel {number:d}" if is_signal else f"Column {index + 1}")
        if is_signal and (invalid := columns[index].invalid_cell):
            raise InputError(
                f'In {path.name}, {name} has "{invalid[1][:40]}" at sample {invalid[0] + 1}, which '
                "is not a plain number. Write numbers like -1234.5, and a missing one as nan."
            )
        if role != "empty" or any(event.source == name for event in events):
            is_numeric = values[index].dtype.kind == "f"
            channels.append(
                Channel(
                    name,
                    unit=layout.units[index],
                    role=role,
                    is_signal=is_numeric,
                    values=values[index],
                )
            )
    if SIMULATED in layout.title:
        events.append(Marker(0, SIMULATED))
    contents = Contents.from_columns(
        channels, sfreq=layout.sfreq, markers=events, marker_sfreq=1, notes=notes, has_roles=True
    )
    if {"elements", "raw_tp9"} <= {name.casefold() for name in names}:
        _apply_mind_monitor_layout(contents)
    _apply_clock(contents, options.sfreq or layout.sfreq or _TYPICAL_SFREQ)
    return contents


def _apply_mind_monitor_layout(contents: Contents) -> None:
    """Set the Muse's rate, and drop the blinks and jaw clenches that the headband detects."""
    contents.sfreq = contents.sfreq or _MUSE_SFREQ
    markers = [m for m in contents.markers if not m.name.casefold().startswith("/muse/")]
    if count := len(contents.markers) - len(markers):
        contents.notes.append(f"{count} events of the headband itself (/muse/) are not markers.")
    contents.markers = markers


def _is_filled(values: Array) -> Array:
    return values != "" if values.dtype == object else ~np.isnan(values)


def _align_header(table: Table, layout: Layout, columns: list[Column]) -> list[str]:
    """Return a name for each column in use. Refuse rows and headers that would shift the names."""
    names, name = layout.names, table.path.name
    named_count = max((index for index, text in enumerate(names, 1) if text), default=0)
    cell_count = max(table.cell_counts[layout.first_row :])
    width = cell_count
    for index in range(named_count or min(cell_count, len(columns) - 1), len(columns)):
        is_filled = _is_filled(columns[index].values)
        if 0 < is_filled.sum() < len(is_filled) / 2:
            raise InputError(
                f"In {name}, sample {is_filled.argmax() + 1} has more cells than the others. "
                "Correct that row, put quotes around text with commas, or name the extra column."
            )
        if index < width and not any(_is_filled(c.values).any() for c in columns[index:]):
            width = index
    # Mind Monitor writes its last column, Elements, only in the rows of events.
    if (
        named_count > cell_count
        and names[named_count - 1].casefold() != "elements"
        and not _is_filled(columns[named_count - 1].values).any()
    ):
        raise InputError(
            f"The header of {name} has {named_count} names, but its rows have {cell_count} cells, "
            "so the names may be shifted. Give each column exactly one name."
        )
    lacks_a_name = width == named_count + 1 and not infer_role_from_name(names[0])
    if lacks_a_name and infer_role_from_values(columns[0].values) == COUNTER:
        return ["", *names[:named_count]]  # R writes no name above its row numbers.
    return names[: max(width, named_count)]


def _parse_codes(values: Array, decimal: str) -> Array:
    """Convert a column of text to floats if it holds only numbers."""
    if values.dtype != object or values[0].strip("0123456789+-.,eE "):
        return values
    indices, texts = pd.factorize(values)
    try:
        numbers = [float(text.replace(decimal, ".").strip() or "nan") for text in texts]
    except ValueError:
        return values
    return values if np.isnan(numbers).all() else np.array(numbers)[indices]


def _extract_event_rows(names: list[str], columns: list[Array]) -> tuple[list[Array], list[Marker]]:
    """Turn the rows that hold an event but no sample into markers on the next sample."""
    roles = [infer_role_from_name(name) for name in names]
    signals = [c for c, role in zip(columns, roles, strict=True) if not role and c.dtype != object]
    if not signals or not np.isnan(signals[0]).any():
        return columns, []
    is_empty = np.logical_and.reduce([np.isnan(signal) for signal in signals])
    for index in (index for index, role in enumerate(roles) if role == MARKERS):
        is_event = _is_filled(columns[index])
        if 0 < is_event.sum() < len(is_event) and not (is_event & ~is_empty).any():
            markers = [
                Marker(row - count, normalize_marker_name(columns[index][row]), 0, names[index])
                for count, row in enumerate(np.flatnonzero(is_event).tolist())
            ]
            return [column[~is_event] for column in columns], markers
    return columns, []


def _drop_repeated_rows(columns: list[Array]) -> tuple[list[Array], list[str]]:
    """Drop the copies in a table whose writer stored each sample twice, with its time or count."""
    is_repeat = np.ones(len(columns[0]) - 1, bool)
    for column in sorted(columns, key=lambda column: column.dtype == object):
        is_repeat &= (column[1:] == column[:-1]) | (column[1:] != column[1:])
        if not is_repeat.mean() > 0.4:
            return columns, []
    kept = np.flatnonzero(np.append(True, ~is_repeat))
    unique = [column[kept] for column in columns]
    has_clock = any(infer_role_from_values(column) in (CLOCK, COUNTER) for column in unique)
    if not has_clock or not len(kept) > len(is_repeat) / 5:
        return columns, []
    return unique, [f"{is_repeat.sum():,} rows repeat the previous sample, and are dropped."]


def _apply_clock(contents: Contents, expected_sfreq: float) -> None:
    """Measure the rate and find the gaps with the table's first usable clock."""
    clocks = [c.values for c in contents.channels if c.role == CLOCK and c.values is not None]
    for clock in sorted(clocks, key=lambda values: values.dtype == object):
        times = _parse_times(clock) if clock.dtype == object else clock
        if not (samples_per_tick := measure_clock_sfreq(times)):
            continue
        ticks_per_second = min(
            (1,) if clock.dtype == object else _TICKS_PER_SECOND,
            key=lambda ticks: abs(math.log(samples_per_tick * ticks / expected_sfreq)),
        )
        sfreq = samples_per_tick * ticks_per_second
        # A column of whole numbers that starts near 0 and steps by 1 or 2 may count samples.
        if abs(times[0]) < 1e9 and samples_per_tick in (1, 0.5) and clock.dtype != object:
            sfreq, ticks_per_second = expected_sfreq, expected_sfreq / samples_per_tick
        else:
            contents.clock_sfreq = sfreq
        contents.discontinuities = find_clock_gaps(
            times / ticks_per_second, sfreq, _MAX_JITTER_SECONDS
        )
        return


def _parse_times(texts: Array) -> Array:
    """Return ISO dates or times of day in seconds, and NaN for any other spelling."""
    is_time_of_day = ":" in texts[0][:3]
    times = pd.to_datetime(
        "1970-01-01 " + texts if is_time_of_day else texts,
        format="ISO8601",
        errors="coerce",
        utc=True,
    )
    return (times - times[0]).total_seconds().to_numpy() if pd.notna(times[0]) else np.empty(0)
