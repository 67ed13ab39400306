"""Flaws of a carrier that is switched on and off.

Its symbols are real, so it shows no image, and with two levels it shows no compression. What is left is the level
that leaks through while it is off, and how it switches. Any linear channel scales both levels alike, and makes a
falling edge the complement of a rising one. So the ratio of the levels, and whatever sets the two kinds of edge
apart, are the transmitter's own.
"""

import math

import numpy as np
from scipy import ndimage

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.emitters.features.band import Band
from rfsense.emitters.features.estimates import Estimates, tone, turns
from rfsense.signals.levels import crossings, two_levels

#: The envelope is smoothed until it has this signal-to-noise ratio.
_SMOOTHED_SNR = 20.0
#: The share of a keyed envelope's variance that two levels explain, with the spikes of echoes and without them.
#: Of a Gaussian signal's they explain two thirds.
_ROUGHLY_EXPLAINED, _EXPLAINED = 0.7, 0.8
_HIGHEST_OFF, _FEWEST_EDGES, _COHERENT = 0.5, 6, 0.8
#: The least shares of the shortest run that are left out after an edge, while its echoes arrive, and before one.
_SETTLING, _LEAVING = 0.45, 0.1
#: An edge lasts while it is further than this from a step of one.
_SETTLED = 0.02
#: Runs up to this much longer than the shortest common one are of the same kind.
_SAME_RUN = 1.3


def measure_keying(samples: Array, band: Band, line: float, line_error: float) -> Estimates:
    """The flaws of a record of unit power whose strongest spectral ``line`` is given; none if it is not keyed."""
    samples, noise = samples * tone(-line, len(samples)), band.noise / band.signal
    smoothing = min(math.ceil(_SMOOTHED_SNR * noise), len(samples))
    rough = _find_runs(samples, abs(_smoothed(samples, smoothing)), _ROUGHLY_EXPLAINED)
    if not rough:
        return {}
    if rough.coherence < _COHERENT:  # the line is then one of chance, somewhere near the carrier
        rest, line_error = rough.frequency(noise)
        line, rough.samples = line + rest, samples * tone(-rest, len(samples))
        rough.settle(0, 0)
    runs = _find_runs(rough.samples, rough.steadier_envelope(smoothing), _EXPLAINED)
    if not runs or not runs.are_keyed(band.noise):
        return {}
    before, after = runs.edge_extent()
    runs.settle(before, after)
    off, error = runs.off_level()
    estimates = {
        "carrier_offset": (line, line_error),
        "off_level_real": (off.real, error),
        "off_level_imag": (off.imag, error),
    }
    return estimates | runs.edge_flaws(off, before + 2, after + 2) | runs.pulling(noise)


def _smoothed(samples: Array, length: float) -> Array:
    return np.asarray(ndimage.uniform_filter1d(samples, int(length) | 1))


def _find_runs(samples: Array, envelope: Array, least_explained: float) -> "_Runs | None":
    low, high, explained = two_levels(envelope)
    edges, begins_on = crossings(envelope, low, high)
    if explained < least_explained or low > _HIGHEST_OFF * high or len(edges) < _FEWEST_EDGES:
        return None
    return _Runs(samples, edges + 1, begins_on)


