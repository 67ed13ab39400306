"""What names tell: a file's name its rate, tuning and time; a variable's name whether it is I or Q."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from rfsense.recordings.source import without_compression_suffix

_EXTENSIONS = {
    "cu8": "cu8 uc8 complex16u data",
    "cs8": "cs8 sc8 c8 complex16s",
    "cu16": "cu16 complex32u",
    "cs16": "cs16 sc16 c16 complex32s",
    "cs32": "cs32 sc32",
    "cf32": "cf32 fc32 cfile complex coco",
    "cf64": "cf64 fc64",
    **{name: name for name in ("u8", "s8", "u16", "s16", "s32", "f32", "f64")},
    "sigmf": "sigmf sigmf-meta sigmf-data sigmf-collection sigmf.zip",
    "sdriq": "sdriq",
    "iqtar": "iq.tar",
    "wav": "wav wave rf64",
    "npy": "npy",
    "npz": "npz",
    "mat": "mat",
    "hdf5": "h5 hdf5 hdf",
    "netcdf": "nc cdf",
    "csv": "csv tsv txt",
}
_FORMATS = {
    f".{extension}": name for name, extensions in _EXTENSIONS.items() for extension in extensions.split()
}
_PREFIXES = {"": "", "k": "e3", "m": "e6", "g": "e9"}
_GQRX = re.compile(r"gqrx_(\d{8})_(\d{6})_(\d{1,12})_(\d{1,12})_fc", re.IGNORECASE)
_UTC_STAMP = re.compile(r"(?<!\d)(\d{8})[T_](\d{6})Z")
_SDRANGEL_STAMP = re.compile(r"(?<!\d)(\d{4}-\d\d-\d\d)T(\d\d)_(\d\d)_(\d\d)_(\d{3})$")
_KIWI = re.compile(r"^\d{8}T\d{6}Z_(\d{1,12})_")
_QUANTITY = re.compile(
    r"""(?: (?<![^\s_(\[-]) | (?<=\D\.) | (?<=\.)(?=\d+\.\d) )  # a dot separates where it is no decimal point
        (\d{1,12}(?:[.,]\d+)?) ([kmg]?) (hz|sps|s-s|s)? (?![^\s_)\].-])""",
    re.IGNORECASE | re.ASCII | re.VERBOSE,
)
_OTHER_QUANTITY = re.compile(r"(?i)(?<![a-z])(r?bw|bandwidth|span|offset|dev|deviation|baud)[\s_.-]$")
#: Below the first, a number of hertz is as likely a rate or a bandwidth as a tuning. Above the second it is no rate.
_LOWEST_PLAIN_TUNING, _HIGHEST_RATE = 24e6, 250e6
# Universal Radio Hacker writes 433.92 MHz as "433_920MHz" and 2.5 MS/s as "2_500MSps".
_URH_DECIMAL = re.compile(r"(?<=-)(\d+)_(\d+)(?=[KMG](?:Hz|Sps))")
_IQ_WORDS = {
    "i": ("q",),
    "r": ("i", "j"),
    "re": ("im",),
    "real": ("imag", "imaginary", "img", "im"),
    "inphase": ("quadrature", "quad"),
    "in_phase": ("quadrature",),
    "in-phase": ("quadrature",),
}


@dataclass(frozen=True)
class NameHints:
    """What a file's name says."""

    sample_rate: float | None = None
    center_frequency: float | None = None
    start_time: datetime | None = None


class _Quantity(NamedTuple):
    """A number in a name. `unit` is ``hz``, ``sps``, or the bare prefix ``k`` or ``M`` (which stands for G too)."""

    value: float
    unit: str


def format_of_name(path: Path) -> str | None:
    """The format that a file's extension stands for, in any case and under any compression."""
    name = without_compression_suffix(path)
    double, single = "".join(name.suffixes[-2:]).lower(), name.suffix.lower()
    return _FORMATS.get(double) or _FORMATS.get(single) or ("cf32" if _GQRX.search(name.name) else None)


def hints_in_name(path: Path, is_raw: bool = True) -> NameHints:
    """Read the naming conventions of rtl_433, GQRX, SDR#, SDRuno, HDSDR, SDRangel, URH and KiwiSDR.

    rtl_433's bare ``433.92M_250k`` is a frequency and a rate. A lone ``250k`` counts only for a raw
    file: on other files it is as likely to be a count of samples. What can be read two ways is no hint.
    """
    stem = without_compression_suffix(path).name
    stem = re.sub(r"\.[A-Za-z][\w-]*$", "", stem)
    if gqrx := _GQRX.search(stem):
        return NameHints(float(gqrx[4]) or None, float(gqrx[3]), _utc(f"{gqrx[1]}T{gqrx[2]}"))
    quantities = _quantities(_URH_DECIMAL.sub(r"\1.\2", stem))
    if not is_raw and len(quantities) == 1 and quantities[0].unit in ("k", "M"):
        quantities = []
    rate, tuning = _rate(quantities), _tuning(quantities)
    if _URH_DECIMAL.search(stem) or re.search(r"Hz-[\d_]+[KMG]?Sps", stem):  # a bandwidth follows these two
        tuning = _only([value for value, unit in quantities if unit == "hz"][:1])
    if kiwi := _KIWI.match(stem):
        tuning = _only([float(kiwi[1])])
    return NameHints(rate, tuning, _start_time(stem))


