"""How features scatter: between records, between recordings and between transmitters.

Everything here tolerates outliers, NaN (a feature that a record did not show) and angles (in turns).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rfsense.core.types import Array

#: Degrees of freedom of the Student law that residuals are taken to follow.
TAIL = 4.0
#: However many records a recording has, this share of one record's variance is left in their centre.
LEAST_DRIFT = 0.1
#: A least drift counts as known with so many degrees of freedom.
_ASSUMED_DOF = 8


def difference(first: Array, second: Array, angles: Array) -> Array:
    """``first − second``, the short way round in the columns that are ``angles``."""
    change: Array = first - second
    change[..., angles] -= np.round(change[..., angles])
    return change


def sum_by(values: Array, group: Array, count: int) -> Array:
    """Sum the rows of each of ``count`` groups, skipping NaN."""
    rows = np.arange(len(group) + 1)
    membership = sparse.csc_array((np.ones(len(group)), group, rows), shape=(count, len(group)))
    sums: Array = membership @ np.where(np.isnan(values), 0.0, values)
    return sums


def median_by(values: Array, group: Array, count: int, quantile: float = 0.5) -> Array:
    """A quantile of the rows of each group, skipping NaN. Groups of one size are sorted together."""
    order, sizes = np.argsort(group, kind="stable"), np.bincount(group, minlength=count)
    starts, medians = np.cumsum(sizes) - sizes, np.empty((count, values.shape[1]))
    for size in np.unique(sizes):
        alike = sizes == size
        ordered = np.sort(values[order[starts[alike, None] + np.arange(size)]], axis=1)
        place = np.maximum(np.isfinite(ordered).sum(axis=1, keepdims=True) - 1, 0) * quantile
        either_side = np.concatenate([np.floor(place), np.ceil(place)], axis=1).astype(int)
        medians[alike] = np.take_along_axis(ordered, either_side, axis=1).mean(axis=1)
    return medians


def centre_by(values: Array, group: Array, count: int, angles: Array, variance: Array | None = None) -> Array:
    """Each group's median; with each value's ``variance``, moved on to the Student estimate of the centre."""
    phasors = 2 * np.pi * values[:, angles]
    rough = np.zeros((count, values.shape[1]))
    if angles.any():
        sines, cosines = sum_by(np.sin(phasors), group, count), sum_by(np.cos(phasors), group, count)
        rough[:, angles] = np.arctan2(sines, cosines) / (2 * np.pi)
    centre: Array = rough + median_by(difference(values, rough[group], angles), group, count)
    if variance is None:
        return centre
    for _ in range(2):
        residual = difference(values, centre[group], angles)
        weight = 1 / (TAIL * variance + residual**2)
        centre += sum_by(weight * residual, group, count) / np.maximum(sum_by(weight, group, count), 1e-300)
    return centre


def column_quantile(values: Array, quantile: float) -> Array:
    """A quantile of each column, or zero if it holds only NaN."""
    return np.nan_to_num(median_by(values, np.zeros(len(values), int), 1, quantile)).ravel()


@dataclass(frozen=True)
class Scatter:
    """Per feature. ``noise`` is the variance of a record whose stated error is ``usual_error``.

    ``drift`` is the variance between recordings of one transmitter, known with ``drift_dof`` degrees of freedom.
    ``outliers`` is the share of records that lie far from their recording's centre.
    """

    noise: Array
    usual_error: Array
    drift: Array
    drift_dof: Array
    outliers: Array

    def record_variance(self, errors: Array) -> Array:
        """The variance of records with these stated standard errors, which is never less than stated."""
        return _record_variance(self.noise, self.usual_error, errors)


def _relative_variance(usual_error: Array, errors: Array) -> Array:
    """Stated errors are rough, so they only lead the variance."""
    ratio = np.divide(errors, usual_error, out=np.ones_like(errors), where=usual_error > 0)
    relative: Array = 0.3 + 0.7 * ratio**2
    return relative


def _record_variance(noise: Array, usual_error: Array, errors: Array) -> Array:
    variance: Array = np.maximum(noise * _relative_variance(usual_error, errors), errors**2)
    return variance


def pool(values: Array, variance: Array, group: Array, count: int, angles: Array) -> tuple[Array, Array]:
    """Each recording's centre and its variance. A feature that few of its records show is left out."""
    if count == len(group):  # each is its own centre, and a lone burst should be answered quickly
        order = np.argsort(group)
        return values[order], np.where(np.isnan(values), np.nan, variance)[order] * (1 + LEAST_DRIFT)
    shown = sum_by(np.isfinite(values), group, count)
    centres = centre_by(values, group, count, angles, variance)
    centres[shown < 0.3 * np.bincount(group, minlength=count)[:, None]] = np.nan
    typical = median_by(np.where(np.isfinite(values), variance, np.nan), group, count)
    return centres, typical * (1 / np.maximum(shown, 1) + LEAST_DRIFT)


