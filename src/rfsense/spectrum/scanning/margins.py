"""The margin by which a piece must be weaker than another to be a product of it, in decibels.

A transmitter, or the receiver that hears it, can put power outside the fitted box in five ways: as a spill in or
beside the band, as sidebands, as the splatter of keying, as an image or a harmonic, and by clipping. Each has its own
margin, which grows with the distance from the band, and the smallest of them applies.

The values are empirical. They were chosen on the recordings and simulations that the manual lists.
"""

import math
from typing import NamedTuple

from rfsense.spectrum.scanning.pieces import Piece, band_gap, distance
from rfsense.spectrum.scanning.relations import ALIKE, SMALL, decibels, slack
from rfsense.spectrum.scanning.settings import PLAIN

#: Within the band. It is negative because a moment of a signal can be stronger than its mean.
INSIDE_DB = -3.0
#: At the edge of the band, where the first sidelobe of rectangular pulses is 13 dB down.
EDGE_DB = 15.0
#: Far from the band, where a transmitter's own noise lies.
_FAR_DB = 60.0
#: For sidebands that lie evenly about their carrier. Full amplitude modulation puts them 3 dB under it.
_SIDEBANDS_DB = 3.0
#: Anywhere, if the stronger signal is keyed, hops or sweeps.
_KEYING_DB = 27.0
#: At the image or a harmonic, which a cheap receiver rejects by about this much.
_IMAGE_DB = 30.0
#: Anywhere, while the receiver clips.
_CLIPPING_DB = 5.0

#: The most that is taken off a margin for each edge that both pieces have, for brevity, and for a low SNR.
_SHARED_EDGE_DB, _BRIEF_DB, _FAINT_DB = 15.0, 10.0, 15.0
#: The most that is added for being long enough to carry a message.
_MESSAGE_DB = 6.0
#: What is added for a constant envelope, which no sidelobe or half of a band has.
CONSTANT_DB = 15.0
#: What is added for sidebands that lie a whole width of theirs off the carrier.
_OFF_CENTRE_DB = 40.0
#: The same, if the carrier may be a spur or another signal that a wide burst merely crosses.
_OFF_CROSSED_DB = 300.0

#: Skirts fall as this power of the distance, as those of rectangular pulses do.
_SKIRT_SLOPE = 2
#: Steady skirts are already masked, so what comes and goes beside them must fall as this power.
_UNMASKED_SLOPE = 4
#: The distance, in widths of the band, at which skirts begin to fall.
_SKIRT_KNEE = 1 / 3
#: A moment of a signal may lie this many widths outside the band at no cost.
_MOMENT_REACH = 0.75
#: A moment of a signal may be stronger than the whole by this root of how much shorter it is.
_PEAK_ROOT = 6
#: Far from the band, shared edges count for only this share, since users of one time slot have them too.
_FAR_TIMING = 1 / 3
#: Two edges that differ by this share of the stronger piece's length are still one.
_EDGE_ERROR = 1 / 200

#: The multiples of a frequency at which mixers and amplifiers put their products.
_HARMONICS = (0, -2, 2, -3, 3, 5)


class _Evidence(NamedTuple):
    """What speaks for or against the weak piece's being a transmission of its own, in decibels of margin.

    Attributes:
        timing: For the edges that it shares with the strong piece; 0 or less.
        message: For its length times its width; negative if it is brief.
        faint: For a low SNR; 0 or less.
        is_whole: Whether its constant envelope marks it as a whole transmission.
    """

    timing: float
    message: float
    faint: float
    is_whole: bool


def required_margin(weak: Piece, strong: Piece, is_real: bool) -> float:
    """How much weaker than `strong` a piece must be to come from it."""
    evidence = _evidence(weak, strong)
    margins, timing = [_sideband_margin(weak, strong, evidence)], _FAR_TIMING * evidence.timing
    # Beside a band there may be spectral lines, but further out nothing that it spills is denser than it is.
    may_be_spill = band_gap(weak, strong) < strong.width or not _is_denser(weak, strong)
    if may_be_spill:
        margins.append(_spill_margin(weak, strong, evidence))
    if may_be_spill and strong.is_restless:
        margins.append(_KEYING_DB + (CONSTANT_DB if weak.is_constant else evidence.message) + timing)
    # An image lasts as long as its cause, unless it is so faint that only part of it shows.
    is_lasting = weak.length > strong.length / ALIKE or weak.snr < 1
    if is_lasting and (is_harmonic(weak, strong) or is_image(weak, strong, is_real)):
        margins.append(_IMAGE_DB + timing)
    if strong.is_clipped:
        margins.append(_CLIPPING_DB)
    return max(min(margins), _SIDEBANDS_DB) if strong.is_tone else min(margins)


def is_image(weak: Piece, strong: Piece, is_real: bool) -> bool:
    """Whether a piece lies at the mirror image of another. Real samples have none."""
    return not is_real and _lies_at(weak, strong, -1)


def is_harmonic(weak: Piece, strong: Piece) -> bool:
    """Whether a piece lies at a harmonic of another, or at 0 Hz, where its envelope is detected."""
    return any(_lies_at(weak, strong, multiple) for multiple in _HARMONICS)


def spikiness(piece: Piece) -> float:
    """In decibels, how far its envelope swings beyond that of a Gaussian signal. Splatter comes in spikes."""
    return 2 * decibels(max(piece.swing, 1))


