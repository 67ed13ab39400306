"""Headerless I/Q pairs or real samples, as rtl_sdr, hackrf_transfer, GNU Radio, GQRX and URH write them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.recordings.coding import as_pairs, full_scale_coding
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import Source
from rfsense.recordings.stores import Extents, interleaved

REAL: dict[str, np.dtype[Any]] = {
    "u8": np.dtype("u1"),
    "s8": np.dtype("i1"),
    "u16": np.dtype("<u2"),
    "s16": np.dtype("<i2"),
    "s32": np.dtype("<i4"),
    "f32": np.dtype("<f4"),
    "f64": np.dtype("<f8"),
}
COMPLEX = {f"c{name}": dtype for name, dtype in REAL.items()}
DTYPES = COMPLEX | REAL


def read(source: Source, format: str, start: int = 0) -> Recording:
    """Open ``source``, from the byte ``start`` on, as samples of the type ``format``."""
    warnings: list[str] = []
    dtype, is_iq = DTYPES[format], format in COMPLEX
    store = interleaved(Extents(source, [(start, source.size - start)]), dtype, 1, is_iq, warnings)
    coding = full_scale_coding(dtype)
    return Recording(
        format=format,
        store=store,
        is_iq=is_iq,
        coding=coding,
        full_scale=1.0 if coding else None,
        warnings=warnings,
    )


def format_of(dtype: np.dtype[Any], is_iq: bool) -> str | None:
    """The raw format that stores such numbers, if there is one."""
    return next((name for name, stored in (COMPLEX if is_iq else REAL).items() if stored == dtype), None)


def write(file: IO[bytes], blocks: Iterable[NDArray[Any]], format: str) -> None:
    """Write one channel as numbers of the type ``format``."""
    for block in blocks:
        if block.ndim != 1:
            raise InputError(f"a raw file holds one channel, not {block.ndim} axes; write .npz, .mat or .npy")
        file.write(_encode(block, format).data)


def _encode(samples: NDArray[Any], format: str) -> NDArray[Any]:
    """Turn samples into stored numbers. The integer formats span ±1, and refuse what would clip."""
    dtype, numbers = DTYPES[format], samples
    if format in COMPLEX:
        numbers = as_pairs(samples.astype(np.result_type(samples, np.complex64), copy=False))
    elif samples.dtype.kind == "c":
        raise InputError(f"{format} holds real samples but these are complex; write c{format}")
    coding = full_scale_coding(dtype)
    if coding is not None:
        peak = np.abs(numbers).max(initial=0)
        if not peak <= 1 + 1e-6:
            raise InputError(
                f"{format} holds values within ±1 but these reach {peak:.3g}; scale them or use cf32"
            )
        numbers = numbers.astype(np.result_type(numbers, dtype, np.float32), copy=False)
        numbers = np.rint(numbers / coding.scale + coding.zero).clip(coding.lowest, coding.highest)
    return np.ascontiguousarray(numbers, dtype)
