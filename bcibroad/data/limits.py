"""Limits past which input is refused before it is read. They are far above real recordings."""

from bcibroad.utils.errors import InputError

MAX_FILE_BYTES = 16 * 2**30
#: The limit for tables, XDF and arrays, which are read whole instead of in chunks.
MAX_WHOLE_FILE_BYTES = 4 * 2**30
MAX_CHANNELS = 2048
MAX_VALUES = 2**30
SFREQ_RANGE = (1e-3, 1e6)


def check_file_size(name: str, size: int, max_size: int) -> None:
    """Raise an `InputError` if ``size`` exceeds ``max_size``, both in bytes."""
    if size > max_size:
        raise InputError(
            f"{name} takes {size / 2**30:.3g} GiB, over the limit of {max_size / 2**30:.3g} GiB "
            "for its format. Split it into runs, or save it at a lower sampling rate."
        )


def check_channel_count(name: str, count: int) -> None:
    """Raise an `InputError` if a file has more than `MAX_CHANNELS` channels."""
    if count > MAX_CHANNELS:
        raise InputError(
            f"{name} has {count:,} channels, over the limit of {MAX_CHANNELS:,}. "
            "Check that it has a column per channel and a row per sample, or save fewer channels."
        )


def check_values(description: str, count: int) -> None:
    """Raise an `InputError` if an array would have more than `MAX_VALUES` elements."""
    if count > MAX_VALUES:
        raise InputError(
            f"{description} would hold {count:,} values, over the limit of {MAX_VALUES:,}. "
            "Use fewer channels or markers, a shorter window, or a lower sampling rate."
        )
