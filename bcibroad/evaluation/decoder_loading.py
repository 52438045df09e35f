"""Resolve the `decoders` option: registry names, and users' own pipelines."""

import runpy
import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from sklearn.base import clone

from bcibroad.decoding.decoder import Decoder
from bcibroad.decoding.registry import (
    DECODERS,
    DEEP_DECODERS,
    DEFAULT_DECODERS,
    PAPER_DECODERS,
    make_decoder,
)
from bcibroad.evaluation.config import EvaluationConfig
from bcibroad.utils.errors import InputError, format_error
from bcibroad.utils.text import format_list


class DecoderEntry(NamedTuple):
    """An unfitted decoder, and its name in the registry unless the user supplied it."""

    decoder: Decoder
    registry_name: str | None = None

    @property
    def is_native(self) -> bool:
        """Whether it is one of ours, and not a baseline from another library."""
        return self.registry_name in DECODERS

    @property
    def may_be_slow(self) -> bool:
        return self.registry_name is None or self.registry_name in DEEP_DECODERS


def load_decoders(config: EvaluationConfig) -> dict[str, DecoderEntry]:
    """Return the decoders of ``config`` by display name."""
    is_paper = config.protocol == "paper"
    defaults = ["riemann+lpbls"] if config.pretrained else DEFAULT_DECODERS
    specs: Any = config.decoders or (PAPER_DECODERS if is_paper else defaults)
    entries = {}
    for name, spec in specs.items() if isinstance(specs, Mapping) else map(_parse_spec, specs):
        if name in entries and (name != spec):
            raise InputError(f"`decoders` gives the name {name!r} to two decoders.")
        entries[str(name)] = _load_entry(str(name), spec)
    if is_paper and (
        unsupported := [
            name
            for name, entry in entries.items()
            if name not in PAPER_DECODERS or entry.registry_name != name
        ]
    ):
        raise InputError(
            f"The paper has no grid for {format_list(unsupported)}. `protocol='paper'` takes "
            f"{format_list(PAPER_DECODERS)}."
        )
    if config.pretrained:
        if not (native := [entry.decoder for entry in entries.values() if entry.is_native]):
            raise InputError(f"`pretrained` applies only to {format_list(DECODERS)}.")
        for decoder in native:
            decoder.set_params(pretrained=True)
    if config.baseline not in (None, *entries):
        raise InputError(
            f"`baseline` must be one of the decoders, {format_list(entries)}, "
            f"got {config.baseline!r}."
        )
    return entries


def _parse_spec(text: object) -> tuple[str, str]:
    """Split ``[NAME=]SPEC`` into a display name and the specification."""
    if not isinstance(text, str):
        raise InputError('Pass estimators with their names: decoders={"mine": estimator}.')
    name, separator, spec = text.partition("=")
    if separator and name and not Path(text.rpartition(":")[0]).is_file():
        return name.strip(), spec
    spec = text if ":" in text else text.strip().lower()
    return spec, spec


def _load_entry(name: str, spec: Any) -> DecoderEntry:
    if isinstance(spec, str):
        if spec.endswith(".py"):
            raise InputError(f"Name the pipeline in that file, as in {spec}:OBJECT.")
        if ":" not in spec:
            return DecoderEntry(make_decoder(spec, random_state=None), spec.strip().lower())
        spec = _import_estimator(spec)
    if isinstance(spec, Decoder):
        if spec.band or spec.window:
            raise InputError(f"Pass `band` and `window` to the evaluation, not to {name}.")
        return DecoderEntry(spec)
    if not all(hasattr(spec, method) for method in ("fit", "predict", "get_params")):
        raise InputError(
            f"{name} is neither a scikit-learn classifier nor a function returning one."
        )
    return DecoderEntry(Decoder("passthrough", clone(spec)))


def _import_estimator(spec: str) -> Any:
    """Run the user's file or import their module, and return or call the named object."""
    location, _, name = spec.rpartition(":")
    is_file = location.endswith(".py")
    directory = str(Path(location).absolute().parent if is_file else Path.cwd())
    if directory not in sys.path:  # The file may import its siblings, as when it is run directly.
        sys.path.append(directory)
    try:
        namespace = runpy.run_path(location) if is_file else vars(import_module(location))
        if (value := namespace.get(name)) is None:
            raise InputError("It defines no such name.")
        return value() if callable(value) else value
    except Exception as error:
        raise InputError(
            f"Cannot import {name!r} from {location}: {format_error(error)}"
        ) from error
