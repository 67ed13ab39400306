"""A recording as blocks of snapshots, ``(blocks, antennas, length)``, read a chunk at a time."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.recordings.recording import Recording

MOST_ANTENNAS = 64
#: A block is held in memory whole, so it may have this many samples over all its antennas.
LARGEST_BLOCK = 1 << 22
#: Samples that are read at a time, over all antennas.
_CHUNK = 1 << 19
#: The noise is learnt from this many samples or blocks, whichever is more, taken in this many runs.
_SAMPLE, _SAMPLE_BLOCKS, _SAMPLE_RUNS = 1 << 19, 64, 64
#: A reference is cut into at least this many pieces, to show how they vary.
_FEWEST_PIECES = 16
#: Snapshots at the start that as a rule show whether the samples are real, and their size.
_PROBE = 1024
#: Squares of samples outside this range do not fit in single precision.
_SINGLE_RANGE = 1e-14, 1e14


class Blocks:
    """Cuts each capture of a ``([captures,] antennas, samples)`` recording into blocks, dropping the rest."""

    def __init__(self, recording: Recording) -> None:
        shape = recording.shape
        if len(shape) > 3:
            raise InputError(f"{recording.source} has shape {shape}; give ([captures,] antennas, samples)")
        self.recording = recording
        self.captures, self.antennas, _ = (1, 1, *shape)[-3:]
        if self.antennas > MOST_ANTENNAS:
            raise InputError(
                f"{recording.source} has shape {shape}, which would be {self.antennas:,} antennas, above "
                f"the limit of {MOST_ANTENNAS}; give ([captures,] antennas, samples), transposed if need be"
            )
        # A pipe cannot be read twice, so its start is kept to learn from.
        self._pipe = None if recording.samples is not None else recording.blocks(_CHUNK)
        self._head: list[Array] = []
        probe = self._probe()
        self.is_real = not np.iscomplexobj(probe) or bool(not probe.imag.any() and probe.real.any())
        size, (least, most) = float(np.abs(probe).max(initial=0)), _SINGLE_RANGE
        self._precision = np.float64 if size and not least < size < most else np.float32

    @property
    def samples(self) -> int:
        """The length of a capture; for a pipe, what has been kept of it."""
        known = self.recording.samples
        return sum(part.shape[-1] for part in self._head) if known is None else known

    def snapshots(self, length: int) -> int:
        """How many complex snapshots a block of `length` samples gives."""
        return (length - 1) // 2 if self.is_real else length

    def count(self, length: int) -> int | None:
        """How many blocks there are; None for a pipe."""
        return None if self._pipe else self.captures * (self.samples // length)

    def chunks(self, length: int) -> Iterator[Array]:
        """Every block in order. A pipe allows this once."""
        step = max(_CHUNK // (self.antennas * length), 1)
        if self._pipe:
            yield from self._pipe_chunks(chain(self._head, self._pipe), length)
            return
        each = self.samples // length
        together = max(step // max(each, 1), 1)
        for capture in range(0, self.captures, together):
            for first in range(0, each, step):
                stop = min(first + step, each) * length
                yield self._cut(self._read(slice(capture, capture + together), first * length, stop), length)

    def sample(self, length: int, runs: int = _SAMPLE_RUNS) -> Array:
        """Blocks to learn from: all of a short recording, runs from all over a long one, a pipe's start.

        Fewer `runs` make it smaller.
        """
        size = self.antennas * length
        wanted = min(max(_SAMPLE // size, _SAMPLE_BLOCKS), max(LARGEST_BLOCK // size, 1))
        if self._pipe:
            return self._cut(self._start(wanted * length), length)
        each = self.samples // length
        if self.captures * each <= wanted:
            return self._cut(self._read(slice(None), 0, each * length), length)
        run = min(max(wanted // _SAMPLE_RUNS, 1), each)
        per_capture = each // run
        count = max(wanted // run * runs // _SAMPLE_RUNS, 1)
        parts = []
        for place in np.linspace(0, self.captures * per_capture - 1, count).round().astype(int).tolist():
            capture, index = divmod(place, per_capture)
            start = index * run * length
            parts.append(self._read(slice(capture, capture + 1), start, start + run * length))
        return self._cut(np.concatenate(parts, axis=-1), length)

    def _probe(self) -> Array:
        """The first samples; more of them if those are zero or have no imaginary part."""
        if self._pipe:
            return self._start(_CHUNK)
        probe = self._read(slice(0, 1), 0, _PROBE)
        return probe if probe.imag.any() else self._read(slice(0, 1), 0, _CHUNK // self.antennas)

    def _read(self, captures: slice, start: int, stop: int) -> Array:
        if self.recording.ndim == 3:
            return self.recording[captures, :, start:stop]
        return np.atleast_2d(self.recording.read(start, stop))[None]

    def _start(self, samples: int) -> Array:
        """At least the first `samples` of a pipe, if it has that many."""
        while self._pipe and self.samples < samples and (part := next(self._pipe, None)) is not None:
            self._head.append(part)
        return np.concatenate(self._head or [np.empty(0, np.complex64)])[None, None]

    def _pipe_chunks(self, parts: Iterator[Array], length: int) -> Iterator[Array]:
        left = np.empty(0, self.recording.dtype)
        for part in parts:
            left = np.concatenate([left, part])
            if whole := left.size // length * length:
                yield self._cut(left[None, None, :whole], length)
                left = left[whole:]

    def _cut(self, samples: Array, length: int) -> Array:
        """``(captures, antennas, samples)`` as complex blocks. Those of one capture are a view."""
        captures, each = len(samples), samples.shape[-1] // length
        rows = samples[..., : each * length].reshape(captures, self.antennas, each, length)
        dtype = np.promote_types(rows.dtype, self._precision)
        blocks = rows.astype(dtype, copy=False).swapaxes(1, 2).reshape(-1, self.antennas, length)
        if not self.is_real:
            return blocks
        # The positive frequencies of white real noise are white circular noise of the same power.
        spectrum = np.fft.rfft(blocks.real, norm="ortho")[..., 1 : 1 + self.snapshots(length)]
        return np.fft.ifft(spectrum, norm="ortho")


def reference_pieces(reference: Blocks, block: int) -> Array:
    """The reference in blocks, or in shorter pieces if it has too few blocks to show how they vary."""
    length, shortest = min(block, reference.samples), max(16, 2 * reference.antennas)
    if reference.snapshots(length) < 1:
        raise InputError(
            f"the noise reference is too short, at {reference.samples} samples; give a longer one"
        )
    while reference.captures * (reference.samples // length) < _FEWEST_PIECES:
        if reference.snapshots(length // 2) < shortest:
            length = reference.samples // (reference.samples // length)  # leaves few samples unused
            break
        length //= 2
    pieces = reference.sample(length)
    try:
        check_alive(pieces)
    except InputError as error:
        raise InputError(f"in the noise reference, {error}") from error
    return pieces


def dead_antennas(blocks: Array) -> list[int]:
    """The antennas at which the blocks are zero throughout."""
    if blocks[..., :1].any(axis=(0, 2)).all():  # as a rule, the first snapshots settle it
        return []
    return np.flatnonzero(~blocks.any(axis=(0, 2))).tolist()


def check_alive(blocks: Array) -> None:
    """Refuse blocks that are zero throughout at some antenna."""
    dead = dead_antennas(blocks)
    if len(dead) == blocks.shape[1]:
        raise InputError("the samples are all zero or constant; give a recording that holds noise")
    if dead:
        raise InputError(f"antennas {dead} (counted from 0) are all zero; leave the dead antennas out")
