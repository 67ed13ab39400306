"""The stages in their order: from one segment's cells to the people in it."""

from dataclasses import dataclass, field, replace

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection import fusion, reasons
from rfsense.presence.detection.breathing.strong import find_strong_breathing
from rfsense.presence.detection.breathing.weak import WeakBreathing, find_weak_breathing
from rfsense.presence.detection.budget import SHARES
from rfsense.presence.detection.clutter.common_mode import is_common_mode
from rfsense.presence.detection.features.order import median
from rfsense.presence.detection.features.spectrum import FASTEST_HZ, HIGHEST_HZ
from rfsense.presence.detection.motion.gasps import gasping_cells
from rfsense.presence.detection.motion.in_place import find_motion
from rfsense.presence.detection.motion.mover import Mover
from rfsense.presence.detection.people import Finding, is_same_person
from rfsense.presence.detection.segment import Segment

#: Beside someone who walks, weak breathing is sought only in a calm spell of this length.
_SHORTEST_CALM_S = 15


@dataclass
class Analysis:
    """What the stages found in one segment.

    Attributes:
        findings: The people, in the end strongest first.
        doubts: Why finding nobody would prove nothing, the most telling reason first.
        weak: The search for weak breathing, if there was room for one.
    """

    findings: list[Finding] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    weak: WeakBreathing | None = None


def analyse(segment: Segment, searched: Array, noise: Array | None, breathing: bool) -> Analysis:
    """Look for people in the `searched` cells. Echoes outside them still tell how the radar moves.

    `noise` is each cell's noise power if it was measured. Without `breathing`, only motion is sought.
    """
    analysis = Analysis(doubts=[reasons.MAY_BE_GAIN] if segment.cells.gain_may_be_chest else [])
    walker = _significant_part(segment.walker, searched, segment.pfa)
    if walker and walker.source == "radar":
        analysis.doubts.append(reasons.RADAR_MOVED)
        walker = None
    if breathing:
        # The chest of someone who breathes deeply changes fast too, so their cells are searched no further.
        searched = searched & ~_add_breathing(analysis, segment, searched, beside_walker=walker is not None)
    if walker:
        analysis.findings = fusion.with_walker(analysis.findings, walker, segment)
    elif not segment.walker and searched.any():
        _add_motion(analysis, segment, searched, noise)
    _drop_slowing_machines(analysis, segment)
    if not walker:
        _drop_common_mode(analysis, segment)
    findings = fusion.with_shifts_joined(analysis.findings, segment.duration_s)
    findings.sort(key=lambda person: -person.power)
    analysis.findings = findings if segment.front_end.has_range else findings[:1]
    return analysis


def _add_breathing(analysis: Analysis, segment: Segment, searched: Array, beside_walker: bool) -> Array:
    """Add those who breathe strongly, then those who breathe weakly. Returns the cells of the former."""
    strong, cells = find_strong_breathing(segment, searched), len(searched)
    findings, calm = list(strong.findings), segment.calm_frames
    has_room = not beside_walker or calm.stop - calm.start >= _SHORTEST_CALM_S * segment.frame_rate
    if has_room and (searched & ~strong.taken).any():
        analysis.weak = weak = find_weak_breathing(segment, strong, searched)
        for person in weak.findings:
            # A walker stirs other ranges too, through multipath and shadows, but gives them no rate.
            may_be_walker = beside_walker and not person.rate
            if not (may_be_walker or any(is_same_person(person, known, cells) for known in strong.findings)):
                findings.append(person)
        if weak.doubt:
            analysis.doubts.append(weak.doubt)
    if strong.doubt:
        analysis.doubts.append(strong.doubt)
    analysis.findings = fusion.with_near_misses(findings, strong.near_misses, cells)
    return strong.taken


def _add_motion(analysis: Analysis, segment: Segment, searched: Array, noise: Array | None) -> None:
    """Add motion in one place, and the doubts that unconfirmed motion, an unconfirmed walk and gasps leave."""
    # The gain alone is no motion: receivers change it from packet to packet.
    searched = searched & (np.arange(len(searched)) < len(searched) - segment.front_end.gain_cells)
    mover = find_motion(segment, searched, noise)
    if mover and mover.source == "target" and (sure := _significant_part(mover, searched, segment.pfa)):
        analysis.findings = fusion.with_motion(analysis.findings, sure, segment)
    elif mover and mover.source in ("target", "unknown"):
        analysis.doubts.append(reasons.UNSURE_MOTION)
    if segment.possible_walker and searched[segment.possible_walker.cells].any():
        analysis.doubts.append(reasons.UNSURE_WALK)
    if not analysis.findings and (gasping_cells(segment.activity) & searched).any():
        analysis.doubts.insert(0, reasons.GASPS)


def _drop_slowing_machines(analysis: Analysis, segment: Segment) -> None:
    people = [person for person in analysis.findings if not _is_slowing_machine(person, segment)]
    if people != analysis.findings:
        analysis.doubts.insert(0, reasons.CHANGING_VIBRATION)
    analysis.findings = people


def _is_slowing_machine(person: Finding, segment: Segment) -> bool:
    """Whether an infant's rhythm is the end of a still faster one. What seems a pause is then full of activity."""
    if person.rate is None or person.rate.hz < HIGHEST_HZ:
        return False
    if person.rate.hz > FASTEST_HZ:
        return True
    power, step_s = segment.activity.power[:, person.cell], segment.activity.step_s
    paused = [
        power[round(start_s / step_s) : round(end_s / step_s)] for start_s, end_s in person.pauses or ()
    ]
    return any(median(part) > power.mean() / 2 + segment.noise for part in paused)


def _drop_common_mode(analysis: Analysis, segment: Segment) -> None:
    # A disturbance, such as a garbled frame, reaches every cell and would outweigh a person's own history.
    calm = segment.calm_frames
    if analysis.findings and not segment.walker and segment.disturbed.any():
        segment = replace(segment, cells=segment.cells.during(calm))
    people = [person for person in analysis.findings if not is_common_mode(segment, person.cell, person.hz)]
    if not people and any(person.rate for person in analysis.findings):
        analysis.doubts.insert(0, reasons.COMMON_MODE)
    analysis.findings = people


def _significant_part(mover: Mover | None, searched: Array, pfa: float) -> Mover | None:
    """The part of a mover's track that lies in the cells searched, if there is one and it is significant."""
    if mover is None or mover.p_value > pfa * SHARES["motion"]:
        return None
    inside = searched[mover.cells]
    if inside.sum() < 2:
        return None
    p_value = mover.p_value / SHARES["motion"]
    return replace(mover, windows=mover.windows[inside], cells=mover.cells[inside], p_value=p_value)
