"""A block of snapshots at several antennas, as samples or as the bidiagonal model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import AnyArray, Array, ArrayLibrary
from rfsense.core.units import from_db
from rfsense.signals.steering_vectors import steering
from rfsense.spectrum.sensing.statistics import block_statistic
from rfsense.stats.detector import Detector
from rfsense.stats.gram import STATISTICS
from rfsense.stats.laws.base import Law
from rfsense.stats.montecarlo import models
from rfsense.stats.montecarlo.devices import to_device
from rfsense.stats.montecarlo.importance import GammaModel
from rfsense.stats.montecarlo.variates import gammas, white_noise
from rfsense.stats.registry import law
from rfsense.studies.scenes.base import MOST_NUMBERS, NOISE_ONLY, Scene
from rfsense.studies.sweep import number, whole

_OF_BIDIAGONAL: dict[str, Callable[[models.Bidiagonal], Array]] = {
    "energy": lambda matrix: matrix.trace,
    "max-eigenvalue": lambda matrix: matrix.largest,
    "scaled-max-eigenvalue": lambda matrix: matrix.largest / matrix.trace,
    "eigenvalue-ratio": lambda matrix: matrix.largest / matrix.smallest,
    "sphericity": lambda matrix: matrix.sphericity,
}


@dataclass(frozen=True)
class SensingBlock(Scene):
    """`m` snapshots at `n` antennas: noise of unit power (H0), or that and one source (H1).

    Detectors get an array `(trials, n, m)`. The SNR is per antenna.

    Attributes:
        signal: The source's samples: `gaussian`, or of `constant` modulus.
        fading: `none`, or `rayleigh` for gains that are independent between antennas and trials.
        noise_uncertainty_db: The noise power of each trial is uniform within ± this.
        gain_spread_db: The gain of each antenna in each trial is uniform within ± this.
    """

    kind: ClassVar[str] = "sensing"
    n: int = 4
    m: int = 64
    signal: str = "gaussian"
    fading: str = "none"
    noise_uncertainty_db: float = 0.0
    gain_spread_db: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", whole("n", self.n, 1, 1024))
        object.__setattr__(self, "m", whole("m", self.m, 1, MOST_NUMBERS // self.n))
        check_choice(self.signal, ("gaussian", "constant"), "signal")
        check_choice(self.fading, ("none", "rayleigh"), "fading")
        for name in ("noise_uncertainty_db", "gain_spread_db"):
            if number(name, getattr(self, name), -100, 100) < 0:
                raise InputError(f"{name} cannot be negative; give half the width of the range")

    @property
    def numbers(self) -> int:
        return self.n * self.m

    def draw(
        self, rng: np.random.Generator, trials: int, snr_db: Sequence[float], library: ArrayLibrary
    ) -> Iterator[AnyArray]:
        noise, gains = white_noise(rng, (trials, self.n, self.m)), np.ones((1, 1, 1))
        if self.noise_uncertainty_db:
            noise *= _amplitudes(rng, self.noise_uncertainty_db, (trials, 1, 1))
        if self.gain_spread_db:
            gains = _amplitudes(rng, self.gain_spread_db, (trials, self.n, 1))
            noise *= gains
        if tuple(snr_db) == (NOISE_ONLY,):
            yield to_device(noise, library)
            return
        source = white_noise(rng, (trials, 1, self.m))
        source = source / abs(source) if self.signal == "constant" else source
        faded = self.fading == "rayleigh"
        channel = white_noise(rng, (trials, self.n, 1)) if faded else steering(self.n, [0.1])
        noise, signal = to_device((noise, gains * channel * source), library)
        for level in snr_db:
            yield noise + float(from_db(level / 2)) * signal

    def law(self, name: str) -> Law:
        """The law that the detector of this name has in ideal noise."""
        check_choice(name, STATISTICS, "detector for a sensing scene")
        return law(name, n=self.n * self.m) if name == "energy" else law(name, n=self.n, m=self.m)

    def detector(self, name: str) -> Detector:
        return Detector(partial(block_statistic, method=name), self.law(name))

    def reduced(self, names: Sequence[str]) -> Scene:
        ideal = not (self.noise_uncertainty_db or self.gain_spread_db) and self.signal == "gaussian"
        if ideal and self.m >= self.n and all(name in _OF_BIDIAGONAL for name in names):
            return _BidiagonalBlock(self)
        return self


def _amplitudes(rng: np.random.Generator, spread_db: float, shape: tuple[int, ...]) -> Array:
    return np.asarray(from_db(rng.uniform(-spread_db, spread_db, shape) / 2))


@dataclass(frozen=True)
class _BidiagonalBlock(Scene):
    """The same eigenvalues from 2n − 1 numbers."""

    block: SensingBlock

    @property
    def numbers(self) -> int:
        return 2 * self.block.n

    def draw(
        self, rng: np.random.Generator, trials: int, snr_db: Sequence[float], library: ArrayLibrary
    ) -> Iterator[AnyArray]:
        n = self.block.n
        noise = gammas(rng, models.bidiagonal_shapes(n, self.block.m), trials)
        if tuple(snr_db) == (NOISE_ONLY,):
            yield models.Bidiagonal(noise)
            return
        gain = gammas(rng, [n], trials)[0] if self.block.fading == "rayleigh" else n
        for level in snr_db:
            first = noise[0] * (1 + gain * from_db(level))
            yield models.Bidiagonal(np.vstack([first, noise[1:]]))

    def detector(self, name: str) -> Detector:
        return Detector(_OF_BIDIAGONAL[name], self.block.law(name))

    def tail_model(self, name: str) -> GammaModel | None:
        n, m = self.block.n, self.block.m
        if name == "energy":
            return models.energy_model(n * m)
        if name in ("max-eigenvalue", "scaled-max-eigenvalue"):
            return models.largest_eigenvalue_model(n, m, over_trace=name == "scaled-max-eigenvalue")
        return None
