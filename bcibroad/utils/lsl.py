"""Stream discovery through the private API of mne-lsl."""

from ctypes import byref, c_double, c_void_p
from typing import Any

_MAX_STREAMS = 1024


def resolve_all_streams(timeout: float) -> list[Any]:
    """Return the description of each LSL outlet that answers within `timeout` seconds.

    ``mne_lsl.lsl.resolve_streams`` merges outlets of one name and source id, which hides a second
    headset of the same make.
    """
    from mne_lsl.lsl.load_liblsl import lib
    from mne_lsl.lsl.stream_info import _BaseStreamInfo

    handles = (c_void_p * _MAX_STREAMS)()
    count = lib.lsl_resolve_all(byref(handles), _MAX_STREAMS, c_double(timeout))
    return [_BaseStreamInfo(handle) for handle in handles[: max(count, 0)]]
