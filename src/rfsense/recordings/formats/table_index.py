"""The columns of a table that are not samples: row numbers and times."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

_INDEX_NAME = re.compile(
    r"(|#|t|n|no|nr|id|idx|index|row|frame|pulse|sample|time|timestamp|unnamed: 0)"
    r"([ _]?(no|nr|number|index|id))?[ _]*[(\[/]?(?P<unit>s|sec|seconds|ms|us|µs|ns)?[)\]]?",
    re.IGNORECASE,
)
_SECONDS = {"ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_MOST_LEADING = 3
_FEW_VALUES = 8
_MANY_VALUES = 100


def index_columns(values: NDArray[Any], names: list[str] | None) -> list[int]:
    """The columns that are named as an index and never fall, and leading ones that rise steadily."""
    width = values.shape[1]
    leading = 0
    while leading < min(_MOST_LEADING, width - 1) and rises_steadily(values[:, leading].real):
        leading += 1
    if leading and rises_steadily(values[:, leading].real):  # the table itself is a ramp
        leading = 0
    named = [
        column
        for column, name in enumerate(names or ())
        if _INDEX_NAME.fullmatch(name) and never_falls(values[:, column].real)
    ]
    indices = sorted({*range(leading), *named})
    return indices if len(indices) < width else []


def never_falls(series: NDArray[Any]) -> bool:
    """Whether ``series`` ends higher than it starts, without a step down."""
    return bool(series[-1] > series[0] and np.all(series[1:] >= series[:-1]))


def rises_steadily(series: NDArray[Any]) -> bool:
    """Whether ``series`` is an axis, but for rounding, jitter and gaps. No measurement rises that evenly."""
    if not (np.isfinite(series).all() and never_falls(series)):
        return False
    if series.size < _FEW_VALUES:
        return series.size > 2 and series[0] in (0, 1) and bool(np.all(series[1:] == series[:-1] + 1))
    line = np.linspace(0, 1, series.size)
    shares = (series / 2 - series[0] / 2) / (series[-1] / 2 - series[0] / 2)  # halved, so as not to overflow
    is_strict = series.size >= _MANY_VALUES and bool(np.all(series[1:] > series[:-1]))
    return is_strict or bool(np.abs(shares - line).max() < 0.1)


def row_rate(values: NDArray[Any], names: list[str] | None, indices: list[int]) -> float | None:
    """Rows per second, from a time column that states its unit and has no gaps."""
    for column in indices:
        found = _INDEX_NAME.fullmatch(names[column]) if names else None
        if found and found["unit"] and found[1].lower().startswith("t"):
            times = values[:, column].real
            period = (times[-1] - times[0]) / (len(times) - 1)
            if np.abs(np.diff(times) - period).max() < period / 2:
                return float(f"{1 / (period * _SECONDS.get(found['unit'].lower(), 1)):.9g}")
    return None
