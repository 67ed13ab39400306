"""The default features: the transmitter's own flaws, with the channel kept out of them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import compress, pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from sklearn.utils.validation import check_is_fitted

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.emitters.features.antipodal import real_valued_carrier
from rfsense.emitters.features.band import Band, find_band, isolate, kurtosis
from rfsense.emitters.features.base import Column, Records, RecordTransformer, evenly, unit_power
from rfsense.emitters.features.estimates import Estimates
from rfsense.emitters.features.matching import SHORTEST_TEMPLATE, Template
from rfsense.emitters.features.ofdm import measure_ofdm
from rfsense.emitters.features.prefix import (
    SMALLEST_FFT,
    SURE,
    Numerology,
    find_numerology,
    find_timing,
    training_numerology,
)
from rfsense.emitters.features.single_carrier import measure_single_carrier
from rfsense.emitters.features.templates import Preamble, learn_preambles
from rfsense.signals.series import squared

SHORTEST_RECORD = 32
SINGLE_CARRIER = "single-carrier"
_SURVEYED_SAMPLES, _MOST_NUMEROLOGIES = 32768, 4
#: The records from which templates are learnt, waveforms are found, and the two kinds of estimate compared.
_SURVEYED_RECORDS, _WAVEFORM_RECORDS, _COMPARED_PAIRS = 420, 160, 24
#: A waveform with a smaller share of the records is taken for a misreading.
_RARE = 0.04

#: About what the standards' limits leave: 10 ppm at a hundred times the sample rate, and flaws under −25 dB.
_CARRIER_SPREAD, _FLAW_SPREAD = 1e-3, 0.015
_FLAWS = [f"{flaw}_{part}" for flaw in ("image", "leakage", "compression") for part in ("real", "imag")]
#: Stored models hold these columns by position, so new ones go last.
COLUMNS = (
    Column("fft_size", shared=True),
    Column("bandwidth", least_drift=0.15, shared=True),
    Column("kurtosis", limits=(1, np.inf), least_drift=0.2, shared=True),
    Column("carrier_offset", crystal=True, limits=(-0.5, 0.5), spread=_CARRIER_SPREAD),
    Column("carrier_fraction", angle=True, crystal=True, spread=0.25),
    Column("leakage", limits=(0, 1), spread=_FLAW_SPREAD, least_drift=0.002),
    Column("image", limits=(0, 1), spread=_FLAW_SPREAD, least_drift=0.002),
    Column("image_to_leakage_angle", angle=True, spread=0.25, least_drift=0.02),
    Column("leakage_angle", angle=True, spread=0.25, least_drift=0.02),
    Column("image_angle", angle=True, spread=0.25, least_drift=0.02),
    Column("compression", limits=(-1, 1), spread=_FLAW_SPREAD),
    Column("phase_compression", limits=(-1, 1), spread=_FLAW_SPREAD),
    Column("deviation", least_drift=0.1, shared=True),
    Column("line_spacing", crystal=True, least_drift=0.3, shared=True),
    Column("symbol_rate", crystal=True, least_drift=0.3, shared=True),
    Column("edge_time", least_drift=0.7),
    Column("pulling", least_drift=0.01),
    Column("known_carrier_offset", crystal=True, spread=_CARRIER_SPREAD),
    *(Column(f"known_{flaw}", limits=(-1, 1), spread=_FLAW_SPREAD) for flaw in _FLAWS),
    Column("leakage_axis", angle=True, spread=0.25, least_drift=0.01),
    *(
        Column(f"off_level_{part}", limits=(-1, 1), spread=_FLAW_SPREAD, least_drift=0.001)
        for part in ("real", "imag")
    ),
    *(Column(name, least_drift=0.05) for name in ("edge_asymmetry", "edge_phase", "pulse_stretch")),
    Column("pulse_period", crystal=True, least_drift=0.001),
)
_CRYSTAL = {column.name for column in COLUMNS if column.crystal}
_PER_TEMPLATE = (
    Column("carrier_offset", crystal=True, spread=_CARRIER_SPREAD),
    Column("carrier_fraction", angle=True, crystal=True, spread=0.25),
    Column("clock", crystal=True),
    *(Column(flaw, limits=(-1, 1), spread=_FLAW_SPREAD) for flaw in _FLAWS),
)


def columns_of(table: Array) -> tuple[Column, ...]:
    """The features in a ``table`` that `HardwareFeatures` made: `COLUMNS`, then a set for each template."""
    return columns_with((table.shape[1] // 2 - len(COLUMNS)) // len(_PER_TEMPLATE))


@cache
def columns_with(templates: int) -> tuple[Column, ...]:
    """The features, with so many templates."""
    return COLUMNS + tuple(
        replace(column, name=_prefix(index) + column.name)
        for index in range(templates)
        for column in _PER_TEMPLATE
    )


def _prefix(index: int) -> str:
    return f"template{index + 1}_"


def independent(table: Array) -> Array:
    """A table of hardware features, less the blind estimates of records that a template has measured."""
    names = [column.name for column in columns_of(table)]
    carriers = [at for at, name in enumerate(names) if name.endswith("carrier_offset") and at >= len(COLUMNS)]
    kept = ("bandwidth", "off_level_real", "off_level_imag")  # no template measures these
    is_blind = np.tile([at < len(COLUMNS) and name not in kept for at, name in enumerate(names)], 2)
    return np.where(np.isfinite(table[:, carriers]).any(axis=1, keepdims=True) & is_blind, np.nan, table)


def widened(table: Array) -> Array:
    """A table from before there were templates, with every feature that came later missing."""
    missing = ((0, 0), (0, len(COLUMNS) - table.shape[1] // 2))
    return np.hstack([np.pad(half, missing, constant_values=np.nan) for half in np.split(table, 2, axis=1)])


def within_limits(table: Array) -> Array:
    """A table of hardware features, with each held to the values that it can take."""
    low, high = _limits(table.shape[1])
    return np.asarray(np.minimum(np.maximum(table, low), high))


@cache
def _limits(width: int) -> Array:
    limits = [column.limits for column in columns_of(np.empty((0, width)))]
    return np.transpose(limits + [(0, np.inf)] * len(limits))


class HardwareFeatures(RecordTransformer):
    """Measure carrier offset, leakage, IQ imbalance, amplifier compression and clock on each record.

    `fit` finds out, without labels, which waveforms are present, and learns a template of any part that repeats
    from record to record. Each output row holds the features, then their standard errors. A feature that a
    record cannot show is NaN, which `DriftClassifier` accepts; put an imputer before other classifiers.
    Frequencies are in cycles per sample, and what is measured against a template is relative to it.

    Args:
        waveform: ``"single-carrier"``, or ``"ofdm:FFT:PREFIX"`` in samples. By default it is found blindly.
        reference: ``(samples,)``: the ideal samples of a part that every record holds, such as a preamble. Flaws
            are then measured against them, and no template is learnt. None by default.

    Attributes:
        waveforms_: The waveforms that the blind estimators assume.
        preambles_: The learnt templates, at most four.

    >>> from rfsense.emitters import simulate
    >>> records = simulate(transmitters=1, recordings=1, records=8).samples[0, 0]
    >>> HardwareFeatures().fit(records).waveforms_
    ['ofdm:128:16']
    """

    def __init__(self, waveform: str | None = None, reference: Array | None = None) -> None:
        self.waveform = waveform
        self.reference = reference

    def fit(self, X: Records, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        """Find the waveforms and the templates in ``(records, samples)``, or in a list of records.

        ``y`` is ignored. ``groups`` names each record's recording; with it, the carrier offsets against two
        templates that occur in one recording are brought to one scale.
        """
        records = self._records(X, reset=True)
        if self.reference is not None and (
            np.ndim(self.reference) != 1 or len(self.reference) < SHORTEST_TEMPLATE
        ):
            raise InputError(f"the known waveform must be one run of at least {SHORTEST_TEMPLATE} samples")
        given = [] if self.waveform is None else [_name(_numerology(self.waveform))]
        scaled = {
            row: unit_power(records[row][:_SURVEYED_SAMPLES])
            for row in evenly(range(len(records)), _SURVEYED_RECORDS)
        }
        rows = [row for row, record in scaled.items() if _is_usable(record)]
        samples = [scaled[row] for row in rows]
        bands = [find_band(record) for record in samples]
        self.waveforms_ = given or _find_waveforms(*(evenly(x, _WAVEFORM_RECORDS) for x in (samples, bands)))
        self.preambles_: list[Preamble] = []
        if self.reference is None:
            recordings = np.arange(len(records)) if groups is None else np.asarray(groups)
            for preamble, offsets in zip(*learn_preambles(samples, bands, recordings[rows]), strict=True):
                matched = np.flatnonzero(np.isfinite(offsets))
                matched = np.concatenate(evenly(pairwise(matched), _COMPARED_PAIRS))
                blind = [self._blind(samples[row], bands[row]) for row in matched]
                replaces = _replaced(blind, offsets[matched], preamble.tolerance)
                self.preambles_.append(replace(preamble, replaces=replaces))
        return self

    def transform(self, X: Records) -> Array:
        """``(records, 2 × features)``: the features, then their standard errors."""
        check_is_fitted(self)
        records, columns = self._records(X, reset=False), columns_with(len(self.preambles_))
        reference = None if self.reference is None else Template.of(unit_power(np.asarray(self.reference)))
        table = np.full((len(records), 2, len(columns)), np.nan)
        for row, record in zip(table, records, strict=True):
            if _is_usable(samples := unit_power(record)):
                estimates = self._measure(samples, reference)
                row.T[...] = [estimates.get(column.name, (np.nan, np.nan)) for column in columns]
        return within_limits(table.reshape(len(records), -1))

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """The names of the output's columns; ``input_features`` is ignored."""
        columns = columns_with(len(self.preambles_))
        return np.array([column.name + suffix for suffix in ("", "_error") for column in columns], object)

    def _measure(self, samples: Array, reference: Template | None) -> Estimates:
        band = find_band(samples)
        estimates: Estimates = {}
        if reference and (match := reference.match(samples)):
            estimates = {f"known_{name}": value for name, value in match.estimates.items()}
        fits = [preamble.measure(samples, band) for preamble in self.preambles_]
        if not any(found for _, found in fits):
            return estimates | self._blind(samples, band)
        index = int(np.argmax([significance for significance, _ in fits]))
        preamble, found = self.preambles_[index], fits[index][1]
        carrier = {_prefix(preamble.family) + name: found[name] for name in found if name in _CRYSTAL}
        estimates = {_prefix(index) + name: found[name] for name in found if name not in _CRYSTAL}
        if preamble.replaces == "all":
            return estimates | carrier | {"bandwidth": _outline(samples, band)["bandwidth"]}
        blind = self._blind(samples, band)
        # Every pulse of a keyed carrier shows its flaws, and a template holds only a few.
        estimates = blind if "off_level_real" in blind else estimates | blind
        if preamble.replaces == "nothing":
            return estimates
        return {name: value for name, value in estimates.items() if name not in _CRYSTAL} | carrier

    def _blind(self, samples: Array, band: Band) -> Estimates:
        estimates = _outline(samples, band)
        numerologies = [n for n in map(_numerology, self.waveforms_) if n and n.fits(len(samples))]
        if timings := [(find_timing(samples, n), n) for n in numerologies]:
            timing, numerology = max(timings, key=lambda pair: pair[0].significance)
            only_ofdm = SINGLE_CARRIER not in self.waveforms_
            if only_ofdm or timing.significance > 2 * SURE or _noise_like(samples, band):
                estimates["fft_size"] = (float(np.log2(numerology.fft_size)), 0.02)
                return estimates | measure_ofdm(samples, numerology, timing, band)
        return estimates | measure_single_carrier(samples, band)


