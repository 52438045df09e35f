"""The manual's commands and examples run. Blocks fenced as ``py`` or ``console`` need real data."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import bcibroad

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def make_script(page):
    """Join a page's blocks into one program, so that each can use the earlier ones' results."""
    lines = ["import subprocess"]
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        shell = f"subprocess.run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
        lines.append(code if language == "python" else shell)
    return "\n".join(lines)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_blocks_of_a_page_run(page, tmp_path):
    (tmp_path / "page.py").write_text(make_script(page), "utf-8")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.parametrize("name", bcibroad.__all__)
def test_every_public_name_has_an_example_and_a_reference_entry(name):
    assert ">>>" in getattr(bcibroad, name).__doc__
    assert f"::: bcibroad.{name}\n" in (ROOT / "docs" / "api.md").read_text("utf-8")
