"""Telling a stranger from the known transmitters, at a stated rate of turning known ones away."""

from dataclasses import dataclass

import numpy as np
from sklearn.base import clone

from rfsense.core.types import Array
from rfsense.emitters.classify.classifier import DriftClassifier
from rfsense.emitters.classify.table import Table
from rfsense.emitters.features.base import evenly
from rfsense.learning.evaluation import Fold
from rfsense.learning.metrics import Roc, roc

DEFAULT_PFA = 0.01
_LEVELS = np.array([0.5, 0.1, 0.01, 0.001])
_MOST_LEFT_OUT = 10


@dataclass(frozen=True)
class Calibration:
    """Maps the model's log p-values to those that held-out recordings bore out, but never to smaller ones.

    ``claimed`` and ``observed`` are matching values of −log p, ascending. Beyond the last, their ratio holds.
    """

    claimed: Array
    observed: Array

    @classmethod
    def of(cls, held_out: Array) -> "Calibration":
        """From the log p-values of known transmitters in recordings that the model had not seen."""
        if len(held_out) < 4:
            return cls(np.ones(1), np.ones(1))
        levels = np.unique(np.maximum(_LEVELS, 2 / len(held_out)))[::-1]
        return cls(np.maximum(np.quantile(-held_out, 1 - levels), -np.log(levels)), -np.log(levels))

    def __call__(self, log_p: Array) -> Array:
        beyond = np.maximum(-log_p - self.claimed[-1], 0) * self.observed[-1] / self.claimed[-1]
        return -np.interp(-log_p, np.r_[0, self.claimed], np.r_[0, self.observed]) - beyond  # type: ignore[no-any-return]


def calibrate(gate: DriftClassifier, table: Table) -> tuple[Calibration, Calibration]:
    """The calibrations for single records and for whole recordings."""
    folds = table.held_out(table.recordings)
    records, recordings = [np.empty(0)], [np.empty(0)]
    for train, test in folds or table.at_random():
        model = fit_gate(gate, table[train])
        records.append(model.typicality(table.features[test]))
        if folds:
            recordings.append(model.typicality(table.features[test], table.recordings[test]))
    return Calibration.of(np.concatenate(records)), Calibration.of(np.concatenate(recordings))


def fit_gate(gate: DriftClassifier, table: Table) -> DriftClassifier:
    """A copy of ``gate``, fitted to the table."""
    fitted: DriftClassifier = clone(gate).fit(table.features, table.labels, table.recordings)
    return fitted


@dataclass(frozen=True)
class StrangerTest:
    """How records fared when each transmitter in turn was left out of the model."""

    curve: Roc
    accepted: float
    known_rejected: float


def leave_each_out(gate: DriftClassifier, table: Table, folds: list[Fold], pfa: float) -> StrangerTest | None:
    """Show each model a transmitter that it never met, beside held-out records of those it knows."""
    names = evenly(np.unique(table.labels), _MOST_LEFT_OUT)
    known, strange = [], []
    for run in range(max(len(names), len(folds)) if folds else 0):
        stranger = table.labels == names[run % len(names)]
        train, test = (rows[~stranger[rows]] for rows in folds[-1 - run % len(folds)])
        if not len(train):
            continue
        model, calibration = fit_gate(gate, table[train]), calibrate(gate, table[train])[0]
        known += list(calibration(model.typicality(table.features[test]))) if len(test) else []
        strange += list(calibration(model.typicality(table.features[stranger]))) if run < len(names) else []
    if not (known and strange):
        return None
    curve = roc([False] * len(known) + [True] * len(strange), -np.array(known + strange))
    limit = np.log(pfa)
    return StrangerTest(
        curve, float(np.mean(np.array(strange) >= limit)), float(np.mean(np.array(known) < limit))
    )
