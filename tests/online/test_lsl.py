"""Real LSL, on loopback."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from uuid import uuid4

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bcibroad import InputError, LiveDecoder, decode_stream, load_model
from bcibroad.online.lsl import LSLSource
from bcibroad.online.player import play_recording

lsl = pytest.importorskip("mne_lsl.lsl")
#: Only a test that fails runs this long.
TIMEOUTS = {"timeout": 60, "duration": 120}


@pytest.fixture
def name():
    return f"test-{uuid4().hex}"


def make_outlet(name, labels, unit=None, sfreq=128, n_channels=8, source_id=None):
    info = lsl.StreamInfo(
        name, "EEG", len(labels) or n_channels, sfreq, "float64", source_id or name
    )
    if labels:
        info.set_channel_names(list(labels))
    if unit:
        info.set_channel_units(unit)
    return lsl.StreamOutlet(info)


def open_inlet(name):
    inlet = lsl.StreamInlet(lsl.resolve_streams(10, name=name)[0])
    inlet.open_stream(10)
    return inlet


def send_samples(outlet, samples, start=0, origin=1000):
    outlet.push_chunk(samples.T.copy(), origin + (start + np.arange(samples.shape[1])) / 128)


def read_until(decisions, predicate):
    """Return the decisions up to the first that satisfies `predicate`."""
    seen = []
    for decision in decisions:
        seen.append(decision)
        if predicate(decision):
            return seen
    raise AssertionError(f"None of {len(seen)} decisions satisfied the predicate.")


def read_decoded(decisions, count):
    return [read_until(decisions, lambda d: d.status != "no signal")[-1] for _ in range(count)]


def open_decisions(live, name, **options):
    return closing(decode_stream(live, name, name=f"{name}-out", **TIMEOUTS, **options))


def test_a_stream_is_decoded_like_its_file_and_published(csp_model, testing, name):
    samples = testing.read(0, 1800)
    expected = LiveDecoder(csp_model).push(samples)
    outlet = make_outlet(name, testing.ch_names[::-1], "microvolts")
    with open_decisions(LiveDecoder(csp_model), name) as decisions:
        assert next(decisions).status == "no signal"
        inlets = [
            open_inlet(f"{name}-out{end}") for end in ("", "-commands", "-control", "-events")
        ]
        send_samples(outlet, samples[::-1] * 1e6)
        actual = read_decoded(decisions, len(expected))
        assert inlets[0].get_sinfo(10).get_channel_names() == ["command", "p_left", "p_right"]
        rows, texts, control, events = (np.array(inlet.pull_chunk(0.3)[0]) for inlet in inlets)
    commands, probabilities = [d.command for d in expected], [d.probabilities for d in expected]
    assert_allclose([d.probabilities for d in actual], probabilities, atol=1e-6)
    has_signal = ~np.isnan(rows[:, 1])
    assert_allclose(rows[has_signal, 1:], probabilities, atol=1e-6)
    assert_allclose(control[has_signal], [[*d.control, *d.evidence] for d in expected], atol=1e-6)
    assert [("left", "right", "none")[int(code)] for code in rows[has_signal, 0]] == commands
    assert list(texts[has_signal, 0]) == commands
    assert list(events[:, 0]) == [d.event for d in expected if d.event] != []


@pytest.mark.parametrize(("unit", "factor"), [("-3", 1e3), (None, 1e6)])
def test_a_source_gives_its_eeg_in_volts_on_the_local_clock(unit, factor, testing, name):
    outlet, samples = make_outlet(name, [*testing.ch_names, "AccX"], unit), testing.read(0, 200)
    with closing(LSLSource(name, timeout=60)) as source:
        send_samples(outlet, np.vstack([samples, samples[0]]) * factor, origin=time.time())
        chunks = [source.pull(1)]
        while sum(len(chunk.timestamps) for chunk in chunks) < 200 and len(chunks) < 100:
            chunks.append(source.pull(1))
        assert abs(chunks[-1].timestamps[-1] - source.get_time()) < 30
    assert source.ch_names == testing.ch_names
    assert_allclose(np.hstack([chunk.samples for chunk in chunks]), samples)


def test_twin_streams_are_refused(testing, name):
    _twins = [make_outlet(name, testing.ch_names) for _ in range(2)]
    with pytest.raises(InputError, match="2 LSL streams answer"):
        LSLSource(name)


def test_only_the_same_source_is_reconnected(uncalibrated_model, testing, name, caplog):
    caplog.set_level("INFO", "bcibroad")
    outlet = make_outlet(name, testing.ch_names, "V")
    live = LiveDecoder(uncalibrated_model, step=0.125, threshold=0, dwell=0)
    with open_decisions(live, name) as decisions:
        next(decisions)
        send_samples(outlet, testing.read(0, 256))
        assert read_decoded(decisions, 1)[0].command != "none"
        del outlet
        namesake = make_outlet(name, testing.ch_names, "V", source_id="another headset")
        silence = read_until(decisions, lambda _: "Ignoring another stream" in caplog.text)
        assert {(d.command, d.status) for d in silence} == {("none", "no signal")}
        assert not namesake.has_consumers
        outlet = make_outlet(name, testing.ch_names, "V")
        read_until(decisions, lambda _: "Connected to" in caplog.text)
        send_samples(outlet, testing.read(256, 512), 256)
        assert [d.status for d in read_decoded(decisions, 16)] == ["gap"] * 15 + ["ok"]


def test_a_stall_withdraws_the_command_and_its_backlog_gives_none(
    uncalibrated_model, testing, name
):
    outlet = make_outlet(name, testing.ch_names, "V")
    live = LiveDecoder(uncalibrated_model, step=0.125, threshold=0, dwell=0)
    with open_decisions(live, name) as decisions:
        next(decisions)
        send_samples(outlet, testing.read(0, 256))
        assert read_decoded(decisions, 1)[0].event
        assert (next(decisions).command, next(decisions).status) == ("none", "no signal")
        time.sleep(1)
        send_samples(outlet, testing.read(256, 272), 256)
        (late,) = read_decoded(decisions, 1)
        assert (late.command, late.event, late.status) == ("none", None, "late")


def test_a_missing_stream_times_out_and_lists_the_others(run_command, files, testing, name):
    _outlet = make_outlet(name, testing.ch_names)
    status, out, err = run_command(
        "stream", files / "model.bci", "--source", "it's", "--timeout", 1
    )
    assert (status, out) == (1, "")
    assert f'"{name}" (8 channels, 128 Hz)' in err


@pytest.mark.parametrize(
    ("labels", "message"), [(slice(3, None), "has no channels C3"), (slice(0), "with --channels")]
)
def test_missing_or_unnamed_channels_are_refused(
    labels, message, run_command, files, testing, name
):
    _outlet = make_outlet(name, testing.ch_names[labels])
    status, out, err = run_command("stream", files / "model.bci", "--source", name, "--duration", 1)
    assert (status, out) == (1, "")
    assert message in err


@pytest.mark.parametrize("unit", [(), ("--unit", "uV")])
def test_a_wrongly_declared_unit_is_refused_unless_overridden(
    unit, run_command, files, testing, name
):
    outlet, samples = make_outlet(name, testing.ch_names, "volts"), testing.read(0, 800) * 1e6
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: outlet.wait_for_consumers(30) and send_samples(outlet, samples))
        options = "--source", name, "--duration", 2, "--step", 0.5, *unit
        status, out, err = run_command("stream", files / "model.bci", *options)
    assert (status, "units differ" in err) == ((0, False) if unit else (1, True))
    assert any(json.loads(line)["probabilities"] for line in out.splitlines()) == bool(unit)


def test_the_markers_of_mne_lsls_player_are_answered(files, csp_model, name):
    from mne_lsl.player import PlayerLSL

    raw = mne.io.read_raw(files / "later_raw.fif", preload=True, verbose="error").crop(3, 4.99)
    raw.set_annotations(mne.Annotations([0.1, 1.0], 0, ["go", "pause"]))
    live, cues = LiveDecoder(csp_model, mode="cued"), {"markers": f"{name}-annotations"}
    with PlayerLSL(raw, name=name), open_decisions(live, name, events=["go"], **cues) as decisions:
        assert read_until(decisions, lambda d: d.event)[-1].status == "ok"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGHUP")
def test_stream_prints_json_lines_and_saves_when_its_terminal_closes(
    csp_model, testing, name, tmp_path
):
    import signal

    csp_model.save(tmp_path / "model.bci")
    command = [sys.executable, "-m", "bcibroad", "stream", tmp_path / "model.bci", "--source", name]
    command += ["--markers", f"{name}-markers", "--save", tmp_path / "learned.bci"]
    command += ["--name", f"{name}-out", "--timeout", "60", "--duration", "60"]
    recording, events = replace(testing, n_samples=30 * 128), []
    with ThreadPoolExecutor() as pool, subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        pool.submit(play_recording, recording, name, speed=20, wait=60)
        for line in map(json.loads, process.stdout):
            if line["event"]:
                events.append(line)
            if len(events) == 3:
                break
        process.stdout.close()
        process.send_signal(signal.SIGHUP)
    assert set(events[0]["probabilities"]) == set(events[0]["evidence"]) == {"left", "right"}
    learned = load_model(tmp_path / "learned.bci").decoder.training_.y_encoded[50:]
    labels = [marker.name for marker in testing.markers[::2]]
    assert [csp_model.classes[code] for code in learned] == labels[: len(learned)] != []


def test_replay_sends_a_file_until_its_end(run_command, files, later, name):
    with ThreadPoolExecutor() as pool:
        options = "--name", name, "--speed", 1000, "--wait", 60
        result = pool.submit(run_command, "replay", files / "later_raw.fif", *options)
        _markers, inlet = open_inlet(f"{name}-markers"), open_inlet(name)
        samples, _ = inlet.pull_chunk(30, later.n_samples)
    assert result.result()[0] == 0
    assert_allclose(samples.T * 1e-6, later.signal, atol=1e-10)
