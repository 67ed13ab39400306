"""The search for weak breathing: three tests on steadied cells, and what they are not allowed to count."""

from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection.bands import find_bumps, find_movement, is_restless
from rfsense.presence.detection.breathers import Breathers
from rfsense.presence.detection.echoes import nearby_maximum
from rfsense.presence.detection.evidence import SHARES, Evidence
from rfsense.presence.detection.lines import find_lines, find_wide_lines, weakest_line
from rfsense.presence.detection.machines import Vibration, remove_vibrations
from rfsense.presence.detection.noise import SlowNoise, fit_noise
from rfsense.presence.detection.people import Finding, gather_people
from rfsense.presence.detection.spectrum import (
    HIGHEST_HZ,
    Spectrum,
    middle,
    slow_spectrum,
    to_coefficients,
    to_series,
)
from rfsense.presence.detection.steadying import Steadied, steady
from rfsense.presence.detection.stretch import Stretch
from rfsense.signals.series import squared

#: The weakest breathing is stated for 15 breaths a minute.
_TYPICAL_HZ = 0.25
#: In less time than this, a peak is believed only if it has three cycles or more.
_SHORTEST_FOR_SLOW_PEAKS_S = 15
#: In less time than this, breathing has too few cycles to be told from drift by its rhythm alone.
_SHORTEST_FOR_RHYTHM_S = 25
#: A line that half of this many cells share, in step, is hum that was too faint or too slow to be subtracted.
_FEWEST_CELLS_FOR_HUM = 32
_UNSURE_MOVEMENT = "the signal changes slowly, which may be a person or the sensor's drift; record for longer"
RESTLESS = (
    "something moves too fast or too unevenly for breathing to show, and may be a person; "
    "record again for 30 s or more, or give `fixed=True` if the radar stood still"
)


@dataclass(frozen=True)
class WeakSearch:
    """What the search found. If nobody, `weakest` has the amplitude and the SNR that would have shown.

    `rigid` says that the whole scene moves as one.
    """

    findings: list[Finding]
    doubt: str | None
    start_s: float
    scene: Steadied
    vibrations: list[Vibration]
    rigid: bool
    weakest: tuple[float, float] | None


def search_weak(whole: Stretch, strong: Breathers, searched: Array, pfa: float) -> WeakSearch:
    """Search the calm part of a stretch, in the cells that `strong` breathers have left."""
    stretch, coefficients, rate = whole, strong.rest, whole.frame_rate
    calm, has_range = whole.calm, whole.front_end.has_range
    if calm.stop - calm.start < len(coefficients) and calm.stop - calm.start >= 5 * rate:
        stretch = replace(whole, cells=whole.cells.during(calm))
        coefficients = (
            to_coefficients(to_series(coefficients)[calm]) if strong.taken.any() else stretch.coefficients
        )
    start_s = 0.0 if stretch is whole else calm.start / rate
    cells, searched = stretch.cells, searched & ~strong.taken
    moving = coefficients.copy()
    moving[0] = 0
    moving, vibrations = remove_vibrations(moving, rate, ~strong.taken)
    shaking = sum((nearby_maximum(line.power) for line in vibrations), np.zeros(len(cells.still)))
    no_reference = strong.taken if has_range else np.ones(len(searched), bool)
    scene = steady(cells, slow_spectrum(moving, cells.still, rate), shaking, no_reference, whole.fixed)
    spectrum = scene.spectrum
    # A receiver's gain steps at will, which only a rhythm tells from breathing.
    movable = searched & (np.arange(len(searched)) < len(searched) - (whole.front_end.sensor == "csi"))
    noise = fit_noise(scene, shaking, whole.fixed, has_range)
    movement = [item for item in find_movement(scene, noise, movable) if item.p_value <= pfa]
    is_unfiltered = whole.front_end.sensor == "pulsed" and cells.columns[-1] == len(searched) - 1
    rhythms = [] if movement and _has_no_rate(spectrum) else _rhythms(scene, searched, pfa, is_unfiltered)
    evidence = movement + [
        item for item in rhythms if item.p_value <= pfa and not _is_artefact(item, scene, vibrations, rate)
    ]
    findings = [
        _delayed(person, start_s)
        for person in gather_people(evidence, spectrum, searched, stretch)
        # Motion that may be the radar's own counts as a person only if its breaths can be counted.
        if (person.rate or not scene.suspect[person.cell])
        and not (
            _is_multipath(person.cell, whole, strong)
            or whole.is_machine(person.cell)
            or stretch.is_passed(person.cell)
        )
    ]
    doubt = scene.doubt or (RESTLESS if not findings and is_restless(scene, noise, movable) else None)
    if not (has_range or findings or doubt):
        doubt = _UNSURE_MOVEMENT if _may_be_someone(scene, noise, searched, pfa) else None
    is_empty = not (findings or strong.findings or doubt) and has_range
    weakest = _weakest(spectrum, searched, pfa, cells.unit) if is_empty else None
    return WeakSearch(findings, doubt, start_s, scene, vibrations, noise.is_rigid, weakest)


