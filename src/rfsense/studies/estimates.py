"""Estimates with their 95% intervals, as table columns."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from rfsense.stats.rates import Z_95, rate_interval
from rfsense.studies.findings import Row

#: Up to this many passes over the values are quicker than sorting them.
_FEW_THRESHOLDS = 12


def columns(name: str, value: float | None, low: float | None, high: float | None) -> Row:
    """A value and its interval under the names that figures and reports look for."""
    named = {name: value, f"{name}_low": low, f"{name}_high": high}
    return {key: None if number is None else float(number) for key, number in named.items()}


def rate_columns(name: str, hits: float, trials: float) -> Row:
    """A rate with Clopper and Pearson's interval.

    >>> {key: round(value, 3) for key, value in rate_columns("pd", 90, 100).items()}
    {'pd': 0.9, 'pd_low': 0.824, 'pd_high': 0.951}
    """
    return columns(name, hits / trials, *rate_interval(hits, trials))


def ratio_columns(achieved: Row, pfa: float) -> Row:
    """The columns `achieved` over the rate that was asked for."""
    return columns("ratio", *(achieved[f"achieved{end}"] / pfa for end in ("", "_low", "_high")))


def mean_columns(name: str, values: ArrayLike) -> Row:
    """The mean of independent values with Student's interval, which a single value does not have."""
    sample = np.asarray(values, dtype=float).ravel()
    mean = sample.mean()
    if sample.size < 2:
        return columns(name, mean, None, None)
    margin = special.stdtrit(sample.size - 1, 0.975) * sample.std(ddof=1) / math.sqrt(sample.size)
    return columns(name, mean, mean - margin, mean + margin)


def count_above(values: ArrayLike, thresholds: ArrayLike) -> np.typing.NDArray[np.intp]:
    """How many values exceed each threshold."""
    if np.size(thresholds) <= _FEW_THRESHOLDS:
        return np.array([np.count_nonzero(np.greater(values, level)) for level in np.ravel(thresholds)])
    ordered = np.sort(values, axis=None)
    return np.asarray(ordered.size - np.searchsorted(ordered, thresholds, side="right"))


def roc_thresholds(null: ArrayLike, points: int = 40) -> np.typing.NDArray[np.float64]:
    """Rising thresholds that the null values pass at rates that fill both a linear and a logarithmic axis."""
    ordered = np.sort(null, axis=None)[::-1]
    size = ordered.size
    spread = np.geomspace(min(5, size / 2), size - 1, points // 2), np.linspace(0, size - 1, points // 2)[1:]
    return np.unique(ordered[np.concatenate(spread).astype(int)])


def roc_rows(null: ArrayLike, signal: ArrayLike, points: int = 40) -> list[Row]:
    """The ROC of a statistic from its values without and with a signal: `threshold`, `pfa` and `pd`."""
    thresholds = roc_thresholds(null, points)
    counts = zip(thresholds, count_above(null, thresholds), count_above(signal, thresholds), strict=True)
    return [
        {
            "threshold": float(threshold),
            **rate_columns("pfa", alarms, np.size(null)),
            **rate_columns("pd", hits, np.size(signal)),
        }
        for threshold, alarms, hits in counts
    ]


def auc_columns(null: ArrayLike, signal: ArrayLike) -> Row:
    """The area under the ROC, `auc`, with DeLong's interval. Ties count half.

    >>> auc_columns([0.1, 0.4], [0.35, 0.8])["auc"]
    0.75
    """
    beaten, beating = _share_below(null, signal), _share_below(signal, null)
    area = beaten.mean()
    margin = Z_95 * math.sqrt(beaten.var(ddof=1) / beaten.size + beating.var(ddof=1) / beating.size)
    return columns("auc", area, max(area - margin, 0), min(area + margin, 1))


def _share_below(values: ArrayLike, points: ArrayLike) -> np.typing.NDArray[np.float64]:
    ordered, where = np.sort(values, axis=None), np.ravel(points)
    return (np.searchsorted(ordered, where) + np.searchsorted(ordered, where, "right")) / (2 * ordered.size)
