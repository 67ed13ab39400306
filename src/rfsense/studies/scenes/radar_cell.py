"""A radar test cell with its training cells, as samples or as the Bartlett model."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import ClassVar

import numpy as np

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.jit import kernel
from rfsense.core.types import AnyArray, Array, ArrayLibrary, Numbers
from rfsense.core.units import from_db
from rfsense.radar.detectors import SubspaceDetector
from rfsense.radar.methods import SUBSPACE_METHODS
from rfsense.radar.pipeline.measurement import Measurement
from rfsense.radar.pipeline.power_rank import ace_power
from rfsense.signals.steering_vectors import steering
from rfsense.signals.texture import check_texture
from rfsense.stats.detector import Detector
from rfsense.stats.laws.fluctuation import snr_shape
from rfsense.stats.montecarlo import models
from rfsense.stats.montecarlo.devices import to_device, to_host
from rfsense.stats.montecarlo.importance import GammaModel
from rfsense.stats.montecarlo.variates import gammas, white_noise
from rfsense.stats.registry import law
from rfsense.stats.subspace import Energies
from rfsense.stats.whitening import inverse_root, whitened_energies
from rfsense.studies.scenes.base import MOST_NUMBERS, NOISE_ONLY, Scene, Statistic
from rfsense.studies.scenes.powers import clutter_powers, target_powers
from rfsense.studies.sweep import number, whole

_POWER_RANK = "tyler-ace-power"
_DETECTORS = (*(name for name in SUBSPACE_METHODS if name != "power-pooling"), _POWER_RANK)
#: The target-free cells among which `tyler-ace-power` ranks a cell's power, and how many to draw at a time.
_RANKED_CELLS, _RANKED_BATCH = 20_000, 100


@dataclass(frozen=True)
class RadarCell(Scene):
    """A test vector of `n` channels, of clutter alone (H0) or with a target (H1), and `k` of clutter.

    Detectors get `(test, training)`, of shapes `(trials, n)` and `(trials, n, k)`. The SNR is the target's
    energy after whitening by the test cell's mean covariance and projecting out the interference.

    Attributes:
        doppler: The steering frequency in cycles per pulse, or several that span the signal subspace.
        doppler_error: How far the target is from that.
        signal: The target's fluctuation, `swerling0` to `swerling4`.
        interference: The frequencies of known interferers in the test cell, each at `interference_db`.
        clutter: `gaussian`, `k` or `student`; the last two have a `shape`, and a texture for each cell.
        correlation: The clutter's correlation between neighbouring pulses; it falls exponentially.
        cnr_db: The clutter's power over that of white receiver noise, of which by default there is none.
        test_gain_db: The test cell's power over the training cells'.
        epsilon: The setting of `constrained-glrt`.
    """

    kind: ClassVar[str] = "radar"
    n: int = 8
    k: int = 32
    doppler: Numbers = 0.25
    doppler_error: float = 0.0
    signal: str = "swerling0"
    interference: Numbers = ()
    interference_db: float = 20.0
    clutter: str = "gaussian"
    shape: float = 2.0
    correlation: float = 0.0
    cnr_db: float | None = None
    test_gain_db: float = 0.0
    epsilon: float = 0.05

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", whole("n", self.n, 1, 1024))
        object.__setattr__(self, "k", whole("k", self.k, 1, MOST_NUMBERS // self.n))
        for name in ("doppler", "interference"):
            given = getattr(self, name)
            listed = given if isinstance(given, list | tuple | np.ndarray) else [given]
            object.__setattr__(self, name, tuple(number(name, one, -1, 1) for one in listed))
        frequencies = [one % 1 for one in self.doppler + self.interference]
        if not self.doppler or not len(set(frequencies)) == len(frequencies) <= self.n:
            raise InputError(f"doppler and interference must hold 1 to n = {self.n} different frequencies")
        for name in ("doppler_error", "correlation"):
            number(name, getattr(self, name), -1, 1)
        for name in ("interference_db", "test_gain_db"):
            number(name, getattr(self, name), -120, 120)
        if self.cnr_db is not None:
            number("cnr_db", self.cnr_db, -120, 120)
        number("epsilon", self.epsilon)
        snr_shape(str(self.signal), 1)
        check_texture(self.clutter, number("shape", self.shape))

    @property
    def numbers(self) -> int:
        return self.n * (self.k + 1)

    @property
    def covariance(self) -> Array:
        """The mean covariance of the test cell."""
        noise = 0 if self.cnr_db is None else from_db(-self.cnr_db)
        return np.asarray(from_db(self.test_gain_db) * (self._speckle + noise * np.eye(self.n)))

    @property
    def _speckle(self) -> Array:
        return float(self.correlation) ** np.abs(np.subtract.outer(np.arange(self.n), np.arange(self.n)))

    @property
    def _nulls(self) -> Array | None:
        return steering(self.n, self.interference) if self.interference else None

    def draw(
        self, rng: np.random.Generator, trials: int, snr_db: Sequence[float], library: ArrayLibrary
    ) -> Iterator[AnyArray]:
        training = self._clutter(rng, trials, self.k).mT
        test = from_db(self.test_gain_db / 2) * self._clutter(rng, trials, 1)[:, 0]
        if self._nulls is not None:
            strengths = from_db(self.interference_db / 2) * white_noise(rng, (trials, len(self.interference)))
            test += strengths @ self._nulls.T
        if tuple(snr_db) == (NOISE_ONLY,):
            yield to_device((test, training), library)
            return
        echoes = np.sqrt(target_powers(rng, self.signal, trials))[:, None] * _unit_target(self)
        test, training, echoes = to_device((test, training, echoes), library)
        for level in snr_db:
            yield test + float(from_db(level / 2)) * echoes, training

    def _clutter(self, rng: np.random.Generator, trials: int, cells: int) -> Array:
        vectors = white_noise(rng, (trials * cells, self.n))
        if self.correlation or self.clutter != "gaussian":
            powers = clutter_powers(rng, self.clutter, self.shape, len(vectors))
            _colour(vectors, float(self.correlation), powers)
        if self.cnr_db is not None:
            vectors += from_db(-self.cnr_db / 2) * white_noise(rng, vectors.shape)
        return vectors.reshape(trials, cells, self.n)

    def detector(self, name: str) -> Detector | Statistic:
        """A method such as `kelly`, or a method and a covariance estimator, such as `ace/tyler`."""
        method, _, estimator = name.partition("/")
        if check_choice(method, _DETECTORS, "detector for a radar scene") == _POWER_RANK:
            return self._power_rank(estimator)
        made = SubspaceDetector(
            method,
            steering(self.n, self.doppler),
            interference=self._nulls,
            estimator=estimator or None,
            epsilon=self.epsilon,
        )
        if SUBSPACE_METHODS[method].needs == "covariance":
            if estimator:
                raise InputError(f"{method} is told the true covariance; leave out /{estimator}")
            return Detector(partial(_with_covariance, made, self.covariance), made.law(None))
        if estimator in ("", "sample") and SUBSPACE_METHODS[method].trained_law:
            return Detector(made.statistic, made.law(self.k))
        return made.statistic

    def _power_rank(self, estimator: str) -> Detector:
        if estimator or len(self.doppler) > 1:
            raise InputError(f"{_POWER_RANK} takes one doppler and no other estimator")
        null = law(_POWER_RANK, n=self.n - len(self.interference), k=self.k, cells=_RANKED_CELLS)
        return Detector(partial(_ranked, self), null)

    def reduced(self, names: Sequence[str]) -> Scene:
        homogeneous = self.clutter == "gaussian" and not (self.test_gain_db or self.doppler_error)
        invariant = all(name in SUBSPACE_METHODS and SUBSPACE_METHODS[name].trained_law for name in names)
        return _BartlettCell(self) if homogeneous and invariant else self


@kernel
def _colour(vectors: Array, correlation: float, powers: Array) -> None:
    """Turn rows of white noise, in place, into first-order autoregressions of the given powers."""
    fresh = math.sqrt(1 - correlation**2)
    for row in range(len(vectors)):
        amplitude = math.sqrt(powers[row])
        vectors[row, 0] *= amplitude
        for i in range(1, vectors.shape[1]):
            vectors[row, i] = correlation * vectors[row, i - 1] + fresh * amplitude * vectors[row, i]


@lru_cache(maxsize=8)
def _unit_target(cell: RadarCell) -> Array:
    """The target at 0 dB."""
    whitener = inverse_root(cell.covariance)
    echo = steering(cell.n, np.add(cell.doppler, cell.doppler_error)).sum(axis=1)
    white = whitener @ echo
    if cell._nulls is not None:
        nulls = whitener @ cell._nulls
        white = white - nulls @ np.linalg.lstsq(nulls, white)[0]
    return np.asarray(echo / np.linalg.norm(white))


def _with_covariance(made: SubspaceDetector, covariance: Array, test: AnyArray, _: AnyArray) -> AnyArray:
    return made.statistic(test, covariance=covariance)


def _tyler_energies(cell: RadarCell, test: AnyArray, training: AnyArray) -> Array:
    found = whitened_energies(
        test, steering(cell.n, cell.doppler), training, "tyler", interference=cell._nulls
    )
    return np.stack([to_host(found.total), to_host(found.signal)])[:, None, None, :]


@lru_cache(maxsize=8)
def _target_free(cell: RadarCell) -> Measurement:
    rng = np.random.default_rng(0)
    draws = (
        next(cell.draw(rng, _RANKED_BATCH, [NOISE_ONLY], np)) for _ in range(_RANKED_CELLS // _RANKED_BATCH)
    )
    return Measurement(*np.concatenate([_tyler_energies(cell, *data) for data in draws], axis=-1))


def _ranked(cell: RadarCell, test: AnyArray, training: AnyArray) -> Array:
    found = Measurement(*_tyler_energies(cell, test, training))
    return np.asarray(ace_power(found, _target_free(cell), cell.n - len(cell.interference))[0, 0])


@dataclass(frozen=True)
class _BartlettCell(Scene):
    """The same whitened energies from four numbers."""

    cell: RadarCell

    @property
    def numbers(self) -> int:
        return 8

    @property
    def _sizes(self) -> tuple[int, int, int, int]:
        return self.cell.n, self.cell.k, len(self.cell.doppler), len(self.cell.interference)

    def draw(
        self, rng: np.random.Generator, trials: int, snr_db: Sequence[float], library: ArrayLibrary
    ) -> Iterator[AnyArray]:
        rank, *others = models.bartlett_shapes(*self._sizes)
        if tuple(snr_db) == (NOISE_ONLY,):
            yield models.bartlett_energies(gammas(rng, [rank, *others], trials), self.cell.k)
            return
        # The target lies along one of the subspace's dimensions; the others hold noise alone.
        variables, noise = gammas(rng, [rank - 1, *others], trials), white_noise(rng, trials)
        amplitude = np.sqrt(models.bartlett_loss(variables) * target_powers(rng, self.cell.signal, trials))
        rest = variables[0] + noise.imag**2
        for level in snr_db:
            in_subspace = (from_db(level / 2) * amplitude + noise.real) ** 2 + rest
            yield models.bartlett_energies(variables, self.cell.k, in_subspace)

    def detector(self, name: str) -> Detector:
        sample_level = self.cell.detector(name)
        assert isinstance(sample_level, Detector)
        return Detector(
            partial(_of_energies, SUBSPACE_METHODS[name].statistic, self.cell.k), sample_level.law
        )

    def tail_model(self, name: str) -> GammaModel:
        return models.adaptive_model(self.detector(name).statistic, *self._sizes)


def _of_energies(statistic: Callable[[Array, Array], Array], k: int, found: Energies) -> Array:
    return statistic(found.signal / k, found.total / k)
