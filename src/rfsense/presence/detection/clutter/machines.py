"""Fans, pumps and generators: spectral lines above the fastest breathing, and what they leave below it."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import fft

from rfsense.core.series import runs, squared
from rfsense.core.types import Array
from rfsense.presence.detection.features import iq
from rfsense.presence.detection.features.order import median
from rfsense.presence.detection.features.spectrum import (
    FASTEST_HZ,
    HIGHEST_HZ,
    LOWEST_HZ,
    to_coefficients,
    to_series,
)
from rfsense.presence.detection.segment import Segment
from rfsense.presence.detection.vitals.spectral_rate import regularity
from rfsense.presence.sensors.steadiness import is_steady

_MOST_LINES, _MOST_TRIES = 6, 4
#: A line's peak is at least this many times the median of the block of coefficients around it.
_PROMINENCE = 100
#: That block is a hertz wide, and if there is room has this many coefficients; with under 8 no line is sought.
_BLOCK, _SMALLEST_BLOCK = 32, 8
#: A line reaches this far to either side.
_LINE_HZ = 0.1
_HARMONICS = np.arange(2, 8)
_OVERSAMPLING = 16


@dataclass(frozen=True)
class Vibration:
    """A line as the radar sees it, folded by the frame rate, and its power in each cell."""

    hz: float
    power: Array

    def folded_harmonics(self, frame_rate: float) -> Array:
        """Where the line's harmonics fall once folded, which may be among the breathing rates."""
        return np.asarray(np.abs((_HARMONICS * self.hz + frame_rate / 2) % frame_rate - frame_rate / 2))

    def explains(self, low_hz: float, high_hz: float, frame_rate: float) -> bool:
        """Whether a peak between two frequencies lies on the line's skirt or on one of its folded harmonics."""
        hz, reach = (low_hz + high_hz) / 2, (high_hz - low_hz) / 2
        is_skirt = abs(self.hz - hz) < reach + 0.1 * self.hz
        return is_skirt or np.abs(self.folded_harmonics(frame_rate) - hz).min() < reach + 0.005 * self.hz


def is_machine_echo(segment: Segment, cell: int) -> bool:
    """Whether a cell holds one echo that swings widely and fast. Its harmonics fold to any rate at all."""
    series, activity = segment.cells.moving[:, cell], segment.activity
    # A machine's echo changes within half a second by about as much as it ever does.
    if series.dtype.kind != "c" or activity.profile[cell] <= 0.4 * activity.variance[cell]:
        return False
    if not iq.repeats(series, slice(0, max(round(segment.frame_rate / FASTEST_HZ), 1))):
        return False
    radius = np.abs(series - iq.circle_centre(series))
    echo = radius.mean() ** 2
    is_alone = radius.var() < segment.noise + 0.003 * echo
    return bool(is_alone and series.var() > iq.WIDE_ARC * echo)


def remove_vibrations(
    coefficients: Array, power: Array, frame_rate: float, free: Array
) -> tuple[Array, list[Vibration]]:
    """Subtract the lines that outweigh all slow movement in a `free` cell, whose skirts would hide breathing.

    `power` is that of the coefficients. Their first row, the still echo, is not kept.
    """
    per_hz = 2 * len(coefficients) / frame_rate
    first = int(HIGHEST_HZ * per_hz) + 1
    block = min(max(_BLOCK, round(per_hz)), len(coefficients) - first)
    if block < _SMALLEST_BLOCK:
        return coefficients, []
    slow, reach = slice(max(round(LOWEST_HZ * per_hz), 2), first - 2), max(3, round(_LINE_HZ * per_hz))
    searched = np.arange(len(coefficients)) >= first
    cleaned = coefficients
    vibrations: list[Vibration] = []
    for number in range(_MOST_LINES):
        if (line := _strongest_line(power, searched, free, block, slow)) is None:
            break
        index, cell = line
        if number == 0:
            cleaned = coefficients = np.vstack([0 * coefficients[:1], coefficients[1:]])
        near = slice(max(index - reach, first), index + reach + 1)
        searched[near] = False
        series = to_series(cleaned[:, cell])
        if (breathing := _demodulated_breathing(series, per_hz / 2)) is not None:
            shares = cleaned[:, cell].conj() @ cleaned / power[1:, cell].sum()
            change = np.outer(to_coefficients(breathing - series), shares)
            coefficients = coefficients + change.astype(series.dtype)
        else:
            hz = _peak_hz(series, index / per_hz, frame_rate)
            if hz > FASTEST_HZ or (hz > HIGHEST_HZ and is_steady(series, frame_rate, hz)):
                vibrations.append(Vibration(hz, power[near].sum(axis=0)))
        cleaned = _without(coefficients, vibrations, frame_rate) if vibrations else coefficients
        power = squared(cleaned)
    return cleaned, vibrations


