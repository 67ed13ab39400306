"""The antennas: where they stand, and the beams that they form."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.signals.steering_vectors import frequency_grid

#: Where positions are given, spatial frequencies count cycles in this many wavelengths.
ELEMENT_SPACING = 0.5
OVERSAMPLING = 2
_FINE_OVERSAMPLING = 6
_MOST_BEAMS = 4096


@dataclass(frozen=True)
class Aperture:
    """Antennas at `positions` (across, up), in elements. The `transmitters` take turns along them."""

    positions: tuple[tuple[float, float], ...]
    transmitters: int = 1

    @classmethod
    def of(cls, antennas: int, wavelengths: Array | None, transmitters: int) -> "Aperture":
        """A uniform line, unless the ``(antennas, 1 or 2)`` positions are given."""
        if wavelengths is None:
            return cls(tuple((float(place), 0.0) for place in range(antennas)), transmitters)
        if len(wavelengths) != antennas:
            raise InputError(
                f"there are {len(wavelengths)} `positions` for {antennas} antennas; give one for each, and "
                "check `axes`"
            )
        elements = (wavelengths - wavelengths.min(axis=0)) / ELEMENT_SPACING
        aperture = cls(
            tuple((row[0], row[1] if len(row) > 1 else 0.0) for row in elements.tolist()), transmitters
        )
        if math.prod(aperture.shape) > _MOST_BEAMS:
            raise InputError(f"these `positions` make over {_MOST_BEAMS:,} beams; give them in wavelengths")
        return aperture

    @cached_property
    def extent(self) -> tuple[int, int]:
        """How many elements a filled array of this size would have, across and up."""
        across, up = (math.ceil(max(places) - 0.05) + 1 for places in zip(*self.positions, strict=True))
        return across, up

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The beams across and up."""
        across, up = self.extent
        return OVERSAMPLING * across if across > 1 else 1, OVERSAMPLING * up - 1

    @cached_property
    def places(self) -> Array:
        """The `positions` as an array."""
        return np.array(self.positions)

    @cached_property
    def turns(self) -> Array:
        """Each antenna's transmitter."""
        return np.arange(len(self.positions)) // (len(self.positions) // self.transmitters)

    def response(self, across: Array, up: Array | float = 0.0) -> Array:
        """``(directions, antennas)``, for spatial frequencies in cycles per element."""
        cycles = np.multiply.outer(across, self.places[:, 0]) + np.multiply.outer(up, self.places[:, 1])
        return np.asarray(np.exp(2j * np.pi * cycles))

    def transmit_phase(self, doppler: Array) -> Array:
        """``(dopplers, antennas)``: the phase that a mover gains while an antenna waits for its transmitter."""
        return np.asarray(np.exp(np.multiply.outer(doppler, self.turns * (2j * np.pi / self.transmitters))))


@lru_cache(maxsize=8)
def beam_grid(aperture: Aperture, is_fine: bool = False) -> tuple[Array, Array, Array]:
    """The spatial frequencies across and up, and the ``(across × up, antennas)`` responses."""
    counts = [_FINE_OVERSAMPLING * size if size > 1 else 1 for size in aperture.extent]
    across, up = map(frequency_grid, counts if is_fine else aperture.shape)
    responses = aperture.response(np.repeat(across, len(up)), np.tile(up, len(across)))
    return across, up, responses.astype(np.complex64)
