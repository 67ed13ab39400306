"""A 3-D geometric multipath channel from a UAV to a cylindrical array, in the style of WINNER+."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from rfsense.core.types import Array
from rfsense.core.units import LIGHT_SPEED, from_db
from rfsense.signals.steering_vectors import array_steering

_SCATTERED_PATHS = 12
_AZIMUTH_SPREAD_DEG, _ELEVATION_SPREAD_DEG = 40.0, 10.0
_TOP_SPEED = 15.0  # metres a second


def cylinder(rings: int = 4, per_ring: int = 8) -> Array:
    """Positions, in wavelengths, of stacked rings of elements half a wavelength apart: ``(elements, 3)``."""
    angle = np.tile(2 * np.pi * np.arange(per_ring) / per_ring, rings)
    radius = 0.25 / np.sin(np.pi / per_ring)
    height = np.repeat(np.arange(rings) / 2, per_ring)
    return np.column_stack([radius * np.sin(angle), height, radius * np.cos(angle)])


@dataclass(frozen=True)
class Channel:
    """Paths to an array. ``gains`` is ``(elements, paths)``, and the first path is the line of sight."""

    gains: Array
    delays_s: Array
    doppler_hz: float

    def receive(self, samples: Array, sample_rate: float) -> Array:
        """Pass ``(..., samples)`` through the channel, to a beam on the line of sight with unit power gain.

        Echoes wrap around the ends of a record, as if the signal repeated.
        """
        length = samples.shape[-1]
        beam = self.gains[:, 0].conj() @ self.gains
        response = np.exp(-2j * np.pi * np.outer(fft.fftfreq(length, 1 / sample_rate), self.delays_s)) @ beam
        response /= np.sqrt(np.mean(abs(response) ** 2))
        doppler = np.exp(2j * np.pi * self.doppler_hz / sample_rate * np.arange(length))
        received: Array = fft.ifft(fft.fft(samples) * response.astype(np.complex64))
        received *= doppler.astype(np.complex64)
        return received


def uav_channel(
    rng: np.random.Generator,
    center_frequency: float,
    rice_factor_db: float = 3.0,
    delay_spread_s: float = 200e-9,
    positions: Array | None = None,
) -> Channel:
    """Draw a UAV's position and motion, and the scatterers around it.

    Each path contributes its amplitude times the array's response to its azimuth and elevation. Scattered
    paths have exponential delays, shadowed powers that fall with delay, and angles spread around the direct
    one.

    Args:
        rng: The source of random numbers.
        center_frequency: The carrier in hertz, which sets the Doppler shift.
        rice_factor_db: The power of the direct path over that of the scattered ones; 3 dB by default.
        delay_spread_s: Half the mean delay of a scattered path; 200 ns by default.
        positions: The elements in wavelengths, ``(elements, 3)``; by default four rings of eight.

    Returns:
        The paths, whose `gains` are ``(elements, 13)``.

    >>> uav_channel(np.random.default_rng(0), 900e6).gains.shape
    (32, 13)
    """
    delays = np.sort(rng.exponential(2 * delay_spread_s, _SCATTERED_PATHS))
    powers = np.exp(-delays / (2 * delay_spread_s)) * from_db(rng.normal(0, 3, _SCATTERED_PATHS))
    powers = np.r_[from_db(rice_factor_db), powers / powers.sum()]
    amplitudes = np.sqrt(powers / powers.sum()) * np.exp(2j * np.pi * rng.random(len(powers)))
    azimuth = rng.uniform(-180, 180) + np.r_[0, rng.normal(0, _AZIMUTH_SPREAD_DEG, _SCATTERED_PATHS)]
    elevation = rng.uniform(5, 45) + np.r_[0, rng.laplace(0, _ELEVATION_SPREAD_DEG, _SCATTERED_PATHS)]
    response = array_steering(cylinder() if positions is None else positions, azimuth, elevation)
    radial_speed = rng.uniform(0, _TOP_SPEED) * np.cos(rng.uniform(0, 2 * np.pi))
    return Channel(response * amplitudes, np.r_[0, delays], radial_speed * center_frequency / LIGHT_SPEED)
