"""Transmitters of one model that differ only in their hardware's flaws."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

import numpy as np
from scipy import fft, ndimage

from rfsense.core.checks import choose
from rfsense.core.errors import InputError
from rfsense.core.records import JsonValue
from rfsense.core.types import Array, Seed
from rfsense.core.units import from_db
from rfsense.signals.channels import uav_channel
from rfsense.signals.noise import complex_noise
from rfsense.signals.waveforms import gmsk, ofdm

SAMPLE_RATE = 7.68e6
CENTER_FREQUENCY = 900e6
MOST_SAMPLES = 100_000_000
SHORTEST_RECORD, LONGEST_RECORD = 256, 100_000

#: Flaws are drawn evenly within what standards allow; docs/emitters.md gives the sources.
CRYSTAL_PPM = 20.0
LEAKAGE = IMAGE = 10 ** (-25 / 20)
COMPRESSION = 0.08 / 2**0.5  # an error vector of 8% on a Gaussian signal
#: Standard deviations between recordings: of the crystal, and of the other flaws as a share of their limit.
CRYSTAL_DRIFT_PPM = 0.3
DRIFT = 0.03


def _chirps(rng: np.random.Generator, shape: tuple[int, ...], symbol: int = 128) -> Array:
    """Up-chirps over half the sampled band, each shifted cyclically by its data, as in LoRa."""
    *batch, length = shape
    shifts = 2 * rng.integers(symbol // 2, size=(*batch, length // symbol + 1, 1))
    frequency = ((np.arange(symbol) + shifts) % symbol + 0.5) / (2 * symbol) - 0.25
    phase = np.cumsum(frequency.reshape(*batch, -1)[..., :length], axis=-1)
    return np.asarray(np.exp(2j * np.pi * phase), np.complex64)


def _keyed(rng: np.random.Generator, shape: tuple[int, ...], chip: int = 20) -> Array:
    """Manchester-coded on-off keying, with edges a fifth of a chip long, as of a remote control."""
    *batch, length = shape
    bits = rng.integers(2, size=(*batch, length // (2 * chip) + 1))
    chips = np.stack([bits, 1 - bits], axis=-1).reshape(*batch, -1).repeat(chip, axis=-1)
    return np.asarray(ndimage.uniform_filter1d(2**0.5 * chips, chip // 5)[..., :length], np.complex64)


WAVEFORMS: dict[str, Callable[..., Array]] = {"ofdm": ofdm, "gmsk": gmsk, "chirp": _chirps, "ook": _keyed}


@dataclass(frozen=True)
class Flaws:
    """One transmitter: u = s + image·s* + leakage, then u·(1 + compression·|u|²), on an offset crystal.

    The crystal sets both the carrier and the sample clock. The amplifier saturates where the cubic peaks.
    """

    crystal_ppm: float
    leakage: complex
    image: complex
    compression: complex

    def apply(self, samples: Array) -> Array:
        """What this transmitter sends for the ideal unit-power ``samples``, seen by an ideal receiver."""
        mixed = samples + self.image * samples.conj() + self.leakage
        power = np.maximum(abs(mixed) ** 2, 1e-12)
        driven = np.minimum(power, 1 / (3 * abs(self.compression) + 1e-12))
        amplified = mixed * np.sqrt(driven / power) * (1 + self.compression * driven)
        error = self.crystal_ppm * 1e-6
        carrier = np.exp(2j * np.pi * error * CENTER_FREQUENCY / SAMPLE_RATE * np.arange(samples.shape[-1]))
        sent: Array = _stretch(amplified, error) * carrier.astype(np.complex64)
        return sent


@dataclass(frozen=True)
class Scene:
    """``samples`` is (transmitters, recordings, records, samples); raw captures lack the records axis."""

    samples: Array
    truth: dict[str, JsonValue]
    sample_rate: float = SAMPLE_RATE
    center_frequency: float = CENTER_FREQUENCY

    @property
    def recordings(self) -> dict[str, list[Array]]:
        """Each transmitter's recordings under its name, as `enroll` and `evaluate` take them."""
        return {name: list(own) for name, own in zip(self.truth["transmitters"], self.samples, strict=True)}


