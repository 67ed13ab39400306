"""The paper's signal model (eq. 1): its parameters, draws of its channels, and a simulated receiver."""

import math
from dataclasses import dataclass, field

import numpy as np

from rfsense.core.checks import check_choice, check_positive
from rfsense.core.errors import InputError
from rfsense.core.types import Array, Seed
from rfsense.core.units import LIGHT_SPEED, from_db, to_db
from rfsense.ris.settings import Setting
from rfsense.ris.surfaces import Surface, equal_share
from rfsense.signals.noise import complex_noise
from rfsense.signals.steering_vectors import array_steering

TRANSMITTERS = ("line-of-sight", "rayleigh")
MOST_ANTENNAS = 256
MOST_DECIBELS = 200
#: An unplaced transmitter is anywhere within these angles of the surface's broadside.
_AZIMUTH_DEG, _ELEVATION_DEG = 60, 30


@dataclass(frozen=True)
class Channels:
    """G (..., antennas, elements), h (..., elements) and d (..., antennas), without the path loss."""

    channel: Array
    incident: Array
    direct: Array


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """A transmitter, a surface and a receiving line array, all spaced by half a wavelength.

    The SNR is the paper's, ν·σx²·N·(L/G)/σn²: what one group of elements delivers to all antennas before any
    focusing. The *element* SNR, ν·σx²/σn², is what one element delivers to one antenna.

    Attributes:
        groups: G, the groups that the paper's scheme switches on in turn. By default each group has as many
            elements as there are antennas, which is the most that its estimate can identify.
        correlation: ρ of the noise covariance σn²·ρ^|i−j|, whose σn² is `noise_power`.
        rician_factor: line-of-sight over scattered power between the surface and the receiver.
        arrival_deg: where the receiver sees the surface; `departure_deg` is the reverse.
        transmitter: its channel to the surface, `rayleigh`, which is the harder, or `line-of-sight`.
        transmitter_deg: the latter's azimuth from the surface; by default drawn anew, within ±60°.
        direct_db: the power of a direct path, from a random direction, over that of one element's path.

    >>> round(Scenario(antennas=8, elements=64).element_snr_db(snr_db=0), 2)
    -18.06
    """

    antennas: int = 8
    elements: int = 64
    groups: int | None = None
    surface: Surface = field(default_factory=lambda: Surface("full"))
    correlation: float = 0.3
    noise_power: float = 5.0
    rician_factor: float = 3.0
    arrival_deg: float = 30.0
    departure_deg: float = 20.0
    transmitter: str = "rayleigh"
    transmitter_deg: float | None = None
    direct_db: float | None = None

    def __post_init__(self) -> None:
        check_choice(self.transmitter, TRANSMITTERS, "transmitter")
        check_positive(self.noise_power, "the noise power")
        limits = {
            "antennas": (1, MOST_ANTENNAS),
            "correlation": (-0.9999, 0.9999),
            "rician_factor": (0, 1e12),
            "arrival_deg": (-90, 90),
            "departure_deg": (-90, 90),
            "transmitter_deg": (-90, 90),
            "direct_db": (-MOST_DECIBELS, MOST_DECIBELS),
        }
        for name, (low, high) in limits.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise InputError(f"`{name}` is {value:g}; give {low:g} to {high:g}")
        if self.transmitter == "rayleigh" and self.transmitter_deg is not None:
            raise InputError("a Rayleigh channel has no direction; give `transmitter` line-of-sight too")
        self.surface.shape(self.elements)
        self.surface.group_size(self.elements)
        switched_group_size(self.antennas, self.elements, self.groups)

    @property
    def group_size(self) -> int:
        """L/G."""
        return switched_group_size(self.antennas, self.elements, self.groups)

    @property
    def group_count(self) -> int:
        """G."""
        return -(-self.elements // self.group_size)

    @property
    def noise_covariance(self) -> Array:
        """The paper's Rn."""
        lags = np.arange(self.antennas)
        return np.asarray(self.noise_power * self.correlation ** abs(lags[:, None] - lags) + 0j)

    def element_snr_db(self, snr_db: float) -> float:
        """The element SNR that the paper's `snr_db` stands for."""
        return float(snr_db - to_db(self.antennas * self.group_size))

    def amplitude(self, snr_db: float) -> float:
        """√ν·σx. An SNR of minus infinity is a silent transmitter."""
        if not snr_db <= MOST_DECIBELS:
            raise InputError(f"the SNR is {snr_db:g} dB; give a number up to {MOST_DECIBELS}")
        return math.sqrt(self.noise_power * from_db(self.element_snr_db(snr_db)))

    def draw(self, rng: np.random.Generator, count: int, channels: int | None = None) -> Channels:
        """Draw `count` transmitters, and a G for each or only `channels` of them."""
        antennas, share = np.arange(self.antennas) / 2, 1 / (1 + self.rician_factor)
        rows, columns = np.indices(self.surface.shape(self.elements)).reshape(2, -1)
        places = np.column_stack([columns, rows]) / 2
        sight = np.outer(
            array_steering(antennas, self.arrival_deg), array_steering(places, self.departure_deg).conj()
        )
        channel = (1 - share) ** 0.5 * sight + complex_noise(rng, (channels or count, *sight.shape), share)
        azimuth, elevation, bearing, phase = rng.uniform(-1, 1, (4, count))
        if self.transmitter == "rayleigh":
            incident = complex_noise(rng, (count, self.elements))
        else:
            if self.transmitter_deg is None:
                azimuth *= _AZIMUTH_DEG
            else:
                azimuth[:] = self.transmitter_deg
            elevation *= _ELEVATION_DEG if self.surface.rows > 1 else 0
            incident = array_steering(places, azimuth, elevation).T
        strength = 0 if self.direct_db is None else from_db(self.direct_db) ** 0.5
        direct = strength * np.exp(1j * np.pi * phase) * array_steering(antennas, bearing * _AZIMUTH_DEG)
        return Channels(channel, incident, direct.T)


def switched_group_size(antennas: int, elements: int, groups: int | None) -> int:
    """The elements that the paper's scheme has on at a time. By default the last group may be shorter."""
    return min(antennas, elements) if groups is None else equal_share(elements, groups, "`groups`")


def link_budget(
    transmit_dbm: float,
    noise_dbm: float,
    distances_m: tuple[float, float],
    *,
    path_loss_exponent: float = 3.0,
    center_frequency: float | None = None,
) -> float:
    """The element SNR in dB, with the paper's path loss ν = (d₁·d₂)^−ξ over the two hops.

    That formula has no loss at one metre. With `center_frequency` it gains the loss of a half-wavelength square
    element between isotropic antennas, (λ²/16π)².

    Args:
        transmit_dbm: The transmitter's power.
        noise_dbm: The noise power at one antenna.
        distances_m: From the transmitter to the surface, and from there to the receiver.
        path_loss_exponent: ξ; 3 by default.
        center_frequency: In hertz; by default the element's loss is left out.

    Returns:
        What one element delivers to one antenna over the noise, in dB.

    >>> link_budget(20, -90, (100, 10)), round(link_budget(20, -90, (100, 10), center_frequency=3.5e9), 1)
    (20.0, -56.7)
    """
    for distance in distances_m:
        check_positive(distance, "each of `distances`")
    check_positive(path_loss_exponent, "`path_loss_exponent`")
    decibels = transmit_dbm - noise_dbm - path_loss_exponent * to_db(math.prod(distances_m))
    if center_frequency is not None:
        check_positive(center_frequency, "`center_frequency`")
        decibels += 2 * to_db((LIGHT_SPEED / center_frequency) ** 2 / (16 * math.pi))
    return float(decibels)


class SimulatedLink:
    """One draw of a scenario that behaves like hardware: call it with a setting, get snapshots.

    `channel`, `incident` and `direct` are its true G, h and d; the last two include the path loss and the
    transmitter's amplitude. `snr_db=None` leaves the transmitter silent.

    >>> link = SimulatedLink(Scenario(antennas=4, elements=16), snr_db=0, seed=1)
    >>> link(Setting(np.ones(16)), 100).shape
    (4, 100)
    """

    def __init__(self, scenario: Scenario, snr_db: float | None, seed: Seed = None) -> None:
        self._rng = np.random.default_rng(seed)
        drawn = scenario.draw(self._rng, 1)
        amplitude = scenario.amplitude(-math.inf if snr_db is None else snr_db)
        self.channel: Array = drawn.channel[0]
        self.incident: Array = amplitude * drawn.incident[0]
        self.direct: Array = amplitude * drawn.direct[0]
        self.noise_covariance = scenario.noise_covariance
        self._noise_root = np.linalg.cholesky(self.noise_covariance)

    def response(self, setting: Setting) -> Array:
        """d + G·Φ·h: what the antennas receive of a unit symbol."""
        return np.asarray(self.direct + self.channel @ setting.apply(self.incident))

    def noise(self, snapshots: int) -> Array:
        """Snapshots with the transmitter silent."""
        return np.asarray(self._noise_root @ complex_noise(self._rng, (len(self._noise_root), snapshots)))

    def __call__(self, setting: Setting, snapshots: int) -> Array:
        """Eq. 1, as (antennas, snapshots)."""
        signal = np.outer(self.response(setting), complex_noise(self._rng, snapshots))
        return np.asarray(signal + self.noise(snapshots))
