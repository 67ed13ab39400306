"""Impulses: clicks that light up the whole band for a frame or two."""

import math
from typing import NamedTuple

import numpy as np

from rfsense.core.jit import kernel
from rfsense.core.types import Array
from rfsense.spectrum.scanning.grid import BINS, FRAMES, Excerpt, Grid

OCTANTS = 8
#: The most frames that an impulse touches.
LONGEST = 6
#: The frames on each side that show what the band held without it.
_SIDE = 4


class Pulse(NamedTuple):
    """Something brief, from frame `start` to `stop`, with its mean power and that of the background."""

    start: float
    stop: float
    power: float
    noise: float


class Clicks(NamedTuple):
    """The impulses that begin in a window's core, and the mean spectrum of what was removed."""

    pulses: list[Pulse]
    spectrum: Array


def remove_impulses(
    excerpt: Excerpt, grid: Grid, core: range, power: tuple[Array, ...], weights: Array
) -> Clicks:
    """Replace each impulse's frames with earlier ones.

    `power` is per bin of the frames and of the rows, then per octant of the frames, summed with `weights`.
    """
    frames, rows, octants = power
    found = np.empty((len(frames), 4))
    removed = np.zeros(BINS)
    pulses = []
    for first, last, energy, noise in found[
        : _blank(frames, rows, weights, octants, found, removed)
    ].tolist():
        if int(first) in core:
            start, stop = _extent(excerpt.samples[0], int(first) * grid.hop, int(last + 1) * grid.hop)
            origin = excerpt.first_row * FRAMES - 0.5
            power = energy * grid.hop / (stop - start)
            pulses.append(Pulse(origin + start / grid.hop, origin + stop / grid.hop, power, noise))
    return Clicks(pulses, np.maximum(removed, 1e-37))


def _extent(samples: Array, start: int, stop: int) -> tuple[int, int]:
    """The stretch of samples whose power stands furthest above that of the samples around it."""
    first = max(2 * start - stop, 0)
    around = samples[first : 2 * stop - start].T.astype(float, order="C")
    around -= around.sum(axis=1, keepdims=True) / around.shape[1]
    wide = (around * around).sum(axis=0)
    power = wide[start - first : stop - first]
    level = max(4 * np.sort(wide)[len(wide) // 2], power.max() / 30)
    sums = np.concatenate([[0], np.cumsum(power - level)])
    end = max(int(np.argmax(sums - np.minimum.accumulate(sums))), 1)
    begin = int(np.argmin(sums[:end]))
    # A stretch that is mostly quiet is two clicks, not one long pulse.
    length = min(end - begin, 2 * int(np.count_nonzero(power[begin:end] > level / 2)) + 1)
    return start + begin, start + begin + length


@kernel
def _blank(frames: Array, rows: Array, weights: Array, octants: Array, found: Array, removed: Array) -> int:
    count, frame = 0, _SIDE + 1
    levels = np.empty((3, OCTANTS))
    before, after, excess = levels[0], levels[1], levels[2]
    while frame < len(frames) - 2 * _SIDE - LONGEST:
        risen = 0
        for o in range(OCTANTS):
            near, far = (
                octants[frame - 1, o] + octants[frame - 2, o],
                octants[frame - 3, o] + octants[frame - 4, o],
            )
            before[o] = min((near + far) / 4, 0.8 * min(near, far))  # one pair may hold another impulse
            risen += octants[frame, o] > 1.7 * before[o]
        stop = _impulse_stop(octants, frame, before, after, excess) if risen >= 4 else frame
        if stop > frame and _is_broad(frames, frame, stop):
            found[count, 0], found[count, 1] = frame, stop
            found[count, 2] = found[count, 3] = 0
            for o in range(OCTANTS):
                found[count, 2] += excess[o]
                found[count, 3] += max(before[o], after[o])
            count += 1
            _replace(frames, rows, octants, frame - 1, stop + 1, levels, removed)  # with a frame of fringe
            for f in range(frame - 1, stop + 1):
                for o in range(OCTANTS):
                    octants[f, o] = 0
                for b in range(BINS):
                    octants[f, b * OCTANTS // BINS] += frames[f, b] * weights[b]
        frame = max(stop, frame + 1)
    return count


@kernel
def _impulse_stop(octants: Array, frame: int, before: Array, after: Array, excess: Array) -> int:
    """The frame after an impulse that begins at `frame`, or `frame` itself if the rise is no impulse."""
    for stop in range(frame + 1, frame + LONGEST + 1):
        still_high = 0
        for o in range(OCTANTS):
            still_high += octants[stop, o] > 1.7 * before[o]
        if still_high < 4:
            break
    else:
        return frame
    standing = 0
    for o in range(OCTANTS):
        after[o], peak, excess[o] = np.inf, 0.0, 0.0
        for f in range(stop, stop + 2 * _SIDE, 2):  # the quietest pair, since another impulse may follow
            after[o] = min(after[o], 0.6 * (octants[f, o] + octants[f + 1, o]))
        level = max(before[o], after[o])
        for f in range(frame, stop):
            peak = max(peak, octants[f, o])
            excess[o] += max(octants[f, o] - level, 0.0)
        standing += peak > 1.8 * level
    return stop if standing >= 5 else frame


@kernel
def _is_broad(frames: Array, first: int, stop: int) -> bool:
    """Whether power was added, and all over the band. A keyed carrier, even a clipped one, fills a few bins."""
    sums = np.empty(BINS + 1)
    sums[0] = most = before = during = 0.0
    for b in range(BINS):
        rise, earlier = 0.0, frames[first - 2, b]
        for f in range(first, stop):  # in amplitude, so that beating with a steady carrier is no rise
            rise += max(math.sqrt(frames[f, b]) - math.sqrt(earlier), 0.0) ** 2
            before += earlier
            during += frames[f, b]
        sums[b + 1] = sums[b] + rise
        most = max(most, sums[b + 1] - sums[max(b + 1 - BINS // 16, 0)])
    return bool(most < 0.55 * sums[BINS] and during > 0.7 * before)


@kernel
def _replace(
    frames: Array, rows: Array, octants: Array, first: int, stop: int, levels: Array, removed: Array
) -> None:
    """Copy earlier frames over an impulse, but leave the strong bins of a signal that starts or stops there."""
    width, before, after = BINS // OCTANTS, levels[0], levels[1]
    for f in range(first, stop):
        source, strong = first - 1 - (f - first) % _SIDE, 0.0
        for o in range(OCTANTS):  # ten times the frame's median bin, roughly
            lower = 0
            for other in range(OCTANTS):
                lower += octants[f, other] < octants[f, o]
            if lower <= OCTANTS // 2:
                strong = max(strong, 10 * octants[f, o] / width)
        for o in range(OCTANTS):
            changes = max(before[o], after[o]) > 3 * min(before[o], after[o])
            for b in range(o * width, (o + 1) * width):
                if not changes or max(frames[f, b], frames[source, b]) < strong:
                    removed[b] += frames[f, b] - frames[source, b]
                    frames[f, b] = frames[source, b]
    for f in range(first // FRAMES * FRAMES, min(-(-stop // FRAMES) * FRAMES, len(frames))):
        for b in range(BINS):
            rows[f // FRAMES, b] = (rows[f // FRAMES, b] if f % FRAMES else 0) + frames[f, b] / FRAMES
