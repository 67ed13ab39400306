"""The columns of a table that are not samples: row numbers and times."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError

_INDEX_NAME = re.compile(
    r"(|#|t|n|no|nr|id|idx|index|row|frame|pulse|sample|time|timestamp|unnamed: 0)"
    r"([ _]?(no|nr|number|index|id))?[ _]*[(\[/]?(?P<unit>s|sec|seconds|ms|us|µs|ns)?[)\]]?",
    re.IGNORECASE,
)
_TIME = re.compile(r"(\w+ )?(t|ts|time|timestamp|time stamp|elapsed|epoch|seconds|millis|micros)( \w+)?")
_COUNTER = re.compile(
    r"(frame|packet|scan|sweep|seq|sequence|counter)( ?(no|nr|num|number|index|idx|id|count|counter))?"
)
_SECONDS = {
    "s": 1.0,
    "sec": 1.0,
    "seconds": 1.0,
    "ms": 1e-3,
    "millis": 1e-3,
    "us": 1e-6,
    "µs": 1e-6,
    "micros": 1e-6,
    "ns": 1e-9,
}
#: Seconds since 1970, from 2001 to 2065.
_EPOCH_S = 1e9, 3e9
#: No more first columns than this are taken for indices, and no more names are searched for a time.
_MOST_LEADING, _MOST_NAMES = 3, 1 << 14
#: Fewer values than the first are an index only if they count. From the second on, rising at every step is enough.
_FEW_VALUES, _MANY_VALUES = 8, 100


@dataclass(frozen=True)
class Clock:
    """The column that orders the rows. `seconds` is its unit, if it is a time and that is known."""

    column: int
    seconds: float | None

    def ticks(self, values: NDArray[Any]) -> NDArray[Any]:
        """Its value in each row, as written."""
        ticks = values[:, self.column].real.astype(float)
        if np.isnan(ticks).any():
            raise InputError("a row's time or number is NaN; remove that row")
        return ticks

    def read(self, values: NDArray[Any]) -> NDArray[Any]:
        """Its value in each row. A counter that starts over is carried on."""
        ticks = self.ticks(values)
        if self.seconds is None and (period := _wrap(ticks)):
            return np.asarray(ticks[0] + np.concatenate([[0], np.cumsum(np.diff(ticks) % period)]))
        return np.asarray(ticks * (self.seconds or 1))


def index_columns(values: NDArray[Any], names: list[str] | None) -> list[int]:
    """The columns that are named as an index and run one way, and outer ones that count or rise steadily."""
    width = values.shape[1]

    def is_axis(column: int) -> bool:
        series = values[:, column].real
        return (
            rises_steadily(series)
            or bool(_wrap(series))
            or (bool(_epoch_unit(series)) and rises_steadily(series[::-1]))
        )

    leading = 0
    while leading < min(_MOST_LEADING, width - 1) and is_axis(leading):
        leading += 1
    if leading and is_axis(leading):  # the table itself is a ramp
        leading = 0
    last = values[:, -1].real
    trailing = [width - 1] if width > 2 and (_wrap(last) or (_epoch_unit(last) and is_axis(-1))) else []
    named = [
        column
        for column, name in enumerate(names or ())
        if _INDEX_NAME.fullmatch(name)
        and (never_falls(values[:, column].real) or never_falls(values[::-1, column].real))
    ]
    indices = sorted({*range(leading), *named, *trailing})
    return indices if len(indices) < width else []


def find_clock(values: NDArray[Any], names: list[str] | None, indices: list[int]) -> Clock | None:
    """A time with a known unit if there is one, else any time or counter of frames. Plain row numbers are neither."""
    clocks = []
    for column in range(len(names)) if names and len(names) <= _MOST_NAMES else indices:
        name, series = words(names[column]) if names else "", values[:, column].real
        is_time = bool(_TIME.fullmatch(name)) and not any(map(str.isdigit, name))
        if not (is_time or column in indices or _COUNTER.fullmatch(name)) or len(series) < 3:
            continue
        steps = np.sign(np.diff(series))
        if abs(steps.sum()) <= 0.8 * np.count_nonzero(steps) and not _wrap(series):
            continue
        stated = next((_SECONDS[word] for word in name.split() if is_time and word in _SECONDS), None)
        if (seconds := stated or _epoch_unit(series)) or is_time or _COUNTER.fullmatch(name):
            clocks.append(Clock(column, seconds))
    return min(clocks, key=lambda clock: clock.seconds is None, default=None)


def words(name: str) -> str:
    """A heading in lower case, with a space between its words however they were joined."""
    return " ".join(re.findall(r"[^\W_]+|°", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower()))


def _epoch_unit(series: NDArray[Any]) -> float | None:
    """The unit in which a column is the time since 1970, if there is one."""
    return next(
        (unit for unit in (1.0, 1e-3, 1e-6, 1e-9) if _EPOCH_S[0] < series[0] * unit < _EPOCH_S[1]), None
    )


def _wrap(series: NDArray[Any]) -> int | None:
    """The period of a counter that starts over, such as 256; None for any other column."""
    if len(series) < 2 * _FEW_VALUES or series[0] % 1:
        return None
    steps = np.diff(series)
    if np.mean(steps == 1) < 0.6 or not (steps < 0).any() or series.min() < 0 or (series % 1).any():
        return None
    top = int(series.max()) + 1
    power_of_two = 1 << (top - 1).bit_length()
    return power_of_two if top > 0.95 * power_of_two else top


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
