"""A narrow signal on top of a wide one, not strong enough to be fitted apart from it."""

from itertools import pairwise

import numpy as np

from rfsense.core.jit import lean_kernel
from rfsense.spectrum.scanning.box import Box, frame_limit, width_of
from rfsense.spectrum.scanning.cusum import grow
from rfsense.spectrum.scanning.spectrograms import Spectrograms

_PARTS = 5
#: The narrow signal is at least this many times as dense as the wide one.
_CONTRAST = 8
#: It is on alone for at least this share of the box, and the wide one for at least that.
_ALONE, _WIDE = 0.1, 0.25

_grow = lean_kernel(grow)


def drop_overlap(window: Spectrograms, box: Box) -> bool:
    """If only a narrow signal keeps a box on at its ends, cut the box to where most of its band is on."""
    if box.seed_density < _CONTRAST * box.power / width_of(box):
        return False
    size = min([box.band_size, *(size for size in window.scales if size * width_of(box) >= 2 * _PARTS)])
    scale = window[size]
    frames = scale.frames_of(box.start, box.stop)
    edges = np.linspace(*scale.bins_of(box.low, box.high), _PARTS + 1).round().astype(int).tolist()
    parts = np.array(
        [window.sums(size, frames, (low, high), frame_limit(box, size), 0) for low, high in pairwise(edges)]
    )
    strongest = np.argsort(parts[:, 0].sum(axis=1) / np.diff(edges))[-2:]
    rest = np.delete(parts, strongest, axis=0).sum(axis=0)
    everywhere = 0, rest.shape[1]
    run = _grow(rest, everywhere, everywhere, everywhere, box.bridge / scale.hop, 0.0)
    first, stop, level = run.first, run.stop, run.level
    if level <= 0 or not _WIDE < (stop - first) / rest.shape[1] < 1 - _ALONE:
        return False
    # A sweep or a hopper is in one part at a time, and a wide signal in all of them.
    is_on = parts[:, 0, first:stop] - parts[:, 1, first:stop] > level / 8 * parts[:, 2, first:stop]
    if is_on.mean() < 0.8:
        return False
    box.is_early, box.is_late = box.is_early and first == 0, box.is_late and stop == rest.shape[1]
    box.start, box.stop = (frames[0] + first) * scale.hop, min((frames[0] + stop) * scale.hop, box.stop)
    box.power, box.time_size = level * width_of(box), size
    return True
