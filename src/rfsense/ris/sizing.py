"""How many elements, how many snapshots or how much SNR a detection probability takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from rfsense.core.checks import check_pfa, choose
from rfsense.core.errors import InputError
from rfsense.core.result import Result, detail
from rfsense.core.types import Progress, Seed
from rfsense.core.units import from_db, to_db
from rfsense.ris.detectors import detects
from rfsense.ris.scenarios import MOST_DECIBELS, Scenario
from rfsense.ris.sensing import DEFAULT_PFA
from rfsense.ris.trials import TRIALS, trials_at_once

MOST_ELEMENTS, MOST_QUANTISED_ELEMENTS, MOST_SNAPSHOTS = 1 << 14, 1 << 11, 10**8
_HIGHEST_PD = 0.999
#: The Pd is interpolated between two points this many decibels either side of the first guess.
_HALF_SPAN = 0.5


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

    >>> from rfsense import ris
    >>> ris.detection_probability(ris.Scenario(), -20, 1024, pfa=0.01, trials=200) > 0.95
    True
    """
    run, rng, step = choose(method, TRIALS, "method"), np.random.default_rng(seed), trials_at_once(scenario)
    if trials < 1 or not 2 <= snapshots <= MOST_SNAPSHOTS:
        raise InputError(f"give 2 to {MOST_SNAPSHOTS:,} --snapshots, and at least one trial")
    counts = [min(step, trials - start) for start in range(0, trials, step)]
    return (
        sum(int(detects(run(scenario, snr_db, snapshots, rng, count), pfa).sum()) for count in counts)
        / trials
    )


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
    progress: Progress | None = None,
) -> Size:
    """Solve for whichever of `elements`, `snapshots` (of both phases) and the SNR is left out.

    `scenario` gives everything else; its own number of elements is not used. The methods are those of
    `listen`, and `known-channel`, which no scheme can beat by much.

    >>> from rfsense import ris
    >>> round(ris.size(antennas=8, elements=64, snapshots=1024, pfa=0.01, method="known-channel").snr_db)
    -36
    """
    base = scenario or Scenario()
    base = base if antennas is None else replace(base, antennas=antennas)
    unknown = _check_request(elements, snapshots, snr_db, element_snr_db, pd, check_pfa(pfa))
    choose(method, TRIALS, "method")
    multiple = math.lcm(base.surface.rows, base.surface.groups or 1, base.groups or 1)
    largest = MOST_ELEMENTS if base.surface.levels is None else MOST_QUANTISED_ELEMENTS
    if elements is not None and elements > largest:
        raise InputError(f"sizing simulates up to {largest:,} elements of this surface, not {elements:,}")

    def system(value: float) -> tuple[Scenario, float, int]:
        """The scenario, the SNR and the snapshots when the unknown is `value` decibels."""
        count = math.ceil(from_db(value) / (multiple if elements is None else 1) - 1e-9)
        chosen = replace(base, elements=count * multiple if elements is None else elements)
        level = snr_db if element_snr_db is None else element_snr_db - chosen.element_snr_db(0)
        return chosen, value if level is None else level, count if snapshots is None else snapshots

    entropy = int(np.random.default_rng(seed).integers(1 << 62))

    def measure(value: float, effort: float) -> tuple[float, int]:
        chosen, level, count = system(value)
        trials = _trials(chosen, method, pd, effort)
        if (
            method.startswith(("group", "stacked"))
            and unknown != "snr_db"
            and count < 2 * -(-chosen.elements // chosen.group_size)
        ):
            return 0.0, trials  # too few snapshots to switch every group on
        if progress:
            progress(0, None)
        return detection_probability(
            chosen, level, count, method=method, pfa=pfa, trials=trials, seed=entropy
        ), trials

    start, *limits = {
        "snr_db": (-15.0, -MOST_DECIBELS, MOST_DECIBELS / 2),
        "snapshots": (30.0, to_db(2), to_db(MOST_SNAPSHOTS)),
        "elements": (to_db(multiple) + 6, to_db(multiple), to_db(largest // multiple * multiple)),
    }[unknown]
    value, error = _solve(measure, pd, start, (limits[0], limits[1]), unknown)
    chosen, level, count = system(value)
    ends = [system(float(np.clip(value + side * 1.96 * error, *limits))) for side in (-1, 1)]
    low, high = (
        {"elements": end[0].elements, "snr_db": end[1], "snapshots": end[2]}[unknown] for end in ends
    )
    grows = unknown == "elements" and snr_db is not None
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
        warnings=("--snr-db counts the elements of a group; --element-snr-db or a link budget does not",)
        * grows,
    )


def _check_request(
    elements: int | None,
    snapshots: int | None,
    snr_db: float | None,
    element_snr_db: float | None,
    pd: float,
    pfa: float,
) -> str:
    """The name of the unknown."""
    levels = [level for level in (snr_db, element_snr_db) if level is not None]
    if len(levels) > 1 or not all(abs(level) <= MOST_DECIBELS for level in levels):
        raise InputError(
            f"give one of --snr-db, --element-snr-db and a link budget, within ±{MOST_DECIBELS} dB"
        )
    if not max(pfa, 0.01) < pd <= _HIGHEST_PD:
        raise InputError(f"--pd is {pd:g}; give a probability above {max(pfa, 0.01):g}, up to {_HIGHEST_PD}")
    given = {"elements": elements is not None, "snapshots": snapshots is not None, "snr_db": bool(levels)}
    missing = [name for name, present in given.items() if not present]
    if len(missing) != 1:
        raise InputError("give exactly two of --elements, --snapshots and the SNR; the third is solved for")
    return missing[0]


def _trials(scenario: Scenario, method: str, pd: float, effort: float) -> int:
    """Enough to see the misses; fewer where each trial is costly."""
    cost = scenario.elements * (1 if method == "beam-search" else max(1, scenario.antennas / 2))
    misses = float(np.clip(80_000 / cost, 60, 400))
    return math.ceil(effort * misses / min(pd, 1 - pd))


def _solve(
    measure: Callable[[float, float], tuple[float, int]],
    pd: float,
    start: float,
    limits: tuple[float, float],
    unknown: str,
) -> tuple[float, float]:
    """Where a noisy, rising probability reaches `pd`, and the standard error of that place."""
    low, high, step = -math.inf, math.inf, 6.0
    while high - low > 2 * _HALF_SPAN:  # bracket, then bisect, on few trials
        start = min(max(start, limits[0]), limits[1])
        if measure(start, 0.1)[0] >= pd:
            high, low = start, start if start == limits[0] else low
        elif start == limits[1]:
            raise _out_of_reach(unknown, limits[1])
        else:
            low = start
        start = high - step if math.isinf(low) else low + step if math.isinf(high) else (low + high) / 2
        step *= 1 if unknown == "elements" else 1.5
    points: list[tuple[float, float, int]] = []
    place = start
    while not any(rate < pd for _, rate, _ in points) or not any(rate >= pd for _, rate, _ in points):
        place = min(max(place, limits[0]), limits[1])
        points.append((place, *measure(place, 1)))
        reached = points[-1][1] >= pd
        if place == limits[not reached] and all((rate >= pd) == reached for _, rate, _ in points):
            if not reached:
                raise _out_of_reach(unknown, limits[1])
            return place, 0.0
        place += (-2 if reached else 2) * _HALF_SPAN * len(points)
    (left, below, trials), (right, above, _) = sorted(points[-2:])
    lower, upper, target = special.ndtri(np.clip([below, above, pd], 0.5 / trials, 1 - 0.5 / trials))
    slope = (upper - lower) / (right - left)
    noise = math.sqrt(pd * (1 - pd) / trials * 2 * math.pi) * math.exp(target**2 / 2)
    return float(left + (target - lower) / slope), float(noise / slope)


def _out_of_reach(unknown: str, limit: float) -> InputError:
    most = f"an SNR of {limit:g} dB" if unknown == "snr_db" else f"{from_db(limit):,.0f} {unknown}"
    return InputError(
        f"this Pd is out of reach even with {most}; give more of the other two, or a lower --pd"
    )
