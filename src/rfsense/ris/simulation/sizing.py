"""How many elements, how many snapshots or how much SNR a detection probability takes."""

from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.checks import check_pfa, choose
from rfsense.core.records import detail
from rfsense.core.result import Result
from rfsense.core.tables import Table, readable
from rfsense.core.types import Seed
from rfsense.ris.methods import SCHEMES
from rfsense.ris.sensing.pipeline import DEFAULT_PFA
from rfsense.ris.simulation.scenarios import Scenario
from rfsense.ris.simulation.solving import Problem, solve
from rfsense.stats.rates import Z_95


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
    problem = Problem(base, elements, snapshots, snr_db, element_snr_db, pd, check_pfa(pfa), method, entropy)
    value, error = solve(problem)
    chosen, level, count = problem.system(value)
    ends = np.clip([value - Z_95 * error, value + Z_95 * error], *problem.limits)
    low, high = map(problem.answer, ends.tolist())
    caution = "`snr_db` counts the elements of a group; `element_snr_db` or a link budget does not"
    return Size(
        method=method,
        solved_for=problem.unknown,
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
        warnings=(caution,) if problem.unknown == "elements" and snr_db is not None else (),
    )
