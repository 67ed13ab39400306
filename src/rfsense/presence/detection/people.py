"""A person as the stages find them, and whether two findings are the same person."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.presence.detection.features.profile import interpolate_peak
from rfsense.presence.detection.motion.mover import Mover
from rfsense.presence.detection.segment import SHORTEST_STAY_S, Segment
from rfsense.presence.detection.vitals.pauses import find_pauses
from rfsense.presence.detection.vitals.rate import Rate, count_rate
from rfsense.presence.detection.vitals.rhythm import Rhythm
from rfsense.presence.detection.vitals.tracking import clearest_rhythm
from rfsense.presence.detection.vitals.waveform import WAVEFORM_HZ, Waveform

#: A body spans this share of the range axis, and its weaker parts this share; either at least three cells.
_BODY_SHARE, _LIMBS_SHARE, _BODY_CELLS = 1 / 25, 1 / 12, 3
#: Two waveforms are one chest's if one explains this share of the other.
_SAME_WAVEFORM = 0.6


@dataclass(frozen=True, eq=False)
class Finding:
    """One person, in the segment's own cells and in seconds from its start.

    Attributes:
        cell: Where their movement is strongest.
        place: The same, as a fractional cell.
        p_value: The chance of such a finding in an empty segment.
        power: That of their movement, in the cells' units.
        evidence: What kind of test found them, as in `Detection`.
        rate: Their breathing rate, if it could be measured.
        pauses: The start and end of each pause; None if noise would hide one.
        waveform: Two rows: times, and the chest's movement.
        mover: Their track, if they moved.
    """

    cell: int
    place: float
    p_value: float
    power: float
    evidence: Literal["rhythm", "movement", "motion"]
    rate: Rate | None = None
    pauses: list[tuple[float, float]] | None = None
    waveform: Array | None = None
    mover: Mover | None = None

    @property
    def hz(self) -> float | None:
        """Their breathing frequency, if it is known."""
        return self.rate.hz if self.rate else None

    @property
    def is_traced(self) -> bool:
        """Whether the breathing is so clear that single breaths, and any pause, show in the waveform."""
        return self.pauses is not None

    def delayed(self, seconds: float) -> "Finding":
        """The same breathing, so many seconds later."""
        if not seconds or self.waveform is None:
            return self
        pauses = self.pauses and [(start + seconds, end + seconds) for start, end in self.pauses]
        return replace(self, pauses=pauses, waveform=self.waveform + np.array([[seconds], [0]]))


def breathing_person(cell: int, profile: Array, p_value: float, rhythm: Rhythm) -> Finding:
    """Someone whose breaths can be counted, in the cell where the `profile` of their movement peaks."""
    waveform = rhythm.waveform.recorded or rhythm.waveform
    pauses = find_pauses(waveform, rhythm.period_s, rhythm.fastest_hz)
    rate = count_rate(rhythm, pauses or [])
    place, power = interpolate_peak(profile, cell), float(profile[cell])
    return Finding(cell, place, p_value, power, "rhythm", rate, pauses, _trace(waveform, rate.hz))


def moving_person(segment: Segment, mover: Mover) -> Finding:
    """Someone who moves: a walker where they were last seen. Motion in one place may be deep breathing."""
    walks = mover.crossed is not None
    cell = int(mover.cells[-1] if walks else np.bincount(mover.cells).argmax())
    stays = not walks and np.mean(np.abs(mover.cells - cell) <= 1) >= 0.75
    if (stays or not segment.front_end.has_range) and segment.duration_s >= SHORTEST_STAY_S:
        profile = segment.activity.profile
        readings = segment.waveforms(segment.body(cell, profile))
        rhythm = clearest_rhythm(readings)
        if rhythm is not None and rhythm.is_clear:
            return replace(breathing_person(cell, profile, mover.p_value, rhythm), power=mover.power)
    return Finding(cell, cell, mover.p_value, mover.power, "motion", mover=mover)


def is_same_person(weaker: Finding, known: Finding, cells: int) -> bool:
    """Whether a finding is another part of a known person's body, or their multipath, among so many `cells`."""
    share = _LIMBS_SHARE if weaker.power < known.power / 2 else _BODY_SHARE
    is_near = abs(weaker.cell - known.cell) <= max(_BODY_CELLS, share * cells + 1e-9)
    if weaker.rate is None:
        return is_near or weaker.power < known.power / 10
    if known.rate is None:
        return is_near
    # An echo may show a harmonic of the rate.
    order = max(round(weaker.rate.hz / known.rate.hz), 1)
    if abs(weaker.rate.hz - order * known.rate.hz) >= order * known.rate.margin_hz + weaker.rate.margin_hz:
        return False
    are_traced = weaker.is_traced and known.is_traced
    is_faint = weaker.power < known.power / 50
    if is_near or (is_faint and (order == 1 or not are_traced)):
        return True
    return are_traced and _explained_share(weaker, known) > _SAME_WAVEFORM


def _explained_share(person: Finding, known: Finding) -> float:
    """The share of a person's waveform that a known one explains, as itself or folded into harmonics."""
    assert person.waveform is not None and known.waveform is not None and known.rate is not None
    times, ours = person.waveform
    theirs = np.interp(times, *known.waveform)
    powers = np.column_stack([theirs, theirs**2, theirs**3])
    # Differences over a third of a breath are free of drift.
    lag = max(round(WAVEFORM_HZ / (3 * known.rate.hz)), 1)
    ours, powers = ours[lag:] - ours[:-lag], powers[lag:] - powers[:-lag]
    residual = ours - powers @ np.linalg.lstsq(powers, ours)[0]
    return float(1 - squared(residual).sum() / (ours @ ours + 1e-300))


def _trace(waveform: Waveform, hz: float) -> Array:
    """The times and values of the samples at which the person was in view, with breaths pointing up."""
    values = waveform.filtered(0.15 * hz, waveform.top_hz)[:, 0]
    # The chest rests between breaths, so they are the side to which the values are skewed.
    if (values * values) @ values <= 0:
        values = -values
    times = (np.arange(len(values)) + 0.5) / WAVEFORM_HZ
    return np.array([times, values])[:, waveform.usable]
