"""Which parts of a steady spectrum are the receiver's own, and which are signals that never stop."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from rfsense.core.series import runs
from rfsense.core.types import Array

#: A receiver's passband has no hump narrower than this share of the band, nor one higher than `_RIPPLE`.
_NARROWEST, _RIPPLE = 0.2, 2.0
#: A narrow hump is a signal from this height over the floor beside it, and from so many standard errors.
_FAINTEST, _ERRORS = 0.2, 10.0
#: Echoes put ripples of up to this height on a wide signal.
_ECHO = 20.0
#: A band around the tuning that stands this far above the rest is behind a filter. Under that lies only
#: what leaks from it, so the floor goes no lower.
_STOPBAND = 5e3
#: A plateau's skirt counts this many times over, since it comes in clicks.
_SKIRT_MARGIN = 2.0
#: Tilt and ripple change the floor by less than this factor over a 32nd of the band.
_SLOPE = 1.5
#: With each 15% of its height in decibels, a Lorentzian hump widens by 1.37 or more; a Gaussian, by 1.2 or less.
_WIDENING = 1.26


@dataclass(frozen=True)
class Plateau:
    """A steady, noise-like signal in the bins from `first` to `stop`, and the noise beside it."""

    first: int
    stop: int
    beside: float


def running(
    values: Array, size: int, kind: Literal["median", "mean", "min", "max"], ends: str | float = "wrap"
) -> Array:
    """A running statistic. Beyond the ends lies what SciPy's mode `ends` gives, or the number `ends`."""
    filters = {
        "median": ndimage.median_filter,
        "mean": ndimage.uniform_filter1d,
        "min": ndimage.minimum_filter1d,
        "max": ndimage.maximum_filter1d,
    }
    mode, outside = (ends, 0.0) if isinstance(ends, str) else ("constant", ends)
    return np.asarray(filters[kind](values, size, mode=mode, cval=outside))


