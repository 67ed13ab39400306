"""The default features: the transmitter's own flaws, with the channel kept out of them.

They need no scikit-learn, which is slow to import. `HardwareFeatures` presents them as an estimator.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.emitters.features.band import Band, find_band, kurtosis
from rfsense.emitters.features.base import SHORTEST_RECORD, check_finite, evenly, unit_power
from rfsense.emitters.features.columns import CRYSTAL, columns_with, template_prefix, within_limits
from rfsense.emitters.features.estimates import Estimates
from rfsense.emitters.features.matching import SHORTEST_TEMPLATE, Template
from rfsense.emitters.features.ofdm import measure_ofdm
from rfsense.emitters.features.prefix import SURE, find_timing
from rfsense.emitters.features.single_carrier import measure_single_carrier
from rfsense.emitters.features.templates import Preamble, learn_preambles
from rfsense.emitters.features.waveforms import (
    SINGLE_CARRIER,
    find_waveforms,
    is_noise_like,
    parse_waveform,
    waveform_name,
)

#: Waveforms and templates are learnt from at most this many samples of a record.
_SURVEYED_SAMPLES = 32768
#: The records from which templates are learnt, waveforms are found, and the two kinds of estimate compared.
_SURVEYED_RECORDS, _WAVEFORM_RECORDS, _COMPARED_PAIRS = 420, 160, 24


@dataclass(frozen=True, eq=False)
class HardwareExtractor:
    """Measures the flaws of each record.

    Attributes:
        waveforms: The names of the waveforms that the blind estimators assume.
        preambles: The learnt templates.
        waveform: The name that the user gave, if any.
        reference: The ideal samples of a part of every record, if the user gave them.
    """

    waveforms: Sequence[str]
    preambles: Sequence[Preamble] = ()
    waveform: str | None = None
    reference: Array | None = None

    @classmethod
    def learn(
        cls,
        records: Sequence[Array],
        groups: ArrayLike | None = None,
        waveform: str | None = None,
        reference: Array | None = None,
        with_templates: bool = True,
    ) -> "HardwareExtractor":
        """Find the waveforms and the templates of ``records``, each of which is from one of ``groups``."""
        check_finite(records)
        if reference is not None and (np.ndim(reference) != 1 or len(reference) < SHORTEST_TEMPLATE):
            raise InputError(f"the known waveform must be one run of at least {SHORTEST_TEMPLATE} samples")
        rows = evenly(range(len(records)), _SURVEYED_RECORDS)
        scaled = {row: unit_power(records[row][:_SURVEYED_SAMPLES]) for row in rows}
        rows = [row for row in rows if _is_usable(scaled[row])]
        samples = [scaled[row] for row in rows]
        bands = [find_band(record) for record in samples]
        if waveform is None:
            waveforms = find_waveforms(evenly(samples, _WAVEFORM_RECORDS), evenly(bands, _WAVEFORM_RECORDS))
        else:
            waveforms = [waveform_name(parse_waveform(waveform))]
        extractor = cls(waveforms, [], waveform, reference)
        if reference is not None or not with_templates:
            return extractor
        recordings = np.arange(len(records)) if groups is None else np.asarray(groups)
        preambles = []
        for preamble, offsets in zip(*learn_preambles(samples, bands, recordings[rows]), strict=True):
            matched = np.concatenate(evenly(pairwise(np.flatnonzero(np.isfinite(offsets))), _COMPARED_PAIRS))
            blind = [extractor._blind(samples[row], bands[row]) for row in matched]
            preambles.append(
                replace(preamble, replaces=_replaced(blind, offsets[matched], preamble.tolerance))
            )
        return replace(extractor, preambles=preambles)

    def transform(self, records: Sequence[Array]) -> Array:
        """``(records, 2 × features)``: the features, then their standard errors."""
        check_finite(records)
        columns = columns_with(len(self.preambles))
        reference = None if self.reference is None else Template.of(unit_power(np.asarray(self.reference)))
        table = np.full((len(records), 2, len(columns)), np.nan)
        for row, record in zip(table, records, strict=True):
            if _is_usable(samples := unit_power(record)):
                estimates = self._measure(samples, reference)
                row.T[...] = [estimates.get(column.name, (np.nan, np.nan)) for column in columns]
        return within_limits(table.reshape(len(records), -1))

    def _measure(self, samples: Array, reference: Template | None) -> Estimates:
        band = find_band(samples)
        estimates: Estimates = {}
        if reference and (match := reference.match(samples)):
            estimates = {f"known_{name}": value for name, value in match.estimates.items()}
        fits = [preamble.measure(samples, band) for preamble in self.preambles]
        if not any(found for _, found in fits):
            return estimates | self._blind(samples, band)
        index = int(np.argmax([significance for significance, _ in fits]))
        preamble, found = self.preambles[index], fits[index][1]
        carrier = {template_prefix(preamble.family) + name: found[name] for name in found if name in CRYSTAL}
        estimates = {template_prefix(index) + name: found[name] for name in found if name not in CRYSTAL}
        if preamble.replaces == "all":
            return estimates | carrier | {"bandwidth": _outline(samples, band)["bandwidth"]}
        blind = self._blind(samples, band)
        # Every pulse of a keyed carrier shows its flaws, and a template holds only a few.
        estimates = blind if "off_level_real" in blind else estimates | blind
        if preamble.replaces == "nothing":
            return estimates
        return {name: value for name, value in estimates.items() if name not in CRYSTAL} | carrier

    def _blind(self, samples: Array, band: Band) -> Estimates:
        estimates = _outline(samples, band)
        numerologies = [n for n in map(parse_waveform, self.waveforms) if n and n.fits(len(samples))]
        if timings := [(find_timing(samples, n), n) for n in numerologies]:
            timing, numerology = max(timings, key=lambda pair: pair[0].significance)
            only_ofdm = SINGLE_CARRIER not in self.waveforms
            if only_ofdm or timing.significance > 2 * SURE or is_noise_like(samples, band):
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


def _outline(samples: Array, band: Band) -> Estimates:
    """What kind of signal it is, by its width and its envelope."""
    share = max(band.share, 0.2)
    vague = (len(samples) * band.width) ** -0.5 / share
    return {
        "fft_size": (0.0, 0.02),
        "bandwidth": (float(np.log(band.spread + 0.5 / len(samples))), vague + 0.03),
        "kurtosis": (kurtosis(samples, share), 2 * vague / share + 0.03),
    }
