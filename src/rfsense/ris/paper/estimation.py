"""The paper's phase 1: each group's channel, from whitened snapshots with that group alone switched on."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array
from rfsense.ris.settings import grouped, joined

#: Modes of a group's channel that are this much weaker than its strongest count as absent.
_RANK_TOLERANCE = 1e-10


@dataclass(frozen=True)
class GroupEstimate:
    """The paper's estimates, each with one entry per group.

    Attributes:
        directions: ĥ_g of eq. 9 under the constraint of eq. 11. Its phase is arbitrary.
        snr: eq. 12, which estimates the SNR that the group delivers, not the transmit power.
        modes: the antenna weights that hear the group best, u of the GLRT.
        rank: how many dimensions of h_g the antennas can see.
    """

    directions: Array
    snr: Array
    modes: Array
    rank: Array

    @property
    def mean_snr(self) -> Array:
        """Eq. 13."""
        return np.asarray(self.snr.mean(axis=-1))

    def stacked(self, elements: int) -> Array:
        """Eq. 14, with each group scaled by the root of its power so that the groups are comparable."""
        return joined(self.directions * np.sqrt(self.snr)[..., None], elements)


def group_channels(channel: Array, size: int) -> Array:
    """G cut into its groups' columns: (..., groups, antennas, size)."""
    return grouped(channel, size).swapaxes(-3, -2)


def estimate_groups(channels: Array, covariances: Array) -> GroupEstimate:
    """Eqs. 9 to 12 from A_g (..., groups, antennas, size) and the sample covariances (eq. 6).

    Eq. 9 is singular when a group has more elements than there are antennas; this is its minimum-norm
    solution.
    """
    strengths, modes = np.linalg.eigh(channels @ channels.conj().mT)
    seen = strengths > _RANK_TOLERANCE * strengths[..., -1:]
    basis = modes * seen[..., None, :]
    values, vectors = np.linalg.eigh(basis.conj().mT @ covariances @ basis)
    weights = vectors[..., -1] * seen / np.where(seen, strengths, 1)
    directions = (channels.conj().mT @ (modes @ weights[..., None]))[..., 0]
    return GroupEstimate(directions, np.maximum(values[..., -1] - 1, 0), modes[..., -1], seen.sum(axis=-1))
