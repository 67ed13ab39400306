"""Fusing the findings of different stages, so that each person is listed once."""

from dataclasses import replace
from itertools import permutations

from rfsense.core.series import runs
from rfsense.presence.detection.motion.mover import Mover
from rfsense.presence.detection.people import Finding, is_same_person, moving_person
from rfsense.presence.detection.segment import Segment

#: A pause that ends within this time of a segment's end lasts to the end.
END_MARGIN_S = 0.2
#: Someone who shifts is out of view for less than this.
_LONGEST_SHIFT_S = 8


def with_near_misses(findings: list[Finding], near_misses: list[Finding], cells: int) -> list[Finding]:
    """An echo whose rhythm only just missed is the person, if its weaker multipath was found to be one."""
    for source in near_misses:
        weaker = [found for found in findings if found.power < source.power and found.rate]
        echoes = [found for found in weaker if is_same_person(found, source, cells)]
        if echoes and not any(abs(found.cell - source.cell) <= 1 for found in findings):
            person = replace(source, p_value=min(found.p_value for found in echoes))
            findings = [person, *(found for found in findings if found not in echoes)]
    return findings


def with_walker(findings: list[Finding], walker: Mover, segment: Segment) -> list[Finding]:
    """Add a walker. Someone who walks in and rests, or gets up and leaves, is one person."""
    for person in findings:
        if segment.absences(slice(max(person.cell - 2, 0), person.cell + 3)):
            joined = replace(person, mover=walker, p_value=min(person.p_value, walker.p_value))
            return [joined, *(other for other in findings if other is not person)]
    return [*findings, moving_person(segment, walker)]


def with_motion(findings: list[Finding], mover: Mover, segment: Segment) -> list[Finding]:
    """Add motion in one place. It explains the slow movement around it, and clear breathing explains it."""
    moving, cells = moving_person(segment, mover), len(segment.cells.still)
    if not segment.front_end.has_range:
        # Pacing to and fro leaves a slow rhythm, which is faint beside the motion. A chest's is not.
        findings = [person for person in findings if person.power > mover.power / 10]
    if not findings:
        return [moving]
    variance = segment.power[1:].sum(axis=0)

    def is_part(person: Finding, of: Finding) -> bool:
        """Whether they are one by place and power alone."""
        one, other = (replace(each, rate=None, power=variance[each.cell]) for each in (person, of))
        return not segment.front_end.has_range or is_same_person(one, other, cells)

    traced = [person for person in findings if person.is_traced]
    if any(is_part(moving, person) or is_same_person(moving, person, cells) for person in traced):
        return findings
    for person in traced:
        if _moved_with(segment, person.cell, mover):
            return [replace(other, mover=mover) if other is person else other for other in findings]
    return [moving, *(person for person in findings if person.is_traced or not is_part(person, moving))]


def _moved_with(segment: Segment, cell: int, mover: Mover) -> bool:
    """Whether the motion lies in a disturbance that reached this cell, as when someone starts the radar and sits."""
    activity = segment.activity
    for spell in runs(segment.disturbed):
        if spell.start <= mover.windows[0] and mover.windows[-1] < spell.stop:
            return bool((activity.power[spell, cell] > 10 * activity.quartiles[1, cell]).any())
    return False


def with_shifts_joined(findings: list[Finding], duration_s: float) -> list[Finding]:
    """Breathing that ends in one place just as it begins in another is one person, who has shifted."""
    for before, after in permutations(findings, 2):
        if not (before.pauses and after.pauses):
            continue
        (left_s, end_s), (start_s, came_s) = before.pauses[-1], after.pauses[0]
        if start_s == 0 and end_s > duration_s - END_MARGIN_S and abs(came_s - left_s) < _LONGEST_SHIFT_S:
            joined = replace(after, pauses=[*before.pauses[:-1], *after.pauses[1:]])
            others = [person for person in findings if person not in (before, after)]
            return with_shifts_joined([joined, *others], duration_s)
    return findings
