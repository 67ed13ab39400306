"""The noise of a spectrogram: a floor over frequency times a gain over time, learnt while signals are on.

Signals only add power, so the noise is what the quietest cells have in common. Frequencies are in cycles a
sample, bin b of n lies at b/n − 1/2, and levels are spectral densities.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.noise.plateaus import Plateau, running, separate_carriers
from rfsense.noise.tracking import ROW_TERMS, track_gain

#: A row is the mean of `FRAMES` half-overlapping Hann frames of `BINS` bins.
BINS, FRAMES = 256, 8
ROW_SAMPLES = BINS * FRAMES // 2
#: Rows that are averaged again, to show a faint signal that a single row cannot.
_POOLED = 16
#: How far the floor's shape may wander between one window and the next.
_DRIFT = 0.02


@dataclass(frozen=True)
class NoiseModel:
    """The noise of a cell is the greater of `gain` × `floor` and `fixed`.

    Attributes:
        floor: The noise of each bin at a gain of one.
        fixed: The noise of the stopband, which may arise after the gain; 0 in the passband.
        error: The relative standard error of each bin's floor.
        steady: What each bin holds at its quietest: the floor, and what never stops.
        gain: The gain of each row.
        plateaus: The steady, noise-like signals that are part of the floor.
        doubt: Why the floor may be a signal, or None.
        is_noise: False if the recording is constant between its signals, and the floor only a limit.
    """

    floor: Array
    fixed: Array
    error: Array
    steady: Array
    gain: Array
    plateaus: tuple[Plateau, ...] = ()
    doubt: str | None = None
    is_noise: bool = True

    def spectra(self, size: int) -> Array:
        """Upper estimates of `floor` and `fixed`, `(2, size)`, as frames of `size` samples see them."""
        spectra = np.array([self.floor * (1 + 2 * self.error), self.fixed])
        if size < BINS:
            return np.asarray(spectra @ _blurring(size))
        if size > BINS:  # a finer bin beside a steep edge holds more than the coarse one that blurs it
            spectra = np.maximum(
                spectra, np.maximum(np.roll(spectra, 1, axis=1), np.roll(spectra, -1, axis=1))
            )
            spectra = np.roll(spectra.repeat(size // BINS, axis=1), -(size // BINS // 2), axis=1)
        return spectra

    def frame_gain(self, hop: int, frames: int) -> Array:
        """An upper estimate of the gain in each of `frames` frames, `hop` samples apart."""
        rows = max(hop // ROW_SAMPLES, 1)
        padded = np.pad(self.gain, (1, 2 * rows + 2), mode="edge")
        gain = np.maximum(np.maximum(padded[:-2], padded[2:]), padded[1:-1]).astype(np.float32)
        if rows == 1:
            return np.asarray(gain.repeat(ROW_SAMPLES // hop)[:frames])
        return np.asarray(gain[: frames * rows].reshape(frames, rows).max(axis=1))

    def density(self, low: float, high: float) -> float:
        """The mean floor in a band."""
        first, last = round((low + 0.5) * BINS), round((high + 0.5) * BINS)
        return float(self.floor.take(range(first, last + 1), mode="wrap").sum()) / (last + 1 - first)


def learn_noise(
    rows: Array, brief: Array, is_live: Array, least: float, is_real: bool, prior: NoiseModel | None
) -> NoiseModel:
    """Learn the noise of one window of a recording.

    Args:
        rows: Its spectrogram, `(rows, BINS)`.
        brief: Part of it in rows of much shorter frames, `(rows, bins)`, which fit between packets.
        is_live: Which of `rows` hold samples.
        least: The lowest floor that is credible.
        is_real: Whether the spectrum is that of real samples, and so mirrored.
        prior: The noise of the window before. A band that has risen since then holds a signal.

    Returns:
        The model, at a median gain of one.
    """
    live = rows if is_live.all() else rows[is_live]
    gaps, early = _floor_in_gaps(brief), max(len(brief) * brief.shape[1] // BINS, 1)
    # A bin that is lower between packets than in any row says nothing of the gain.
    is_seen = running(live[:early].min(axis=0), 9, "median") < gaps
    reference = prior or _shape(live, np.ones(len(live), np.float32), gaps, least, is_real, None)
    gain, is_usual = _gain(live, reference, is_seen)
    level = float(np.median(gain))
    scaled = None if prior is None else (np.maximum(level * prior.floor, prior.fixed), prior.error)
    model = _shape(
        live[is_usual], gain[is_usual] / level, gaps * level / gain[:early].min(), least, is_real, scaled
    )
    gain = _gain(live, model, is_seen)[0] if prior is None else gain / level
    gain = np.interp(np.arange(len(rows)), np.flatnonzero(is_live), gain)
    fixed = model.fixed * gain.max()
    return NoiseModel(model.floor, fixed, model.error, model.steady, gain, model.plateaus, model.doubt)


def _gain(rows: Array, model: NoiseModel, is_seen: Array) -> tuple[Array, Array]:
    is_telling = is_seen & (model.fixed == 0) & (model.steady < 2 * model.floor)
    for plateau in model.plateaus:
        is_telling[np.arange(plateau.first, plateau.stop) % BINS] = False
    return track_gain(rows, model.floor, np.flatnonzero(is_telling))


def _shape(
    rows: Array, gain: Array, gaps: Array, least: float, is_real: bool, prior: tuple[Array, Array] | None
) -> NoiseModel:
    """The floor of rows at a known gain."""
    rows = rows / gain[:, None].astype(np.float32)
    steady, count, spread = quietest(rows, ROW_TERMS, max(len(rows) // 128, 3))
    terms = ROW_TERMS * count
    # A signal too faint to stand out of single cells does so from their means, over time or over frequency.
    if len(rows) >= 6 * _POOLED:
        pooled = rows[: len(rows) // _POOLED * _POOLED].reshape(-1, _POOLED, BINS).mean(axis=1)
        lower, count, _ = quietest(pooled, ROW_TERMS * _POOLED, 4)
        is_lower = lower * (1 + 3 / np.sqrt(ROW_TERMS * _POOLED * count)) < steady
        steady, terms = (
            np.where(is_lower, lower, steady),
            np.where(is_lower, ROW_TERMS * _POOLED * count, terms),
        )
    weights = np.eye(BINS // _POOLED).repeat(_POOLED, axis=0) / (_POOLED * steady[:, None] + 1e-30)
    lower, count, _ = quietest(
        rows @ weights.astype(np.float32), ROW_TERMS * _POOLED / 2, max(len(rows) // 32, 4)
    )
    steady = steady * np.where(
        lower * (1.1 + 3 / np.sqrt(ROW_TERMS * _POOLED / 2 * count)) < 1, lower, 1
    ).repeat(_POOLED)
    steady = np.maximum(steady, least)
    is_in_gaps = steady > 2 * gaps
    error = running(1 / np.sqrt(terms), 9, "median")
    seen = np.where(is_in_gaps, np.maximum(gaps, least), steady)
    is_stationary = is_in_gaps | (spread * ROW_TERMS < 1.3)
    floor, error = _smoothed(seen, np.where(is_in_gaps, 0.2, error), error * np.sqrt(terms) > 0.7)
    if prior is not None:
        floor, error = _updated(*prior, floor, error)
    floor, is_passband, plateaus, doubt = separate_carriers(floor, is_stationary, is_real)
    return NoiseModel(floor, np.where(is_passband, 0, floor), error, steady, np.ones(1), plateaus, doubt)


def _smoothed(levels: Array, error: Array, is_sure: Array) -> tuple[Array, Array]:
    """Average neighbouring bins, except where a bin stands clearly above them, or `is_sure` to be far below."""
    median = running(levels, 9, "median")
    is_plain = (levels < median * (1 + 4 * error)) & ~(is_sure & (levels < median / 3))
    is_near = is_plain & (levels > median * (1 - 4 * error))
    mean = np.exp(running(np.log(np.where(is_near, levels, median) / median), 9, "mean")) * median
    return np.where(is_plain, mean * (1 + error**2 / 2), levels), np.where(is_plain, error / 2, error)


def _updated(old: Array, old_error: Array, new: Array, error: Array) -> tuple[Array, Array]:
    """Average two estimates that agree. The floor falls at once, but rises only slowly, and not under a signal."""
    before, now = old_error**2 + _DRIFT**2, error**2
    ratio, tolerance = new / old, 1 + 3 * np.sqrt(before + now)
    floor = (old * now + new * before) / (before + now)
    floor = np.where(ratio > tolerance, old * np.where(ratio < 2, 1 + _DRIFT, 1), floor)
    is_lower = ratio * tolerance < 1
    merged = np.where(ratio > tolerance, old_error, np.sqrt(before * now / (before + now)))
    return np.where(is_lower, new, floor), np.where(is_lower, error, merged)


def _floor_in_gaps(brief: Array) -> Array:
    """What each bin falls to in brief gaps that keep coming. One dip alone may be the receiver's."""
    if len(brief) < 64:
        return np.full(BINS, np.inf)
    parts = np.array_split(brief, 4)
    lowest = np.sort([quietest(part, ROW_TERMS, max(len(part) // 256, 2))[0] for part in parts], axis=0)[2]
    places = np.arange(BINS) * brief.shape[1] / BINS
    return np.asarray(
        np.exp(np.interp(places, np.arange(len(lowest)), np.log(lowest + 1e-37), period=len(lowest)))
    )


@cache
def _blurring(size: int) -> Array:
    """The weight of each of `BINS` bins in each bin of a shorter Hann frame, `(BINS, size)`."""
    response = abs(np.fft.fft(np.sin(np.pi * np.arange(size) / size) ** 2, BINS)) ** 2
    weights = response[(np.arange(BINS)[:, None] - np.arange(size) * (BINS // size)) % BINS]
    return np.asarray(weights / response.sum())


def quietest(cells: Array, terms: float, least: int) -> tuple[Array, Array, Array]:
    """The mean, size and relative variance of the lowest cluster in each column of `cells`.

    Each cell is a mean of `terms` independent powers. From the column's lowest cell, the cluster takes in
    whatever lies within 2.75 standard deviations of its mean, until that stops rising. It has `least` members
    or more.
    """
    from scipy.special import gammainc

    reach = 1 + 2.75 / math.sqrt(terms)
    bias = gammainc(terms + 1, terms * reach) / gammainc(terms, terms * reach)
    mean, count, square = _cluster(
        np.ascontiguousarray(cells, np.float32), reach / bias, min(least, len(cells))
    )
    return mean / bias, count, square - 1


@kernel
def _cluster(cells: Array, reach: float, least: int) -> Array:
    rows, columns = cells.shape
    limit = np.full(columns, np.inf, np.float32)
    for row in range(rows):
        for c in range(columns):
            limit[c] = min(limit[c], max(cells[row, c] * np.float32(reach), np.float32(1e-30)))
    total, count, square = np.empty((3, columns), np.float32)
    for _ in range(100):
        for c in range(columns):
            total[c] = count[c] = square[c] = 0
        for row in range(rows):
            for c in range(columns):
                value = min(cells[row, c] / limit[c], np.float32(2))
                inside = np.float32(value <= 1)
                total[c] += inside * value
                square[c] += inside * value * value
                count[c] += inside
        out, is_settled = np.empty((3, columns)), True
        for c in range(columns):
            mean = total[c] / count[c]
            out[0, c], out[1, c], out[2, c] = mean * limit[c], count[c], square[c] / count[c] / (mean * mean)
            rise = mean * reach if count[c] >= least else max(mean * reach, 2.0)
            is_settled &= rise < 1.01
            limit[c] *= max(rise, 1)
        if is_settled:
            break
    return out
