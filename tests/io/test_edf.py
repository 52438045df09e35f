import edfio
import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bcibroad.io.loading import read_recording
from bcibroad.utils.errors import InputError
from tests.io.writers import count_names, get_cues


def write_edf(path, dimension, scale, *others):
    microvolts = np.random.default_rng(0).normal(0, 10, 1000)
    eeg = edfio.EdfSignal(microvolts * scale, 100, label="C3", physical_dimension=dimension)
    edfio.Edf([eeg, *others], annotations=[edfio.EdfAnnotation(1, None, "a")]).write(path)
    return microvolts


@pytest.mark.parametrize(
    ("dimension", "scale", "unit"),
    [
        ("uV", 1, "V"),
        ("mV", 1e-3, None),
        ("uv", 1, None),
        ("nV", 1e3, None),
        ("", 1, None),
        ("", 1e3, "nV"),
    ],
)
def test_edf_comes_out_in_volts_however_it_spells_its_unit(tmp_path, dimension, scale, unit):
    microvolts = write_edf(tmp_path / "a.edf", dimension, scale)
    assert_allclose(
        read_recording(tmp_path / "a.edf", unit=unit).signal[0] * 1e6, microvolts, atol=0.01
    )


@pytest.mark.parametrize(("dimension", "rate"), [("", 100), ("uV", 100), ("", 10)])
@pytest.mark.parametrize("label", ["Marker", "Trigger"])
def test_a_marker_channel_in_edf_keeps_its_codes(tmp_path, label, dimension, rate):
    codes = np.zeros(10 * rate)
    codes[[2 * rate, 5 * rate]] = 1, 2
    options = {"label": label, "physical_dimension": dimension, "physical_range": (-100, 100)}
    write_edf(tmp_path / "a.edf", "uV", 1, edfio.EdfSignal(codes, rate, **options))
    markers = read_recording(tmp_path / "a.edf").markers
    assert [marker[:2] for marker in markers] == [(1, "a"), (2, "1"), (5, "2")]


def test_a_pause_is_a_discontinuity_and_later_markers_keep_their_samples(tmp_path):
    path = tmp_path / "a.edf"
    cues = [edfio.EdfAnnotation(1, None, "a"), edfio.EdfAnnotation(8.5, None, "b")]
    edfio.Edf([edfio.EdfSignal(np.arange(1000.0), 100, label="C3")], annotations=cues).write(path)
    content = path.read_bytes().replace(b"EDF+C", b"EDF+D")
    for old, new in [
        (b"+9\x14\x14\0", b"+19\x14\x14"),
        (b"+8\x14\x14\0+8.5\x14b\x14\0", b"+18\x14\x14\0+18\x14b\x14\0"),
    ]:
        assert old in content
        content = content.replace(old, new)
    path.write_bytes(content)
    recording = read_recording(path)
    assert (recording.discontinuities, get_cues(recording)) == ((800,), [(1, "a"), (8, "b")])


def test_a_channel_at_another_rate_does_not_change_the_eegs(tmp_path):
    faster = edfio.EdfSignal(np.arange(5000.0), 500, label="EMG chin")
    write_edf(tmp_path / "a.edf", "uV", 1, faster)
    recording = read_recording(tmp_path / "a.edf")
    assert (recording.sfreq, recording.left_out_channels) == (100, {"EMG chin": "EMG"})


def test_a_recorder_that_was_not_stopped_leaves_a_usable_file(tmp_path):
    write_edf(tmp_path / "a.edf", "uV", 1)
    content = (tmp_path / "a.edf").read_bytes()
    (tmp_path / "a.edf").write_bytes(content[:236] + b"-1      " + content[244:-5])
    assert read_recording(tmp_path / "a.edf").n_samples == 900


@pytest.mark.parametrize("name", ["a.edf", "a.bdf"])
def test_any_range_of_the_signal_is_what_mne_reads(make_raw, save, name):
    path = save(make_raw(), name)
    expected, recording = mne.io.read_raw(path, verbose="error").get_data(), read_recording(path)
    for start, stop in [(0, 6000), (0, 1), (99, 101), (100, 200), (5950, 7000), (300, 300)]:
        assert_allclose(recording.read(start, stop), expected[:, start:stop], atol=1e-15)


