"""The methods paragraph, which describes the evaluation for a paper and cites its sources."""

import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from platform import python_version

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from bcibroad.evaluation.cache import get_library_versions
from bcibroad.evaluation.config import EvaluationConfig
from bcibroad.evaluation.results import Evaluation
from bcibroad.evaluation.statistics import MAX_EXACT_SUBJECTS, describe_interval
from bcibroad.evaluation.time_course import SEGMENT_SECONDS
from bcibroad.features.csp import CSP
from bcibroad.model_selection.groups import MIN_GAP_SECONDS
from bcibroad.report.blocks import Block, Table, format_count
from bcibroad.report.context import ReportContext
from bcibroad.report.controls import CONTROL_TEXTS
from bcibroad.report.markup import escape_latex
from bcibroad.report.references import find_references, format_citation
from bcibroad.utils.text import format_list

#: The description and the reference of each step, by class name. Others go by that name.
_STEPS = {
    "CSP": ("the log-variance of common spatial patterns", "blankertz2008"),
    "RiemannViews": (
        "the cue-locked waveform and filter-bank covariances in Riemannian tangent spaces",
        "barachant2012",
    ),
    "TangentSpace": ("shrunk covariances in their tangent space", "barachant2012"),
    "OutputLayer": ("the least p-norm output layer of a broad learning system", "zheng2019"),
    "LPBLSClassifier": ("a least p-norm broad learning system", "zheng2019"),
    "BLS": ("a broad learning system", "chen2018"),
    "ELMClassifier": ("an extreme learning machine", "huang2006"),
    "RobustELM": ("an extreme learning machine with a robust loss", "wang2019"),
    "IncrementalELMClassifier": ("an extreme learning machine grown node by node", "li2015"),
    "FilterBankCSP": ("filter bank common spatial patterns", "ang2008"),
    "AugmentedCovarianceSVM": ("an SVM on augmented covariances", "carrara2023"),
    "EEGNet": ("EEGNet", "lawhern2018"),
    "ShallowFBCSPNet": ("ShallowConvNet", "schirrmeister2017"),
    "ATCNet": ("ATCNet", "altaheri2022"),
    "LinearDiscriminantAnalysis": ("linear discriminant analysis", None),
    "KNeighborsClassifier": ("k nearest neighbors", None),
    "SVC": ("a support vector machine", None),
    "LogisticRegression": ("logistic regression", None),
}
_HELD_OUT_UNITS = {"cross-run": "recording file", "cross-session": "session", "forward": "session"}


def build_methods_section(context: ReportContext) -> Iterator[Block]:
    yield (paragraph := format_methods(context))
    rows = [[reference.format_text()] for reference in find_references(paragraph).values()]
    caption = "References. methods.tex has the paragraph, and references.bib these entries."
    yield Table(caption, ["reference"], rows, has_scores=False)
    rows = [
        [name, _format_option(value)]
        for name, value in context.evaluation.options.items()
        if value is not None and value != ()
    ]
    yield Table("The options of this evaluation.", ["option", "value"], rows, 2, has_scores=False)


def write_methods(context: ReportContext, output_directory: Path) -> None:
    """Write the paragraph to ``methods.tex``, and its sources to ``references.bib``."""
    paragraph = format_methods(context)
    references, latex = find_references(paragraph), escape_latex(paragraph)
    for key, reference in references.items():
        latex = latex.replace(f" {escape_latex(reference.format_citation())}", rf"~\cite{{{key}}}")
    latex = textwrap.fill(latex, 100, break_long_words=False, break_on_hyphens=False)
    (output_directory / "methods.tex").write_bytes(f"{latex}\n".encode())
    entries = [reference.format_bibtex(key) for key, reference in references.items()]
    (output_directory / "references.bib").write_bytes("\n".join(entries).encode())


def format_methods(context: ReportContext) -> str:
    """Describe the data, the decoders, the protocol, the statistics and the software."""
    evaluation = context.evaluation
    sentences = [
        *_describe_data(context),
        *_describe_preprocessing(evaluation),
        *_describe_decoders(evaluation),
        *_describe_splits(evaluation),
        *_describe_alignment(evaluation.config),
        *_describe_tuning(evaluation.config),
        *_describe_statistics(context),
        *_describe_analyses(evaluation),
        _describe_software(),
    ]
    return " ".join(sentences)


