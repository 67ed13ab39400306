"""The directions in a snapshot of the antennas: a few plane waves, by maximum likelihood."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rfsense.core.jit import lean_kernel, routine
from rfsense.core.types import Array
from rfsense.radar.aperture import Aperture, beam_grid
from rfsense.stats.lanes.numbers import ZERO

#: Another source must leave a residual that the others and a poor calibration leave this rarely.
_CHANCE_OF_ANOTHER = 1e-3
#: Another wrap of the Doppler must leave at most these shares of the usual residual and of the snapshot.
_WRAP_RESIDUAL, _WRAP_SHARE = 0.25, 0.05
#: The fewest antennas that can tell two sources apart.
FEWEST_FOR_TWO = 4
_ROUNDS, _MOST_SOURCES = 5, 4
#: More than two sources are tried only if one leaves this share of the snapshot.
_CROWDED = 0.2
#: The columns of a list of sources.
_SNAPSHOT, _ACROSS, _UP, _WRAPS, _COLUMNS = range(5)


@dataclass(frozen=True)
class Sources:
    """Plane waves found in snapshots.

    Attributes:
        snapshot: Which snapshot each lies in.
        across: Its spatial frequency, between the grid's points; `up` is the other one.
        wraps: Whole cycles per pulse to add to the snapshot's Doppler.
        filters: ``(sources, antennas)`` of unit length, which pass the source and no other in its snapshot.
    """

    snapshot: Array
    across: Array
    up: Array
    wraps: Array
    filters: Array


class _Scan(NamedTuple):
    """A fine grid of directions with its ``(2, antennas, directions)`` unit filters, and room for their outputs."""

    across: Array
    up: Array
    filters: Array
    positions: Array
    whitener: Array
    outputs: Array
    overlaps: Array
    amplitudes: Array


class _Fit(NamedTuple):
    """Room for the sources of one snapshot, a row each."""

    angles: Array  # across and up
    waves: Array  # their unit wavefronts
    basis: Array  # an orthonormal basis of all waves but one
    apart: Array  # each wave's unit part outside the others


def find_sources(
    aperture: Aperture, snapshots: Array, noise: Array, doppler: Array, whitener: Array | None = None
) -> Sources:
    """The sources in ``(count, antennas)`` snapshots at each `doppler`. An energy under its `noise` counts as none.

    The snapshots come without the transmitters' phase, and multiplied by `whitener` if there is one.
    """
    across, up, responses = beam_grid(aperture, is_fine=True)
    antennas = len(aperture.positions)
    mixing, parts = _plain_filters(aperture) if whitener is None else _filters(aperture, whitener)
    outputs, overlaps = np.empty((2, 2, len(responses)))
    scan = _Scan(across, up, parts, aperture.places, mixing, outputs, overlaps, np.empty(len(responses)))

    live = int(mixing.any(axis=0).sum())
    most = max(min(live // 2, 1 + live // 4, _MOST_SOURCES), 1)
    fit = _Fit(np.zeros((most, 2)), *np.zeros((3, most + 1, antennas), complex))
    places, found = (
        np.zeros((most * len(snapshots), _COLUMNS)),
        np.empty((most * len(snapshots), antennas), complex),
    )
    wrapping = aperture.transmit_phase(-np.arange(aperture.transmitters))
    given = np.ascontiguousarray(snapshots, complex), np.asarray(noise, float), np.asarray(doppler, float)
    count = _fit_snapshots(scan, fit, *given, wrapping, live, places, found)
    snapshot, across, up, wraps = places[:count].T
    return Sources(snapshot.astype(int), across, up, wraps, found[:count])


def _filters(aperture: Aperture, whitener: Array) -> tuple[Array, Array]:
    """The whitener as the kernels take it, and the real and imaginary parts of the fine grid's unit filters."""
    filters = (whitener @ beam_grid(aperture, is_fine=True)[2].T).conj()
    filters /= np.linalg.norm(filters, axis=0)
    return np.ascontiguousarray(whitener, complex), np.stack([filters.real, filters.imag])


@lru_cache(maxsize=8)
def _plain_filters(aperture: Aperture) -> tuple[Array, Array]:
    return _filters(aperture, np.eye(len(aperture.positions), dtype=complex))


