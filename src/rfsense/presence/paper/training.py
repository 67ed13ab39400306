"""`train` and `evaluate`: the trained pipelines on a folder of labelled recordings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rfsense.core.checks import check_choice
from rfsense.core.errors import InputError, naming
from rfsense.core.types import Array, PathLike, Progress, Seed
from rfsense.learning.evaluation import cross_predict, make_folds
from rfsense.learning.metrics import Confusion, Roc, confusion, roc
from rfsense.presence.detection.pipeline import detect
from rfsense.presence.detection.verdicts import unusable
from rfsense.presence.methods import DEFAULT_PIPELINE, METHODS, PIPELINES, SPLITS
from rfsense.presence.paper.ahpd import read_whole
from rfsense.presence.paper.dataset import Labelled, find_labelled
from rfsense.presence.paper.model import Model, describe_frames
from rfsense.presence.paper.pipelines import make_pipeline, pulse_rows
from rfsense.presence.result import CLASSES, Evaluation
from rfsense.presence.sensors.frames import open_frames

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_MOST_VALUES = 1 << 27
_ROC_POINTS = 200


@dataclass(frozen=True)
class Rows:
    """The frames of many recordings as one table, and the number of the recording that each came from."""

    table: Array
    recording: Array
    range_bins: int
    is_complex: bool


def train(
    folder: PathLike,
    *,
    method: str = DEFAULT_PIPELINE,
    labels: PathLike | None = None,
    format: str | None = None,
    var: str | None = None,
    seed: Seed = 0,
    progress: Progress | None = None,
) -> Model:
    """Fit a classifier of single frames to every labelled recording in a folder.

    Args:
        folder: The recordings, each (frames, range bins) with the same bins.
        method: ``envelope-svm`` (the default), ``svm``, ``ga-svm``, ``ica-svm`` or ``ga-ica-svm``.
        labels: A table of file, label and optionally obstacle. By default the folder's ``labels.csv``, or else
            ``_yes`` and ``_no`` in the names.
        format: The recordings' format; by default what their names and contents tell.
        var: The array to read from files that hold several; by default as for `rfsense.open`.
        seed: Seeds the steps that draw at random; 0 by default.
        progress: Called with the recordings read and their total; none by default.

    Returns:
        The model, for the `model` of `detect` or to `save`.
    """
    if method in METHODS:
        raise InputError(f"{method} needs no training; give it to detect as `method='{method}'`")
    pipeline = make_pipeline(method, int(np.random.default_rng(seed).integers(2**31)))
    items, warnings = find_labelled(folder, labels, format, var)
    rows = read_rows(items, progress)
    pipeline.fit(rows.table, np.array([item.present for item in items])[rows.recording])
    return Model(
        method=method,
        recordings=len(items),
        frames=len(rows.table),
        range_bins=rows.range_bins,
        is_complex=rows.is_complex,
        pipeline=pipeline,
        warnings=tuple(warnings),
    )


def evaluate(
    folder: PathLike,
    *,
    method: "str | BaseEstimator" = DEFAULT_PIPELINE,
    split: str = "recording",
    folds: int = 5,
    labels: PathLike | None = None,
    format: str | None = None,
    var: str | None = None,
    frame_rate: float | None = None,
    pfa: float | None = None,
    seed: Seed = 0,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Cross-validate a method on the labelled recordings under `folder`.

    A pipeline is fitted anew in each fold, on the training rows alone.

    Args:
        folder: The recordings, each (frames, range bins) with the same bins.
        method: A method of `train` (``envelope-svm`` by default), any scikit-learn classifier of frames, or an
            untrained method of `detect`, for which "cannot tell" counts as wrong.
        split: What is held out: each ``recording`` (the default), each ``obstacle``, or ``random`` frames.
        folds: How many; 5 by default. Each obstacle is a fold of its own.
        labels: A table of file, label and optionally obstacle. By default the folder's ``labels.csv``, or else
            ``_yes`` and ``_no`` in the names.
        format: The recordings' format; by default what their names and contents tell.
        var: The array to read from files that hold several; by default as for `rfsense.open`.
        frame_rate: Frames a second, for an untrained method; by default what the files state.
        pfa: The false-alarm probability of an untrained method; 1e-3 by default.
        seed: Seeds the folds and the steps that draw at random; 0 by default.
        jobs: Folds fitted at once; one for each core by default.
        progress: Called with the work done and its total; none by default.

    Returns:
        The scores, the confusion matrix and the ROC.
    """
    check_choice(split, SPLITS, "`split`")
    name = (
        check_choice(method, (*PIPELINES, *METHODS), "`method`")
        if isinstance(method, str)
        else type(method).__name__
    )
    items, warnings = find_labelled(folder, labels, format, var)
    present = np.array([item.present for item in items])
    if name in METHODS:
        if split != "recording":
            raise InputError(f"{name} learns nothing and judges whole recordings; leave out `split`")
        recording = np.arange(len(items))
        predicted, scores = np.array([_detector_outcome(item, name, frame_rate, pfa) for item in items]).T
    else:
        rng = np.random.default_rng(seed)
        groups = split_groups(items, split)
        rows = read_rows(items, progress)
        recording = rows.recording
        count = len(set(groups)) if groups is not None and split == "obstacle" else folds
        parts = make_folds(
            present[recording], None if groups is None else groups[recording], folds=count, seed=rng
        )
        estimator = make_pipeline(name, int(rng.integers(2**31))) if isinstance(method, str) else method
        tested = cross_predict(
            estimator, rows.table, present[recording], parts, groups=recording, jobs=jobs, progress=progress
        )
        predicted, scores = tested.predicted, tested.scores[:, 1]
    matrix = confusion(present[recording], predicted.astype(bool), (False, True))
    majority = np.bincount(recording, predicted) > np.bincount(recording) / 2
    return Evaluation(
        source=str(folder),
        method=name,
        split=split,
        unit="recording" if name in METHODS else "frame",
        recordings=len(items),
        **binary_scores(matrix),
        recording_accuracy=float(np.mean(majority == present)),
        confusion=matrix.counts,
        roc=thinned_roc(present[recording], scores),
        matrix=Confusion(CLASSES, matrix.counts),
        warnings=(*warnings, *([SPLITS[split]] if split == "random" else [])),
    )


