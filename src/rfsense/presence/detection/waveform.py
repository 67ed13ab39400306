"""The chest's movement, read from the history of a few neighbouring cells.

A movement that is small beside the wavelength draws a short arc in the IQ plane, and is read along it. A larger
one draws circles, whose coordinates hold mostly harmonics, and is read as the angle about their centre.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfsense.core.types import Array
from rfsense.presence.detection.spectrum import middle, to_coefficients, to_series
from rfsense.signals.series import runs, squared

#: Waveforms have this many samples a second, whatever the frame rate.
WAVEFORM_HZ = 10.0
#: The fastest part of a breath, harmonics included.
TOP_HZ = 3.0
#: No breath turns the phase this far, at any wavelength down to 4 mm.
WIDEST_BREATH = 16 * np.pi
_MOST_COMPONENTS = 4
#: Points lie on a circle if their distance from its centre varies by less than this share of the radius.
_THIN = 0.25


@dataclass(frozen=True)
class Waveform:
    """Cosine coefficients of the movement, as (coefficients, components), at `WAVEFORM_HZ`.

    `noise` is the power of white noise in one coefficient of the first component. `usable` marks the samples
    at which nothing else crossed the cells; the movement is zero at the others. An `angle` is in
    proportion to the displacement, whereas other readings may fold it into harmonics. `slow_share` is the part
    of the movement that is slower than `TOP_HZ`. `limit_hz` keeps a heartbeat out of the search for a rhythm.
    """

    coefficients: Array
    duration_s: float
    noise: float
    usable: Array
    angle: bool
    slow_share: float
    limit_hz: float = TOP_HZ

    @cached_property
    def hz(self) -> Array:
        """The frequency of each coefficient."""
        return np.arange(len(self.coefficients)) / (2 * self.duration_s)

    @cached_property
    def top_hz(self) -> float:
        """Where the movement sinks into the noise, with room for a breath's second harmonic."""
        power = self.coefficients[: round(2 * TOP_HZ * self.duration_s)] ** 2
        edge = np.cumsum(power.sum(axis=1) - 2 * self.noise * power.shape[1]).argmax() / (2 * self.duration_s)
        return float(min(max(1.4 * edge, 0.7), self.limit_hz))

    def filtered(self, low_hz: float, high_hz: float, order: int = 2) -> Array:
        """The samples, as (samples, components), with soft edges at two frequencies. `low_hz` may be 0."""
        rising, falling = self.hz**order, np.square(np.square(np.square(self.hz / high_hz)))
        gain = rising / ((np.sqrt(rising * rising + low_hz ** (2 * order)) + 1e-30) * (1 + falling))
        return to_series(self.coefficients * gain[:, None])


