import subprocess
import sys
from inspect import signature

import mne
import pandas as pd
import pytest

from bcibroad import evaluate_decoders
from bcibroad.cli import app
from bcibroad.decoding.registry import DEFAULT_DECODERS

FAST_OPTIONS = ["--decoders", "csp+lda", "--runs", "1"]
EVENT_OPTIONS = ["--events", "left", "right"]


def test_the_demo_is_labeled_simulated_wherever_it_shows(run_command, tmp_path):
    status, output, _ = run_command("evaluate", "--demo", "--runs", 1, "--out", tmp_path)
    results = pd.read_csv(tmp_path / "results.csv")
    assert status == 0
    assert all(
        word in output for word in ("simulated", "95% interval", "chance", *DEFAULT_DECODERS)
    )
    assert results["decoder"].tolist() == list(DEFAULT_DECODERS)
    assert results["accuracy"].between(0.6, 0.97).all()
    for name in ("results.csv", "predictions.csv", "summary.csv", "report.html"):
        assert "simulated" in (tmp_path / name).read_text("utf-8")


@pytest.mark.parametrize(
    ("option", "label"),
    [(["--protocol", "paper"], "optimistic"), (["--align", "all"], "transductive")],
)
def test_modes_that_see_the_test_trials_are_labeled(
    run_command, tmp_path, option, label, without_figures
):
    _, output, _ = run_command("evaluate", "--demo", *FAST_OPTIONS, *option, "--out", tmp_path)
    assert label in output
    for name in ("results.csv", "predictions.csv", "summary.csv", "report.html"):
        assert label in (tmp_path / name).read_text("utf-8")


def test_help_loads_nothing_heavy():
    arguments = [sys.executable, "-X", "importtime", "-m", "bcibroad.evaluate", "--help"]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "--subject" in process.stdout
    assert " numpy" not in process.stderr


def test_trials_left_out_are_counted_and_unequal_classes_get_balanced_accuracy(
    run_command, recordings, tmp_path
):
    raw = mne.io.read_raw(recordings[0], verbose="error")
    for onset in raw.annotations.onset[raw.annotations.description == "left"][:3]:
        raw.annotations.append(onset + 1, 0.5, "BAD_blink")
    raw.save(tmp_path / "marked_raw.fif", verbose="error")
    _, output, _ = run_command(
        "evaluate", "--train", tmp_path / "marked_raw.fif", *EVENT_OPTIONS, *FAST_OPTIONS
    )
    assert "3 trials left out" in output
    assert "balanced" in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Say which data"),
        (["--subject", "zz"], "aa, al"),
        (["--demo", "--decoders", "magic"], "csp+lpbls"),
        (["--demo", "--decoders", "absent.py:mine"], "absent.py"),
        (["--demo", "--split", "sideways"], "cross-subject"),
        (["--demo", "--runs", "0"], "--runs must"),
        (["--demo", "--jobs", "0"], "--jobs"),
        (["--demo", "--band", "8", "300"], "Nyquist"),
        (["--demo", "--train", "FILE"], "--train cannot be combined with --demo"),
        (["--demo", "--protocol", "paper", "--decoders", "ts+lr"], "no grid"),
        (["--demo", "--out", "FILE"], "p0_raw.fif"),
        (["--train", "absent.edf", *EVENT_OPTIONS], "absent.edf"),
        (["--train", "FILE", "--events", "left", "up"], "right (12)"),
        (["--train", "FILE", "--events", "left"], "one class only"),
        (["--train", "FILE", "--test", "FILE", *EVENT_OPTIONS], "same trials"),
        (["--train", "FILE", *EVENT_OPTIONS, "--split", "cross-subject"], "two usable subjects"),
    ],
)
def test_bad_input_gets_one_message_that_names_the_cause(run_command, recordings, arguments, cause):
    arguments = [recordings[0] if argument == "FILE" else argument for argument in arguments]
    status, output, messages = run_command("evaluate", *arguments)
    assert (status, output) == (1, "")
    assert messages.count("Error:") == 1
    assert cause in messages


