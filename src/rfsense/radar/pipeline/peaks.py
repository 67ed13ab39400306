"""From detections to targets: local peaks, less the sidelobes of stronger ones, joined into objects."""

import math
from itertools import product

import numpy as np

from rfsense.core.jit import inline, kernel
from rfsense.core.types import Array
from rfsense.radar.aperture import OVERSAMPLING

#: Peaks this many Doppler bins apart, but no more than this share of all, are parts of one object.
_OBJECT_BINS, _OBJECT_SHARE = 3.5, 0.15
#: Sidelobes of several scatterers add up, so their bound is raised by this factor in power.
SIDELOBE_MARGIN = 2.25


def hann_sidelobes(bins: Array, oversampling: int = 1) -> Array:
    """The most power, relative to its peak on the grid, that a Hann-windowed echo has so many `bins` from it."""
    apart = np.maximum(bins - 0.5 / oversampling, 1.1)
    straddled = np.sinc(0.5 / oversampling) / (1 - 0.25 / oversampling**2)
    bound = SIDELOBE_MARGIN / (straddled * np.pi * apart * (apart**2 - 1)) ** 2
    return np.asarray(np.minimum(bound, 1), np.float32)


def plain_sidelobes(bins: Array, length: int, margin: float) -> Array:
    """The same for `length` samples without a window, on a grid that is oversampled."""
    bound = margin / (length * np.sin(np.pi * np.maximum(bins - 0.25, 0.25) / max(length, 2))) ** 2
    return np.asarray(np.minimum(bound, 1), np.float32)


def find_peaks(hits: Array, strength: Array, grid: tuple[int, int], reach: int) -> Array:
    """The indices of the `hits` that no other of their block beats within `reach` cells and one DFT bin.

    Doppler and spatial frequency wrap around.
    """
    order = np.argsort(-strength, kind="stable")
    hits = hits[order]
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
    return np.asarray(order[np.sort(peaks)])


def link(
    targets: Array, pulses: int, extent: tuple[int, int], cells: float, still_apart: bool = False
) -> Array:
    """Join chains of targets within so many `cells`, a few Doppler bins and a beam, and keep the strongest of each.

    With `still_apart`, what moves is never joined to what stands still.
    """
    places = np.empty((len(targets), 5))
    places[:, 0] = targets["range"] + targets["range_offset"].astype(float)
    places[:, 1], places[:, 2], places[:, 3] = (
        targets["doppler"],
        targets["across"],
        np.nan_to_num(targets["up"]),
    )
    places[:, 4] = 2 * targets["block"] + (still_apart & (np.abs(targets["doppler"]) * pulses < 0.4))
    order = np.lexsort((places[:, 0], places[:, 4]))
    reach = np.array([cells, min(_OBJECT_BINS / pulses, _OBJECT_SHARE), 0.7 / extent[0], 0.7 / extent[1]])
    return np.asarray(targets[order[_strongest_of_chains(places[order], targets["snr"][order], reach)]])


@kernel
def _strongest_of_chains(places: Array, strengths: Array, reach: Array) -> Array:
    leaders = np.arange(len(places))
    for one in range(len(places)):
        for other in range(one + 1, len(places)):
            if places[other, 4] != places[one, 4] or places[other, 0] - places[one, 0] > reach[0]:
                break
            is_near = True
            for axis in range(1, 4):
                apart = places[other, axis] - places[one, axis]
                is_near &= abs(apart - math.floor(apart + 0.5)) <= reach[axis]
            if is_near:
                unite(leaders, strengths, one, other)
    return np.asarray(leaders == np.arange(len(places)))


@inline
def unite(leaders: Array, strengths: Array, one: int, other: int) -> None:
    """Join two chains, in which each member points to a stronger one, under the stronger of their leaders."""
    first, second = one, other
    while leaders[first] != first:
        first = leaders[first]
    while leaders[second] != second:
        second = leaders[second]
    leader = first if strengths[first] >= strengths[second] else second
    leaders[first] = leaders[second] = leaders[one] = leaders[other] = leader
