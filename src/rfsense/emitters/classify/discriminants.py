"""Linear discriminants, for many correlated features."""

import numpy as np

from rfsense.core.types import Array
from rfsense.emitters.classify.variance_components import sum_by

#: Ledoit and Wolf take rows as independent. Those of one recording are not, so a covariance is shrunk more.
_LEAST_SHRINKAGE = 0.1


def discriminants(table: Array, label: Array) -> tuple[Array, Array]:
    """An origin, and axes along which each class scatters alike, the most discriminating first."""
    from sklearn.covariance import ledoit_wolf_shrinkage  # slow to import

    one = np.zeros(len(table), int)
    origin = sum_by(table, one, 1)[0] / np.maximum(np.isfinite(table).sum(axis=0), 1)
    centred = np.nan_to_num(table - origin)
    means = sum_by(centred, label, int(label.max()) + 1) / np.bincount(label)[:, None]
    within = centred - means[label]
    scale = np.maximum(within.std(axis=0), 1e-6 * centred.std(axis=0)) + 1e-150
    within /= scale
    shrinkage = ledoit_wolf_shrinkage(within, assume_centered=True) if len(table) > 1 else 1.0
    shrinkage = max(shrinkage, _LEAST_SHRINKAGE)
    variances, axes = np.linalg.eigh(within.T @ within / len(within))
    whitening = axes / np.sqrt((1 - shrinkage) * np.maximum(variances, 0) + shrinkage) / scale[:, None]
    return origin, whitening @ np.linalg.svd(means @ whitening)[2].T
