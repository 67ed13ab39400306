"""Signs that what was taken for noise holds a transmitter."""

import math
from collections.abc import Iterator

import numpy as np

from rfsense.core.types import Array
from rfsense.core.units import to_db
from rfsense.noise.model import (
    Noise,
)
from rfsense.stats.gram import coherence, eigenvalues, gram, powers

_STEADY_LENGTH = 16  # noise does not make a block of this many snapshots 10 dB quieter than the rest


def about_reference(reference: Array, noise: Noise, wanders: bool) -> Iterator[str]:
    """Warnings of bursts, impulses and signals in a reference. If its gain `wanders`, loud blocks are noise."""
    unlike = np.count_nonzero(~noise.kept & reference.any(axis=(1, 2)))
    if unlike > 0.1 * len(reference) + 1 and not wanders:
        yield (
            f"{unlike / len(reference):.0%} of the noise reference differs from the rest, as a signal would, "
            "and was left out"
        )
    if noise.blanker is not None:
        yield (
            "the noise reference holds impulses, so impulses were blanked; a signal that fills less than a "
            "quarter of a block may be blanked with them"
        )
    if sign := signs_of_signal(reference, noise, most_lead=6):
        yield f"the noise reference looks like a signal: {sign}. If that is a transmitter, it will be missed"


def signs_of_signal(blocks: Array, noise: Noise, most_lead: float) -> str | None:
    """What about the blocks kept as noise looks like a transmitter, if anything.

    Noise may have one direction across the antennas up to `most_lead` times as strong as the others.
    """
    kept = blocks[noise.kept]
    n, count = kept.shape[1], noise.snapshots
    if n > 1:
        chance = ((1 + 2 * math.sqrt(n / count)) / (1 - math.sqrt(n / count) / 2)) ** 2
        values = eigenvalues(coherence(np.stack([gram(kept).sum(axis=0), noise.covariance])))
        lead = float(np.max(values[:, -1] / (values[:, :-1].mean(axis=1) + 1e-16)))
        if lead > max(most_lead, chance):
            return f"it is coherent across the antennas, with one direction {to_db(lead):.0f} dB stronger"
    levels = powers(gram(blocks)).sum(axis=1)
    typical = np.median(levels[noise.kept])
    gaps = levels[(levels > 0) & (levels < typical / 10)]
    if gaps.size > 1 and kept.shape[-1] >= _STEADY_LENGTH:
        return f"it has gaps that are {to_db(typical / np.median(gaps)):.0f} dB quieter"
    spectrum = noise.colour.spectrum()
    if np.mean(np.quantile(spectrum, 0.8, axis=1) / spectrum.mean(axis=1)) < 0.15:
        return "most of its power lies in a narrow band"
    power = np.abs(kept[:: max(len(kept) // 256, 1)].astype(complex)) ** 2
    kurtosis = np.mean(power**2, axis=(0, 2)) / np.mean(power, axis=(0, 2)) ** 2  # 2 in Gaussian noise
    if kurtosis.max() < 1.6 - 6 / math.sqrt(count):
        return "its envelope is steadier than that of noise"
    return None
