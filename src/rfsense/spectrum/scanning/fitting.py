"""Growing a box that passed its test into the rectangle that the signal fills, and taking it off the map.

Power is whitened, so noise is 1. A frame's cells are marked as explained by flipping their sign.
"""

import math

import numpy as np

from rfsense.core.jit import inline, kernel
from rfsense.core.types import Array
from rfsense.spectrum.scanning.grid import BINS, FRAMES

#: An edge lies no lower than this fraction of the signal's level (16 dB), so that tails stay outside.
EDGE = 1 / 40
#: The log-likelihood ratio that ends a stretch of signal, or proves a new one.
_EVIDENCE = 14.0
#: The columns of a fitted piece: exact edges, frames, bins, the frames and stretches that were on, and
#: its level over the skirt of a stronger signal, if it lies in one.
START, STOP, FIRST, LAST, LOW, HIGH, ON, STRETCHES, OVER_SKIRT, COLUMNS = range(10)


@inline
def _dividing_line(level: float) -> float:
    """The power at which noise and a signal of mean `level` are equally likely, or the `EDGE` of that signal."""
    level = max(level, 1.05)
    return max(level * math.log(level) / (level - 1), level * EDGE)


@kernel
def _band_power(frames: Array, weights: Array, frame: int, low: int, high: int) -> float:
    """A frame's mean whitened power in a band; -1 if most of the band is already explained."""
    power, weight = frames[frame, low:high], weights[frame // FRAMES, low:high]
    total = free = np.float32(0)
    for b in range(len(power)):
        total += max(power[b], np.float32(0)) * weight[b]
        free += np.float32(0) if power[b] < 0 else np.float32(1)
    return float(total / free) if 2 * free > high - low else -1.0


@inline
def _plain_power(frames: Array, frame: int, low: int, high: int) -> float:
    total = np.float32(0)
    for b in range(low, high):
        total += abs(frames[frame, np.uint64(b)])
    return float(total)


@kernel
def _walk_time(
    frames: Array,
    weights: Array,
    band: Array,
    anchor: int,
    step: int,
    level: float,
    bridge: int,
    power: Array,
) -> int:
    """The last frame of the signal from `anchor` on, by a cumulative-sum test that may jump `bridge` frames."""
    line, low, high = _dividing_line(level), band[0], band[1]
    worth = max((high - low) / 2.2, 0.9) * (1 - 1 / max(level, 1.05))
    # What is far fainter is a tail, and what is far louder is another signal. Both are judged in plain power,
    # because whitening differs inside and outside a stronger signal's skirt.
    peak = _plain_power(frames, anchor, low, high)
    faintest, loudest = EDGE * peak * min(level / max(power[anchor], 1.0), 1.0), peak / EDGE
    edge, frame, attached, score, gap = anchor, anchor + step, True, 0.0, 0
    while 0 <= frame < len(frames):
        if band[2] > frame or frame > band[3]:  # not yet measured in this band
            power[frame] = _band_power(frames, weights, frame, low, high)
            band[2], band[3] = min(band[2], frame), max(band[3], frame)
        if power[frame] >= 0:
            is_other = (
                power[frame] > line and not faintest <= _plain_power(frames, frame, low, high) <= loudest
            )
            score += -_EVIDENCE if is_other else (power[frame] - line) * worth
            gap += 1
            if score > (0.0 if attached else _EVIDENCE):
                edge, attached, score, gap = frame, True, 0.0, 0
            elif score < (-_EVIDENCE if attached else 0.0):
                attached, score = False, 0.0
                if gap > bridge:
                    break
        frame += step
    return edge


@kernel
def _walk_band(spectrum: Array, blind: Array, anchor: int, step: int, level: float, worth: float) -> int:
    """The last bin of the signal from `anchor` on. It passes under `blind` bins, but no clear gap."""
    line, edge, score, gap, b = _dividing_line(level), anchor, 0.0, 0, anchor + step
    worth *= 1 - 1 / max(level, 1.05)
    while 0 <= b < BINS and spectrum[b] >= 0 and (score > -_EVIDENCE or gap < 2):
        if spectrum[b] > line or not blind[b]:
            score += (spectrum[b] - line) * worth
            gap += 1
            if score > 0:
                edge, score, gap = b, 0.0, 0
        b += step
    return edge


@kernel
def _fill_spectrum(
    frames: Array, weights: Array, first: int, last: int, spectrum: Array, free: Array
) -> None:
    """Each bin's mean whitened power over frames `first` to `last`; -1 where it is mostly explained."""
    for b in range(BINS):
        spectrum[b] = free[b] = 0
    for frame in range(first, last + 1):
        power, weight = frames[frame], weights[frame // FRAMES]
        for b in range(BINS):
            spectrum[b] += max(power[b], np.float32(0)) * weight[b]
            free[b] += np.float32(0) if power[b] < 0 else np.float32(1)
    for b in range(BINS):
        spectrum[b] = spectrum[b] / free[b] if 4 * free[b] > last + 1 - first else -1


@kernel
def _mean_and_centre(values: Array, first: int, last: int) -> tuple[float, int]:
    """The mean of the unexplained values, and the highest value of the stretch that best stands out."""
    total, count = 0.0, 0
    for i in range(first, last + 1):
        if values[i] >= 0:
            total += values[i]
            count += 1
    mean = total / count if count else 1.0
    line, score, best, peak, centre = _dividing_line(mean), 0.0, -np.inf, first, first
    for i in range(first, last + 1):
        if score <= 0 or values[i] > values[peak]:
            peak = i
        score = max(score, 0.0) + values[i] - line
        if score > best:
            best, centre = score, peak
    if values[centre] > max(12.0, 0.4 * (total - count)):  # one spike, not a faint signal throughout
        return float(values[centre]), centre
    return mean, centre


@kernel
def _grow(
    frames: Array, weights: Array, blind: Array, box: Array, bridge: int, scratch: Array, power: Array
) -> float:
    """Fit `box` (first and last frame and bin) along frequency and time in turn. Returns the signal's level."""
    first, last, low, high = box[0], box[1], box[2], box[3]
    spectrum, band = scratch[0], np.empty(4, np.int64)
    band[0] = band[1] = -1
    # Typed, or Numba compiles what it calls once more for each constant.
    down, up, anchor, reach = int(-1.0), int(1.0), int(-1.0), int(0.0)
    level, settling = 1.0, 0
    for turn in range(24):
        _fill_spectrum(frames, weights, first, last, spectrum, scratch[1])
        level, centre = _mean_and_centre(spectrum, low, high)
        # A box passes its test with the help of luck, so at first a weak signal is sought at a lower level.
        sought = 1 + (level - 1) / 3 if turn < 2 and level < 20 else level
        worth = (last + 1 - first) / 2.0
        before = (first, last, low, high)
        low = _walk_band(spectrum, blind, centre, down, sought, worth)
        high = _walk_band(spectrum, blind, centre, up, sought, worth)
        if low != band[0] or high + 1 != band[1]:
            band[0], band[1], band[2], band[3] = low, high + 1, first, last
            for frame in range(first, last + 1):
                power[frame] = _band_power(frames, weights, frame, low, high + 1)
        level, centre = _mean_and_centre(power, first, last)
        sought = 1 + (level - 1) / 3 if turn < 2 and level < 20 else level
        if anchor < 0 or power[anchor] < level or not first <= anchor <= last:
            anchor = centre
        for _ in range(2):  # gaps are bridged only once the band has stopped changing
            first = _walk_time(frames, weights, band, anchor, down, sought, reach, power)
            last = _walk_time(frames, weights, band, anchor, up, sought, reach, power)
            still = abs(first - before[0]) + abs(last - before[1]) <= (last - first) // 16
            if reach == bridge or not (turn >= 20 or (still and sought == level and turn > 0)):
                break
            reach = bridge
        settling += reach == bridge
        if settling and (settling > 3 or (still and sought == level and turn > 0)):
            break
    box[0], box[1], box[2], box[3] = first, last, low, high
    return level


@kernel
def _describe(power: Array, first: int, last: int, level: float, piece: Array) -> None:
    """Count the frames that are on, and place each edge inside its frames by how full they are."""
    line, was_on = _dividing_line(level), False
    for frame in range(first, last + 1):  # a few spikes in a long span have a low mean level
        line = max(line, power[frame] / 16)
    piece[ON] = piece[STRETCHES] = 0
    for frame in range(first, last + 1):
        is_on = power[frame] > line
        piece[ON] += is_on
        piece[STRETCHES] += is_on and not was_on
        was_on = is_on
    piece[START], piece[STOP] = first, last + 1
    if level > 20 and last - first >= 3:
        for column, edge, step in ((START, first, 1), (STOP, last, -1)):
            full = max(power[edge], power[edge + step], power[edge + 2 * step])
            piece[column] += step * (2 - (max(power[edge], 0) + max(power[edge + step], 0)) / full)


@kernel
def _explain(frames: Array, weights: Array, cells: Array, busy: Array, box: Array, skirt: Array) -> None:
    """Mark `box` as explained, and allow for the signal's `skirt` in the other bins of its rows."""
    first, last, low, high = box[0], box[1], box[2], box[3]
    for frame in range(first, last + 1):
        power = frames[frame, low : high + 1]
        for b in range(len(power)):
            power[b] = -max(abs(power[b]), np.float32(1e-37))
    while low > 0 and skirt[low - 1] > 0:
        low -= 1
    while high < BINS - 1 and skirt[high + 1] > 0:
        high += 1
    allowance = skirt[low : high + 1]
    for row in range(first // FRAMES, last // FRAMES + 1):
        weight, cell, taken = (
            weights[row, low : high + 1],
            cells[row, low : high + 1],
            busy[row, low : high + 1],
        )
        for b in range(len(cell)):
            weight[b] /= 1 + allowance[b]
            cell[b] = 0
            taken[b] = True
        start = min(row * FRAMES, len(frames) - FRAMES)
        for frame in range(start, start + FRAMES):
            power = frames[frame, low : high + 1]
            for b in range(len(cell)):
                value = np.float32(1) if power[b] < 0 else power[b] * weight[b]
                cell[b] += value * np.float32(1 / FRAMES)


@kernel
def _fill_skirt(spectrum: Array, low: int, high: int, frame_count: int, level: float, skirt: Array) -> None:
    """The excess that falls away from the band while it stands clear of the noise; tripled for a strong signal."""
    for b in range(BINS):
        skirt[b] = 0
    for edge, step in ((low, -1), (high, 1)):
        b, excess = edge + step, np.inf
        while 0 <= b < BINS:
            near = max(spectrum[b], spectrum[min(max(b + step, 0), BINS - 1)])
            excess = min(excess, near - 1)
            if excess < 1.5 / math.sqrt(frame_count):
                break
            skirt[b] = excess * (3 if level > 10 else 1)
            b += step


@kernel
def _mean_cell(cells: Array, row: int, height: int, low: int, width: int) -> float:
    total = 0.0
    for r in range(row, row + height):
        for b in range(low, low + width):
            total += cells[r, b]
    return total / (height * width)


@kernel
def _sum_power(frames: Array, first: int, last: int, low: int, high: int, sums: Array) -> None:
    """Sum the power that nothing has explained yet, and count its cells, per bin."""
    total, count = sums[0, low : high + 1], sums[1, low : high + 1]
    for frame in range(first, last + 1):
        power = frames[frame, low : high + 1]
        for b in range(len(power)):
            total[b] += max(power[b], np.float32(0))
            count[b] += np.float32(0) if power[b] < 0 else np.float32(1)


@kernel
def fit_hits(
    hits: Array, height: int, bridge: int, maps: tuple[Array, ...], pieces: Array, sums: Array
) -> int:
    """Fit each hit that is still over its limit; fill a row of `pieces` and of `sums`, and return their number.

    `maps` holds the power of the frames; the weight, whitened power and busy flag of each row's cells; and
    the bins that a narrow carrier blinds.
    """
    frames, weights, cells, busy, blind = maps
    scratch, power = np.empty((3, BINS), np.float32), np.empty(len(frames), np.float32)
    box, count = np.empty(4, np.int64), 0
    spectrum, skirt = scratch[0], scratch[2]
    for h in range(len(hits)):
        row, low, width, limit = int(hits[h, 0]), int(hits[h, 1]), int(hits[h, 2]), hits[h, 4]
        mean = _mean_cell(cells, row, height, low, width)
        if mean <= limit:
            continue
        seed_first = min(row * FRAMES, len(frames) - FRAMES)
        seed_last = min((row + height) * FRAMES, len(frames)) - 1
        box[0], box[1], box[2], box[3] = seed_first, seed_last, low, low + width - 1
        level = _grow(frames, weights, blind, box, bridge, scratch, power)
        strayed = box[0] > seed_last or box[1] < seed_first or box[2] >= low + width or box[3] < low
        piece = pieces[count]
        piece[FIRST], piece[LAST], piece[LOW], piece[HIGH] = box[0], box[1], box[2], box[3]
        in_skirt = busy[(box[0] + box[1]) // (2 * FRAMES), (box[2] + box[3]) // 2]
        piece[OVER_SKIRT] = level if in_skirt else np.inf
        _describe(power, box[0], box[1], level, piece)
        _fill_spectrum(frames, weights, box[0], box[1], spectrum, scratch[1])
        length = box[1] + 1 - box[0]
        _fill_skirt(spectrum, box[2], box[3], length, level * length / max(piece[ON], 1.0), skirt)
        _sum_power(frames, box[0], box[1], box[2], box[3], sums[count])
        box[0], box[1] = max(box[0] - 1, 0), min(box[1] + 1, len(frames) - 1)
        _explain(frames, weights, cells, busy, box, skirt)
        # A fit that strayed to another signal leaves its seed for the next round; any other must lower it.
        progressed = strayed and sums[count, 1, (box[2] + box[3]) // 2] > 0
        if not progressed and _mean_cell(cells, row, height, low, width) >= mean:
            for r in range(row, row + height):
                for b in range(low, low + width):
                    cells[r, b] = 1
        count += 1
    return count
