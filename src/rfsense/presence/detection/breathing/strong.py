"""People whose breathing stands far over the noise, found one after another by their rhythm.

They are found before motion compensation, which could take a strong, lone person for the wall.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection import reasons
from rfsense.presence.detection.budget import NEAR_MISS, SHARES
from rfsense.presence.detection.clutter.ego_motion import MotionSource, motion_source
from rfsense.presence.detection.clutter.machines import is_machine_echo
from rfsense.presence.detection.clutter.references import may_be_solid
from rfsense.presence.detection.features.profile import between_valleys, local_maxima
from rfsense.presence.detection.features.spectrum import upper_level
from rfsense.presence.detection.motion.crossings import is_only_crossed
from rfsense.presence.detection.people import Finding, breathing_person, is_same_person
from rfsense.presence.detection.segment import SHORTEST_STAY_S, Segment
from rfsense.presence.detection.vitals.rhythm import Rhythm, find_rhythm
from rfsense.presence.detection.vitals.tracking import tracked_rhythm
from rfsense.presence.detection.vitals.waveform import Waveform

_MOST_CANDIDATES = 8
#: A cell needs no test of its own if it is this coherent with one that was tested, or this coherent with people.
_SAME_HISTORY, _EXPLAINED = 0.9, 0.5
#: Beside a walker or a disturbance, movement is measured over spells of about a breath.
_SPELL_S = 4


@dataclass
class StrongBreathing:
    """What the search has found.

    Attributes:
        taken: Flags the cells that the people take up.
        rest: The segment's coefficients without their multipath.
        findings: The people.
        near_misses: Those whose rhythm was not quite significant.
        doubt: Set if something has a rhythm that could not be put down to a person.
    """

    taken: Array
    rest: Array
    findings: list[Finding] = field(default_factory=list)
    near_misses: list[Finding] = field(default_factory=list)
    doubt: str | None = None


def find_strong_breathing(segment: Segment, searched: Array) -> StrongBreathing:
    """Test the rhythm of each echo that moves far more than noise does, the strongest first."""
    count = len(searched)
    found = StrongBreathing(np.zeros(count, bool), segment.coefficients)
    if segment.duration_s < SHORTEST_STAY_S:
        return found
    above_drift = slice(segment.breathing_band.start, None)
    moving, power = segment.coefficients[above_drift], segment.power[above_drift].sum(axis=0)
    explained, is_tested = np.zeros(count), np.zeros(count, bool)
    share_of_pfa = 2 * SHARES["rhythm"]
    for cell, profile in _candidates(segment, power):
        if (
            found.taken[cell]
            or is_tested[cell]
            or explained[cell] > _EXPLAINED
            or _only_drifts(segment, cell)
        ):
            continue
        # Each test has half as much of the false-alarm probability as the one before.
        share_of_pfa /= 2
        body = segment.body(cell, profile)
        coherent = squared(moving[:, cell].conj() @ moving / np.linalg.norm(moving[:, cell]))
        coherence = coherent / (power + 1e-30)
        is_tested |= coherence > _SAME_HISTORY
        is_tested[body] = True
        readings = segment.waveforms(body)
        if (rhythm := _clear_rhythm(segment, cell, body, readings)) is None:
            continue
        source = _source(segment, cell, power, coherent)
        person = breathing_person(cell, profile, 1.0, tracked_rhythm(readings, rhythm) or rhythm)
        p_value = rhythm.p_value(is_local=not _may_be_sway(segment, person, source))
        person = replace(person, p_value=p_value / share_of_pfa)
        if source == "radar":
            if searched[cell] and person.p_value < segment.pfa:
                found.doubt = reasons.MAY_BE_RADAR
        elif person.p_value > segment.pfa:
            if searched[cell] and person.p_value < NEAR_MISS:
                found.doubt = reasons.UNSURE_RHYTHM
                found.near_misses.append(person)
        else:
            if searched[cell] and not any(is_same_person(person, other, count) for other in found.findings):
                found.findings.append(person)
            found.taken[between_valleys(profile, cell) if segment.front_end.has_range else slice(None)] = True
            explained += coherence
            # An echo that merely shakes with the person must not have their breathing copied into it.
            over_noise = power - segment.coefficient_noise * len(moving)
            is_multipath = (coherence > 20 / len(moving)) & (coherent > 0.5 * over_noise) & ~found.taken
            found.rest = _without_multipath(segment, found.rest, cell, is_multipath)
    return found


def _clear_rhythm(segment: Segment, cell: int, body: slice, readings: list[Waveform]) -> Rhythm | None:
    """The rhythm of an echo, if it is clear and neither a machine's nor that of someone who paces."""
    rhythm = find_rhythm(readings)
    if rhythm is None or not rhythm.is_clear or is_machine_echo(segment, cell):
        return None
    if is_only_crossed(segment, cell) and not segment.absences(body):
        return None
    return rhythm


