import re
from base64 import b64decode
from dataclasses import replace
from html import escape
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from scipy import stats
from sklearn.metrics import confusion_matrix
from sklearn.pipeline import make_pipeline

from bcibroad import Preprocessing, make_decoder, simulate_trials
from bcibroad.data.trials import concatenate_trials
from bcibroad.datasets.sources import FileSource
from bcibroad.decoding.registry import BASELINES, DECODERS, DEEP_DECODERS
from bcibroad.evaluation.cache import get_library_versions
from bcibroad.evaluation.config import EvaluationConfig
from bcibroad.evaluation.runner import run_evaluation
from bcibroad.evaluation.time_course import TimeCourse
from bcibroad.report.context import ReportContext
from bcibroad.report.controls import format_control_conclusions, format_control_table
from bcibroad.report.methods import format_methods, write_methods
from bcibroad.report.page import SECTIONS, write_report
from bcibroad.report.plotting import format_label
from bcibroad.report.references import find_references
from bcibroad.report.scores import compute_trial_duration
from bcibroad.report.table import format_score_table
from bcibroad.utils.transfer_rate import compute_bits_per_trial

SPECIAL_NAMES = [
    "<script>alert(1)</script>",
    "=1+1",
    "$x^$",
    "_x",
    '"左" & ]]> {{ 1 }} ../' + "long" * 50,
]


class Page(HTMLParser):
    """A written report: its tags, each section's texts and rows, and each figure's texts."""

    def __init__(self, evaluation, directory):
        super().__init__()
        write_report(evaluation, directory)
        self.directory = directory
        self.tags, self.texts, self.rows, self.captions = [], {"": ""}, {}, []
        self.section, self.current = "", None
        self.feed((directory / "report.html").read_text("utf-8"))
        self.svgs = {path.stem: path.read_bytes() for path in directory.glob("figures/*.svg")}
        self.figures = {
            name: [text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]
            for name, svg in self.svgs.items()
        }

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))
        if tag == "section":
            self.section = dict(attrs)["id"]
            self.texts[self.section], self.rows[self.section] = "", []
        elif tag == "tr":
            self.rows[self.section].append([])
        elif tag in {"td", "th", "summary"}:
            self.current = self.captions if tag == "summary" else self.rows[self.section][-1]
            self.current.append("")

    def handle_endtag(self, tag):
        if tag in {"td", "th", "summary"}:
            self.current = None

    def handle_data(self, data):
        self.texts[self.section] += data
        if self.current is not None:
            self.current[-1] += data


def make_trials(seed, n_channels=8, n_classes=2, n_trials=30, **changes):
    return replace(simulate_trials(n_trials, n_channels, n_classes, seed, effect=2), **changes)


def run_study(subjects, decoders=("csp+lda", "csp+knn"), runs=1, **options):
    sources = [FileSource(name, trials) for name, trials in subjects.items()]
    config = EvaluationConfig(decoders=decoders, runs=runs, **options)
    return run_evaluation(sources, config, Preprocessing(None, None))


def get_blocks(evaluation, section):
    return list(SECTIONS[section](ReportContext(evaluation)))


def replace_subject_fields(evaluation, **fields):
    subjects = {name: replace(subject, **fields) for name, subject in evaluation.subjects.items()}
    return replace(evaluation, subjects=subjects)


def get_methods(evaluation):
    return format_methods(ReportContext(evaluation))


@pytest.fixture(scope="module")
def study():
    subjects = {f"s{n}": make_trials(n, 4) for n in range(3)}
    subjects["s0"] = replace(subjects["s0"], left_out={"in a BAD span": 2})
    subjects["broken"] = make_trials(9).take(slice(4))
    return run_study(subjects, runs=2, permutations=2, align="all")


