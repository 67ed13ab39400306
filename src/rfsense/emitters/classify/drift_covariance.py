"""How each transmitter's recordings scatter in all features at once, for where those are many and correlated.

Two devices of one model differ a little in every feature, and along no axis that separates the enrolled ones. That
shows only against the transmitter's own drift, which is far narrower than the drift of all transmitters together:
a channel moves a large ripple more than a small one, and a few faded recordings move it most.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.emitters.classify.variance_components import column_quantile, median_by, sum_by
from rfsense.emitters.features.base import evenly

#: The other transmitters' recordings together count as so many of a transmitter's own.
_BORROWED = 3.0
#: A recording counts for no more than one that lies as far out as this share of Gaussian ones do.
_FAR = 0.02
_ROUNDS, _NOISE_ROWS = 3, 256
#: The least variance, as a share of a feature's square. It keeps a constant feature usable.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class DriftCovariance:
    """One transmitter's ``mean``, and the ``variance`` of a new recording about it, known with ``dof``.

    What lies along the ``directions`` in which its features drift together is discounted.
    """

    mean: Array
    variance: Array
    dof: float
    directions: Array

    def log_p(self, centres: Array, noise: Array) -> Array:
        """The log p-value of each of ``centres``, whose features have the extra variances ``noise``."""
        residuals = np.nan_to_num(centres - self.mean) / np.sqrt(self.variance + noise)
        # Wallace's approximation turns Student residuals into Gaussian ones.
        scores = np.sign(residuals) * np.sqrt(self.dof * np.log1p(residuals**2 / self.dof))
        scores *= (8 * self.dof + 1) / (8 * self.dof + 3)
        squares = np.sum(scores**2, axis=1) - np.sum((scores @ self.directions) ** 2, axis=1)
        # Satterthwaite's law, for a quadratic form whose weights are one but along the directions.
        weights, plain = 1 - np.sum(self.directions**2, axis=0), len(self.mean) - self.directions.shape[1]
        total, total_squared = plain + weights.sum(), plain + weights @ weights
        p_value = special.chdtrc(total**2 / total_squared, squares * total / total_squared)
        return np.asarray(np.log(np.maximum(p_value, 1e-300)))


@dataclass(frozen=True)
class Drifts:
    """A `DriftCovariance` for each transmitter, from recordings of usually so many ``records``.

    The centre of n records has the variance ``noise`` over n, besides its drift.
    """

    transmitters: list[DriftCovariance]
    records: float
    noise: Array

    @classmethod
    def fit(cls, table: Array, recording: Array, owner: Array) -> "Drifts":
        """``recording`` numbers each row's recording, and ``owner`` each recording's transmitter."""
        centres, counts = median_by(table, recording, len(owner)), np.bincount(owner)
        means = sum_by(centres, owner, len(counts)) / counts[:, None]
        is_repeated = counts[owner] > 1
        repeats = counts[owner][is_repeated]
        offsets = (
            np.nan_to_num(centres - means[owner])[is_repeated] * np.sqrt(repeats / (repeats - 1))[:, None]
        )
        rows, records = evenly(range(len(table)), _NOISE_ROWS), float(np.median(np.bincount(recording)))
        # 80% of Gaussian values lie within 1.28 deviations, and a median has π/2 times a mean's variance.
        noise = np.pi / 2 * (column_quantile(abs(table[rows] - centres[recording[rows]]), 0.8) / 1.28) ** 2
        least = noise / records + _ROUNDING * np.nan_to_num(means**2).max(axis=0) + 1e-100
        transmitters, spare = [], len(owner) - len(counts)
        for index, (mean, count) in enumerate(zip(means, counts, strict=True)):
            weights = (owner[is_repeated] == index) * (count - 1) / count + min(_BORROWED, spare) / len(
                offsets
            )
            variance, directions = _covariance(offsets, weights / weights.sum(), least, spare)
            dof = min(weights.sum(), spare)
            transmitters.append(DriftCovariance(mean, variance * (1 + 1 / count), dof, directions))
        return cls(transmitters, records, noise)

    def log_p(self, table: Array, group: Array, count: int) -> Array:
        """``(groups, transmitters)``: the log p-value of the centre of each of ``count`` groups of rows."""
        centres = median_by(table, group, count)
        noise = np.outer(np.maximum(1 / np.bincount(group) - 1 / self.records, 0), self.noise)
        return np.column_stack([own.log_p(centres, noise) for own in self.transmitters])


def _covariance(offsets: Array, weights: Array, least: Array, dof: int) -> tuple[Array, Array]:
    """The variances and the directions of a weighted covariance, in which far rows are held back.

    It is drawn towards its diagonal, the more the fewer rows there are for each feature.
    """
    squares, held, width = offsets**2, weights, offsets.shape[1]
    for _ in range(_ROUNDS):
        sizes = np.sum(squares / np.maximum(held @ squares, least), axis=1)
        held = weights / np.maximum(sizes / special.chdtri(width, _FAR), 1)
    variance = np.maximum(held @ squares, least)
    _, lengths, axes = np.linalg.svd(offsets * np.sqrt(dof / width * held[:, None] / variance), False)
    return variance, axes.T * (lengths / np.hypot(1, lengths))
