"""Whether a piece that is on with a stronger one comes from the same transmitter, and what it then is.

There is one test. A transmitter leaves less the further from its band, so a piece comes from another if it is
weaker by as many decibels as its place demands. Whatever else ties the two together lowers that demand, and
whatever gives the piece a life of its own raises it.
"""

import math
from typing import NamedTuple

from rfsense.spectrum.scanning.pieces import Piece, band_gap, distance, time_gap
from rfsense.spectrum.scanning.relations import (
    ALIKE,
    are_concentric,
    are_like_pulses,
    decibels,
    dependence,
    is_during,
    slack,
)
from rfsense.spectrum.scanning.settings import MESSAGE, PLAIN

#: The decibels under a transmitter at which it may leave something: within its band; at the edge of that; anywhere,
#: if the receiver clips; anywhere, if its power moves about; at its image or a harmonic; and anywhere at all.
_INSIDE, _EDGE, _CLIPPED, _RESTLESS, _IMAGE, _ANYWHERE = -3.0, 15.0, 5.0, 27.0, 30.0, 60.0
#: What lowers the demand, at most: an edge that both pieces have; being brief; being too faint to judge.
_SHARED_EDGE, _BRIEF, _FAINT = 15.0, 10.0, 15.0
#: What raises it: being long enough for a message; a constant envelope; an edge outside the other's span.
_MESSAGE, _CONSTANT, _OUTLASTS = 6.0, 15.0, 8.0
#: The demand on sidebands that lie a whole width of theirs off their carrier: a call's, and one that may be a spur.
_UNEVEN = 40.0, 300.0
#: A piece within so many decibels of its cause is part of its band, and no by-product.
_PART = 10.0
#: One length or width is far less than another under this share of it, and an SNR is clear from its inverse.
_SMALL = 0.1
#: The multiples of a frequency at which mixers and amplifiers put their products.
_HARMONICS = (0, -2, 2, -3, 3, 5)


def surplus(child: Piece, parent: Piece, is_real: bool) -> float:
    """By how many decibels `child` is weaker than it must be to come from `parent`; negative if it does not."""
    gap = time_gap(child, parent)
    if gap > 0 and gap > slack(child, child) + min(child.length, _SMALL * parent.length * child.is_plain):
        return -math.inf
    if (parent.is_background or child.is_background) and _is_plateau_again(child, parent):
        return math.inf
    if child.length > ALIKE * parent.length or (ratio := _ratio(child, parent)) < -_EDGE:
        return -math.inf
    demand = _demand(child, parent, is_real)
    if _is_across_train(child, parent):  # it may be more of the train's pulses, too faint to show singly
        return -math.inf if all(child.is_open) else ratio - max(demand, _EDGE - _spikiness(child))
    if not is_during(child, parent):
        is_near = band_gap(child, parent) < parent.width / ALIKE or gap < -child.length / ALIKE
        return ratio - _OUTLASTS - max(demand, 0) if is_near and not all(child.is_open) else -math.inf
    correlation = dependence(child, parent)
    if correlation > 0:  # two constant envelopes can share only the receiver's gain
        demand = min(demand, _INSIDE + _CONSTANT * (child.is_constant and parent.is_constant))
    # Further away, a weak signal that sinks when a strong one is on shows only that gain giving way.
    elif correlation < 0 and (ratio < _EDGE or band_gap(child, parent) < parent.width):
        demand = min(demand, -_EDGE)
    return ratio - demand


def is_part(child: Piece, parent: Piece) -> bool:
    """Whether a piece that comes from another belongs in its band, where a by-product does not."""
    gap, ratio = band_gap(child, parent), _ratio(child, parent)
    if dependence(child, parent) < 0 and ratio < _EDGE:
        return True
    is_sidebands = are_concentric(child, parent) and child.snr > 1
    is_haze = (
        child.width > ALIKE * parent.width and not is_sidebands and (ratio > _PART / 2 or parent.is_constant)
    )
    is_far = _SMALL * gap > child.width + parent.width
    if is_haze or is_far or _is_across_train(child, parent):
        return False
    if gap < 0 and is_during(child, parent):
        return True
    return ratio < (-_INSIDE if parent.is_clipped else _EDGE if gap < parent.width / ALIKE else _PART)


def name_of(child: Piece, parent: Piece, is_real: bool) -> str:
    """What a by-product is called: its place and time say how it arose."""
    if time_gap(child, parent) > -child.length / 2:
        return "tail"
    if parent.is_clipped:
        return "clipping"
    if not is_real and _is_at(child, parent, -1):
        return "image"
    return "harmonic" if any(_is_at(child, parent, factor) for factor in _HARMONICS) else "splatter"


class _Evidence(NamedTuple):
    """What a child is like, in decibels that are added to a demand.

    Attributes:
        timing: For the edges that it shares with the parent; 0 or less.
        message: For its length times its width; negative if it is brief.
        faint: For a low SNR; 0 or less.
        is_whole: Whether its constant envelope marks it as a whole transmission.
    """

    timing: float
    message: float
    faint: float
    is_whole: bool


