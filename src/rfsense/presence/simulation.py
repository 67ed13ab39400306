"""A furnished room behind a wall, as a pulsed, CW or FMCW radar or a Wi-Fi link sees it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rfsense.core.checks import check_choice, check_positive, choose
from rfsense.core.errors import InputError
from rfsense.core.records import JsonValue, plain
from rfsense.core.types import Array, Seed
from rfsense.signals.noise import complex_noise

_WAVELENGTH_M = 0.0697  # 4.3 GHz
#: 24 GHz, 60 GHz and 5.3 GHz.
_WAVELENGTHS_M = {"pulsed": _WAVELENGTH_M, "cw": 0.0125, "fmcw": 0.005, "csi": 0.057}
_CHIRPS, _BEAT_SAMPLES, _SUBCARRIERS = 4, 128, 56
_PULSE_WIDTH_M = 0.045  # the standard deviation of the envelope
_REACH_M = 3.84
_MOST_FRAMES = 400_000


@dataclass(frozen=True)
class Walk:
    """A walk from `from_m` to the person's own range. Unless they `rests` there, they pace to and fro."""

    from_m: float = 3.5
    speed_m_s: float = 0.5
    rests: bool = False


@dataclass(frozen=True)
class Person:
    """Someone who lies still, or walks.

    Attributes:
        range_m: Where they lie, or where their walk leads.
        breaths_per_minute: The mean rate.
        depth_mm: The chest's amplitude.
        snr_db: The echo's peak over the noise of one frame.
        unevenness: Each breath's length differs by up to this share, and its depth by up to twice that, and the
            chest rests between breaths. With 0, breathing is smooth and its rate wanders by 3%.
        pauses: The start and the end, in seconds, of each spell without a breath.
        walk: How they walk, if they do.
    """

    range_m: float = 2.0
    breaths_per_minute: float = 15.0
    depth_mm: float = 3.0
    snr_db: float = 10.0
    unevenness: float = 0.0
    pauses: Sequence[tuple[float, float]] = ()
    walk: Walk | None = None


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

    `drift_mm` is a random walk of every delay (less at a shorter wavelength, for the same phase),
    and `gain_wander` one of the gain. `shake_mm` moves the radar:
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
    """Simulated frames, what a reader needs to know of them, and what is in them. CW and CSI have no `bin_length`."""

    samples: Array
    frame_rate: float
    bin_length: float | None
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
    sensor: str = "pulsed",
    wavelength_m: float | None = None,
    seed: Seed = None,
) -> Scene:
    """Simulate a recording of a room.

    A pulsed radar takes real samples of the carrier every 12 mm or, with `baseband`, complex ones every 48 mm. A CW
    radar takes one complex series. An FMCW radar takes 4 chirps of 128 real samples a frame, in cells of 60 mm. A
    Wi-Fi link takes 56 subcarriers, with a new phase, timing and gain in every packet.

    Args:
        people: Who is there; by default one person at 2 m who breathes 15 times a minute.
        duration_s: The length; 30 s by default.
        frame_rate: Frames a second; 20 by default.
        room: The walls and the furniture; by default one wall at 0.6 m and four pieces.
        flaws: The radar's drift, gain wander and shake; by default a little of the first two.
        fan: A vibrating machine; none by default.
        baseband: Complex samples instead of real ones; False by default.
        sensor: ``pulsed`` (the default), ``cw``, ``fmcw`` or ``csi``.
        wavelength_m: That of the carrier; by default 70, 12.5, 5 and 57 mm for those four.
        seed: Makes the scene repeatable; by default each call draws a new one.

    Returns:
        The frames, with the axes that `detect` takes for the sensor, and their rate, the length of a bin and the truth.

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
    for person in people:
        walk = person.walk or Walk()
        if not (0 <= person.unevenness <= 0.45 and 0 <= walk.from_m <= 100 and 0 < walk.speed_m_s <= 10):
            raise InputError(
                "`unevenness` must lie from 0 to 0.45, and a `walk` start within 100 m, at up to 10 m/s"
            )
    wavelength_m = wavelength_m or choose(sensor, _WAVELENGTHS_M, "`sensor`")
    check_positive(wavelength_m, "`wavelength_m`")
    if sensor == "pulsed" and not baseband and wavelength_m < 0.05:
        raise InputError("samples 12 mm apart cannot follow so short a carrier; give `baseband=True`")
    rng = np.random.default_rng(seed)
    time = np.arange(round(duration_s * frame_rate)) / frame_rate
    drift = 1e-3 * flaws.drift_mm * wavelength_m / _WAVELENGTH_M * _random_walk(rng, len(time))
    shake = 1e-3 * flaws.shake_mm * _hand_shake(rng, len(time), frame_rate)
    # A reflector off to one side sees a little less of the shake, and the leakage none.
    paths = [(0.08 + drift, 45.0)] + [
        (path_m + drift + rng.uniform(0.9, 1) * shake, snr_db)
        for path_m, snr_db in _reflectors(rng, time, people, room, fan)
    ]
    gain = (1 + flaws.gain_wander * _random_walk(rng, len(time)))[:, None]
    bin_length = {"pulsed": 0.048 if baseband else 0.012, "fmcw": 2 * _REACH_M / _BEAT_SAMPLES}.get(sensor)
    if sensor == "pulsed":
        samples = _pulses(rng, paths, gain, wavelength_m, baseband)
    else:
        samples = _tones(rng, paths, gain, wavelength_m, check_choice(sensor, _WAVELENGTHS_M, "`sensor`"))
    located = [
        plain(person) | {"range_bin": round(person.range_m / bin_length) if bin_length else None}
        for person in people
    ]
    truth = {
        "present": bool(people),
        "people": located,
        "fan": fan,
        "room": room,
        "flaws": flaws,
        "sensor": sensor,
    }
    return Scene(
        samples, frame_rate, bin_length, plain(truth | {"frame_rate": frame_rate, "bin_length": bin_length})
    )


def _pulses(
    rng: np.random.Generator,
    paths: list[tuple[Array, float]],
    gain: Array,
    wavelength_m: float,
    baseband: bool,
) -> Array:
    bin_length = 0.048 if baseband else 0.012
    echoes = np.zeros((len(gain), round(_REACH_M / bin_length)), np.complex64)
    for range_m, snr_db in paths:
        _add_echo(
            echoes, bin_length, range_m, 10 ** (snr_db / 20) * np.exp(-4j * np.pi / wavelength_m * range_m)
        )
    echoes *= gain
    if baseband:
        return np.asarray(echoes + complex_noise(rng, echoes.shape, dtype=np.complex64))
    carrier = np.exp(4j * np.pi / wavelength_m * bin_length * np.arange(echoes.shape[1]))
    return np.asarray(
        (echoes * carrier.astype(np.complex64)).real + rng.standard_normal(echoes.shape, np.float32)
    )


def _tones(
    rng: np.random.Generator, paths: list[tuple[Array, float]], gain: Array, wavelength_m: float, sensor: str
) -> Array:
    """The sum of the echoes at one frequency, along a chirp, or over subcarriers 312.5 kHz apart."""
    cycles_a_metre = {
        "cw": np.zeros(1),
        "fmcw": np.arange(_BEAT_SAMPLES) / (2 * _REACH_M),
        "csi": -2 * 312.5e3 / 3e8 * (np.arange(_SUBCARRIERS) - _SUBCARRIERS // 2),
    }[sensor]
    echoes = gain * sum(
        10 ** (snr_db / 20) * np.exp(2j * np.pi * range_m[:, None] * (cycles_a_metre - 2 / wavelength_m))
        for range_m, snr_db in paths
    )
    if sensor == "fmcw":
        # The chirps and the range FFT gain back what is taken off here.
        beats = np.sqrt(6 / (_CHIRPS * _BEAT_SAMPLES)) * echoes.real[:, None]
        return np.asarray(2048 + beats + rng.standard_normal((len(gain), _CHIRPS, _BEAT_SAMPLES)), np.float32)
    samples = echoes + complex_noise(rng, echoes.shape)
    if sensor == "csi":
        turns = rng.random(gain.shape) + rng.normal(0, 0.01, gain.shape) * np.arange(_SUBCARRIERS)
        samples *= np.exp(2j * np.pi * turns) * 10 ** (rng.integers(-1, 2, gain.shape) / 20)
    return np.asarray(samples[:, 0] if sensor == "cw" else samples, np.complex64)


def _reflectors(
    rng: np.random.Generator, time: Array, people: Sequence[Person], room: Room, fan: Fan | None
) -> Iterator[tuple[Array | float, float]]:
    """Each reflector's range over time, and its strength."""
    for wall_m in room.walls_m:
        yield wall_m, 40
    for _ in range(room.furniture):
        yield rng.uniform(min(room.walls_m, default=0.3) + 0.3, _REACH_M + 0.3), rng.uniform(15, 30)
    for person in people:
        yield _chest(rng, time, person), person.snr_db
    if fan:
        yield (
            fan.range_m + 1e-3 * fan.depth_mm * np.sin(2 * np.pi * (fan.hz * time + rng.random())),
            fan.snr_db,
        )