def _source(segment: Segment, cell: int, power: Array, coherent: Array) -> MotionSource:
    """Whether the target moves or the radar, from each cell's `power` above drift and its `coherent` part."""
    if segment.walker:
        return segment.walker.source
    if not segment.front_end.has_range:
        return "unknown"
    whole = power + segment.power[: segment.breathing_band.start].sum(axis=0)
    noise = segment.noise, 2 * segment.coefficient_noise
    return motion_source(cell, whole, power, coherent, noise, segment.fixed)


def _may_be_sway(segment: Segment, person: Finding, source: MotionSource) -> bool:
    """Whether the rhythm may be that of a wall before a radar that sways."""
    if source in ("radar", "target"):
        return source == "radar"
    # A hand never stops dead as a chest can.
    if person.pauses:
        return False
    if not segment.front_end.has_range:
        return segment.front_end.sensor == "cw"
    return may_be_solid(segment.cells.moving[:, person.cell] + segment.cells.still[person.cell])


def _without_multipath(segment: Segment, rest: Array, cell: int, is_multipath: Array) -> Array:
    """The coefficients `rest`, with a cell's history regressed out of the cells that are its multipath."""
    if not is_multipath.any():
        return rest
    first = segment.breathing_band.start
    history = segment.coefficients[first:, cell]
    shares = history.conj() @ rest[first:] * is_multipath / squared(history).sum()
    cleaned: Array = rest - np.outer(rest[:, cell], shares)
    cleaned[0] = segment.coefficients[0]
    return cleaned


def _candidates(segment: Segment, power: Array) -> list[tuple[int, Array]]:
    """The cells where movement over the noise peaks clearly, the strongest first, each with that profile."""
    slow = segment.power[segment.breathing_band]
    if not segment.front_end.has_range:
        return _candidate_components(segment, slow)
    noise = segment.activity.noise
    slow_noise = len(slow) * noise / len(segment.coefficients)
    # Each profile goes with the multiple of the noise that its peaks must reach.
    profiles = []
    if not segment.is_calm:
        profiles.append((_undisturbed_movement(segment) - 1.2 * noise, 2.0))
    if not segment.walker or len(segment.walker.windows) < len(segment.activity.power) / 4:
        # A breath of several wavelengths spreads over the whole spectrum.
        excess = np.maximum(slow.sum(axis=0) - slow_noise, power - 1.5 * noise)
        profiles.append((excess, 7 / len(slow) ** 0.5))
    candidates = []
    for excess, least in profiles:
        profile = np.maximum(excess, 1e-3 * slow_noise)
        peaks = local_maxima(profile)
        peaks = peaks[profile[peaks] > least * slow_noise]
        strongest = peaks[np.argsort(-profile[peaks])][:_MOST_CANDIDATES]
        candidates += [(cell, profile) for cell in strongest.tolist()]
    return candidates


def _candidate_components(segment: Segment, slow: Array) -> list[tuple[int, Array]]:
    """For a sensor without range: the best component of the channel's shape, and the best of its gain."""
    profile = slow.sum(axis=0)
    ratio = profile / (len(slow) * upper_level(segment.power[segment.breathing_band.start :]) + 1e-30)
    bodies = [segment.body(cell, profile) for cell in (0, len(profile) - 1)]
    cells = {body.start + int(ratio[body].argmax()) for body in bodies}
    return [(cell, profile) for cell in sorted(cells, key=lambda cell: -ratio[cell]) if ratio[cell] > 3]


def _undisturbed_movement(segment: Segment) -> Array:
    """Each cell's variance within a spell, averaged over the spells that nothing else disturbs."""
    activity = segment.activity
    windows = max(round(_SPELL_S / activity.step_s), 1)
    spells, frames = len(activity.power) // windows, windows * activity.size
    is_busy = segment.disturbed[:, None] | segment.crossed
    is_clear = ~is_busy[: spells * windows].reshape(spells, windows, -1).any(axis=1)
    variance = segment.cells.moving[: spells * frames].reshape(spells, frames, -1).var(axis=1)
    return np.asarray((variance * is_clear).sum(axis=0) / np.maximum(is_clear.sum(axis=0), 2))


def _only_drifts(segment: Segment, cell: int) -> bool:
    """Whether an echo hardly changes, and in no octave of the breathing rates far more than a random walk would.

    This only saves time: walls and furniture are the strongest candidates, and have no rhythm.
    """
    band = segment.breathing_band
    power = segment.power[: 2 * band.stop, cell]
    if not (segment.front_end.has_range and segment.is_calm) or power[1:].sum() > 0.01 * power[0]:
        return False
    # A random walk is level once each coefficient is weighted by its number.
    noise = segment.coefficient_noise
    sums = np.cumsum((power - noise) * np.arange(len(power)) ** 2)
    first, last = max(band.start * 0.8, 3), min(band.stop * 0.8, len(sums) / 2 - 1)
    starts = (first * (last / first) ** (np.arange(16) / 15)).astype(int)
    octave, below = sums[2 * starts] - sums[starts], np.maximum(sums[starts], 0)
    return bool((octave < (3 + 20 / starts) * below + 15 * noise * starts**2.5).all())
