"""What one transmission sends, measured on the recording's samples."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy import fft

from rfsense.core.types import Array
from rfsense.recordings.recording import Recording
from rfsense.signals import modulation, sidebands
from rfsense.signals.baseband import OVERSAMPLING, Baseband
from rfsense.spectrum.scanning.result import Event
from rfsense.spectrum.surveying.likeness import Keying
from rfsense.spectrum.surveying.result import Portrait

#: A burst is described from its start: from this many samples after and before decimation, and then from four
#: and sixteen times as many, for as long as it shows no modulation or no symbol rate.
_KEPT, _READ, _STAGES = 1 << 13, 1 << 18, (1, 4, 16)
#: An excerpt counts as at least this many cells of time and frequency. What fills under a quarter of them is a line.
_LEAST_CELLS = 128
#: Under this SNR, as a ratio, a longer excerpt would show no more.
_LEAST_SNR = 1.5
#: A frequency that moves this far without a clock, over more than so long, may be only an oscillator's drift.
_DRIFT_HZ: dict[str | None, float] = {"chirp": 5000, "fsk": 500, "fm": 500}
_DRIFT_S = 0.01
#: A carrier with this share of its power in sidebands is no tone. AM at a depth of 10% has that much.
_MODULATED_SHARE = 0.005
#: On-off keying has as much power in its sidebands as in its carrier. Noise and filters leave this share of it.
_KEYED_SHARE = 0.25
#: Sidebands are sought in so many pieces, spread over the event because speech has pauses. Each has at least so many
#: samples, and lasts long enough to resolve audio.
_PIECES, _PIECE_SAMPLES, _PIECE_S = 8, 1 << 13, 0.02
_PORTRAIT_SAMPLES, _DC_SAMPLES = 2048, 4096


class Verdict(Protocol):
    """What `rfsense.emitters.identify` says of a recording."""

    @property
    def status(self) -> str: ...
    @property
    def emitter(self) -> str | None: ...


@dataclass(frozen=True, slots=True)
class Description:
    """What one transmission shows, as in `Signal`. `band99_hz` counts from the middle of its 90% band."""

    keying: Keying
    deviation_hz: float | None
    pulse_width_s: float | None
    pulse_interval_s: float | None
    band99_hz: tuple[float, float] | None
    portrait: Portrait | None
    emitter: str | None = None
    is_stranger: bool = False


class Heard(NamedTuple):
    """An event with its keying, which is that of its like unless it has a `description` of its own."""

    event: Event
    is_carrier: bool
    keying: Keying = Keying()
    description: Description | None = None


class _Place(NamedTuple):
    """An event in samples and cycles per sample, with its SNR in its own band as a ratio."""

    first: int
    length: int
    centre: float
    width: float
    snr: float


def describe_event(recording: Recording, origin: int, event: Event, is_carrier: bool) -> Description | None:
    """Measure an event in a recording that starts at sample `origin`; None if that holds too little of it."""
    rate = recording.require_sample_rate()
    first = max(round(event.start_s * rate) - origin, 0)
    place = _Place(
        first,
        length=round(event.end_s * rate) - origin - first,
        centre=(event.low_hz + event.high_hz) / 2 / rate,
        width=max((event.high_hz - event.low_hz) / rate, 1e-12),
        snr=math.inf if event.snr_db is None else 10 ** (event.snr_db / 10),
    )
    if place.length < 4:
        return None
    best = None
    for stage in _STAGES:
        count = min(place.length, stage * _READ, math.ceil(stage * _KEPT / OVERSAMPLING / place.width))
        found = _describe_start(recording, place, count, is_carrier)
        name = found.keying.modulation
        if best is None or name or best.keying.modulation == "tone":
            best = found
        # A burst may open with a tone, but a carrier that is a line in any excerpt is one throughout.
        is_line = name == "tone" and is_carrier and place.width * count < _LEAST_CELLS / 4
        if (
            count == place.length
            or found.keying.symbol_rate
            or name == "fm"
            or is_line
            or place.snr < _LEAST_SNR
        ):
            break
    if best and best.keying.modulation == "tone" and _may_be_modulated(recording, place):
        return replace(best, keying=Keying())
    return best


def _describe_start(recording: Recording, place: _Place, count: int, is_carrier: bool) -> Description:
    """What the first `count` samples of an event show."""
    rate, width = recording.require_sample_rate(), max(place.width, 1 / count)
    snr = place.snr * max(place.width / width, 1e-9)
    span = min(max(width, _LEAST_CELLS / count), 1)
    excerpt = recording.read(place.first, place.first + count)
    if abs(place.centre) < 2 * span and place.width * count > _LEAST_CELLS / 4:
        excerpt = excerpt - _dc_offset(recording, place.first, excerpt)
    band = Baseband(excerpt, place.centre, span)
    samples, ratio = band.resampled()
    found, new_rate = modulation.describe(samples, width / ratio, snr), ratio * rate
    may_drift = place.width * rate < _DRIFT_HZ.get(found.modulation, 0) and count > _DRIFT_S * rate
    if may_drift and not found.symbol_rate:
        found = modulation.Description("tone" if is_carrier and found.modulation == "chirp" else None)
    elif (found.symbol_rate or 0) > 1 / ratio:  # faster than the samples, so it is some artefact's
        found = modulation.Description()
    skirts = band.band99(snr * width / span)
    return Description(
        Keying(found.modulation, found.symbol_rate and found.symbol_rate * new_rate),
        found.deviation and found.deviation * new_rate,
        found.pulse_width and found.pulse_width / new_rate,
        found.pulse_interval and found.pulse_interval / new_rate,
        skirts and (min(skirts[0], -place.width / 2) * rate, max(skirts[1], place.width / 2) * rate),
        Portrait(samples[:_PORTRAIT_SAMPLES].astype(np.complex64), new_rate),
    )


def _may_be_modulated(recording: Recording, place: _Place) -> bool:
    """Whether what is a tone in its own band is the carrier of a wider signal, such as AM or a train of pulses.

    A short burst may be one as long as the noise could hide its pulses.
    """
    wanted = max(_PIECE_SAMPLES, round(_PIECE_S * recording.require_sample_rate()))
    count = min(place.length, wanted, _READ)
    # Beyond this many bins from the carrier, the noise would hide even sidebands as strong as the carrier itself.
    reach = min(place.snr * place.width * count / sidebands.SIGMAS, count) ** 2
    is_short = count == place.length
    if reach < sidebands.FIRST_BINS:
        return is_short
    span, pieces = min(2 * reach / count, 1), []
    for start in np.linspace(
        0, place.length - count, min(place.length // count, _PIECES), dtype=int
    ).tolist():
        excerpt = recording.read(place.first + start, place.first + start + count)
        if excerpt.shape[-1] == count:
            pieces.append(_around_carrier(excerpt, place, span))
    if not pieces:
        return False
    measured = sidebands.measure_sidebands(pieces)
    return measured.found > _MODULATED_SHARE or (is_short and measured.possible > _KEYED_SHARE)


def _around_carrier(excerpt: Array, place: _Place, span: float) -> Array:
    """A `span` of frequencies, with the strongest line in or beside the event's band moved to 0 Hz."""
    samples, ratio = Baseband(excerpt, place.centre, span / OVERSAMPLING).resampled()
    spectrum = fft.fft(samples)
    is_inside = np.abs(fft.fftfreq(len(spectrum))) <= place.width / ratio + 1 / len(spectrum)
    return np.asarray(fft.ifft(np.roll(spectrum, -np.argmax(np.abs(spectrum) * is_inside))))


def _dc_offset(recording: Recording, first: int, excerpt: Array) -> Array:
    """The receiver's, from just before a burst if it can be, since the burst's own carrier may lie at 0 Hz."""
    quiet = recording.read(first - _DC_SAMPLES, first) if first >= _DC_SAMPLES else excerpt
    return np.asarray(quiet.mean(axis=-1, keepdims=True))
