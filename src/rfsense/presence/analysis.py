"""One stretch of frames, from cells to people: the three tests, and what they are not allowed to count."""

import math
from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.bands import find_bumps, find_movement, rigid_movement
from rfsense.presence.breathing import (
    FEWEST_BREATHS,
    Rate,
    displacement,
    estimate_rate,
    fundamental,
    regularity,
)
from rfsense.presence.cells import (
    Cells,
    Spectrum,
    middle,
    range_cells,
    slow_spectrum,
    squared,
    to_coefficients,
)
from rfsense.presence.echoes import nearby_maximum
from rfsense.presence.evidence import Evidence
from rfsense.presence.lines import find_lines, find_wide_lines, weakest_line
from rfsense.presence.machines import Vibration, remove_vibrations
from rfsense.presence.motion import Steadied, steady

#: How the false-alarm probability is shared out. The tests overlap, and the last two seldom use their part.
_SHARES = {"line": 0.85, "wide line": 0.15, "bump": 0.05, "movement": 0.05}
#: The weakest breathing is stated for 15 breaths a minute.
_TYPICAL_HZ = 0.25
_MOST_PEOPLE = 16
_SHORTEST_FOR_RATE_S = 15


@dataclass(frozen=True)
class Finding:
    """One person. `column` is a fractional input column, and `power` is in the units of `Cells`."""

    cell: int
    column: float
    p_value: float
    power: float
    snr: float
    rate: Rate | None
    waveform: Array
    rhythmic: bool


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
    movement = [e for e in find_movement(scene, searched, 0.05 * shaking + rigid) if _p_value(e) <= pfa]
    seen = searched & ~scene.blind
    # Once someone is found, a line adds something only if it has enough cycles to give a sound rate.
    fewest_cycles = 3 if movement and spectrum.duration_s < _SHORTEST_FOR_RATE_S else 0
    rhythms = find_lines(spectrum, seen, pfa, fewest_cycles) + find_bumps(spectrum, seen)
    if len(cells.columns) == frames.shape[1]:
        rhythms += find_wide_lines(spectrum, seen & ~scene.suspect, pfa)
    evidence = movement + [
        item
        for item in rhythms
        if _p_value(item) <= pfa and not _is_artefact(item, scene, vibrations, frame_rate)
    ]
    findings = _people(evidence, cells, spectrum, searched)
    weakest = None if findings else _weakest(spectrum, searched, pfa, cells.unit)
    return Analysis(findings, cells, recorded, scene, vibrations, bool(rigid), weakest)


def _p_value(evidence: Evidence) -> float:
    """The chance that an empty recording gives evidence this strong, from any test."""
    return -math.expm1(-math.exp(max(evidence.log_count, -690)) / _SHARES[evidence.test])


def _band(evidence: Evidence, spectrum: Spectrum) -> slice:
    return slice(spectrum.index(evidence.low_hz), spectrum.index(evidence.high_hz) + 1)


def _is_artefact(evidence: Evidence, scene: Steadied, vibrations: list[Vibration], frame_rate: float) -> bool:
    """Whether a rhythm is what cancelling the radar's motion left behind, or a machine's folded harmonic."""
    cell, band = evidence.cell, _band(evidence, scene.spectrum)
    power = scene.spectrum.power[band, cell].sum()
    if scene.suspect[cell]:
        return evidence.hz * scene.spectrum.duration_s < FEWEST_BREATHS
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


