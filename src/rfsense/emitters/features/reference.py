"""Flaws measured against a known waveform, such as a preamble or a test signal on a loop."""

import numpy as np
from scipy import fft

from rfsense.core.types import Array
from rfsense.emitters.features.estimates import Estimates, tone
from rfsense.emitters.features.single_carrier import find_lines
from rfsense.signals.series import squared

_TAPS = np.arange(-5, 11)
SHORTEST_REFERENCE = 6 * len(_TAPS)
_LONGEST_FIT = 16384


def measure_against(samples: Array, reference: Array) -> Estimates:
    """Fit samples = channel ∗ (s + image·s* + leakage + compression·s|s|²) on an offset carrier.

    ``reference`` is s at unit power; it may be shorter or longer than the record. Nothing is reported for a
    record in which it is not found.
    """
    received, sent = _overlap(samples, reference)
    lines = find_lines(received * sent.conj(), 0.02) if len(sent) >= SHORTEST_REFERENCE else []
    if not lines:
        return {}
    received = (received * tone(-lines[0], len(received)))[_TAPS[-1] : _TAPS[0]]
    delayed = np.arange(_TAPS[-1], len(sent) + _TAPS[0])[:, None] - _TAPS
    taps, time = sent[delayed].astype(complex), np.linspace(-0.5, 0.5, len(received))
    channel = _least_squares(taps, received)[0]
    flaws = [sent.conj(), np.ones_like(sent), sent * (squared(sent) - np.mean(squared(sent) ** 2))]
    through_channel = [flaw[delayed] @ channel for flaw in flaws]
    rest_of_offset = 2j * np.pi * time * (taps @ channel)
    values, errors = _least_squares(np.column_stack([*through_channel, rest_of_offset, taps]), received)
    estimates = {"known_carrier_offset": (lines[0] + values[3].real / len(time), errors[3] / len(time))}
    for name, value, error in zip(("image", "leakage", "compression"), values, errors, strict=False):
        estimates[f"known_{name}_real"] = (value.real, error)
        estimates[f"known_{name}_imag"] = (value.imag, error)
    return estimates


def _overlap(samples: Array, reference: Array) -> tuple[Array, Array]:
    """Line the two up by their sample-to-sample changes, which a carrier offset only turns."""
    size = fft.next_fast_len(len(samples) + len(reference))
    match = np.zeros(size)
    for lag in (1, 3, 8):
        received, sent = (x[lag:] * x[:-lag].conj() for x in (samples, reference))
        match += squared(fft.ifft(fft.fft(received - received.mean(), size) * fft.fft(sent, size).conj()))
    shift = int(np.argmax(match))
    shift -= size if shift >= len(samples) else 0
    received, sent = samples[max(shift, 0) :], reference[max(-shift, 0) :]
    length = min(len(received), len(sent), _LONGEST_FIT)
    return received[:length], sent[:length]


def _least_squares(design: Array, observed: Array) -> tuple[Array, Array]:
    """Coefficients and the standard error of each component. A slight ridge settles terms that coincide."""
    gram = design.conj().T @ design
    inverse = np.linalg.inv(gram + 1e-6 * len(design) * np.eye(len(gram)))
    values = inverse @ (design.conj().T @ observed)
    noise = squared(observed - design @ values).sum() / (len(design) - len(gram))
    return values, np.sqrt(noise * inverse.diagonal().real / 2)
