"""Checks of the settings that every job takes."""

import math
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TypeVar

from rfsense.core.errors import InputError

T = TypeVar("T")

SMALLEST_PFA = 1e-30
_PREFIXES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}


def check_pfa(pfa: float) -> float:
    """Return `pfa` if it is a usable false-alarm probability."""
    if not SMALLEST_PFA <= pfa < 1:
        raise InputError(
            f"a false-alarm probability of {pfa:g} cannot be met; "
            f"give `pfa` at least {SMALLEST_PFA:g} and below 1, such as 1e-3"
        )
    return float(pfa)


def resolve_pfa(
    pfa: float | None, false_alarms_per_hour: float | None, tests_per_second: float | None, default: float
) -> float:
    """The false-alarm probability per test, from whichever way the caller stated it."""
    if false_alarms_per_hour is None:
        return check_pfa(default if pfa is None else pfa)
    if pfa is not None:
        raise InputError("`pfa` and `false_alarms_per_hour` set the same thing; give only one")
    if tests_per_second is None:
        raise InputError(
            "`false_alarms_per_hour` needs to know how long a test lasts; give `sample_rate`, or use `pfa`"
        )
    tests_per_hour = 3600 * tests_per_second
    if not 0 < false_alarms_per_hour < tests_per_hour:
        raise InputError(
            f"`false_alarms_per_hour` must lie between 0 and the {tests_per_hour:g} tests made in an hour, "
            f"not {false_alarms_per_hour:g}"
        )
    return check_pfa(false_alarms_per_hour / tests_per_hour)


def check_positive(value: float, option: str) -> None:
    """Refuse a setting that is zero, negative or not finite."""
    if not 0 < value < math.inf:
        raise InputError(f"{option} must be a positive number, not {value:g}")


def check_choice(name: str, choices: Iterable[str], what: str) -> str:
    """Return `name` if it is among `choices`; the error lists them and suggests the nearest."""
    names = list(choices)
    if name not in names:
        hint = "".join(f" (did you mean {near!r}?)" for near in get_close_matches(str(name), names, 1))
        raise InputError(f"unknown {what} {name!r}{hint}; choose from {', '.join(names)}")
    return name


def choose(name: str, choices: Mapping[str, T], what: str) -> T:
    """Look `name` up in a registry, with the error of `check_choice`."""
    return choices[check_choice(name, choices, what)]


def parse_quantity(text: str) -> float:
    """Read a number with an optional k, M or G.

    >>> parse_quantity("2.4M"), parse_quantity("250k"), parse_quantity("2e6")
    (2400000.0, 250000.0, 2000000.0)
    """
    number = text.strip().removesuffix("Hz").strip()
    factor = _PREFIXES.get(number[-1:])
    try:
        value = round(float(number[:-1]) * factor, 6) if factor else float(number)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{text!r} is not a number; write it like 250k, 2.4M or 2e6")
    return value
