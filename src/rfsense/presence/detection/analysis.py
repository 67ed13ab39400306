"""One stretch of frames, from cells to people: the three tests, and what they are not allowed to count."""

from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection.bands import find_bumps, find_movement, is_restless, rigid_movement
from rfsense.presence.detection.echoes import nearby_maximum
from rfsense.presence.detection.evidence import SHARES, Evidence
from rfsense.presence.detection.lines import find_lines, find_wide_lines, weakest_line
from rfsense.presence.detection.machines import Vibration, remove_vibrations
from rfsense.presence.detection.people import SHORTEST_FOR_RATE_S, Finding, gather_people
from rfsense.presence.detection.spectrum import (
    HIGHEST_HZ,
    Spectrum,
    middle,
    slow_spectrum,
    to_coefficients,
)
from rfsense.presence.detection.steadying import Steadied, steady
from rfsense.presence.sensors.pulsed import Cells, range_cells

#: The weakest breathing is stated for 15 breaths a minute.
_TYPICAL_HZ = 0.25
_RESTLESS = (
    "something moves too fast or too unevenly for breathing to show, and may be a person; "
    "record again for 30 s or more"
)


@dataclass(frozen=True)
class Analysis:
    """What one stretch of frames shows. If nobody, `weakest` has the amplitude and SNR that would have."""

    findings: list[Finding]
    cells: Cells
    recorded: Spectrum
    scene: Steadied
    vibrations: list[Vibration]
    rigid: bool
    weakest: tuple[float, float] | None


def analyse(frames: Array, frame_rate: float, pfa: float, columns: tuple[float, float]) -> Analysis:
    """Look for people between two columns. Echoes outside them still help to steady the radar."""
    cells = range_cells(frames, frame_rate)
    moving, vibrations = remove_vibrations(to_coefficients(cells.moving), frame_rate)
    shaking = sum((nearby_maximum(line.power) for line in vibrations), np.zeros(len(cells.still)))
    recorded = slow_spectrum(moving, cells.still, frame_rate)
    scene = steady(cells, recorded, shaking)
    spectrum = scene.spectrum
    outside = np.maximum(columns[0] - cells.columns, cells.columns - columns[1])
    searched = outside <= max(outside.min(), 0)
    rigid = rigid_movement(scene)
    movement = [e for e in find_movement(scene, searched, 0.05 * shaking + rigid) if e.p_value <= pfa]
    rhythms = (
        []
        if movement and _has_no_rate(spectrum)
        else _rhythms(scene, searched, pfa, len(searched) == frames.shape[1])
    )
    evidence = movement + [
        item
        for item in rhythms
        if item.p_value <= pfa and not _is_artefact(item, scene, vibrations, frame_rate)
    ]
    people = gather_people(evidence, spectrum, searched)
    # Motion that may be the radar's own counts as a person only if its breaths can be counted.
    findings = [person for person in people if person.rate or not scene.suspect[person.cell]]
    if not (findings or scene.doubt) and is_restless(scene, searched, shaking + 2 * rigid):
        scene = replace(scene, doubt=_RESTLESS)
    weakest = None if findings else _weakest(spectrum, searched, pfa, cells.unit)
    return Analysis(findings, cells, recorded, scene, vibrations, bool(rigid), weakest)


def _has_no_rate(spectrum: Spectrum) -> bool:
    """Whether a short recording has no strong cell ruled by three cycles or more, enough to count."""
    if spectrum.duration_s >= SHORTEST_FOR_RATE_S:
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
    """Whether a rhythm is what cancelling the radar's motion left behind, or a machine's folded harmonic."""
    cell, band = evidence.cell, scene.spectrum.band(*evidence.band)
    power = scene.spectrum.power[band, cell].sum()
    if scene.suspect[cell]:
        return False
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
    """The amplitude and the SNR of the weakest breathing that would have shown in three cells of four."""
    candidates = np.flatnonzero(searched)
    clutter = spectrum.power[spectrum.index(0.1) : spectrum.index(0.7), candidates].sum(axis=0)
    cell = int(candidates[np.argsort(clutter)[len(clutter) * 3 // 4]])
    power = weakest_line(spectrum, cell, _TYPICAL_HZ, len(candidates), pfa * SHARES["line"])
    return unit * (2 * power) ** 0.5, power / (float(spectrum.floor[cell]) * spectrum.frames)
