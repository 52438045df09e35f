"""Sessions on real LSL, BrainFlow's synthetic board and the simulation, without a browser."""

import asyncio
import runpy
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from threading import Event
from unittest.mock import MagicMock

import aiohttp
import mne
import numpy as np
import pytest
from mne_lsl import lsl

from bcibroad import load_model, load_trials, read_recording
from bcibroad.cli import main
from bcibroad.online.lsl import LSLSource
from bcibroad.session import runs
from bcibroad.session.directory import SessionDirectory
from bcibroad.session.engine import Session
from bcibroad.session.simulation import SimulatedSource
from benchmarks.browser import start_session

CLASSES = ("left_hand", "right_hand")
EXAMPLES = Path(__file__).parents[2] / "examples"
TIMEOUT = 120


class FakePage:
    """Keeps the session's state, and confirms cues as the page does."""

    def __init__(self, url):
        self.state, self.confirms_cues, self._runner = {}, True, asyncio.Runner()
        self._runner.run(self._connect(url.replace("/?", "/page?")))

    async def _connect(self, url):
        self._client = aiohttp.ClientSession()
        self._connection = await self._client.ws_connect(url)

    def send_message(self, message_type, **fields):
        self._runner.run(self._connection.send_json({"type": message_type, **fields}))

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        while not (self.state and condition(self.state)):
            timeout = max(deadline - time.monotonic(), 1e-3)
            assert timeout > 1e-3, self.state
            message = self._runner.run(self._connection.receive_json(timeout=timeout))
            if message["type"] == "state":
                self.state |= message
                if self.confirms_cues and message.get("run", {}).get("phase") == "cue":
                    cue_id = message["run"]["cue_id"]
                    self.send_message("confirm_cue", cue_id=cue_id, unix_time=time.time())

    def wait_for_phase(self, phase):
        self.wait_until(lambda state: state.get("run", {}).get("phase") == phase)

    def open_step(self, step):
        self.send_message("open_step", step=step)
        self.wait_until(lambda state: state.get("view") == step)

    def close(self):
        self._runner.run(self._client.close())
        self._runner.close()


@contextmanager
def run_session(source, path, trials=5, **options):
    """Run a session in a thread, and yield it with a page that has opened the Calibrate step."""
    directory = SessionDirectory(path, simulated=isinstance(source, SimulatedSource))
    session = Session(source, directory, classes=CLASSES, trials=trials, **options)
    with closing(source), closing(session), ThreadPoolExecutor(1) as executor:
        loop = executor.submit(session.run)
        try:
            with closing(FakePage(session.server.url)) as page:
                page.open_step("calibrate")
                yield session, page
        finally:
            session.stop()
            loop.result()


@contextmanager
def stream_clock_signal(name):
    """Stream noise over LSL. The first channel holds each sample's Unix time, modulo 100 s."""
    info = lsl.StreamInfo(name, "EEG", 4, 250, "float64", name)
    info.set_channel_names(["Pz", "C3", "Cz", "C4"])
    info.set_channel_units("microvolts")
    stopped, rng = Event(), np.random.default_rng(0)

    def push_samples():
        outlet, start, unix_start, count = lsl.StreamOutlet(info), lsl.local_clock(), time.time(), 0
        while not stopped.wait(0.02):
            times = np.arange(count, int((lsl.local_clock() - start) * 250)) / 250
            if len(times) > 1:
                samples = rng.normal(0, 10, (len(times), 4))
                samples[:, 0] = (unix_start + times) % 100
                outlet.push_chunk(samples, start + times[-1])
                count += len(times)

    with ThreadPoolExecutor(1) as executor:
        sender = executor.submit(push_samples)
        try:
            yield
        finally:
            stopped.set()
            sender.result()


@pytest.fixture(scope="module")
def calibrated_directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("session")
    with run_session(SimulatedSource(100), path, trials=10) as (_, page):
        page.send_message("start_run")
        page.wait_until(lambda state: state["view"] == "result")
    return path