@routine
def _inner(left: Array, right: Array) -> complex:
    total = 0j
    for k in range(len(left)):
        total += left[k].conjugate() * right[k]
    return total


@routine
def _power(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@routine
def _apply(filters: Array, vector: Array, out: Array) -> None:
    """Real parts come before imaginary ones in both arrays, so that the loop runs in vector lanes."""
    for g in range(out.shape[1]):
        out[0, g] = out[1, g] = 0
    for a in range(len(vector)):
        real, imag = vector[a].real, vector[a].imag
        for g in range(out.shape[1]):
            out[0, g] += filters[0, a, g] * real - filters[1, a, g] * imag
            out[1, g] += filters[0, a, g] * imag + filters[1, a, g] * real


@routine
def _vertex(before: float, peak: float, after: float) -> float:
    bend = 2 * peak - before - after
    return min(max((after - before) / (2 * bend), -1.0), 1.0) if bend > 0 else 0.0


@routine
def _span(waves: Array, count: int, without: int, basis: Array) -> int:
    """Fill `basis` with orthonormal rows that span the first `count` waves, less one; return their number."""
    rank: int = ZERO
    for k in range(count):
        if k != without:
            for a in range(waves.shape[1]):
                basis[rank, a] = waves[k, a]
            _normalise_apart(basis[rank], basis, rank)
            rank += 1
    return rank


@routine
def _normalise_apart(vector: Array, basis: Array, rank: int) -> None:
    """Make `vector` a unit one that is orthogonal to the first `rank` rows of `basis`."""
    for k in range(rank):
        overlap = _inner(basis[k], vector)
        for a in range(len(vector)):
            vector[a] -= overlap * basis[k, a]
    scale = 1 / math.sqrt(max(_inner(vector, vector).real, 1e-12))
    for a in range(len(vector)):
        vector[a] *= scale


@routine
def _strongest(scan: _Scan, snapshot: Array, basis: Array, rank: int, wave: Array) -> tuple[float, float]:
    """The direction that explains most once `rank` rows of `basis` have had their part; and its unit `wave`."""
    rows, columns, amplitudes = len(scan.across), len(scan.up), scan.amplitudes
    outputs, overlaps = scan.outputs, scan.overlaps
    _apply(scan.filters, snapshot, outputs)
    for g in range(len(amplitudes)):
        amplitudes[g] = 1
    for k in range(rank):
        _apply(scan.filters, basis[k], overlaps)
        part = _inner(basis[k], snapshot)
        for g in range(len(amplitudes)):
            outputs[0, g] -= part.real * overlaps[0, g] - part.imag * overlaps[1, g]
            outputs[1, g] -= part.real * overlaps[1, g] + part.imag * overlaps[0, g]
            amplitudes[g] -= overlaps[0, g] ** 2 + overlaps[1, g] ** 2
    for g in range(len(amplitudes)):
        amplitudes[g] = math.sqrt((outputs[0, g] ** 2 + outputs[1, g] ** 2) / max(amplitudes[g], 0.1))
    best, strongest = 0, -1.0
    for row in range(rows):
        for column in range(columns):
            is_real = columns == 1 or scan.across[row] ** 2 + scan.up[column] ** 2 <= 0.25
            if is_real and amplitudes[row * columns + column] > strongest:
                best, strongest = row * columns + column, amplitudes[row * columns + column]
    row, column = best // columns, best % columns
    before, after = ((row - 1) % rows) * columns + column, ((row + 1) % rows) * columns + column
    across = scan.across[row] + _vertex(amplitudes[before], strongest, amplitudes[after]) / rows
    before, after = row * columns + (column - 1) % columns, row * columns + (column + 1) % columns
    up = scan.up[column] + _vertex(amplitudes[before], strongest, amplitudes[after]) / columns
    if columns > 1:
        shrink = min(0.4999 / max(math.hypot(across, up), 1e-9), 1.0)
        across, up = across * shrink, up * shrink
    for a in range(len(wave)):
        wave[a] = 0
    for b in range(len(wave)):
        phase = 2 * math.pi * (across * scan.positions[b, 0] + up * scan.positions[b, 1])
        response = complex(math.cos(phase), math.sin(phase))
        for a in range(len(wave)):
            wave[a] += scan.whitener[a, b] * response
    _normalise_apart(wave, basis, ZERO)
    return across - math.floor(across + 0.5), up


@routine
def _fit_several(
    scan: _Scan, fit: _Fit, snapshot: Array, sources: int, noise: float, live: int
) -> tuple[bool, float]:
    """Fit so many `sources` by alternating projection; return whether the weakest is real, and the energy left."""
    angles, waves, basis, apart = fit
    bar = (live / _CHANCE_OF_ANOTHER) ** (
        1 / (live - 1.5 * sources)
    ) - 1  # a source takes 1.5 complex parameters
    rest = 0.0
    for step in range(_ROUNDS):
        for one in range(sources - 1, -1, -1):
            rank = _span(waves, sources, one, basis)
            angles[one, 0], angles[one, 1] = _strongest(scan, snapshot, basis, rank, waves[one])
        weakest = math.inf
        for one in range(sources):
            rank = _span(waves, sources, one, basis)
            for a in range(len(snapshot)):
                apart[one, a] = waves[one, a]
            _normalise_apart(apart[one], basis, rank)
            weakest = min(weakest, _power(_inner(apart[one], snapshot)))
        rest = _inner(snapshot, snapshot).real - _power(_inner(apart[sources - 1], snapshot))
        for one in range(sources - 1):
            rest -= _power(_inner(basis[one], snapshot))
        strictness = min(0.25 * (step + 1), 1.0)  # the early rounds drop only the hopeless
        if not weakest > max(bar * rest, noise) * strictness:
            return False, rest
    return True, rest


@routine
def _unwrap(
    scan: _Scan,
    fit: _Fit,
    snapshot: Array,
    doppler: float,
    rest: float,
    wrapping: Array,
    place: Array,
    found: Array,
) -> float:
    """Replace a source's `place` and filter if an alias of its Doppler fits far better; return the energy left.

    With transmitters that take turns, the wrong alias leaves a step in the wavefront.
    """
    total, turned, wave = _inner(snapshot, snapshot).real, fit.apart[0], fit.waves[1]
    for wrap in range(1, len(wrapping)):
        for a in range(len(snapshot)):
            turned[a] = snapshot[a] * wrapping[wrap, a]
        across, up = _strongest(scan, turned, fit.basis, ZERO, wave)
        if total - _power(_inner(wave, turned)) < min(_WRAP_RESIDUAL * rest, _WRAP_SHARE * total):
            place[_ACROSS], place[_UP], rest = across, up, 0.0
            place[_WRAPS] = wrap - len(wrapping) * math.floor((doppler + wrap) / len(wrapping) + 0.5)
            for a in range(len(snapshot)):
                found[a] = wave[a].conjugate() * wrapping[wrap, a]
    return rest


@routine
def _record(snapshot: int, angles: Array, wave: Array, place: Array, found: Array) -> None:
    place[_SNAPSHOT], place[_ACROSS], place[_UP] = snapshot, angles[0], angles[1]
    for a in range(len(wave)):
        found[a] = wave[a].conjugate()


@lean_kernel
def _fit_snapshots(
    scan: _Scan,
    fit: _Fit,
    snapshots: Array,
    noise: Array,
    doppler: Array,
    wrapping: Array,
    live: int,
    places: Array,
    filters: Array,
) -> int:
    """Write the sources to `places` and `filters`, and return their number."""
    most = len(fit.angles)
    count: int = ZERO
    for k in range(len(snapshots)):
        snapshot, total, kept = snapshots[k], _inner(snapshots[k], snapshots[k]).real, 1
        fit.angles[0, 0], fit.angles[0, 1] = _strongest(scan, snapshot, fit.basis, ZERO, fit.waves[0])
        rest = left_by_one = total - _power(_inner(fit.waves[0], snapshot))
        _record(k, fit.angles[0], fit.waves[0], places[count], filters[count])
        if doppler[k] and most > 1 and rest > noise[k]:
            rest = _unwrap(scan, fit, snapshot, doppler[k], rest, wrapping, places[count], filters[count])
        for sources in range(2, most + 1):
            if rest <= noise[k] or (sources > 2 and left_by_one < _CROWDED * total):
                break
            is_real, rest = _fit_several(scan, fit, snapshot, sources, noise[k], live)
            if is_real:
                kept = sources
                for one in range(sources):
                    _record(k, fit.angles[one], fit.apart[one], places[count + one], filters[count + one])
        count += kept
    return count