@pytest.fixture(scope="module")
def page(study, tmp_path_factory):
    return Page(study, tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def single():
    return run_study({"al": make_trials(0)}, runs=3)


def test_the_page_asks_for_no_other_file_and_holds_the_saved_figures(page):
    links = [value for _, tag in page.tags for key, value in tag.items() if key in {"src", "href"}]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert {link[1:] for link in links if link[0] == "#"} == set(page.rows)
    embedded = [b64decode(tag["src"].partition(",")[2]) for name, tag in page.tags if name == "img"]
    assert sorted(embedded) == sorted(page.svgs.values())
    assert len(embedded) >= 6
    for svg in embedded:
        assert not re.search(rb'href="(?!#|data:)|url\((?!#)', svg)


def test_the_same_evaluation_gives_the_same_bytes_under_any_matplotlib_settings(
    single, tmp_path, monkeypatch
):
    monkeypatch.setattr("bcibroad.report.page.SECTIONS", {"Scores": SECTIONS["Scores"]})
    write_report(single, tmp_path / "first")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "svg.image_inline": False}):
        write_report(single, tmp_path / "second")
        assert matplotlib.rcParams["font.size"] == 30
    first, second = (
        {path.name: path.read_bytes() for path in (tmp_path / name).rglob("*.*")}
        for name in ("first", "second")
    )
    assert first == second
    assert first["scores.pdf"].startswith(b"%PDF")


def test_the_terminals_table_is_in_the_page(study, page):
    table = format_score_table(study).to_numpy().tolist()
    assert page.rows["subjects"][-len(table) :] == table


def test_a_comparison_is_that_of_the_subjects_means(study, page):
    means = study.results.groupby(["decoder", "subject"])["accuracy"].mean()
    lda, knn = means["csp+lda"], means["csp+knn"]
    low, high = stats.ttest_rel(lda, knn).confidence_interval()
    row = [cell.replace("−", "-") for cell in page.rows["comparisons"][1]]
    assert row[:3] == ["csp+lda", "csp+knn", f"{100 * (lda - knn).mean():+.1f}"]
    assert row[3] == f"{100 * low:+.1f} to {100 * high:+.1f}"


def test_repeating_the_runs_changes_no_comparison(study):
    repeated = replace(study, runs={name: runs * 5 for name, runs in study.runs.items()})
    assert get_blocks(repeated, "Comparisons")[-2:] == get_blocks(study, "Comparisons")[-2:]


def test_a_baseline_is_tested_against_the_others_only():
    subjects = {f"s{n}": make_trials(n, 4) for n in range(3)}
    evaluation = run_study(subjects, ("csp+lda", "csp+knn", "ts+lr"), baseline="ts+lr")
    rows = get_blocks(evaluation, "Comparisons")[-1].rows
    assert [row[:2] for row in rows] == [["ts+lr", "csp+lda"], ["ts+lr", "csp+knn"]]
    assert "“ts+lr” with each other decoder" in get_methods(evaluation)


def test_the_subject_table_has_means_deviations_and_the_best_in_bold(study):
    *rows, footer = get_blocks(study, "Subjects")[0].get_cells()
    runs = 100 * study.results.query("decoder == 'csp+knn'").groupby("subject")["accuracy"].agg(
        ["mean", "std"]
    )
    assert [row[2].text for row in rows] == [f"{m:.1f} ± {s:.1f}" for m, s in runs.to_numpy()]
    assert footer[2].text == f"{runs['mean'].mean():.1f} ± {runs['mean'].std():.1f}"
    for _, *cells in [*rows, footer]:
        means = [float(cell.text.split()[0]) for cell in cells]
        assert [cell.bold for cell in cells] == [mean == max(means) for mean in means]


