"""An open recording: samples that are read on demand, and what is known about them."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from rfsense.core.errors import InputError
from rfsense.core.records import JsonValue
from rfsense.core.types import Array
from rfsense.recordings.coding import Coding, as_pairs, decode, decoded_dtype
from rfsense.recordings.faults import reading
from rfsense.recordings.stores import Key, Store

#: A file's numbers, texts and small arrays, by name.
Metadata = dict[str, Any]


@dataclass(frozen=True)
class Capture:
    """An unbroken stretch recorded at one tuning, from ``sample_start`` to the start of the next.

    ``lost_samples`` is how many samples the recorder says it dropped just before this stretch.
    """

    sample_start: int
    center_frequency: float | None = None
    start_time: datetime | None = None
    lost_samples: int = 0


@dataclass(eq=False, repr=False, kw_only=True)
class Recording:
    """Samples of shape ``(..., channels, samples)`` with their metadata, as `rfsense.open` returns them.

    Samples are not read until they are asked for, and the recording does not keep them. They come as
    floating-point arrays; a read that meets NaN or infinity raises `InputError`.

    Attributes:
        source: The path as it was given, ``-`` for standard input, or ``<array>``.
        format: The name that `format` takes for this file.
        paths: Every file that the recording is read from, so that no output replaces one.
        sample_rate: Samples per second, if known.
        captures: The stretches between retunings and gaps; there is always at least one.
        metadata: The file's other scalars, texts and small arrays, by name.
        warnings: What was odd about the file. A pipe adds to it while it is read.
        full_scale: The sample value at which the recorder clips, if known.
        coding: How an integer file's codes map to sample values.
        variable: The name of the array that was read, in a file that can hold several.
        sigmf: A SigMF recording's whole metadata document, with its annotations.
        store: The numbers as stored.
        is_iq: Whether the store ends in an axis of I/Q pairs.
        is_column: Whether the file holds ``(samples, 1)``, which is read as ``(samples,)``.
        keeps_nan: Whether reads pass NaN on, for a job that takes it for lost samples.

    Example:
        >>> import numpy as np, rfsense
        >>> recording = rfsense.recordings.as_recording(np.arange(5) * 1j, sample_rate=1e3)
        >>> recording.samples, recording.duration_s
        (5, 0.005)
        >>> [len(block) for block in recording.blocks(2)]
        [2, 2, 1]
    """

    source: str = "<array>"
    format: str
    paths: tuple[Path, ...] = ()
    sample_rate: float | None = None
    captures: tuple[Capture, ...] = (Capture(0),)
    metadata: Metadata = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    full_scale: float | None = None
    coding: Coding | None = None
    variable: str | None = None
    sigmf: dict[str, JsonValue] | None = None
    store: Store
    is_iq: bool = False
    is_column: bool = False
    keeps_nan: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the samples; ``(0,)`` for a pipe."""
        return self.store.shape[:-1] if self.is_iq else self.store.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """The type of the samples that reads return."""
        return decoded_dtype(self.store.dtype, self.is_iq)

    @property
    def samples(self) -> int | None:
        """The length of the last axis; None for a pipe."""
        return self.shape[-1]

    @property
    def duration_s(self) -> float | None:
        """The length in seconds, if known."""
        return None if self.samples is None or self.sample_rate is None else self.samples / self.sample_rate

    @property
    def center_frequency(self) -> float | None:
        """The tuning of the first capture in hertz, if known."""
        return self.captures[0].center_frequency

    @property
    def start_time(self) -> datetime | None:
        """When the first sample was taken, if known."""
        return self.captures[0].start_time

    def require_sample_rate(self) -> float:
        """Return the sample rate, or raise the error that says how to give it."""
        if self.sample_rate is None:
            with reading(self.source):
                raise InputError("the sample rate is unknown; give `sample_rate`, such as 2.4e6")
        return self.sample_rate

    def read(self, start: int = 0, stop: int | None = None, raw: bool = False) -> Array:
        """Read a stretch of the last axis.

        Args:
            start: The first sample; 0 by default.
            stop: The sample after the last; the end by default.
            raw: Give the numbers as stored, complex ones as real ``(..., samples, 2)`` pairs, for kernels
                that apply `coding` themselves; False by default.

        Returns:
            ``(..., channels, stop − start)``, floating-point.
        """
        return self._fetch((slice(None),) * (self.ndim - 1) + (slice(start, stop),), raw)

    def blocks(self, size: int, raw: bool = False) -> Iterator[Array]:
        """Read the whole recording a block at a time.

        Args:
            size: Samples in a block.
            raw: Give the numbers as stored, complex ones as real ``(..., samples, 2)`` pairs, for kernels
                that apply `coding` themselves; False by default.

        Returns:
            Consecutive blocks, ``(..., channels, size)``. The last may be shorter.
        """
        for start in range(0, self.shape[-1], size):
            yield self.read(start, start + size, raw)

    def __getitem__(self, index: Any) -> Array:
        """Read a part, chosen with integers, slices and ``...`` as in NumPy."""
        parts = list(index) if isinstance(index, tuple) else [index]
        gap = next((axis for axis, part in enumerate(parts) if part is Ellipsis), len(parts))
        given = len(parts) - (gap < len(parts))
        if given > self.ndim:
            raise IndexError(f"{given} indices for a recording of {self.ndim} axes")
        parts[gap : gap + 1] = [slice(None)] * (self.ndim - given)
        steps = [_forward(part, size) for part, size in zip(parts, self.shape, strict=True)]
        return self._fetch(tuple(key for key, _ in steps), raw=False)[tuple(then for _, then in steps)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.read(), dtype, copy=copy or None)

    def __repr__(self) -> str:
        return (
            f"Recording({self.source!r}, {self.format}, {self.shape}, {self.dtype}, rate={self.sample_rate})"
        )

    def _fetch(self, key: Key, raw: bool) -> Array:
        ranges = [range(size)[part] for size, part in zip(self.shape, key, strict=True)]
        bounded = tuple(slice(part.start, max(part.start, part.stop), part.step) for part in ranges)
        with reading(self.source):
            return self._deliver(self.store[bounded + (slice(None),) * self.is_iq], ranges, raw)

    def _deliver(self, stored: Array, ranges: list[range], raw: bool) -> Array:
        """Check and convert ``stored``, which covers the indices ``ranges``."""
        if stored.dtype.kind in "iu":
            if raw:
                return np.ascontiguousarray(stored, stored.dtype.newbyteorder("="))
            return decode(stored, self.is_iq, self.coding)
        samples = decode(stored, self.is_iq, None)
        self._check_finite(samples, ranges)
        return as_pairs(samples) if raw and samples.dtype.kind == "c" else samples

    def _check_finite(self, samples: Array, ranges: list[range]) -> None:
        numbers = as_pairs(samples) if samples.dtype.kind == "c" else samples
        if not numbers.size or (math.isfinite(numbers.min()) and math.isfinite(numbers.max())):
            return
        is_bad = np.isinf(samples) if self.keeps_nan else ~np.isfinite(samples)
        if is_bad.any():
            first = np.unravel_index(np.argmax(is_bad), samples.shape)
            where = ", ".join(str(part[index]) for part, index in zip(ranges, first, strict=True))
            raise InputError(
                f"sample [{where}] is NaN or infinite; cut out or repair such samples, "
                "or check that the format is right"
            )


def _forward(part: Any, size: int) -> tuple[slice, int | slice]:
    """Split an index into a forward slice for the store and an index to apply to what it returns."""
    if not isinstance(part, slice):
        position = range(size)[operator.index(part)]
        return slice(position, position + 1), 0
    chosen = range(size)[part]
    if chosen.step > 0:
        return part, slice(None)
    return (slice(chosen[-1], chosen[0] + 1, -chosen.step) if chosen else slice(0)), slice(None, None, -1)
