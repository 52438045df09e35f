"""BCI Competition III, data set IVa (Dornhege, Blankertz, Curio and Müller, 2004)."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bcibroad.data.defaults import DEFAULT_BAND, DEFAULT_WINDOW, Span
from bcibroad.data.gathering import epoch_recordings
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.recording import Marker, Recording
from bcibroad.data.trials import Trials
from bcibroad.datasets.iva_files import fetch_iva, read_mat
from bcibroad.datasets.sources import Source, compute_digest
from bcibroad.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.files import FilePath
from bcibroad.utils.text import format_list, wrap_read_errors

IVA_SUBJECTS = ("aa", "al", "av", "aw", "ay")
_VOLTS_PER_UNIT = 1e-7
_CUE_SECONDS = 3.5


def load_iva(
    subject: str,
    data_dir: FilePath | None = None,
    band: Span | None = DEFAULT_BAND,
    window: Span = DEFAULT_WINDOW,
) -> tuple[Trials, Trials]:
    """Load one subject of BCI Competition III data set IVa, in the competition's split.

    On first use, the files are taken from MOABB's downloads if it has them, and otherwise from
    the competition's site or its NEMAR mirror.

    Parameters
    ----------
    subject : {"aa", "al", "av", "aw", "ay"}
    data_dir : path, optional
        Where downloads are kept; by default, in MNE's data directory. It may hold your own copy:
        the zip or the ``.mat`` file inside it, beside the true labels.
    band : (float, float) or None, default=(8, 30)
        The pass band, in Hz.
    window : (float, float), default=(0.5, 2.5)
        Seconds from the cue.

    Returns
    -------
    train, test : Trials
        The classes are ``right`` and ``foot``. ``X`` has the shape (n_trials, 118, n_times).

    References
    ----------
    .. [1] G. Dornhege, B. Blankertz, G. Curio and K.-R. Müller, "Boosting bit rates in
       noninvasive EEG single-trial classifications by feature combination and multiclass
       paradigms", IEEE Trans. Biomed. Eng. 51(6), 993-1002, 2004.

    Examples
    --------
    >>> from bcibroad import load_iva
    >>> train, test = load_iva("al")  # doctest: +SKIP
    >>> len(train), len(test)  # doctest: +SKIP
    (224, 56)
    """
    trials = IvaSource(subject, data_dir).load(Preprocessing(band, window))
    n_train = np.count_nonzero(~trials.is_test)
    if trials.is_test[n_train:].all():  # as in the published files; slices take no copy
        return trials.take(slice(n_train)), trials.take(slice(n_train, None))
    return trials.take(~trials.is_test), trials.take(trials.is_test)


@dataclass
class IvaSource(Source):
    """One IVa subject: a single session, with the competition's split."""

    subject: str
    data_dir: FilePath | None = None
    options: ReadOptions = DEFAULT_READ_OPTIONS
    origin = "BCI Competition III data set IVa"

    def __post_init__(self) -> None:
        self.name = str(self.subject).strip().lower()
        if self.name not in IVA_SUBJECTS:
            raise InputError(
                f'IVa has no subject "{self.subject}". It has {format_list(IVA_SUBJECTS)}.'
            )
        if self.data_dir is not None:
            self.data_dir = Path(self.data_dir).expanduser().absolute()

    def load(self, preprocessing: Preprocessing) -> Trials:
        preprocessing = self._resolve_channels(preprocessing)
        self.download()
        # A cluster's worker may have a data directory of its own to fill.
        recording, is_test = read_iva(*fetch_iva(self.name, self.data_dir))
        classes = sorted({cue.name for cue in recording.markers})
        trials = epoch_recordings([recording], classes, preprocessing)
        return replace(trials, is_test=is_test[trials.number])

    def download(self) -> None:
        if isinstance(self._files, InputError):
            raise self._files

    def compute_fingerprint(self) -> str:
        # Fetch first, or the run that downloads and the next one would seem to have other data.
        files = () if isinstance(self._files, InputError) else self._files
        return compute_digest(self.name, self.options, files=files)

    @cached_property
    def _files(self) -> tuple[Path, Path] | InputError:
        """Cache a failure too, so that an unresponsive server times out only once."""
        try:
            return fetch_iva(self.name, self.data_dir)
        except InputError as error:
            return error


def read_iva(signal: Path, labels: Path) -> tuple[Recording, Array]:
    """Return the recording with every cue's true class, and the mask of the test cues."""
    advice = "Delete it, and it will be downloaded again."
    with wrap_read_errors(str(labels), advice):
        true_y = np.ravel(read_mat(labels, zipped=False)["true_y"]).astype(int)
    with wrap_read_errors(str(signal), advice):
        content = read_mat(signal, zipped=signal.suffix == ".zip")
        cues, info = content["mrk"], content["nfo"]
        # The label file's own list of test trials is faulty, so the split comes from here.
        is_test = np.isnan(cues["y"])
        if len(true_y) != len(is_test) or (true_y != cues["y"])[~is_test].any():
            raise InputError(
                f"{labels.name} disagrees with the training labels in {signal.name}, so they are "
                "not of the same subject. Delete them, and they will be downloaded again."
            )
        sfreq = float(info["fs"])
        classes = {code: str(name).strip() for code, name in enumerate(cues["className"], 1)}
        order = np.argsort(cues["pos"])
        markers = tuple(
            Marker((int(position) - 1) / sfreq, classes[code], _CUE_SECONDS)  # MATLAB counts from 1
            for position, code in zip(cues["pos"][order], true_y[order], strict=True)
        )
        samples, ch_names = content["cnt"].T, tuple(str(name).strip() for name in info["clab"])
        positions = np.column_stack([info.get("xpos", []), info.get("ypos", [])]).astype(float)
        if len(samples) != len(ch_names):
            raise ValueError(f"{len(samples)} channels have {len(ch_names)} names")
    recording = Recording.from_array(
        samples,
        _VOLTS_PER_UNIT,
        name=signal.name,
        sfreq=sfreq,
        ch_names=ch_names,
        markers=markers,
        positions=positions if len(positions) == len(ch_names) and positions.any() else None,
    )
    return recording, is_test[order]