def _add_echo(echoes: Array, bin_length: float, range_m: Array, phase: Array) -> None:
    first = max(int((range_m.min() - 6 * _PULSE_WIDTH_M) / bin_length), 0)
    bins = np.arange(first, min(int((range_m.max() + 6 * _PULSE_WIDTH_M) / bin_length) + 1, echoes.shape[1]))
    envelope = np.exp(-0.5 * ((bins * bin_length - range_m[:, None]) / _PULSE_WIDTH_M) ** 2)
    echoes[:, first : first + len(bins)] += envelope * phase[:, None]


def _chest(rng: np.random.Generator, time: Array, person: Person) -> Array:
    """The range of a person's chest."""
    if person.unevenness:
        breaths = _uneven_breaths(rng, time, person.breaths_per_minute, person.unevenness)
    else:
        breaths = _breaths(rng, time, person.breaths_per_minute)
    held = sum((np.clip(time, start, end) - start for start, end in person.pauses), np.zeros_like(time))
    path = person.range_m + 1e-3 * person.depth_mm * np.interp(time - held, time, breaths)
    if (walk := person.walk) is None:
        return np.asarray(path)
    way = walk.from_m - person.range_m
    gone = walk.speed_m_s * time / max(abs(way), 1e-3)
    left = np.maximum(1 - gone, 0) if walk.rests else np.abs(gone % 2 - 1)
    # The trunk rocks with each step.
    gait = 0.01 * _low_pass_noise(rng, len(time), 1.5 * (time[1] - time[0])) * (left > 0)
    return np.asarray(path + way * left + gait)


def _uneven_breaths(
    rng: np.random.Generator, time: Array, breaths_per_minute: float, unevenness: float
) -> Array:
    """Breaths from -1 up and back, each drawn in over a third of its length, let out over a half, and then a rest."""
    count = int(time[-1] * breaths_per_minute / 60 / (1 - unevenness)) + 3
    starts = np.cumsum(60 / breaths_per_minute * rng.uniform(1 - unevenness, 1 + unevenness, count))
    number, share = np.divmod(np.interp(time + rng.uniform(*starts[:2]), starts, np.arange(count)), 1)
    depths = rng.uniform(1 - 2 * unevenness, 1 + 2 * unevenness, count)[number.astype(int)]
    return np.asarray(depths * (1 - np.cos(np.pi * np.interp(share, [0, 0.35, 0.85], [0, 1, 2]))) - 1)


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
