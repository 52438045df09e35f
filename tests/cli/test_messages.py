"""What every command does with its messages, arguments, output streams and signals."""

import errno
import io
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from bcibroad import write_simulation
from bcibroad.cli import COMMANDS, main
from bcibroad.cli.messages import COMMAND_FLAGS, translate_parameters
from bcibroad.cli.terminal import guard_terminal


@pytest.fixture(scope="module")
def recording_path(tmp_path_factory):
    return write_simulation(tmp_path_factory.mktemp("cli") / "左_raw.fif", 4, 3)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Set `data_dir`.", "Set --data-dir."),
        ("`band=(8, 30)`", "--band 8 30"),
        ("`events=['T1=left hand', 'T2']`", "--events 'T1=left hand' T2"),
        ("`events={'T1': 'left'}`", "--events T1=left"),
        ("`controls=False` or `controls=True`", "--no-controls or --controls"),
        ("`band=LOW HIGH`", "--band LOW HIGH"),
        ("`y` and `bcibroad inspect`", "`y` and `bcibroad inspect`"),
    ],
)
def test_parameters_are_translated_to_the_flags_of_the_command(message, expected):
    with COMMAND_FLAGS.set({"--data-dir", "--band", "--events", "--controls"}):
        assert translate_parameters(message) == expected


def test_a_library_error_names_the_flag(recording_path, capsys):
    assert main(["inspect", str(recording_path), "--sfreq=-1"]) == 1
    message = capsys.readouterr().err
    assert "--sfreq" in message
    assert "`sfreq" not in message


def test_wildcards_are_expanded(recording_path, capsys):
    assert main(["inspect", str(recording_path.parent / "*.fif")]) == 0
    assert recording_path.name in capsys.readouterr().out


def test_names_outside_the_output_encoding_are_printed_as_escapes(recording_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(output := io.BytesIO(), "cp1252"))
    assert main(["inspect", str(recording_path)]) == 0
    assert rb"\u5de6_raw.fif" in output.getvalue()


def test_escape_sequences_in_names_do_not_reach_the_terminal(capsys):
    assert main(["inspect", "a\x1b[2J\x9b.edf"]) == 1
    assert "a?[2J?.edf" in capsys.readouterr().err


def test_a_closed_pipe_ends_the_command_quietly(recording_path):
    read_end, write_end = os.pipe()
    os.close(read_end)
    arguments = [sys.executable, "-m", "bcibroad", "inspect", recording_path]
    process = subprocess.run(arguments, stdout=write_end, stderr=subprocess.PIPE, timeout=300)
    os.close(write_end)
    assert (process.returncode, process.stderr) == (141, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_reported_with_the_stream_name(recording_path, monkeypatch, capsys):
    with Path("/dev/full").open("wb", buffering=0) as device:
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(device, write_through=True))
        assert main(["inspect", str(recording_path)]) == 1
    assert f"standard output: {os.strerror(errno.ENOSPC)}" in capsys.readouterr().err


def test_a_hangup_interrupts_once_and_then_lets_the_cleanup_finish():
    with guard_terminal():
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGHUP)
    assert signal.getsignal(signal.SIGHUP) == signal.SIG_DFL


@pytest.mark.parametrize("command", [command.__name__ for command in COMMANDS])
def test_every_command_prints_its_help(command, capsys):
    assert main([command, "--help"]) == 0
    assert f"Usage: bcibroad {command}" in capsys.readouterr().out
