"""The stored kinds of feature steps."""

from typing import Any

from bcibroad.features.csp import CSP
from bcibroad.features.groups import FeatureGroup
from bcibroad.features.riemann import RiemannViews
from bcibroad.features.tangent import TangentSpace
from bcibroad.features.version1 import Version1Views
from bcibroad.features.views.broadband import BroadbandView
from bcibroad.features.views.filter_bank import FilterBankView
from bcibroad.features.views.waveform import WaveformView
from bcibroad.models.archive import Record
from bcibroad.models.schema.base import Kind


class Version1ViewsKind(Kind):
    """Restores an unfitted step as today's, with the settings that the user had changed."""

    def restore(self, record: Record) -> Any:
        step = super().restore(record)
        if record.state:
            return step
        return RiemannViews(
            **dict(step.get_params().items() - Version1Views().get_params().items())
        )


KINDS = (
    Kind("csp", CSP, ("n_filters",), ("filters", "patterns"), counts=("n_filters",)),
    Kind("tangent-space", TangentSpace, state=("mean",)),
    Kind(
        "riemann-groups",
        RiemannViews,
        settings=("rank", "n_sources", "n_windows", "sfreq", "tmin"),
        state=("groups", "n_times", "filters", "patterns"),
        counts=("rank", "n_sources", "n_windows"),
    ),
    Kind("feature-group", FeatureGroup, ("view", "filters", "mean", "scale")),
    Kind(
        "broadband-view",
        BroadbandView,
        settings=(
            *("rank", "damping", "saturation", "contrast"),
            *("mu_prior", "variance_prior", "change_prior"),
        ),
        state=("bins", "whitener", "recentering", "prior", "windows", "axes"),
    ),
    Kind(
        "filter-bank-view",
        FilterBankView,
        settings=(
            *("n_windows", "band", "band_density", "window_width", "ridge", "damping"),
            *("saturation", "phase_weight", "contrast", "max_features"),
        ),
        state=("starts", "bases", "whiteners", "windows", "gains", "axes", "columns"),
        counts=("n_windows",),
    ),
    Kind(
        "waveform-view",
        WaveformView,
        settings=("damping", "damping_floor", "shrinkage", "contrast"),
        state=("bins", "mean", "whitener", "gains", "window", "axes"),
    ),
    Version1ViewsKind(
        "riemann-views",
        Version1Views,
        settings=("rank", "n_sources", "n_windows"),
        state=(
            *("band", "broad_view", "guided", "strengths", "filters", "patterns", "axes"),
            *("source_filters", "source_scales", "n_lags", "delay_whitener", "mean", "gains"),
        ),
        counts=("rank", "n_sources", "n_windows", "n_lags"),
    ),
)
