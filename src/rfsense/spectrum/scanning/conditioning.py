"""A window's samples made ready for its spectrograms: without DC, dropped stretches or broadband clicks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rfsense.core.errors import InputError
from rfsense.core.jit import lean_kernel
from rfsense.core.types import Array
from rfsense.noise.floor import quantile_floor
from rfsense.spectrum.scanning.dc_offset import Offset, dc_offset
from rfsense.spectrum.scanning.vectors import LANES, ROW, Place, step

#: Samples in one flag of `dead` and one count of `at_rail`.
BLOCK = 128
#: Anything shorter is a click: no longer than a receiver's own response to a spark.
CLICK_SAMPLES = 56
#: Samples in one value of the envelope in which clicks are sought.
_CELL = 16
#: A click has this many times the power of the cells on both sides of it.
_CLICK_RISE = 5.0
#: A pulse whose neighbouring samples correlate more than this has a band of its own, and is left to the fit.
_MOST_COHERENCE = 0.6
#: Unless its energy is that of so few of its highest samples: then it is a spark, ringing in a filter.
_RINGING = 6.0
#: A sample this many times larger than the others is damage, and must not set the scale.
_WILD = 1e5
#: A window's DC offset and levels are judged from so many spans, of so many samples.
_SPANS, _SPAN = 64, 512
#: Noise with less than this variance, in square steps of the converter, comes out as stray steps in silence.
_LEAST_VARIANCE = 1 / 8
#: So many lone steps show that there is such noise.
_LEAST_FLIPS = 8
#: The extremes are no rails if the numbers span fewer codes than faint noise may, or fewer steps than drawn symbols.
_LEAST_CODES, _LEAST_STEPS = 16, 8
#: The step is sought in so many blocks.
_STEP_BLOCKS = 64
#: Single precision holds samples from the inverse of this size up to it.
_RANGE = 1e36
#: No channel is made louder by more than this factor in power.
_MOST_WEIGHT = 1e8


@dataclass(frozen=True)
class Conditioned:
    """Samples of about unit size, `(channels, samples, 2)`, and what was taken out of them.

    Attributes:
        unit: The power, in stored numbers, of a sample of size one.
        dc_power: The power of the DC offset, and `dc_error` that of the error in it.
        dc_offsets: That of each channel, in stored numbers.
        dead: For each `BLOCK`, whether it is constant: dropped samples, or a closed squelch.
        at_rail: For each `BLOCK`, the share of numbers at the converter's limits.
        clicks: The first sample, end, power and background power of each blanked click, `(clicks, 4)`.
    """

    samples: Array
    unit: float
    dc_power: float
    dc_error: float
    dc_offsets: list[Offset]
    dead: Array
    at_rail: Array
    clicks: Array


def condition(
    numbers: Array, zero: float, out: Array, earlier: Callable[[], Sequence[Offset]] = tuple
) -> Conditioned:
    """Condition stored `numbers`, `(channels, samples, components)`, whose zero is `zero`, into `out`.

    Several channels are brought to their mean level of noise, so that a loud one hides no other. `earlier` gives
    the `dc_offsets` of the window before.
    """
    channels, length, components = numbers.shape
    count = length // _SPAN
    spans = numbers[:, : count * _SPAN].reshape(channels, count, _SPAN, -1)[:, :: max(count // _SPANS, 1)]
    lowest, highest = float(numbers.min()), float(numbers.max())
    peak = usual = max(highest - zero, zero - lowest)
    if numbers.dtype.itemsize > 2:
        usual = float(abs(numbers[:, ::101].astype(float) - zero).max())
    scale = 2.0 ** round(math.log2((usual if peak > _WILD * usual > 0 else peak) or 1))
    if scale > _RANGE:
        raise InputError(
            f"samples as large as {scale:.0e} cannot be scanned; rescale them, or check the format"
        )
    scale = max(scale, 1 / _RANGE)
    spans = spans.swapaxes(2, 3).astype(float, order="C")
    spans -= zero
    spans *= 1 / scale
    rails = (lowest if lowest < zero else -np.inf, highest if highest > zero else np.inf)
    samples = out[:, :length]
    dead, at_rail = np.ones(-(-length // BLOCK), bool), np.zeros(-(-length // BLOCK), np.float32)
    envelope = np.zeros(length // (LANES * _CELL) * LANES, np.float32)
    dc_power = dc_error = 0.0
    dc_offsets: list[Offset] = []

    def earlier_offset(index: int) -> Offset | None:
        return known[index].scaled(1 / scale) if (known := earlier()) else None

    for index, weight in enumerate(_weights(spans)):
        stored, parts, channel = numbers[index], spans[index], samples[index]
        changes = (parts[..., 1:] != parts[..., :-1]).sum(axis=2, dtype=np.uint16).max(axis=1)
        offset, variance = dc_offset(parts, changes > 0, partial(earlier_offset, index))
        dc, error = offset.values, offset.variance
        dc_offsets.append(offset.scaled(scale))
        dc_error += weight**2 * error / channels
        dc_power += weight**2 * float(dc @ dc) / channels
        dc, factor, limits = zero + scale * dc, weight / scale, rails
        is_sparse = 4 * np.count_nonzero(changes < _SPAN / 3) >= len(changes)
        if is_sparse and (size := _coarse_step(stored, variance * scale**2)):
            deviation = math.sqrt(_LEAST_VARIANCE * size**2 - variance * scale**2)
            noise = np.random.default_rng(np.count_nonzero(stored)).standard_normal(stored.shape, np.float32)
            stored, limits = stored + np.float32(deviation) * noise, (-np.inf, np.inf)
        offsets = np.tile(dc * factor, BLOCK).astype(np.float32)
        flat = np.ascontiguousarray(stored).reshape(-1)
        flat.flags.writeable = False  # one compiled form for every source
        _convert(flat, components, offsets, factor, *limits, channel.reshape(-1), dead, at_rail, envelope)
    worst = int(at_rail.argmax())
    if at_rail[worst] > 1 / BLOCK and (
        (numbers.dtype.kind != "f" and highest - lowest < _LEAST_CODES)
        or highest - lowest < _LEAST_STEPS * _step_near_rails(numbers, at_rail)
        or (components == 2 and _is_one_magnitude(numbers, zero, rails, worst))
    ):
        at_rail[:] = 0
    clicks = np.empty((len(envelope) // 4 + 1, 4))
    clicks = clicks[: _blank_clicks(out, components, envelope, clicks)]
    return Conditioned(samples, scale**2, dc_power, dc_error, dc_offsets, dead, at_rail / channels, clicks)


def _step_near_rails(numbers: Array, at_rail: Array) -> float:
    """The least distance between the levels in and beside the blocks that reach the rails.

    A receiver that clips shows noise or slopes there, most of all in the blocks that are least pinned.
    """
    near = np.flatnonzero(np.convolve(at_rail > 1 / BLOCK, np.ones(3))[1:-1])
    blocks = near[np.argsort(at_rail[near], kind="stable")[:_STEP_BLOCKS]]
    places = np.minimum(blocks[:, None] * BLOCK + np.arange(BLOCK), numbers.shape[1] - 1)
    levels = np.unique(numbers[:, places].astype(float))
    return float(np.diff(levels).min(initial=np.inf))


def _is_one_magnitude(numbers: Array, zero: float, rails: tuple[float, float], block: int) -> bool:
    """Whether a block only touches the rails, as a clean tone does. Clipping pins I while Q moves, or both."""
    pairs = numbers[:, block * BLOCK : (block + 1) * BLOCK].astype(float)
    count = ((pairs <= rails[0]) | (pairs >= rails[1])).sum(axis=2)
    magnitudes = np.hypot(*(pairs[count > 0] - zero).T)
    return bool(len(magnitudes) and count.max() < 2 and magnitudes.max() < 1.01 * magnitudes.min())


def _weights(spans: Array) -> list[float]:
    """The factor that brings the noise of each channel to the mean of all. Silent ones stay as they are."""
    if len(spans) == 1:
        return [1.0]
    samples = spans[:, :, 0] + 1j * spans[:, :, -1] * (spans.shape[2] - 1)
    spectra = abs(np.fft.fft((samples - samples.mean(axis=2, keepdims=True)) * np.hanning(_SPAN))) ** 2
    # The quieter parts of the band in the quieter spans, since one channel alone may be busy.
    parts = np.sort(spectra.reshape(*samples.shape[:2], 16, -1).mean(axis=3))
    levels = quantile_floor(parts[..., :2].mean(axis=2), _SPAN / 16, 0.1, axis=1)
    if not levels.any():
        return [1.0] * len(spans)
    mean = levels[levels > 0].mean()
    return [math.sqrt(min(mean / level, _MOST_WEIGHT)) if level else 1.0 for level in levels.tolist()]


def _coarse_step(stored: Array, variance: float) -> float:
    """The converter's step, if the noise is too small for it; else 0.

    Such noise is neither silence nor clicks, which is how it looks, so it is made up to `_LEAST_VARIANCE`.
    """
    changes = np.diff(stored.astype(np.result_type(stored, np.float32)), axis=0)
    sizes = abs(changes)
    size = float(sizes.min(where=sizes > 0, initial=np.inf))
    is_flip = (
        (sizes[1:-1] < 1.5 * size) & (changes[1:-1] == -changes[2:]) & (sizes[1:-1] > 0) & (sizes[:-2] == 0)
    )
    # Pulses that were drawn without noise have only two levels.
    is_converted = stored.dtype.kind != "f" or np.ptp(stored) > 1.5 * size
    is_noisy = is_converted and is_flip.sum(axis=0).min() >= _LEAST_FLIPS
    return size if is_noisy and variance < _LEAST_VARIANCE * size**2 else 0.0


@step
def _add_cells(pairs: Place, cells: Place) -> None:
    """Add the energy of each `_CELL` samples to its lane."""
    sums = [a * a + b * b for a, b in (pairs.on(cell * ROW).row() for cell in range(LANES))]
    while len(sums) > 1:
        sums = [a.paired(b) for a, b in zip(sums[::2], sums[1::2], strict=True)]
    cells.store(cells.vector() + sums[0])


@lean_kernel
def _convert(
    numbers: Array,
    components: int,
    offsets: Array,
    factor: float,
    lowest: float,
    highest: float,
    out: Array,
    dead: Array,
    at_rail: Array,
    envelope: Array,
) -> None:
    whole, apart, one = BLOCK * components, np.uint64(components), np.uint64(1)
    times, low, high, wild = np.float32(factor), np.float32(lowest), np.float32(highest), np.float32(_WILD)
    for block in range(len(dead)):
        source, target = np.uint64(block * whole), np.uint64(2 * BLOCK * block)
        size, count = np.uint64(min(whole, len(numbers) - block * whole)), np.int32(0)
        for i in range(size):
            value = np.float32(numbers[source + i])
            count = np.int32(count + np.int32((value <= low) | (value >= high)))
            out[target + i] = min(max(value * times, -wild), wild) - offsets[i]
        same = apart
        while same < size and numbers[source + same] == numbers[source + same - apart]:
            same += one
        if same == whole:
            for i in range(np.uint64(2 * BLOCK)):
                out[target + i] = 0
        else:
            dead[block] = False
            at_rail[block] += np.float32(count) / np.float32(size)
            while components == 1 and size:
                size -= one
                out[target + size + size], out[target + size + size + one] = out[target + size], 0
        if block % 2 and block // 2 * LANES < len(envelope):
            _add_cells((out, 2 * BLOCK * (block - 1), envelope, block // 2 * LANES))


@lean_kernel
def _blank_clicks(samples: Array, components: int, envelope: Array, clicks: Array) -> int:
    """Zero each short, broadband rise that stands alone, and list it in `clicks`."""
    count, cell, channels = 0, 4, len(samples)
    while cell < len(envelope) - 9:
        cell += 1
        if envelope[cell] <= _CLICK_RISE * envelope[cell - 2] / 2:
            continue
        before = (envelope[cell - 5] + envelope[cell - 4] + envelope[cell - 3] + envelope[cell - 2]) / 4
        if not envelope[cell] > _CLICK_RISE * before > 0:
            continue
        end, peak = cell + 1, envelope[cell]
        while end < cell + 4 and envelope[end] > 2 * before:
            peak = max(peak, envelope[end])
            end += 1
        after = (envelope[end] + envelope[end + 1] + envelope[end + 2] + envelope[end + 3]) / 4
        if peak <= _CLICK_RISE * after or after > 2 * before:
            continue
        background = max(before, after) / _CELL
        first, last, onset, energy, highest = end * _CELL, 0, end * _CELL, 0.0, 0.0
        along = across = 0.0
        for i in range((cell - 1) * _CELL, end * _CELL):
            power = 0.0
            for channel in range(channels):
                x, y = samples[channel, i, 0], samples[channel, i, 1]
                u, v = samples[channel, i - 1, 0], samples[channel, i - 1, 1]
                power, along, across = power + x * x + y * y, along + x * u + y * v, across + y * u - x * v
                if (
                    components == 1
                ):  # real neighbours do not correlate at a quarter of the rate, but the next do
                    across += x * samples[channel, i - 2, 0]
            energy, highest = energy + power, max(highest, power)
            if power > max(_CLICK_RISE * background, peak / 1e4):
                first, last = min(first, i), i + 1
            if power > peak / 2 / _CELL:
                onset = min(onset, i)
        own = energy - background * _CELL * (end - cell + 1) / 2  # the background may or may not correlate
        if last - first >= CLICK_SAMPLES or (
            along * along + across * across > (_MOST_COHERENCE * own) ** 2
            and energy > _RINGING * highest * components / 2
        ):
            continue
        for channel in range(channels):
            for i in range(first, last):
                samples[channel, i, 0] = samples[channel, i, 1] = 0
        energy -= background * _CELL * (end - cell + 1)
        clicks[count, 0], clicks[count, 1] = max(min(onset, last - 1), first), last
        clicks[count, 2], clicks[count, 3] = (
            energy / (last - clicks[count, 0]) / channels,
            background / channels,
        )
        count += 1
        cell = end + 3
    return count