def test_the_figure_shows_the_tables_interval_for_overlapping_trials():
    evaluation = run_study({"a": make_trials(0, 4, n_trials=40)})
    runs = [replace(run, n_distinct=10) for run in evaluation.runs["a"]]
    plot, table, _ = get_blocks(replace(evaluation, runs={"a": runs}), "Scores")
    segments = plot.figure.axes[0].collections[0].get_segments()
    column = table.columns.index("95% interval")
    assert [f"{s[0, 0]:.1f}–{s[1, 0]:.1f}" for s in segments] == [row[column] for row in table.rows]
    assert all(s[1, 0] - s[0, 0] > 25 for s in segments)


def test_bits_per_trial_are_the_mutual_information_of_a_symmetric_channel():
    for accuracy, n_classes in [(1, 2), (0.8, 2), (0.7, 4), (1, 4), (0.25, 4)]:
        errors = [(1 - accuracy) / (n_classes - 1)] * (n_classes - 1)
        expected = np.log2(n_classes) - stats.entropy([accuracy, *errors], base=2)
        assert compute_bits_per_trial(accuracy, n_classes) == pytest.approx(expected, abs=1e-12)
    assert compute_bits_per_trial(0.1, 2) == 0


def test_the_trial_duration_is_the_time_between_cues_of_one_file(single):
    subject = replace(single.subjects["al"], file=np.array([0, 1, 0, 1]))
    assert compute_trial_duration(replace(subject, onset=np.array([0, 1, 8, 9.0]))) == 8
    assert compute_trial_duration(replace(subject, onset=np.array([0, 0, 0.5, 0.5]))) == 2
    assert np.isnan(compute_trial_duration(replace(subject, onset=np.full(4, np.nan))))


def test_one_subject_gets_no_test_between_decoders(single):
    (text,) = get_blocks(single, "Comparisons")
    assert "No test between decoders is made" in text
    for section in ("Published scores", "Permutation test", "Failed subjects", "Controls"):
        assert not get_blocks(single, section)


def test_permutations_give_a_p_for_the_mean_and_for_each_subject(page):
    _, lda, _, _, *subjects = page.rows["permutation-test"]
    assert (lda[0], lda[-2]) == ("csp+lda", "0.333")
    assert [row[0] for row in subjects] == [f"s{n}" for n in range(3)]
    assert {p for row in subjects for p in row[1:]} <= {"0.333", "0.667", "1.000"}


def test_failed_subjects_and_trials_left_out_are_listed_with_the_cause(study, page):
    assert page.rows["failed-subjects"][1:] == [["broken", study.failures["broken"]]]
    assert "s0: 2 trials left out (2 in a BAD span)" in page.texts["data"]
    assert (
        f"Every subject: 4 channels used: {study.subjects['s0'].ch_names[0]}," in page.texts["data"]
    )
    assert "excluded 1 further subject" in page.texts["methods"]


def test_the_chosen_settings_are_counted_over_all_fits(study, page):
    chosen = pd.Series(re.findall(r"\d+", "".join(study.results["params"]))).value_counts()
    (row,) = (row for row in page.rows["chosen-settings"] if row[:2] == ["csp+knn", "n_neighbors"])
    assert chosen.sum() == 3 * 2 * 5
    assert f"{chosen.index[0]}\xa0({chosen.iloc[0] / 30:.0%})" in row[3]


def test_confusions_are_scikit_learns_on_the_predictions(study):
    trials = pd.concat(map(study.get_predictions, study.subjects)).query("decoder == 'csp+knn'")
    expected = confusion_matrix(trials["label"], trials["predicted"], normalize="true")
    (plot,) = get_blocks(study, "Confusion matrices")
    assert plot.figure.axes[1].images[0].get_array().data == pytest.approx(100 * expected)


def test_every_figure_and_table_of_scores_carries_every_caveat(page):
    score_captions = [text for text in page.captions if re.search("in %|in points", text)]
    tables = [path.read_text("utf-8") for path in page.directory.glob("tables/*")]
    assert (len(score_captions), len(tables)) == (6, 14)
    figures = map(" ".join, page.figures.values())
    for text in [*tables, *score_captions, *figures, page.texts["methods"]]:
        assert "simulated" in text
        assert "transductive" in text


