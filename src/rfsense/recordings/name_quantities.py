"""The sample rate and the tuning among the numbers in a name that no recorder's pattern explains.

A label may stand before or after its number, so a name has a reading for each way of pairing them. A value counts
only if the readings agree on it, and only if no other number could as well be meant.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto


class _Kind(Enum):
    """What a number's label, or else its unit, says that it is."""

    RATE = auto()
    TUNING = auto()
    #: A bandwidth, an offset or a symbol rate, which fit into the sample rate.
    WIDTH = auto()
    #: A count, a length or a time.
    OTHER = auto()
    #: ``2MS`` or ``sr_2M``, which can also be a count of samples or a symbol rate.
    LIKELY_RATE = auto()
    HERTZ = auto()
    #: A prefix without a unit. Millions include ``3.5G``.
    THOUSANDS = auto()
    MILLIONS = auto()
    #: Digits alone.
    PLAIN = auto()


_LABELS = {
    _Kind.WIDTH: r"r?bw|bandwidth|span|offset|dev|deviation|scs|spacing|baud"
    r"|(?:sym|symbol|baud|bit|data|chip|frame)[_-]?rate",
    _Kind.RATE: r"fs|(?:samp(?:le|ling)?[_-]?)?rate",
    _Kind.LIKELY_RATE: r"sr",
    _Kind.TUNING: r"fc|cf|(?:cent(?:er|re)[_-]?)?freq(?:uency)?|cent(?:er|re)",
}
#: Labels that are also words in their own right, as in ``low_rate_433.92M``.
_EVERYDAY_WORDS = ("rate", "freq", "frequency", "center", "centre", "dev")
_LABEL = re.compile(
    "(?<![a-z0-9])(?:{})(?![a-z])".format(
        "|".join(f"(?P<{kind.name}>{words})" for kind, words in _LABELS.items())
    ),
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"""(?: (?<![^\s_(\[-]) | (?<=\D\.) | (?<=\.)(?=\d+\.\d) )  # a dot separates where it is no decimal point
        (\d{1,12}(?:[.,]\d+)?) ([kmg]?) (hz|sps|s[_-]s|s)? (?![^\s_)\].-])""",
    re.IGNORECASE | re.ASCII | re.VERBOSE,
)
_GLUED_LABEL = re.compile(_LABEL.pattern + r"(?=\d+(?:[.,]\d+)?(?:[kmg]|hz|sps))", re.IGNORECASE)
_DATE_OR_TIME = re.compile(r"(?<!\d)(\d{4}([-_.])\d\d\2\d\d|\d\d([-_.])\d\d\3\d\d)(?![\dkKMG])")
_DIGITS_BEFORE = re.compile(r"(?<![^\s_(\[-])((?:0|[1-9]\d*)(?:\.\d+)?)([_-])$")
_COUNTED = re.compile(r"(?i)[\s_-](samples|samps|points|pts)(?![a-z])")
_CHANNEL = re.compile(r"(?i)(?<![a-z])ch(an|annel)?[_-]?[1-9]")
_PREFIXES = {"": "", "k": "e3", "m": "e6", "g": "e9"}
_CHANNEL_WIDTHS = (12.5e3, 25e3, 125e3, 180e3, 200e3, 250e3, 500e3, 1.4e6, 3e6, 5e6, 10e6, 15e6, 20e6)
#: Below the first, a number of hertz is as likely a rate or a bandwidth as a tuning. Above the second it is no rate.
_LOWEST_PLAIN_TUNING, _HIGHEST_RATE = 24e6, 250e6
#: The rates of an RTL-SDR. What is lower is as likely a symbol rate, and what is higher a short-wave tuning.
_LOWEST_PLAIN_RATE, _HIGHEST_PLAIN_RATE = 225e3, 3.2e6
#: The customary symbol rates are multiples of this.
_LEAST_BAUD = 1200
#: Above this, receivers have only a few fixed rates.
_HIGHEST_FREE_RATE = 61.44e6
#: A whole number with a bare ``m`` is metres, unless it is above 300 and no multiple of 50.
_LEAST_BARE_TUNING, _ROUND_DISTANCE = 300e6, 50e6
#: A smaller number before the three digits of a tuning counts the recordings, as in ``run_1_915M``.
_MOST_RUNS = 24
#: The readings double with each label.
_MOST_LABELS = 8


