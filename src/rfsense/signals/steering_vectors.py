"""Steering vectors: the response of pulses or antennas to one Doppler or one direction.

Every function returns one column per frequency or direction, ``(channels, vectors)``, or a plain vector
when given a scalar. Entries have unit modulus and follow ``exp(+2πi·f·n)``.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def frequency_grid(count: int) -> NDArray[np.float64]:
    """Return ``count`` evenly spaced frequencies in [−0.5, 0.5), ascending, one of them zero.

    Args:
        count: How many frequencies.

    Returns:
        ``(count,)``, in cycles per pulse or element.

    >>> frequency_grid(4).tolist()
    [-0.5, -0.25, 0.0, 0.25]
    """
    return (np.arange(count) - count // 2) / count


def steering(length: int, frequency: ArrayLike) -> NDArray[np.complex128]:
    """The steering vectors of evenly spaced pulses or antennas.

    Args:
        length: How many pulses or antennas.
        frequency: Cycles per pulse or element: a number, or ``(vectors,)``.

    Returns:
        ``exp(2πi·f·n)`` as ``(length,)`` for one frequency, or ``(length, vectors)``.

    >>> np.angle(steering(3, 0.25), deg=True).round().tolist()
    [0.0, 90.0, 180.0]
    >>> steering(8, frequency_grid(16)).shape
    (8, 16)
    """
    return np.asarray(
        np.exp(2j * np.pi * np.multiply.outer(np.arange(length), np.asarray(frequency, dtype=float)))
    )


def array_steering(
    positions: ArrayLike, azimuth_deg: ArrayLike, elevation_deg: ArrayLike = 0.0, *, wavelength: float = 1.0
) -> NDArray[np.complex128]:
    """The steering vectors of an array of any shape, for plane waves.

    Args:
        positions: ``(elements,)`` or ``(elements, 1 to 3)``, in the unit of `wavelength`. The columns run
            across the aperture, up, and along the boresight.
        azimuth_deg: The angle across, from the boresight: a number, or ``(vectors,)``.
        elevation_deg: The angle up from the boresight, which broadcasts with the azimuth; 0 by default.
        wavelength: 1 by default, for positions in wavelengths.

    Returns:
        ``(elements,)`` for one direction, or ``(elements, vectors)``, of unit modulus.

    >>> line = array_steering([0.0, 0.5, 1.0], azimuth_deg=30)
    >>> bool(np.allclose(line, steering(3, 0.25)))
    True
    """
    places = np.asarray(positions, dtype=float)
    places = places.reshape(len(places), -1) / wavelength
    azimuth, elevation = np.broadcast_arrays(np.deg2rad(azimuth_deg), np.deg2rad(elevation_deg))
    direction = np.stack(
        [np.sin(azimuth) * np.cos(elevation), np.sin(elevation), np.cos(azimuth) * np.cos(elevation)]
    )
    return np.asarray(np.exp(2j * np.pi * np.tensordot(places, direction[: places.shape[1]], axes=1)))


def space_time_steering(temporal: ArrayLike, spatial: ArrayLike) -> NDArray[np.complex128]:
    """Pair each temporal steering vector with its spatial one, for a flattened ``(pulses, antennas)`` block.

    Args:
        temporal: ``(pulses,)`` or ``(pulses, vectors)``.
        spatial: ``(antennas,)`` or ``(antennas, vectors)``.

    Returns:
        Their Kronecker products, ``(pulses × antennas,)`` or ``(pulses × antennas, vectors)``.

    >>> space_time_steering(steering(16, [0.1, 0.2]), steering(4, [0.0, 0.3])).shape
    (64, 2)
    """
    pairs: NDArray[np.complex128] = np.einsum(
        "p...,a...->pa...", np.asarray(temporal, complex), np.asarray(spatial)
    )
    return pairs.reshape(-1, *pairs.shape[2:])
