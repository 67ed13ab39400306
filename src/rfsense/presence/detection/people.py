"""From evidence in cells to a list of people, each with a range and a rate."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection.breathing import Rate, displacement, estimate_rate, fundamental, regularity
from rfsense.presence.detection.echoes import climb
from rfsense.presence.detection.evidence import Evidence
from rfsense.presence.detection.spectrum import HIGHEST_HZ, LOWEST_HZ, Spectrum
from rfsense.signals.series import squared

#: Movement without a spectral line gets a rate only from a recording this long.
SHORTEST_FOR_RATE_S = 15
_MOST_PEOPLE = 16


@dataclass(frozen=True)
class Finding:
    """One person. `place` is a fractional cell, and `power` is in the units of the spectrum."""

    cell: int
    place: float
    p_value: float
    power: float
    snr: float
    rate: Rate | None
    waveform: Array
    rhythmic: bool


def gather_people(evidence: list[Evidence], spectrum: Spectrum, searched: Array) -> list[Finding]:
    """Gather evidence at the range where it peaks, and drop the later echoes of someone already counted."""
    if not evidence:
        return []
    gathered: dict[int, list[Evidence]] = {}
    profiles = {band: spectrum.power[spectrum.band(*band)].sum(axis=0) for band in {e.band for e in evidence}}
    for item in sorted(evidence, key=lambda item: item.p_value):
        profile = profiles[item.band]
        peak = climb(profile, item.cell)
        if searched[peak] and profile[peak] > spectrum.floor[peak]:
            gathered.setdefault(next((c for c in gathered if abs(c - peak) <= 1), peak), []).append(item)
    slow = spectrum.coefficients[spectrum.band(LOWEST_HZ, HIGHEST_HZ)]
    widest = {
        cell: profiles[max({e.band for e in items}, key=lambda band: (profiles[band][cell], band))]
        for cell, items in gathered.items()
    }
    people: list[Finding] = []
    for cell in sorted(gathered, key=lambda cell: -widest[cell][cell]):
        rhythm = next((item for item in gathered[cell] if item.test != "movement"), None)
        if not any(_is_echo_of(person, slow, cell, widest[cell][cell], rhythm) for person in people):
            people.append(_describe(spectrum, cell, widest[cell], gathered[cell][0].p_value, rhythm))
    return people[:_MOST_PEOPLE]


def _is_echo_of(person: Finding, slow: Array, cell: int, power: float, rhythm: Evidence | None) -> bool:
    """Multipath repeats a person's history further away; a second person has a history of their own."""
    same_body = abs(cell - person.cell) <= max(3, slow.shape[1] // (12 if power < person.power / 2 else 25))
    if rhythm is None and (same_body or power < person.power / 10):
        return True
    if rhythm is not None and person.rate is not None:
        order = max(round(rhythm.hz / person.rate.hz), 1)
        tolerance = order * person.rate.margin_hz + (rhythm.high_hz - rhythm.low_hz) / 4
        if abs(rhythm.hz - order * person.rate.hz) > tolerance:
            return False
        if same_body or power < person.power / 50:
            return True
    theirs, ours = slow[:, person.cell].astype(complex), slow[:, cell].astype(complex)
    coherence = abs(np.vdot(theirs, ours)) ** 2 / (squared(theirs).sum() * squared(ours).sum())
    return bool(coherence > (0.3 if power < person.power / 4 else 0.97 if rhythm else 0.6))


def _describe(
    spectrum: Spectrum, cell: int, profile: Array, p_value: float, rhythm: Evidence | None
) -> Finding:
    duration_s = spectrum.duration_s
    countable = rhythm is not None or duration_s >= SHORTEST_FOR_RATE_S
    waveform = displacement(spectrum, cell, follow_phase=countable)
    rate = estimate_rate(waveform, duration_s, rhythm.hz if rhythm else None) if countable else None
    if rate is not None:
        rate = fundamental(spectrum, cell, rate)
    rhythmic = rhythm is not None or (rate is not None and regularity(waveform, duration_s) > 0.6)
    place = float(cell)
    if 0 < cell < len(profile) - 1:
        # A Gaussian pulse is a parabola in the logarithm.
        before, at, after = np.log(profile[cell - 1 : cell + 2] + 1e-6 * profile[cell]).tolist()
        place += min(max((after - before) / max(4 * at - 2 * before - 2 * after, 1e-9), -0.49), 0.49)
    snr = float(profile[cell] / (spectrum.floor[cell] * spectrum.frames))
    return Finding(cell, place, p_value, float(profile[cell]), snr, rate, waveform, rhythmic)
