import pytest
from numpy.testing import assert_allclose

from bcibroad import Preprocessing, load_trials
from bcibroad.datasets.study import read_study
from bcibroad.utils.errors import InputError

CLEAN = "subject,path,session\n007,a 1.edf,2\n007,b.edf,10\nS2,data/c.edf,1\n007,d.edf,1\n"


@pytest.fixture
def read_table(tmp_path):
    def read_text(text):
        (tmp_path / "study.csv").write_bytes(text.encode())
        return {
            source.name: [
                (session, path.relative_to(tmp_path).as_posix())
                for session, path in zip(source.sessions, source.train, strict=True)
            ]
            for source in read_study(tmp_path / "study.csv", ["a", "b"])
        }

    return read_text


SPELLINGS = {
    "clean": CLEAN,
    "excel": "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "title": "Our study, 2024\n\nVersion 2\n" + CLEAN,
    "header": CLEAN.replace("subject,path,session", "Subject ID , File,SESSION"),
    "padding": CLEAN.replace(",", ", "),
    "empty rows": CLEAN.replace("\nS2", "\n,,\n \nS2") + ",,\n",
    "remarks": CLEAN.replace("\n", ',"slept; badly, she said"\n'),
    "backslashes": CLEAN.replace("/", "\\"),
    "zeros lost by the spreadsheet": CLEAN.replace("007,d", "7,d"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_study_as_users_type_it_gives_the_clean_result(read_table, spelling):
    assert read_table(SPELLINGS[spelling]) == {
        "007": [("1", "d.edf"), ("2", "a 1.edf"), ("10", "b.edf")],
        "S2": [("1", "data/c.edf")],
    }


@pytest.mark.parametrize("sessions", [("pre", "post"), ("28/02/2024", "01/03/2024")])
def test_sessions_whose_names_give_no_order_keep_that_of_the_rows(read_table, sessions):
    found = read_table("subject,path,session\nS,a,{}\nS,b,{}".format(*sessions))
    assert found == {"S": [(sessions[0], "a"), (sessions[1], "b")]}


@pytest.mark.parametrize("sessions", [("10.0", "2.0"), ("1E+01", "2E+00"), ("Day 10", "day2")])
def test_numbered_sessions_are_sorted_in_any_spelling(read_table, sessions):
    study = read_table("subject,path,session\nS,a,{}\nS,b,{}".format(*sessions))
    assert [path for _, path in study["S"]] == ["b", "a"]


def test_a_wildcard_lists_files_in_natural_order(read_table, tmp_path):
    for name in ("run10.edf", "run2.edf"):
        (tmp_path / name).touch()
    assert read_table("subject,path\n=1+1,run*.edf") == {
        "=1+1": [("1", "run2.edf"), ("1", "run10.edf")]
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("who,path\nS,a", "columns subject and path"),
        ("subject,path\n", "no rows"),
        ("subject,path\nS,a\n,b", '"b" has no subject'),
        ("subject,path\nS,a\nT,./a", "twice, for S and for T"),
        ("subject,path,session\nS,a,1\nS,b,", "some have none"),
    ],
)
def test_an_ambiguous_study_is_refused_with_its_cause(read_table, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(text)


def test_a_missing_recording_fails_only_its_own_subject(make_raw, save, tmp_path):
    save(make_raw())
    (tmp_path / "study.csv").write_text("subject,path\nA,gone.edf\nB,run_raw.fif\n")
    missing, intact = read_study(tmp_path / "study.csv", ["a", "b"])
    assert len(intact.load(Preprocessing((8, 30), (0, 1)))) == 10
    with pytest.raises(InputError, match=r"gone\.edf does not exist"):
        missing.load(Preprocessing((8, 30), (0, 1)))


def test_a_study_may_be_a_dict_of_paths_mne_objects_and_trials(make_raw, save):
    raw = make_raw()
    unfiltered = load_trials(raw, ["a", "b"], None, (-1.5, 3))
    study = {"path": save(raw), 2: raw, "epochs": unfiltered.to_epochs(), "trials": unfiltered}
    sources = read_study(study, ["a", "b"])
    assert [source.name for source in sources] == ["path", "2", "epochs", "trials"]
    expected = load_trials(raw, ["a", "b"])
    for source in sources:
        trials = source.load(Preprocessing())
        assert_allclose(trials.X, expected.X, atol=1e-10)
        assert_allclose(trials.onset, expected.onset)


def test_a_subject_may_be_a_dict_of_sessions(make_raw):
    (source,) = read_study({"S": {"pre": [make_raw(), make_raw()], "post": make_raw()}}, ["a", "b"])
    trials = source.load(Preprocessing())
    assert (trials.sessions, trials.session.tolist()) == (("pre", "post"), [0] * 20 + [1] * 10)


@pytest.mark.parametrize("study", [{}, {1: "a.edf", "1": "b.edf"}])
def test_a_dict_needs_subjects_with_distinct_names(study):
    with pytest.raises(InputError, match="distinct names"):
        read_study(study)
