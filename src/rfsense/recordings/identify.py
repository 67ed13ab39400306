"""Telling a format from the data: containers by their first bytes, raw samples by their statistics."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError

HEAD_BYTES = 1024
WINDOW_BYTES = 4096
_LEAST_BYTES = 1024
_MOST_WINDOWS = 16
_MAGIC = {
    "wav": rb"(RIFF|RIFX|RF64|BW64)....WAVE",
    "npy": rb"\x93NUMPY",
    "npz": rb"PK(\x03\x04|\x05\x06)",
    "mat": rb"MATLAB \d",
    "hdf5": rb"(.{512})?\x89HDF\r\n\x1a\n",
    "sigmf": rb".{257}ustar(\x0000|  \x00)",
}


def container_format(head: bytes) -> str | None:
    """The format whose signature ``head`` starts with."""
    return next((name for name, magic in _MAGIC.items() if re.match(magic, head, re.DOTALL)), None)


def is_text(head: bytes) -> bool:
    """Whether ``head`` is lines of text with digits in them, as no raw samples are."""
    printable = len(re.findall(rb"[\t\n\r -~]", head))
    digits = len(re.findall(rb"\d", head))
    return (
        printable > 0.95 * len(head) and digits > 0.3 * len(head) and bool(re.search(rb"\d[\n\r\t,; ]", head))
    )


def likely_raw_formats(data: bytes) -> Counter[str]:
    """For each raw format, the windows of ``data`` that look like a receiver's output in that format only."""
    step = max(WINDOW_BYTES, len(data) // _MOST_WINDOWS // 16 * 16)
    windows = (data[start : start + WINDOW_BYTES] for start in range(0, len(data), step))
    verdicts = (_judge(window) for window in windows if len(window) >= _LEAST_BYTES)
    return Counter(verdict for verdict in verdicts if verdict)


def check_raw_format(data: bytes, format: str, origin: str) -> None:
    """Refuse data of which no part looks like ``format`` while several parts look like another."""
    votes = likely_raw_formats(data)
    if not votes or format in votes:
        return
    likely, count = votes.most_common(1)[0]
    if 4 * count >= min(_MOST_WINDOWS, len(data) // WINDOW_BYTES):
        insist = f" (or --format {format} if you are sure)" if origin != "--format" else ""
        raise InputError(
            f"{origin} says {format} but the samples look like {likely}; give --format {likely}{insist}"
        )


def _judge(window: bytes) -> str | None:
    """The raw format in which ``window`` is plainly noise or a signal; None if that is not plain."""
    groups = np.frombuffer(window, np.uint8, len(window) // 16 * 16).reshape(-1, 16)
    groups = groups[groups.any(axis=1)]  # digital silence is the same in most formats
    if groups.size < _LEAST_BYTES // 2:
        return None
    low, high = groups.reshape(-1, 2).T
    if _is_sign_extension(low, high):
        return "cs16"
    if _are_centred_bytes(low, high):
        return "cs8"
    if _are_centred_bytes(low ^ 0x80, high ^ 0x80):
        return "cu8"
    if _are_floats(groups.view("<u4").ravel(), 23, 127):
        return "cf32"
    if _are_floats(groups.view("<u8").ravel(), 52, 1023):
        return "cf64"
    return "cs16" if _is_uniform(low) and _is_hump(high.view(np.int8), least_spread=0.3) else None


def _is_sign_extension(low: NDArray[Any], high: NDArray[Any]) -> bool:
    """Small 16-bit numbers of both signs: the high byte repeats the low byte's sign."""
    negative = low >= 0x80
    agrees = high == np.where(negative, 0xFF, 0)
    return bool(0.2 < negative.mean() < 0.8 and agrees.mean() > 0.8 and low.view(np.int8).std() > 1)


def _is_hump(values: NDArray[Any], least_spread: float) -> bool:
    """Whether signed bytes cluster around zero, leaving no gaps as the levels of a clean modulation do."""
    spread = float(values.std())
    levels = np.count_nonzero(np.bincount(values.view(np.uint8)))
    return least_spread < spread < 48 and abs(values.mean()) < 32 and levels > min(2.5 * spread, 40)


def _are_centred_bytes(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether two series of signed bytes could be the I and Q of one receiver."""
    i, q = first.view(np.int8), second.view(np.int8)
    return (
        _is_hump(i, 0.3) and _is_hump(q, 0.3) and 2 / 3 < i.std() / q.std() < 3 / 2 and np.mean(i == q) < 0.8
    )


def _is_uniform(codes: NDArray[Any]) -> bool:
    """Whether bytes spread evenly around the circle, as the low bytes of large numbers do."""
    turns = np.exp(2j * np.pi / 256 * codes)
    return bool(max(abs(turns.mean()), abs((turns**2).mean())) < 0.15)


def _are_floats(words: NDArray[Any], fraction_bits: int, bias: int) -> bool:
    """Whether words, read as floats, have both signs and sizes within a few octaves in both I and Q."""
    exponents = ((words >> fraction_bits) & (2 * bias + 1)).astype(np.int64) - bias
    is_zero = exponents == -bias
    if max(is_zero[::2].mean(), is_zero[1::2].mean()) > 0.7:
        return False
    sizes = np.sort(exponents[~is_zero])
    small, large = sizes[sizes.size // 10], sizes[-1 - sizes.size // 10]
    negative = np.mean(words >> (8 * words.itemsize - 1))
    return bool(large - small <= 8 and small > -70 and sizes[-1] < 70 and 0.1 < negative < 0.9)