def simulate(
    *,
    transmitters: int = 7,
    recordings: int = 5,
    records: int = 40,
    samples: int = 5000,
    snr_db: float = 12.0,
    waveform: str = "ofdm",
    preamble: int = 0,
    equal_carriers: bool = False,
    bursts: bool = False,
    seed: Seed = 0,
) -> Scene:
    """Record transmitters of one model, each time through a new channel and with their flaws drifted.

    A seed gives the same transmitters, channels and data at every SNR.

    Args:
        transmitters: How many; 7 by default.
        recordings: Of each transmitter; 5 by default.
        records: In each recording; 40 by default.
        samples: In each record; 5,000 by default.
        snr_db: Over the whole sampled band; 12 by default.
        waveform: ``ofdm`` (the default), ``gmsk``, ``chirp`` or ``ook``.
        preamble: This many samples at the start are the same in every record; none by default.
        equal_carriers: Give all the same crystal, which still drifts. False by default.
        bursts: Lay each recording's records out as one raw capture, with silence between them. False by default.
        seed: 0 by default.

    Returns:
        The samples, with each transmitter's true flaws.

    >>> simulate(transmitters=2, recordings=3, records=4, samples=1000).samples.shape
    (2, 3, 4, 1000)
    """
    modulate = choose(waveform, WAVEFORMS, "waveform")
    _check_size(transmitters, recordings, records, samples, snr_db)
    if not 0 <= preamble <= samples:
        raise InputError(f"`preamble` must lie between 0 and the {samples:,} samples of a record")
    gap = samples if bursts else 0
    shape = (gap + records * (gap + samples),) if bursts else (records, samples)
    received = np.empty((transmitters, recordings, *shape), np.complex64)
    truth = {}
    root = np.random.default_rng(seed)
    opening = modulate(root, (preamble,)) if preamble else 0
    for number, rng in enumerate(root.spawn(transmitters)):
        flaws = _draw_flaws(rng)
        flaws = replace(flaws, crystal_ppm=CRYSTAL_PPM / 4) if equal_carriers else flaws
        truth[f"tx{number + 1}"] = asdict(flaws)
        for recording, occasion in zip(received[number], rng.spawn(recordings), strict=True):
            drifted, channel = _drift(occasion, flaws), uav_channel(occasion, CENTER_FREQUENCY)
            ideal = modulate(occasion, (records, samples))
            ideal[:, :preamble] = opening
            signal = channel.receive(drifted.apply(ideal), SAMPLE_RATE)
            signal *= np.exp(2j * np.pi * occasion.random((records, 1))) / np.sqrt(np.mean(abs(signal) ** 2))
            recording[...] = complex_noise(occasion, shape, float(from_db(-snr_db)), np.complex64)
            recording.reshape(-1)[: records * (gap + samples)].reshape(records, -1)[:, gap:] += signal
    starts = (gap + (gap + samples) * np.arange(records)) / SAMPLE_RATE
    spans = [{"start_s": start, "end_s": start + samples / SAMPLE_RATE} for start in starts.tolist()]
    settings = {"waveform": waveform, "snr_db": snr_db, "bursts": spans if bursts else None}
    return Scene(received, settings | {"transmitters": truth})


def _check_size(transmitters: int, recordings: int, records: int, samples: int, snr_db: float) -> None:
    if min(transmitters, recordings, records) < 1:
        raise InputError("`transmitters`, `recordings` and `records` must each be at least 1")
    if not SHORTEST_RECORD <= samples <= LONGEST_RECORD:
        raise InputError(f"`samples` must lie between {SHORTEST_RECORD} and {LONGEST_RECORD:,}")
    if transmitters * recordings * records * samples > MOST_SAMPLES:
        raise InputError(f"the scene would hold more than {MOST_SAMPLES:,} samples; ask for fewer records")
    if not abs(snr_db) <= 200:
        raise InputError(f"`snr_db` must lie between -200 and 200, not {snr_db:g}")


def _draw_flaws(rng: np.random.Generator) -> Flaws:
    leakage, image = np.sqrt(rng.random(2)) * np.exp(2j * np.pi * rng.random(2))
    compression = -rng.random() * np.exp(0.25j * np.pi * rng.uniform(-1, 1))
    crystal = CRYSTAL_PPM * rng.uniform(-1, 1)
    return Flaws(
        crystal, LEAKAGE * complex(leakage), IMAGE * complex(image), COMPRESSION * complex(compression)
    )


def _drift(rng: np.random.Generator, flaws: Flaws) -> Flaws:
    leakage, image, compression = complex_noise(rng, 3, DRIFT**2).tolist()
    return Flaws(
        flaws.crystal_ppm + CRYSTAL_DRIFT_PPM * rng.standard_normal(),
        flaws.leakage + LEAKAGE * leakage,
        flaws.image + IMAGE * image,
        flaws.compression + COMPRESSION * compression,
    )


def _stretch(samples: Array, error: float) -> Array:
    """Resample on a clock that runs fast by ``error``: the Taylor series of x(n + error·n)."""
    length = samples.shape[-1]
    shift = (error * (np.arange(length) - length / 2)).astype(np.float32)
    derivative = (2j * np.pi * fft.fftfreq(length)).astype(np.complex64)
    spectrum, stretched, order, bound = fft.fft(samples), samples.copy(), 1, np.pi * abs(shift[0])
    while bound > 1e-3:
        spectrum *= derivative / order
        stretched += shift**order * fft.ifft(spectrum)
        order += 1
        bound *= np.pi * abs(shift[0]) / order
    return stretched
