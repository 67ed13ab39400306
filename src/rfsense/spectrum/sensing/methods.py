"""The registry of the methods of `sense`. A new one is a function from a `Setting` to a detector, and a line here.

It names its functions instead of importing them, so that the command's help loads no NumPy.
"""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError

if TYPE_CHECKING:
    from rfsense.spectrum.sensing.setting import Setting
    from rfsense.stats.detector import Detector


@dataclass(frozen=True)
class Method:
    """Where a method is defined, the optional parameters of `sense` that it `takes`, and a note for the help."""

    function: str
    takes: tuple[str, ...] = ()
    note: str = ""

    def __call__(self, setting: "Setting") -> "Detector":
        detector: Detector = resolve_name(f"rfsense.spectrum.sensing.{self.function}")(setting)
        return detector


METHODS = {
    "whitened-eigenvalue": Method("several_antennas:whitened_eigenvalue", note="the default"),
    "whitened-energy": Method("one_antenna:whitened_energy", note="the default for one antenna"),
    "energy": Method("classical:energy", ("noise_power",)),
    "max-eigenvalue": Method("classical:largest_root", ("noise_power",)),
    "roy": Method("classical:largest_root", ("noise_power",)),
    "scaled-max-eigenvalue": Method("classical:blind"),
    "eigenvalue-ratio": Method("classical:blind"),
    "sphericity": Method("classical:blind"),
    "hadamard": Method("classical:blind"),
    "matched-filter": Method("classical:matched_filter", ("noise_power", "template")),
    "cyclic-prefix": Method("classical:cyclic_prefix", ("ofdm",)),
}
HELP = ", ".join(f"{name} ({each.note})" if each.note else name for name, each in METHODS.items()) + "."


def choose_method(method: str | None, antennas: int, given: list[str]) -> str:
    """The method asked for, if it takes every parameter `given`; or else the best one for those."""
    if method is not None:
        check_choice(method, METHODS, "method")
    elif "template" in given or "ofdm" in given:
        method = "matched-filter" if "template" in given else "cyclic-prefix"
    elif "noise_power" in given:
        method = "max-eigenvalue" if antennas > 1 else "energy"
    else:
        method = "whitened-eigenvalue" if antennas > 1 else "whitened-energy"
    for name in given:
        if name not in METHODS[method].takes:
            users = " or ".join(key for key, each in METHODS.items() if name in each.takes)
            raise InputError(f"{method} has no use for `{name}`; leave it out, or use {users}")
    return method
