"""What a design returns."""

from dataclasses import dataclass

import numpy as np

from rfsense.core.records import detail
from rfsense.core.result import Result
from rfsense.core.types import Array, PathLike
from rfsense.core.units import to_db
from rfsense.ris.designing.export import save_setting
from rfsense.ris.settings import Setting, energy, unit
from rfsense.ris.surfaces import Surface


@dataclass(frozen=True, kw_only=True)
class Design(Result):
    """A setting and what it is expected to deliver.

    Attributes:
        method: `known-channel`, `group-wise`, `joint`, `power-only` or `codebook`.
        gain_db: 10·log₁₀‖d + G·Φ·h‖². With `noise`, G and d are whitened first, so that this is an SNR.
        improvement_db: over the mean of random settings, or of the codebook's entries.
        direction: d + G·Φ·h at unit length, as [real, imaginary] pairs in JSON; `sense` takes it.
        entry: which entry of a codebook is best, counted from 0; `beam_deg` is the angle it is labelled with.
        weights: the antennas' combined response to each element; `entry_gains_db` is each entry's gain.
    """

    method: str
    surface: str | None
    bits: int | None
    elements: int | None
    rows: int
    gain_db: float
    improvement_db: float
    direction: tuple[complex, ...] | None = None
    entry: int | None = None
    beam_deg: float | None = None
    setting: Setting | None = detail(default=None)
    weights: Array | None = detail(default=None)
    entry_gains_db: Array | None = detail(default=None)
    measured_pattern: tuple[Array, Array] | None = detail(default=None)

    def headline(self) -> str:
        """The setting and its gain."""
        if self.entry is None:
            what, baseline = f"{self.surface} surface of {self.elements:,} elements", "a random setting"
        else:
            label = "" if self.beam_deg is None else f" (beam {self.beam_deg:g}°)"
            what, baseline = f"entry {self.entry}{label}", "the codebook's mean"
        return f"{what}: gain {self.gain_db:.2f} dB, {self.improvement_db:.1f} dB over {baseline} ({self.method})"

    def facts(self) -> dict[str, object]:
        """The surface and the gains, as far as they are known."""
        facts = {
            "Method": self.method,
            "Surface": self.surface,
            "Elements": self.elements,
            "Bits": self.bits,
            "Best entry": self.entry,
            "Its beam (°)": self.beam_deg,
            "Gain (dB)": self.gain_db,
            "Over a random choice (dB)": self.improvement_db,
        }
        return {label: value for label, value in facts.items() if value is not None}

    def save(self, path: PathLike, inputs: tuple[PathLike | None, ...] = (), overwrite: bool = False) -> None:
        """Write the setting.

        Args:
            path: Ends in `.npy`, `.npz` or `.mat`, or for a grid of state numbers `.csv` or `.txt`.
            inputs: Files that must never be replaced; none by default.
            overwrite: Replace any other file. By default only an earlier setting is replaced.
        """
        save_setting(path, self.setting, self.rows, self.entry, inputs, overwrite)


def describe_setting(
    method: str, surface: Surface, setting: Setting, channel: Array, incident: Array, direct: Array | None
) -> Design:
    """The gain of `setting` in these channels, and its lead over the mean of random settings."""
    direct = np.zeros(len(channel)) if direct is None else direct
    response = direct + channel @ setting.apply(incident)
    levels = np.array([1, -1]) if surface.levels is None else surface.levels
    cascade = channel * incident
    random = energy(direct + levels.mean() * cascade.sum(axis=1)) + levels.var() * energy(cascade).sum()
    return Design(
        method=method,
        surface=surface.kind,
        bits=surface.bits,
        elements=len(incident),
        rows=surface.rows,
        gain_db=float(to_db(energy(response))),
        improvement_db=float(to_db(energy(response) / random)),
        direction=tuple(response.tolist()),
        setting=setting,
        weights=unit(response).conj() @ channel,
    )