def test_nested_scores_on_real_data_carry_no_caveat(single, tmp_path, monkeypatch):
    sections = {name: SECTIONS[name] for name in ("Scores", "Data", "Methods")}
    monkeypatch.setattr("bcibroad.report.page.SECTIONS", sections)
    page = Page(replace_subject_fields(single, simulated=False), tmp_path)
    texts = [*page.texts.values(), *page.figures["scores"]]
    assert not re.search("simulated|optimistic|transductive", " ".join(texts))


def test_names_with_special_characters_stay_text(tmp_path):
    trials = make_trials(0, 2, n_classes=4, n_trials=40)
    y = np.array(SPECIAL_NAMES)[np.unique(trials.y, return_inverse=True)[1]]
    trials = replace(trials, y=y, ch_names=SPECIAL_NAMES[1:3], positions=None)
    decoders = dict.fromkeys(SPECIAL_NAMES[:4], "csp+lda")
    evaluation = run_study({SPECIAL_NAMES[-1]: trials}, decoders, calibration=(24, 28))
    page = Page(evaluation, tmp_path)
    assert "script" not in {tag for tag, _ in page.tags}
    assert page.rows["subjects"][0][1:] == SPECIAL_NAMES[:4]
    for figure in ("scores", "calibration", "confusion-1", "spectra-1"):
        assert set(SPECIAL_NAMES[1:4]) <= set(page.figures[figure])
        assert any(text.startswith("<scri") for text in page.figures[figure])
    assert set(SPECIAL_NAMES[1:3]) <= set(page.figures["patterns-1"])


@given(st.text(st.characters(), min_size=1))
@example("\x00\ud800\uffff" + "long" * 50)
def test_a_figure_label_is_short_and_valid_in_xml(name):
    label = format_label(name)
    assert 0 < len(label) <= 24
    assert ElementTree.fromstring(f"<a>{escape(label)}</a>".encode()).text == label


def test_subjects_may_differ_in_classes_channels_and_rate():
    subjects = {
        "one channel": make_trials(1, 1),
        "three classes": make_trials(2, 9, 3),
        "unlocated": make_trials(3, 9, ch_names=[f"E{n}" for n in range(9)], positions=None),
        "faster": simulate_trials(30, 3, 2, 4, sfreq=250),
    }
    evaluation = run_study(subjects, ["csp+lda"])
    assert not evaluation.failures
    assert "mixes different tasks" in get_blocks(evaluation, "Scores")[0]
    matrices = [
        plot.figure.axes[0].images[0] for plot in get_blocks(evaluation, "Confusion matrices")
    ]
    assert [image.get_size() for image in matrices] == [(2, 2), (3, 3)]
    (plot,) = get_blocks(evaluation, "Scalp patterns")
    assert {axes.get_title().partition(":")[0] for axes in plot.figure.axes} == {*subjects, ""}
    assert "1–9 channels at 128–250 Hz" in get_methods(evaluation)


def test_a_custom_pipeline_has_scores_but_no_patterns():
    custom = make_pipeline(Covariances(lambda X: np.cov(X)), MDM())
    evaluation = run_study({"a": make_trials(0, 3)}, {"custom": custom})
    assert get_blocks(evaluation, "Subjects")[0].columns == ["subject", "custom"]
    assert "None of these decoders" in get_blocks(evaluation, "Scalp patterns")[0]
    ((*_, steps),) = get_blocks(evaluation, "Chosen settings")[-1].rows
    assert "lambda" in steps
    assert "0x" not in steps


def test_iva_is_tabulated_with_its_published_scores(single):
    text, table = get_blocks(replace_subject_fields(single, is_iva=True), "Published scores")
    measured, _, *published = table.rows
    assert table.columns[2:] == ["al"]
    assert measured[2] == format_score_table(single)["accuracy"][0]
    assert [row[2] for row in published] == ["100.0", "98.2", "98.2"]
    assert "preprocessing differs" in text


