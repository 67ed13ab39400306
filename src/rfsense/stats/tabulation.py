"""A table of a costly log tail probability, so that millions of p-values take one interpolation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from rfsense.stats.special import Floats

LogTail = Callable[[Floats], Floats]

_SURE = -1e-7  # ln p above which p counts as 1
_FARTHEST = -700.0  # ln p below which the table is continued as a straight line
_LARGEST_U = 36.0  # beyond it a bounded statistic rounds to its bound
# Each panel is a Chebyshev series of this degree and error, which is then sampled densely.
_TOLERANCE = 1e-6
_DEGREE = 12
_MAX_SPLITS = 6
_NODES = chebyshev.chebpts1(_DEGREE + 1)
_DENSE = np.linspace(-1, 1, 1024, endpoint=False)


@dataclass(frozen=True)
class TailTable:
    """ln p against u, falling, at points close enough for linear interpolation."""

    u: Floats
    log_p: Floats

    def __call__(self, u: Floats) -> Floats:
        slope = (self.log_p[-1] - self.log_p[-2]) / (self.u[-1] - self.u[-2])
        return np.asarray(np.interp(u, self.u, self.log_p, left=0) + slope * np.maximum(u - self.u[-1], 0))

    def invert(self, log_p: Floats) -> Floats:
        """The u at which the table falls to `log_p`; its last u where it never does."""
        return np.asarray(np.interp(-log_p, -self.log_p, self.u))


def tabulate(log_tail: LogTail, centre: float, spread: float) -> TailTable:
    """Tabulate `log_tail` in panels that double in width from `centre` outwards."""
    pieces: list[tuple[Floats, Floats]] = []
    for direction in (-1, 1):
        edge, width = centre, 2 * spread
        while abs(edge) < _LARGEST_U:
            low, high = sorted((edge, edge + direction * width))
            panel = _interpolate(log_tail, low, high, _MAX_SPLITS)
            pieces += panel
            first_log_p, last_log_p = panel[0][1][0], panel[-1][1][-1]
            if (direction < 0 and first_log_p > _SURE) or (direction > 0 and last_log_p < _FARTHEST):
                break
            edge, width = edge + direction * width, 2 * width
    pieces.sort(key=lambda piece: piece[0][0])
    u, log_p = (np.concatenate(column) for column in zip(*pieces, strict=True))
    return TailTable(u, np.minimum.accumulate(np.minimum(log_p, 0)))


def _interpolate(log_tail: LogTail, low: float, high: float, splits: int) -> list[tuple[Floats, Floats]]:
    """Dense samples of Chebyshev interpolants over [low, high], halved until they have converged."""
    middle, half = (low + high) / 2, (high - low) / 2
    values = log_tail(middle + half * _NODES)
    series = chebyshev.chebfit(_NODES, values, _DEGREE)
    if splits and np.abs(series[-2:]).max() > _TOLERANCE * max(1, (values.max() / 35) ** 2):
        halves = ((low, middle), (middle, high))
        return [piece for start, stop in halves for piece in _interpolate(log_tail, start, stop, splits - 1)]
    return [(middle + half * _DENSE, np.asarray(chebyshev.chebval(_DENSE, series), dtype=float))]
