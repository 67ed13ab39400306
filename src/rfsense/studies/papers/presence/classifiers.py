"""The trained pipelines under the paper's split of rows, and under splits that hold recordings out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rfsense.core.errors import InputError
from rfsense.core.types import Array, Seed
from rfsense.learning.evaluation import Fold, cross_predict, make_folds
from rfsense.learning.metrics import Confusion, Roc, confusion
from rfsense.presence.methods import DEFAULT_PIPELINE, PIPELINES, SPLITS
from rfsense.presence.paper.dataset import Labelled
from rfsense.presence.paper.pipelines import make_pipeline
from rfsense.presence.paper.training import binary_scores, read_rows, split_groups, thinned_roc
from rfsense.presence.result import CLASSES
from rfsense.report.learning import draw_confusion, draw_roc
from rfsense.report.page import new_figure
from rfsense.stats.montecarlo.engine import Runner
from rfsense.studies.findings import Claim, Experiment, Row
from rfsense.studies.papers.presence.detectors import part_of

#: Figures 3 and 5, as [[TN, FP], [FN, TP]], and the scores in the text of section 5.
_PRINTED_COUNTS = {"ga-svm": [[1657, 154], [341, 1329]], "ica-svm": [[1555, 281], [443, 1202]]}
_PRINTED_SCORES = {
    "ga-svm": {
        "accuracy": 0.8578,
        "sensitivity": 0.8,
        "specificity": 0.9646,
        "precision": 0.8082,
        "f1": 0.8041,
    },
    "ica-svm": {
        "accuracy": 0.792,
        "sensitivity": 0.7307,
        "specificity": 0.8469,
        "precision": 0.8105,
        "f1": 0.7685,
    },
}
_SHOWN = "ga-svm", "ica-svm", DEFAULT_PIPELINE
_QUICK_FRAME_STEP = 8


@dataclass(frozen=True)
class _Design:
    """The recordings and how they are thinned and split: all that a worker needs to rebuild a fold."""

    items: tuple[Labelled, ...]
    quick: bool
    seed: Seed

    def folds(self, split: str) -> list[Fold]:
        _, labels, recording = _table(self)
        groups = split_groups(self.items, split)
        count = len(set(groups)) if groups is not None and split == "obstacle" else 5
        return make_folds(labels, None if groups is None else groups[recording], folds=count, seed=self.seed)


@dataclass(frozen=True)
class _Outcome:
    matrix: Confusion
    roc: Roc


def printed_figures() -> Experiment:
    """The paper's scores beside those that follow from its own confusion matrices."""
    rows, claims = [], []
    for method, counts in _PRINTED_COUNTS.items():
        derived = binary_scores(Confusion(CLASSES, np.array(counts)))
        for score, printed in _PRINTED_SCORES[method].items():
            rows.append(
                {"method": method, "score": score, "printed": printed, "from_its_matrix": derived[score]}
            )
            if abs(printed - derived[score]) > 0.01:
                claims.append(
                    Claim(
                        f"{method} {score}",
                        f"{printed:.2%}",
                        f"{derived[score]:.2%} by its own matrix",
                        "",
                        "does not follow",
                    )
                )
    text = (
        "Each matrix counts 3,481 rows, a fifth of the 17,408 in the dynamic part, not of the 23,552 quoted."
    )
    return Experiment("The paper's own arithmetic", text, {"printed-scores": rows}, claims=claims)


def on_frames(runner: Runner, items: Sequence[Labelled]) -> list[Experiment]:
    """Figures 3 to 6 for each split, on the dynamic part if the folder has one."""
    chosen = tuple(item for item in items if part_of(item) == "dynamic") or tuple(items)
    design = _Design(chosen, runner.quick, runner.seed)
    experiments = []
    for split in ("random", "recording", "obstacle"):
        try:
            outcomes = {method: _outcome(runner, design, split, method) for method in PIPELINES}
        except InputError as error:
            if split == "random":
                raise
            experiments.append(Experiment(f"Split by {split}", warnings=[f"left out: {error}"]))
        else:
            experiments.append(_experiment(design, split, outcomes))
    return experiments


