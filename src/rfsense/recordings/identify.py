"""Telling a format from the data: containers by their first bytes, raw samples by their statistics."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError

HEAD_BYTES = 1024
WINDOW_BYTES = 4096
#: A window with less than this, apart from zeros, is not judged.
_LEAST_BYTES = 1024
#: The integer of the same size, the bits of the fraction, and the bias of the exponent.
_FLOATS = {"cf32": ("<u4", 23, 127), "cf64": ("<u8", 52, 1023)}
_JUDGED = ("cu8", "cs8", "cs16", *_FLOATS)
_MAGIC = {
    "wav": rb"(RIFF|RIFX|RF64|BW64)....WAVE",
    "npy": rb"\x93NUMPY",
    "npz": rb"PK(\x03\x04|\x05\x06)",
    "mat": rb"MATLAB \d",
    "hdf5": rb"(.{512})?\x89HDF\r\n\x1a\n",
    "netcdf": rb"CDF[\x01\x02]",
    "sigmf": rb".{257}ustar(\x0000|  \x00)",
}
_FOREIGN = {
    rb"\x28\xb5\x2f\xfd": "Zstandard data; unpack it with unzstd",
    rb"7z\xbc\xaf\x27\x1c": "a 7-Zip archive; unpack it",
    rb"fLaC[\x00\x80]": "FLAC audio; convert it to WAV",
    rb"\xd0\xcf\x11\xe0\xa1\xb1": "an Excel workbook; save the sheet as CSV",
}


def container_format(head: bytes) -> str | None:
    """The format whose signature ``head`` starts with. One that we know but do not read is refused."""
    for magic, advice in _FOREIGN.items():
        if re.match(magic, head):
            raise InputError(f"it is {advice}")
    return next((name for name, magic in _MAGIC.items() if re.match(magic, head, re.DOTALL)), None)


def check_agreement(given: str | None, evident: str | None) -> None:
    """Refuse a `format` that the contents contradict. Some formats are HDF5 as well as themselves."""
    is_in_hdf5 = "hdf5" in (given, evident) and {given, evident} <= {"hdf5", "mat", "netcdf"}
    if given and evident and given != evident and not is_in_hdf5:
        raise InputError(f"`format` says {given} but the contents are {evident}; leave `format` out")


def is_text(head: bytes) -> bool:
    """Whether ``head`` is lines of text with digits in them, as no raw samples are."""
    printable = len(re.findall(rb"[\t\n\r -~]", head))
    digits = len(re.findall(rb"\d", head))
    has_cells = bool(re.search(rb"\d[\n\r\t,; ]", head))
    return printable > 0.95 * len(head) and digits > 0.3 * len(head) and has_cells


def raw_verdicts(data: bytes) -> Iterator[str]:
    """The raw format of each window of ``data`` that looks like a receiver's output in one format only."""
    windows = (data[start : start + WINDOW_BYTES] for start in range(0, len(data), WINDOW_BYTES))
    return filter(None, map(_judge, windows))


def check_raw_format(data: bytes, format: str, origin: str) -> None:
    """Refuse data of which no part looks like ``format`` while a quarter or more looks like another."""
    if f"c{format.removeprefix('c')}" not in _JUDGED or format == "u8":  # an envelope near zero looks signed
        return
    votes = Counter[str]()
    for verdict in raw_verdicts(data):
        likely = verdict if format.startswith("c") else verdict[1:]  # bytes do not tell real from complex
        if likely == format:
            return
        votes[likely] += 1
    if not votes:
        return
    likely, count = votes.most_common(1)[0]
    if 4 * count >= len(data) // WINDOW_BYTES:
        insist = f" (or `format={format!r}` if you are sure)" if origin != "`format`" else ""
        raise InputError(
            f"{origin} says {format} but the samples look like {likely}; give `format={likely!r}`{insist}"
        )


