"""The three answers: a name only where a stranger would seldom earn it, and how well that works."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from rfsense.core.status import Status
from rfsense.core.types import Array
from rfsense.emitters.classify.drift_model import DriftModel, DriftSettings
from rfsense.emitters.classify.table import Table
from rfsense.emitters.classify.variance_components import median_by
from rfsense.emitters.features.base import evenly
from rfsense.learning.evaluation import Fold
from rfsense.learning.metrics import Roc, confusion, roc
from rfsense.stats.calibration import HeldOutTail

DEFAULT_PFA = 0.01
#: A name needs this uncorrected p-value, or less if it takes that to name this share of held-out recordings.
_NAMING_P, _NAMED_SHARE = 0.01, 0.8
#: Where more than this share of strangers would be named, a name needs a higher p-value, up to the strictest.
MOST_STRANGERS_NAMED, _STRICTEST_P = 0.05, 0.2
#: A name is never given if even then over this share of the other transmitters' recordings would pass for its.
_MOST_IMPOSTORS = 0.4
#: It also needs this probability against the other known transmitters, this held-out precision and recall,
#: and a fingerprint that is this many times narrower than the spread between transmitters.
_POSTERIOR, _PRECISION, _RECALL, _RESOLUTION = 0.9, 0.7, 0.5, 8.0
#: The other thresholds were tried on the enrolled bursts. So a burst must resolve this share of what most of those
#: do, unless it resolves so many transmitters for each known one that a stranger would seldom land on any.
_OF_USUAL_RESOLUTION, _AMPLE_RESOLUTION = 0.5, 50.0
#: With this share of its bursts named, a recording holds known transmitters, even if none has a majority.
_ALL_NAMED = 0.8
_PLAINLY_OTHER = 1e-4
_FOLDS, _MOST_LEFT_OUT, _TRIAL_RECORDS = 5, 10, 24


class Answers(NamedTuple):
    """For each burst: the index of the nearest transmitter, the corrected log p-value, and the `Status`."""

    nearest: Array
    log_p: Array
    status: Array

    def of(self, rows: Array) -> "Answers":
        """Those of some bursts."""
        return Answers(*(values[rows] for values in self))

    def vote(self) -> tuple[int, float, Status]:
        """The same for a whole recording: what most of its bursts say, and else `Status.UNSURE`."""
        count, log_p = len(self.status), float(np.sort(self.log_p)[len(self.log_p) // 2])
        named = np.bincount(self.nearest[self.status == Status.KNOWN], minlength=1)
        most = named.max()
        if most > count / 2 or (named.sum() >= _ALL_NAMED * count and np.sum(named == most) == 1):
            return int(named.argmax()), log_p, Status.KNOWN
        is_stranger = np.sum(self.status == Status.UNKNOWN) > count / 2
        return (
            int(np.bincount(self.nearest).argmax()),
            log_p,
            Status.UNKNOWN if is_stranger else Status.UNSURE,
        )


@dataclass(frozen=True)
class Thresholds:
    """What recordings that were held out in turn say of a classifier.

    Attributes:
        tail: Corrects its p-values, so that known transmitters' recordings fall below `pfa` about that often.
        naming: The least uncorrected log p-value that earns a name.
        pooled_naming: The same for the centre of all the bursts of a recording that are nearest to one transmitter.
        reliable: For each transmitter, whether its held-out records were told from the others', and the others' would
            not pass for its.
        resolution: For each transmitter, the least log resolution that earns its name.
    """

    tail: HeldOutTail
    naming: float
    pooled_naming: float
    reliable: Array
    resolution: Array

    @classmethod
    def learn(cls, settings: DriftSettings, table: Table) -> "Thresholds":
        """Fit models to parts of the table. A transmitter recorded once is tested at random."""
        table = table.thinned(_TRIAL_RECORDS)
        names, truth = np.unique(table.labels, return_inverse=True)
        nearest, own, pooled, resolved = _held_out(settings, table)
        tested = nearest >= 0
        reliable = _told_apart(truth[tested], nearest[tested], len(names))
        recordings = [rows for rows in table.by_recording() if tested[rows].all()]
        medians = np.array([np.median(own[rows]) for rows in recordings])
        naming = pooled_naming = float(np.log(_naming_p(len(set(table.recordings)) - len(names))))
        centres = np.array([np.median(pooled[rows], axis=0) for rows in recordings]).reshape(-1, len(names))
        is_own = np.arange(len(names)) == np.array([truth[rows[0]] for rows in recordings])[:, None]
        # To the other transmitters each recording is a stranger's. If those would pass, more is asked.
        if len(recordings) >= _FOLDS:
            rivals = np.max(centres, axis=1, where=reliable & ~is_own, initial=centres.min())
            against_rivals = np.quantile(rivals, 1 - MOST_STRANGERS_NAMED)
            pooled_naming = float(np.clip(against_rivals, pooled_naming, np.log(_STRICTEST_P)))
            naming = min(naming, _reached_by_most(medians))
            pooled_naming = min(pooled_naming, _reached_by_most(centres[is_own]))
        # Where they pass even so, the name would not keep a stranger out.
        impostors = np.sum((centres >= pooled_naming) & ~is_own, axis=0)
        reliable &= impostors <= _MOST_IMPOSTORS * np.sum(~is_own, axis=0)
        usually = median_by(resolved[:, None], truth, len(names), 1 - _NAMED_SHARE).ravel()
        needed = np.minimum(usually + np.log(_OF_USUAL_RESOLUTION), np.log(_AMPLE_RESOLUTION * len(names)))
        return cls(
            HeldOutTail.of(medians), naming, pooled_naming, reliable, np.maximum(needed, np.log(_RESOLUTION))
        )

    def state(self) -> dict[str, Any]:
        """Plain values, for a model file."""
        return vars(self) | {"tail": vars(self.tail)}

    @classmethod
    def restored(cls, state: dict[str, Any]) -> "Thresholds":
        """The thresholds whose `state` this is."""
        return cls(
            HeldOutTail(**state["tail"]),
            float(state["naming"]),
            float(state["pooled_naming"]),
            state["reliable"],
            state["resolution"],
        )

    def judge(
        self,
        model: DriftModel,
        features: Array,
        pfa: float,
        scores: Array | None = None,
        recordings: Array | None = None,
    ) -> tuple[Answers, Array]:
        """Answer for each row, and give the scores too: the ``model``'s, or else another classifier's.

        The rows are of one recording, unless ``recordings`` names each one's.
        """
        likelihood, log_p, resolution = model.compare(features)
        scores = likelihood if scores is None else scores
        nearest = scores.argmax(axis=1)
        chosen = np.arange(len(nearest)), nearest
        is_clear = special.softmax(likelihood, axis=1)[chosen] >= _POSTERIOR
        is_clear &= self.reliable[nearest] & (resolution[chosen] >= self.resolution[nearest])
        # Bursts that each fit may still lie all to one side, which their centre shows.
        is_clear &= _pooled(model, features, nearest, log_p[chosen], recordings)[chosen] >= self.pooled_naming
        # Another classifier's wrong pick does not make a stranger of a burst that fits a known transmitter.
        fit = np.maximum(log_p[chosen], log_p[chosen[0], likelihood.argmax(axis=1)])
        corrected = np.maximum(self.tail(fit), fit / _caution(model.spare_recordings))
        status = np.where(is_clear & (log_p[chosen] >= self.naming), Status.KNOWN, Status.UNSURE)
        return Answers(nearest, corrected, np.where(corrected < np.log(pfa), Status.UNKNOWN, status)), scores


def _reached_by_most(log_p: Array) -> float:
    """The highest threshold that `_NAMED_SHARE` of held-out recordings reach."""
    return float(np.quantile(log_p, 1 - _NAMED_SHARE, method="higher"))


def _told_apart(truth: Array, nearest: Array, count: int) -> Array:
    """For each of ``count`` transmitters, whether held-out records have the precision and recall that a name needs."""
    counts = confusion(truth, nearest, range(count)).counts
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    recall = np.where(counts.any(axis=1), shares.diagonal(), 1)
    return np.asarray((recall >= _RECALL) & (shares.diagonal() >= _PRECISION * shares.sum(axis=0)))


def _naming_p(spare_recordings: int) -> float:
    """The p-value that reaches as many deviations out as `_NAMING_P` would if the drift were known exactly.

    Doubt about the drift raises every p-value. That should keep a burst from being unknown, not earn it a name.
    """
    return float(2 * special.stdtr(max(spare_recordings, 2), special.ndtri(_NAMING_P / 2)))


def _caution(spare_recordings: int) -> float:
    """What log p-values are divided by, since a few recordings can agree by luck and hide their drift.

    At the 1% point it allows for a residual that is larger by the ratio of Student's quantile to the Gaussian one.
    """
    widening = special.stdtrit(max(spare_recordings, 2), 0.995) / special.ndtri(0.995)
    return float(1 + np.log(widening)) if spare_recordings else 1.0  # a guessed drift owes nothing to luck


def _held_out(settings: DriftSettings, table: Table) -> tuple[Array, Array, Array, Array]:
    """Each row's nearest transmitter (−1 if it cannot be held out), log p-value, `_pooled` and log resolution."""
    count = len(table.labels)
    nearest, own, pooled = np.full(count, -1), np.zeros(count), np.zeros((count, len(set(table.labels))))
    resolved = np.zeros(count)
    for groups in (table.recordings, np.arange(count)):
        untested = nearest < 0
        for train, test in table.held_out(groups, folds=_FOLDS) if untested.any() else ():
            if len(test := test[untested[test]]):
                fitted, shown = fit_model(settings, table[train]), table[test]
                likelihood, log_p, resolution = fitted.compare(shown.features)
                nearest[test] = likelihood.argmax(axis=1)
                chosen = np.arange(len(test)), nearest[test]
                own[test], resolved[test] = log_p[chosen], resolution[chosen]
                pooled[test] = _pooled(fitted, shown.features, nearest[test], own[test], shown.recordings)
    return nearest, own, pooled, resolved


