"""The thresholds of the boxes of sweeps and bins that are tested."""

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.spectrum.scanning.settings import NOISE_UNCERTAINTY
from rfsense.spectrum.sweeping.gamma import LOW_SHARE, quantile, shape_of_lower_half

#: The sweeps and bins of the boxes that are tested, smallest first.
BOXES = sorted(((rows, bins) for rows in (1, 4, 16, 64) for bins in (1, 3, 10, 32, 128)), key=np.prod)
#: A law is fitted to at most about this many values.
MOST_SAMPLED = 1 << 17
#: Fewer boxes than this do not show their own law.
_FEWEST_BOXES = 100
_SHARES = np.array([0.02, LOW_SHARE, 0.5])
#: Maxima follow Gumbel's law. These are the distance between its upper two `_SHARES`, in its own scale, and the
#: ratio of that to the distance between the lower two.
_GUMBEL_DISTANCE, _GUMBEL_SKEW = 0.97, 1.28
#: Outside these shapes, maxima cannot be told from means.
_PEAK_HOLD_SHAPES = 3, 200


def box_thresholds(ratios: Array, shape: float, quiet: float, cell_pfa: float) -> Array:
    """For each of `BOXES`, the mean ratio that noise passes at its share of `cell_pfa`; infinite if it does not fit.

    A threshold is an F quantile, since the noise level is itself a mean. A box is given no more degrees of freedom
    than the lower half of such boxes shows in the log, which takes in the correlation of neighbouring bins and
    whatever drift the gains have left.

    Args:
        ratios: Power over the noise level, `(sweeps, bins)`.
        shape: That of one cell's gamma law.
        quiet: The number of sweeps that the noise level is the mean of.
        cell_pfa: The false-alarm probability for each cell.
    """
    thresholds = np.full(len(BOXES), np.inf)
    losses: dict[
        tuple[int, int], float
    ] = {}  # by what factor a box has fewer degrees of freedom than its cells
    peak_hold_margin = 0.0
    for index, (rows, bins) in enumerate(BOXES):
        if 4 * rows > len(ratios) + 3 or bins > ratios.shape[1]:
            continue
        cells, percentiles = rows * bins, None
        means = _box_means(ratios, rows, bins)
        loss = max((loss for (r, b), loss in losses.items() if r <= rows and b <= bins), default=1.0)
        if len(means) >= _FEWEST_BOXES:
            percentiles = np.quantile(means, _SHARES).tolist()
            _, low, middle = percentiles
            shown = shape_of_lower_half(low / middle) / (1 + 3 / len(means) ** 0.5) ** 2
            loss = max(loss, shape * rows * bins / shown / (1 - rows / (len(ratios) + 1)))
        elif cells > 1:
            loss *= 2
        losses[rows, bins] = loss
        box_shape = max(shape * rows * bins / loss, min(shape, 1))
        # Boxes overlap by half, so one starts in every so many cells.
        pfa = min(cell_pfa / len(BOXES) * max(rows // 2, 1) * max(bins // 2, 1), 0.1)
        thresholds[index] = 1 / special.fdtri(2 * box_shape * quiet / rows, 2 * box_shape, pfa)
        if cells == 1 and percentiles and _is_peak_hold(percentiles, box_shape):
            peak_hold_margin = max(_gumbel_threshold(percentiles, pfa, quiet) - thresholds[index], 0)
        thresholds[index] += peak_hold_margin / cells**0.75
    return np.asarray(thresholds * (1 + NOISE_UNCERTAINTY))


def _box_means(ratios: Array, rows: int, bins: int) -> Array:
    """The means of boxes that lie side by side and lack no cell."""
    cells = ratios[: len(ratios) // rows * rows, : ratios.shape[1] // bins * bins]
    strips = cells.reshape(-1, rows, cells.shape[1])[:: 1 + cells.size // (MOST_SAMPLED * rows * bins)]
    means = strips.sum(axis=1).reshape(-1, bins).sum(axis=1) / (rows * bins)
    return np.asarray(means[~np.isnan(means)])


def _is_peak_hold(percentiles: list[float], shape: float) -> bool:
    """Whether the quantiles `_SHARES` are spaced more as those of maxima than as those of means."""
    lowest, low, middle = percentiles
    first, second, third = quantile(shape, _SHARES).tolist()
    skew_of_means = (third - second) / (second - first)
    least_skew = min((skew_of_means + _GUMBEL_SKEW) / 2, _GUMBEL_SKEW)
    return _PEAK_HOLD_SHAPES[0] < shape < _PEAK_HOLD_SHAPES[1] and middle - low > (low - lowest) * least_skew


def _gumbel_threshold(percentiles: list[float], pfa: float, quiet: float) -> float:
    _, low, middle = percentiles
    return float(middle + (middle - low) / _GUMBEL_DISTANCE * -np.log(pfa) * (1 + 2 / quiet))
