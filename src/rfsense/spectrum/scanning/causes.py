"""Whether a piece that is on with a stronger one comes from the same transmitter, and what it then is.

It does if it is weaker by the margin that its place requires; see `margins`. It is then either a part of the
transmission's band, or a by-product.
"""

import math

from rfsense.spectrum.scanning.box import TIMING_BINS
from rfsense.spectrum.scanning.margins import (
    CONSTANT_DB,
    EDGE_DB,
    INSIDE_DB,
    is_harmonic,
    is_image,
    required_margin,
    spikiness,
)
from rfsense.spectrum.scanning.pieces import Piece, band_gap, time_gap
from rfsense.spectrum.scanning.relations import (
    ALIKE,
    SMALL,
    are_concentric,
    are_like_pulses,
    decibels,
    dependence,
    is_during,
    slack,
)
from rfsense.spectrum.scanning.settings import LEAST_PULSES, SCREENED

#: What is added to the margin of a piece that has an edge outside the stronger one's span.
_OUTLASTS_DB = 8.0
#: A piece within so many decibels of its cause holds a share of the power, and so is a part of the band.
_PART_DB = 10.0
#: The edge of a signal that lies in the noise floor is within this share of its width, and under this SNR.
_PLATEAU_GAP, _PLATEAU_SNR = 1 / 50, 2.0
#: Two fits of such a signal have at least this share of their band in common.
_PLATEAU_OVERLAP = 2 / 3


def surplus(weak: Piece, strong: Piece, is_real: bool) -> float:
    """By how many decibels `weak` is weaker than it must be to come from `strong`; negative if it does not."""
    gap = time_gap(weak, strong)
    if gap > 0 and gap > _longest_delay(weak, strong):
        return -math.inf
    if (strong.is_background or weak.is_background) and _are_one_plateau(weak, strong):
        return math.inf
    if weak.length > ALIKE * strong.length or (below := _decibels_below(weak, strong)) < -EDGE_DB:
        return -math.inf
    if _spans_pulses(weak, strong):  # it may be more of the train's pulses, too faint to show singly
        if all(weak.is_open):
            return -math.inf
        return below - max(required_margin(weak, strong, is_real), EDGE_DB - spikiness(weak))
    if not is_during(weak, strong):
        is_near = band_gap(weak, strong) < strong.width / ALIKE or gap < -weak.length / ALIKE
        if not is_near or all(weak.is_open) or _is_keyed_apart(weak, strong):
            return -math.inf
        return below - _OUTLASTS_DB - max(required_margin(weak, strong, is_real), 0)
    return below - min(required_margin(weak, strong, is_real), _margin_by_envelopes(weak, strong, below))


def is_part(weak: Piece, strong: Piece) -> bool:
    """Whether a piece that comes from another belongs in its band, where a by-product does not."""
    gap, below = band_gap(weak, strong), _decibels_below(weak, strong)
    if dependence(weak, strong) < 0 and below < EDGE_DB:  # tones that take turns
        return True
    is_far = SMALL * gap > weak.width + strong.width
    if is_far or _is_wide_splatter(weak, strong, below) or _spans_pulses(weak, strong):
        return False
    if gap < 0 and is_during(weak, strong):
        return True
    if strong.is_clipped:  # its products are nearly as strong as it is
        return below < -INSIDE_DB
    return below < (EDGE_DB if gap < strong.width / ALIKE else _PART_DB)


def was_masked_by(weak: Piece, strong: Piece) -> bool:
    """Whether a piece that has vanished, with neither edge seen, is a line in the skirts of a passing transmission.

    It shows only in the windows whose fit of that transmission left it unmasked. A carrier would outlast it, and
    a faint one may have been missed in the other windows by chance.
    """
    is_within = strong.start < weak.start and time_gap(weak, strong) < -weak.length / 2
    is_near = band_gap(weak, strong) < ALIKE * strong.width
    is_clear = weak.power > weak.noise * TIMING_BINS / SCREENED[-1]
    return all(weak.is_open) and not all(strong.is_open) and is_within and is_near and is_clear


def name_of(weak: Piece, strong: Piece, is_real: bool) -> str:
    """What a by-product is called. Its place and its time say how it arose."""
    if time_gap(weak, strong) > -weak.length / 2:
        return "tail"
    if strong.is_clipped:
        return "clipping"
    if is_image(weak, strong, is_real):
        return "image"
    return "harmonic" if is_harmonic(weak, strong) else "splatter"


def _longest_delay(weak: Piece, strong: Piece) -> float:
    """The longest gap between a cause and its product. A plain pulse, such as an echo, may lag a little."""
    lag = min(weak.length, SMALL * strong.length) if weak.is_plain else 0
    return slack(weak, weak) + lag


def _decibels_below(weak: Piece, strong: Piece) -> float:
    """By how much a piece is weaker. If it spans the strong one's gaps, their mean powers are compared."""
    ratio = strong.power / weak.power
    if weak.longest > ALIKE * strong.longest:
        ratio *= strong.duty / weak.duty
    return decibels(ratio)


def _margin_by_envelopes(weak: Piece, strong: Piece, below: float) -> float:
    """The margin that is left for two pieces whose envelopes rise together or take turns; infinite if neither."""
    correlation = dependence(weak, strong)
    if correlation > 0:
        are_constant = weak.is_constant and strong.is_constant  # they can share only the receiver's gain
        return INSIDE_DB + CONSTANT_DB if are_constant else INSIDE_DB
    # Further away, a weak signal that sinks when a strong one is on shows only that gain giving way.
    if correlation < 0 and (below < EDGE_DB or band_gap(weak, strong) < strong.width):
        return -EDGE_DB
    return math.inf


def _is_wide_splatter(weak: Piece, strong: Piece, below: float) -> bool:
    """Whether a piece is far wider than its cause, and yet neither its sidebands nor much of its power."""
    if weak.width <= ALIKE * strong.width or (are_concentric(weak, strong) and weak.snr > 1):
        return False
    return below > _PART_DB / 2 or strong.is_constant


def _is_keyed_apart(weak: Piece, strong: Piece) -> bool:
    """Whether a piece sends a code in a band of its own, a good part of it while the strong one is off."""
    alone = weak.length + time_gap(weak, strong)
    is_code = weak.pulses >= LEAST_PULSES
    return is_code and band_gap(weak, strong) > weak.width and alone > weak.length / ALIKE


def _spans_pulses(weak: Piece, strong: Piece) -> bool:
    """Whether the strong piece is a regular train, and the weak one far longer than its pulses."""
    return strong.period > 0 and weak.longest > strong.longest and not are_like_pulses(weak, strong)


def _are_one_plateau(a: Piece, b: Piece) -> bool:
    """Whether a piece is the edge of a signal that lies in the floor, or that signal where it was seen to stop."""
    gap, width = band_gap(a, b), max(a.width, b.width)
    is_edge = gap < _PLATEAU_GAP * width and all(a.is_open + b.is_open) and min(a.snr, b.snr) < _PLATEAU_SNR
    is_same = gap < -_PLATEAU_OVERLAP * width and abs(decibels(a.power / b.power)) < _PART_DB
    return time_gap(a, b) < 0 and (is_edge or is_same)
