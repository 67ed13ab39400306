"""The value of one figure of a system at which the simulated detection probability reaches a goal."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from rfsense.core.errors import InputError
from rfsense.core.units import from_db, to_db
from rfsense.ris.methods import SCHEMES
from rfsense.ris.simulation.probability import MOST_SNAPSHOTS, detection_probability, trials_for
from rfsense.ris.simulation.scenarios import MOST_DECIBELS, Scenario

#: The largest systems that can be simulated in reasonable time and memory. A path is one element at one antenna.
_MOST_ELEMENTS, _MOST_QUANTISED_ELEMENTS, _MOST_PATHS = 1 << 14, 1 << 11, 1 << 18
_HIGHEST_PD = 0.999
#: The first guess is found to within this many decibels, on this share of the trials.
_RESOLUTION_DB, _GUESS_EFFORT = 1.0, 0.1


@dataclass(frozen=True)
class Problem:
    """A system with one figure left out. Candidates for it are in decibels, whichever it is."""

    base: Scenario
    elements: int | None
    snapshots: int | None
    snr_db: float | None
    element_snr_db: float | None
    pd: float
    pfa: float
    method: str
    seed: int

    def __post_init__(self) -> None:
        levels = [level for level in (self.snr_db, self.element_snr_db) if level is not None]
        if len(levels) > 1 or not all(abs(level) <= MOST_DECIBELS / 2 for level in levels):
            raise InputError(f"give one SNR or a link budget, within ±{MOST_DECIBELS // 2} dB")
        if not (least := max(self.pfa, 0.01)) < self.pd <= _HIGHEST_PD:
            raise InputError(f"`pd` is {self.pd:g}; give a probability above {least:g}, up to {_HIGHEST_PD}")
        if (self.elements is not None) + (self.snapshots is not None) + len(levels) != 2:
            raise InputError(
                "give exactly two of `elements`, `snapshots` and the SNR; the third is solved for"
            )
        if max(self.elements or 0, self._multiple) > self._most_elements:
            raise InputError(
                f"sizing simulates up to {self._most_elements:,} elements of this surface; give fewer"
            )

    @property
    def unknown(self) -> str:
        """The name of the figure that was left out."""
        if self.elements is None:
            return "elements"
        return "snapshots" if self.snapshots is None else "snr_db"

    @property
    def _multiple(self) -> int:
        """The elements must be a multiple of this."""
        return math.lcm(self.base.surface.rows, self.base.surface.groups or 1, self.base.groups or 1)

    @property
    def _most_elements(self) -> int:
        most = _MOST_ELEMENTS if self.base.surface.levels is None else _MOST_QUANTISED_ELEMENTS
        return min(most, _MOST_PATHS // self.base.antennas)

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest candidate."""
        if self.unknown == "elements":
            return to_db(self._multiple), to_db(self._most_elements // self._multiple * self._multiple)
        if self.unknown == "snapshots":
            return to_db(2), to_db(MOST_SNAPSHOTS)
        return -MOST_DECIBELS, MOST_DECIBELS / 2

    def answer(self, value: float) -> float:
        """The unknown in its own unit, rounded up to what can be built."""
        if self.unknown == "snr_db":
            return value
        step = self._multiple if self.elements is None else 1
        return step * math.ceil(float(from_db(value)) / step * (1 - 1e-12))

    def system(self, value: float) -> tuple[Scenario, float, int]:
        """The scenario, the SNR and the snapshots."""
        answer = self.answer(value)
        chosen = replace(self.base, elements=int(answer) if self.elements is None else self.elements)
        snapshots = int(answer) if self.snapshots is None else self.snapshots
        if self.element_snr_db is not None:
            return chosen, self.element_snr_db - chosen.element_snr_db(0), snapshots
        return chosen, answer if self.snr_db is None else self.snr_db, snapshots

    def measure(self, value: float, effort: float) -> tuple[float, int]:
        """Pd, and the trials behind it."""
        chosen, level, count = self.system(value)
        trials = trials_for(chosen, self.method, self.pd, effort)
        if SCHEMES[self.method].switching and self.unknown != "snr_db" and count < 2 * chosen.group_count:
            return 0.0, trials  # too few snapshots to switch every group on
        pd = detection_probability(
            chosen, level, count, method=self.method, pfa=self.pfa, trials=trials, seed=self.seed
        )
        return pd, trials

    def out_of_reach(self) -> InputError:
        most = f"{self.unknown} up to {self.answer(self.limits[1]):,.0f}"
        return InputError(f"no {most} reaches this Pd; give more of the other two, or a lower `pd`")


def solve(problem: Problem) -> tuple[float, float]:
    """The unknown in decibels, and its standard error."""
    return _refine(problem, _first_guess(problem))


def _first_guess(problem: Problem) -> float:
    """Step outwards until the goal is bracketed, and then bisect."""
    least, most = problem.limits
    place = {"snr_db": -15.0, "snapshots": 30.0, "elements": least + 6}[problem.unknown]
    growth = 1 if problem.unknown == "elements" else 1.5  # a large surface is slow to try
    low, high, step = -math.inf, math.inf, 6.0
    while high - low > _RESOLUTION_DB:
        place = min(max(place, least), most)
        if problem.measure(place, _GUESS_EFFORT)[0] >= problem.pd:
            if place == least:
                break
            high = place
        elif place == most:
            raise problem.out_of_reach()
        else:
            low = place
        if math.isinf(low):
            place = high - step
        elif math.isinf(high):
            place = low + step
        else:
            place = (low + high) / 2
        step *= growth
    return place


def _refine(problem: Problem, place: float) -> tuple[float, float]:
    """Move from `place` until two points lie on either side of the goal, and interpolate between them."""
    least, most = problem.limits
    points: list[tuple[float, float, int]] = []
    while True:
        built = place if problem.unknown == "snr_db" else to_db(problem.answer(place))
        pd, trials = problem.measure(place, 1)
        points.append((built, pd, trials))
        reached = pd >= problem.pd
        if reached != (points[0][1] >= problem.pd):
            return _interpolate(*sorted(points[-2:]), goal=problem.pd)
        if reached and place == least:
            return place, 0.0
        if not reached and place == most:
            raise problem.out_of_reach()
        step = _RESOLUTION_DB * len(points)
        place = max(place - step, least) if reached else min(place + step, most)


def _interpolate(*points: tuple[float, float, int], goal: float) -> tuple[float, float]:
    """Where the line through the probits of two points (place, Pd, trials) reaches `goal`, and its standard error."""
    (left, below, trials), (right, above, _) = points
    lower, upper, target = special.ndtri(np.clip([below, above, goal], 0.5 / trials, 1 - 0.5 / trials))
    slope = (upper - lower) / (right - left)
    probit_error = math.sqrt(goal * (1 - goal) / trials * 2 * math.pi) * math.exp(target**2 / 2)
    return float(left + (target - lower) / slope), float(probit_error / slope)
