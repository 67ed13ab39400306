"""Finding a known stretch of waveform in a record, and measuring the transmitter's flaws against it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.emitters.features.band import welch
from rfsense.emitters.features.base import at_least
from rfsense.emitters.features.estimates import Estimates, tone

SHORTEST_TEMPLATE = 64
_LONGEST_FIT = 16384
#: Products of samples this far apart do not depend on the carrier, and so propose delays.
_LAGS = (1, 3, 8, 21)
_PROPOSALS = 8
#: Chance passes this significance about once in a thousand records.
SIGNIFICANT = 7.0
#: A record matches if this share of the template fits it, judged in so many blocks.
_COMPLETE, _BLOCKS = 0.7, 16
#: A flaw with a larger standard error is hidden by the waveform, as the image is by real-valued symbols.
_VAGUEST_FLAW = 0.05
#: An envelope this steady shows no compression: its ripple comes from filters behind the amplifier.
_STEADY_KURTOSIS = 1.15


class Alignment(NamedTuple):
    """The template's first sample falls on ``delay``, ``frequency`` cycles per sample up, times ``gain``.

    ``significance`` is minus the logarithm of the chance that it explains as much of unrelated Gaussian noise.
    """

    delay: int
    frequency: float
    gain: complex
    significance: float


@dataclass(frozen=True)
class Match:
    """A record fitted to a template. ``residual`` is what the ``channel`` leaves, at each sample of the template.

    ``dc`` is the receiver's DC, with any of the transmitter's leakage that cannot be told from it.
    """

    alignment: Alignment
    estimates: Estimates
    channel: Array
    residual: Array
    dc: complex


@dataclass(frozen=True, eq=False)
class Template:
    """``samples`` has unit power where ``used``, and is zero elsewhere. Its carrier lies at ``carrier``.

    ``dc_size`` is the usual amplitude of the receiver's DC in records of unit power.
    """

    samples: Array
    used: Array
    carrier: float = 0.0
    dc_size: float = 0.0
    _spectra: dict[int, Array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of(cls, samples: Array, used: Array | None = None) -> "Template":
        """Scale ``samples``, of which all are used by default."""
        used = np.ones(len(samples), bool) if used is None else used
        scale = float(np.sqrt(squared(samples[used]).mean())) or 1.0
        return cls((samples * used / scale).astype(np.complex64), used)

    @cached_property
    def oversampling(self) -> float:
        """Samples for each independent one."""
        spectrum = welch(at_least(self.samples, 32), 32) + 1e-30
        return float(np.mean(spectrum**2) / np.mean(spectrum) ** 2)

    @cached_property
    def _reach(self) -> int:
        """The channel has this many taps on either side of its strongest."""
        return int(np.clip(self.used.sum() // 48, 3, 8))

    @cached_property
    def _inner(self) -> Array:
        """The samples at which every tap of the channel sees a used one."""
        inner: Array = ndimage.minimum_filter1d(self.used, 2 * self._reach + 1, mode="constant")
        return inner

    @cached_property
    def ambiguity(self) -> tuple[int, float] | None:
        """A delay and a frequency that together leave the template nearly unchanged, as in a run of chirps."""
        samples = self.samples[:_LONGEST_FIT]
        size = fft.next_fast_len(8 * len(samples))
        products = np.array([samples * np.roll(samples, delay).conj() for delay in range(1, 9)])
        heights, frequencies = _strongest_tones(products, size)
        heights *= abs(frequencies) * len(samples) > 2
        if heights.max() < 0.85 * self.used[:_LONGEST_FIT].sum():
            return None
        nearest = abs(frequencies[np.argmax(heights > 0.8 * heights.max())])
        best = int(np.argmax(heights * (abs(frequencies) < 1.2 * nearest)))
        return best + 1, float(frequencies[best])

    def align(self, record: Array) -> Alignment:
        """Find the delay and the frequency at which the template explains most of a record of unit power."""
        found = self._best_of(record, self._propose_delays(record))
        if not self.ambiguity:
            return found
        step, spacing = self.ambiguity
        homes = [found.delay - step * round((found.frequency + alias) / spacing) for alias in (0, -1, 1)]
        return self._best_of(record, [found.delay, *(home + slip for home in homes for slip in (-1, 0, 1))])

    def _best_of(self, record: Array, delays: list[int]) -> Alignment:
        length = min(len(self.samples), len(record), _LONGEST_FIT)
        products, energies = np.zeros((len(delays), length), np.complex64), np.zeros((len(delays), 3))
        for product, energy, delay in zip(products, energies, delays, strict=True):
            inside = self._overlap(len(record), delay)
            sent, used = self.samples[inside], self.used[inside]
            received = record[inside.start + delay : inside.stop + delay] * used
            product[: len(sent)] = received * sent.conj()
            energy[:] = np.vdot(sent, sent).real, np.vdot(received, received).real, np.count_nonzero(used)
        heights, frequencies = _strongest_tones(products, fft.next_fast_len(4 * length))
        shares = np.minimum(heights**2 / (energies[:, 0] * energies[:, 1] + 1e-30), 0.999)
        explained = shares * energies[:, 2]
        # Where the template fits as well later and higher, the least offset is the likeliest.
        best = int(np.argmax(explained - 0.03 * explained.max() * np.tanh(abs(frequencies) * length / 8)))
        searched = np.log(max(len(record) * length / self.oversampling**2, 1))
        significance = -energies[best, 2] / self.oversampling * np.log1p(-shares[best]) - searched
        first = self._overlap(len(record), delays[best]).start
        gain = np.vdot(tone(frequencies[best], length), products[best]) / (energies[best, 0] + 1e-30)
        gain *= np.exp(-2j * np.pi * frequencies[best] * first)
        return Alignment(delays[best], float(frequencies[best]), complex(gain), float(significance))

    def match(self, record: Array, dc: float = 0.0) -> Match | None:
        """Fit record = channel ∗ (s + image·s* + leakage + compression·s|s|²) on an offset carrier and clock.

        Returns None for a record that does not hold most of the template s. Blocks in which it holds something
        else are left out of the fit. ``dc`` is the frequency in the record of the receiver's own DC.
        """
        found = self.align(record)
        inside = self._overlap(len(record), found.delay)
        places = inside.start + np.flatnonzero(self._inner[inside])
        enough = max(_COMPLETE * min(self._inner.sum(), len(record), _LONGEST_FIT), 4 * self._reach + 16)
        if found.significance < SIGNIFICANT or len(places) < enough:
            return None
        turned = record[places + found.delay] * np.exp(-2j * np.pi * found.frequency * places)
        taps = self._delayed(self.samples, places)
        # The receiver's DC is fitted too, unless it lies too near the carrier to be told from leakage.
        spur = np.exp(2j * np.pi * (dc - found.frequency) * places)[:, None]
        cycles = abs(dc - found.frequency - self.carrier) * len(places) if abs(dc) < 0.5 else np.inf
        is_apart = 0.2 < cycles < np.inf
        channel = _least_squares(np.hstack([taps, spur]) if is_apart else taps, turned)[0]
        level = channel[-1] if is_apart else np.vdot(spur, turned - taps @ channel) / len(places)
        if is_apart:
            channel, turned = channel[:-1], turned - channel[-1] * spur[:, 0]
        fitted, starts = taps @ channel, np.arange(_BLOCKS) * len(places) // _BLOCKS
        shared, own = (np.add.reduceat(x * fitted.conj(), starts) for x in (turned, fitted))
        misfit = np.add.reduceat(squared(turned - fitted), starts)
        by_noise = _BLOCKS * self.oversampling * misfit.sum() / len(places)
        if own.real.sum() < _COMPLETE * (np.sum(squared(shared) / (own.real + 1e-30)) - 0.7 * by_noise):
            return None
        residual = np.zeros(len(self.samples), np.complex64)
        residual[places] = turned - fitted
        kept = np.repeat(misfit <= 4 * np.median(misfit), np.diff(starts, append=len(places)))
        # A receiver that has DC also distorts what lies near it, so the leakage is known no better than that.
        doubt = self.dc_size / max(np.pi * cycles, 1)
        estimates = self._flaws(turned[kept], places[kept], taps[kept], spur[kept, : int(is_apart)], doubt)
        rest, error = estimates["carrier_offset"]
        gain = found.gain * np.exp(-2j * np.pi * rest * places.mean())
        refined = found._replace(frequency=found.frequency + rest, gain=gain)
        estimates["carrier_offset"] = refined.frequency, error
        return Match(refined, estimates, channel, residual, level * np.exp(-2j * np.pi * dc * found.delay))

    def _flaws(
        self, turned: Array, places: Array, taps: Array, spur: Array, leakage_doubt: float
    ) -> Estimates:
        """One Gauss–Newton step from the channel alone, for every flaw at once."""
        channel = _least_squares(taps, turned)[0]
        image, leakage, compression, slope = (
            np.convolve(shape, channel[::-1], "valid")[places - self._reach] for shape in self._shapes
        )
        span = float(np.ptp(places))
        time = (places - places.mean()) / span
        columns = [
            2j * np.pi * time * (taps @ channel),
            time * slope,
            image,
            leakage,
            compression,
            taps,
            spur,
        ]
        values, errors = _least_squares(np.column_stack(columns), turned)
        errors[3] = np.hypot(errors[3], leakage_doubt)
        estimates = {
            "carrier_offset": (values[0].real / span, errors[0] / span),
            "clock": (values[1].real / span, errors[1] / span),
        }
        for name, value, error in zip(
            ("image", "leakage", "compression"), values[2:], errors[2:], strict=False
        ):
            if error < _VAGUEST_FLAW and value:
                estimates |= {f"{name}_real": (value.real, error), f"{name}_imag": (value.imag, error)}
        return estimates

    @cached_property
    def _shapes(self) -> list[Array]:
        """What a unit of image, leakage, compression and delay each add to the template."""
        carrier = tone(self.carrier, len(self.samples))
        centred, power = self.samples * carrier.conj(), squared(self.samples)
        slope = fft.ifft(2j * np.pi * fft.fftfreq(len(centred)) * fft.fft(centred))
        kurtosis = np.mean(power[self.used] ** 2)
        cubic = self.samples * (power - kurtosis) * (kurtosis > _STEADY_KURTOSIS)
        return [centred.conj() * carrier, carrier, cubic, slope * carrier]

    def _delayed(self, samples: Array, places: Array) -> Array:
        """``(places, taps)``, so that a product with the channel is a convolution."""
        windows = np.lib.stride_tricks.sliding_window_view(samples, 2 * self._reach + 1)
        return np.asarray(windows[places - self._reach], complex)

    def _overlap(self, length: int, delay: int) -> slice:
        """The samples of the template that fall within a record."""
        start = max(-delay, 0)
        return slice(start, max(min(len(self.samples), length - delay, start + _LONGEST_FIT), start))

    def _propose_delays(self, record: Array) -> list[int]:
        size = 1 << (len(record) + len(self.samples)).bit_length()
        if size not in self._spectra:
            self._spectra[size] = fft.fft(_lag_products(self.samples), size).conj()
        fit = squared(fft.ifft(fft.fft(_lag_products(record), size) * self._spectra[size])).sum(axis=0)
        best = np.argpartition(fit, -_PROPOSALS)[-_PROPOSALS:]
        delays: list[int] = np.where(best < len(record), best, best - size).tolist()
        return delays


def _strongest_tones(rows: Array, size: int) -> tuple[Array, Array]:
    """The height and the frequency of the peak of each row's spectrum, between the points of an FFT of ``size``."""
    spectra = abs(fft.fft(rows, size))
    peaks = spectra.argmax(axis=1)
    around = np.take_along_axis(spectra, (peaks[:, None] + [-1, 0, 1]) % size, axis=1)
    before, at, after = around.T.astype(float)
    between = 0.5 * (before - after) / np.minimum(before - 2 * at + after, -1e-20)
    return at - 0.25 * (before - after) * between, ((peaks + between) / size + 0.5) % 1 - 0.5


def _lag_products(samples: Array) -> Array:
    """``(lags, samples)``: x[n + lag]·conj(x[n]), less the mean that any waveform of this spectrum has."""
    products = np.zeros((len(_LAGS), len(samples)), np.complex64)
    for row, lag in zip(products, _LAGS, strict=True):
        row[:-lag] = samples[lag:] * samples[:-lag].conj()
    present = products != 0
    products -= present * (products.sum(axis=1) / np.maximum(present.sum(axis=1), 1).astype("f4"))[:, None]
    return products


def _least_squares(design: Array, observed: Array) -> tuple[Array, Array]:
    """Coefficients and the standard error of each component. A slight ridge settles terms that coincide."""
    adjoint = design.conj().T
    gram = adjoint @ design
    inverse = np.linalg.inv(gram + 1e-6 * len(design) * np.eye(len(gram)))
    values = inverse @ (adjoint @ observed)
    noise = squared(observed - design @ values).sum() / max(len(design) - len(gram), 1)
    return values, np.sqrt(noise * abs(inverse.diagonal().real) / 2)
