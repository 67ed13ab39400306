"""Empty scenes, each with a flaw that a detector of breathing may take for a person."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.simulation import Flaws, simulate
from rfsense.signals.noise import complex_noise

_BINS = 64


class Draw(NamedTuple):
    """What one scene is drawn with. A pulsed radar's samples are complex if `baseband`, and else real."""

    rng: np.random.Generator
    duration_s: int
    frame_rate: int
    baseband: bool

    @property
    def frames(self) -> int:
        """The number of frames."""
        return self.duration_s * self.frame_rate

    def noise(self, *shape: int) -> Array:
        """Unit noise of the samples' type."""
        return complex_noise(self.rng, shape) if self.baseband else self.rng.standard_normal(shape)

    def drift(self) -> Array:
        """Unit drift, whose spectrum falls from a corner at 0.03 to 0.6 Hz by 6 to 48 dB an octave."""
        hz = np.fft.rfftfreq(4 * self.frames, 1 / self.frame_rate) / (0.03 * 20 ** self.rng.random())
        response = (1 + hz ** self.rng.choice([2, 4, 8, 16])) ** -0.5
        values = np.fft.irfft(response * complex_noise(self.rng, hz.shape))[: self.frames]
        return np.asarray(values / np.sqrt(np.mean(values**2)))


def _room(draw: Draw, sensor: str = "pulsed", flaws: Flaws | None = None) -> Array:
    return simulate(
        [],
        duration_s=draw.duration_s,
        frame_rate=draw.frame_rate,
        flaws=flaws or Flaws(),
        baseband=draw.baseband,
        sensor=sensor,
        seed=draw.rng,
    ).samples


def _moving(draw: Draw) -> Array:
    return _room(draw, flaws=Flaws(*(draw.rng.random(3) * [1, 0.05, 5])))


def _hum(draw: Draw, is_level: bool) -> Array:
    frames, rng = _room(draw), draw.rng
    place = np.arange(frames.shape[1]) / frames.shape[1]
    shapes = draw.noise(len(place)), 0.3 + 1.5 * place, 2 * np.exp(-2 * place), 1 + 0.6 * np.sin(12 * place)
    turns = rng.uniform(0.15, 1.1) * np.arange(len(frames))[:, None] / draw.frame_rate + rng.random()
    size = 2**0.5 * 10 ** rng.uniform(-1.25, 0.75) * (1 if is_level else shapes[rng.integers(len(shapes))])
    return np.asarray(frames + size * np.sin(2 * np.pi * turns))


def _dense(draw: Draw) -> Array:
    clutter = 30 * draw.noise(_BINS) * np.exp(-np.arange(_BINS) / 25) * (1 + 0.02 * draw.drift()[:, None])
    added = 0.5 * 10 ** draw.rng.random() * np.outer(draw.drift(), draw.noise(_BINS))
    return np.asarray(clutter + added + draw.noise(draw.frames, _BINS))


def _drifting_series(draw: Draw) -> Array:
    size, rng = 0.2 * 150 ** draw.rng.random(), draw.rng
    offset, phase = size * (draw.drift() + 1j * draw.drift()), size / 100 * draw.drift()
    echo = 100 + offset if rng.random() < 0.5 else 100 * np.exp(1j * phase)
    return np.asarray((echo if draw.baseband else echo.real) + draw.noise(draw.frames))


def _stepping_antennas(draw: Draw) -> Array:
    rng, tones = draw.rng, np.arange(30) / 30
    channel = sum(complex_noise(rng, (3, 1)) * np.exp(-8j * np.pi * rng.random() * tones) for _ in range(6))
    steps = (rng.random((draw.frames, 3, 1)) < 0.002 * 50 ** rng.random()).cumsum(axis=0) % 2
    return np.asarray(
        channel * rng.uniform(1.05, 1.5) ** steps + 0.08 * complex_noise(rng, (draw.frames, 3, 30))
    )


WHITE, MOVING = "white noise", "drift, gain wander and hand shake"
#: For each kind of scene, its sensor and what draws its frames.
SCENES: dict[str, tuple[str, Callable[[Draw], Array]]] = {
    WHITE: ("pulsed", lambda draw: draw.noise(draw.frames, _BINS)),
    MOVING: ("pulsed", _moving),
    "level hum": ("pulsed", partial(_hum, is_level=True)),
    "uneven hum": ("pulsed", partial(_hum, is_level=False)),
    "dense clutter with added drift": ("pulsed", _dense),
    **{sensor: (sensor, partial(_room, sensor=sensor)) for sensor in ("fmcw", "cw", "csi")},
    "cw with smooth drift": ("cw", _drifting_series),
    "csi with gain steps in each antenna": ("csi", _stepping_antennas),
}
