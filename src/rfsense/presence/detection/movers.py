"""Someone who moves without going far: an echo that churns where it is.

H0: each cell holds noise of its own level, still echoes and machines, and the radar may move them all.
H1: for some seconds one place changes fast, far beyond the noise.

Each half second's variance has a Gamma law under H0. A mover's p-value is Fisher's combination over its windows,
each allowing for the search over the cells, and then for the search over the windows.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft, special

from rfsense.core.types import Array
from rfsense.presence.detection.activity import Activity
from rfsense.presence.detection.echoes import climb, lobe_around
from rfsense.presence.detection.spectrum import middle
from rfsense.presence.detection.waveform import WIDEST_BREATH, circle_centre
from rfsense.presence.detection.witnesses import Testimony, who_moves
from rfsense.presence.sensors.cells import Cells
from rfsense.signals.series import runs, squared

#: Motion lasts this long, and holds this share of its echo's power.
_SHORTEST_S, _SHARE = 1.5, 0.1
#: It stands this far over the noise of the cells around it, or this far over that of the typical cell.
_OVER_NEIGHBOURS, _OVER_NOISE = 4, 100
_MOST_PLACES, _STEPS = 3, 10
#: In most of a window's ten steps, motion changes by this share of its variance, as a sinusoid of 2 Hz does.
_BUSY = 0.35


@dataclass(frozen=True)
class Mover:
    """The cell of a mover in each of some windows, and its typical power there.

    `mover` says whose motion it is. For one that travels,
    `crossed` flags the windows and cells that it disturbs.
    """

    windows: Array
    cells: Array
    power: float
    p_value: float
    mover: Testimony
    crossed: Array | None = None


def find_churning(
    activity: Activity, cells: Cells, searched: Array, noise: Array | None, fixed: bool, has_range: bool
) -> Mover | None:
    """The strongest place where an echo changes fast, by a good share of itself, and is no machine.

    `noise` is each cell's noise power, where the sweeps within a frame have measured it.
    """
    power, count = activity.power, activity.power.shape[1]
    fewest = max(math.ceil(_SHORTEST_S / activity.step_s - 0.01) * (noise is None), 2)
    if has_range and noise is None and activity.fast_windows < fewest:
        return None
    floor, loud = _loud(activity, cells, noise, has_range)
    loud &= searched
    if np.count_nonzero(loud.any(axis=1)) < fewest:
        return None
    profile, variance = power.sum(axis=0) / len(power), activity.variance
    whole = variance + squared(cells.still) * has_range
    # One window of a random walk holds about one part in `len(power)` of its variance.
    least = np.maximum(_SHARE * whole, min(4 / len(power), 0.5) * variance)
    # Near the noise, single windows prove little, and the share must hold on average.
    is_passing = power > max(6, 3 + 25 / activity.terms) * np.maximum(activity.quartiles[0], activity.noise)
    is_sure = (
        (power > _OVER_NOISE * activity.noise)
        | (is_passing & has_range)
        | (profile > np.maximum(floor + 1.5 * least, 2 * _OVER_NEIGHBOURS * floor))
        | (noise is not None or count == 1)
    )
    active = loud & is_sure & (power > least)
    if not has_range and active.any():
        active &= _is_busy(activity, cells.moving)
        if not any(run.stop - run.start >= fewest for run in runs(active.any(axis=1))):
            return None
    strength = (power * active).sum(axis=0)
    doubtful = None
    for _ in range(_MOST_PLACES):
        if not strength[cell := int(strength.argmax())]:
            break
        near = lobe_around(profile, climb(profile, cell)) if has_range else slice(0, count)
        near = slice(min(near.start, cell), max(near.stop, cell + 1))
        strength[near] = 0
        (windows,) = active[:, near].any(axis=1).nonzero()
        if len(windows) < fewest:
            continue
        places = (
            near.start + power[windows, near].argmax(axis=1) if has_range else np.full(len(windows), cell)
        )
        cell = int(middle(places))
        series = cells.moving[:, cell]
        if not has_range and count > 2 and cell < 2:
            # The first two components of a channel's magnitudes are the I and Q of what moves most.
            series = cells.moving[:, :2] / cells.moving[:, :2].std(axis=0) @ np.array([1, 1j]) * series.std()
        # A machine repeats. So does someone who paces, but not in one cell, and so does a Doppler shift, but briefly.
        stays = (
            np.count_nonzero(np.abs(places - cell) > 1) <= len(places) / 4
            if has_range
            else not _winds(series)
        )
        lags = slice(0 if has_range else 2 * activity.size, 6 * activity.size)
        keeps_on = np.count_nonzero(np.diff(windows) > 2) <= 2 + len(windows) / 20
        if stays and keeps_on and repeats(series, lags, activity.noise * (count > 1)):
            continue
        height, movement = float(middle(power[windows, places])), power[windows].mean(axis=0)
        frames = (windows[:, None] * activity.size + np.arange(activity.size)).ravel()
        is_brief = is_passing[windows, cell].mean() > 0.5 and has_range
        mover: Testimony = "itself"
        if has_range and not _fluctuates(cells, frames, activity.size, near):
            scatter = activity.noise / min(activity.terms * len(windows), 100) ** 0.5
            mover = who_moves(
                cell, whole, movement, movement - activity.noise, (activity.noise, scatter), fixed
            )
        p_value = combined_chance(activity.tail(power[windows, places] / floor[places]) * count, len(power))
        # A cell that is merely noisy is white, and motion is not, unless the frame rate is too low for it.
        if not has_range and count > 1 and _smoothness(series, activity.size) < 0.4:
            # A channel's shape also jumps from packet to packet, with the receiver's timing and the sender's mode.
            p_value = 1.0
        elif noise is None and not _is_echo(
            series[frames],
            cells.moving[frames],
            cell,
            activity.noise,
            is_brief or height > _OVER_NOISE / 2 * floor[cell],
        ):
            p_value = max(p_value, min(_chance_of_white(series) * count, 1))
        found = Mover(windows, places, height, p_value, mover)
        if mover == "itself" and p_value < 1e-3:
            return found
        if height > _OVER_NOISE * activity.noise:
            doubtful = doubtful or found
    return doubtful


def _is_busy(activity: Activity, moving: Array) -> Array:
    """The windows and cells that change fast throughout. Drift is too slow for that, and a step of gain too brief."""
    windows = moving[: len(activity.power) * activity.size].reshape(len(activity.power), activity.size, -1)
    steps = squared(np.diff(windows[:, :: max(activity.size // _STEPS, 1)], axis=1))
    return np.asarray(np.median(steps, axis=1) > _BUSY * activity.power)


def _loud(activity: Activity, cells: Cells, noise: Array | None, has_range: bool) -> tuple[Array, Array]:
    """Each cell's noise, and the windows and cells that stand clearly over it."""
    power = activity.power
    if noise is not None:
        # What all the sweeps of a frame agree on is no spike of noise, so its fainter moments count too.
        return noise, (power > _OVER_NOISE * noise).any(axis=0) & (power > _OVER_NOISE / 10 * noise)
    if has_range:
        floor = np.minimum(activity.local_noise, _OVER_NOISE / _OVER_NEIGHBOURS * activity.noise)
        # Interference raises all cells at once.
        interference = np.sort(power / activity.quartiles[0])[:, power.shape[1] // 4, None]
        return floor, power > _OVER_NEIGHBOURS * floor * np.maximum(interference, 1) ** (
            2 * (power.shape[1] >= 32)
        )
    # A lone cell is its own floor, unless it is seen to hold one echo that never rests.
    is_restless = power.shape[1] == 1 and _winds(cells.moving[:, 0])
    floor = np.full(power.shape[1], activity.noise / (_OVER_NOISE if is_restless else 1))
    return floor, power > (_OVER_NOISE / 5 if power.shape[1] == 1 else _OVER_NEIGHBOURS) * floor


def _is_echo(series: Array, moving: Array, cell: int, noise: float, stands_out: bool) -> bool:
    """Whether a history that may be white is an echo's all the same.

    It is if it keeps to a circle, or if it `stands_out` of the noise and turns freely, in step with the next cell.
    """
    if series.dtype.kind != "c" or abs(series @ series) > 0.5 * (energy := squared(series).sum()):
        return False
    if is_on_circle(series):
        return True
    beside = moving[:, [at for at in (cell - 1, cell + 1) if 0 <= at < moving.shape[1]]]
    in_step = squared(series.conj() @ beside) > energy * np.maximum(
        0.4 * squared(beside).sum(axis=0), noise * len(series)
    )
    return bool(stands_out and in_step.any())


def is_on_circle(series: Array) -> bool:
    """Whether a complex history keeps to a circle, and goes a good way round it."""
    radius = np.abs(series - circle_centre(series))
    # A circle also fits a few spikes beside one cluster.
    spread = typical_spread(series)
    return bool(
        radius.std() < 0.3 * radius.mean()
        and series.var() > 0.3 * radius.mean() ** 2
        and spread > series.var() / 10
    )


def typical_spread(series: Array) -> float:
    """The median of a complex history's squared distance from its median."""
    return float(middle(squared(series - complex(middle(series.real), middle(series.imag)))))


def combined_chance(chances: Array, windows: int) -> float:
    """Fisher's combination of the chances of some windows, times the ways to choose them from `windows`."""
    surprise, count = -np.log(np.clip(chances, 1e-300, 1)).sum(), len(chances)
    ways = special.gammaln(windows + 1) - special.gammaln(count + 1) - special.gammaln(windows - count + 1)
    # Chernoff's bound on the Gamma tail, which does not underflow.
    tail = count - surprise + count * math.log(surprise / count) if surprise > count else 0.0
    return math.exp(min(max(tail + min(ways, math.log(windows) + 2 * count), -690), 0))


def repeats(series: Array, within: slice, noise: float = 0.0) -> bool:
    """Whether the fast part of a history comes back to itself at a lag `within` some frames, as a machine's does.

    `noise` is the power of the noise in one frame, which does not come back.
    """
    steps = np.diff(series)
    lags = min(within.stop, len(steps) // 2)
    correlation = np.fft.ifft(squared(np.fft.fft(steps, fft.next_fast_len(len(steps) + lags))))[:lags].real
    energy = max(correlation[0] - 2 * noise * len(steps), correlation[0] / 3)
    correlation /= energy * (1 - np.arange(lags) / len(steps)) + 1e-30
    return bool(
        (correlation * (np.minimum.accumulate(correlation) < 0))[min(within.start, lags // 2) :].max() > 0.7
    )


def _fluctuates(cells: Cells, frames: Array, window: int, near: slice) -> bool:
    """Whether the echo's energy changes fast, as a body's does. Rigid echoes keep theirs, however they move."""
    if cells.moving.dtype.kind != "c":
        return False
    history = cells.moving[frames, near]
    strongest = history[:, int(squared(history).sum(axis=0).argmax())]
    # A still echo in the same cell, or background subtraction, moves the centre of a rigid echo's circle.
    energies = squared(history + cells.still[near]).sum(axis=1), squared(strongest - circle_centre(strongest))
    return all(
        energy.reshape(-1, window).var(axis=1).mean() > 0.1 * energy.mean() ** 2 for energy in energies
    )


def _winds(series: Array) -> bool:
    """Whether a history keeps turning one way for longer than a chest or a machine could, as a walker's echo does."""
    if series.dtype.kind != "c":
        return False
    if abs(series @ series) > 0.5 * squared(series).sum():
        return False
    arm = series - (circle_centre(series) if is_on_circle(series) else 0)
    steps = arm[1:] * arm[:-1].conj()
    if (count := len(steps) // _STEPS) < 4:
        return False
    # Noise turns at random, and an echo by about as much from one frame to the next.
    groups = steps[: count * _STEPS].reshape(count, _STEPS)
    sums = groups.sum(axis=1)
    turns = np.angle(sums) * _STEPS * (np.abs(sums) > 0.8 * np.abs(groups).sum(axis=1))
    legs = [abs(turns[run].sum()) for sign in (1, -1) for run in runs(sign * turns > 0)]
    return bool(sum(leg for leg in legs if leg > WIDEST_BREATH) > 0.3 * np.abs(turns).sum() > 0)


def _smoothness(series: Array, window: int) -> float:
    """The size of the correlation from one frame to the next, once each window's mean is taken out."""
    fast = series[: len(series) // window * window].reshape(-1, window)
    fast = fast - fast.mean(axis=1, keepdims=True)
    products = fast[:, 1:].astype(complex) * fast[:, :-1].conj()
    # A Doppler shift changes its sign, so the windows add up in power, less what chance gives.
    excess = max(squared(products.sum(axis=1)).sum() - squared(products).sum(), 0)
    return float(np.sqrt(excess / (squared(squared(fast).sum(axis=1).astype(float)).sum() + 1e-300)))


def _chance_of_white(series: Array) -> float:
    """The chance that frames are as like their neighbours in white noise, however its level comes and goes."""
    products = series[1:].astype(complex) * series[:-1].conj()
    score = abs(products.sum()) ** 2 / (squared(products).sum() + 1e-300)
    return math.exp(-min(score / (1 if series.dtype.kind == "c" else 2), 690))
