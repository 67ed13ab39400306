"""The columns of a table of hardware features: the features, then their standard errors."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from rfsense.core.types import Array


@dataclass(frozen=True)
class Column:
    """A feature. An ``angle`` is in turns; ``crystal`` marks what follows the carrier or the clock.

    Noise can push an estimate past what is physically possible, so it is held within ``limits``. ``spread``
    is its usual deviation between transmitters, for a model of only one. Another channel can move it by
    ``least_drift``, however steady it is in recordings from one place. What is ``shared`` describes the waveform,
    and so is alike for every device of a kind.
    """

    name: str
    angle: bool = False
    crystal: bool = False
    limits: tuple[float, float] = (-np.inf, np.inf)
    spread: float = 0.0
    least_drift: float = 0.0
    shared: bool = False


#: About what the standards' limits leave: 10 ppm at a hundred times the sample rate, and flaws under −25 dB.
_CARRIER_SPREAD, _FLAW_SPREAD = 1e-3, 0.015
_FLAWS = [f"{flaw}_{part}" for flaw in ("image", "leakage", "compression") for part in ("real", "imag")]
#: Stored models hold these columns by position, so new ones go last.
COLUMNS = (
    Column("fft_size", shared=True),
    Column("bandwidth", least_drift=0.15, shared=True),
    Column("kurtosis", limits=(1, np.inf), least_drift=0.2, shared=True),
    Column("carrier_offset", crystal=True, limits=(-0.5, 0.5), spread=_CARRIER_SPREAD),
    Column("carrier_fraction", angle=True, crystal=True, spread=0.25),
    Column("leakage", limits=(0, 1), spread=_FLAW_SPREAD, least_drift=0.002),
    Column("image", limits=(0, 1), spread=_FLAW_SPREAD, least_drift=0.002),
    Column("image_to_leakage_angle", angle=True, spread=0.25, least_drift=0.02),
    Column("leakage_angle", angle=True, spread=0.25, least_drift=0.02),
    Column("image_angle", angle=True, spread=0.25, least_drift=0.02),
    Column("compression", limits=(-1, 1), spread=_FLAW_SPREAD),
    Column("phase_compression", limits=(-1, 1), spread=_FLAW_SPREAD),
    Column("deviation", least_drift=0.1, shared=True),
    Column("line_spacing", crystal=True, least_drift=0.3, shared=True),
    Column("symbol_rate", crystal=True, least_drift=0.3, shared=True),
    Column("edge_time", least_drift=0.7),
    Column("pulling", least_drift=0.01),
    Column("known_carrier_offset", crystal=True, spread=_CARRIER_SPREAD),
    *(Column(f"known_{flaw}", limits=(-1, 1), spread=_FLAW_SPREAD) for flaw in _FLAWS),
    Column("leakage_axis", angle=True, spread=0.25, least_drift=0.01),
    *(
        Column(f"off_level_{part}", limits=(-1, 1), spread=_FLAW_SPREAD, least_drift=0.001)
        for part in ("real", "imag")
    ),
    *(Column(name, least_drift=0.05) for name in ("edge_asymmetry", "edge_phase", "pulse_stretch")),
    Column("pulse_period", crystal=True, least_drift=0.001),
)
CRYSTAL = {column.name for column in COLUMNS if column.crystal}
_PER_TEMPLATE = (
    Column("carrier_offset", crystal=True, spread=_CARRIER_SPREAD),
    Column("carrier_fraction", angle=True, crystal=True, spread=0.25),
    Column("clock", crystal=True),
    *(Column(flaw, limits=(-1, 1), spread=_FLAW_SPREAD) for flaw in _FLAWS),
)


def columns_of(table: Array) -> tuple[Column, ...]:
    """The features in a ``table`` that `HardwareFeatures` made: `COLUMNS`, then a set for each template."""
    return columns_with((table.shape[1] // 2 - len(COLUMNS)) // len(_PER_TEMPLATE))


@cache
def columns_with(templates: int) -> tuple[Column, ...]:
    """The features, with so many templates."""
    return COLUMNS + tuple(
        replace(column, name=template_prefix(index) + column.name)
        for index in range(templates)
        for column in _PER_TEMPLATE
    )


def template_prefix(index: int) -> str:
    """What the names of a template's features begin with."""
    return f"template{index + 1}_"


def column_index(name: str) -> int:
    """The place of one of `COLUMNS`."""
    return [column.name for column in COLUMNS].index(name)


def without_crystal(table: Array) -> Array:
    """A table with the features that follow the carrier or the clock made missing."""
    return np.where(np.tile([column.crystal for column in columns_of(table)], 2), np.nan, table)


def independent(table: Array) -> Array:
    """A table of hardware features, less the blind estimates of records that a template has measured."""
    names = [column.name for column in columns_of(table)]
    carriers = [at for at, name in enumerate(names) if name.endswith("carrier_offset") and at >= len(COLUMNS)]
    kept = ("bandwidth", "off_level_real", "off_level_imag")  # no template measures these
    is_blind = np.tile([at < len(COLUMNS) and name not in kept for at, name in enumerate(names)], 2)
    return np.where(np.isfinite(table[:, carriers]).any(axis=1, keepdims=True) & is_blind, np.nan, table)


def widened(table: Array) -> Array:
    """A table from before there were templates, with every feature that came later missing."""
    missing = ((0, 0), (0, len(COLUMNS) - table.shape[1] // 2))
    return np.hstack([np.pad(half, missing, constant_values=np.nan) for half in np.split(table, 2, axis=1)])


def within_limits(table: Array) -> Array:
    """A table of hardware features, with each held to the values that it can take."""
    low, high = _limits(table.shape[1])
    return np.asarray(np.minimum(np.maximum(table, low), high))


@cache
def _limits(width: int) -> Array:
    limits = [column.limits for column in columns_of(np.empty((0, width)))]
    return np.transpose(limits + [(0, np.inf)] * len(limits))