def _format_option(value: object) -> str:
    values = value if isinstance(value, tuple | list) else [value]
    return " ".join(f"{item:g}" if isinstance(item, float) else str(item) for item in values)


def _format_range(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return f"{ordered[0]:g}" if ordered[0] == ordered[-1] else f"{ordered[0]:g}–{ordered[-1]:g}"


def _describe_data(context: ReportContext) -> Iterator[str]:
    evaluation = context.evaluation
    subjects = list(evaluation.subjects.values())
    n_simulated = sum(subject.simulated for subject in subjects)
    origin = f" of {subjects[0].origin}" if subjects[0].origin else ""
    if subjects[0].is_iva:
        origin += f" {format_citation('dornhege2004')}"
    yield (
        f"We analyzed {'simulated EEG' if n_simulated == len(subjects) else 'EEG'} from "
        f"{format_count(len(subjects), 'subject')}{origin}, with "
        f"{_format_range(len(subject.ch_names) for subject in subjects)} channels at "
        f"{_format_range(s.preprocessing.sfreq or s.sfreq for s in subjects)} Hz and "
        f"{_format_range(len(subject.y_encoded) for subject in subjects)} trials"
        f"{' each' if context.is_study else ''}."
    )
    if 0 < n_simulated < len(subjects):
        yield f"The data of {format_count(n_simulated, 'subject')} among them were simulated."
    class_sets = [format_list(classes) for classes in context.class_sets]
    if len(class_sets) > 1:
        counts = [format_count(len(names), "subject") for names in context.class_sets.values()]
        class_sets = [f"{text} ({count})" for text, count in zip(class_sets, counts, strict=True)]
    yield f"The classes were {'; '.join(class_sets)}."
    if n_failed := len(evaluation.failures.keys() - evaluation.subjects.keys()):
        yield f"We excluded {format_count(n_failed, 'further subject')} whose analysis failed."


def _describe_preprocessing(evaluation: Evaluation) -> Iterator[str]:
    subjects, preprocessing = evaluation.subjects.values(), evaluation.preprocessing
    if any(subject.is_preprocessed for subject in subjects):
        yield "The trials had been preprocessed and epoched beforehand."
    if preprocessing.notch:
        yield f"Line noise was removed by a notch filter at {preprocessing.notch:g} Hz."
    if rates := [s.sfreq for s in subjects if s.sfreq != s.preprocessing.sfreq]:
        yield f"Signals were resampled to {_format_range(rates)} Hz."
    if preprocessing.reference:
        yield "Signals were re-referenced to the average of the channels."
    if band := preprocessing.band:
        yield (
            f"Signals were band-pass filtered at {_format_range(band)} Hz with a causal "
            "fifth-order Butterworth filter."
        )
    if window := preprocessing.window:
        yield f"Epochs ran from {window[0]:g} to {window[1]:g} s relative to the cue."
    if preprocessing.reject:
        yield f"Epochs that exceeded {preprocessing.reject:g} µV peak to peak were rejected."
    if total := sum(sum(subject.left_out.values()) for subject in subjects):
        reasons = dict.fromkeys(reason for subject in subjects for reason in subject.left_out)
        yield f"We left out {format_count(total, 'further trial')} ({'; '.join(reasons)})."


def _describe_decoders(evaluation: Evaluation) -> Iterator[str]:
    learners_by_features: dict[str, list[str]] = {}
    for name, decoder in evaluation.decoders.items():
        features = _describe_step(decoder.features)
        counts = [len(s.patterns[name]) for s in evaluation.subjects.values() if name in s.patterns]
        if isinstance(decoder.features, CSP) and counts:
            features += f" from {_format_range(counts)} filters"
        learner = _describe_step(decoder.learner, f" [{name}]")
        learners_by_features.setdefault(features, []).append(learner)
    for features, (*first, last) in learners_by_features.items():
        learners = f"{', '.join(first)} and {last}" if first else last
        yield f"We classified {features} with {learners}."
    if evaluation.config.pretrained:
        yield (
            "Decoding started from a prior that was pretrained on other subjects, from the EEG "
            f"Motor Movement/Imagery data set {format_citation('schalk2004')}."
        )


def _describe_step(step: BaseEstimator | str, suffix: str = "") -> str:
    if isinstance(step, str):
        return "the epochs"
    kind, parameters = type(step).__name__, vars(step)
    if kind == "LPBLSClassifier" and parameters["p"] == 2:
        kind = "BLS"
    if kind == "ELMClassifier" and parameters["loss"] != "squared":
        kind = "RobustELM"
    if kind == "DeepClassifier":
        kind = parameters["network"]
    description, key = _STEPS.get(kind, (f"a {kind}", None))
    if isinstance(pipeline := parameters.get("estimator", step), Pipeline):
        names = [type(part).__name__ for _, part in pipeline.steps]
        description = f"a pipeline of {format_list(names)}"
        if {"TangentSpace", "FgMDM", "MDM"} & set(names):
            key = "barachant2012"
    return f"{description} {format_citation(key)}{suffix}" if key else description + suffix


def _describe_splits(evaluation: Evaluation) -> Iterator[str]:
    config, subjects = evaluation.config, evaluation.subjects.values()
    n_fixed = sum(bool(subject.is_test.any()) for subject in subjects)
    fixed, free = (_describe_split(config, is_fixed, len(subjects)) for is_fixed in (True, False))
    if 0 < n_fixed < len(subjects):
        yield f"Where a test set was designated ({format_count(n_fixed, 'subject')}): {fixed}"
        yield f"Elsewhere: {free}"
    else:
        yield fixed if n_fixed else free
    if config.calibration:
        counts = f"(N = {format_list(config.calibration, len(config.calibration))})"
        if config.split == "within":
            yield f"Every N {counts} was scored on the same trials."
        else:
            yield (
                f"For calibration, the first N labeled trials {counts} of the held-out "
                f"{_HELD_OUT_UNITS.get(config.split, 'subject')} were added to the training data, "
                "and every N was scored on the same later trials."
            )
    if config.split == "within":
        yield (
            "No training trial shared samples with a test trial or, where cue times were known, "
            f"lay within {MIN_GAP_SECONDS:g} s of one."
        )
    if any(np.ptp(run.weights) > 0 for runs in evaluation.runs.values() for run in runs):
        yield (
            "Where class proportions differed between recording runs or over time, the classes "
            "were weighted equally within each for scoring, and training trials were subsampled "
            "if the difference was large."
        )
    if n_blocked := sum(subject.block_count > 0 for subject in subjects):
        yield (
            f"For {format_count(n_blocked, 'subject')} the classes were recorded in blocks, which "
            "cross-validation did not split."
        )


def _describe_split(config: EvaluationConfig, has_test_set: bool, n_subjects: int) -> str:
    if config.split == "cross-subject":
        n_folds = config.count_subject_folds(n_subjects)
        held_out = "one at a time" if n_folds >= n_subjects else f"in {n_folds} groups"
        return (
            f"Subjects were held out {held_out}: decoders were trained on the other subjects, on "
            "their common channels, and tested on each held-out subject's "
            f"{'designated test trials' if has_test_set else 'trials'}."
        )
    if unit := _HELD_OUT_UNITS.get(config.split):
        if has_test_set:
            return (
                "Decoders were trained on each subject's designated training trials, and tested "
                f"on each held-out {unit} of the test set."
            )
        if config.split == "forward":
            return (
                "Each of a subject's sessions but the first was held out in turn, and decoders "
                "were trained on the earlier sessions only."
            )
        return (
            f"Each of a subject's {unit}s was held out in turn, and decoders were trained on the "
            "others."
        )
    prefix = "the first N of " if config.calibration else ""
    if has_test_set:
        return (
            f"Decoders were trained on {prefix}each subject's designated training trials, and "
            "tested on the designated test trials."
        )
    if prefix:
        return f"Decoders were trained on {prefix}each subject's trials, and tested on later ones."
    return (
        "Decoders were scored by stratified cross-validation of up to five folds within each "
        "session of each subject, with the folds drawn anew in each run."
    )


def _describe_alignment(config: EvaluationConfig) -> Iterator[str]:
    unit = "recording file" if config.split == "cross-run" else "session"
    method = f"Euclidean alignment {format_citation('he2020')}"
    if config.align == "past":
        yield (
            f"We applied {method} to the training trials of each {unit}. Each test trial was "
            f"aligned on the unlabeled trials before it in its {unit}, starting from the training "
            "data's mean covariance, as is possible in live use."
        )
    elif config.align == "all":
        yield (
            f"We applied {method} to each {unit} on all its trials, the unlabeled test trials "
            "included, so the scores are transductive."
        )


def _describe_tuning(config: EvaluationConfig) -> Iterator[str]:
    if config.protocol == "paper":
        yield (
            f"Following our reading of the LP-BLS paper {format_citation('zheng2019')}, each "
            "decoder was scored at the point of its grid with the highest mean accuracy on the "
            "subject's test trials, so the scores are optimistic and do not estimate accuracy on "
            "new data."
        )
    else:
        yield (
            "Features were fitted, and any hyperparameters selected by inner cross-validation, on "
            "training data alone; where those allowed no folds, defaults were used."
        )
    if config.runs > 1:
        yield (
            f"Scores are means over {config.runs} runs, each with new random nodes and folds "
            f"where a decoder or split had any (seed {config.seed})."
        )
    else:
        yield f"Scores are from one run (seed {config.seed})."


def _describe_statistics(context: ReportContext) -> Iterator[str]:
    evaluation, config = context.evaluation, context.evaluation.config
    is_multiclass = any(len(classes) > 2 for classes in context.class_sets)
    yield (
        f"We report {context.metrics[0].replace('_', ' ')} and Cohen's kappa over all tested "
        f"trials, the information transfer rate {format_citation('wolpaw2002')}, and the area "
        f"under the ROC curve (AUC{', each class against the rest' if is_multiclass else ''}), "
        "averaged over any folds."
    )
    yield describe_interval()
    if context.is_study:
        yield "Intervals of means over subjects are Student's 95% intervals, uncorrected."
    if context.is_study and len(evaluation.decoders) > 1:
        n_subjects, n_resamples = len(evaluation.subjects), 2**MAX_EXACT_SUBJECTS
        method = "exact" if n_subjects <= MAX_EXACT_SUBJECTS else f"{n_resamples:,} resamples"
        pairs = "all pairs of decoders"
        if config.baseline:
            pairs = f"the comparisons of “{config.baseline}” with each other decoder"
        family = "score and number of calibration trials" if config.calibration[1:] else "score"
        yield (
            f"Decoders were compared with the subject as the unit (n = {n_subjects}), by two-sided "
            f"sign-flip permutation tests on the paired differences ({method}), with Holm's "
            f"correction {format_citation('holm1979')} over {pairs} for each {family}."
        )
    if config.permutations:
        yield (
            "To test against chance, the first run was repeated in full, tuning included, on "
            f"{format_count(config.permutations, 'permutation')} of the labels (of trials "
            "within their recording run, or of whole blocks), with balanced accuracy as the "
            "statistic."
        )


def _describe_analyses(evaluation: Evaluation) -> Iterator[str]:
    controls = evaluation.controls.dropna(subset="accuracy")["control"].unique()
    if signals := [CONTROL_TEXTS[name].signal for name in controls]:
        yield f"As controls, the decoders were also trained and tested on {format_list(signals)}."
    if any(s.time_course and s.time_course.erds.size for s in evaluation.subjects.values()):
        yield (
            f"Event-related desynchronization {format_citation('pfurtscheller1999')} was the "
            "change of the variance over trials of short-time Fourier coefficients "
            f"({SEGMENT_SECONDS:g} s Hann windows) from its mean before the cue."
        )


def _describe_software() -> str:
    keys = {"mne": "gramfort2013", "scikit-learn": "pedregosa2011"}
    package, *libraries = (
        f"{name} {version} {format_citation(keys[name])}" if name in keys else f"{name} {version}"
        for name, version in get_library_versions().items()
    )
    libraries.insert(0, f"Python {python_version()}")
    return f"The analysis used {package}, with {format_list(libraries)}."
