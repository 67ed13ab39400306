"""A heavy tail for powers in spiky clutter, fitted to data that may hold targets.

Gaussian clutter makes a power over its level a unit exponential, and a random texture multiplies that. The texture
is taken as log-normal, which is heavier than a gamma one, so that a rate far beyond the data errs low. Its law has
the saddle-point form −ln p = (W² + 2W) / 2σ² + ½·ln(1 + W), where W·exp(W) is σ² times the power (Asmussen, Jensen and
Rojas-Nandayapa, "On the Laplace transform of the lognormal distribution", 2016).
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from rfsense.core.types import Array
from rfsense.stats.calibration.scene import OVERLAP

#: The rarest quantile has so many values above it, and each is this many times rarer than the last.
_FEWEST_ABOVE, _RANK_STEP = 6, 3
#: Standard errors that are added to the distance between two quantiles.
_MARGIN = 1.0
#: Evidence this far past the strongest that is due, under the fit so far, is a target's.
_OUTLYING = 3.0
#: Real clutter has spikes at every Doppler, in some too rarely to be fitted: no row's tail is lighter than a
#: generalised Pareto one, whose shape is this share of the greatest σ², up to a bound.
_SHARED, _MOST_SHARED = 0.7, 0.22
#: A spike may fall anywhere within one of so many bands of rows, so each row takes the heaviest tail near it.
_BANDS = 16
#: A bulk is spiky if significantly over this many times too many cells have this much evidence.
_BULK_EVIDENCE, _BULK_EXCESS, _SAMPLE_CELLS = 3.5, 1.1, 16_384
#: Between these quantiles, an exponential's logarithm spans this much, with this error times √cells. A few percent of
#: targets add less than the slack.
_SPREAD_SHARES, _SPREAD, _SPREAD_ERROR, _SPREAD_SLACK = (0.2, 0.8), 1.976, 2.27, 0.06
#: If a greater share of the cells stands out, they are clutter and not targets.
_MOST_OUTLYING = 0.2
#: The values of σ that are tried, and the steps that invert the law.
_SPREADS, _ROUNDS = np.linspace(0.01, 5, 200), 8
#: Less evidence than this is not worked out.
_COMMON = 3.5


@dataclass(frozen=True)
class SpikyTail:
    """Each row's texture, as its median `scale` and the `spread` σ of its logarithm; and the Pareto `shape`."""

    scale: Array
    spread: Array
    median: Array
    shape: float

    def correct(self, powers: Array) -> Array:
        """−ln p, or less, of ``(rows, cells)`` powers. Those that are common get 0."""
        row, cell = np.nonzero(powers > (self.scale * _quantile(_COMMON, self.spread))[:, None])
        values, variance = powers[row, cell].astype(float), self.spread[row] ** 2
        saddle = special.wrightomega(np.log(values * variance / self.scale[row]))
        spiky = np.log1p(values * np.expm1(self.shape * np.log(2)) / self.median[row]) / self.shape
        evidence = np.zeros_like(powers)
        evidence[row, cell] = np.minimum(saddle * (saddle + 2) / (2 * variance) + np.log1p(saddle) / 2, spiky)
        return evidence


def fit_spiky_tail(powers: Array) -> SpikyTail:
    """Fit each row of ``(rows, cells)`` powers, from its median outward.

    Each step goes to a rarer quantile, after setting aside what the last step's fit cannot explain. So a tail
    that grows gradually is followed, and targets that stand apart from it are not.
    """
    tail, limit = _fit(powers)
    if 0 < (outlying := (powers > limit[:, None]).any(axis=0)).mean() < _MOST_OUTLYING:
        tail, _ = _fit(powers[:, ~outlying])  # a strong target's sidelobes lie in the other rows' tails
    return tail