@dataclass(frozen=True)
class _Number:
    """A number and its place in the name. One that is not `is_exact` keeps others from its role, but gives no value."""

    start: int
    end: int
    value: float
    kind: _Kind
    is_exact: bool


def rate_and_tuning(stem: str, is_raw: bool, known_rate: float | None) -> tuple[float | None, float | None]:
    """The rate and the tuning that `stem` gives. A `known_rate` shows which frequencies lie within the band.

    A lone ``250k`` counts only for a raw file: on other files it is as likely to be a count of samples.
    """
    stem = _GLUED_LABEL.sub(r"\g<0>_", _DATE_OR_TIME.sub("date", stem))
    readings = []
    for numbers in _labellings(stem, [_number(found) for found in _NUMBER.finditer(stem)]):
        if not is_raw and [each.kind for each in numbers] in ([_Kind.THOUSANDS], [_Kind.MILLIONS]):
            numbers = []
        rate = _rate(numbers)
        readings.append((rate, _tuning(numbers, rate, known_rate)))
    readings = [reading for reading in readings if all(reading)] or readings
    return _agreed([rate for rate, _ in readings]), _agreed([tuning for _, tuning in readings])


def value_of(text: str) -> float:
    """The value of a number that a recorder wrote, such as ``433_920M`` or ``2.000000e+06``."""
    digits = text.rstrip("kKmMgG")
    return float(re.sub("[,_]", ".", digits) + _PREFIXES[text[len(digits) :].lower()])


def _agreed(numbers: list[_Number | None]) -> float | None:
    values = {each.value if each and each.is_exact else None for each in numbers}
    return (values.pop() or None) if len(values) == 1 else None


def _only(numbers: list[_Number]) -> _Number | None:
    return numbers[0] if len({(each.value, each.is_exact) for each in numbers}) == 1 else None


def _number(found: re.Match[str]) -> _Number:
    digits, prefix, _ = found.groups("")
    kind, value = _kind(found), value_of(digits + prefix)
    head = _first_part(found, kind)
    if head:
        value = max(value, value_of(head + prefix))
    is_exact = kind is not _Kind.PLAIN and not (head or _has_unclear_mark(found) or _names_a_band(found))
    return _Number(found.start(), found.end(), value, kind, is_exact)


def _kind(found: re.Match[str]) -> _Kind:
    """What a number is by its prefix and its unit."""
    digits, prefix, unit = found.groups("")
    if _COUNTED.match(found.string, found.end()):
        return _Kind.OTHER
    if unit.lower() == "hz":
        return _Kind.HERTZ
    if len(unit) > 1:
        return _Kind.RATE
    if unit:
        return _Kind.LIKELY_RATE if unit == "S" and prefix else _Kind.OTHER
    if prefix in ("", "k", "K"):
        return _Kind.THOUSANDS if prefix else _Kind.PLAIN
    is_plain = prefix == "M" or (prefix == "G" and len(digits) > 1)  # 4G is a generation of mobile network
    return _Kind.MILLIONS if is_plain or (prefix == "m" and _is_megahertz(found)) else _Kind.OTHER


def _is_megahertz(found: re.Match[str]) -> bool:
    """Whether ``915m`` is rtl_433's tuning, and not a distance or an amateur band, which are round numbers."""
    if re.search(r"\d(M(?![a-zA-Z])|[MG][Hh]z)", found.string):
        return False
    value = value_of(found[1] + "m")
    has_rate = re.match(r"[\s_.-]\d+[kK](?![A-Za-z])", found.string[found.end() :])
    is_exact = bool(has_rate) and not found[1].isdecimal() and value >= _LOWEST_PLAIN_TUNING
    return is_exact or (value > _LEAST_BARE_TUNING and value % _ROUND_DISTANCE > 0)


