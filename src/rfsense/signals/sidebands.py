"""Whether a carrier is modulated, from the symmetry of its sidebands. Frequencies are in cycles per sample.

Modulating a carrier's amplitude or phase puts equal sidebands on both sides of it, with their phases locked to the
carrier's. Noise and other transmitters have no such symmetry. So the sidebands can be found even where they are too
faint, or spread too widely, to count towards the signal's band.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import fft

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.signals.baseband import low_pass

#: Sidebands must stand this many standard deviations above chance.
SIGMAS = 4.0
#: The first octave of offsets has this many bins, which is enough for a median.
FIRST_BINS = 16
#: A short keyed message, of a few hundred pulses, has its sidebands within this many bins.
_MESSAGE_BINS = 128
#: The filter that follows the carrier is this many bins wide, so that drift and fading do not count.
_CARRIER_BINS = 8
#: This share is left out at each end, since switching on and off makes sidebands too.
_ENDS = 0.1


class Sidebands(NamedTuple):
    """The power of a carrier's sidebands, as a share of its own.

    Attributes:
        found: What stands out from the noise; zero if nothing does.
        possible: The most that the noise could hide, within the band of a short message.
    """

    found: float
    possible: float


def measure_sidebands(pieces: Sequence[Array]) -> Sidebands:
    """Sum the symmetric power on both sides of a carrier, an octave of offsets at a time.

    Args:
        pieces: Equally long excerpts of the signal, each `(samples,)`, with the carrier near 0 Hz.
    """
    band = _CARRIER_BINS / len(pieces[0])
    weaker, agreement = np.array([_mirrored_bins(piece, band) for piece in pieces]).swapaxes(0, 1)
    count = weaker.shape[1]
    if count < FIRST_BINS:
        return Sidebands(0.0, math.inf)
    octaves = FIRST_BINS << np.arange(int(math.log2(count / FIRST_BINS)))
    found = possible = total = variance = 0.0
    for first, stop in pairwise([0, *octaves.tolist(), count]):
        total += float(np.sum(2 * weaker[:, first:stop] * agreement[:, first:stop])) / len(pieces)
        # The weaker of two bins of noise has half the noise's mean power, and its median is ln 2 of that.
        noise = 2 * np.median(weaker[:, first:stop], axis=1) / math.log(2) / len(pieces)
        variance += (stop - first) * float(noise @ noise)
        doubt = SIGMAS * math.sqrt(variance)
        if abs(total) > doubt:
            found = max(found, abs(total))
        if first < _MESSAGE_BINS:
            possible = abs(total) + doubt
    return Sidebands(found, possible)


def _mirrored_bins(samples: Array, band: float) -> tuple[Array, Array]:
    """For each offset outside the carrier's `band`: the power of the weaker side, and the agreement of the phases.

    The power is a share of the carrier's. The agreement is 1 for amplitude modulation and −1 for phase modulation.
    """
    margin = int(_ENDS * len(samples))
    middle = slice(margin, len(samples) - margin)
    samples = samples / (np.abs(samples).max() or 1)
    carrier = low_pass(samples, min(band, 1))[middle]
    amplitude = np.maximum(np.abs(carrier), 1e-9)
    spectrum = fft.fft(
        (samples[middle] - carrier) * carrier.conj() / amplitude, fft.next_fast_len(len(carrier))
    )
    offsets = np.arange(math.ceil(band * len(spectrum) / 2), len(spectrum) // 2)
    upper, lower = spectrum[offsets], spectrum[-offsets]
    carrier_power = len(spectrum) * float(amplitude @ amplitude)
    return np.minimum(squared(upper), squared(lower)) / carrier_power, np.cos(np.angle(upper * lower))