class _Runs:
    """The pulses and gaps between edges. ``levels`` are their means over ``counts`` samples clear of the edges."""

    def __init__(self, samples: Array, edges: Array, begins_on: bool) -> None:
        self.samples, self.starts, self.lengths = samples, edges[:-1], np.diff(edges)
        self.is_on = np.arange(len(self.starts)) % 2 == begins_on
        self.kinds = self.lengths[self.is_on], self.lengths[~self.is_on]
        self.shortest = int(min(np.sort(own)[len(own) // 4] for own in self.kinds))
        self.settle(0, 0)

    def settle(self, before: int, after: int) -> None:
        """Take the levels anew, without so many samples ``before`` and ``after`` each edge."""
        leaving = np.minimum(max(before, round(_LEAVING * self.shortest)), self.lengths // 2)
        settling = np.minimum(max(after, round(_SETTLING * self.shortest)), self.lengths - leaving - 1)
        self.firsts, self.counts = self.starts + settling, self.lengths - settling - leaving
        self.levels = self._means(self.samples)

    def _means(self, values: Array) -> Array:
        sums = np.concatenate([[0], np.cumsum(values, dtype=np.result_type(values, float))])
        return np.asarray((sums[self.firsts + self.counts] - sums[self.firsts]) / self.counts)

    @property
    def coherence(self) -> float:
        """1 if each pulse has the phase of the last, 0 if an oscillator starts anew, and −1 for BPSK's dips."""
        pulses = self.levels[self.is_on]
        return float(np.vdot(pulses[1:], pulses[:-1]).real / (squared(pulses[1:]).sum() + 1e-30))

    def frequency(self, noise: float) -> tuple[float, float]:
        """The frequency within the pulses, and its error."""
        lag, part = max(self.shortest // 3, 1), self.samples[self.starts[0] :][: self.lengths.sum()]
        pulse = np.repeat(self.is_on * np.arange(1, len(self.starts) + 1), self.lengths)
        steps = (part[lag:] * part[:-lag].conj())[(pulse[lag:] == pulse[:-lag]) & (pulse[lag:] > 0)]
        return turns(steps.sum()) / lag, ((noise + 1e-3) / max(len(steps), 1)) ** 0.5 / (2 * np.pi * lag)

    def steadier_envelope(self, smoothing: int) -> Array:
        """One without the spikes that an echo puts on each edge, which fill little of the time.

        If the pulses keep their phase it is the part in that phase. That is linear, so echoes move both kinds of
        edge alike.
        """
        usual = min(np.sort(own).repeat(np.sort(own))[own.sum() // 5] for own in self.kinds)
        smoothed = _smoothed(self.samples, max(usual / 2, smoothing))
        if self.coherence < _COHERENT:
            return np.asarray(abs(smoothed))
        middles = (self.starts + self.lengths / 2)[self.is_on]
        carrier = np.interp(np.arange(len(smoothed)), middles, _smoothed(self.levels[self.is_on], 3))
        return np.asarray((smoothed * carrier.conj()).real / (abs(carrier) + 1e-30))

    def are_keyed(self, noise: float) -> bool:
        """Whether the pulses hold a steady carrier, unlike packets, and the gaps next to nothing, unlike FSK's."""
        powers = self._means(squared(self.samples)) - noise
        on, off = (np.average(powers[kind], weights=self.counts[kind]) for kind in (self.is_on, ~self.is_on))
        is_steady = np.median(squared(self.levels[self.is_on])) > 0.6 * on and self.coherence > -0.5
        return bool(self.shortest >= 3 and is_steady and off < _HIGHEST_OFF**2 * on)

    def off_level(self) -> tuple[complex, float]:
        """The off level over the on level, and the error of each component.

        Each gap is compared with the pulses on either side, so the carrier's phase may wander.
        """
        gaps = 1 + np.flatnonzero(~self.is_on[1:-1])
        around = (self.levels[gaps - 1] + self.levels[gaps + 1]) / 2
        power, counts = squared(self.levels[self.is_on]).mean(), self.counts[gaps]
        ratios = self.levels[gaps] * around.conj() / power
        ratio = np.average(ratios, weights=counts)
        noise = np.sum(counts * squared(ratios - ratio)) / max(len(gaps) - 1, 1)
        return complex(ratio), float(np.sqrt(noise / counts.sum() / 2)) + 1e-6

    def _edges(self, off: complex, steps: Array) -> tuple[Array, Array, float]:
        """``(pulses, steps)``: each rise and fall, both running from 0 to 1; and the error of a mean of them."""
        pulses = self.is_on & (self.lengths >= self.shortest / _SAME_RUN)
        gains = self.levels[pulses].conj() / squared(self.levels[pulses]).mean()
        rises, falls = (
            (self.samples.take(at[pulses, None] + steps, mode="clip") * gains[:, None] - off) / (1 - off)
            for at in (self.starts, self.starts + self.lengths)
        )
        error = float(np.sqrt(np.var(np.diff(rises + falls), axis=0).mean() / 4 / len(gains))) + 1e-6
        return rises, 1 - falls, error

    def edge_extent(self) -> tuple[int, int]:
        """How many samples before and after its middle an edge lasts, through this channel."""
        steps = np.arange(-(self.shortest // 2), self.shortest // 2 + 1)
        rises, falls, error = self._edges(self.off_level()[0], steps)
        unsettled = steps[abs((rises + falls).mean(axis=0) / 2 - (steps >= 0)) > _SETTLED + 2 * error]
        return -int(unsettled.min(initial=0)), int(unsettled.max(initial=0)) + 1

    def edge_flaws(self, off: complex, before: int, after: int) -> Estimates:
        """How long the edges take, how the two kinds differ, and how long the shortest pulse and gap are."""
        rises, falls, error = self._edges(off, np.arange(-before, after))
        up, down, length = map(
            _duration, (rises.real, falls.real, (rises + falls).real.mean(axis=0).clip(0, 2) / 2)
        )
        excess, error = complex(np.sum(rises - falls)) / len(rises), error * (before + after) ** 0.5
        (pulse, pulse_error), (gap, gap_error) = map(_shortest_kind, self.kinds)
        both = math.hypot(pulse_error, gap_error)
        return {
            "edge_time": (math.log1p(length), error / (1 + length)),
            "edge_asymmetry": (up - down, 3 * error),
            "edge_phase": (excess.imag, error),
            "pulse_stretch": ((pulse - gap) / 2 + excess.real, error + both / 4),
            "pulse_period": (math.log(pulse + gap), both / (pulse + gap)),
        }

    def pulling(self, noise: float) -> Estimates:
        """How far the carrier lies off in the earlier samples of a pulse, against the later ones."""
        ages = np.arange(self.lengths.sum()) - np.repeat(self.starts - self.starts[0], self.lengths)
        part = self.samples[self.starts[0] :][: len(ages) + 1]
        is_full = np.minimum(abs(part[1:]), abs(part[:-1])) > 0.75 * np.median(abs(self.levels[self.is_on]))
        is_full &= np.repeat(self.is_on, self.lengths)
        steps, ages = (part[1:] * part[:-1].conj())[is_full], ages[is_full]
        if len(steps) < 16 or not (young := ages < np.median(ages)).any():
            return {}
        pull = turns(steps[young].sum() * steps[~young].sum().conj())
        return {"pulling": (pull, (noise * len(self.starts)) ** 0.5 / len(steps))}


def _duration(edges: Array) -> float:
    """The mean length of edges from 0 to 1, wherever they lie. Of a ramp, it is that from a quarter to three."""
    return 3 * float(np.sum(edges * (1 - edges), axis=-1).mean())


def _shortest_kind(lengths: Array) -> tuple[float, float]:
    """The mean of the shortest common kind of run, and its error. A run that noise has split is not common."""
    common = np.sort(lengths)[len(lengths) // 6]
    alike = lengths[(lengths < _SAME_RUN * common + 1) & (lengths > common / _SAME_RUN - 1)]
    return float(alike.mean()), float(np.sqrt((alike.var() + 1 / 6) / len(alike)))
