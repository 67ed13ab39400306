"""Out-of-fold predictions, with whole groups (recordings, days, obstacles) kept out of training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rfsense.core.errors import InputError
from rfsense.core.parallel import ordered_map
from rfsense.core.types import Array, Progress, Seed
from rfsense.learning.metrics import Confusion, Label, confusion

# scikit-learn takes long to import, so only what needs it imports it.
if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Fold = tuple[NDArray[np.intp], NDArray[np.intp]]
"""The rows to train on and the rows to test."""


@dataclass(frozen=True)
class Predictions:
    """What models that never saw them made of the tested ``rows``.

    ``scores`` is (rows, classes), larger for a likelier class, and minus infinity for a class that was
    missing from that row's training data.
    """

    classes: tuple[Label, ...]
    rows: NDArray[np.intp]
    truth: Array
    predicted: Array
    scores: NDArray[np.float64]

    @property
    def confusion(self) -> Confusion:
        """The confusion matrix over all folds."""
        return confusion(self.truth, self.predicted, self.classes)


def make_folds(labels: ArrayLike, groups: ArrayLike | None, *, folds: int = 5, seed: Seed = 0) -> list[Fold]:
    """Split rows into folds, so that each is tested once and no group is on both sides.

    Groups are dealt to the folds class by class, so a class with two groups or more is in every training set.

    Args:
        labels: The class of each row, ``(rows,)``.
        groups: The recording, day or obstacle of each row, ``(rows,)``. With None, rows are split at random,
            which lets a classifier recognise the recording.
        folds: The most folds to make; 5 by default.
        seed: An integer or a generator; 0 by default.

    Returns:
        For each fold, the indices of the rows to train on and of those to test.

    >>> split = make_folds(["a", "a", "b", "b"], groups=[0, 1, 2, 3], folds=2)
    >>> sorted(len(test) for _, test in split)
    [2, 2]
    """
    labels, rng = np.asarray(labels), np.random.default_rng(seed)
    if folds < 2:
        raise InputError(f"{folds} folds leave nothing to train on; ask for 2 or more")
    if groups is None:
        from sklearn.model_selection import StratifiedKFold

        rarest = int(np.unique(labels, return_counts=True)[1].min())
        if rarest < 2:
            raise InputError("a class has a single row, too few to learn and test; add more data")
        splitter = StratifiedKFold(min(folds, rarest), shuffle=True, random_state=int(rng.integers(2**31)))
        return list(splitter.split(labels, labels))
    _, first_row, group_of_row = np.unique(np.asarray(groups), return_index=True, return_inverse=True)
    if len(first_row) < 2:
        raise InputError("there is only one group, so none can be held out; add some or change the split")
    folds = min(folds, len(first_row))
    dealing_order = np.lexsort((rng.random(len(first_row)), labels[first_row]))
    fold_of_row = (np.argsort(dealing_order) % folds)[group_of_row]
    return [
        (np.flatnonzero(fold_of_row != fold), np.flatnonzero(fold_of_row == fold)) for fold in range(folds)
    ]


def cross_predict(
    estimator: "BaseEstimator",
    features: ArrayLike,
    labels: ArrayLike,
    folds: Sequence[Fold],
    *,
    groups: ArrayLike | None = None,
    jobs: int | None = 1,
    progress: Progress | None = None,
) -> Predictions:
    """Fit a copy of a classifier on each fold's training rows, and predict its test rows.

    Args:
        estimator: Any scikit-learn classifier. Selection and tuning that are among its steps never see the
            rows that they are scored on.
        features: ``(rows, features)``.
        labels: The class of each row, ``(rows,)``.
        folds: What `make_folds` returns.
        groups: ``(rows,)``. An estimator whose ``fit`` takes ``groups`` is given those of its training rows;
            none by default.
        jobs: Threads; 1 by default, and None for every core.
        progress: Called with the work done and the total; nothing by default.

    Returns:
        The class and the scores of each tested row, in the order of the rows.

    >>> from sklearn.naive_bayes import GaussianNB
    >>> x, y = [[0.0], [0.1], [0.2], [5.0], [5.1], [5.2]], list("aaabbb")
    >>> cross_predict(GaussianNB(), x, y, make_folds(y, groups=range(6), folds=3)).confusion.accuracy
    1.0
    """
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    table, truth = np.asarray(features), np.asarray(labels)
    classes = np.unique(truth)

    def predict_fold(fold: Fold) -> tuple[Array, NDArray[np.float64]]:
        train, test = fold
        if len(np.unique(truth[train])) < 2:
            raise InputError(
                "holding a group out leaves a single class to train on; add recordings or change the split"
            )
        wants_groups = groups is not None and has_fit_parameter(estimator, "groups")
        extra = {"groups": np.asarray(groups)[train]} if wants_groups else {}
        model = clone(estimator).fit(table[train], truth[train], **extra)
        predicted = model.predict(table[test])
        scores = np.full((len(test), len(classes)), -np.inf)
        scores[:, np.searchsorted(classes, model.classes_)] = class_scores(model, table[test], predicted)
        return predicted, scores

    outcomes = []
    for outcome in ordered_map(predict_fold, folds, jobs=jobs):
        outcomes.append(outcome)
        if progress:
            progress(len(outcomes), len(folds))
    rows = np.concatenate([test for _, test in folds])
    order = np.argsort(rows, kind="stable")
    predicted, scores = (np.concatenate(parts)[order] for parts in zip(*outcomes, strict=True))
    return Predictions(tuple(classes.tolist()), rows[order], truth[rows[order]], predicted, scores)


def class_scores(model: Any, features: Array, predicted: Array) -> NDArray[np.float64]:
    """A fitted classifier's scores as (rows, classes): margins, else probabilities, else its votes."""
    if hasattr(model, "decision_function"):
        margin = np.asarray(model.decision_function(features), dtype=float)
        return np.column_stack([-margin, margin]) if margin.ndim == 1 else margin
    if hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(features), dtype=float)
    return np.asarray(predicted[:, None] == model.classes_, dtype=float)
