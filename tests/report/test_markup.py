import shutil
import subprocess
from html import unescape
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown import markdown

from bcibroad.report.blocks import Cell, Table
from bcibroad.report.document import MAX_TABLE_WIDTH, split_table
from bcibroad.report.markup import escape_latex, format_latex_table, format_markdown_table

SPECIAL_NAMES = [r"\input{secret}", "[1cm]", "*a", "50% & $x^2_i$ #1 ~", "a|b <c> --", "a\n\nb"]


def test_latex_special_characters_are_escaped():
    assert escape_latex(r"\input{a_b} 5% & $#") == r"\textbackslash{}input\{a\_b\} 5\% \& \$\#"
    assert escape_latex("[2] a--b\n^^5c") == (
        r"{[}2{]} a-{}-b \textasciicircum{}\textasciicircum{}5c"
    )


def test_a_latex_table_has_its_bold_cells_and_continues_in_further_floats():
    rows = [[f"s{index}", Cell("75.0 ± 1.0", bold=index == 0)] for index in range(40)]
    latex = format_latex_table(Table("", ["subject", "a"], rows, name="accuracy"))
    assert r"s0 & \textbf{75.0 $\pm$ 1.0} \\" in latex
    assert r"s39 & 75.0 $\pm$ 1.0 \\" in latex
    assert (latex.count(r"\begin{tabular}{lr}"), latex.count(r"\label")) == (2, 1)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_a_latex_table_of_special_names_compiles(tmp_path):
    table = Table(
        " ".join(SPECIAL_NAMES),
        ["subject", *SPECIAL_NAMES],
        [[n, *["−1"] * 6] for n in SPECIAL_NAMES],
    )
    (tmp_path / "main.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        + format_latex_table(table)
        + r"\end{document}",
        "utf-8",
    )
    command = ["pdflatex", "-halt-on-error", "-draftmode", "main.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stdout
    assert "Overfull" not in result.stdout


@given(st.text(r"\`*_[]()|<>&#!$~ab-", min_size=1))
@example("<script>alert(1)</script>")
@example("[a](b)|*c*")
def test_markdown_renders_any_name_literally(name):
    text = format_markdown_table(Table("", ["subject", "a"], [[name, Cell("1", True)]]))
    table = ElementTree.fromstring(markdown(text.partition("\n\n")[2], extensions=["tables"]))
    first, second = table.iterfind(".//td")
    assert (unescape(first.text), len(first)) == (name, 0)
    assert second.find("strong").text == "1"


def test_a_wide_table_is_split_into_parts_that_repeat_the_text_columns():
    columns = ["subject", *(f"decoder-{index}" for index in range(30))]
    parts = split_table(Table("", columns, [["s1", *["75.0 ± 1.0"] * 30]]))
    assert all(part.width <= MAX_TABLE_WIDTH and part.rows[0][0].text == "s1" for part in parts)
    assert [name for part in parts for name in part.columns[1:]] == columns[1:]
