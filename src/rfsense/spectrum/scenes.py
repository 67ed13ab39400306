"""What is on the air in some well-known bands, as lists of transmissions for the simulator."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Burst:
    """A simulated transmission. `snr_db` is its power over the whole band's noise power.

    Its `waveform` is noise-like, ook, fsk, chirp, tone, psk, ofdm, fm, ppm or pulses.
    """

    start_s: float
    end_s: float
    low_hz: float
    high_hz: float
    snr_db: float
    waveform: str


def _wifi(duration_s: float, rng: np.random.Generator) -> Iterator[Burst]:
    """Three stations' packets, with at least the short interframe space between them."""
    start, levels = 2e-4, rng.uniform(8, 15, 3)
    while (end := start + 4e-6 * round(math.exp(rng.uniform(math.log(10), math.log(400))))) < duration_s:
        yield Burst(start, end, -8.28e6, 8.28e6, float(rng.choice(levels)), "ofdm")
        start = end + 16e-6 + rng.exponential(1e-4)


def _transponders(duration_s: float, rng: np.random.Generator) -> Iterator[Burst]:
    start = 1e-3
    while (end := start + float(rng.choice([64e-6, 120e-6]))) < duration_s:
        offset = rng.uniform(-5e4, 5e4)
        yield Burst(start, end, offset - 1e6, offset + 1e6, rng.uniform(10, 20), "ppm")
        start = end + 2e-4 + rng.exponential(3e-3)


def _hopper(duration_s: float, rng: np.random.Generator) -> Iterator[Burst]:
    for slot in range(1, int(duration_s / 625e-6)):
        low = 1e6 * int(rng.integers(-8, 8))
        yield Burst(slot * 625e-6, slot * 625e-6 + 366e-6, low, low + 1e6, rng.uniform(3, 12), "fsk")


def _calls(duration_s: float, rng: np.random.Generator) -> Iterator[Burst]:
    for channel in range(4):
        start, low = rng.uniform(0.05, 0.45) * duration_s, 200e3 + 12.5e3 * channel
        end = start + rng.uniform(0.3, 0.5) * duration_s
        yield Burst(start, end, low, low + 8e3, rng.uniform(-12, 2), "noise-like")


def _broadcast(duration_s: float, rng: np.random.Generator) -> Iterator[Burst]:
    for centre in (-700e3, -300e3, 500e3):
        yield Burst(0, duration_s, centre - 100e3, centre + 100e3, rng.uniform(3, 15), "fm")


def _radar(duration_s: float, rng: np.random.Generator) -> Iterator[Burst]:
    yield Burst(0.2 * duration_s, 0.8 * duration_s, 1e6, 1.5e6, rng.uniform(-3, 3), "pulses")


class Band(NamedTuple):
    """The usual sample rate of a scene, which is also the least, and what draws its transmissions."""

    sample_rate: float
    draw: Callable[[float, np.random.Generator], Iterator[Burst]]


SCENES = {
    "wifi": Band(20e6, _wifi),
    "transponders": Band(2e6, _transponders),
    "hopper": Band(20e6, _hopper),
    "calls": Band(2.4e6, _calls),
    "broadcast": Band(2.4e6, _broadcast),
    "radar": Band(10e6, _radar),
}
