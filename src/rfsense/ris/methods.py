"""The registry of the tests, and of the schemes that set a surface before testing.

It names its functions instead of importing them, so that the command's help loads no NumPy.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

    from rfsense.ris.sensing.hardware import Outcome, Setup
    from rfsense.ris.sensing.observation import Evidence, Observation
    from rfsense.ris.simulation.scenarios import Scenario


@dataclass(frozen=True)
class Test:
    """A phase-2 test. It is `directed` if it uses the direction from phase 1."""

    function: str
    summary: str
    directed: bool = False

    def __call__(self, seen: "Observation") -> "list[Evidence]":
        return list(resolve_name(f"rfsense.ris.{self.function}")(seen))


@dataclass(frozen=True)
class Scheme:
    """Both phases: as a `model` of many trials and, unless it is only a bound, `live` against hardware.

    A `switching` scheme turns each group of elements on in turn.
    """

    model: str
    live: str | None
    summary: str
    switching: bool = False

    def run(self, setup: "Setup") -> "Outcome":
        """One run against hardware."""
        outcome: Outcome = resolve_name(f"rfsense.ris.{self.live}")(setup)
        return outcome

    def trials(
        self, scenario: "Scenario", snr_db: float, snapshots: int, rng: "np.random.Generator", count: int
    ) -> "list[Evidence]":
        """The evidence of `count` trials, each with `snapshots` for both phases together."""
        return list(resolve_name(f"rfsense.ris.{self.model}")(scenario, snr_db, snapshots, rng, count))


DETECTORS = {
    "scaled-glrt": Test("sensing.detectors:scaled_glrt", "the default, blind to gain", directed=True),
    "glrt": Test("paper.detectors:glrt", "the paper's test", directed=True),
    "blind-glrt": Test("paper.detectors:blind_glrt", "the same without phase 1"),
    "energy": Test("paper.detectors:energy_detector", "the default for one antenna"),
}
SCHEMES = {
    "beam-search": Scheme("simulation.trials:beam_search", "sensing.listening:beam_search", "the default"),
    "group-wise": Scheme("paper.trials:group_wise", "paper.schemes:group_wise", "the paper's", True),
    "group-wise-energy": Scheme(
        "paper.trials:group_wise_energy", "paper.schemes:group_wise_energy", "its energy detector", True
    ),
    "stacked": Scheme("paper.trials:stacked", "paper.schemes:stacked", "its estimate, all elements on", True),
    "known-channel": Scheme("simulation.trials:known_channel", None, "the bound"),
}
LIVE_SCHEMES = {name: scheme for name, scheme in SCHEMES.items() if scheme.live}


def listed(registry: Mapping[str, Test | Scheme]) -> str:
    """The names and their summaries, for the command's help."""
    return ", ".join(f"{name} ({entry.summary})" for name, entry in registry.items()) + "."
