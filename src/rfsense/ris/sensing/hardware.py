"""Hardware, real or simulated: anything that applies a setting and returns snapshots."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.ris.sensing.observation import Observation
from rfsense.ris.settings import Setting
from rfsense.ris.surfaces import Surface
from rfsense.ris.whitening import Noise


class Hardware(Protocol):
    """Put the surface in `setting`, then return that many new snapshots as (antennas, snapshots).

    Neither the phase nor the timing has to be kept from one call to the next.
    """

    def __call__(self, setting: Setting, snapshots: int, /) -> ArrayLike: ...


@dataclass(frozen=True)
class Setup:
    """The hardware, and what a scheme is told about it. `channel` is G before whitening."""

    hardware: Hardware
    noise: Noise
    surface: Surface
    elements: int
    snapshots: int
    channel: Array | None
    groups: int | None
    codebook: Array | None

    def measure(self, setting: Setting, snapshots: int) -> Array:
        """The whitened scatter matrix of new snapshots."""
        samples = take_snapshots(self.hardware, setting, snapshots)
        if len(samples) != len(self.noise.whitener):
            raise InputError(
                f"the hardware returned {len(samples)} antennas but the noise describes "
                f"{len(self.noise.whitener)}; give its covariance, or a recording of it"
            )
        return self.noise.scatter(samples)


@dataclass(frozen=True)
class Outcome:
    """What a scheme heard, the test to apply to it (None for the default), and the best setting it found."""

    seen: Observation
    detector: str | None
    setting: Setting
    beam_snr: Array | None = None


def take_snapshots(hardware: Hardware, setting: Setting, count: int) -> Array:
    """New snapshots through `setting`, checked, as (antennas, count)."""
    samples = np.atleast_2d(np.asarray(hardware(setting, count), complex))
    if samples.shape[1:] != (count,):
        raise InputError(
            f"the hardware returned shape {samples.shape} for {count} snapshots; return (antennas, snapshots)"
        )
    if not np.isfinite(samples).all():
        raise InputError("the hardware returned NaN or infinity; measure again before returning")
    return samples
