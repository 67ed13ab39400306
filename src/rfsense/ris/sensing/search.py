"""Where to point the surface next, while looking for a transmitter whose direction is unknown."""

import math
from collections.abc import Callable

import numpy as np

from rfsense.core.types import Array
from rfsense.signals.steering_vectors import steering

#: The rounds of a search, between which it updates its plan.
_ROUNDS = 32
#: The share of a beam's power that is heard half a beamwidth away, sinc²(1/2).
_NEIGHBOUR = 4 / math.pi**2
#: Snapshots follow the posterior to this power. A higher one finds a plane wave no more often.
_SHARPNESS = 2.5


def beam_grid(shape: tuple[int, int]) -> tuple[int, int]:
    """Beams along each side of a surface of this shape: two per beamwidth."""
    rows, columns = (2 * side if side > 1 else 1 for side in shape)
    return rows, columns


def plane_waves(shape: tuple[int, int], beams: Array) -> Array:
    """The incident field (..., elements) that each numbered beam of the grid is aimed at."""
    grid = beam_grid(shape)
    up, across = (
        np.moveaxis(steering(side, index / count), 0, -1)
        for side, index, count in zip(shape, np.unravel_index(beams, grid), grid, strict=True)
    )
    return np.asarray((up[..., :, None] * across[..., None, :]).reshape(*np.shape(beams), -1))


def _round_sizes(snapshots: int) -> list[int]:
    """The snapshots of each round. The last round is phase 2, which dwells on the best beam."""
    rounds = min(_ROUNDS, snapshots)
    return [(snapshots + number) // rounds for number in range(rounds)]


class BeamSearch:
    """Shares out snapshots among beams in proportion to the chance that each holds the transmitter.

    Each beam carries the log-likelihood ratio of the weakest transmitter that the budget can find. Where one
    beam stands out, the search dwells on it; where none does, as in scattering or in noise, it keeps moving,
    which gives diversity. Arrays are (trials, beams), so that many searches can run at once.

    `grid` is that of `beam_grid`, or (1, entries) with `overlapping=False` for a codebook.
    """

    def __init__(
        self, grid: tuple[int, int], snapshots: int, trials: int = 1, overlapping: bool = True
    ) -> None:
        self._shape = (trials, *grid)
        self._axes = [axis for axis in (1, 2) if overlapping and self._shape[axis] > 1]
        self._counts: Array = np.zeros((trials, math.prod(grid)), np.float32)
        self._energies = np.zeros_like(self._counts)
        self._scores = np.zeros_like(self._counts)
        self._round, self._snapshots = 0, snapshots
        # A wrong beam takes about 3 / (ln(1 + s) − s / (1 + s)) snapshots to rule out; this solves for s.
        effort = 3 * math.prod(grid) / 2 ** len(self._axes) / snapshots
        self._snr = min(math.sqrt(2 * effort) + 2 * effort, 10)

    def run(self, measure: Callable[[Array], Array]) -> Array:
        """Spend the budget, and return the energy that each trial heard.

        `measure` takes how many snapshots each beam gets, and returns their summed energy over the noise power.
        """
        sizes, heard, spent = _round_sizes(self._snapshots), np.zeros(len(self._counts)), 0
        for number, size in enumerate(sizes, 1):
            # Once the transmitter is beyond doubt, the rest of phase 1 only looks for a better beam.
            certain = heard - spent > self._snapshots + 100
            counts = self._dwell(size) if number == len(sizes) else self._plan(size, evenly=certain)
            energies = measure(counts)
            self._record(counts, energies)
            heard, spent = heard + energies.sum(axis=1), spent + size
        return heard

    def _plan(self, snapshots: int, evenly: Array) -> Array:
        """How many of the next `snapshots` each beam gets."""
        behind = self._scores - self._scores.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(behind * _SHARPNESS, -40))  # keeps clear of slow subnormal numbers
        weights[evenly] = 1
        edges = np.cumsum(weights, axis=1, dtype=float)
        edges *= snapshots / edges[:, -1:]
        self._round += 1
        # Systematic sampling, with an offset that moves by the golden ratio so that rounds interleave.
        edges += 0.01 + 0.98 * (self._round * 0.618034 % 1)
        return np.diff(edges.astype(np.int32), prepend=np.int32(0), axis=1)

    def _dwell(self, snapshots: int) -> Array:
        """All of the next `snapshots` for the best beam."""
        return np.asarray(snapshots * (np.arange(self._counts.shape[1]) == self.best[:, None]))

    def _record(self, counts: Array, energies: Array) -> None:
        """Take in each beam's summed energy, in units of the noise power, over `counts` snapshots."""
        counts, energies = counts.astype(np.float32), np.minimum(energies, 1e30).astype(np.float32)
        self._counts += counts
        self._energies += energies

        def evidence(snr: float) -> Array:
            return np.asarray(energies * (snr / (1 + snr)) - counts * math.log1p(snr))

        self._scores += evidence(self._snr)
        beside = evidence(self._snr * _NEIGHBOUR)
        for axis in self._axes:
            self._scores += self._neighbours(beside, [axis])
        if len(self._axes) == 2:
            self._scores += self._neighbours(evidence(self._snr * _NEIGHBOUR**2), self._axes)  # diagonally

    @property
    def snr(self) -> Array:
        """The measured SNR of each beam; NaN where it has not been tried."""
        return np.asarray(self._energies / np.where(self._counts > 0, self._counts, np.nan) - 1)

    @property
    def best(self) -> Array:
        """Each trial's strongest beam. Little-tried beams are discounted, the more so the fainter it is."""
        excess, counts = self._energies - self._counts, self._counts
        for axis in self._axes:
            excess = excess + _NEIGHBOUR * self._neighbours(excess, [axis])
            counts = counts + _NEIGHBOUR * self._neighbours(counts, [axis])
        level = np.maximum(excess.sum(axis=1, keepdims=True) / (counts.sum(axis=1, keepdims=True) + 1), 0)
        prior = 1 + 4 / (self._snr + level) / (self._snr + level)
        return np.asarray((excess / (counts + prior)).argmax(axis=1))

    def _neighbours(self, values: Array, axes: list[int]) -> Array:
        """For each beam, the sum of `values` over those that are one step away along all of these `axes`."""
        total = values.reshape(self._shape)
        for axis in axes:
            total = np.roll(total, 1, axis) + np.roll(total, -1, axis)
        return total.reshape(values.shape)
