"""How often the 95% interval of a cross-validated score misses chance on 46 trials of noise."""

import numpy as np

from bcibroad import Trials, make_decoder
from bcibroad.evaluation.metrics import compute_wilson_interval
from bcibroad.evaluation.validation import cross_validate_decoder
from benchmarks.timing import format_markdown_table

N_TRIALS, N_SIMULATIONS = 46, 400
DECODER_NAMES = ("csp+lda", "ts+lr")


def compute_miss_rates(name):
    """Return the miss rates of our interval, and of the plain binomial one."""
    intervals = []
    for seed in range(N_SIMULATIONS):
        rng = np.random.default_rng(seed)
        y = rng.permutation(np.arange(N_TRIALS) % 2)
        trials = Trials(rng.normal(0, 1e-5, (N_TRIALS, 8, 128)), y, 128)
        score = cross_validate_decoder(make_decoder(name), trials, runs=1)
        intervals.append([score.interval, compute_wilson_interval(score.accuracy, N_TRIALS)])
    low, high = np.moveaxis(intervals, 2, 0)
    return np.mean((low > 0.5) | (high < 0.5), axis=0)


def main():
    rows = [
        (f"`{name}`", *(f"{rate:.1%}" for rate in compute_miss_rates(name)))
        for name in DECODER_NAMES
    ]
    print(format_markdown_table(("decoder", "our interval", "binomial on 46 trials"), rows))


if __name__ == "__main__":
    main()
