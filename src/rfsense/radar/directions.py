"""The directions in a snapshot of the antennas: one or two plane waves, by maximum likelihood."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rfsense.core.jit import inline, kernel
from rfsense.core.types import Array
from rfsense.radar.aperture import Aperture, beam_grid

#: A second source must leave a residual that one source and a poor calibration leave this rarely.
_CHANCE_OF_SECOND = 1e-3
#: Another wrap of the Doppler must leave at most these shares of the usual residual and of the snapshot.
_WRAP_RESIDUAL, _WRAP_SHARE = 0.25, 0.05
FEWEST_FOR_TWO = 4
_ROUNDS = 5


@dataclass(frozen=True)
class Sources:
    """Plane waves found in snapshots.

    Attributes:
        snapshot: Which snapshot each lies in.
        across: Its spatial frequency, between the grid's points; `up` is the other one.
        wraps: Whole cycles per pulse to add to the snapshot's Doppler.
        filters: ``(sources, antennas)`` of unit length, which pass the source and not the other in its snapshot.
    """

    snapshot: Array
    across: Array
    up: Array
    wraps: Array
    filters: Array


class _Scan(NamedTuple):
    """A fine grid of directions with its ``(antennas, directions)`` unit filters, and room for their outputs."""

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
    rooms = np.empty((2, len(responses)), complex)
    scan = _Scan(across, up, filters, np.array(aperture.positions), mixing, *rooms, np.empty(len(responses)))  # type: ignore[call-arg]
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


@kernel
def _apply(filters: Array, vector: Array, out: Array) -> None:
    for g in range(len(out)):
        out[g] = 0
    for a in range(len(vector)):
        for g in range(len(out)):
            out[g] += filters[a, g] * vector[a]


@inline
def _vertex(before: float, peak: float, after: float) -> float:
    bend = 2 * peak - before - after
    return min(max((after - before) / (2 * bend), -1.0), 1.0) if bend > 0 else 0.0


@kernel
def _strongest(scan: _Scan, snapshot: Array, beside: Array, wave: Array) -> tuple[float, float]:
    """The direction that explains most once the unit vector `beside`, or zero, has had its part; and its `wave`."""
    rows, columns, amplitudes = len(scan.across), len(scan.up), scan.amplitudes
    _apply(scan.filters, snapshot, scan.outputs)
    _apply(scan.filters, beside, scan.overlaps)
    part, best, strongest = _inner(beside, snapshot), 0, -1.0
    for g in range(len(amplitudes)):
        rest = scan.outputs[g] - part * scan.overlaps[g]
        amplitudes[g] = math.sqrt(_power(rest) / max(1 - _power(scan.overlaps[g]), 0.1))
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
    length = math.sqrt(_inner(wave, wave).real)
    for a in range(len(wave)):
        wave[a] *= 1 / length
    return across - math.floor(across + 0.5), up


@kernel
def _set_filter(out: Array, wave: Array, other: Array, turned: Array) -> None:
    """The unit filter for `wave` that passes nothing of `other`, for snapshots that are yet to be `turned`."""
    overlap = _inner(other, wave)
    scale = 1 / math.sqrt(max(1 - _power(overlap), 1e-12))
    for a in range(len(out)):
        out[a] = (wave[a] - overlap * other[a]).conjugate() * scale * turned[a]


@kernel
def _fit(
    scan: _Scan, snapshots: Array, noise: Array, doppler: Array, wrapping: Array, live: int
) -> tuple[Array, Array]:
    """Rows of (snapshot, across, up, wraps), and their filters. Two sources are fitted by alternating projection."""
    count, antennas = snapshots.shape
    places, filters, found = np.zeros((2 * count, 4)), np.empty((2 * count, antennas), np.complex128), 0
    work = np.zeros((4, antennas), np.complex128)
    nothing, first, second, turned = work[0], work[1], work[2], work[3]
    bar = (live / _CHANCE_OF_SECOND) ** (1 / max(live - 3, 1)) - 1
    for k in range(count):
        snapshot, row = snapshots[k], found
        total = _inner(snapshot, snapshot).real
        places[row, 0] = k
        places[row, 1], places[row, 2] = _strongest(scan, snapshot, nothing, first)
        _set_filter(filters[row], first, nothing, wrapping[0])
        rest, found = total - _power(_inner(first, snapshot)), found + 1
        if rest <= noise[k] or live < FEWEST_FOR_TWO:
            continue
        # Transmitters that take turns tell a Doppler from its aliases, which leave a step in the wavefront.
        for wrap in range(1, len(wrapping) if doppler[k] else 0):
            for a in range(antennas):
                turned[a] = snapshot[a] * wrapping[wrap, a]
            across, up = _strongest(scan, turned, nothing, second)
            if total - _power(_inner(second, turned)) < min(_WRAP_RESIDUAL * rest, _WRAP_SHARE * total):
                places[row, 1], places[row, 2], rest = across, up, 0.0
                places[row, 3] = wrap - len(wrapping) * math.floor((doppler[k] + wrap) / len(wrapping) + 0.5)
                _set_filter(filters[row], second, nothing, wrapping[wrap])
        for step in range(_ROUNDS if rest else 0):
            other = _strongest(scan, snapshot, first, second)
            own = _strongest(scan, snapshot, second, first)
            along, overlap = _inner(first, snapshot), _inner(first, second)
            apart = max(1 - _power(overlap), 1e-12)
            beside = _power(_inner(second, snapshot) - overlap.conjugate() * along) / apart
            alone = _power(along - overlap * _inner(second, snapshot)) / apart
            needed = max(bar * (total - _power(along) - beside), noise[k])
            if min(alone, beside) <= needed * min(0.25 * (step + 1), 1):  # the early rounds drop the hopeless
                break
            if step == _ROUNDS - 1:
                places[row, 1], places[row, 2] = own
                places[found, 0], places[found, 1], places[found, 2] = k, other[0], other[1]
                _set_filter(filters[row], first, second, wrapping[0])
                _set_filter(filters[found], second, first, wrapping[0])
                found += 1
    return places[:found], filters[:found]
