import numpy as np
import pytest
from numpy.testing import assert_allclose

from bcibroad.io.loading import read_recording
from bcibroad.utils.errors import InputError
from tests.io.writers import encode_bci2000, get_cues

COUNTS = np.random.default_rng(0).normal(0, 90, (3, 1000)).round()
TARGET_CODES = np.repeat([0, 1, 0, 200, 0], 200)


@pytest.mark.parametrize("data_format", ["int16", "int32", "float32"])
@pytest.mark.parametrize("gain", ["0.1", "0.1muV", "1e-4mV"])
def test_gains_offsets_names_and_target_codes_are_read(tmp_path, data_format, gain):
    (path := tmp_path / "a.dat").write_bytes(
        encode_bci2000(COUNTS, TARGET_CODES, data_format, gain)
    )
    recording = read_recording(path)
    assert (recording.ch_names, recording.sfreq) == (("C3", "EEG Cz", "C4"), 100)
    assert_allclose(recording.signal, (COUNTS - [[0], [0], [100]]) * 1e-7, atol=1e-15)
    assert get_cues(recording) == [(2, "1"), (6, "200")]


def test_any_state_can_be_the_marker_column(tmp_path):
    (path := tmp_path / "a.dat").write_bytes(encode_bci2000(COUNTS, TARGET_CODES))
    assert get_cues(read_recording(path, marker_column="Feedback")) == [(2.5, "1"), (6.5, "1")]
    with pytest.raises(InputError, match="has only C3, EEG Cz, C4, Running"):
        read_recording(path, marker_column="StimulusCode")


def test_a_truncated_file_is_refused(tmp_path):
    (path := tmp_path / "a.dat").write_bytes(encode_bci2000(COUNTS, TARGET_CODES)[:-3])
    with pytest.raises(InputError, match="truncated"):
        read_recording(path)