def _demand(child: Piece, parent: Piece, is_real: bool) -> float:
    """How much weaker than the parent a child must be: the least that any way of arising from it asks."""
    timing = -_SHARED_EDGE * _shared_edges(child, parent)
    message = (decibels(child.longest * child.width / PLAIN) - _spikiness(child)) / 2
    evidence = _Evidence(
        timing,
        min(max(message, -_BRIEF), _MESSAGE),
        min(max(2 * decibels(_SMALL * child.snr), -_FAINT), 0),
        # A line at the side of a wider band has a constant envelope too.
        child.is_constant and (child.width > parent.width / ALIKE or not timing),
    )
    demands = [_as_spill(child, parent, evidence), _as_sidebands(child, parent, evidence)]
    if parent.is_restless:
        demands.append(_RESTLESS + (_CONSTANT if child.is_constant else evidence.message) + timing / 3)
    is_lasting = child.length > parent.length / ALIKE or child.snr < 1
    if is_lasting and any(_is_at(child, parent, factor) for factor in _HARMONICS + (-1,) * (not is_real)):
        demands.append(_IMAGE + timing / 3)
    if parent.is_clipped:
        demands.append(_CLIPPED)
    return max(min(demands), -_INSIDE) if parent.is_tone else min(demands)


def _as_spill(child: Piece, parent: Piece, evidence: _Evidence) -> float:
    """The demand on a part of the parent's band, or on its skirt."""
    timing, message, faint, is_whole = evidence
    own = _CONSTANT + (timing or message) if is_whole else message + min(faint, timing)
    is_message = child.longest * child.width > MESSAGE
    is_moment = child.is_plain or (
        (parent.may_gather or not is_message) and child.longest < _SMALL * parent.length
    )
    # Clicks are wide for being brief, and a moment of a signal may reach out of its band.
    brevity = math.inf if -timing > _SHARED_EDGE else PLAIN * max(child.swing, 1) ** 2 / child.longest
    unit = max(parent.width, min(child.width, brevity))
    reach = max(child.width - unit, 0) / 2
    if is_moment:
        reach = max(child.width - unit / _SMALL, 0) / 2 - 0.75 * min(child.width, unit)
    beyond = max(distance(child.centre, parent.centre) + reach - parent.width / 2, 0) / unit
    if beyond:
        gap = band_gap(child, parent)
        # Its mask holds the parent's steady skirts, so what comes and goes beside them must fall faster.
        slope = 2 if is_moment or timing or gap < 0 else 4
        demand = min(_EDGE + slope * decibels(1 + 3 * beyond), _ANYWHERE) + own
        # Users of one time slot share their edges too, but a message with clear noise beside it is no half of a band.
        if is_message and gap > unit / 2 and not faint:
            demand = max(demand, _EDGE)
    else:
        demand = _INSIDE + max(decibels(parent.width / child.width), 0) + own
    if (parent.may_gather or parent.pulses > 1) and (is_moment or not beyond):
        brief = min(message, 0, decibels(child.longest / parent.length) / 6)
        demand = min(demand, _INSIDE + brief + _ANYWHERE * beyond)
    return demand


def _as_sidebands(child: Piece, parent: Piece, evidence: _Evidence) -> float:
    """The demand on sidebands. They lie evenly about their carrier, which is not the receiver's own offset."""
    if child.width <= 2 * parent.width or distance(parent.centre, 0) <= _SMALL * parent.width:
        return math.inf
    may_be_crossed = all(parent.is_open) or (parent.is_constant and parent.width < _SMALL * child.width)
    demand = _UNEVEN[may_be_crossed] * distance(child.centre, parent.centre) / child.width
    demand += _CONSTANT if evidence.is_whole else evidence.faint - 2 * _spikiness(child)
    return max(demand, 0) + (_INSIDE if child.width < ALIKE * parent.width else -_INSIDE)


def _ratio(child: Piece, parent: Piece) -> float:
    """The decibels by which the child is weaker: on average, if it spans the parent's gaps."""
    spans_gaps = child.longest > ALIKE * parent.longest
    duty = parent.on / parent.length * child.length / child.on if spans_gaps else 1
    return decibels(duty * parent.power / child.power)


def _spikiness(piece: Piece) -> float:
    """In decibels, how far its envelope swings beyond that of a Gaussian signal."""
    return 2 * decibels(max(piece.swing, 1))


def _shared_edges(child: Piece, parent: Piece) -> float:
    """How many edges two pieces were seen to share; a part of one if it is too blurred to be a surprise."""
    allowed = slack(child, parent) + parent.length / 200
    misses = abs(child.start - parent.start), abs(child.stop - parent.stop)
    count = sum(
        max(1 - (miss / allowed / 2) ** 2, 0)
        for miss, is_open, is_unseen in zip(misses, child.is_open, parent.is_open, strict=True)
        if not (is_open or is_unseen)
    )
    return count * min(max(decibels(parent.length / allowed) / _SHARED_EDGE, 0), 1)


def _is_across_train(child: Piece, parent: Piece) -> bool:
    return parent.period > 0 and child.longest > parent.longest and not are_like_pulses(child, parent)


def _is_plateau_again(a: Piece, b: Piece) -> bool:
    """Whether a piece is the edge of a signal that is in the floor, or that signal where it was seen to stop."""
    gap, width = band_gap(a, b), max(a.width, b.width)
    is_edge = gap < width / 50 and all(a.is_open + b.is_open) and min(a.snr, b.snr) < 2
    return time_gap(a, b) < 0 and (
        is_edge or (gap < -width / 1.5 and abs(decibels(a.power / b.power)) < _PART)
    )


def _is_at(child: Piece, parent: Piece, factor: int) -> bool:
    """Whether the child lies within the parent's band times `factor`."""
    width = max(abs(factor), 1) * parent.width
    is_narrow = child.width < ALIKE * max(width, 1 / child.length)
    return is_narrow and distance(child.centre, factor * parent.centre) <= (width + child.width) / 2
