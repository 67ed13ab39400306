"""The scenes of the study, and looking values up in its tables."""

from collections.abc import Sequence
from typing import Any

from rfsense.ris.simulation.scenarios import Scenario
from rfsense.studies.findings import Row

SMALL, PAPER, SQUARE = "N = 8, L = 64, G = 8", "N = 8, L = 512, G = 16", "N = 64, L = 512, G = 8"
#: Antennas, elements and groups. `PAPER` is the paper's default and `SQUARE` that of its Fig. 2.
_SIZES = {SMALL: (8, 64, 8), PAPER: (8, 512, 16), SQUARE: (64, 512, 8)}


def scenario_of(size: str, **changes: Any) -> Scenario:
    """The default scenario at one of the sizes."""
    antennas, elements, groups = _SIZES[size]
    return Scenario(antennas=antennas, elements=elements, groups=groups, **changes)


def column(rows: Sequence[Row], name: str, **match: Any) -> list[Any]:
    """The values of `name` in the rows that have all the values in `match`."""
    return [row[name] for row in rows if all(row[key] == value for key, value in match.items())]


def listed(values: Sequence[float], digits: str = ".2g") -> str:
    """Numbers for a claim."""
    return ", ".join(format(value, digits if value < 10 else ".0f") for value in values)


def verdict(holds: bool) -> str:
    """A claim's outcome."""
    return "holds" if holds else "does not hold"
