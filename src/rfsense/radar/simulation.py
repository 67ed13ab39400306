"""Simulated radar scenes. Every power is in decibels over the receiver noise, whose power is 1 a sample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rfsense.core.checks import check_choice, check_positive, choose
from rfsense.core.errors import InputError
from rfsense.core.records import JsonValue, plain
from rfsense.core.types import Array, Seed
from rfsense.core.units import from_db
from rfsense.radar.paper.scenes import CHANNELS, PAPER_SCENES, SNR_DB
from rfsense.radar.pipeline.cube import SERIES_CPI
from rfsense.signals.noise import complex_noise
from rfsense.signals.steering_vectors import steering
from rfsense.signals.texture import check_texture, texture
from rfsense.stats.laws.fluctuation import snr_shape

MOST_SAMPLES = 1 << 28
MOST_TARGETS = 100_000
_CHUNK_SAMPLES = 1 << 20
_LOUDEST_DB = 200


def _check_level(level_db: float, what: str) -> None:
    if not abs(level_db) <= _LOUDEST_DB:
        raise InputError(f"{what} is {level_db:g} dB; give a number within ±{_LOUDEST_DB}")


def _check_frequencies(what: str, *frequencies: float) -> None:
    if not all(abs(frequency) <= 0.5 for frequency in frequencies):
        raise InputError(f"{what}'s frequencies are cycles per pulse or element; give -0.5 to 0.5")


@dataclass(frozen=True, kw_only=True)
class Clutter:
    """Speckle with a Gaussian Doppler spectrum, times a texture that is drawn for each range cell and block.

    Attributes:
        kind: ``gaussian``, ``k`` or ``student``.
        shape: The texture's shape; smaller is spikier.
        cnr_db: Mean power per sample.
        doppler: The centre of the spectrum, in cycles per pulse.
        spread: Its standard deviation.
        ridge: How far the centre moves per unit of spatial frequency: 1 for a sideways-looking aircraft.
        edge: The range cell, or for a single cell the block, from which the power is `edge_db` higher.
    """

    kind: str = "k"
    shape: float = 2.0
    cnr_db: float = 20.0
    doppler: float = 0.0
    spread: float = 0.05
    ridge: float = 0.0
    edge: int | None = None
    edge_db: float = 20.0

    def __post_init__(self) -> None:
        check_texture(self.kind, self.shape)
        check_positive(self.spread, "`spread`")
        _check_frequencies("the clutter", self.doppler)
        _check_level(self.cnr_db, "`cnr_db`")
        _check_level(self.edge_db, "`edge_db`")
        if not math.isfinite(self.ridge):
            raise InputError(f"`ridge` is {self.ridge}; give a number such as 1")


@dataclass(frozen=True, kw_only=True)
class Target:
    """A point target. `snr_db` is its mean energy in one block, over all pulses and antennas.

    It is in one `block`, or by default in all. Its power is steady (`swerling` 0), or drawn for each block
    (1 and 3) or each pulse (2 and 4); its phase is coherent within a block.
    """

    range: int = 0
    doppler: float = 0.25
    spatial_frequency: float = 0.0
    snr_db: float = 25.0
    swerling: int = 0
    block: int | None = None

    def __post_init__(self) -> None:
        check_choice(str(self.swerling), "01234", "Swerling case")
        _check_frequencies("a target", self.doppler, self.spatial_frequency)
        _check_level(self.snr_db, "a target's SNR")


@dataclass(frozen=True)
class RandomTargets:
    """`count` targets, each in one block, at random ranges and angles and at Dopplers clear of the clutter."""

    count: int
    snr_db: float = 25.0
    swerling: int = 0

    def place(
        self, rng: np.random.Generator, shape: tuple[int, ...], clutter: Clutter | None
    ) -> list[Target]:
        """Draw them for a scene of ``(ranges, blocks, pulses, antennas)``."""
        ranges, blocks, _, antennas = shape
        most = min(ranges * blocks, MOST_TARGETS)
        if not 0 <= self.count <= most:
            raise InputError(f"this scene takes 0 to {most:,} random targets, not {self.count:,}")
        angles = rng.uniform(-0.5, 0.5, self.count) if antennas > 1 else np.zeros(self.count)
        centres = 0 if clutter is None else clutter.doppler + clutter.ridge * angles
        clear = 0 if clutter is None else min(5 * clutter.spread, 0.4)
        dopplers = (centres + rng.uniform(clear, 1 - clear, self.count) + 0.5) % 1 - 0.5
        cells = rng.choice(ranges * blocks, self.count, replace=False).tolist()
        common: dict[str, Any] = {"snr_db": self.snr_db, "swerling": self.swerling}
        return [
            Target(
                range=cell % ranges, block=cell // ranges, doppler=doppler, spatial_frequency=angle, **common
            )
            for cell, doppler, angle in zip(cells, dopplers.tolist(), angles.tolist(), strict=True)
        ]


@dataclass(frozen=True)
class Jammer:
    """White noise from one direction, in every cell, of `jnr_db` per sample."""

    spatial_frequency: float = 0.0
    jnr_db: float = 30.0

    def __post_init__(self) -> None:
        _check_frequencies("a jammer", self.spatial_frequency)
        _check_level(self.jnr_db, "a jammer's power")


@dataclass(frozen=True)
class Scene:
    """`samples`, the `axes` and `cpi` to detect with, and what was put in."""

    samples: Array
    axes: str
    cpi: int
    truth: dict[str, JsonValue]


def simulate(
    ranges: int = 512,
    pulses: int = 16,
    antennas: int = 1,
    *,
    cpi: int | None = None,
    clutter: Clutter | None = Clutter(),
    targets: Sequence[Target | RandomTargets] = (),
    jammers: Sequence[Jammer] = (),
    seed: Seed = None,
) -> Scene:
    """Draw ``(ranges, pulses, antennas)`` of noise, clutter, jammers and targets, without axes of length 1.

    Args:
        ranges: Range cells; 512 by default. One makes a pulse series.
        pulses: Pulses in all; 16 by default.
        antennas: Antennas of a uniform line; 1 by default.
        cpi: Pulses in a block; by default all, or 8 for a series.
        clutter: K-distributed, 20 dB over the noise, by default; None for noise alone.
        targets: None by default.
        jammers: None by default.
        seed: Of the random numbers; fresh ones by default.

    Returns:
        The samples, in noise of unit power, with their axes and truth.

    >>> scene = simulate(256, 16, 4, jammers=[Jammer(0.2)], seed=0)
    >>> scene.samples.shape, scene.axes
    ((256, 16, 4), 'range,pulse,antenna')
    """
    if cpi is None:
        cpi = SERIES_CPI if ranges == 1 else pulses
    if min(ranges, pulses, antennas, cpi) < 1 or pulses % cpi or ranges * pulses * antennas > MOST_SAMPLES:
        raise InputError(
            f"cannot simulate {ranges} ranges × {pulses} pulses × {antennas} antennas in blocks of {cpi}; give "
            f"positive sizes, whole blocks, and at most {MOST_SAMPLES:,} samples"
        )
    rng = np.random.default_rng(seed)
    cube = complex_noise(rng, (ranges, pulses // cpi, cpi, antennas), dtype=np.complex64)
    step = max(1, _CHUNK_SAMPLES // (pulses * antennas))
    for start in range(0, ranges, step):
        rows = cube[start : start + step]
        if clutter is not None:
            rows += _clutter(rng, clutter, rows.shape, None if ranges == 1 else start)
        for jammer in jammers:
            direction = steering(antennas, jammer.spatial_frequency)
            rows += complex_noise(rng, (*rows.shape[:3], 1), from_db(jammer.jnr_db)) * direction
    placed: list[Target] = []
    for each in targets:
        placed += [each] if isinstance(each, Target) else each.place(rng, cube.shape, clutter)
    for target in placed:
        _add_target(rng, cube, target)
    sizes = {"range": ranges, "pulse": pulses, "antenna": antennas}
    sizes = {name: size for name, size in sizes.items() if size > 1 or name == "pulse"}
    axes = ",".join(sizes)
    truth = {"axes": axes, "cpi": cpi, "clutter": clutter, "targets": placed, "jammers": jammers}
    return Scene(cube.reshape(*sizes.values()), axes, cpi, plain(truth))


def _clutter(
    rng: np.random.Generator, clutter: Clutter, shape: tuple[int, ...], first_range: int | None
) -> Array:
    """Shape white noise in the Doppler-angle plane. The padding keeps the ends from joining up."""
    ranges, blocks, cpi, antennas = shape
    size = blocks * cpi + min(math.ceil(1 / clutter.spread), 4096), 2 * antennas - 1
    centre = clutter.doppler + clutter.ridge * np.fft.fftfreq(size[1])
    offset = (np.fft.fftfreq(size[0])[:, None] - centre + 0.5) % 1 - 0.5
    exponent = (offset / clutter.spread) ** 2
    gain = np.exp((exponent.min() - exponent) / 4)
    gain *= np.sqrt(from_db(clutter.cnr_db) / np.mean(gain**2))
    spectrum = complex_noise(rng, (ranges, *size), dtype=np.complex64) * gain.astype(np.float32)
    speckle = np.fft.ifft2(spectrum, norm="ortho")[:, : blocks * cpi, :antennas].reshape(shape)
    power = texture(rng, clutter.kind, clutter.shape, (ranges, blocks))
    if clutter.edge is not None:
        place = np.arange(blocks) if first_range is None else first_range + np.arange(ranges)[:, None]
        power = power * np.where(place >= clutter.edge, from_db(clutter.edge_db), 1)
    return np.asarray(speckle * np.sqrt(power, dtype=np.float32)[..., None, None])


def _add_target(rng: np.random.Generator, cube: Array, target: Target) -> None:
    ranges, blocks, cpi, antennas = cube.shape
    if not (0 <= target.range < ranges and 0 <= (target.block or 0) < blocks):
        raise InputError(
            f"a target lies outside the scene; give a range below {ranges} and a block below {blocks}"
        )
    cell = cube[target.range] if target.block is None else cube[target.range, target.block, None]
    shape = snr_shape(f"swerling{target.swerling}", 1)
    draws = len(cell), cpi if target.swerling in (2, 4) else 1
    power = np.ones(draws) if math.isinf(shape) else rng.gamma(shape, 1 / shape, draws)
    amplitude = np.sqrt(power * from_db(target.snr_db) / (cpi * antennas))
    echo = amplitude * np.exp(2j * np.pi * rng.random((len(cell), 1))) * steering(cpi, target.doppler)
    cell += echo[..., None] * steering(antennas, target.spatial_frequency)


def simulate_paper_scene(name: str, trials: int = 200, *, snr_db: float = SNR_DB, seed: Seed = None) -> Scene:
    """One of Rekavandi's four scenes as range × pulse data, a block of five pulses for each trial.

    The middle range cell is the paper's test cell, with an interferer at zero Doppler and, in the odd blocks,
    its target. The paper's training vectors lie on both sides.

    Args:
        name: One of `PAPER_SCENES`.
        trials: Blocks; 200 by default.
        snr_db: The target's energy after whitening; the paper's by default.
        seed: Of the random numbers; fresh ones by default.

    Returns:
        ``(training vectors + 1, 5 × trials)`` samples, with their axes and truth.

    >>> scene = simulate_paper_scene("partially-homogeneous", trials=10, seed=0)
    >>> scene.samples.shape, scene.truth["test_cell"]
    ((41, 50), 20)
    """
    paper = choose(name, PAPER_SCENES, "scene")
    _check_level(snr_db, "the SNR")
    half = sum(paper.groups) // 2
    most = MOST_SAMPLES // (16 * half * CHANNELS)
    if not 1 <= trials <= most:
        raise InputError(f"this scene takes 1 to {most:,} trials, not {trials:,}")
    test, training = paper.draw(trials, seed)
    test[1::2] += paper.target(snr_db)
    cells = training.transpose(2, 0, 1)
    samples = np.concatenate([cells[:half], test[None], cells[half:]]).astype(np.complex64)
    truth = {
        "axes": "range,pulse",
        "cpi": CHANNELS,
        "scene": name,
        "test_cell": half,
        "target_blocks": list(range(1, trials, 2)),
        "target_dopplers": [-0.10, -0.15],
        "interferer_doppler": 0.0,
        "snr_db": snr_db,
    }
    return Scene(samples.reshape(len(samples), -1), "range,pulse", CHANNELS, truth)
