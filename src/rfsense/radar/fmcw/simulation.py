"""A room as a TI xWR1843 sees it, written as its DCA1000 would: the capture, and the configuration."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.files import atomic_write, marked_kind, write_text
from rfsense.core.types import Array, PathLike, Seed
from rfsense.core.units import LIGHT_SPEED, from_db
from rfsense.recordings.formats import mmwave_config
from rfsense.signals.noise import complex_noise

_MARK = "% Simulated by rfsense"
_CONFIGURATION = f"""{_MARK}
% Platform:xWR18xx
dfeDataOutputMode 1
channelCfg 15 7 0
adcCfg 2 1
adcbufCfg -1 0 1 1 1
profileCfg 0 77 40 6 40 0 0 60 1 128 4000 0 0 30
chirpCfg 0 0 0 0 0 0 0 1
chirpCfg 1 1 0 0 0 0 0 4
chirpCfg 2 2 0 0 0 0 0 2
frameCfg 0 2 64 0 100 1 0
lvdsStreamCfg -1 0 1 0
"""
_NOISE_COUNTS = 20.0
_MOST_FRAMES = 10_000


@dataclass(frozen=True)
class Reflector:
    """A point that starts at `position` (x across, y ahead, z up; metres) and moves at `velocity` (metres a second).

    `snr_db` is its energy in one frame, over all samples, chirps and antennas.
    """

    position: tuple[float, float, float]
    velocity: tuple[float, float, float] = (0.0, 0.0, 0.0)
    snr_db: float = 35.0


#: Two pieces of furniture, and two people who cross.
ROOM = (
    Reflector((-2.0, 4.0, 0.0), snr_db=50),
    Reflector((2.5, 7.0, 1.0), snr_db=45),
    Reflector((-1.5, 2.0, 0.3), (0.5, 1.1, 0.0), 40),
    Reflector((1.5, 8.0, 0.0), (-0.4, -1.4, 0.0), 35),
)


def simulate_capture(
    path: PathLike, reflectors: Sequence[Reflector] = ROOM, frames: int = 30, *, seed: Seed = None
) -> Path:
    """Write the raw capture of a 77 GHz radar with 3 × 4 antennas, 64 chirps a frame and a reach of 10 m.

    Args:
        path: The ``.bin`` file. The configuration is written beside it, with the extension ``.cfg``.
        reflectors: What the radar sees; by default a room with two people.
        frames: How many, at 10 a second; 30 by default.
        seed: Of the noise; fresh by default.

    Returns:
        The path of the configuration.
    """
    configuration = Path(path).with_suffix(".cfg")
    if Path(path).suffix.lower() != ".bin" or not 1 <= frames <= _MOST_FRAMES:
        raise InputError(
            f"a capture is a .bin file of 1 to {_MOST_FRAMES:,} `frames`; give such a name and number"
        )
    write_text(
        configuration, _CONFIGURATION, kind=marked_kind("an earlier simulation's configuration", _MARK)
    )
    with atomic_write(path) as temporary, temporary.open("wb") as file:
        for frame in _frames(reflectors, frames, np.random.default_rng(seed)):
            pairs = frame.reshape(-1, 2)
            words = np.hstack([pairs.imag, pairs.real])  # Q first, as the configuration says
            file.write(words.round().clip(-32768, 32767).astype("<i2").tobytes())
    return configuration


def _frames(reflectors: Sequence[Reflector], frames: int, rng: np.random.Generator) -> Iterator[Array]:
    """``(chirps, antennas, samples)``, from the length of each path when its chirp is sent."""
    setup = mmwave_config.parse(_CONFIGURATION)
    places = setup.array(setup.board(None))[0]
    turns, shape = len(setup.turns), (setup.loops, len(places), setup.samples)
    chirps = np.arange(setup.loops)[:, None] * turns + np.arange(len(places)) // (len(places) // turns)
    sent_s = chirps * (setup.idle_s + setup.ramp_s)
    sampled_s = setup.adc_start_s + np.arange(setup.samples) / setup.sample_rate
    frequency = setup.start_frequency + setup.slope * sampled_s
    for frame in range(frames):
        samples = complex_noise(rng, shape)
        for each in reflectors:
            position = each.position + np.multiply.outer(frame * setup.frame_s + sent_s, each.velocity)
            distance = np.linalg.norm(position, axis=-1)
            across = np.sum(places * position[..., ::2], axis=-1) / distance
            cycles = 2 * distance[..., None] * frequency / LIGHT_SPEED + across[..., None]
            samples += np.sqrt(from_db(each.snr_db) / samples.size) * np.exp(2j * np.pi * cycles)
        yield _NOISE_COUNTS * samples
