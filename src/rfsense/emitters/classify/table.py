"""Features with the transmitter and the recording that each row came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rfsense.core.types import Array, Seed
from rfsense.emitters.features.base import evenly
from rfsense.emitters.sources import Source
from rfsense.learning.evaluation import Fold, make_folds

FOLDS = 10


@dataclass(frozen=True)
class Table:
    """``features`` is (rows, columns); ``labels`` and ``recordings`` hold a name for each row."""

    features: Array
    labels: Array
    recordings: Array

    @classmethod
    def of(cls, features: Array, counts: Sequence[tuple[Source, int]]) -> "Table":
        """From rows that come recording by recording, so many of each."""
        sizes = [count for _, count in counts]
        labels = np.repeat([source.transmitter for source, _ in counts], sizes)
        return cls(features, labels, np.repeat([source.name for source, _ in counts], sizes))

    def __getitem__(self, rows: Array) -> "Table":
        return Table(self.features[rows], self.labels[rows], self.recordings[rows])

    def joined(self, other: "Table") -> "Table":
        """This table's rows, then the other's. Recordings of the same name in both stay apart."""
        renamed, taken = other.recordings, set(self.recordings)
        while taken & set(renamed):
            renamed = np.char.add(renamed, "+")
        labels = np.concatenate([self.labels, other.labels])
        return Table(
            np.vstack([self.features, other.features]), labels, np.concatenate([self.recordings, renamed])
        )

    def by_recording(self) -> list[Array]:
        """The rows of each recording."""
        _, recording, counts = np.unique(self.recordings, return_inverse=True, return_counts=True)
        return np.split(np.argsort(recording, kind="stable"), np.cumsum(counts)[:-1])

    def thinned(self, most: int) -> "Table":
        """At most ``most`` rows of each recording, evenly spaced."""
        return self[np.concatenate([evenly(rows, most) for rows in self.by_recording()])]

    def confined(self, groups: Array) -> list[str]:
        """The transmitters whose rows all lie in one of ``groups``, and so cannot be held out."""
        return [str(name) for name in np.unique(self.labels) if len(set(groups[self.labels == name])) < 2]

    def held_out(self, groups: Array, seed: Seed = 0, folds: int = FOLDS) -> list[Fold]:
        """Folds that keep each group whole. Confined transmitters are always trained on, and never tested."""
        free = np.flatnonzero(~np.isin(self.labels, self.confined(groups)))
        if not len(free):
            return []
        tests = [
            free[test] for _, test in make_folds(self.labels[free], groups[free], folds=folds, seed=seed)
        ]
        return [(np.setdiff1d(np.arange(len(groups)), test), test) for test in tests]

    def at_random(self, seed: Seed = 0) -> list[Fold]:
        """Folds of rows drawn at random, which lets a classifier recognise the recording."""
        return self.held_out(np.arange(len(self.labels)), seed, FOLDS // 2)