def _first_part(found: re.Match[str], kind: _Kind) -> str | None:
    """The digits before a number, if they may be its whole part (``868_30MHz``) or start a range (``88-108MHz``)."""
    before = _DIGITS_BEFORE.search(found.string, 0, found.start())
    if not before:
        return None
    (head, mark), digits, prefix = before.groups(), found[1], found[2].lower()
    first, second = float(head), value_of(digits)
    may_be_fraction = (head + digits).isdecimal() and len(head) <= 5 and len(digits) <= 3
    if may_be_fraction and digits.startswith("0"):
        return head
    if kind not in (_Kind.HERTZ, _Kind.MILLIONS):
        # A rate has no more decimals than it needs: nobody writes 1.20 Msps, or 3.250k.
        is_usual = (
            len(digits) == 1 if prefix in ("", "k") else not (len(digits) == 2 and digits.endswith("0"))
        )
        return head if may_be_fraction and is_usual else None
    if prefix == "m" and head.isdecimal() and first <= _MOST_RUNS and second >= 100:
        return None
    may_be_range = mark == "-" and first < second and (len(head) <= 5 or len(head) == len(digits))
    return head if may_be_fraction or may_be_range else None


def _has_unclear_mark(found: re.Match[str]) -> bool:
    """Whether a comma may mark thousands, or a dot may be a separator, as in ``run.1.433M``."""
    is_after_dot = found.string.endswith(".", 0, found.start())
    may_separate = is_after_dot and re.fullmatch(r"(?i)1?\d\.\d{3}m(hz)?", found[0])
    return bool(may_separate or re.fullmatch(r"\d{1,3},\d{3}", found[1]))


def _names_a_band(found: re.Match[str]) -> bool:
    """Whether a rough frequency stands with a channel's number, as in ``2.4GHz_ch6``."""
    return bool(re.fullmatch(r"(?i)\d+([.,]\d)?g(hz)?", found[0]) and _CHANNEL.search(found.string))


def _labellings(stem: str, numbers: list[_Number]) -> Iterator[list[_Number]]:
    """The numbers that may matter, for each way of giving every label a neighbouring number of its own."""
    choices = []
    for label in _LABEL.finditer(stem):
        kind = _Kind[str(label.lastgroup)]
        before = [each for each in numbers if each.end + 1 == label.start()]
        after = [each for each in numbers if each.start - 1 == label.end()]
        pairs: list[tuple[_Number, _Kind] | None] = [
            (each, kind) for each in before + after if _suits(kind, each)
        ]
        if not pairs and after:
            pairs = [(after[0], kind), None] if label[0].lower() in _EVERYDAY_WORDS else [(after[0], kind)]
        if pairs:
            choices.append(pairs)
    if len(choices) > _MOST_LABELS:
        return
    for choice in itertools.product(*choices):
        chosen = [pair for pair in choice if pair]
        if len(kinds := dict(chosen)) == len(chosen):
            labelled = [_with_label(each, kinds[each]) if each in kinds else each for each in numbers]
            yield [each for each in labelled if each.kind not in (_Kind.OTHER, _Kind.PLAIN)]


def _suits(label: _Kind, number: _Number) -> bool:
    """Whether a label is at home on a number. On any other it counts only if it comes first and has no choice."""
    if label is _Kind.TUNING:
        return number.kind in (_Kind.HERTZ, _Kind.MILLIONS, _Kind.PLAIN) or (
            number.kind is _Kind.THOUSANDS and not _is_clock_rate(number.value)
        )
    if number.kind in (_Kind.RATE, _Kind.LIKELY_RATE):
        return label is not _Kind.WIDTH
    return number.kind is not _Kind.OTHER and number.value <= _HIGHEST_RATE


def _with_label(number: _Number, label: _Kind) -> _Number:
    """A label says what a number is. Only that of a width overrules ``sps``, and digits alone are no width."""
    kept = _Kind.PLAIN if label is _Kind.WIDTH else _Kind.RATE
    return number if number.kind is kept else replace(number, kind=label)


