"""The sample rate and the tuning among the numbers in a file's name. What can be read two ways gives neither."""

from __future__ import annotations

import re
from typing import NamedTuple

_PREFIXES = {"": "", "k": "e3", "m": "e6", "g": "e9"}
_DATE_OR_TIME = re.compile(r"(?<!\d)(\d{4}([-_.])\d\d\2\d\d|\d\d([-_.])\d\d\3\d\d)(?![\dkKMG])")
# Universal Radio Hacker writes 433.92 MHz at 2.5 MS/s as "-433_920MHz-2_500MSps", and then the bandwidth.
_URH = re.compile(r"-(\d{1,12}(?:_\d+)?)([KMG]?)Hz-(\d{1,12}(?:_\d+)?)([KMG]?)Sps")
_QUANTITY = re.compile(
    r"""(?: (?<![^\s_(\[-]) | (?<=\D\.) | (?<=\.)(?=\d+\.\d) )  # a dot separates where it is no decimal point
        (\d{1,12}(?:[.,]\d+)?) ([kmg]?) (hz|sps|s-s|s)? (?![^\s_)\].-])""",
    re.IGNORECASE | re.ASCII | re.VERBOSE,
)
_LABELS = {
    "rate": r"fs|sr|rate|samp(le)?rate",
    "tuning": r"fc|cf|freq|frequency|cent(er|re)",
    "other": r"r?bw|bandwidth|span|offset|dev|deviation|baud|(sym|symbol|bit|data|chip|frame)[_-]?rate",
}
_COUNTED = re.compile(r"(?i)[\s_-](samples|samps|points|pts)(?![a-z])")
_CHANNEL_WIDTH = re.compile(r"(?i)(1\.4|3|5|10|15|20)MHz|(12\.5|25|125|180|200|250|500)kHz")
#: Below the first, a number of hertz is as likely a rate or a bandwidth as a tuning. Above the second it is no rate.
_LOWEST_PLAIN_TUNING, _HIGHEST_RATE = 24e6, 250e6
#: A whole number with a bare ``m`` is metres, unless it is above 300 and no multiple of 50.
_LEAST_BARE_TUNING, _ROUND_DISTANCE = 300e6, 50e6


class _Quantity(NamedTuple):
    """`kind` is ``rate`` or ``tuning`` if the name says so, else ``hz`` or the bare prefix ``k`` or ``M`` (or G)."""

    value: float
    kind: str
    text: str


def rate_and_tuning(stem: str, is_raw: bool) -> tuple[float | None, float | None]:
    """rtl_433's bare ``433.92M_250k`` is a tuning and a rate.

    A lone ``250k`` counts only for a raw file: on other files it is as likely to be a count of samples.
    """
    stem = _DATE_OR_TIME.sub("date", stem)
    if urh := _URH.search(stem):
        return _value(urh[3], urh[4]) or None, _value(urh[1], urh[2]) or None
    quantities = [
        _Quantity(_value(found[1], found[2]), kind, found[0])
        for found in _QUANTITY.finditer(stem)
        if not _has_unclear_digits(found) and (kind := _kind(found))
    ]
    if not is_raw and len(quantities) == 1 and quantities[0].kind in ("k", "M"):
        return None, None
    rate = _rate(quantities)
    return rate, _tuning(quantities, rate)


def _value(digits: str, prefix: str) -> float:
    return float(re.sub("[,_]", ".", digits) + _PREFIXES[prefix.lower()])


