"""Breathing whose rate changes, put on a clock by which it is steady.

At one lag for the whole waveform, two rates repeat only at a common multiple of their periods, and a ramp at none.
So the period is tracked, as a voice's pitch is: the normalised difference of the YIN estimator says how badly each
lag fits around each second, and the Viterbi algorithm finds the path that fits best and changes least. The waveform
is then resampled at even steps of the breath, and its harmonics are lines again.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from rfsense.core.types import Array
from rfsense.presence.detection.features.spectrum import FASTEST_HZ, LOWEST_HZ, to_coefficients
from rfsense.presence.detection.vitals.pauses import breathing_samples, find_pauses
from rfsense.presence.detection.vitals.rhythm import SWAY_HZ, Rhythm, find_rhythm
from rfsense.presence.detection.vitals.waveform import WAVEFORM_HZ, Waveform

#: Lags and the new clock fall between the samples, so there are this many ticks to each.
_TICKS = 4
#: The lags in ticks, about 3% apart. Those too short for a breath serve only to normalise the others.
_LAGS = np.unique(np.rint(np.geomspace(1, _TICKS * WAVEFORM_HZ / LOWEST_HZ, 200)).astype(int))
_IS_PERIOD = _LAGS >= _TICKS * WAVEFORM_HZ / FASTEST_HZ
_PERIODS_S = _LAGS[_IS_PERIOD] / (_TICKS * WAVEFORM_HZ)
#: The period is tracked in steps of a second, and each step's fit is measured over this many steps.
_STEP, _WINDOW = round(WAVEFORM_HZ), 5
#: A step costs the log of its misfit plus this much, since no two breaths are quite alike.
_LEAST_MISFIT = 0.2
#: Multiples of a period fit as well as it does, so a lag loses this share of the merit of any far shorter one.
_MULTIPLE_COST = 0.8
#: What a change of period costs, for each unit of its log.
_CHANGE_COST = 8
#: Up to this rate, what fills a spell is breathing. A heart is far enough above it to be filtered out of a pause.
_FASTEST_SURE_HZ = 0.55
#: A fitted clock raises Fisher's z of the correlation by about this much, even in sway that has no rhythm.
_OVERFIT = 0.4


def clearest_rhythm(readings: list[Waveform]) -> Rhythm | None:
    """The `tracked_rhythm` of readings whose steady one is not yet known."""
    return tracked_rhythm(readings, find_rhythm(readings))


def tracked_rhythm(readings: list[Waveform], steady: Rhythm | None) -> Rhythm | None:
    """The rhythm of some readings on their own clocks, if that is clearer than their `steady` one; else that one.

    Its period is the mean one. It gives the rate of someone who is known to be there. It is no test of that, since
    the law of `Rhythm.p_value` does not allow for a fitted clock.
    """
    period_s = steady.period_s if steady else 1 / LOWEST_HZ
    tracked = find_rhythm([_steadied(reading, period_s) for reading in readings if reading.is_slow])
    # A track that reaches the shortest period is that of a machine which runs up or down.
    if tracked is None or tracked.fastest_hz * _PERIODS_S[1] >= 1:
        return steady
    fair = replace(tracked, correlation=math.tanh(math.atanh(min(tracked.correlation, 0.999)) - _OVERFIT))
    return tracked if fair.is_clear and (steady is None or tracked.statistic > steady.statistic) else steady


def _steadied(waveform: Waveform, period_s: float) -> Waveform:
    """A reading, resampled so that its breaths all have their mean length. Pauses keep their own."""
    breathing = breathing_samples(waveform, find_pauses(waveform, period_s, _FASTEST_SURE_HZ))
    if not breathing.any():
        return waveform
    hz = 1 / _tracked_periods(waveform, breathing)
    if np.ptp(hz[breathing]) == 0:
        return waveform
    clock = np.concatenate([[0], np.cumsum(np.where(breathing, hz / hz[breathing].mean(), 1))])
    places = np.interp(np.arange(len(hz)) + 0.5, clock, np.arange(len(clock)))
    fine = waveform.filtered(0, WAVEFORM_HZ, oversampling=_TICKS)
    values = [np.interp(_TICKS * places - 0.5, np.arange(len(fine)), component) for component in fine.T]
    coefficients = to_coefficients(np.transpose(values))
    coefficients[0] = 0
    usable, times_s = waveform.usable[places.astype(int)], places / WAVEFORM_HZ
    return replace(waveform, coefficients=coefficients, usable=usable, recorded=waveform, times_s=times_s)


def _tracked_periods(waveform: Waveform, breathing: Array) -> Array:
    """The period in seconds at each sample. Only those flagged as `breathing` have a say."""
    misfits = _misfits(waveform, breathing)[:, _IS_PERIOD]
    costs = np.log((misfits + _LEAST_MISFIT) / (1 + _LEAST_MISFIT))
    # Column n of this holds the best of the first n periods, or 0 if none of them fits.
    best = np.minimum.accumulate(np.pad(costs, ((0, 0), (1, 0))), axis=1)
    costs -= _MULTIPLE_COST * best[:, np.searchsorted(_PERIODS_S, _PERIODS_S / 1.5)]
    costs[~breathing[::_STEP]] = 0
    path = _cheapest_path(costs, _CHANGE_COST * np.abs(np.log(_PERIODS_S[:, None] / _PERIODS_S)))
    return np.asarray(_PERIODS_S[path].repeat(_STEP)[: len(breathing)])


def _misfits(waveform: Waveform, breathing: Array) -> Array:
    """The squared difference across each lag over its mean at the shorter lags, as (steps, lags).

    It is 0 where the waveform repeats, and about 1 in noise, whatever the depth of the breaths.
    """
    values = waveform.filtered(SWAY_HZ, waveform.top_hz, 1, _TICKS).astype(np.float32)
    steps = math.ceil(len(breathing) / _STEP)
    earlier = _TICKS * np.arange(steps * _STEP)[:, None] - _LAGS // 2
    later = earlier + _LAGS
    is_known = np.pad(breathing.repeat(_TICKS), 1)
    is_pair = is_known.take(earlier + 1, mode="clip") & is_known.take(later + 1, mode="clip")
    squares = sum((each.take(earlier, mode="clip") - each.take(later, mode="clip")) ** 2 for each in values.T)
    sums, counts = _window_sums(squares * is_pair), _window_sums(is_pair)
    # Near an end or a gap a long lag has few pairs, and is judged by the nearest steps that have enough.
    means = np.full(sums.shape, np.inf)
    for lag, has_enough in enumerate(counts.T > _WINDOW * _STEP / 2):
        if (known := has_enough.nonzero()[0]).size:
            means[:, lag] = np.interp(np.arange(steps), known, sums[known, lag] / counts[known, lag])
    usual = np.cumsum(means * np.diff(_LAGS, prepend=0), axis=1) / _LAGS
    return np.asarray(np.divide(means, usual, out=np.ones_like(means), where=(usual > 0) & (usual < np.inf)))


def _window_sums(values: Array) -> Array:
    """The sums of (samples, lags) over the window around each step."""
    in_steps = values.reshape(-1, _STEP, values.shape[1]).sum(axis=1, dtype=float)
    return np.asarray(ndimage.convolve1d(in_steps, np.ones(_WINDOW), axis=0, mode="constant"))


def _cheapest_path(costs: Array, changes: Array) -> Array:
    """The state at each step, from the `costs` as (steps, states) and those of the `changes` between states."""
    totals = costs.copy()
    for step in range(1, len(costs)):
        totals[step] += (totals[step - 1] + changes).min(axis=1)
    path = [totals[-1].argmin()]
    for before in totals[-2::-1]:
        path.append((before + changes[path[-1]]).argmin())
    return np.array(path[::-1])
