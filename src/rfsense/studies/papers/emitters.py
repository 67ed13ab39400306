"""Oppong et al. (2022): every feature and classifier over training SNR, test SNR and test share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from rfsense.core.errors import InputError
from rfsense.core.types import Array
from rfsense.emitters.evaluation import score
from rfsense.emitters.features.estimators import HardwareFeatures
from rfsense.emitters.measurement import measure_sources
from rfsense.emitters.methods import PAPER_METHODS
from rfsense.emitters.paper.bispectra import SIGNALS, integrated_bispectra
from rfsense.emitters.paper.pipelines import (
    ESTIMATORS,
    ModulationParameters,
    integrals_of,
    paper_reduction,
)
from rfsense.emitters.recipe import Recipe
from rfsense.emitters.simulation import simulate
from rfsense.emitters.sources import list_sources
from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.estimates import rate_columns
from rfsense.studies.figures import curve_figure
from rfsense.studies.findings import Claim, Experiment, Row

TITLE = "Emitter identification by fused bispectra (Oppong et al., 2022)"

TRANSMITTERS, RECORDINGS = 7, 5
DEFAULT = "hardware"
#: The operating point, from which each sweep varies one setting.
SNR_DB, TEST_SHARE = 12, 0.4
#: The paper gives no figure for a "good" or "very high" rate, so this stands for one.
_GOOD = 0.7
_SPLITS = ("random", "recording")
_FUSED = ("cib-aib", "cib-rib", "rib-aib")
_LABELS = {"train_snr_db": "Training SNR (dB)", "test_snr_db": "Test SNR (dB)", "test_share": "Test share"}


@dataclass(frozen=True)
class _Setting:
    split: str
    train_snr_db: int = SNR_DB
    test_share: float = TEST_SHARE


def experiments(runner: Runner) -> list[Experiment]:
    """The paper's sweeps on simulated OFDM phones, its variants, and the user's folder if one is given."""
    records, snrs = (12, (0, 6, 12)) if runner.quick else (120, (0, 4, 8, 12))
    shares = {
        "random": (0.1, 0.9) if runner.quick else (0.1, 0.2, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9),
        "recording": (0.2, 0.8) if runner.quick else (0.2, 0.6, 0.8),  # whole recordings, of five
    }
    scenes = [("ofdm", snr) for snr in snrs] + [("gmsk", SNR_DB)]
    *ofdm, gmsk = runner.map("simulating and measuring", partial(_measure, records, _seed(runner)), scenes)
    measured = dict(zip(snrs, ofdm, strict=True))
    settings = [_Setting(split, snr) for split, snr in product(_SPLITS, snrs)]
    settings += [_Setting(split, test_share=share) for split in _SPLITS for share in shares[split]]
    rows = _sweep(runner, "ofdm", "real", measured, settings, PAPER_METHODS)
    variants = [row for row in rows if _is_at(row)]
    for waveform, scene, of in (("ofdm", ofdm[-1], "envelope"), *(("gmsk", gmsk, of) for of in SIGNALS)):
        points = [_Setting(split) for split in _SPLITS]
        variants += _sweep(runner, waveform, of, {SNR_DB: scene}, points, ("cib-aib", "sib"))
    found = [_operating_point(rows, records), *(_curves(rows, name) for name in _LABELS), _variants(variants)]
    return [*found, _own_data(runner, runner.data)] if runner.data else found


def _seed(runner: Runner) -> int:
    """One seed for all chunks, where they must see the same draws."""
    return int(np.random.default_rng(runner.seed).integers(2**31))


def _measure(records: int, seed: int, _: np.random.Generator, scene: tuple[str, int]) -> dict[str, Array]:
    """Every feature of one scene. All SNRs share the seed, and so the transmitters, channels and data."""
    waveform, snr_db = scene
    simulated = simulate(records=records, snr_db=snr_db, waveform=waveform, seed=seed)
    samples = simulated.samples.reshape(-1, simulated.samples.shape[-1])
    bispectra = {
        f"{name} {of}": x for of in SIGNALS for name, x in integrated_bispectra(samples, of=of).items()
    }
    modulation = ModulationParameters().fit_transform(samples)
    return bispectra | {"modulation": modulation, DEFAULT: HardwareFeatures().fit_transform(samples)}


def _sweep(
    runner: Runner,
    waveform: str,
    of: str,
    measured: dict[int, Any],
    settings: Sequence[_Setting],
    methods: Sequence[str],
) -> list[Row]:
    rows = []
    for method in (DEFAULT, *methods):
        parts = (
            [DEFAULT]
            if method == DEFAULT
            else [*(f"{name} {of}" for name in integrals_of(method)), "modulation"]
        )
        tables = {snr: np.hstack([scene[part] for part in parts]) for snr, scene in measured.items()}
        outcomes = runner.map(
            f"{method} on {waveform} ({of})", partial(_train, method, _seed(runner), tables), settings
        )
        for setting, outcome in zip(settings, outcomes, strict=True):
            for (classifier, snr), hits in zip(
                product(_classifiers(method), _test_snrs(setting, tables)), outcome["hits"], strict=True
            ):
                names = {"waveform": waveform, "signal": of, "features": method, "classifier": classifier}
                accuracy = rate_columns("accuracy", hits, outcome["tested"])
                rows.append({**names, **vars(setting), "test_snr_db": snr, **accuracy})
    return rows


def _test_snrs(setting: _Setting, snrs: Iterable[int]) -> list[int]:
    """Every SNR at the operating point's test share, and only its SNR at the other shares."""
    return [snr for snr in snrs if setting.test_share == TEST_SHARE or snr == SNR_DB]


