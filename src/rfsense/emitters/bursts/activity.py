"""What records that are already cut hold: a signal, silence at their ends, or CSI."""

import numpy as np
from scipy import fft, ndimage

from rfsense.core.series import squared
from rfsense.core.types import Array
from rfsense.emitters.features.band import find_band, kurtosis
from rfsense.emitters.features.base import unit_power
from rfsense.emitters.features.prefix import shows_prefix

#: A spur is judged against the median of so many bins around it.
_SPUR_BINS = 128
#: Counts of the subcarriers that 802.11 extractors report, without and with the empty ones.
_USED_SUBCARRIERS = {30, 52, 53, 56, 57, 114, 117, 234, 242, 245, 484, 996}
_MOST_WITH_EMPTY = 512


def loud_part(samples: Array) -> tuple[int, int]:
    """The start and stop of a record, less any stretch at its ends that is over 10 dB quieter."""
    block = max(16, len(samples) // 256)
    levels = squared(samples[: len(samples) // block * block].astype(complex)).reshape(-1, block).mean(axis=1)
    if len(levels) < 8:
        return 0, len(samples)
    quiet, loud = np.sort(levels)[[len(levels) // 16, -1 - len(levels) // 50]]
    if loud <= 12 * quiet:
        return 0, len(samples)
    on = np.flatnonzero(levels > max(4 * quiet, loud / 100))
    first, last = max(int(on[0]) - 1, 0), int(on[-1]) + 2
    return first * block, len(samples) if last >= len(levels) else last * block


def holds_signal(samples: Array) -> bool:
    """Whether the samples show a steady envelope, a band or a cyclic prefix, as noise and spurs do not."""
    widest = 0.65 if np.iscomplexobj(samples) else 0.33
    samples = unit_power(samples - samples.mean())
    if not samples.any():
        return False
    if kurtosis(samples, 1) < 1.75 - 4 / len(samples) ** 0.5:
        return True
    samples, kept = _without_spurs(samples)
    band = find_band(samples)
    if kept < 0.4 or (band.share > 0.2 and band.width < widest):
        return True
    return any(shows_prefix(np.array_split(samples, max(len(samples) // size, 1))) for size in (4096, 32768))


def _without_spurs(samples: Array) -> tuple[Array, float]:
    """Blank the lines that tower over their surroundings; also give the share of the power that is left."""
    spectrum = fft.fft(samples, _SPUR_BINS * fft.next_fast_len(-(-len(samples) // _SPUR_BINS)))
    levels = (abs(spectrum) ** 2).reshape(-1, _SPUR_BINS)
    around = ndimage.maximum_filter1d(np.median(levels, axis=1), 3, mode="wrap")
    is_clean = levels < 10 * around[:, None]
    cleaned = fft.ifft(spectrum * is_clean.ravel())[: len(samples)]
    return unit_power(cleaned), float(levels[is_clean].sum() / levels.sum())


def looks_like_csi(rows: Array) -> bool:
    """Whether ``(rows, columns)`` is packets by subcarriers, not short records of IQ samples.

    A channel changes little between neighbouring subcarriers, and its changes repeat from packet to packet.
    """
    if not np.iscomplexobj(rows) or rows.shape[1] < 8:
        return False
    if rows.shape[1] in _USED_SUBCARRIERS:
        return True
    if rows.shape[1] > _MOST_WITH_EMPTY:
        return False
    rows = rows / (abs(rows).max() or 1)
    steps = rows[:, 1:] * rows[:, :-1].conj()
    smooth = np.median(abs(steps.sum(axis=1)) / (abs(steps).sum(axis=1) + 1e-30)) > 0.85
    gains = abs(rows) - abs(rows).mean(axis=1, keepdims=True)
    return bool(smooth and np.sum(gains[1:] * gains[:-1]) > 0.4 * np.sum(gains[1:] ** 2))
