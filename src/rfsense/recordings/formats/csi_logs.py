"""Logs of Wi-Fi channel state information, as ``(packets, [antennas,] subcarriers)`` with their times.

The packed numbers of Intel 5300 and Nexmon logs are decoded by csiread. It is handed whole, checked packets only,
since it trusts their lengths. A log keeps the packets of its commonest kind: one sender, one set of antennas.
"""

from __future__ import annotations

import re
import struct
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.recordings import limits
from rfsense.recordings.recording import Recording
from rfsense.recordings.source import Source

INTEL, NEXMON, ESP32 = "intel5300", "nexmon", "esp32"

_HEAD_BYTES = 1 << 14
_INTEL_CSI, _INTEL_PAYLOAD, _INTEL_HEADER = 0xBB, 0xC1, 21
_INTEL_SUBCARRIERS = 30
#: A capture's first bytes give its byte order and the ticks in a second.
_PCAP = {b"\xd4\xc3\xb2\xa1": ("<", 1e6), b"\xa1\xb2\xc3\xd4": (">", 1e6), b"\x4d\x3c\xb2\xa1": ("<", 1e9)}
_UDP_START, _NEXMON_HEADER, _MOST_PADDING = 42, 18, 64
_CHIPS = {
    0x0001: "4339",
    0x0065: "43455c0",
    0xA6DC: "43455c0",
    0x0003: "4358",
    0xDEAD: "4358",
    0xE834: "4366c0",
    0x006A: "4366c0",
}
_ESP32_LINE = re.compile(rb'^"?CSI_DATA"?,([^\[\n]*)\[([-\d, ]+)\]', re.MULTILINE)
#: The column of the time stamp, by the number of columns before the data, where no header names it.
_ESP32_CLOCK = {24: 18, 25: 18, 14: 9}


def format_of(source: Source) -> str | None:
    """The kind of log that `source` starts as, if any."""
    head = source.read(0, _HEAD_BYTES)
    if head[:4] in _PCAP:
        return NEXMON
    if b"CSI_DATA" in head and _ESP32_LINE.search(head):
        return ESP32
    return INTEL if len(list(_intel_packets(head))) >= 2 else None


def read_intel(source: Source, var: str | None) -> Recording:
    """A log of the Linux 802.11n CSI Tool. The antenna axis runs over receivers and then streams."""
    warnings: list[str] = []
    packets = list(_intel_packets(_contents(source)))
    packets = _commonest(packets, [packet[9:11] for packet in packets], warnings)
    receivers, streams = packets[0][9:11]
    reader = _csiread().Intel(None, nrxnum=3, ntxnum=streams, if_report=False)
    csi = np.empty((len(packets), 3, streams, _INTEL_SUBCARRIERS), np.complex64)
    for row, packet in zip(csi, packets, strict=True):
        reader.pmsg(packet)
        row[:] = reader.csi[0].transpose(1, 2, 0)
        reader.csi[:] = 0
    csi = csi[:, np.sort(np.argsort(-np.abs(csi).sum(axis=(0, 2, 3)))[:receivers])]
    ticks = [int.from_bytes(packet[1:5], "little") for packet in packets]
    return _recording(INTEL, csi.reshape(len(csi), -1, _INTEL_SUBCARRIERS), _unwrapped_s(ticks), warnings)


