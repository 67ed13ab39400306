"""The default features: the transmitter's own flaws, with the channel kept out of them."""

import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.emitters.features.band import find_band, isolate, kurtosis
from rfsense.emitters.features.base import Column, RecordTransformer, evenly, unit_power
from rfsense.emitters.features.estimates import Estimates, power
from rfsense.emitters.features.ofdm import measure_ofdm
from rfsense.emitters.features.prefix import SMALLEST_FFT, SURE, Numerology, find_numerology, find_timing
from rfsense.emitters.features.reference import SHORTEST_REFERENCE, measure_against
from rfsense.emitters.features.single_carrier import measure_single_carrier

SHORTEST_RECORD = 32
SINGLE_CARRIER = "single-carrier"
_SURVEYED_RECORDS, _SURVEYED_SAMPLES, _MOST_NUMEROLOGIES = 160, 32768, 4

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
    unexplained = [record for record in usable if _noise_like(record)]
    found: list[Numerology] = []
    single_carrier = len(usable) - len(unexplained) > 0.03 * len(usable)
    while len(unexplained) > 0.03 * len(usable) and len(found) < _MOST_NUMEROLOGIES:
        numerology = find_numerology(unexplained)
        if numerology is None or any(abs(numerology.fft_size - n.fft_size) <= 2 for n in found):
            break
        found.append(numerology)
        unexplained = [
            record
            for record in unexplained
            if not numerology.fits(len(record)) or find_timing(record, numerology).significance < SURE
        ]
    return [_name(n) for n in found] + [SINGLE_CARRIER] * (single_carrier or not found)


def _noise_like(samples: Array) -> bool:
    """Whether the envelope is about Gaussian, as that of OFDM is and that of a keyed carrier is not."""
    band = find_band(samples)
    signal, kept = isolate(samples, band)
    share = float(np.clip(1 - band.noise * kept / power(signal).mean(), 0.3, 1))
    spectrum = power(np.fft.fft(samples, 2 * len(samples)))
    return kurtosis(signal, share) > 1.55 and spectrum.max() < 0.06 * spectrum.sum()


def _measure(samples: Array, numerologies: Sequence[Numerology], only_ofdm: bool) -> Estimates:
    band = find_band(samples)
    share = band.signal / (band.signal + band.noise)
    vague = (len(samples) * band.width) ** -0.5 / share
    estimates = {
        "fft_size": (0.0, 0.02),
        "bandwidth": (float(np.log(band.spread + 0.5 / len(samples))), vague + 0.03),
        "kurtosis": (kurtosis(samples, max(share, 0.2)), 2 * vague / max(share, 0.2) + 0.03),
    }
    timings = [(find_timing(samples, n), n) for n in numerologies if n.fits(len(samples))]
    if timings and (only_ofdm or _noise_like(samples)):
        timing, numerology = max(timings, key=lambda pair: pair[0].significance)
        estimates["fft_size"] = (float(np.log2(numerology.fft_size)), 0.02)
        return estimates | measure_ofdm(samples, numerology, timing)
    return estimates | measure_single_carrier(samples, band)
