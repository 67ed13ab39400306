"""People whose breathing stands far over the noise, found one after another by their rhythm.

They are found before the radar is steadied, which could take a strong, lone person for the wall.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection.echoes import has_steady_size, profile_peaks
from rfsense.presence.detection.evidence import NEAR_MISS, SHARES
from rfsense.presence.detection.people import Finding, describe, is_repeat
from rfsense.presence.detection.spectrum import middle
from rfsense.presence.detection.steadying import UNCLEAR_MOTION
from rfsense.presence.detection.stretch import SHORTEST_STAY_S, Stretch
from rfsense.presence.detection.witnesses import Testimony, who_moves
from rfsense.signals.series import squared

_MOST_CANDIDATES = 8
_UNSURE_RHYTHM = (
    "something moves as breathing does, but too briefly or unevenly to be sure; record for longer"
)


@dataclass(frozen=True)
class Breathers:
    """Those found, the cells that they take up, and the coefficients without their echoes and multipath.

    `doubt` is set if something else has a rhythm that could not be put down to a person. The `unsure` are
    those whose rhythm only just missed.
    """

    findings: list[Finding]
    taken: Array
    rest: Array
    doubt: str | None = None
    unsure: Sequence[Finding] = ()


def find_breathers(stretch: Stretch, searched: Array, pfa: float) -> Breathers:
    """Test the rhythm of each echo that moves far more than noise does, the strongest first."""
    rest, count = stretch.coefficients, len(searched)
    taken, doubt = np.zeros(count, bool), None
    if stretch.duration_s < SHORTEST_STAY_S:
        return Breathers([], taken, rest)
    band = stretch.breathing_band()
    moving, fast = rest[band.start :], stretch.power[band.start :].sum(axis=0)
    findings: list[Finding] = []
    unsure: list[Finding] = []
    explained, known = np.zeros(count), np.zeros(count, bool)
    tests = 0
    for cell, movement in _candidates(stretch, band, fast):
        if taken[cell] or known[cell] or explained[cell] > 0.5:
            continue
        if _only_drifts(stretch, cell, band):
            continue
        body = stretch.body(cell, movement)
        history = moving[:, cell] / np.linalg.norm(moving[:, cell])
        followed = squared(history.conj() @ moving)
        share = followed / (fast + 1e-30)
        # What follows this history has its rhythm, or lacks it.
        known |= share > 0.9
        known[body] = True
        # Each test has half as much of the false-alarm probability as the one before.
        rhythm, tests = stretch.rhythm(body), 2 * tests or 1
        if (
            rhythm is None
            or not rhythm.is_clear
            or stretch.is_machine(cell)
            or (stretch.is_passed(cell) and not stretch.absences(body))
        ):
            continue
        mover: Testimony = stretch.walker.mover if stretch.walker else "alone"
        if stretch.front_end.has_range and stretch.walker is None:
            noise = stretch.noise, 2 * stretch.noise / len(rest)
            power = fast + stretch.power[: band.start].sum(axis=0)
            mover = who_moves(cell, power, fast, followed, noise, stretch.fixed)
        person = describe(stretch, cell, movement, 1.0, rhythm)
        # Only a solid echo can be the wall of a radar that sways, and a hand never stops dead as a chest can.
        echo = stretch.cells.moving[:, cell] + stretch.cells.still[cell]
        may_sway = (
            has_steady_size(echo) if stretch.front_end.has_range else stretch.front_end.sensor == "cw"
        ) and not person.pauses
        p_value = rhythm.p_value(is_local=mover == "itself" or (mover != "radar" and not may_sway))
        person = replace(person, p_value=p_value * tests / SHARES["rhythm"])
        if mover == "radar" or person.p_value > pfa:
            if searched[cell] and person.p_value < (pfa if mover == "radar" else NEAR_MISS):
                doubt = UNCLEAR_MOTION if mover == "radar" else _UNSURE_RHYTHM
                unsure += [person] * (mover != "radar")
            continue
        if searched[person.cell] and not any(is_repeat(person, other, count) for other in findings):
            findings.append(person)
        own = _skirts(movement, cell) if stretch.front_end.has_range else slice(0, count)
        taken[own] = True
        explained += share
        if not taken.all():
            # An echo that merely shakes with the person must not have their breathing copied into it.
            over_noise = fast - stretch.noise * len(moving) / len(rest)
            is_multipath = (share > 20 / len(history)) & (followed > 0.5 * over_noise)
            shares = (history.conj() @ rest[band.start :]) * ~taken * is_multipath
            whole = rest[:, cell] / np.linalg.norm(moving[:, cell])
            if shares.any():
                rest = rest - np.outer(whole, shares)
                rest[0] = stretch.coefficients[0]
    return Breathers(findings, taken, rest, doubt, unsure)


def _candidates(stretch: Stretch, band: slice, fast: Array) -> list[tuple[int, Array]]:
    """The cells where movement over the noise peaks clearly, the strongest first, each with that profile."""
    power, noise = stretch.power[band.start :], stretch.activity.noise
    slow = power[: band.stop - band.start]
    if not stretch.front_end.has_range:
        movement = slow.sum(axis=0)
        ratio = movement / (len(slow) * middle(power[len(power) // 2 :][:512]) + 1e-30)
        bodies = (stretch.body(cell, movement) for cell in (0, len(ratio) - 1))
        cells = {body.start + int(ratio[body].argmax()) for body in bodies}
        return [(cell, movement) for cell in sorted(cells, key=lambda cell: -ratio[cell]) if ratio[cell] > 3]
    slow_noise = len(slow) * noise / len(stretch.coefficients)
    profiles = []
    if stretch.walker or stretch.violent.any():
        profiles.append((_lasting_movement(stretch) - 1.2 * noise, 2.0))
    # A breath of several wavelengths spreads over the whole spectrum.
    whole = np.maximum(slow.sum(axis=0) - slow_noise, fast - 1.5 * noise)
    if not stretch.walker or len(stretch.walker.windows) < len(stretch.activity.power) / 4:
        profiles.append((whole, 7 / len(slow) ** 0.5))
    candidates = []
    for profile, least in profiles:
        movement = np.maximum(profile, 1e-3 * slow_noise)
        peaks = profile_peaks(movement)
        peaks = peaks[movement[peaks] > least * slow_noise]
        candidates += [
            (cell, movement) for cell in peaks[np.argsort(-movement[peaks])][:_MOST_CANDIDATES].tolist()
        ]
    return candidates


def _only_drifts(stretch: Stretch, cell: int, band: slice) -> bool:
    """Whether an echo hardly changes, and in no octave of the breathing rates far more than a random walk would."""
    power = stretch.power[: 2 * band.stop, cell]
    if (
        not stretch.front_end.has_range
        or power[1:].sum() > 0.01 * power[0]
        or stretch.walker
        or stretch.violent.any()
    ):
        return False
    # A random walk is level once each coefficient is weighted by its number.
    noise, numbers = stretch.noise / len(stretch.coefficients), np.arange(len(power))
    sums = np.cumsum((power - noise) * numbers**2)
    first, last = max(band.start * 0.8, 3), min(band.stop * 0.8, len(sums) / 2 - 1)
    starts = (first * (last / first) ** (np.arange(16) / 15)).astype(int)
    octave, below = sums[2 * starts] - sums[starts], np.maximum(sums[starts], 0)
    return bool((octave < (3 + 20 / starts) * below + 15 * noise * starts**2.5).all())


def _lasting_movement(stretch: Stretch) -> Array:
    """Each cell's variance over four seconds at a time, in those spells that nothing else disturbs."""
    activity, walker = stretch.activity, stretch.walker
    group = max(round(4 / activity.step_s), 1)
    spells = len(activity.power) // group
    busy = stretch.violent[:, None] | (False if walker is None or walker.crossed is None else walker.crossed)
    clear = ~busy[: spells * group].reshape(spells, group, -1).any(axis=1)
    variance = (
        stretch.cells.moving[: spells * group * activity.size]
        .reshape(spells, group * activity.size, -1)
        .var(axis=1)
    )
    return np.asarray((variance * clear).sum(axis=0) / np.maximum(clear.sum(axis=0), 2))


def _skirts(movement: Array, cell: int) -> slice:
    """The cells around a peak, down to the nearest valleys."""
    falls = np.diff(movement)
    before, after = np.flatnonzero(falls[:cell] <= 0), np.flatnonzero(falls[cell:] >= 0)
    return slice(before[-1] + 1 if before.size else 0, cell + after[0] + 1 if after.size else len(movement))
