"""``bcibroad reproduce``."""

import sys
from pathlib import Path
from typing import Literal


def reproduce(
    paper: Literal["lpbls", "isrrelm", "elrelm"],
    /,
    *,
    out: Path,
    data: tuple[Path, ...] = (),
    events: tuple[str, ...] = (),
    subject: tuple[str, ...] = (),
    runs: int | None = None,
    seed: int = 0,
    jobs: int = -1,
) -> None:
    """Run the experiments of the LP-BLS, ISR-RELM or ELRELM paper.

    Parameters
    ----------
    paper
        The paper.
    out
        A directory for report.html, figures and tables.
    data
        Regression tables, with one sample per row and the target in the last column. For lpbls
        also IVa's files, or one subject's EEG recordings. By default, built-in data.
    events
        The markers that are classes in the EEG recordings, as in T1=left T2=right.
    subject
        For lpbls, subjects of BCI Competition III IVa to download (aa al av aw ay, or all).
    runs
        Monte Carlo runs. By default the paper's number: 30 for isrrelm, and otherwise 10.
    seed
        Seeds the splits, the noise and the nodes.
    jobs
        The number of processes, or -1 for all cores.
    """
    import pandas as pd

    from bcibroad.reproduce.runner import reproduce_paper

    tables = reproduce_paper(
        paper, out, data=data, events=events, subject=subject, runs=runs, seed=seed, jobs=jobs
    )
    for table in tables:
        print(table.format_caption())
        rows = [[cell.text for cell in row] for row in table.get_cells()]
        print(pd.DataFrame(rows, columns=table.columns).to_string(index=False), end="\n\n")
    print(f"Wrote report.html, the tables and the figures to {out}", file=sys.stderr)
