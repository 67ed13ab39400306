"""How many elements, how many snapshots or how much SNR a detection probability takes."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from rfsense.core.checks import check_pfa, choose
from rfsense.core.errors import InputError
from rfsense.core.result import Result, detail
from rfsense.core.tables import Table, readable
from rfsense.core.types import Seed
from rfsense.core.units import from_db, to_db
from rfsense.ris.methods import SCHEMES
from rfsense.ris.sensing.observation import detects
from rfsense.ris.sensing.pipeline import DEFAULT_PFA
from rfsense.ris.simulation.draws import trials_at_once
from rfsense.ris.simulation.scenarios import MOST_DECIBELS, Scenario
from rfsense.stats.rates import Z_95

MOST_ELEMENTS, MOST_QUANTISED_ELEMENTS, MOST_SNAPSHOTS = 1 << 14, 1 << 11, 10**8
_MOST_PATHS = 1 << 18  # antennas times elements
_HIGHEST_PD = 0.999
#: The Pd is interpolated between two points this many decibels either side of the first guess.
_HALF_SPAN = 0.5
_CURVE_STEP, _MOST_CURVE_STEPS = 2.5, 24


@dataclass(frozen=True, kw_only=True)
class Size(Result):
    """A system that reaches `pd` at `pfa`. `solved_for` names the figure that was found, by simulation.

    `interval` is that figure's 95% interval. `snr_db` is the paper's SNR, which counts the `group_size`
    elements of a group and every antenna; `element_snr_db` counts one of each.
    """

    method: str
    solved_for: str
    interval: tuple[float, float]
    antennas: int
    elements: int
    snapshots: int
    snr_db: float
    element_snr_db: float
    group_size: int
    surface: str
    bits: int | None
    transmitter: str
    pd: float
    pfa: float
    scenario: Scenario = detail()

    def headline(self) -> str:
        """The figure that was found, with its interval."""
        found, low, high = map(readable, (getattr(self, self.solved_for), *self.interval))
        return (
            f"Pd {self.pd:g} at pfa {self.pfa:g} with {self.method} takes {self.solved_for} = {found} "
            f"(95% interval {low} to {high})"
        )

    def display_tables(self, most: int) -> list[Table]:
        """The system, in one row whatever `most` is."""
        names = (
            "antennas",
            "elements",
            "snapshots",
            "snr_db",
            "element_snr_db",
            "surface",
            "bits",
            "transmitter",
        )
        return [Table.of_columns("System", {name: [getattr(self, name)] for name in names})]


def detection_probability(
    scenario: Scenario,
    snr_db: float,
    snapshots: int,
    *,
    method: str = "beam-search",
    pfa: float = DEFAULT_PFA,
    trials: int = 1000,
    seed: Seed = 0,
) -> float:
    """The share of simulated runs that detect the transmitter; at an SNR of −∞, the false-alarm rate.

    Args:
        scenario: The receiver, surface and channels.
        snr_db: The paper's SNR, which counts a group's elements and every antenna.
        snapshots: For both phases together.
        method: A scheme of `size`; `beam-search` by default.
        pfa: The false-alarm probability; 1e-3 by default.
        trials: How many runs; 1,000 by default.
        seed: Seeds the random numbers; 0 by default.

    Returns:
        That share, from 0 to 1.

    >>> from rfsense import ris
    >>> ris.detection_probability(ris.Scenario(), -16, 1024, pfa=0.01, trials=200) > 0.95
    True
    """
    run = choose(method, SCHEMES, "method").trials
    rng, step = np.random.default_rng(seed), trials_at_once(scenario)
    if trials < 1 or not 2 <= snapshots <= MOST_SNAPSHOTS:
        raise InputError(f"give 2 to {MOST_SNAPSHOTS:,} `snapshots`, and at least one trial")
    counts = [min(step, trials - start) for start in range(0, trials, step)]
    return (
        sum(int(detects(run(scenario, snr_db, snapshots, rng, count), pfa).sum()) for count in counts)
        / trials
    )


def pd_curve(
    scenario: Scenario, snapshots: int, method: str, pfa: float, start_db: float
) -> tuple[list[float], list[float]]:
    """Pd at SNRs 2.5 dB apart, outwards from `start_db` until it levels off at each end; good for a plot."""
    trials = _trials(scenario, method, pd=0.5, effort=0.25)
    curve: dict[float, float] = {}
    for step in (-_CURVE_STEP, _CURVE_STEP):
        for level in np.arange(_MOST_CURVE_STEPS) * step + start_db + max(step, 0):
            pd = curve[level] = detection_probability(
                scenario, level, snapshots, method=method, pfa=pfa, trials=trials
            )
            if pd > 0.99 if step > 0 else pd < pfa + 0.02:
                break
    return sorted(curve), [curve[level] for level in sorted(curve)]


def size(
    scenario: Scenario | None = None,
    *,
    antennas: int | None = None,
    elements: int | None = None,
    snapshots: int | None = None,
    snr_db: float | None = None,
    element_snr_db: float | None = None,
    pd: float = 0.9,
    pfa: float = DEFAULT_PFA,
    method: str = "beam-search",
    seed: Seed = 0,
) -> Size:
    """Solve for whichever of `elements`, `snapshots` (of both phases) and the SNR is left out.

    Args:
        scenario: The receiver, surface and channels; `Scenario()` by default. Its own number of elements is
            not used.
        antennas: N; the scenario's by default.
        elements: L, the surface's elements; solved for by default.
        snapshots: For both phases together; solved for by default.
        snr_db: The paper's SNR, which counts a group's elements and every antenna. Solved for by default.
        element_snr_db: Or what one element delivers to one antenna; none by default.
        pd: The detection probability to reach; 0.9 by default.
        pfa: The false-alarm probability; 1e-3 by default.
        method: A scheme of `listen`, `beam-search` by default, or `known-channel`, which none can beat by
            much.
        seed: Seeds the random numbers; 0 by default.

    Returns:
        The whole system, with a 95% interval on the figure that was found.

    >>> from rfsense import ris
    >>> round(ris.size(antennas=8, elements=64, snapshots=1024, pfa=0.01, method="known-channel").snr_db)
    -36
    """
    base = scenario or Scenario()
    base = base if antennas is None else replace(base, antennas=antennas)
    choose(method, SCHEMES, "method")
    entropy = int(np.random.default_rng(seed).integers(1 << 62))
    question = _Question(
        base, elements, snapshots, snr_db, element_snr_db, pd, check_pfa(pfa), method, entropy
    )
    unknown, limits = question.unknown, question.limits
    value, error = _refine(question, _bracket(question))
    chosen, level, count = question.system(value)
    low, high = (question.answer(float(np.clip(value + side * Z_95 * error, *limits))) for side in (-1, 1))
    caution = "`snr_db` counts the elements of a group; `element_snr_db` or a link budget does not"
    return Size(
        method=method,
        solved_for=unknown,
        interval=(low, high),
        antennas=chosen.antennas,
        elements=chosen.elements,
        snapshots=count,
        snr_db=level,
        element_snr_db=chosen.element_snr_db(level),
        group_size=chosen.group_size,
        surface=chosen.surface.kind,
        bits=chosen.surface.bits,
        transmitter=chosen.transmitter,
        pd=pd,
        pfa=pfa,
        scenario=chosen,
        warnings=(caution,) if unknown == "elements" and snr_db is not None else (),
    )


@dataclass(frozen=True)
class _Question:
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
        return "elements" if self.elements is None else "snapshots" if self.snapshots is None else "snr_db"

    @property
    def _multiple(self) -> int:
        return math.lcm(self.base.surface.rows, self.base.surface.groups or 1, self.base.groups or 1)

    @property
    def _most_elements(self) -> int:
        most = MOST_ELEMENTS if self.base.surface.levels is None else MOST_QUANTISED_ELEMENTS
        return min(most, _MOST_PATHS // self.base.antennas)

    @property
    def limits(self) -> tuple[float, float]:
        if self.unknown == "elements":
            return to_db(self._multiple), to_db(self._most_elements // self._multiple * self._multiple)
        return (
            (to_db(2), to_db(MOST_SNAPSHOTS))
            if self.snapshots is None
            else (-MOST_DECIBELS, MOST_DECIBELS / 2)
        )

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
        level = self.snr_db if self.element_snr_db is None else self.element_snr_db - chosen.element_snr_db(0)
        return (
            chosen,
            answer if level is None else level,
            int(answer) if self.snapshots is None else self.snapshots,
        )

    def measure(self, value: float, effort: float) -> tuple[float, int]:
        """Pd, and the trials behind it."""
        chosen, level, count = self.system(value)
        trials = _trials(chosen, self.method, self.pd, effort)
        if SCHEMES[self.method].switching and self.unknown != "snr_db" and count < 2 * chosen.group_count:
            return 0.0, trials  # too few snapshots to switch every group on
        pd = detection_probability(
            chosen, level, count, method=self.method, pfa=self.pfa, trials=trials, seed=self.seed
        )
        return pd, trials

    def out_of_reach(self) -> InputError:
        most = f"{self.unknown} up to {self.answer(self.limits[1]):,.0f}"
        return InputError(f"no {most} reaches this Pd; give more of the other two, or a lower `pd`")


def _trials(scenario: Scenario, method: str, pd: float, effort: float) -> int:
    """Enough to see the misses; fewer where each trial is costly."""
    cost = scenario.elements * (1 if method == "beam-search" else max(1, scenario.antennas / 2))
    misses = float(np.clip(80_000 / cost, 60, 400))
    rare = min(pd, 1 - pd)
    return math.ceil(effort * max(misses / max(rare, 0.04), 40 / rare))


def _bracket(question: _Question) -> float:
    """A first guess: step outwards and then bisect, on few trials."""
    least, most = question.limits
    place = {"snr_db": -15.0, "snapshots": 30.0, "elements": least + 6}[question.unknown]
    low, high, step = -math.inf, math.inf, 6.0
    while high - low > 2 * _HALF_SPAN:
        place = min(max(place, least), most)
        if question.measure(place, 0.1)[0] >= question.pd:
            low, high = place if place == least else low, place
        elif place == most:
            raise question.out_of_reach()
        else:
            low = place
        place = high - step if math.isinf(low) else low + step if math.isinf(high) else (low + high) / 2
        step *= 1 if question.unknown == "elements" else 1.5  # a large surface is slow to try
    return place


def _refine(question: _Question, place: float) -> tuple[float, float]:
    """Where the line through the probits of two points either side reaches Pd, and its standard error."""
    pd, (least, most) = question.pd, question.limits
    points: list[tuple[float, float, int]] = []
    while len({rate >= pd for _, rate, _ in points}) < 2:
        if points:
            reached = points[-1][1] >= pd
            if place == (least if reached else most):
                if reached:
                    return place, 0.0
                raise question.out_of_reach()
            place = min(max(place + (-2 if reached else 2) * _HALF_SPAN * len(points), least), most)
        built = place if question.unknown == "snr_db" else to_db(question.answer(place))
        points.append((built, *question.measure(place, 1)))
    (left, below, trials), (right, above, _) = sorted(points[-2:])
    lower, upper, target = special.ndtri(np.clip([below, above, pd], 0.5 / trials, 1 - 0.5 / trials))
    slope = (upper - lower) / (right - left)
    noise = math.sqrt(pd * (1 - pd) / trials * 2 * math.pi) * math.exp(target**2 / 2)
    return float(left + (target - lower) / slope), float(noise / slope)