def fit_scatter(
    values: Array,
    errors: Array,
    recording: Array,
    owner: Array,
    angles: Array,
    guessed: Array | float = 0.0,
    least: Array | float = 0.0,
) -> tuple[Scatter, Array, Array]:
    """Return the scatter, and each transmitter's centre and the variance of that centre.

    ``recording`` numbers each row's recording, and ``owner`` each recording's transmitter. Drift that cannot be
    measured is ``guessed`` times the deviation between transmitters, and none is under ``least``.
    """
    recordings, classes = len(owner), int(owner.max()) + 1
    residual = _residuals(values, recording, angles)
    usual_error = column_quantile(errors, 0.5)
    relative = _relative_variance(usual_error, errors)
    size = column_quantile(abs(values - column_quantile(values, 0.5)), 1.0)
    # 80% of Gaussian values lie within 1.28 deviations, and half within 0.67.
    within = column_quantile(abs(residual) / np.sqrt(relative), 0.8) / 1.28
    # Where most recordings hold one record, the few with more may hold strays. Those cannot make a transmitter's
    # records scatter far more within its recordings than most do over all of them.
    overall = (
        column_quantile(abs(_residuals(values, owner[recording], angles)) / np.sqrt(relative), 0.5) / 0.67
    )
    noise = (
        np.minimum(within, 4 * overall) ** 2 + (1e-7 * size) ** 2 + 1e-150
    )  # a constant feature stays usable
    variance = _record_variance(noise, usual_error, errors)
    outliers = np.sum(residual**2 > 64 * variance, axis=0) / np.maximum(np.isfinite(residual).sum(axis=0), 1)

    centres, centre_variance = pool(values, variance, recording, recordings, angles)
    seen = sum_by(np.isfinite(centres), owner, classes)
    medians = centre_by(centres, owner, classes, angles)
    offsets = difference(centres, medians[owner], angles)
    drift, dof = _drift(offsets, owner, centre_variance)
    drift = np.where(dof > 0, drift, guessed**2 * spread(medians, angles)[1])
    dof, drift = np.where(drift < least**2, np.maximum(dof, _ASSUMED_DOF), dof), np.maximum(drift, least**2)
    means = centre_by(centres, owner, classes, angles, drift + centre_variance)
    mean_variance = (drift + median_by(centre_variance, owner, classes)) / np.maximum(seen, 1)
    # Where most of a transmitter's recordings are at odds, there is no telling which of them is right.
    discord = median_by(offsets**2, owner, classes)
    mean_variance = np.where(discord > 25 * mean_variance * seen, discord, mean_variance)
    return Scatter(noise, usual_error, drift, np.maximum(dof, 2), outliers), means, mean_variance


def _residuals(values: Array, group: Array, angles: Array) -> Array:
    """From each group's median, scaled to a value's own deviation; NaN where it is the group's only one."""
    count = int(group.max()) + 1
    shown = sum_by(np.isfinite(values), group, count)[group]
    residual = difference(values, centre_by(values, group, count, angles)[group], angles)
    return np.asarray(
        residual * np.sqrt(np.divide(shown, shown - 1, out=np.full_like(shown, np.nan), where=shown > 1))
    )


def _drift(offsets: Array, owner: Array, centre_variance: Array) -> tuple[Array, Array]:
    """The variance between recordings beyond what their records' noise explains, and its degrees of freedom.

    ``offsets`` are from each transmitter's median. Recordings in which an estimate failed are left out.
    """
    classes = int(owner.max()) + 1
    usual = column_quantile(np.where(offsets == 0, np.nan, offsets**2), 0.6)
    usual += column_quantile(centre_variance, 0.5)
    offsets = np.where((offsets**2 > 64 * usual) | (centre_variance > 16 * usual), np.nan, offsets)
    seen = np.maximum(sum_by(np.isfinite(offsets), owner, classes), 1)
    residual = offsets - (sum_by(offsets, owner, classes) / seen)[owner]
    dof = np.sum(seen - 1, axis=0)
    excess = np.nansum(residual**2 - centre_variance * (1 - 1 / seen)[owner], axis=0) / np.maximum(dof, 1)
    return np.maximum(excess, 0), dof


def spread(means: Array, angles: Array) -> tuple[Array, Array]:
    """The middle of the transmitters' centres, and their variance about it."""
    middle = centre_by(means, np.zeros(len(means), int), 1, angles)
    offsets, count = difference(means, middle, angles), np.isfinite(means).sum(axis=0)
    shift = np.nansum(offsets, axis=0) / np.maximum(count, 1)
    return middle[0] + shift, np.nansum((offsets - shift) ** 2, axis=0) / np.maximum(count - 1, 1)
