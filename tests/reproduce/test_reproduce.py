import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bcibroad import InputError, write_simulation
from bcibroad.cli import main
from bcibroad.evaluation.paper import GRIDS
from bcibroad.learners.grid import PAPER_GRID
from bcibroad.reproduce import elrelm, lpbls
from bcibroad.reproduce.regression_sets import read_regression_set
from bcibroad.reproduce.runner import reproduce_paper

X = np.random.default_rng(0).uniform(-1, 1, (60, 2)).round(3)
TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "target": (X[:, 0] + X[:, 1] ** 2).round(3)})


@pytest.fixture
def table_path(tmp_path):
    TABLE.to_csv(tmp_path / "custom.csv", index=False)
    return tmp_path / "custom.csv"


def test_the_command_runs_isrrelm_on_built_in_data(tmp_path, capsys):
    assert main(["reproduce", "isrrelm", "--out", str(tmp_path), "--runs", "1", "--jobs", "1"]) == 0
    output, messages = capsys.readouterr()
    results = pd.read_csv(tmp_path / "tables" / "sizes.csv")
    assert len(results) == 6
    assert (results["best_rmse"] <= results["rmse"]).all()
    assert results["refit_difference"].max() < 1e-8
    for text in (output, (tmp_path / "tables" / "sizes.md").read_text("utf-8")):
        assert f"{results['rmse'][0]:.4f} ({results['size'][0]})" in text
    assert "of 6 tasks done" in messages
    assert {path.name for path in (tmp_path / "figures").iterdir()} == {"sizes.svg", "sizes.pdf"}


def test_elrelm_beats_the_elm_on_a_users_table_with_outliers(table_path, tmp_path, monkeypatch):
    monkeypatch.setattr(elrelm, "OUTLIER_PERCENTAGES", (20,))
    _, rmse, _, reduction, _ = reproduce_paper("elrelm", tmp_path, data=table_path, runs=1, jobs=1)
    errors = pd.read_csv(tmp_path / "tables" / "outliers.csv").set_index("method")["rmse"]
    assert errors["ELRELM"] < errors["ELM"] / 2
    assert [cell.text for cell in rmse.get_cells()[0]] == [
        "custom",
        "20%",
        *errors.map("{:.4f}".format),
    ]
    assert reduction.rows[0][1] == f"{100 * (1 - errors['ELRELM'] / errors['ELM']):.1f}"


def test_lpbls_scores_a_recording_under_both_protocols_and_sinc(tmp_path, monkeypatch):
    for grid in (PAPER_GRID, GRIDS["csp+lpbls"], GRIDS["csp+bls"]):
        for name, values in {"n_groups": [2], "group_size": [3], "n_enhancement": [5, 31]}.items():
            monkeypatch.setitem(grid, name, values)
    monkeypatch.setattr(lpbls, "NOISES", ("impulses",))
    monkeypatch.setattr(lpbls, "N_SINC_SAMPLES", 100)
    monkeypatch.setattr(lpbls, "CONVERGENCE_POWERS", (1.5, 4))
    write_simulation(path := tmp_path / "a_raw.fif", 20, n_channels=4, effect=3)
    paper, nested, noise, convergence = reproduce_paper(
        "lpbls", tmp_path / "out", data=path, events=["left", "right"], runs=1, jobs=1
    )
    assert "optimistic" in paper.format_caption()
    assert "optimistic" not in nested.format_caption()
    assert "simulated" in nested.format_caption()
    _, name, _, *cells = noise.get_cells()[0]
    assert (name.text, cells[0].bold) == ("impulses", True)
    assert float(convergence.rows[0][-1]) < 1e-3 < float(convergence.rows[1][-1])
    assert b"simulated data" in (tmp_path / "out" / "figures" / "sinc.svg").read_bytes()
    assert b"mathdefault" not in (tmp_path / "out" / "figures" / "convergence.svg").read_bytes()


@pytest.mark.parametrize(
    "text",
    [
        TABLE.to_csv(),
        TABLE.to_csv(index=False, sep=";", decimal=","),
        TABLE.to_csv(index=False, header=False, sep="\t"),
        TABLE.to_csv(index=False, header=["0", "1", "2"]),
        "Results of 2024\n\n" + TABLE.to_string(index=False) + "\n\n",
        TABLE.to_csv(index=False) + "0.5,,1\n",
    ],
    ids=["index", "decimal comma", "no header", "numbered header", "title", "missing value"],
)
def test_a_table_gives_the_same_numbers_in_any_dialect(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    data = read_regression_set(tmp_path / "a.txt")
    assert_allclose(np.column_stack([data.X, data.y]), TABLE)
    assert ("missing values: 1" in data.description) == text.endswith(",,1\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\nx,y\n", "not a table of numbers"),
        (TABLE.assign(a="E").to_csv(index=False), "'E' in column 1"),
        (TABLE.assign(target=1).to_csv(index=False), "last column that varies"),
        (TABLE[:5].to_csv(index=False), "at least 20"),
        (TABLE.assign(target=np.nan).to_csv(index=False), "the target, has no values"),
        ("1,200;7\n" * 30, "thousands"),
    ],
    ids=["text", "category", "constant target", "few rows", "empty target", "ambiguous comma"],
)
def test_an_unusable_table_is_refused_before_any_output(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        reproduce_paper("elrelm", tmp_path / "out", data=tmp_path / "a.csv")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("paper", "options", "message"),
    [
        ("bls", {}, "`paper`"),
        ("elrelm", {"subject": ["al"]}, "lpbls"),
        ("elrelm", {"runs": 0}, "`runs`"),
    ],
)
def test_invalid_options_are_refused(tmp_path, paper, options, message):
    with pytest.raises(InputError, match=message):
        reproduce_paper(paper, tmp_path, **options)
