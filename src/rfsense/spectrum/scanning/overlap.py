"""A narrow signal on top of a wide one, not strong enough to be fitted apart from it."""

from itertools import pairwise

import numpy as np

from rfsense.spectrum.scanning.cusum import grow
from rfsense.spectrum.scanning.growth import Box

_PARTS = 5
#: The narrow signal is at least this many times as dense as the wide one.
_CONTRAST = 8
#: It is on alone for at least this share of the box, and the wide one for at least that.
_ALONE, _WIDE = 0.1, 0.25


def drop_overlap(box: Box) -> bool:
    """If only a narrow signal keeps a box on at its ends, cut the box to where most of its band is on."""
    if box.seed.density < _CONTRAST * box.power / box.width:
        return False
    size = min([box.band_size, *(size for size in box.scales if size * box.width >= 2 * _PARTS)])
    scale = box.window[size]
    frames = scale.frames_of(box.start, box.stop)
    edges = np.linspace(*scale.bins_of(box.low, box.high), _PARTS + 1).round().astype(int).tolist()
    parts = np.array([box.sums(size, frames, (low, high), 0) for low, high in pairwise(edges)])
    strongest = np.argsort(parts[:, 0].sum(axis=1) / np.diff(edges))[-2:]
    rest = np.delete(parts, strongest, axis=0).sum(axis=0)
    everywhere = 0, rest.shape[1]
    first, stop, _, _, level, *_ = grow(rest, everywhere, everywhere, box.bridge / scale.hop, 0.0)
    if level <= 0 or not _WIDE < (stop - first) / rest.shape[1] < 1 - _ALONE:
        return False
    # A sweep or a hopper is in one part at a time, and a wide signal in all of them.
    is_on = parts[:, 0, first:stop] - parts[:, 1, first:stop] > level / 8 * parts[:, 2, first:stop]
    if is_on.mean() < 0.8:
        return False
    box.is_open = box.is_open[0] and first == 0, box.is_open[1] and stop == rest.shape[1]
    box.start, box.stop = (frames[0] + first) * scale.hop, min((frames[0] + stop) * scale.hop, box.stop)
    box.power, box.time_size, box.profile = level * box.width, size, rest[:, first:stop]
    return True
