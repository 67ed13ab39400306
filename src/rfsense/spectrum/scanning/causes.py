"""Whether a piece is a by-product of a stronger one: of its edges, its transmitter or the receiver."""

from rfsense.spectrum.scanning.cusum import OFF, RESUMED
from rfsense.spectrum.scanning.pieces import Piece, band_gap, distance, time_gap
from rfsense.spectrum.scanning.relations import ALIKE, are_simultaneous, dependence, is_during, slack

#: Spurious products are at least this far under their cause.
_SPURIOUS = 100
#: Stations in one slot can be that far apart too, so timing and place alone count only from here.
_UNPROVEN = 300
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
    is_timed, is_bound = _keeps_time(child, parent), _is_bound(child, parent, ratio)
    # An image is faint and may show only in places, so its edges say little.
    is_unsure = child.snr < 1 or child.length > parent.length / ALIKE or all(child.is_open + parent.is_open)
    may_be_image = (is_bound and ratio > 1 / OFF) or (ratio > _UNPROVEN and (is_timed or is_unsure))
    if may_be_image and not is_real and _is_at(child, parent, -1):
        return "image"
    is_product = (is_bound and ratio > _SPURIOUS) or (is_timed and ratio > _UNPROVEN)
    if is_product and any(_is_at(child, parent, factor) for factor in _HARMONICS):
        return "harmonic"
    is_sidelobe = is_timed and ratio > (1 / OFF if _is_near(child, parent) else 10 * _SPURIOUS)
    is_sideband = (
        child.width > ALIKE * parent.width and distance(child.centre, parent.centre) < child.width / 50
    )
    if is_sidelobe or (is_bound and ratio > 1 / RESUMED) or (is_sideband and ratio > ALIKE):
        return "splatter"
    return "splatter" if _is_jump(child, parent) or _is_in_skirt(child, parent, ratio) else None


def _is_near(child: Piece, parent: Piece) -> bool:
    return band_gap(child, parent) < max(parent.width, child.width)


def _keeps_time(child: Piece, parent: Piece) -> bool:
    """Whether the child has every edge of the parent that was seen, and at least one."""
    is_alike = child.is_open == parent.is_open and not all(child.is_open) and is_during(parent, child)
    return is_alike or are_simultaneous(child, parent)


def _is_bound(child: Piece, parent: Piece, ratio: float) -> bool:
    """Whether the child follows the parent's envelope, or is too weak to be told from its products."""
    correlation = dependence(child, parent)
    # Sidelobes take turns with their main lobe. Further away, that is only the receiver's gain giving way.
    if correlation > 0 or (correlation < 0 and _is_near(child, parent)):
        return True
    return ratio > (
        10 * _SPURIOUS if parent.is_restless else _DYNAMIC_RANGE / (_SPURIOUS if child.snr < 1 else 1)
    )


def _is_jump(child: Piece, parent: Piece) -> bool:
    """Whether the child may be jumps in the parent's amplitude, whose spectrum falls with the square."""
    offset = max(band_gap(child, parent), 0) + min(child.width, parent.width) / 2
    energy = parent.power * child.width / (offset * (offset + child.width)) / 4
    return child.is_plain and child.energy < child.pulses * energy


def _is_in_skirt(child: Piece, parent: Piece, ratio: float) -> bool:
    """Whether the child is a bump on the parent's skirt, which the mask did not cover."""
    apart = band_gap(child, parent)
    is_beside = apart < parent.width / 2 and child.width < ALIKE * parent.width
    if ratio > _SPURIOUS:
        is_as_long = child.length > 0.75 * parent.length and not any(parent.is_open)
        if is_beside or (is_as_long and _is_near(child, parent)) or (parent.is_restless and apart < 0):
            return True
    is_flash = apart < parent.width / 10 and child.length < parent.length / 100
    return (is_beside and child.snr < ALIKE) or (is_flash and ratio > 1 / RESUMED)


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