def _may_be_someone(scene: Steadied, noise: SlowNoise, searched: Array, pfa: float) -> bool:
    """Whether a sensor without range shows slow change. It has no witness to say that this is its own drift."""
    spectrum = scene.spectrum
    if spectrum.duration_s < _SHORTEST_FOR_RHYTHM_S:
        slow = spectrum.power[max(spectrum.index(0.15), 3) : spectrum.index(0.7)]
        return bool((slow.mean(axis=0) > 5 * spectrum.floor).any())
    return any(item.p_value <= pfa for item in find_movement(scene, replace(noise, wanders=False), searched))


def _delayed(person: Finding, seconds: float) -> Finding:
    if not seconds or person.waveform is None:
        return person
    pauses = person.pauses and [(start + seconds, end + seconds) for start, end in person.pauses]
    return replace(person, pauses=pauses, waveform=person.waveform + np.array([[seconds], [0]]))


def _is_multipath(cell: int, stretch: Stretch, strong: Breathers) -> bool:
    """Whether much of a cell's movement followed a strong breather's."""
    band = stretch.breathing_band()
    return bool(
        squared(strong.rest[band, cell]).sum() < 0.7 * squared(stretch.coefficients[band, cell]).sum()
    )


def _has_no_rate(spectrum: Spectrum) -> bool:
    """Whether a short recording has no strong cell ruled by three cycles or more, enough to count."""
    if spectrum.duration_s >= _SHORTEST_FOR_SLOW_PEAKS_S:
        return False
    slowest = spectrum.power[1:6].max(axis=0)
    countable = spectrum.power[6 : spectrum.index(HIGHEST_HZ) + 1].max(axis=0)
    # A line's skirt is down to a quarter two coefficients away.
    rival = np.maximum(slowest, 4 * spectrum.power[1:5].max(axis=0))
    return not (countable > np.maximum(rival, slowest.max() / 30)).any()


def _rhythms(scene: Steadied, searched: Array, pfa: float, unfiltered: bool) -> list[Evidence]:
    """Lines and bumps. Cells that are still the input's own bins may each hold only a part of the pulse."""
    seen = searched & ~scene.blind
    wide = find_wide_lines(scene.spectrum, seen & ~scene.suspect, pfa) if unfiltered else []
    return find_lines(scene.spectrum, seen, pfa) + find_bumps(scene.spectrum, seen) + wide


def _is_artefact(evidence: Evidence, scene: Steadied, vibrations: list[Vibration], frame_rate: float) -> bool:
    """Whether a rhythm is faint hum, what cancelling the radar's motion left behind, or a folded harmonic."""
    cell, band = evidence.cell, scene.spectrum.band(*evidence.band)
    power = scene.spectrum.power[band, cell].sum()
    if scene.suspect[cell]:
        return False
    if len(scene.suspect) >= _FEWEST_CELLS_FOR_HUM:
        line = scene.spectrum.coefficients[band]
        near = (
            line[:, max(cell - 2, 0) : cell + 3].mean(axis=1)
            if evidence.test == "wide line"
            else line[:, cell]
        )
        if middle((near.conj() @ line).real) > 0.25 * squared(near).sum():
            return True
    removed = scene.removed[:, max(cell - 1, 0) : cell + 2].max(axis=1)
    around = removed[max(band.start - 8, 1) : band.stop + 8]
    if power < 0.03 * removed[band].sum() and removed[band].max() > 20 * middle(around):
        return True
    reach = (evidence.high_hz - evidence.low_hz) / 2
    return any(
        np.abs(vibration.folded_harmonics(frame_rate) - evidence.hz).min() < reach + 0.005 * vibration.hz
        for vibration in vibrations
        if 2 * vibration.power[cell] > power
    )


def _weakest(spectrum: Spectrum, searched: Array, pfa: float, unit: float) -> tuple[float, float]:
    """The amplitude and the SNR of the weakest uneven breathing that would have shown in three cells of four."""
    candidates = np.flatnonzero(searched)
    clutter = spectrum.power[spectrum.index(0.1) : spectrum.index(0.7), candidates].sum(axis=0)
    cell = int(candidates[np.argsort(clutter)[len(clutter) * 3 // 4]])
    power = weakest_line(spectrum, cell, _TYPICAL_HZ, len(candidates), pfa * SHARES["line"])
    # Uneven breaths spread their power beyond the line, and a few of them are hard to tell from stirring. The
    # factor in amplitude is fitted to simulated breaths that differ by up to 20% in length and 40% in depth.
    power *= min(2.8 * max(60 / spectrum.duration_s, 1) ** 1.6, 11) ** 2
    return unit * (2 * power) ** 0.5, power / (float(spectrum.floor[cell]) * spectrum.frames)
