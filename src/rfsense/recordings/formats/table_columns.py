"""What a table's columns mean: which are samples, which pair up into complex ones, and which tell the time."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.recordings import limits
from rfsense.recordings.formats.table_index import Clock, find_clock, index_columns, words
from rfsense.recordings.names import iq_pairs

#: Measurements that loggers write beside the samples.
_AUXILIARY = re.compile(
    r"(?<![a-z])(temp|temperature|count|counter|cnt|seq|sequence|tick|ticks|time|timestamp|epoch|millis|micros"
    r"|humidity|battery|label)(?![a-z])"
)
_MAGNITUDE = re.compile(
    r"(?<![a-z])((log|lin) ?mag|magnitude|magn?|amplitude|ampl?|abs|envelope"
    r"|level|gain|rssi|d ?bm?|power|pwr|r|rho)(?![a-z])"
)
_PHASE = re.compile(r"(?<![a-z])(phase|pha|ph|phi|angle|ang|arg|theta|deg|degrees|rad|radians)(?![a-z])")
_DECIBELS = re.compile(r"(?<![a-z])(rssi|d ?b(m|w|v|uv|µv|fs)?|log ?mag)(?![a-z])")
_POWER = re.compile(r"(?<![a-z])(power|pwr)(?![a-z])")
_ANGLE_UNIT = re.compile(r"(?<![a-z])(deg|degrees?|rad|radians?)(?![a-z])|°")
_LINEAR_UNIT = re.compile(r"(?<![a-z])([muµ]?[vw]|volts?|lin|linear)(?![a-z])")
_BIN = re.compile(
    r"(range|distance|bin|cell|gate|tap|point|subcarrier|col|column)( (bin|index|idx|no|id|m|cm|mm))*"
)
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
#: So many names that differ only in a number are a family, such as the bins of a frame.
_FEWEST_IN_FAMILY = 4
#: Among no more columns than this, a single pair such as I and Q is the samples.
_FEW_COLUMNS = 8


@dataclass(frozen=True)
class Polar:
    """The units of a magnitude and a phase. Decibels are the same number for an amplitude and for its power."""

    in_decibels: bool
    is_power: bool
    in_degrees: bool

    def cartesian(self, pairs: NDArray[Any]) -> NDArray[Any]:
        """Pairs of magnitude and phase as I and Q."""
        size, phase = pairs[..., 0], np.radians(pairs[..., 1]) if self.in_degrees else pairs[..., 1]
        with np.errstate(all="ignore"):  # what is not finite is refused with its index
            if self.in_decibels:
                size = 10 ** (size / 20)
            elif self.is_power:
                size = np.sqrt(size)
            return np.stack([size * np.cos(phase), size * np.sin(phase)], axis=-1)


@dataclass(frozen=True)
class Columns:
    """How rows of numbers become samples.

    `kept` has the columns of real samples, or a pair of columns for each complex one. A pair is I and Q unless
    `polar` gives the units of its magnitude and phase. `left_out` names the measurements beside the samples.
    """

    kept: NDArray[Any]
    clock: Clock | None = None
    polar: Polar | None = None
    left_out: list[str] = field(default_factory=list)

    def samples(self, values: NDArray[Any]) -> NDArray[Any]:
        """The samples of some rows, as ``(rows, columns[, 2])``."""
        if self.kept.shape == values.shape[1:] and self.kept[0] == 0 and (np.diff(self.kept) == 1).all():
            return values
        chosen = values[:, self.kept]
        if self.polar is not None:
            chosen = self.polar.cartesian(chosen)
        return chosen[:, 0] if self.kept.shape == (1, 2) else chosen


def find_columns(values: NDArray[Any], names: list[str] | None, var: str | None) -> Columns:
    """Judge the columns by their names, and by these rows."""
    indices = index_columns(values, names)
    clock = find_clock(values, names, indices)
    if var is not None:
        return Columns(np.array([_column(name, names) for name in var.split(",", 1)]), clock)
    others = [column for column in range(values.shape[1]) if column not in indices]
    if not names or len(names) > limits.MAX_CHANNELS:
        return Columns(np.array(others), clock)
    kept = _measured(others, names)
    left_out = [
        names[column] for column in others if column not in kept and (not clock or column != clock.column)
    ]
    if values.dtype.kind == "c":
        return Columns(np.array(kept), clock, None, left_out)
    position = {names[column]: column for column in kept}
    for pairs, is_polar in ((iq_pairs(position), False), (_polar_pairs(list(position)), True)):
        are_all_paired = 2 * len(pairs) == len(kept)
        if pairs and (are_all_paired or (len(pairs) == 1 and len(kept) <= _FEW_COLUMNS)):
            joined = np.array([[position[name] for name in pair] for pair in pairs])
            polar = _polar_units(*pairs[0], values[:, joined]) if is_polar else None
            return Columns(joined, clock, polar, left_out)
    if len(kept) == 2 and (phases := [name for name in position if _PHASE.search(words(name))]):
        raise InputError(
            f"{phases[0]} is an angle, so the two columns are not I and Q; name the other one magnitude, "
            "or choose one with `var`"
        )
    return Columns(np.array(kept), clock, None, left_out)


def widened(
    values: NDArray[Any], names: list[str] | None
) -> tuple[NDArray[Any], list[str], dict[str, Any]] | None:
    """A table with a row for each frame and bin as one with a row for each frame; None for any other table.

    Returns its values and names, and metadata. Frames that lack a bin are left out, as if they were lost.
    """
    if not 3 <= values.shape[1] <= 6 or values.dtype.kind == "c" or len(values) < 8:
        return None
    if names is None and _counts_bins(values):
        names = ["frame", "bin", *(["value"] if values.shape[1] == 3 else ["I", "Q"])]
    inner = next((at for at, name in enumerate(names or ()) if _BIN.fullmatch(words(name))), None)
    if names is None or inner is None or len(names) != values.shape[1]:
        return None
    bins, bin_of = np.unique(values[:, inner], return_inverse=True)
    rest = [at for at in range(len(names)) if at != inner]
    keys = [at for at in rest if len(np.unique(values[:, at])) <= 1.5 * len(values) / len(bins) + 1]
    keys = [at for at in keys if find_clock(np.unique(values[:, at])[:, None], [names[at]], [0])]
    if len(bins) < 2 or not keys:
        return None
    frames, first, frame_of = np.unique(values[:, keys[0]], return_index=True, return_inverse=True)
    if len(np.unique(frame_of * len(bins) + bin_of)) < len(values):
        raise InputError(
            f"some {names[keys[0]]} and {names[inner]} occur in several rows; keep one row for each"
        )
    measured = _measured([at for at in rest if at not in keys and names[at]], names)
    wide = np.full((len(frames), len(measured), len(bins)), np.nan)
    wide[frame_of, :, bin_of] = values[:, measured]
    wide = np.hstack([values[first][:, keys], wide.reshape(len(frames), -1)])
    if not (is_whole := np.isfinite(wide).all(axis=1)).any():
        raise InputError(f"no {names[keys[0]]} has a row for every {names[inner]}; complete the table")
    wide_names = [names[at] for at in keys] + [
        f"{names[at]} {bin}" for at in measured for bin in range(len(bins))
    ]
    unit = _METRES.get(words(names[inner]).split()[-1])
    return wide[is_whole], wide_names, {"range_m": bins * unit} if unit else {}


def _counts_bins(values: NDArray[Any]) -> bool:
    """Whether the second column counts up over and over, and the first changes just when it starts again."""
    steps = np.diff(values[:, :2], axis=0)
    again = steps[:, 1] < 0
    return bool(again.sum() > 2 and (steps[~again] == [0, 1]).all() and (steps[again, 0] > 0).all())


def _measured(columns: list[int], names: list[str]) -> list[int]:
    """The columns of samples: those of numbered families, such as bin0, bin1, …; or else all but auxiliary ones."""
    families = {column: re.sub(r"[-+]?\d+([.,]\d+)?", "#", names[column]) for column in columns}
    sizes = Counter(families.values())
    members = [
        column
        for column in columns
        if "#" in families[column] and sizes[families[column]] >= _FEWEST_IN_FAMILY
    ]
    candidates = members if 2 * len(members) > len(columns) else columns
    return [column for column in candidates if not _AUXILIARY.search(words(names[column]))] or candidates


def _polar_pairs(names: list[str]) -> list[tuple[str, str]]:
    def stem(name: str, kind: re.Pattern[str]) -> str:
        rest = words(name)
        for part in (kind, _DECIBELS, _ANGLE_UNIT, _LINEAR_UNIT):
            rest = part.sub("", rest)
        return "".join(rest.split())

    phases = {stem(name, _PHASE): name for name in names if _PHASE.search(words(name))}
    sizes = {stem(name, _MAGNITUDE): name for name in names if _MAGNITUDE.search(words(name))}
    if len(names) == 2 and len(sizes) == len(phases) == 1:  # whatever else their names say
        sizes = dict(zip(phases, sizes.values(), strict=True))
    return [(name, phases[key]) for key, name in sizes.items() if phases.get(key, name) != name]


def _polar_units(size: str, phase: str, pairs: NDArray[Any]) -> Polar:
    """The units that the names state, or else that the values allow. Unwrapped radians never jump by more than π."""
    sizes, phases = pairs[..., 0], pairs[..., 1]
    in_decibels = bool(_DECIBELS.search(words(size)) or sizes.max() < 0)
    if sizes.min() < 0 and not in_decibels and not _LINEAR_UNIT.search(words(size)):
        raise InputError(f"{size} has values below zero; end its name in (dB) or (linear)")
    in_degrees = bool(2 * np.pi + 0.01 < np.abs(phases).max() <= 360)
    if unit := _ANGLE_UNIT.search(words(phase)):
        in_degrees = not unit[0].startswith("rad")
    elif in_degrees and np.abs(np.diff(phases, axis=0)).max(initial=0) <= np.pi + 0.01:
        raise InputError(f"{phase} may be in degrees or in radians; end its name in (deg) or (rad)")
    return Polar(in_decibels, bool(_POWER.search(words(size))), in_degrees)


def _column(name: str, names: list[str] | None) -> int:
    if not names or name.strip() not in names:
        known = (
            f"choose from {', '.join(names[:20])}" if names else "the table has no header, so leave it out"
        )
        raise InputError(f"`var={name!r}` is not a column of numbers; {known}")
    return names.index(name.strip())
