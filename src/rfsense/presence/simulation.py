"""A pulsed ultra-wideband radar looking through a wall into a furnished room."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rfsense.core.checks import check_positive
from rfsense.core.errors import InputError
from rfsense.core.records import JsonValue
from rfsense.core.result import plain
from rfsense.core.types import Array, Seed
from rfsense.signals.noise import complex_noise

_WAVELENGTH_M = 0.0697  # 4.3 GHz
_PULSE_WIDTH_M = 0.045  # the standard deviation of the envelope
_REACH_M = 3.84
_MOST_FRAMES = 400_000


@dataclass(frozen=True)
class Person:
    """Someone lying still. `depth_mm` is the chest's amplitude; `snr_db` is the echo's peak in one frame."""

    range_m: float = 2.0
    breaths_per_minute: float = 15.0
    depth_mm: float = 3.0
    snr_db: float = 10.0


@dataclass(frozen=True)
class Fan:
    """A vibrating machine."""

    range_m: float = 2.8
    hz: float = 7.3
    depth_mm: float = 2.0
    snr_db: float = 25.0


@dataclass(frozen=True)
class Room:
    """What stands still: walls at these ranges, each 40 dB over the noise, and furniture behind the first."""

    walls_m: Sequence[float] = (0.6,)
    furniture: int = 4


@dataclass(frozen=True)
class Flaws:
    """The radar's own changes, as root-mean-square values over the recording.

    `drift_mm` is a random walk of every delay, and `gain_wander` one of the gain. `shake_mm` moves the radar:
    mostly a sway below 1 Hz, with some tremor. The leakage between the antennas does not shake.
    """

    drift_mm: float = 0.1
    gain_wander: float = 0.005
    shake_mm: float = 0.0

    def __post_init__(self) -> None:
        if not (0 <= self.drift_mm <= 1000 and 0 <= self.shake_mm <= 1000 and 0 <= self.gain_wander <= 1):
            raise InputError(
                "`drift_mm` and `shake_mm` must lie from 0 to 1000, and `gain_wander` from 0 to 1"
            )


@dataclass(frozen=True)
class Scene:
    """Simulated frames as (frames, range bins), what a reader needs to know of them, and what is in them."""

    samples: Array
    frame_rate: float
    bin_length: float
    truth: dict[str, JsonValue]


def simulate(
    people: Sequence[Person] = (Person(),),
    *,
    duration_s: float = 30.0,
    frame_rate: float = 20.0,
    room: Room = Room(),
    flaws: Flaws = Flaws(),
    fan: Fan | None = None,
    baseband: bool = False,
    seed: Seed = None,
) -> Scene:
    """Simulate real samples of the carrier every 12 mm or, with `baseband`, complex ones every 48 mm.

    Args:
        people: Who is there; by default one person at 2 m who breathes 15 times a minute.
        duration_s: The length; 30 s by default.
        frame_rate: Frames a second; 20 by default.
        room: The walls and the furniture; by default one wall at 0.6 m and four pieces.
        flaws: The radar's drift, gain wander and shake; by default a little of the first two.
        fan: A vibrating machine; none by default.
        baseband: Complex samples instead of real ones; False by default.
        seed: Makes the scene repeatable.

    Returns:
        The frames as (frames, range bins), with their rate, the length of a bin and the truth.

    >>> scene = simulate([Person(range_m=1.5)], duration_s=10, seed=1)
    >>> scene.samples.shape, scene.truth["people"][0]["range_bin"]
    ((200, 320), 125)
    """
    check_positive(duration_s, "`duration_s`")
    check_positive(frame_rate, "`frame_rate`")
    if not 2 <= duration_s * frame_rate <= _MOST_FRAMES:
        raise InputError(f"a scene has 2 to {_MOST_FRAMES:,} frames; change `duration_s` or `frame_rate`")
    for range_m in (*(person.range_m for person in people), *room.walls_m, *([fan.range_m] if fan else [])):
        if not 0 <= range_m < _REACH_M:
            raise InputError(f"a range of {range_m:g} m is out of view; keep ranges from 0 to {_REACH_M} m")
    if not all(abs(person.snr_db) <= 120 and 0 < person.breaths_per_minute <= 600 for person in people):
        raise InputError("a person needs an SNR within 120 dB, and a rate above 0 and up to 600 a minute")
    if fan:
        check_positive(fan.hz, "`fan_hz`")
    rng = np.random.default_rng(seed)
    time = np.arange(round(duration_s * frame_rate)) / frame_rate
    bin_length = 0.048 if baseband else 0.012
    echoes = np.zeros((len(time), round(_REACH_M / bin_length)), np.complex64)
    drift = 1e-3 * flaws.drift_mm * _random_walk(rng, len(time))
    shake = 1e-3 * flaws.shake_mm * _hand_shake(rng, len(time), frame_rate)
    _add_echo(echoes, bin_length, 0.08 + drift, 45)
    for path_m, snr_db in _reflectors(rng, time, people, room, fan):
        # A reflector off to one side sees a little less of the shake.
        _add_echo(echoes, bin_length, path_m + drift + rng.uniform(0.9, 1) * shake, snr_db)
    echoes *= (1 + flaws.gain_wander * _random_walk(rng, len(time)))[:, None]
    if baseband:
        samples: Array = echoes + complex_noise(rng, echoes.shape, dtype=np.complex64)
    else:
        carrier = np.exp(4j * np.pi / _WAVELENGTH_M * bin_length * np.arange(echoes.shape[1]))
        samples = (echoes * carrier.astype(np.complex64)).real + rng.standard_normal(echoes.shape, np.float32)
    located = [plain(person) | {"range_bin": round(person.range_m / bin_length)} for person in people]
    truth = {"present": bool(people), "people": located, "fan": fan, "room": room, "flaws": flaws}
    return Scene(
        samples, frame_rate, bin_length, plain(truth | {"frame_rate": frame_rate, "bin_length": bin_length})
    )


def _reflectors(
    rng: np.random.Generator, time: Array, people: Sequence[Person], room: Room, fan: Fan | None
) -> Iterator[tuple[Array | float, float]]:
    """Each reflector's range over time, and its strength."""
    for wall_m in room.walls_m:
        yield wall_m, 40
    for _ in range(room.furniture):
        yield rng.uniform(min(room.walls_m, default=0.3) + 0.3, _REACH_M + 0.3), rng.uniform(15, 30)
    for person in people:
        yield (
            person.range_m + 1e-3 * person.depth_mm * _breaths(rng, time, person.breaths_per_minute),
            person.snr_db,
        )
    if fan:
        yield (
            fan.range_m + 1e-3 * fan.depth_mm * np.sin(2 * np.pi * (fan.hz * time + rng.random())),
            fan.snr_db,
        )