def test_the_methods_give_the_filter_the_seed_and_the_versions(single):
    config, preprocessing = (
        replace(single.config, seed=41),
        Preprocessing((7, 31.5), (-0.5, 3), notch=50, reference="average", reject=80),
    )
    text = get_methods(replace(single, config=config, preprocessing=preprocessing))
    for part in (
        "7–31.5 Hz",
        "from -0.5 to 3 s",
        "at 50 Hz",
        "average",
        "80 µV",
        "3 runs",
        "seed 41",
    ):
        assert part in text
    assert all(f"{name} {number}" in text for name, number in get_library_versions().items())
    assert "Butterworth" not in get_methods(single)


@pytest.mark.parametrize(
    ("options", "present", "absent"),
    [
        ({}, "cross-validation of up to five folds", "alignment"),
        ({"calibration": (12, 20)}, "the first N of each subject's trials", "five folds"),
        ({"split": "cross-run", "align": "all"}, "to each recording file on all", "session"),
        ({"split": "cross-session"}, "before it in its session", "transductive"),
        ({"split": "forward", "align": "none"}, "earlier sessions only", "alignment"),
        ({"split": "cross-subject", "calibration": (0, 8)}, "(N = 0 and 8)", "five folds"),
        ({"protocol": "paper"}, "optimistic", "training data alone"),
    ],
)
def test_the_methods_describe_the_protocol_that_ran(options, present, absent):
    subjects = {
        f"s{n}": concatenate_trials(
            [make_trials(2 * n + day, 3, sessions=(str(day),)) for day in range(2)]
        )
        for n in range(2)
    }
    text = get_methods(run_study(subjects, ("csp+lda",), **options))
    assert present in text
    assert absent not in text


def test_the_latex_methods_cite_exactly_the_entries_of_the_bibtex_file(study, tmp_path):
    write_methods(ReportContext(study), tmp_path)
    cited = re.findall(r"cite\{(\w+)\}", (tmp_path / "methods.tex").read_text("utf-8"))
    entries = re.findall(r"^@\w+\{(\w+),", (tmp_path / "references.bib").read_text("utf-8"), re.M)
    assert set(cited) == set(entries) >= {"blankertz2008", "holm1979", "pedregosa2011"}
    assert "wang2019" not in entries


def make_controls(study, accuracies):
    """Give every subject and decoder these control accuracies, at a chance level of 0.5."""
    rows = [
        (subject, decoder, control, accuracy + index / 100, "No signal precedes the cue.")
        for index, subject in enumerate(study.subjects)
        for decoder in study.decoders
        for control, accuracy in accuracies.items()
    ]
    table = pd.DataFrame(rows, columns=["subject", "decoder", "control", "accuracy", "reason"])
    low, high = table["accuracy"] - 0.1, table["accuracy"] + 0.1
    return replace(study, controls=table.assign(chance=0.5, low=low, high=high, detail=""))


@pytest.mark.parametrize(("name", "eyes"), [("single", "80.0"), ("study", "81.0")])
def test_each_control_has_a_column_and_a_conclusion(request, name, eyes):
    accuracies = {"pre_cue": np.nan, "eyes": 0.8, "rhythms": 0.5}
    evaluation = make_controls(request.getfixturevalue(name), accuracies)
    table = format_control_table(evaluation)
    assert list(table)[2:] == ["accuracy", "pre-cue", "eyes", "rhythms", "chance"]
    assert table[["pre-cue", "eyes"]].to_numpy().tolist() == [["n/a", eyes]] * 2
    assert table["accuracy"].tolist() == format_score_table(evaluation)["accuracy"].tolist()[-2:]
    missing, above, at_chance = format_control_conclusions(evaluation)
    assert missing == "The pre-cue control is not available. No signal precedes the cue."
    assert f"{eyes}%, above chance (50.0%): eye movements" in above
    assert "no evidence that the score rests on motor imagery" in at_chance
    assert above in get_blocks(evaluation, "Controls")


