"""Captures with known transmissions, through a receiver with the flaws of a cheap one."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfsense.core.checks import check_choice, check_positive
from rfsense.core.errors import InputError
from rfsense.core.types import Array, Seed
from rfsense.signals.noise import complex_noise
from rfsense.spectrum.scenes import SCENES, Burst
from rfsense.spectrum.waveforms import WAVEFORMS

FLAWS = ("rolloff", "drift", "steps", "dc", "spurs", "impulses", "image", "quantisation")
_DRAWN = ("noise-like", "ook", "fsk", "chirp", "tone")
MOST_SAMPLES = 10**11
#: The noise's amplitude against full scale.
_NOISE = 0.04
_BLOCK = 1 << 18


@dataclass(frozen=True)
class Scene:
    """A simulated capture, made on demand: `blocks` needs little memory however long it is."""

    sample_rate: float
    length: int
    bursts: tuple[Burst, ...]
    flaws: tuple[str, ...]
    entropy: int
    passband: float = 1.0

    @property
    def truth(self) -> dict[str, object]:
        """What is in the capture."""
        return {"sample_rate": self.sample_rate, "flaws": self.flaws, "transmissions": self.bursts}

    @cached_property
    def samples(self) -> Array:
        """The whole capture, with full scale at 1."""
        return np.concatenate(list(self.blocks()))

    def blocks(self) -> Iterator[Array]:
        """The capture in consecutive blocks."""
        rng = np.random.default_rng(self.entropy)
        receiver = _Receiver(self.flaws, self.passband, self.sample_rate, rng)
        waiting = sorted(self.bursts, key=lambda burst: -burst.start_s)
        on_air: list[tuple[int, Array]] = []
        for first in range(0, self.length, _BLOCK):
            block = complex_noise(rng, min(_BLOCK, self.length - first), dtype=np.complex64)
            while waiting and (start := round(waiting[-1].start_s * self.sample_rate)) < first + len(block):
                on_air.append((start, _waveform(waiting.pop(), self.sample_rate, rng)))
            for start, signal in on_air:
                part = signal[max(first - start, 0) : first + len(block) - start]
                block[max(start - first, 0) :][: len(part)] += part
            on_air = [(start, signal) for start, signal in on_air if start + len(signal) > first + len(block)]
            yield receiver.take(block, first)


def simulate(
    *,
    duration_s: float = 1.0,
    sample_rate: float | None = None,
    bursts: int | Collection[Burst] = 12,
    snr_db: float | None = None,
    burst_s: float | None = None,
    flaws: Collection[str] = FLAWS,
    scene: str | None = None,
    passband: float = 1.0,
    seed: Seed = None,
) -> Scene:
    """Make a capture.

    Args:
        duration_s: Its length; a second by default.
        sample_rate: Samples per second; 2e6 by default, or what is usual for the `scene`.
        bursts: The transmissions, or how many to draw (12). Drawn ones follow one another and are at most a
            tenth of the band wide.
        snr_db: Each drawn burst's power over the whole band's noise power; from -10 to 15 dB by default.
        burst_s: Each drawn burst's length; from 10,000 to 80,000 samples by default.
        flaws: Any of a passband that rolls off, gain that drifts, gain that steps, a DC offset, spurs,
            impulses, an I/Q image 35 dB down, and 8-bit quantisation with clipping. See `FLAWS`; all by default.
        scene: Instead of `bursts`, the traffic of a kind of band: wifi, transponders, hopper, calls,
            broadcast or radar.
        passband: The share of the band that a sharp filter passes; all of it by default.
        seed: Seeds the scene; fresh entropy by default.

    Returns:
        The capture, with its samples and its truth.
    """
    band = None if scene is None else SCENES[check_choice(scene, SCENES, "scene")]
    if sample_rate is None:
        sample_rate = band.sample_rate if band else 2e6
    if band and sample_rate < band.sample_rate:
        raise InputError(f"the scene {scene} needs a `sample_rate` of {band.sample_rate:g} or more")
    if not 0.05 <= passband <= 1:
        raise InputError(f"`passband` is a share of the band from 0.05 to 1, not {passband:g}")
    check_positive(duration_s, "`duration_s`")
    check_positive(sample_rate, "`sample_rate`")
    if not 1 <= duration_s * sample_rate <= MOST_SAMPLES:
        raise InputError(
            f"a scene holds from 1 to {MOST_SAMPLES:.0e} samples; change `duration_s` or `sample_rate`"
        )
    rng = np.random.default_rng(seed)
    if band:
        bursts = list(band.draw(duration_s, rng))
    elif isinstance(bursts, int):
        bursts = _draw_bursts(bursts, duration_s, sample_rate, snr_db, burst_s, rng)
    for burst in bursts:
        check_choice(burst.waveform, WAVEFORMS, "waveform")
    chosen = tuple(check_choice(flaw, FLAWS, "flaw") for flaw in flaws)
    return Scene(
        sample_rate,
        round(duration_s * sample_rate),
        tuple(bursts),
        chosen,
        int(rng.integers(2**63)),
        passband,
    )


def _draw_bursts(
    count: int,
    duration_s: float,
    rate: float,
    snr_db: float | None,
    burst_s: float | None,
    rng: np.random.Generator,
) -> list[Burst]:
    slot = duration_s / max(count, 1)
    if count < 0 or slot * rate < 2000 or (burst_s is not None and not 0 < burst_s <= slot):
        raise InputError(
            f"{count} such bursts do not fit in {duration_s:g} s; change `bursts` or `duration_s`"
        )
    bursts = []
    for index in range(count):
        length = burst_s or min(rng.uniform(1e4, 8e4) / rate, 0.6 * slot)
        start = index * slot + rng.uniform(0.2, 0.8) * (slot - length)
        waveform = _DRAWN[index % len(_DRAWN)]
        centre = rate * rng.uniform(0.06, 0.33) * rng.choice([-1, 1])
        half = 0 if waveform == "tone" else rate * rng.uniform(0.005, 0.05)
        level = rng.uniform(-10, 15) if snr_db is None else snr_db
        bursts.append(
            Burst(start, start + length, float(centre - half), float(centre + half), level, waveform)
        )
    return bursts


def _waveform(burst: Burst, rate: float, rng: np.random.Generator) -> Array:
    time = np.arange(max(round((burst.end_s - burst.start_s) * rate), 1))
    width = (burst.high_hz - burst.low_hz) / rate
    signal = WAVEFORMS[burst.waveform](len(time), width, rng)
    carrier = np.exp(2j * np.pi * ((burst.low_hz + burst.high_hz) / 2 / rate * time + rng.random()))
    return np.asarray(signal * carrier * np.sqrt(10 ** (burst.snr_db / 10) / np.mean(np.abs(signal) ** 2)))


class _Receiver:
    """Filter, then gain; then the flaws that arise after both."""

    def __init__(
        self, flaws: Collection[str], passband: float, rate: float, rng: np.random.Generator
    ) -> None:
        self._flaws, self._rate, self._rng = flaws, rate, rng
        self._is_filtered = "rolloff" in flaws or passband < 1
        offsets = np.arange(-8, 9) if passband == 1 else np.arange(-64, 65)
        taper = np.hamming(len(offsets)) if passband == 1 else np.blackman(len(offsets))
        taps = np.sinc((0.88 if passband == 1 else passband) * offsets) * taper
        self._taps = (taps / taps.sum()).astype(np.float32)
        self._tail = complex_noise(rng, len(offsets) - 1, dtype=np.complex64)
        self._drift_phase = rng.uniform(0, 2 * np.pi)
        self._step_db = 0.0
        self._spurs = rng.uniform(-0.45, 0.45, 3), rng.uniform(0.1, 0.3, 3)

    def take(self, block: Array, first: int) -> Array:
        """What is recorded of `block`, which starts at sample `first` and has noise of unit power."""
        flaws, rng, time = self._flaws, self._rng, np.arange(first, first + len(block))
        if self._is_filtered:
            joined = np.concatenate([self._tail, block])
            self._tail, block = joined[-len(self._tail) :], np.convolve(joined, self._taps, "valid")
        gain_db = np.full(len(block), self._step_db, np.float32)
        if "steps" in flaws and rng.random() < len(block) / self._rate / 0.7:  # about every 0.7 s
            gain_db[rng.integers(len(block)) :] = self._step_db = rng.uniform(-2.8, 2.8)
        if "drift" in flaws:
            gain_db += 1.5 * np.sin(_phase(time / self._rate / 3) + np.float32(self._drift_phase))
        block *= np.exp(gain_db * np.float32(np.log(10) / 20))
        if "image" in flaws:
            block += np.float32(10 ** (-35 / 20)) * block.conj()
        if "dc" in flaws:
            block += np.complex64(0.5 + 0.3j)
        if "spurs" in flaws:
            for frequency, amplitude in zip(*self._spurs, strict=True):
                phase = _phase(frequency * time)
                block += np.float32(amplitude) * (np.cos(phase) + 1j * np.sin(phase))
        if "impulses" in flaws:
            where = rng.integers(len(block), size=rng.poisson(len(block) / 400_000))
            block[where] += rng.uniform(10, 60, len(where)) * np.exp(2j * np.pi * rng.random(len(where)))
        block *= np.float32(_NOISE)
        if "quantisation" in flaws:
            parts = block.view(np.float32)
            parts[:] = (np.clip(np.floor(parts * 127.5), -128, 127) + 0.5) / 127.5
        return block


def _phase(cycles: Array) -> Array:
    return np.asarray(2 * np.pi * (cycles - np.floor(cycles)), np.float32)