def test_one_bad_file_is_reported_while_the_others_finish(
    run_command, recordings, write_study, tmp_path, without_figures
):
    broken = tmp_path / "broken_raw.fif"
    broken.write_bytes(recordings[1].read_bytes()[:5000])
    study = write_study({"good": recordings[0], "bad": broken, "fine": recordings[2]})
    status, _, messages = run_command(*study, *FAST_OPTIONS, "--out", tmp_path)
    assert status == 1
    assert "subject bad" in messages
    assert pd.read_csv(tmp_path / "results.csv")["subject"].tolist() == ["good", "fine"]


def test_names_stay_text(run_command, recordings, write_study, tmp_path, without_figures):
    study = write_study(
        {"=1+1": recordings[0], "[/bold]": recordings[1], "<script>": recordings[2]}
    )
    _, output, _ = run_command(
        *study[:-2], "left=@cmd", "right=-1", *FAST_OPTIONS, "--out", tmp_path
    )
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert "[/bold]" in output
    assert set(predictions["subject"]) == {"'=1+1", "[/bold]", "<script>"}
    assert set(predictions["label"]) == {"'@cmd", "-1"}
    assert "<script>" not in (tmp_path / "report.html").read_text("utf-8")


def test_another_runs_results_are_moved_aside_and_the_same_runs_are_not(
    run_command, tmp_path, without_figures
):
    demo = ["evaluate", "--demo", *FAST_OPTIONS, "--out", tmp_path]
    run_command(*demo)
    first = (tmp_path / "results.csv").read_bytes()
    assert "previous" not in run_command(*demo)[2]
    (tmp_path / "figures").mkdir(exist_ok=True)
    (tmp_path / "figures" / "mine.svg").touch()
    assert "previous-1" in run_command(*demo, "--seed", 1)[2]
    assert (tmp_path / "figures" / "mine.svg").exists()
    assert (tmp_path / "previous-1" / "results.csv").read_bytes() == first
    assert (tmp_path / "results.csv").read_bytes() != first


def test_a_users_pipeline_has_its_display_name_and_is_never_cached(
    run_command, recordings, tmp_path, without_figures
):
    template = (
        "from sklearn.dummy import DummyClassifier\n"
        "def make():\n    return DummyClassifier(strategy='constant', constant={})\n"
    )
    options = ["--train", recordings[0], *EVENT_OPTIONS, "--runs", 1, "--out", tmp_path]
    for constant, expected in enumerate(["left", "right"]):
        (tmp_path / "user.py").write_text(template.format(constant))
        spec = f"Mine={tmp_path / 'user.py'}:make"
        status, output, messages = run_command("evaluate", *options, "--decoders", spec, "csp+lda")
        predictions = pd.read_csv(tmp_path / "predictions.csv").query("decoder == 'Mine'")
        assert (status, set(predictions["predicted"])) == (0, {expected})
        assert "csp+lda" in messages  # Printed before the user's pipeline starts.
        assert output.count("Mine") == 1


def test_progress_is_printed_when_output_is_redirected(run_command, recordings, monkeypatch):
    monkeypatch.setattr(sys.modules["bcibroad.cli.evaluate"], "PROGRESS_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(sys, "__stderr__", None)
    messages = run_command("evaluate", "--train", recordings[0], *EVENT_OPTIONS, *FAST_OPTIONS)[2]
    assert "1 of 1 tasks done" in messages


def test_every_flag_is_a_keyword_of_evaluate_decoders():
    arguments = app["evaluate"].assemble_argument_collection()
    flags = {argument.name for argument in arguments}
    keywords = {f"--{name.replace('_', '-')}" for name in signature(evaluate_decoders).parameters}
    assert flags ^ keywords == {"*", "--keep-going"}
