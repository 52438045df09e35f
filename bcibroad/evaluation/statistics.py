"""Tests and intervals over subjects. Runs share their trials, so they are averaged first."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from bcibroad.utils.arrays import Array

#: Up to this many subjects every sign pattern is enumerated; beyond it, as many are sampled.
MAX_EXACT_SUBJECTS = 14
#: Scores closer than this differ only by rounding.
TIE_TOLERANCE = 1e-12
_CONDITION = ["calibration", "decoder"]


def pivot_by_subject(summary: pd.DataFrame, metric: str) -> dict[int | None, pd.DataFrame]:
    """Make a table of subjects by decoders for each number of calibration trials, or for None."""
    tables = {}
    for count, rows in summary.groupby("calibration", dropna=False):
        table = rows.pivot(index="subject", columns="decoder", values=metric)
        ordered = table.loc[rows["subject"].unique(), rows["decoder"].unique()]
        tables[None if pd.isna(count) else int(count)] = ordered
    return tables


def compute_mean_interval(values: Array) -> tuple[float, float, float]:
    """Compute the mean and Student's 95% interval of the values that are not NaN."""
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return (float(values[0]) if len(values) else np.nan), np.nan, np.nan
    # The standard interval is scaled, because SciPy gives NaN for a scale of 0.
    low, high = np.multiply(stats.t.interval(0.95, len(values) - 1), values.std(ddof=1))
    mean, root = values.mean(), np.sqrt(len(values))
    return mean, mean + low / root, mean + high / root


def compare_decoders(
    scores: pd.DataFrame, seed: int = 0, baseline: str | None = None
) -> pd.DataFrame:
    """Test pairs of decoders with the subject as the unit.

    Parameters
    ----------
    scores : DataFrame of shape (n_subjects, n_decoders)
        A subject without both scores is omitted from that pair.
    seed : int, default=0
        Seed of the sign patterns, beyond `MAX_EXACT_SUBJECTS` subjects.
    baseline : str, optional
        Test only this decoder, as ``first``, against each other one. By default, all pairs.

    Returns
    -------
    comparisons : DataFrame of shape (n_pairs, 9)
        ``difference`` is the mean of ``first`` minus ``second``, with the 95% interval ``low`` to
        ``high``. ``wins`` and ``losses`` count subjects. ``p`` is that of a two-sided sign-flip
        test, and ``p_holm`` is corrected over the rows.
    """
    pairs = list(combinations(scores.columns, 2))
    if baseline in scores.columns:
        pairs = [(baseline, name) for name in scores.columns if name != baseline]
    rows = []
    for first, second in pairs:
        differences = (scores[first] - scores[second]).dropna().to_numpy(float)
        wins, losses = np.sum(differences > TIE_TOLERANCE), np.sum(differences < -TIE_TOLERANCE)
        p = run_sign_flip_test(differences, seed)
        rows.append((first, second, *compute_mean_interval(differences), wins, losses, p))
    columns = ["first", "second", "difference", "low", "high", "wins", "losses", "p"]
    table = pd.DataFrame(rows, columns=columns)
    return table.assign(p_holm=adjust_p_values(table["p"].to_numpy(float)))


def run_sign_flip_test(differences: Array, seed: int = 0) -> float:
    """Return the two-sided p-value of paired differences; NaN for fewer than two."""
    if len(differences) < 2:
        return np.nan
    result = stats.permutation_test(
        (differences,),
        lambda sample, axis: np.abs(sample.sum(axis=axis)).round(10),
        permutation_type="samples",
        alternative="greater",
        n_resamples=2**MAX_EXACT_SUBJECTS,
        batch=1024,
        rng=seed,
    )
    return float(result.pvalue)


def adjust_p_values(p: Array) -> Array:
    """Apply Holm's step-down correction. NaN is not counted as a test."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def run_permutation_tests(
    results: pd.DataFrame, permutations: pd.DataFrame, keys: list[str]
) -> pd.DataFrame:
    """Test the first run's balanced accuracy, averaged within ``keys``, against chance.

    Returns
    -------
    tests : DataFrame
        ``keys``, the ``observed`` score, the mean ``null`` and the 95th percentile ``null_high``
        of the scores on permuted labels, and ``p``.
    """

    def average_scores(table: pd.DataFrame, by: list[str]) -> pd.DataFrame:
        return table.groupby(by, sort=False, dropna=False, as_index=False)[
            "balanced_accuracy"
        ].mean()

    observed = average_scores(results[results["run"] == 0], keys)
    pairs = observed.rename(columns={"balanced_accuracy": "observed"}).merge(
        average_scores(permutations, [*keys, "permutation"])
    )
    pairs["is_extreme"] = pairs["balanced_accuracy"] >= pairs["observed"] - TIE_TOLERANCE
    return pairs.groupby(keys, sort=False, dropna=False, as_index=False).agg(
        observed=("observed", "first"),
        null=("balanced_accuracy", "mean"),
        null_high=("balanced_accuracy", lambda scores: scores.quantile(0.95)),
        p=("is_extreme", lambda is_extreme: (is_extreme.sum() + 1) / (len(is_extreme) + 1)),
    )


def run_mean_permutation_tests(results: pd.DataFrame, permutations: pd.DataFrame) -> pd.DataFrame:
    """Apply `run_permutation_tests` to the mean over subjects, and add Holm's ``p_holm``."""
    table = run_permutation_tests(results, permutations, _CONDITION)
    return table.assign(p_holm=adjust_p_values(table["p"].to_numpy()))


def describe_interval() -> str:
    """Return the methods sentence on the interval of one subject's accuracy."""
    return (
        "Intervals of accuracy are Wilson's 95% intervals on the effective number of test trials, "
        "in which a block or the crops of one trial count once, and which is halved under "
        "cross-validation to allow for the correlation between folds."
    )
