"""Hum: a line in nearly every range bin, as mains is once the frame rate has folded it. No echo is so wide."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from rfsense.core.series import runs, squared
from rfsense.core.types import Array
from rfsense.presence.sensors.cells import Cells
from rfsense.presence.sensors.steadiness import is_steady

Sharing = Literal["faint", "clear"]

_FEWEST_BINS, _MOST_LINES = 8, 3
#: A line is sought in no more bins than this.
_MOST_BINS = 64
#: Fewer bins than this may all lie within one echo.
_FEWEST_FOR_UNEVEN = 20
#: The strongest bin may carry this many times the power of hum that the typical one does; or this many, where
#: something besides its profile already shows that it is no echo.
_SPREAD, UNEVEN_SPREAD = 40, 1000
#: Fewer breaths than this can be as steady as hum.
_FEWEST_CYCLES = 3.5
#: Hum is sought from this frequency up to half of `_STEPS_A_SECOND`, which spans the breathing rates.
_LOWEST_HZ, _STEPS_A_SECOND = 0.07, 3


def without_hum(cells: Cells, frame_rate: float) -> Cells:
    """Subtract the history of each line that three bins in four carry, unless it peaks in range as an echo does."""
    frames, bins = cells.moving.shape
    group = max(int(frame_rate / _STEPS_A_SECOND), 1)
    if bins < _FEWEST_BINS or frames < 16 * group:
        return cells
    for _ in range(_MOST_LINES):
        moving = cells.moving
        slow = np.full(group, 1 / group, np.float32) @ moving[: frames - frames % group].reshape(
            -1, group, bins
        )
        power = squared(slow).sum(axis=0)
        quiet = np.argpartition(power, bins * 3 // 4)[: bins * 3 // 4]
        if (line := _common_line(slow[:, quiet], frame_rate / group)) is None:
            break
        hz, weights = line
        # The history, and not a sinusoid, is subtracted: the frequency of the mains wanders.
        history = slow[:, quiet] @ weights
        energy = squared(history).sum()
        shares = history.conj() @ slow / energy
        blur = np.sqrt(np.maximum(power / energy - squared(shares), 0) / len(slow))
        if not _is_level(shares, blur, quiet):
            is_timed = hz * frames / frame_rate >= _FEWEST_CYCLES and is_steady(
                history, frame_rate / group, hz
            )
            if not (is_timed and sharing(squared(shares), blur**2, UNEVEN_SPREAD)):
                break
            cells = replace(cells, hum_is_uneven=True)
        # In a bin that holds something else, the share is known better from the others, if they agree.
        common = shares[quiet].mean()
        if shares[quiet].std() < abs(common) / 4:
            shares = np.where(np.abs(shares - common) > 3 * blur, shares, common)
        cleaned = moving - np.outer(moving[:, quiet] @ weights, shares)
        cells = replace(cells, moving=cleaned.astype(moving.dtype), hum_hz=cells.hum_hz or hz)
    return cells


def has_lost_line(before: Cells, after: Cells, cycles_a_frame: float) -> bool:
    """Whether most of a line has gone from the three cells in four that change least, where hum is sought."""
    power = squared(before.moving).sum(axis=0)
    quiet = np.argsort(power)[: len(power) * 3 // 4]
    angles = 2 * np.pi * cycles_a_frame * np.arange(len(before.moving))
    waves = np.array([np.cos(angles), np.sin(angles)], np.float32)
    was, now = (squared(waves @ cells.moving[:, quiet]).sum() for cells in (before, after))
    # Noise alone gives the two waves as much as the cells hold in all, and scatters as their number says.
    noise = power[quiet].sum()
    return bool(was - now > max((was - noise) / 2, noise / len(quiet) ** 0.5))


def sharing(power: Array, noise: Array, most: float = _SPREAD) -> Sharing | None:
    """How clearly most bins carry a history that has this `power` in each; None if an echo may have brought it.

    An echo's has one crest, or is more than `most` times the typical bin's. With its multipath it may reach most of
    them, but none before it, and it fades with range.
    """
    count = len(power)
    if count < _FEWEST_FOR_UNEVEN or np.count_nonzero(power > 2 * noise) < 0.45 * count:
        return None
    (typical, highest), edge = np.sort(power)[[count // 2, -1]].tolist(), max(count // 16, 3)
    if highest > most * typical:
        return None
    # Bins count as free of the history only where noise could not hide it.
    front, back = (np.maximum(power, noise)[part].mean() for part in (slice(edge), slice(-2 * edge, None)))
    smooth = np.convolve(power, np.full(edge, 1 / edge), "valid")
    crest = smooth.max()
    is_one_echo = max(front, smooth[-1]) < crest / 4 and len(runs(smooth > crest / 4)) == 1
    if is_one_echo or back < typical / 15 or (front < min(crest / 50, typical / 10) and back < crest / 2):
        return None
    return "faint" if highest < 25 * np.median(noise) else "clear"


def _common_line(slow: Array, rate: float) -> tuple[float, Array] | None:
    """The frequency of a line that stands over its flanks in these bins together, and the weights that gather it."""
    some = slow[:, :: math.ceil(slow.shape[1] / _MOST_BINS)]
    steps, bins = some.shape
    level = squared(np.fft.fft(some.T, 2 * steps)).sum(axis=0) / bins
    folded = np.maximum(level[: steps + 1], level[-np.arange(steps + 1)])
    around = np.concatenate([folded[8:0:-1], folded, folded[-2:-10:-1]])
    flank = np.convolve(around, np.full(5, 0.2), "valid")
    ratio = folded / (np.maximum(flank[:-12], flank[12:]) + 1e-30)
    # Under three cycles, a line is not told from drift.
    first = max(int(2 * _LOWEST_HZ * steps / rate), 6)
    index = first + int(ratio[first:].argmax())
    if ratio[index] < math.exp(4 / bins**0.5):
        return None
    # Noise that the bins have in common scatters more than that of so many independent ones.
    logs = np.log(folded[::2] + 1e-30)
    scatter = np.sort(np.abs(logs[1:] - logs[:-1]))[len(logs) // 2 - 1] / 0.95
    if ratio[index] < min(math.exp(4 * scatter), 30):
        return None
    turn = np.pi / steps * (index if level[index] >= level[-index] else -index)
    pattern = np.exp(-1j * turn * np.arange(steps)) @ slow
    if np.median(squared(pattern)) < folded[index] / 8:
        return None
    if slow.dtype.kind != "c":
        pattern = (pattern * np.exp(-0.5j * np.angle(pattern @ pattern))).real
    return index * rate / (2 * steps), pattern.conj() / np.linalg.norm(pattern)


def _is_level(shares: Array, blur: Array, quiet: Array) -> bool:
    """Whether a line is about the same in all bins. A chest's follows the shape of its echo, or of its multipath."""
    sizes, chance = np.abs(shares), 2 * squared(blur[quiet]).mean()
    typical = squared(sizes[quiet]).mean()
    if (sizes > 2 * typical**0.5 + 3 * blur).any():
        return False
    known = sizes[blur <= 2 * blur[quiet].max()]
    uneven, offsets = known.var() - chance, known - known.mean()
    if uneven < 0.01 * typical:
        return True
    is_smooth = offsets[1:] @ offsets[:-1] > 0.4 * (offsets @ offsets)
    return bool(not is_smooth and shares[quiet].var() - chance < 0.2 * typical)