def _is_clock_rate(value: float) -> bool:
    """Whether a number is made of twos, fives and at most one three, as the rates of fast receivers are."""
    return 1 <= value <= _HIGHEST_RATE and 3 * 10**28 % round(value) == 0


def _rate(numbers: list[_Number]) -> _Number | None:
    """The number that is said to be the rate, else the only one that could be, if it looks like one."""
    if stated := [each for each in numbers if each.kind is _Kind.RATE]:
        return _only(stated)
    frequencies = [each for each in numbers if each.kind in (_Kind.TUNING, _Kind.HERTZ, _Kind.MILLIONS)]
    tuning = max(frequencies, key=lambda each: (each.kind is _Kind.TUNING, each.value), default=None)
    others = [
        each
        for each in numbers
        if each is not tuning and (each.value <= _HIGHEST_RATE or each.kind is _Kind.LIKELY_RATE)
    ]
    rate = _only([each for each in others if each.kind not in (_Kind.TUNING, _Kind.HERTZ, _Kind.WIDTH)])
    if rate is None or rate.kind is _Kind.LIKELY_RATE:
        return rate
    if any(each.value > rate.value for each in others):  # a bandwidth would be no wider than the rate
        return None
    looks_like_rate = _are_thousands_a_rate if rate.kind is _Kind.THOUSANDS else _are_millions_a_rate
    return rate if looks_like_rate(rate, tuning) else None


def _are_thousands_a_rate(number: _Number, tuning: _Number | None) -> bool:
    """``250k`` is a rate after a tuning, where rtl_433 puts it. Elsewhere it must be no tuning or symbol rate."""
    value = number.value
    if value % 1000 and (value % _LEAST_BAUD == 0 or value in _CHANNEL_WIDTHS):  # 9.6k, 12.5k
        return False
    if tuning and tuning.start < number.start:
        return True
    is_low = value < _LOWEST_PLAIN_RATE
    if tuning and (is_low or (tuning.kind is _Kind.MILLIONS and tuning.value < _LOWEST_PLAIN_TUNING)):
        return False
    return value <= _HIGHEST_PLAIN_RATE or (value < _LOWEST_PLAIN_TUNING and _is_clock_rate(value))


def _are_millions_a_rate(number: _Number, tuning: _Number | None) -> bool:
    """``2.4M`` is a rate after a higher tuning, unless the two could change places or both be tunings."""
    if tuning is None or tuning.start > number.start or tuning.value <= number.value:
        return False
    if (
        number.value >= _LOWEST_PLAIN_TUNING
        and tuning.kind is _Kind.MILLIONS
        and _is_clock_rate(tuning.value)
    ):
        return False
    return number.value <= _HIGHEST_FREE_RATE or _is_clock_rate(number.value)


def _tuning(numbers: list[_Number], rate: _Number | None, known_rate: float | None) -> _Number | None:
    """The number that is said to be the tuning, else the only one that is not as likely a bandwidth or a rate."""
    if stated := [each for each in numbers if each.kind is _Kind.TUNING]:
        return _only(stated)
    band = known_rate or (rate.value if rate else 0.0)
    candidates = [each for each in numbers if each is not rate and _may_be_tuning(each, rate, band)]
    tuning = _only([each for each in candidates if each.value >= _LOWEST_PLAIN_TUNING] or candidates)
    may_be_rate = tuning and not band and tuning.kind is _Kind.MILLIONS and _is_clock_rate(tuning.value)
    return None if may_be_rate else tuning


def _may_be_tuning(number: _Number, rate: _Number | None, band: float) -> bool:
    """What fits into the `band` may be the width or the offset of a signal in it."""
    if number.value <= band:
        return False
    if number.kind is _Kind.HERTZ:
        return number.value not in _CHANNEL_WIDTHS
    return number.kind is _Kind.MILLIONS and (rate is not None or number.value >= _LOWEST_PLAIN_TUNING)
