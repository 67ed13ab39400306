"""Headerless I/Q pairs, as rtl_sdr, hackrf_transfer, GNU Radio, GQRX and URH write them."""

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

DTYPES: dict[str, np.dtype[Any]] = {
    "cu8": np.dtype("u1"),
    "cs8": np.dtype("i1"),
    "cs16": np.dtype("<i2"),
    "cf32": np.dtype("<f4"),
    "cf64": np.dtype("<f8"),
}


def read(source: Source, format: str) -> Recording:
    """Open the whole of ``source`` as pairs of the type ``format``."""
    warnings: list[str] = []
    store = interleaved(Extents(source, [(0, source.size)]), DTYPES[format], 1, True, warnings)
    coding = full_scale_coding(DTYPES[format])
    return Recording(
        format=format,
        store=store,
        is_iq=True,
        coding=coding,
        full_scale=1.0 if coding else None,
        warnings=warnings,
    )


def format_of(dtype: np.dtype[Any], is_iq: bool) -> str | None:
    """The raw format that stores such numbers, if there is one."""
    return next((name for name, stored in DTYPES.items() if is_iq and stored == dtype), None)


def write(file: IO[bytes], blocks: Iterable[NDArray[Any]], format: str) -> None:
    """Write one channel as pairs of the type ``format``."""
    for block in blocks:
        if block.ndim != 1:
            raise InputError(f"a raw file holds one channel, not {block.ndim} axes; write .npz, .mat or .npy")
        file.write(_encode(block, format).data)


def _encode(samples: NDArray[Any], format: str) -> NDArray[Any]:
    """Turn samples into stored pairs. The integer formats span ±1, and refuse what would clip."""
    dtype = DTYPES[format]
    pairs = as_pairs(samples.astype(np.result_type(samples, np.complex64), copy=False))
    coding = full_scale_coding(dtype)
    if coding is not None:
        peak = np.abs(pairs).max(initial=0)
        if not peak <= 1 + 1e-6:
            raise InputError(
                f"{format} holds values within ±1 but these reach {peak:.3g}; scale them or use cf32"
            )
        pairs = np.rint(pairs / coding.scale + coding.zero).clip(coding.lowest, coding.highest)
    return np.ascontiguousarray(pairs, dtype)