def _has_unclear_digits(found: re.Match[str]) -> bool:
    """Whether a comma may mark thousands, or an underscore or a dot may be either a decimal point or a separator."""
    digits, prefix, unit = (part.lower() for part in found.groups(""))
    before = found.string[: found.start()]
    if re.fullmatch(r"\d{1,3},\d{3}", digits):
        return True
    if before.endswith(".") and prefix == "m" and re.fullmatch(r"1?\d\.\d{3}", digits):  # run.1.433M
        return unit in ("", "hz")
    whole = re.search(r"(?<![^\s_(\[-])([1-9]\d{0,3})_$", before)
    if not (whole and prefix and digits.isdecimal()) or len(digits) > 3:
        return False
    if prefix == "k":
        return len(digits) == 1
    if len(digits) < 3:  # 2_4Msps, but nobody writes 1.20 as in run_1_20Msps
        return not digits.endswith("0")
    return (
        prefix == "g"
        or unit not in ("", "hz")
        or digits[0] == "0"
        or int(whole[1]) * 1e6 > _LOWEST_PLAIN_TUNING
    )


def _kind(found: re.Match[str]) -> str | None:
    """What a number may be, by its label, its unit and its prefix; None if it is neither a rate nor a tuning."""
    digits, prefix, unit = found.groups("")
    before, after = found.string[: found.start()], found.string[found.end() :]
    labels = {
        kind for kind, words in _LABELS.items() if re.search(rf"(?i)(?<![a-z])({words})[\s_.-]$", before)
    }
    if "other" in labels or _COUNTED.match(after):
        return None
    if unit.lower() in ("sps", "s-s") or (unit == "S" and prefix):
        return "rate"
    if unit.lower() == "s" or not (prefix or unit):
        return None
    if labels:
        return labels.pop()
    if unit:
        return "hz"
    if prefix in ("k", "K"):
        return "k"
    is_plain = prefix == "M" or (prefix == "G" and len(digits) > 1)  # 4G is a generation of mobile network
    return "M" if is_plain or (prefix == "m" and _is_megahertz(found)) else None


def _is_megahertz(found: re.Match[str]) -> bool:
    """Whether ``915m`` is rtl_433's tuning, and not a distance or an amateur band, which are round numbers."""
    if re.search(r"\d(M(?![a-zA-Z])|[MG][Hh]z)", found.string):
        return False
    value = _value(found[1], "m")
    has_rate = re.match(r"[\s_.-]\d+[kK](?![A-Za-z])", found.string[found.end() :])
    is_exact = bool(has_rate) and not found[1].isdecimal() and value >= _LOWEST_PLAIN_TUNING
    return is_exact or (value > _LEAST_BARE_TUNING and value % _ROUND_DISTANCE > 0)


def _rate(quantities: list[_Quantity]) -> float | None:
    """The number that is said to be the rate, else the only bare one that could be."""
    if stated := [each.value for each in quantities if each.kind == "rate"]:
        return _only(stated)
    thousands = [each.value for each in quantities if each.kind == "k"]
    others = [each.value for each in quantities if each.kind != "k"]
    millions = [
        value
        for at, (value, kind, _) in enumerate(quantities)
        if kind == "M"
        and value <= _HIGHEST_RATE
        and (value < max(others) or (at and value < _LOWEST_PLAIN_TUNING))
    ]
    follows_tuning = len(others) == 2 and others[0] > others[1]
    return _only(thousands + millions) if thousands or follows_tuning else None


def _tuning(quantities: list[_Quantity], rate: float | None) -> float | None:
    """The number that is said to be the tuning, else the only one that is not as likely a bandwidth or a rate."""
    if stated := [each.value for each in quantities if each.kind == "tuning"]:
        return _only(stated)
    candidates = [each.value for each in quantities if _may_be_tuning(each, rate)]
    return _only([value for value in candidates if value >= _LOWEST_PLAIN_TUNING] or candidates)


def _may_be_tuning(quantity: _Quantity, rate: float | None) -> bool:
    value, kind, text = quantity
    if kind == "M":
        return value > rate if rate else value >= _LOWEST_PLAIN_TUNING
    fits_in_rate = value <= (rate or 0) and re.fullmatch(r"(?i)\d+MHz", text)
    return kind == "hz" and not (fits_in_rate or _CHANNEL_WIDTH.fullmatch(text))


def _only(values: list[float]) -> float | None:
    return values[0] if len(set(values)) == 1 and values[0] > 0 else None
