"""The chest's movement, read from the history of a few neighbouring cells.

A movement that is small beside the wavelength draws a short arc in the I/Q plane, and is read along it. A larger
one draws circles, whose coordinates hold mostly harmonics, and is read as the angle about their centre (arctangent
demodulation). Each way that applies gives a reading, and the one that repeats best is used.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from rfsense.core.series import runs, squared
from rfsense.core.types import Array
from rfsense.presence.detection.features.iq import WIDEST_BREATH, circle_centre
from rfsense.presence.detection.features.order import median
from rfsense.presence.detection.features.spectrum import to_coefficients, to_series

#: Waveforms have this many samples a second, whatever the frame rate.
WAVEFORM_HZ = 10.0
#: The fastest part of a breath, harmonics included, and the slowest that is not drift.
_TOP_HZ, _DRIFT_HZ = 3.0, 0.075
_MOST_COMPONENTS = 4
#: A reading is a chest's only if this share of it is slow. The rest is a machine's or a limb's.
_LEAST_SLOW_SHARE = 0.4
#: Points lie on a thin circle if their distance from its centre varies by less than this share of the radius.
_THIN = 0.25
#: I/Q points still have an angle up to this share. Beyond it, the echo comes and goes.
_THICK = 0.7
#: An arc whose variance is under this share of its squared radius is as good as straight.
_STRAIGHT = 0.02


@dataclass(frozen=True)
class Waveform:
    """One reading of the chest's movement, at `WAVEFORM_HZ`.

    Attributes:
        coefficients: Its cosine transform, as (coefficients, components).
        duration_s: Its length.
        noise: The power of white noise in one coefficient of the first component.
        usable: Flags the samples at which nothing else crossed the cells. The movement is zero at the others.
        is_phase: Whether it is an echo's phase, and so in proportion to the displacement. Other readings may fold
            that into harmonics.
        slow_share: The part of the movement that is no faster than a breath's harmonics.
        limit_hz: The most that `top_hz` may be. A lower limit keeps a heartbeat out.
        recorded: If its clock follows the breaths, the same reading by the recording's clock.
        times_s: Then the time of each sample by that clock.
    """

    coefficients: Array
    duration_s: float
    noise: float
    usable: Array
    is_phase: bool
    slow_share: float
    limit_hz: float = _TOP_HZ
    recorded: "Waveform | None" = None
    times_s: Array | None = None

    @property
    def is_slow(self) -> bool:
        """Whether it is slow enough to be a chest's."""
        return self.slow_share > _LEAST_SLOW_SHARE

    @property
    def paces(self) -> Array:
        """The recorded seconds to one of its own, at each sample."""
        return np.ones(len(self.usable)) if self.times_s is None else np.gradient(self.times_s) * WAVEFORM_HZ

    @cached_property
    def hz(self) -> Array:
        """The frequency of each coefficient."""
        return np.arange(len(self.coefficients)) / (2 * self.duration_s)

    @cached_property
    def top_hz(self) -> float:
        """Where the movement sinks into the noise, with room for a breath's second harmonic."""
        power = self.coefficients[: round(2 * _TOP_HZ * self.duration_s)] ** 2
        edge_hz = _last_over(power, 2 * self.noise) / (2 * self.duration_s)
        return float(min(max(1.4 * edge_hz, 0.7), self.limit_hz))

    def filtered(self, low_hz: float, high_hz: float, order: int = 2, oversampling: int = 1) -> Array:
        """The samples, as (samples, components), with soft edges at two frequencies.

        The high-pass is a Butterworth filter of this `order`, and `low_hz` may be 0. There are `oversampling`
        values to each sample.
        """
        rising = self.hz**order
        falling = np.square(np.square(np.square(self.hz / high_hz)))  # the eighth power, several times faster
        gain = rising / ((np.sqrt(rising * rising + low_hz ** (2 * order)) + 1e-30) * (1 + falling))
        return to_series(_resized(self.coefficients * gain[:, None], oversampling * len(gain)))


