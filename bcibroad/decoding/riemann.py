"""Riemannian broad learning: views of the trial as feature groups, under a p-norm output layer."""

from bcibroad.decoding.decoder import Decoder
from bcibroad.features.riemann import RiemannViews
from bcibroad.learners.output_layer import OutputLayer

#: Candidates for a parameter that the user sets to "tune". By default none is tuned, because the
#: views set their own scale from leave-one-out scores.
GRID = {"alpha": (8.0, 24.0, 3.0), "p": (1.5, 2.0)}


def make_riemann_decoder() -> Decoder:
    return Decoder(RiemannViews(), OutputLayer(p=1.5, alpha=8.0), dict(GRID))