def separate_carriers(
    steady: Array, valleys: Array, is_stationary: Array, is_real: bool
) -> tuple[Array, Array, tuple[Plateau, ...], str | None]:
    """Take the carriers out of a steady spectrum.

    A wide, stationary signal stays in, since bursts on top of it are found best against it. `valleys` is the
    lowest level that finer frames show within each bin.

    Returns:
        The floor; which bins are in the passband; the signals left in the floor; and why the floor may be a
        signal, or None.
    """
    size = len(steady)
    smooth = running(steady, 3, "median")
    base = _opened(smooth, _NARROWEST * size / (2 if is_real else 1))
    # Channels too close for these bins look like one wide hump, but the noise shows all along it.
    # It takes several valleys to tell that from the notches of a receiver.
    bank = 1 / _opened(1 / _opened(np.minimum(smooth, valleys), size / 10), size / 4)
    bank = _opened(bank, _NARROWEST * size / (2 if is_real else 1))
    is_bank = _widened(_RIPPLE * bank < running(base, 5, "min"), 1.3 * bank < base)
    base = np.where(is_bank, bank, base)
    plateaus, doubt = [], None
    narrow = _opened(smooth, size / 20)
    if (
        narrow[size // 2] > _STOPBAND * base[size // 2]
        and np.mean(is_stationary[narrow > narrow.max() / 10]) > 0.5
    ):
        base = narrow
    receiver, wide, beside = base.copy(), _opened(smooth, 5), float(np.median(base))
    for peak in {size // 2, int(wide.argmax())}:
        colour = _colour(wide, peak, beside)
        if colour is not None and np.mean(is_stationary[colour > _RIPPLE * beside]) > 0.5:
            base = np.maximum(base, colour)
            receiver = np.where(colour > beside, np.minimum(receiver, beside), receiver)
    for _ in range(4):
        first, stop = _highest_band(receiver)
        inside, outside = np.arange(first, stop) % size, np.arange(stop, first + size) % size
        if len(outside) < 8:
            break
        top, beside = np.median(receiver[inside]), np.median(receiver[outside])
        is_centred = abs((first + stop) / 2 % size - size / 2) < size / 32 or is_real
        is_filter = is_centred and top > _STOPBAND * np.quantile(receiver[outside], 0.2)
        if is_filter or not (
            _has_sharp_edges(receiver, first, stop)
            or (_has_shelf(receiver[outside], size, is_centred) and _has_slopes(receiver))
        ):
            if len(inside) * (2 if is_real else 1) < 0.7 * size and top > 10 * beside:
                doubt = (
                    "part of the band stands far above the rest throughout; that was taken for the receiver's "
                    "passband, though a signal that fills it would look the same"
                )
            break
        beside = max(beside, min(receiver[(first - 4) % size], receiver[(stop + 3) % size], 2 * beside))
        hump = _widened(np.isin(np.arange(size), inside), receiver > 1.2 * beside)
        receiver[hump] = beside
        if np.mean(is_stationary[inside]) > 0.5:
            plateaus.append(Plateau(first, stop, float(beside)))
            base = np.where(hump & (narrow < _ECHO * base), narrow, base)
        else:
            base[hump] = beside
    is_passband = receiver > receiver.max() / 4
    is_carrier = _widened(steady > _RIPPLE * base, steady > 1.15 * base)
    if np.mean(is_stationary[is_passband] | is_carrier[is_passband]) < 0.5:
        doubt = "the noise could not be seen: the quietest level of the band fluctuates as a signal does"
    floor = np.maximum(np.where(is_carrier, base, steady), receiver.max() / _STOPBAND)
    return floor, is_passband, tuple(plateaus), doubt


def wide_bands(is_on: Array, floor: Array) -> tuple[Plateau, ...]:
    """The runs of bins that are on and as wide as a plateau, each with the floor at its edges."""
    return tuple(
        Plateau(band.start, band.stop, float(min(floor[band.start], floor[band.stop - 1])))
        for band in runs(running(is_on, 5, "median"))
        if band.stop - band.start > _NARROWEST * len(floor)
    )


def faint_bands(floor: Array, error: float) -> list[tuple[int, int, float]]:
    """The first bin, the end and the relative height of each narrow hump that was too low to be taken out of a floor.

    It must stand on a floor that is level on both sides, as ripple and a filter's peaking do not. A hump at the
    tuning is 1/f noise.
    """
    size = len(floor)
    rise = floor / _opened(running(floor, 3, "median"), _NARROWEST * size / 2) - 1
    least = np.hypot(_FAINTEST, _ERRORS * error)
    is_in = _widened(running(rise, 3, "min") > least, rise > least / 2)
    bands = []
    for band in runs(is_in):
        first, stop = band.start, band.stop
        reach, height = max(stop - first, size // 32) + 1, float(rise[band].mean())
        if reach <= first and stop + reach <= size and not first <= size // 2 < stop:
            sides = np.r_[floor[first - reach : first - 1], floor[stop + 1 : stop + reach]]
            if sides.max() / sides.min() - 1 < height / 2:
                bands.append((first, stop, height))
    return bands


def with_skirts(floor: Array, usual: Array, plateaus: tuple[Plateau, ...]) -> Array:
    """The floor, raised where the `usual` level slopes away from a plateau.

    Such a skirt is made of the clicks of the signal's symbols. The quietest cells lie between them.
    """
    size, floor = len(floor), floor.copy()
    for plateau in plateaus:
        steps = np.arange((size - plateau.stop + plateau.first) // 2)
        for bins in (plateau.stop + steps) % size, (plateau.first - 1 - steps) % size:
            skirt = np.minimum.accumulate(usual[bins]) - plateau.beside
            floor[bins] = np.maximum(
                floor[bins], plateau.beside + _SKIRT_MARGIN * skirt.clip(max=_ECHO * plateau.beside)
            )
    return floor


def _opened(spectrum: Array, width: float) -> Array:
    """The spectrum without humps narrower than `width` bins."""
    return running(running(spectrum, int(width) | 1, "min"), int(width) | 1, "max")


def _widened(marked: Array, allowed: Array) -> Array:
    """The runs of `allowed` that hold a marked bin."""
    labels = np.cumsum(~allowed)
    labels[labels == labels[-1]] *= not allowed[0]  # the last run goes on into the first
    return np.asarray(marked | (allowed & (np.bincount(labels, marked & allowed)[labels] > 0)))


def _highest_band(spectrum: Array) -> tuple[int, int]:
    """The bins around the highest that lie within 6 dB of it, or within half its height if that is less."""
    size, peak, top = len(spectrum), int(spectrum.argmax()), spectrum.max()
    height = top / spectrum.min()
    is_low = np.roll(spectrum, -peak) < top / min(np.sqrt(height), 4)
    if height < _RIPPLE:
        return 0, size
    return peak - int(is_low[::-1].argmax()), peak + int(is_low.argmax())


def _has_sharp_edges(spectrum: Array, first: int, stop: int) -> bool:
    """Whether most of the fall at both edges happens within four bins, which no receiver's filter manages."""
    levels = np.log(
        spectrum.take([[first + 2, first - 3, first - 10], [stop - 3, stop + 2, stop + 9]], mode="wrap")
    )
    near, far = levels[:, 0] - levels[:, 1], levels[:, 0] - levels[:, 2]
    return bool(np.all((near > np.log(3)) & (near > 0.7 * far)))


def _has_slopes(spectrum: Array) -> bool:
    """Whether the spectrum both rises and falls more steeply than a receiver's tilt or ripple."""
    steps = spectrum / np.roll(spectrum, len(spectrum) // 32)
    return bool(min(steps.max(), 1 / steps.min()) > _SLOPE)


def _colour(spectrum: Array, peak: int, beside: float) -> Array | None:
    """The hump around `peak`, if it has no edge: like 1/f noise, it widens by a like factor at each step down."""
    size, top = len(spectrum), spectrum[peak]
    if not _RIPPLE < top / beside < size**2 / 4:  # a power of 2 or less reaches no higher
        return None
    sides = (peak + np.outer([1, -1], np.arange(size // 2 + 1))) % size
    slopes = np.minimum.accumulate(spectrum[sides], axis=1)
    levels = np.log(beside) + np.log(top / beside) * np.linspace(0.8, 0.2, 5)
    widths = sum(np.interp(-levels, -np.log(slope), np.arange(len(slope))) for slope in slopes)
    if np.diff(np.log(widths)).min() < np.log(_WIDENING):
        return None
    colour = np.empty(size)
    colour[sides] = slopes
    return colour


def _has_shelf(outside: Array, size: int, is_centred: bool) -> bool:
    """Whether flat noise shows beside a band: more of it than a receiver's filter would leave."""
    return bool(
        np.count_nonzero(outside < 1.3 * np.quantile(outside, 0.2)) > size * (0.25 if is_centred else 0.1)
    )
