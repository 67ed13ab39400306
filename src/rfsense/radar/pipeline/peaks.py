"""From detections to targets: local peaks, less the sidelobes of stronger ones, joined into objects."""

import math

import numpy as np

from rfsense.core.jit import lean_kernel, routine
from rfsense.core.types import Array
from rfsense.radar.aperture import OVERSAMPLING

#: Peaks this many Doppler bins apart, but no more than this share of all, are parts of one object. The second
#: number is for FMCW frames, whose cells are fine enough to show a walker's limbs.
_OBJECT_BINS, _OBJECT_SHARE = (2.5, 3.5), 0.15
#: The same in angle, in beamwidths; and the Doppler bins within which an FMCW target stands still.
_OBJECT_BEAMS, _STILL_BINS = 0.7, 0.4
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


def places_of(hits: Array, angles: int) -> Array:
    """``(hits, 4)``: each one's block, range cell, Doppler and angle, on a grid of so many `angles`."""
    return np.column_stack([hits["block"], hits["range"], *np.divmod(hits["steering"], angles)])


def find_peaks(hits: Array, strength: Array, grid: tuple[int, int], reach: int) -> Array:
    """The indices of the `hits` that no other of their block beats within `reach` cells and one DFT bin.

    They come in order of block and range. Doppler and spatial frequency wrap around.
    """
    order = np.lexsort((hits["steering"], hits["range"], hits["block"]))
    block, cell, doppler, angle = places_of(hits, grid[1])[order].T
    width = cell.max(initial=0) + 2 * reach + 1  # so that no neighbour lies in another block
    keys, is_peak = (block * width + cell) * grid[0] + doppler, np.ones(len(hits), bool)
    _mark_beaten(keys, np.ascontiguousarray(angle), strength[order].astype(float), grid, reach, is_peak)
    return np.asarray(order[is_peak])


@routine
def _first_at_least(ascending: Array, key: int) -> int:
    """`np.searchsorted`, which takes ten times as long to compile."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        if ascending[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@lean_kernel
def _mark_beaten(
    keys: Array, angle: Array, strength: Array, grid: tuple[int, int], reach: int, is_peak: Array
) -> None:
    """Clear `is_peak` for hits whose ascending `keys` count through cells and Dopplers. Of equals, the first wins."""
    dopplers, angles = grid
    near_cells, near_dopplers = 2 * reach + 1, 2 * OVERSAMPLING + 1
    for one in range(len(keys)):
        doppler = keys[one] % dopplers
        for step in range(near_cells * near_dopplers):
            cells = (step // near_dopplers + reach) % near_cells - reach  # its own cell first
            near = (doppler + step % near_dopplers - OVERSAMPLING) % dopplers
            key = keys[one] - doppler + cells * dopplers + near
            other = _first_at_least(keys, key)
            while other < len(keys) and keys[other] == key:
                aside = abs(angle[other] - angle[one])
                wins = strength[other] > strength[one] or (strength[other] == strength[one] and other < one)
                if wins and min(aside, angles - aside) <= OVERSAMPLING:
                    is_peak[one] = False
                other += 1
            if not is_peak[one]:
                break


def link(targets: Array, pulses: int, extent: tuple[int, int], cells: float, is_fmcw: bool = False) -> Array:
    """Join chains of targets within so many `cells`, a few Doppler bins and a beam, and keep the strongest of each.

    If the radar `is_fmcw`, what moves is never joined to what stands still.
    """
    is_still = is_fmcw & (np.abs(targets["doppler"]) * pulses < _STILL_BINS)
    groups, ranges = 2 * targets["block"] + is_still, targets["range"] + targets["range_offset"].astype(float)
    up = np.where(np.isnan(targets["up"]), 0, targets["up"])
    places = np.column_stack([ranges, targets["doppler"], targets["across"], up])
    in_doppler = min(_OBJECT_BINS[is_fmcw] / pulses, _OBJECT_SHARE)
    reach = np.array([cells, in_doppler, _OBJECT_BEAMS / extent[0], _OBJECT_BEAMS / extent[1]])
    order, leaders = np.lexsort((ranges, groups)), np.arange(len(targets))
    _unite_near(groups[order], places[order], targets["snr"][order].astype(float), reach, leaders)
    return np.asarray(targets[order[leaders == np.arange(len(targets))]])


@lean_kernel
def _unite_near(groups: Array, places: Array, strengths: Array, reach: Array, leaders: Array) -> None:
    """Unite the `places` of a group that lie within `reach`: in range, which ascends, and in three frequencies."""
    for one in range(len(places)):
        for other in range(one + 1, len(places)):
            if groups[other] != groups[one] or places[other, 0] - places[one, 0] > reach[0]:
                break
            is_near = True
            for axis in range(1, 4):
                apart = places[other, axis] - places[one, axis]
                is_near &= abs(apart - math.floor(apart + 0.5)) <= reach[axis]
            if is_near:
                unite(leaders, strengths, one, other)


@routine
def unite(leaders: Array, strengths: Array, one: int, other: int) -> None:
    """Join two chains, in which each member points to a stronger one, under the stronger of their leaders."""
    first, second = one, other
    while leaders[first] != first:
        first = leaders[first]
    while leaders[second] != second:
        second = leaders[second]
    leader = first if strengths[first] >= strengths[second] else second
    leaders[first] = leaders[second] = leaders[one] = leaders[other] = leader
