"""One FMCW frame to its detections and targets.

Two Hann-windowed FFTs give range and Doppler, and beams are formed in whitened noise. Each beam's power is tested
against its level: under H0 their ratio has the CA-CFAR law for the number of independent cells behind that level.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike
from scipy import fft

from rfsense.core.types import Array
from rfsense.radar.aperture import Aperture, beam_grid
from rfsense.radar.directions import FEWEST_FOR_TWO, find_sources
from rfsense.radar.fmcw import kernels
from rfsense.radar.fmcw.kernels import BEAM, CELL, DOPPLER, EVIDENCE, RATIO
from rfsense.radar.fmcw.levels import CELLS_PER_SAMPLE, GUARD_CELLS, column_levels, noise_floor
from rfsense.radar.hits import HIT, TARGET
from rfsense.radar.pipeline.peaks import hann_sidelobes, link
from rfsense.signals.ranging import hann, range_fft

#: With fewer chirps or range cells, a frame has no cells that are sure to be free of echoes.
FEWEST_CHIRPS, FEWEST_RANGES = 8, 8
#: The measured tail starts at this rate, as the tests below it are never looked at one by one.
TAIL_START = 1e-4
#: The noise floor rests on so many independent samples on each side, from at least so many range cells.
_FLOOR_SAMPLES, _LEAST_REACH = 200, 8
#: The antennas' noise is measured in about so many cells, less those with this many times the median energy.
_COVARIANCE_CELLS, _LOUD = 1024, 4
#: It differs between antennas, and is correlated, from so many standard errors on.
_UNEQUAL, _CORRELATED = 12, 6
_DEAD_POWER = 0.01  # of the median antenna's
#: The cell of an echo that fills its Dopplers has this many times the level of those beside it.
_SPREAD_HEIGHT = 6.0
#: Targets within so many range cells can be parts of one object.
_OBJECT_CELLS = 1.5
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
        same_turn = aperture.turns[:, None] == aperture.turns
        self.share_noise = same_turn & ~np.eye(len(same_turn), dtype=bool)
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
        power, best = kernels.beam_powers(spectra, self.untwist, steering.conj() @ mixing)
        tests = self._tests(power, best)
        passed = tests[tests[:, EVIDENCE] > self.threshold]
        wraps, resolves = frame.dtype.kind == "c", frame.shape[1] >= FEWEST_FOR_TWO
        is_peak = np.zeros(len(passed), bool)
        kernels.mark_peaks(power, best, passed, self.sidelobes, wraps, resolves, self.threshold, is_peak)
        peaks, targets = passed[is_peak], np.empty(0, TARGET)
        if len(peaks):
            levels = power[_indices(peaks)] / peaks[:, RATIO]
            targets = self._targets(spectra, peaks, levels, mixing, whitener, block)
        dead = tuple(np.flatnonzero(gains == 0).tolist())
        return FrameResult(self._hits(tests, block, HIT), targets, best, dead)

    def _tests(self, power: Array, best: Array) -> Array:
        """The tests past `TAIL_START` or the threshold, given the beams' `power` and its `best` over them."""
        own = column_levels(power[2:-1].reshape(self.chirps - 3, -1)).reshape(power.shape[1:])
        own[:, 0] = own[:, 1]
        floor, variance = noise_floor(own, self.samples, self.reach, float(best.max()) * _DYNAMIC_RANGE)
        least = min(self.threshold, -math.log(TAIL_START))
        tests = kernels.passing_tests(power, best, floor, variance, self.sidelobes, self.cells, least)
        for echo in self._spread_echoes(power, best, own):
            is_same = (tests[:, DOPPLER] == echo[DOPPLER]) & (tests[:, CELL] == echo[CELL])
            if echo[EVIDENCE] > self.threshold and not np.any(tests[is_same, EVIDENCE] > self.threshold):
                tests = np.vstack([tests[~is_same], echo])
        return tests

    def _spread_echoes(self, power: Array, best: Array, own: Array) -> Iterator[tuple[float, ...]]:
        """A test for each echo that fills so many Dopplers that it sets its `own` cell's level.

        A fan does, or limbs in a short frame. Such a cell stands far above the cells on both sides, and its
        strongest test is judged against those.
        """
        cells, samples = np.arange(2, self.cells + 1), self.chirps / CELLS_PER_SAMPLE
        beams = own.argmax(axis=0)[cells]
        before, after = np.maximum(cells - GUARD_CELLS, 1), np.minimum(cells + GUARD_CELLS, self.cells)
        beside = np.maximum(own[beams, before], own[beams, after])
        for k in np.flatnonzero((own[beams, cells] > _SPREAD_HEIGHT * beside) & (beside > 0)):
            cell, doppler = cells[k], best[:, cells[k]].argmax()
            if doppler and own[beams[k], cell] >= own[beams[k], cell - 1 : cell + 2].max():
                ratio = float(best[doppler, cell] / beside[k])
                beam = int(power[doppler, :, cell].argmax())
                yield int(doppler), beam, cell, ratio, samples * math.log1p(ratio / samples)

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
        covariance, quiet = _quiet_covariance(spectra[2:-1:step])
        variances = covariance.diagonal().real
        usual = np.sort(variances)[antennas // 2]
        if not usual:
            return self.calibration, None
        live = variances > _DEAD_POWER * usual
        gains = live * np.exp(1j * np.angle(self.calibration)) / np.sqrt(np.where(live, variances, 1))
        correlation = gains[:, None] * covariance * gains.conj() * self.share_noise
        # Levels within chance of each other are left alone: their errors would bend a strong echo's wavefront.
        excess = np.abs(np.log(np.where(live, variances, usual) / usual)) * math.sqrt(quiet)
        gains = np.where(live, self.calibration, 0) if excess.max() < _UNEQUAL else gains * math.sqrt(usual)
        if live.all() and np.abs(correlation).max() * math.sqrt(quiet) < _CORRELATED:
            return gains, None
        values, vectors = np.linalg.eigh(correlation + np.eye(antennas))
        return gains, (vectors / np.sqrt(np.maximum(values, 1e-6))) @ vectors.conj().T * live

    def _hits(self, tests: Array, block: int, dtype: DTypeLike) -> Array:
        d, b, r = _indices(tests)
        across, up = np.divmod(b, len(self.up))
        hits = np.empty(len(tests), dtype)
        hits["block"], hits["range"] = block, r
        hits["steering"] = (d + self.chirps // 2) % self.chirps * len(self.across) + across
        hits["statistic"] = hits["evidence"] = tests[:, EVIDENCE]
        hits["snr"], hits["up"] = tests[:, RATIO], self.up[up] if len(self.up) > 1 else np.nan
        return hits

    def _snapshots(self, spectra: Array, d: Array, r: Array, mixing: Array) -> Array:
        """``(peaks, 5, antennas)``: the whitened antennas around each peak, less the transmitters' phase."""
        rows = (d[:, None] + _CROSS[0]) % self.chirps
        cells = np.minimum(r[:, None] + _CROSS[1], spectra.shape[2] - 1)
        around, still = spectra[rows, :, cells], spectra[0, :, cells]
        # A slow mover's own part of row 0 was taken out of the rows beside it. Give it back, unless the row
        # holds a stronger echo, which then has no part in the mover's place.
        is_shadowed = (_energy(still[:, 0]) > 2 * _energy(around[:, 0]))[:, None]
        is_slow = (rows == 1) | (rows == self.chirps - 1)
        around -= still * (is_slow & ~is_shadowed)[..., None] / 2
        around[(rows == 0) & is_shadowed] = 0
        around = around @ mixing.T
        snapshots = around * self.untwist[d, None]
        if self.aperture.transmitters > 1:  # a strong echo shows the phase of a small part of a Doppler bin
            middle, slower, faster = np.sqrt(_energy(around[:, :3])).T
            steps = _hann_offset(slower, middle, faster)
            snapshots *= self.aperture.transmit_phase(-steps / self.chirps)[:, None]
        return np.asarray(snapshots)

    def _targets(
        self, spectra: Array, peaks: Array, levels: Array, mixing: Array, whitener: Array | None, block: int
    ) -> Array:
        """Find the directions in each peak, and place each source between the grid's points."""
        d, _, r = _indices(peaks)
        snapshots = self._snapshots(spectra, d, r, mixing)
        noise = levels * (self.threshold + len(mixing))
        sources = find_sources(self.aperture, snapshots[:, 0], noise, self.dopplers[d], whitener)

        peak = sources.snapshot
        middle, *beside = np.abs(np.einsum("sna,sa->ns", snapshots[peak], sources.filters))
        tests = peaks[peak]
        across, up = (
            np.round(values * len(axis) + len(axis) // 2) % len(axis)
            for values, axis in ((sources.across, self.across), (sources.up, self.up))
        )
        tests[:, BEAM] = across * len(self.up) + up
        # One source of two has only its share of the peak, and may be the flank of a target in another cell.
        is_shared = np.bincount(peak)[peak] > 1
        ratio = np.where(is_shared, np.minimum(middle**2 / levels[peak], tests[:, RATIO]), tests[:, RATIO])
        tests[:, EVIDENCE] = np.maximum(np.minimum(tests[:, EVIDENCE], ratio), self.threshold * 1.001)
        tests[:, RATIO] = ratio
        targets = self._hits(tests, block, TARGET)
        targets["range_offset"] = _hann_offset(beside[2], middle, beside[3])
        steps = _hann_offset(beside[0], middle, beside[1])
        targets["doppler"] = self.dopplers[d[peak]] + steps / self.chirps + sources.wraps
        targets["across"] = sources.across
        if len(self.up) > 1:
            targets["up"] = sources.up
        targets = targets[~is_shared | (middle > 0.8 * np.max(beside, axis=0))]
        return link(targets, self.chirps, self.aperture.extent, _OBJECT_CELLS, is_fmcw=True)


def _indices(tests: Array) -> tuple[Array, Array, Array]:
    """The Dopplers, beams and range cells of a list of tests."""
    doppler, beam, cell = tests[:, :RATIO].astype(int).T
    return doppler, beam, cell


def _energy(snapshots: Array) -> Array:
    return np.asarray(np.vecdot(snapshots, snapshots).real)


def _quiet_covariance(spectra: Array) -> tuple[Array, int]:
    """The antennas' Σ x·xᴴ over the quiet cells of ``(dopplers, antennas, ranges)``, and how many those are."""
    snapshots = spectra.swapaxes(1, 2).astype(complex, order="C").reshape(-1, spectra.shape[1])
    energy = _energy(snapshots)
    quiet = snapshots[energy <= _LOUD * np.partition(energy, len(energy) // 2)[len(energy) // 2]]
    return quiet.T @ quiet.conj(), len(quiet)


def _hann_offset(before: Array, peak: Array, after: Array) -> Array:
    """A tone's distance from the middle of three bins, which their amplitudes give exactly under a Hann window."""
    return np.asarray(np.clip(2 * (after - before) / np.maximum(before + 2 * peak + after, 1e-30), -0.6, 0.6))