def _pooled(
    model: DriftModel, features: Array, nearest: Array, own: Array, recordings: Array | None
) -> Array:
    """``(rows, transmitters)``: log p-values of the centre of those of a recording's rows that share a nearest.

    Rows whose ``own`` log p-value shows them plainly to be another's have a centre apart.
    """
    recording = 0 if recordings is None else np.unique(recordings, return_inverse=True)[1]
    group = np.unique(
        2 * (recording * len(model.classes) + nearest) + (own < np.log(_PLAINLY_OTHER)), return_inverse=True
    )[1]
    log_p: Array = model.compare(features, group)[1][group]
    return log_p


def fit_model(settings: DriftSettings, table: Table) -> DriftModel:
    """The model of the table's transmitters."""
    return DriftModel(settings, table.features, table.labels, table.recordings)


@dataclass(frozen=True)
class Trial:
    """The answers of models that had not seen the data, for its ``records`` and for its ``recordings``.

    Each is ``right`` or ``wrong`` for a name, else ``unsure`` or ``unknown``. ``log_p`` is the records'.
    """

    log_p: Array
    records: Array
    recordings: Array


def try_strangers(settings: DriftSettings, table: Table, pfa: float) -> Trial | None:
    """Leave each transmitter out in turn, and show its recordings to a model of the others."""
    names = evenly(np.unique(table.labels), _MOST_LEFT_OUT)
    folds = [(np.flatnonzero(table.labels != name), np.flatnonzero(table.labels == name)) for name in names]
    return try_folds(settings, table, folds if len(names) > 1 else [], pfa)


