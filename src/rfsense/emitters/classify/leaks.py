"""Checks that a good score comes from the transmitters, and not from how they were recorded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from rfsense.core.series import squared
from rfsense.core.types import Array, Seed
from rfsense.emitters.bursts.segmentation import Rows, Span
from rfsense.emitters.classify.table import Table
from rfsense.emitters.features.band import welch
from rfsense.emitters.features.base import evenly
from rfsense.learning.evaluation import cross_predict

_PIECE, _MOST_PIECES = 8192, 64
_FEWEST_PIECES = 4


def describe_silences(rows: Rows, silences: Sequence[Span]) -> Array:
    """For pieces of silence: the level, the DC offset, the peakiness and the colour of the noise."""
    pieces = [
        replace(span, start=start, stop=min(start + _PIECE, span.stop))
        for span in evenly(silences, _MOST_PIECES)
        for start in evenly(
            range(span.start, max(span.stop - _PIECE // 2, span.start + 1), _PIECE), _MOST_PIECES
        )
    ]
    described = []
    for span in evenly(pieces, _MOST_PIECES):
        samples = rows.read(span).astype(complex)
        if deviation := samples.std():
            mean, noise = samples.mean() / deviation, (samples - samples.mean()) / deviation
            colour = np.log(welch(noise, 8) + 1e-9)
            described.append([np.log(deviation), mean.real, mean.imag, np.mean(squared(noise) ** 2), *colour])
    return np.array(described)


def noise_control(silence: Table | None, groups: Array | None, seed: Seed) -> tuple[float | None, list[str]]:
    """Try to name transmitters from silence alone; return the balanced accuracy, and a warning if it works.

    H0: the noise says nothing about the label. ``groups`` are held out where that is possible.
    """
    from rfsense.emitters.classify.classifier import DriftClassifier  # scikit-learn is slow to import

    if silence is None or groups is None:
        return None, []
    names, counts = np.unique(silence.labels, return_counts=True)
    enough = np.isin(silence.labels, names[counts >= _FEWEST_PIECES])
    silence, groups = silence[enough], groups[enough]
    if len(set(silence.labels)) < 2:
        return None, []
    can_hold_out = not silence.confined(groups)
    folds = silence.held_out(groups, seed) if can_hold_out else silence.at_random(seed)
    found = cross_predict(
        DriftClassifier(), silence.features, silence.labels, folds, groups=silence.recordings
    )
    accuracy = float(np.mean([share for share in found.confusion.recall if share is not None]))
    chance = 1 / len(found.classes)
    pieces = len(found.classes) ** 2 / np.sum(1 / found.confusion.counts.sum(axis=1))
    works = accuracy > chance + 0.1 and _by_luck(accuracy, pieces, chance) < 1e-3
    if can_hold_out:  # pieces of one recording are not independent, so the recordings must agree too
        recordings = len(set(silence.recordings))
        works = works and _by_luck(accuracy, recordings, chance) <= max(0.02, 1.5 * chance**recordings)
    warning = (
        f"the labels leak: noise alone, with no transmitter on, is named correctly {accuracy:.0%} of the time "
        f"where guessing gives {chance:.0%}, so the accuracy is no evidence of a fingerprint; record the "
        "transmitters in turn, several times over, with the receiver's settings unchanged"
    )
    return accuracy, [warning] * bool(works)


def _by_luck(accuracy: float, trials: float, chance: float) -> float:
    """The binomial probability of doing at least this well by guessing."""
    hits = max(accuracy * trials, 1e-9)
    return float(special.betainc(hits, trials - hits + 1, chance))


def copies(table: Table) -> list[str]:
    """A warning for each recording that holds the records of another, which puts test data in the training set."""
    first_seen: dict[bytes, str] = {}
    repeats: dict[tuple[str, str], int] = {}
    for row, recording in zip(table.features, table.recordings.tolist(), strict=True):
        if (original := first_seen.setdefault(row.tobytes(), recording)) != recording:
            repeats[original, recording] = repeats.get((original, recording), 0) + 1
    sizes = Counter(table.recordings.tolist())
    return [
        f"the labels leak: {copy} repeats the records of {original}; remove the copy"
        for (original, copy), count in repeats.items()
        if count >= 0.5 * sizes[copy]
    ]
