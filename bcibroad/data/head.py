"""A simulated head: dipoles with EEG-like rhythms, and electrodes that record them."""

from functools import cache

import numpy as np
from scipy import fft

from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

# The motor area of each class, seen from above. A hand's is contralateral.
_MOTOR_AREAS = np.array([[0.48, 0.0], [-0.48, 0.0], [0.0, -0.03], [-0.75, 0.12]])
_N_BACKGROUND = 20
_FIRST_CHANNELS = (
    "C3 C4 Cz FC3 FC4 CP3 CP4 Fz Pz C5 C6 C1 C2 FCz CPz Fp1 Fp2 P3 P4 F3 F4 Oz FC1 FC2 CP1 CP2 "
    "FC5 FC6 CP5 CP6 T7 T8"
)


class SimulatedHead:
    """One simulated subject on one day.

    Parameters
    ----------
    n_channels : int, default=22
        Up to 147, named as in the 10-05 system. The first are over the motor cortex.
    seed : int, default=0
        The subject: anatomy, rhythms and the strength of imagery.
    session : int, default=0
        The day: new noise, and a slightly shifted cap.
    sfreq : float, default=128.0
        Sampling rate, in Hz.
    rng : numpy.random.Generator, optional
        The day's generator, in place of the one that `seed` and `session` give.

    Attributes
    ----------
    ch_names : tuple of str
    positions : ndarray of shape (n_channels, 2)
        As in `Trials`.
    erd_depth : float
        The subject's mean desynchronization: imagery scales a motor source by exp(-erd_depth).
    """

    def __init__(
        self,
        n_channels: int = 22,
        seed: int = 0,
        *,
        session: int = 0,
        sfreq: float = 128.0,
        rng: np.random.Generator | None = None,
    ) -> None:
        layout = _make_electrode_layout()
        if not 1 <= n_channels <= len(layout):
            raise InputError(f"`n_channels` must be from 1 to {len(layout)}, got {n_channels}.")
        self.sfreq, self.ch_names = float(sfreq), tuple(layout)[:n_channels]
        positions = np.array([layout[name] for name in self.ch_names])
        self.positions = 0.8 * positions
        self._rng = rng or np.random.default_rng([seed, 1, session])
        subject_rng = np.random.default_rng([seed, 0])
        shifted = positions + self._rng.normal(0, 0.01, 2)
        self._lead_field = _make_lead_field(shifted, subject_rng).astype(np.float32)
        self._mu_frequency = subject_rng.uniform(9.5, 12)
        self.erd_depth = subject_rng.uniform(0.56, 0.64)

    def simulate_sources(self, n_samples: int) -> Array:
        """Draw the sources at rest, (n_sources, n_samples). Row k is the motor area of class k."""
        rng, sfreq, mu = self._rng, self.sfreq, self._mu_frequency
        n_fft = fft.next_fast_len(n_samples, real=True)
        frequencies = fft.rfftfreq(n_fft, 1 / sfreq)

        def make_peak(center: float, width: float) -> Array:
            return np.exp(-0.5 * ((frequencies - center) / width) ** 2)

        def draw_noise(count: int, spectrum: Array) -> Array:
            white = rng.standard_normal((count, 2 * len(frequencies)), dtype=np.float32)
            scaled = (spectrum * np.sqrt(sfreq * n_fft) / 2).astype(np.float32)
            return fft.irfft(white.view(np.complex64) * scaled, n_fft)[:, :n_samples]

        motor_spectrum = 0.55 * make_peak(mu, 1.2) + 0.2 * make_peak(2 * mu, 3)
        background_spectrum = 0.9 / np.sqrt(1 + frequencies) + 0.4 * make_peak(mu - 1, 1.2)
        motor = draw_noise(len(_MOTOR_AREAS), motor_spectrum)
        background = draw_noise(_N_BACKGROUND, background_spectrum)
        sources = np.vstack([motor, background, np.zeros((1, n_samples), np.float32)])
        # The amplitude of each rhythm varies over seconds, whatever the task.
        times = np.arange(n_samples) / sfreq
        knots = np.arange(0, times[-1] + 3, 3)
        for source in sources[:-1]:
            source *= np.interp(times, knots, rng.lognormal(0, 0.22, len(knots)))
        blink = np.hanning(round(0.3 * sfreq))
        for start in rng.integers(0, max(n_samples - len(blink), 1), round(times[-1] / 6)):
            sources[-1, start : start + len(blink)] += rng.uniform(20, 40) * blink
        return sources

    def project(self, sources: Array) -> Array:
        """Return the signal (n_channels, n_samples) of `sources` in volts, with sensor noise."""
        return self.project_microvolts(sources).astype(float) * 1e-6

    def project_microvolts(self, sources: Array) -> Array:
        """Like `project`, in microvolts and single precision, which halves the memory."""
        signal = self._lead_field @ sources
        signal += 1.5 * self._rng.standard_normal(signal.shape, dtype=np.float32)
        return signal


@cache
def _make_electrode_layout() -> dict[str, Array]:
    """Position electrodes as seen from above, with the ring through Fpz and T7 at radius 1."""

    def compute_position(row: float, column: float) -> Array:
        angle = np.radians(18 * row)
        edge = np.array([np.sign(column) * np.cos(angle), np.sin(angle)])
        return np.array([0, row / 4]) * (1 - abs(column) / 4) + edge * abs(column) / 4

    columns = {"z": 0.0} | {str(n): (n + 1) // 2 * (-1.0) ** n for n in range(1, 9)}
    layout = {}
    for row, letters in zip(range(3, -4, -1), ["AF", "F", "FC", "C", "CP", "P", "PO"], strict=True):
        for number, column in columns.items():
            temporal = {"FC": "FT", "C": "T", "CP": "TP"} if abs(column) == 4 else {}
            layout[temporal.get(letters, letters) + number] = compute_position(row, column)
    for row, letters in ((4, "Fp"), (-4, "O")):
        layout |= {letters + n: compute_position(row, 4 * columns[n]) for n in "z12"}
    for index, letters in enumerate(["AFF", "FFC", "FCC", "CCP", "CPP", "PPO"]):
        layout |= {letters + n: compute_position(2.5 - index, columns[n]) for n in "z123456"}
        layout |= {
            f"{letters}{n}h": compute_position(2.5 - index, columns[n] - np.sign(columns[n]) / 2)
            for n in "123456"
        }
    return {name: layout[name] for name in _FIRST_CHANNELS.split()} | layout


def _project_to_sphere(points: Array) -> Array:
    polar, angle = np.radians(72) * np.hypot(*points.T), np.arctan2(points[:, 1], points[:, 0])
    return np.column_stack(
        [np.sin(polar) * np.cos(angle), np.sin(polar) * np.sin(angle), np.cos(polar)]
    )


def _make_lead_field(positions: Array, subject_rng: np.random.Generator) -> Array:
    """Return microvolts per unit of each source (motor, background, eyes) at each electrode."""
    shared = np.random.default_rng(0).uniform(-1, 1, (_N_BACKGROUND, 2))
    locations = np.vstack([_MOTOR_AREAS, shared, [[0, 1.35]]])
    radial = _project_to_sphere(locations + subject_rng.normal(0, 0.05, locations.shape))
    moments = radial + subject_rng.normal(0, 0.25, radial.shape)
    moments /= np.linalg.norm(moments, axis=1, keepdims=True)
    # A dipole in a uniform conductor. It lies deep, which blurs it as the skull would.
    rays = _project_to_sphere(positions)[:, None] - 0.6 * radial
    return np.sum(rays * moments, axis=2) / np.linalg.norm(rays, axis=2) ** 3
