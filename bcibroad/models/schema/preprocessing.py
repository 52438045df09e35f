"""The stored kind of `Preprocessing`."""

from bcibroad.data.preprocessing import Preprocessing
from bcibroad.models.schema.base import Kind

_OPTIONAL_SETTINGS = ("resample", "notch", "reference", "reject", "filter_start", "continuous_band")

KINDS = (
    Kind(
        "preprocessing",
        Preprocessing,
        settings=("band", "window", "sfreq", "ch_names", *_OPTIONAL_SETTINGS),
        defaults=dict.fromkeys(_OPTIONAL_SETTINGS),
    ),
)
