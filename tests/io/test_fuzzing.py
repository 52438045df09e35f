"""Damaged files give trials or an InputError, and nothing else. FUZZ_EXAMPLES runs more."""

import os
from contextlib import nullcontext, suppress

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bcibroad.cli.inspect import inspect
from bcibroad.data.demo import write_simulation
from bcibroad.datasets.study import read_study
from bcibroad.io.loading import load_trials
from bcibroad.utils.errors import InputError
from tests.io.writers import encode_bci2000, encode_gdf, encode_xdf, format_table

EXAMPLE_COUNT = int(os.environ.get("FUZZ_EXAMPLES", 25))
TOKENS = [b"", *(bytes([byte]) for byte in b",;\t \"'\n\r\0#%-*~\xff[\\")]
TOKENS += [b"nan", b"inf", b"1e308", b"-1", b"99999999", "²٣µ".encode(), b"Marker"]
EDITS = st.lists(
    st.tuples(
        st.one_of(st.integers(0, 150), st.integers(0, 1100), st.integers(0, 10**5)),
        st.sampled_from([None, None, 0, 1, 5, 60, 10**6]),
        st.one_of(st.sampled_from(TOKENS), st.binary(max_size=4)),
    ),
    min_size=1,
    max_size=5,
)
NAMES = ["a.csv", "a.edf", "a.xdf", "a.npz", "a.gdf", "a.dat", "a.easy", "b_events.tsv"]
EVENTS = {"a.gdf": [769, 770], "a.dat": [1, 2], "a.easy": [1, 2]}


@pytest.fixture(scope="module")
def original_files(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("fuzz"), np.random.default_rng(0)
    for name in ("a.csv", "a.edf", "b.edf"):
        write_simulation(directory / name, 2, 2, sfreq=64)
    counts, codes = rng.integers(-99, 99, (8, 400)), np.repeat([0, 1, 0, 2, 0], 80)
    eeg = {"name": "e", "type": "EEG", "nominal_srate": 100}, np.arange(400) / 100, counts[:2].T
    cues = {"name": "m", "type": "Markers", "nominal_srate": 0}, [0, 1], [["left"], ["right"]]
    (directory / "a.xdf").write_bytes(encode_xdf(cues, eeg))
    gdf = encode_gdf(counts[:2], ["C3", "C4"], [(1, 769, 1), (2, 770, 1)], version=2.22)
    (directory / "a.gdf").write_bytes(gdf)
    (directory / "a.dat").write_bytes(encode_bci2000(counts[:3], codes))
    easy = format_table(*(counts * 100), codes, 2 * np.arange(400), separator="\t")
    (directory / "a.easy").write_text(easy)
    np.savez(directory / "a.npz", y=["left", "right"], fs=64, tmin=0, X=rng.random((2, 2, 200)))
    events = "onset\tduration\ttrial_type\n1\t2\tleft\n5\t2\tright\n"
    (directory / "b_events.tsv").write_text(events)
    (directory / "study.csv").write_text("subject,path,session\nA,a.edf,1\nA,a.npz,2\nB,b.edf,1\n")
    return directory, {name: (directory / name).read_bytes() for name in [*NAMES, "study.csv"]}


def write_edited_file(original_files, name, edits):
    directory, contents = original_files
    content = bytearray(contents[name])
    for index, removed, inserted in edits:
        index %= len(content) + 1
        content[index : index + (len(inserted) if removed is None else removed)] = inserted
    (directory / name).write_bytes(content)
    return directory / name.replace("_events.tsv", ".edf")


def load_edited_trials(original_files, name, edits):
    inspect(path := write_edited_file(original_files, name, edits))
    return load_trials(path, EVENTS.get(name, ["left", "right"]), window=(0, 0.2))


@pytest.mark.parametrize("name", NAMES)
def test_each_undamaged_file_gives_its_trials(original_files, name):
    assert len(load_edited_trials(original_files, name, [])) == 2


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=EXAMPLE_COUNT)
@given(edits=EDITS)
def test_a_damaged_file_gives_finite_trials_or_an_input_error(original_files, name, edits):
    with suppress(InputError):
        assert np.isfinite(load_edited_trials(original_files, name, edits).X).all()


@settings(max_examples=EXAMPLE_COUNT)
@given(edits=EDITS)
@example(edits=[])
def test_a_damaged_study_file_gives_sources_or_an_input_error(original_files, edits):
    path = write_edited_file(original_files, "study.csv", edits)
    with suppress(InputError) if edits else nullcontext():
        sources = read_study(path, ["left"])
        assert len({source.compute_fingerprint() for source in sources}) == len(sources) > 0