def _strongest_line(
    power: Array, searched: Array, free: Array, block: int, slow: slice
) -> tuple[int, int] | None:
    """The coefficient and the cell of the strongest line, if there is one."""
    if not (parts := runs(searched)):
        return None
    peaks = reduce(np.maximum, (power[part].max(axis=0) for part in parts))
    (cells,) = (free & (peaks > power[slow].max(axis=0, initial=0))).nonzero()
    if not cells.size:
        return None
    # A peak that is not far above the cell's floor cannot be far above its surroundings either.
    cells = cells[peaks[cells] > _PROMINENCE / 2 * median(power[-block:, cells])]
    for cell in cells[(-peaks[cells]).argsort()[:_MOST_TRIES]]:
        index = int((power[:, cell] * searched).argmax())
        start = min(max(index - block // 2, 1), len(power) - block)
        if peaks[cell] > _PROMINENCE * median(power[start : start + block, cell]):
            return index, int(cell)
    return None


def _demodulated_breathing(series: Array, duration_s: float) -> Array | None:
    """The distance along its circle, for a history that winds to and fro at a breathing rate; None for any other.

    At millimetre wavelengths a breath turns the phase many times, and most of its power lies in harmonics
    that would pass for machines.
    """
    if series.dtype.kind != "c":
        return None
    arm = series.astype(complex) - iq.circle_centre(series)
    angle = np.unwrap(np.angle(arm))
    # Noise or a fast machine also makes the angle wander, but in jumps, which are not slow.
    speed = to_coefficients(np.diff(angle))[: int(20 * duration_s)] ** 2
    slow, fast = np.split(speed, [int(2 * HIGHEST_HZ * duration_s)])
    if angle.var() < 1 or slow.sum() < 2 * fast.sum() or regularity(angle, duration_s) < 0.8:
        return None
    return np.asarray(np.abs(arm).mean() * (angle - angle.mean()))


def _peak_hz(series: Array, near_hz: float, frame_rate: float) -> float:
    """The frequency of the periodogram's peak within one bin of `near_hz`, of either sign."""
    length = fft.next_fast_len(_OVERSAMPLING * len(series))
    power = squared(fft.fft(series * np.hanning(len(series)), length))
    centre = round(near_hz / frame_rate * length)
    around = np.arange(centre - _OVERSAMPLING, min(centre + _OVERSAMPLING, length // 2) + 1)
    return float(around[np.argmax(power[around] + power[-around])] * frame_rate / length)


def _without(coefficients: Array, vibrations: list[Vibration], frame_rate: float) -> Array:
    """Project out the lines and their first harmonics, each free to change a little over the recording."""
    frames = len(coefficients)
    hz = np.concatenate([[line.hz, *line.folded_harmonics(frame_rate)[:2]] for line in vibrations])
    waves = np.exp(2j * np.pi / frame_rate * np.outer(np.arange(frames), hz[hz > HIGHEST_HZ]))
    waves = np.hstack([waves, waves * np.linspace(-1, 1, frames)[:, None]])
    design = to_coefficients(np.hstack([waves.real, waves.imag]))
    design[0] = 0
    basis, strengths, _ = np.linalg.svd(design, full_matrices=False)
    basis = basis[:, strengths > 0.02 * strengths[0]].astype(np.float32)
    weights = basis.T @ coefficients
    # Cells that hold no machine keep their noise whole.
    floor = median(squared(coefficients[frames // 2 :][-256:]))
    weights *= squared(weights).mean(axis=0) > 6 * floor
    return np.asarray(coefficients - basis @ weights)
