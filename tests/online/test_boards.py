"""BrainFlow's synthetic board."""

import json
from contextlib import closing

import numpy as np
import pytest

from bcibroad import InputError, train_model
from bcibroad.data.recording import Marker, Recording
from bcibroad.online import sources
from bcibroad.online.boards import BoardSource

pytest.importorskip("brainflow")
pytest.importorskip("mne_lsl.lsl")


def pull_until(source, predicate):
    for _ in range(1200):
        if predicate(chunk := source.pull(0.05)):
            return chunk
    raise AssertionError("No chunk satisfied the predicate.")


def test_a_board_gives_volts_on_the_local_clock_and_reconnects(monkeypatch):
    monkeypatch.setattr(sources, "SILENCE_SECONDS", 0.3)
    with closing(BoardSource("Synthetic_Board")) as source:
        assert (source.ch_names[:4], source.sfreq) == (("Fz", "C3", "Cz", "C4"), 250)
        chunk = pull_until(source, lambda chunk: len(chunk.timestamps))
        assert 1e-6 < np.abs(chunk.samples).max() < 1e-2
        assert -0.1 < source.get_time() - chunk.timestamps[-1] < 10
        source.connection.stop_stream()
        pull_until(source, lambda chunk: chunk.is_new_connection)
        pull_until(source, lambda chunk: len(chunk.timestamps))


def test_stream_decodes_a_board(run_command, tmp_path):
    signal = np.random.default_rng(0).normal(0, 3e-5, (3, 15_000))
    markers = tuple(Marker(3 * index + 1.0, "ab"[index % 2]) for index in range(18))
    recording = Recording.from_array(
        signal, name="noise", sfreq=250, ch_names=("C3", "Cz", "C4"), markers=markers
    )
    model = train_model(recording, ["a", "b"], "csp+lda", window=(0.5, 1), runs=0)
    model.save(tmp_path / "model.bci")
    options = "--board", "synthetic", "--duration", 2, "--name", tmp_path.name
    status, out, _ = run_command("stream", tmp_path / "model.bci", *options)
    assert status == 0
    assert any(json.loads(line)["probabilities"] for line in out.splitlines())


@pytest.mark.parametrize(
    ("board", "options", "message"),
    [
        ("cytron", {}, "`board` must be one of .*cyton"),
        ("synthetic", {"params": {"port": "1"}}, "no field 'port'"),
        ("synthetic", {"params": {"timeout": "soon"}}, "must be an integer"),
        ("synthetic", {"channels": ["C3"]}, "has 16 channels"),
        ("cyton", {}, "could not be opened"),
    ],
)
def test_a_board_that_cannot_be_opened_is_refused_with_the_cause(board, options, message):
    with pytest.raises(InputError, match=message):
        BoardSource(board, **options)
