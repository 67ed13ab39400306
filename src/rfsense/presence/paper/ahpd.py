"""The adaptive human presence detector of Jiya, Oluwafemi and Ajisegiri (2025), Algorithm 1.

Its thresholds are in the recording's own units, so unlike the default it depends on their scale.
"""

import math
from dataclasses import dataclass

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.status import Status
from rfsense.core.types import Array
from rfsense.presence.detection.search import Search
from rfsense.presence.result import Detection, PresenceResult
from rfsense.presence.sensors.frames import Frames

MOST_VALUES_AT_ONCE = 1 << 26

_NOISE_THRESHOLD, _AMPLITUDE_THRESHOLD = 0.3, 0.5
_BREATHING_HZ = 0.2, 0.7
_TRANSFORM_LENGTH = 1024


@dataclass(frozen=True)
class Peak:
    """The largest amplitude of a recording's slow-time spectrum."""

    column: int
    hz: float
    amplitude: float

    @property
    def in_band(self) -> bool:
        """Step 12.3."""
        return _BREATHING_HZ[0] <= self.hz <= _BREATHING_HZ[1]

    @property
    def is_person(self) -> bool:
        """Steps 12.1 to 12.3."""
        return self.amplitude > _AMPLITUDE_THRESHOLD and self.in_band


def read_whole(frames: Frames) -> Array:
    """All frames at once, as the paper's methods need them."""
    if frames.count * frames.bins > MOST_VALUES_AT_ONCE:
        raise InputError(f"this method takes at most {MOST_VALUES_AT_ONCE:,} values; cut the recording up")
    return frames.read()


def double_centre(frames: Array) -> Array:
    """Step 8: subtract the row and column means."""
    return np.asarray(frames - frames.mean(axis=0) - frames.mean(axis=1, keepdims=True) + frames.mean())


def ahpd_filter(frames: Array, noise_threshold: float = _NOISE_THRESHOLD) -> Array:
    """Steps 8 and 9: centre it, then take the median from columns that peak under the threshold."""
    centred = double_centre(np.abs(frames) if frames.dtype.kind == "c" else frames)
    return np.asarray(centred - np.median(centred, axis=0) * (centred.max(axis=0) < noise_threshold))


def ahpd_peak(frames: Array, frame_rate: float, corrected: bool) -> Peak:
    """Steps 8 to 12.2.

    As printed, bin i of a 1,024-point transform is said to lie at (i - 1) / (frames · dt), and the search
    includes the mirrored half. Corrected, it lies at i / (1,024 · dt), and no recording is cut short.
    """
    length = max(_TRANSFORM_LENGTH, len(frames)) if corrected else _TRANSFORM_LENGTH
    # The mirrored half repeats the first, so the first largest value is never in it but for rounding.
    amplitudes = np.abs(np.fft.rfft(ahpd_filter(frames), length, axis=0))
    index, column = np.unravel_index(amplitudes.argmax(), amplitudes.shape)
    hz = frame_rate * (index / length if corrected else (index - 1) / len(frames))
    return Peak(int(column), float(hz), float(amplitudes[index, column]))


def ahpd_presence(frames: Frames, search: Search, method: str) -> PresenceResult:
    """The result of `detect` for one of `AHPD_METHODS`."""
    first, last = search.bins
    peak = ahpd_peak(read_whole(frames)[:, first : last + 1], search.frame_rate, method == "ahpd-corrected")
    column = first + peak.column
    found = Detection(range_bin=column, range_m=search.range_m(column), breaths_per_minute=60 * peak.hz)
    return PresenceResult(
        source=frames.recording.source,
        method=method,
        basis="fixed",
        pfa=math.nan,
        tests=1,
        detections=(found,) if peak.is_person else (),
        status=Status.of(peak.is_person, conclusive=True),
        frame_rate=search.frame_rate,
        duration_s=frames.count / search.frame_rate,
        warnings=(
            *frames.warnings,
            "AHPD holds no false-alarm rate and errs on about half of real recordings",
        ),
    )