@pytest.mark.parametrize(
    "name",
    ["files/test_utf8_annotations.edf", "files/test_bdf_stim_channel.bdf", "physionet/S088R10.edf"],
)
def test_real_files_give_the_signal_and_annotations_that_mne_reads(shared_data, name):
    raw, recording = (
        mne.io.read_raw(shared_data / name, verbose="error"),
        read_recording(shared_data / name),
    )
    assert recording.sfreq == raw.info["sfreq"]
    assert_allclose(recording.signal, raw.get_data(list(recording.ch_names)), atol=1e-15)
    expected = {(cue["onset"], cue["description"]) for cue in raw.annotations}
    assert expected <= {marker[:2] for marker in recording.markers}


def test_bdf_status_gives_the_events_that_mne_finds(shared_data):
    path = shared_data / "files" / "test_bdf_stim_channel.bdf"
    events = mne.find_events(mne.io.read_raw(path, verbose="error"), verbose="error")
    found = [[round(m.onset * 500), int(m.name)] for m in read_recording(path).markers]
    assert found == events[:, [0, 2]].tolist()


def test_slow_channels_do_not_displace_the_eeg(tmp_path):
    slow = [edfio.EdfSignal(np.arange(10.0), 1, label=name) for name in ("Light", "Body", "Move")]
    write_edf(tmp_path / "a.edf", "uV", 1, *slow)
    recording = read_recording(tmp_path / "a.edf")
    assert (recording.sfreq, recording.ch_names) == (100, ("C3",))


DAMAGES = {
    "stray bytes": (lambda content: content[:1500] + b"\r" + content[1500:], "1 bytes more"),
    "two files": (lambda content: content * 2, "concatenated"),
    "zero-filled tail": (lambda content: content[:-700] + bytes(700), "zero bytes"),
    "record times": (lambda content: content.replace(b"+5\x14\x14", b"+7\x14\x14"), "record 6"),
    "record duration": (lambda content: content[:244] + b"2" + content[245:], "`sfreq`"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_file_that_contradicts_its_header_is_refused(tmp_path, damage):
    path, (edit_content, cause) = tmp_path / "a.edf", DAMAGES[damage]
    write_edf(path, "uV", 1)
    path.write_bytes(edit_content(path.read_bytes()))
    with pytest.raises(InputError, match=cause):
        read_recording(path)


def test_sfreq_settles_a_record_duration_that_the_record_times_contradict(tmp_path):
    write_edf(path := tmp_path / "a.edf", "uV", 1)
    path.write_bytes(DAMAGES["record duration"][0](path.read_bytes()))
    recording = read_recording(path, sfreq=100)
    assert (recording.sfreq, get_cues(recording)) == (100, [(1, "a")])


@pytest.mark.parametrize(
    ("encoding", "names"), [("gbk", ["右手", "左手"]), ("cp1252", ["mãos", "mêos"])]
)
def test_annotations_in_another_encoding_stay_distinct_and_can_be_named(tmp_path, encoding, names):
    cues = [edfio.EdfAnnotation(onset, None, f"CUE{onset % 2}") for onset in range(4)]
    signal = edfio.EdfSignal(np.random.default_rng(0).normal(0, 10, 500), 100, label="C3")
    content = edfio.Edf([signal], annotations=cues).to_bytes()
    for index, name in enumerate(names):
        content = content.replace(b"CUE%d" % index, name.encode(encoding))
    (path := tmp_path / "a.edf").write_bytes(content)
    assert list(count_names(read_recording(path)).values()) == [2, 2]
    assert count_names(read_recording(path, encoding=encoding)) == dict.fromkeys(names, 2)


def test_biosemis_idle_lines_are_masked_and_its_pause_bit_is_a_discontinuity(tmp_path):
    status = np.full(1000, 0x1CFF00)
    status[200:205] |= 1
    status[700:705] |= 2
    status[500:510] |= 1 << 16
    full_range = {"physical_range": (-(2**23), 2**23 - 1), "digital_range": (-(2**23), 2**23 - 1)}
    eeg = edfio.BdfSignal(np.random.default_rng(0).normal(0, 10, 1000), 100, label="A1")
    edfio.Bdf([eeg, edfio.BdfSignal(status, 100, label="Status", **full_range)]).write(
        path := tmp_path / "a.bdf"
    )
    for source in (path, mne.io.read_raw(path, verbose="error")):
        recording = read_recording(source)
        assert (get_cues(recording), recording.discontinuities) == ([(2, "1"), (7, "2")], (500,))


def test_a_header_padded_with_zero_bytes_is_read(tmp_path):
    microvolts = write_edf(path := tmp_path / "a.edf", "uV", 1)
    content = path.read_bytes()
    path.write_bytes(content[:768].replace(b"  ", b"\0\0") + content[768:])
    assert_allclose(read_recording(path).signal[0] * 1e6, microvolts, atol=0.01)
