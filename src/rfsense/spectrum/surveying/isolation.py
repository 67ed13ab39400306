"""One transmission cut out of a capture, as the receiver recorded it, for telling its sender."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
from scipy import fft

from rfsense.core.types import Array
from rfsense.recordings.opening import as_recording
from rfsense.recordings.recording import Capture, Recording
from rfsense.signals.noise import complex_noise
from rfsense.spectrum.scanning.result import Event
from rfsense.spectrum.scanning.scanner import scan
from rfsense.spectrum.scanning.windows import LEAST_SAMPLES

#: The most samples that are kept of a transmission, and the least of the noise on each side.
_MOST_SAMPLES, _LEAST_MARGIN = 1 << 20, 1 << 13


def isolated(recording: Recording, origin: int, event: Event) -> Recording:
    """An event with the noise before and after it, from a recording that starts at sample `origin`.

    Its rate and tuning stay, since filtering would change its fingerprint. The margins end where another
    transmission comes near its band, and the bands of the others are blanked while they are on. Its metadata give its
    band, so that what remains elsewhere is not taken for another burst of its sender.
    """
    rate = recording.require_sample_rate()
    start = max(round(event.start_s * rate) - origin, 0)
    end = min(round(event.end_s * rate) - origin, start + _MOST_SAMPLES)
    width, margin = event.high_hz - event.low_hz, max((end - start) // 2, _LEAST_MARGIN)
    first = max(start - margin, 0)
    samples = np.array(recording.read(first, end + margin))
    start, end, kept = start - first, end - first, [0, samples.shape[-1]]
    found = scan(samples, rate, jobs=1) if kept[1] >= LEAST_SAMPLES else None
    # Beside a burst a carrier is plainly a carrier, but beside another it could be taken for the signal.
    is_steady = start == 0 or end >= kept[1]
    for other in [*found.detections, *found.carriers[: None if is_steady else 0]] if found else []:
        on, off = round(other.start_s * rate), round(other.end_s * rate)
        room = max(other.low_hz - event.high_hz, event.low_hz - other.high_hz)
        if room > width / 4:
            skirt = min(
                max(room - width / 2, room / 2),
                8 * (other.high_hz - other.low_hz) + 8 * rate / max(off - on, 1),
            )
            _blank(samples[..., on:off], (other.low_hz - skirt) / rate, (other.high_hz + skirt) / rate)
        elif off <= start:
            kept[0] = max(kept[0], (3 * off + start) // 4)
        elif on >= end:
            kept[1] = min(kept[1], (3 * on + end) // 4)
    tuning = None if event.absolute_low_hz is None else round(event.absolute_low_hz - event.low_hz, 3)
    time = event.start_time and event.start_time + timedelta(
        seconds=(origin + first + kept[0]) / rate - event.start_s
    )
    cut = as_recording(samples[..., kept[0] : kept[1]], rate)
    return replace(
        cut,
        source=recording.source,
        captures=(Capture(0, tuning, time),),
        full_scale=recording.full_scale,
        metadata={"burst_low_hz": event.low_hz, "burst_high_hz": event.high_hz},
    )


def _blank(samples: Array, low: float, high: float) -> None:
    """Replace a band, in cycles per sample, by noise like the rest's. A hole would make the margins look loud."""
    is_real, frequency = samples.dtype.kind != "c", fft.fftfreq(max(samples.shape[-1], 1))
    distance = ((np.abs(frequency) if is_real else frequency) - (low + high) / 2 + 0.5) % 1 - 0.5
    is_inside = np.abs(distance) <= (high - low) / 2
    if is_inside.all() or not samples.shape[-1]:
        return
    spectrum = fft.fft(samples)
    density = np.quantile(np.abs(spectrum[..., ~is_inside]) ** 2, 0.25, axis=-1, keepdims=True) / -np.log(
        0.75
    )
    noise = complex_noise(np.random.default_rng(0), spectrum[..., is_inside].shape)
    spectrum[..., is_inside] = noise * np.sqrt(density * (1 + is_real))
    rest = fft.ifft(spectrum)
    samples[...] = rest.real if is_real else rest
