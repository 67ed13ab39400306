"""How well transmitters are told apart in recordings that the model has not seen."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from rfsense.core import tables
from rfsense.core.checks import check_pfa
from rfsense.core.errors import InputError
from rfsense.core.records import detail
from rfsense.core.result import Result
from rfsense.core.types import Array, PathLike, Seed
from rfsense.core.units import from_db, to_db
from rfsense.emitters.classify.leaks import copies, noise_control
from rfsense.emitters.classify.strangers import (
    DEFAULT_PFA,
    MOST_STRANGERS_NAMED,
    Trial,
    fit_model,
    stranger_curve,
    try_folds,
    try_strangers,
)
from rfsense.emitters.classify.table import Table
from rfsense.emitters.features.band import find_band
from rfsense.emitters.features.base import unit_power
from rfsense.emitters.features.columns import columns_of, without_crystal
from rfsense.emitters.measurement import Measurements, measure_sources
from rfsense.emitters.model import explaining
from rfsense.emitters.recipe import Options, Recipe
from rfsense.emitters.sources import MANIFEST, Labelled, list_sources, read_groups
from rfsense.learning.evaluation import Fold, Predictions, cross_predict
from rfsense.learning.metrics import Roc
from rfsense.signals.noise import complex_noise

REPORT_SNR_DB = (-6, -3, 0, 3, 6, 9, 12, 18, 24)
_MOST_WARNINGS = _MOST_COLUMNS = 20


@dataclass(frozen=True, kw_only=True)
class Evaluation(Result):
    """Accuracies are shares of records whose nearest transmitter is their own.

    Each figure is None where it cannot be measured.

    Attributes:
        templates: How many parts that repeat from burst to burst were learnt.
        split: What was held out: ``recording``, a column of the manifest, or ``random`` if nothing could be.
        confusion: Counts, with a row for each true and a column for each predicted name in `classes`.
        recording_accuracy: The share of recordings in which most records were nearest to their own transmitter.
        random_split_accuracy: With records split at random, as many papers do; it is too high.
        accuracy_without_carrier_offset: Without the features that follow the crystal, which drifts.
        noise_only_accuracy: The balanced accuracy from silence alone, to compare with `chance`.
        stranger_auroc: The area under the ROC for telling a left-out transmitter from known ones.
        stranger_acceptance: The share of a left-out transmitter's records that were given a name.
        stranger_recordings_named: The same for its whole recordings.
        known_recordings_named: The share of known transmitters' held-out recordings that were given the right
            name; `known_recordings_misnamed` had a wrong one, and `known_recordings_unknown` were called a
            stranger's. The rest were unsure.
        known_rejection: The share of known transmitters' held-out records called a stranger's, at `pfa`.
        separation: For each hardware feature, its deviation between transmitters over that within one.
        accuracy_by_snr: With noise added to held-out records, down to each SNR in decibels.
    """

    source: str | None
    method: str
    classifier: str
    waveforms: Sequence[str] | None
    templates: int | None
    classes: Sequence[str]
    recordings: int
    records: int
    split: str | None
    accuracy: float | None = None
    balanced_accuracy: float | None = None
    recording_accuracy: float | None = None
    chance: float
    confusion: Array | None = None
    random_split_accuracy: float | None = None
    accuracy_without_carrier_offset: float | None = None
    noise_only_accuracy: float | None = None
    pfa: float = DEFAULT_PFA
    stranger_auroc: float | None = None
    stranger_acceptance: float | None = None
    known_rejection: float | None = None
    stranger_recordings_named: float | None = None
    known_recordings_named: float | None = None
    known_recordings_misnamed: float | None = None
    known_recordings_unknown: float | None = None
    separation: dict[str, float] | None = None
    accuracy_by_snr: Sequence[dict[str, float]] | None = None
    stranger_curve: Roc | None = detail(default=None)
    measurements: Measurements = detail()

    def figures(self) -> dict[str, str]:
        """The headline figures that were measured, as people read them."""
        shares = {
            f"Accuracy, by {self.split} split": self.accuracy,
            "Recordings nearest to their own transmitter": self.recording_accuracy,
            "Accuracy with records split at random": self.random_split_accuracy,
            "Accuracy without the carrier offset": self.accuracy_without_carrier_offset,
            "Accuracy from noise alone": self.noise_only_accuracy,
            "Accuracy of guessing": self.chance if self.accuracy is not None else None,
            "Known recordings named correctly": self.known_recordings_named,
            "Known recordings given a wrong name": self.known_recordings_misnamed,
            "Known recordings called a stranger's": self.known_recordings_unknown,
            "Known records called a stranger's": self.known_rejection,
            "Left-out strangers' recordings named": self.stranger_recordings_named,
            "Left-out strangers' records named": self.stranger_acceptance,
        }
        figures = {label: f"{share:.1%}" for label, share in shares.items() if share is not None}
        if self.stranger_auroc is not None:
            figures["Stranger AUROC"] = f"{self.stranger_auroc:.3f}"
        return figures

    def _answer(self) -> str:
        used = ", ".join([self.method, self.classifier, *(self.waveforms or ())])
        used += f", {self.templates} learnt template{'s' * (self.templates > 1)}" if self.templates else ""
        return f"{len(self.classes)} transmitters, {self.recordings:,} recordings, {self.records:,} records ({used})"

    def facts(self) -> dict[str, object]:
        """What was measured on what, and the `figures`."""
        return {
            "Method": f"{self.method}, {self.classifier}",
            "Waveforms": ", ".join(self.waveforms) if self.waveforms else None,
            "Learnt templates": self.templates,
            "Transmitters": len(self.classes),
            "Recordings": self.recordings,
            "Records": self.records,
            **self.figures(),
        }

    def display_tables(self, most: int) -> list[tables.Table]:
        """The `figures`, and the confusion matrix if it has at most ``most`` rows and fits a page."""
        shown = [tables.Table("Figures", ["figure", "value"], list(self.figures().items()))]
        if self.confusion is not None and len(self.classes) <= min(most, _MOST_COLUMNS):
            rows = [
                [name, *counts] for name, counts in zip(self.classes, self.confusion.tolist(), strict=True)
            ]
            shown.append(tables.Table("Records", ["true \\ nearest", *self.classes], rows))
        return shown


def evaluate(
    data: Labelled,
    *,
    split: str = "recording",
    manifest: PathLike | None = None,
    pfa: float | None = None,
    snr_db: Sequence[float] = (),
    seed: Seed = 0,
    **options: Unpack[Options],
) -> Evaluation:
    """Measure accuracy with whole recordings held out, beside the controls that show whether to believe it.

    Args:
        data: A folder with a folder of recordings per transmitter, or a mapping from each name to a list of
            recordings (arrays, paths, or what `rfsense.open` returns).
        split: ``recording`` (the default), ``random``, or a column of the manifest such as ``day``.
        manifest: A CSV table with a ``file`` column; by default ``manifest.csv`` in the folder.
        pfa: The rate of calling a known transmitter a stranger; 0.01 by default.
        snr_db: Also measure accuracy with noise added to the held-out records, down to each of these; none by
            default.
        seed: For the folds and the added noise; 0 by default.
        **options: See `Options`.

    Returns:
        The accuracy, the rates of each answer for known transmitters and for strangers, and the controls.

    >>> from rfsense.emitters import simulate
    >>> result = evaluate(simulate(transmitters=3, recordings=3, records=6).recordings)
    >>> result.split, result.accuracy
    ('recording', 1.0)
    """
    pfa = check_pfa(DEFAULT_PFA if pfa is None else pfa)
    sources = list_sources(data, bool(options.get("format")), manifest)
    if len({source.transmitter for source in sources}) < 2:
        raise InputError(
            "there is only one transmitter; give a folder that holds a folder for each of two or more"
        )
    group_of = None
    if split not in ("recording", "random"):
        root = data if isinstance(data, str | os.PathLike) else None
        group_of = read_groups(manifest or Path(root or "", MANIFEST), split, sources, root)
    elif manifest:
        raise InputError("`manifest` needs `split`, with the column to hold out by, such as day")
    measured = measure_sources(sources, options)
    result, folds = score(data, measured, split, group_of, seed)
    recipe, table = measured.instrument.recipe, measured.table
    if folds and recipe.method == "hardware":
        blind = _predict(recipe, replace(table, features=without_crystal(table.features)), folds)
        result = replace(result, accuracy_without_carrier_offset=blind.confusion.accuracy)
    result, strangers = with_strangers(result, pfa)
    if strangers and (known := try_folds(recipe.drift_settings, table, folds, pfa)):
        roc = stranger_curve(known, strangers)
        result = replace(
            result,
            stranger_curve=roc,
            stranger_auroc=roc.area,
            known_rejection=float(np.mean(known.records == "unknown")),
            known_recordings_named=float(np.mean(known.recordings == "right")),
            known_recordings_misnamed=float(np.mean(known.recordings == "wrong")),
            known_recordings_unknown=float(np.mean(known.recordings == "unknown")),
        )
    curve = _against_snr(measured, folds, snr_db, seed) if folds and len(snr_db) else None
    return replace(result, pfa=pfa, accuracy_by_snr=curve)


def with_strangers(result: Evaluation, pfa: float) -> tuple[Evaluation, Trial | None]:
    """Add how often a transmitter that is left out of the model is given a name."""
    measured = result.measurements
    if not (trial := try_strangers(measured.instrument.recipe.drift_settings, measured.table, pfa)):
        return result, None
    named = float(np.mean(trial.recordings == "wrong"))
    warning = (
        f"{named:.0%} of recordings were given another's name when their own transmitter was left out, so a "
        "stranger may be named about that often"
    )
    if named > MOST_STRANGERS_NAMED:
        result = replace(result, warnings=(*result.warnings, warning))
    acceptance = float(np.mean(trial.records == "wrong"))
    return replace(result, stranger_acceptance=acceptance, stranger_recordings_named=named), trial


def score(
    data: Labelled, measured: Measurements, split: str, group_of: dict[str, str] | None, seed: Seed
) -> tuple[Evaluation, list[Fold]]:
    """What `enroll` and `evaluate` both report, and the folds behind it."""
    recipe, table, silence = measured.instrument.recipe, measured.table, measured.silence

    def groups(rows: Table) -> Array:
        return np.array([group_of[name] for name in rows.recordings]) if group_of else rows.recordings

    classes = [str(name) for name in np.unique(table.labels)]
    held_out = [] if split == "random" else table.held_out(groups(table), seed)
    if group_of and not held_out:
        raise InputError(f"no transmitter was recorded at more than one {split}, so none can be held out")
    at_random = table.at_random(seed)
    folds = (held_out or at_random) if len(classes) > 1 else []
    noise_accuracy, leaks = noise_control(silence, groups(silence) if silence else None, seed)
    result = Evaluation(
        source=os.fspath(data) if isinstance(data, str | os.PathLike) else None,
        method=recipe.method,
        classifier=recipe.classifier_name,
        waveforms=measured.instrument.extractor.waveforms if recipe.method == "hardware" else None,
        templates=len(measured.instrument.templates) if recipe.method == "hardware" else None,
        classes=classes,
        recordings=len(set(table.recordings)),
        records=len(table.labels),
        split=(split if held_out else "random") if folds else None,
        chance=1 / len(classes),
        noise_only_accuracy=noise_accuracy,
        separation=_separation(recipe, table),
        measurements=measured,
    )
    if folds:
        result = _with_accuracy(result, _predict(recipe, table, folds))
        shuffled = _predict(recipe, table, at_random).confusion.accuracy if held_out else result.accuracy
        result = replace(result, random_split_accuracy=shuffled)
    cautions = _cautions(result, table.confined(groups(table)), split if group_of else "recording")
    notes = measured.warnings[:_MOST_WARNINGS]
    if more := len(measured.warnings) - len(notes):
        notes.append(f"and {more:,} more like these")
    return replace(result, warnings=(*leaks, *copies(table), *cautions, *notes)), folds


def _predict(recipe: Recipe, table: Table, folds: Sequence[Fold]) -> Predictions:
    with explaining(recipe):
        return cross_predict(
            recipe.make_classifier(), table.features, table.labels, folds, groups=table.recordings
        )


def _with_accuracy(result: Evaluation, found: Predictions) -> Evaluation:
    recording = np.unique(result.measurements.table.recordings[found.rows], return_inverse=True)[1]
    margins = np.bincount(recording, np.where(found.predicted == found.truth, 1, -1))
    matrix = found.confusion
    return replace(
        result,
        accuracy=matrix.accuracy,
        balanced_accuracy=float(np.mean([share for share in matrix.recall if share is not None])),
        recording_accuracy=float(np.mean(margins > 0)),
        confusion=matrix.counts,
    )


def _separation(recipe: Recipe, table: Table) -> dict[str, float] | None:
    if recipe.method != "hardware":
        return None
    ratios = fit_model(recipe.drift_settings, table).separation
    return {
        columns_of(table.features)[index].name: float(ratios[index])
        for index in np.argsort(-ratios)
        if ratios[index] > 0
    }


def _cautions(result: Evaluation, confined: Sequence[str], group: str) -> list[str]:
    cautions = []
    if len(confined) == len(result.classes):
        cautions.append(
            f"there is only one {group} of each transmitter, so a transmitter cannot be told from its "
            "occasion: any accuracy is from a random split and is too high, and drift is guessed; record each again"
        )
    elif confined:
        cautions.append(f"there is only one {group} of {', '.join(confined)}, used to train but never tested")
    if result.accuracy is not None and (result.random_split_accuracy or 0) > result.accuracy + 0.15:
        cautions.append(
            f"a random split gives {result.random_split_accuracy:.0%} against {result.accuracy:.0%} held out, "
            "so these features describe the recording more than the transmitter"
        )
    return cautions


def _against_snr(
    measured: Measurements, folds: Sequence[Fold], snr_db: Sequence[float], seed: Seed
) -> list[dict[str, float]] | None:
    """Train on the records as they are, and test on noisier copies of held-out ones."""
    instrument, table, rng = measured.instrument, measured.table, np.random.default_rng(seed)
    rows = np.intersect1d(list(measured.examples), np.concatenate([test for _, test in folds]))
    if instrument.kind == "given" or not len(rows):
        return None
    examples = [measured.examples[row] for row in rows]
    shares = [1.0 if instrument.kind == "csi" else _signal_share(example) for example in examples]
    own_snr = to_db(np.median(shares) / max(1 - np.median(shares), 1e-9))
    levels = [float(level) for level in snr_db if level <= own_snr + 1]
    if not levels:
        return None
    noisy = [
        instrument.extractor.transform(
            [_noisier(rng, *pair, level) for pair in zip(examples, shares, strict=True)]
        )
        for level in levels
    ]
    origin = np.tile(rows, len(levels))
    extended = table.joined(replace(table[origin], features=np.vstack(noisy)))
    tests = [(train, len(table.labels) + np.flatnonzero(np.isin(origin, test))) for train, test in folds]
    found = _predict(instrument.recipe, extended, [fold for fold in tests if len(fold[1])])
    right = (found.predicted == found.truth).reshape(len(levels), -1)
    return [
        {"snr_db": level, "accuracy": float(row.mean())} for level, row in zip(levels, right, strict=True)
    ]


def _signal_share(record: Array) -> float:
    """The share of the power that is signal; all of it, if the signal leaves no part of the band empty."""
    band = find_band(unit_power(record))
    return 1.0 if band.width >= 0.98 else band.share


def _noisier(rng: np.random.Generator, record: Array, share: float, snr_db: float) -> Array:
    added = max(share * from_db(-snr_db) - (1 - share), 0) * np.mean(abs(record).astype(float) ** 2)
    noise = complex_noise(rng, len(record), added)
    noisy: Array = record + (noise if np.iscomplexobj(record) else 2**0.5 * noise.real)
    return noisy
