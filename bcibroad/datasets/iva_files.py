"""Find IVa's files on disk, or download them from the competition's site or from NEMAR."""

import io
import logging
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urljoin

from scipy.io import loadmat

from bcibroad.data.limits import MAX_WHOLE_FILE_BYTES, check_file_size
from bcibroad.utils.errors import InputError
from bcibroad.utils.files import FilePath
from bcibroad.utils.text import wrap_read_errors

logger = logging.getLogger(__name__)

SITE = "https://www.bbci.de"
NEMAR_SITE = "https://data.nemar.org"
#: NEMAR's deposit of the original files, which MOABB's BNCI2003_004 uses too.
NEMAR_ID = "nm000143"
TIMEOUT_SECONDS = 20
_SIGNAL_PATH = "competition/download/competition_iii/berlin/100Hz/data_set_IVa_{}_mat.zip"
_LABELS_PATH = "competition/iii/results/berlin_IVa/true_labels_{}.mat"


def fetch_iva(subject: str, data_dir: FilePath | None = None) -> tuple[Path, Path]:
    """Return the subject's signal file and label file, downloading those that are missing.

    Each is taken from the first of: `data_dir`, MOABB's downloads, the competition's site, NEMAR.
    """
    directory = Path(data_dir or get_mne_data_directory() / "MNE-bciciii-iva-data")
    site = os.environ.get("BCIBROAD_IVA_SITE", SITE).rstrip("/")
    paths: list[Path] = []
    errors: dict[str, str] = {}
    for site_path in (_LABELS_PATH.format(subject), _SIGNAL_PATH.format(subject)):
        path = next(filter(Path.is_file, _iter_local_paths(subject, site_path, directory)), None)
        if path is None:
            path, url = directory / PurePosixPath(site_path).name, f"{site}/{site_path}"
            # After a failure the result is an error anyway, so no server is contacted again.
            if error := next(iter(errors.values()), None) or _download_with_fallback(url, path):
                errors[url] = error
        paths.append(path)
    if errors:
        missing = "".join(f"  {url}\n" for url in errors)
        raise InputError(
            f"IVa's subject {subject} could not be downloaded: {next(iter(errors.values()))}\n"
            f"Fetch these files another way, and put them in {directory} "
            f"(or in a directory that you name with `data_dir`):\n{missing}"
            f"The zip may be replaced by the data_set_IVa_{subject}.mat inside it. "
            "To try bcibroad on simulated data, with no network, use `demo=True`."
        )
    return paths[1], paths[0]


def get_mne_data_directory(key: str = "MNE_DATA") -> Path:
    """Return MNE's data directory. Unlike MOABB's lookup, this does not write MNE's config."""
    from mne import get_config

    return Path(get_config(key) or get_config("MNE_DATA") or "~/mne_data").expanduser()


def _iter_local_paths(subject: str, site_path: str, directory: Path) -> Iterator[Path]:
    file = PurePosixPath(site_path)
    if file.suffix == ".zip":
        for subdirectory in ("", "100Hz", f"{file.stem}/100Hz"):
            yield directory / subdirectory / f"data_set_IVa_{subject}.mat"
    yield directory / file.name
    # MOABB repeats the URL's path below its BNCI directory, and has a store of NEMAR's files.
    yield get_mne_data_directory("MNE_DATASETS_BNCI_PATH") / "MNE-bnci-data" / site_path
    store = get_mne_data_directory("MNE_DATASETS_BNCI2003-004_PATH") / "NEMAR" / NEMAR_ID
    yield from (store / "sourcedata").rglob(file.name)


