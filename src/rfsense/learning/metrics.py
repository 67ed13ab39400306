"""Scores of a classifier: the confusion matrix with what follows from it, and the ROC."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

#: The name or the number of a class.
Label: TypeAlias = str | int


@dataclass(frozen=True)
class Confusion:
    """``counts[i, j]`` items of true class ``classes[i]`` were called ``classes[j]``.

    The per-class scores are None where they are undefined, such as the precision of a class never predicted.
    """

    classes: tuple[Label, ...]
    counts: NDArray[np.int64]

    @property
    def accuracy(self) -> float:
        """The share of all items that were called correctly."""
        return float(np.trace(self.counts) / self.counts.sum())

    @property
    def recall(self) -> list[float | None]:
        """Per class, the share of its items that were found."""
        return _shares(np.diag(self.counts), self.counts.sum(axis=1))

    @property
    def precision(self) -> list[float | None]:
        """Per class, the share of the items given its name that were its own."""
        return _shares(np.diag(self.counts), self.counts.sum(axis=0))

    @property
    def f1(self) -> list[float | None]:
        """Per class, the harmonic mean of precision and recall."""
        return _shares(2 * np.diag(self.counts), self.counts.sum(axis=0) + self.counts.sum(axis=1))


@dataclass(frozen=True)
class Roc:
    """A receiver operating characteristic, from (0, 0) to (1, 1), and the area under it."""

    false_positive_rate: NDArray[np.float64]
    true_positive_rate: NDArray[np.float64]
    area: float


def confusion(truth: ArrayLike, predicted: ArrayLike, classes: Sequence[Label] | None = None) -> Confusion:
    """Count predictions against the truth.

    Args:
        truth: The true class of each item, ``(items,)``.
        predicted: The class that each was given, ``(items,)``.
        classes: The order of the rows and columns; sorted by default.

    Returns:
        The counts, ``(classes, classes)``, with the true classes in the rows.

    >>> matrix = confusion(["a", "a", "b"], ["a", "b", "b"])
    >>> matrix.counts.tolist(), matrix.recall
    ([[1, 1], [0, 1]], [0.5, 1.0])
    """
    true_labels, predicted_labels = np.asarray(truth).tolist(), np.asarray(predicted).tolist()
    names = tuple(sorted({*true_labels, *predicted_labels}) if classes is None else classes)
    position = {name: index for index, name in enumerate(names)}
    counts = np.zeros((len(names), len(names)), dtype=np.int64)
    np.add.at(counts, ([position[x] for x in true_labels], [position[x] for x in predicted_labels]), 1)
    return Confusion(names, counts)


def roc(positive: ArrayLike, scores: ArrayLike) -> Roc:
    """The receiver operating characteristic of a score.

    Args:
        positive: Whether each item is positive, ``(items,)``. Both kinds must occur.
        scores: ``(items,)``, larger for an item that is more likely positive.

    Returns:
        The false and true positive rates at each threshold, and the area under them.

    >>> roc([False, False, True, True], [0.1, 0.4, 0.35, 0.8]).area
    0.75
    """
    from sklearn.metrics import auc, roc_curve

    false_positive_rate, true_positive_rate, _ = roc_curve(np.asarray(positive, dtype=bool), scores)
    return Roc(false_positive_rate, true_positive_rate, float(auc(false_positive_rate, true_positive_rate)))


def _shares(parts: NDArray[np.int64], wholes: NDArray[np.int64]) -> list[float | None]:
    return [float(part / whole) if whole else None for part, whole in zip(parts, wholes, strict=True)]