def is_uneven(power: Array) -> bool:
    """Whether some row of ``(rows, cells)`` powers spreads more widely than an exponential of one level does.

    Texture, edges and slopes all widen the spread between two middle quantiles, and a few targets do not.
    """
    sample = np.sort(power[:, :: 1 + power.shape[1] // _SAMPLE_CELLS], axis=1)
    cells = sample.shape[1]
    low, high = (np.maximum(sample[:, int(share * cells)], 1e-30, dtype=float) for share in _SPREAD_SHARES)
    score = (np.log(high / low) - _SPREAD - _SPREAD_SLACK) * np.sqrt(cells) / _SPREAD_ERROR
    return _stands_out(score)


def _stands_out(score: Array) -> bool:
    """Whether one of these standard scores, or their mean, is too high for chance."""
    rows = len(score)
    return bool(score.max() > 2.8 + np.log(rows) / 3 or score.mean() > 3.3 / np.sqrt(1 + rows / OVERLAP))


def has_spikes(evidence: Array) -> bool:
    """Whether the bulk of ``(rows, cells)`` evidence shows a texture. A heavy tail over a Gaussian bulk is targets."""
    rows = len(evidence)
    sample = evidence[:, :: 1 + evidence.shape[1] // _SAMPLE_CELLS]
    is_quiet = sample.max(axis=0) < np.log(100 * rows)
    if is_quiet.mean() < 1 - _MOST_OUTLYING:
        return bool(len(is_quiet) >= 2 * _RANK_STEP * _FEWEST_ABOVE)
    due = is_quiet.sum() * np.exp(-_BULK_EVIDENCE)
    passed = np.count_nonzero((sample > _BULK_EVIDENCE) & is_quiet, axis=1)
    # The root makes a count nearly Gaussian.
    return _stands_out(2 * (np.sqrt(passed + 0.25) - np.sqrt(due * _BULK_EXCESS)))


def _fit(powers: Array) -> tuple[SpikyTail, Array]:
    """The tail, and each row's power beyond which that sees targets."""
    from scipy.ndimage import maximum_filter1d  # slow to import, and only radar needs it

    rows, cells = powers.shape
    top = np.maximum(np.sort(powers, axis=1)[:, ::-1][:, : cells // 2 + 1], 1e-6, dtype=float)
    each, outliers = np.arange(rows), np.zeros(rows, int)
    scale, spread, limit = top[:, -1] / np.log(2), np.full(rows, _SPREADS[0]), np.full(rows, np.inf)
    rank = cells / 2 / _RANK_STEP
    fewest = min(max(rank, 2), _FEWEST_ABOVE)  # few cells still get one step
    while rank >= fewest:
        above = np.array([min(round(rank * _RANK_STEP**2), cells // 2), round(rank)])
        depths = np.log((cells + 0.5) / (above - 0.5))
        inner, outer = top[each, np.minimum(above[:, None] - 1 + outliers, top.shape[1] - 1)]
        error = np.sqrt(1 / above[1] - 1 / above[0]) / (depths[1] - depths[0])
        spans = np.log(_quantile(depths[1], _SPREADS) / _quantile(depths[0], _SPREADS))
        spread = np.interp(np.log(outer / inner) * (1 + _MARGIN * error), spans, _SPREADS)
        spread = maximum_filter1d(spread, rows // _BANDS | 1, mode="wrap")
        scale = inner / _quantile(depths[0], spread)
        limit = scale * _quantile(np.log(cells) + _OUTLYING, spread)
        outliers = np.count_nonzero(top[:, : above[1] + outliers.max()] > limit[:, None], axis=1)
        rank = _FEWEST_ABOVE if _FEWEST_ABOVE * 1.5 < rank < _FEWEST_ABOVE * _RANK_STEP else rank / _RANK_STEP
    shape = min(_SHARED * spread.max() ** 2, _MOST_SHARED)
    return SpikyTail(scale, spread, np.maximum(top[:, -1], np.log(2)), shape), limit


def _quantile(evidence: float, spread: Array) -> Array:
    """The power that has this `evidence`, under a texture of median 1."""
    saddle = np.zeros_like(spread)
    for _ in range(_ROUNDS):
        solved = np.sqrt(1 + 2 * spread**2 * np.maximum(evidence - np.log1p(saddle) / 2, 0)) - 1
        saddle = (saddle + 2 * solved) / 3  # a full step would oscillate
    return np.asarray(saddle * np.exp(saddle) / spread**2)
