"""The default features: the transmitter's own flaws, with the channel kept out of them."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import Any, Self

import numpy as np
from scipy import fft
from sklearn.utils.validation import check_is_fitted

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.emitters.features.band import Band, find_band, isolate, kurtosis
from rfsense.emitters.features.base import Column, RecordTransformer, evenly, unit_power
from rfsense.emitters.features.estimates import Estimates
from rfsense.emitters.features.ofdm import measure_ofdm
from rfsense.emitters.features.prefix import SMALLEST_FFT, SURE, Numerology, find_numerology, find_timing
from rfsense.emitters.features.reference import SHORTEST_REFERENCE, measure_against
from rfsense.emitters.features.single_carrier import measure_single_carrier
from rfsense.signals.series import squared

SHORTEST_RECORD = 32
SINGLE_CARRIER = "single-carrier"
_SURVEYED_RECORDS, _SURVEYED_SAMPLES, _MOST_NUMEROLOGIES = 160, 32768, 4
#: A waveform with a smaller share of the records is taken for a misreading.
_RARE = 0.04

#: Stored models hold these columns by position: add to the end, and never reorder.
COLUMNS = (
    Column("fft_size"),
    Column("bandwidth"),
    Column("kurtosis"),
    Column("carrier_offset", crystal=True),
    Column("carrier_fraction", angle=True, crystal=True),
    Column("leakage"),
    Column("image"),
    Column("image_to_leakage_angle", angle=True),
    Column("leakage_angle", angle=True),
    Column("image_angle", angle=True),
    Column("compression"),
    Column("phase_compression"),
    Column("deviation"),
    Column("line_spacing", crystal=True),
    Column("symbol_rate", crystal=True),
    Column("edge_time"),
    Column("pulling"),
    Column("known_carrier_offset", crystal=True),
    *(
        Column(f"known_{flaw}_{part}")
        for flaw in ("image", "leakage", "compression")
        for part in ("real", "imag")
    ),
)


class HardwareFeatures(RecordTransformer):
    """Measure carrier offset, leakage, IQ imbalance, amplifier compression and clock on each record.

    `fit` only finds out, without labels, which waveforms are present. Each output row holds the features of
    `COLUMNS`, then their standard errors. A feature that a record cannot show is NaN, which `DriftClassifier`
    accepts; put an imputer before other classifiers. Frequencies are in cycles per sample.

    Args:
        waveform: None to find it blindly, ``"single-carrier"``, or ``"ofdm:FFT:PREFIX"`` in samples.
        reference: The ideal samples of a part that every record holds, such as a preamble. Flaws are then also
            measured against them.

    >>> from rfsense.emitters import simulate
    >>> records = simulate(transmitters=1, recordings=1, records=8).samples[0, 0]
    >>> HardwareFeatures().fit(records).waveforms_
    ['ofdm:128:16']
    """

    columns = COLUMNS

    def __init__(self, waveform: str | None = None, reference: Array | None = None) -> None:
        self.waveform = waveform
        self.reference = reference

    def fit(self, X: Any, y: Any = None) -> Self:
        """Survey the waveforms among the records."""
        records = evenly(self._records(X, reset=True), _SURVEYED_RECORDS)
        if self.reference is not None and (
            np.ndim(self.reference) != 1 or len(self.reference) < SHORTEST_REFERENCE
        ):
            raise InputError(f"the known waveform must be one run of at least {SHORTEST_REFERENCE} samples")
        if self.waveform is None:
            self.waveforms_ = _survey([unit_power(record[:_SURVEYED_SAMPLES]) for record in records])
        else:
            self.waveforms_ = [_name(_numerology(self.waveform))]
        return self

    def transform(self, X: Any) -> Array:
        """``(records, 2 × columns)``: the features, then their standard errors."""
        check_is_fitted(self)
        records = self._records(X, reset=False)
        numerologies = [n for n in map(_numerology, self.waveforms_) if n]
        reference = None if self.reference is None else unit_power(np.asarray(self.reference))
        table = np.full((len(records), 2, len(COLUMNS)), np.nan)
        for row, record in zip(table, records, strict=True):
            samples = unit_power(record)
            if len(samples) >= SHORTEST_RECORD and samples.any():
                estimates = _measure(samples, numerologies, only_ofdm=SINGLE_CARRIER not in self.waveforms_)
                estimates |= {} if reference is None else measure_against(samples, reference)
                row.T[...] = [estimates.get(column.name, (np.nan, np.nan)) for column in COLUMNS]
        return table.reshape(len(records), -1)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the output's columns."""
        return np.array([column.name + suffix for suffix in ("", "_error") for column in COLUMNS], object)


