"""Merge detections that neighbour each other in range, Doppler and angle into their peaks."""

from itertools import product

import numpy as np

from rfsense.core.types import Array
from rfsense.radar.pipeline.beams import OVERSAMPLING


def find_peaks(hits: Array, grid: tuple[int, int], reach: int) -> Array:
    """The `hits` that no other of their block beats within `reach` cells and one DFT bin, strongest first.

    Doppler and spatial frequency wrap around.
    """
    hits = hits[np.argsort(-hits["evidence"], kind="stable")]
    rows = (
        hits["block"].astype(np.int64) * (int(hits["range"].max(initial=0)) + 2 * reach + 1) + hits["range"]
    )
    doppler, angle = np.unravel_index(hits["steering"], grid)
    keys = rows * (grid[0] * grid[1]) + hits["steering"]
    place = np.argsort(keys)  # a hit's place in order of strength, listed by position
    keys, peaks = keys[place], place
    spans = [range(-reach, reach + 1)]
    spans += [range(-OVERSAMPLING, OVERSAMPLING + 1) if size > 1 else range(1) for size in grid]
    for across, faster, aside in sorted(product(*spans), key=lambda step: sum(map(abs, step)))[1:]:
        near = np.ravel_multi_index((doppler[peaks] + faster, angle[peaks] + aside), grid, mode="wrap")
        wanted = (rows[peaks] + across) * (grid[0] * grid[1]) + near
        found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        peaks = peaks[(keys[found] != wanted) | (place[found] >= peaks)]
    return np.asarray(hits[np.sort(peaks)])
