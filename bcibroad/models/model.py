"""A fitted decoder with everything that applying it to a new signal requires."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
from sklearn.utils.validation import check_is_fitted

from bcibroad.data.channels import match_channels
from bcibroad.data.defaults import Span
from bcibroad.data.limits import check_values
from bcibroad.data.preprocessing import Preprocessing, is_same_sfreq
from bcibroad.data.trials import Trials
from bcibroad.decoding.decoder import Decoder
from bcibroad.io.loading import RecordingInputs, load_trials
from bcibroad.models import archive, prediction
from bcibroad.models.base import BaseModel, RepairLevel
from bcibroad.models.destination import check_destination, write_output
from bcibroad.models.detector import Detector
from bcibroad.models.fingerprints import N_VALUES
from bcibroad.models.probe import make_probe, verify_probe
from bcibroad.models.schema import deserialize, serialize
from bcibroad.models.schema.migration import migrate_content
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.files import FilePath, normalize_paths
from bcibroad.utils.text import format_list, wrap_read_errors

#: Class names that mean rest, and so give no command. T0 is BCI2000's code.
REST_NAMES = ("none", "rest", "idle", "relax", "neutral", "baseline", "t0")
#: Live decoding must be able to hold this many windows in memory.
_BUFFERED_WINDOWS = 100


@dataclass(eq=False, init=False, repr=False)
class Model(BaseModel):
    """A fitted decoder with its preprocessing and its command detector.

    `train_model` makes one from recordings, `Model.of` from a decoder and its training trials,
    and `load_model` from a file. Call the constructor after a fit on arrays.

    Parameters
    ----------
    decoder : Decoder
        Fitted.
    ch_names : sequence of str
        The channels of the training trials.
    sfreq : float
        Their sampling rate, in Hz.
    band : (float, float) or None
        The pass band that they were filtered to, in Hz.
    window : (float, float)
        Their span, in seconds from the cue.
    trial_preprocessing : Preprocessing, optional
        All that was applied to the training trials, in place of the four parameters above.
    events : dict of str to str, optional
        The class of each marker. A marker that has the name of a class needs no entry.
    rest : str or sequence of str, default=()
        Classes that give no command, besides those with a name such as "rest" or "idle".
    detector : Detector, optional
        Decides when live decoding gives a command. `train_model` calibrates one.
    reference : ndarray of shape (n_channels, n_channels), optional
        The mean covariance of the calibration signal, rest included, which alignment maps onto.
        By default, that of the training trials.
    recentre : bool, default=False
        Whether `predict_files` and `LiveDecoder` align on past signal unless told otherwise.
        `train_model` sets it. `predict` and `predict_proba` never align.
    repair : {"suspect", "unusable", "flat"}, default="unusable"
        The channels that files and streams have reconstructed, besides missing and flat ones:
        those that are noisy, as in `train_model`; only those that are grossly so; or no others.
    fingerprints : ndarray of shape (n_trials, 16), optional
        Identify the calibration trials in `predict_files`. By default, their features do.
    simulated : bool, default=False
        Whether any training trial was simulated.
    validation : dict, optional
        The cross-validated score: see `train_model`.

    Attributes
    ----------
    preprocessing : Preprocessing
        That of the training trials, composed with the decoder's own ``band`` and ``window``.
        Files and streams follow it, and ``ch_names``, ``sfreq``, ``band`` and ``window`` read it.
    classes : tuple of str

    Examples
    --------
    >>> from bcibroad import Model, make_decoder, simulate_trials
    >>> trials = simulate_trials(20, n_channels=4)
    >>> model = Model.of(make_decoder("csp+lda", window=(1, 2)).fit(trials), trials)
    >>> model.band, model.window, model.classes
    ((8.0, 30.0), (1.0, 2.0), ('left', 'right'))
    """

    # The fields are the stored names in a model file.
    decoder: Decoder
    trial_preprocessing: Preprocessing
    events: dict[str, str]
    rest: tuple[str, ...]
    detector: Detector | None
    reference: Array | None
    recentre: bool
    repair: RepairLevel
    fingerprints: Array | None
    simulated: bool
    validation: dict[str, Any]

    def __init__(
        self,
        decoder: Decoder,
        ch_names: Sequence[str] | None = None,
        sfreq: float | None = None,
        band: Span | None = None,
        window: Span | None = None,
        *,
        trial_preprocessing: Preprocessing | None = None,
        events: Mapping[Any, Any] | None = None,
        rest: str | Sequence[str] = (),
        detector: Detector | None = None,
        reference: Array | None = None,
        recentre: bool = False,
        repair: RepairLevel = "unusable",
        fingerprints: Array | None = None,
        simulated: bool = False,
        validation: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(decoder, Decoder):
            raise InputError(
                f"A model cannot hold a pipeline of your own ({type(decoder).__name__}), as "
                "its file holds no code. Fit one of the decoders of make_decoder."
            )
        check_is_fitted(decoder)
        self.decoder, self.detector, self.reference = decoder, detector, reference
        given: dict[str, Any] = {
            "ch_names": ch_names, "sfreq": sfreq, "band": band, "window": window
        }  # fmt: skip
        self.trial_preprocessing = replace(
            trial_preprocessing or Preprocessing(None, None),
            **{name: value for name, value in given.items() if value is not None},
        )
        self.preprocessing = _compose_preprocessing(self.trial_preprocessing, decoder)
        shape = len(self.ch_names), self.preprocessing.n_segment_times
        check_values("A window", _BUFFERED_WINDOWS * shape[0] * shape[1])
        if reference is not None and not (
            np.shape(reference) == (shape[0], shape[0]) and np.isfinite(reference).all()
        ):
            raise InputError(f"`reference` must be a finite {shape[0]} × {shape[0]} matrix.")
        if fingerprints is not None and np.shape(fingerprints)[1:] != (N_VALUES,):
            raise InputError(f"`fingerprints` must have {N_VALUES} columns.")
        if repair not in (levels := get_args(RepairLevel.__value__)):
            raise InputError(f"`repair` must be one of {levels}, got {repair!r}.")
        self.fingerprints, self.repair = fingerprints, repair
        self.events = {str(marker): str(name) for marker, name in (events or {}).items()}
        self.rest = _find_rest_classes(self.classes, rest)
        self.recentre, self.simulated = bool(recentre), bool(simulated)
        self.validation = dict(validation or {})

    @classmethod
    def of(cls, decoder: Decoder, trials: RecordingInputs, **fields: Any) -> Model:
        """Make the model of a decoder that was fitted on `trials`, or on their X and y.

        Parameters
        ----------
        decoder : Decoder
        trials : Trials or mne.Epochs
        **fields
            Keyword parameters of `Model`, such as ``events`` and ``rest``.

        Returns
        -------
        model : Model
        """
        if not isinstance(trials, Trials):
            trials = load_trials(trials, None, None, None, channels=decoder.ch_names_)
        if not trials.preprocessing.sfreq:
            raise InputError("A model needs the sampling rate of its trials. Give Trials `sfreq`.")
        window = trials.window or (0.0, trials.X.shape[2] / trials.sfreq)
        fields = {"simulated": trials.simulated, "window": window} | fields
        return cls(decoder, trials.ch_names, trial_preprocessing=trials.preprocessing, **fields)

    predict_files = prediction.predict_files

    def save(self, path: FilePath, *, keep_previous: bool = False) -> None:
        """Write the model atomically.

        Parameters
        ----------
        path : str or Path
            An existing file is replaced only if it is a model.
        keep_previous : bool, default=False
            Whether to keep a different model at `path`, as ``NAME.previous-N.SUFFIX``.
        """
        target = check_model_path(path)
        content = {field.name: getattr(self, field.name) for field in fields(self)}
        packed = archive.pack_archive(serialize(content) | make_probe(self))
        _read_model(io.BytesIO(packed), "The new model")  # Never write a file that fails to load.
        write_output(target, packed, keep_previous=keep_previous)

    def __repr__(self) -> str:
        return (
            f"<{'Model of simulated data' if self.simulated else 'Model'}: "
            f"{format_list(self.classes)}; {len(self.ch_names)} channels at {self.sfreq:g} Hz>"
        )


def load_model(path: FilePath) -> Model:
    """Read a model file of this or any earlier format version. No code in it is run.

    Parameters
    ----------
    path : str or Path
        A file that `Model.save` or ``bcibroad train`` has written.

    Returns
    -------
    model : Model

    Raises
    ------
    InputError
        If the file is damaged, is not a model, or has a newer format version.

    Examples
    --------
    >>> import tempfile
    >>> from bcibroad import load_model, simulate_trials, train_model
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     train_model(simulate_trials(20, n_channels=4), runs=0).save(f"{directory}/me.bci")
    ...     load_model(f"{directory}/me.bci")
    <Model of simulated data: left and right; 4 channels at 128 Hz>
    """
    (path,) = normalize_paths(path)
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Name a model that `bcibroad train` has written.")
    return _read_model(path, path.name)


def check_model_path(path: FilePath) -> Path:
    """Return the resolved `path`, or raise `InputError` if a model must not be written there."""
    return check_destination(path, "a bcibroad model", archive.is_archive)


def _find_rest_classes(classes: Sequence[str], rest: str | Sequence[str]) -> tuple[str, ...]:
    """Return the `classes` that are in `rest` or in `REST_NAMES`."""
    rest = [rest] if isinstance(rest, str) else list(map(str, rest))
    if unknown := [name for name in rest if name not in classes]:
        raise InputError(
            f"`rest` names {format_list(unknown)}, but the classes are {format_list(classes)}."
        )
    return tuple(name for name in classes if name in rest or name.casefold() in REST_NAMES)


def _compose_preprocessing(applied: Preprocessing, decoder: Decoder) -> Preprocessing:
    """Check that `applied` describes the decoder's input, and append the decoder's own steps."""
    if not (applied.ch_names and applied.sfreq and applied.window):
        raise InputError("A model needs the `ch_names`, `sfreq` and `window` of its trials.")
    if not len(set(applied.ch_names)) == len(applied.ch_names) == decoder.n_features_in_:
        raise InputError(
            f"The decoder was fitted on {decoder.n_features_in_} channels. Name each once."
        )
    if fitted_names := decoder.ch_names_:
        indices = match_channels(fitted_names, applied.ch_names, "The decoder")
        if indices != sorted(indices):
            raise InputError(
                f"The decoder's channels are in another order: {format_list(fitted_names)}."
            )
    if decoder.sfreq_ and not is_same_sfreq(decoder.sfreq_, applied.output_sfreq):
        raise InputError(
            f"The decoder was fitted at {decoder.sfreq_:g} Hz, not at {applied.output_sfreq:g} Hz."
        )
    own = Preprocessing(decoder.band, decoder.window)
    if own.window and not fitted_names:  # The decoder took its arrays to start at `tmin_`.
        offset = applied.window[0] - decoder.tmin_
        own = replace(own, window=(own.window[0] + offset, own.window[1] + offset))
    # Only Trials tell a decoder that its band has been applied already.
    return applied.compose(own, refilter=not fitted_names or own.band != applied.band)


def _read_model(file: Path | io.BytesIO, name: str) -> Model:
    with (
        wrap_read_errors(name, "Get a whole copy, or train the model again."),
        np.errstate(all="ignore"),
    ):
        content = deserialize(migrate_content(archive.unpack_archive(file, name)))
        model = Model(**{field.name: content[field.name] for field in fields(Model)})
        verify_probe(model, content["probe"], content["probe_outputs"])
        return model