def _numerology(waveform: str) -> Numerology | None:
    if waveform == SINGLE_CARRIER:
        return None
    match = re.fullmatch(r"ofdm:(\d{1,5}):(\d{1,5}(?:\.\d+)?)", waveform)
    if not match or not (int(match[1]) >= SMALLEST_FFT and 1 <= float(match[2]) <= int(match[1])):
        raise InputError(
            f"{waveform!r} is not a waveform; give {SINGLE_CARRIER}, or ofdm:FFT:PREFIX in samples, "
            "such as ofdm:64:16"
        )
    return Numerology(int(match[1]), int(match[1]) + float(match[2]))


def _name(numerology: Numerology | None) -> str:
    if numerology is None:
        return SINGLE_CARRIER
    return f"ofdm:{numerology.fft_size}:{round(numerology.period - numerology.fft_size, 2):g}"


def _survey(records: Sequence[Array]) -> list[str]:
    """Find OFDM numerologies among the records that look like noise, until none is left unexplained."""
    usable = [record for record in records if len(record) >= SHORTEST_RECORD and record.any()]
    noise_like = [_noise_like(record, find_band(record)) for record in usable]
    unexplained = list(compress(usable, noise_like))
    found: list[Numerology] = []
    while len(unexplained) > _RARE * len(usable) and len(found) < _MOST_NUMEROLOGIES:
        numerology = find_numerology(unexplained)
        if numerology is None or any(abs(numerology.fft_size - n.fft_size) <= 2 for n in found):
            break
        found.append(numerology)
        unexplained = [record for record in unexplained if not _has_prefix(record, [numerology])]
    keyed = sum(not (like or _has_prefix(r, found)) for r, like in zip(usable, noise_like, strict=True))
    return [_name(n) for n in found] + [SINGLE_CARRIER] * (keyed > _RARE * len(usable) or not found)


def _has_prefix(samples: Array, numerologies: Sequence[Numerology]) -> bool:
    return any(n.fits(len(samples)) and find_timing(samples, n).significance >= SURE for n in numerologies)


def _noise_like(samples: Array, band: Band) -> bool:
    """Whether the envelope could be Gaussian, as that of OFDM is and that of a keyed carrier is not."""
    signal, kept = isolate(samples, band)
    share = float(np.clip(1 - band.noise * kept / squared(signal).mean(), 0.4, 1))
    doubt = 2 / (share**2 * (len(samples) * kept) ** 0.5)
    spectrum = squared(fft.fft(samples, fft.next_fast_len(2 * len(samples))))
    has_carrier = spectrum.max() > (0.04 + 8 / (len(samples) * band.width)) * spectrum.sum()
    return kurtosis(signal, share) > min(1.55, 1.75 - 2 * doubt) and not (has_carrier or band.is_peaked)


def _measure(samples: Array, numerologies: Sequence[Numerology], only_ofdm: bool) -> Estimates:
    band = find_band(samples)
    share = max(band.share, 0.2)
    vague = (len(samples) * band.width) ** -0.5 / share
    estimates = {
        "fft_size": (0.0, 0.02),
        "bandwidth": (float(np.log(band.spread + 0.5 / len(samples))), vague + 0.03),
        "kurtosis": (kurtosis(samples, share), 2 * vague / share + 0.03),
    }
    timings = [(find_timing(samples, n), n) for n in numerologies if n.fits(len(samples))]
    if timings:
        timing, numerology = max(timings, key=lambda pair: pair[0].significance)
        if only_ofdm or timing.significance > 2 * SURE or _noise_like(samples, band):
            estimates["fft_size"] = (float(np.log2(numerology.fft_size)), 0.02)
            return estimates | measure_ofdm(samples, numerology, timing, band)
    return estimates | measure_single_carrier(samples, band)