def _replaced(blind: Sequence[Estimates], offsets: Array, tolerance: float) -> str:
    """Which blind estimates a template replaces, from the carrier offsets of both on pairs of neighbours.

    Estimators that miss the carrier do not understand the waveform. If they find it, the steadier of the two
    offsets is kept, since the classifier would count both as independent evidence.
    """
    theirs = np.array([estimates["carrier_offset"][0] for estimates in blind])
    misses = abs(theirs - offsets - np.median(theirs - offsets)) > tolerance
    if misses.mean() > 0.25:
        return "all"
    blind_step, own_step = (np.median(abs(x[::2] - x[1::2])) for x in (theirs, offsets))
    return "crystal" if misses.any() or own_step < blind_step else "nothing"


def _is_usable(record: Array) -> bool:
    return len(record) >= SHORTEST_RECORD and bool(record.any())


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


def _find_waveforms(usable: Sequence[Array], bands: Sequence[Band]) -> list[str]:
    """Find OFDM numerologies among the records that look like noise, until none is left unexplained."""
    if trained := training_numerology(evenly(usable, _COMPARED_PAIRS)):
        return [_name(trained)]
    noise_like = list(map(_noise_like, usable, bands))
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
    is_gaussian = kurtosis(signal, share) > min(1.55, 1.75 - 2 * doubt) and not (
        has_carrier or band.is_peaked
    )
    return is_gaussian and real_valued_carrier(signal[:1024]) is None


def _outline(samples: Array, band: Band) -> Estimates:
    """What kind of signal it is, by its width and its envelope."""
    share = max(band.share, 0.2)
    vague = (len(samples) * band.width) ** -0.5 / share
    return {
        "fft_size": (0.0, 0.02),
        "bandwidth": (float(np.log(band.spread + 0.5 / len(samples))), vague + 0.03),
        "kurtosis": (kurtosis(samples, share), 2 * vague / share + 0.03),
    }
