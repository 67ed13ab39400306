"""From detections to targets: local peaks, less the sidelobes of stronger ones, joined into objects."""

import math

import numpy as np

from rfsense.core.jit import inline, kernel
from rfsense.core.types import Array
from rfsense.radar.aperture import OVERSAMPLING

#: Peaks this many Doppler bins apart, but no more than this share of all, are parts of one object. The second
#: number is for FMCW frames, whose cells are fine enough to show a walker's limbs.
_OBJECT_BINS, _OBJECT_SHARE = (2.5, 3.5), 0.15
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

    They come in order of block and range. Doppler and spatial frequency wrap around.
    """
    places = np.column_stack([hits["block"], hits["range"], *np.divmod(hits["steering"], grid[1])])
    order = np.lexsort((hits["steering"], hits["range"], hits["block"]))
    return np.asarray(order[_are_unbeaten(places[order], strength[order].astype(float), grid, reach)])


@kernel
def _are_unbeaten(places: Array, strength: Array, grid: tuple[int, int], reach: int) -> Array:
    """For sorted (block, cell, Doppler, angle) `places`. Of equals, the first wins."""
    dopplers, angles = grid
    width = places[:, 1].max() + 2 * reach + 1 if len(places) else 1
    rows = (places[:, 0] * width + places[:, 1]) * dopplers
    keys, is_peak = rows + places[:, 2], np.ones(len(places), np.bool_)
    for one in range(len(places)):
        for step in range((2 * reach + 1) * (2 * OVERSAMPLING + 1)):
            cells, faster = divmod(step, 2 * OVERSAMPLING + 1)
            cells = (cells + reach) % (2 * reach + 1) - reach  # its own cell first
            key = rows[one] + cells * dopplers + (places[one, 2] + faster - OVERSAMPLING) % dopplers
            other = np.searchsorted(keys, key)
            while other < len(keys) and keys[other] == key:
                aside = abs(places[other, 3] - places[one, 3])
                is_stronger = strength[other] > strength[one] or (
                    strength[other] == strength[one] and other < one
                )
                is_peak[one] &= not (is_stronger and min(aside, angles - aside) <= OVERSAMPLING)
                other += 1
            if not is_peak[one]:
                break
    return is_peak


def link(targets: Array, pulses: int, extent: tuple[int, int], cells: float, is_fmcw: bool = False) -> Array:
    """Join chains of targets within so many `cells`, a few Doppler bins and a beam, and keep the strongest of each.

    If the radar `is_fmcw`, what moves is never joined to what stands still.
    """
    places = np.empty((len(targets), 5))
    places[:, 0] = targets["range"] + targets["range_offset"].astype(float)
    places[:, 1], places[:, 2], places[:, 3] = (
        targets["doppler"],
        targets["across"],
        np.where(np.isnan(targets["up"]), 0, targets["up"]),
    )
    places[:, 4] = 2 * targets["block"] + (is_fmcw & (np.abs(targets["doppler"]) * pulses < 0.4))
    order = np.lexsort((places[:, 0], places[:, 4]))
    reach = np.array(
        [cells, min(_OBJECT_BINS[is_fmcw] / pulses, _OBJECT_SHARE), 0.7 / extent[0], 0.7 / extent[1]]
    )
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
