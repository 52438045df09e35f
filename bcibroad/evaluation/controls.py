"""Controls: other parts of the signal, whose scores show what the main score rests on."""

import re
from collections.abc import Callable
from dataclasses import replace

from bcibroad.data.channels import normalize_channel_name
from bcibroad.data.defaults import DEFAULT_BAND, DEFAULT_WINDOW
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.evaluation.subject_info import SubjectInfo
from bcibroad.utils.errors import InputError

#: A band or window that starts lower admits eye movements and the response to the cue.
MIN_SAFE_FREQUENCY, MIN_SAFE_SECONDS = 4.0, 0.5
CUE_RESPONSE_BAND, CUE_RESPONSE_WINDOW = (0.5, 5.0), (0.0, 1.0)
#: Patterns of 10-05 names, from the eyes backward.
_FRONTAL_ROWS = (r"nz|n\d|fp[z\d].*|af[78]", r"af.*", r"f(7|8|9|10)", r"f[z\d]", r"f[ct]\d+")
_PRE_CUE_SECONDS = (2.0, 1.0, 0.5)


def needs_controls(info: SubjectInfo) -> bool:
    """Return whether the controls are on by default. Of `Trials`, only what they declare counts."""
    band, window = info.preprocessing.band, info.preprocessing.window
    has_slow_waves = band[0] < MIN_SAFE_FREQUENCY if band else not info.is_preprocessed
    return has_slow_waves or (window is not None and window[0] < MIN_SAFE_SECONDS)


def make_control_preprocessings(
    control: str, requested: Preprocessing, info: SubjectInfo
) -> list[Preprocessing]:
    """Return the preprocessings that give a control, best first, or raise `InputError`."""
    candidates = CONTROLS[control](requested, info)
    if (
        info.is_preprocessed
        and info.preprocessing.band
        and candidates[0].band not in (None, info.preprocessing.band)
    ):
        raise InputError("The trials were filtered beforehand. Pass the recordings instead.")
    return candidates


def describe_control(control: str, preprocessing: Preprocessing) -> str:
    """Name the signal that a control was scored on."""
    if control == "eyes":
        return ", ".join(preprocessing.ch_names or ())
    spans = {"Hz": preprocessing.band, "s": preprocessing.window}
    return ", ".join(f"{span[0]:g} to {span[1]:g} {unit}" for unit, span in spans.items() if span)


def _select_pre_cue(requested: Preprocessing, info: SubjectInfo) -> list[Preprocessing]:
    return [replace(requested, window=(-seconds, 0.0)) for seconds in _PRE_CUE_SECONDS]


def _select_eyes(requested: Preprocessing, info: SubjectInfo) -> list[Preprocessing]:
    eog = [name for name, role in info.left_out_channels.items() if role == "EOG"]
    frontal = _find_frontal_channels(info.ch_names)
    if not (eog or frontal):
        raise InputError("The recording has neither EOG nor frontal channels on both sides.")
    unreferenced = replace(requested, reference=None, reject=None)
    return [replace(unreferenced, ch_names=names) for names in (eog, frontal) if names]


def _find_frontal_channels(ch_names: tuple[str, ...]) -> list[str]:
    """Return the most frontal rows that cover both sides, as horizontal eye movements require."""
    keys = {name: normalize_channel_name(name) for name in ch_names}
    for count in range(1, len(_FRONTAL_ROWS) + 1):
        names = [name for name in keys if re.fullmatch("|".join(_FRONTAL_ROWS[:count]), keys[name])]
        numbers = [int(number) for name in names for number in re.findall(r"\d+", keys[name])]
        if len({number % 2 for number in numbers}) == 2:  # Odd is left, and even is right.
            return names
    return []


def _select_cue_response(requested: Preprocessing, info: SubjectInfo) -> list[Preprocessing]:
    return [replace(requested, band=CUE_RESPONSE_BAND, window=CUE_RESPONSE_WINDOW, reject=None)]


def _select_rhythms(requested: Preprocessing, info: SubjectInfo) -> list[Preprocessing]:
    start, stop = info.preprocessing.window or DEFAULT_WINDOW
    start = max(start, MIN_SAFE_SECONDS)
    window = (start, stop) if stop - start >= MIN_SAFE_SECONDS else DEFAULT_WINDOW
    return [replace(requested, band=DEFAULT_BAND, window=window)]


CONTROLS: dict[str, Callable[[Preprocessing, SubjectInfo], list[Preprocessing]]] = {
    "pre_cue": _select_pre_cue,
    "eyes": _select_eyes,
    "cue_response": _select_cue_response,
    "rhythms": _select_rhythms,
}
