"""Sliding-window CFAR on a power map, in one or two dimensions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.radar.methods import CFAR_METHODS
from rfsense.stats.laws.base import Law
from rfsense.stats.registry import law

QUANTILE = 0.75


@dataclass(frozen=True)
class CfarMaps:
    """What `cfar` finds. The maps have the shape of the input.

    Attributes:
        detected: Where the power exceeds the threshold.
        noise: The level of the reference cells: their mean, a half's mean, or the ranked cell.
        factor: The threshold on power ÷ noise.
        reference_cells: How many cells give each noise level.
        law: The null law of power ÷ noise, for p-values and detection probabilities.
    """

    detected: Array
    noise: Array
    factor: float
    reference_cells: int
    law: Law

    @cached_property
    def threshold(self) -> Array:
        """The map of ``factor`` times ``noise``."""
        return self.factor * self.noise


def _as_power(values: ArrayLike) -> Array:
    power = np.asarray(values)
    if power.dtype.kind not in "fiuc" or not power.size or not power.ndim:
        raise InputError(f"the map holds {power.dtype} in shape {power.shape}; give an array of powers")
    power = np.abs(power, dtype=float) ** 2 if power.dtype.kind == "c" else power.astype(float, copy=False)
    lowest = power.min()
    if not np.isfinite([lowest, power.max()]).all():
        raise InputError("the map holds NaN or infinity; remove or repair those cells")
    if lowest < 0:
        raise InputError("the map has negative values; give linear power |x|², not decibels or amplitudes")
    return power


def _per_axis(setting: Any, name: str, count: int) -> list[int]:
    values = np.asarray(setting)
    if values.shape not in ((), (count,)) or values.dtype.kind not in "iub" or np.any(values < 0):
        raise InputError(
            f"{name} is {setting}; give one value, or one for each of {count} axes, none negative"
        )
    return [int(value) for value in np.broadcast_to(values, count)]


def _window_axes(axes: int | Sequence[int] | None, ndim: int) -> list[int]:
    chosen = [int(axis) for axis in np.atleast_1d(range(-min(ndim, 2), 0) if axes is None else axes)]
    if not 1 <= len({axis % ndim for axis in chosen if -ndim <= axis < ndim}) == len(chosen) <= 2:
        raise InputError(f"axes is {axes}; give one or two different axes of the map's {ndim}")
    return chosen


def rank_of(count: int, quantile: float = QUANTILE) -> int:
    """Which of so many reference cells, in rising order, is OS-CFAR's level."""
    return max(round(quantile * count), 1)


def cfar_law(method: str, count: int, quantile: float = QUANTILE, pulses: int = 1) -> Law:
    """The null law of a power over the level of so many reference cells."""
    ranked = {"r": rank_of(count, quantile)} if method == "os-cfar" else {}
    return law(method, k=count, pulses=pulses, **ranked)


def cfar(
    power: ArrayLike,
    method: str = "ca-cfar",
    *,
    pfa: float = 1e-6,
    reference: int | Sequence[int] = 8,
    guard: int | Sequence[int] = 2,
    axes: int | Sequence[int] | None = None,
    wrap: bool | Sequence[bool] = False,
    quantile: float = QUANTILE,
    pulses: int = 1,
) -> CfarMaps:
    """Compare each cell with its neighbours. H0: it is noise like them. H1: it is stronger.

    The rate is exact for independent Gaussian cells, up to the edges: there the window slides inward and
    keeps its size.

    Args:
        power: Linear powers |x|², or complex samples, which are squared.
        method: ``ca-cfar`` (the mean, and the default), ``go-cfar`` or ``so-cfar`` (the greater or smaller of the
            means before and after the cell), or ``os-cfar`` (an order statistic).
        pfa: The false-alarm probability per cell; 1e-6 by default.
        reference: Reference cells on each side, beyond the guard cells; one number, or one for each axis. 8 by
            default.
        guard: Cells left out on each side; 2 by default.
        axes: The one or two axes that the window spans; by default the last two. Others are batches.
        wrap: Whether an axis is periodic, as Doppler is; False by default.
        quantile: For ``os-cfar``, the rank of the noise level as a share of the reference cells; 0.75 by default.
        pulses: How many independent powers were summed or averaged in each cell; 1 by default.

    Returns:
        The decisions and noise levels in the shape of `power`, the threshold on their ratio, and its exact law.

    References:
        Gandhi and Kassam, "Analysis of CFAR processors in nonhomogeneous background", IEEE Trans. AES, 1988.
        Rohling, "Radar CFAR thresholding in clutter and multiple target situations", IEEE Trans. AES, 1983.

    >>> power = np.random.default_rng(0).exponential(size=(64, 128))
    >>> power[20, 100] = 40
    >>> maps = cfar(power, pfa=1e-6, wrap=(False, True))
    >>> np.argwhere(maps.detected).tolist(), maps.reference_cells
    ([[20, 100]], 416)
    """
    from rfsense.radar.cfar_kernels import Axis, exceeds, noise_levels

    check_choice(method, CFAR_METHODS, "method")
    power = _as_power(power)
    spanned = _window_axes(axes, power.ndim)
    named = {"reference": reference, "guard": guard, "wrap": wrap}
    settings = [_per_axis(setting, name, len(spanned)) for name, setting in named.items()]
    window = [Axis(power.shape[axis], *each) for axis, *each in zip(spanned, *settings, strict=True)]
    for axis, (length, cells, guards, _) in zip(spanned, window, strict=True):
        if 2 * (cells + guards) + 1 > length:
            raise InputError(
                f"the window spans {2 * (cells + guards) + 1} cells but axis {axis} has {length}; "
                "give fewer reference or guard cells, or leave that axis out of axes"
            )
    rows, columns = [Axis(1, 0, 0, 0), *window][-2:]
    guarded = math.prod(2 * each.guard + 1 for each in window)
    count = math.prod(2 * (each.reference + each.guard) + 1 for each in window) - guarded
    if not count or not 0 < quantile <= 1:
        raise InputError("give at least one reference cell, and a quantile above 0 and up to 1")
    null_law = cfar_law(method, count, quantile, pulses)
    factor = null_law.threshold(pfa)

    last = range(-len(spanned), 0)
    moved = np.moveaxis(power, spanned, last)
    maps = np.ascontiguousarray(moved).reshape(-1, rows.length, columns.length).view()
    maps.flags.writeable = False  # one compiled version serves writable and read-only input
    levels = noise_levels(maps, rows, columns, method, count, rank_of(count, quantile))
    found = exceeds(maps.ravel(), levels.ravel(), factor)
    detected, noise = (np.moveaxis(each.reshape(moved.shape), last, spanned) for each in (found, levels))
    return CfarMaps(detected, noise, factor, count, null_law)
