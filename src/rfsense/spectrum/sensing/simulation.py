"""A transmitter that comes and goes at a receiver with several antennas and realistic noise."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.records import JsonValue
from rfsense.core.types import Array, Seed
from rfsense.core.units import from_db
from rfsense.noise.blocks import MOST_ANTENNAS
from rfsense.signals.noise import complex_noise
from rfsense.signals.steering_vectors import steering

_MOST_SAMPLES = 1 << 25
_MEAN_BURST_BLOCKS = 12


@dataclass(frozen=True)
class SensingScene:
    """``(antennas, samples)`` with a transmitter in some blocks, and as much again of noise alone."""

    samples: Array
    noise: Array
    truth: dict[str, JsonValue]


def simulate_sensing(
    antennas: int = 4,
    block: int = 256,
    blocks: int = 400,
    *,
    snr_db: float = -5.0,
    occupancy: float = 0.3,
    gain_db: float = 0.0,
    ideal: bool = False,
    seed: Seed = None,
) -> SensingScene:
    """Simulate a Gaussian source from one direction, on for a share `occupancy` of the blocks.

    Args:
        antennas: 4 by default.
        block: The snapshots in a block, for which the transmitter is on or off; 256 by default.
        blocks: 400 by default.
        snr_db: At each antenna, over noise of unit power; −5 by default.
        occupancy: The share of blocks with the transmitter on; 0.3 by default.
        gain_db: The recording's gain over the noise reference's; 0 by default.
        ideal: Make the noise white and independent. By default it is coloured, partly common to the antennas,
            and seen through gains up to 3 dB apart.
        seed: Seeds the random numbers; fresh ones by default.

    Returns:
        The recording and a noise reference, each ``(antennas, block · blocks)``, and the truth.

    >>> import rfsense
    >>> scene = rfsense.spectrum.simulate_sensing(2, 64, 100, seed=0)
    >>> scene.samples.shape, len(scene.truth["occupied_blocks"])
    ((2, 6400), 30)
    """
    size = antennas * block * blocks
    if not (1 <= antennas <= MOST_ANTENNAS and min(block, blocks) >= 1 and size <= _MOST_SAMPLES):
        raise InputError(
            f"give 1 to {MOST_ANTENNAS} antennas, and 1 to {_MOST_SAMPLES:,} samples over all of them"
        )
    if not (0 <= occupancy <= 1 and abs(snr_db) <= 120 and abs(gain_db) <= 120):
        raise InputError("give an occupancy from 0 to 1, and an SNR and a gain within ±120 dB")
    rng = np.random.default_rng(seed)
    length = block * blocks
    common = np.exp(2j * np.pi * rng.random((antennas, 1)))
    gains = 1.0 if ideal else from_db(rng.uniform(-1.5, 1.5, (antennas, 1))) ** 0.5

    def receiver_noise() -> Array:
        white = complex_noise(rng, (antennas, length + 1))
        if ideal:
            return white[:, 1:]
        mixed = 0.85**0.5 * white + 0.15**0.5 * common * complex_noise(rng, length + 1)
        return np.asarray(0.9**0.5 * mixed[:, 1:] + 0.1**0.5 * mixed[:, :-1])

    on = _bursts(rng, blocks, occupancy)
    source = complex_noise(rng, length, float(from_db(snr_db))) * np.repeat(on, block)
    samples = receiver_noise() + steering(antennas, rng.uniform(-0.5, 0.5))[:, None] * source
    truth = {
        "block": block,
        "snr_db": snr_db,
        "gain_db": gain_db,
        "occupied_blocks": np.flatnonzero(on).tolist(),
    }
    return SensingScene(
        (samples * gains * from_db(gain_db) ** 0.5).astype(np.complex64),
        (receiver_noise() * gains).astype(np.complex64),
        truth,
    )


def _bursts(rng: np.random.Generator, blocks: int, occupancy: float) -> Array:
    """Which blocks are on. Smoothed noise is lowest in runs, and ranking it gives exactly the occupancy."""
    white = rng.normal(size=blocks + 2 * _MEAN_BURST_BLOCKS)
    smooth = np.convolve(white, np.hanning(2 * _MEAN_BURST_BLOCKS + 1), "valid")
    return smooth.argsort().argsort() < round(occupancy * blocks)
