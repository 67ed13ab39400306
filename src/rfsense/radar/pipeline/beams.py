"""The steering vectors to test, and the vectors that each is tested on.

A *bank* is a set of steering vectors that share one covariance. At full dimension there is one bank with
all of them. After reduction each steering vector is a bank of its own, and sees only the few beam-Doppler
bins around it, one DFT bin apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import fft

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.radar.aperture import OVERSAMPLING, Aperture
from rfsense.radar.pipeline.settings import Interferer
from rfsense.signals.noise import complex_noise
from rfsense.signals.ranging import hann
from rfsense.signals.steering_vectors import frequency_grid, steering

#: A steering vector with less than this share of its energy outside the interferers is not tested.
_BLIND = 1e-6
_MATRIX_CHANNELS = 64  # up to here a matrix product is quicker than FFTs
_CHUNK_TESTS = 1 << 17


def grid_shape(pulses: int, aperture: Aperture) -> tuple[int, int]:
    """How many Dopplers and spatial frequencies are tested."""
    return OVERSAMPLING * pulses if pulses > 1 else 1, aperture.shape[0]


@dataclass(frozen=True)
class Grid:
    """The Dopplers and spatial frequencies tested on blocks whose ``(pulses, antennas)`` are `live`.

    If it `is_tapered`, its filters have a Hann window over the pulses.
    """

    live: Array
    aperture: Aperture
    is_tapered: bool = False

    @staticmethod
    def of(live: Array, aperture: Aperture, is_tapered: bool) -> "Grid":
        """A grid that calls on data of one shape share, with what it has worked out."""
        return _grid(live.tobytes(), live.shape, aperture, is_tapered)

    @cached_property
    def shape(self) -> tuple[int, int]:
        return grid_shape(len(self.live), self.aperture)

    @cached_property
    def weights(self) -> Array:
        pulses = len(self.live)
        # The window's zeros lie just outside the block, so that every pulse counts.
        return np.asarray(self.live * hann(pulses + 1)[1:, None]) if self.is_tapered else self.live

    @property
    def dopplers(self) -> Array:
        return frequency_grid(self.shape[0])

    @property
    def spatial_frequencies(self) -> Array:
        return frequency_grid(self.shape[1])

    def response(self, doppler: Array, spatial_frequency: Array) -> Array:
        """``(sources, pulses, antennas)``: what point sources put in a block."""
        across = self.aperture.response(spatial_frequency) * self.aperture.transmit_phase(doppler)
        return np.asarray(np.einsum("ps,sa->spa", steering(len(self.live), doppler), across) * self.live)

    @cached_property
    def matrix(self) -> Array:
        """``(steering vectors, pulses, antennas)``: the response at every point of the grid."""
        doppler, angle = np.meshgrid(self.dopplers, self.spatial_frequencies, indexing="ij")
        return self.response(doppler.ravel(), angle.ravel())

    @cached_property
    def _filters(self) -> Array:
        return np.asarray((self.matrix * self.weights).reshape(-1, self.live.size).conj())

    def transform(self, blocks: Array) -> Array:
        """Correlate ``(cells, pulses, antennas)`` with the whole grid: ``(steering vectors, cells)``."""
        if self.live.size <= _MATRIX_CHANNELS:
            return np.asarray(self._filters.astype(blocks.dtype) @ blocks.reshape(len(blocks), -1).T)
        spectra = np.empty((self.shape[0] * self.shape[1], len(blocks)), blocks.dtype)
        untwist = self.aperture.transmit_phase(self.dopplers).conj().astype(blocks.dtype)
        beams = self.aperture.response(self.spatial_frequencies).conj().astype(blocks.dtype)
        step = max(1, _CHUNK_TESTS // len(spectra))
        for start in range(0, len(blocks), step):
            part = blocks[start : start + step] * self.weights
            part = fft.fftshift(fft.fft(part, self.shape[0], axis=1), axes=1)
            if beams.size > 1:
                part = ((part * untwist).reshape(-1, beams.shape[1]) @ beams.T).reshape(len(part), -1)
            spectra[:, start : start + step] = part.reshape(len(part), -1).T
        return spectra


@lru_cache(maxsize=8)
def _grid(live: bytes, shape: tuple[int, ...], aperture: Aperture, is_tapered: bool) -> Grid:
    return Grid(np.frombuffer(live, bool).reshape(shape), aperture, is_tapered)


class Beams:
    """Banks of steering vectors on a `grid`, reduced to `bins` Doppler bins and beams unless that is None.

    Attributes:
        tested: ``(banks, steering vectors of a bank)`` flat indices into the grid.
        steering: ``(dimension, steering vectors of a bank)``, the same for every bank.
        interference: ``(banks, dimension, rank)``, or None.
    """

    def __init__(self, grid: Grid, bins: tuple[int, int] | None, interferers: Sequence[Interferer]) -> None:
        self.grid, self.bins, self.interferers = grid, bins, interferers
        everything = np.arange(grid.shape[0] * grid.shape[1])
        if bins == (1, 1):
            self.tested, self.steering = everything[:, None], np.ones((1, 1), complex)
        elif bins is None:
            self.tested = everything[None]
            self.steering = grid.matrix[:, grid.live].T
        else:
            self.tested = everything[:, None]
            still = self.prepare(grid.response(np.zeros(1), np.zeros(1)))
            centre = int(np.ravel_multi_index(tuple(size // 2 for size in grid.shape), grid.shape))
            self.steering = self.vectors(still, slice(centre, centre + 1), slice(None))[0].T
        self.interference: Array | None = None
        if interferers:
            self._ignore(interferers)

    @property
    def dimension(self) -> int:
        return len(self.steering)

    @property
    def interference_rank(self) -> int:
        return 0 if self.interference is None else int(self.interference.shape[-1])

    def prepare(self, blocks: Array) -> Array:
        """What `vectors` picks from, given ``(cells, pulses, antennas)``."""
        if self.bins is not None:
            return self.grid.transform(blocks)
        return blocks.reshape(len(blocks), -1) if self.grid.live.all() else blocks[:, self.grid.live]

    def spectra(self, prepared: Array) -> Array:
        """``(points of the grid, cells)``: the output of filters that adapt to nothing."""
        if self.bins is not None:
            return prepared
        return np.asarray(self.grid.matrix[:, self.grid.live].conj().astype(prepared.dtype) @ prepared.T)

    def without_interferers(self, blocks: Array) -> Array:
        """``(cells, pulses, antennas)`` with each interferer projected out."""
        for each in self.interferers:
            axes = tuple(
                axis for axis, known in ((1, each.doppler), (2, each.spatial_frequency)) if known is not None
            )
            tone = self.grid.response(
                np.array([each.doppler or 0.0]), np.array([each.spatial_frequency or 0.0])
            )
            energy = np.maximum(np.sum(np.abs(tone) ** 2, axis=axes, keepdims=True), 1)
            blocks = blocks - tone * np.sum(tone.conj() * blocks, axis=axes, keepdims=True) / energy
        return blocks

    def on_grid(self, values: Array) -> Array:
        """``(points of the grid, cells)`` from ``(banks, steering vectors, cells)``, with 0 where nothing is tested."""
        rows, points = values.reshape(self.tested.size, -1), self.grid.shape[0] * self.grid.shape[1]
        if len(rows) == points:
            return rows
        whole = np.zeros((points, rows.shape[1]), rows.dtype)
        whole[self.tested.ravel()] = rows
        return whole

    def vectors(self, prepared: Array, banks: slice, cells: slice) -> Array:
        """``(banks, cells, dimension)``."""
        if self.bins is None:
            return prepared[None, cells]
        doppler, angle = np.unravel_index(self.tested[banks], self.grid.shape)
        near_doppler, near_angle = (OVERSAMPLING * (np.arange(count) - count // 2) for count in self.bins)
        neighbours = (doppler + near_doppler)[:, :, None], (angle + near_angle)[:, None, :]
        rows = np.ravel_multi_index(neighbours, self.grid.shape, mode="wrap").reshape(len(doppler), -1)
        return np.ascontiguousarray(prepared[rows, cells].transpose(0, 2, 1))

    def _ignore(self, interferers: Sequence[Interferer]) -> None:
        """Find what the interferers span in each bank, and stop testing steering vectors inside that."""
        examples = np.concatenate([self._examples(each) for each in interferers])
        columns = self.vectors(self.prepare(examples), slice(None), slice(None)).transpose(0, 2, 1)
        columns = columns / np.maximum(np.linalg.norm(columns, axis=1, keepdims=True), 1e-300)
        basis, strengths, _ = np.linalg.svd(columns, full_matrices=False)
        rank = int(np.median(np.sum(strengths > 1e-7, axis=1)))
        if rank > self.dimension - 2:
            raise InputError(
                f"the interferers fill {rank} of the {self.dimension} dimensions of a test; give fewer, "
                "or raise `cpi`, `doppler_bins` or `beams`"
            )
        basis = basis[..., :rank]
        inside = np.linalg.norm(basis.conj().transpose(0, 2, 1) @ self.steering, axis=1) ** 2
        visible = 1 - inside / np.linalg.norm(self.steering, axis=0) ** 2 > _BLIND
        if self.bins is None:
            self.tested, self.steering = self.tested[:, visible[0]], self.steering[:, visible[0]]
            self.interference = basis
        else:
            self.tested, self.interference = self.tested[visible[:, 0]], basis[visible[:, 0]]

    def _examples(self, interferer: Interferer) -> Array:
        """Blocks that span the interferer in any bank: its tone along one axis, noise along a free one."""
        pulses, antennas = self.grid.live.shape
        doppler, angle = interferer.doppler, interferer.spatial_frequency
        if (angle is not None and antennas == 1) or (doppler is not None and pulses == 1):
            raise InputError("`interferers` gives a coordinate on an axis that the data lacks; check `axes`")
        doppler_bins, beams = self.bins or (pulses, antennas)
        rng = np.random.default_rng(0)
        tone = self.grid.response(np.array([doppler or 0.0]), np.array([angle or 0.0]))
        if doppler is None:
            tone = tone * complex_noise(rng, (doppler_bins, pulses, 1))
        if angle is None:
            tone = tone * complex_noise(rng, (beams, 1, antennas))
        # A tone on the grid is exactly zero in some bins, which would leave its direction there undefined.
        return np.asarray(tone + complex_noise(rng, tone.shape, power=1e-24) * self.grid.live)