def _classifiers(method: str) -> list[str]:
    return ["drift"] * (method == DEFAULT) + list(ESTIMATORS)


def _train(
    method: str, seed: int, tables: dict[int, Array], _: np.random.Generator, setting: _Setting
) -> dict[str, Any]:
    """Train each classifier at one SNR, and count its hits at each test SNR. All methods get the same split."""
    known = tables[setting.train_snr_db]
    recording = np.arange(len(known)) * TRANSMITTERS * RECORDINGS // len(known)
    labels, rows = recording // RECORDINGS, np.arange(len(known))
    if setting.split == "random":
        train, test = train_test_split(rows, test_size=setting.test_share, stratify=labels, random_state=seed)
    else:
        is_later = recording % RECORDINGS >= RECORDINGS - round(RECORDINGS * setting.test_share)
        train, test = rows[~is_later], rows[is_later]
    tested = [tables[snr][test] for snr in _test_snrs(setting, tables)]
    recipe = Recipe(method, "drift")
    predictions: list[Array] = []
    if method == DEFAULT:
        model = recipe.make_classifier().fit(known[train], labels[train], recording[train])
        predictions += map(model.predict, tested)
    reduction = (recipe.make_scaler() if method == DEFAULT else paper_reduction(method)).fit(known[train])
    reduced = list(map(reduction.transform, tested))
    for make in ESTIMATORS.values():
        predictions += map(make().fit(reduction.transform(known[train]), labels[train]).predict, reduced)
    return {"hits": np.sum(np.equal(predictions, labels[test]), axis=1), "tested": len(test)}


def _is_at(row: Row, free: str = "") -> bool:
    """Whether a row is at the operating point in every setting but the ``free`` one."""
    point = {"train_snr_db": SNR_DB, "test_snr_db": SNR_DB, "test_share": TEST_SHARE}
    return all(row[name] == value for name, value in point.items() if name != free)


def _accuracies(rows: Sequence[Row], features: Sequence[str] = PAPER_METHODS, **fixed: Any) -> list[float]:
    chosen = [row for row in rows if row["features"] in features]
    return [row["accuracy"] for row in chosen if all(row[name] == value for name, value in fixed.items())]


def _default(rows: Sequence[Row], **fixed: Any) -> float:
    return _accuracies(rows, [DEFAULT], classifier="drift", **fixed)[0]


