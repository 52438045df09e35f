"""Tables and text as LaTeX and Markdown. User input is escaped, so it stays text in both."""

import re
from itertools import batched

from bcibroad.report.blocks import Cell, Table

#: A longer table continues in another float, because a float cannot span pages.
MAX_LATEX_ROWS = 36
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: rf"\{character}" for character in "&%$#_{}"},
        # After a line break, an unprotected [ or * would be read as an argument of \\.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "−": "$-$",
        "–": "--",
    }
)


def escape_latex(text: str) -> str:
    """Escape ``text`` so that LaTeX typesets it literally, on one line."""
    parts = re.split("(?<=-)(?=-)", _flatten_text(text))  # Two hyphens would form a dash.
    return "{}".join(part.translate(_LATEX_ESCAPES) for part in parts)


def escape_markdown(text: str) -> str:
    """Escape ``text`` so that Markdown renders it literally, on one line."""
    text = re.sub(r"[\\`*_\[\]|#]", r"\\\g<0>", _flatten_text(text))
    # Not every dialect honors a backslash before these.
    return re.sub("[&<~$]", lambda match: f"&#{ord(match[0])};", text)


def format_latex_table(table: Table) -> str:
    """Format ``table`` as floats for the packages booktabs and graphicx."""

    def format_row(cells: list[Cell]) -> str:
        texts = [(escape_latex(cell.text), cell.bold) for cell in cells]
        return " & ".join(rf"\textbf{{{t}}}" if bold else t for t, bold in texts) + r" \\"

    rows = [format_row(cells) for cells in table.get_cells()]
    if table.has_footer:
        rows[-1] = rf"\midrule {rows[-1]}"
    alignment = ("l" * table.n_text_columns).ljust(len(table.columns), "r")
    lines = [r"% Requires \usepackage{booktabs,graphicx}"]
    for index, batch in enumerate(batched(rows, MAX_LATEX_ROWS, strict=False)):
        suffix = " (continued)" if index else rf"\label{{tab:{table.name}}}"
        lines += [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{escape_latex(table.format_caption())}{suffix}}}\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            format_row([Cell(name) for name in table.columns]),
            r"\midrule",
            *batch,
            r"\bottomrule",
            r"\end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def format_markdown_table(table: Table) -> str:
    """Format ``table`` as a pipe table, below its caption."""

    def format_row(cells: list[Cell]) -> str:
        texts = [(escape_markdown(cell.text), cell.bold) for cell in cells]
        return "| " + " | ".join(f"**{t}**" if bold else t for t, bold in texts) + " |"

    rules = ["---" if i < table.n_text_columns else "---:" for i in range(len(table.columns))]
    header = [[Cell(text) for text in texts] for texts in (table.columns, rules)]
    lines = [
        escape_markdown(table.format_caption()),
        "",
        *map(format_row, header + table.get_cells()),
    ]
    return "\n".join(lines) + "\n"


def _flatten_text(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
