"""What names tell: a file's name its rate, tuning and time; a variable's name whether it is I or Q."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from rfsense.recordings.source import without_compression_suffix

_EXTENSIONS = {
    "cu8": "cu8 complex16u",
    "cs8": "cs8 complex16s sc8",
    "cs16": "cs16 complex32s sc16",
    "cf32": "cf32 complex cfile fc32",
    "cf64": "cf64 fc64",
    "sigmf": "sigmf sigmf-meta sigmf-data",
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
_KIWI = re.compile(r"^\d{8}T\d{6}Z_(\d{1,12})_")
_QUANTITY = re.compile(
    r"(?<![^\s_(\[-])(\d{1,12}(?:[.,]\d+)?)([kmg]?)(hz|sps|s-s|s)?(?![^\s_)\].-])", re.IGNORECASE | re.ASCII
)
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


def format_of_name(path: Path) -> str | None:
    """The format that a file's extension stands for, in any case and under any compression."""
    name = without_compression_suffix(path)
    return _FORMATS.get(name.suffix.lower()) or ("cf32" if _GQRX.search(name.name) else None)


def hints_in_name(path: Path, is_raw: bool = True) -> NameHints:
    """Read the naming conventions of rtl_433, GQRX, SDR#, SDRuno, HDSDR, URH and KiwiSDR.

    rtl_433's bare ``433.92M_250k`` is a frequency and a rate. A lone ``250k`` counts only for a raw
    file: on other files it is as likely to be a count of samples. Conflicting values are no hint.
    """
    stem = without_compression_suffix(path).name
    stem = re.sub(r"\.[A-Za-z][\w-]*$", "", stem)
    if gqrx := _GQRX.search(stem):
        return NameHints(float(gqrx[4]) or None, float(gqrx[3]), _utc(gqrx[1] + gqrx[2]))
    rates, frequencies, bare = _quantities(_URH_DECIMAL.sub(r"\1.\2", stem))
    if is_raw or len(bare) + len(rates) + len(frequencies) > 1:
        rates += [value for value, prefix in bare if prefix == "k"]
        large = [value for value, prefix in bare if prefix != "k"]
        if not rates and len(large + frequencies) == 2 and large and large[-1] < max(large + frequencies):
            rates.append(large.pop())
        frequencies += large
    if _URH_DECIMAL.search(stem) or re.search(r"Hz-[\d_]+[KMG]?Sps", stem):
        frequencies = frequencies[:1]  # the second is the bandwidth
    if kiwi := _KIWI.match(stem):
        frequencies = [float(kiwi[1])]
    stamp = _UTC_STAMP.search(stem)
    return NameHints(_only(rates), _only(frequencies), _utc(stamp[1] + stamp[2]) if stamp else None)


def _quantities(stem: str) -> tuple[list[float], list[float], list[tuple[float, str]]]:
    """The rates, the frequencies, and the numbers that have a prefix but no unit (``2m`` is metres)."""
    rates, frequencies, bare = [], [], []
    for digits, prefix, unit in _QUANTITY.findall(stem):
        value = float(digits.replace(",", ".") + _PREFIXES[prefix.lower()])
        if unit.lower() == "hz":
            frequencies.append(value)
        elif unit.lower() in ("sps", "s-s") or (unit == "S" and prefix):
            rates.append(value)
        elif not unit and (
            prefix in ("k", "K", "M", "G") or (prefix == "m" and "." in digits and value > 24e6)
        ):
            bare.append((value, prefix.lower()))
    return rates, frequencies, bare


def _only(values: list[float]) -> float | None:
    return values[0] if len(set(values)) == 1 and values[0] > 0 else None


def _utc(digits: str) -> datetime | None:
    with contextlib.suppress(ValueError):
        return datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}").replace(tzinfo=UTC)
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
