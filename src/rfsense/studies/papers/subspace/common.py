"""What the experiments share. Scores are ``(trials, 2)``: a statistic without, then with, the target."""

from typing import Any

import numpy as np

from rfsense.core.types import Array
from rfsense.radar.detectors import SubspaceDetector
from rfsense.radar.paper.scenes import INTERFERENCE, SIGNAL, PaperScene
from rfsense.stats.rates import Z_95
from rfsense.stats.whitening import estimate_covariance
from rfsense.studies.estimates import auc_columns, mean_columns, rate_columns
from rfsense.studies.findings import Row

PFA = 0.01
CHUNK = 250
_BATCHES = 20


def detector(method: str, **options: Any) -> SubspaceDetector:
    """A detector for the paper's two subspaces."""
    return SubspaceDetector(method, SIGNAL, interference=INTERFERENCE, **options)


def draw_pairs(scene: PaperScene, rng: np.random.Generator, count: int) -> tuple[Array, Array, Array]:
    """``(count, 2, N)`` test vectors, their training data, and its weighted ``(count, 1, N, N)`` Rs."""
    absent, training = scene.draw(count, rng)
    present = scene.draw_test((count,), rng) + scene.target()
    weighted = estimate_covariance(training, scene.estimator)
    return np.stack([absent, present], axis=1), training, weighted[:, None]


def performance(scores: Array) -> Row:
    """The area under the ROC, and Pd at the threshold that `PFA` of the target-free scores pass."""
    absent, present = scores.T
    hits = np.sum(present > np.quantile(absent, 1 - PFA, method="inverted_cdf"))
    row = rate_columns("pd", hits, len(present))
    # The threshold is an estimate too: widen the interval by Pd's change over its standard error.
    spread = Z_95 * np.sqrt(PFA * (1 - PFA) / len(absent))
    levels = np.quantile(absent, np.clip([1 - PFA + spread, 1 - PFA - spread], 0, 1), method="inverted_cdf")
    for end, sign, level in zip(("pd_low", "pd_high"), (-1, 1), levels, strict=True):
        margin = np.hypot(row[end] - row["pd"], np.mean(present > level) - row["pd"])
        row[end] = float(np.clip(row["pd"] + sign * margin, 0, 1))
    return {**auc_columns(absent, present), **row}


def auc_gain(scores: Array, baseline: Array) -> Row:
    """The `gain` in area under the ROC on the same draws, with an interval from batches of them."""
    batches = zip(np.array_split(scores, _BATCHES), np.array_split(baseline, _BATCHES), strict=True)
    return mean_columns("gain", [auc_columns(*a.T)["auc"] - auc_columns(*b.T)["auc"] for a, b in batches])
