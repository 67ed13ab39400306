"""One stretch of frames, from cells to people: who walks, who breathes strongly, who weakly, and who churns."""

from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection.breathers import find_breathers
from rfsense.presence.detection.evidence import SHARES
from rfsense.presence.detection.movers import Mover, find_churning
from rfsense.presence.detection.people import Finding, describe_mover, is_repeat
from rfsense.presence.detection.spectrum import FASTEST_HZ, HIGHEST_HZ, middle
from rfsense.presence.detection.steadying import TOO_MUCH_MOTION
from rfsense.presence.detection.stretch import Stretch
from rfsense.presence.detection.weak import RESTLESS, WeakSearch, search_weak
from rfsense.signals.series import runs

#: Beside someone who walks, weak breathing is sought only in a calm spell of this length.
_SHORTEST_CALM_S = 15
_EVERYWHERE = "nearly every range changes in step, which may be hum, drift or a chest's echoes; record again"
_GASPS = (
    "an echo moves briefly now and then and comes back, as the chest of someone who gasps does; go and look"
)
_RUNS_DOWN = "something vibrates at a changing rate, which may be a machine or an infant; record again"
_UNSURE_WALK = (
    "echoes come and go at many ranges, as a walker's do; record at more frames a second, or nearer"
)


@dataclass(frozen=True)
class Analysis:
    """Everyone found, strongest first. Without anyone, `doubt` is why that proves nothing, if so.

    `weak` is the search for weak breathing, over the frames `stretch.calm`, if there was room for one.
    """

    findings: list[Finding]
    doubt: str | None
    weak: WeakSearch | None


def analyse(stretch: Stretch, searched: Array, pfa: float, noise: Array | None, breathing: bool) -> Analysis:
    """Look for people in the `searched` cells. Echoes outside them still tell how the radar moves.

    `noise` is each cell's noise power if it was measured. Without `breathing`, only motion is sought.
    """
    walker = _inside(stretch.walker, searched, pfa)
    doubt = TOO_MUCH_MOTION if walker and walker.mover == "radar" else None
    walker = None if doubt else walker
    findings, weak = [], None
    if breathing:
        strong = find_breathers(stretch, searched, pfa)
        findings, calm = list(strong.findings), stretch.calm
        has_room = not walker or calm.stop - calm.start >= _SHORTEST_CALM_S * stretch.frame_rate
        if (searched & ~strong.taken).any() and has_room:
            weak = search_weak(stretch, strong, searched, pfa)
            known = list(findings)
            findings += [
                person
                for person in weak.findings
                if not any(is_repeat(person, other, len(searched)) for other in known)
                and (person.rate or not walker)
            ]
            doubt = doubt or weak.doubt
        doubt = doubt or strong.doubt
        # An echo whose rhythm only just missed is a person if its multipath is found to be one.
        for source in strong.unsure:
            repeats = [
                found
                for found in findings
                if found.power < source.power and found.rate and is_repeat(found, source, len(searched))
            ]
            if repeats and not any(abs(found.cell - source.cell) <= 1 for found in findings):
                others = [found for found in findings if all(found is not repeat for repeat in repeats)]
                findings = [replace(source, p_value=min(found.p_value for found in repeats)), *others]
        # The chest of someone who breathes deeply churns too.
        searched = searched & ~strong.taken
    if walker:
        findings = _with_walker(findings, walker, stretch)
    elif not stretch.walker and searched.any():
        # The gain alone is no motion: receivers change it from packet to packet.
        searched = searched & (np.arange(len(searched)) < len(searched) - stretch.front_end.gain_cells)
        churning = find_churning(
            stretch.activity, stretch.cells, searched, noise, stretch.fixed, stretch.front_end.has_range
        )
        if churning and churning.mover == "itself" and (sure := _inside(churning, searched, pfa)):
            findings = _with_churning(findings, sure, stretch)
        elif churning and churning.mover in ("itself", "alone"):
            doubt = doubt or RESTLESS
        if stretch.traveller and searched[stretch.traveller.cells].any():
            doubt = doubt or _UNSURE_WALK
        if not findings and (stretch.activity.gasps() & searched).any():
            doubt = _GASPS
    if fast := [person for person in findings if _runs_down(person, stretch)]:
        findings, doubt = (
            [person for person in findings if all(person is not one for one in fast)],
            _RUNS_DOWN,
        )
    local = [
        person
        for person in findings
        if walker or not stretch.is_everywhere(person.cell, person.rate.hz if person.rate else None)
    ]
    doubt = _EVERYWHERE if any(person.rate for person in findings) and not local else doubt
    findings = _without_shifts(local, stretch.duration_s)
    findings.sort(key=lambda person: -person.power)
    return Analysis(
        findings if stretch.front_end.has_range else findings[:1], None if findings else doubt, weak
    )