def test_erds_maps_are_averaged_by_channel_name_on_the_common_times(study):
    times, frequencies, ends = np.arange(-1, 3.0), np.array([8.0, 9.0]), np.array([1.0, 2.0])
    ramp = np.broadcast_to(times / 10, (2, 2, 2, 4)) * np.array([1, -1])[:, None, None]
    courses = [
        TimeCourse(("C3", "C4"), frequencies, times, ramp, ends, np.array([0.5, 0.9])),
        TimeCourse(("c4", "c3"), frequencies, times[1:], 3 * ramp[..., 1:], ends, np.full(2, 0.5)),
        None,
    ]
    subjects = {
        name: replace(subject, time_course=course)
        for (name, subject), course in zip(study.subjects.items(), courses, strict=True)
    }
    maps, accuracy = get_blocks(replace(study, subjects=subjects), "Time course")
    c3 = maps.figure.axes[0]
    assert c3.get_title() == "C3"
    assert c3.images[0].get_array()[0].tolist() == pytest.approx([0, -10, -20])
    assert accuracy.figure.axes[0].lines[2].get_ydata() == pytest.approx([50, 70])


@pytest.mark.parametrize("name", [*DECODERS, *(n for n in BASELINES if n not in DEEP_DECODERS)])
def test_the_methods_cite_a_source_for_every_named_decoder(single, name):
    text = get_methods(replace(single, decoders={name: make_decoder(name)}))
    assert find_references(re.search(r"We classified .*?\]", text)[0])


def test_a_control_that_is_high_in_one_of_three_subjects_is_above_chance(study):
    evaluation = make_controls(study, {"eyes": 0.5})
    evaluation.controls.loc[evaluation.controls["subject"] == "s0", ["accuracy", "low"]] = 0.9, 0.8
    assert "%, above chance" in format_control_conclusions(evaluation)[0]


def test_a_decoder_that_failed_on_a_subject_has_no_mean_over_all_subjects(study):
    runs = [run for run in study.runs["s0"] if run.decoder != "csp+knn"]
    partial = replace(study, runs=study.runs | {"s0": runs})
    assert format_score_table(partial)["subject"].tolist()[-2:] == ["mean of 3", "mean of 2"]
    assert get_blocks(partial, "Subjects")[0].get_cells()[-1][2].text == "–"
    assert "csp+knn has results for only 2 subjects" in get_blocks(partial, "Scores")[0]


def test_scores_keep_their_decoder_whatever_order_they_were_computed_in(single):
    reordered = replace(single, runs={"al": single.runs["al"][::-1]})
    axes = get_blocks(reordered, "Scores")[0].figure.axes[0]
    labels = [label.get_text() for label in axes.get_yticklabels()]
    expected = single.summary.set_index("decoder")["accuracy"][labels]
    assert expected.nunique() == 2
    assert axes.lines[-1].get_xdata() == pytest.approx(100 * expected.to_numpy())


@pytest.mark.parametrize(("folds", "text"), [(2, "in 2 groups"), (10, "one at a time")])
def test_the_methods_say_how_many_subjects_were_held_out_together(study, folds, text):
    config = replace(study.config, split="cross-subject", subject_folds=folds)
    assert f"Subjects were held out {text}" in get_methods(replace(study, config=config))


def test_a_subject_above_chance_is_named_although_the_mean_is_not(study):
    evaluation = make_controls(study, {"pre_cue": 0.4})
    evaluation.controls.loc[evaluation.controls["subject"] == "s1", ["accuracy", "low"]] = 0.8, 0.7
    (sentence,) = format_control_conclusions(evaluation)
    assert "1 of 3 subjects (s1)" in sentence
    assert "no sign" not in sentence