def _span(accuracies: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{end(accuracies):.0%}" for end in (min, max)))


def _verdict(at_random: float, held_out: float) -> str:
    if held_out > _GOOD:
        return "holds"
    return "only within a recording" if at_random > _GOOD else "does not hold"


def _operating_point(everything: Sequence[Row], records: int) -> Experiment:
    rows = [row for row in everything if _is_at(row)]
    at_random, held_out = (_accuracies(rows, split=split) for split in _SPLITS)
    claims = [
        Claim(
            "Phones of one model are told apart",
            "a very high recognition rate",
            f"{_span(at_random)} with records split at random; {_span(held_out)} on later recordings",
            f"{_default(rows, split='recording'):.0%} on later recordings",
            _verdict(max(at_random), max(held_out)),
        ),
        _fusion_claim(rows, "CCA fusion beats SIB with PCA", ["sib"]),
        _fusion_claim(rows, "CCA fusion beats the integrals that it fuses", ["aib", "rib", "cib"]),
    ]
    text = (
        f"Seven simulated OFDM transmitters, each recorded five times through a new channel, with {records} "
        f"records of 5,000 samples per recording, at {SNR_DB} dB and a test share of {TEST_SHARE}. Guessing gives "
        "14%. The paper splits records at random; a split by recording tests on later recordings only.\n\n"
        "Intervals treat records as independent. Those of one recording are not, so with a split by recording "
        "the intervals are too narrow."
    )
    figure = curve_figure(rows, "features", "accuracy", by="classifier", panels="split")
    for axes in figure.axes:
        axes.tick_params(axis="x", labelrotation=90)
    tables = {"operating-point": rows, "all-settings": everything}
    return Experiment("Every feature and classifier", text, tables, {"operating-point": figure}, claims)


def _fusion_claim(rows: Sequence[Row], what: str, rivals: Sequence[str]) -> Claim:
    means = {
        split: [float(np.mean(_accuracies(rows, names, split=split))) for names in (_FUSED, rivals)]
        for split in _SPLITS
    }
    gains = [split for split, (fused, rival) in means.items() if fused > rival + 0.05]
    measured = "; ".join(
        f"{fused:.0%} against {rival:.0%} ({split} split)" for split, (fused, rival) in means.items()
    )
    if len(gains) == len(_SPLITS):
        verdict = "holds"
    else:
        verdict = f"only with a {gains[0]} split" if gains else "does not hold: no gain of 5 points"
    return Claim(what, "a higher mean recognition rate", measured, "does not use bispectra", verdict)


def _curves(everything: Sequence[Row], swept: str) -> Experiment:
    rows = [row for row in everything if _is_at(row, free=swept)]
    ours = [row for row in rows if row["classifier"] == "drift"]
    drawn = [row for row in rows if row["features"] in (*_FUSED, "sib")]
    drawn += [row | {"classifier": name, "features": "our default"} for row in ours for name in ESTIMATORS]
    drawn.sort(key=lambda row: _SPLITS.index(row["split"]))
    figure = curve_figure(
        drawn, swept, "accuracy", by="features", panels=("split", "classifier"), labels=_LABELS
    )
    values = {split: {row[swept] for row in rows if row["split"] == split} for split in _SPLITS}
    at_random, held_out = (
        [max(_accuracies(rows, split=split, **{swept: value})) for value in values[split]]
        for split in _SPLITS
    )
    default = [row["accuracy"] for row in ours if row["split"] == "recording"]
    setting = _LABELS[swept].replace("T", "t", 1).removesuffix(" (dB)")
    claim = Claim(
        f"Recognition holds over {setting}",
        "good from 0.1 to 0.9" if swept == "test_share" else "good from 0 to 12 dB",
        f"best pipeline: {_span(at_random)} at random; {_span(held_out)} on later recordings",
        f"{_span(default)} on later recordings",
        _verdict(min(at_random), min(held_out)),
    )
    name = swept.removesuffix("_db").replace("_", "-")
    text = (
        "The other settings stay at the operating point. Our default keeps its own classifier in every panel."
    )
    return Experiment(f"Accuracy against {setting}", text, {name: rows}, {name: figure}, [claim])


def _variants(rows: Sequence[Row]) -> Experiment:
    table = []
    for waveform, of, split in product(("ofdm", "gmsk"), SIGNALS, _SPLITS):
        fixed = {"waveform": waveform, "signal": of, "split": split}
        best = max(_accuracies(rows, ("cib-aib", "sib"), **fixed))
        table.append({**fixed, "best_of_paper": best, "our_default": _default(rows, **fixed)})
    text = (
        "The paper calls its phones both OFDM and GSM, and does not say which real signal it takes the bispectrum "
        "of. The sweeps use OFDM and the real part. This is the best of cib-aib and sib, under any classifier, "
        "for GMSK too, and for the envelope."
    )
    return Experiment("Other readings of the paper", text, {"variants": table})


def _own_data(runner: Runner, folder: Path) -> Experiment:
    recipes = [(DEFAULT, "drift"), *product((*_FUSED, "sib") if runner.quick else PAPER_METHODS, ESTIMATORS)]
    outcomes = runner.map(f"evaluating {folder.name}", partial(_evaluate, str(folder)), recipes)
    rows = [
        {"features": method, "classifier": classifier, **outcome}
        for (method, classifier), outcome in zip(recipes, outcomes, strict=True)
    ]
    ours, best = rows[0], max(rows[1:], key=lambda row: row["accuracy"])
    claim = Claim(
        f"The transmitters of {folder.name} are told apart",
        "a very high recognition rate",
        f"at best {best['accuracy']:.0%} ({best['features']}, {best['classifier']}; {best['split']} split)",
        f"{ours['accuracy']:.0%}",
        "holds" if best["accuracy"] > _GOOD else "does not hold",
    )
    text = "Every pipeline on the folder that was given, as `rfsense emitters evaluate` runs it."
    return Experiment("Your recordings", text, {"own-recordings": rows}, claims=[claim])


def _evaluate(folder: str, _: np.random.Generator, recipe: tuple[str, str]) -> dict[str, Any]:
    measured = measure_sources(
        list_sources(folder), {"method": recipe[0], "classifier": recipe[1], "jobs": 1}
    )
    result = score(folder, measured, "recording", None, seed=0)[0]
    if result.accuracy is None:
        raise InputError(
            f"{folder} holds too little to test; give `data` a folder of two or more transmitters"
        )
    return {
        "split": result.split,
        "accuracy": result.accuracy,
        "random_split_accuracy": result.random_split_accuracy,
    }
