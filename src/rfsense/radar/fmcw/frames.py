"""One FMCW frame to its detections and targets.

Two Hann-windowed FFTs give range and Doppler, and beams are formed in whitened noise. Each beam's power is tested
against its level: under H0 their ratio has the CA-CFAR law for the number of independent cells behind that level.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike
from scipy import fft

from rfsense.core.types import Array
from rfsense.radar.aperture import Aperture, beam_grid
from rfsense.radar.directions import FEWEST_FOR_TWO, find_sources
from rfsense.radar.fmcw import kernels
from rfsense.radar.fmcw.levels import CELLS_PER_SAMPLE, column_levels, noise_floor
from rfsense.radar.hits import HIT, TARGET
from rfsense.radar.pipeline.peaks import hann_sidelobes, link
from rfsense.signals.ranging import hann, range_fft

#: With fewer chirps or range cells, a frame has no cells that are sure to be free of echoes.
FEWEST_CHIRPS, FEWEST_RANGES = 8, 8
#: The measured tail starts at this rate, as the tests below it are never looked at one by one.
TAIL_START = 1e-4
_FLOOR_SAMPLES, _LEAST_REACH = 200, 8
_COVARIANCE_CELLS = 1024
_DEAD_POWER = 0.01
#: Single precision has no noise floor further than this below the strongest cell.
_DYNAMIC_RANGE = 1e-13
#: Steps in Doppler and range to a cell itself and to its four neighbours.
_CROSS = np.array([[0, -1, 1, 0, 0], [0, 0, 0, -1, 1]])


@dataclass(frozen=True)
class FrameResult:
    """`tail` holds the tests past `TAIL_START` or the threshold, and `power` is ``(dopplers from 0, ranges)``."""

    tail: Array
    targets: Array
    power: Array
    dead_antennas: tuple[int, ...]


class FrameDetector:
    """Tests range cells 1 to `cells` of ``(chirps, antennas, samples)`` frames."""

    def __init__(
        self, chirps: int, cells: int, aperture: Aperture, calibration: Array | None, pfa: float
    ) -> None:
        self.chirps, self.cells, self.aperture = chirps, cells, aperture
        self.calibration = np.ones(len(aperture.positions)) if calibration is None else calibration
        self.threshold = -math.log(pfa)
        self.dopplers = fft.fftfreq(chirps)
        self.untwist = aperture.transmit_phase(self.dopplers).conj().astype(np.complex64)
        # Each transmitter's turn has noise of its own.
        self.share_noise = (aperture.turns[:, None] == aperture.turns) & ~np.eye(
            len(aperture.turns), dtype=bool
        )
        self.across, self.up, self.responses = beam_grid(aperture)
        self.sidelobes = hann_sidelobes(np.arange(max(chirps, cells + 2)))
        self.sidelobes[:2] = 0  # finding peaks sees to the main lobe
        self.samples = (chirps - 3) / CELLS_PER_SAMPLE
        self.reach = max(_LEAST_REACH, round(_FLOOR_SAMPLES / self.samples))

    @property
    def tests(self) -> int:
        """The tests of one frame."""
        return self.chirps * self.cells * len(self.responses)

    def detect(self, frame: Array, block: int) -> FrameResult | None:
        """The result of frame number `block`, or None if it holds nothing but a constant."""
        spectra = self._spectra(frame)
        if spectra is None:
            return None
        gains, whitener = self._equalise(spectra)
        steering = self.responses if whitener is None else self.responses @ whitener.T
        steering = steering / np.linalg.norm(steering, axis=1, keepdims=True)
        mixing = np.diag(gains) if whitener is None else whitener * gains
        shape = (self.chirps, len(steering), spectra.shape[2])
        power, best = np.empty(shape, np.float32), np.empty(shape[::2], np.float32)
        kernels.beam_powers(
            spectra, self.untwist, (steering.conj() @ mixing).astype(np.complex64), power, best
        )

        own = column_levels(power[2:-1].reshape(self.chirps - 3, -1)).reshape(shape[1:])
        own[:, 0] = own[:, 1]
        floor, variance = noise_floor(own, self.samples, self.reach, float(best.max()) * _DYNAMIC_RANGE)
        least = min(self.threshold, -math.log(TAIL_START))
        tests = kernels.passing_tests(power, best, floor, variance, self.sidelobes, self.cells, least)
        for row in kernels.spread_echoes(power, best, own, self.cells):
            is_same = (tests[:, 0] == row[0]) & (tests[:, 2] == row[2])
            if row[4] > self.threshold and not np.any(tests[is_same, 4] > self.threshold):
                tests = np.vstack([tests[~is_same], row])
        passed = tests[tests[:, 4] > self.threshold]
        wraps, resolves = frame.dtype.kind == "c", frame.shape[1] >= FEWEST_FOR_TWO
        peaks = passed[
            kernels.are_peaks(power, best, passed, self.sidelobes, wraps, resolves, self.threshold)
        ]
        targets = np.empty(0, TARGET)
        if len(peaks):
            d, b, r = peaks[:, :3].astype(int).T
            targets = self._targets(spectra, peaks, power[d, b, r] / peaks[:, 3], mixing, whitener, block)
        dead = tuple(np.flatnonzero(gains == 0).tolist())
        return FrameResult(self._hits(tests, block, HIT), targets, best, dead)

    def _spectra(self, frame: Array) -> Array | None:
        """``(dopplers, antennas, ranges)`` at a peak near 1, with what stands still confined to row 0."""
        cells = range_fft(frame, remove_offset=True)
        scale = float(np.abs(cells[:: self.chirps // 2 - 1, :, 1:]).max()) or float(np.abs(cells).max())
        if not scale:
            return None
        taper = hann(self.chirps) / cells.real.dtype.type(scale * self.chirps)
        cells = np.ascontiguousarray(cells)
        cells.view(taper.dtype)[...] *= taper[:, None, None]
        spectra: Array = fft.fft(cells.astype(np.complex64, copy=False), axis=0, overwrite_x=True)
        spectra[1] += spectra[0] / 2
        spectra[-1] += spectra[0] / 2
        return spectra

    def _equalise(self, spectra: Array) -> tuple[Array, Array | None]:
        """Factors that calibrate the antennas and level their noise, and a whitener if that noise is correlated."""
        _, antennas, ranges = spectra.shape
        if antennas == 1:
            return np.ones(1), None
        step = max(2, self.chirps * ranges // _COVARIANCE_CELLS)
        covariance, quiet = kernels.quiet_covariance(spectra, step)
        variances = covariance.diagonal().real
        usual = np.sort(variances)[antennas // 2]
        if not usual:
            return self.calibration, None
        live = variances > _DEAD_POWER * usual
        gains = live * np.exp(1j * np.angle(self.calibration)) / np.sqrt(np.where(live, variances, 1))
        correlation = gains[:, None] * covariance * gains.conj() * self.share_noise
        # Levels within chance of each other are left alone: their errors would bend a strong echo's wavefront.
        excess = np.abs(np.log(np.where(live, variances, usual) / usual)) * math.sqrt(quiet)
        gains = np.where(live, self.calibration, 0) if excess.max() < 12 else gains * math.sqrt(usual)
        if live.all() and np.abs(correlation).max() * math.sqrt(quiet) < 6:
            return gains, None
        values, vectors = np.linalg.eigh(correlation + np.eye(antennas))
        return gains, (vectors / np.sqrt(np.maximum(values, 1e-6))) @ vectors.conj().T * live

    def _hits(self, tests: Array, block: int, dtype: DTypeLike) -> Array:
        d, b, r = tests[:, :3].astype(int).T
        across, up = np.divmod(b, len(self.up))
        hits = np.empty(len(tests), dtype)
        hits["block"], hits["range"] = block, r
        hits["steering"] = (d + self.chirps // 2) % self.chirps * len(self.across) + across
        hits["statistic"] = hits["evidence"] = tests[:, 4]
        hits["snr"], hits["up"] = tests[:, 3], self.up[up] if len(self.up) > 1 else np.nan
        return hits

    def _targets(
        self, spectra: Array, peaks: Array, levels: Array, mixing: Array, whitener: Array | None, block: int
    ) -> Array:
        """Find the directions in each peak, and place each source between the grid's points."""
        d, _, r = peaks[:, :3].astype(int).T
        rows, cells = (
            (d[:, None] + _CROSS[0]) % self.chirps,
            np.minimum(r[:, None] + _CROSS[1], spectra.shape[2] - 1),
        )
        around, still = spectra[rows, :, cells], spectra[0, :, cells]
        # A slow mover's own part of row 0 was taken out of the rows beside it. Give it back, unless the row
        # holds a stronger echo, which then has no part in the mover's place.
        is_shadowed = (
            np.vecdot(still[:, 0], still[:, 0]).real > 2 * np.vecdot(around[:, 0], around[:, 0]).real
        )
        around -= still * (((rows == 1) | (rows == self.chirps - 1)) & ~is_shadowed[:, None])[..., None] / 2
        around[(rows == 0) & is_shadowed[:, None]] = 0
        around = around @ mixing.T
        twisted = around * self.untwist[d, None]
        if self.aperture.transmitters > 1:  # a strong echo shows the phase of a small part of a Doppler bin
            amplitudes = np.sqrt(np.vecdot(around[:, :3], around[:, :3]).real)
            steps = _hann_offset(*amplitudes.T[[1, 0, 2]])
            twisted *= self.aperture.transmit_phase(-steps / self.chirps)[:, None]
        noise = levels * (self.threshold + len(mixing))
        sources = find_sources(self.aperture, twisted[:, 0], noise, self.dopplers[d], whitener)

        peak = sources.snapshot
        middle, *beside = np.abs(np.einsum("sna,sa->ns", twisted[peak], sources.filters))
        tests = peaks[peak]
        across, up = (
            np.round(values * len(axis) + len(axis) // 2) % len(axis)
            for values, axis in ((sources.across, self.across), (sources.up, self.up))
        )
        tests[:, 1] = across * len(self.up) + up
        # One source of two has only its share of the peak, and may be the flank of a target in another cell.
        is_shared = np.bincount(peak)[peak] > 1
        ratio = np.where(is_shared, np.minimum(middle**2 / levels[peak], tests[:, 3]), tests[:, 3])
        tests[:, 4] = np.maximum(np.minimum(tests[:, 4], ratio), self.threshold * 1.001)
        tests[:, 3] = ratio
        targets = self._hits(tests, block, TARGET)
        targets["range_offset"] = _hann_offset(beside[2], middle, beside[3])
        steps = _hann_offset(beside[0], middle, beside[1])
        targets["doppler"] = self.dopplers[d[peak]] + steps / self.chirps + sources.wraps
        targets["across"] = sources.across
        if len(self.up) > 1:
            targets["up"] = sources.up
        targets = targets[~is_shared | (middle > 0.8 * np.max(beside, axis=0))]
        return link(targets, self.chirps, self.aperture.extent, 1.5, is_fmcw=True)


def _hann_offset(before: Array, peak: Array, after: Array) -> Array:
    """A tone's distance from the middle of three bins, which their amplitudes give exactly under a Hann window."""
    return np.asarray(np.clip(2 * (after - before) / np.maximum(before + 2 * peak + after, 1e-30), -0.6, 0.6))
