"""How stored numbers map to sample values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Coding:
    """Integer storage: a code means ``(code - zero) * scale`` and clips at ``lowest`` and ``highest``."""

    zero: float
    scale: float
    lowest: int
    highest: int


def full_scale_coding(dtype: np.dtype[Any]) -> Coding | None:
    """Map the codes of a recorder's integer type to ±1. An RTL-SDR's bytes have their zero at 127.5."""
    if dtype.kind not in "iu":
        return None
    codes = np.iinfo(dtype)
    if dtype.kind == "u":
        return Coding(codes.max / 2, 2 / codes.max, 0, codes.max)
    return Coding(0.0, -1 / codes.min, codes.min, codes.max)


def narrow_coding(bits: int) -> Coding:
    """Map signed codes that use only the lowest ``bits`` of a wider integer to ±1."""
    half = 1 << (bits - 1)
    return Coding(0.0, 1 / half, -half, half - 1)


def count_coding(dtype: np.dtype[Any], is_iq: bool) -> Coding | None:
    """Keep the integers of an array as counts. Unsigned bytes of I and Q can only be offset binary."""
    if dtype.kind not in "iu":
        return None
    codes = np.iinfo(dtype)
    return Coding(127.5 if is_iq and dtype == np.uint8 else 0.0, 1.0, codes.min, codes.max)


def decoded_dtype(stored: np.dtype[Any], is_iq: bool) -> np.dtype[Any]:
    """Single precision where that loses nothing, else double."""
    is_single = np.can_cast(stored, np.complex64)
    if is_iq or stored.kind == "c":
        return np.dtype(np.complex64 if is_single else np.complex128)
    return np.dtype(np.float32 if is_single else np.float64)


def decode(stored: NDArray[Any], is_iq: bool, coding: Coding | None) -> NDArray[Any]:
    """Turn stored numbers (I/Q pairs along the last axis if ``is_iq``) into contiguous samples."""
    dtype = decoded_dtype(stored.dtype, is_iq)
    values = np.asarray(stored, np.finfo(dtype).dtype if is_iq else dtype, order="C")
    if coding is not None:
        if coding.zero:
            values -= coding.zero
        if coding.scale != 1:
            values *= coding.scale
    return values.view(dtype)[..., 0] if is_iq else values


def as_pairs(samples: NDArray[Any]) -> NDArray[Any]:
    """View complex samples as real ``(..., 2)`` pairs."""
    return samples[..., np.newaxis].view(samples.real.dtype)
