import pytest

from bcibroad import write_simulation
from bcibroad.cli import main


@pytest.fixture
def run_command(capsys):
    """Run a command, and return its exit status, output and messages."""

    def run_main(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run_main


@pytest.fixture
def without_figures(monkeypatch):
    """Write the output directory without the report's sections, which take seconds to draw."""
    monkeypatch.setattr("bcibroad.report.page.SECTIONS", {})
    monkeypatch.setattr("bcibroad.evaluation.tasks.compute_time_course", lambda *_: None)


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """Four simulated subjects."""
    directory = tmp_path_factory.mktemp("recordings")
    return [
        write_simulation(directory / f"p{n}_raw.fif", 24, 8, seed=n, effect=3) for n in range(4)
    ]


@pytest.fixture
def write_study(tmp_path):
    def write_table(files):
        path = tmp_path / "study.csv"
        path.write_text(
            "subject,path\n" + "".join(f"{name},{file}\n" for name, file in files.items())
        )
        return ["evaluate", "--study", path, "--events", "left", "right"]

    return write_table
