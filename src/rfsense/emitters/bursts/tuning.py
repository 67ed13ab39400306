"""Bringing records to the sample rate and centre frequency that a model's features are stated at."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.emitters.bursts.segmentation import Rows, Segmentation, Span
from rfsense.emitters.features.band import find_band
from rfsense.emitters.features.base import unit_power
from rfsense.recordings.recording import Recording


@dataclass(frozen=True)
class Tuning:
    """A receiver's settings in hertz, where they are known."""

    sample_rate: float | None
    center_frequency: float | None

    @classmethod
    def of(cls, recording: Recording) -> "Tuning":
        """Those of a recording's first capture."""
        return cls(recording.sample_rate, recording.center_frequency)

    @classmethod
    def shared(cls, tunings: Sequence["Tuning"]) -> "Tuning":
        """The lowest rate, which every recording can be brought to, and the commonest centre frequency."""
        centres = Counter(
            tuning.center_frequency for tuning in tunings if tuning.center_frequency is not None
        )
        rate = min((tuning.sample_rate for tuning in tunings if tuning.sample_rate), default=None)
        return cls(rate, centres.most_common(1)[0][0] if centres else None)

    def oversampling(self, recording: Recording) -> float:
        """The recording's sample rate over this one."""
        if not (self.sample_rate and recording.sample_rate):
            return 1.0
        ratio = recording.sample_rate / self.sample_rate
        if ratio < 1 - 1e-6:
            raise InputError(
                f"its sample rate of {recording.sample_rate:,.0f} is below the model's {self.sample_rate:,.0f}; "
                "record at the model's rate or above, or enroll at the lower one"
            )
        return 1.0 if math.isclose(ratio, 1, rel_tol=1e-6) else ratio

    def shift(self, recording: Recording, sample: int = 0) -> float:
        """How far the recording is tuned above this at ``sample``, in cycles per sample; 0 in another band."""
        centre = [capture for capture in recording.captures if capture.sample_start <= sample][
            -1
        ].center_frequency
        if centre is None or self.center_frequency is None or not recording.sample_rate:
            return 0.0
        shift = (centre - self.center_frequency) / recording.sample_rate
        return shift if abs(shift) < 0.5 and recording.dtype.kind == "c" else 0.0

    def remarks(self, recording: Recording) -> list[str]:
        """What is done to the recording, or assumed of it, to match these settings."""
        remarks, rate, centre = [], recording.sample_rate, recording.center_frequency
        if self.oversampling(recording) > 1:
            remarks.append(f"its sample rate was lowered from {rate:,.0f} to {self.sample_rate:,.0f}")
        if self.sample_rate and not rate:
            remarks.append(
                f"its sample rate is unknown, and was taken to be {self.sample_rate:,.0f}; see `sample_rate`"
            )
        if centre is not None and self.center_frequency not in (None, centre):
            effect = "it was shifted there" if self.shift(recording) else "flaws differ from band to band"
            remarks.append(f"it is tuned to {centre:,.0f} Hz, not {self.center_frequency:,.0f} Hz; {effect}")
        return remarks


def read_records(rows: Rows, segments: Segmentation, spans: Iterable[Span], tuning: Tuning) -> list[Array]:
    """Read records as if recorded at ``tuning``, less the receiver's DC and whatever else was on."""
    if segments.kind in ("csi", "given"):
        return [rows.read(span) for span in spans]
    ratio, records = tuning.oversampling(rows.recording), []
    for span in spans:
        samples = rows.read(span) - (segments.offset if segments.kind == "iq" else segments.offset.real)
        if span.others:
            samples = _without(samples, span.others)
        if shift := tuning.shift(rows.recording, span.start):
            samples = samples * np.exp(2j * np.pi * shift * np.arange(len(samples)))
        records.append(samples if ratio == 1 else _downsample(samples, ratio))
    return records


def _without(samples: Array, bands: Sequence[tuple[float, float]]) -> Array:
    frequency, spectrum = fft.fftfreq(len(samples)), fft.fft(samples)
    is_real = not np.iscomplexobj(samples)
    for low, high in bands:
        spectrum[abs((abs(frequency) if is_real else frequency) - (low + high) / 2) <= (high - low) / 2] = 0
    filtered: Array = fft.ifft(spectrum)
    return filtered.real if is_real else filtered


def _downsample(samples: Array, ratio: float) -> Array:
    """Keep the middle of the spectrum, and evaluate it at the new instants, whatever the ratio."""
    from scipy.signal import czt

    band = find_band(unit_power(samples))
    if band.signal > 0.3 * band.noise and abs(band.center) + 1.5 * band.spread > 0.5 / ratio:
        raise InputError(
            f"its sample rate is {ratio:.3g} times that of the model or of other recordings, and its signal is "
            "too wide for theirs; record everything at one rate, or check `sample_rate`"
        )
    size = fft.next_fast_len(len(samples) + 64)
    reach, count = int(size / ratio / 2), int(len(samples) / ratio)
    kept = fft.fft(samples, size)[np.arange(-reach, reach + 1)]
    step = 2j * np.pi * ratio / size
    resampled: Array = czt(kept, count, np.exp(step)) * np.exp(-step * reach * np.arange(count)) / size
    return resampled if np.iscomplexobj(samples) else resampled.real