def binary_scores(matrix: Confusion) -> dict[str, Any]:
    """The usual scores of a matrix whose second class is a person."""
    return {
        "accuracy": matrix.accuracy,
        "sensitivity": matrix.recall[1],
        "specificity": matrix.recall[0],
        "precision": matrix.precision[1],
        "f1": matrix.f1[1],
    }


def thinned_roc(present: Array, scores: Array) -> Roc:
    """The ROC with its exact area, at few enough points to print."""
    curve = roc(present, scores)
    kept = np.unique(np.linspace(0, len(curve.true_positive_rate) - 1, _ROC_POINTS).astype(int))
    return Roc(curve.false_positive_rate[kept], curve.true_positive_rate[kept], curve.area)


def split_groups(items: Sequence[Labelled], split: str) -> Array | None:
    """The group of each recording under one of `SPLITS`."""
    if split == "obstacle":
        if unknown := next((item.path for item in items if item.obstacle is None), None):
            raise InputError(f"{unknown} names no obstacle; start names with it, or list it in `labels`")
        return np.array([item.obstacle for item in items])
    return None if split == "random" else np.arange(len(items))


def read_rows(items: Sequence[Labelled], progress: Progress | None = None) -> Rows:
    """Every frame of the recordings, through `pulse_rows`."""
    tables: list[Array] = []
    kinds: list[tuple[int, bool]] = []
    for item in items:
        with naming(item.path):
            samples = read_whole(open_frames(item.open()))
        kinds.append((samples.shape[1], samples.dtype.kind == "c"))
        if reason := unusable(samples, None):
            raise InputError(f"{item.path}: {reason}")
        if kinds[-1] != kinds[0]:
            raise InputError(
                f"{item.path} has {describe_frames(*kinds[-1])} but {items[0].path} has "
                f"{describe_frames(*kinds[0])}; use recordings with the same radar settings"
            )
        tables.append(pulse_rows(samples))
        if sum(table.size for table in tables) > _MOST_VALUES:
            raise InputError(
                f"the recordings hold more than {_MOST_VALUES:,} values; use fewer or shorter ones"
            )
        if progress:
            progress(len(tables), len(items))
    return Rows(
        np.vstack(tables), np.repeat(np.arange(len(items)), [len(table) for table in tables]), *kinds[0]
    )


def _detector_outcome(
    item: Labelled, method: str, frame_rate: float | None, pfa: float | None
) -> tuple[bool, float]:
    """A detector's call, and a score that ranks it."""
    with naming(item.path):
        result = detect(item.open(), frame_rate, pfa=pfa, method=method)
    strength = max((-np.log(found.p_value or 0.5) for found in result.detections), default=0.0)
    return not item.present if result.present is None else result.present, strength