def read_waveforms(coefficients: Array, duration_s: float, usable: Array | None = None) -> list[Waveform]:
    """The readings of some cells that may be the chest's movement, the most direct first.

    There are none if the phase turns further than any breath turns it, as when someone paces to and fro.

    Args:
        coefficients: Their cosine transform as (coefficients, cells), with the still echo in the first row.
        duration_s: The length of the history.
        usable: Flags at even steps through the history, false where it is to be ignored.
    """
    power = squared(coefficients)
    noise = _white_level(power)
    samples = round(duration_s * WAVEFORM_HZ)
    # The phase can be followed at a lower SNR if the noise beyond the echo's Doppler spread is cut off first.
    spread = int(np.cumsum(power[1:].sum(axis=1) - 1.5 * noise * power.shape[1]).argmax()) + 2
    kept = min(max(spread * 5 // 4, round(3 * duration_s)), len(power))
    series = to_series(_resized(coefficients[:kept], max(min(2 * kept, len(power)), samples)))
    good = _stretched(usable, len(series))
    sample_noise = noise * kept
    parts, still = _components(series, good, sample_noise)

    def waveform(values: Array, scale: float, angle: bool) -> Waveform:
        if not good.all():
            # Whole turns are lost while the history is disturbed, so each part has a level of its own.
            levelled = np.zeros_like(values)
            for part in runs(good):
                levelled[part] = values[part] - values[part].mean(axis=0)
            values = levelled
        whole = to_coefficients(values)
        whole[0] = 0
        moving = whole[round(0.15 * duration_s) :] ** 2
        excess = np.maximum(moving.sum(axis=1) - 2 * noise * scale * moving.shape[1], 0)
        slow_share = excess[: round(2 * TOP_HZ * duration_s)].sum() / (excess.sum() + 1e-300)
        flags = _stretched(usable, samples)
        return Waveform(_resized(whole, samples), duration_s, noise * scale, flags, angle, float(slow_share))

    if parts.dtype.kind == "c":
        plane, per_axis = parts[:, 0], 0.5
        parts = _components(np.hstack([parts.real, parts.imag]), good, sample_noise / 2)[0]
    else:
        # Cells without a phase each see the circle from one side, and two of them show it as an ellipse.
        sizes, per_axis, still = parts[good].std(axis=0), 1.0, None
        plane = parts[:, 0] + 1j * parts[:, 1] * sizes[0] / sizes[1] if len(sizes) > 1 else parts[:, 0]
    readings = []
    if plane.dtype.kind == "c":
        for centre in (circle_centre(plane[good]), *([] if still is None else [-still])):
            arm = plane - centre
            radius = np.abs(arm[good])
            # The angle adds nothing where the arc is nearly straight.
            if squared(plane[good]).mean() > 0.02 * radius.mean() ** 2 > 0:
                is_thin = radius.std() < _THIN * radius.mean()
                # An echo that comes and goes has no angle to follow, and nor has a figure that is no ellipse.
                angles = (
                    _unwrapped(arm, is_thin)
                    if radius.std() < (_THIN if still is None else 0.7) * radius.mean()
                    else []
                )
                if angles and _swing(angles[0], len(series) / duration_s) > WIDEST_BREATH:
                    return []
                scale = per_axis / radius.mean() ** 2
                readings += [waveform(angle[:, None], scale, still is not None) for angle in angles]
                if radius.std() < _THIN / 2 * radius.mean():
                    break
    readings.append(waveform(parts, per_axis, False))
    if parts.shape[1] > 1 and still is None:
        # The fundamental may lie in a component that is far weaker than those of its harmonics.
        powers = parts[good].var(axis=0)
        readings.append(waveform(parts * np.sqrt(powers[0] / (powers + 30 * sample_noise)), per_axis, False))
    return readings


def circle_centre(series: Array) -> complex:
    """The centre of the circle through complex points, by Taubin's fit, which short arcs do not shrink."""
    mean = series.mean()
    points = (series - mean).astype(complex)
    power = squared(points)
    size = 2 * np.sqrt(power.mean()) + 1e-300
    terms = np.array([(power - power.mean()) / size, points.real, points.imag])
    bend, x, y = np.linalg.eigh(terms @ terms.T)[1][:, 0]
    return complex(mean - (x + 1j * y) * size / (2 * bend or 1e-12))


def _white_level(power: Array) -> float:
    """The noise in one coefficient: the level of the quietest eighth of the spectrum."""
    size = min(len(power) // 8, 128)
    starts = np.arange(8) * (len(power) - size) // 7
    levels = middle(power[starts + np.arange(size)[:, None]].mean(axis=2))
    return float(1.5 * levels.min() + 1e-12 * power[1:].max() + 1e-30)


def _components(series: Array, good: Array, noise: float) -> tuple[Array, complex | None]:
    """The principal components that stand over the noise, strongest first, and the first one's still part."""
    mean = good @ series / np.count_nonzero(good)
    centred = (series - mean).astype(np.result_type(series, float))
    seen = centred if good.all() else centred[good]
    powers, directions = np.linalg.eigh(seen.conj().T @ seen / len(seen))
    count = min(max(int((powers > max(3 * noise, 1e-6 * powers[-1])).sum()), 1), _MOST_COMPONENTS)
    directions = directions[:, ::-1][:, :count]
    return centred @ directions, complex(mean @ directions[:, 0])


def _unwrapped(arm: Array, is_thin: bool) -> list[Array]:
    """The angle that `arm` sweeps; and another reading if it may turn by over half a turn between frames."""
    steps = arm[1:] * arm[:-1].conj()
    size, turns = np.abs(steps), np.angle(steps)
    # Near the centre noise makes the angle jump, so steps count for less there.
    readings = [turns * np.minimum(4 * size / size.mean(), 1)]
    if is_thin and (np.abs(np.diff(turns)) > np.pi).any():
        speed = np.unwrap(turns)
        readings.append(speed - 2 * np.pi * np.rint(speed.mean() / (2 * np.pi)))
    return [np.concatenate([[0], np.cumsum(turn)]) for turn in readings]


def _swing(angle: Array, rate: float) -> float:
    """How far an angle usually ranges within five seconds."""
    size = min(round(5 * rate), len(angle))
    return float(middle(np.ptp(angle[: len(angle) // size * size].reshape(-1, size), axis=1)))


def _resized(coefficients: Array, count: int) -> Array:
    resized = np.zeros((count, coefficients.shape[1]), coefficients.dtype)
    resized[: len(coefficients)] = coefficients[:count]
    return resized


def _stretched(flags: Array | None, count: int) -> Array:
    return (
        np.ones(count, bool) if flags is None else np.asarray(flags[np.arange(count) * len(flags) // count])
    )
