"""The points that riemann+lpbls loses when one part is removed.

python -m benchmarks.ablation [--tasks NAME…] [--parts NAME…] [--physionet FIRST LAST]
"""

from unittest import mock

import numpy as np

from bcibroad import RiemannViews, make_decoder
from bcibroad.features.groups import GroupFitter
from benchmarks.accuracy import DECODER_NAME, make_parser, score_task
from benchmarks.timing import format_markdown_table

#: For each part, the decoder's parameters that remove it.
ABLATIONS = {
    "waveform view": {"features__excluded": "waveform"},
    "broadband view": {"features__excluded": "broadband"},
    "projection": {"features__overrides": {"contrast": 0.0, "max_features": 10**6}},
    "damping": {"features__overrides": {"damping": 0.0}},
    "imaginary parts": {"features__overrides": {"phase_weight": 0.0}},
    "bands": {"features__overrides": {"band_density": 0.0}},
    "windows": {"features__n_windows": 1},
    "source prior": {
        "features__overrides": {"mu_prior": 0.0, "variance_prior": 0.0, "change_prior": 0.0}
    },
    "p = 1.5, against 2": {"learner__p": 2.0},
}


class AblatedViews(RiemannViews):
    """`RiemannViews` without the view ``excluded``, or with ``overrides`` in each view."""

    def __init__(self, excluded=None, overrides=None, n_windows=4, sfreq=None, tmin=None):
        super().__init__(n_windows=n_windows, sfreq=sfreq, tmin=tmin)
        self.excluded = excluded
        self.overrides = overrides

    def make_views(self):
        views, overrides = super().make_views(), self.overrides or {}
        for view in views.values():
            view.set_params(**{k: v for k, v in overrides.items() if k in view.get_params()})
        return views

    def fit_folds(self, *arguments):
        compute_weight = GroupFitter._compute_weight

        def compute_ablated_weight(fitter, name, correlations):
            return 0.0 if name == self.excluded else compute_weight(fitter, name, correlations)

        with mock.patch.object(GroupFitter, "_compute_weight", compute_ablated_weight):
            return super().fit_folds(*arguments)


def main():
    parser = make_parser(__doc__, ["2a-unfiltered", "2a-narrow", "2b-flipped", "left-right"])
    parser.add_argument("--parts", nargs="+", choices=ABLATIONS, default=list(ABLATIONS))
    options = parser.parse_args()
    models = [
        make_decoder(DECODER_NAME, features=AblatedViews(), **params)
        for params in ({}, *(ABLATIONS[part] for part in options.parts))
    ]
    columns = []
    for task in options.tasks:
        full, *ablated = 100 * score_task(task, models, options.physionet)
        losses = full - np.array(ablated)
        errors = losses.std(axis=1, ddof=1) / np.sqrt(len(full))
        cells = map("{:+.1f} ± {:.1f}".format, losses.mean(axis=1), errors, strict=True)
        columns.append([f"{full.mean():.1f}", *cells])
    rows = zip(["*the score with all parts*", *options.parts], *columns, strict=True)
    print(format_markdown_table(["part", *options.tasks], rows))


if __name__ == "__main__":
    main()
