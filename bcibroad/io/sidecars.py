"""The sidecar files of a recording."""

import glob
import re
from contextlib import suppress
from pathlib import Path

from bcibroad.data.markers import UNLABELED, normalize_marker_name
from bcibroad.data.recording import Marker
from bcibroad.io.channel_names import infer_role_from_name
from bcibroad.io.channel_types import ELECTRODE
from bcibroad.io.contents import Contents
from bcibroad.io.table import read_rows
from bcibroad.utils.errors import InputError

EVENTS_TABLE = "events"


def find_sidecar_files(path: Path) -> list[Path]:
    """Return the files besides ``path`` that reading it may open."""
    found: set[Path] = set()
    suffix, stem = path.suffix.lower(), glob.escape(path.stem)
    with suppress(OSError, ValueError):
        found.update(filter(None, (find_bids_table(path, kind) for kind in ("events", "channels"))))
        if path.is_dir():
            found.update(path.rglob("*"))
        elif suffix in (".vhdr", ".ahdr"):
            with path.open("rb") as file:
                names = re.findall(rb"(?im)^(?:Data|Marker)File=(.*)$", file.read(2**16))
            found.update(path.parent / name.decode(errors="replace").strip() for name in names)
        if suffix == ".fif":  # Past 2 GB, a FIF file continues in others.
            found.update(path.parent.glob(f"{stem}-[0-9]*.fif"))
            if "_split-01" in stem:
                found.update(path.parent.glob(f"{stem.replace('_split-01', '_split-*')}.fif"))
        elif suffix not in (".edf", ".bdf", ".gdf", ".xdf", ".csv", ".tsv", ".txt", ".npz", ".mat"):
            found.update(path.parent.glob(f"{stem}.*"))
    return sorted(found - {path})


def find_bids_table(path: Path, kind: str) -> Path | None:
    """Return the ``events`` or ``channels`` table beside a recording, or the one it inherits."""
    stem = re.sub(r"_split-\d+", "", path.name.removesuffix(".gz").rpartition(".")[0])
    for prefix in (stem.removesuffix("_eeg"), re.sub(r"[_-]epo$", "", stem)):
        if (sibling := path.with_name(f"{prefix}_{kind}.tsv")).is_file():
            return sibling
    if not (stem.startswith("sub-") and stem.endswith(("_eeg", "_epo"))):
        return None
    from mne_bids import get_bids_path_from_fname

    with suppress(KeyError, ValueError):  # The name has entities that BIDS does not define.
        bids_path = get_bids_path_from_fname(path.absolute(), check=False, verbose="error")
        return bids_path.find_matching_sidecar(kind, ".tsv", on_error="ignore")
    return None


def read_tsv(path: Path, encoding: str | None = None) -> list[dict[str, str]]:
    """Read the rows of a BIDS table, without the cells that are ``n/a``."""
    header, *rows = read_rows(path, encoding=encoding) or [[]]
    names = [name.casefold() for name in header]
    return [
        {name: cell for name, cell in zip(names, row, strict=True) if cell not in ("", "n/a")}
        for row in rows
    ]


def apply_bids_tables(contents: Contents, path: Path, encoding: str | None) -> None:
    """Take the channels' types and status, and a continuous signal's markers, from BIDS tables."""
    if table := find_bids_table(path, "channels"):
        rows = {row.get("name"): row for row in read_tsv(table, encoding)}
        for channel in contents.channels:
            row = rows.get(channel.name, {})
            kind = row.get("type", "").upper()
            if kind == "EEG":
                channel.type = ELECTRODE
            elif kind and not channel.role:
                channel.role = infer_role_from_name(kind) or f"of type {kind}"
            if row.get("status", "").casefold() == "bad":
                channel.role = channel.role or "marked bad"
    if contents.X is None and (table := find_bids_table(path, "events")):
        contents.events = _read_events(table, encoding)


def _read_events(path: Path, encoding: str | None) -> list[Marker]:
    rows = read_tsv(path, encoding)
    if rows and not any("onset" in row for row in rows):
        raise InputError(f"{path.name} has no onsets. BIDS requires a column named onset.")
    markers = []
    for row in rows:
        texts = row.get("trial_type") or row.get("event_type"), row.get("value")
        names = [normalize_marker_name(text) for text in texts if text]
        try:
            onset = float(row.get("onset", "nan").replace(",", "."))
            duration = float(row.get("duration", "0").replace(",", "."))
        except ValueError as error:
            raise InputError(f"In {path.name}, times must be in seconds: {error}.") from None
        # As in MNE-BIDS, "cue/1" and "cue/2" distinguish the values of one type.
        alias = "/".join(names) if len(names) > 1 else ""
        markers.append(
            Marker(onset, names[0] if names else UNLABELED, duration, EVENTS_TABLE, alias)
        )
    return markers
