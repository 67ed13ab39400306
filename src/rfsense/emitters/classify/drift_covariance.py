"""How each transmitter's recordings scatter in all features at once, for where those are many and correlated.

Two devices of one model differ a little in every feature, and along no axis that separates the enrolled ones. That
shows only against the transmitter's own drift, which is far narrower than the drift of all transmitters together:
a channel moves a large ripple more than a small one, and a few faded recordings move it most.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.emitters.classify.variance_components import median_by, sum_by
from rfsense.emitters.features.base import evenly

#: The other transmitters' recordings together count as so many of a transmitter's own.
_BORROWED = 3.0
_ROUNDS, _NOISE_ROWS = 3, 256
#: The least variance, as a share of a feature's square. It keeps a constant feature usable.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class DriftCovariance:
    """One transmitter's ``mean``, and a covariance that is diagonal but for a few directions.

    Offsets are divided by ``scale``, and what lies along ``directions`` is then discounted. ``dof`` is the degrees
    of freedom of each variance. ``noise`` is a single record's variance, relative to that between recordings.
    """

    mean: Array
    scale: Array
    directions: Array
    dof: float
    noise: float = 0.0

    def squares(self, offsets: Array) -> Array:
        """The squared Mahalanobis length of each row of ``offsets``, for each feature."""
        scaled = np.nan_to_num(offsets) / self.scale
        squares: Array = np.sum(scaled**2, axis=1) - np.sum((scaled @ self.directions) ** 2, axis=1)
        return squares / len(self.scale)


@dataclass(frozen=True)
class Drifts:
    """A `DriftCovariance` for each transmitter, from recordings of usually so many ``records``."""

    transmitters: list[DriftCovariance]
    records: float

    @classmethod
    def fit(cls, table: Array, recording: Array, owner: Array) -> "Drifts":
        """``recording`` numbers each row's recording, and ``owner`` each recording's transmitter."""
        centres, counts = median_by(table, recording, len(owner)), np.bincount(owner)
        means = sum_by(centres, owner, len(counts)) / counts[:, None]
        is_repeated = counts[owner] > 1
        own_count = counts[owner][is_repeated]
        offsets = (centres - means[owner])[is_repeated] * np.sqrt(own_count / (own_count - 1))[:, None]
        offsets, spare = np.nan_to_num(offsets), len(owner) - len(counts)
        rows = evenly(range(len(table)), _NOISE_ROWS)
        noise, records = table[rows] - centres[recording[rows]], float(np.median(np.bincount(recording)))
        least = (
            np.mean(np.nan_to_num(noise) ** 2, axis=0) / records
            + _ROUNDING * np.nan_to_num(means**2).max(axis=0)
            + 1e-100
        )
        transmitters = []
        for index, (mean, count) in enumerate(zip(means, counts, strict=True)):
            is_own = owner[is_repeated] == index
            weights = is_own * (count - 1) / count + min(_BORROWED, spare) / len(offsets)
            scale, directions = _covariance(offsets, weights / weights.sum(), least, spare)
            shape = DriftCovariance(
                mean, scale * (1 + 1 / count) ** 0.5, directions, min(weights.sum(), spare)
            )
            transmitters.append(replace(shape, noise=float(np.median(shape.squares(noise)))))
        return cls(transmitters, records)

    def log_p(self, table: Array, group: Array, count: int) -> Array:
        """``(groups, transmitters)``: the log p-value of the centre of each of ``count`` groups of rows."""
        centres = median_by(table, group, count)
        fewer = np.maximum(1 / np.bincount(group) - 1 / self.records, 0)
        width = table.shape[1]
        p_values = [
            special.fdtrc(
                width, width * own.dof, own.squares(centres - own.mean) / (1 + 2 * own.noise * fewer)
            )
            for own in self.transmitters
        ]
        return np.asarray(np.log(np.maximum(np.transpose(p_values), 1e-300)))


def _covariance(offsets: Array, weights: Array, least: Array, dof: int) -> tuple[Array, Array]:
    """The scale and the directions of a weighted covariance, in which no row counts for more than a usual one.

    It is drawn towards its diagonal, the more the fewer rows there are for each feature.
    """
    squares, held = offsets**2, weights
    for _ in range(_ROUNDS):
        sizes = np.mean(squares / np.maximum(held @ squares, least), axis=1) + 1e-300
        held = weights * np.minimum(max(np.median(sizes), 1) / sizes, 1)
    shrinkage = offsets.shape[1] / (offsets.shape[1] + dof)
    scale = np.sqrt(shrinkage * np.maximum(held @ squares, least))
    _, lengths, axes = np.linalg.svd(offsets / scale * np.sqrt((1 - shrinkage) * held)[:, None], False)
    return scale, axes.T * (lengths / np.hypot(1, lengths))
