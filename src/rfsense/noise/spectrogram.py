"""The noise of a spectrogram: a floor over frequency times a gain over time, learnt while signals are on.

Signals only add power, so the noise is what the quietest cells have in common. Frequencies are in cycles a
sample, bin b of n lies at b/n − 1/2, and levels are spectral densities.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol

import numpy as np

from rfsense.core.types import Array
from rfsense.noise.gaps import between_channels, between_packets, quietest, spread_out
from rfsense.noise.plateaus import Plateau, running, separate_carriers, wide_bands, with_skirts
from rfsense.noise.tracking import MOST_SWING, ROW_TERMS, find_compression, track_gain

#: A row is the mean of `FRAMES` half-overlapping Hann frames of `BINS` bins.
BINS, FRAMES = 256, 8
ROW_SAMPLES = BINS * FRAMES // 2
#: The bins of the frames that fit between packets.
BRIEF_BINS = 16
#: Rows that are averaged again, to show a faint signal that a single row cannot.
_POOLED = 16
#: How far the floor's shape may wander between one window and the next.
_DRIFT = 0.02
#: The skirts of a wide signal that is on for this share of the time are part of the floor.
_NEARLY_ALWAYS = 0.95
#: A gain that often rises by this factor from one row to the next swings quickly.
_QUICK = 1.1
#: A gain that moves by less than this factor does not bend the floor.
_LEAST_SWING = 1.3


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
            ring, within = np.concatenate([spectra[:, -1:], spectra, spectra[:, :2]], axis=1), size // BINS
            spectra = np.maximum(np.maximum(ring[:, :-2], ring[:, 2:]), ring[:, 1:-1])
            spectra = spectra.repeat(within, axis=1)[:, within // 2 :][:, :size]
        return spectra

    def frame_gain(self, hop: int, frames: int) -> Array:
        """An upper estimate of the gain in each of `frames` frames, `hop` samples apart."""
        rows = max(hop // ROW_SAMPLES, 1)
        padded = self.gain.take(np.arange(-1, len(self.gain) + 2 * rows + 2), mode="clip")
        gain = np.maximum(np.maximum(padded[:-2], padded[2:]), padded[1:-1]).astype(np.float32)
        if rows == 1:
            return np.asarray(gain.repeat(ROW_SAMPLES // hop)[:frames])
        return np.asarray(gain[: frames * rows].reshape(frames, rows).max(axis=1))

    def scaled(self, factor: float) -> "NoiseModel":
        """The same noise, `factor` times as strong."""
        plateaus = tuple(replace(plateau, beside=plateau.beside * factor) for plateau in self.plateaus)
        floor, fixed, steady = self.floor * factor, self.fixed * factor, self.steady * factor
        return replace(self, floor=floor, fixed=fixed, steady=steady, plateaus=plateaus)

    def lasting_gain(self) -> Array:
        """The gain without its quick swings."""
        is_swinging = np.count_nonzero(self.gain[1:] > _QUICK * self.gain[:-1]) > 2
        return running(self.gain, 2 * _POOLED - 1, "median", "nearest") if is_swinging else self.gain

    def density(self, low: float, high: float) -> float:
        """The mean floor in a band."""
        first, last = round((low + 0.5) * BINS), round((high + 0.5) * BINS)
        return float(self.floor.take(range(first, last + 1), mode="wrap").sum()) / (last + 1 - first)


class OtherScales(Protocol):
    """The start of a window in other frames. They are computed only if the noise has to be learnt anew."""

    def brief(self) -> Array:
        """Rows of frames so short that they fit between packets, `(rows, BRIEF_BINS)`; only those that hold samples."""

    def fine(self) -> Array:
        """Frames so long that they resolve the gaps between channels, `(frames, bins)`."""


def learn_noise(
    rows: Array, others: OtherScales, is_live: Array, least: float, is_real: bool, prior: NoiseModel | None
) -> NoiseModel:
    """Learn the noise of one window of a recording.

    Args:
        rows: Its spectrogram, `(rows, BINS)`.
        others: Its start at other scales.
        is_live: Which of `rows` hold samples.
        least: The lowest floor that is credible.
        is_real: Whether the spectrum is that of real samples, and so mirrored.
        prior: The noise of the window before. A band that has risen since then holds a signal.

    Returns:
        The model, at a median gain of one.
    """
    if prior and is_live.all() and (unchanged := _if_unchanged(rows, prior)):
        return unchanged
    places, brief = np.flatnonzero(is_live), others.brief()
    places, brief = places[~find_compression(rows[places])], brief[~find_compression(brief)]
    live = rows[places]
    gaps, early = between_packets(brief, BINS), max(len(brief) * brief.shape[1] // BINS, 1)
    # A bin that is lower between packets than in any row says nothing of the gain.
    is_seen = running(live[:early].min(axis=0), 9, "median") < gaps
    reference = prior or _shape(live, gaps, np.full(BINS, np.inf), least, is_real, None)
    gain, is_usual = _gain(live, reference, is_seen)
    level = _median(gain)
    scaled = None if prior is None else (_highest_floor(prior, level), prior.error)
    gaps, gain = gaps * level / gain[:early].min(), gain / level
    usual = live[is_usual] / gain[is_usual, None].astype(np.float32)
    valleys = _valleys(others.fine(), places, gain, len(rows))
    model = _shape(usual, gaps, valleys, least, is_real, scaled)
    if prior is None:
        gain = _gain(live, model, is_seen)[0]
    floor = model.floor * _bend(usual, model, gain.max() / gain.min())
    steadied = live / gain[:, None].astype(np.float32)
    is_on = np.count_nonzero(steadied > 4 * floor.astype(np.float32), axis=0) > _NEARLY_ALWAYS * len(live)
    if (plateaus := model.plateaus + wide_bands(is_on, floor)) and len(live) >= _POOLED:
        floor = with_skirts(floor, np.median(_pooled(steadied), axis=0), plateaus)
    gain = np.interp(np.arange(len(rows)), places, gain)
    return replace(model, floor=floor, fixed=model.fixed * gain.max(), gain=gain)


def _if_unchanged(rows: Array, prior: NoiseModel) -> NoiseModel | None:
    """The prior at this window's gain, if its shape still holds and this window could not better it."""
    terms = ROW_TERMS * len(rows)
    if prior.doubt or len(rows) < 8 * _POOLED or _median(prior.error) > 0.75 / np.sqrt(terms):
        return None
    gain = _gain(rows, prior, np.ones(BINS, bool))[0]
    if gain[: 4 * _POOLED].max() > 2 * prior.gain[-1]:  # packets with brief gaps would look the same
        return None
    if gain.max() > MOST_SWING * gain.min():  # so would noise that is pressed down
        return None
    count = len(rows) // _POOLED
    weights = (1 / _POOLED / gain[: count * _POOLED]).astype(np.float32).reshape(count, 1, _POOLED)
    pooled = (weights @ rows[: count * _POOLED].reshape(count, _POOLED, BINS))[:, 0]
    ratios = (pooled / np.minimum(prior.floor, 1.15 * prior.steady).astype(np.float32)).T
    ratios[prior.fixed > 0] **= 0.5  # the stopband follows the gain only in part
    usual = np.sort(ratios)[:, count // 2].reshape(-1, _POOLED)
    # A narrow rise is a signal, which the floor would not follow anyway. A wide one, or any fall, is news.
    moved = abs(np.sort(usual)[:, _POOLED // 2] - 1).max() - 2 / np.sqrt(terms)
    parts = _pooled(ratios)
    if moved > 2 * _DRIFT or usual.min() < 0.7 or ratios.min() < 0.5 or parts.min() < 0.83:
        return None
    level = _median(gain)
    return replace(
        prior.scaled(level), fixed=np.where(prior.fixed, prior.floor * gain.max(), 0), gain=gain / level
    )


def _highest_floor(prior: NoiseModel, gain: float) -> Array:
    """The most that a floor can be at another `gain`, of which noise that arises after it takes no notice."""
    if gain > 1:  # then the gain has risen by more than it seems to
        return np.maximum(prior.floor * gain * min(gain, 2), prior.fixed)
    flattened = np.minimum(prior.floor, gain * _passband(prior)[1])
    return np.asarray(np.maximum(np.maximum(gain * prior.floor, flattened), prior.fixed))


def _passband(model: NoiseModel) -> tuple[Array, float]:
    """The bins of the passband that show only noise, and its usual level."""
    is_clear = (model.fixed == 0) & (model.steady < 2 * model.floor)
    for plateau in model.plateaus:
        is_clear[np.arange(plateau.first, plateau.stop) % BINS] = False
    return is_clear, _median(model.floor[is_clear] if is_clear.any() else model.floor)


def _pooled(rows: Array) -> Array:
    groups = rows[: len(rows) // _POOLED * _POOLED].reshape(-1, _POOLED, rows.shape[1])
    return np.asarray(np.full(_POOLED, 1 / _POOLED, np.float32) @ groups)


def _median(values: Array) -> float:
    return float(np.sort(values)[len(values) // 2])


def _valleys(fine: Array, places: Array, gain: Array, rows: int) -> Array:
    """The noise between channels, from the frames whose rows are all among `places`, which have this `gain`."""
    if not len(fine):
        return np.full(BINS, np.inf)
    known = np.zeros(rows)
    known[places] = gain
    step = fine.shape[1] // 2 // ROW_SAMPLES
    lowest = running(known, 2 * step + 1, "min", "nearest")[step // 2 :: step][: len(fine)]
    frames = np.flatnonzero(lowest)
    return between_channels(fine[frames] / lowest[frames, None].astype(np.float32), BINS)


def _bend(rows: Array, model: NoiseModel, swing: float) -> Array:
    """The most by which each bin's floor is exceeded at some gain, in `rows` at a gain of one.

    Noise that arises after the gain flattens the passband when the gain falls. That moves all bins of one level
    alike, wherever they lie, and by less than the gain's `swing`.
    """
    bins = np.flatnonzero(model.fixed == 0)
    bins, count = bins[np.argsort(model.floor[bins])][len(bins) % 8 :], len(rows) // _POOLED
    if swing < _LEAST_SWING or count < 8 or len(bins) < 32 or np.ptp(np.log(model.floor[bins])) < 0.5:
        return np.ones(BINS)
    classes = (_pooled(rows)[:, bins] / model.floor[bins]).reshape(count, 8, -1)
    ratios = np.sort(classes)[..., classes.shape[2] // 2]
    ratios /= np.maximum(ratios.min(axis=1, keepdims=True), 1)
    ratios = np.minimum(ratios[1:], ratios[:-1])
    highest = np.where(ratios < min(swing, 4), ratios, 1).max(axis=0)
    lifts, levels = np.where(highest > 1.08, highest, 1), model.floor[bins].reshape(8, -1).mean(axis=1)
    beyond = lifts[0] * max(lifts[0] / lifts[1], 1)
    return np.where(model.fixed, 1, np.interp(model.floor, [model.floor[bins[0]], *levels], [beyond, *lifts]))


def _gain(rows: Array, model: NoiseModel, is_seen: Array) -> tuple[Array, Array]:
    is_clear, level = _passband(model)
    return track_gain(rows, model.floor, np.flatnonzero(is_seen & is_clear & (2 * model.floor > level)))


def _shape(
    rows: Array, gaps: Array, valleys: Array, least: float, is_real: bool, prior: tuple[Array, Array] | None
) -> NoiseModel:
    """The floor of rows at a gain of one, whose noise is seen at `gaps` in time and `valleys` in frequency."""
    steady, count, spread = quietest(rows, ROW_TERMS, max(len(rows) // 128, 3))
    terms = ROW_TERMS * count
    # A signal too faint to stand out of single cells does so from their means, over time or over frequency.
    if len(rows) >= 6 * _POOLED:
        lower, count, _ = quietest(_pooled(rows), ROW_TERMS * _POOLED, 4)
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
    # Short frames flatten a narrow hump, which is no sign of gaps.
    is_in_gaps = np.minimum(steady, spread_out(steady @ _blurring(BRIEF_BINS), BINS)) > 2 * gaps
    error = running(1 / np.sqrt(terms), 9, "median")
    seen = np.where(is_in_gaps, np.maximum(gaps, least), steady)
    is_stationary = is_in_gaps | (spread * ROW_TERMS < 1.3)
    floor, error = _smoothed(seen, np.where(is_in_gaps, 0.2, error), error * np.sqrt(terms) > 0.7)
    if prior is not None:
        floor, error = _updated(*prior, floor, error)
    floor, is_passband, plateaus, doubt = separate_carriers(
        floor, np.maximum(valleys, least), is_stationary, is_real
    )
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
    # Where part of the floor has fallen, the gain was read too low, and the rest only seems to have risen.
    lower, usual = np.sort(new / old)[[BINS // 16, BINS // 2]]
    old = old * (usual if lower < 0.85 and 1 < usual < 1.5 else 1)
    before, now = old_error**2 + _DRIFT**2, error**2
    ratio, tolerance = new / old, 1 + 3 * np.sqrt(before + now)
    floor = (old * now + new * before) / (before + now)
    floor = np.where(ratio > tolerance, old * np.where(ratio < 2, 1 + _DRIFT, 1), floor)
    is_lower = ratio * tolerance < 1
    merged = np.where(ratio > tolerance, old_error, np.sqrt(before * now / (before + now)))
    return np.where(is_lower, new, floor), np.where(is_lower, error, merged)


@cache
def _blurring(size: int) -> Array:
    """The weight of each of `BINS` bins in each bin of a shorter Hann frame, `(BINS, size)`."""
    response = abs(np.fft.fft(np.sin(np.pi * np.arange(size) / size) ** 2, BINS)) ** 2
    weights = response[(np.arange(BINS)[:, None] - np.arange(size) * (BINS // size)) % BINS]
    return np.asarray(weights / response.sum())