def read_nexmon(source: Source, var: str | None) -> Recording:
    """A ``.pcap`` of Nexmon's extractor, for one core and one stream."""
    warnings: list[str] = []
    found = list(_nexmon_packets(_contents(source)))
    # A kind is a length, a sender, a core and stream, and a chip.
    kinds = [(len(packet), packet[4:10], packet[12:14], packet[16:18]) for _, packet in found]
    found = _commonest(found, kinds, warnings)
    first = found[0][1]
    subcarriers, version = (len(first) - _NEXMON_HEADER) // 4, int.from_bytes(first[16:18], "little")
    if version not in _CHIPS:
        raise InputError(f"its Wi-Fi chip ({version:#06x}) is not known; save the CSI as .npy")
    reader = _csiread().Nexmon(None, _CHIPS[version], subcarriers * 20 // 64, if_report=False)
    csi = np.empty((len(found), subcarriers), np.complex64)
    for row, (_, packet) in zip(csi, found, strict=True):
        # Later firmware keeps two bytes of the mark for other things.
        reader.pmsg(b"\x11" * 4 + packet[4:])
        row[:] = reader.csi[0]
    return _recording(NEXMON, csi, np.array([time for time, _ in found]), warnings)


def read_esp32(source: Source, var: str | None) -> Recording:
    """The ``CSI_DATA`` lines of Espressif's esp-csi or of ESP32-CSI-Tool. Other lines are skipped."""
    warnings: list[str] = []
    text = _contents(source)
    rows = [
        ([b"", *fields.split(b",")[:-1]], numbers.replace(b",", b" ").split())
        for fields, numbers in _ESP32_LINE.findall(text)
    ]
    rows = _commonest(rows, [(len(fields), len(numbers), *fields[2:3]) for fields, numbers in rows], warnings)
    header = re.search(rb"^type,.*local_timestamp", text, re.MULTILINE)
    clock = header[0].count(b",") if header else _ESP32_CLOCK.get(len(rows[0][0]))
    try:
        pairs = np.array([numbers for _, numbers in rows]).astype(np.float32).reshape(len(rows), -1, 2)
        times = None if clock is None else _unwrapped_s([int(fields[clock]) for fields, _ in rows])
    except (ValueError, IndexError) as error:
        raise InputError("a CSI_DATA line is garbled; remove it, or log at a higher baud rate") from error
    # The imaginary part comes first. The first four bytes can be invalid, whatever the channel.
    return _recording(ESP32, (pairs[..., 1] + 1j * pairs[..., 0])[:, 2:], times, warnings)


def _csiread() -> ModuleType:
    try:
        import csiread
    except ImportError as error:
        raise InputError(
            "reading this log needs csiread; install it with: pip install 'rfsense[csi]'"
        ) from error
    module: ModuleType = csiread
    return module


def _contents(source: Source) -> bytes:
    limits.check_loadable(source.size)
    return source.read(0, source.size)


def _intel_packets(data: bytes) -> Iterator[bytes]:
    """The CSI records, each from its code on, up to the first that is cut or damaged."""
    position = 0
    while size := int.from_bytes(data[position : position + 2]):
        record = data[position + 2 : position + 2 + size]
        if len(record) < size:
            return
        position += 2 + size
        if record[0] == _INTEL_PAYLOAD:
            continue
        if record[0] != _INTEL_CSI or size < _INTEL_HEADER:
            return
        receivers, streams = record[9:11]
        if not (1 <= receivers <= 3 and 1 <= streams <= 3):
            return
        length = (_INTEL_SUBCARRIERS * (16 * receivers * streams + 3) + 7) // 8
        if int.from_bytes(record[17:19], "little") != length or size < _INTEL_HEADER + length:
            return
        # Each chain names its antenna in two bits, and there is no fourth.
        if all(record[16] >> shift & 3 < 3 for shift in (0, 2, 4)):
            yield record


def _nexmon_packets(data: bytes) -> Iterator[tuple[float, bytes]]:
    """The time and the UDP payload of each packet that holds CSI."""
    order, ticks = _PCAP.get(data[:4], ("<", 1e6))
    position = 24
    while position + 16 <= len(data):
        seconds, fraction, size, _ = struct.unpack_from(order + "IIII", data, position)
        payload, position = data[position + 16 + _UDP_START : position + 16 + size], position + 16 + size
        # Some firmware pads the payload.
        fitting = [
            count
            for count in (64, 128, 256)
            if 0 <= len(payload) - _NEXMON_HEADER - 4 * count <= _MOST_PADDING
        ]
        if payload[:2] == b"\x11\x11" and fitting:
            yield seconds + fraction / ticks, payload[: _NEXMON_HEADER + 4 * fitting[0]]


def _commonest(packets: list[Any], kinds: Sequence[Hashable], warnings: list[str]) -> list[Any]:
    if not packets:
        raise InputError("it holds no packet with channel state information; check how it was captured")
    kind, count = Counter(kinds).most_common(1)[0]
    if count < len(packets):
        warnings.append(
            f"left out {len(packets) - count:,} of {len(packets):,} packets, of other senders or antennas"
        )
    return [packet for packet, its in zip(packets, kinds, strict=True) if its == kind]


def _unwrapped_s(microseconds: list[int]) -> NDArray[Any]:
    """Seconds from a 32-bit clock, which starts over every 72 minutes."""
    steps = (np.diff(microseconds) + 2**31) % 2**32 - 2**31
    return np.asarray(np.concatenate([[0], np.cumsum(steps)]) / 1e6)


def _recording(format: str, csi: NDArray[Any], times: NDArray[Any] | None, warnings: list[str]) -> Recording:
    metadata: dict[str, Any] = {"sensor": "csi"}
    if times is not None:
        order = np.argsort(times, kind="stable")
        # An ESP32 reports each part of an aggregated packet, with one time and the same channel.
        is_later = np.diff(times[order]) > 0
        has_changed = np.diff(csi[order].reshape(len(csi), -1), axis=0).any(axis=1)
        order = order[np.r_[True, is_later | has_changed]]
        csi, metadata["frame_time_s"] = csi[order], times[order] - times.min()
    return Recording(format=format, store=csi, metadata=metadata, warnings=warnings)
