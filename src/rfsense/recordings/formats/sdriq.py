"""SDRangel's ``.sdriq``: a header of 32 bytes with a checksum, then I/Q pairs of 16 or 24 bits."""

from __future__ import annotations

import struct
import zlib
from dataclasses import replace

from rfsense.core.errors import InputError
from rfsense.recordings.captures import unix_time
from rfsense.recordings.coding import narrow_coding
from rfsense.recordings.formats import raw
from rfsense.recordings.recording import Capture, Recording
from rfsense.recordings.source import Source

FORMAT = "sdriq"
_HEADER = struct.Struct("<IQQI4xI")
_STORED = {16: "cs16", 24: "cs32"}
#: Older releases count the time in seconds, and newer ones in milliseconds, which passed this in 1973.
_LEAST_MILLISECONDS = 10**11


def has_header(head: bytes) -> bool:
    """Whether ``head`` starts with a header whose checksum is right."""
    if len(head) < _HEADER.size:
        return False
    *_, bits, checksum = _HEADER.unpack_from(head)
    return bits in _STORED and checksum == zlib.crc32(head[: _HEADER.size - 4])


def read(source: Source, var: str | None) -> Recording:
    """Open a recording. Samples of 24 bits lie in the low bytes of 32."""
    head = source.read(0, _HEADER.size)
    if not has_header(head):
        raise InputError(
            "its header is damaged, or older than SDRangel's checksums; mend it with SDRangel's rescuesdriq"
        )
    rate, tuning, stamp, bits, _ = _HEADER.unpack(head)
    time = unix_time(stamp / 1000 if stamp > _LEAST_MILLISECONDS else stamp)
    return replace(
        raw.read(source, _STORED[bits], _HEADER.size),
        format=FORMAT,
        coding=narrow_coding(bits),
        sample_rate=float(rate) or None,
        captures=(Capture(0, float(tuning) or None, time),),
    )
