"""What a phase-2 test takes and gives. H0: y = n. H1: y = s·x + n, with x a Gaussian symbol (eq. 2).

Noise does not depend on the surface's setting, so the laws hold for any settings that were chosen from
earlier snapshots.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.ris.whitening import Noise
from rfsense.stats.laws.base import Law
from rfsense.stats.registry import law


@dataclass(frozen=True)
class Observation:
    """Whitened `scatters` of `snapshots` snapshots a group, and the `combiners` u that phase 1 chose."""

    scatters: Array
    snapshots: int
    noise: Noise
    combiners: Array | None = None

    @property
    def groups(self) -> int:
        return int(self.scatters.shape[-3])

    @property
    def antennas(self) -> int:
        return int(self.scatters.shape[-1])

    @property
    def independent(self) -> float:
        """The independent snapshots in all groups together."""
        return self.groups * max(self.snapshots / self.noise.widening, 1)

    @property
    def total(self) -> Array:
        """Σ‖y‖²."""
        return np.asarray(np.einsum("...gii->...", self.scatters).real)

    @cached_property
    def eigenvalues(self) -> Array:
        """Those of all groups' scatter together, ascending."""
        return np.asarray(np.linalg.eigvalsh(self.scatters.sum(axis=-3)))

    @property
    def along(self) -> Array:
        """Σ|uᴴy|²."""
        if self.combiners is None:
            raise InputError("this method needs the direction from phase 1; give `channel` or `direction`")
        heard = (self.scatters @ self.combiners[..., None])[..., 0]
        return np.asarray(np.vecdot(self.combiners, heard).real.sum(axis=-1))


@dataclass(frozen=True)
class Evidence:
    """A statistic, its law under H0, and the share of the false-alarm rate that it may spend."""

    statistic: Array
    law: Law
    share: float = 1.0


def power_ratio(ratio: Array, above: float, below: float, share: float = 1.0) -> Evidence:
    """Evidence from a `ratio` that under H0 is one of two mean powers, of `above` and `below` snapshots."""
    above = max(above, 1)
    return Evidence(above * ratio, law("estimated-energy", n=above, k=max(below, 1)), share)


def detects(evidence: list[Evidence], pfa: float) -> Array:
    """Whether any part passes the threshold for its share of `pfa`."""
    return np.asarray(
        np.any([part.law.detects(part.statistic, pfa * part.share) for part in evidence], axis=0)
    )


def log_p_values(evidence: list[Evidence]) -> Array:
    """For each part, ln of the least `pfa` at which it would detect: (parts, ...)."""
    return np.minimum([part.law.log_p_value(part.statistic) - math.log(part.share) for part in evidence], 0)
