"""The options that the surface's commands share."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rfsense.cli.options import quantity
from rfsense.core.checks import parse_quantity
from rfsense.core.errors import InputError

if TYPE_CHECKING:
    from rfsense.ris.simulation.scenarios import Scenario
    from rfsense.ris.surfaces import Surface


def array_option(name: str, summary: str) -> Any:
    """An option that names an array: a file, or FILE:NAME for one of several in a file."""
    return typer.Option(name, metavar="FILE", help=summary)


def file_of(text: str | None) -> str | None:
    """The file in FILE or FILE:NAME."""
    return text if text is None or Path(text).exists() else text.rpartition(":")[0] or text


def opened(text: str | None, var: str | None = None) -> Any:
    """The array that an `array_option` names, if it was given."""
    from rfsense.recordings.opening import open as open_recording

    if text is None:
        return None
    file = file_of(text) or text
    return open_recording(file, var=text[len(file) + 1 :] or var)


Channel = Annotated[
    str | None, array_option("--channel", "G, from surface to receiver: (antennas, elements).")
]


@dataclass(frozen=True)
class NoiseOptions:
    """What is known of the receiver's noise."""

    noise: Annotated[
        str | None,
        array_option("--noise", "A recording with the transmitter silent, or the noise covariance."),
    ] = None
    noise_power: Annotated[float | None, typer.Option(help="Each antenna's noise power, if it is white.")] = (
        None
    )

    def load(self) -> Any:
        """What the library takes as `noise`."""
        if self.noise is not None and self.noise_power is not None:
            raise InputError("--noise and --noise-power both describe the noise; give only one")
        return opened(self.noise) if self.noise_power is None else self.noise_power


@dataclass(frozen=True)
class SurfaceOptions:
    """The kind of surface."""

    surface: Annotated[
        str | None, typer.Option(help="full, group or diagonal; --bits and --states imply diagonal.")
    ] = None
    bits: Annotated[int | None, typer.Option(help="Phase bits of each element of a diagonal surface.")] = None
    states: Annotated[
        str | None, array_option("--states", "Or each state's measured complex coefficient.")
    ] = None
    groups: Annotated[
        int | None, typer.Option(help="Groups of elements, connected or switched together.")
    ] = None
    rows: Annotated[int, typer.Option(help="Rows of a planar surface, whose elements count row by row.")] = 1

    def load(self, default: str) -> "Surface":
        """The surface, of the kind `default` if nothing says otherwise."""
        from rfsense.ris.inputs import read_values
        from rfsense.ris.surfaces import Surface

        states = None if self.states is None else read_values(opened(self.states), "--states")
        kind = self.surface or (default if self.bits is None and states is None else "diagonal")
        return Surface(kind, self.bits, states, self.groups if kind == "group" else None, self.rows)


@dataclass(frozen=True)
class SceneOptions:
    """The receiver and the channels."""

    antennas: Annotated[int, typer.Option(help="Receiving antennas, N.")] = 8
    correlation: Annotated[float, typer.Option(help="Noise correlation of neighbouring antennas.")] = 0.3
    rician_factor: Annotated[float, typer.Option(help="Line-of-sight over scattered power in G.")] = 3.0
    arrival_deg: Annotated[float, typer.Option(help="Direction of the surface from the receiver.")] = 30.0
    departure_deg: Annotated[float, typer.Option(help="Direction of the receiver from the surface.")] = 20.0
    transmitter: Annotated[str, typer.Option(help="Its channel: rayleigh or line-of-sight.")] = "rayleigh"
    transmitter_deg: Annotated[
        float | None, typer.Option(help="In line of sight: its direction; random within 60°.")
    ] = None
    direct_db: Annotated[float | None, typer.Option(help="A direct path, in dB over one element's path.")] = (
        None
    )

    def load(self, surface: SurfaceOptions, elements: int | None) -> "Scenario":
        """The scenario. Without `elements` it has some number that the surface allows."""
        from rfsense.ris.simulation.scenarios import Scenario

        elements = max(surface.rows * (surface.groups or 1), 1) if elements is None else elements
        return Scenario(
            elements=elements, groups=surface.groups, surface=surface.load("full"), **asdict(self)
        )


@dataclass(frozen=True)
class LevelOptions:
    """How strong the transmitter is, stated in one of three ways."""

    snr_db: Annotated[float | None, typer.Option(help="The paper's SNR: one group, all antennas.")] = None
    element_snr_db: Annotated[float | None, typer.Option(help="The SNR from one element at one antenna.")] = (
        None
    )
    transmit_dbm: Annotated[
        float | None, typer.Option(help="Link budget: transmit power plus antenna gains.")
    ] = None
    noise_dbm: Annotated[float | None, typer.Option(help="Link budget: noise power at one antenna.")] = None
    distances: Annotated[
        str | None, typer.Option(metavar="D1,D2", help="Link budget: metres before and after the surface.")
    ] = None
    path_loss_exponent: Annotated[float, typer.Option(help="Link budget: 2 is free space.")] = 3.0
    frequency: Annotated[float | None, quantity("--frequency", "Link budget: the carrier, in Hz.")] = None

    def element_level(self) -> float | None:
        """The element SNR in dB, unless it is the paper's SNR that was given, or nothing."""
        from rfsense.ris.simulation.scenarios import link_budget

        budget = (self.transmit_dbm, self.noise_dbm, self.distances, self.frequency)
        budgeted = any(part is not None for part in budget)
        if budgeted + (self.snr_db is not None) + (self.element_snr_db is not None) > 1:
            raise InputError("give only one of --snr-db, --element-snr-db and a link budget")
        if not budgeted:
            return self.element_snr_db
        hops = [parse_quantity(part) for part in self.distances.split(",")] if self.distances else []
        if self.transmit_dbm is None or self.noise_dbm is None or len(hops) != 2:
            raise InputError(
                "a link budget needs --transmit-dbm, --noise-dbm and --distances, such as 200,10"
            )
        return link_budget(
            self.transmit_dbm,
            self.noise_dbm,
            (hops[0], hops[1]),
            path_loss_exponent=self.path_loss_exponent,
            center_frequency=self.frequency,
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the user should know about the link budget."""
        text = (
            "without --frequency the path loss is the paper's, with no loss at one metre: "
            "real links lose far more"
        )
        return (text,) if self.distances and self.frequency is None else ()
