"""From evidence of weak breathing in many cells to a list of people."""

import numpy as np

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection.breathing.evidence import Evidence
from rfsense.presence.detection.features.profile import climb, interpolate_peak
from rfsense.presence.detection.features.spectrum import FASTEST_HZ, HEARTBEAT_HZ, LOWEST_HZ, Spectrum
from rfsense.presence.detection.people import Finding, breathing_person, is_same_person
from rfsense.presence.detection.segment import SHORTEST_STAY_S, Segment
from rfsense.presence.detection.vitals.pauses import find_pauses
from rfsense.presence.detection.vitals.rate import Rate
from rfsense.presence.detection.vitals.spectral_rate import WANDER, displacement, fundamental, spectral_rate
from rfsense.presence.detection.vitals.tracking import clearest_rhythm

_MOST_PEOPLE = 16
#: A heartbeat has under this share of the power of a chest's movement.
_HEARTBEAT_SHARE = 1 / 30
#: The coherence with a person above which a cell is their echo: if it is far weaker; if it has no rate; and if it has
#: one, since two people can breathe at nearly the same rate.
_COHERENCE_IF_WEAKER, _COHERENCE_WITHOUT_RATE, _COHERENCE_WITH_RATE = 0.3, 0.6, 0.97


def cluster_evidence(
    evidence: list[Evidence], spectrum: Spectrum, searched: Array, segment: Segment
) -> list[Finding]:
    """Gather evidence at the range where it peaks, and drop the later echoes of someone already counted.

    `spectrum` is that of `segment`, once machines and the radar's own motion are taken out.
    """
    bands = {item.band for item in evidence}
    band_profiles = {band: spectrum.power[spectrum.band(*band)].sum(axis=0) for band in bands}
    clusters: dict[int, list[Evidence]] = {}
    for item in sorted(evidence, key=lambda item: item.p_value):
        profile = band_profiles[item.band]
        # Without range there is one cluster only.
        top = climb(profile, item.cell) if segment.front_end.has_range else next(iter(clusters), item.cell)
        if searched[top] and profile[top] > spectrum.floor[top]:
            cell = next((known for known in clusters if abs(known - top) <= 1), top)
            clusters.setdefault(cell, []).append(item)
    # Each cluster goes by the profile of the band that holds most of its power.
    profiles = {}
    for cell, items in clusters.items():
        _, band = max((band_profiles[item.band][cell], item.band) for item in items)
        profiles[cell] = band_profiles[band]
    people: list[Finding] = []
    for cell in sorted(clusters, key=lambda cell: -profiles[cell][cell]):
        items, profile = clusters[cell], profiles[cell]
        peak = _breathing_peak(items, spectrum, cell)
        if not any(_is_echo_of(person, spectrum, cell, profile[cell], peak) for person in people):
            people.append(_weak_person(segment, spectrum, cell, profile, items[0].p_value, peak))
    return people[:_MOST_PEOPLE]


def _breathing_peak(evidence: list[Evidence], spectrum: Spectrum, cell: int) -> Evidence | None:
    """The first peak that may be a cell's breathing. A fast one that is faint beside the rest is the heartbeat."""
    slow = spectrum.power[spectrum.band(LOWEST_HZ, FASTEST_HZ), cell]
    movement = slow.sum() - len(slow) * spectrum.floor[cell]
    for item in evidence:
        is_faint = spectrum.power[spectrum.band(*item.band), cell].sum() <= _HEARTBEAT_SHARE * movement
        if item.is_peak and not (is_faint and item.hz >= HEARTBEAT_HZ[0]):
            return item
    return None


def _is_echo_of(person: Finding, spectrum: Spectrum, cell: int, power: float, peak: Evidence | None) -> bool:
    """Multipath repeats a person's history further away; a second person has a history of their own."""
    slow = spectrum.coefficients[spectrum.band(LOWEST_HZ, FASTEST_HZ)]
    rate = None if peak is None else Rate(peak.hz, (peak.high_hz - peak.low_hz) / 4)
    if is_same_person(Finding(cell, cell, 0, power, "movement", rate), person, slow.shape[1]):
        return True
    theirs, ours = slow[:, person.cell].astype(complex), slow[:, cell].astype(complex)
    coherence = abs(np.vdot(theirs, ours)) ** 2 / (squared(theirs).sum() * squared(ours).sum())
    if power < person.power / 4 and coherence > _COHERENCE_IF_WEAKER:
        return True
    if peak is None:
        return bool(coherence > _COHERENCE_WITHOUT_RATE)
    return bool(coherence > _COHERENCE_WITH_RATE) or _differ_by_noise(spectrum, person.cell, cell, peak)


def _differ_by_noise(spectrum: Spectrum, known: int, cell: int, peak: Evidence) -> bool:
    """Whether two cells hold one history around a peak, to within their noise, as faint echoes of one chest do."""
    pair = spectrum.coefficients[spectrum.band(0.8 * peak.low_hz, 1.2 * peak.high_hz)][:, [known, cell]]
    unexplained = np.linalg.eigvalsh(pair.conj().T @ pair)[0]
    of_noise = (len(pair) + 3 * len(pair) ** 0.5) * spectrum.floor[cell]
    return bool(unexplained < min(of_noise, squared(pair).sum(axis=0).min() / 2))


def _weak_person(
    segment: Segment, spectrum: Spectrum, cell: int, profile: Array, p_value: float, peak: Evidence | None
) -> Finding:
    """Count the breaths if the waveform shows them, and else take the rate of the spectral `peak`, if any."""
    duration_s, body = spectrum.duration_s, segment.body(cell, profile)
    readings, rhythm = None, None
    if duration_s >= SHORTEST_STAY_S:
        readings = segment.waveforms(body, spectrum.coefficients)
        rhythm = clearest_rhythm(readings)
        # The slow spectrum ends at a few hertz, which a deep breath at a short wavelength exceeds.
        change = squared(segment.coefficients[1:20, cell] - spectrum.coefficients[1:20, cell]).sum()
        whole = segment.waveforms(body) if change < 0.1 * profile[cell] else []
        if (raw := clearest_rhythm(whole)) is not None:
            rhythm = raw if rhythm is None or raw.correlation > rhythm.correlation else rhythm
    if rhythm is not None and rhythm.is_countable:
        hz = 1 / rhythm.period_s
        if (
            peak is None
            or rhythm.is_clear
            or peak.low_hz - WANDER * peak.hz < hz < peak.high_hz + WANDER * peak.hz
        ):
            return breathing_person(cell, profile, p_value, rhythm)
    peak = None if readings == [] else peak
    values = displacement(spectrum, cell, follow_phase=peak is not None)
    rate = None if peak is None else spectral_rate(values, duration_s, peak.hz)
    rate = rate and fundamental(spectrum, cell, rate)
    pauses = None
    if rate and readings and duration_s >= 2 * SHORTEST_STAY_S:
        pauses = find_pauses(readings[-1], 1 / rate.hz)
    trace = np.array([(np.arange(len(values)) + 0.5) * duration_s / len(values), values])
    place, power = interpolate_peak(profile, cell), float(profile[cell])
    return Finding(cell, place, p_value, power, "movement" if peak is None else "rhythm", rate, pauses, trace)
