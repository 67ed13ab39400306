"""Cells: the histories that the tests work on, with the still echo set apart."""

from dataclasses import dataclass, replace

import numpy as np

from rfsense.core.types import Array


@dataclass(frozen=True)
class Cells:
    """Range cells: `still + moving[frame]` is the echo, in multiples of `unit` of the recording's own units.

    `columns` holds each cell's place among the range bins, and `hum_hz` the frequency of any hum taken out.
    """

    moving: Array
    still: Array
    columns: Array
    unit: float
    hum_hz: float | None = None
    #: Whether that hum differed so much from bin to bin that it may have been a chest's multipath.
    hum_is_uneven: bool = False
    #: If the receiver's gain was divided out, the cells on which it was chiefly measured.
    gain_witness: slice | None = None
    #: Whether a rhythm that was divided out as the receiver's gain may have been a chest's and its multipath's.
    gain_may_be_chest: bool = False

    def during(self, frames: slice) -> "Cells":
        """The same cells over some of the frames."""
        if frames.stop - frames.start == len(self.moving):
            return self
        shift = self.moving[frames].mean(axis=0)
        return replace(self, moving=self.moving[frames] - shift, still=self.still + shift)


def centred_cells(frames: Array) -> Cells:
    """A cell for each column of (frames, columns)."""
    still = np.full(len(frames), 1 / len(frames), np.result_type(frames, np.float32)) @ frames
    if not 1e-20 < (size := float(np.abs(frames[-1]).max()) or 1.0) < 1e20:
        cells = centred_cells(frames / size)
        return replace(cells, unit=cells.unit * size)
    # Single precision is enough once the still echo, which may be a million times stronger, is set aside.
    moving = np.empty(frames.shape, np.complex64 if frames.dtype.kind == "c" else np.float32)
    np.subtract(frames, still, out=moving, casting="same_kind")
    parts = moving.view(np.float32)
    unit = max(float(np.abs(parts[:: max(len(parts) // 16, 1)]).max()), 1e-9 * size)
    parts *= 1 / unit
    return Cells(moving, still / unit, np.arange(frames.shape[1], dtype=float), unit)
