"""Fans and generators: spectral lines above the fastest breathing."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from rfsense.core.types import Array
from rfsense.presence.breathing import circle_centre, regularity
from rfsense.presence.cells import HIGHEST_HZ, LOWEST_HZ, middle, squared, to_coefficients, to_series

_MOST_LINES = 8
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


def remove_vibrations(coefficients: Array, frame_rate: float) -> tuple[Array, list[Vibration]]:
    """Subtract the lines that outweigh all slow movement in their cell, whose skirts would hide breathing."""
    per_hz = 2 * len(coefficients) / frame_rate
    first = int(HIGHEST_HZ * per_hz) + 1
    block = min(max(32, round(per_hz)), len(coefficients) - first)
    vibrations: list[Vibration] = []
    if block < 8:
        return coefficients, vibrations
    searched = np.ones(len(coefficients), dtype=bool)
    searched[:first] = False
    for _ in range(_MOST_LINES):
        power = squared(coefficients)
        line = _strongest_line(power, searched, block, slice(max(round(LOWEST_HZ * per_hz), 2), first - 2))
        if line is None:
            break
        index, cell = line
        reach = max(3, round(0.1 * per_hz))
        near = slice(max(index - reach, first), index + reach + 1)
        searched[near] = False
        series = to_series(coefficients[:, cell])
        if (unwound := _unwound(series, per_hz / 2)) is not None:
            change, recorded = to_coefficients(unwound - series), coefficients[:, cell]
            shares = recorded.conj() @ coefficients / squared(recorded).sum()
            coefficients = coefficients + np.outer(change, shares).astype(coefficients.dtype)
        elif (hz := _peak_hz(series, index / per_hz, frame_rate)) > HIGHEST_HZ:
            vibrations.append(Vibration(hz, power[near].sum(axis=0)))
            coefficients = _without_line(coefficients, hz / frame_rate)
    return coefficients, vibrations


def _strongest_line(power: Array, searched: Array, block: int, slow: slice) -> tuple[int, int] | None:
    """The coefficient and the cell of the strongest line, if there is one."""
    peaks = power.max(axis=0, where=searched[:, None], initial=0)
    slow_peaks = power[slow].max(axis=0, initial=0)
    # A peak that is not far above the cell's floor cannot be far above its surroundings either.
    cells = np.flatnonzero((peaks > slow_peaks) & (peaks > _PROMINENCE / 2 * middle(power[-block:])))
    for cell in cells[np.argsort(-peaks[cells])[:4]]:
        index = int(np.argmax(power[:, cell] * searched))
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
    arm = series - circle_centre(series.astype(complex))
    angle = np.unwrap(np.angle(arm))
    power = to_coefficients(angle) ** 2
    slow, fast = np.split(power[max(int(LOWEST_HZ * duration_s), 1) :], [int(2 * HIGHEST_HZ * duration_s)])
    if slow.sum() < max(1, 3 * fast.sum()) or regularity(angle, duration_s) < 0.8:
        return None
    return np.asarray(np.abs(arm).mean() * (angle - angle.mean()))


def _peak_hz(series: Array, near_hz: float, frame_rate: float) -> float:
    length = fft.next_fast_len(16 * len(series))
    power = squared(fft.fft(series * np.hanning(len(series)), length))
    centre = round(near_hz / frame_rate * length)
    around = np.arange(centre - 16, min(centre + 16, length // 2) + 1)
    return float(around[np.argmax(power[around] + power[-around])] * frame_rate / length)


def _without_line(coefficients: Array, cycles_per_frame: float) -> Array:
    """Project out a sinusoid whose amplitude and phase may change a little over the recording."""
    frames = len(coefficients)
    wave = np.exp(2j * np.pi * cycles_per_frame * np.arange(frames))[:, None]
    waves = wave * np.linspace(-1, 1, frames)[:, None] ** np.arange(2)
    basis = np.linalg.qr(to_coefficients(np.hstack([waves.real, waves.imag])))[0].astype(np.float32)
    return np.asarray(coefficients - basis @ (basis.T @ coefficients))