def try_folds(settings: DriftSettings, table: Table, folds: list[Fold], pfa: float) -> Trial | None:
    """Learn the classifier and its thresholds anew from each fold's training rows, and judge its test rows."""
    log_p, recordings = [], []
    records: list[str] = []
    for train, test in folds:
        known, shown = table[train], table[test]
        fitted = fit_model(settings, known)
        answers = Thresholds.learn(settings, known).judge(
            fitted, shown.features, pfa, recordings=shown.recordings
        )[0]
        log_p.append(answers.log_p)
        records += map(_outcome, answers.status, fitted.classes[answers.nearest] == shown.labels)
        for rows in shown.by_recording():
            nearest, _, status = answers.of(rows).vote()
            recordings.append(_outcome(status, fitted.classes[nearest] == shown.labels[rows[0]]))
    return Trial(np.concatenate(log_p), np.array(records), np.array(recordings)) if folds else None


def _outcome(status: str, is_right: bool) -> str:
    if status == Status.KNOWN:
        return "right" if is_right else "wrong"
    return str(status)


def stranger_curve(known: Trial, strangers: Trial) -> Roc:
    """Strangers' records caught against known ones turned away, as the threshold on the p-value moves."""
    is_stranger = np.repeat([False, True], [len(known.log_p), len(strangers.log_p)])
    return roc(is_stranger, -np.concatenate([known.log_p, strangers.log_p]))
