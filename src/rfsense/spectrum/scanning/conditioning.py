"""A window's samples made ready for its spectrograms: without DC, dropped stretches or broadband clicks."""

import math
from dataclasses import dataclass

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array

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
#: Samples in each of the means whose median is the DC offset.
_DC_SPAN = 512


@dataclass(frozen=True)
class Conditioned:
    """Samples of about unit size, `(channels, samples, 2)`, and what was taken out of them.

    Attributes:
        unit: The power, in stored numbers, of a sample of size one.
        dc_power: The power of the DC offset, and `dc_error` that of the error in it.
        dead: For each `BLOCK`, whether it is constant: dropped samples, or a closed squelch.
        at_rail: For each `BLOCK`, the share of numbers at the converter's limits.
        clicks: The first sample, end, power and background power of each blanked click, `(clicks, 4)`.
    """

    samples: Array
    unit: float
    dc_power: float
    dc_error: float
    dead: Array
    at_rail: Array
    clicks: Array


def condition(numbers: Array, zero: float, out: Array) -> Conditioned:
    """Condition stored `numbers`, `(channels, samples, components)`, whose zero is `zero`, into `out`."""
    channels, length, components = numbers.shape
    lowest, highest = float(numbers.min()), float(numbers.max())
    peak, usual = max(highest - zero, zero - lowest), float(abs(numbers[:, ::101].astype(float) - zero).max())
    scale = 2.0 ** round(math.log2((usual if peak > _WILD * usual > 0 else peak) or 1))
    is_faint = numbers.dtype.kind != "f" and highest - lowest < 16  # so few codes are noise, not clipping
    rails = (-np.inf, np.inf) if is_faint else (lowest, highest)
    samples = out[:, :length]
    dead, at_rail = np.ones(-(-length // BLOCK), bool), np.zeros(-(-length // BLOCK), np.float32)
    envelope = np.zeros(length // _CELL, np.float32)
    dc_power = dc_error = 0.0
    for stored, channel in zip(numbers, samples, strict=True):
        dc, variance = _dc_offset(stored, zero)
        dc_error += variance / scale**2 / channels
        dc_power += float(np.sum(((dc - zero) / scale) ** 2)) / channels
        flat = np.ascontiguousarray(stored).reshape(-1)
        flat.flags.writeable = False  # one compiled form for every source
        _convert(flat, components, dc[0], dc[-1], 1 / scale, *rails, channel.reshape(-1), dead, at_rail)
        _add_envelope(channel.reshape(-1), envelope)
    clicks = np.empty((len(envelope) // 4 + 1, 4))
    clicks = clicks[: _blank_clicks(out, envelope, clicks)]
    return Conditioned(samples, scale**2, dc_power, dc_error, dead, at_rail / channels, clicks)


def _dc_offset(stored: Array, zero: float) -> tuple[Array, float]:
    """The median of short means, and its variance. An offset that part of the window lacks is a signal at 0 Hz."""
    count = len(stored) // _DC_SPAN
    spans = stored[: count * _DC_SPAN].reshape(count, _DC_SPAN, -1)[:: max(count // 64, 1)]
    spans = np.moveaxis(spans, 2, 1).astype(float, order="C") - zero
    is_live = spans.min(axis=2).sum(axis=1) < spans.max(axis=2).sum(axis=1)
    spans = spans[is_live] if 2 * is_live.sum() >= len(spans) else spans
    means = spans.mean(axis=2)
    offset = np.median(means, axis=0)
    power = np.sort(np.einsum("ijk,ijk->i", spans, spans)) / _DC_SPAN
    variance = 2 * float(np.median(np.sum((means - offset) ** 2, axis=1))) / len(means)
    return zero + offset * (power[len(power) // 20] >= np.sum(offset**2) / 4), variance


@kernel
def _convert(
    numbers: Array,
    components: int,
    dc_real: float,
    dc_imaginary: float,
    factor: float,
    lowest: float,
    highest: float,
    out: Array,
    dead: Array,
    at_rail: Array,
) -> None:
    offsets = np.empty(BLOCK * components, np.float32)
    for i in range(len(offsets)):
        offsets[i] = (dc_imaginary if i % 2 else dc_real) * factor
    times, low, high = np.float32(factor), np.float32(lowest), np.float32(highest)
    for block in range(len(dead)):
        span = numbers[block * len(offsets) : (block + 1) * len(offsets)]
        target = out[2 * BLOCK * block : 2 * BLOCK * (block + 1)]
        count = np.int32(0)
        for i in range(len(span)):
            value = np.float32(span[i])
            count = np.int32(count + np.int32((value <= low) | (value >= high)))
            target[i] = min(max(value * times, -np.float32(_WILD)), np.float32(_WILD)) - offsets[i]
        same = components
        while same < len(span) and span[same] == span[same - components]:
            same += 1
        if same == len(offsets):
            for i in range(len(target)):
                target[i] = 0
            continue
        dead[block] = False
        at_rail[block] += count / len(span)
        if components == 1:
            for i in range(len(span) - 1, -1, -1):
                target[2 * i], target[2 * i + 1] = target[i], 0


@kernel
def _add_envelope(pairs: Array, envelope: Array) -> None:
    size = (
        len(pairs) // len(envelope) // (2 * _CELL) * (2 * _CELL)
    )  # a constant would be unrolled, not vectorised
    for cell in range(len(envelope)):
        total = np.float32(0)
        for i in range(size):
            value = pairs[np.uint64(size * cell + i)]
            total += value * value
        envelope[cell] += total


@kernel
def _blank_clicks(samples: Array, envelope: Array, clicks: Array) -> int:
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
        first, last, onset, energy, highest, product = end * _CELL, 0, end * _CELL, 0.0, 0.0, 0j
        for i in range((cell - 1) * _CELL, end * _CELL):
            power = 0.0
            for channel in range(channels):
                value = complex(samples[channel, i, 0], samples[channel, i, 1])
                power += value.real**2 + value.imag**2
                product += value * complex(samples[channel, i - 1, 0], -samples[channel, i - 1, 1])
            energy, highest = energy + power, max(highest, power)
            if power > max(_CLICK_RISE * background, peak / 1e4):
                first, last = min(first, i), i + 1
            if power > peak / 2 / _CELL:
                onset = min(onset, i)
        if last - first >= CLICK_SAMPLES or (
            abs(product) > _MOST_COHERENCE * energy and energy > _RINGING * highest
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
