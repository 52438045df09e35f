"""Fit and score decoders on one subject, under the nested protocol or the paper's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from bcibroad.data.alignment import EuclideanAlignment
from bcibroad.decoding.decoder import Decoder, fit_decoders
from bcibroad.decoding.inputs import CachedTrials
from bcibroad.decoding.registry import make_decoder
from bcibroad.evaluation import paper
from bcibroad.evaluation.config import EvaluationConfig
from bcibroad.evaluation.metrics import FoldPrediction, RunResult, score_predictions
from bcibroad.evaluation.splitters import SPLITTERS, Split, SubjectSplitter
from bcibroad.evaluation.subject import Subject
from bcibroad.evaluation.transfer import SourceSummary
from bcibroad.features.base import LabeledArray
from bcibroad.features.csp import CSP
from bcibroad.features.tangent import TangentSpace
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError, format_error


class DecoderError(InputError):
    """A decoder failed on valid trials, so the subject's other decoders may still succeed."""


class SplitData(NamedTuple):
    """The decoders' input in one split, and the alignment that maps patterns back to channels."""

    training: CachedTrials
    test: CachedTrials
    alignment: EuclideanAlignment | None = None

    def compute_patterns(self, decoder: Decoder) -> tuple[Array | None, Array | None]:
        """Return the decoder's patterns on the unaligned channels, and their classes."""
        if (patterns := getattr(decoder, "patterns_", None)) is None:
            return None, None
        if self.alignment is not None:
            patterns = patterns @ self.alignment.inverse_matrix_.T
        has_trials = len(np.unique(self.training.get_labels())) == len(decoder.classes_)
        labels = decoder.find_pattern_classes(self.training if has_trials else self.test)
        return patterns, np.searchsorted(decoder.classes_, labels)


@dataclass(frozen=True)
class GridSearchResult:
    """The correct test predictions of each parameter set of a paper's grid, in one run."""

    correct_counts: Array
    seconds: float


