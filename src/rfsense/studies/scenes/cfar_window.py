"""One window of a sliding-window CFAR."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import AnyArray, Array, ArrayLibrary
from rfsense.core.units import from_db
from rfsense.radar.cfar_maps import cfar
from rfsense.radar.methods import CFAR_METHODS
from rfsense.signals.texture import check_texture
from rfsense.stats.detector import Detector
from rfsense.stats.laws.fluctuation import snr_shape
from rfsense.stats.montecarlo.variates import white_noise
from rfsense.studies.scenes.base import Scene
from rfsense.studies.scenes.powers import clutter_powers, target_powers
from rfsense.studies.sweep import number, whole


@dataclass(frozen=True)
class CfarWindow(Scene):
    """A test cell, of clutter alone (H0) or with a target (H1), in the middle of `k` reference cells.

    Detectors get powers, `(trials, k + 1)`. The SNR is the target's power over the test cell's mean clutter.

    Attributes:
        signal: The target's fluctuation, `swerling0` to `swerling4`.
        clutter: `gaussian`, `k` or `student`; the last two have a `shape`, and a texture for each cell.
        edge_db: The clutter's power in the reference cells before the test cell, over that elsewhere.
        interferers: How many reference cells after it hold another, Swerling 1 target of `interference_db`.
    """

    kind: ClassVar[str] = "cfar"
    k: int = 16
    signal: str = "swerling0"
    clutter: str = "gaussian"
    shape: float = 2.0
    edge_db: float = 0.0
    interferers: int = 0
    interference_db: float = 20.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", whole("k", self.k, 2, 4096))
        if self.k % 2:
            raise InputError(f"k cannot be {self.k}; give an even number, half of it for each side")
        object.__setattr__(self, "interferers", whole("interferers", self.interferers, 0, self.k // 2))
        for name in ("edge_db", "interference_db"):
            number(name, getattr(self, name), -120, 120)
        snr_shape(str(self.signal), 1)
        check_texture(self.clutter, number("shape", self.shape))

    @property
    def numbers(self) -> int:
        return self.k + 1

    def draw(
        self, rng: np.random.Generator, trials: int, snr_db: Sequence[float], library: ArrayLibrary
    ) -> Iterator[AnyArray]:
        middle = self.k // 2
        means = clutter_powers(rng, self.clutter, self.shape, (self.k + 1) * trials).reshape(-1, trials)
        means[:middle] *= from_db(self.edge_db)
        means[self.k + 1 - self.interferers :] += from_db(self.interference_db)
        clutter = np.sqrt(means[middle]) * white_noise(rng, trials)
        echoes = np.sqrt(target_powers(rng, self.signal, trials))
        powers = np.multiply(means, rng.standard_exponential(means.shape), out=means)
        for level in snr_db:
            powers[middle] = (clutter.real + from_db(level / 2) * echoes) ** 2 + clutter.imag**2
            yield powers.copy().T

    def detector(self, name: str) -> Detector:
        check_choice(name, CFAR_METHODS, "detector for a cfar scene")
        null = cfar(np.ones(self.k + 1), name, reference=self.k // 2, guard=0).law
        return Detector(partial(_over_noise, name, getattr(null, "r", 0)), null)


def _over_noise(method: str, rank: int, powers: Array) -> Array:
    """The statistic of the middle cell alone; sliding over the others too takes far longer."""
    middle = powers.shape[1] // 2
    sides = powers[:, :middle], powers[:, middle + 1 :]
    if method == "os-cfar":
        return np.asarray(powers[:, middle] / np.sort(np.hstack(sides))[:, rank - 1])
    before, after = (side.mean(axis=1) for side in sides)
    if method == "ca-cfar":
        return np.asarray(powers[:, middle] / ((before + after) / 2))
    pick = np.maximum if method == "go-cfar" else np.minimum
    return np.asarray(powers[:, middle] / pick(before, after))
