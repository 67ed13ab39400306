"""Whether two pieces that are on together come from one source.

Separate transmitters have independent envelopes. The tones of frequency keying take turns, and sidebands,
images and the products of clipping rise and fall with their cause.
"""

import math

import numpy as np
from scipy import ndimage

from rfsense.spectrum.scanning.cusum import OFF, RESUMED
from rfsense.spectrum.scanning.pieces import Piece, band_gap, distance
from rfsense.spectrum.scanning.profiles import MASKS
from rfsense.spectrum.scanning.relations import ALIKE, are_simultaneous, is_during, neighbours
from rfsense.spectrum.scanning.spectrograms import Spectrograms

#: Envelopes are compared over this many frames at least, and at most.
_FEWEST, _MOST = 12, 2048
#: A correlation counts from this size, and from this many standard errors. Pieces that start and stop
#: together are likely to be one source already, and need less.
_SIZE, _ERRORS = 0.3, 4.0
#: An envelope that swings by less than this share of its mean is steady, whatever the gain does to it.
_DEPTH = 0.2
#: So few cycles are fading or gain, which separate signals share. And within so many cycles, their rhythms
#: may agree by chance.
_TREND, _RHYTHM = 4, 17
#: A fade between two parts of one band keeps this share of their density over most of its width.
_FADE = 0.01
#: A band is judged in spans of at least the inverse of this share of a piece.
_PARTS = 8
#: Under this SNR, noise hides most of the evidence.
_FAINT = 10
#: The strongest pieces in whose span a piece lies, with which it is compared.
_MOST_PARTNERS = 6


def note_dependence(pieces: list[Piece], window: Spectrograms) -> None:
    """Fill in the `dependents` of each piece."""
    partners: dict[Piece, list[Piece]] = {piece: [] for piece in pieces}
    for pair in neighbours(pieces, lambda _: 0):
        for inner, outer in (pair, pair[::-1]):
            if is_during(inner, outer):
                partners[inner].append(outer)
    for piece, others in partners.items():
        others.sort(key=lambda other: distance(piece.centre, other.centre) ** 2 / other.power)
        for other in [other for other in others if _may_depend(piece, other)][:_MOST_PARTNERS]:
            correlation = (
                _correlation(piece, other, window)
                or float(_are_joined(piece, other, window))
                or float(_is_lit_by(piece, other, window))
            )
            if correlation:
                piece.dependents[other] = other.dependents[piece] = correlation


def _may_depend(short: Piece, long: Piece) -> bool:
    is_idle = all(long.is_open) and not any(short.is_open) and long.power < short.power / RESUMED
    is_known = long in short.dependents or long.length < short.length
    return not (is_known or is_idle or long.is_tone or short.is_tone) and band_gap(short, long) > 0


def _is_lit_by(child: Piece, parent: Piece, window: Spectrograms) -> bool:
    """Whether the band of a far weaker neighbour is about as full throughout the parent, and empty beside that."""
    sizes = [size for size in window.settings.scales if 2 / child.width <= size <= parent.length / _PARTS]
    if (
        not sizes
        or child.is_constant
        or all(parent.is_open)
        or child.power > OFF * parent.power
        or band_gap(child, parent) > max(child.width, parent.width)
    ):
        return False
    scale, step = window[sizes[0]], parent.length / _PARTS
    bins = scale.bins_of(child.low, child.high)

    def density(start: float, stop: float) -> float:
        power, _, cells = window.sums(scale.size, scale.frames_of(start, stop), bins, np.inf, 0).sum(axis=1)
        return float(power / cells) - child.noise

    rest = [(parent.start, child.start - scale.size), (child.stop + scale.size, parent.stop)]
    # The clicks of the parent's edges are masked, so the fit of its sidelobe ends a little short of them.
    shortest = min(step, max(0, *(stop - start for start, stop in rest)) / 2)
    own = density(child.start, child.stop)
    during = min((density(start, stop) for start, stop in rest if stop - start > shortest), default=own)
    beside = [
        (parent.start - scale.size - step, parent.start - scale.size),
        (parent.stop + scale.size, parent.stop + scale.size + step),
    ]
    off = min(density(*span) for span, is_open in zip(beside, parent.is_open, strict=True) if not is_open)
    return during > max(own / ALIKE, ALIKE * off)