def _evidence(weak: Piece, strong: Piece) -> _Evidence:
    timing = -_SHARED_EDGE_DB * _shared_edges(weak, strong)
    message = (decibels(weak.longest * weak.width / PLAIN) - spikiness(weak)) / 2
    faint = 2 * decibels(SMALL * weak.snr)
    # A line at the side of a wider band has a constant envelope too.
    is_side_line = weak.width <= strong.width / ALIKE and timing < 0
    return _Evidence(
        timing=timing,
        message=min(max(message, -_BRIEF_DB), _MESSAGE_DB),
        faint=min(max(faint, -_FAINT_DB), 0),
        is_whole=weak.is_constant and not is_side_line,
    )


def _shared_edges(weak: Piece, strong: Piece) -> float:
    """How many edges two pieces were seen to share, from 0 to 2. A blurred edge counts for only a part."""
    error = slack(weak, strong) + _EDGE_ERROR * strong.length
    misses = abs(weak.start - strong.start), abs(weak.stop - strong.stop)
    count = 0.0
    for side, miss in enumerate(misses):
        if not (weak.is_open[side] or strong.is_open[side]):
            count += max(1 - (miss / error / 2) ** 2, 0)
    sharpness = decibels(strong.length / error) / _SHARED_EDGE_DB
    return count * min(max(sharpness, 0), 1)


def _spill_margin(weak: Piece, strong: Piece, evidence: _Evidence) -> float:
    """The margin for a part of the strong piece's band, or of its skirts."""
    timing, message, faint, is_whole = evidence
    own = CONSTANT_DB + (timing or message) if is_whole else message + min(faint, timing)
    is_moment = _is_moment(weak, strong)
    unit = _unit_of_distance(weak, strong, evidence)
    outside = _distance_outside(weak, strong, unit, is_moment)
    if outside:
        gap = band_gap(weak, strong)
        slope = _SKIRT_SLOPE if is_moment or timing or gap < 0 else _UNMASKED_SLOPE
        margin = min(EDGE_DB + slope * decibels(1 + outside / _SKIRT_KNEE), _FAR_DB) + own
        # Users of one time slot share their edges too, but a message with clear noise beside it is no half of a band.
        if weak.is_message and gap > unit / 2 and not faint:
            margin = max(margin, EDGE_DB)
    else:
        margin = INSIDE_DB + max(decibels(strong.width / weak.width), 0) + own
    # All the power of a keyed or swept signal can lie in one part of its band for a time.
    if (strong.may_gather or strong.pulses > 1) and (is_moment or not outside):
        peak = min(message, 0, decibels(weak.longest / strong.length) / _PEAK_ROOT)
        margin = min(margin, INSIDE_DB + peak + _FAR_DB * outside)
    return margin


def _is_moment(weak: Piece, strong: Piece) -> bool:
    """Whether a piece could be a single pulse, click or excursion of the strong one."""
    is_brief = weak.longest < SMALL * strong.length
    return weak.is_plain or (is_brief and (strong.may_gather or not weak.is_message))


def _unit_of_distance(weak: Piece, strong: Piece, evidence: _Evidence) -> float:
    """The strong piece's width, or as much of the weak one's as its brevity or its shared edges explain."""
    if evidence.timing < -_SHARED_EDGE_DB:
        return max(strong.width, weak.width)
    click_width = PLAIN * max(weak.swing, 1) ** 2 / weak.longest
    return max(strong.width, min(weak.width, click_width))


def _distance_outside(weak: Piece, strong: Piece, unit: float, is_moment: bool) -> float:
    """How many `unit`s a piece reaches beyond the strong one's band."""
    if is_moment:
        reach = max(weak.width - unit / SMALL, 0) / 2 - _MOMENT_REACH * min(weak.width, unit)
    else:
        reach = max(weak.width - unit, 0) / 2
    return max(distance(weak.centre, strong.centre) + reach - strong.width / 2, 0) / unit


def _sideband_margin(weak: Piece, strong: Piece, evidence: _Evidence) -> float:
    """The margin for both sidebands in one box. They lie evenly about their carrier, and only while it is on."""
    is_dc_offset = distance(strong.centre, 0) <= SMALL * strong.width
    if weak.width <= 2 * strong.width or is_dc_offset:
        return math.inf
    overhang = min(strong.start - weak.start, weak.stop - strong.stop)
    if overhang > 0 and not any(strong.is_open) and overhang > slack(weak, strong):
        return math.inf
    may_be_crossed = all(strong.is_open) or (strong.is_constant and strong.width < SMALL * weak.width)
    off_centre = distance(weak.centre, strong.centre) / weak.width
    margin = off_centre * (_OFF_CROSSED_DB if may_be_crossed else _OFF_CENTRE_DB)
    margin += CONSTANT_DB if evidence.is_whole else evidence.faint - 2 * spikiness(weak)
    return _SIDEBANDS_DB + max(margin, 0)


def _is_denser(weak: Piece, strong: Piece) -> bool:
    """Whether the weaker piece has the higher spectral density, as a tone beside a wide burst may."""
    (low, high), (strong_low, strong_high) = weak.occupied, strong.occupied
    return weak.power * (strong_high - strong_low) > strong.power * (high - low)


def _lies_at(weak: Piece, strong: Piece, multiple: int) -> bool:
    """Whether a piece lies within the strong one's band times `multiple`.

    An odd multiple is a copy of the signal, and no denser than that. An even one may strip it down to a line.
    """
    if multiple % 2 and _is_denser(weak, strong):
        return False
    width = max(abs(multiple), 1) * strong.width
    is_narrow = weak.width < ALIKE * max(width, 1 / weak.length)
    return is_narrow and distance(weak.centre, multiple * strong.centre) <= (width + weak.width) / 2
