"""What a caller can say about the radar, a known interferer and the processing."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace

import numpy as np

from rfsense.core.checks import check_choice, check_positive
from rfsense.core.errors import InputError
from rfsense.core.types import AnyArray
from rfsense.radar.antenna_files import checked_calibration, checked_positions

MOST_TRAINING_CELLS = 4096


@dataclass(frozen=True, kw_only=True)
class Radar:
    """The radar's own parameters. All are optional: each adds a step or a physical unit.

    What is not given here is taken from the recording's configuration, if it has one.

    Attributes:
        waveform: The transmitted pulse at the sample rate (an array or a recording). The range axis is
            then fast time, and is compressed with it.
        fmcw: The range axis holds the beat samples of FMCW chirps, which an FFT turns into range.
        chirp_slope: FMCW slope in hertz per second. Implies ``fmcw``; with the sample rate it gives metres.
        transmitters: How many transmitters take turns within a pulse interval. The antenna axis then holds
            all receivers of the first, then all of the second, and so on.
        prf: Pulses a second, per transmitter.
        center_frequency: The carrier in hertz, if not the recording's; with ``prf`` it gives velocities.
        element_spacing: Antenna spacing in wavelengths; gives angles.
        bin_length: Metres per range cell, if not what the sample rate implies.
        range_start: Metres to range cell 0.
        frame_rate: Frames a second; gives each frame's time.
        positions: ``(antennas,)`` or ``(antennas, 2)``: wavelengths across and up, in place of a uniform line.
            Like `calibration`, it may be the path of a file with a row for each antenna.
            An echo's phase rises with the position on the side that it comes from.
        calibration: ``(antennas,)`` complex factors that the antennas' samples are multiplied by.
        swap_iq: Whether I and Q are swapped. By default FMCW data are examined, and other data taken as they are.

    >>> Radar(chirp_slope=60e12).fmcw
    True
    """

    waveform: AnyArray = field(default=None, repr=False, compare=False)
    fmcw: bool = False
    chirp_slope: float | None = None
    transmitters: int = 1
    prf: float | None = None
    center_frequency: float | None = None
    element_spacing: float | None = None
    bin_length: float | None = None
    range_start: float = 0.0
    frame_rate: float | None = None
    positions: AnyArray = field(default=None, repr=False, compare=False)
    calibration: AnyArray = field(default=None, repr=False, compare=False)
    swap_iq: bool | None = None

    def __post_init__(self) -> None:
        for name in (
            "chirp_slope",
            "transmitters",
            "prf",
            "center_frequency",
            "element_spacing",
            "bin_length",
            "frame_rate",
        ):
            if getattr(self, name) is not None:
                check_positive(getattr(self, name), f"`{name}`")
        if self.chirp_slope is not None:
            object.__setattr__(self, "fmcw", True)
        if self.fmcw and self.waveform is not None:
            raise InputError("`waveform` and `fmcw` are two ways to get range; give only one")
        if self.positions is not None:
            object.__setattr__(self, "positions", checked_positions(self.positions))
        if self.calibration is not None:
            object.__setattr__(self, "calibration", checked_calibration(self.calibration))

    def completed_by(self, metadata: Mapping[str, object]) -> "Radar":
        """With what a recording's configuration says, wherever nothing is said here."""
        if "radar_configuration" not in metadata:
            return self
        open_fields = [
            each.name
            for each in fields(self)
            if each.name in metadata and np.array_equal(getattr(self, each.name), each.default)  # type: ignore[arg-type]
        ]
        is_overruled = {
            "positions": self.element_spacing is not None,
            "chirp_slope": self.waveform is not None,
        }
        return replace(self, **{name: metadata[name] for name in open_fields if not is_overruled.get(name)})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Interferer:
    """A known source to ignore. Leave a coordinate out if the source fills it, as a noise jammer does Doppler.

    >>> Interferer(spatial_frequency=0.2)
    Interferer(doppler=None, spatial_frequency=0.2)
    """

    doppler: float | None = None
    spatial_frequency: float | None = None

    def __post_init__(self) -> None:
        given = [value for value in (self.doppler, self.spatial_frequency) if value is not None]
        if not given or not all(abs(value) <= 0.5 for value in given):
            raise InputError(
                "an interferer needs a Doppler, a spatial frequency or both, in cycles per pulse or element "
                "from -0.5 to 0.5; check `interferers`"
            )


@dataclass(frozen=True, kw_only=True)
class Processing:
    """Overrides of what `detect` would choose itself.

    Attributes:
        training_cells: Training vectors for each covariance, both sides together.
        guard_cells: Cells left out on each side of the cell under test.
        spacing: The step from one training cell to the next.
        shared_cells: Adjacent cells that are tested against one training window.
        train_along: Take training cells from other ranges, or from the same range at other times.
        doppler_bins: Reduce each test to this many Doppler bins around its steering vector.
        beams: Reduce each test to this many beams around its steering vector.
        estimator: A covariance estimator of `rfsense.stats.estimate_covariance`.
        recalibrate: Fit each steering vector's tail to the scene. On for the default method only.
        window: ``hann``, the default, or ``none``: the Doppler window of the CFAR methods.

    >>> Processing(training_cells=32, guard_cells=2).spacing is None
    True
    """

    training_cells: int | None = None
    guard_cells: int | None = None
    spacing: int | None = None
    shared_cells: int | None = None
    train_along: str | None = None
    doppler_bins: int | None = None
    beams: int | None = None
    estimator: str | None = None
    recalibrate: bool | None = None
    window: str | None = None

    def __post_init__(self) -> None:
        for name, value in ((each.name, getattr(self, each.name)) for each in fields(self)):
            least = 0 if name == "guard_cells" else 1
            is_count = value is not None and not isinstance(value, (str, bool))
            if is_count and (value % 1 or not least <= value <= MOST_TRAINING_CELLS):
                raise InputError(
                    f"`{name}` must be a whole number from {least} to {MOST_TRAINING_CELLS}, not {value}"
                )
        if self.window is not None:
            check_choice(self.window, ("hann", "none"), "`window`")
        if self.train_along is not None:
            check_choice(self.train_along, ("range", "time"), "`train_along`")
