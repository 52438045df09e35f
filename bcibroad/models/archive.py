"""The container of a model: a ZIP archive of one JSON document and plain arrays."""

import io
import json
import math
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

FORMAT = "bcibroad-model"
VERSION = 2
DOCUMENT = "model.json"
#: Limits on the unpacked archive. A model of 256 channels and 1,000 trials takes under 300 MiB.
MAX_BYTES = 2**30
MAX_DOCUMENT_BYTES = 2**24


@dataclass(frozen=True)
class Record:
    """A stored object: its kind in the schema, its constructor arguments and its fitted state."""

    kind: str
    settings: dict[str, Any]
    state: dict[str, Any]


def pack_archive(content: dict[str, Any]) -> bytes:
    """Return an archive of JSON values, tuples, dicts, arrays and records, nested in any way."""
    array_names: dict[bytes, str] = {}  # Equal arrays share one member.

    def encode(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        match value:
            case float() if not math.isfinite(value):
                return {"$float": str(value)}
            case None | int() | float() | str():
                return value
            case Record():
                return {"$record": encode(vars(value))}
            case list():
                return [encode(item) for item in value]
            case tuple() | range():
                return {"$tuple": [encode(item) for item in value]}
            case dict() if all(isinstance(key, str) and key[:1] != "$" for key in value):
                return {key: encode(item) for key, item in value.items()}
            case dict():
                return {"$dict": [[encode(key), encode(item)] for key, item in value.items()]}
            case np.ndarray() if value.dtype == object:
                return {"$objects": encode(value.tolist())}
            case np.ndarray():
                # Keep the memory layout, which affects the rounding of matrix products.
                np.save(buffer := io.BytesIO(), value.copy(order="K"), allow_pickle=False)
                name = array_names.setdefault(buffer.getvalue(), f"arrays/{len(array_names)}.npy")
                return {"$array": name}
        raise InputError(
            f"A model file holds numbers, text and arrays, and cannot hold {value!r:.80}. "
            "Give that parameter as a plain value."
        )

    document = {"format": FORMAT, "version": VERSION, **encode(content)}
    members = {DOCUMENT: json.dumps(document, indent=1).encode()}
    members |= {name: member for member, name in array_names.items()}
    _check_sizes("The model", {name: len(member) for name, member in members.items()})
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member)  # No timestamp: reproducible bytes.
    return buffer.getvalue()


def unpack_archive(file: Path | io.BytesIO, name: str) -> dict[str, Any]:
    """Return the content and `version` of an archive. A corrupt one may raise any exception."""
    if not is_archive(file):
        raise InputError(
            f"{name} is not a bcibroad model, or only a part of one. "
            "Make one with `bcibroad train`, or get a whole copy."
        )
    with zipfile.ZipFile(file) as archive:
        _check_sizes(name, {entry.filename: entry.file_size for entry in archive.infolist()})

        @cache
        def read_array(member: str) -> Array:
            return _parse_array(_read_member(archive, member))

        def decode(value: dict[str, Any]) -> Any:
            match list(value.items()):
                case [("$float", text)]:
                    return float(text)
                case [("$tuple", items)]:
                    return tuple(items)
                case [("$dict", pairs)]:
                    return dict(pairs)
                case [("$objects", list(items))] if all(np.isscalar(item) for item in items):
                    return np.array(items, dtype=object)
                case [("$array", member)]:
                    return read_array(member)
                case [("$record", fields)]:
                    return Record(**fields)
            return value

        text = _read_member(archive, DOCUMENT)
        _check_version(json.loads(text), name)
        return json.loads(text, object_hook=decode)


def is_archive(file: Path | io.BytesIO) -> bool:
    """Return whether `file` is a ZIP archive that holds `DOCUMENT`, of any format version."""
    try:
        with zipfile.ZipFile(file) as archive:
            return DOCUMENT in archive.namelist()
    except zipfile.BadZipFile, NotImplementedError, ValueError:
        return False


def _check_version(document: Any, name: str) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{name} is not a bcibroad model. Make one with `bcibroad train`.")
    if (version := document["version"]) > VERSION:
        raise InputError(
            f"{name} has format version {version}, from a newer bcibroad; this one reads up to "
            f"version {VERSION}. Upgrade bcibroad, or train the model again."
        )
    if version not in range(1, VERSION + 1):
        raise ValueError(f"there is no format version {version}")


def _check_sizes(name: str, sizes: dict[str, int]) -> None:
    for description, size, limit in [
        (name, sum(sizes.values()), MAX_BYTES),
        (f"{name}'s {DOCUMENT}", sizes[DOCUMENT], MAX_DOCUMENT_BYTES),
    ]:
        if size > limit:
            raise InputError(
                f"{description} unpacks to {size / 2**20:,.0f} MiB, over the limit of "
                f"{limit >> 20:,} MiB. Train on fewer channels or trials."
            )


def _read_member(archive: zipfile.ZipFile, member: str) -> bytes:
    """Read at most the declared size, a bound that holds only for stored and deflated members."""
    entry = archive.getinfo(member)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member} uses an unsupported compression method")
    with archive.open(entry) as file:
        return file.read(entry.file_size + 1)  # Reading to the end verifies the CRC.


def _parse_array(member: bytes) -> Array:
    """Parse ``.npy`` bytes after checking their dtype and length against the header."""
    np.lib.format.read_magic(buffer := io.BytesIO(member))
    shape, _, dtype = np.lib.format.read_array_header_1_0(buffer)
    if dtype.kind not in "biufcSU" or not dtype.itemsize:
        raise ValueError(f"an array holds {dtype}, not numbers or text")
    if math.prod(shape) * dtype.itemsize != len(member) - buffer.tell():
        raise ValueError("an array's length differs from its header")
    return np.load(io.BytesIO(member), allow_pickle=False)
