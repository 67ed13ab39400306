"""A recording seen as range cells × blocks × pulses × antennas, read a part at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.radar.aperture import Aperture
from rfsense.radar.pipeline.axes import AXES, parse_axes
from rfsense.radar.pipeline.sample_faults import coarse_step, lacks_quadrature, refuse_copies
from rfsense.radar.pipeline.settings import Radar
from rfsense.recordings.frames import FramePipe
from rfsense.recordings.recording import Recording
from rfsense.signals.ranging import checked_waveform, mirror_signs, signed_counts, wrapped_bits
from rfsense.signals.ranging import compress_pulses as compress_pulses
from rfsense.signals.ranging import range_fft as range_fft

SERIES_CPI = 8
#: The most pulses × antennas in one block, and the most samples in one FMCW chirp or waveform.
MOST_CHANNELS = 1 << 15
MOST_FAST_TIME = 1 << 16
_READ_SAMPLES = 1 << 22
_PROBE_PULSES, _PROBE_ROWS = 32, 1024
_CELL_ORDER, _CHIRP_ORDER = ("range", "pulse", "antenna"), ("pulse", "antenna", "range")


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
        self.recording, self.radar, self._role = recording, radar.completed_by(recording.metadata), role
        #: The first segment that was read, with its samples: the plan looks at it before the search does.
        self.first_segment: tuple[object, tuple[Array, Array]] | None = None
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
        if recording.samples is None and not isinstance(recording, FramePipe):
            raise InputError("a pipe does not tell where its frames end; give `config` or `shape`")
        if axes is None and "radar_configuration" in recording.metadata:
            axes = recording.metadata.get("axes")
        is_live = isinstance(recording, FramePipe)
        self.axes = parse_axes(axes, recording.shape, is_live or "frame_axis" in recording.metadata)
        sizes = dict.fromkeys(AXES, 1) | dict(zip(self.axes, recording.shape, strict=True))
        self.fast_time, self.antennas = sizes["range"], sizes["antenna"]
        self.is_real = recording.dtype.kind != "c"
        self.waveform = None if radar.waveform is None else checked_waveform(radar.waveform, self.fast_time)
        self.ranges = self._count_ranges()
        single_cell = self.fast_time == 1 and sizes["frame"] == 1
        usual_cpi = SERIES_CPI if single_cell else sizes["pulse"]
        self.pulses = usual_cpi if cpi is None else cpi
        self._check(sizes["pulse"])
        self.blocks_per_frame = sizes["pulse"] // self.pulses
        #: 0 for a pipe.
        self.blocks = self.blocks_per_frame * sizes["frame"]
        self.aperture = Aperture.of(self.antennas, radar.positions, radar.transmitters)
        self.calibration = radar.calibration
        if self.calibration is not None and len(self.calibration) != self.antennas:
            raise InputError(
                f"`calibration` has {len(self.calibration)} factors for {self.antennas} antennas; give one for each"
            )
        self._examine()

    @property
    def tested_ranges(self) -> range:
        """An FMCW chirp's offset takes cell 0, and of complex samples the last, which is −1."""
        return range(1, self.ranges - (not self.is_real)) if self.radar.fmcw else range(self.ranges)

    def _examine(self) -> None:
        """Look at the first samples for counts that have wrapped and for swapped I and Q."""
        self.warnings: list[str] = []
        if isinstance(self.recording, FramePipe):
            first = self._arranged(self.recording.first_frame(), _CHIRP_ORDER)[:_PROBE_PULSES]
        else:
            rows = range(self.fast_time if self.radar.fmcw else min(self.fast_time, _PROBE_ROWS))
            pulses = max(_PROBE_PULSES, _PROBE_ROWS // len(rows))
            first = self._stored(rows, 0, 0, min(pulses, self.blocks_per_frame * self.pulses), _CHIRP_ORDER)
        if self.radar.fmcw:
            refuse_copies(first)
        self._bits = wrapped_bits(first)
        if self._bits:
            self.warnings.append(
                f"signed {self._bits}-bit counts were saved as unsigned; they were put right"
            )
        self._step = 0.0 if self.radar.fmcw or self.is_real else coarse_step(first)
        if self._step:
            self.warnings.append(
                "the noise lies under one step of the converter, so a step of dither was added to hold the rate; "
                "more gain would find weaker targets"
            )
        self._is_swapped = bool(self.radar.swap_iq) and not self.is_real
        self.may_be_mirrored = self.radar.fmcw and not self.is_real and self.radar.swap_iq is None
        if self.may_be_mirrored:
            self._check_mirroring(first)

    def _check_mirroring(self, first: Array) -> None:
        leaks_far, is_notched_near = mirror_signs(signed_counts(first, self._bits))
        self._is_swapped = leaks_far and (is_notched_near or self.recording.format == "dca1000")
        self.may_be_mirrored = not leaks_far
        cause = "what looks like the transmitter's leakage lies at the far end of the range axis"
        if self._is_swapped:
            self.warnings.append(
                f"{cause}, so I and Q were swapped back; `swap_iq=False` leaves them as they are"
            )
        elif leaks_far:
            self.warnings.append(
                f"{cause}; if I and Q are swapped, which mirrors the range, give `swap_iq=True`"
            )

    def _count_ranges(self) -> int:
        if self.waveform is not None:
            return self.fast_time - len(self.waveform) + 1
        return self.fast_time // 2 if self.radar.fmcw and self.is_real else self.fast_time

    def _check(self, recorded_pulses: int) -> None:
        if 0 in self.recording.shape[isinstance(self.recording, FramePipe) :]:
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
                    parts.append(self._to_range(stored, ranges, (rows.start, frame, start)))
        samples = np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]
        return samples.reshape(len(ranges), len(blocks), self.pulses, self.antennas)

    def _rows(self, ranges: range) -> range:
        """The stored rows that these range cells are made from."""
        if self.waveform is not None:
            return range(ranges.start, ranges.stop + len(self.waveform) - 1)
        return range(self.fast_time) if self.radar.fmcw else ranges

    def _stored(
        self, rows: range, frame: int, start: int, stop: int, order: Sequence[str] = _CELL_ORDER
    ) -> Array:
        """A part of one frame as it is in the file, with its axes in `order`."""
        wanted = {"range": slice(rows.start, rows.stop), "frame": slice(frame, frame + 1)}
        wanted["pulse"] = slice(start, stop)
        return self._arranged(
            self.recording[tuple(wanted.get(name or "", slice(None)) for name in self.axes)], order
        )

    def _arranged(self, samples: Array, order: Sequence[str]) -> Array:
        present = [self.axes.index(name) for name in order if name in self.axes]
        shape = [samples.shape[self.axes.index(name)] if name in self.axes else 1 for name in order]
        others = [axis for axis in range(samples.ndim) if axis not in present]
        return samples.transpose(present + others).reshape(shape)

    def chirp_blocks(self) -> Iterator[Array]:
        """Each block's ``(pulses, antennas, fast time)`` as they are in the file, or as they come from a pipe."""
        starts = range(0, self.blocks_per_frame * self.pulses, self.pulses)
        if isinstance(self.recording, FramePipe):
            for frame in self.recording.blocks(1):
                chirps = self._arranged(frame, _CHIRP_ORDER)
                yield from (chirps[start : start + self.pulses] for start in starts)
        for number, start in product(range(self.blocks // self.blocks_per_frame), starts):
            yield self._stored(range(self.fast_time), number, start, start + self.pulses, _CHIRP_ORDER)

    def corrected(self, samples: Array) -> Array:
        """Stored samples with their signs, and their I and Q, put right."""
        samples = signed_counts(samples, self._bits) if self._bits else samples
        return np.asarray(1j * samples.conj()) if self._is_swapped else samples

    def _to_range(self, samples: Array, ranges: range, place: tuple[int, ...]) -> Array:
        samples = self.corrected(samples)
        if self.radar.fmcw:
            cells = range_fft(samples, axis=0, remove_offset=True)
            cells[self.tested_ranges.stop :] = 0
            samples = cells[ranges.start : ranges.stop].copy()
        elif self.is_real or lacks_quadrature(samples):
            raise InputError(
                "the samples are real-valued, and Doppler processing needs I and Q; give complex samples, "
                "add `fmcw=True` for raw FMCW beat samples, or use rfsense.radar.cfar on a power map"
            )
        if self._step:
            dither = np.random.default_rng(place).uniform(-0.5, 0.5, (*samples.shape, 2)) @ [1, 1j]
            samples = samples + (self._step * dither).astype(samples.dtype)
        if self.calibration is not None:
            samples = samples * self.calibration.astype(samples.dtype)
        return samples if self.waveform is None else compress_pulses(samples, self.waveform, axis=0)
