"""From evidence in cells to a list of people, each with a range, a rate and the pauses in their breathing."""

from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection.breathing import Rate, displacement, estimate_rate, fundamental
from rfsense.presence.detection.breaths import count_rate, find_pauses
from rfsense.presence.detection.echoes import climb
from rfsense.presence.detection.evidence import Evidence
from rfsense.presence.detection.movers import Mover
from rfsense.presence.detection.rhythm import Rhythm
from rfsense.presence.detection.spectrum import FASTEST_HZ, LOWEST_HZ, Spectrum
from rfsense.presence.detection.stretch import SHORTEST_STAY_S, Stretch
from rfsense.presence.detection.waveform import WAVEFORM_HZ, Waveform
from rfsense.signals.series import squared

_MOST_PEOPLE = 16


@dataclass(frozen=True)
class Finding:
    """One person. `place` is a fractional cell, and `power` that of their movement, in the cells' units.

    Times are seconds from the start of the stretch. `waveform` has two rows: times, and the chest's movement.
    """

    cell: int
    place: float
    p_value: float
    power: float
    evidence: str
    rate: Rate | None = None
    pauses: list[tuple[float, float]] | None = None
    waveform: Array | None = None
    mover: Mover | None = None


def describe(stretch: Stretch, cell: int, movement: Array, p_value: float, rhythm: Rhythm) -> Finding:
    """Someone whose breaths can be counted, in the cell where their `movement` peaks."""
    pauses = find_pauses(rhythm.waveform, rhythm.period_s)
    rate = count_rate(rhythm, pauses or [])
    trace = _trace(rhythm.waveform, rate.hz)
    return Finding(
        cell, _place(movement, cell), p_value, float(movement[cell]), "rhythm", rate, pauses, trace
    )


def describe_mover(stretch: Stretch, mover: Mover) -> Finding:
    """Someone who moves, where they were last seen; with a rate if they churn in one place and breathe."""
    cell = int(mover.cells[-1] if mover.crossed is not None else np.bincount(mover.cells).argmax())
    stays = mover.crossed is None and np.mean(np.abs(mover.cells - cell) <= 1) >= 0.75
    if (stays or not stretch.front_end.has_range) and stretch.duration_s >= SHORTEST_STAY_S:
        movement = stretch.activity.power.mean(axis=0)
        rhythm = stretch.rhythm(stretch.body(cell, movement))
        if rhythm is not None and rhythm.is_clear:
            return replace(describe(stretch, cell, movement, mover.p_value, rhythm), power=mover.power)
    return Finding(cell, cell, mover.p_value, mover.power, "motion", mover=mover)


