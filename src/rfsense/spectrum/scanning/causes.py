"""Whether a piece is a by-product of a stronger one: of its edges, its transmitter or the receiver."""

from rfsense.spectrum.scanning.cusum import OFF, RESUMED
from rfsense.spectrum.scanning.pieces import Piece, band_gap, distance, time_gap
from rfsense.spectrum.scanning.relations import ALIKE, are_simultaneous, dependence, is_during, slack

#: Spurious products are at least this far under their cause.
_SPURIOUS = 100
#: No receiver is free of them further down than this, nor of faint ones 20 dB above that.
_DYNAMIC_RANGE = 1e7
#: The multiples of a frequency at which mixers and amplifiers put them.
_HARMONICS = (0, -2, 2, -3, 3, 5)


def cause(child: Piece, parent: Piece, is_real: bool) -> str | None:
    """How `parent` gave rise to `child`: clipping, image, harmonic, splatter or tail; None if it did not.

    A by-product is far weaker than its cause and keeps its time. Where it lies gives it its name.
    """
    ratio = parent.power / child.power
    if child.longest > ALIKE * parent.longest:  # it spans the parent's gaps
        ratio *= parent.on / parent.length * child.length / child.on
    if ratio < 2 or parent.is_background:
        return None
    if not is_during(child, parent):
        return "tail" if ratio > 1 / RESUMED and _is_attached(child, parent) else None
    if parent.is_clipped and (ratio > 1 / RESUMED or child.width > ALIKE * parent.width):
        return "clipping"
    apart, is_timed = (
        band_gap(child, parent),
        are_simultaneous(child, parent)
        or (is_during(parent, child) and child.is_open == parent.is_open and not all(child.is_open)),
    )
    # Sidelobes take turns with their main lobe. Further away, that is only the receiver's gain giving way.
    correlation, is_near = dependence(child, parent), apart < max(parent.width, child.width)
    is_bound = (
        correlation > 0
        or (correlation < 0 and is_near)
        or ratio > (10 * _SPURIOUS if parent.is_restless else _DYNAMIC_RANGE / _SPURIOUS ** (child.snr < 1))
    )
    is_steady = all(child.is_open) and all(parent.is_open)
    # An image is faint and may show only in places, so its edges say little.
    is_faint = child.snr < 1 or child.length > parent.length / ALIKE
    if (
        ratio > (1 / OFF if is_bound else 3 * _SPURIOUS)
        and not is_real
        and _is_at(child, parent, -1)
        and (is_timed or is_bound or is_steady or is_faint)
    ):
        return "image"
    if (
        ratio > (1 if is_bound else 3) * _SPURIOUS
        and (is_timed or is_bound)
        and any(_is_at(child, parent, k) for k in _HARMONICS)
    ):
        return "harmonic"
    # One jump in the parent's amplitude has a spectrum that falls with the square of the distance.
    offset = max(apart, 0) + min(child.width, parent.width) / 2
    click = parent.power * child.width / (offset * (offset + child.width)) / 4
    is_click = child.is_plain and child.energy < child.pulses * click
    is_skirt = (
        (ratio > _SPURIOUS or child.snr < ALIKE)
        and apart < parent.width / 2
        and child.width < ALIKE * parent.width
    )
    is_sidelobe = is_timed and ratio > (1 / OFF if is_near else 10 * _SPURIOUS)
    is_skirt |= (
        is_near and ratio > _SPURIOUS and child.length > 0.75 * parent.length and not any(parent.is_open)
    )
    is_skirt |= parent.is_restless and ratio > _SPURIOUS and apart < 0
    is_skirt |= ratio > 1 / RESUMED and apart < parent.width / 10 and child.length < parent.length / _SPURIOUS
    is_sideband = (
        ratio > ALIKE
        and child.width > ALIKE * parent.width
        and distance(child.centre, parent.centre) < child.width / 50
    )
    return (
        "splatter"
        if is_click or is_skirt or is_sideband or is_sidelobe or (is_bound and ratio > 1 / RESUMED)
        else None
    )


def _is_attached(child: Piece, parent: Piece) -> bool:
    """Whether the child is in the parent's band, and leads up to it or dies away after it."""
    is_brief = child.length < parent.length / 10
    margin = slack(child, child) + is_brief * (
        child.length if child.is_plain else min(child.length, parent.ramp)
    )
    if parent.is_open[int(child.stop > parent.stop)] or abs(time_gap(child, parent)) > margin:
        return False
    return band_gap(child, parent) < is_brief * parent.width / ALIKE and child.length < ALIKE * parent.length


def _is_at(child: Piece, parent: Piece, factor: int) -> bool:
    """Whether the child lies within the parent's band times `factor`."""
    width = max(abs(factor), 1) * parent.width
    is_narrow = child.width < ALIKE * max(width, 1 / child.length)
    return is_narrow and distance(child.centre, factor * parent.centre) <= (width + child.width) / 2