def _judge(window: bytes) -> str | None:
    """The raw format in which ``window`` is plainly noise or a signal; None if that is not plain."""
    groups = np.frombuffer(window, np.uint8, len(window) // 16 * 16).reshape(-1, 16)
    groups = groups[groups.any(axis=1)]  # digital silence is the same in most formats
    if groups.size < _LEAST_BYTES:
        return None
    low, high = groups.reshape(-1, 2).T
    if _is_sign_extension(low, high):
        return "cs16"
    if _are_centred_bytes(low, high):
        return "cs8"
    if _are_centred_bytes(low ^ 0x80, high ^ 0x80):
        return "cu8"
    for format, (word, fraction_bits, bias) in _FLOATS.items():
        if _are_floats(words := groups.view(word).ravel(), fraction_bits, bias):
            return format if _vary_as_floats(words) else None
    return "cs16" if _is_uniform(low) and _is_hump(high.view(np.int8)) else None


def _is_sign_extension(low: NDArray[Any], high: NDArray[Any]) -> bool:
    """Small 16-bit numbers of both signs: the high byte repeats the low byte's sign."""
    negative = low >= 0x80
    agrees = high == np.where(negative, 0xFF, 0)
    return bool(0.2 < negative.mean() < 0.8 and agrees.mean() > 0.8 and low.view(np.int8).std() > 1)


def _is_hump(values: NDArray[Any]) -> bool:
    """Whether signed bytes lie near zero in one smooth heap, as noise does.

    Clipping read in the wrong format gives a spike instead, and a clean modulation gives separate levels.
    """
    centre, spread = float(values.mean()), float(values.std())
    if not (0.3 < spread < 48 and abs(centre) < 32):
        return False
    levels = np.count_nonzero(np.bincount(values.view(np.uint8)))
    central = np.mean(np.abs(values - centre) < spread / 2)  # 0.38 for Gaussian noise
    return bool(levels > np.clip(2.5 * spread, 2, 40) and (spread < 2 or 0.2 < central < 0.6))


def _are_centred_bytes(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether two series of signed bytes could be the I and Q of one receiver."""
    i, q = first.view(np.int8), second.view(np.int8)
    return bool(_is_hump(i) and _is_hump(q) and 2 / 3 < i.std() / q.std() < 3 / 2 and np.mean(i == q) < 0.8)


def _is_uniform(codes: NDArray[Any]) -> bool:
    """Whether bytes spread evenly around the circle, as the low bytes of large numbers do."""
    return max(_concentration(codes), _concentration(2 * codes)) < 0.15


def _concentration(codes: NDArray[Any]) -> float:
    """From 0 for bytes spread around the circle to 1 for bytes that are all the same."""
    return float(abs(np.exp(2j * np.pi / 256 * codes).mean()))


def _are_floats(words: NDArray[Any], fraction_bits: int, bias: int) -> bool:
    """Whether words, read as floats, have sizes within a few octaves of one another."""
    exponents = ((words >> fraction_bits) & (2 * bias + 1)).astype(np.int64) - bias
    is_zero = exponents == -bias
    if is_zero[::2].mean() > 0.7:  # the lower halves of wider numbers
        return False
    sizes = np.sort(exponents[~is_zero])
    small, large = sizes[sizes.size // 10], sizes[-1 - sizes.size // 10]
    return bool(large - small <= 8 and small > -70 and sizes[-1] < 70)


def _vary_as_floats(words: NDArray[Any]) -> bool:
    """Whether words vary in size and sign, and are not narrower numbers side by side.

    Integers of one size would make the top bytes of a word's two halves alike.
    """
    lanes = words.view(np.uint8).reshape(len(words), -1)
    top, middle = (lanes[:, lane].astype(np.int16) for lane in (-1, words.itemsize // 2 - 1))
    are_alike = np.mean(np.abs(top % 128 - middle % 128) <= 8) > 0.8
    is_steady = min(_concentration(lanes[part::2, -2]) for part in (0, 1)) > 0.98
    has_both_signs = 0.05 < np.mean(top >= 128) < 0.95
    return bool(len(set(words.tolist())) > 4 and has_both_signs and not is_steady and not are_alike)