def _download_with_fallback(url: str, path: Path) -> str | None:
    """Download `url`, or else NEMAR's file of that name. Return the causes if both fail."""
    # The errors of requests are OSErrors, and a wrong checksum is a ValueError.
    try:
        _download_file(url, path)
        return None
    except (OSError, ValueError) as error:
        cause = _describe_download_error(error)
    # A user who names another site has chosen which servers may be contacted.
    default = "" if "BCIBROAD_IVA_SITE" in os.environ else NEMAR_SITE
    if not (nemar_site := os.environ.get("BCIBROAD_NEMAR_SITE", default).rstrip("/")):
        return cause
    try:
        nemar_url, known_hash = _find_nemar_file(nemar_site, path.name)
        _download_file(nemar_url, path, known_hash)
        return None
    except (OSError, ValueError) as error:
        return f"{cause}\nThe NEMAR mirror failed too: {_describe_download_error(error)}"


def _find_nemar_file(site: str, name: str) -> tuple[str, str | None]:
    """Return the URL and the checksum that the manifest of the latest version lists."""
    import requests

    def fetch_json(url: str) -> Any:
        response = requests.get(url, timeout=TIMEOUT_SECONDS)
        response.raise_for_status()
        return response.json()

    try:
        index = fetch_json(f"{site}/{NEMAR_ID}/")
        versions = {version["version"]: version for version in index["versions"]}
        manifest_url = urljoin(f"{site}/", versions[index["latest"]]["manifest_url"])
        manifest = fetch_json(manifest_url)
        entries = manifest["files"] if isinstance(manifest, dict) else manifest
        if isinstance(entries, dict):  # The compact form has no URLs.
            root = f"{site}/{NEMAR_ID}/v{index['latest'].removeprefix('v')}"
            entries = [{"path": key, "url": f"{root}/{key}"} | entries[key] for key in entries]
        for entry in entries:
            if PurePosixPath(entry["path"]).name == name:
                algorithm = entry.get("checksum_algorithm")
                has_hash = algorithm in ("sha256", "md5")
                url = urljoin(manifest_url, entry.get("url") or entry["bytes_url"])
                return url, f"{algorithm}:{entry['checksum']}" if has_hash else None
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(f"its manifest has an unknown format ({error!r}).") from error
    raise InputError(f"it has no {name}.")


def _download_file(url: str, path: Path, known_hash: str | None = None) -> None:
    import pooch

    def fetch_and_check(url: str, temporary: str, _: Any) -> None:
        downloader = pooch.HTTPDownloader(
            progressbar=True, chunk_size=2**16, timeout=TIMEOUT_SECONDS, verify=True
        )
        downloader(url, temporary, None)
        # The site publishes no checksums, and may answer with a web page. pooch gives the file its
        # name only after this has passed.
        with wrap_read_errors(f"What the server sent for {path.name}"):
            read_mat(Path(temporary), zipped=path.suffix == ".zip")

    logger.info("Downloading %s", url)
    level = pooch.get_logger().level
    pooch.get_logger().setLevel(logging.WARNING)  # its advice on checksums is for programmers
    try:
        pooch.retrieve(url, known_hash, path.name, path.parent, downloader=fetch_and_check)
    finally:
        pooch.get_logger().setLevel(level)


def _describe_download_error(error: Exception) -> str:
    from requests import exceptions

    if isinstance(error, exceptions.SSLError):
        return "the server's TLS certificate could not be verified."
    if isinstance(error, exceptions.ConnectionError | exceptions.Timeout):
        return "there is no network connection to the server."
    if isinstance(error, exceptions.ChunkedEncodingError):
        return "the connection broke off before the end of the file."
    return str(error)


def read_mat(path: Path, zipped: bool) -> dict[str, Any]:
    """Read a MATLAB file, or the one signal file in a zip archive."""
    if not zipped:
        return loadmat(path, simplify_cells=True, appendmat=False)
    with zipfile.ZipFile(path) as archive:
        (member,) = (m for m in archive.infolist() if Path(m.filename).match("data_set_IVa_*.mat"))
        check_file_size(member.filename, member.file_size, MAX_WHOLE_FILE_BYTES)
        return loadmat(io.BytesIO(archive.read(member)), simplify_cells=True)
