"""Matching channel names across files."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

#: The role, in ``left_out_channels``, of a channel that holds markers.
MARKERS = "markers"
#: At most this fraction of the channels is reconstructed from the others.
MAX_BAD_FRACTION = 0.25


@lru_cache(maxsize=4096)
def normalize_channel_name(name: str) -> str:
    """Strip what varies between files: ``EEG Fc5.`` and ``FC5`` both give ``fc5``."""
    key = " ".join(str(name).casefold().split()).rstrip(".")
    return re.sub(r"^eeg[ .:_-]+(?=.)", "", key)


def match_channels(
    available: Sequence[str],
    required: Sequence[str],
    source_name: str = "The data",
    *,
    max_missing: int = 0,
) -> list[int]:
    """Return the index in `available` of each required channel, ignoring case and padding.

    Up to `max_missing` channels may be missing, and get the index -1.
    """
    exact = {name: index for index, name in enumerate(available)}
    normalized = {normalize_channel_name(name): index for name, index in reversed(exact.items())}
    picks = [exact.get(name, normalized.get(normalize_channel_name(name), -1)) for name in required]
    missing = [name for name, index in zip(required, picks, strict=True) if index < 0]
    if len(missing) > max_missing:
        noun = "channels" if len(missing) > 1 else "channel"
        limit = f" At most {max_missing} can be reconstructed." if max_missing else ""
        raise InputError(
            f"{source_name} has no {noun} {format_list(missing)}.{limit} "
            f"It has {format_list(available, 64)}."
        )
    return picks


def find_channels(
    available: Sequence[str], required: Sequence[str], source_name: str = "The data"
) -> list[int]:
    """Like `match_channels`, allowing as many missing channels as can be reconstructed."""
    max_missing = int(MAX_BAD_FRACTION * len(required))
    return match_channels(available, required, source_name, max_missing=max_missing)


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Append a number to each repeated name."""
    counts: Counter[str] = Counter()
    result = []
    for name in names:
        counts[name] += 1
        result.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return result if len(set(result)) == len(result) else deduplicate_names(result)
