"""Raw captures of TI mmWave radars by a DCA1000, as ``(frames, chirps, antennas, samples)``.

The layouts are those of TI's application report SWRA581. A file is 16-bit little-endian words, chirp after chirp.

- Two lanes: each receiver's samples in turn. Complex ones come in pairs, as I₁ I₂ Q₁ Q₂.
- Four lanes: for each sample, a word for every lane, with zeros in an unused one; for complex data four I, then
  four Q.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rfsense.core.errors import InputError
from rfsense.recordings.formats.mmwave_config import Board, Configuration
from rfsense.recordings.frames import Framing, from_parts, read_joined
from rfsense.recordings.recording import Capture, Recording
from rfsense.recordings.source import Source

FORMAT = "dca1000"
_WORD = np.dtype("<i2")
_PART = re.compile(r"(.*_Raw_|adc_data_)(\d+)(\.bin)", re.IGNORECASE)
_PROBE_CHIRPS, _PROBE_ANTENNAS, _PROBE_BYTES = 32, 4, 1 << 22
#: How much lower the mean log spectrum must be under another chirp length, if the size fits and if not.
_BETTER_FIT = (0.4, 0.1)
#: If it does not, this many times the share of the power in one echo, of at least this height, tells as well;
#: but not under a far shorter chirp, whose cells lump echoes together.
_SHARPER, _ECHO_HEIGHT = 1.2, 20.0


def parts_of(path: Path) -> list[Path]:
    """Every file of the capture that `path` belongs to, in order. The recorder numbers them from 0."""
    found = _PART.fullmatch(path.name)
    parts: list[Path] = []
    while found and (part := path.with_name(f"{found[1]}{len(parts)}{found[3]}")).is_file():
        parts.append(part)
    if found and path.is_file() and path not in parts:
        raise InputError(f"{part.name}, an earlier part of this capture, is missing; put it beside this one")
    return parts or [path]


def framing(setup: Configuration, board: Board, head: bytes) -> Framing:
    """The layout of a capture that starts with the bytes `head`."""
    sequence, length, before = struct.unpack("<IIQ", head[:14].ljust(16, b"\0"))
    if sequence == 1 and 1024 <= length <= 1470 and not before:
        raise InputError(
            "the capture still has its network packets' headers; run mmWave Studio's Packet_Reorder_Zerofill "
            "on it first"
        )
    receivers, parts = len(setup.receivers), 1 + setup.is_complex
    lanes = None
    if board.lanes == 4:
        words = np.frombuffer(head[: len(head) // 8 * 8], _WORD).reshape(-1, 4)
        choices = (np.flatnonzero(words.any(axis=0)).tolist(), setup.lanes or [], setup.receivers)
        lanes = next(choice for choice in choices if len(choice) == receivers)
    elif setup.is_complex and setup.samples * (receivers if setup.interleaved else 1) % 2:
        raise InputError(
            f"two lanes carry complex samples in pairs, not {setup.samples} a chirp; check `config`"
        )
    shape = (setup.loops, len(setup.turns) * receivers, setup.samples)
    chirp_words = (4 if lanes else receivers) * setup.samples * parts
    size = setup.loops * len(setup.turns) * chirp_words * _WORD.itemsize
    return Framing(size, _WORD, shape, setup.is_complex, partial(_arrange, setup, lanes))


def _arrange(setup: Configuration, lanes: list[int] | None, words: NDArray[Any]) -> NDArray[Any]:
    frames, receivers, parts = len(words), len(setup.receivers), 1 + setup.is_complex
    if setup.bits < 16:  # the converter's sign is not extended
        words = (words << (16 - setup.bits)) >> (16 - setup.bits)
    samples: NDArray[Any]
    if lanes:
        samples = words.reshape(-1, setup.samples, parts, 4).transpose(0, 3, 1, 2)
        samples = samples if lanes == [0, 1, 2, 3] else samples[:, lanes]
    else:
        samples = words
        if setup.is_complex:
            samples = words.copy().reshape(-1)
            samples[1::4], samples[2::4] = words.reshape(-1)[2::4], words.reshape(-1)[1::4]
        if setup.interleaved:
            samples = samples.reshape(-1, setup.samples, receivers, parts).swapaxes(1, 2)
    samples = samples.reshape(frames, setup.loops, len(setup.turns) * receivers, setup.samples, parts)
    if not setup.is_complex:
        return samples[..., 0]
    return np.stack([samples[..., 1], samples[..., 0]], axis=-1) if setup.q_first else samples


def read(parts: Sequence[Source], setup: Configuration, board: Board) -> Recording:
    """Open a capture, if its size fits the configuration."""
    size, head = sum(part.size for part in parts), read_joined(parts, 0, _PROBE_BYTES)
    layout = framing(setup, board, head)
    stated = (
        f"{layout.size:,} bytes a frame ({' × '.join(map(str, layout.shape))} chirps, antennas and samples)"
    )
    cause = ""
    if setup.frames and math.ceil(size / layout.size) != setup.frames:
        stated = f"{setup.frames * layout.size:,} bytes, in {setup.frames:,} frames of {stated}"
        cause = ", or set its number of frames to 0 if the recording was stopped early"
    elif size >= layout.size and (other := _better_fit(setup, board, head, size, size % layout.size > 0)):
        cause = f" (the samples look like {other})"
    if cause or size < layout.size:
        raise InputError(
            f"the capture has {size:,} bytes, but `config` describes {stated}; give the configuration and "
            f"`board` that it was recorded with{cause}"
        )
    recording = from_parts(parts, layout, FORMAT)
    if recording.warnings and not setup.frames:
        recording.warnings[0] += (
            f"; a wrong `config` does this too: the capture has {size:,} bytes, and it describes {stated}"
        )
    return recording


def _better_fit(setup: Configuration, board: Board, head: bytes, size: int, is_cut: bool) -> str | None:
    """Describe a layout that fits the `size` exactly, if the echoes are plainly sharper under it.

    A wrong configuration leaves a part of a frame, or by chance none, just as a capture that is cut short does.
    """
    lengths = {*range(32, 1025, 16), *range(50, 1001, 50), setup.samples // 4 * 2, setup.samples * 2}
    others = {f"{count} samples a chirp": replace(setup, samples=count) for count in lengths if count >= 8}
    others |= {f"{count} transmitters": replace(setup, turns=[1, 2, 4][:count]) for count in (1, 2, 3)}
    others |= {f"{count} receivers": replace(setup, receivers=[0, 1, 2, 3][:count]) for count in (1, 2, 4)}
    layouts = {name: framing(other, board, head[:4096]) for name, other in others.items()}
    exact = [name for name, layout in layouts.items() if not size % layout.size]
    own_level, own_share = _sharpness(setup, board, head)
    fits = {name: _sharpness(others[name], board, head) for name in exact}
    better = [
        name
        for name, (level, share) in fits.items()
        if level < own_level - _BETTER_FIT[is_cut]
        or (is_cut and share > _SHARPER * own_share and others[name].samples > 0.7 * setup.samples)
    ]
    return max(better, key=lambda name: fits[name][1], default=None)


def _sharpness(setup: Configuration, board: Board, head: bytes) -> tuple[float, float]:
    """The first range-Doppler map's mean logarithm, and its strongest echo's share of the power.

    As echoes are smeared, strong ones raise the first and weak ones lose the second.
    """
    layout = framing(replace(setup, loops=min(setup.loops, _PROBE_CHIRPS)), board, head[:4096])
    if len(head) < layout.size:
        return math.nan, math.nan
    stored = layout.unpack(head[: layout.size])[0, :, :_PROBE_ANTENNAS].swapaxes(0, 1).astype(float)
    stored = stored[[each.any() for each in stored]] if stored.any() else stored  # less any unused lanes
    samples = stored[..., 0] + 1j * stored[..., 1] if setup.is_complex else stored
    taper = np.outer(*(np.hanning(length + 2)[1:-1] for length in samples.shape[1:]))
    spectrum = np.fft.fft2((samples - samples.mean()) * taper, 2 * np.array(taper.shape))
    power = np.abs(spectrum) ** 2 / np.sum(taper**2)
    # Rounding to whole counts is the least noise that there can be.
    height = power.mean(axis=0).max() / max(power.mean(), 1 / 12)
    return float(np.log(power + 1 / 12).mean()), float(height * (height > _ECHO_HEIGHT) / taper.size)


def described(recording: Recording, setup: Configuration, board: Board) -> Recording:
    """The recording with the radar's parameters as its metadata."""
    positions, calibration = setup.array(board)
    middle_s = setup.adc_start_s + setup.samples / setup.sample_rate / 2
    parameters = {
        "radar_configuration": "TI mmWave",
        "chirp_slope": setup.slope,
        "prf": 1 / (len(setup.turns) * (setup.idle_s + setup.ramp_s)),
        "frame_rate": 1 / setup.frame_s,
        "transmitters": len(setup.turns),
        "range_start": 0.0 - setup.range_bias,
        "positions": positions,
        "calibration": calibration,
    }
    if recording.format == FORMAT:
        parameters["axes"] = "frame,chirp,antenna,sample"
    return replace(
        recording,
        sample_rate=setup.sample_rate,
        captures=(Capture(0, setup.start_frequency + setup.slope * middle_s),),
        metadata=recording.metadata | parameters,
    )
