import hashlib
import http.server
import io
import json
import os
import socket
import ssl
import subprocess
import threading
import zipfile
from contextlib import contextmanager
from shutil import which

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.io import savemat

from bcibroad import Preprocessing
from bcibroad.datasets.iva import IvaSource, load_iva
from bcibroad.utils.errors import InputError

ZIP, LABELS = "data_set_IVa_al_mat.zip", "true_labels_al.mat"
CNT = np.random.default_rng(0).integers(-900, 900, (12_000, 4), dtype=np.int16)
POSITIONS = 301 + 550 * np.arange(20)
TRUE_Y = np.array([1, 2] * 10)


def encode_mat(**variables):
    buffer = io.BytesIO()
    savemat(buffer, variables)
    return buffer.getvalue()


def encode_signal_file():
    y = np.where(np.arange(20) < 14, TRUE_Y, np.nan)
    names = np.array(["C3", "Cz", "C4", "I1"], dtype=object)
    return encode_mat(
        cnt=CNT,
        mrk={"pos": POSITIONS, "y": y, "className": np.array(["right", "foot"], dtype=object)},
        nfo={
            "name": "al",
            "fs": 100,
            "clab": names,
            "xpos": [-0.4, 0, 0.4, 0],
            "ypos": [0, 0, 0, -1],
        },
    )


def make_site_files():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("100Hz/data_set_IVa_al.mat", encode_signal_file())
    return {ZIP: buffer.getvalue(), LABELS: encode_mat(true_y=TRUE_Y, test_idx=[15, 15])}