def is_repeat(person: Finding, known: Finding, cells: int) -> bool:
    """Whether a weaker finding is another part of a known person's body, or their multipath."""
    is_near = abs(person.cell - known.cell) <= max(3, cells // (12 if person.power < known.power / 2 else 25))
    if person.rate is None or known.rate is None:
        return is_near or (person.rate is None and person.power < known.power / 10)
    order = max(round(person.rate.hz / known.rate.hz), 1)
    is_alike = (
        abs(person.rate.hz - order * known.rate.hz) < order * known.rate.margin_hz + person.rate.margin_hz
    )
    is_faint, is_traced = person.power < known.power / 50, None not in (person.pauses, known.pauses)
    if not is_alike or is_near or (is_faint and (order == 1 or not is_traced)):
        return is_alike
    return is_traced and _likeness(person, known) > 0.6


def _likeness(person: Finding, known: Finding) -> float:
    """The share of one waveform that the other explains, as itself or folded into harmonics."""
    assert person.waveform is not None and known.waveform is not None and known.rate is not None
    ours, theirs = person.waveform[1], np.interp(person.waveform[0], *known.waveform)
    lag, shapes = max(round(WAVEFORM_HZ / (3 * known.rate.hz)), 1), np.array([theirs, theirs**2, theirs**3]).T
    ours, shapes = ours[lag:] - ours[:-lag], shapes[lag:] - shapes[:-lag]
    return float(1 - squared(ours - shapes @ np.linalg.lstsq(shapes, ours)[0]).sum() / (ours @ ours + 1e-300))


def gather_people(
    evidence: list[Evidence], spectrum: Spectrum, searched: Array, stretch: Stretch
) -> list[Finding]:
    """Gather evidence at the range where it peaks, and drop the later echoes of someone already counted.

    `spectrum` is that of `stretch`, once machines and the radar's own motion are taken out.
    """
    if not evidence:
        return []
    gathered: dict[int, list[Evidence]] = {}
    profiles = {band: spectrum.power[spectrum.band(*band)].sum(axis=0) for band in {e.band for e in evidence}}
    for item in sorted(evidence, key=lambda item: item.p_value):
        profile = profiles[item.band]
        peak = climb(profile, item.cell) if stretch.front_end.has_range else next(iter(gathered), item.cell)
        if searched[peak] and profile[peak] > spectrum.floor[peak]:
            gathered.setdefault(next((c for c in gathered if abs(c - peak) <= 1), peak), []).append(item)
    slow = spectrum.coefficients[spectrum.band(LOWEST_HZ, FASTEST_HZ)]
    widest = {
        cell: profiles[max({e.band for e in items}, key=lambda band: (profiles[band][cell], band))]
        for cell, items in gathered.items()
    }
    people: list[Finding] = []
    for cell in sorted(gathered, key=lambda cell: -widest[cell][cell]):
        # A fast line that is faint beside the slow movement is the heartbeat under uneven breaths.
        slower = squared(slow[:, cell]).sum() - len(slow) * spectrum.floor[cell]
        peaks = (item for item in gathered[cell] if item.is_peak)
        peak_found = next(
            (item for item in peaks if item.hz < 0.7 or profiles[item.band][cell] > slower / 30), None
        )
        if not any(_is_echo_of(person, spectrum, cell, widest[cell][cell], peak_found) for person in people):
            people.append(
                _describe_weak(stretch, spectrum, cell, widest[cell], gathered[cell][0].p_value, peak_found)
            )
    return people[:_MOST_PEOPLE]


def _is_echo_of(person: Finding, spectrum: Spectrum, cell: int, power: float, peak: Evidence | None) -> bool:
    """Multipath repeats a person's history further away; a second person has a history of their own."""
    slow = spectrum.coefficients[spectrum.band(LOWEST_HZ, FASTEST_HZ)]
    rate = None if peak is None else Rate(peak.hz, (peak.high_hz - peak.low_hz) / 4)
    if is_repeat(Finding(cell, cell, 0, power, "", rate), person, slow.shape[1]):
        return True
    theirs, ours = slow[:, person.cell].astype(complex), slow[:, cell].astype(complex)
    coherence = abs(np.vdot(theirs, ours)) ** 2 / (squared(theirs).sum() * squared(ours).sum())
    if coherence > (0.3 if power < person.power / 4 else 0.97 if peak else 0.6):
        return True
    if peak is None:
        return False
    # Faint echoes of one history differ by no more than their noise.
    pair = spectrum.coefficients[spectrum.band(0.8 * peak.low_hz, 1.2 * peak.high_hz)][:, [person.cell, cell]]
    unlike = np.linalg.eigvalsh(pair.conj().T @ pair)[0]
    return bool(
        unlike
        < min((len(pair) + 3 * len(pair) ** 0.5) * spectrum.floor[cell], squared(pair).sum(axis=0).min() / 2)
    )


def _describe_weak(
    stretch: Stretch, spectrum: Spectrum, cell: int, profile: Array, p_value: float, peak: Evidence | None
) -> Finding:
    """Count the breaths if the waveform shows them, and else take the rate of the spectral `peak`, if any."""
    duration_s, rhythm = spectrum.duration_s, None
    body = stretch.body(cell, profile)
    if duration_s >= SHORTEST_STAY_S:
        # The steadied spectrum ends at a few hertz, which a deep breath at a short wavelength exceeds.
        rhythm = stretch.rhythm(body, spectrum.coefficients)
        is_changed = squared(stretch.coefficients[1:20, cell] - spectrum.coefficients[1:20, cell]).sum()
        if is_changed < 0.1 * profile[cell] and (raw := stretch.rhythm(body)) is not None:
            rhythm = raw if rhythm is None or raw.correlation > rhythm.correlation else rhythm
    if rhythm is not None and rhythm.is_countable:
        agrees = (
            peak is None or peak.low_hz - 0.15 * peak.hz < 1 / rhythm.period_s < peak.high_hz + 0.15 * peak.hz
        )
        if agrees or rhythm.is_clear:
            return describe(stretch, cell, profile, p_value, rhythm)
    readings = (
        stretch.waveforms(body, spectrum.coefficients) if peak and duration_s >= SHORTEST_STAY_S else None
    )
    peak = None if readings == [] else peak
    movement = displacement(spectrum, cell, follow_phase=peak is not None)
    rate = None if peak is None else estimate_rate(movement, duration_s, peak.hz)
    pauses = None
    if rate is not None:
        rate = fundamental(spectrum, cell, rate)
        if readings and duration_s >= 2 * SHORTEST_STAY_S:
            pauses = find_pauses(readings[-1], 1 / rate.hz)
    trace = np.array([(np.arange(len(movement)) + 0.5) * duration_s / len(movement), movement])
    evidence = "movement" if peak is None else "rhythm"
    return Finding(cell, _place(profile, cell), p_value, float(profile[cell]), evidence, rate, pauses, trace)


def _trace(waveform: Waveform, hz: float) -> Array:
    """The times and values of the samples at which the person was in view, with breaths pointing up."""
    values = waveform.filtered(0.15 * hz, waveform.top_hz)[:, 0]
    times = (np.arange(len(values)) + 0.5) / WAVEFORM_HZ
    return np.array([times, values if (values * values) @ values > 0 else -values])[:, waveform.usable]


def _place(profile: Array, cell: int) -> float:
    if not 0 < cell < len(profile) - 1:
        return cell
    # A Gaussian pulse is a parabola in the logarithm.
    before, at, after = np.log(profile[cell - 1 : cell + 2] + 1e-6 * profile[cell]).tolist()
    return float(cell + min(max((after - before) / max(4 * at - 2 * before - 2 * after, 1e-9), -0.49), 0.49))