def _add_echo(echoes: Array, bin_length: float, range_m: Array, snr_db: float) -> None:
    first = max(int((range_m.min() - 6 * _PULSE_WIDTH_M) / bin_length), 0)
    bins = np.arange(first, min(int((range_m.max() + 6 * _PULSE_WIDTH_M) / bin_length) + 1, echoes.shape[1]))
    envelope = np.exp(-0.5 * ((bins * bin_length - range_m[:, None]) / _PULSE_WIDTH_M) ** 2)
    phase = 10 ** (snr_db / 20) * np.exp(-4j * np.pi / _WAVELENGTH_M * range_m)
    echoes[:, first : first + len(bins)] += envelope * phase[:, None]


def _breaths(rng: np.random.Generator, time: Array, breaths_per_minute: float) -> Array:
    """A chest that breathes in faster than out, at a rate that wanders by 3%."""
    step = time[1] - time[0]
    wander = _low_pass_noise(rng, len(time), 0.03 * step)
    rate = breaths_per_minute / 60 * (1 + 0.03 * (wander - wander.mean()))
    phase = 2 * np.pi * (np.cumsum(rate) * step + rng.random())
    return np.asarray(np.sin(phase) + 0.2 * np.sin(2 * phase))


def _hand_shake(rng: np.random.Generator, frames: int, frame_rate: float) -> Array:
    return _low_pass_noise(rng, frames, 0.5 / frame_rate) + 0.05 * _low_pass_noise(
        rng, frames, 8 / frame_rate
    )


def _low_pass_noise(rng: np.random.Generator, frames: int, corner: float) -> Array:
    """Noise of unit variance with a second-order roll-off from `corner` cycles a frame."""
    length = frames + min(round(4 / corner), 4 * _MOST_FRAMES)
    response = 1 / np.sqrt(1 + (np.fft.rfftfreq(length) / corner) ** 4)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) * response, length)
    return np.asarray(noise[:frames] / np.sqrt(np.mean(response**2)))


def _random_walk(rng: np.random.Generator, frames: int) -> Array:
    walk = np.cumsum(rng.standard_normal(frames))
    return np.asarray((walk - walk.mean()) / walk.std())