def read_waveforms(coefficients: Array, duration_s: float, usable: Array | None = None) -> list[Waveform]:
    """The readings of some cells that may be the chest's movement: any angles, then the principal components.

    There are none if the phase turns further than any breath turns it, as when someone paces to and fro.

    Args:
        coefficients: Their cosine transform as (coefficients, cells), with the still echo in the first row.
        duration_s: The length of the history.
        usable: Flags at even steps through the history, false where it is to be ignored.
    """
    power, is_complex = squared(coefficients), coefficients.dtype.kind == "c"
    noise = _white_level(power)
    # The phase can be followed at a lower SNR if the noise beyond the echo's Doppler spread is cut off first.
    spread = _last_over(power[1:], 1.5 * noise) + 2
    kept = min(max(spread * 5 // 4, round(3 * duration_s)), len(power))
    length = max(min(2 * kept, len(power)), round(duration_s * WAVEFORM_HZ))
    series = to_series(_resized(coefficients[:kept], length))
    good = _resampled(usable, length)
    sample_noise = noise * kept
    components, still = _principal_components(series, good, sample_noise)
    plane: Array | None
    if is_complex:
        plane, noise = components[:, 0], noise / 2
        components, _ = _principal_components(
            np.hstack([components.real, components.imag]), good, noise * kept
        )
    else:
        plane = _as_circle(components, good)
    readings = []
    arms: list[Array] = []
    if plane is not None:
        arms = [np.subtract(plane, centre) for centre in [circle_centre(plane[good])] + [-still] * is_complex]
    for arm in arms:
        angles = _angles(arm, good, _THICK if is_complex else _THIN)
        if angles and _swing(angles[0], length / duration_s) > WIDEST_BREATH:
            return []
        radii = np.abs(arm[good])
        angle_noise = noise / (radii.mean() ** 2 + 1e-300)
        readings += [
            _waveform(angle[:, None], duration_s, angle_noise, usable, is_complex) for angle in angles
        ]
        if angles and radii.std() < _THIN / 2 * radii.mean():
            break
    readings.append(_waveform(components, duration_s, noise, usable, is_phase=False))
    if components.shape[1] > 1 and not is_complex:
        # The fundamental may lie in a component that is far weaker than those of its harmonics.
        powers = components[good].var(axis=0)
        levelled = components * np.sqrt(powers[0] / (powers + 30 * sample_noise))
        readings.append(_waveform(levelled, duration_s, noise, usable, is_phase=False))
    return readings


def running_mean(values: Array, length: int) -> Array:
    """The mean of the `length` samples around each, or of as many as there are at the ends."""
    sums = np.zeros(len(values) + 1)
    np.cumsum(values, out=sums[1:])
    first, last = _spans(len(values), length)
    return np.asarray((sums[last] - sums[first]) / (last - first))


@lru_cache(maxsize=16)
def _spans(count: int, length: int) -> tuple[Array, Array]:
    centres = np.arange(count)
    return np.maximum(centres - length // 2, 0), np.minimum(centres + (length + 1) // 2, count)


def _waveform(
    values: Array, duration_s: float, noise: float, usable: Array | None, is_phase: bool
) -> Waveform:
    """The reading that has these (samples, components), at any rate."""
    good = _resampled(usable, len(values))
    if not good.all():
        # Whole turns are lost while the history is disturbed, so each part has a level of its own.
        levelled = np.zeros_like(values)
        for part in runs(good):
            levelled[part] = values[part] - values[part].mean(axis=0)
        values = levelled
    coefficients = to_coefficients(values)
    coefficients[0] = 0
    power = coefficients[round(2 * _DRIFT_HZ * duration_s) :] ** 2
    excess = np.maximum(power.sum(axis=1) - 2 * noise * power.shape[1], 0)
    slow_share = float(excess[: round(2 * _TOP_HZ * duration_s)].sum() / (excess.sum() + 1e-300))
    samples = round(duration_s * WAVEFORM_HZ)
    flags = _resampled(usable, samples)
    return Waveform(_resized(coefficients, samples), duration_s, noise, flags, is_phase, slow_share)


def _last_over(power: Array, level: float) -> int:
    """The row of (coefficients, columns) up to which the power exceeds a `level` by most in all."""
    return int(np.cumsum(power.sum(axis=1) - level * power.shape[1]).argmax())


def _white_level(power: Array) -> float:
    """The noise in one coefficient: the level of the quietest eighth of the spectrum."""
    size = min(len(power) // 8, 128)
    starts = np.arange(8) * (len(power) - size) // 7
    levels = median(power[starts + np.arange(size)[:, None]].mean(axis=2))
    return float(1.5 * levels.min() + 1e-12 * power[1:].max() + 1e-30)


def _principal_components(series: Array, good: Array, noise: float) -> tuple[Array, complex]:
    """The components of (samples, cells) over the `noise` of one sample, strongest first, and the first's mean."""
    mean = good @ series / np.count_nonzero(good)
    centred = (series - mean).astype(np.result_type(series, float))
    seen = centred if good.all() else centred[good]
    powers, directions = np.linalg.eigh(seen.conj().T @ seen / len(seen))
    count = np.count_nonzero(powers > max(3 * noise, 1e-6 * powers[-1]))
    directions = directions[:, ::-1][:, : min(max(count, 1), _MOST_COMPONENTS)]
    return centred @ directions, complex(mean @ directions[:, 0])


def _as_circle(components: Array, good: Array) -> Array | None:
    """Two real components as I and Q. Cells without a phase each see the circle from one side, and two an ellipse."""
    if components.shape[1] < 2:
        return None
    sizes = components[good].std(axis=0)
    return np.asarray(components[:, 0] + 1j * components[:, 1] * sizes[0] / sizes[1])


def _angles(arm: Array, good: Array, most_scatter: float) -> list[Array]:
    """The readings of the angle that points sweep about zero, if they curve around it."""
    radii = np.abs(arm[good])
    radius, scatter = float(radii.mean()), radii.std()
    if arm[good].var() <= _STRAIGHT * radius**2 or scatter >= most_scatter * radius:
        return []
    steps = arm[1:] * arm[:-1].conj()
    sizes, turns = np.abs(steps), np.angle(steps)
    # Near the centre noise makes the angle jump, so steps count for less there.
    speeds = [turns * np.minimum(4 * sizes / sizes.mean(), 1)]
    if scatter < _THIN * radius and (np.abs(np.diff(turns)) > np.pi).any():
        # It may turn by over half a turn between frames. Then its speed is what changes little.
        speed = np.unwrap(turns)
        speeds.append(speed - 2 * np.pi * np.rint(speed.mean() / (2 * np.pi)))
    return [np.concatenate([[0], np.cumsum(speed)]) for speed in speeds]


def _swing(angle: Array, rate: float) -> float:
    """How far an angle usually ranges within five seconds."""
    size = min(round(5 * rate), len(angle))
    spans = angle[: len(angle) // size * size].reshape(-1, size)
    return float(median(np.ptp(spans, axis=1)))


def _resized(coefficients: Array, count: int) -> Array:
    """Coefficients cut or padded to `count` rows, which resamples their history."""
    resized = np.zeros((count, coefficients.shape[1]), coefficients.dtype)
    resized[: len(coefficients)] = coefficients[:count]
    return resized


def _resampled(flags: Array | None, count: int) -> Array:
    if flags is None:
        return np.ones(count, bool)
    return np.asarray(flags[np.arange(count) * len(flags) // count])
