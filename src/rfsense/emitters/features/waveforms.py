"""Which waveforms a set of records holds, by the names that users give them: single-carrier, or ofdm:FFT:PREFIX."""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy import fft

from rfsense.core.errors import InputError
from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.emitters.features.antipodal import real_valued_carrier
from rfsense.emitters.features.band import Band, isolate, kurtosis
from rfsense.emitters.features.base import evenly
from rfsense.emitters.features.prefix import (
    SMALLEST_FFT,
    SURE,
    Numerology,
    find_numerology,
    find_timing,
    training_numerology,
)

SINGLE_CARRIER = "single-carrier"
_MOST_NUMEROLOGIES = 4
#: So many records are searched for the training fields of Wi-Fi.
_TRAINING_RECORDS = 24
#: A waveform with a smaller share of the records is taken for a misreading.
_RARE = 0.04


def parse_waveform(waveform: str) -> Numerology | None:
    """The numerology that a name stands for; None for a single carrier."""
    if waveform == SINGLE_CARRIER:
        return None
    match = re.fullmatch(r"ofdm:(\d{1,5}):(\d{1,5}(?:\.\d+)?)", waveform)
    if not match or not (int(match[1]) >= SMALLEST_FFT and 1 <= float(match[2]) <= int(match[1])):
        raise InputError(
            f"{waveform!r} is not a waveform; give {SINGLE_CARRIER}, or ofdm:FFT:PREFIX in samples, "
            "such as ofdm:64:16"
        )
    return Numerology(int(match[1]), int(match[1]) + float(match[2]))


def waveform_name(numerology: Numerology | None) -> str:
    """The reverse of `parse_waveform`."""
    if numerology is None:
        return SINGLE_CARRIER
    return f"ofdm:{numerology.fft_size}:{round(numerology.period - numerology.fft_size, 2):g}"


def find_waveforms(usable: Sequence[Array], bands: Sequence[Band]) -> list[str]:
    """Find OFDM numerologies among the records that look like noise, until none is left unexplained."""
    if trained := training_numerology(evenly(usable, _TRAINING_RECORDS)):
        return [waveform_name(trained)]
    noise_like = list(map(is_noise_like, usable, bands))
    unexplained = list(compress(usable, noise_like))
    found: list[Numerology] = []
    while len(unexplained) > _RARE * len(usable) and len(found) < _MOST_NUMEROLOGIES:
        numerology = find_numerology(unexplained)
        if numerology is None or any(abs(numerology.fft_size - n.fft_size) <= 2 for n in found):
            break
        found.append(numerology)
        unexplained = [record for record in unexplained if not _has_prefix(record, [numerology])]
    keyed = sum(not (like or _has_prefix(r, found)) for r, like in zip(usable, noise_like, strict=True))
    return [waveform_name(n) for n in found] + [SINGLE_CARRIER] * (keyed > _RARE * len(usable) or not found)


def _has_prefix(samples: Array, numerologies: Sequence[Numerology]) -> bool:
    return any(n.fits(len(samples)) and find_timing(samples, n).significance >= SURE for n in numerologies)


def is_noise_like(samples: Array, band: Band) -> bool:
    """Whether the envelope could be Gaussian, as that of OFDM is and that of a keyed carrier is not."""
    signal, kept = isolate(samples, band)
    share = float(np.clip(1 - band.noise * kept / squared(signal).mean(), 0.4, 1))
    doubt = 2 / (share**2 * (len(samples) * kept) ** 0.5)
    spectrum = squared(fft.fft(samples, fft.next_fast_len(2 * len(samples))))
    has_carrier = spectrum.max() > (0.04 + 8 / (len(samples) * band.width)) * spectrum.sum()
    if has_carrier or band.is_peaked or kurtosis(signal, share) <= min(1.55, 1.75 - 2 * doubt):
        return False
    return real_valued_carrier(signal[:1024]) is None


def merged_waveforms(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """The ``old`` waveforms, and those of the ``new`` that have another FFT size or none."""
    sizes = {numerology and numerology.fft_size for numerology in map(parse_waveform, old)}
    numerologies = map(parse_waveform, new)
    return [*old, *(waveform_name(each) for each in numerologies if (each and each.fft_size) not in sizes)]