def _people(evidence: list[Evidence], cells: Cells, spectrum: Spectrum, searched: Array) -> list[Finding]:
    """Gather evidence at the range where it peaks, and drop the later echoes of someone already counted."""
    gathered: dict[int, list[Evidence]] = {}
    profiles: dict[tuple[float, float], Array] = {}
    for item in sorted(evidence, key=_p_value):
        key = item.low_hz, item.high_hz
        if key not in profiles:
            profiles[key] = spectrum.power[_band(item, spectrum)].sum(axis=0)
        peak = _climb(profiles[key], item.cell)
        if searched[peak]:
            gathered.setdefault(next((c for c in gathered if abs(c - peak) <= 1), peak), []).append(item)
    slow = spectrum.coefficients[spectrum.index(0.1) : spectrum.index(1.25)]
    strength = {
        cell: max(profiles[e.low_hz, e.high_hz][cell] for e in items) for cell, items in gathered.items()
    }
    people: list[Finding] = []
    for cell in sorted(gathered, key=lambda cell: -strength[cell]):
        items = gathered[cell]
        rhythm = next((item for item in items if item.test != "movement"), None)
        if len(people) < _MOST_PEOPLE and not any(
            _is_echo_of(person, slow, cell, strength[cell], rhythm) for person in people
        ):
            profile = profiles[items[0].low_hz, items[0].high_hz]
            people.append(_describe(cells, spectrum, cell, profile, _p_value(items[0]), rhythm))
    return sorted(people, key=lambda person: -person.power)


def _climb(profile: Array, cell: int) -> int:
    while True:
        first = max(cell - 1, 0)
        higher = first + int(profile[first : cell + 2].argmax())
        if profile[higher] <= profile[cell]:
            return cell
        cell = higher


def _is_echo_of(person: Finding, slow: Array, cell: int, power: float, rhythm: Evidence | None) -> bool:
    """Multipath repeats a person's history further away; a second person has a history of their own."""
    if rhythm is None and power < person.power / 10:
        return True
    if rhythm is not None and person.rate is not None:
        order = max(round(rhythm.hz / person.rate.hz), 1)
        if (
            abs(rhythm.hz - order * person.rate.hz)
            > order * person.rate.margin_hz + (rhythm.high_hz - rhythm.low_hz) / 4
        ):
            return False
        if power < person.power / 50 or (
            order == 1 and abs(cell - person.cell) <= max(4, slow.shape[1] // 25)
        ):
            return True
    theirs, ours = slow[:, person.cell].astype(complex), slow[:, cell].astype(complex)
    coherence = abs(np.vdot(theirs, ours)) ** 2 / (squared(theirs).sum() * squared(ours).sum())
    return bool(coherence > (0.3 if power < person.power / 4 or rhythm is None else 0.97))


def _describe(
    cells: Cells, spectrum: Spectrum, cell: int, profile: Array, p_value: float, rhythm: Evidence | None
) -> Finding:
    countable = rhythm is not None or spectrum.duration_s >= _SHORTEST_FOR_RATE_S
    waveform = displacement(spectrum, cell, follow_phase=countable)
    rate = estimate_rate(waveform, spectrum.duration_s, rhythm.hz if rhythm else None) if countable else None
    if rate is not None:
        rate = fundamental(spectrum, cell, rate)
    place = float(cell)
    if 0 < cell < len(profile) - 1:
        before, at, after = np.log(profile[cell - 1 : cell + 2] + 1e-6 * profile[cell])
        place += np.clip((after - before) / max(4 * at - 2 * before - 2 * after, 1e-9), -0.49, 0.49)
    column = float(np.interp(place, np.arange(len(profile)), cells.columns))
    snr = float(profile[cell] / (spectrum.floor[cell] * spectrum.frames))
    return Finding(
        cell,
        column,
        p_value,
        float(profile[cell]),
        snr,
        rate,
        waveform,
        rhythm is not None or (rate is not None and regularity(waveform, spectrum.duration_s) > 0.6),
    )


def _weakest(spectrum: Spectrum, searched: Array, pfa: float, unit: float) -> tuple[float, float]:
    """The amplitude and the SNR of the weakest breathing that would have shown in three cells of four."""
    candidates = np.flatnonzero(searched)
    clutter = spectrum.power[spectrum.index(0.1) : spectrum.index(0.7), candidates].sum(axis=0)
    cell = int(candidates[np.argsort(clutter)[len(clutter) * 3 // 4]])
    power = weakest_line(spectrum, cell, _TYPICAL_HZ, len(candidates), pfa * _SHARES["line"])
    return unit * (2 * power) ** 0.5, power / (float(spectrum.floor[cell]) * spectrum.frames)
