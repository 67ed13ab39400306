"""Whether a training recording still describes the clutter under test.

A target adds power along one direction, and takes none away. So the clutter has changed if some direction has
grown quieter than most, or if several that lie in the clutter have grown louder.
"""

import numpy as np
from scipy import linalg

from rfsense.core.types import Array
from rfsense.radar.aperture import Aperture
from rfsense.radar.pipeline.beams import Grid
from rfsense.stats.whitening import whitening_matrix

#: No target fills most of so many range cells; and in fewer, no more than this many stay.
_MANY_RANGES, _MOST_TARGETS = 8, 2
#: The comparison uses no more than so many pulses, antennas and vectors.
_PULSES, _ANTENNAS, _VECTORS = 8, 4, 4096
#: A direction's power has changed if it differs by this factor from the median one's, beyond its sampling error.
_CHANGED = 1.4
#: With a relative sampling error above this, no change could be seen.
_USELESS_ERROR = 0.7
#: A steering vector lies in the clutter if the training has this many times the power of its quietest one.
_IN_CLUTTER = 3.0


def is_stale(test: Array, training: Array, live: Array, ranges: int) -> bool:
    """Compare two ``(lines, cells, pulses, antennas)`` segments, whose channels are `live`, by their Tyler matrices.

    The `test` has so many `ranges`.
    """
    live = live[:_PULSES, :_ANTENNAS]
    now, then = (_vectors(each, live) for each in (test, training))
    error = np.sqrt(live.sum() * (1 / max(now.shape[1], 1) + 1 / max(then.shape[1], 1)))
    if error > _USELESS_ERROR or live.sum() < 2:
        return False
    whiteners = [whitening_matrix(each, "tyler", strict=False) for each in (then, now)]
    if not np.isfinite(whiteners).all():
        return False
    directions, roots, _ = linalg.svd(whiteners[0] @ linalg.inv(whiteners[1]))
    changes, bar = roots**2 / np.median(roots**2), _CHANGED / (1 - error) ** 2
    if changes.min() < 1 / bar or np.sum(changes > bar) > (_MOST_TARGETS if ranges < _MANY_RANGES else 0):
        return True
    grid = Grid(live, Aperture.of(live.shape[1], None, 1), is_tapered=True)

    def power(vectors: Array) -> Array:
        blocks = np.zeros((vectors.shape[1], *live.shape), complex)
        blocks[:, live] = vectors.T
        return np.asarray(np.abs(grid.transform(blocks)) ** 2)

    usual = np.median(power(then), axis=1)
    louder = linalg.solve(whiteners[0], directions[:, changes > bar])
    if not louder.size:
        return False
    is_in_clutter = usual[power(louder).argmax(axis=0)] > _IN_CLUTTER * usual.min()
    return bool(is_in_clutter.sum() > 1)


def _vectors(samples: Array, live: Array) -> Array:
    """``(channels, vectors)``: an even sample of short runs of pulses, none of them blank."""
    runs = samples.shape[2] // len(live)
    blocks = samples.reshape(-1, *samples.shape[2:])
    blocks = blocks[:: 1 + len(blocks) // _VECTORS, : runs * len(live), : live.shape[1]]
    blocks = blocks.reshape(-1, *live.shape)
    vectors = blocks[:: 1 + len(blocks) // _VECTORS][:, live].astype(complex)
    return np.asarray(vectors[vectors.any(axis=1)].T)
