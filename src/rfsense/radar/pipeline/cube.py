"""A recording seen as range cells × blocks × pulses × antennas, read a part at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.radar.pipeline.settings import Radar
from rfsense.recordings.recording import Recording
from rfsense.signals.ranging import checked_waveform
from rfsense.signals.ranging import compress_pulses as compress_pulses
from rfsense.signals.ranging import range_fft as range_fft

AXES = ("range", "frame", "pulse", "antenna")
_ALIASES = {"sample": "range", "chirp": "pulse", "channel": "antenna"}
SERIES_CPI = 8
#: The most pulses × antennas in one block, and the most samples in one FMCW chirp or waveform.
MOST_CHANNELS = 1 << 15
MOST_FAST_TIME = 1 << 16
_READ_SAMPLES = 1 << 22


def parse_axes(axes: str | Sequence[str] | None, shape: tuple[int, ...]) -> tuple[str | None, ...]:
    """A name for each axis of `shape`. Axes of length 1 may go unnamed, and get None."""
    long_axes = sum(size != 1 for size in shape)
    if axes is None and long_axes > 1:
        raise InputError(f"the array has shape {shape}; name its axes in order, such as `axes='range,pulse'`")
    words = ["pulse"] if axes is None else axes.split(",") if isinstance(axes, str) else axes
    cleaned = [word.strip().lower().removesuffix("s") for word in words]
    names = [check_choice(_ALIASES.get(word, word), AXES, "name in `axes`") for word in cleaned]
    if len(set(names)) < len(names):
        raise InputError(f"`axes={','.join(words)!r}` names an axis twice; name each once")
    if len(names) == len(shape):
        return tuple(names)
    if len(names) != long_axes:
        raise InputError(
            f"`axes={','.join(words)!r}` does not fit an array of shape {shape}; "
            f"give {long_axes} of range, pulse, antenna and frame, in the array's order"
        )
    remaining = iter(names)
    return tuple(None if size == 1 else next(remaining) for size in shape)


def _lacks_quadrature(samples: Array) -> bool:
    """Whether complex samples are real ones in disguise: I or Q is empty, or one is a copy of the other."""
    parts = samples.real, samples.imag
    return bool(samples.any()) and (not all(part.any() for part in parts) or np.array_equal(*parts))


class Cube:
    """Range cells after any pulse compression or range FFT. Each frame is cut into blocks of `pulses`."""

    def __init__(
        self,
        recording: Recording,
        axes: str | Sequence[str] | None,
        cpi: int | None,
        radar: Radar,
        role: str = "",
    ) -> None:
        self.recording, self.radar, self._role = recording, radar, role
        with self._named():
            self._lay_out(axes, cpi)

    @contextmanager
    def _named(self) -> Iterator[None]:
        """Start errors with the `role`, which tells a training recording from the one under test."""
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._role}{error}") from error

    def _lay_out(self, axes: str | Sequence[str] | None, cpi: int | None) -> None:
        recording, radar = self.recording, self.radar
        if recording.samples is None:
            raise InputError("radar data cannot come from a pipe; save it to a file first")
        self.axes = parse_axes(axes, recording.shape)
        sizes = dict.fromkeys(AXES, 1) | dict(zip(self.axes, recording.shape, strict=True))
        self.fast_time, self.antennas = sizes["range"], sizes["antenna"]
        self.is_real = recording.dtype.kind != "c"
        self.waveform = None if radar.waveform is None else checked_waveform(radar.waveform, self.fast_time)
        self.ranges = self._count_ranges()
        single_cell = self.fast_time == 1 and sizes["frame"] == 1
        self.pulses = cpi if cpi is not None else SERIES_CPI if single_cell else sizes["pulse"]
        self._check(sizes["pulse"])
        self.blocks_per_frame = sizes["pulse"] // self.pulses
        self.blocks = self.blocks_per_frame * sizes["frame"]

    def _count_ranges(self) -> int:
        if self.waveform is not None:
            return self.fast_time - len(self.waveform) + 1
        return self.fast_time // 2 if self.radar.fmcw and self.is_real else self.fast_time

    def _check(self, recorded_pulses: int) -> None:
        if 0 in self.recording.shape:
            raise InputError(f"the array has shape {self.recording.shape} and holds no samples")
        if self.pulses % 1 or not 1 <= self.pulses <= recorded_pulses:
            raise InputError(
                f"a block of {self.pulses} pulses does not fit the {recorded_pulses} on the pulse axis; "
                "check `cpi` and `axes`"
            )
        if not 2 <= self.pulses * self.antennas <= MOST_CHANNELS:
            raise InputError(
                f"a block of {self.pulses:,} pulses × {self.antennas:,} antennas must hold 2 to "
                f"{MOST_CHANNELS:,} samples; set its pulses with `cpi`, such as `cpi=16`, or check `axes`"
            )
        if self.antennas % self.radar.transmitters:
            raise InputError(
                f"{self.antennas} antennas do not divide among {self.radar.transmitters} transmitters; "
                "check `transmitters` and `axes`"
            )
        if self.radar.fmcw and not 4 <= self.fast_time <= MOST_FAST_TIME:
            raise InputError(
                f"an FMCW chirp needs 4 to {MOST_FAST_TIME:,} samples on the range axis, not "
                f"{self.fast_time:,}; check `axes`"
            )
        if self.waveform is not None and len(self.waveform) > MOST_FAST_TIME:
            raise InputError(f"the waveform has over {MOST_FAST_TIME:,} samples; give one pulse of it")

    def read(self, ranges: range, blocks: range) -> Array:
        """Complex samples of shape ``(ranges, blocks, pulses, antennas)``."""
        per_frame = self.blocks_per_frame
        parts = []
        for frame in range(blocks.start // per_frame, (blocks.stop - 1) // per_frame + 1):
            first = max(blocks.start - frame * per_frame, 0) * self.pulses
            last = min(blocks.stop - frame * per_frame, per_frame) * self.pulses
            rows = self._rows(ranges)
            step = max(1, _READ_SAMPLES // (len(rows) * self.antennas))
            for start in range(first, last, step):
                with self._named():
                    stored = self._stored(rows, frame, start, min(start + step, last))
                    parts.append(self._to_range(stored, ranges))
        samples = np.concatenate(parts, axis=1)
        return samples.reshape(len(ranges), len(blocks), self.pulses, self.antennas)

    def _rows(self, ranges: range) -> range:
        """The stored rows that these range cells are made from."""
        if self.waveform is not None:
            return range(ranges.start, ranges.stop + len(self.waveform) - 1)
        return range(self.fast_time) if self.radar.fmcw else ranges

    def _stored(self, rows: range, frame: int, start: int, stop: int) -> Array:
        """``(rows, pulses, antennas)`` as they are in the file."""
        wanted = {"range": slice(rows.start, rows.stop), "frame": slice(frame, frame + 1)}
        wanted["pulse"] = slice(start, stop)
        samples = self.recording[tuple(wanted.get(name or "", slice(None)) for name in self.axes)]
        order = sorted(range(samples.ndim), key=lambda axis: AXES.index(self.axes[axis] or "frame"))
        return samples.transpose(order).reshape(len(rows), stop - start, self.antennas)

    def _to_range(self, samples: Array, ranges: range) -> Array:
        if self.radar.fmcw:
            return range_fft(samples, axis=0)[ranges.start : ranges.stop].copy()
        if self.is_real or _lacks_quadrature(samples):
            raise InputError(
                "the samples are real-valued, and Doppler processing needs I and Q; give complex samples, "
                "add `fmcw=True` for raw FMCW beat samples, or use rfsense.radar.cfar on a power map"
            )
        return samples if self.waveform is None else compress_pulses(samples, self.waveform, axis=0)
