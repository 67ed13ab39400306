"""Fans and generators: spectral lines above the fastest breathing."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import fft

from rfsense.core.types import Array
from rfsense.presence.detection.breathing import regularity
from rfsense.presence.detection.spectrum import (
    FASTEST_HZ,
    HIGHEST_HZ,
    LOWEST_HZ,
    middle,
    to_coefficients,
    to_series,
)
from rfsense.presence.detection.waveform import circle_centre
from rfsense.presence.sensors.steadiness import is_steady
from rfsense.signals.series import runs, squared

_MOST_LINES = 6
#: A line's peak is at least this many times the median of the block of coefficients around it.
_PROMINENCE = 100
_HARMONICS = np.arange(2, 8)


@dataclass(frozen=True)
class Vibration:
    """A line as the radar sees it, folded by the frame rate, and its power in each cell."""

    hz: float
    power: Array

    def folded_harmonics(self, frame_rate: float) -> Array:
        """Where the line's harmonics fall once folded, which may be among the breathing rates."""
        return np.asarray(np.abs((_HARMONICS * self.hz + frame_rate / 2) % frame_rate - frame_rate / 2))


def remove_vibrations(
    coefficients: Array, power: Array, frame_rate: float, free: Array
) -> tuple[Array, list[Vibration]]:
    """Subtract the lines that outweigh all slow movement in a `free` cell, whose skirts would hide breathing.

    `power` is that of the coefficients. Their first row, the still echo, is not kept.
    """
    per_hz = 2 * len(coefficients) / frame_rate
    first = int(HIGHEST_HZ * per_hz) + 1
    block = min(max(32, round(per_hz)), len(coefficients) - first)
    slow, reach = slice(max(round(LOWEST_HZ * per_hz), 2), first - 2), max(3, round(0.1 * per_hz))
    searched = np.arange(len(coefficients)) >= first
    cleaned = coefficients
    vibrations: list[Vibration] = []
    for _ in range(_MOST_LINES if block >= 8 else 0):
        if (line := _strongest_line(power, searched, free, block, slow)) is None:
            break
        index, cell = line
        if cleaned is coefficients:
            cleaned = coefficients = np.vstack([0 * coefficients[:1], coefficients[1:]])
        near = slice(max(index - reach, first), index + reach + 1)
        searched[near] = False
        series = to_series(cleaned[:, cell])
        if (unwound := _unwound(series, per_hz / 2)) is not None:
            shares = cleaned[:, cell].conj() @ cleaned / power[1:, cell].sum()
            coefficients = coefficients + np.outer(to_coefficients(unwound - series), shares).astype(
                series.dtype
            )
        elif (hz := _peak_hz(series, index / per_hz, frame_rate)) > FASTEST_HZ or (
            hz > HIGHEST_HZ and is_steady(series, frame_rate, hz)
        ):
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
    cells = cells[peaks[cells] > _PROMINENCE / 2 * middle(power[-block:, cells])]
    for cell in cells[(-peaks[cells]).argsort()[:4]]:
        index = int((power[:, cell] * searched).argmax())
        start = min(max(index - block // 2, 1), len(power) - block)
        if peaks[cell] > _PROMINENCE * middle(power[start : start + block, cell]):
            return index, int(cell)
    return None


def _unwound(series: Array, duration_s: float) -> Array | None:
    """A history that winds round a circle at a breathing rate, laid out straight; None for any other.

    At millimetre wavelengths a breath turns the phase many times, and most of its power lies in harmonics
    that would pass for machines.
    """
    if series.dtype.kind != "c":
        return None
    arm = series.astype(complex) - circle_centre(series)
    angle = np.unwrap(np.angle(arm))
    # Noise or a fast machine also makes the angle wander, but in jumps, which are not slow.
    speed = to_coefficients(np.diff(angle))[: int(20 * duration_s)] ** 2
    slow, fast = np.split(speed, [int(2 * HIGHEST_HZ * duration_s)])
    if angle.var() < 1 or slow.sum() < 2 * fast.sum() or regularity(angle, duration_s) < 0.8:
        return None
    return np.asarray(np.abs(arm).mean() * (angle - angle.mean()))


def _peak_hz(series: Array, near_hz: float, frame_rate: float) -> float:
    length = fft.next_fast_len(16 * len(series))
    power = squared(fft.fft(series * np.hanning(len(series)), length))
    centre = round(near_hz / frame_rate * length)
    around = np.arange(centre - 16, min(centre + 16, length // 2) + 1)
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
    weights *= squared(weights).mean(axis=0) > 6 * middle(squared(coefficients[frames // 2 :][-256:]))
    return np.asarray(coefficients - basis @ weights)