@dataclass(frozen=True)
class SubjectRun:
    """One run on one subject."""

    subject: Subject
    config: EvaluationConfig
    run: int = 0
    sources: Sequence[SourceSummary] = ()
    with_patterns: bool = False
    #: Whether the probabilities are reported, and not only the scores that follow from them.
    with_probabilities: bool = True
    #: By seed, the decoders that were fitted on the sources alone, for other targets to reuse.
    source_fits: dict[int, list[Decoder]] = field(default_factory=dict)

    @property
    def seed(self) -> int:
        return self.config.compute_run_seed(self.run)

    def make_splitter(self) -> SubjectSplitter:
        return SPLITTERS[self.config.split](
            self.subject, self.config.calibration, self.seed, self.config.pretrained
        )

    def make_splits(self) -> dict[int | None, list[Split]]:
        return self.make_splitter().make_splits()

    def score_nested(self, decoders: Mapping[str, Decoder]) -> list[RunResult]:
        """Score decoders that make every choice on the training trials."""
        return [
            result for results in self._score_decoders(list(decoders.items())) for result in results
        ]

    def score_fixed_split(
        self, decoders: Mapping[str, Decoder], runs: Sequence[int]
    ) -> list[list[RunResult]]:
        """Score each of ``runs`` on this run's splits and inner folds.

        Only the learners' random weights differ between the runs. So feature steps are fitted
        once, and so is a decoder that has no such weights.
        """
        variants, indices = [], {}
        for name, decoder in decoders.items():
            keys = _find_seed_parameters(decoder)
            for run in runs:
                if keys or run == runs[0]:
                    seeds = dict.fromkeys(keys, self.config.compute_run_seed(run))
                    variants.append((name, clone(decoder).set_params(**seeds)))
                indices[name, run] = len(variants) - 1
        scored = self._score_decoders(variants)
        return [
            [replace(result, run=run) for name in decoders for result in scored[indices[name, run]]]
            for run in runs
        ]

    def _score_decoders(self, decoders: Sequence[tuple[str, Decoder]]) -> list[list[RunResult]]:
        """Return each decoder's result for each number of calibration trials."""
        results: list[list[RunResult]] = [[] for _ in decoders]
        for calibration, splits in self.make_splits().items():
            predictions = [
                list(self._predict(decoders, split, self.with_patterns and split is splits[0]))
                for split in splits
            ]
            for index, folds in enumerate(zip(*predictions, strict=True)):
                results[index].append(self._score(decoders[index][0], splits, folds, calibration))
        return results

    def search_paper_grids(self, names: Sequence[str]) -> dict[str, GridSearchResult]:
        """Count the correct test predictions of every parameter set of the paper's grids."""
        features = [self._compute_paper_features(split)[:2] for split in self.make_splits()[None]]
        results = {}
        for name in names:
            start = perf_counter()
            counts = [paper.count_correct(name, *pair, self.seed) for pair in features]
            results[name] = GridSearchResult(np.sum(counts, axis=0), perf_counter() - start)
        return results

    def score_paper_parameters(self, parameters: Mapping[str, dict[str, Any]]) -> list[RunResult]:
        """Score each of the paper's decoders with the given parameter set."""
        splits = self.make_splits()[None]
        features = [self._compute_paper_features(split) for split in splits]
        results = []
        for name, params in parameters.items():
            predictions = []
            for training, test, patterns in features:
                scores = paper.compute_scores(name, params, training, test.X, self.seed)
                predictions.append(FoldPrediction(softmax(scores, axis=1), params, 0.0, *patterns))
            results.append(self._score(name, splits, predictions))
        return results

    def _predict(
        self, decoders: Sequence[tuple[str, Decoder]], split: Split, with_patterns: bool
    ) -> Iterator[FoldPrediction]:
        data = self._prepare_split(split)
        fits = self._fit([decoder for _, decoder in decoders], data)
        for index, (name, _) in enumerate(decoders):
            try:
                decoder = next(fits)
                start = perf_counter()
                probabilities = decoder.predict_proba(data.test)
            except MemoryError:
                raise
            except Exception as error:
                raise DecoderError(f"{name} could not be fitted. {format_error(error)}") from error
            seconds = decoder.fit_time_ + perf_counter() - start
            n_left_out = sum(decoder.left_out_.values())
            is_first_variant = index == 0 or decoders[index - 1][0] != name
            patterns = (
                data.compute_patterns(decoder)
                if with_patterns and is_first_variant
                else (None, None)
            )
            yield FoldPrediction(
                probabilities, decoder.best_params_, seconds, *patterns, n_left_out
            )

    def _compute_paper_features(
        self, split: Split
    ) -> tuple[LabeledArray, LabeledArray, tuple[Array | None, Array | None]]:
        """Return the training features, test features and patterns of the paper's CSP."""
        data = self._prepare_split(split)
        (decoder,) = self._fit([make_decoder("csp+lda")], data)
        test = LabeledArray(decoder.transform(data.test), self.subject.y_encoded[split.test])
        return decoder.training_, test, data.compute_patterns(decoder)

    def _fit(self, decoders: Sequence[Decoder], data: SplitData) -> Iterator[Decoder]:
        sources = [source.subject for source in self.sources]
        classes, training = self.subject.classes if self.config.pretrained else None, data.training
        # With nothing to tune, inner folds only fit a temperature, which changes no binary score.
        is_untuned = all(
            type(d.features) in (CSP, TangentSpace) and not (d.grid or d.pretrained)
            for d in decoders
        )
        if is_untuned and len(self.subject.classes) == 2 and not self.with_probabilities:
            training = training.take(slice(None), training.groups.replace_blocks(0 * training.rows))
        if not len(training) and len(self.source_fits.get(self.seed, ())) == len(decoders):
            yield from self.source_fits[self.seed]
            return
        fits = self.source_fits[self.seed] = []
        for decoder in fit_decoders(
            decoders, training, sources=sources, classes=classes, seed=self.seed
        ):
            if not len(training):
                fits.append(decoder)
            yield decoder

    def _prepare_split(self, split: Split) -> SplitData:
        cached, alignment = self.subject.cached, None
        if self.config.align != "none":
            X, alignment = self._align_signals(split)
            cached = cached.with_signals(X)
        return SplitData(cached.take(split.train, split.groups), cached[split.test], alignment)

    def _align_signals(self, split: Split) -> tuple[Array, EuclideanAlignment]:
        """Whiten each session, or file, of the split. Also return the training data's alignment."""
        trials, is_transductive = self.subject.trials, self.config.align == "all"
        unit = getattr(trials, SPLITTERS[self.config.split].unit)
        X, references = trials.X.copy(), []
        for index in np.unique(unit[split.train]):
            rows = split.train[unit[split.train] == index]
            alignment = EuclideanAlignment().fit(
                trials.X[unit == index if is_transductive else rows]
            )
            X[rows] = alignment.transform(trials.X[rows])
            references.append(alignment.reference_)
        references = references or [source.reference for source in self.sources]
        prior = np.mean(references, axis=0) if references else np.eye(X.shape[1])
        for index in np.unique(unit[split.test]):
            rows = np.flatnonzero(unit == index)
            if is_transductive:
                aligned = EuclideanAlignment().fit_transform(trials.X[rows])
            else:
                aligned = EuclideanAlignment(prior).transform_past(trials.X[rows])
            is_tested = np.isin(rows, split.test)
            X[rows[is_tested]] = aligned[is_tested]
        return X, EuclideanAlignment(prior)

    def _score(
        self,
        name: str,
        splits: Sequence[Split],
        predictions: Sequence[FoldPrediction],
        calibration: int | None = None,
    ) -> RunResult:
        return score_predictions(
            self.subject,
            splits,
            predictions,
            decoder=name,
            run=self.run,
            calibration=calibration,
            n_source_trials=sum(source.subject.n_trials for source in self.sources),
        )


def _find_seed_parameters(decoder: Decoder) -> list[str]:
    """Return the names of the learner's unset seeds that affect its fit."""
    params = decoder.get_params()
    owners = {key: key.rpartition("__")[0] for key in params if key.endswith("__random_state")}
    # The registry uses these two only with deterministic solvers.
    return [
        key
        for key, owner in owners.items()
        if params[key] is None
        and key.startswith("learner")
        and not isinstance(params[owner], SVC | LogisticRegression)
    ]