def _quantities(stem: str) -> list[_Quantity]:
    """The numbers that may be a rate or a tuning, in order."""
    quantities = []
    has_plain_tuning = re.search(r"\d(M(?![a-zA-Z])|[MG][Hh]z)", stem)
    for found in _QUANTITY.finditer(stem):
        digits, prefix, unit = found.groups("")
        value = float(digits.replace(",", ".") + _PREFIXES[prefix.lower()])
        if _OTHER_QUANTITY.search(stem, 0, found.start()):
            continue
        if unit.lower() == "hz":
            quantities.append(_Quantity(value, "hz"))
        elif unit.lower() in ("sps", "s-s") or (unit == "S" and prefix):
            quantities.append(_Quantity(value, "sps"))
        elif unit:
            continue
        elif prefix in ("k", "K"):
            quantities.append(_Quantity(value, "k"))
        elif (
            prefix == "M"
            or (prefix == "G" and len(digits) > 1)  # 4G is a generation of mobile network
            or (prefix == "m" and not has_plain_tuning and _is_megahertz(value, stem[found.end() :]))
        ):
            quantities.append(_Quantity(value, "M"))
    return quantities


def _is_megahertz(value: float, rest: str) -> bool:
    """Whether ``915m`` is rtl_433's tuning and not metres: its rate follows, or it is no round distance."""
    has_rate = re.match(r"[\s_.-]\d+[kK](?![A-Za-z])", rest)
    return value >= _LOWEST_PLAIN_TUNING if has_rate else value > 300e6 and value % 50e6 > 0


def _rate(quantities: list[_Quantity]) -> float | None:
    """The number with a rate's unit, else the only bare one that could be a rate."""
    if stated := [value for value, unit in quantities if unit == "sps"]:
        return _only(stated)
    thousands = [value for value, unit in quantities if unit == "k"]
    tunings = [value for value, unit in quantities if unit != "k"]
    millions = [
        value
        for at, (value, unit) in enumerate(quantities)
        if unit == "M"
        and value <= _HIGHEST_RATE
        and (value < max(tunings) or (at and value < _LOWEST_PLAIN_TUNING))
    ]
    follows_tuning = len(tunings) == 2 and tunings[0] > tunings[1]
    return _only(thousands + millions) if thousands or follows_tuning else None


def _tuning(quantities: list[_Quantity]) -> float | None:
    """The only number that could be the tuning. A low one could be a bandwidth or a rate instead."""
    rate = _rate(quantities)
    candidates = [value for value, unit in quantities if unit in ("hz", "M") and value != rate]
    if high := [value for value in candidates if value >= _LOWEST_PLAIN_TUNING]:
        candidates = high
    elif rate is None and all(unit != "hz" for _, unit in quantities):
        return None
    tuning = _only(candidates)
    return tuning if tuning and tuning > (rate or 0) else None


def _start_time(stem: str) -> datetime | None:
    if stamp := _UTC_STAMP.search(stem):
        return _utc(f"{stamp[1]}T{stamp[2]}")
    stamp = _SDRANGEL_STAMP.search(stem)
    return _utc("{}T{}:{}:{}.{}".format(*stamp.groups())) if stamp else None


def _only(values: list[float]) -> float | None:
    return values[0] if len(set(values)) == 1 and values[0] > 0 else None


def _utc(stamp: str) -> datetime | None:
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(stamp).replace(tzinfo=UTC)
    return None


def iq_pairs(names: Iterable[str]) -> list[tuple[str, str]]:
    """Find the names that differ only in saying I or Q: ``I``/``Q``, ``rx_re``/``rx_im``, ``Ivv``/``Qvv``."""
    by_spelling = {name.lower(): name for name in names}
    pairs: dict[str, str] = {}
    for spelling, name in by_spelling.items():
        for word, partners in _IQ_WORDS.items():
            start = spelling.find(word)
            while start >= 0:
                for partner in partners:
                    other = spelling[:start] + partner + spelling[start + len(word) :]
                    if other in by_spelling:
                        pairs.setdefault(name, by_spelling[other])
                start = spelling.find(word, start + 1)
    return list(pairs.items())
