"""WAV as SDR programs write it: RIFF or RF64, with their own chunks and often a wrong length.

Audio libraries trust the length field and know nothing of KiwiSDR's repeated data chunks, so the chunks
are walked here.
"""

from __future__ import annotations

import contextlib
import itertools
import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.recordings import limits
from rfsense.recordings.captures import unix_time
from rfsense.recordings.coding import Coding, full_scale_coding
from rfsense.recordings.names import NameHints, hints_in_name, names_audio
from rfsense.recordings.recording import Capture, Recording
from rfsense.recordings.source import Source
from rfsense.recordings.stores import Derived, Extents, Key, Store, interleaved, section, without_axis

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_WRAP = 1 << 32
_CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9_ ]{3}")
_USUAL_CHUNKS = re.compile(rb"fmt |data|LIST|JUNK|junk|auxi|kiwi|fact|bext|cue |id3 |ID3 |PEAK|iXML")
_PADDING_BYTES = 4096
_TRAILER = re.compile(rb"TAG|ID3|\x00{1,%d}\Z" % _PADDING_BYTES)
#: Chunks that follow the samples are looked for in so many last bytes, and no chunk of settings is longer.
_TAIL_BYTES = 64 << 10
#: A KiwiSDR writes any number of data chunks. Smaller ones than this count towards the limit on chunks.
_LEAST_DATA_BYTES = 256
#: Two times that differ by more than this are in different zones.
_LEAST_ZONE_OFFSET = timedelta(minutes=29)
#: What a program leaves in the 32 bits of the tuning when it has none, or one that does not fit.
_NO_TUNING = (0, _WRAP // 2 - 1, _WRAP // 2, _WRAP - 1)
#: One field in 10,000 becomes a multiple of this step by chance when up to so many wraps are undone.
_TUNING_STEP, _MOST_WRAPS = 50_000, 5
#: Left and right are compared in so many stretches of so many frames. If those are silent, sound is sought
#: in so many frames from the start.
_STRETCHES, _STRETCH_FRAMES, _SOUGHT_FRAMES = 16, 1024, 1 << 24
_AS_IQ = "I,Q"
_TYPES = {
    (_PCM, 1): "u1",
    (_PCM, 2): "i2",
    (_PCM, 3): "V3",
    (_PCM, 4): "i4",
    (_FLOAT, 4): "f4",
    (_FLOAT, 8): "f8",
}


@dataclass
class _Chunks:
    """A walk through the chunks of one file."""

    source: Source
    file: IO[bytes]
    order: str
    bodies: dict[bytes, bytes] = field(default_factory=dict)
    data: list[tuple[int, int]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def walk(self) -> None:
        position, others = 12, 0
        while chunk := self._header(position):
            name, size = chunk
            position += 8
            if name == b"data":
                size = self._data_size(position, size)
                self.data.append((position, size))
            elif name in (b"fmt ", b"ds64", b"auxi", b"kiwi") and name not in self.bodies:
                self.bodies[name] = self._read(position, min(size, _TAIL_BYTES))
            is_samples = name == b"kiwi" or (name == b"data" and size >= _LEAST_DATA_BYTES)
            others += not is_samples
            limits.check_limit("chunks", others, limits.MAX_CHUNKS, "save the recording again")
            position = self._after(position, size)

    def _read(self, position: int, count: int) -> bytes:
        self.file.seek(min(position, self.source.size))
        return self.file.read(count)

    def _header(self, position: int) -> tuple[bytes, int] | None:
        header = self._read(position, 8)
        if len(header) < 8 or not _CHUNK_NAME.match(header):
            return None
        return struct.unpack(self.order + "4sI", header)

    def _after(self, start: int, size: int) -> int:
        """Where the next chunk starts. An odd length is padded, except by writers that forget to."""
        end = start + size
        return end + 1 if size % 2 and not _USUAL_CHUNKS.match(self._read(end, 4)) else end

    def _is_boundary(self, position: int) -> bool:
        """Whether the file ends at ``position`` or goes on with something other than samples."""
        left = self.source.size - position
        if left < 8:
            return left >= -1
        chunk = self._header(position)
        if left < _TAIL_BYTES and _TRAILER.match(self._read(position, min(left, _PADDING_BYTES + 1))):
            return True
        return chunk is not None and (chunk[1] <= left - 8 or bool(_USUAL_CHUNKS.match(chunk[0])))

    def _data_size(self, start: int, stated: int) -> int:
        """The true length of a data chunk, whose field may be zero, stale, or wrapped past 4 GB."""
        if stated == _WRAP - 1 and len(self.bodies.get(b"ds64", b"")) >= 16:
            (stated,) = struct.unpack_from("<Q", self.bodies[b"ds64"], 8)
        present = self.source.size - start
        unwrapped = stated + max(0, present - stated) // _WRAP * _WRAP
        for size in (unwrapped, stated):
            if size <= present and self._is_boundary(self._after(start, size)):
                break
        else:
            size = self._end_of_samples(start) - start
        if size != stated:
            self.warnings.append(
                f"the header gives {stated:,} bytes of samples but {size:,} are there; read those"
            )
        return size

    def _end_of_samples(self, start: int) -> int:
        """The end of the file, less any chunks that were appended to the samples."""
        tail = max(start, self.source.size - _TAIL_BYTES)
        end = self.source.size
        for found in reversed(list(_USUAL_CHUNKS.finditer(self._read(tail, _TAIL_BYTES)))):
            position = tail + found.start()
            chunk = self._header(position)
            if chunk and end - (position + 8 + chunk[1]) in (0, 1):
                end = position
        return end


def read(source: Source, var: str | None) -> Recording:
    """Open a WAV file. Channels pair up as I and Q; an odd number of them, or two equal ones, are real."""
    with source.open() as file:
        chunks = _Chunks(source, file, ">" if file.read(4) == b"RIFX" else "<")
        chunks.walk()
    if len(chunks.bodies.get(b"fmt ", b"")) < 16 or not chunks.data:
        missing = "format" if chunks.data else "data"
        raise InputError(f"the WAV file has no {missing} chunk: it is damaged or cut short; copy it again")
    dtype, channels, rate = _sample_format(chunks.bodies[b"fmt "], chunks.order)
    is_iq = channels % 2 == 0
    store = interleaved(Extents(source, chunks.data), dtype, channels // (1 + is_iq), is_iq, chunks.warnings)
    coding = Coding(128.0, 2.0**-7, 0, 255) if dtype.kind == "u" else full_scale_coding(dtype)
    if dtype.kind == "V":
        store, coding = _widened(store, chunks.order), Coding(0.0, 2.0**-31, -(2**31), 2**31 - 256)
    named = hints_in_name(source.path, is_raw=False)
    capture = _capture(chunks.bodies.get(b"auxi", b""), rate, named, chunks.warnings)
    recording = Recording(
        format="wav",
        store=store,
        is_iq=is_iq,
        coding=coding,
        full_scale=1.0 if coding else None,
        sample_rate=float(rate) or None,
        captures=(capture,),
        warnings=chunks.warnings,
    )
    if is_iq and var == _AS_IQ:
        return replace(recording, variable=var)
    if channels == 2 and _is_mono(store):
        recording.warnings.append(
            "its left and right channels are equal, so it was read as real audio without a tuning; "
            f"give `var={_AS_IQ!r}` if they are I and Q"
        )
        return _as_audio(replace(recording, store=without_axis(section(store, 1, 0, 1), 1), is_iq=False))
    if not names_audio(source.path):
        return recording
    if is_iq:  # these programs record their raw I/Q mode and broadcast stereo under one name
        recording.warnings.append(
            "its name says audio, but left and right differ and were read as I and Q; if it is stereo sound, "
            "save it as mono"
        )
    return recording if is_iq else _as_audio(recording)


def is_audio(recording: Recording) -> bool:
    """Whether a recording is a demodulator's output, whose frequencies are no offsets from the receiver's tuning."""
    return recording.format == "wav" and recording.metadata.get("content") == "audio"


def _as_audio(recording: Recording) -> Recording:
    return replace(
        recording, captures=(Capture(0, None, recording.start_time),), metadata={"content": "audio"}
    )


def _is_mono(store: Store) -> bool:
    """Whether ``(frames, 2)`` hold the same sound twice. Silence, as under a squelch, shows nothing."""
    frames = store.shape[0]
    starts = range(0, frames, max(frames // _STRETCHES, _STRETCH_FRAMES))
    spread = (store[slice(start, start + _STRETCH_FRAMES), slice(None)] for start in starts)
    size = _SOUGHT_FRAMES // 256
    from_start = (
        store[slice(start, start + size), slice(None)]
        for start in range(0, min(frames, _SOUGHT_FRAMES), size)
    )
    has_sound = False
    for index, stretch in enumerate(itertools.chain(spread, from_start), 1):
        left, right = stretch.T
        if (left != right).any():
            return False
        has_sound = has_sound or bool((left != left[0]).any())
        if has_sound and index >= len(starts):
            return True
    return False


def _sample_format(body: bytes, order: str) -> tuple[np.dtype[Any], int, int]:
    code, channels, rate, _, frame_bytes, bits = struct.unpack_from(order + "HHIIHH", body)
    if code == _EXTENSIBLE and len(body) >= 26:
        (code,) = struct.unpack_from(order + "H", body, 24)
    width = -(-bits // 8)
    if (code, width) not in _TYPES:
        raise InputError(
            f"WAV encoding {code} with {bits} bits is not plain PCM or float; save it as one of those"
        )
    if not channels or frame_bytes != channels * width:
        raise InputError(
            f"the WAV header contradicts itself: {channels} channel(s) of {bits} bits in frames of "
            f"{frame_bytes} bytes; save the recording again"
        )
    return np.dtype(order + _TYPES[code, width]), channels, rate


def _widened(store: Store, order: str) -> Store:
    """Put 24-bit codes into the upper bytes of 32-bit ones."""

    def read(key: Key) -> NDArray[Any]:
        packed = store[key][..., np.newaxis].view(np.uint8)
        words = np.zeros((*packed.shape[:-1], 4), np.uint8)
        for byte in range(3):
            words[..., byte + (order == "<")] = packed[..., byte]
        return words.view(order + "i4")[..., 0]

    return Derived(store.shape, np.dtype(order + "i4"), read)


def _capture(auxi: bytes, rate: int, named: NameHints, warnings: list[str]) -> Capture:
    """Tuning and time from an ``auxi`` chunk: XML for SDR Console, binary for SDR#, SDRuno, HDSDR and SDRangel."""
    text = auxi.replace(b"\0", b"")
    if text.startswith((b"<", b"\xff\xfe")) or b"RadioCenterFreq" in text:
        tuning = re.search(rb'\bRadioCenterFreq="(\d{1,12}(\.\d+)?)"', text)
        seconds = re.search(rb'\bUTCSeconds="([1-9]\d{0,9})"', text)
        hertz = float(tuning[1]) if tuning else 0.0
        return Capture(0, hertz or None, unix_time(int(seconds[1])) if seconds else None)
    if len(auxi) < 36:
        return Capture(0)
    (tuning_field,) = struct.unpack_from("<I", auxi, 32)
    start_time = _start_time(auxi, rate, named.start_time)
    if tuning_field in _NO_TUNING:
        return Capture(0, None, start_time)
    hertz, in_name = _unwrapped(tuning_field, named.center_frequency), named.center_frequency or 0
    if hertz < _WRAP <= in_name:
        warnings.append(
            f"the header's tuning, {hertz:,.0f} Hz, was used although the name says {in_name:,.0f} Hz; "
            "give `center_frequency` if it is wrong"
        )
    return Capture(0, hertz, start_time)


def _unwrapped(stated: int, named: float | None) -> float:
    """The tuning of which `stated` is the lowest 32 bits. A name can say how often it wrapped, but never replaces it.

    Wrapping spoils a round number, so a round field did not wrap, and one that becomes round when unwrapped did.
    """
    if stated % 1000 == 0:
        return float(stated)
    if named:
        nearest = stated + max(round((named - stated) / _WRAP), 0) * _WRAP
        if abs(nearest / named - 1) < 0.01:
            return float(nearest)
    tunings = (stated + wraps * _WRAP for wraps in range(1, _MOST_WRAPS + 1))
    return float(next((tuning for tuning in tunings if tuning % _TUNING_STEP == 0), stated))


def _start_time(auxi: bytes, rate: int, named: datetime | None) -> datetime | None:
    """The chunk's time has no zone. It is UTC, unless the name's UTC shows otherwise or SDRangel wrote it.

    SDRangel writes local time, and is known by a stop time that stays empty and by the sample rate after the tuning.
    """
    if auxi[16:32] == bytes(16) and auxi[36:40] == struct.pack("<I", rate):
        return None
    year, month, _, day, hour, minute, second, millisecond = struct.unpack_from("<8H", auxi)
    with contextlib.suppress(ValueError):
        time = datetime(year, month, day, hour, minute, second, 1000 * millisecond, UTC)
        return named if named and abs(time - named) > _LEAST_ZONE_OFFSET else time
    return None


def write(file: IO[bytes], blocks: Iterable[NDArray[Any]], rate: float | None, capture: Capture) -> None:
    """Write one channel as 32-bit floats: stereo for I and Q, mono if real, and RF64 past 4 GB."""
    if rate is None or not 1 <= rate < _WRAP or abs(round(rate) / rate - 1) > 1e-6:
        raise InputError("WAV needs a sample rate that is a whole number of hertz; give one, or write SigMF")
    file.write(_header(0, 1, round(rate), capture))
    size, channels = 0, 1
    for block in blocks:
        if block.ndim != 1:
            raise InputError(f"WAV holds one channel, not an array of {block.ndim} axes; write .npz or .mat")
        channels = 2 if block.dtype.kind == "c" else 1
        size += file.write(np.ascontiguousarray(block, "<c8" if channels == 2 else "<f4").data)
    file.seek(0)
    file.write(_header(size, channels, round(rate), capture))


def _header(size: int, channels: int, rate: int, capture: Capture) -> bytes:
    frame = 4 * channels
    chunks = struct.pack("<4sIHHIIHH", b"fmt ", 16, _FLOAT, channels, rate, rate * frame % _WRAP, frame, 32)
    frequency = round(capture.center_frequency or 0)
    if 0 < frequency < _WRAP:
        chunks += struct.pack("<4sI32xI32x", b"auxi", 68, frequency)
    elif frequency > 0:  # only SDR Console's form of the chunk has room
        xml = f'<?xml version="1.0"?><SDR-XML-Root><Definition RadioCenterFreq="{frequency}"/></SDR-XML-Root>'
        chunks += struct.pack("<4sI", b"auxi", 2 * len(xml)) + xml.encode("utf-16-le")
    total = 48 + len(chunks) + size
    if total < _WRAP - 1:  # the JUNK chunk keeps room for ds64
        start = struct.pack("<4sI4s4sI28x", b"RIFF", total, b"WAVE", b"JUNK", 28)
    else:
        start = struct.pack("<4si4s4sIQQQI", b"RF64", -1, b"WAVE", b"ds64", 28, total, size, size // frame, 0)
    return start + chunks + struct.pack("<4sI", b"data", size if total < _WRAP - 1 else _WRAP - 1)
