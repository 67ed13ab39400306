"""Choosing among settings whose gains were measured, where no channel is known."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.core.units import from_db, to_db
from rfsense.recordings.opening import RecordingLike, as_recording
from rfsense.ris.designing.result import Design
from rfsense.ris.inputs import read_patterns, read_values
from rfsense.ris.surfaces import Surface, as_surface

#: An angle that is further than this from any that was measured gets a warning.
_NEAR_DEG = 2


def design_from_codebook(
    codebook: Mapping[str, ArrayLike] | RecordingLike,
    *,
    tx_deg: float | None = None,
    rx_deg: float | None = None,
    surface: str | Surface = "diagonal",
    bits: int | None = None,
) -> Design:
    """The entry with the highest measured gain between a transmitter and a receiver.

    `codebook` is a mapping, or a recording opened at its gains with the other arrays as metadata:

    - `gain_db`: ([transmitter angles,] entries[, receiver angles]); NaN where nothing was measured;
    - `tx_deg` and `rx_deg`: the angles of those axes, where it has them; the nearest is used;
    - optionally `beam_deg`, each entry's label, and `settings`, (entries, elements).

    Args:
        codebook: The measurements, as above.
        tx_deg: The transmitter's angle, if the codebook has that axis; none by default.
        rx_deg: The receiver's angle, if the codebook has that axis; none by default.
        surface: `diagonal`, the default, or the `Surface` whose states the `settings` number.
        bits: Quantises a diagonal surface to 2^bits phases; by default its phases are continuous.

    Returns:
        The entry's number and gain, and its setting if the codebook lists them.

    >>> from rfsense import ris
    >>> measured = {"gain_db": [[-50, -60], [-65, -45]], "rx_deg": [60, 120], "beam_deg": [60, 120]}
    >>> best = ris.design_from_codebook(measured, rx_deg=118)
    >>> best.entry, best.beam_deg, best.gain_db
    (1, 120.0, -45.0)
    """
    chosen = as_surface(surface, bits)
    gains, arrays = _contents(codebook)
    warnings: list[str] = []
    if tx_deg is not None or gains.ndim == 3 or (gains.ndim == 2 and "rx_deg" not in arrays):
        gains = gains[_nearest(arrays, "tx_deg", tx_deg, len(gains), warnings)]
    patterns = gains if rx_deg is not None or gains.ndim > 1 else None
    if patterns is not None:
        gains = gains[..., _nearest(arrays, "rx_deg", rx_deg, gains.shape[-1], warnings)]
    if gains.ndim != 1:
        raise InputError(
            "the codebook has no axis of entries left; give only the angles that it has axes for"
        )
    if np.isnan(gains).all():
        raise InputError("the codebook has no measurement at these angles; choose a neighbouring one")
    entry = int(np.nanargmax(gains))
    setting = None
    if "settings" in arrays:
        entries = read_patterns(arrays["settings"], "the codebook's settings", chosen)
        if len(entries) != len(gains):
            raise InputError(
                f"the codebook has {len(entries)} settings for {len(gains)} gains; give one each"
            )
        setting = chosen.nearest(entries[entry])
        chosen.shape(entries.shape[1])
    labels = np.ravel(arrays.get("beam_deg", ()))
    return Design(
        method="codebook",
        surface=None if setting is None else chosen.kind,
        bits=chosen.bits,
        elements=None if setting is None else len(setting.coefficients),
        rows=chosen.rows,
        gain_db=float(gains[entry]),
        improvement_db=-float(to_db(np.nanmean(from_db(gains - gains[entry])))),
        entry=entry,
        beam_deg=float(labels[entry]) if len(labels) == len(gains) else None,
        setting=setting,
        entry_gains_db=gains,
        measured_pattern=None if patterns is None else (np.ravel(arrays["rx_deg"]), patterns[entry]),
        warnings=tuple(warnings),
    )


def _contents(codebook: Any) -> tuple[Array, Any]:
    """The gains, and the other arrays by name."""
    if hasattr(codebook, "keys"):
        if "gain_db" not in codebook:
            raise InputError("the codebook has no gain_db; give each entry's measured gain under that name")
        source, arrays = codebook["gain_db"], codebook
    elif isinstance(codebook, np.ndarray | list):
        source, arrays = codebook, {}
    else:
        source = as_recording(codebook)
        arrays = source.metadata
        if "gain_db" in arrays:  # the file's largest array was not the gains
            arrays = arrays | {source.variable: read_values(source, "`codebook`", gains=True)}
            source = arrays["gain_db"]
    gains = np.atleast_1d(np.squeeze(read_values(source, "`codebook`", gains=True)))
    if np.iscomplexobj(gains) or gains.ndim > 3:
        raise InputError(
            "a measured codebook holds gains in dB, ([transmitter angles,] entries[, receiver angles]); "
            "for a codebook of settings give `channel` and `incident` too"
        )
    return gains.astype(float), arrays


def _nearest(arrays: Any, name: str, wanted: float | None, length: int, warnings: list[str]) -> int:
    """The index of the angle in the array `name` that is nearest to `wanted`."""
    option, angles = f"`{name}`", np.ravel(arrays.get(name, ())).astype(float)
    if len(angles) != length:
        raise InputError(
            f"the codebook has no array {name} of {length} angles; add it, or leave {option} out"
        )
    step = float(np.median(np.diff(np.sort(angles)))) if length > 1 else 0.0
    if wanted is None or not angles.min() - step / 2 <= wanted <= angles.max() + step / 2:
        raise InputError(
            f"the codebook was measured from {angles.min():g}° to {angles.max():g}°; "
            f"give {option} in that range"
        )
    index = int(np.abs(angles - wanted).argmin())
    if abs(angles[index] - wanted) > _NEAR_DEG:
        warnings.append(
            f"{option} {wanted:g} was not measured; the nearest angle, {angles[index]:g}°, is used"
        )
    return index
