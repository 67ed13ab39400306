"""The directions in a snapshot of the antennas: a few plane waves, by maximum likelihood."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rfsense.core.jit import inline, kernel, lean_kernel
from rfsense.core.types import Array
from rfsense.radar.aperture import Aperture, beam_grid
from rfsense.stats.lanes.numbers import ZERO

#: Another source must leave a residual that the others and a poor calibration leave this rarely.
_CHANCE_OF_ANOTHER = 1e-3
#: Another wrap of the Doppler must leave at most these shares of the usual residual and of the snapshot.
_WRAP_RESIDUAL, _WRAP_SHARE = 0.25, 0.05
FEWEST_FOR_TWO = 4
_ROUNDS, _MOST_SOURCES = 5, 4
#: More than two sources are tried only if one leaves this share of the snapshot.
_CROWDED = 0.2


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


def find_sources(
    aperture: Aperture, snapshots: Array, noise: Array, doppler: Array, whitener: Array | None = None
) -> Sources:
    """The sources in ``(count, antennas)`` snapshots at each `doppler`. An energy under its `noise` counts as none.

    The snapshots come without the transmitters' phase, and multiplied by `whitener` if there is one.
    """
    across, up, responses = beam_grid(aperture, is_fine=True)
    antennas = len(aperture.positions)
    mixing = np.eye(antennas, dtype=complex) if whitener is None else np.ascontiguousarray(whitener, complex)
    filters = mixing.conj() @ responses.conj().T
    filters /= np.linalg.norm(filters, axis=0)
    rooms = np.empty((2, 2, len(responses)))
    scan = _Scan(
        across,
        up,
        np.stack([filters.real, filters.imag]),
        aperture.places,
        mixing,
        *rooms,
        np.empty(len(responses)),
    )  # type: ignore[call-arg]
    places, found = _fit(
        scan,
        np.ascontiguousarray(snapshots, complex),
        np.asarray(noise, float),
        np.asarray(doppler, float),
        aperture.transmit_phase(-np.arange(aperture.transmitters)),
        int(mixing.any(axis=0).sum()),
    )
    return Sources(places[:, 0].astype(int), places[:, 1], places[:, 2], places[:, 3], found)


@inline
def _inner(left: Array, right: Array) -> complex:
    total = 0j
    for k in range(len(left)):
        total += left[k].conjugate() * right[k]
    return total


@inline
def _power(value: complex) -> float:
    return value.real * value.real + value.imag * value.imag


@lean_kernel
def _apply(filters: Array, vector: Array, out: Array) -> None:
    """Real parts come before imaginary ones in both arrays, so that the loop runs in vector lanes."""
    for g in range(out.shape[1]):
        out[0, g] = out[1, g] = 0
    for a in range(len(vector)):
        real, imag = vector[a].real, vector[a].imag
        for g in range(out.shape[1]):
            out[0, g] += filters[0, a, g] * real - filters[1, a, g] * imag
            out[1, g] += filters[0, a, g] * imag + filters[1, a, g] * real


@inline
def _vertex(before: float, peak: float, after: float) -> float:
    bend = 2 * peak - before - after
    return min(max((after - before) / (2 * bend), -1.0), 1.0) if bend > 0 else 0.0


@lean_kernel
def _span(waves: Array, count: int, without: int, basis: Array) -> int:
    """Fill `basis` with orthonormal rows that span the first `count` waves, less one; return their number."""
    rank = 0
    for k in range(count):
        if k != without:
            for a in range(waves.shape[1]):
                basis[rank, a] = waves[k, a]
            _normalise_apart(basis[rank], basis, rank)
            rank += 1
    return rank


@lean_kernel
def _normalise_apart(vector: Array, basis: Array, rank: int) -> None:
    """Make `vector` a unit one that is orthogonal to the first `rank` rows of `basis`."""
    for k in range(rank):
        overlap = _inner(basis[k], vector)
        for a in range(len(vector)):
            vector[a] -= overlap * basis[k, a]
    scale = 1 / math.sqrt(max(_inner(vector, vector).real, 1e-12))
    for a in range(len(vector)):
        vector[a] *= scale


@lean_kernel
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
    _normalise_apart(wave, basis, 0)
    return across - math.floor(across + 0.5), up


@kernel
def _fit(
    scan: _Scan, snapshots: Array, noise: Array, doppler: Array, wrapping: Array, live: int
) -> tuple[Array, Array]:
    """Rows of (snapshot, across, up, wraps), and their filters. Several are fitted by alternating projection."""
    count, antennas = snapshots.shape
    most = max(min(live // 2, 1 + live // 4, _MOST_SOURCES), 1)
    places, filters, found = np.zeros((most * count, 4)), np.empty((most * count, antennas), np.complex128), 0
    work, angles = np.zeros((3, most + 1, antennas), np.complex128), np.zeros((most, 2))
    waves, basis, apart = work[0], work[1], work[2]
    for k in range(count):
        snapshot, total, kept = snapshots[k], _inner(snapshots[k], snapshots[k]).real, 1
        angles[0, 0], angles[0, 1] = _strongest(scan, snapshot, basis, ZERO, waves[0])
        rest = alone = total - _power(_inner(waves[0], snapshot))
        places[found, 0], places[found, 1], places[found, 2] = k, angles[0, 0], angles[0, 1]
        for a in range(antennas):
            filters[found, a] = waves[0, a].conjugate()
        # Transmitters that take turns tell a Doppler from its aliases, which leave a step in the wavefront.
        for wrap in range(1, len(wrapping) if doppler[k] and most > 1 and rest > noise[k] else 0):
            for a in range(antennas):
                apart[0, a] = snapshot[a] * wrapping[wrap, a]
            across, up = _strongest(scan, apart[0], basis, ZERO, waves[1])
            if total - _power(_inner(waves[1], apart[0])) < min(_WRAP_RESIDUAL * rest, _WRAP_SHARE * total):
                places[found, 1], places[found, 2], rest = across, up, 0.0
                places[found, 3] = wrap - len(wrapping) * math.floor(
                    (doppler[k] + wrap) / len(wrapping) + 0.5
                )
                for a in range(antennas):
                    filters[found, a] = waves[1, a].conjugate() * wrapping[wrap, a]
        for sources in range(2, most + 1):
            if rest <= noise[k] or (sources > 2 and alone < _CROWDED * total):
                break
            bar = (live / _CHANCE_OF_ANOTHER) ** (1 / (live - 1.5 * sources)) - 1
            is_borne_out = False
            for step in range(_ROUNDS):
                for one in range(sources - 1, -1, -1):
                    rank = _span(waves, sources, one, basis)
                    angles[one, 0], angles[one, 1] = _strongest(scan, snapshot, basis, rank, waves[one])
                weakest, rank = math.inf, 0
                for one in range(sources):
                    rank = _span(waves, sources, one, basis)
                    for a in range(antennas):
                        apart[one, a] = waves[one, a]
                    _normalise_apart(apart[one], basis, rank)
                    weakest = min(weakest, _power(_inner(apart[one], snapshot)))
                rest = total - _power(_inner(apart[sources - 1], snapshot))
                for one in range(rank):
                    rest -= _power(_inner(basis[one], snapshot))
                is_borne_out = weakest > max(bar * rest, noise[k]) * min(0.25 * (step + 1), 1)
                if not is_borne_out:  # the early rounds drop only the hopeless
                    break
            for one in range(sources * is_borne_out):
                places[found + one, 0], places[found + one, 1], places[found + one, 2] = (
                    k,
                    angles[one, 0],
                    angles[one, 1],
                )
                for a in range(antennas):
                    filters[found + one, a] = apart[one, a].conjugate()
                kept = sources
        found += kept
    return places[:found], filters[:found]