@contextmanager
def serve_files(files, monkeypatch, missing_bytes=0, tls=None, variable="BCIBROAD_IVA_SITE"):
    """Serve `files` on loopback as the competition's site. Yield the requested paths."""
    requested_paths = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            if (body := files.get(self.path, files.get(self.path.rpartition("/")[2]))) is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body) + missing_bytes))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        site = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        monkeypatch.setenv(variable, site)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield requested_paths
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def closed_port(monkeypatch, tmp_path_factory):
    """Point downloads at a port of our own on which nothing listens."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("BCIBROAD_IVA_SITE", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("MNE_DATA", str(tmp_path_factory.mktemp("mne_data")))
        monkeypatch.delenv("BCIBROAD_NEMAR_SITE", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture
def local_copy(tmp_path):
    (tmp_path / "data_set_IVa_al.mat").write_bytes(encode_signal_file())
    (tmp_path / LABELS).write_bytes(make_site_files()[LABELS])
    return tmp_path


@pytest.fixture
def self_signed_context(tmp_path_factory):
    if not which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    pem = tmp_path_factory.mktemp("tls") / "server.pem"
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=127.0.0.1",
        "-days",
        "1",
    ]
    subprocess.run([*command, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    return context


def test_trials_have_the_published_scale_cue_labels_and_split(local_copy):
    train, test = load_iva("al", local_copy, band=None)
    assert (len(train), len(test)) == (14, 6)
    assert_allclose(train.X[0], CNT[350:550].T * 0.1e-6)
    assert test.y.tolist() == ["right", "foot"] * 3
    assert train.positions.shape == (4, 2)


def test_files_are_downloaded_once_into_mnes_data_directory(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MNE_DATA", str(tmp_path))
    with serve_files(make_site_files(), monkeypatch) as requested_paths:
        before = IvaSource("AL").compute_fingerprint()
        assert len(load_iva("al")[1]) == 6
        assert IvaSource("al").compute_fingerprint() == before
    assert requested_paths == [
        f"/competition/iii/results/berlin_IVa/{LABELS}",
        f"/competition/download/competition_iii/berlin/100Hz/{ZIP}",
    ]
    assert {path.name for path in tmp_path.glob("*/*")} == {ZIP, LABELS}
    printed = capsys.readouterr()
    assert (printed.out, "100%" in printed.err) == ("", True)


@pytest.mark.parametrize(
    ("body", "missing_bytes"),
    [
        (make_site_files()[ZIP][:999], 5000),
        (make_site_files()[ZIP][:999], 0),
        (b"<html>Log in</html>", 0),
    ],
    ids=["broken off", "short", "web page"],
)
def test_a_failed_download_leaves_no_file(tmp_path, monkeypatch, body, missing_bytes):
    (tmp_path / LABELS).write_bytes(make_site_files()[LABELS])
    with serve_files({ZIP: body}, monkeypatch, missing_bytes), pytest.raises(InputError, match=ZIP):
        load_iva("al", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [LABELS]


def make_nemar_files(is_compact=False, checksum=None):
    """Lay out a NEMAR deposit: an index, a manifest, and the zip among the source data."""
    body, path = make_site_files()[ZIP], f"sourcedata/berlin/100Hz/{ZIP}"
    version = {"version": "v1.0.0", "manifest_url": "/nm000143/v1.0.0/manifest.json"}
    index = {"dataset_id": "nm000143", "latest": "v1.0.0", "versions": [version]}
    entry = {
        "checksum_algorithm": "sha256",
        "checksum": checksum or hashlib.sha256(body).hexdigest(),
    }
    manifest = [{"path": "README", "url": "/README"}, entry | {"path": path, "url": "/objects/key"}]
    if is_compact:
        manifest = {"dataset_id": "nm000143", "version": "1.0.0", "files": {path: entry}}
    return {
        "/nm000143/": json.dumps(index).encode(),
        version["manifest_url"]: json.dumps(manifest).encode(),
        f"/nm000143/v1.0.0/{path}" if is_compact else "/objects/key": body,
    }


@pytest.mark.parametrize("is_compact", [False, True])
def test_nemar_supplies_the_signal_that_the_site_lacks(tmp_path, monkeypatch, is_compact):
    from nemar._endpoint import DataEndpoint
    from nemar._models import VersionManifest, parse_dataset_index

    files = make_nemar_files(is_compact)
    with (
        serve_files({LABELS: make_site_files()[LABELS]}, monkeypatch) as site_paths,
        serve_files(files, monkeypatch, variable="BCIBROAD_NEMAR_SITE") as nemar_paths,
    ):
        assert len(load_iva("al", tmp_path)[1]) == 6
    assert site_paths[-1].endswith(ZIP)
    # NEMAR's own client resolves the same documents to the same paths. Nothing is fetched.
    origin = "https://127.0.0.1"
    version = parse_dataset_index(json.loads(files["/nm000143/"])).resolve_version()
    manifest = VersionManifest.parse(
        json.loads(files[version.manifest_url]),
        manifest_url=origin + version.manifest_url,
        endpoint=DataEndpoint.from_url(origin),
    )
    assert nemar_paths[1:] == [version.manifest_url, manifest.files[-1].url.removeprefix(origin)]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (make_nemar_files(checksum="0" * 64), "SHA256 hash"),
        ({"/nm000143/": b"[]"}, "unknown format"),
        ({}, "404"),
    ],
)
def test_a_failure_of_both_servers_gives_both_causes(tmp_path, monkeypatch, files, cause):
    (tmp_path / LABELS).write_bytes(make_site_files()[LABELS])
    with (
        serve_files(files, monkeypatch, variable="BCIBROAD_NEMAR_SITE"),
        pytest.raises(InputError, match=f"no network.*\nThe NEMAR mirror failed too: .*{cause}"),
    ):
        load_iva("al", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [LABELS]


@pytest.mark.parametrize("route", ["site", "nemar"])
def test_a_copy_that_moabb_holds_is_not_downloaded_again(tmp_path, monkeypatch, route):
    from moabb.datasets.download import data_dl, nemar_store

    with serve_files(make_site_files(), monkeypatch) as requested_paths:
        if route == "site":
            site_path = f"competition/download/competition_iii/berlin/100Hz/{ZIP}"
            data_dl(f"{os.environ['BCIBROAD_IVA_SITE']}/{site_path}", "BNCI")
        else:
            path = nemar_store("BNCI2003-004", "nm000143") / "sourcedata" / "100Hz" / ZIP
            path.parent.mkdir(parents=True)
            path.write_bytes(make_site_files()[ZIP])
        requested_paths.clear()
        assert len(load_iva("al", tmp_path)[1]) == 6
    assert [path.rpartition("/")[2] for path in requested_paths] == [LABELS]


def test_an_untrusted_certificate_is_refused(tmp_path, monkeypatch, self_signed_context):
    with (
        serve_files(make_site_files(), monkeypatch, tls=self_signed_context),
        pytest.raises(InputError, match="TLS"),
    ):
        load_iva("al", tmp_path)


def test_moabbs_downloads_verify_certificates_too(monkeypatch, self_signed_context):
    from moabb.datasets.download import data_dl
    from moabb.datasets.fake import FakeDataset

    from bcibroad.datasets.moabb_source import make_dataset_sources

    monkeypatch.setattr(
        FakeDataset,
        "_get_single_subject_data",
        lambda *_: data_dl(f"{os.environ['BCIBROAD_IVA_SITE']}/{ZIP}", "test"),
    )
    with (
        serve_files(make_site_files(), monkeypatch, tls=self_signed_context),
        pytest.raises(InputError, match="SSL"),
    ):
        make_dataset_sources(FakeDataset())[0].load(Preprocessing(None, (0, 1)))


def test_without_a_network_the_message_says_which_files_to_put_where(tmp_path):
    with pytest.raises(InputError, match="no network") as raised:
        load_iva("al", tmp_path)
    assert all(part in str(raised.value) for part in (ZIP, LABELS, str(tmp_path), "demo=True"))


def test_a_server_that_fails_is_contacted_once(tmp_path, caplog):
    source = IvaSource("al", tmp_path)
    with caplog.at_level("INFO", "bcibroad"):
        source.compute_fingerprint()
        with pytest.raises(InputError, match="no network"):
            source.load(Preprocessing(None, (0, 1)))
    assert caplog.text.count("Downloading") == 1


def test_an_unknown_subject_lists_the_known_ones():
    with pytest.raises(InputError, match="aa, al, av, aw and ay"):
        IvaSource("ab")


def test_the_labels_of_another_subject_are_refused(local_copy):
    (local_copy / LABELS).write_bytes(encode_mat(true_y=3 - TRUE_Y))
    with pytest.raises(InputError, match="not of the same subject"):
        load_iva("al", local_copy)


def test_moabb_gets_the_same_samples_as_two_sessions(local_copy):
    from bcibroad.datasets.moabb_iva import BCICIII_IVa
    from bcibroad.datasets.moabb_source import make_dataset_sources

    expected = IvaSource("al", local_copy).load(Preprocessing(None, (0, 3)))
    actual = make_dataset_sources(BCICIII_IVa([2], local_copy))[0].load(Preprocessing(None, (0, 3)))
    assert_allclose(actual.X, expected.X)
    assert (actual.sessions, actual.session.tolist()) == (
        ("0train", "1test"),
        expected.is_test.tolist(),
    )


def test_moabb_can_score_only_the_competitions_split(local_copy):
    from moabb.evaluations import CrossSessionEvaluation
    from moabb.paradigms import MotorImagery
    from pyriemann.classification import MDM
    from pyriemann.estimation import Covariances
    from sklearn.pipeline import make_pipeline

    from bcibroad.datasets.moabb_iva import BCICIII_IVa, CompetitionSplit

    evaluation = CrossSessionEvaluation(
        paradigm=MotorImagery(n_classes=2),
        datasets=[BCICIII_IVa([2], local_copy)],
        cv_class=CompetitionSplit,
        hdf5_path=str(local_copy),
    )
    results = evaluation.process({"mdm": make_pipeline(Covariances(), MDM())})
    assert results[["session", "samples"]].to_numpy().tolist() == [["1test", 14]]