def _runs_down(person: Finding, stretch: Stretch) -> bool:
    """Whether a fast rhythm is the end of a still faster one, as a machine's that slows down is."""
    if person.rate is None or person.rate.hz < HIGHEST_HZ:
        return False
    power, step_s = stretch.activity.power[:, person.cell], stretch.activity.step_s
    paused = [
        power[round(start_s / step_s) : round(end_s / step_s)] for start_s, end_s in person.pauses or ()
    ]
    return person.rate.hz > FASTEST_HZ or any(
        middle(part) > power.mean() / 2 + stretch.noise for part in paused
    )


def _without_shifts(findings: list[Finding], duration_s: float) -> list[Finding]:
    """Breathing that ends in one place just as it begins in another is one person, who has shifted."""
    for before, after in permutations([person for person in findings if person.pauses], 2):
        assert before.pauses and after.pauses
        (left_s, end_s), (start_s, came_s) = before.pauses[-1], after.pauses[0]
        if start_s == 0 and end_s > duration_s - 0.2 and abs(came_s - left_s) < 8:
            joined = replace(after, pauses=[*before.pauses[:-1], *after.pauses[1:]])
            others = [person for person in findings if person is not before and person is not after]
            return _without_shifts([joined, *others], duration_s)
    return findings


def _inside(mover: Mover | None, searched: Array, pfa: float) -> Mover | None:
    """The part of a mover's track that lies in the cells searched, if there is one and it is significant."""
    if mover is None or mover.p_value > pfa * SHARES["motion"]:
        return None
    inside = searched[mover.cells]
    if inside.sum() < 2:
        return None
    return replace(
        mover,
        windows=mover.windows[inside],
        cells=mover.cells[inside],
        p_value=mover.p_value / SHARES["motion"],
    )


def _with_walker(findings: list[Finding], walker: Mover, stretch: Stretch) -> list[Finding]:
    """Someone who walks in and rests, or gets up and leaves, is one person."""
    for number, person in enumerate(findings):
        body = slice(max(person.cell - 2, 0), person.cell + 3)
        if stretch.absences(body):
            joined = replace(person, mover=walker, p_value=min(person.p_value, walker.p_value))
            return [joined, *findings[:number], *findings[number + 1 :]]
    return [*findings, describe_mover(stretch, walker)]


def _with_churning(findings: list[Finding], mover: Mover, stretch: Stretch) -> list[Finding]:
    """Motion explains the slow movement around it. It is itself explained by someone whose breaths are counted."""
    moving, count = describe_mover(stretch, mover), len(stretch.cells.still)
    variance = stretch.power[1:].sum(axis=0)

    if not stretch.front_end.has_range:
        # Pacing to and fro leaves a slow rhythm, which is faint beside the motion. A chest's is not.
        findings = [person for person in findings if person.power > mover.power / 10]

    def is_part(person: Finding, of: Finding) -> bool:
        one, other = (replace(each, rate=None, power=variance[each.cell]) for each in (person, of))
        return not stretch.front_end.has_range or is_repeat(one, other, count)

    if any(
        person.pauses is not None and (is_part(moving, person) or is_repeat(moving, person, count))
        for person in findings
    ):
        return findings
    # Whoever starts the radar and then sits down stirs their own range at the same time.
    spell = next(
        (
            run
            for run in runs(stretch.violent)
            if run.start <= mover.windows[0] <= mover.windows[-1] < run.stop
        ),
        slice(0),
    )
    is_stirred = (stretch.activity.power[spell] > 10 * stretch.activity.quartiles[1]).any(axis=0)
    for person in findings:
        if is_stirred[person.cell] and person.pauses is not None:
            return [replace(other, mover=mover) if other is person else other for other in findings]
    return [
        moving,
        *(person for person in findings if person.pauses is not None or not is_part(person, moving)),
    ]
