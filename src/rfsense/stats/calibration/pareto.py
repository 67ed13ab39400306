"""A heavy tail for powers in spiky clutter, fitted to data that may hold targets.

Gaussian clutter makes the *evidence* z = −ln p of a power test a unit exponential. A random texture bends that
into something between an exponential and a generalised Pareto law, P(z > x) = (1 + ξx/σ)^(−1/ξ). The fit takes
the heavy end, so that a rate far beyond the data errs low.
"""

from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array

_FEWEST_ABOVE, _RANK_STEP = 6, 3
#: Standard errors that are added to the shape, in a scene that shows any spikes.
_MARGIN = 1.5
#: Evidence this far past the strongest that is due, under the fit so far, is a target's.
_OUTLYING = 3.0
#: Adjacent rows overlap, so about this many make one independent one.
_OVERLAP = 6
#: Real clutter has spikes at every Doppler, in some too rarely to be fitted: no row's shape is less than this share
#: of the heaviest one's, up to a bound.
_SHARED, _MOST_SHARED = 0.7, 0.22
#: A bulk is spiky if significantly over this many times too many cells have this much evidence.
_BULK_EVIDENCE, _BULK_EXCESS, _SAMPLE_CELLS = 3.5, 1.1, 16_384
#: Between these quantiles, an exponential's logarithm spans this much, with this error times √cells. A few percent of
#: targets add less than the slack.
_SPREAD_SHARES, _SPREAD, _SPREAD_ERROR, _SPREAD_SLACK = (0.2, 0.8), 1.976, 2.27, 0.06
#: So many cells would show in their bulk any texture that matters.
_CONVINCING_CELLS = 8192
_MOST_OUTLYING = 0.2
_SHAPES = np.linspace(-0.5, 3, 701) + 1e-4


@dataclass(frozen=True)
class ParetoTail:
    """For each row, the `scale` σ and the `shape` ξ."""

    scale: Array
    shape: Array

    def correct(self, evidence: Array) -> Array:
        """Map ``(rows, cells)`` evidence to a unit exponential, or to less."""
        if not self.shape.any():
            return evidence
        shape = np.maximum(self.shape, 1e-3)
        corrected = np.log1p(evidence * (shape / self.scale).astype(np.float32))
        corrected /= shape.astype(np.float32)
        return np.asarray(np.minimum(corrected, evidence, out=corrected))


def fit_pareto(evidence: Array, is_uneven: bool = False, doubtful: Array | None = None) -> ParetoTail:
    """Fit each row of ``(rows, cells)`` evidence, from its median outward.

    Each step goes to a rarer quantile, after setting aside what the last step's fit cannot explain. So a tail
    that grows gradually is followed, and targets that stand apart from it are not. If the scene is not known to
    be uneven and its bulk shows no spikes, only the `doubtful` rows of a small scene are fitted.
    """
    rows = len(evidence)
    is_spiky = is_uneven or _is_spiky(evidence)
    fitted = np.full(rows, is_spiky) | (
        False if doubtful is None or evidence.shape[1] >= _CONVINCING_CELLS else doubtful
    )
    scale, shape = np.ones(rows), np.zeros(rows)
    if fitted.any():
        evidence = evidence if is_spiky else evidence[fitted]
        median, shape[fitted], limit = _fit(evidence)
        if 0 < (outlying := (evidence > limit[:, None]).any(axis=0)).mean() < _MOST_OUTLYING:
            # A strong target's sidelobes lie in the other rows' tails.
            median, shape[fitted], _ = _fit(evidence[:, ~outlying])
        shape[fitted] = np.maximum(shape[fitted], min(_SHARED * shape.max(), _MOST_SHARED))
        growth = np.maximum(shape[fitted], 1e-6)
        scale[fitted] = np.maximum(median, np.log(2)) * growth / np.expm1(growth * np.log(2))
    return ParetoTail(scale[:, None], shape[:, None])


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
    return bool(score.max() > 2.8 + np.log(rows) / 3 or score.mean() > 3.3 / np.sqrt(1 + rows / _OVERLAP))


def _is_spiky(evidence: Array) -> bool:
    """Whether the bulk shows a texture. A heavy tail over a Gaussian bulk is targets."""
    rows = len(evidence)
    sample = evidence[:, :: 1 + evidence.shape[1] // _SAMPLE_CELLS]
    is_quiet = sample.max(axis=0) < np.log(100 * rows)
    if is_quiet.mean() < 1 - _MOST_OUTLYING:
        return bool(len(is_quiet) >= 2 * _RANK_STEP * _FEWEST_ABOVE)
    due = is_quiet.sum() * np.exp(-_BULK_EVIDENCE)
    passed = np.count_nonzero((sample > _BULK_EVIDENCE) & is_quiet, axis=1)
    score = 2 * (
        np.sqrt(passed + 0.25) - np.sqrt(due * _BULK_EXCESS)
    )  # the root makes a count nearly Gaussian
    return _stands_out(score)


def _fit(evidence: Array) -> tuple[Array, Array, Array]:
    """Each row's median and shape, and the evidence beyond which that fit sees targets."""
    rows, cells = evidence.shape
    top = np.sort(evidence, axis=1)[:, ::-1][:, : cells // 2 + 1]
    median, each = np.maximum(top[:, -1], 1e-3, dtype=float), np.arange(rows)
    shape, outliers, limit = np.zeros(rows), np.zeros(rows, int), np.full(rows, np.inf)
    rank = cells / 2 / _RANK_STEP
    while rank >= _FEWEST_ABOVE:
        above = round(rank)
        depth = np.log((cells - outliers + 0.5) / (above - 0.5))
        value = top[each, np.minimum(above - 1 + outliers, top.shape[1] - 1)]
        estimate = _shape_of(value / median, float(np.median(depth)))
        # The errors of both quantiles, over the slope of the logarithm of their ratio against ξ.
        error = np.sqrt(1 / (above * depth**2) + 1 / cells) * 2 / (depth - np.log(2))
        shape = np.maximum(np.maximum(estimate, 0) + _MARGIN * error, shape - 3 * _MARGIN * error)
        limit = median * np.expm1(shape * (np.log(cells) + _OUTLYING)) / np.expm1(shape * np.log(2))
        outliers = np.count_nonzero(top[:, : above + outliers.max()] > limit[:, None], axis=1)
        rank = _FEWEST_ABOVE if _FEWEST_ABOVE * 1.5 < rank < _FEWEST_ABOVE * _RANK_STEP else rank / _RANK_STEP
    return median, shape, limit


def _shape_of(ratio: Array, depth: float) -> Array:
    """The ξ at which the quantile with evidence `depth` is `ratio` times the median."""
    return np.asarray(np.interp(ratio, np.expm1(_SHAPES * depth) / np.expm1(_SHAPES * np.log(2)), _SHAPES))