def test_an_lsl_cue_is_marked_when_it_appeared_and_a_lost_headset_pauses_the_run(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("bcibroad.session.cues.LEAD_IN_SECONDS", 0.2)
    monkeypatch.setattr("bcibroad.session.cues.FIXATION_SECONDS", 0.2)
    monkeypatch.setattr(runs, "CUE_TIMEOUT_SECONDS", TIMEOUT)
    name = uuid.uuid4().hex
    with ExitStack() as headset:
        headset.enter_context(stream_clock_signal(name))
        with run_session(LSLSource(name, timeout=TIMEOUT), tmp_path) as (_, page):
            page.confirms_cues = False
            page.send_message("start_run")
            page.wait_for_phase("cue")
            shown_time = time.time()
            time.sleep(0.2)  # A slow confirmation must not move the marker.
            page.send_message(
                "confirm_cue", cue_id=page.state["run"]["cue_id"], unix_time=shown_time
            )
            page.wait_for_phase("imagery")
            headset.close()
            page.wait_until(lambda state: state["signal_lost"] and state["run"]["is_paused"])
            assert "signal was lost" in page.state["notice"]
            headset.enter_context(stream_clock_signal(name))
            page.wait_until(lambda state: not state["signal_lost"])
    raw = mne.io.read_raw(*tmp_path.glob("*.vhdr"), verbose="error")
    onsets = {each["description"].partition("/")[0]: each["onset"] for each in raw.annotations}
    assert onsets["BAD"] == onsets["Stimulus"] < onsets["New Segment"]
    marker_time = 1e6 * raw.get_data()[0, round(250 * onsets["Stimulus"])]
    assert (marker_time - shown_time + 50) % 100 == pytest.approx(50, abs=0.03)


def test_a_killed_session_keeps_the_signal_of_brainflows_synthetic_board(tmp_path):
    with start_session("--board", "synthetic", "--out", tmp_path) as (process, url):
        with closing(FakePage(url)) as page:
            page.wait_until(lambda state: "quality" in state)  # Needs 2 s of signal.
        process.kill()
        process.wait()
    recording = read_recording(*tmp_path.rglob("*.vhdr"))
    assert (len(recording.ch_names), recording.sfreq) == (16, 250)
    assert recording.n_samples >= 500


def test_a_page_that_shows_no_cue_pauses_the_run_without_a_marker(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "CUE_TIMEOUT_SECONDS", 0.05)
    with run_session(SimulatedSource(100), tmp_path) as (_, page):
        page.confirms_cues = False
        page.send_message("start_run")
        page.wait_for_phase("paused")
        page.send_message("finish_run")
        page.wait_until(lambda state: "No trial was recorded" in state["notice"])
        assert page.state["view"] == "calibrate"
    assert not list(tmp_path.glob("*.*"))


def test_a_second_session_adds_to_the_first_and_overwrites_nothing(calibrated_directory, tmp_path):
    path = calibrated_directory.copy(tmp_path / "copy")
    contents = {file: file.read_bytes() for file in path.rglob("*.*")}
    with run_session(SimulatedSource(100, session=1), path, trials=2) as (_, page):
        assert page.state["has_trials"]
        page.send_message("start_run")
        page.wait_until(lambda state: state["view"] == "result")
    assert {file: file.read_bytes() for file in contents} == contents
    assert len(load_trials(sorted(path.glob("*.vhdr")), CLASSES)) == 24
    assert load_model(max(path.glob("*.bci"))).validation["n_trials"] == 24


def test_the_pretrained_start_gives_a_model_without_any_cue(tmp_path):
    with run_session(SimulatedSource(100), tmp_path) as (_, page):
        page.send_message("start_baseline")
        page.wait_until(lambda state: state["view"] == "result")
        assert page.state["result"]["score"] is None
        page.open_step("play")
    assert not list(tmp_path.glob("*.vhdr"))
    assert load_model(*tmp_path.glob("*.bci")).classes == CLASSES


def test_the_example_clients_receive_the_commands_of_an_earlier_model(
    calibrated_directory, tmp_path, monkeypatch
):
    (model,), name = calibrated_directory.glob("*.bci"), uuid.uuid4().hex
    keyboard = MagicMock()
    monkeypatch.setitem(sys.modules, "pynput.keyboard", keyboard)
    monkeypatch.syspath_prepend(EXAMPLES)
    press_keys = runpy.run_path(EXAMPLES / "press_keys.py")["press_keys"]
    source = SimulatedSource(20, session=2)
    with ThreadPoolExecutor(3) as executor, ExitStack() as stack:
        session, page = stack.enter_context(run_session(source, tmp_path, model=model, name=name))
        page.send_message("use_earlier_model")
        page.wait_until(lambda state: state["view"] == "result")
        page.open_step("play")
        url, outputs = session.server.decisions_url, []
        executor.submit(asyncio.run, press_keys(url))
        for script, argument in (("lsl_client.py", name), ("websocket_client.py", url)):
            command = [sys.executable, EXAMPLES / script, argument]
            client = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(client.kill)
            outputs.append(executor.submit(any, (b"left_hand" in line for line in client.stdout)))
        deadline = time.monotonic() + TIMEOUT
        while not all(output.done() for output in outputs) and time.monotonic() < deadline:
            for direction in ("left", None):
                page.send_message("set_imagery", direction=direction)
                time.sleep(0.25)
        assert [output.result(0) for output in outputs] == [True, True]
    keyboard.Controller().pressed.assert_any_call(keyboard.Key.left)


@pytest.mark.parametrize("options", [[], ["--demo", "--source", "eeg"]])
def test_the_command_needs_exactly_one_source(options, tmp_path, capsys):
    assert main(["session", "--out", str(tmp_path / "out"), *options]) == 1
    assert "Give one of" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
