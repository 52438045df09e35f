"""Decide the sampling rate and the unit, from the header, the user's options and the data."""

import math
from typing import TYPE_CHECKING

from bcibroad.data.limits import SFREQ_RANGE
from bcibroad.utils.errors import InputError

if TYPE_CHECKING:
    from bcibroad.utils.arrays import Array

_PREFIXES = {"": 1.0, "m": 1e-3, "milli": 1e-3, "u": 1e-6, "μ": 1e-6, "micro": 1e-6}
_PREFIXES |= {"n": 1e-9, "nano": 1e-9}
_VOLTS_PER_UNIT = {
    prefix + name: scale for prefix, scale in _PREFIXES.items() for name in ("v", "volt", "volts")
}
_COMMON_SFREQS = (100, 125, 128, 160, 200, 250, 256, 300, 500, 512, 1000, 1024, 2000, 2048)
#: The largest ratio between a rate and its timestamps' rate. A real OpenBCI recording has 1.08.
_MAX_CLOCK_RATIO = 1.15
#: The range, in volts, of `measure_amplitude` on EEG.
_USUAL_AMPLITUDES = (1e-7, 3e-3)
#: Outside this range the declared unit is certainly wrong.
_POSSIBLE_AMPLITUDES = (1e-9, 0.1)


class UnknownRateError(InputError):
    """Neither the file nor the user gives the sampling rate.

    ``clock_sfreq`` is the rate that the file's timestamps suggest, if it has any.
    """

    clock_sfreq: float | None = None


def parse_unit(unit: str | None) -> float | None:
    """Return the volts per ``unit``, or None if it is not a unit of voltage."""
    return _VOLTS_PER_UNIT.get(str(unit).strip().casefold())


def check_sfreq_and_unit(sfreq: float | None, unit: str | None) -> None:
    """Raise an `InputError` for an invalid ``sfreq`` or ``unit`` option."""
    if unit is not None and parse_unit(unit) is None:
        raise InputError(f'`unit` must be V, mV, uV or nV, got "{unit}".')
    if sfreq is not None and not SFREQ_RANGE[0] <= sfreq <= SFREQ_RANGE[1]:
        raise InputError(f"`sfreq` must be the samples per second, such as 250, got {sfreq:g}.")


def resolve_sfreq(
    name: str, declared: float | None, given: float | None, clock_sfreq: float | None = None
) -> tuple[float, tuple[str, ...]]:
    """Return the sampling rate and notes on it.

    Timestamps only check a rate. They never supply one, because wireless devices send in bursts.

    Parameters
    ----------
    name : str
        The file, for messages.
    declared, given, clock_sfreq : float or None
        The rate in Hz according to the header, the user, and the file's timestamps.
    """
    if declared is not None and not SFREQ_RANGE[0] <= declared <= SFREQ_RANGE[1]:
        declared = None
    if not (sfreq := given or declared):
        hint = f" Its timestamps suggest about {clock_sfreq:.3g} Hz." if clock_sfreq else ""
        example = min(_COMMON_SFREQS, key=lambda rate: abs(math.log(rate / (clock_sfreq or 250))))
        error = UnknownRateError(
            f"{name} does not declare its sampling rate.{hint} Give the device's rate, for "
            f"example: `sfreq={example}`"
        )
        error.clock_sfreq = clock_sfreq
        raise error
    is_declared = declared is not None and math.isclose(declared, sfreq, rel_tol=1e-4)
    if clock_sfreq and max(clock_sfreq / sfreq, sfreq / clock_sfreq) > _MAX_CLOCK_RATIO:
        measured = f"its timestamps advance at {clock_sfreq:.5g} Hz"
        if not given:
            raise InputError(
                f"{name} declares {sfreq:g} Hz, but {measured}. Give the true rate as `sfreq`."
            )
        if not is_declared:
            raise InputError(
                f"`sfreq` is {sfreq:g} Hz for {name}, but {measured}. Correct `sfreq`, or, if the "
                "timestamps are wrong, save the file without them."
            )
        return float(sfreq), (f"It is read at {sfreq:g} Hz, although {measured}.",)
    if declared is None or is_declared:
        return float(declared or sfreq), ()
    return float(sfreq), (
        f"`sfreq` replaces the declared rate of {declared:g} Hz by {sfreq:g} Hz. Nothing is "
        "resampled: that is what `resample` does.",
    )


def measure_amplitude(samples: Array, axis: int | None = None) -> Array:
    """Return the median standard deviation over 64 samples, or NaN if all are flat or missing.

    Such short segments ignore offset and drift. ``samples`` has time as its last axis, and
    ``axis=0`` gives one amplitude per row.
    """
    import numpy as np  # Not at module level: `--help` imports this module.

    length = min(64, samples.shape[-1])
    starts = np.linspace(0, samples.shape[-1] - length, min(16, samples.shape[-1] // 64 + 1))
    segments = samples[..., starts.astype(int)[:, None] + np.arange(length)]
    with np.errstate(all="ignore"):
        deviations = (segments - segments[..., :1].astype(float)).std(axis=-1)
    deviations = deviations.reshape(1 if axis is None else len(samples), -1)
    # NaN sorts last, so the median of the valid values is at half their count.
    deviations = np.sort(np.where((deviations > 0) & (deviations < np.inf), deviations, np.nan))
    medians = deviations[np.arange(len(deviations)), np.isfinite(deviations).sum(axis=1) // 2]
    return medians[0] if axis is None else medians


def resolve_unit(
    samples: Array, given: str | None, declared: float | None = None
) -> tuple[float, tuple[str, ...]]:
    """Return the volts per stored unit and notes on it.

    EEG varies by 1 to 300 µV within 64 samples, and units are a factor of 1,000 apart, so the
    amplitude identifies an undeclared unit, and refutes a wrong one.

    Parameters
    ----------
    samples : ndarray of shape (..., n_times)
        EEG in the stored unit.
    given : str or None
        The user's unit. It does not replace a declared unit that the amplitude confirms.
    declared : float or None, default=None
        The volts per unit according to the header.
    """
    given_scale = parse_unit(given)
    if given_scale and declared in (None, given_scale):
        return given_scale, ()
    amplitude = float(measure_amplitude(samples))  # NaN fails every comparison.
    unit = "V" if amplitude < 4e-4 else "mV" if amplitude < 0.4 else "uV"
    inferred = _VOLTS_PER_UNIT[unit.casefold()]
    if declared is None:
        return inferred, (
            f"No unit is declared. The amplitude suggests {unit}; `unit` overrides it.",
        )
    volts = amplitude * declared
    if _USUAL_AMPLITUDES[0] <= volts <= _USUAL_AMPLITUDES[1]:
        ignored = "`unit` is ignored, because the amplitude confirms the declared unit."
        return declared, (ignored,) if given else ()
    if given_scale:
        return given_scale, (f"`unit` replaces the declared unit by {given}.",)
    if math.isnan(volts):
        return declared, ()
    finding = f"In the declared unit, the EEG's amplitude would be {volts:.2g} V"
    if _POSSIBLE_AMPLITUDES[0] <= volts <= _POSSIBLE_AMPLITUDES[1] or inferred == declared:
        return declared, (f"{finding}, which is unusual. `unit` overrides the unit.",)
    return inferred, (f"{finding}, so it is read as {unit}; `unit` overrides that.",)
