"""Warnings that the noise model may not hold: above all, that what was taken for noise holds a transmitter."""

import math
from collections.abc import Iterator

import numpy as np

from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.noise.model import Noise
from rfsense.stats.gram import coherence, eigenvalues, powers

#: How many times as strong as the others one direction across the antennas may be. The user vouches for a
#: reference, so it is allowed more than noise that was learnt from the recording.
_LEAD_IN_REFERENCE, _LEAD_IN_RECORDING = 6, 3
#: More of a reference than this share must be left out before that is worth a warning.
_LEFT_OUT = 0.1
#: Noise does not make a block of this many snapshots 10 dB quieter than the rest.
_STEADY_LENGTH = 16
#: The spectrum is narrow if four fifths of it lie under this share of its mean.
_NARROW = 0.15
#: E|x|⁴ / (E|x|²)² is 2 in Gaussian noise, 1.32 for 16-QAM and 1 for a constant envelope.
_STEADY_KURTOSIS = 1.6
_KURTOSIS_BLOCKS = 256


def about_reference(reference: Array, noise: Noise, wanders: bool) -> Iterator[str]:
    """Warnings of bursts, impulses and signals in a reference. If its gain `wanders`, loud blocks are noise."""
    left_out = np.count_nonzero(~noise.kept & powers(noise.unfiltered).any(axis=1))
    if left_out > _LEFT_OUT * len(reference) + 1 and not wanders:
        yield (
            f"{left_out / len(reference):.0%} of the noise reference differs from the rest, as a signal "
            "would, and was left out"
        )
    if noise.blanker is not None:
        yield (
            "the noise reference holds impulses, so impulses were blanked; a signal that fills less than a "
            "quarter of a block may be blanked with them"
        )
    if sign := _sign_of_signal(reference, noise, _LEAD_IN_REFERENCE):
        yield f"the noise reference looks like a signal: {sign}. If that is a transmitter, it will be missed"


def about_learnt_noise(blocks: Array, noise: Noise) -> Iterator[str]:
    """A warning if the noise that was learnt from the recording's own `blocks` looks like a signal."""
    if sign := _sign_of_signal(blocks, noise, _LEAD_IN_RECORDING):
        yield f"what was learnt as noise looks like a signal: {sign}. The band may be occupied throughout"


def about_skipped(skipped: int, tests: int, unit: str) -> Iterator[str]:
    """A warning of tests that were neither flagged nor cleared. `unit` is what the job calls them."""
    if skipped:
        yield (
            f"{skipped:,} of {tests:,} {unit} were not judged: they are zero, as after dropped samples, or "
            "a source of the noise is missing from them"
        )


def _sign_of_signal(blocks: Array, noise: Noise, most_lead: float) -> str | None:
    """What about the blocks kept as noise looks like a transmitter, if anything."""
    return (
        _coherent(noise, most_lead)
        or _quiet_gaps(noise, blocks.shape[-1])
        or _narrow_band(noise)
        or _steady_envelope(blocks, noise)
    )


def _coherent(noise: Noise, most_lead: float) -> str | None:
    antennas = len(noise.covariance)
    if antennas == 1:
        return None
    before_and_after = np.stack([noise.unfiltered[noise.kept].sum(axis=0), noise.covariance])
    values = eigenvalues(coherence(before_and_after))
    lead = float(np.max(values[:, -1] / (values[:, :-1].mean(axis=1) + 1e-16)))
    error = math.sqrt(antennas / noise.snapshots)
    chance = ((1 + 2 * error) / (1 - error / 2)) ** 2
    if lead <= max(most_lead, chance):
        return None
    return f"it is coherent across the antennas, with one direction {to_db(lead):.0f} dB stronger"


def _quiet_gaps(noise: Noise, length: int) -> str | None:
    levels = powers(noise.unfiltered).sum(axis=1)
    typical = np.median(levels[noise.kept])
    gaps = levels[(levels > 0) & (levels < typical / 10)]
    if gaps.size < 2 or length < _STEADY_LENGTH:
        return None
    return f"it has gaps that are {to_db(typical / np.median(gaps)):.0f} dB quieter"


def _narrow_band(noise: Noise) -> str | None:
    spectrum = noise.colour.spectrum()
    flatness = np.mean(np.quantile(spectrum, 0.8, axis=1) / spectrum.mean(axis=1))
    return "most of its power lies in a narrow band" if flatness < _NARROW else None


def _steady_envelope(blocks: Array, noise: Noise) -> str | None:
    kept = np.flatnonzero(noise.kept)
    chosen = kept[:: math.ceil(len(kept) / _KURTOSIS_BLOCKS)]
    mean = powers(noise.unfiltered[chosen]).mean(axis=0) / blocks.shape[-1]
    power = np.abs(blocks[chosen]) ** 2
    power /= mean[:, None].astype(power.dtype)
    kurtosis = np.vecdot(power, power).mean(axis=0) / blocks.shape[-1]
    is_steady = kurtosis.max() < _STEADY_KURTOSIS - 6 / math.sqrt(noise.snapshots)
    return "its envelope is steadier than that of noise" if is_steady else None