def _are_joined(a: Piece, b: Piece, window: Spectrograms) -> bool:
    """Whether two simultaneous bands have only a fade between them, which is on with them."""
    gap = band_gap(a, b)
    sizes = [size for size in window.settings.scales if 12 / gap <= size <= a.length]
    if (
        a.is_constant
        or b.is_constant
        or not (sizes and gap < 2 * (a.width + b.width) and are_simultaneous(a, b))
    ):
        return False
    if max(a.snr, b.snr) < _FAINT / 2:  # any fade takes them under the noise
        return True
    scale, low = window[sizes[0]], min(a.high, b.high)
    masks = window.view.masks[: window.view.state[MASKS]]
    is_between = (masks["low"] >= low) & (masks["high"] <= low + gap)
    if np.any(
        is_between & (masks["start"] < a.start + a.length / 2) & (masks["stop"] > a.stop - a.length / 2)
    ):
        return False
    first, stop = scale.bins_of(low, low + gap)
    frames = scale.frames_of(max(a.start, b.start) + scale.hop, min(a.stop, b.stop) - scale.hop)
    power, _, cells = window.sums(scale.size, frames, (first, stop), np.inf, 1)
    level = min(piece.power / piece.width for piece in (a, b))
    return bool(np.sort(power / cells)[len(power) // 4] > max(2 * a.noise, _FADE * level))


def _correlation(a: Piece, b: Piece, window: Spectrograms) -> float:
    """The correlation of two envelopes, in the shortest frames that part them and show both; 0 if it is chance.

    Frames that part two close tones may be longer than their symbols. In shorter ones each leaks into the other,
    but that can only raise the correlation, so a negative one still counts.
    """
    apart = band_gap(a, b) + min(a.width, b.width) / 2
    shown = max(min(3 * piece.noise / piece.power, 2 / piece.width) for piece in (a, b))
    parted, touching = (
        next((size for size in window.settings.scales if size >= max(bins / apart, shown)), math.inf)
        for bins in (3, 1)
    )
    correlation = _correlation_in(parted, a, b, window)
    return (
        correlation if correlation or touching == parted else min(_correlation_in(touching, a, b, window), 0)
    )


def _correlation_in(size: float, a: Piece, b: Piece, window: Spectrograms) -> float:
    """The correlation of two envelopes in frames of `size` samples; 0 if it is chance."""
    start, stop = max(a.start, b.start), min(a.stop, b.stop)
    if (stop - start) / size * 2 < _FEWEST + 4:
        return 0.0
    scale = window[int(size)]
    first, end = scale.frames_of(start + size, stop - size)
    frames = max(first, (first + end - _MOST) // 2), min(end, (first + end + _MOST) // 2)
    envelopes = [
        window.sums(scale.size, frames, scale.bins_of(p.low, p.high, 2), np.inf, 0)[0] for p in (a, b)
    ]
    if any(
        envelope.mean() > 4 * size * (p.power + p.noise * max(p.width, 2 / size))
        for envelope, p in zip(envelopes, (a, b), strict=True)
    ):
        return 0.0  # a stronger signal fills one of the bands
    amplitudes = np.sqrt(envelopes, dtype=float)
    spectra = np.fft.rfft(amplitudes)
    swings = spectra[:, 1 + min(_TREND, amplitudes.shape[1] // 12) :]
    depths = np.sqrt(2 * np.sum(abs(swings) ** 2, axis=1))
    if np.any(depths <= _DEPTH * spectra[:, 0].real):
        return 0.0
    swings *= np.sqrt(2) / depths[:, None]
    correlation = float(np.vdot(*swings).real)
    # The variance of that for independent series with such spectra.
    overlap = float(abs(swings[0]) ** 2 @ ndimage.uniform_filter1d(abs(swings[1]) ** 2, _RHYTHM))
    error = math.sqrt(max(overlap / 2, 1 / amplitudes.shape[1]))
    is_pair = are_simultaneous(a, b) and 1 / 2 < a.power / b.power < 2 and a.snr < _FAINT
    if is_pair and correlation < -_ERRORS / 2 * error:
        return correlation
    return correlation if abs(correlation) > max(_SIZE, _ERRORS * error) else 0.0
