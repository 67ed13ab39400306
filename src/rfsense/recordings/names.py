"""What names tell: a file's name its rate, tuning and time; a variable's name whether it is I or Q."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from rfsense.recordings.name_quantities import rate_and_tuning, value_of
from rfsense.recordings.source import without_compression_suffix

_REAL = ("u8", "s8", "u16", "s16", "s32", "f32", "f64")
_EXTENSIONS = {
    "cu8": "cu8 uc8 complex16u data",
    "cs8": "cs8 sc8 c8 complex16s",
    "cu16": "cu16 complex32u",
    "cs16": "cs16 sc16 c16 complex32s",
    "cs32": "cs32 sc32",
    "cf32": "cf32 fc32 cfile complex coco",
    "cf64": "cf64 fc64",
    **{name: name for name in _REAL},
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
_HERTZ, _EXPONENTIAL = r"\d{1,12}", r"\d\.\d+e\+\d\d"
_DECIMAL = r"\d{1,12}(?:[_.,]\d+)?[kmg]?"
#: The names that recorders give. They settle what a name's numbers alone would leave open.
_RECORDERS = {
    name: re.compile(pattern, re.IGNORECASE | re.ASCII)
    for name, pattern in {
        "GQRX": rf"gqrx_\d{{8}}_\d{{6}}_(?P<tuning>{_HERTZ})_(?P<rate>{_HERTZ})_fc",
        "SigDigger": rf"sigdigger_(\d{{8}}_\d{{6}}Z_)?(?P<rate>{_HERTZ})_(?P<tuning>{_HERTZ})_float32_iq",
        "osmocom_fft": rf"-f(?P<tuning>{_EXPONENTIAL})-s(?P<rate>{_EXPONENTIAL})",
        "SatDump": rf"_(?P<rate>{_HERTZ})(?-i:SPS)_(?P<tuning>{_HERTZ})Hz",
        "URH": rf"([a-z]\d*|\d{{6}})-(?P<tuning>{_DECIMAL})Hz-(?P<rate>{_DECIMAL})(?-i:Sps)",
        "rtl_433": r"^g\d{3,}_(?P<tuning>\d{1,6}(\.\d+)?M)_(?P<rate>\d{1,6}(\.\d+)?k)$",
        "KiwiSDR": rf"^\d{{8}}T\d{{6}}Z_(?P<tuning>{_HERTZ})_",
        "SDR++": rf"baseband_(?P<tuning>{_HERTZ})Hz_\d\d-",
        "SDR#, SDRuno, HDSDR": rf"\d{{8}}_\d{{6}}Z_(?P<tuning>{_HERTZ}k?)Hz(?!.*\d([kmg]|hz))",
    }.items()
}
#: What SDR++, SDR#, HDSDR, GQRX and a KiwiSDR call the output of a demodulator.
_AUDIO = re.compile(
    r"audio_\d+Hz_\d\d-|\dk?Hz_AF\b|gqrx_\d{8}_\d{6}_\d+\.|^\d{8}T\d{6}Z_\d+_(.*_)?(am|lsb|cw|nbfm)\."
)
_UTC_STAMP = re.compile(r"(?<!\d)(\d{8})[T_](\d{6})Z")
_GQRX_STAMP = re.compile(r"(?i)gqrx_(\d{8})_(\d{6})_")
_SDRANGEL_STAMP = re.compile(r"(?<!\d)(\d{4}-\d\d-\d\d)T(\d\d)_(\d\d)_(\d\d)_(\d{3})$")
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
    double, single = "".join(name.suffixes[-2:]).lower(), name.suffix.lower()
    format = _FORMATS.get(double) or _FORMATS.get(single)
    recorders = {recorder for recorder, pattern in _RECORDERS.items() if pattern.search(name.name)}
    if format in _REAL and "SatDump" in recorders:  # its .s16 is I/Q
        return f"c{format}"
    return format or ("cf32" if recorders & {"GQRX", "SigDigger"} else None)


def may_be_iq(path: Path) -> bool:
    """Whether a name with the extension of real samples suggests I/Q: it says so, or it gives a tuning.

    rtl_433 marks what is real, as in ``.am.s16``.
    """
    if re.search(r"(?i)\.(am|fm|i|q)\.\w+$", path.name):
        return False
    return bool(re.search(r"(?i)iq(?!u)", path.name) or hints_in_name(path).center_frequency)


def names_audio(path: Path) -> bool:
    """Whether a name is one that a receiver's program gives to what it has demodulated."""
    return bool(_AUDIO.search(path.name))


def hints_in_name(path: Path, is_raw: bool = True, sample_rate: float | None = None) -> NameHints:
    """Read a name by its recorder's pattern, and else by its numbers. `sample_rate` is one that is known already."""
    stem = without_compression_suffix(path).name
    stem = re.sub(r"\.[A-Za-z][\w-]*$", "", stem)
    rate, tuning = rate_and_tuning(stem, is_raw, sample_rate)
    if found := next(filter(None, (pattern.search(stem) for pattern in _RECORDERS.values())), None):
        values = {name: value_of(text) or None for name, text in found.groupdict().items()}
        rate, tuning = values.get("rate", rate), values["tuning"]
    return NameHints(rate, tuning, _start_time(stem))


def _start_time(stem: str) -> datetime | None:
    if stamp := _UTC_STAMP.search(stem) or _GQRX_STAMP.search(stem):
        return _utc(f"{stamp[1]}T{stamp[2]}")
    stamp = _SDRANGEL_STAMP.search(stem)
    return _utc("{}T{}:{}:{}.{}".format(*stamp.groups())) if stamp else None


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