@lru_cache(maxsize=1)
def _table(design: _Design) -> tuple[Array, Array, Array]:
    rows, step = read_rows(design.items), _QUICK_FRAME_STEP if design.quick else 1
    recording = rows.recording[::step]
    return rows.table[::step].copy(), np.array([item.present for item in design.items])[recording], recording


def _test_fold(
    design: _Design, split: str, method: str, rng: np.random.Generator, fold: int
) -> dict[str, Any]:
    pipeline = make_pipeline(method, int(rng.integers(2**31)))
    if design.quick and "ga" in pipeline.named_steps:
        pipeline.set_params(ga__population=12, ga__generations=5)
    table, labels, _ = _table(design)
    tested = cross_predict(pipeline, table, labels, [design.folds(split)[fold]])
    return {"truth": tested.truth, "margin": tested.scores[:, 1]}


def _outcome(runner: Runner, design: _Design, split: str, method: str) -> _Outcome:
    work = partial(_test_fold, design, split, method)
    parts = runner.map(f"{method}, split by {split}", work, range(len(design.folds(split))))
    truth, margin = (np.concatenate([part[name] for part in parts]) for name in ("truth", "margin"))
    return _Outcome(
        Confusion(CLASSES, confusion(truth, margin > 0, (False, True)).counts), thinned_roc(truth, margin)
    )


def _experiment(design: _Design, split: str, outcomes: dict[str, _Outcome]) -> Experiment:
    scores: list[Row] = [
        {"method": method, **binary_scores(outcome.matrix), "auc": outcome.roc.area}
        | dict(zip(("tn", "fp", "fn", "tp"), outcome.matrix.counts.ravel().tolist(), strict=True))
        for method, outcome in outcomes.items()
    ]
    points = [
        {"method": method, "false_positive_rate": x, "true_positive_rate": y}
        for method, outcome in outcomes.items()
        for x, y in zip(
            outcome.roc.false_positive_rate.tolist(), outcome.roc.true_positive_rate.tolist(), strict=True
        )
    ]
    claims = []
    for method, printed in _PRINTED_SCORES.items():
        accuracy, ours = outcomes[method].matrix.accuracy, outcomes[DEFAULT_PIPELINE].matrix.accuracy
        verdict = "holds" if accuracy >= printed["accuracy"] else "does not hold"
        what = f"{method} accuracy, split by {split}"
        claims.append(
            Claim(
                what,
                f"{printed['accuracy']:.2%}",
                f"{accuracy:.2%}",
                f"{ours:.2%}",
                "" if design.quick else verdict,
            )
        )
    text = (
        f"Single frames of {len(design.items)} recordings are classified, and each is tested once; "
        f"{SPLITS[split]}. Selection, ICA and the SVM are fitted anew in each fold."
    )
    if design.quick:
        text += f" This quick run takes one frame in {_QUICK_FRAME_STEP} and a small GA."
    figures = {
        f"{split}-confusion": _confusion_figure(outcomes),
        f"{split}-roc": _score_figure(outcomes, scores),
    }
    title = "Figures 3 to 6: the paper's random split" if split == "random" else f"Split by {split}"
    return Experiment(title, text, {f"{split}-scores": scores, f"{split}-roc": points}, figures, claims)


def _confusion_figure(outcomes: dict[str, _Outcome]) -> Figure:
    figure = new_figure(height=3.4)
    for axes, method in zip(figure.subplots(1, len(_SHOWN)), _SHOWN, strict=True):
        draw_confusion(axes, outcomes[method].matrix)
        axes.set_title(method)
    return figure


def _score_figure(outcomes: dict[str, _Outcome], scores: list[Row]) -> Figure:
    figure = new_figure()
    curves, bars = figure.subplots(1, 2)
    draw_roc(curves, {method: outcome.roc for method, outcome in outcomes.items()})
    names = list(_PRINTED_SCORES["ga-svm"])
    for place, row in enumerate(scores):
        bars.bar(np.arange(len(names)) + 0.16 * (place - 2), [row[name] or 0 for name in names], 0.15)
    bars.set(xticks=range(len(names)), xticklabels=names, ylim=(0, 1), ylabel="Score")
    return figure
